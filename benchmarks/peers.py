"""Times nests beside optree, and gradients beside PyTorch, in turn in one run.

usage: python benchmarks/peers.py build/bin/nestrnn_benchmarks   (needs torch and optree)
"""

import json
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable

import optree
import torch

Call = Callable[[], object]
ROUNDS = 7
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

    return {f"state_gradient/batch:{batch}/hidden:{hidden}/steps:{steps}": gradient}


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    torch.set_num_threads(1)
    print(f"median microseconds; optree {optree.__version__}, torch {torch.__version__}")
    print(f"{'':<46}{'peer':>11}{'nestrnn':>11}{'speed-up':>10}")
    for name, call in (optree_calls() | torch_calls()).items():
        call()
        pairs = [(time_python(call), time_nestrnn(sys.argv[1], name)) for _ in range(ROUNDS)]
        theirs, ours = (statistics.median(times) for times in zip(*pairs, strict=True))
        speedup = statistics.median(peer / own for peer, own in pairs)
        print(f"{name:<46}{theirs:>11.3f}{ours:>11.3f}{speedup:>10.2f}")


if __name__ == "__main__":
    main()
