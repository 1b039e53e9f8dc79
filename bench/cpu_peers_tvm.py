"""The operators of cpu_bench in TVM."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import tvm
from tvm import te, topi


def start(*tensors: Any) -> Any:
    return tvm.s_tir.Schedule(te.create_prim_func(tensors))


def vectorize_last(sch: Any, block: Any, width: int) -> None:
    sch.vectorize(sch.split(sch.get_loops(block)[-1], [None, width])[1])


def by_rows(sch: Any, width: int, producers: list[str], reductions: set[str]) -> Any:
    """Computes the producers, last first, in each row of Y; reductions keep partial results."""
    row = sch.get_loops("Y")[0]
    for name in producers:
        if name not in reductions:
            sch.compute_at(name, row)
            vectorize_last(sch, name, width)
            continue
        partial_results = sch.rfactor(sch.split(sch.get_loops(name)[1], [None, width])[1], 1)
        sch.compute_at(name, row)
        sch.compute_at(partial_results, row)
        lane, step = sch.get_loops(partial_results)[1:]
        sch.reorder(step, lane)
        sch.vectorize(lane)
    vectorize_last(sch, "Y", width)
    sch.parallel(row)
    return sch


def softmax(lanes: int, fast: bool, x: Any) -> Any:
    r, q = (te.reduce_axis((0, x.shape[1])) for _ in range(2))
    top = te.compute(x.shape[:1], lambda i: te.max(x[i, r], r), "top")
    shifted = te.compute(x.shape, lambda i, j: x[i, j] - top[i], "shifted")
    e = topi.fast_exp(shifted) if fast else topi.exp(shifted)
    total = te.compute(x.shape[:1], lambda i: te.sum(e[i, q], q), "total")
    y = te.compute(x.shape, lambda i, j: e[i, j] / total[i], "Y")
    sch = start(x, y)
    sch.compute_inline("shifted")
    return by_rows(sch, lanes * 4, ["total", e.op.name, "top"], {"total", "top"})


def layer_norm(lanes: int, vectors: int, x: Any, gain: Any, bias: Any) -> Any:
    r, q = (te.reduce_axis((0, x.shape[1])) for _ in range(2))
    share = 1 / int(x.shape[1])
    total = te.compute(x.shape[:1], lambda i: te.sum(x[i, r], r), "total")

    def centred(i: Any, j: Any) -> Any:
        return x[i, j] - total[i] * share

    squares = te.compute(x.shape[:1], lambda i: te.sum(centred(i, q) * centred(i, q), q), "squares")
    y = te.compute(
        x.shape,
        lambda i, j: centred(i, j) * te.rsqrt(squares[i] * share + 1e-5) * gain[j] + bias[j],
        "Y",
    )
    rows = ["squares", "total"]
    return by_rows(start(x, gain, bias, y), lanes * vectors, rows, set(rows))


def blur(lanes: int, rows: int, x: Any) -> Any:
    m, n = (int(extent) - 2 for extent in x.shape)
    wide = te.compute((m + 2, n), lambda i, j: (x[i, j] + x[i, j + 1] + x[i, j + 2]) * (1 / 3), "W")
    y = te.compute(
        (m, n), lambda i, j: (wide[i, j] + wide[i + 1, j] + wide[i + 2, j]) * (1 / 3), "Y"
    )
    sch = start(x, y)
    strip = sch.split(sch.get_loops("Y")[0], [None, rows])[0]
    if rows == 1:
        sch.compute_inline("W")
    else:
        sch.compute_at("W", strip)
        vectorize_last(sch, "W", lanes)
    vectorize_last(sch, "Y", lanes)
    sch.parallel(strip)
    return sch


def transpose(lanes: int, tile: int, x: Any) -> Any:
    sch = start(x, te.compute(x.shape[::-1], lambda i, j: x[j, i], "Y"))
    i, j = (sch.split(loop, [None, tile // lanes, lanes]) for loop in sch.get_loops("Y"))
    sch.reorder(i[0], j[0], i[1], j[1], i[2], j[2])
    square = sch.cache_read("Y", 0, "local")
    sch.compute_at(square, j[1])
    for line, lane in (sch.get_loops(square)[-2:], (i[2], j[2])):
        sch.unroll(line)
        sch.vectorize(lane)
    sch.parallel(i[0])
    return sch


def tile_convolution(sch: Any, axes: tuple[int, int, int], width: int, rows: int) -> Any:
    """Register tiles over packed weights. `axes` place the channel, the row and the column."""
    sch.parallel(sch.get_loops("padded")[0])
    loops = sch.get_loops("Y")
    channel, row, column = (loops[axis] for axis in axes)
    panel, lane = sch.split(channel, [None, width])
    strip, point = sch.split(column, [None, rows])
    sch.reorder(panel, row, strip, *loops[3:], point, lane)
    pack = sch.cache_read("Y", 1, "global")
    order = (1, 2, 3) if axes[0] == 0 else (2, 3, 1)
    sch.transform_layout(
        pack,
        ("write", 0),
        lambda a, b, c, d: (a // width, *((a, b, c, d)[at] for at in order), a % width),
    )
    store = sch.cache_write("Y", 0, "local")
    sch.transform_layout(
        "Y", ("write", 0), lambda a, b, c: tuple((a, b, c)[at] for at in (*axes[1:], axes[0]))
    )
    sch.reverse_compute_at(store, strip)
    sch.vectorize(sch.get_loops(store)[-1])
    sch.parallel(sch.fuse(panel, row))
    sch.unroll(point)
    sch.vectorize(lane)
    sch.decompose_reduction("Y", loops[3])
    return sch


def inside(i: Any, j: Any, m: Any, n: Any) -> Any:
    return te.all(i >= 1, i <= m, j >= 1, j <= n)


def convolution(lanes: int, tile: tuple[int, int], x: Any, w: Any) -> Any:
    k, m, n = x.shape
    padded = te.compute(
        (k, m + 2, n + 2),
        lambda q, i, j: te.if_then_else(inside(i, j, m, n), x[q, i - 1, j - 1], 0.0),
        "padded",
    )
    q, u, v = (te.reduce_axis((0, extent)) for extent in (k, 3, 3))
    y = te.compute(
        (w.shape[0], m, n),
        lambda o, i, j: te.sum(padded[q, i + u, j + v] * w[o, q, u, v], [q, u, v]),
        "Y",
    )
    return tile_convolution(start(x, w, y), (0, 1, 2), lanes * tile[0], tile[1])


def int8_convolution(
    lanes: int, tile: tuple[int, int], x: Any, w: Any, bias: Any, scale: Any
) -> Any:
    m, n, k = x.shape
    zero = te.const(0, "int8")
    padded = te.compute(
        (m + 2, n + 2, k),
        lambda i, j, q: te.if_then_else(inside(i, j, m, n), x[i - 1, j - 1, q], zero),
        "padded",
    )
    u, v, q = (te.reduce_axis((0, extent)) for extent in (3, 3, k))

    def element(i: Any, j: Any, o: Any) -> Any:
        product = (padded[i + u, j + v, q] * w[o, q, u, v]).astype("int32")
        return te.sum((product + bias[o] * scale[o]).astype("int8"), [u, v, q])

    sch = start(x, w, bias, scale, te.compute((m, n, w.shape[0]), element, "Y"))
    return tile_convolution(sch, (2, 0, 1), lanes * tile[0], tile[1])


OPERATORS: dict[str, tuple[Callable[..., Any], list[Any]]] = {
    "softmax": (softmax, [False, True]),
    "layer_norm": (layer_norm, [2, 4]),
    "blur": (blur, [1, 8, 32]),
    "transpose": (transpose, [16, 64, 256]),
    "convolution": (convolution, [(4, 4), (2, 7), (2, 4)]),
    "int8_convolution": (int8_convolution, [(4, 4), (4, 8), (8, 4)]),
}


def candidates(
    operator: str, isa: str, inputs: list[Any], output: Any
) -> Iterator[tuple[Callable[[], Any], Callable[[], Any]]]:
    cpu = "haswell" if isa == "avx2" else tvm.target.codegen.llvm_get_system_cpu()
    target = tvm.target.Target({"kind": "llvm", "mcpu": cpu})
    lanes = {"avx512": 16, "avx2": 8}.get(isa, 4)
    define, variants = OPERATORS[operator]
    for variant in variants:
        placeholders = [te.placeholder(array.shape, str(array.dtype)) for array in inputs]
        kernel = tvm.compile(define(lanes, variant, *placeholders).mod, target=target).jit()["main"]
        output[...] = 0
        tensors = [tvm.runtime.from_dlpack(array) for array in [*inputs, output]]
        yield partial(kernel, *tensors), output.copy
