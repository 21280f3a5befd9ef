"""Models of PyTorch and Keras, which their own exporters turn into ONNX."""

import contextlib
import importlib
import inspect
import io
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from ._model import Model


def need(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}: pip install 'nestrnn[{extra}]'", name=error.name
        ) from error


def _load(onnx: bytes, options: dict[str, Any]) -> Model:
    if not {"state", "carry_state"} & options.keys():
        options.setdefault("auto_state", True)
    return Model(onnx, **options)


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Each tensor and its name, in the order in which PyTorch's exporter takes them."""
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from _leaves(f"{name}.{key}", part)
    elif isinstance(value, tuple | list):
        for key, part in zip(getattr(value, "_fields", range(len(value))), value, strict=True):
            yield from _leaves(f"{name}.{key}", part)
    elif hasattr(value, "shape"):
        yield name, value


def from_torch(
    module: Any,
    example: Any,
    *,
    dynamic_axes: Mapping[str, Any] | None = None,
    **options: Any,
) -> Model:
    """Traces a `torch.nn.Module` in evaluation mode. It needs `pip install 'nestrnn[torch]'`.

    Args:
        module: The module to trace. Its training mode is restored afterwards.
        example: The argument of `forward` for one frame of one stream, or a tuple of them. Inputs
            are named after its parameters, as `x` and `state.0`, and outputs `output`, `output.0`
            and so on.
        dynamic_axes: The axes whose sizes may differ from the example's, as in
            `torch.onnx.export`: `{"x": [1]}`.
        options: Keywords of `Model`. Without `state` or `carry_state`, `auto_state` is the default.
    """
    torch = need("torch", "torch")
    need("onnx", "torch")
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"expected a torch.nn.Module, got {type(module).__name__}")
    given = example if isinstance(example, tuple) else (example,)
    arguments = tuple(
        torch.from_numpy(x) if hasattr(x, "__array_interface__") else x for x in given
    )
    if isinstance(module, torch.jit.ScriptModule):
        names = [argument.name for argument in module.forward.schema.arguments[1:]]
        named = dict(zip(names, arguments, strict=False))
    else:
        named = inspect.signature(module.forward).bind(*arguments).arguments
    inputs = [leaf for name, value in named.items() for leaf, _ in _leaves(name, value)]

    file = io.BytesIO()
    modes = {part: part.training for part in module.modules()}
    try:
        module.eval()
        with torch.no_grad():
            outputs = [name for name, _ in _leaves("output", module(*arguments))]
        with warnings.catch_warnings():
            # The older exporter keeps recurrent nodes whole. Its warning about batch sizes doesn't
            # apply, since each stream is a batch of its own.
            warnings.simplefilter("ignore", DeprecationWarning)
            warnings.filterwarnings("ignore", "Exporting a model to ONNX with a batch_size")
            torch.onnx.export(
                module,
                (*arguments, {}),  # or a last argument that is a dict would be taken as keywords
                file,
                input_names=inputs,
                output_names=outputs,
                dynamic_axes=dynamic_axes,
                dynamo=False,
            )
    finally:
        for part, is_training in modes.items():
            part.training = is_training
    return _load(file.getvalue(), options)


def keras_to_onnx(model: Any) -> bytes:
    """Exports the model with Keras, and returns the bytes of the ONNX file."""
    keras = need("keras", "keras")
    if not isinstance(model, keras.Model):
        raise TypeError(f"expected a keras.Model, got {type(model).__name__}")
    if keras.backend.backend() == "tensorflow":
        need("tf2onnx", "keras")
    # Keras exports no model that has not been called, such as one just loaded. Symbols suffice.
    if inputs := getattr(model, "inputs", None):
        model(inputs[0] if isinstance(model, keras.Sequential) else model.input)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        path = Path(folder, "model.onnx")
        model.export(str(path), format="onnx")
        return path.read_bytes()


def from_keras(model: Any, **options: Any) -> Model:
    """Exports a Keras model that has been built. It needs `pip install 'nestrnn[keras]'`.

    Args:
        model: The `keras.Model` to export.
        options: Keywords of `Model`. Without `state` or `carry_state`, `auto_state` is the default.
    """
    return _load(keras_to_onnx(model), options)
