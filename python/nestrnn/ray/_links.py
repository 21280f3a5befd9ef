"""A router's connection to one replica."""

import hashlib
import itertools
import queue
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Protocol

from ._calls import Kind, Record
from ._replica import Batch, Group, Reply, Restore, shapes_of, stack

# A chunk that kills its replica, as by its size, must not go on to kill them all. Its last try is
# in a batch of its own, so that no other chunk fails with it.
MAX_LOSSES = 3
LARGE_BATCH = 256  # streams, which make the cost of a call to Ray small


class Host(Protocol):
    """Where a replica runs."""

    node: str

    def send(self, batch: Batch) -> Callable[[], Reply]:
        """Returns a function that waits for the reply. Either raises if the replica is lost."""

    def stop(self) -> None: ...


class Link:
    """Keeps at most one batch in flight, so the calls that arrive meanwhile make up the next.

    `report` gets the link and each reply or exception, on any thread.
    """

    def __init__(
        self, name: int, host: Host, report: Callable[["Link", Reply | Exception], object]
    ) -> None:
        self.name = name
        self.host = host
        self.ready: list[Record] = []
        self.closes: list[int] = []
        self.in_flight: dict[int, Record] | None = None
        self.held = 0  # the records that have this link
        self._numbers = itertools.count()
        self._report = report
        self._waits: queue.SimpleQueue[Callable[[], Reply] | None] = queue.SimpleQueue()
        threading.Thread(target=self._await_replies, daemon=True).start()

    def send(self, checkpoint_every: int) -> None:
        """Sends the first call of records that are ready."""
        batch = Batch(next(self._numbers), self.closes, [], {}, [], [])
        groups: defaultdict[tuple[int, object], list[Record]] = defaultdict(list)
        going = self._take_ready()
        for record in going:
            id, call = record.id, record.calls[0]
            if record.link is None:
                record.link = self
                self.held += 1
                batch.restores.append(Restore(id, record.checkpoint, record.log.copy()))
            batch.sequence_numbers[id] = record.sequence_number
            if not call.chunk:
                batch.exports.append(id)
                continue
            groups[call.kind, shapes_of(call.chunk)].append(record)
            # The id staggers the checkpoints of streams that started together.
            is_due = (record.sequence_number + id) % checkpoint_every == 0
            if is_due and call.kind != Kind.LAST_CHUNK:
                batch.exports.append(id)
        for (kind, _), records in groups.items():
            inputs = stack([record.calls[0].chunk for record in records])
            batch.groups.append(Group([x.id for x in records], inputs, kind == Kind.LAST_CHUNK))
        self.in_flight = {record.id: record for record in going}
        self.closes = []
        try:
            self._waits.put(self.host.send(batch))
        except Exception as error:
            self._report(self, error)

    def _take_ready(self) -> list[Record]:
        for i, record in enumerate(self.ready):
            if record.calls[0].losses >= MAX_LOSSES - 1:
                return [self.ready.pop(i)]
        # With all its streams in one batch, the replica and the callers would idle alternately.
        count = max(LARGE_BATCH, max(self.held, len(self.ready)) // 2)
        going, self.ready = self.ready[:count], self.ready[count:]
        return going

    def stop(self) -> None:
        self._waits.put(None)
        self.host.stop()

    def _await_replies(self) -> None:
        while (wait := self._waits.get()) is not None:
            try:
                self._report(self, wait())
            except Exception as error:
                self._report(self, error)


def owner_of(id: int, links: Iterable[Link]) -> Link | None:
    """By rendezvous hashing: a stream moves only to a replica that comes, or from one that goes."""

    def score(link: Link) -> bytes:
        return hashlib.blake2b(f"{link.name}/{id}".encode(), digest_size=8).digest()

    candidates = list(links)
    return max(candidates, key=score) if candidates else None
