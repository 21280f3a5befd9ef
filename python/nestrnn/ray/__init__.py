"""Streams over the machines of a Ray cluster. It needs `pip install 'nestrnn[ray]'`."""

from __future__ import annotations

import atexit
import concurrent.futures
import copy
import functools
import itertools
import os
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from .._batcher import BatchedStream
from .._model import Model, Source, core_of, read_source
from .._nests import Nest
from .._session import to_milliseconds
from .._streams import Streams, stream_id
from ._actors import ActorHost
from ._calls import Kind, Record
from ._links import Host
from ._router import Router
from ._stream import RemoteStream

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["ReplicaInfo", "Replicas", "ReplicasCounters"]


class ReplicaInfo(NamedTuple):
    """Where a replica runs, and its load.

    Attributes:
        node: Ray's id of the replica's node.
        streams: The number of streams whose state it holds now.
    """

    node: str
    streams: int


class ReplicasCounters(NamedTuple):
    """Totals since the `Replicas` was made.

    Attributes:
        moved: The streams that were moved to another replica.
        lost: The replicas that died or stopped answering.
        replayed: The chunks that must run again to rebuild the state of streams.
    """

    moved: int
    lost: int
    replayed: int


class Replicas:
    """Spreads streams over replica actors by their id, and loses none when a replica dies.

    This process keeps each stream's last checkpoint and the chunks since, and sends frames in
    batches. Any number of event loops and threads may use it. Call `ray.init` first.

    Args:
        source: The bytes of a model, or a path that every node has.
        replicas: How many to start.
        capacity: The most streams that may be open, over all replicas.
        checkpoint_every: The chunks between a stream's checkpoints, and so the most to replay.
        timeout: The seconds with no sign of life after which a replica that has a batch is
            replaced. A replica that is only busy still answers health checks.
        start_timeout: The seconds that a replica may take to start, and the longest that a call
            waits when there is none, before it raises `ConnectionError`.
        actor_options: Ray's options for each actor. By default it takes a CPU for each thread, and
            actors are spread over the nodes.
        initial_state: What streams start from, as for `Streams`.
        threads: The most threads for a batch on each replica.
        time_limit: The seconds after which a batch raises `LimitExceededError`.
        options: Keywords of `Model`.

    Attributes:
        model: This process's own copy of the model, on the CPU.
    """

    def __init__(
        self,
        source: Source,
        replicas: int = 2,
        *,
        capacity: int = 10_000,
        checkpoint_every: int = 32,
        timeout: float = 2,
        start_timeout: float = 60,
        actor_options: Mapping[str, Any] | None = None,
        initial_state: Nest = None,
        threads: int = 1,
        time_limit: float | None = None,
        **options: Any,
    ) -> None:
        for name, count in ("replicas", replicas), ("checkpoint_every", checkpoint_every):
            if not isinstance(count, int) or count < 1:
                raise ValueError(f"{name}: expected an integer of 1 or more, got {count}")
        for name, seconds in ("timeout", timeout), ("start_timeout", start_timeout):
            to_milliseconds(name, seconds or 0)
        # A replica that starts later must get the values that these have now.
        initial_state, options = copy.deepcopy((initial_state, options))
        given, is_path = read_source(source)
        source = os.path.abspath(os.fsdecode(given)) if is_path else given
        table = dict(
            capacity=capacity, initial_state=initial_state, threads=threads, time_limit=time_limit
        )
        # Here the model only checks inputs and exported state, so it needs no GPU.
        self.model = Model(source, **options | {"device": "cpu"})
        self._table = Streams(self.model, **table)
        self._table_lock = threading.Lock()
        self._copy_chunk = core_of(self.model).copy_chunk
        self._actor_options = {"num_cpus": threads, "scheduling_strategy": "SPREAD"}
        self._actor_options |= actor_options or {}
        self._start: Callable[..., Host] = functools.partial(
            ActorHost,
            (source, options, table),
            self.model.fingerprint,
            timeout=timeout,
            start_timeout=start_timeout,
        )
        self._names = itertools.count()
        start_one = functools.partial(self._start, self._actor_options)
        self._router = Router(start_one, capacity, checkpoint_every, start_timeout)
        self._close_router = weakref.finalize(self, self._router.close)
        _live.add(self)
        try:
            with concurrent.futures.ThreadPoolExecutor(replicas) as pool:
                list(pool.map(lambda _: self.add(), range(replicas)))
        except BaseException:
            self.close()
            raise

    def open(self, id: int | None = None) -> BatchedStream:
        """Opens a stream, under a random id unless one is given."""
        return self._open({stream_id(id): None})[0]

    def import_state(self, state: bytes) -> list[BatchedStream]:
        """Opens the exported streams under their own ids, or on failure opens none.

        Keep the returned handles, since dropping one closes its stream.
        """
        with self._table_lock:
            streams = self._table.import_state(state)
            checkpoints = {stream.id: stream.export_and_close() for stream in streams}
        return list(self._open(checkpoints))

    def add(self, **actor_options: Any) -> int:
        """Starts a replica, waits until its share of the streams has moved, and gives its number.

        Streams keep running meanwhile. From an event loop, call it through `asyncio.to_thread`.
        """
        name, router = next(self._names), self._router
        host = self._start(self._actor_options | actor_options)
        try:
            router.ask(lambda: router.names.add(name))
            router.ask(lambda: router.add(name, host))
        except BaseException:
            host.stop()
            raise
        self._wait_for_moves()
        return name

    def drain(self, replica: int) -> None:
        """Moves a replica's streams to the others, and stops it. It waits, as `add` does."""
        self._router.ask(lambda: self._router.drain(replica))
        self._wait_for_moves()

    def replicas(self) -> dict[int, ReplicaInfo]:
        """The running replicas, by their numbers."""
        links = self._router.ask(lambda: sorted(self._router.links.items()))
        return {name: ReplicaInfo(link.host.node, link.held) for name, link in links}

    def counters(self) -> ReplicasCounters:
        """Returns a snapshot of the counters."""
        return ReplicasCounters(*(self._router.counts[name] for name in ReplicasCounters._fields))

    def close(self) -> None:
        """Stops the replicas. Calls that still wait raise `StreamNotFoundError`."""
        self._close_router()
        self._router.join()

    def __len__(self) -> int:
        return int(self._router.ask(lambda: len(self._router.records)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self, checkpoints: Mapping[int, bytes | None]) -> list[RemoteStream]:
        def open_handles() -> list[RemoteStream] | RemoteStream:
            found = self._router.open(dict(checkpoints))
            if isinstance(found, Record):
                return RemoteStream(self, found)
            return [RemoteStream(self, record) for record in found]  # which close if unclaimed

        while isinstance(handles := self._router.ask(open_handles), RemoteStream):
            handles._call(Kind.CLOSE)
        return list(handles)

    def _with_id(self, state: bytes, id: int) -> bytes:
        with self._table_lock:
            (original,) = self._table.import_state(state)
            with original:
                return state if id == original.id else original.fork(id).export_and_close()

    def _wait_for_moves(self) -> None:
        while self._router.ask(self._router.is_moving):
            time.sleep(0.02)


_live: weakref.WeakSet[Replicas] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    for replicas in list(_live):
        replicas.close()


def _disown_all() -> None:
    for replicas in _live:
        replicas._router.disown()


os.register_at_fork(after_in_child=_disown_all)
