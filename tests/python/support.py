"""The models that the tests share, and their runs alone."""

import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import nestrnn

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"
LSTM = DATA / "lstm-one-step" / "model.safetensors"  # 14 features, 2 layers of 24
CELL = DATA / "onnx" / "dynamo-lstm-cell-step" / "model.onnx"  # x, h, c -> y, h_next, c_next
TAGGER = DATA / "onnx" / "script-tagger" / "model.onnx"  # tokens -> scores
MOVING_SUM = DATA / "moving-sum.onnx"  # of five steps, centred


def case(model):
    """The inputs beside a model, and what its framework made of them."""
    return tuple(dict(np.load(model.with_name(name))) for name in ("input.npz", "expected.npz"))


def frames(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal((*shape, 14)).astype(np.float32)


def alone(model, sequence):
    return nestrnn.Session(model).run(sequence[:, None]).outputs[:, 0]


def run_script(code, *arguments):
    """Runs code in a new interpreter, which must end quietly. It has `model` and `frame`."""
    preamble = (
        "import asyncio, os, signal, sys, threading, time, numpy as np, nestrnn\n"
        f"model = nestrnn.Model({str(LSTM)!r})\n"
        "frame = np.ones(14, np.float32)\n"
    )
    script = preamble + textwrap.dedent(code)
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()
