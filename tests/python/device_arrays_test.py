"""The way of arrays that are on a GPU. The CPU's memory stands in for a GPU's."""

import gc
import weakref

import numpy as np
import pytest
from support import LSTM, frames

import nestrnn


class OnGpu:
    def __init__(self, array):
        self.array = array
        self.streams = []

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, max_version):
        self.streams.append(stream)
        return self.array.__dlpack__(max_version=max_version)


class OnGpuBeforeDlpack1(OnGpu):
    def __dlpack__(self, *, stream):
        self.streams.append(stream)
        return self.array.__dlpack__()


@pytest.mark.parametrize("kind", [OnGpu, OnGpuBeforeDlpack1])
def test_results_stay_where_the_inputs_are(kind):
    session = nestrnn.Session(nestrnn.Model(LSTM))
    x = frames(3, 5).transpose(1, 0, 2)
    expected = session.run(x)
    given = kind(x)
    outputs, state = session.run(given)
    assert given.streams == [1]
    assert isinstance(outputs, nestrnn.DeviceArray)
    assert (outputs.dtype, outputs.shape) == ("float32", (5, 3, 24))
    assert np.array_equal(np.from_dlpack(outputs), expected.outputs)
    assert np.array_equal(np.from_dlpack(state[1].h), expected.state[1].h)
    assert np.shares_memory(np.from_dlpack(outputs), np.from_dlpack(outputs))

    alive = weakref.ref(x)
    del x, given
    gc.collect()
    assert alive() is None


def test_streams_take_read_only_arrays():
    model = nestrnn.Model(LSTM)
    streams = nestrnn.Streams(model)
    x = frames(2, 1)
    x.flags.writeable = False
    outputs = streams.step([streams.open()], OnGpu(x))
    assert np.array_equal(np.from_dlpack(outputs), nestrnn.Session(model).run(x).outputs)
    with pytest.raises(BufferError):
        outputs.__dlpack__(copy=True)


def test_what_would_need_a_copy_is_refused():
    model = nestrnn.Model(LSTM)
    with pytest.raises(ValueError, match="expected float32 on cpu, got float64"):
        nestrnn.Session(model).run(OnGpu(frames(2, 1).astype(np.float64)))
    with pytest.raises(TypeError, match="only Session and Streams"):
        nestrnn.Batcher(model).open().run_blocking(OnGpu(frames(2)))
