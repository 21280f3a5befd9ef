"""Times nests beside optree, gradients beside PyTorch, and some of our own benchmarks in pairs.

usage: python benchmarks/python_peers.py build/bin/nestrnn_benchmarks   (needs torch and optree)
"""

import json
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable
from functools import partial

import optree
import torch

Call = Callable[[], object]
ROUNDS = 7
GRADIENT = "state_gradient/batch:16/hidden:128/steps:{}"
MICROSECONDS = {"ns": 1e-3, "us": 1.0, "ms": 1e3}


def time_nestrnn(program: str, name: str) -> float:
    flags = [f"--benchmark_filter=^{name}$", "--benchmark_min_time=0.2", "--benchmark_format=json"]
    printed = subprocess.run([program, *flags], check=True, capture_output=True, text=True).stdout
    row = json.loads(printed)["benchmarks"][0]
    return float(row["real_time"]) * MICROSECONDS[row["time_unit"]]


def time_python(call: Call) -> float:
    calls, seconds = timeit.Timer(call).autorange()
    return seconds / calls * 1e6


def optree_calls() -> dict[str, Call]:
    nest = [{"c": object(), "h": object(), "rest": (object(), object())} for _ in range(4)]
    leaves, structure = optree.tree_flatten(nest)
    return {
        "nest_map": lambda: optree.tree_map(lambda leaf: leaf, nest),
        "nest_pack": lambda: structure.unflatten(leaves),
    }


def torch_calls() -> dict[str, Call]:
    batch, hidden, steps = 16, 128, 100
    lstm = torch.nn.LSTM(hidden, hidden).requires_grad_(False)
    x, target = torch.randn(2, steps, batch, hidden)
    state = [torch.zeros(1, 1, hidden, requires_grad=True) for _ in "hc"]

    def gradient() -> object:
        outputs, _ = lstm(x, tuple(leaf.repeat(1, batch, 1) for leaf in state))
        return torch.autograd.grad(torch.nn.functional.mse_loss(outputs, target), state)

    return {GRADIENT.format(steps): gradient}


def report(name: str, first: Callable[[], float], second: Callable[[], float]) -> None:
    """The two take turns, since a shared machine's speed drifts."""
    pairs = [(first(), second()) for _ in range(ROUNDS)]
    medians = "".join(f"{statistics.median(times):>14.3f}" for times in zip(*pairs, strict=True))
    print(f"{name:<58}{medians}{statistics.median(a / b for a, b in pairs):>9.2f}")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    torch.set_num_threads(1)

    def ours(name: str) -> Callable[[], float]:
        return partial(time_nestrnn, sys.argv[1], name)

    print(f"median microseconds and ratio; optree {optree.__version__}, torch {torch.__version__}")
    for name, call in (optree_calls() | torch_calls()).items():
        call()
        report(f"{name}: peer, ours", partial(time_python, call), ours(name))
    report("gradient: 10,000 steps, 1,000", *(ours(GRADIENT.format(n)) for n in (10000, 1000)))
    report("dense layer: mapped, batched", ours("dense_layer/mapped"), ours("dense_layer/batched"))


if __name__ == "__main__":
    main()
