"""The ways to write a program."""

import gc
import math
import pickle
import sys
import types
from typing import TypeVar

import numpy as np
import pytest
from support import MATMUL, axpy, doubled, integers, refused

import loopwright as lw
from loopwright import I, T

WIDTH = 3


def here():
    return sys._getframe(1).f_lineno


def run(program, *arguments):
    return lw.compile(program, "interp")(*arguments)


def test_text_json_and_files_read_back(tmp_path):
    function = lw.parse(MATMUL)
    assert [param.name for param in function.params] == ["A", "B", "C"]
    assert function.specialize(m=2, n=3, k=4).params[0].shape == (2, 4)
    copies = [lw.parse(str(function)), lw.parse(function.to_json())]
    for name in ("f.py", "f.json"):
        function.save(tmp_path / name)
        copies.append(lw.load(tmp_path / name))
    for copy in [*copies, pickle.loads(pickle.dumps(function))]:
        assert copy.difference(function) is None
    assert function.difference(axpy)


def test_an_error_has_its_parts():
    with refused("mine.py:3:", "Z is not defined") as caught:
        lw.parse("@T.prim_func\ndef f(A: T.Buffer((1,))):\n    A[0] = Z\n", "mine.py")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.code, error.location) == ("invalid_program", ("mine.py", 3, 12))
    with refused("missing.py"):
        lw.load("missing.py")
    with refused("parse()"):
        lw.compile(MATMUL)


def test_a_decorated_function_closes_over_python():
    def make(rows, dtype, config, factor):
        shape = (rows, WIDTH)

        @lw.T.prim_func(s_tir=True)
        def scale(
            X: T.Buffer((rows, WIDTH), dtype),
            Y: T.Buffer(shape, np.float64),
        ) -> None:
            """A docstring."""
            for i, j in lw.T.grid(*shape):
                with T.block(f"scale_{len(shape)}"):
                    vi, vj = T.axis.remap("SS", [i, j])
                    Y[vi, vj] = T.max(X[vi, vj] * factor**2, -math.inf) + math.hypot(
                        config.sides[0], config.sides[1]
                    )

        return scale

    function = make(np.int64(2), "float32", types.SimpleNamespace(sides=[3, 4]), -3)
    x, y = integers(2, 3), np.zeros((2, 3))
    run(function, x, y)
    np.testing.assert_array_equal(y, x * 9 + 5)
    lw.Schedule(function).get_block("scale_2")


@pytest.mark.parametrize(
    ("mode", "bias", "expected"),
    [("a", None, [1, 1]), ("b", np.ones(2, np.float32), [3, 3]), ("c", None, [3, 4])],
)
def test_a_branch_on_python_values_leaves_one_side(mode, bias, expected):
    # fmt: off
    @T.prim_func
    def choose(Y: T.Buffer((2,))):
        for i in range(2):
            if mode == "a": Y[i] = 1  # noqa: E701
            elif mode == "b":
                if bias is not None:
                    Y[i] = bias[i] + len(
                        (mode, mode))
                else:
                    Y[i] = missing  # noqa: F821
            elif i == 0:
                Y[i] = 3
            else:
                Y[i] = (bias[i]) if bias is not None else (
                    4)
            if mode == "d":
                Y[i] = bias[i]
    # fmt: on

    assert str(choose).count("if ") == (mode == "c")
    run(choose, y := np.zeros(2, np.float32))
    assert y.tolist() == expected


def test_the_functions_own_names_hide_those_around_it():
    i = n = 2

    @T.prim_func
    def fill(y: T.handle, X: T.Buffer((i,), "int32")):
        n = T.int32()
        Y = T.match_buffer(y, (n,), "int32")
        for i in range(n):
            Y[i] = i

    run(fill, y := np.zeros(5, np.int32), np.zeros(n, np.int32))
    assert y.tolist() == [0, 1, 2, 3, 4]


def test_a_quoted_size_hides_a_number_of_its_name():
    m = n = 2
    Vector = T.Buffer(("m",), "int32")

    @T.prim_func
    def fill(X: Vector, Y: T.Buffer(("n + 1",), "int32")):
        X[0] = m
        Y[0] = n

    run(fill, x := np.zeros(5, np.int32), y := np.zeros(8, np.int32))
    assert (x[0], y[0]) == (5, 7)


@pytest.mark.parametrize("n", [TypeVar("n"), T.int64(), lw.Var("size")], ids=repr)
def test_a_size_may_be_declared_outside(n):
    Vector = T.Buffer((n,), "float32")

    @T.prim_func
    def copy(X: Vector, Y: Vector):
        for i in range(n):
            Y[i] = X[i]

    assert [size.name for size in copy.sizes] == ["n"]
    run(copy, integers(5), y := np.zeros(5, np.float32))
    np.testing.assert_array_equal(y, integers(5))


def test_errors_are_at_the_users_line_and_column():
    sizes = {"long enough to move the rest": 1}
    with refused("missing is not defined") as caught:

        @T.prim_func
        def first(X: T.Buffer((4,))):
            X[sizes["long enough to move the rest"]] = missing  # noqa: F821

    assert caught.value.location == (__file__, here() - 2, 56)
    with refused("KeyError") as caught:

        @T.prim_func
        def second(X: T.Buffer((4,))):
            X[sizes["other"]] = 0

    assert caught.value.location[:2] == (__file__, here() - 2)
    with refused("math is a Python module"):

        @T.prim_func
        def third(X: T.Buffer((4,))):
            X[0] = math.sqrt(X[1])

    with refused("source", "parse()"):
        exec("@T.prim_func\ndef f(): pass", {"T": T})


def test_a_function_calls_others_and_shares_arrays():
    weights = integers(2, 4)
    bias = T.allocate_const([1, 2], "float32", [2])

    @T.prim_func
    def main(Y: T.Buffer((4,))):
        axpy(weights[1, 0:4], Y, bias[1])

    shared = {constant.name: constant.data for constant in main.constants}
    assert np.shares_memory(np.asarray(shared["weights"]), weights)
    for program in (main, pickle.loads(pickle.dumps(main))):
        run(program, y := np.zeros(4, np.float32))
        np.testing.assert_array_equal(y, 2 * weights[1])
    run(main.with_constants({"weights": np.ones((2, 4), np.float32)}), y := np.zeros(4, np.float32))
    assert y.tolist() == [2] * 4


def test_a_class_is_a_module():
    length = 4

    @I.ir_module
    class Net:
        STEP = 2

        @T.prim_func
        def main(X: T.Buffer((length,))):
            cls = Net
            cls.bump(X)
            Net.bump(X)

        @T.prim_func
        def bump(X: T.Buffer((length,))):
            for i in range(4):
                X[i] = X[i] + STEP  # noqa: F821

    assert [function.name for function in Net.functions] == ["main", "bump"]
    run(Net, x := np.zeros(4, np.float32))
    run(Net["bump"], x)
    assert x.tolist() == [6] * 4


def test_the_builder_takes_lambdas():
    f = lw.FunctionBuilder("softmax")
    x = f.input("X", T.float32, (rows := f.size("rows"), 8))
    k = lw.reduce_axis("k", 8)
    top = f.compute("top", [rows], lambda i: lw.reduce_max(x[i, k], k))
    e = f.compute("e", x.shape, lambda *at: T.exp(x[at] - top[at[0]]))
    total = f.compute("total", [rows], lambda i: lw.sum(e[i, k], [k]))
    kept = lambda i, j: T.if_then_else((j > 0) & ~(j == 7), np.float32(2) * e[i, j], 0)  # noqa: E731
    f.result(f.compute("Y", x.shape, lambda i, j: kept(i, j) / total[i]))
    a = integers(3, 8)
    expected = 2 * np.exp(a) / np.exp(a).sum(1, keepdims=True) * [0, 1, 1, 1, 1, 1, 1, 0]
    np.testing.assert_allclose(run(f.build(), a), expected, rtol=1e-5)


def test_the_builder_has_statements_views_calls_and_constants():
    weights = integers(2, 8)
    f = lw.FunctionBuilder("main")
    w = f.constant(lw.Constant.over("W", weights))
    y = f.output("Y", "float32", [4])
    f.grid([4], lambda i: f.when(i < 2, lambda: f.store(y, [i], 1), lambda: f.store(y, [i], 0)))
    f.call(axpy, f.copy("odd", f.slice("row", w, [1, slice(1, None, 2)])), y, 3)
    headers = []

    def block(i, header):
        headers.append(header)
        v = header.spatial("v", 4, i)
        f.store(y, [v], f.let("old", y[v]) + T.call_extern("float32", "fabsf", T.float32(-1)))

    f.loop("i", 4, lambda i: f.block("B", lambda header: block(i, header)), kind="parallel")
    expected = 3 * weights[1, 1::2] + [2, 2, 1, 1]
    kernel = lw.compile(f.build(), "cpu")
    weights = f = w = None
    gc.collect()
    kernel(out := np.empty(4, np.float32))
    np.testing.assert_array_equal(out, expected)
    with refused("already built"):
        headers[0].where(True)


def test_the_builder_refuses_what_python_would_get_wrong():
    f = lw.FunctionBuilder("wrong")
    x = f.input("X", "int32", [4])
    for element, text in [
        (lambda i: x[i] if i == 0 else 0, "T.if_then_else"),
        (lambda i: max(x[i], 0), "T.max"),
        (lambda i: x[i] / 2, "//"),
        (lambda i: None, "not None"),
        (lambda i: x[i, i], "X"),
        (lambda i: T.nothing(i), "T.nothing"),
    ]:
        with refused(text):
            f.compute("Y", [4], element)
    with refused("flaot32", "float32"):
        f.input("Z", "flaot32", [4])
    with refused(f"{__file__}:{here() + 1}"):
        f.store(x, [0, 0], 1)


def test_a_module_holds_functions_by_name():
    module = lw.parse_module(lw.Module([axpy, doubled()]).to_text())
    assert module["doubled"].difference(doubled()) is None
    assert list(module) == ["axpy", "doubled"]
    with refused("two functions"):
        lw.Module([doubled(), doubled("int8")])
    with refused("axpy, doubled"):
        lw.compile(module)
