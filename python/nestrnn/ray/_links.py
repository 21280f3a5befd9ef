"""A router's way to one replica."""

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
# in a batch of its own, so that it takes no other with it.
MOST_LOSSES = 3


class Host(Protocol):
    """Where a replica runs."""

    node: str

    def run(self, batch: Batch) -> Reply:
        """It raises if the replica is lost."""

    def stop(self) -> None: ...


class Link:
    """It has one batch in flight at most, so the calls that arrive meanwhile make up the next.

    `report` gets the link and each reply or exception, on the link's own thread.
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
        self._batches: queue.SimpleQueue[Batch | None] = queue.SimpleQueue()
        threading.Thread(target=self._carry, args=(report,), daemon=True).start()

    def send(self, checkpoint_every: int) -> None:
        """Sends the first call of each record that is ready."""
        batch = Batch(next(self._numbers), self.closes, [], {}, [], [])
        groups: defaultdict[tuple[int, object], list[Record]] = defaultdict(list)
        suspects = (x for x in self.ready if x.calls[0].losses >= MOST_LOSSES - 1)
        going = list(itertools.islice(suspects, 1)) or self.ready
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
        self.ready = [] if going is self.ready else [x for x in self.ready if x is not going[0]]
        self.closes = []
        self._batches.put(batch)

    def stop(self) -> None:
        self._batches.put(None)
        self.host.stop()

    def _carry(self, report: Callable[["Link", Reply | Exception], object]) -> None:
        while (batch := self._batches.get()) is not None:
            try:
                report(self, self.host.run(batch))
            except Exception as error:
                report(self, error)


def owner_of(id: int, links: Iterable[Link]) -> Link | None:
    """By rendezvous hashing: a stream moves only to a replica that comes, or from one that goes."""

    def score(link: Link) -> bytes:
        return hashlib.blake2b(f"{link.name}/{id}".encode(), digest_size=8).digest()

    candidates = list(links)
    return max(candidates, key=score) if candidates else None
