"""Loading, and each kind of option."""

import inspect
import re

import numpy as np
import pytest
from support import CELL, DATA, LSTM, MOVING_SUM, ROOT, alone, case, frames

import nestrnn


def test_describes_itself(model):
    assert "LSTM" in model.description
    assert model.inputs == {"input": ("float32", (14,))}
    assert model.outputs == {"output": ("float32", (24,))}
    assert list(model.state) == ["state/0/c", "state/0/h", "state/1/c", "state/1/h"]
    assert nestrnn.Model(CELL, auto_state=True).metadata.producer_name == "pytorch"


@pytest.mark.parametrize(
    "form", [str, lambda p: p.read_bytes(), lambda p: memoryview(p.read_bytes())]
)
def test_loads_from_a_path_or_bytes(model, form):
    assert nestrnn.Model(form(LSTM)).fingerprint == model.fingerprint


def test_loads_a_path_that_is_not_utf8(model, tmp_path):
    path = tmp_path / "caf\udce9.safetensors"
    path.write_bytes(LSTM.read_bytes())
    assert nestrnn.Model(path).fingerprint == model.fingerprint


def test_keras_weights_take_their_activation():
    path = DATA / "keras2-gru-hard-sigmoid" / "model.npz"
    given, expected = case(path)
    model = nestrnn.Model(path, weights="keras", gate_activation="hard_sigmoid")
    outputs, _ = nestrnn.Session(model).run(given["input"], time_major=False)
    np.testing.assert_allclose(outputs, expected["output"], atol=1e-5)


def test_state_pairs_by_name_equal_those_that_are_found():
    named = nestrnn.Model(CELL, state={"h": "h_next", "c": "c_next"})
    found = nestrnn.Model(CELL, auto_state=True)
    assert named.state == found.state and list(named.inputs) == ["x"]


def test_a_bound_input_becomes_a_constant():
    given, expected = case(CELL)
    model = nestrnn.Model(CELL, bound_inputs={"h": given["h"][:1], "c": given["c"][:1]})
    outputs, _ = nestrnn.Session(model).run(given["x"][None, None, :1])
    np.testing.assert_allclose(outputs["y"][0, 0], expected["y"][:1], atol=1e-5)


def test_smaller_weights_are_close_and_not_the_same(model):
    exact = alone(model, frames(9))
    for precision in "float16", "int8":
        rough = alone(nestrnn.Model(LSTM, precision=precision), frames(9))
        assert 0 < np.abs(rough - exact).max() < 0.05


def test_timing_gives_the_delay():
    timing = nestrnn.Model(MOVING_SUM, carry_state=True).timing
    assert (timing.delay, timing.outputs["y"].delay) == (2, 2)


def test_warns_of_state_that_is_not_carried():
    model = nestrnn.Model(DATA / "onnx" / "script-lstm" / "model.onnx")
    with pytest.warns(UserWarning, match="LSTM") as caught:
        nestrnn.Streams(model)
    assert caught[0].filename == __file__


def test_takes_every_member_of_load_options():
    header = (ROOT / "io/include/nestrnn/io/load_options.h").read_text()
    body = header[header.index("struct LoadOptions") :].split("\n};")[0]
    members = set(re.findall(r"^  [^/ ].* (\w+)(?:\{\}| = .*);", body, re.MULTILINE))
    assert len(members) > 12
    assert members - {"limits", "keep_originals"} <= set(
        inspect.signature(nestrnn.Model).parameters
    )


@pytest.mark.parametrize(
    "source, options, kind, text",
    [
        ("missing.onnx", {}, FileNotFoundError, "missing.onnx"),
        (LSTM.read_bytes()[:200], {}, nestrnn.BadFileError, ""),
        (b"\x80\x02\x8a\x0alegacy", {}, NotImplementedError, "nestrnn convert"),
        (3.5, {}, TypeError, "float"),
        (LSTM, {"max_bytes": 100}, nestrnn.LimitExceededError, "max_bytes"),
        (LSTM, {"precision": "int4"}, ValueError, "precision: expected one of .*int8"),
        (LSTM, {"device": "tpu"}, ValueError, "expected cpu, cuda"),
        (CELL, {"auto_state": "yes"}, TypeError, "auto_state: expected a bool"),
        (CELL, {"context": {"x": "many"}}, TypeError, "context: expected a dict of integers"),
        (CELL, {"state": {"g": "h_next"}}, ValueError, r"\bg\b"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_bad_loads_name_their_cause(source, options, kind, text):
    with pytest.raises(kind, match=text or None):
        nestrnn.Model(source, **options)


def test_everything_public_has_a_docstring():
    for name in set(nestrnn.__all__) - {"__version__"}:
        value = getattr(nestrnn, name)
        assert value.__doc__, name
        for member, function in inspect.getmembers(value, inspect.isfunction):
            assert member.startswith("_") or function.__doc__, f"{name}.{member}"


def test_state_that_is_taken_for_an_input_gets_a_hint():
    with pytest.raises(TypeError, match="load with auto_state=True"):
        nestrnn.Session(nestrnn.Model(CELL)).run(np.ones((1, 1, 1, 7), np.float32))
