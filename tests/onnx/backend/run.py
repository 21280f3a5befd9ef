"""Runs ONNX's own operator tests through the program: run.py PROGRAM [PATTERN].

PROGRAM may have flags for `run` after it, as in "nestrnn --device cuda".

A test whose operators and dtypes are all in docs/operators.md must pass, unless left_out.txt gives
the reason why not, and then it must not. Any other must be refused, or else pass.
"""

import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import onnx
from cases import all_cases, with_constants
from ml_dtypes import finfo
from safetensors.numpy import load_file, save_file

HERE = Path(__file__).parent
MANUAL = (HERE.parents[2] / "docs" / "operators.md").read_text()


def listed_under(heading):
    section = MANUAL.split(f"## {heading}\n")[1].split("\n## ")[0]
    return set(re.findall(r"`([\w.]+)`", section))


OPERATORS, DTYPES = listed_under("Supported"), listed_under("Dtypes")
LEFT_OUT = dict(
    line.split(None, 1)
    for line in (HERE / "left_out.txt").read_text().splitlines()
    if line and not line.startswith("#")
)


def nodes_in(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_in(attribute.g)


def lacks(case):
    """What the case needs that the table doesn't list: "operator", "opset", "dtype" or None."""
    nodes = list(nodes_in(case.model.graph))
    if any(node.domain or node.op_type not in OPERATORS for node in nodes):
        return "an operator"
    if any(not o.domain and o.version < 7 for o in case.model.opset_import):
        return "an opset"
    arrays = [*case.inputs.values(), *case.expected.values()]
    return "a dtype" if any(x.dtype.name not in DTYPES for x in arrays) else None


def difference(got, case):
    for name, right in case.expected.items():
        if (got[name].dtype, got[name].shape) != (right.dtype, right.shape):
            return f"{name} is {got[name].dtype}{got[name].shape}, not {right.dtype}{right.shape}"
        if "float" not in right.dtype.name:
            close = got[name] == right
        else:
            # Halves are computed in float32 here, and rounded at each step in the expected values.
            rtol = max(case.rtol, 2 * float(finfo(right.dtype).eps))
            close = np.isclose(
                got[name].astype(float), right.astype(float), rtol, case.atol, equal_nan=True
            )
        if not close.all():
            return f"{name} has {got[name][~close][:3]}, not {right[~close][:3]}"
    return None


def run(program, case):
    """None if it passes, or else what went wrong."""
    with tempfile.TemporaryDirectory() as folder:
        model, inputs, outputs = (
            Path(folder, name) for name in ("model.onnx", "in.safetensors", "out.safetensors")
        )
        onnx.save(case.model, model)
        readable = all(x.dtype.name in DTYPES for x in case.inputs.values())
        save_file({k: x.copy() for k, x in case.inputs.items() if readable}, inputs)
        path, *flags = shlex.split(program)
        command = [path, "run", model, inputs, "-o", outputs, *flags]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        if done.returncode != 0:
            return f"exit {done.returncode}: {done.stderr.replace(folder, '').strip()}"
        return difference(load_file(outputs), case)


def judge(program, case):
    """The kind of outcome, and what is wrong with it, if anything."""
    fault = run(program, case)
    if lack := lacks(case):
        is_refused = fault is None or (fault.startswith("exit 1:") and "not supported" in fault)
        return f"need {lack} that is not listed", None if is_refused else fault
    if fault is None and len(case.inputs) > 1:
        fault = run(program, with_constants(case))
        fault = fault and f"with constants: {fault}"
    if any(fnmatch(case.name, pattern) for pattern in LEFT_OUT):
        return "are in left_out.txt", None if fault else "it passes, yet is in left_out.txt"
    return "pass", fault


def main(program, pattern=None):
    cases = [case for case in all_cases() if re.search(pattern or "", case.name)]
    with ThreadPoolExecutor(2) as pool:
        verdicts = list(pool.map(lambda case: judge(program, case), cases))
    faults = [f"{c.name}: {fault}" for c, (_, fault) in zip(cases, verdicts, strict=True) if fault]
    counts = Counter("fail" if fault else kind for kind, fault in verdicts)
    if pattern is None:
        names = [case.name for case in cases]
        faults += [f"no test is {p}" for p in LEFT_OUT if not any(fnmatch(n, p) for n in names)]
        faults += [
            f"docs/operators.md lacks the row: | {count:,} | {kind} |"
            for kind, count in counts.items()
            if f"| {count:,} | {kind}" not in MANUAL
        ]
    print(*faults, sep="\n")
    print(f"Of {len(cases)} tests in onnx {onnx.__version__}:", end=" ")
    print(", ".join(f"{count} {kind}" for kind, count in counts.most_common()))
    return 1 if faults or not cases else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
