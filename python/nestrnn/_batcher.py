"""Batches the frames of callers that know nothing of each other."""

import asyncio
from collections.abc import Awaitable
from typing import NamedTuple

from . import _core
from ._inbox import inbox_of
from ._model import Model
from ._nests import Nest
from ._session import to_count
from ._streams import Stream, Streams, stream_id

# The kind of input that a caller submits, as the extension module numbers it.
_FRAME = 0
_CHUNK = 1
_LAST_CHUNK = 2


class BatcherCounters(NamedTuple):
    """Totals since the batcher was made. `succeeded / batches` is the mean batch size.

    Attributes:
        queue_depth: The chunks that are queued now.
        succeeded: Chunks answered with an output.
        failed: Chunks whose run ended in an error.
        refused: Chunks refused because the queue was full.
        batches: The runs of the model that succeeded.
    """

    queue_depth: int
    succeeded: int
    failed: int
    refused: int
    batches: int


class BatchedStream(Stream):
    """A stream whose frames share batches with those of other streams.

    Its calls take effect in the order in which they start, and a call that fails leaves the stream
    unchanged. A submitted frame always runs: cancelling its task only drops the answer.

    It also has all the methods of :class:`Stream`.
    """

    __slots__ = ("_batcher",)

    def __init__(
        self, table: _core.Streams, handle: _core.StreamHandle, batcher: _core.Batcher
    ) -> None:
        super().__init__(table, handle)
        self._batcher = batcher

    async def step(self, frame: Nest) -> Nest:
        """Runs one frame: takes the arrays of `model.inputs`, and returns `model.outputs`."""
        return await self._submit(frame, _FRAME)

    async def run(self, chunk: Nest) -> Nest:
        """Runs several frames. Inputs and outputs are arrays [steps, ...]."""
        return await self._submit(chunk, _CHUNK)

    async def finish(self, chunk: Nest) -> Nest:
        """Runs the last frames [steps, ...], flushes a model that has a delay, and closes."""
        return await self._submit(chunk, _LAST_CHUNK)

    def step_blocking(self, frame: Nest) -> Nest:
        """Like `step`, but blocks the calling thread."""
        return self._wait_for(frame, _FRAME)

    def run_blocking(self, chunk: Nest) -> Nest:
        """Like `run`, but blocks the calling thread."""
        return self._wait_for(chunk, _CHUNK)

    def finish_blocking(self, chunk: Nest) -> Nest:
        """Like `finish`, but blocks the calling thread."""
        return self._wait_for(chunk, _LAST_CHUNK)

    def _wait_for(self, inputs: Nest, kind: int) -> Nest:
        return self._batcher.wait_for(self._handle, inputs, kind)

    def _submit(self, inputs: Nest, kind: int) -> Awaitable[Nest]:
        loop = asyncio.get_running_loop()
        inbox = inbox_of(loop)
        ticket = next(inbox.tickets)
        future = inbox.futures[ticket] = loop.create_future()
        try:
            self._batcher.post(self._handle, inputs, kind, inbox.mailbox, ticket)
        except BaseException:
            del inbox.futures[ticket]
            raise
        return future


class Batcher:
    """Runs the frames of many streams in batches, on one thread of its own that needs no GIL.

    Any number of event loops and threads may use it. It stops when it and its streams are dropped.

    Args:
        streams: A `Streams`, or a `Model` to make a `Streams` with the default options.
        max_batch: The most streams in a batch.
        max_wait: The seconds that a frame may wait for a fuller batch. Even at zero, the frames
            that arrive during one batch make up the next.
        max_queue: The most chunks that may wait, past which a call raises `OverloadedError`. By
            default it is the capacity of `streams`, and at least 4,096.

    Attributes:
        streams: The `Streams` that holds the state.
    """

    def __init__(
        self,
        streams: Streams | Model,
        *,
        max_batch: int = 64,
        max_wait: float = 0,
        max_queue: int | None = None,
    ) -> None:
        if not 0 <= max_wait <= 3600:
            raise ValueError(f"max_wait: expected 0 to 3600 seconds, got {max_wait}")
        self.streams = streams if isinstance(streams, Streams) else Streams(streams)
        self._table = self.streams._table
        if max_queue is None:
            max_queue = max(self.streams.capacity, 4096)
        self._batcher = _core.Batcher(
            self._table,
            to_count("max_batch", max_batch),
            round(max_wait * 1e6),
            to_count("max_queue", max_queue),
        )

    def open(self, id: int | None = None) -> BatchedStream:
        """Opens a stream, under a random id unless one is given."""
        return BatchedStream(self._table, self._table.open(stream_id(id)), self._batcher)

    def import_state(self, state: bytes) -> list[BatchedStream]:
        """Opens the exported streams under their own ids, or on failure opens none.

        Keep the returned handles, since dropping one closes its stream.
        """
        handles = self._table.import_state(bytes(memoryview(state)))
        return [BatchedStream(self._table, handle, self._batcher) for handle in handles]

    def counters(self) -> BatcherCounters:
        """Returns a snapshot of the counters."""
        return BatcherCounters(*self._batcher.counters())
