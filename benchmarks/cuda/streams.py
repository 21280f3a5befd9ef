"""streams.py PROGRAM FOLDER [STREAMS...]: frames a second on the GPU, for each case under FOLDER.

Beside them are one CPU core with 64 streams, and ONNX Runtime's CUDA provider where it is
installed. That runs the most streams as one batch if the file allows it, and otherwise one stream.
Frames and state are on the GPU for both.
"""

import importlib.util
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

SECONDS = 0.3


def nestrnn_rate(
    program: str, case: Path, about: dict[str, Any], device: str, streams: int
) -> float:
    flags = [f"--state={before}={after}" for before, after in about["state"].items()]
    flags += [f"--device={device}", f"--streams={streams}", f"--seconds={SECONDS}", "--json"]
    command = [program, "bench", str(case / "model.onnx"), str(case / "input.npz"), *flags]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return float(json.loads(printed)["frames_per_second"])


def onnxruntime_rate(case: Path, about: dict[str, Any], streams: int) -> float | None:
    if importlib.util.find_spec("onnxruntime") is None:
        return None
    import numpy as np
    import onnxruntime as ort

    if "CUDAExecutionProvider" not in ort.get_available_providers():
        return None
    session = ort.InferenceSession(case / "model.onnx", providers=["CUDAExecutionProvider"])
    if "CUDAExecutionProvider" not in session.get_providers():
        return None
    axes = about.get("batch_axes", {})
    binding = session.io_binding()
    values = {
        name: ort.OrtValue.ortvalue_from_numpy(
            np.repeat(x, streams, axes[name]) if name in axes else x,
            "cuda" if x.dtype.kind == "f" else "cpu",
        )
        for name, x in np.load(case / "input.npz").items()
    }
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    for output in session.get_outputs():
        binding.bind_output(output.name, "cuda")
    session.run_with_iobinding(binding)
    calls, start = 0, time.perf_counter()
    while (seconds := time.perf_counter() - start) < SECONDS:
        session.run_with_iobinding(binding)
        calls += 1
    return calls * (streams if axes else 1) / seconds


def main() -> None:
    program, folder = sys.argv[1:3]
    counts = [int(count) for count in sys.argv[3:]] or [64, 1024, 8192]
    heads = ["CPU core", *(f"GPU {count}" for count in counts), "ORT CUDA", "GPU / core"]
    print(f"{'frames a second':<22}" + "".join(f"{head:>13}" for head in heads), flush=True)
    for case in sorted(file.parent for file in Path(folder).rglob("stream.npz")):
        about = json.loads((case / "case.json").read_text())
        if "streams" in about:  # a batch that was recorded as one call
            continue
        core = nestrnn_rate(program, case, about, "cpu", 64)
        gpu = [nestrnn_rate(program, case, about, "cuda", count) for count in counts]
        peer = onnxruntime_rate(case, about, counts[-1])
        cells = [f"{rate:,.0f}" if rate else "-" for rate in (core, *gpu, peer)]
        cells.append(f"{gpu[-1] / core:.1f}")
        print(f"{case.name:<22}" + "".join(f"{cell:>13}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
