"""Sends noise to the service from many callers in real time, and prints the latency."""

import argparse
import asyncio
import time

import numpy as np
from websockets.asyncio.client import connect

FRAME_SECONDS = 0.032


async def call(url: str, frames: int, seed: int) -> list[float]:
    """Each latency counts from when its frame was due, so that a backlog shows."""
    random = np.random.default_rng(seed)
    audio = random.integers(-3000, 3000, 512).astype("<i2").tobytes()
    latencies = []
    async with connect(url, compression=None, proxy=None) as socket:
        start = time.monotonic() + random.uniform(0, FRAME_SECONDS)
        for frame in range(frames):
            due = start + frame * FRAME_SECONDS
            await asyncio.sleep(due - time.monotonic())
            await socket.send(audio)
            await socket.recv()
            latencies.append(time.monotonic() - due)
    return latencies


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", nargs="?", default="ws://127.0.0.1:8765")
    parser.add_argument("--callers", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=10)
    given = parser.parse_args()

    frames = max(1, round(given.seconds / FRAME_SECONDS))
    calls = [call(given.url, frames, seed) for seed in range(given.callers)]
    latencies = np.concatenate(await asyncio.gather(*calls))
    median, worst = 1000 * np.percentile(latencies, [50, 99])
    print(f"{len(latencies)} frames; latency in ms: p50 {median:.1f}, p99 {worst:.1f}")


if __name__ == "__main__":
    asyncio.run(main())
