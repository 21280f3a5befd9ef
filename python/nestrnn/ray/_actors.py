"""A replica as a Ray actor."""

import contextlib
import functools
import pickle
import time
from collections.abc import Callable, Mapping
from typing import Any

from .._convert import need
from ._replica import Batch, Replica, Reply

SECONDS_BETWEEN_RETRIES = 0.05
# Ray sends an argument of up to 100 KiB with the call. A larger one goes through the object stores
# of both nodes, which costs as much as running a small model.
PIECE_BYTES = 96 << 10


def _ray() -> Any:
    """Imports Ray, and checks that it is initialised, or any call would start a local cluster."""
    ray = need("ray", "ray")
    if not ray.is_initialized():
        raise RuntimeError("nestrnn.ray starts no cluster: join yours with ray.init() first")
    return ray


class _Actor(Replica):
    def run_pieces(self, *pieces: bytes) -> Reply:
        return self.run(pickle.loads(b"".join(pieces)))

    def node(self) -> str:
        return str(_ray().get_runtime_context().get_node_id())


@functools.cache
def _actor_class() -> Any:
    return _ray().remote(_Actor)


class ActorHost:
    """Hosts a replica in an actor, which counts as lost after `timeout` seconds of silence."""

    def __init__(
        self,
        arguments: tuple[Any, ...],
        fingerprint: str,
        options: Mapping[str, Any],
        timeout: float,
        start_timeout: float,
    ) -> None:
        ray = _ray()
        self._timeout = timeout
        # Ray's own restart takes 15 s after a node dies, so the router makes the new actor.
        fixed = {"max_restarts": 0, "max_task_retries": 0, "max_concurrency": 2}
        self._actor = _actor_class().options(**{**options, **fixed}).remote(*arguments)
        try:
            facts = [self._actor.node.remote(), self._actor.fingerprint.remote()]
            self.node, found = ray.get(facts, timeout=start_timeout)
            if found != fingerprint:
                raise ValueError(f"node {self.node} has another model at {arguments[0]}")
        except BaseException as error:
            self.stop()
            if isinstance(error, ray.exceptions.GetTimeoutError):
                text = f"no replica started in {start_timeout:g} s: has the cluster room for one?"
                raise TimeoutError(text) from None
            raise

    def send(self, batch: Batch) -> Callable[[], Reply]:
        _ray()
        whole = pickle.dumps(batch, pickle.HIGHEST_PROTOCOL)
        pieces = [whole[at : at + PIECE_BYTES] for at in range(0, len(whole), PIECE_BYTES)]
        return functools.partial(self._wait, self._actor.run_pieces.remote(*pieces), pieces)

    def _wait(self, answer: Any, pieces: list[bytes]) -> Reply:
        ray = _ray()
        last_alive = time.monotonic()
        while True:
            try:
                try:
                    reply: Reply = _ray().get(answer, timeout=self._timeout / 2)
                    return reply
                except ray.exceptions.GetTimeoutError:
                    _ray().get(self._actor.fingerprint.remote(), timeout=self._timeout / 2)
                    last_alive = time.monotonic()
            except ray.exceptions.ActorUnavailableError:
                # The batch may have run or not, which its sequence numbers will tell.
                if time.monotonic() - last_alive > self._timeout:
                    raise
                time.sleep(SECONDS_BETWEEN_RETRIES)
                answer = self._actor.run_pieces.remote(*pieces)

    def stop(self) -> None:
        with contextlib.suppress(Exception):  # it has gone already, or Ray has
            _ray().kill(self._actor)
