"""A replica: it runs the batches that a router sends, and holds nothing that can't be rebuilt."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array
from .._model import Model, Source
from .._nests import Nest
from .._streams import Stream, Streams

Chunk = tuple[Array, ...]  # an array [steps, ...] for each input


class Restore(NamedTuple):
    """A stream as its router knows it."""

    id: int
    checkpoint: bytes | None  # None for the initial state
    log: list[Chunk]  # the chunks since then


class Group(NamedTuple):
    """Chunks of one shape, as arrays [steps, streams, ...]."""

    ids: list[int]
    inputs: Chunk
    ends: bool


class Batch(NamedTuple):
    """Its parts take effect in this order."""

    number: int
    closes: list[int]
    restores: list[Restore]
    sequence_numbers: dict[int, int]  # for each stream below, the chunks that it has had
    groups: list[Group]
    exports: list[int]


class Reply(NamedTuple):
    """A stream that is stale, or has an error, is in no other part."""

    stale: list[int]  # which must be restored first
    errors: dict[int, Exception]
    outputs: list[tuple[list[int], Nest]]  # [steps, streams, ...] for some streams
    checkpoints: dict[int, bytes]


def shapes_of(chunk: Chunk) -> tuple[tuple[int, ...], ...]:
    return tuple([leaf.shape for leaf in chunk])


def stack(chunks: Sequence[Chunk]) -> Chunk:
    """[steps, streams, ...] from chunks of one shape."""
    stacks = (np.array(leaves) for leaves in zip(*chunks, strict=True))
    return tuple(np.ascontiguousarray(rows.swapaxes(0, 1)) for rows in stacks)


class Replica:
    """Runs batches. It applies no chunk twice, even if a batch arrives twice or out of order."""

    def __init__(self, source: Source, load: dict[str, Any], table: dict[str, Any]) -> None:
        self._table = Streams(Model(source, **load), **table)
        self._streams: dict[int, Stream] = {}
        self._sequence_numbers: dict[int, int] = {}
        self._latest_batch = 0
        self._lock = threading.Lock()

    def fingerprint(self) -> str:
        """The model's fingerprint. It answers during a batch, so it is the health check too."""
        return self._table.model.fingerprint

    def run(self, batch: Batch) -> Reply:
        with self._lock:
            if batch.number < self._latest_batch:
                return Reply(list(batch.sequence_numbers), {}, [], {})
            self._latest_batch = batch.number
            for id in batch.closes:
                self._close(id)
            reply = Reply([], self._restore(batch.restores, batch.sequence_numbers), [], {})
            for id, number in batch.sequence_numbers.items():
                if self._sequence_numbers.get(id) != number and id not in reply.errors:
                    reply.stale.append(id)
            skipped = {*reply.stale, *reply.errors}
            for group in batch.groups:
                rows = [row for row, id in enumerate(group.ids) if id not in skipped]
                self._step(_rows_of(group, rows), reply)
            for id in batch.exports:
                if id not in skipped and id not in reply.errors:
                    reply.checkpoints[id] = self._streams[id].export_state()
            return reply

    def _close(self, id: int) -> None:
        if id in self._streams:
            self._streams.pop(id).close()
            del self._sequence_numbers[id]

    def _restore(self, restores: list[Restore], numbers: dict[int, int]) -> dict[int, Exception]:
        """Replays the logs side by side, so that they share batches. Returns the errors."""
        rounds: defaultdict[tuple[int, object], dict[int, Chunk]] = defaultdict(dict)
        for id, checkpoint, log in restores:
            self._close(id)
            if checkpoint is None:
                self._streams[id] = self._table.open(id)
            else:
                (self._streams[id],) = self._table.import_state(checkpoint)
            self._sequence_numbers[id] = numbers[id] - len(log)
            for position, chunk in enumerate(log):
                rounds[position, shapes_of(chunk)][id] = chunk
        replay = Reply([], {}, [], {})
        for _, chunks in sorted(rounds.items(), key=lambda item: item[0][0]):
            self._step(Group(list(chunks), stack(list(chunks.values())), False), replay)
            replay.outputs.clear()
        for id in replay.errors:
            self._close(id)
        return replay.errors

    def _step(self, group: Group, reply: Reply) -> None:
        """A failed batch has changed nothing, so it is bisected to isolate the failing streams."""
        count = len(group.ids)
        if count == 0:
            return
        inputs = dict(zip(self._table.model.inputs, group.inputs, strict=True))
        step = self._table.finish if group.ends else self._table.step
        try:
            outputs = step(
                [self._streams[id] for id in group.ids],
                inputs if len(inputs) > 1 else group.inputs[0],
            )
        except Exception as error:
            if count == 1:
                reply.errors[group.ids[0]] = error.with_traceback(None)
                return
            for half in range(count // 2), range(count // 2, count):
                self._step(_rows_of(group, half), reply)
            return
        reply.outputs.append((group.ids, outputs))
        for id in group.ids:
            self._sequence_numbers[id] += 1
            if group.ends:
                self._close(id)


def _rows_of(group: Group, rows: Sequence[int]) -> Group:
    if len(rows) == len(group.ids):
        return group
    inputs = tuple(leaf.take(rows, axis=1) for leaf in group.inputs)
    return Group([group.ids[row] for row in rows], inputs, group.ends)
