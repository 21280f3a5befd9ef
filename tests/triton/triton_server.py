"""A real Triton on loopback. It needs NESTRNN_BUILD, and NESTRNN_PYTRITON: NVIDIA's wheel."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import tritonclient.http

BUILD = Path(os.environ["NESTRNN_BUILD"])
PYTRITON = Path(os.environ["NESTRNN_PYTRITON"])
SILERO_FLAGS = ["--auto-state", "--context", "input=64", "--bind", "sr=16000"]


@dataclass
class Triton:
    http: str
    grpc: str
    pid: int


def add_model(folder: Path, name: str, file: Path, *flags: str) -> Path:
    """Makes a model's folder as the manual says, and gives its config.pbtxt."""
    version = folder / "models" / name / "1"
    version.mkdir(parents=True)
    shutil.copy(file, version)
    command = [str(BUILD / "bin/nestrnn"), "inspect", str(file), *flags, "--triton"]
    config = version.with_name("config.pbtxt")
    config.write_bytes(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return config


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
        return [stack.enter_context(x).getsockname()[1] for x in sockets]


def _make_backends(folder: Path) -> None:
    shutil.copytree(BUILD / "backends", folder)
    shutil.copytree(PYTRITON / "tritonserver/backends/python", folder / "python")
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    for stub in (PYTRITON / "tritonserver/python_backend_stubs" / version).glob("*_stub"):
        Path(shutil.copy(stub, folder / "python")).chmod(0o755)


@contextlib.contextmanager
def serve(folder: Path, *more_flags: str, launcher: Sequence[str] = ()) -> Iterator[Triton]:
    """Serves `folder`/models, of which none is loaded until a client asks."""
    _make_backends(folder / "backends")
    program = PYTRITON / "tritonserver/bin/tritonserver"
    program.chmod(0o755)
    http, grpc = _free_ports(2)
    flags = [
        f"--model-repository={folder / 'models'}",
        f"--backend-directory={folder / 'backends'}",
        "--model-control-mode=explicit",
        "--http-address=127.0.0.1",
        f"--http-port={http}",
        "--grpc-address=127.0.0.1",
        f"--grpc-port={grpc}",
        "--allow-metrics=false",
        "--exit-timeout-secs=5",
    ]
    libraries = PYTRITON.parent / "nvidia_pytriton.libs", sysconfig.get_config_var("LIBDIR")
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
    }
    log = folder / "triton.log"
    with log.open("w") as out:
        process = subprocess.Popen(
            [*launcher, program, *flags, *more_flags], stdout=out, stderr=out, env=environment
        )
    try:
        triton = Triton(f"127.0.0.1:{http}", f"127.0.0.1:{grpc}", process.pid)
        deadline = time.monotonic() + 60
        while not _is_live(triton):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Triton did not start:\n{log.read_text()}")
            time.sleep(0.1)
        yield triton
    finally:
        process.terminate()
        if process.wait(60) < 0:
            raise RuntimeError(f"Triton has died:\n{log.read_text()[-5000:]}")


def _is_live(triton: Triton) -> bool:
    with contextlib.suppress(OSError), tritonclient.http.InferenceServerClient(triton.http) as x:
        return bool(x.is_server_live())
    return False
