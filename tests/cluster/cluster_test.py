"""nestrnn.ray on a real cluster. tests/python/replicas_test.py has the finer cases, without Ray."""

import asyncio
import contextlib
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import ray
from local_cluster import NODE, SILERO, local_cluster
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import nestrnn
from nestrnn.ray import Replicas

MODEL = os.environ["NESTRNN_SILERO"]
AUDIO = np.random.default_rng(0).normal(0, 0.1, (1009, 1, 512)).astype(np.float32)
STREAMS = 1000


def audio_of(stream, start, count):
    """No two streams have the same frames in the same order."""
    return AUDIO[(stream + (stream % 7 + 1) * np.arange(start, start + count)) % len(AUDIO)]


def alone(stream, count):
    outputs = alone.session.run(audio_of(stream, 0, count)[:, None]).outputs
    return outputs["output"][:, 0]


alone.session = nestrnn.Session(nestrnn.Model(MODEL, **SILERO))


def processes_under(pid):
    children = Path(f"/proc/{pid}/task").glob("*/children")
    found = [int(child) for file in children for child in file.read_text().split()]
    return [pid, *(other for child in found for other in processes_under(child))]


def signal_node(node, number):
    for pid in processes_under(node.all_processes["raylet"][0].process.pid):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def test_starts_no_cluster():
    with pytest.raises(RuntimeError, match=r"ray.init\(\)"):
        Replicas(MODEL, **SILERO)
    assert not ray.is_initialized()


def test_loses_nothing_while_nodes_come_drain_stall_and_die(capsys):
    outputs = [[] for _ in range(STREAMS)]
    pauses, phase = {}, "start"

    async def caller(replicas, i):
        with replicas.open(i) as stream:
            while phase != "end":
                start = time.monotonic()
                answer = await stream.step(audio_of(i, len(outputs[i]), 1)[0])
                outputs[i].append(answer["output"])
                pauses[phase] = max(pauses.get(phase, 0), time.monotonic() - start)
                await asyncio.sleep(0.032)

    def wait_until(condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.1)

    @contextlib.contextmanager
    def during(name):
        nonlocal phase
        phase = name
        yield
        least = min(map(len, outputs))
        wait_until(lambda: min(map(len, outputs)) > least + 10)

    def operate(cluster, nodes, replicas):
        def node_of(name):
            return next(x for x in nodes if x.node_id == replicas.replicas()[name].node)

        with during("start"):
            pass
        assert len({info.node for info in replicas.replicas().values()}) == 3
        with during("add"):
            nodes.append(cluster.add_node(**NODE))
            place = NodeAffinitySchedulingStrategy(nodes[-1].node_id, soft=False)
            added = replicas.add(scheduling_strategy=place)
        share = replicas.replicas()[added].streams
        assert 200 < share == replicas.counters().moved < 300
        with during("drain"):
            drained, leaving = node_of(0), replicas.replicas()[0].streams
            replicas.drain(0)
            cluster.remove_node(drained)
        assert replicas.counters() == (share + leaving, 0, 0)
        with during("SIGKILL"):
            signal_node(node_of(1), signal.SIGKILL)
            wait_until(lambda: replicas.counters().lost == 1 and 1 in replicas.replicas())
        assert replicas.counters().replayed > 0
        with during("SIGSTOP"):  # and it comes back late, with the batch that it had
            stalled = node_of(2)
            signal_node(stalled, signal.SIGSTOP)
            wait_until(lambda: replicas.counters().lost >= 2)
            signal_node(stalled, signal.SIGCONT)
            wait_until(lambda: len(replicas.replicas()) == 3)

    async def call_all(replicas):
        await asyncio.gather(*(caller(replicas, i) for i in range(STREAMS)))

    with local_cluster(3) as (cluster, nodes), Replicas(MODEL, 3, **SILERO) as replicas:
        with ThreadPoolExecutor() as pool:  # since Ray starts nodes only from the main thread
            callers = pool.submit(asyncio.run, call_all(replicas))
            try:
                operate(cluster, nodes, replicas)
            finally:
                phase = "end"
                callers.result()
        assert len(replicas) == 0
    for i, got in enumerate(outputs):
        assert np.stack(got).tobytes() == alone(i, len(got)).tobytes()
    with capsys.disabled():
        pauses.pop("end", None)
        longest = ", ".join(f"{name} {seconds:.2f}" for name, seconds in pauses.items())
        print(f"\n{sum(map(len, outputs))} frames; the longest pause in seconds: {longest}")


def test_a_busy_replica_is_not_taken_for_dead_and_a_full_cluster_is_named():
    with local_cluster(1), Replicas(Path(MODEL).read_bytes(), 1, timeout=0.5, **SILERO) as replicas:
        with replicas.open() as stream:
            outputs = stream.run_blocking(audio_of(3, 0, 40_000))["output"]  # about a second
        assert np.array_equal(outputs[:50], alone(3, 50)) and replicas.counters().lost == 0
        with pytest.raises(TimeoutError, match="room"):
            Replicas(MODEL, 1, start_timeout=2, actor_options={"num_cpus": 2}, **SILERO)
