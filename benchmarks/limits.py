"""limits.py PROGRAM: what ten times the size costs, and how soon each limit refuses.

It prints the two tables of docs/limits.md. Times are the whole process's, on the clock.
"""

import json
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Sequence
from contextlib import chdir
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info

Arguments = list[str]
UNITS = 16


def save_graph(
    nodes: Sequence[onnx.NodeProto], shape: Sequence[int | None], **constants: object
) -> Arguments:
    """The arguments that run a graph from x to y on ones."""
    ports = [[make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name in "xy"]
    tensors = [numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    graph = make_graph(nodes, "graph", *ports, tensors)
    onnx.save(make_model(graph, opset_imports=[make_opsetid("", 18)]), "model.onnx")
    np.savez("input.npz", x=np.ones([size or 1 for size in shape], np.float32))
    return ["run", "model.onnx", "input.npz"]


def save_lstm(units: int, steps: int, batch: int) -> Arguments:
    weight = np.full((4 * units, units), 0.01, np.float32)
    np.savez("model.npz", weight_ih_l0=weight, weight_hh_l0=weight)
    np.savez("input.npz", input=np.ones((steps, batch, units), np.float32))
    return ["run", "model.npz", "input.npz", "-o", "output.npz"]


def chain(count: int, *links: Sequence[str]) -> Arguments:
    """Each link is an operator and its inputs, after the result of the node before."""
    names = ["x", *map(str, range(count - 1)), "y"]
    nodes = []
    for i in range(count):
        op, *others = links[i % len(links)]
        nodes.append(make_node(op, [names[i], *others], [names[i + 1]]))
    return save_graph(nodes, [1, UNITS], w=np.eye(UNITS, dtype=np.float32))


def frames(count: int) -> Arguments:
    chain(2, ["Tanh"])
    np.savez("input.npz", x=np.ones((count, 1, UNITS), np.float32))
    return ["stream", "model.onnx", "input.npz", "-o", "output.npz"]


def streams(count: int) -> Arguments:
    save_lstm(128, 1, 1)
    return ["bench", "model.npz", "input.npz", "--streams", str(count), "--seconds", "0.001"]


GROWTH: dict[str, tuple[int, Callable[[int], Arguments]]] = {
    "elementwise nodes": (10_000, lambda n: chain(n, ["Tanh"], ["Add", "x"])),
    "nodes of an unrolled cell": (
        10_000,
        lambda n: chain(n, ["MatMul", "w"], ["Add", "x"], ["Tanh"]),
    ),
    "streams in a batch": (6_000, streams),
    "steps of an LSTM": (20_000, lambda n: save_lstm(128, n, 1)),
    "frames of `stream`": (50_000, frames),
    "megabytes of weights": (20, lambda n: save_lstm(round((n * 1e6 / 32) ** 0.5), 1, 1)),
}


def squares(source: str, size: int, op: str, count: int) -> Arguments:
    """Applies `op` again and again to a matrix that is filled from `source`, and keeps each."""
    nodes = [make_node("Expand", [source, "size"], ["v0"])]
    nodes += [make_node(op, [f"v{i}", "v0"], [f"v{i + 1}"]) for i in range(count)]
    nodes.append(make_node("Max", [f"v{i + 1}" for i in range(count)], ["all"]))
    nodes.append(make_node("ReduceMax", ["all"], ["top"], keepdims=0))
    nodes.append(make_node("Add", ["top", "x"], ["y"]))
    return save_graph(nodes, [None], size=[size, size], one=np.float32(1))


def loops(depth: int) -> Arguments:
    """Loops with no end, one inside another."""
    node = make_node("Identity", ["v1"], ["w1"])
    for level in range(1, depth + 1):
        ports = [
            make_tensor_value_info(f"{name}{level}", dtype, shape)
            for name, dtype, shape in [
                ("i", TensorProto.INT64, []),
                ("on", TensorProto.BOOL, []),
                ("v", TensorProto.FLOAT, [None]),
                ("w", TensorProto.FLOAT, [None]),
            ]
        ]
        body = make_graph([node], "body", ports[:3], ports[1::2])
        outer = ("x", "y") if level == depth else (f"v{level + 1}", f"w{level + 1}")
        node = make_node("Loop", ["", "", outer[0]], [outer[1]], body=body)
    return save_graph([node], [None])


def large_header() -> Arguments:
    header = json.dumps({"__metadata__": {"text": "x" * 20_000_000}}).encode()
    Path("model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
    return ["inspect", "model.safetensors"]


def many_arrays() -> Arguments:
    with zipfile.ZipFile("many.npz", "w") as archive:
        for i in range(200_000):
            archive.writestr(f"{i}.npy", b"")
    return ["inspect", "many.npz", "--max-tensors", "100000"]


REFUSALS: dict[str, tuple[str, Callable[[], Arguments]]] = {
    "a constant of 40 GB": ("max_bytes", lambda: squares("one", 100_000, "Add", 1)),
    "a header of 20 MB": ("max_header_bytes", large_header),
    "200,000 arrays, with a limit of 100,000": ("max_tensors", many_arrays),
    "8 nested loops, with a limit of 4": ("max_depth", lambda: [*loops(8), "--max-depth", "4"]),
    "a loop with no end": ("max_iterations", lambda: loops(1)),
    "20 products of constants, with a limit of 300 ms": (
        "max_load_ms",
        lambda: [*squares("one", 4_000, "MatMul", 20), "--max-load-ms", "300"],
    ),
    "100 values of 400 MB": ("max_run_bytes", lambda: squares("x", 10_000, "Add", 100)),
    "20 products of 10^12 multiply-adds": (
        "max_operations",
        lambda: squares("x", 10_000, "MatMul", 20),
    ),
}


def measure(program: Path, arguments: Arguments) -> tuple[float, float, str]:
    """The least seconds of five runs, the peak megabytes, and the message of a failure."""
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        # A child of this process would count this one's memory as its own.
        command = ["/usr/bin/time", "-q", "-f", "%M", "-o", "peak", str(program), *arguments]
        done = subprocess.run(command, capture_output=True, text=True)
        seconds.append(time.perf_counter() - start)
    peak = int(Path("peak").read_text()) * 1024 / 1e6
    return min(seconds), peak, done.stderr if done.returncode else ""


def main() -> None:
    program = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        print("| what grows | from | time | memory |\n| --- | ---: | ---: | ---: |")
        for name, (size, make) in GROWTH.items():
            small, large = (measure(program, make(n)) for n in (size, 10 * size))
            if error := small[2] or large[2]:
                sys.exit(f"{name}: {error}")
            print(
                f"| {name} | {size:,} | {large[0] / small[0]:.1f}× | {large[1] / small[1]:.1f}× |"
            )
        print("\n| the file asks for | limit | seconds | MB |\n| --- | --- | ---: | ---: |")
        for name, (limit, write) in REFUSALS.items():
            seconds, peak, error = measure(program, write())
            if f"({limit})" not in error:
                sys.exit(f"{name}: expected a refusal by {limit}, got: {error}")
            print(f"| {name} | `{limit}` | {seconds:.2f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
