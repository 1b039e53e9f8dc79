"""CUDA kernels, device tensors and streams, on the simulator."""

import numpy as np
import pytest
from support import axpy, doubled, finish, integers, refused, start_script

import loopwright as lw

try:
    kernel = lw.compile(axpy, "sim", schedule="auto")
except lw.Error as error:
    if error.code != "compile" or "NVRTC" not in str(error):
        raise
    pytest.skip("there is no CUDA Toolkit", allow_module_level=True)


def test_the_simulator_counts():
    kernel.simulator.reset_counters()
    x, y = integers(256), np.zeros(256, np.float32)
    kernel(x, y, 3)
    np.testing.assert_array_equal(y, 3 * x)
    (profile,) = kernel.simulator.profiles()
    assert profile.launches == 1 and profile.total.global_loads.bytes_used == 2 * 256 * 4
    assert profile.kernel in str(profile)


def test_device_tensors_stay_on_the_device():
    twice = lw.compile(doubled(), "sim", simulator=kernel.simulator)
    result = twice(twice(kernel.device.upload(integers(3, 4))))
    assert result.__dlpack_device__() == (2, 0)
    np.testing.assert_array_equal(result.numpy(), 4 * integers(3, 4))


def test_a_cpu_kernel_refuses_a_device_tensor():
    with refused('argument "X"', "wrong device", "cuda:0"):
        lw.compile(axpy, "interp")(kernel.device.upload(integers(4)), integers(4), 1)


class Foreign:
    """Another library's array on the GPU, which notes the stream that it is asked to order."""

    def __init__(self, array, current=None):
        self.tensor = kernel.device.upload(array)
        self.__cuda_array_interface__ = {"stream": current}

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()

    def __dlpack__(self, *, stream, max_version):
        self.asked = stream
        return self.tensor.__dlpack__(max_version=max_version)


def test_work_goes_on_the_callers_stream():
    x, y = Foreign(integers(4)), Foreign(np.zeros(4, np.float32))
    kernel(x, y, 2)
    assert x.asked == y.asked == 1
    np.testing.assert_array_equal(y.tensor.numpy(), 2 * integers(4))
    # The simulator never made these streams, so its complaint shows which one the launch was on.
    with refused("stream"):
        kernel(x, y, 2, stream=0x7000)
    assert x.asked == y.asked == 0x7000
    with refused("stream"):
        kernel(x, Foreign(integers(4), current=0x9000), 2)
    assert x.asked == 0x9000


def test_ctrl_c_interrupts_the_simulator(tmp_path):
    script = """
        import signal
        @T.prim_func
        def churn(A: T.Buffer((1,), "float32"), n: T.int64):
            for i in T.thread_binding(1, thread="threadIdx.x"):
                for k in range(n):
                    A[i] = A[i] * 0.5 + 1
        kernel = lw.compile(churn, "sim", simulator=lw.Simulator(step_budget=2**63))
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with pytest.raises(KeyboardInterrupt):
            kernel(np.zeros(1, np.float32), 2**60)
        kernel(a := np.zeros(1, np.float32), 1)
        assert a[0] == 1
    """
    finish(start_script(tmp_path, script))
