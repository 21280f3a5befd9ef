"""Ctrl-C, forks and exits with chunks in flight, each in an interpreter of its own."""

import numpy as np
import pytest
from support import run_script


def test_ctrl_c_interrupts_a_blocking_step_and_leaks_no_stream():
    code = """
        batcher = nestrnn.Batcher(model, max_wait=3600, max_batch=2)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            with batcher.open() as stream:
                stream.step_blocking(frame)
        except KeyboardInterrupt:
            batcher.open().step_blocking(frame)  # which fills the batch
            print(len(batcher.streams))
    """
    assert run_script(code) == "0"


def test_ctrl_c_ends_an_event_loop():
    code = """
        batcher = nestrnn.Batcher(model, max_wait=3600)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            asyncio.run(batcher.open().step(frame))
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_script(code) == "interrupted"


def test_both_sides_of_a_fork_go_on_while_other_threads_are_busy():
    code = """
        batcher, session = nestrnn.Batcher(model), nestrnn.Session(model, threads=2)
        large = np.ones((40, 64, 14), np.float32)
        expected = session.run(large).outputs

        def keep_busy(work):
            while True:
                work()

        for work in lambda: batcher.open().step_blocking(frame), lambda: session.run(large):
            threading.Thread(target=keep_busy, args=(work,), daemon=True).start()
        stream = batcher.open()
        for step in range(20):
            child = os.fork()
            is_right = np.array_equal(asyncio.run(stream.step(frame)), expected[step, 0])
            is_right &= np.array_equal(session.run(large).outputs, expected)
            if child == 0:
                sys.exit(0 if is_right else 1)
            assert is_right and os.waitpid(child, 0)[1] == 0
        print("done")
    """
    assert run_script(code) == "done"


@pytest.mark.parametrize("max_wait", ["0", "3600"])
def test_the_interpreter_exits_with_chunks_in_flight(max_wait):
    code = """
        batcher = nestrnn.Batcher(model, max_wait=float(sys.argv[1]), max_batch=1000)

        def blocking():
            stream = batcher.open()
            while True:
                stream.step_blocking(frame.astype(np.float64))

        async def caller():
            stream = batcher.open()
            while True:
                await stream.step(frame)

        async def callers():
            await asyncio.gather(*(caller() for _ in range(50)))

        for target in blocking, blocking, lambda: asyncio.run(callers()):
            threading.Thread(target=target, daemon=True).start()
        time.sleep(0.05)
        print("leaving")
    """
    for _ in range(5):
        assert run_script(code, max_wait) == "leaving"


def test_dropped_batchers_and_closed_loops_leave_no_thread_or_descriptor():
    code = """
        def held():
            return [len(os.listdir(f"/proc/self/{kind}")) for kind in ("task", "fd")]

        asyncio.run(nestrnn.Batcher(model).open().step(frame))
        before = held()
        for _ in range(50):
            asyncio.run(nestrnn.Batcher(model).open().step(frame))
        time.sleep(0.1)  # a thread that was joined is listed for a moment longer
        print(all(now <= then for now, then in zip(held(), before)))
    """
    assert run_script(code) == "True"


@pytest.mark.parametrize("precision, size", [("float32", 4), ("float16", 2), ("int8", 1)])
def test_a_loaded_model_holds_its_weights_once(tmp_path, precision, size):
    weight = np.random.default_rng(0).standard_normal((4096, 1024)).astype(np.float32)
    np.savez(tmp_path / "wide.npz", weight_ih_l0=weight, weight_hh_l0=-weight)
    code = """
        # Without the pages of files, since the first load reads in the library's code.
        status = lambda: open("/proc/self/status").read()
        resident = lambda: 1024 * int(status().split("RssAnon:")[1].split()[0])
        before, wide = resident(), nestrnn.Model(sys.argv[1], precision=sys.argv[2])
        print(resident() - before)
    """
    grown = int(run_script(code, tmp_path / "wide.npz", precision))
    assert 0.9 < grown / (2 * weight.size * size) < 1.15
