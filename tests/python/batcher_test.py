"""Batching across tasks and threads."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import CELL, MOVING_SUM, alone, frames

import nestrnn


async def call(batcher, sequence):
    with batcher.open() as stream:
        return np.stack([await stream.step(frame) for frame in sequence])


async def call_all(batcher, sequences):
    return await asyncio.gather(*(call(batcher, sequence) for sequence in sequences))


def test_tasks_share_batches_with_no_threads_of_their_own(model):
    batcher, sequences = nestrnn.Batcher(model, max_wait=0.005), frames(200, 10)
    threads = threading.active_count()
    for got, sequence in zip(asyncio.run(call_all(batcher, sequences)), sequences, strict=True):
        assert np.array_equal(got, alone(model, sequence))
    counters = batcher.counters()
    assert counters.succeeded == 2000 and counters.batches < 500
    assert len(batcher.streams) == 0 and threading.active_count() == threads


def test_threads_and_several_loops_share_one_batcher(model):
    batcher, sequences = nestrnn.Batcher(model), frames(6, 50)

    def serve(i):
        if i % 2:
            return asyncio.run(call(batcher, sequences[i]))
        with batcher.open() as stream:
            first = stream.step_blocking(sequences[i, 0])[None]
            middle = stream.run_blocking(sequences[i, 1:9])
            return np.concatenate([first, middle, stream.finish_blocking(sequences[i, 9:])])

    with ThreadPoolExecutor(6) as pool:
        for i, got in enumerate(pool.map(serve, range(6))):
            assert np.array_equal(got, alone(model, sequences[i]))


def test_frames_run_in_the_order_in_which_they_start_and_are_copied(model):
    async def main(x):
        stream, buffer, tasks = nestrnn.Batcher(model, max_wait=0.01).open(), x[0].copy(), []
        for frame in x:
            buffer[:] = frame
            tasks.append(asyncio.create_task(stream.step(buffer)))
            await asyncio.sleep(0)
        return np.stack(await asyncio.gather(*tasks))

    assert np.array_equal(asyncio.run(main(frames(20))), alone(model, frames(20)))


def test_a_graph_gives_a_dict_and_finish_flushes():
    async def main():
        stream = nestrnn.Batcher(nestrnn.Model(MOVING_SUM, carry_state=True)).open()
        first = await stream.run({"x": np.float32([1, 2, 4]).reshape(3, 1, 1, 1)})
        last = await stream.finish(np.float32([8]).reshape(1, 1, 1, 1))
        with pytest.raises(nestrnn.StreamNotFoundError):
            await stream.step(np.zeros((1, 1, 1), np.float32))
        return first["y"].ravel().tolist(), last["y"].ravel().tolist()

    assert asyncio.run(main()) == ([0, 0, 7], [15, 15, 14])


def test_a_cancelled_task_drops_its_answer_and_leaks_no_stream(model):
    batcher, x = nestrnn.Batcher(model, max_wait=0.05), frames(2)

    async def main():
        kept = batcher.open()
        tasks = [asyncio.create_task(call(batcher, x)) for _ in range(20)]
        tasks.append(asyncio.create_task(kept.step(x[0])))
        await asyncio.sleep(0)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        return await kept.step(x[1]), batcher.streams.ids() == [kept.id]

    output, is_only_stream = asyncio.run(main())
    assert np.array_equal(output, alone(model, x)[1]) and is_only_stream


def test_an_export_waits_for_the_streams_chunks(model):
    x = frames(2)

    async def main():
        stream = nestrnn.Batcher(model, max_wait=0.05).open()
        task = asyncio.create_task(stream.step(x[0]))
        await asyncio.sleep(0)
        (moved,) = nestrnn.Batcher(model).import_state(stream.export_and_close())
        return np.stack([await task, await moved.step(x[1])])

    assert np.array_equal(asyncio.run(main()), alone(model, x))


def test_a_bad_frame_fails_alone(model):
    async def main():
        stream = nestrnn.Batcher(model).open()
        with pytest.raises(ValueError, match=r"input: expected the shape \[14\], got \[13\]"):
            await stream.step(np.zeros(13, np.float32))
        return await stream.step(frames(1)[0])

    assert np.array_equal(asyncio.run(main()), alone(model, frames(1))[0])
    graph = nestrnn.Batcher(nestrnn.Model(CELL, auto_state=True)).open()
    with pytest.raises(ValueError, match=r"x: expected the shape \[\w+, 7\], got \[7\]"):
        graph.step_blocking(np.zeros(7, np.float32))


def test_a_full_queue_refuses(model):
    async def main():
        stream = nestrnn.Batcher(model, max_queue=2).open()
        calls = [stream.run(frames(100_000)) for _ in range(8)]
        return {type(x) for x in await asyncio.gather(*calls, return_exceptions=True)}

    assert asyncio.run(main()) == {np.ndarray, nestrnn.OverloadedError}


def test_a_later_frame_does_not_overtake_a_reset(model):
    x = frames(2)

    async def main(stream):
        first = asyncio.create_task(stream.step(x[0]))
        await asyncio.sleep(0)
        reset = asyncio.create_task(asyncio.to_thread(stream.reset))
        await asyncio.sleep(0.2)
        return (await asyncio.gather(first, reset, stream.step(x[1])))[2]

    got = asyncio.run(main(nestrnn.Batcher(model, max_wait=0.4).open()))
    assert np.array_equal(got, alone(model, x[1:])[0])


def test_an_imported_stream_gets_no_chunk_of_an_earlier_handle(model):
    x, batcher = frames(1), nestrnn.Batcher(model, max_wait=0.1)

    async def step_and_import(old, state):
        step = asyncio.create_task(old.step(x[0]))
        await asyncio.sleep(0)
        old.close()
        (new,) = batcher.import_state(state)
        (answer,) = await asyncio.gather(step, return_exceptions=True)
        with new:
            assert np.array_equal(await new.step(x[0]), alone(model, x)[0])
        return answer

    for expires, kind in (True, nestrnn.StreamNotFoundError), (False, np.ndarray):
        old = batcher.open(1)
        state = bytearray(old.export_state())
        if expires:
            batcher.streams.expire(0)
        assert isinstance(asyncio.run(step_and_import(old, state)), kind)


def test_options_that_are_no_integers_are_named(model):
    with pytest.raises(TypeError, match="capacity: expected an integer, got float"):
        nestrnn.Streams(model, capacity=1e5)
    with pytest.raises(TypeError, match="max_batch"):
        nestrnn.Batcher(model, max_batch=None)
    with pytest.raises(TypeError):
        nestrnn.Streams(model).expire(None)
