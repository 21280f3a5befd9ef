"""Runs the shell commands of the README and the tutorial from the top folder, as a reader would.

A block of code whose first line is a file's name is saved under that name.
"""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
# These have checks of their own: all the other tests, and ./dev test-converters.
REPLACED = {
    "./dev test ": "true",
    "venv/bin/pip install -q torch": "cp ../../tests/data/tutorial/detector.onnx .",
}


def script_of(page):
    lines = []
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "sh":
            for line in code.splitlines():
                lines.append(next((v for k, v in REPLACED.items() if line.startswith(k)), line))
        elif name := re.match(r"(?:#|//) (\w+\.\w+)\n", code):
            lines.append(f"printf %s {shlex.quote(code)} > {name[1]}")
    return "\n".join(lines)


def check(name, expected):
    page = (ROOT / name).read_text()
    command = ["bash", "-euo", "pipefail", "-c", script_of(page)]
    printed = subprocess.run(
        command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    for text, count in expected.items():
        if printed.count(text) != count:
            sys.exit(f"{name}: expected {text!r} {count} times in:\n{printed}")
    print(f"{name}: its commands ran")


shutil.rmtree(ROOT / "build" / "tutorial", ignore_errors=True)
# The pages must build these themselves, as on a fresh clone.
for pattern in ("bin/nestrnn", "bin/nestrnn-server", "**/libtriton_nestrnn.so"):
    for path in (ROOT / "build").glob(pattern):
        path.unlink()
check("README.md", {"zeitgeist": 1, "float32[176,1,1]": 1, "1000 callers": 1})
check("docs/tutorial.md", {"1000 callers; the last one's score is 0.482": 2, "frames a second": 1})
