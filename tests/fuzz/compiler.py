"""compiler.py TESTS SECONDS [SEED]: fuzzes the compiler with valid random graphs.

The program TESTS holds each graph's plans to the bits of eager ops, and writes one call of it to a
folder. This script holds that call to ONNX Runtime's answer.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

GRAPHS_AT_ONCE = 100
# The last bit of an input can change their result by any amount, as in Ceil(Tanh(-9)). So a few
# graphs differ after them, while a fault in one of them would show in many.
DISCONTINUOUS = {
    *("ArgMax", "ArgMin", "TopK", "Hardmax", "Cast", "Ceil", "Floor", "Round", "Mod", "Sign"),
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"),
}
AFTER_A_JUMP = "differ after a discontinuous operator"
MAX_SHARE_AFTER_A_JUMP = 0.002


def subgraphs_of(graph):
    for attribute in (a for node in graph.node for a in node.attribute if a.HasField("g")):
        yield attribute.g
        yield from subgraphs_of(attribute.g)


def lengths_in(graph):
    """The names of the `sequence_lens` of its recurrent nodes."""
    recurrent = [node for node in graph.node if node.op_type in ("LSTM", "GRU", "RNN")]
    return [name for node in recurrent for name in node.input[4:5] if name]


def run_peer(case, inputs):
    """ONNX Runtime's outputs, and whether a recurrent node may have had a length of 0."""
    model = onnx.load(case / "model.onnx")
    for graph in (model.graph, *subgraphs_of(model.graph)):
        graph.name = "graph"  # which ONNX Runtime needs
    names = [output.name for output in model.graph.output]
    lengths = lengths_in(model.graph)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in set(lengths) - set(names))
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    values = ort.InferenceSession(model.SerializeToString(), options).run(names + lengths, inputs)
    may_be_empty = any(0 in x for x in values[len(names) :])
    may_be_empty |= any(map(lengths_in, subgraphs_of(model.graph)))
    return dict(zip(names, values, strict=False)), may_be_empty


def differing(got, expected):
    """The names of the outputs that differ by more than rounding."""

    def agree(a, b):
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            return False
        if a.dtype.kind != "f":
            return np.array_equal(a, b)
        scale = np.abs(b[np.isfinite(b)]).max(initial=1)
        return np.allclose(a, b, rtol=0, atol=1e-3 * scale, equal_nan=True)

    return [name for name in expected if not agree(got[name], expected[name])]


def values_after_a_jump(graph):
    names = set()
    for node in graph.node:
        if node.op_type in DISCONTINUOUS or names.intersection(node.input):
            names.update(node.output)
    return names


def verdict_on(case):
    inputs, ours = (dict(np.load(case / name)) for name in ("input.npz", "output.npz"))
    try:
        theirs, may_be_empty = run_peer(case, inputs)
    except Exception:  # its errors have no common class
        return "ONNX Runtime can't run"
    if may_be_empty:  # a known difference: see docs/operators.md
        return "may have a sequence of length 0"
    if names := differing(ours, theirs):
        print(f"NESTRNN_GRAPH_SEED={case.name}: {', '.join(names)} differ", flush=True)
        may_jump = values_after_a_jump(onnx.load(case / "model.onnx").graph)
        return AFTER_A_JUMP if may_jump.issuperset(names) else "differ"
    return "agree"


def main():
    tests, seconds = sys.argv[1], float(sys.argv[2])
    seed = int(sys.argv[3]) if len(sys.argv) > 3 else random.randrange(10**9)
    verdicts = Counter()
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        with tempfile.TemporaryDirectory() as folder:
            settings = {"SEED": seed, "COUNT": GRAPHS_AT_ONCE, "FOLDER": folder}
            done = subprocess.run(
                [tests, "--gtest_brief=1", "--gtest_filter=RandomGraphs.GiveEach*"],
                env=os.environ | {f"NESTRNN_GRAPH_{k}": str(v) for k, v in settings.items()},
                capture_output=True,
                text=True,
            )
            if done.returncode != 0:
                print(f"from seed {seed}:", done.stdout, done.stderr, flush=True)
                verdicts["failed against eager ops"] += 1
            verdicts.update(verdict_on(case) for case in Path(folder).iterdir())
        seed += GRAPHS_AT_ONCE
    print("graphs:", ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    faults = verdicts["differ"] + verdicts["failed against eager ops"]
    too_many_jumps = verdicts[AFTER_A_JUMP] > 1 + MAX_SHARE_AFTER_A_JUMP * verdicts["agree"]
    return int(faults > 0 or too_many_jumps or not verdicts["agree"])


if __name__ == "__main__":
    sys.exit(main())
