"""The voice detectors of four published packages, on ONNX Runtime and on the drop-in.

Each runs in a process of its own for each runtime, with `onnxruntime` swapped in `sys.modules` and
nothing else changed. It exits with 1 if their results differ, or a target is missed.
"""

import argparse
import importlib
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

RATE, FRAME = 16_000, 512
TOLERANCE = 1e-4  # in a probability
MOST_TIME = 0.5  # of ONNX Runtime's

Audio = NDArray[np.float32]
Detector = Callable[[Audio], list[float]]


def silero_vad() -> Detector:
    torch = importlib.import_module("torch")
    model = importlib.import_module("silero_vad").load_silero_vad(onnx=True)
    return lambda audio: [model(torch.from_numpy(x), RATE).item() for x in audio.reshape(-1, FRAME)]


def faster_whisper() -> Detector:
    model = importlib.import_module("faster_whisper.vad").get_vad_model()
    return lambda audio: [float(x) for x in model(audio.copy()).ravel()]


def pipecat_ai() -> Detector:
    silero = importlib.import_module("pipecat.audio.vad.silero")
    analyzer = silero.SileroVADAnalyzer(sample_rate=RATE)
    analyzer.set_sample_rate(RATE)

    # It resets its state every five seconds by the clock, which a run must stay under.
    def detect(audio: Audio) -> list[float]:
        frames = (audio * 32767).astype(np.int16).reshape(-1, FRAME)
        return [np.asarray(analyzer.voice_confidence(x.tobytes())).item() for x in frames]

    return detect


def livekit_plugins_silero() -> Detector:
    onnx_model = importlib.import_module("livekit.plugins.silero.onnx_model")
    session = onnx_model.new_inference_session(force_cpu=True)
    model = onnx_model.OnnxModel(onnx_session=session, sample_rate=RATE)
    return lambda audio: [model(x) for x in audio.reshape(-1, FRAME)]


DETECTORS = {
    f.__name__: f for f in (silero_vad, faster_whisper, pipecat_ai, livekit_plugins_silero)
}


def speech() -> Audio:
    """A minute of synthetic speech and pauses, so that the probabilities span their range."""
    text = "The quick brown fox jumps over the lazy dog. " * 3
    wav = subprocess.run(["espeak-ng", "--stdout", text], capture_output=True, check=True).stdout
    spoken = np.frombuffer(wav[44:], "<i2") / 32768  # at 22,050 Hz
    spoken = np.interp(np.arange(0, len(spoken), 22_050 / RATE), np.arange(len(spoken)), spoken)
    audio = np.resize(np.concatenate([spoken, np.zeros(2 * RATE)]), 1875 * FRAME)
    noise = np.random.default_rng(0).normal(0, 0.003, len(audio))
    return np.asarray(0.8 * audio + noise, np.float32)


def measure(name: str, runtime: str) -> dict[str, Any]:
    """The time counts every call of `run`, so the first, which compiles, too."""
    module = sys.modules["onnxruntime"] = importlib.import_module(runtime)
    run, seconds = module.InferenceSession.run, []

    def timed_run(*arguments: Any, **keywords: Any) -> Any:
        start = time.perf_counter()
        outputs = run(*arguments, **keywords)
        seconds.append(time.perf_counter() - start)
        return outputs

    module.InferenceSession.run = timed_run
    detect, audio = DETECTORS[name](), speech()
    probabilities = detect(audio)
    first = sum(seconds)
    for frames in 1400, 950:  # two more recordings, of other lengths
        probabilities += detect(audio[: frames * FRAME])
    return {"probabilities": probabilities, "seconds": sum(seconds), "first": first}


def in_a_process(name: str, runtime: str) -> Any:
    command = [sys.executable, __file__, "--measure", name, runtime]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def compare(name: str, rounds: int) -> bool:
    runtimes = "onnxruntime", "nestrnn.onnxruntime"
    pairs = [[in_a_process(name, runtime) for runtime in runtimes] for _ in range(rounds)]
    theirs, ours = (np.array(result["probabilities"]) for result in pairs[0])
    if not theirs.min() < 0.1 < 0.9 < theirs.max():
        raise RuntimeError(f"{name} did not tell speech from silence")
    error = float(np.abs(ours - theirs).max())
    before, after = (1000 * statistics.median(x[i]["seconds"] for x in pairs) for i in (0, 1))
    ratio = statistics.median(b["seconds"] / a["seconds"] for a, b in pairs)
    first = statistics.median(b["first"] / a["first"] for a, b in pairs)
    label = name.replace("_", "-")
    print(f"{label:24}{before:14.1f}{after:9.1f}{ratio:7.2f}{first:17.2f}{error:12.0e}")
    return bool(error <= TOLERANCE and ratio <= MOST_TIME)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.measure:
        print(json.dumps(measure(*given.measure)))
        return 0
    print("ms in run, for 135 s      ONNX Runtime  nestrnn  ratio  first recording  difference")
    return 0 if all([compare(name, given.rounds) for name in DETECTORS]) else 1


if __name__ == "__main__":
    sys.exit(main())
