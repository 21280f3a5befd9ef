"""Writes tests/data/operators: a graph for each case, and one file of inputs and expected outputs.

The expected values come from ONNX's reference evaluator. It needs `onnx` and `safetensors`.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from safetensors.numpy import save_file

FOLDER = Path(__file__).parent.parent / "data" / "operators"
RANDOM = np.random.default_rng(0)
ARRAYS = {}
LOWEST = -(2**63)


class Fed:
    """An input that is given at run time. The first always is, and others are constants."""

    def __init__(self, value):
        self.value = value


def f(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def i(*values):
    return np.array(values, np.int64)


def port(name, array):
    dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, dtype, array.shape)


def case(op, *inputs, opset=21, outputs=1, **attributes):
    name = f"{op}-{sum(key.startswith(f'{op}-') and key.endswith('/y0') for key in ARRAYS)}"
    names = ["" if x is None else f"x{n}" for n, x in enumerate(inputs)]
    given = {k: x for k, x in zip(names, inputs, strict=True) if k}
    fed = {
        k: np.array(x.value if isinstance(x, Fed) else x)
        for k, x in given.items()
        if isinstance(x, Fed) or k == "x0"
    }
    results = [f"y{n}" for n in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, **attributes)],
        "g",
        [port(k, x) for k, x in fed.items()],
        [helper.make_empty_tensor_value_info(y) for y in results],
        [numpy_helper.from_array(np.array(x), k) for k, x in given.items() if k not in fed],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    expected = dict(
        zip(results, map(np.array, ReferenceEvaluator(model).run(None, fed)), strict=True)
    )
    for output in model.graph.output:
        output.CopyFrom(port(output.name, expected[output.name]))
    onnx.save(model, FOLDER / f"{name}.onnx")
    ARRAYS.update({f"{name}/{k}": x.copy() for k, x in (fed | expected).items()})


def elementwise():
    for op in "Abs Ceil Erf Exp Floor Neg Reciprocal Relu Sigmoid Softplus Softsign Tanh".split():
        case(op, f(2, 5) * 2)
    for op in "Add Div Equal Greater GreaterOrEqual Less LessOrEqual Mul PRelu Sub".split():
        case(op, f(2, 3), f(3))
    for op in ["And", "Or", "Xor"]:
        case(op, f(2, 4) > 0, f(4) > 0)
    for op in ["Max", "Min", "Sum"]:
        case(op, f(2, 3), f(2, 1), Fed(f(3)))
    for op in ["Elu", "HardSigmoid", "LeakyRelu", "ThresholdedRelu"]:
        case(op, f(9), alpha=0.3)
    case("Log", abs(f(4)))
    case("Sqrt", abs(f(11)))
    case("Not", f(4) > 0)
    case("Gelu", f(6))
    case("Gelu", f(6), approximate="tanh")
    case("Pow", f(4), np.float32(2))
    case("Pow", i(2, 3), i(5, 2))
    case("Mod", i(-7, 7), i(3, -3))
    case("Mod", f(5), f(5), fmod=1)
    case("Clip", f(8), None, np.float32(0.1))
    case("Clip", f(8), opset=9, min=-0.5, max=0.5)
    case("Where", f(3) > 0, f(2, 3), f(1))
    case("Cast", f(4) * 3, to=onnx.TensorProto.INT32)
    case("CastLike", i(1, 2), f(1))


def shapes():
    case("ConstantOfShape", i(2, 3), value=numpy_helper.from_array(i(7)))
    case("Expand", f(3, 1), i(2, 1, 4))
    case("Flatten", f(2, 3, 2), axis=3)
    case("Identity", f(2))
    case("Range", np.int64(9), np.int64(-2), np.int64(-4))
    case("Range", np.float32(1), np.float32(2.1), np.float32(0.25))
    case("Reshape", f(2, 3, 2), Fed(i(0, -1)))
    case("Shape", f(2, 3, 1), start=-2)
    case("Size", f(2, 3))
    case("Squeeze", f(1, 3, 1))
    case("Squeeze", f(1, 3, 1), opset=11, axes=[-1])
    case("Unsqueeze", f(2, 3), i(-1, 0))
    case("Tile", f(2, 2), i(2, 3))
    case("Transpose", f(2, 3, 2), perm=[2, 0, 1])
    case("Concat", f(2, 1), f(2, 0), f(2, 3), axis=-1)
    case("Slice", f(5, 4), i(-1, 1), i(LOWEST, 99), i(0, 1), i(-2, 2))
    case("Slice", f(5, 4), opset=9, starts=[1], ends=[-1], axes=[1])
    case("Split", f(7), outputs=3, num_outputs=3)
    case("Split", f(2, 5), opset=11, outputs=2, split=[1, 4], axis=1)
    for mode in ["reflect", "edge", "wrap"]:
        case("Pad", f(2, 3), i(4, 2), None, i(-1), mode=mode)
    case("Pad", f(2, 3), i(1, 0, 0, 2), np.float32(5))
    case("Pad", f(2, 3), opset=9, pads=[0, 1, 1, 0], value=2.0)


def indexing():
    case("Gather", f(3, 4), Fed(i(-1, 0).reshape(2, 1)), axis=1)
    case("Gather", f(3, 4), np.int64(-2))
    case("GatherElements", f(3, 2), Fed(i(2, -3, 0, 1).reshape(2, 2)))
    case(
        "ScatterElements",
        f(2, 4),
        Fed(i(1, 1, -1, 0).reshape(2, 2)),
        f(2, 2),
        axis=1,
        reduction="add",
    )
    case("ScatterND", f(3, 2, 2), i(2, 1, 0, -1).reshape(2, 2), f(2, 2))
    case("ScatterND", f(3, 2), Fed(i(1, 1).reshape(2, 1)), f(2, 2), reduction="add")


def reductions():
    for op in "L1 L2 Max Mean Min Prod Sum SumSquare".split():
        case(f"Reduce{op}", f(3, 2, 5), i(0, -1), keepdims=0)
    case("ReduceMean", f(2, 3), opset=11, axes=[1])
    case("ReduceMin", f(0, 2), i(0))
    case("ArgMax", i(1, 5, 5, 2), select_last_index=1)
    case("ArgMin", f(3, 4), axis=-1, keepdims=0)
    case("TopK", f(4, 3), i(2), outputs=2, axis=0, largest=0)


def dense():
    case("MatMul", f(2, 3, 4), f(4, 5))
    case("MatMul", f(4), Fed(f(2, 4, 3)))
    case("MatMul", i(1, 2), i(3, 4))
    case("Gemm", f(3, 2), f(4, 3), f(4), transA=1, transB=1)
    case("Gemm", f(2, 3), Fed(f(3, 4)), f(2, 1), alpha=0.5, beta=2.0)
    case("Softmax", f(2, 3, 2), axis=1)
    case("LogSoftmax", f(2, 3))
    case("LayerNormalization", f(2, 3, 2), f(3, 2), f(2), outputs=3, axis=1)
    case("BatchNormalization", f(2, 3, 2), f(3), f(3), f(3), abs(f(3)))


def windows():
    case("Conv", f(2, 3, 9), f(5, 3, 3), f(5), strides=[2], pads=[2, 1])
    case("Conv", f(1, 2, 70), Fed(f(7, 2, 3)), dilations=[2], auto_pad="SAME_LOWER")
    case("Conv", f(2, 4, 6, 7), f(6, 2, 2, 3), f(6), group=2, pads=[1, 0, 0, 1])
    case("Conv", f(1, 2, 9, 12), f(3, 2, 3, 3), strides=[1, 2], auto_pad="SAME_UPPER")
    case("Conv", f(2, 16, 9, 17), f(17, 16, 3, 3) / 8, f(17), pads=[1, 1, 1, 1])
    case("ConvTranspose", f(1, 2, 5), f(2, 3, 3), f(3), dilations=[2], pads=[1, 0])
    case(
        "ConvTranspose",
        f(2, 2, 3, 4),
        f(2, 3, 2, 3),
        f(3),
        strides=[2, 3],
        output_padding=[1, 0],
        pads=[0, 1, 1, 1],
    )
    case("ConvTranspose", f(1, 1, 3, 3), f(1, 2, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER")
    case("MaxPool", f(1, 2, 10), kernel_shape=[3], strides=[2], ceil_mode=1)
    case("MaxPool", f(2, 1, 5, 6), kernel_shape=[2, 2], dilations=[2, 1], pads=[1, 0, 1, 1])
    case("MaxPool", f(1, 1, 4, 5), outputs=2, kernel_shape=[2, 2], strides=[2, 2], storage_order=1)


def recurrent():
    case("RNN", f(3, 2, 2), f(1, 3, 2), f(1, 3, 3), f(1, 6), outputs=2, hidden_size=3)
    case("GRU", f(3, 2, 2), f(1, 6, 2), f(1, 6, 2), f(1, 12), outputs=2, hidden_size=2)
    case("LSTM", f(3, 2, 2), f(1, 8, 2), f(1, 8, 2), f(1, 16), outputs=2, hidden_size=2)


def running_sums():
    case("CumSum", f(2, 5, 3), np.int64(1))
    case("CumSum", f(2, 5), np.int32(-1), exclusive=1)
    case("CumSum", f(4, 3).astype(np.float64), Fed(np.int64(0)), reverse=1)
    case("CumSum", i(2**60, 1, -3, 4), np.int64(0), exclusive=1, reverse=1)
    case("CumSum", f(2, 0), np.int64(1))


def einsum():
    for equation, shapes in {
        "ij->ji": [(2, 3)],
        "ij->": [(2, 3)],
        "ba": [(2, 3)],
        "ii": [(3, 3)],
        "...ii ->...i": [(2, 3, 3)],
        "iji->ij": [(3, 2, 3)],
        "i,i": [(4,), (4,)],
        "i,j->ji": [(2,), (3,)],
        ",ij": [(), (2, 3)],
        "bij, bjk -> bik": [(2, 3, 4), (2, 4, 5)],
        "aB,Bc": [(2, 1), (3, 4)],
        "btc,chd->bhtd": [(2, 3, 4), (4, 2, 3)],
        "...ij,...jk": [(2, 1, 3, 4), (5, 4, 2)],
        "i...j,kj->k...": [(2, 3, 2, 4), (5, 4)],
        "bi,oij,bj->bo": [(2, 3), (5, 3, 4), (2, 4)],
        "ij,jk->ik": [(2, 0), (0, 3)],
    }.items():
        case("Einsum", *(f(*shape) for shape in shapes), equation=equation)
    case("Einsum", i(1, 2, 3), Fed(i(4, 5, 6)), equation="i,i->")


if __name__ == "__main__":
    families = [elementwise, shapes, indexing, reductions, dense, windows, recurrent]
    for family in [*families, running_sums, einsum]:
        family()
    save_file(ARRAYS, FOLDER.with_suffix(".safetensors"))
