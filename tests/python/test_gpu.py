"""What only a real GPU can show."""

import pytest
from support import axpy, doubled

import loopwright as lw

if not lw.CudaDevice.available():
    pytest.skip("there is no GPU", allow_module_level=True)
torch = pytest.importorskip("torch")


def test_a_call_is_ordered_on_the_current_stream():
    kernel = lw.compile(axpy, "cuda", schedule="auto")
    with torch.cuda.stream(torch.cuda.Stream()):
        x, y = torch.zeros(1024, device="cuda"), torch.zeros(1024, device="cuda")
        kernel(x, y, 1)  # The first call with tensors on the device compiles.
        torch.cuda._sleep(100_000_000)
        x += 1
        kernel(x, y, 2)
        assert y.sum().item() == 2048


def test_tune_works_after_cuda_is_in_use():
    torch.zeros(1, device="cuda")
    assert (
        lw.tune(doubled(), "cuda", sizes={"m": 64, "n": 64}, budget=2, progress=False).failed == 0
    )
