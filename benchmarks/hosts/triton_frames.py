"""Frames a second through Triton on one core: the back end, and ONNX Runtime in the Python one.

The client has another core. Each of its sequences has one frame in flight on one gRPC stream.
"""

import argparse
import os
import queue
import re
import shutil
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import tritonclient.grpc
from triton_server import SILERO_FLAGS, Triton, add_model, serve
from tritonclient.grpc import service_pb2

METHOD = "/inference.GRPCInferenceService/ModelStreamInfer"


def add_pair(folder: Path, name: str, file: Path, flags: list[str]) -> None:
    add_model(folder, name, file, *flags)
    config = add_model(folder, f"{name}-peer", file, *flags)
    text = re.sub(r"(default_model_filename|parameters|state ).*\n", "", config.read_text())
    config.write_text(text.replace('"nestrnn"', '"python"'))
    version = config.with_name("1")
    (version / file.name).rename(version / "peer.onnx")
    shutil.copy(Path(__file__).with_name("onnxruntime_model.py"), version / "model.py")


def request(model: str, name: str, frame: Any, id: int, starts: bool, ends: bool) -> bytes:
    message = service_pb2.ModelInferRequest(model_name=model, id=str(id))
    message.parameters["sequence_id"].int64_param = id + 1
    message.parameters["sequence_start"].bool_param = starts
    message.parameters["sequence_end"].bool_param = ends
    message.inputs.add(name=name, datatype="FP32", shape=(1, 1, *frame.shape))
    message.raw_input_contents.append(frame.tobytes())
    return bytes(message.SerializeToString())


def core_seconds(core: int) -> float:
    """The time that a core has been busy."""
    line = Path("/proc/stat").read_text().splitlines()[core + 1]
    user, nice, system, _, _, irq, soft_irq = map(int, line.split()[1:8])
    return (user + nice + system + irq + soft_irq) / os.sysconf("SC_CLK_TCK")


def drive(triton: Triton, model: str, name: str, frame: Any, given: Any) -> dict[str, float]:
    """The requests are made beforehand, so that the client does little."""
    count, frames = given.sequences, given.frames
    kinds = (True, False), (False, False), (False, True)
    messages = [[request(model, name, frame, id, *kind) for kind in kinds] for id in range(count)]
    outgoing: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    sent, sent_at, latencies = [0] * count, [0.0] * count, []

    def send(id: int) -> None:
        sent_at[id] = time.perf_counter()
        outgoing.put(messages[id][(sent[id] > 0) + (sent[id] == frames - 1)])
        sent[id] += 1

    parse = service_pb2.ModelStreamInferResponse.FromString
    with grpc.insecure_channel(triton.grpc) as channel:
        answers = channel.stream_stream(METHOD, None, parse)(iter(outgoing.get, None))
        start, busy = time.perf_counter(), core_seconds(given.core)
        for id in range(count):
            send(id)
        for answer in answers:
            if answer.error_message:
                raise RuntimeError(answer.error_message)
            id = int(answer.infer_response.id)
            latencies.append(time.perf_counter() - sent_at[id])
            if sent[id] < frames:
                send(id)
            elif len(latencies) == count * frames:
                outgoing.put(None)
        return {
            "frames a second": len(latencies) / (time.perf_counter() - start),
            "p99, ms": 1000 * float(np.percentile(latencies, 99)),
            "the server's core, us a frame": 1e6
            * (core_seconds(given.core) - busy)
            / len(latencies),
            "sum": float(np.frombuffer(answer.infer_response.raw_output_contents[0], "f4").sum()),
        }


def compare(triton: Triton, model: str, name: str, shape: tuple[int, ...], given: Any) -> None:
    frame = np.random.default_rng(0).uniform(0, 0.3, shape).astype(np.float32)
    models = f"{model}-peer", model
    with tritonclient.grpc.InferenceServerClient(triton.grpc) as client:
        for each in models:
            client.load_model(each)
        rounds = [
            [drive(triton, x, name, frame, given) for x in models] for _ in range(given.rounds)
        ]
        np.testing.assert_allclose(rounds[0][1]["sum"], rounds[0][0]["sum"], rtol=1e-3, atol=1e-4)
        print(f"{model:32}{'ONNX Runtime':>14}{'nestrnn':>10}{'ratio':>8}")
        for key in list(rounds[0][0])[:-1]:
            theirs, ours = (statistics.median(pair[i][key] for pair in rounds) for i in (0, 1))
            ratio = statistics.median(b[key] / a[key] for a, b in rounds)
            print(f"  {key:30}{theirs:14,.1f}{ours:10,.1f}{ratio:8.2f}")
        for each in models:
            (stats,) = client.get_inference_statistics(each).model_stats
            compute = sum(batch.compute_infer.ns for batch in stats.batch_stats) / 1000
            print(
                f"  {each}: a mean batch of {stats.inference_count / stats.execution_count:.1f}, "
                f"and {compute / stats.inference_count:.1f} us a frame in the model's turn"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sequences", type=int, default=200)
    parser.add_argument("--frames", type=int, default=60)
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    given.core, *others = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, others)
    dtln = Path(os.environ.get("NESTRNN_DTLN", "/"))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        add_pair(folder, "silero", Path(os.environ["NESTRNN_SILERO"]), SILERO_FLAGS)
        if dtln.is_file():
            add_pair(folder, "dtln", dtln, ["--auto-state"])
        # With its small default pool, Triton 2.51 crashes in the Python back end under this load.
        pool = "--grpc-infer-allocation-pool-size=100000"
        with serve(folder, pool, launcher=["taskset", "--cpu-list", str(given.core)]) as triton:
            compare(triton, "silero", "input", (1, 512), given)
            if dtln.is_file():
                compare(triton, "dtln", "input_2", (1, 1, 257), given)


if __name__ == "__main__":
    main()
