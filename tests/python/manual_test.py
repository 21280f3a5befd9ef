"""The program in the wheel, and the code in the manual and the examples."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

PROGRAM = Path(sys.executable).with_name("nestrnn")


def output_of(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.fixture
def folder(tmp_path):
    shutil.copy(os.environ["NESTRNN_SILERO"], tmp_path / "silero_vad.onnx")
    return tmp_path


def test_the_demo_runs(tmp_path):
    assert "N AY1 T" in output_of(PROGRAM, "demo", "knight", cwd=tmp_path)


def test_convert_says_what_to_install(tmp_path):
    (tmp_path / "model.pt").write_bytes(b"\x80\x02\x8a\x0alegacy")
    for command, text in ("inspect", "nestrnn convert"), ("convert", "nestrnn[torch]"):
        done = subprocess.run([PROGRAM, command, "model.pt"], cwd=tmp_path, capture_output=True)
        assert done.returncode == 1 and text in done.stderr.decode()


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_code_of_a_page_runs(page, folder):
    blocks = re.findall("```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    code = "".join(block for block in blocks if "torch" not in block)
    assert "1000 callers" in output_of(sys.executable, "-W", "error", "-c", code, cwd=folder)


def test_the_voice_activity_service_answers_its_load_script(folder):
    example = ROOT / "examples" / "vad_service"
    command = [sys.executable, example / "server.py", "silero_vad.onnx", "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            assert url.startswith("ws://127.0.0.1:")
            options = ["--callers", "20", "--seconds", "0.32"]
            assert "200 frames" in output_of(sys.executable, example / "load.py", url, *options)

            with connect(url, proxy=None) as socket:
                socket.send(bytes(1024))
                assert 0 < float(socket.recv()) < 0.1
                socket.send(b"short")
                with pytest.raises(ConnectionClosedError, match="1024 bytes"):
                    socket.recv()
        finally:
            server.terminate()
