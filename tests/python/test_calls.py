"""Kernels on NumPy arrays and other DLPack producers."""

import gc
import pickle
import sys
import weakref

import ml_dtypes
import numpy as np
import pytest
from support import MATMUL, axpy, doubled, integers, refused

import loopwright as lw
from loopwright import T


@pytest.fixture(scope="module")
def kernel():
    return lw.compile(axpy, "cpu")


@pytest.fixture(scope="module")
def transposed():
    f = lw.FunctionBuilder("transposed")
    f.result(f.transpose("V", f.input("X", "float32", (f.size("m"), f.size("n")))))
    return lw.compile(f.build(), "cpu")


@pytest.mark.parametrize("target", ["cpu", "interp"])
def test_a_call_writes_in_place(target):
    a, b, c = integers(5, 7), integers(7, 3), np.empty((5, 3), np.float32)
    assert lw.compile(lw.parse(MATMUL), target=target, schedule="auto", threads=1)(a, b, c) is None
    np.testing.assert_array_equal(c, a @ b)


@pytest.mark.parametrize("a", [2, 2.0, np.float16(2), np.int64(2), np.array(2.0)], ids=repr)
def test_arguments_go_by_position_or_name(kernel, a):
    x, y = integers(4), np.zeros(4, np.float32)
    kernel(x, a=a, Y=y, threads=1)
    kernel.__call__(x, y, a=a)
    np.testing.assert_array_equal(y, 4 * x)


class Producer:
    def __init__(self, give):
        self.give = give

    def __dlpack__(self, **options):
        return self.give(**options)


def read_only(array):
    array.flags.writeable = False
    return array


WRONG = {
    "list": ([1.0] * 4, "not list"),
    "none": (None, "DLPack"),
    "number": (3, "not int"),
    "class": (np.ndarray, "DLPack"),
    "dtype": (np.zeros(4), "float64"),
    "complex": (np.zeros(4, np.complex64), "complex"),
    "objects": (np.zeros(4, object), "object"),
    "big-endian": (np.zeros(4, ">f4"), ">f4"),
    "bfloat16": (np.zeros(4, ml_dtypes.bfloat16), "bfloat16"),
    "int4": (np.zeros(4, ml_dtypes.int4), "pack"),
    "rank": (np.zeros((4, 1), np.float32), "rank"),
    "huge rank": (np.zeros((1,) * 40, np.float32), "rank"),
    "shape": (np.zeros(5, np.float32), "shape"),
    "stride": (np.zeros(8, np.float32)[::2], "strides"),
    "reversed": (np.zeros(4, np.float32)[::-1], "strides"),
    "field": (np.zeros(4, "f4,u1")["f0"], "stride"),
    "misaligned": (np.zeros(17, np.uint8)[1:].view(np.float32), "misaligned"),
    "read-only": (read_only(np.zeros(4, np.float32)), "read-only"),
    "no capsule": (Producer(lambda **_: 7), "no DLPack capsule"),
    "raises": (Producer(lambda **_: 1 / 0), "division by zero"),
}


@pytest.mark.parametrize("case", WRONG)
def test_a_wrong_array_is_refused_by_name(kernel, case):
    with refused('argument "Y" of axpy', WRONG[case][1]) as caught:
        kernel(integers(4), WRONG[case][0], 1)
    assert caught.value.code == "invalid_argument"


def test_other_wrong_calls_are_refused(kernel):
    x, y = integers(4), integers(4)
    for wrong in ("2", None, 1j, x, [2]):
        with refused('"a"', "must be a number"):
            kernel(x, y, wrong)
    for arguments, named, text in [
        ((x, x, 1), {}, "overlaps"),
        ((x, y), {}, '"a" of axpy is missing'),
        ((x, y, 1, 2), {}, "takes 3 arguments (X, Y, a), not 4"),
        ((x, y, 1), {"X": x}, "given twice"),
        ((x, y, 1), {"b": 1}, 'no parameter "b"'),
        ((x, y, 1), {"threads": -1}, "threads"),
        ((x, y, 1), {"stream": "main"}, "stream"),
    ]:
        with refused(text):
            kernel(*arguments, **named)
    assert gc.is_tracked(kernel)  # So Python clears the memory of a new one.
    with pytest.raises(TypeError), pytest.warns(RuntimeWarning, match="uninitialized"):
        lw.Kernel.__new__(lw.Kernel)()


def test_each_view_of_one_address_is_checked_anew(kernel):
    y = np.zeros(8, np.float32)
    for wrong in (y[::2], y[:3], y[:4].view(np.int32), y[:4, None], read_only(y[:4])):
        kernel(integers(4), y[:4], 1)
        with refused('argument "Y"'):
            kernel(integers(4), wrong, 1)
    np.testing.assert_array_equal(y[:4], 5 * integers(4))


def test_an_integer_must_fit_its_parameter():
    @T.prim_func
    def put(Y: T.Buffer((1,), "uint64"), k: T.uint64):
        Y[0] = k

    kernel, y = lw.compile(put, "interp"), np.zeros(1, np.uint64)
    kernel(y, 2**64 - 1)
    assert y[0] == 2**64 - 1
    for wrong in (-1, 2**64, 10**400, 0.5):
        with refused('"k"', "cannot hold"):
            kernel(y, wrong)


def test_read_only_and_mapped_arrays_are_not_copied(transposed, tmp_path):
    np.save(tmp_path / "x.npy", integers(3, 4))
    for x in (read_only(integers(3, 4)), np.load(tmp_path / "x.npy", mmap_mode="r")):
        view = transposed(x)
        assert np.shares_memory(view, x) and not view.flags.writeable
        np.testing.assert_array_equal(view, x.T)


def test_a_mapped_file_can_be_written(kernel, tmp_path):
    y = np.memmap(tmp_path / "y", np.float32, "w+", shape=4)
    kernel(integers(4), y, 1)
    y.flush()
    np.testing.assert_array_equal(np.fromfile(tmp_path / "y", np.float32), integers(4))


def test_declared_strides_take_any_view():
    f = lw.FunctionBuilder("gather")
    x = f.input("X", np.float32, (f.size("m"), f.size("n")), strides=(f.size("s"), f.size("t")))
    f.result(f.copy("Y", x))
    kernel, a = lw.compile(f.build(), "cpu"), integers(6, 8)
    for view in (a.T, a[::2, 1::3], np.broadcast_to(a[0], (3, 8))):
        np.testing.assert_array_equal(kernel(view), view)


def test_a_result_keeps_alive_just_what_it_needs(transposed):
    x = integers(3, 4)
    argument, view = weakref.ref(x), transposed(x)
    del x
    assert argument() is not None
    del view
    assert argument() is None
    result = lw.compile(doubled(), "cpu")(integers(3, 4))
    gc.collect()
    np.testing.assert_array_equal(result, 2 * integers(3, 4))


def test_calls_leak_no_references(kernel):
    x, y = integers(4), integers(4)
    before = sys.getrefcount(x), sys.getrefcount(y)
    kernel(x, y, 1)
    with refused():
        kernel(x, y, "1")
    assert (sys.getrefcount(x), sys.getrefcount(y)) == before


def test_empty_arrays_and_scalars_are_arrays():
    kernel = lw.compile(doubled(), "cpu")
    assert [kernel(integers(*shape)).shape for shape in [(0, 3), (3, 0)]] == [(0, 3), (3, 0)]
    f = lw.FunctionBuilder("ends")
    x = f.input("X", "float32", (n := f.size("n"),))
    k = lw.reduce_axis("k", n)
    f.result(f.compute("total", (), lambda: lw.sum(x[k], k)))
    f.result(f.compute("most", (), lambda: lw.reduce_max(x[k], k)))
    assert lw.compile(f.build(), "cpu")(integers(0)) == (0, -np.inf)


def test_bfloat16_goes_through_ml_dtypes():
    x = integers(3, 4, dtype=ml_dtypes.bfloat16)
    y = lw.compile(doubled(ml_dtypes.bfloat16), "cpu")(x)
    assert y.dtype == x.dtype and (y == x * 2).all()


def test_packed_types_are_views_of_bytes():
    f = lw.FunctionBuilder("unpack")
    x = f.input("X", "int4", (4,))
    f.result(f.compute("Y", (4,), lambda i: x[i].astype("int8")))
    y = lw.compile(f.build(), "cpu")(lw.Tensor(np.array([0x21, 0xF3], np.uint8)).view("int4"))
    assert isinstance(y, lw.Tensor) and y.numpy().tolist() == [1, 2, 3, -1]


def test_a_producer_from_before_version_1_is_taken(transposed):
    x = integers(3, 4)
    view = transposed(Producer(lambda: x.__dlpack__()))
    assert np.shares_memory(np.from_dlpack(view), x)


def test_a_tensor_speaks_dlpack():
    x = read_only(integers(3, 4))
    tensor = lw.Tensor(x)
    assert (tensor.shape, tensor.dtype, tensor.read_only) == ((3, 4), "float32", True)
    assert np.shares_memory(np.asarray(tensor), x)
    assert not np.shares_memory(np.from_dlpack(tensor, copy=True), x)
    with pytest.raises(BufferError):
        tensor.__dlpack__()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(tensor)), x)


@T.prim_func
def mapped(X: T.Buffer((4,), "float32")):
    for i in T.parallel(4):
        X[i] = T.call_extern("float32", "twice", X[i])


def test_extern_functions_are_c_or_python():
    source = {"twice.c": "float twice(float x) { return 2 * x; }"}
    for options in ({"link": source}, {"externs": {"twice": lambda x: 2 * x}}):
        x = integers(4)
        lw.compile(mapped, "cpu", threads=2, **options)(x)
        np.testing.assert_array_equal(x, 2 * integers(4))
    with pytest.raises(ZeroDivisionError):
        lw.compile(mapped, "cpu", externs={"twice": lambda x: x / 0})(x)


def test_an_index_out_of_bounds_is_an_error_at_its_line():
    @T.prim_func
    def take(X: T.Buffer((4,), "float32"), J: T.Buffer((1,), "int32"), Y: T.Buffer((1,))):
        Y[0] = X[J[0]]

    line = sys._getframe().f_lineno - 2
    with refused("out of bounds", f"{__file__}:{line}"):
        lw.compile(take, "cpu")(integers(4), np.array([4], np.int32), integers(1))
