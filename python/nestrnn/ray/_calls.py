"""What a router keeps for each stream, and how its answers reach the callers."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import enum
from collections import defaultdict, deque
from typing import TYPE_CHECKING, Any

from ._replica import Chunk

if TYPE_CHECKING:
    from ._links import Link

Future = asyncio.Future[Any] | concurrent.futures.Future[Any]
Loop = asyncio.AbstractEventLoop | None  # None for a thread's future


class Kind(enum.IntEnum):
    """The first three are numbered as in _batcher.py."""

    FRAME = 0
    CHUNK = 1
    LAST_CHUNK = 2
    EXPORT = 3
    EXPORT_AND_CLOSE = 4
    MOVE = 5
    RESET = 6
    CLOSE = 7


class Call:
    """One call on a stream. It has no future if nobody waits for it."""

    __slots__ = ("chunk", "future", "kind", "loop", "losses")

    def __init__(
        self, kind: int, chunk: Chunk = (), future: Future | None = None, loop: Loop = None
    ) -> None:
        self.kind = kind
        self.chunk = chunk
        self.future = future
        self.loop = loop
        self.losses = 0  # the replicas that died while this call was in flight


class Record:
    """The authoritative record of a stream: its state is the checkpoint, advanced by the log."""

    __slots__ = ("calls", "checkpoint", "id", "is_open", "link", "log", "sequence_number")

    def __init__(self, id: int, checkpoint: bytes | None) -> None:
        self.id = id
        self.checkpoint = checkpoint
        self.log: list[Chunk] = []
        self.sequence_number = 0
        self.link: Link | None = None  # to the replica that has a copy of the state
        self.calls: deque[Call] = deque()  # the first is in progress
        self.is_open = True


Answer = tuple[Future, Any, BaseException | None]


class Outbox:
    """Collects answers, so that an event loop is woken once for all of them."""

    def __init__(self) -> None:
        self._answers: defaultdict[Loop, list[Answer]] = defaultdict(list)

    def add(self, call: Call, result: Any, error: BaseException | None) -> None:
        if call.future is not None:
            self._answers[call.loop].append((call.future, result, error))

    def flush(self) -> None:
        while self._answers:
            loop, answers = self._answers.popitem()
            if loop is None:
                _settle(answers)
            else:
                with contextlib.suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(_settle, answers)


def _settle(answers: list[Answer]) -> None:
    for future, result, error in answers:
        if future.done():
            continue  # its task was cancelled
        if error is None:
            future.set_result(result)
        else:
            future.set_exception(error)
