"""The back end in a real Triton, through the stock client."""

import itertools
import os
import queue
import re
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import tritonclient.grpc as grpc
import tritonclient.http as http
from triton_server import BUILD, SILERO_FLAGS, add_model, serve
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

DATA = Path(__file__).parents[1] / "data"
LSTM = DATA / "lstm-one-step/model.safetensors"
TAGGER = DATA / "onnx/script-tagger/model.onnx"
FRAMES = np.random.default_rng(0).standard_normal((1, 12, 14)).astype(np.float32)
NAMES = (f"model{i}" for i in itertools.count())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("triton")
    (folder / "models").mkdir()
    return folder


@pytest.fixture(scope="module")
def triton(folder):
    with serve(folder) as server:
        yield server


@pytest.fixture
def client(triton):
    with http.InferenceServerClient(triton.http, concurrency=8) as client:
        yield client


@pytest.fixture
def load(folder, client):
    def load_one(file, *flags, edits=()):
        name = next(NAMES)
        config = add_model(folder, name, file, *flags)
        for old, new in edits:
            pattern = old if old.startswith("(?") else re.escape(old)
            text, count = re.subn(pattern, new, config.read_text())
            assert count > 0
            config.write_text(text)
        client.load_model(name)
        return name

    return load_one


def inputs(module, **arrays):
    return [
        module.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
        for name, x in arrays.items()
    ]


def program(folder, command, file, flags=(), **arrays):
    np.savez(folder / "in.npz", **arrays)
    line = [BUILD / "bin/nestrnn", command, file, "in.npz", *flags, "-o", "out.npz"]
    subprocess.run(line, cwd=folder, check=True)
    return dict(np.load(folder / "out.npz"))


def lstm_alone(folder, rows):
    return program(folder, "run", LSTM, input=rows.swapaxes(0, 1))["output"].swapaxes(0, 1)


def step(client, model, rows, **sequence):
    return client.infer(model, inputs(http, input=rows), **sequence).as_numpy("output")


def stream_all(triton, requests):
    """Sends (model, arrays, options) down one gRPC stream, and gives each result or error."""
    answers = queue.Queue()
    with grpc.InferenceServerClient(triton.grpc) as client:
        client.start_stream(lambda result, error: answers.put(error or result))
        for i, (model, arrays, options) in enumerate(requests):
            client.async_stream_infer(model, inputs(grpc, **arrays), request_id=str(i), **options)
        return [answers.get(timeout=60) for _ in requests]


def in_order(results):
    return sorted(results, key=lambda result: int(result.get_response().id))


def published(name):
    if name == "silero":
        return Path(os.environ["NESTRNN_SILERO"]), SILERO_FLAGS, "input", (1, 512), "output"
    file = Path(os.environ.get("NESTRNN_DTLN", "/"))
    if not file.is_file():
        pytest.skip("NESTRNN_DTLN does not name the first stage of DTLN")
    return file, ["--auto-state"], "input_2", (1, 1, 257), "activation_2"


@pytest.mark.parametrize("name", ["silero", "dtln"])
def test_200_interleaved_sequences_equal_their_runs_alone(triton, client, load, tmp_path, name):
    file, flags, x, frame, y = published(name)
    model = load(file, *flags, edits=[("count: 1", "count: 2")])
    random = np.random.default_rng(1)
    chunks = [
        [
            random.uniform(0, 0.3, (1, n, *frame)).astype(np.float32)
            for n in random.integers(1, 4, 6)
        ]
        for _ in range(200)
    ]
    turns = random.permutation(np.repeat(range(200), 6)).tolist()
    sent, requests = [0] * 200, []
    for i in turns:
        # Triton tells the integer 7 from the string "7".
        id = str(i // 2 + 1) if i % 2 else i // 2 + 1
        options = dict(sequence_id=id, sequence_start=sent[i] == 0, sequence_end=sent[i] == 5)
        requests.append((model, {x: chunks[i][sent[i]]}, options))
        sent[i] += 1
    outputs = [[] for _ in chunks]
    for i, result in zip(turns, in_order(stream_all(triton, requests)), strict=True):
        outputs[i].append(result.as_numpy(y)[0])

    for given, got in zip(chunks, outputs, strict=True):
        alone = program(tmp_path, "stream", file, flags, **{x: np.concatenate(given, axis=1)[0]})
        assert np.concatenate(got).tobytes() == alone[y].tobytes()
    (stats,) = client.get_inference_statistics(model)["model_stats"]
    assert stats["inference_count"] == stats["inference_stats"]["success"]["count"] == 1200
    assert stats["execution_count"] < 1200 and stats["inference_stats"]["compute_infer"]["ns"] > 0


@pytest.mark.parametrize("id", [7, 2**64 - 1, "call/7"])
def test_a_sequence_over_http_starts_afresh_and_ends(client, load, tmp_path, id):
    model, expected = load(LSTM), lstm_alone(tmp_path, FRAMES)
    step(client, model, FRAMES, sequence_id=id, sequence_start=True)
    first = step(client, model, FRAMES[:, :5], sequence_id=id, sequence_start=True)
    second = step(client, model, FRAMES[:, 5:], sequence_id=id)
    assert np.array_equal(np.concatenate([first, second], axis=1), expected)
    assert step(client, model, FRAMES[:, :0], sequence_id=id, sequence_end=True).shape == (1, 0, 24)
    with pytest.raises(InferenceServerException, match="START flag"):
        step(client, model, FRAMES, sequence_id=id)


def test_an_id_may_start_again_before_its_end_is_answered(triton, load, tmp_path):
    model = load(LSTM)
    requests = [
        (model, {"input": FRAMES[:, t : t + 1]}, dict(sequence_id=5, **flags))
        for t, flags in enumerate([{"sequence_start": True}] + [{}] * 10 + [{"sequence_end": True}])
    ]
    got = [x.as_numpy("output") for x in in_order(stream_all(triton, requests * 60))]
    assert np.array_equal(np.hstack(got), np.hstack([lstm_alone(tmp_path, FRAMES)] * 60))


def test_a_full_table_refuses_a_start_until_its_dead_sequences_time_out(client, load, tmp_path):
    model = load(LSTM, edits=[("60000000", "500000"), ("sequences: 1024", "sequences: 1")])
    with pytest.raises(InferenceServerException, match=r"\[503\].*table is full"):
        for _ in range(100):
            step(client, model, FRAMES, sequence_id=1, sequence_start=True)
    with pytest.raises(InferenceServerException, match="sequence 1 has no state"):
        step(client, model, FRAMES, sequence_id=1)
    time.sleep(1.1)
    got = step(client, model, FRAMES, sequence_id=2, sequence_start=True)
    assert np.array_equal(got, lstm_alone(tmp_path, FRAMES))


def test_a_model_with_sequences_warms_up(client, load):
    zeros = "{ data_type: TYPE_FP32 dims: [3, 14] zero_data: true }"
    warmup = f'model_warmup {{ name: "w" batch_size: 2 inputs {{ key: "input" value {zeros} }} }}'
    assert client.is_model_ready(load(LSTM, edits=[("instance_group", warmup + " instance_group")]))


def test_the_end_flushes_a_model_with_a_delay(client, load):
    model = load(DATA / "moving-sum.onnx", "--carry-state")

    def sums(values, **flags):
        x = np.array(values, np.float32).reshape(1, -1, 1, 1, 1)
        result = client.infer(model, inputs(http, x=x), sequence_id=1, **flags)
        return result.as_numpy("y").ravel().tolist()

    assert sums([1, 2, 4], sequence_start=True) == [0, 0, 7]
    assert sums([8], sequence_end=True) == [15, 15, 14]


def test_sequences_that_time_out_give_up_their_places(client, load, tmp_path):
    model = load(LSTM, edits=[("60000000", "100000"), ("sequences: 1024", "sequences: 2")])
    expected = lstm_alone(tmp_path, FRAMES)
    for id in range(1, 41):  # more than the table holds
        got = step(client, model, FRAMES, sequence_id=id, sequence_start=True)
        assert np.array_equal(got, expected)
    time.sleep(0.3)
    with pytest.raises(InferenceServerException, match="START flag"):
        step(client, model, FRAMES, sequence_id=40)


def test_requests_that_stand_alone_may_have_several_rows(client, load, tmp_path):
    batching = "dynamic_batching { max_queue_delay_microseconds: 200000 }"
    model = load(LSTM, edits=[(r"(?s)sequence_batching.*", batching)])
    given = [FRAMES.reshape(3, 4, 14), FRAMES.reshape(2, 6, 14), FRAMES]
    waiting = [client.async_infer(model, inputs(http, input=x)) for x in given]
    for x, answer in zip(given, waiting, strict=True):
        assert np.array_equal(answer.get_result().as_numpy("output"), lstm_alone(tmp_path, x))


def test_serves_a_bidirectional_model(client, load, tmp_path):
    file = DATA / "rnn-relu-bidirectional/model.safetensors"
    x = np.load(file.with_name("input.npz"))["input"]
    expected = program(tmp_path, "run", file, ["--activation", "relu"], input=x)["output"]
    got = step(client, load(file, "--activation", "relu"), np.ascontiguousarray(x.swapaxes(0, 1)))
    assert np.array_equal(got.swapaxes(0, 1), expected)


def test_a_bad_request_fails_alone(triton, client, load):
    model = load(TAGGER, edits=[("microseconds: 1000", "microseconds: 200000")])
    tokens = np.load(TAGGER.with_name("input.npz"))["tokens"][None, None]
    results = stream_all(triton, [(model, {"tokens": x}, {}) for x in (tokens, tokens + 9999) * 2])
    errors = [str(x) for x in results if isinstance(x, Exception)]
    assert len(errors) == 2 and all("Gather" in text for text in errors)
    expected = np.load(TAGGER.with_name("expected.npz"))["scores"]
    for result in (x for x in results if not isinstance(x, Exception)):
        np.testing.assert_allclose(result.as_numpy("scores")[0, 0], expected, atol=1e-4)
    (stats,) = client.get_inference_statistics(model)["model_stats"]
    assert stats["inference_stats"]["fail"]["count"] == 2


def test_a_chunk_that_fails_leaves_its_sequence_as_it_was(client, load, tmp_path):
    model = load(LSTM, edits=[("dims: [-1, 14]", "dims: [-1, -1]")])
    step(client, model, FRAMES[:, :5], sequence_id=1, sequence_start=True)
    with pytest.raises(InferenceServerException, match=r"\[400\].*14"):
        step(client, model, FRAMES[:, :, :3].copy(), sequence_id=1)
    rest = step(client, model, FRAMES[:, 5:], sequence_id=1)
    assert np.array_equal(rest, lstm_alone(tmp_path, FRAMES)[:, 5:])
    # A start that fails must not leave the earlier sequence's state behind.
    with pytest.raises(InferenceServerException, match="14"):
        step(client, model, FRAMES[:, :, :3].copy(), sequence_id=1, sequence_start=True)
    assert np.array_equal(step(client, model, FRAMES, sequence_id=1), lstm_alone(tmp_path, FRAMES))


@pytest.mark.parametrize(
    "old, new, text",
    [
        ("(?:oldest).*", "direct {}", "strategy oldest"),
        ('"nestrnn_stream"', '"mine"', "needs the state nestrnn_stream"),
        ('name: "input"', 'name: "x"', "no input x: expected input"),
        ("TYPE_FP32 dims: [-1, 14]", "TYPE_FP64 dims: [-1, 14]", "expected TYPE_FP32"),
        ("dims: [-1, 14]", "dims: [14]", "with the steps first"),
        ("--precision f32", "--precision f7", "flags: --precision"),
        ('key: "flags"', 'key: "flag"', "no parameter but flags"),
        ("model.safetensors", "other.onnx", "other.onnx"),
    ],
)
def test_a_configuration_that_does_not_fit_is_named(load, old, new, text):
    with pytest.raises(InferenceServerException, match=text):
        load(LSTM, "--precision", "f32", edits=[(old, new)])
