"""Threads, fork, signals and exit. What could take an interpreter down gets one of its own."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import MATMUL, doubled, finish, integers, start_script

import loopwright as lw
from loopwright import T

# With a large `n`, it would run for years.
CHURN = """
@T.prim_func
def churn(A: T.Buffer((2,), "float64"), n: T.int64):
    for i in T.parallel(2):
        for k in range(n):
            A[i] = A[i] * 0.5 + 1
"""


def test_a_call_releases_the_gil():
    @T.prim_func
    def wait(Flags: T.Buffer((2,), "int32")):
        T.call_extern("void", "meet", Flags.data)

    source = """void meet(int* given) {
      volatile int* flags = given;
      flags[0] = 1;
      for (long spins = 0; !flags[1] && spins < 30000000000; ++spins) continue;
      flags[0] = 2;
    }"""
    kernel, flags = lw.compile(wait, "cpu", link={"meet.c": source}), np.zeros(2, np.int32)
    thread = threading.Thread(target=kernel, args=[flags])
    thread.start()
    while (seen := flags[0]) == 0:
        continue
    flags[1] = 1
    thread.join()
    assert seen == 1


def test_threads_share_functions_and_kernels():
    function = lw.parse(MATMUL)
    shared = lw.compile(doubled(), "cpu", schedule="auto", threads=2)

    def work(seed):
        a, c = integers(9, 9, seed=seed), np.empty((9, 9), np.float32)
        lw.compile(function, "interp", schedule="auto")(a, a, c)
        return (c == a @ a).all() and all((shared(a) == 2 * a).all() for _ in range(200))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))


def test_threads_that_share_a_schedule_are_refused_or_take_turns():
    sch = lw.Schedule(lw.parse(MATMUL))

    def work(_):
        try:
            return len(sch.get_loops("C")) == 3
        except lw.Error as error:
            assert "copy()" in error.help
            return False

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(work, range(400))) == len(sch.trace)


def test_kernels_run_in_a_forked_child(tmp_path):
    script = """
        import os, signal, threading
        sch = lw.Schedule(doubled())
        sch.parallel(sch.get_loops("Y")[0])
        kernel, x = lw.compile(sch, "cpu", threads=3), integers(64, 64)
        def call():
            while True:
                kernel(x)
        threading.Thread(target=call, daemon=True).start()
        for _ in range(20):
            kernel(x)
            if (child := os.fork()) == 0:
                signal.alarm(60)
                is_right = (kernel(x) == 2 * x).all()
                os._exit(0 if is_right and len(os.listdir("/proc/self/task")) >= 3 else 1)
            assert os.waitpid(child, 0)[1] == 0
    """
    finish(start_script(tmp_path, script))


def test_python_exits_while_daemon_threads_call(tmp_path):
    script = """
        import threading, time
        kernel, x = lw.compile(doubled(), "cpu"), integers(8, 8)
        sys.setswitchinterval(1e-6)
        def call():
            while True:
                kernel(x)
        for _ in range(8):
            threading.Thread(target=call, daemon=True).start()
        time.sleep(0.05)
    """
    finish(start_script(tmp_path, script))


@pytest.mark.parametrize(
    "work",
    [
        "serial(a, 2**60)",
        "serial.time(a, 2**60)",
        "lw.compile(churn, 'cpu', threads=2)(a, 2**60)",
        "lw.compile(churn, 'interp')(a, 2**60)",
        "os.environ['LOOPWRIGHT_CC'] = os.path.abspath('slow'); lw.compile(axpy, 'cpu')",
        "lw.tune(churn, 'cpu', [a, 2**60], progress=False)",
    ],
    ids=["serial", "timing", "parallel", "interpreter", "compiler", "tune"],
)
def test_ctrl_c_interrupts_long_work(tmp_path, work):
    (tmp_path / "slow").write_text("#!/bin/sh\nexec sleep 1000\n")
    (tmp_path / "slow").chmod(0o755)
    script = f"""
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        churn, a = lw.parse({CHURN!r}), np.zeros(2)
        serial = lw.compile(churn, "cpu", threads=1)
        threading.Timer(1, os.kill, [os.getpid(), {signal.SIGINT:d}]).start()
        try:
            {work}
        except KeyboardInterrupt:
            serial(a := np.zeros(2), 1)
            print(a)
        with pytest.raises(ChildProcessError):
            os.wait()
    """
    assert finish(start_script(tmp_path, script)) == "[1. 1.]\n"


def test_a_handler_that_does_not_raise_lets_the_work_go_on(tmp_path):
    script = f"""
        import signal
        kernel, ticks = lw.compile(lw.parse({CHURN!r}), "cpu", threads=1), []
        def tick(*_):
            kernel(inner := np.zeros(2), 1)
            ticks.append(inner[0])
            if len(ticks) == 3:
                raise TimeoutError
            signal.setitimer(signal.ITIMER_REAL, 0.01)
        signal.signal(signal.SIGALRM, tick)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        with pytest.raises(TimeoutError):
            kernel(np.zeros(2), 2**60)
        assert ticks == [1, 1, 1]
    """
    finish(start_script(tmp_path, script))


def test_tune_does_not_fork_its_caller_and_keeps_the_best_on_ctrl_c(tmp_path):
    script = """
        import ctypes
        forks = []
        note = ctypes.CFUNCTYPE(None)(lambda: forks.append(1))
        getattr(ctypes.CDLL(None), "__register_atfork")(note, None, None, None)
        def interrupt(best):
            raise KeyboardInterrupt
        with pytest.raises(KeyboardInterrupt) as caught:
            lw.tune(doubled(), "cpu", sizes={"m": 8, "n": 8}, progress=interrupt)
        assert caught.value.best.tried == 1 and forks == []
    """
    finish(start_script(tmp_path, script))
