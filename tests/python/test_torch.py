"""PyTorch's tensors, and kernels as its operators."""

import gc

import pytest
from support import MATMUL, axpy, doubled, refused

import loopwright as lw
from loopwright import T

torch = pytest.importorskip("torch")


def whole(*shape):
    return torch.randint(-4, 5, shape, generator=torch.Generator().manual_seed(0)).float()


@pytest.fixture(scope="module")
def matmul():
    kernel = lw.compile(lw.parse(MATMUL), "cpu", schedule="auto")
    return lw.torch_op("tests::matmul", kernel, returns="C")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.int64])
def test_tensors_go_in_and_come_out(dtype):
    kernel = lw.compile(doubled(dtype), "cpu")
    for x in (whole(5, 4).to(dtype)[2:], whole(0, 4).to(dtype)):
        y = kernel(x)
        assert y.dtype == dtype and torch.equal(y, 2 * x)


def test_nothing_is_copied():
    f = lw.FunctionBuilder("transposed")
    f.result(f.transpose("V", f.input("X", "float32", (3, 4))))
    x = torch.nn.Parameter(whole(3, 4))
    view = lw.compile(f.build(), "cpu")(x)
    assert view.data_ptr() == x.data_ptr() == lw.Constant.over("W", x).data.numpy().ctypes.data
    del x
    gc.collect()
    assert torch.equal(view, whole(3, 4).T)


def test_a_wrong_tensor_is_refused_by_name():
    kernel = lw.compile(axpy, "cpu")
    with torch._subclasses.FakeTensorMode():
        fake = torch.empty(8)[4:]
    negated = torch.ones(1, dtype=torch.complex64).conj().imag
    for wrong in (
        whole(8)[::2],
        whole(1).expand(4),
        whole(4).double(),
        whole(4).to(torch.complex64),
        whole(4).to_sparse(),
        torch.empty(4, device="meta"),
        fake,
        negated,
    ):
        with refused('argument "X" of axpy'):
            kernel(wrong, whole(len(wrong)), 1)


def test_an_operator_that_writes_its_argument():
    op = lw.torch_op("tests::axpy", lw.compile(axpy, "cpu"))
    torch.library.opcheck(op, (whole(4), whole(4), 2.0))

    @torch.compile(fullgraph=True, backend="aot_eager")
    def model(x, y):
        torch.ops.tests.axpy(x + 1, y[::2], 3.0)
        return y * 2

    y = torch.zeros(8)
    assert torch.equal(model(whole(4), y)[::2], 6 * (whole(4) + 1))
    assert torch.equal(y[::2], 3 * (whole(4) + 1))


def test_an_operator_runs_under_inductor_with_symbolic_sizes(matmul):
    model = torch.compile(lambda a, b: matmul(a.T, b).relu() + 1, fullgraph=True, dynamic=True)
    for m, stance in ((5, "default"), (9, "fail_on_recompile")):
        a, b = whole(7, m), whole(7, 3)
        with torch.compiler.set_stance(stance):
            assert torch.equal(model(a, b), (a.T @ b).relu() + 1)


def test_an_operators_results_are_its_own():
    @T.prim_func
    def parts(x: T.handle):
        n = T.int64()
        X = T.match_buffer(x, (2 * n + 1,), "float32")
        Y = T.alloc_buffer((n,), "float32")
        Head = T.match_buffer(X[0:n], (n,))
        for i in range(n):
            Y[i] = X[2 * i]
        return Y, Head

    op, x = lw.torch_op("tests::parts", lw.compile(parts, "cpu")), whole(7)
    torch.library.opcheck(op, (x,))
    assert [part.tolist() for part in op(x)] == [x[:6:2].tolist(), x[:3].tolist()]


def test_an_operator_refuses_by_name(matmul):
    with refused('argument "B"', "shape"):
        matmul(whole(2, 3), whole(4, 5))
    with refused('"X"'):
        lw.torch_op("tests::wrong", lw.compile(axpy, "interp"), returns="X")
