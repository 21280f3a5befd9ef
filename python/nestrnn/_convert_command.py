"""`nestrnn convert`: a framework's own file, read by that framework."""

import argparse
import os
import pickle
import shlex
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ._convert import keras_to_onnx, need

_OUTPUT_SUFFIXES = {
    ".pt": ".safetensors",
    ".pth": ".safetensors",
    ".ckpt": ".safetensors",
    ".keras": ".onnx",
    ".h5": ".onnx",
}


def _state_dicts(torch: Any, value: Any, key: str = "") -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Each dict of tensors in a checkpoint, except for optimiser state."""
    if not isinstance(value, Mapping) or "param_groups" in value:
        return
    if value and all(isinstance(part, torch.Tensor) for part in value.values()):
        yield key, value
        return
    for name, part in value.items():
        yield from _state_dicts(torch, part, f"{key}/{name}" if key else str(name))


def _from_checkpoint(path: Path, key: str | None) -> bytes:
    torch = need("torch", "torch")
    safetensors = need("safetensors.torch", "torch")
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith("/constants.pkl") for name in archive.namelist()):
                raise ValueError(
                    "it is a TorchScript archive, which holds code. If you trust it, give "
                    "torch.jit.load(path) to nestrnn.from_torch or torch.onnx.export"
                )
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ValueError(
            "it is damaged, or holds more than weights, so that loading it could run code. If you "
            "trust it, load it in Python, and save the module's state_dict() or call "
            "nestrnn.from_torch"
        ) from error
    found = dict(_state_dicts(torch, checkpoint))
    if not found:
        raise ValueError("it holds no state_dict")
    if key is None and len(found) == 1:
        (key,) = found
    if key not in found:
        raise ValueError(f"choose a state_dict with --key: {', '.join(map(repr, found))}")
    # Copies, since safetensors refuses tensors that share memory.
    tensors = {str(name): x.detach().contiguous().clone() for name, x in found[key].items()}
    return bytes(safetensors.save(tensors))


def _from_keras_file(path: Path) -> bytes:
    if path.name.endswith(".weights.h5"):
        raise ValueError(
            "it holds weights and no layers. Build the model in Python, load them, and call "
            "nestrnn.from_keras or model.save('model.keras')"
        )
    keras = need("keras", "keras")
    return keras_to_onnx(keras.saving.load_model(path, compile=False, safe_mode=True))


def _write(path: Path, content: bytes) -> None:
    """Writes atomically, so that a failure leaves an existing file intact."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        new = Path(folder, path.name)
        new.write_bytes(content)
        new.replace(path)


def _convert(source: Path, target: Path | None, key: str | None) -> Path:
    suffix = _OUTPUT_SUFFIXES.get(source.suffix.lower())
    if suffix is None:
        raise ValueError(f"expected a name that ends in {', '.join(_OUTPUT_SUFFIXES)}")
    os.stat(source)
    if target is None:
        target = source.with_suffix(suffix)
        if target.exists():
            raise ValueError(f"{target} exists already; name it with -o to replace it")
    if target.suffix.lower() != suffix:
        raise ValueError(f"it converts to {suffix}, so the output's name must end in that")
    if target.exists() and target.samefile(source):
        raise ValueError("the output is the same file")
    os.stat(target.absolute().parent)
    _write(target, _from_keras_file(source) if suffix == ".onnx" else _from_checkpoint(source, key))
    return target


def convert(arguments: list[str]) -> int:
    """Runs the command, and gives its exit code."""
    parser = argparse.ArgumentParser(
        prog="nestrnn convert",
        description="Writes a PyTorch checkpoint as safetensors, or a Keras model as ONNX.",
    )
    parser.add_argument("file", type=Path, help="a .pt, .pth, .ckpt, .keras or .h5 file")
    parser.add_argument("-o", "--output", type=Path, help="the file to write (default: beside it)")
    parser.add_argument("--key", help="which state_dict to take, if a checkpoint has several")
    given = parser.parse_args(arguments)
    try:
        target = _convert(given.file, given.output, given.key)
    except Exception as error:  # the frameworks raise all kinds for a file that they can't read
        print(f"nestrnn: {given.file}: {str(error) or type(error).__name__}", file=sys.stderr)
        return 1
    print(f"Wrote {target}. To see how it loads: nestrnn inspect {shlex.quote(str(target))}")
    return 0
