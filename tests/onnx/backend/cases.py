"""ONNX's own operator tests, as the onnx package makes them, with tensors alone at their ports."""

import warnings
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: dict
    expected: dict
    rtol: float
    atol: float


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return numpy_helper.to_array(value) if is_proto else np.asarray(value)


def port(name, array):
    dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, dtype, array.shape)


def packing(name, kind, value, inputs):
    """Nodes that make a sequence or an optional of new inputs."""
    if kind.HasField("optional_type"):
        if value is None:
            return [helper.make_node("Optional", [], [name], type=kind.optional_type.elem_type)]
        inner = packing(f"{name}/element", kind.optional_type.elem_type, value, inputs)
        return [*inner, helper.make_node("Optional", [f"{name}/element"], [name])]
    if kind.HasField("sequence_type"):
        parts = {f"{name}/{i}": as_array(part) for i, part in enumerate(value)}
        inputs.update(parts)
        return [helper.make_node("SequenceConstruct" if parts else "SequenceEmpty", parts, [name])]
    inputs[name] = as_array(value)
    return []


def unpacking(name, kind, value, expected):
    """Nodes that take a sequence or an optional apart, into new outputs."""
    if kind.HasField("optional_type"):
        expected[f"{name}/has"] = np.array(value is not None)
        nodes = [helper.make_node("OptionalHasElement", [name], [f"{name}/has"])]
        if value is None:
            return nodes
        nodes.append(helper.make_node("OptionalGetElement", [name], [f"{name}/element"]))
        return nodes + unpacking(f"{name}/element", kind.optional_type.elem_type, value, expected)
    if kind.HasField("sequence_type"):
        expected[f"{name}/length"] = np.array(len(value), np.int64)
        nodes = [helper.make_node("SequenceLength", [name], [f"{name}/length"])]
        for i, part in enumerate(value):
            expected[f"{name}/{i}"] = as_array(part)
            nodes.append(helper.make_node("Constant", [], [f"{name}/index{i}"], value_int=i))
            nodes.append(
                helper.make_node("SequenceAt", [name, f"{name}/index{i}"], [f"{name}/{i}"])
            )
        return nodes
    expected[name] = as_array(value)
    return []


def replace(field, values):
    values = list(values)
    del field[:]
    field.extend(values)


def with_tensor_ports(test):
    ((given, answers),) = test.data_sets
    graph, inputs, expected = test.model.graph, {}, {}
    before = [packing(p.name, p.type, x, inputs) for p, x in zip(graph.input, given, strict=True)]
    after = [
        unpacking(p.name, p.type, y, expected) for p, y in zip(graph.output, answers, strict=True)
    ]
    replace(graph.node, sum(before, []) + list(graph.node) + sum(after, []))
    for ports, arrays in ((graph.input, inputs), (graph.output, expected)):
        tensors = {p.name: p for p in ports if p.type.HasField("tensor_type")}
        replace(ports, (tensors.get(name) or port(name, x) for name, x in arrays.items()))
    return Case(test.name, test.model, inputs, expected, test.rtol, test.atol)


def with_constants(case):
    """The same case with all inputs but the first as constants, as a model has its weights."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    first, *rest = case.inputs.items()
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in rest)
    del model.graph.input[1:]
    return Case(case.name, model, dict([first]), case.expected, case.rtol, case.atol)


def all_cases():
    # Some draw their inputs with no seed of their own.
    np.random.seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [with_tensor_ports(test) for test in collect_testcases(None)]
