"""Stands in for the part of ONNX Runtime's API that streaming programs use::

    import nestrnn.onnxruntime as ort

It runs on the CPU. All sessions of one file share one model, so a session for each caller is cheap.
"""

import enum
import hashlib
import os
import threading
import warnings
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _core
from ._errors import issue_warnings
from ._model import Source, read_source

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]

_CPU = "CPUExecutionProvider"


class ExecutionMode(enum.IntEnum):
    """Accepted for compatibility. It has no effect.

    Attributes:
        ORT_SEQUENTIAL: In ONNX Runtime, runs one node at a time.
        ORT_PARALLEL: In ONNX Runtime, runs independent nodes in parallel.
    """

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class GraphOptimizationLevel(enum.IntEnum):
    """Accepted for compatibility. It has no effect, since a graph is always compiled.

    Attributes:
        ORT_DISABLE_ALL: In ONNX Runtime, no optimisations.
        ORT_ENABLE_BASIC: In ONNX Runtime, simple rewrites such as constant folding.
        ORT_ENABLE_EXTENDED: In ONNX Runtime, also complex fusions.
        ORT_ENABLE_LAYOUT: In ONNX Runtime, also changes of layout.
        ORT_ENABLE_ALL: In ONNX Runtime, all optimisations.
    """

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class SessionOptions:
    """Options for an `InferenceSession`. Only `intra_op_num_threads` has an effect.

    Attributes:
        intra_op_num_threads: The most threads for a call. The default, 0, means one thread.
        inter_op_num_threads: Ignored.
        enable_cpu_mem_arena: Ignored.
        enable_mem_pattern: Ignored.
        log_severity_level: Ignored.
        execution_mode: Ignored.
        graph_optimization_level: Ignored.
    """

    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        self.inter_op_num_threads = 0
        self.enable_cpu_mem_arena = True
        self.enable_mem_pattern = True
        self.log_severity_level = -1
        self.execution_mode = ExecutionMode.ORT_SEQUENTIAL
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self._entries: dict[str, str] = {}

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Keeps the entry, which has no effect."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        """Returns the value that `add_session_config_entry` stored for the key."""
        return self._entries[key]


class RunOptions:
    """Accepted for compatibility. It has no effect."""


@dataclass(frozen=True)
class NodeArg:
    """An input or output of a graph.

    Attributes:
        name: Its name in the graph.
        type: Its ONNX type, such as "tensor(float)".
        shape: Its sizes. An unknown size is None, even if the file names it.
    """

    name: str
    type: str
    shape: list[int | None]


@dataclass(frozen=True)
class ModelMetadata:
    """What the file says about itself.

    Attributes:
        producer_name: The tool that wrote the file.
        graph_name: The name of the main graph.
        domain: The model's namespace, such as "com.example".
        description: The model's `doc_string`.
        version: The model's `model_version`.
        custom_metadata_map: The model's `metadata_props`.
    """

    producer_name: str
    graph_name: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def get_available_providers() -> list[str]:
    """Returns `["CPUExecutionProvider"]`."""
    return [_CPU]


def get_device() -> str:
    """Returns `"CPU"`."""
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """It has no effect: nestrnn's warnings go through Python's `warnings`."""


class _Graphs:
    """The graphs that sessions have open."""

    def __init__(self) -> None:
        self._open: weakref.WeakValueDictionary[tuple[str, bytes], _core.Graph]
        self._open = weakref.WeakValueDictionary()
        self._external_data: weakref.WeakKeyDictionary[_core.Graph, list[tuple[int, ...]]]
        self._external_data = weakref.WeakKeyDictionary()
        self._make_lock()
        os.register_at_fork(after_in_child=self._make_lock)

    def _make_lock(self) -> None:
        self._lock = threading.Lock()

    def load(self, source: Source) -> _core.Graph:
        # Keyed by content, since a file can be replaced, and by folder, for any external data.
        given, is_path = read_source(source)
        path = Path(os.fsdecode(given)).absolute() if is_path else None
        key = (str(path and path.parent), _digest(path) if path else hashlib.sha256(given).digest())
        with self._lock:
            graph = self._open.get(key)
            if graph is None or self._external_data[graph] != _external_data_of(graph):
                graph = self._open[key] = _core.Graph.load(bytes(path or given), is_path, {})
                self._external_data[graph] = _external_data_of(graph)
        return graph


def _external_data_of(graph: _core.Graph) -> list[tuple[int, ...]]:
    """The `stat` of each external file, since they may be too large to hash for each session."""
    files = map(os.stat, graph.external_files())
    return [(x.st_dev, x.st_ino, x.st_size, x.st_mtime_ns, x.st_ctime_ns) for x in files]


def _digest(path: Path) -> bytes:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 16):
            digest.update(block)
    return digest.digest()


_graphs = _Graphs()


def _node_args(ports: list[Any]) -> list[NodeArg]:
    names = {"float32": "float", "float64": "double"}
    return [
        NodeArg(name, f"tensor({names.get(dtype, dtype)})", list(shape or ()))
        for name, (dtype, shape) in ports
    ]


class InferenceSession:
    """An ONNX graph, from its path or its bytes. Any number of threads may run it at once.

    Args:
        path_or_bytes: The path or the bytes of the ONNX file.
        sess_options: Sets the number of threads.
        providers: Any provider but the CPU's gives a warning, and is ignored.
        provider_options: Ignored.
        kwargs: Ignored.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, dict[Any, Any]]] | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        for provider in providers or ():
            name = provider if isinstance(provider, str) else provider[0]
            if name != _CPU:
                warnings.warn(f"nestrnn has no {name}, and runs on the CPU", stacklevel=2)
        self._options = sess_options or SessionOptions()
        self._threads = max(1, self._options.intra_op_num_threads)
        try:
            self._graph = _graphs.load(path_or_bytes)
        finally:
            issue_warnings()

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Runs the graph, and returns the named outputs, or all for None, as NumPy arrays."""
        return self._graph.run(list(output_names or ()), dict(input_feed), self._threads)

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no default."""
        return _node_args(self._graph.inputs())

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default."""
        return _node_args(self._graph.optional_inputs())

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the order of the file."""
        return _node_args(self._graph.outputs())

    def get_providers(self) -> list[str]:
        """Returns `["CPUExecutionProvider"]`."""
        return [_CPU]

    def get_session_options(self) -> SessionOptions:
        """The options that the session was made with."""
        return self._options

    def get_modelmeta(self) -> ModelMetadata:
        """What the file says about itself."""
        found = self._graph.metadata()
        return ModelMetadata(
            found["producer_name"],
            found["graph_name"],
            found["domain"],
            found["doc_string"],
            found["model_version"],
            found["properties"],
        )
