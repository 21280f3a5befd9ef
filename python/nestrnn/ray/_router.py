"""Sends each stream's calls to its replica, and rebuilds the stream when the replica is lost."""

import concurrent.futures
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from .._errors import OverloadedError, StreamExistsError, StreamNotFoundError
from .._nests import Nest
from ._calls import Call, Kind, Outbox, Record
from ._links import MAX_LOSSES, Host, Link, owner_of
from ._replica import Reply

SECONDS_BETWEEN_STARTS = 1.0

Event = tuple[Callable[..., object], Any, Any]


class Router:
    """One thread owns all its state. Others post events, which is safe even in `__del__`."""

    def __init__(
        self, start: Callable[[], Host], capacity: int, checkpoint_every: int, start_timeout: float
    ) -> None:
        self.records: dict[int, Record] = {}
        self.links: dict[int, Link] = {}
        self.names: set[int] = set()  # of the replicas that should be there
        self.counts: Counter[str] = Counter()
        self._start = start
        self._capacity = capacity
        self._checkpoint_every = checkpoint_every
        self._start_timeout = start_timeout
        self._max_queue = max(capacity, 4096)
        self._waiting = 0  # chunks
        self._stranded: list[Record] = []  # whose calls have no replica to go to
        self._stranded_since = 0.0
        self._last_failure = ""
        self._outbox = Outbox()
        self._inbox: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._is_closed = False
        self._why_closed = "the replicas were closed"
        self._thread = threading.Thread(target=self._serve, name="nestrnn router", daemon=True)
        self._thread.start()

    # ---- For any thread ----

    def submit(self, record: Record, call: Call) -> None:
        self._post(self._enqueue, record, call)

    def ask(self, question: Callable[[], Any]) -> Any:
        """Calls `question` on the router's thread, and returns its result."""
        future: concurrent.futures.Future[Any] = concurrent.futures.Future()
        self._post(self._reply_to, question, Call(Kind.CLOSE, future=future))
        return future.result()

    def disown(self) -> None:
        """For a forked child, which has none of the threads."""
        self._why_closed = "the replicas belong to the parent process"
        self._is_closed = True
        self._inbox = queue.SimpleQueue()

    def close(self) -> None:
        self._is_closed = True
        self._inbox.put((lambda *_: None, None, None))

    def join(self) -> None:
        self._thread.join()

    def _post(self, action: Callable[..., object], first: Any, second: Any) -> None:
        self._inbox.put((action, first, second))
        if self._is_closed:
            self._refuse_events()

    def _refuse_events(self) -> None:
        outbox = Outbox()
        try:
            while True:
                action, _, second = self._inbox.get_nowait()
                if isinstance(second, Call):
                    outbox.add(second, None, StreamNotFoundError(self._why_closed))
                elif action == self.add:
                    second.stop()
        except queue.Empty:
            outbox.flush()
        if self._thread.is_alive():
            self.close()  # again, since its wake-up event may have just been discarded

    # ---- For `ask` ----

    def open(self, checkpoints: dict[int, bytes | None]) -> list[Record] | Record:
        """Opens all or none. If a stream must finish closing first, returns its record instead."""
        for id in checkpoints.keys() & self.records.keys():
            if any(call.kind == Kind.CLOSE for call in self.records[id].calls):
                return self.records[id]
            raise StreamExistsError(f"stream {id} is open already")
        if len(self.records) + len(checkpoints) > self._capacity:
            raise OverloadedError(f"the table is full, at {self._capacity} streams (capacity)")
        opened = {id: Record(id, checkpoint) for id, checkpoint in checkpoints.items()}
        self.records |= opened
        return list(opened.values())

    def add(self, name: int, host: Host) -> None:
        if name not in self.names:
            return host.stop()  # it was drained while it started
        self.links[name] = Link(name, host, lambda link, x: self._post(self._receive, link, x))
        self._rebalance()

    def drain(self, name: int) -> None:
        if name not in self.names:
            raise ValueError(f"there is no replica {name}: expected one of {sorted(self.names)}")
        if len(self.names) == 1:
            raise ValueError("the last replica can't be drained: add another first")
        self.names.remove(name)
        self._rebalance()

    def is_moving(self) -> bool:
        moves = (call.kind == Kind.MOVE for x in self.records.values() for call in x.calls)
        return any(moves) or not self.links.keys() <= self.names

    # ---- The router's thread ----

    def _serve(self) -> None:
        try:
            while not self._is_closed:
                self._take_events()
                for link in list(self.links.values()):
                    if link.in_flight is not None:
                        continue
                    if link.ready or link.closes:
                        link.send(self._checkpoint_every)
                    elif link.name not in self.names and link.held == 0:
                        self.links.pop(link.name).stop()
                self._outbox.flush()  # last, since the callers that it wakes then hold the GIL
        except Exception as error:
            self._why_closed = f"the replicas were closed by a fault: {error!r}"
        finally:
            self._is_closed = True
            for record in self.records.values():
                for call in record.calls:
                    self._outbox.add(call, None, StreamNotFoundError(self._why_closed))
            self._outbox.flush()
            self._refuse_events()
            for link in self.links.values():
                link.stop()

    def _take_events(self) -> None:
        """Waits for an event, and handles it and any others that are queued."""
        try:
            action, first, second = self._inbox.get(timeout=0.1 if self._stranded else None)
            action(first, second)
            for _ in range(self._inbox.qsize()):
                action, first, second = self._inbox.get_nowait()
                action(first, second)
        except queue.Empty:
            pass
        if self._stranded and time.monotonic() - self._stranded_since > self._start_timeout:
            cause = f"no replica has started in {self._start_timeout:g} s{self._last_failure}"
            stranded, self._stranded = self._stranded, []
            for record in stranded:
                self._answer(record, None, ConnectionError(cause))

    def _reply_to(self, question: Callable[[], Any], call: Call) -> None:
        try:
            self._outbox.add(call, question(), None)
        except Exception as error:
            self._outbox.add(call, None, error)

    def _enqueue(self, record: Record, call: Call) -> None:
        if call.chunk:
            if self._waiting >= self._max_queue:
                error = OverloadedError(f"the queue is full, at {self._waiting} chunks")
                return self._outbox.add(call, None, error)
            self._waiting += 1
        record.calls.append(call)
        if len(record.calls) > 1:
            return
        if call.chunk and record.link:
            record.link.ready.append(record)
        else:
            self._advance(record)

    def _owner_of(self, record: Record) -> Link | None:
        return owner_of(record.id, (x for x in self.links.values() if x.name in self.names))

    def _advance(self, record: Record) -> None:
        """Carries out the calls that need no replica, and queues the next one for its replica."""
        while record.calls:
            call = record.calls[0]
            if not record.is_open and call.kind != Kind.CLOSE:
                closed = StreamNotFoundError(f"stream {record.id} is not open: it was closed")
                self._end_call(record, None, closed)
            elif not record.is_open or (call.kind >= Kind.MOVE and self._try_locally(record, call)):
                self._end_call(record, None, None)
            elif link := record.link or self._owner_of(record):
                return link.ready.append(record)
            else:
                if not self._stranded:
                    self._stranded_since = time.monotonic()
                return self._stranded.append(record)

    def _try_locally(self, record: Record, call: Call) -> bool:
        if call.kind == Kind.MOVE:
            return record.link is None or record.link is self._owner_of(record)
        if call.kind == Kind.CLOSE:
            self._forget(record)
        else:
            self._unload(record)
            record.checkpoint, record.log = None, []
        return True

    def _end_call(self, record: Record, result: Any, error: BaseException | None) -> None:
        call = record.calls.popleft()
        self._waiting -= len(call.chunk) > 0
        self._outbox.add(call, result, error)

    def _answer(self, record: Record, result: Any, error: BaseException | None) -> None:
        self._end_call(record, result, error)
        if record.calls:
            self._advance(record)

    def _unload(self, record: Record) -> None:
        if record.link is not None:
            record.link.closes.append(record.id)
            record.link.held -= 1
            record.link = None

    def _forget(self, record: Record) -> None:
        self._unload(record)
        record.is_open = False
        record.checkpoint, record.log = None, []
        del self.records[record.id]

    def _rebalance(self) -> None:
        waiting, self._stranded = self._stranded, []
        for link in self.links.values():
            waiting += link.ready
            link.ready = []
        for record in waiting:
            self._advance(record)
        for record in list(self.records.values()):
            if record.link is not None and record.link is not self._owner_of(record):
                self._enqueue(record, Call(Kind.MOVE))

    def _receive(self, link: Link, reply: Reply | Exception) -> None:
        sent, link.in_flight = link.in_flight or {}, None
        if isinstance(reply, Exception):
            return self._lose(link, list(sent.values()), reply)
        for id in reply.stale:
            self._unload(sent[id])
            self.counts["replayed"] += len(sent[id].log)
            self._advance(sent[id])
        for id, error in reply.errors.items():
            if sent[id].calls[0].kind == Kind.MOVE:
                self._unload(sent[id])
            self._answer(sent[id], None, error)
        for ids, outputs in reply.outputs:
            kind = sent[ids[0]].calls[0].kind
            ends = kind == Kind.LAST_CHUNK
            for id, output in zip(ids, _rows(outputs, kind == Kind.FRAME), strict=True):
                record = sent[id]
                record.sequence_number += 1
                record.log.append(record.calls[0].chunk)
                if id in reply.checkpoints:
                    record.checkpoint, record.log = reply.checkpoints.pop(id), []
                elif ends:
                    self._forget(record)
                self._answer(record, output, None)
        for id, checkpoint in reply.checkpoints.items():
            self._receive_export(sent[id], checkpoint)

    def _receive_export(self, record: Record, checkpoint: bytes) -> None:
        record.checkpoint, record.log = checkpoint, []
        if record.calls[0].kind == Kind.MOVE:
            self._unload(record)
            self.counts["moved"] += 1
        elif record.calls[0].kind == Kind.EXPORT_AND_CLOSE:
            self._forget(record)
        self._answer(record, checkpoint, None)

    def _lose(self, link: Link, sent: list[Record], cause: Exception) -> None:
        """Drops a lost replica: its streams continue on the others, and its replies are ignored."""
        del self.links[link.name]
        self.counts["lost"] += 1
        for record in self.records.values():
            if record.link is link:
                record.link = None
                self.counts["replayed"] += len(record.log)
        for record in sent:
            record.calls[0].losses += 1
            if record.calls[0].losses < MAX_LOSSES or len(sent) > 1:
                self._advance(record)
            else:
                text = f"{MAX_LOSSES} replicas were lost while they had this call: {cause}"
                self._answer(record, None, ConnectionError(text))
        for record in link.ready:
            self._advance(record)
        threading.Thread(target=self._replace, args=(link,), daemon=True).start()

    def _replace(self, link: Link) -> None:
        """Restarts a replica, off the router's thread. It keeps its name, and so its streams."""
        link.stop()
        while not self._is_closed and link.name in self.names:
            try:
                return self._post(self.add, link.name, self._start())
            except Exception as error:
                self._last_failure = f": {error}"
                time.sleep(SECONDS_BETWEEN_STARTS)


def _rows(outputs: Nest, is_frame: bool) -> list[Nest]:
    """Each stream's own copy, since a view would keep the whole batch alive."""
    if isinstance(outputs, dict):
        rows: list[Nest] = [{} for _ in range(next(iter(outputs.values())).shape[1])]
        for name, leaf in outputs.items():
            for row, array in zip(rows, _rows(leaf, is_frame), strict=True):
                row[name] = array
        return rows
    return [np.array(row) for row in (outputs[0] if is_frame else outputs.swapaxes(0, 1))]
