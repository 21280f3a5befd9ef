"""The Python package's speed: asyncio callers beside ONNX Runtime, a call's cost, and threads."""

import argparse
import asyncio
import importlib
import json
import os
import resource
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import nestrnn

CALLERS = 1000
SILERO: dict[str, Any] = dict(auto_state=True, context={"input": 64}, bound_inputs={"sr": 16000})
AUDIO = np.random.default_rng(0).normal(0, 0.1, (40, 1, 512)).astype(np.float32)
TINY = Path(__file__).parents[2] / "tests/data/lstm-one-step/model.safetensors"

Step = Callable[[Any], Awaitable[Any]]


def nestrnn_callers(path: str) -> list[Step]:
    batcher = nestrnn.Batcher(nestrnn.Model(path, **SILERO))
    return [batcher.open().step for _ in range(CALLERS)]


def onnxruntime_callers(path: str) -> list[Step]:
    """A session each, which runs on the event loop: handing it to a thread would cost more."""
    ort = importlib.import_module("onnxruntime")
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1

    def caller() -> Step:
        session = ort.InferenceSession(path, options)
        feed = {
            "input": np.zeros((1, 576), np.float32),
            "state": np.zeros((2, 1, 128), np.float32),
            "sr": np.array(16000),
        }

        async def step(frame: Any) -> Any:
            feed["input"] = np.concatenate([feed["input"][:, -64:], frame], axis=1)
            output, feed["state"] = session.run(None, feed)
            await asyncio.sleep(0)
            return {"output": output}

        return step

    return [caller() for _ in range(CALLERS)]


async def serve(steps: list[Step]) -> dict[str, float]:
    async def call(step: Step, frames: Any) -> float:
        for frame in frames:
            answer = await step(frame)
        return float(answer["output"].item())

    await asyncio.gather(*(call(step, AUDIO[:2]) for step in steps))
    start = time.perf_counter()
    last = await asyncio.gather(*(call(step, AUDIO) for step in steps))
    return {
        "rate": len(steps) * len(AUDIO) / (time.perf_counter() - start),
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "last": last[-1],
    }


def compare_callers(path: str, rounds: int) -> None:
    def measure(runtime: str) -> Any:
        command = [sys.executable, __file__, path, "--measure", runtime]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    pairs = [(measure("onnxruntime"), measure("nestrnn")) for _ in range(rounds)]
    np.testing.assert_allclose(pairs[0][1]["last"], pairs[0][0]["last"], atol=1e-4)
    for key, label in ("rate", "frames a second"), ("megabytes", "peak MB"):
        theirs, ours = (statistics.median(pair[i][key] for pair in pairs) for i in (0, 1))
        ratio = statistics.median(b[key] / a[key] for a, b in pairs)
        print(f"{label}: ONNX Runtime {theirs:,.0f}, nestrnn {ours:,.0f}, ratio {ratio:.3g}")


def time_calls() -> None:
    """With no steps to run, all that is left of a call is its own cost."""
    model = nestrnn.Model(TINY)
    session, streams = nestrnn.Session(model), nestrnn.Streams(model)
    one = [streams.open()]
    for steps in 0, 1:
        x = np.zeros((steps, 1, 14), np.float32)
        names = {"session": session, "streams": streams, "one": one, "x": x}
        for call in "session.run(x)", "streams.step(one, x)":
            seconds = min(timeit.repeat(call, globals=names, number=20_000, repeat=9)) / 20_000
            print(f"{call}, {steps} steps of a small LSTM: {1e6 * seconds:.2f} us")


def compare_threads(path: str, rounds: int) -> None:
    model = nestrnn.Model(path, **SILERO)
    batch = np.repeat(AUDIO[:1, None], 64, axis=1)

    def work(streams: nestrnn.Streams) -> None:
        handles = [streams.open() for _ in range(64)]
        for _ in range(500):
            streams.step(handles, batch)

    tables = [nestrnn.Streams(model) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:

        def rate(threads: int) -> float:
            start = time.perf_counter()
            list(pool.map(work, tables[:threads]))
            return threads / (time.perf_counter() - start)

        rate(2)
        ratio = statistics.median(rate(2) / rate(1) for _ in range(3 * rounds))
    print(f"two threads of 64 streams each, over one: {ratio:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="silero_vad.onnx")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.measure:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # later threads inherit it
        make = nestrnn_callers if given.measure == "nestrnn" else onnxruntime_callers
        print(json.dumps(asyncio.run(serve(make(given.model)))))
        return
    print(f"{CALLERS} asyncio callers of Silero on one core")
    compare_callers(given.model, given.rounds)
    time_calls()
    compare_threads(given.model, given.rounds)


if __name__ == "__main__":
    main()
