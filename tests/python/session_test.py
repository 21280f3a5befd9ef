"""Whole sequences, and how arrays and containers cross over."""

import collections
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import CELL, DATA, LSTM, TAGGER, case, frames

import nestrnn


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def test_gives_pytorchs_answer(model):
    given, expected = case(LSTM)
    state = [{part: given[f"state/{i}/{part}"] for part in "hc"} for i in range(2)]
    outputs, state = nestrnn.Session(model).run(given["input"], state)
    np.testing.assert_allclose(outputs, expected["output"], atol=1e-5)
    np.testing.assert_allclose(state[1]["c"], expected["state/1/c"], atol=1e-5)


def test_runs_ragged_rows_both_ways():
    path = DATA / "lstm-projection-bidirectional" / "model.safetensors"
    given, expected = case(path)

    def layer(i):
        return {d: {p: given[f"state/{i}/{d}/{p}"] for p in "hc"} for d in ("fw", "bw")}

    session = nestrnn.Session(nestrnn.Model(path))
    by_lengths = session.run(given["input"], (layer(0), layer(1)), lengths=given["lengths"])
    np.testing.assert_allclose(by_lengths.outputs, expected["output"], atol=1e-5)
    assert isinstance(session.run(given["input"]).state[0], nestrnn.Bidirectional)


def test_a_mask_and_reverse_do_as_lengths_and_flipping_do(model):
    run, x = nestrnn.Session(model).run, frames(5, 2)
    mask = np.arange(5)[:, None] < [5, 3]
    assert np.array_equal(run(x, mask=mask).state[1].h, run(x, lengths=[5, 3]).state[1].h)
    assert np.array_equal(run(x, reverse=True).outputs, run(x[::-1]).outputs[::-1])


def test_containers_come_back_as_themselves(model):
    run, x = nestrnn.Session(model).run, frames(1, 3)
    first = run(x).state
    assert type(first) is tuple and type(first[0]) is nestrnn.LSTMStateTuple
    expected = run(x, first).state
    Mine = collections.namedtuple("Mine", "h c")
    Layers = collections.namedtuple("Layers", "low high")
    low, high = first
    mixed = Layers(Mine(low.h, low.c), collections.OrderedDict(h=high.h, c=high.c))
    state = run(x, mixed).state
    assert [type(part) for part in (state, *state)] == [Layers, Mine, collections.OrderedDict]
    assert list(state.high) == ["h", "c"]
    assert np.array_equal(state.low.h, expected[0].h)
    assert np.array_equal(state.high["c"], expected[1].c)
    assert type(run(x, list(first)).state) is list


def test_none_is_the_first_state_of_any_part(model):
    run, x = nestrnn.Session(model).run, frames(2, 3)
    assert np.array_equal(run(x, (None, {"h": None, "c": None})).outputs, run(x).outputs)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"x" + array.tobytes(), np.float32, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda x: np.repeat(x, 2, -1)[..., ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: x.astype(np.float64),
        lambda x: x.astype(">f4"),
        np.ndarray.tolist,
        read_only,
        unaligned,
        OnlyDLPack,
    ],
)
def test_any_form_of_an_array_gives_the_same_bits(model, form):
    run, x = nestrnn.Session(model).run, frames(4, 3)
    assert np.array_equal(run(form(x)).outputs, run(x).outputs)


@pytest.mark.parametrize("form, copies", [(read_only, 0), (OnlyDLPack, 0), (np.asfortranarray, 1)])
def test_copies_only_what_it_must(model, form, copies):
    run, x = nestrnn.Session(model).run, frames(2000, 10)
    given = form(x)
    tracemalloc.start()
    run(given)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert round(peak / x.nbytes) == copies


@pytest.mark.parametrize("steps", [1, 500])
def test_results_belong_to_the_caller(model, steps):
    run, x = nestrnn.Session(model).run, frames(steps, 3)
    first = run(x)
    kept = first.outputs.copy()
    first.state[1].h[...] = 7
    run(-x)
    assert np.array_equal(first.outputs, kept)
    first.outputs[...] = 7
    assert np.array_equal(run(x).outputs, kept)


def test_other_threads_run_while_it_computes(model):
    # A thread that held the GIL throughout would let the counter move only before and after.
    run, x = nestrnn.Session(model).run, frames(4000, 64)
    count, is_done = [0], threading.Event()

    def compute():
        before = count[0]
        run(x)
        count.append(count[0] - before)
        is_done.set()

    threading.Thread(target=compute).start()
    while not is_done.wait(0.001):
        count[0] += 1
    assert count[1] > 3


def test_threads_may_share_a_session(model):
    run = nestrnn.Session(model).run
    inputs = [frames(20, 1 + i, seed=i) for i in range(4)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(run, inputs * 50))
    for x, result in zip(inputs * 50, results, strict=True):
        assert np.array_equal(result.outputs, run(x).outputs)


X = frames(1, 2)
H = np.zeros((2, 24), np.float32)


@pytest.mark.parametrize(
    "inputs, state, kind, text",
    [
        (X.astype(np.int16), None, TypeError, "input: expected an array of float32, got int16"),
        (X.astype(complex), None, TypeError, "input: .*complex"),
        ("text", None, TypeError, "input: expected an array of float32, got str"),
        (None, None, TypeError, "input: .*NoneType"),
        (np.ma.array(X), None, TypeError, "masked"),
        (X[..., :13], None, ValueError, r"input: .*\[steps, batch, 14\], got \[1, 2, 13\]"),
        (X[0], None, ValueError, r"input: .*got \[2, 14\]"),
        (X, H, TypeError, "state: expected a tuple of 2, got ndarray"),
        (X, [None], ValueError, "state: expected 2 parts, got 1"),
        (
            X,
            [(H, H), None],
            TypeError,
            r"state\[0\]: expected a dict or namedtuple with \['c', 'h'\]",
        ),
        (
            X,
            [None, {"h": H}],
            ValueError,
            r"state\[1\]: expected the keys \['c', 'h'\], got \['h'\]",
        ),
        (X, [None, {"h": H, "c": H[:, :5]}], ValueError, r"state/1/c: .*\[batch, 24\]"),
        (X, [None, {"h": H, "c": H[:1]}], ValueError, r"\[1\].c"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(model, inputs, state, kind, text):
    with pytest.raises(kind, match=text):
        nestrnn.Session(model).run(inputs, state)


def test_a_graph_takes_its_inputs_by_name():
    run = nestrnn.Session(nestrnn.Model(CELL, auto_state=True)).run
    with pytest.raises(ValueError, match=r"expected the keys \['x'\], got \['z'\]"):
        run({"z": np.zeros((1, 1, 1, 7), np.float32)})


@pytest.mark.filterwarnings("ignore")
def test_integers_are_converted_only_if_they_fit():
    given, expected = case(TAGGER)
    run, tokens = nestrnn.Session(nestrnn.Model(TAGGER)).run, given["tokens"][None, None, :1]
    scores = run(tokens.astype(np.uint8)).outputs["scores"]
    np.testing.assert_allclose(scores[0, 0], expected["scores"][:1], atol=1e-5)
    with pytest.raises(ValueError, match="tokens: .* does not fit in int64"):
        run(np.full_like(tokens, 2**63, np.uint64))
    with pytest.raises(TypeError, match="tokens: expected an array of int64, got float64"):
        run(tokens + 0.5)
