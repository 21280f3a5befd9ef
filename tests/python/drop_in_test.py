"""nestrnn.onnxruntime, beside ONNX Runtime itself."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from support import CELL, DATA, TAGGER, case

import nestrnn.onnxruntime as ort

MODELS = sorted(DATA.glob("onnx/*/model.onnx"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.parent.name)
def test_gives_what_the_models_framework_gave(path):
    given, expected = case(path)
    session = ort.InferenceSession(path)
    for _ in range(3):  # the later runs are compiled
        for got, want in zip(session.run(list(expected), given), expected.values(), strict=True):
            assert got.dtype == want.dtype
            np.testing.assert_allclose(got, want, atol=1e-4)


@pytest.mark.parametrize("path", [CELL, TAGGER])
def test_describes_and_orders_things_as_onnx_runtime_does(path):
    def describe(module):
        options = module.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.execution_mode = module.ExecutionMode.ORT_SEQUENTIAL
        options.graph_optimization_level = module.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = module.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
        meta = session.get_modelmeta()
        return (
            [(x.name, x.type, x.shape) for x in session.get_inputs() + session.get_outputs()],
            (meta.producer_name, meta.graph_name, meta.custom_metadata_map),
            session.get_providers(),
            [output.shape for output in session.run(None, case(path)[0])],
        )

    ours, theirs = describe(ort), describe(onnxruntime)
    for *_, shape in theirs[0]:
        shape[:] = [size if isinstance(size, int) else None for size in shape]
    assert ours == theirs


def test_sessions_of_one_file_share_a_model_until_it_changes(tmp_path):
    path = shutil.copy(CELL, tmp_path)
    first = ort.InferenceSession(path)
    assert ort.InferenceSession(path)._graph is first._graph
    shutil.copy(TAGGER, path)
    assert ort.InferenceSession(path).get_inputs()[0].name == "tokens"
    assert first.get_inputs()[0].name == "x"


def test_a_new_session_sees_new_external_data(tmp_path):
    folder = shutil.copytree(DATA / "onnx/dynamo-tagger-external-data", tmp_path / "model")
    given, first = case(folder / "model.onnx")[0], ort.InferenceSession(folder / "model.onnx")
    assert ort.InferenceSession(folder / "model.onnx")._graph is first._graph
    data = folder / "model.onnx.data"
    (np.fromfile(data, np.float32) / 2).tofile(data)
    (got,) = ort.InferenceSession(folder / "model.onnx").run(None, given)
    (expected,) = onnxruntime.InferenceSession(folder / "model.onnx").run(None, given)
    np.testing.assert_allclose(got, expected, atol=1e-4)
    assert not np.allclose(got, first.run(None, given)[0], atol=1e-2)


def test_threads_may_share_a_session():
    session, (given, _) = ort.InferenceSession(CELL), case(CELL)
    feeds = [given | {"x": given["x"] * i} for i in range(200)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda feed: session.run(["y"], feed), feeds))
    for feed, (y,) in zip(feeds, results, strict=True):
        assert np.array_equal(y, session.run(["y"], feed)[0])


def test_bad_calls_are_named():
    session, (given, _) = ort.InferenceSession(CELL), case(CELL)
    for names, feed, kind, text in [
        (["z"], given, ValueError, "no output 'z': expected one of y, h_next, c_next"),
        (None, given | {"z": 1}, ValueError, "no input 'z': expected one of x, h, c"),
        (None, {"x": given["x"]}, ValueError, "h is missing"),
        (None, given | {"x": given["x"][:, :3]}, ValueError, r"\bx\b.*7"),
        (None, given | {"x": given["x"] > 0}, TypeError, "x: expected an array of float32"),
    ]:
        with pytest.raises(kind, match=text):
            session.run(names, feed)
    with pytest.warns(UserWarning, match="no CUDAExecutionProvider"):
        ort.InferenceSession(CELL, providers=["CUDAExecutionProvider", "CPUExecutionProvider"])
