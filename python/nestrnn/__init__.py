"""Serves thousands of streams of a recurrent model from one core.

Load a `Model` once. Give it to a `Batcher` for streams whose frames arrive on their own, to
`Streams` to batch them yourself, or to a `Session` for whole sequences. `nestrnn.onnxruntime`
stands in for ONNX Runtime, and `nestrnn.ray` spreads streams over machines.
"""

from ._batcher import BatchedStream, Batcher, BatcherCounters
from ._convert import from_keras, from_torch
from ._core import version as __version__
from ._device_arrays import DeviceArray
from ._errors import (
    BadFileError,
    LimitExceededError,
    OverloadedError,
    StreamExistsError,
    StreamNotFoundError,
)
from ._model import Metadata, Model, OutputTiming, TensorSpec, Timing
from ._nests import Bidirectional, LSTMStateTuple
from ._session import RnnResult, Session
from ._streams import Stream, Streams

__all__ = [
    "BadFileError",
    "BatchedStream",
    "Batcher",
    "BatcherCounters",
    "Bidirectional",
    "DeviceArray",
    "LSTMStateTuple",
    "LimitExceededError",
    "Metadata",
    "Model",
    "OutputTiming",
    "OverloadedError",
    "RnnResult",
    "Session",
    "Stream",
    "StreamExistsError",
    "StreamNotFoundError",
    "Streams",
    "TensorSpec",
    "Timing",
    "__version__",
    "from_keras",
    "from_torch",
]
