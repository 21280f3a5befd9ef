"""The table of streams, and its handles."""

import time

import numpy as np
import pytest
from support import CELL, LSTM, MOVING_SUM, alone, frames

import nestrnn


def test_each_stream_gets_the_bits_of_its_run_alone(model):
    streams, x = nestrnn.Streams(model), frames(5, 2)
    a, b = streams.open(), streams.open()
    first = streams.step([a, b], x[:3], lengths=[3, 3])
    second = streams.step([b, a], x[3:, ::-1])
    assert np.array_equal(np.concatenate([first[:, 0], second[:, 1]]), alone(model, x[:, 0]))
    assert np.array_equal(np.concatenate([first[:, 1], second[:, 0]]), alone(model, x[:, 1]))


def test_a_handle_closes_with_its_block_or_when_it_is_dropped(model):
    streams = nestrnn.Streams(model)
    with streams.open(7) as stream:
        streams.open()
        assert streams.ids() == [7]
    assert len(streams) == 0
    stream.close()
    with pytest.raises(nestrnn.StreamNotFoundError, match="stream 7"):
        streams.step([stream], frames(1, 1))


def test_an_old_handle_does_not_reach_a_new_stream_with_its_id(model):
    streams = nestrnn.Streams(model)
    old = streams.open(7)
    assert streams.expire(0) == [7]
    new = streams.open(7)
    with pytest.raises(nestrnn.StreamNotFoundError):
        streams.step([old], frames(1, 1))
    del old
    assert streams.step([new], frames(1, 1)).shape == (1, 1, 24)


def test_fork_and_reset(model):
    streams, x = nestrnn.Streams(model), frames(2)
    original = streams.open()
    streams.step([original], x[:1, None])
    copy = original.fork()
    original.reset()
    outputs = streams.step([original, copy], x[None])
    assert np.array_equal(outputs[0], alone(model, x))


def test_streams_start_from_the_initial_state(model):
    x = frames(2, 1)
    state = nestrnn.Session(model).run(x[:1]).state
    streams = nestrnn.Streams(model, initial_state=state)
    assert np.array_equal(streams.step([streams.open()], x[1:])[0, 0], alone(model, x[:, 0])[1])


def test_an_exported_stream_goes_on_elsewhere(model):
    here, there, x = nestrnn.Streams(model), nestrnn.Streams(model), frames(4, 1)
    stream = here.open(2**64 - 1)
    here.step([stream], x[:2])
    assert stream.export_state() == here.export_state()
    state = stream.export_and_close()
    assert type(state) is bytes and len(here) == 0
    (moved,) = there.import_state(state)
    assert moved.id == 2**64 - 1
    assert np.array_equal(there.step([moved], x[2:])[:, 0], alone(model, x[:, 0])[2:])
    with pytest.raises(nestrnn.StreamExistsError):
        there.import_state(state)
    with pytest.raises(nestrnn.BadFileError, match="checksum"):
        here.import_state(state[:-1] + bytes([state[-1] ^ 1]))
    with pytest.raises(nestrnn.BadFileError, match="model"):
        nestrnn.Streams(nestrnn.Model(CELL, auto_state=True)).import_state(state)


def test_finish_flushes_and_closes():
    streams = nestrnn.Streams(nestrnn.Model(MOVING_SUM, carry_state=True))
    stream = streams.open()
    sums = streams.finish([stream], np.float32([1, 2, 4, 8]).reshape(4, 1, 1, 1, 1))["y"]
    assert sums.ravel().tolist() == [0, 0, 7, 15, 15, 14] and len(streams) == 0


def test_an_idle_stream_times_out(model):
    streams = nestrnn.Streams(model, idle_timeout=0.001)
    stream = streams.open()
    time.sleep(0.01)
    with pytest.raises(nestrnn.StreamNotFoundError):
        streams.step([stream], frames(1, 1))


def test_misuse_is_named_and_changes_nothing(model):
    streams = nestrnn.Streams(model, capacity=1)
    stream = streams.open(1)
    for call, kind, text in [
        (lambda: streams.open(2), nestrnn.OverloadedError, "capacity"),
        (lambda: streams.open(1), nestrnn.StreamExistsError, "stream 1"),
        (lambda: streams.open(-1), ValueError, "stream id"),
        (lambda: streams.step([1], frames(1, 1)), TypeError, "handles"),
        (lambda: streams.step([stream, stream], frames(1, 2)), ValueError, "twice"),
        (lambda: streams.step([stream], frames(1, 2)), ValueError, "2"),
        (lambda: nestrnn.Streams(model).step([stream], frames(1, 1)), ValueError, "another"),
        (lambda: nestrnn.Streams("model.onnx"), TypeError, "expected a nestrnn.Model"),
        (lambda: nestrnn.Streams(model, idle_timeout=-1), ValueError, "idle_timeout"),
    ]:
        with pytest.raises(kind, match=text):
            call()
    assert np.array_equal(streams.step([stream], frames(1, 1))[:, 0], alone(model, frames(1)))


def test_nan_is_counted_or_rejected():
    model = nestrnn.Model(LSTM)
    plain, strict = nestrnn.Streams(model), nestrnn.Streams(model, reject_nan=True)
    handles = plain.open(), strict.open()
    plain.step(handles[:1], frames(1, 1) * np.nan)
    with pytest.raises(ValueError, match="reject_nan"):
        strict.step(handles[1:], frames(1, 1) * np.nan)
    assert (plain.count_nan(), strict.count_nan()) == (1, 0)


@pytest.mark.parametrize("limit", ["max_load_ms", "max_run_bytes", "max_operations"])
def test_a_graph_is_held_to_its_limits(limit):
    sizes = {"x": 7, "h": 13, "c": 13}
    inputs = {name: np.ones((1, 1, 50_000, size), np.float32) for name, size in sizes.items()}
    with pytest.raises(nestrnn.LimitExceededError, match=limit):
        nestrnn.Session(nestrnn.Model(CELL, **{limit: 0})).run(inputs)
