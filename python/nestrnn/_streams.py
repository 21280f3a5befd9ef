"""The state of many live streams."""

from __future__ import annotations

import copy
import operator
import secrets
from collections.abc import Iterable
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from . import _core
from ._errors import issue_warnings
from ._model import Model, core_of
from ._nests import Nest
from ._session import to_count, to_milliseconds

if TYPE_CHECKING:
    from typing_extensions import Self


def stream_id(id: int | None) -> int:
    """A random id by default, so that streams from different processes can meet in one."""
    if id is None:
        return secrets.randbits(63)
    if not 0 <= operator.index(id) < 2**64:
        raise ValueError(f"expected a stream id from 0 to 2**64 - 1, got {id}")
    return operator.index(id)


class Stream:
    """A handle to one open stream. It closes with its `with` block, or when it is dropped."""

    __slots__ = ("__weakref__", "_handle", "_table")

    def __init__(self, table: _core.Streams, handle: _core.StreamHandle) -> None:
        self._table = table
        self._handle = handle

    @property
    def id(self) -> int:
        """The number under which the stream is exported."""
        return self._handle.id

    def close(self) -> None:
        """Closes the stream without waiting. Its chunks that are queued in a batcher still run."""
        self._handle.close()

    def reset(self) -> None:
        """Returns the stream to the initial state."""
        self._table.reset(self._handle)

    def fork(self, id: int | None = None) -> Self:
        """Opens another stream with the present state of this one."""
        other = copy.copy(self)
        other._handle = self._table.fork(self._handle, stream_id(id))
        return other

    def export_state(self) -> bytes:
        """The state, for `import_state` in any process that has the same model."""
        return self._table.export_state([self._handle])

    def export_and_close(self) -> bytes:
        """Exports the stream and closes it, so that no chunk can run in between."""
        return self._table.export_and_close([self._handle])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<nestrnn.{type(self).__name__} {self.id}>"


def _handles(streams: Iterable[Stream]) -> list[_core.StreamHandle]:
    try:
        return [stream._handle for stream in streams]
    except AttributeError:
        raise TypeError("expected the handles that open() gives") from None


class Streams:
    """Holds the state of many streams of one model, and steps any of them as one batch.

    Any thread may use it, and batches run one at a time. A call that raises has changed no stream.

    Args:
        model: The model to run. It can't be bidirectional.
        capacity: The most streams that may be open.
        idle_timeout: The seconds after which a stream that is not used closes.
        initial_state: What streams start from, with a batch of one. By default, the model's own.
        threads: The most threads that a batch may use, including the caller's.
        time_limit: The seconds after which a batch raises `LimitExceededError`.
        reject_nan: Fails a chunk that would put NaN into its stream's state.

    Attributes:
        model: The model that the streams run.
        capacity: The most streams that may be open.
    """

    def __init__(
        self,
        model: Model,
        *,
        capacity: int = 10_000,
        idle_timeout: float | None = None,
        initial_state: Nest = None,
        threads: int = 1,
        time_limit: float | None = None,
        reject_nan: bool = False,
    ) -> None:
        self._table = _core.Streams.make(
            core_of(model),
            to_count("capacity", capacity),
            to_milliseconds("idle_timeout", idle_timeout),
            initial_state,
            to_count("threads", threads),
            to_milliseconds("time_limit", time_limit),
            bool(reject_nan),
        )
        self.model = model
        self.capacity = capacity
        issue_warnings()

    def open(self, id: int | None = None) -> Stream:
        """Opens a stream, under a random id unless one is given."""
        return Stream(self._table, self._table.open(stream_id(id)))

    def step(
        self, streams: Iterable[Stream], inputs: Nest, lengths: ArrayLike | None = None
    ) -> Nest:
        """Advances distinct streams. Inputs and outputs are [steps, streams, ...].

        `lengths` has the steps of each stream, for chunks that are padded.
        """
        return self._table.step(_handles(streams), inputs, lengths, False)

    def finish(
        self, streams: Iterable[Stream], inputs: Nest, lengths: ArrayLike | None = None
    ) -> Nest:
        """Steps the last chunks, flushes a model that has a delay, and closes the streams."""
        return self._table.step(_handles(streams), inputs, lengths, True)

    def expire(self, idle: float) -> list[int]:
        """Closes the streams that have been idle for `idle` seconds, and returns their ids."""
        return self._table.expire(0 if idle == 0 else to_milliseconds("idle", float(idle)) or 0)

    def ids(self) -> list[int]:
        """The ids of the open streams, with the one that has been idle longest first."""
        return self._table.ids()

    def count_nan(self) -> int:
        """The number of open streams whose state holds NaN."""
        return self._table.count_nan()

    def export_state(self, streams: Iterable[Stream] | None = None) -> bytes:
        """The state of these streams or of all, as a safetensors file. They stay open."""
        return self._table.export_state(None if streams is None else _handles(streams))

    def export_and_close(self, streams: Iterable[Stream]) -> bytes:
        """Exports the streams and closes them, so that no chunk can run in between."""
        return self._table.export_and_close(_handles(streams))

    def import_state(self, state: bytes) -> list[Stream]:
        """Opens the exported streams under their own ids, or on failure opens none.

        Keep the returned handles, since dropping one closes its stream.
        """
        handles = self._table.import_state(bytes(memoryview(state)))
        return [Stream(self._table, handle) for handle in handles]

    def __len__(self) -> int:
        return self._table.size()
