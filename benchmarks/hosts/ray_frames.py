"""The cost of a frame of Silero through Ray, beside one through a batcher in the process."""

import argparse
import asyncio
import os
import statistics
import time
from pathlib import Path

import numpy as np
from local_cluster import SILERO, local_cluster

import nestrnn
from nestrnn.ray import Replicas

AUDIO = np.random.default_rng(0).normal(0, 0.1, (100, 1, 512)).astype(np.float32)


def busy_seconds() -> float:
    """Of all cores, so that Ray's own processes count."""
    user, nice, system, _, _, irq, soft_irq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + soft_irq) / os.sysconf("SC_CLK_TCK")


async def measure(host: nestrnn.Batcher | Replicas, callers: int) -> dict[str, float]:
    async def call(stream: nestrnn.BatchedStream) -> None:
        for frame in AUDIO:
            await stream.step(frame)

    streams = [host.open() for _ in range(callers)]
    start, busy, own = time.perf_counter(), busy_seconds(), time.process_time()
    await asyncio.gather(*map(call, streams))
    spent = {
        "on the clock": time.perf_counter() - start,
        "on all cores": busy_seconds() - busy,
        "in the callers' process": time.process_time() - own,
    }
    return {name: 1e6 * seconds / (callers * len(AUDIO)) for name, seconds in spent.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--callers", type=int, default=1000)
    parser.add_argument("--replicas", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    given = parser.parse_args()
    path = os.environ["NESTRNN_SILERO"]
    batcher = nestrnn.Batcher(nestrnn.Model(path, **SILERO))
    with local_cluster(given.replicas), Replicas(path, given.replicas, **SILERO) as replicas:
        rounds = [
            (
                asyncio.run(measure(batcher, given.callers)),
                asyncio.run(measure(replicas, given.callers)),
            )
            for _ in range(given.rounds)
        ]
    print(f"{'us a frame':26}{'in process':>12}{'through Ray':>13}{'ratio':>7}")
    for key in rounds[0][0]:
        here, there = (statistics.median(pair[i][key] for pair in rounds) for i in (0, 1))
        ratio = statistics.median(b[key] / a[key] for a, b in rounds)
        print(f"{key:26}{here:12.1f}{there:13.1f}{ratio:7.2f}")


if __name__ == "__main__":
    main()
