"""nestrnn.ray, with replicas in this process that fail on cue."""

import asyncio
import gc
import os
import pickle
import random
import signal
import threading
import time

import numpy as np
import pytest
from support import CELL, LSTM, MOVING_SUM, TAGGER, alone, case, frames

import nestrnn
import nestrnn.ray
from nestrnn.ray import Replicas, _router
from nestrnn.ray._replica import Replica


class Network:
    """`fault(host, batch)` stands in for the delivery of each batch."""

    def __init__(self):
        self.hosts, self.fault, self.can_start = [], None, True


@pytest.fixture(autouse=True)
def network(monkeypatch):
    network = Network()

    class Host:
        node = "here"

        def __init__(self, arguments, fingerprint, options, **timeouts):
            if not network.can_start:
                raise TimeoutError("there is no room")
            self.replica, self.is_stopped = Replica(*arguments), False
            network.hosts.append(self)

        def deliver(self, batch):
            return pickle.loads(pickle.dumps(self.replica.run(pickle.loads(pickle.dumps(batch)))))

        def send(self, batch):
            return lambda: network.fault(self, batch) if network.fault else self.deliver(batch)

        def stop(self):
            self.is_stopped = True

    monkeypatch.setattr(nestrnn.ray, "ActorHost", Host)
    monkeypatch.setattr(_router, "SECONDS_BETWEEN_STARTS", 0.01)
    return network


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def die(host, batch):
    host.deliver(batch)
    raise OSError("it died before its reply")


@pytest.mark.parametrize("seed", range(4))
def test_no_fault_or_move_changes_a_bit(model, network, seed):
    chance, late = random.Random(seed), {}

    def fault(host, batch):
        draw = chance.random()
        if draw < 0.04 and host not in late:
            late.clear()
            late[host] = batch
            return die(host, batch)
        if draw < 0.2:  # a retry, of a batch that had run
            host.deliver(batch)
        elif draw < 0.4:  # an earlier batch, which arrives now
            host.deliver(getattr(host, "earlier", batch))
        host.earlier = batch
        return host.deliver(batch)

    async def caller(replicas, i):
        x, outputs, done = frames(60, seed=i), [], 0
        with replicas.open(i) as stream:
            while done < len(x):
                count = 1 + (done + i) % 3
                try:
                    outputs.append(await stream.run(x[done : done + count]))
                    done += count
                except ConnectionError:  # three losses in a row, which changes nothing
                    pass
        assert np.concatenate(outputs).tobytes() == alone(model, x).tobytes()

    async def main(replicas):
        changes = asyncio.to_thread(lambda: [replicas.add(), replicas.drain(0), replicas.add()])
        await asyncio.gather(changes, *(caller(replicas, i) for i in range(40)))

    with Replicas(LSTM, 3, checkpoint_every=4) as replicas:
        network.fault = fault
        asyncio.run(main(replicas))
        assert replicas.counters().replayed > 0 and len(replicas) == 0
    eventually(lambda: all(host.is_stopped for host in network.hosts))


def test_only_the_streams_that_must_move_do(model, network):
    def places():
        running = (host for host in network.hosts if not host.is_stopped)
        return {id: host for host in running for id in host.replica._table.ids()}

    x = frames(3)
    with Replicas(LSTM, 3) as replicas:
        streams = [replicas.open(id) for id in range(200)]
        seen = []
        for frame, change in zip(x, [replicas.add, lambda: replicas.drain(3), int], strict=True):
            outputs = [stream.step_blocking(frame) for stream in streams]
            seen.append(places())
            change()
        moved = [id for id in range(200) if seen[0][id] is not seen[1][id]]
        assert 25 < len(moved) < 75 and {seen[1][id] for id in moved} == {network.hosts[3]}
        assert seen[2] == seen[0] and replicas.counters() == (2 * len(moved), 0, 0)
        assert all(np.array_equal(y, alone(model, x)[2]) for y in outputs)
        assert list(replicas.replicas()) == [0, 1, 2]


def test_a_replay_is_no_longer_than_the_time_between_checkpoints(model, network):
    x = frames(101)
    with Replicas(LSTM, 1, checkpoint_every=8) as replicas, replicas.open(1) as stream:
        buffer = np.empty(14, np.float32)  # which the log must not share
        for buffer[:] in x[:100]:
            stream.step_blocking(buffer)
        network.fault = (
            lambda host, x: die(host, x) if host is network.hosts[0] else host.deliver(x)
        )
        assert np.array_equal(stream.step_blocking(x[100]), alone(model, x)[100])
        assert replicas.counters() == (0, 1, 4)


def test_has_the_handle_of_a_batcher(model):
    x, batcher = frames(6), nestrnn.Batcher(model)
    expected = alone(model, x)
    with Replicas(LSTM.read_bytes()) as replicas:
        stream = replicas.open(7)
        assert isinstance(stream, nestrnn.BatchedStream) and "7" in repr(stream)
        stream.run_blocking(x)
        stream.reset()
        stream.run_blocking(x[:2])
        copy = stream.fork(8)
        (local,) = batcher.import_state(stream.export_and_close())
        assert np.array_equal(local.run_blocking(x[2:4]), expected[2:4])
        (back,) = replicas.import_state(local.export_state())
        assert (back.id, copy.id, len(replicas)) == (7, 8, 2)
        assert np.array_equal(back.finish_blocking(x[4:]), expected[4:])
        assert np.array_equal(copy.step_blocking(x[2]), expected[2])
        for closed in stream, back:
            with pytest.raises(nestrnn.StreamNotFoundError, match="stream 7"):
                closed.step_blocking(x[0])
        del copy
        gc.collect()
        assert len(replicas) == 0


def test_graphs_take_dicts_and_are_flushed():
    given, expected = case(CELL)
    with Replicas(CELL, 1) as replicas, replicas.open() as stream:
        np.testing.assert_allclose(stream.step_blocking(given)["y"], expected["y"], atol=1e-5)
    x = np.array([1, 2, 4, 8], np.float32).reshape(4, 1, 1, 1)
    with Replicas(MOVING_SUM, 1, carry_state=True) as replicas:
        assert replicas.open().finish_blocking(x)["y"].ravel().tolist() == [0, 0, 7, 15, 15, 14]


def test_bad_input_fails_alone(model):
    tokens = case(TAGGER)[0]["tokens"]

    async def main(streams):
        steps = (x.step(tokens + 9999 * (i == 2)) for i, x in enumerate(streams))
        return await asyncio.gather(*steps, return_exceptions=True)

    with Replicas(TAGGER, 1, capacity=5) as replicas:
        streams = [replicas.open(id) for id in range(5)]
        assert [type(x) for x in asyncio.run(main(streams))] == [dict, dict, ValueError, dict, dict]
        with pytest.raises(TypeError, match="tokens: expected an array of int64"):
            streams[0].step_blocking(tokens / 2)
        with pytest.raises(nestrnn.StreamExistsError, match="stream 1"):
            replicas.open(1)
        with pytest.raises(nestrnn.OverloadedError, match="5 streams"):
            replicas.open()
        with pytest.raises(nestrnn.BadFileError, match="model"):
            replicas.import_state(nestrnn.Streams(model).open().export_state())
        for name, text in (0, "last replica"), (4, "no replica 4"):
            with pytest.raises(ValueError, match=text):
                replicas.drain(name)


def test_a_chunk_that_kills_replicas_is_given_up(model, network):
    x = frames(2)
    with Replicas(LSTM) as replicas, replicas.open() as stream:
        stream.step_blocking(x[0])
        network.fault = die
        with pytest.raises(ConnectionError, match="3 replicas were lost.*it died"):
            stream.step_blocking(x[1])
        network.fault = None
        assert np.array_equal(stream.step_blocking(x[1]), alone(model, x)[1])


def test_a_chunk_that_kills_replicas_takes_no_other_with_it(network):
    async def main(streams):
        return await asyncio.gather(*(x.step(frames()) for x in streams), return_exceptions=True)

    network.fault = lambda host, x: die(host, x) if 13 in x.sequence_numbers else host.deliver(x)
    with Replicas(LSTM) as replicas:
        answers = asyncio.run(main([replicas.open(id) for id in range(100)]))
    assert [id for id, x in enumerate(answers) if isinstance(x, Exception)] == [13]


def test_a_later_replica_starts_from_the_state_that_was_given(model):
    x = frames(2)
    state = nestrnn.Session(model).run(x[:1, None]).state
    with Replicas(LSTM, 1, initial_state=state) as replicas:
        state[0].h[:] = 9
        replicas.add()
        replicas.drain(0)
        assert np.array_equal(replicas.open().step_blocking(x[1]), alone(model, x)[1])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_is_told_that_they_are_not_its_own():
    with Replicas(LSTM, 1) as replicas, replicas.open() as stream:
        if (child := os.fork()) == 0:
            signal.alarm(20)
            try:
                stream.step_blocking(frames())
            except nestrnn.StreamNotFoundError as error:
                os._exit(0 if "parent process" in str(error) else 1)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0


def test_a_stream_outlives_a_time_with_no_replica(model, network):
    x = frames(2)
    with Replicas(LSTM, 1, start_timeout=0.2) as replicas, replicas.open() as stream:
        stream.step_blocking(x[0])
        network.fault, network.can_start = die, False
        with pytest.raises(ConnectionError, match="no replica has started.*no room"):
            stream.step_blocking(x[1])
        network.fault, network.can_start = None, True
        eventually(replicas.replicas)
        assert np.array_equal(stream.step_blocking(x[1]), alone(model, x)[1])


def test_calls_keep_their_order_around_a_batch_in_flight(model, network):
    x, gate = frames(3), threading.Event()
    network.fault = lambda host, batch: gate.wait() and host.deliver(batch)

    async def main(replicas):
        stream = replicas.open(1)
        tasks = [asyncio.create_task(stream.step(frame)) for frame in x]
        await asyncio.sleep(0.05)
        tasks[0].cancel()
        stream.close()
        threading.Timer(0.05, gate.set).start()
        again = replicas.open(1)  # which waits for the first to close
        assert np.array_equal(await asyncio.gather(*tasks[1:]), alone(model, x)[1:])
        assert np.array_equal(await again.step(x[0]), alone(model, x)[0])

        gate.clear()
        waiting = asyncio.create_task(again.step(x[0]))
        await asyncio.sleep(0.05)
        replicas.close()
        gate.set()
        for call in waiting, again.step(x[0]):
            with pytest.raises(nestrnn.StreamNotFoundError, match="replicas were closed"):
                await call

    asyncio.run(main(Replicas(LSTM, 1)))
