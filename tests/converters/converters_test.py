"""from_torch, from_keras and `nestrnn convert`, beside the frameworks' own answers."""

import argparse
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import torch

import nestrnn

X = np.random.default_rng(0).standard_normal((6, 5)).astype(np.float32)  # steps, features


def convert(*arguments):
    program = Path(sys.executable).with_name("nestrnn")
    return subprocess.run([program, "convert", *arguments], capture_output=True, text=True)


def streamed(model, frame_shape):
    """The first output, with X given a frame at a time."""
    with nestrnn.Batcher(model).open() as stream:
        outputs = [stream.step_blocking(frame.reshape(frame_shape)) for frame in X]
    return np.stack([next(iter(y.values())).ravel() for y in outputs])


class WithState(torch.nn.Module):
    def __init__(self, head):
        super().__init__()
        self.cell, self.dropout, self.head = torch.nn.LSTMCell(5, 8), torch.nn.Dropout(0.5), head

    def forward(self, x, state):
        h, c = self.cell(x, state)
        return self.dropout(self.head(h)), (h, c)


class WholeSequence(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.head = torch.nn.GRU(5, 8, batch_first=True), torch.nn.Linear(8, 2)

    def forward(self, x):
        return self.head(self.gru(x)[0])


def test_from_torch_finds_the_state_and_leaves_the_module_as_it_was():
    module, state = WithState(torch.nn.Linear(8, 8)), (torch.zeros(1, 8), torch.zeros(1, 8))
    model = nestrnn.from_torch(module, (X[:1], state))
    assert module.training and list(model.inputs) == ["x"]
    expected = []
    for frame in torch.from_numpy(X):
        y, state = module.eval()(frame[None], state)
        expected.append(y[0].detach().numpy())
    np.testing.assert_allclose(streamed(model, (1, 5)), expected, atol=1e-5)


def test_from_torch_asks_where_an_output_could_be_state():
    module, example = WithState(torch.nn.ReLU()), (X[:1], (torch.zeros(1, 8), torch.zeros(1, 8)))
    with pytest.raises(ValueError, match="state.0=output.0 or state.0=output.1.0"):
        nestrnn.from_torch(module, example)
    model = nestrnn.from_torch(module, example, state={"state.*": "output.1.*"})
    assert list(model.outputs) == ["output.0"]


def test_from_torch_carries_hidden_state():
    module = WholeSequence()
    model = nestrnn.from_torch(module, torch.zeros(1, 1, 5))
    expected = module(torch.from_numpy(X)[None])[0].detach()
    np.testing.assert_allclose(streamed(model, (1, 1, 5)), expected, atol=1e-5)


def test_takes_torch_tensors_and_names_what_is_wrong_with_one():
    stream = nestrnn.Batcher(nestrnn.from_torch(WholeSequence(), X[None, :1])).open()
    assert stream.step_blocking(torch.zeros(1, 1, 5))["output"].shape == (1, 1, 2)
    with pytest.raises(TypeError, match="x: .*detach"):
        stream.step_blocking(torch.zeros(1, 1, 5, requires_grad=True))


@pytest.mark.parametrize("suffix", [".pt", ".pth", ".ckpt"])
def test_converts_a_checkpoint(tmp_path, suffix):
    module, path = WholeSequence(), tmp_path / f"model{suffix}"
    weights, optimizer = module.state_dict(), torch.optim.Adam(module.parameters()).state_dict()
    whole = {"epoch": 3, "state_dict": weights, "optimizer": optimizer}
    torch.save(weights if suffix == ".pt" else whole, path)
    assert convert(path).returncode == 0
    model = nestrnn.Model(path.with_suffix(".safetensors"), prefix="gru", head="head")
    expected = module(torch.from_numpy(X)[None])[0].detach()
    outputs = nestrnn.Session(model).run(X[:, None]).outputs
    np.testing.assert_allclose(outputs[:, 0], expected, atol=1e-5)
    assert "exists already" in convert(path).stderr


def test_refuses_what_is_ambiguous_or_holds_code(tmp_path):
    path, module = tmp_path / "model.pt", WholeSequence()
    weights = module.state_dict()

    def save_torchscript():  # which PyTorch no longer writes
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("model/constants.pkl", b"")

    for save, text in [
        (lambda: torch.save({"model": weights, "ema": weights}, path), "--key: 'model', 'ema'"),
        (lambda: torch.save({"args": argparse.Namespace(), "w": weights}, path), "could run code"),
        (save_torchscript, "TorchScript"),
        (lambda: torch.save({"epoch": 3}, path), "no state_dict"),
        (lambda: path.write_bytes(b""), "model.pt: "),
    ]:
        save()
        done = convert(path)
        assert done.returncode == 1 and text in done.stderr and "Traceback" not in done.stderr
        assert list(tmp_path.iterdir()) == [path]


def keras_model():
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((None, 5)),
            layers.LSTM(8, return_sequences=True),
            layers.GRU(7, return_sequences=True),
            layers.Dense(2),
        ]
    )


def test_from_keras():
    model = keras_model()
    got = streamed(nestrnn.from_keras(model), (1, 1, 5))
    np.testing.assert_allclose(got, model(X[None])[0], atol=1e-5)


def test_from_keras_takes_a_functional_model():
    x = keras.Input((None, 5))
    model = keras.Model(x, keras.layers.GRU(4, return_sequences=True)(x))
    got = streamed(nestrnn.from_keras(model), (1, 1, 5))
    np.testing.assert_allclose(got, model(X[None])[0], atol=1e-5)


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_converts_a_keras_file(tmp_path, suffix):
    model, path = keras_model(), tmp_path / f"model{suffix}"
    model.save(path)
    done = convert(path)
    assert done.returncode == 0, done.stderr
    got = streamed(nestrnn.Model(path.with_suffix(".onnx"), auto_state=True), (1, 1, 5))
    np.testing.assert_allclose(got, model(X[None])[0], atol=1e-5)


def test_the_tutorial_exports_a_model_and_serves_it(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text()
    for code in re.findall("```python\n(.*?)```", page, re.DOTALL):
        done = subprocess.run(
            [sys.executable, "-c", code], cwd=tmp_path, check=True, capture_output=True, text=True
        )
    assert f"```text\n{done.stdout}```" in page
