"""Drives nestrnn-server on loopback, with the stock Triton client."""

import concurrent.futures
import gzip
import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import tritonclient.http as triton
from prometheus_client.parser import text_string_to_metric_families

PROGRAM = os.environ["NESTRNN_SERVER"]
CASE = Path(__file__).parent.parent / "data" / "lstm-one-step"
MODEL = CASE / "model.safetensors"
FEATURES = np.load(CASE / "input.npz")["input"].shape[2]
FRAMES = np.random.default_rng(0).standard_normal((12, FEATURES)).astype(np.float32)
ROUTE = "/v2/models/model"
JSON_LENGTH = "Inference-Header-Content-Length"


class Server:
    def __init__(self, *flags, model=MODEL):
        self.process = subprocess.Popen(
            [PROGRAM, model, "--port", "0", *flags], stdout=subprocess.PIPE, text=True
        )
        self.address = self.process.stdout.readline().strip().removeprefix("listening on http://")
        assert self.address.startswith("127.0.0.1:")

    def client(self):
        return triton.InferenceServerClient(self.address)

    def infer(self, frames, binary=True, **sequence):
        x = triton.InferInput("input", frames.shape, "FP32").set_data_from_numpy(frames, binary)
        y = triton.InferRequestedOutput("output", binary_data=binary)
        with self.client() as client:
            return client.infer("model", [x], outputs=[y], **sequence).as_numpy("output")

    def request(self, method, path, body=None, **headers):
        connection = http.client.HTTPConnection(self.address)
        connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
        response = connection.getresponse()
        answer = response.status, response.read()
        connection.close()
        return answer

    def metric(self, name):
        families = text_string_to_metric_families(self.request("GET", "/metrics")[1].decode())
        return next(s.value for family in families for s in family.samples if s.name == name)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(20)


@pytest.fixture
def start():
    servers = []

    def start_one(*flags, model=MODEL):
        servers.append(Server(*flags, model=model))
        return servers[-1]

    yield start_one
    assert [server.stop() for server in servers] == [0] * len(servers)


def body_with(parameters=None, **changes):
    x = {"name": "input", "datatype": "FP32", "shape": [1, FEATURES], "data": [0] * FEATURES}
    return json.dumps({"inputs": [x | changes], "parameters": parameters or {}})


def test_describes_itself(start):
    with start().client() as client:
        assert client.is_server_live() and client.is_server_ready()
        assert client.is_model_ready("model") and not client.is_model_ready("other")
        assert "sequence" in client.get_server_metadata()["extensions"]
        assert client.get_model_metadata("model", "1")["inputs"] == [
            {"name": "input", "datatype": "FP32", "shape": [-1, FEATURES]}
        ]


def test_flushes_a_model_with_a_delay_at_the_end_of_a_sequence(start):
    # A centred sum of five steps, which answers two steps late.
    server = start("--carry-state", model=CASE.parent / "moving-sum.onnx")

    def sums(values, **sequence):
        calls = np.array(values, np.float32).reshape(-1, 1, 1, 1)
        x = triton.InferInput("x", calls.shape, "FP32").set_data_from_numpy(calls)
        with server.client() as client:
            return client.infer("model", [x], **sequence).as_numpy("y").ravel().tolist()

    assert sums([1, 2, 4], sequence_id=7, sequence_start=True) == [0, 0, 7]
    assert sums([8], sequence_id=7, sequence_end=True) == [15, 15, 14]
    assert sums([1, 2, 4, 8]) == [0, 0, 7, 15, 15, 14]
    assert server.metric("nestrnn_open_streams") == 0


@pytest.mark.parametrize("sequence_id", [7, 2**64 - 1, "call/7"])
@pytest.mark.parametrize("binary", [True, False])
def test_chunks_of_a_sequence_give_what_the_program_gives(start, tmp_path, sequence_id, binary):
    np.save(tmp_path / "x.npy", FRAMES[:, None])
    program = Path(PROGRAM).with_name("nestrnn")
    subprocess.run([program, "run", MODEL, "x.npy", "-o", "y.npy"], cwd=tmp_path, check=True)
    server = start()
    parts = [
        server.infer(FRAMES[:1], binary, sequence_id=sequence_id, sequence_start=True),
        server.infer(FRAMES[1:5], binary, sequence_id=sequence_id),
        server.infer(FRAMES[5:], binary, sequence_id=sequence_id, sequence_end=True),
    ]
    assert np.array_equal(np.concatenate(parts), np.load(tmp_path / "y.npy")[:, 0])
    assert np.array_equal(server.infer(FRAMES, binary), np.concatenate(parts))
    assert server.metric("nestrnn_open_streams") == 0
    assert server.metric("nestrnn_latency_seconds_count") == 4


def test_the_client_in_the_manual_runs(start):
    page = (Path(__file__).parents[2] / "docs" / "server.md").read_text()
    code = re.search("```python\n(.*?)```", page, re.DOTALL)[1]
    server, names = start(), {}
    exec(code.replace("127.0.0.1:8000", server.address), names)
    names["client"].close()
    assert np.array_equal(names["y"], server.infer(names["frames"]))


def test_names_are_escaped_in_replies_and_stay_out_of_metrics(start):
    name = 'a"\\\x1b\n'
    server = start("--name", name)
    assert json.loads(server.request("GET", "/v2/models/a%22%5C%1B%0A")[1])["name"] == name
    status, body = server.request("POST", "/v2/models/a%22%5C%1B%0A/infer", body_with(name=name))
    assert status == 400 and b"\x1b" not in body and json.loads(body)["error"]
    assert b'a"' not in server.request("GET", "/metrics")[1]


def test_a_stream_moved_between_processes_gives_the_same_bits(start):
    here, there = start(), start()
    here.infer(FRAMES[:5], sequence_id="a", sequence_start=True)
    status, state = here.request("GET", f"{ROUTE}/sequences/a")
    assert status == 200
    assert (
        there.request("POST", f"{ROUTE}/sequences", state[:-1] + bytes([state[-1] ^ 1]))[0] == 400
    )
    assert there.request("POST", f"{ROUTE}/sequences", state)[0] == 200
    assert there.request("POST", f"{ROUTE}/sequences", state)[0] == 409
    stayed = here.infer(FRAMES[5:], sequence_id="a")
    assert there.infer(FRAMES[5:], sequence_id="a").tobytes() == stayed.tobytes()
    assert here.request("DELETE", f"{ROUTE}/sequences/a")[0] == 200
    assert here.request("GET", f"{ROUTE}/sequences/a")[0] == 404


def test_drains_on_sigterm_and_resumes_its_streams(start, tmp_path):
    saved = tmp_path / "streams.safetensors"
    first = start("--save", saved, "--max-wait-us", "600000000")
    body = body_with({"sequence_id": 3, "sequence_start": True}, data=FRAMES[0].tolist())
    with concurrent.futures.ThreadPoolExecutor() as pool:
        waiting = pool.submit(first.request, "POST", f"{ROUTE}/infer", body)
        while first.metric("nestrnn_queue_depth") == 0:
            time.sleep(0.01)
        assert first.stop() == 0
        assert waiting.result()[0] == 200
    second = start("--restore", saved)
    assert np.array_equal(second.infer(FRAMES[1:], sequence_id=3), second.infer(FRAMES)[1:])


def test_answers_overload_with_429(start):
    server = start("--capacity", "1")
    for sequence_id, status in [(1, 200), (2, 429)]:
        body = body_with({"sequence_id": sequence_id, "sequence_start": True})
        assert server.request("POST", f"{ROUTE}/infer", body)[0] == status


def test_answers_bad_requests_with_a_4xx_and_goes_on(start):
    server = start("--max-request-bytes", "10000")
    for body, headers, status, text in [
        ("{", {}, 400, "parse error"),
        (b'"\xff', {}, 400, "parse error"),
        ("[]", {}, 400, "error"),
        ("[" * 5000, {}, 400, "nested"),
        (body_with(name="x"), {}, 400, "expected input"),
        (body_with(datatype="INT64"), {}, 400, "expected float32"),
        (body_with(shape=[2**40, FEATURES]), {}, 400, "values"),
        (body_with(shape=[-1, FEATURES]), {}, 400, "input"),
        (body_with(data=[1e300] * FEATURES), {}, 400, "float32"),
        (body_with({"sequence_id": 5}), {}, 404, "not open"),
        (body_with({"sequence_start": True}), {}, 400, "sequence_id"),
        (body_with(), {JSON_LENGTH: "9999"}, 400, "Length"),
        (body_with(), {"Content_Type": "multipart/form-data; boundary=a"}, 415, "form"),
        (" " * 10001, {}, 413, "10000"),
        (gzip.compress(b" " * 1000000), {"Content_Encoding": "gzip"}, 413, "10000"),
    ]:
        got, answer = server.request("POST", f"{ROUTE}/infer", body, **headers)
        assert (got, text in answer.decode()) == (status, True), answer
        assert "error" in json.loads(answer)
    assert server.request("POST", "/v2/models/other/infer", body_with())[0] == 404
    assert server.request("POST", f"{ROUTE}/infer", body_with())[0] == 200


def test_refuses_a_port_that_is_taken(start):
    port = start().address.split(":")[1]
    second = subprocess.run([PROGRAM, MODEL, "--port", port], capture_output=True, timeout=30)
    assert (second.returncode, b"in use" in second.stderr) == (1, True)


def raw_exchange(server, data):
    host, port = server.address.split(":")
    with socket.create_connection((host, int(port))) as connection:
        connection.sendall(data)
        return b"".join(iter(lambda: connection.recv(65536), b""))


def test_bounds_headers_and_never_runs_a_refused_body(start):
    server = start()
    server.infer(FRAMES, sequence_id=7, sequence_start=True)
    assert (
        raw_exchange(server, b"GET /v2 HTTP/1.1\r\n" + b"A: b\r\n" * 10000)[:12] == b"HTTP/1.1 400"
    )
    inner = f"DELETE {ROUTE}/sequences/7 HTTP/1.1\r\n\r\n"
    for method in ["PUT", "GET"]:
        outer = f"{method} /v2 HTTP/1.1\r\nContent-Length: {len(inner)}\r\n\r\n{inner}"
        assert raw_exchange(server, outer.encode()).count(b"HTTP/1.1") == 1
    assert server.metric("nestrnn_open_streams") == 1
    whole = server.request("POST", f"{ROUTE}/infer", body_with())
    assert server.request("POST", f"{ROUTE}/infer", body_with(), Range="bytes=99999-") == whole


def test_answers_one_connection_too_many_with_503_and_stops_despite_a_slow_client(start):
    server = start("--max-connections", "1")
    slow = http.client.HTTPConnection(server.address)
    slow.request("GET", "/v2")
    slow.getresponse().read()
    slow.sock.sendall(b"POST /v2 HTTP/1.1\r\nContent-Length: 9\r\n\r\n")
    assert server.request("POST", f"{ROUTE}/infer", body_with())[0] == 503
    assert server.request("GET", "/v2/health/live")[0] == 200
    assert server.stop() == 0


def test_takes_a_raw_request(start):
    server, raw = start(), {JSON_LENGTH: "0"}
    status, body = server.request("POST", f"{ROUTE}/infer", FRAMES.tobytes(), **raw)
    expected = server.infer(FRAMES)
    assert status == 200 and body.endswith(expected.tobytes())
    assert json.loads(body[: -expected.nbytes])["outputs"][0]["shape"] == list(expected.shape)
    status, body = server.request("POST", f"{ROUTE}/infer", bytes(57), **raw)
    assert (status, b"frames of 56 bytes, got 57" in body) == (400, True)


def test_takes_the_extremes_of_float32_as_they_are_printed(start):
    server = start()
    for value, status in (-3.4028235e38, 200), (3.4028235e38, 200), (-3.4028236e38, 400):
        body = body_with(data=[value] + [0] * (FEATURES - 1))
        assert server.request("POST", f"{ROUTE}/infer", body)[0] == status


@pytest.mark.parametrize("id", ["call-7", 2**64 - 1])
def test_errors_name_a_sequence_as_its_client_did(start, id):
    server = start()
    for request in [
        ("POST", f"{ROUTE}/infer", body_with({"sequence_id": id})),
        ("GET", f"{ROUTE}/sequences/{id}"),
        ("DELETE", f"{ROUTE}/sequences/{id}"),
    ]:
        status, body = server.request(*request)
        assert status == 404 and f"sequence {id} is not open" in json.loads(body)["error"]


def test_batchers_share_one_capacity_and_one_saved_file(start, tmp_path):
    saved = tmp_path / "streams.safetensors"
    first = start("--batchers", "4", "--capacity", "20", "--save", saved)

    def begin(id):
        body = body_with({"sequence_id": id, "sequence_start": True}, data=FRAMES[id % 12].tolist())
        return first.request("POST", f"{ROUTE}/infer", body)[0]

    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        statuses = dict(zip(range(1, 61), pool.map(begin, range(1, 61)), strict=True))
    opened = [id for id, status in statuses.items() if status == 200]
    assert len(opened) == 20 and set(statuses.values()) == {200, 429}
    assert begin(opened[0]) == 200 and first.stop() == 0

    # An import that meets an open sequence, or the capacity, opens none.
    second = start("--batchers", "3", "--capacity", "20")
    for id, status in (opened[-1], 409), (99, 429):
        second.infer(FRAMES, sequence_id=id, sequence_start=True)
        assert second.request("POST", f"{ROUTE}/sequences", saved.read_bytes())[0] == status
        assert second.request("DELETE", f"{ROUTE}/sequences/{id}")[0] == 200
        assert second.metric("nestrnn_open_streams") == 0
    assert second.request("POST", f"{ROUTE}/sequences", saved.read_bytes())[0] == 200
    for id in opened:
        whole = second.infer(FRAMES[[id % 12, 0]])
        assert np.array_equal(second.infer(FRAMES[:1], sequence_id=id), whole[1:])


@pytest.mark.parametrize("rejects", [False, True])
def test_counts_or_rejects_nan(start, rejects):
    server = start(*["--reject-nan"] * rejects)
    server.infer(FRAMES[:2], sequence_id=1, sequence_start=True)
    if rejects:
        with pytest.raises(triton.InferenceServerException, match="NaN"):
            server.infer(FRAMES[:1] * np.nan, sequence_id=1)
        assert np.array_equal(server.infer(FRAMES[2:], sequence_id=1), server.infer(FRAMES)[2:])
    else:
        server.infer(FRAMES[:1] * np.nan, sequence_id=1)
    assert server.metric("nestrnn_nan_streams") == (0 if rejects else 1)


def test_answers_metrics_while_a_batch_runs(start):
    server = start("--batchers", "1", "--max-request-bytes", "100000000")
    long = np.zeros((1_000_000, FEATURES), np.float32)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        running = pool.submit(server.infer, long, sequence_id=1, sequence_start=True)
        # The sequence opens as its batch begins, and the chunk is counted as that ends.
        while server.metric("nestrnn_open_streams") == 0:
            time.sleep(0.002)
        assert server.metric("nestrnn_batch_size_count") == 0
        assert len(running.result()) == len(long)


def test_memory_does_not_grow_with_connections(start):
    server = start()

    def megabytes():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) / 1024

    body = np.zeros((300, FEATURES), np.float32).tobytes()  # whose answer takes 29 KB
    connections = [http.client.HTTPConnection(server.address) for _ in range(64)]
    for turn in range(100):
        for connection in connections:
            connection.request("POST", f"{ROUTE}/infer", body, {JSON_LENGTH: "0"})
            response = connection.getresponse()
            assert response.status == 200 and response.read()
        if turn == 0:
            before = megabytes()
    assert megabytes() - before < 20  # of the 185 MB that the answers took in all


def test_the_time_for_an_answer_does_not_start_at_100_continue(start):
    server = start("--max-wait-us", "10200000")
    assert server.request("POST", f"{ROUTE}/infer", body_with(), Expect="100-continue")[0] == 200


def test_refuses_at_the_start_a_save_that_would_fail_or_destroy_its_model(tmp_path):
    shutil.copytree(CASE.parent / "onnx/dynamo-tagger-external-data", tmp_path, dirs_exist_ok=True)
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "link").symlink_to("model.onnx")
    for name, text in [
        ("model.onnx", "would replace model.onnx"),
        ("link", "would replace model.onnx"),
        ("model.onnx.data", "would replace model.onnx.data"),
        ("streams.NPZ", "can't end in .npz"),
        ("fifo", "not a regular file"),
        (".", "not a regular file"),
        ("nowhere/streams", "no folder nowhere"),
    ]:
        command = [PROGRAM, "model.onnx", "--port", "0", "--save", name]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=30)
        assert (done.returncode, text in done.stderr) == (2, True), done.stderr
