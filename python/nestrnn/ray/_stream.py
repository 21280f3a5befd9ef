"""The handle of a stream that runs on a replica."""

from __future__ import annotations

import asyncio
import concurrent.futures
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

from .._batcher import _FRAME, BatchedStream
from .._nests import Nest
from .._streams import stream_id
from ._calls import Call, Kind, Record
from ._replica import Chunk

if TYPE_CHECKING:
    from . import Replicas


class RemoteStream(BatchedStream):
    """It has all the methods of `BatchedStream`, with the same rules."""

    __slots__ = ("_record", "_replicas")

    def __init__(self, replicas: Replicas, record: Record) -> None:
        self._replicas = replicas
        self._record = record

    @property
    def id(self) -> int:
        """The number under which the stream is exported."""
        return self._record.id

    def close(self) -> None:
        """Closes the stream without waiting. Its earlier chunks still run."""
        if self._record.is_open:
            self._replicas._router.submit(self._record, Call(Kind.CLOSE))

    __del__ = close

    def reset(self) -> None:
        """Returns the stream to the initial state."""
        self._call(Kind.RESET)

    def fork(self, id: int | None = None) -> RemoteStream:
        """Opens another stream with the present state of this one."""
        new_id = stream_id(id)
        state = self._replicas._with_id(self.export_state(), new_id)
        return self._replicas._open({new_id: state})[0]

    def export_state(self) -> bytes:
        """The state, for `import_state` in any process that has the same model."""
        return bytes(self._call(Kind.EXPORT))

    def export_and_close(self) -> bytes:
        """Exports the stream and closes it, so that no chunk can run in between."""
        return bytes(self._call(Kind.EXPORT_AND_CLOSE))

    def _call(self, kind: int, chunk: Chunk = ()) -> Any:
        future: concurrent.futures.Future[Any] = concurrent.futures.Future()
        self._replicas._router.submit(self._record, Call(kind, chunk, future))
        return future.result()

    def _wait_for(self, inputs: Nest, kind: int) -> Nest:
        return self._call(kind, self._replicas._copy_chunk(inputs, kind == _FRAME))

    def _submit(self, inputs: Nest, kind: int) -> Awaitable[Nest]:
        chunk = self._replicas._copy_chunk(inputs, kind == _FRAME)
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        self._replicas._router.submit(self._record, Call(kind, chunk, future, loop))
        return future
