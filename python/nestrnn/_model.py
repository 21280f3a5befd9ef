"""Loading a model, and what it says of itself."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from numpy.typing import ArrayLike

from . import _core
from ._arrays import as_array
from ._errors import issue_warnings

Source = str | os.PathLike[str] | bytes | bytearray | memoryview


class TensorSpec(NamedTuple):
    """The dtype and shape of one stream's array.

    Attributes:
        dtype: The name of the dtype, such as "float32".
        shape: The sizes, with no batch axis. An unknown size is None.
    """

    dtype: str
    shape: tuple[int | None, ...]


class OutputTiming(NamedTuple):
    """How to assemble the result for a whole sequence from an output's chunks.

    Attributes:
        axis: The time axis, along which to concatenate the chunks, including the flush.
        delay: The number of leading elements to drop.
        extra: The result is the next N + `extra` elements, where the chunks before the flush had N.
    """

    axis: int
    delay: int
    extra: int


@dataclass(frozen=True)
class Timing:
    """How the chunks of a graph with carried state relate to a whole sequence."""

    inputs: dict[str, int]
    """The time axis of each input that has one."""
    outputs: dict[str, OutputTiming]
    """The timing of each output that has a time axis."""
    chunk_multiple: int
    """The steps in a frame must be a multiple of this."""
    delay: int
    """The steps that the model looks ahead, which `finish` flushes."""


@dataclass(frozen=True)
class Metadata:
    """What a model's file says about itself, under ONNX's names. Missing fields are empty or 0.

    Attributes:
        producer_name: The tool that wrote the file.
        producer_version: That tool's version.
        domain: The model's namespace, such as "com.example".
        model_version: The model's own version.
        doc_string: The model's documentation.
        graph_name: The name of the main graph.
        properties: ONNX's `metadata_props`, or the metadata of a safetensors file.
    """

    producer_name: str
    producer_version: str
    domain: str
    model_version: int
    doc_string: str
    graph_name: str
    properties: dict[str, str]


def read_source(source: Source) -> tuple[bytes, bool]:
    """The bytes of a file or of its path, and whether they are a path."""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source), False
    path = os.fsencode(source)
    os.stat(source)  # for FileNotFoundError
    return path, True


class Model:
    """A model that is ready to serve. It never changes, so any number of threads may share it.

    Args:
        source: The path or the bytes of an ONNX graph, or of weights as safetensors or npz.
        auto_state: Finds a graph's state, and carries any that it hides.
        state: Maps each state input of a graph to the output that feeds it. Both may hold a `*`.
        carry_state: Carries the state of a graph that was exported for whole sequences.
        context: For each of these inputs, how many values of the last frame go before the next.
        bound_inputs: Inputs that become constants, such as a sample rate.
        time_axes: The time axis of inputs, where carried state leaves it in doubt.
        state_shapes: One stream's shape of state inputs that have open sizes.
        weights: The framework that saved a file of weights.
        prefix: Picks one module out of a larger checkpoint.
        embedding: The name of an `nn.Embedding` before the recurrent module.
        head: The name of an `nn.Linear` after it.
        activation: tanh, relu, sigmoid, softsign, linear, hard_sigmoid or hard_sigmoid_keras3.
        gate_activation: The same for the gates, whose default is the sigmoid.
        directions: For each Keras layer, 2 if it is Bidirectional and otherwise 1.
        precision: How the weights are held. Smaller is faster, and not exact.
        device: cpu, cuda or cuda:N. NumPy arrays are copied to and from a GPU.
        max_bytes: The limit on the memory of a file's tensors. For each limit, None is the default.
        max_header_bytes: The limit on the size of a safetensors header or an npz directory.
        max_tensors: The limit on a file's arrays, or on a graph's tensors, nodes and attributes.
        max_depth: The limit on the nesting of subgraphs and function calls.
        max_iterations: The limit on the iterations of a graph's loops in one call.
        max_load_ms: The limit on the time that loading takes.
        max_run_bytes: The limit on the memory of one call of a graph, for one stream.
        max_operations: The limit on the multiply-adds of one call of a graph, for one stream.

    Attributes:
        description: A readable summary, such as "LSTM, 2 layers, 40 features, 256 units".
        fingerprint: A hash of what the model computes. Exported streams hold it.
        inputs: The `TensorSpec` of each input, by name, for one frame of one stream.
        outputs: The `TensorSpec` of each output of a frame, by name.
        state: The `TensorSpec` of each array that a stream keeps, by name.
        metadata: The `Metadata` of the model's file.
        timing: The `Timing` of a graph with carried state.
    """

    def __init__(
        self,
        source: Source,
        *,
        auto_state: bool = False,
        state: Mapping[str, str] | None = None,
        carry_state: bool = False,
        context: Mapping[str, int] | None = None,
        bound_inputs: Mapping[str, ArrayLike] | None = None,
        time_axes: Mapping[str, int] | None = None,
        state_shapes: Mapping[str, Sequence[int]] | None = None,
        weights: Literal["pytorch", "keras"] = "pytorch",
        prefix: str = "",
        embedding: str = "",
        head: str = "",
        activation: str = "tanh",
        gate_activation: str | None = None,
        directions: Sequence[int] | None = None,
        precision: Literal["float32", "float16", "int8", "tf32"] = "float32",
        device: str = "cpu",
        max_bytes: int | None = None,
        max_header_bytes: int | None = None,
        max_tensors: int | None = None,
        max_depth: int | None = None,
        max_iterations: int | None = None,
        max_load_ms: int | None = None,
        max_run_bytes: int | None = None,
        max_operations: int | None = None,
    ) -> None:
        options: dict[str, Any] = dict(locals())  # the module reads each under its name here
        if isinstance(state, Mapping):
            options["state"] = dict(state)
        if isinstance(bound_inputs, Mapping):
            options["bound_inputs"] = {
                name: as_array(value, name) for name, value in bound_inputs.items()
            }
        try:
            self._model = _core.Model.load(*read_source(source), options)
        finally:
            issue_warnings()
        facts = self._model.describe()
        timing = facts["timing"]
        timing["outputs"] = {name: OutputTiming(*x) for name, x in timing["outputs"].items()}
        self.description: str = facts["description"]
        self.fingerprint: str = facts["fingerprint"]
        self.inputs = _specs(facts["inputs"])
        self.outputs = _specs(facts["outputs"])
        self.state = _specs(facts["state"])
        self.metadata = Metadata(**facts["metadata"])
        self.timing = Timing(**timing)

    def __repr__(self) -> str:
        return f"<nestrnn.Model: {self.description}>"


def _specs(described: dict[str, Any]) -> dict[str, TensorSpec]:
    return {name: TensorSpec(*spec) for name, spec in described.items()}


def core_of(model: Model) -> _core.Model:
    """The extension module's object, or TypeError for anything but a Model, such as a path."""
    if not isinstance(model, Model):
        raise TypeError(f"expected a nestrnn.Model, got {type(model).__name__}")
    return model._model
