"""The operators of cpu_bench in Halide, which lists the innermost dimension first."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import halide as hl

x, y, c, xi, yi, ci, lane = (hl.Var(name) for name in ("x", "y", "c", "xi", "yi", "ci", "lane"))


def reduce_rows(row: Any, r: Any, out: Any, width: int) -> None:
    """Keeps `width` partial results of the reduction `row`, in each row of `out`."""
    outer, inner = hl.RVar("outer"), hl.RVar("inner")
    partial_results = row.update().split(r.x, outer, inner, width).rfactor(inner, lane)
    partial_results.compute_at(out, yi).vectorize(lane).store_in(hl.MemoryType.Register)
    partial_results.update().reorder(lane, outer).vectorize(lane)
    row.compute_at(out, yi).update().atomic().vectorize(inner, width)


def softmax(lanes: int, variant: tuple[int, Any], data: Any) -> Any:
    vectors, exp = variant
    top, e, total, out = (hl.Func(name) for name in ("top", "e", "total", "out"))
    r = hl.RDom([(0, data.width())])
    top[y] = hl.f32(float("-inf"))
    top[y] = hl.max(top[y], data[r.x, y])
    e[x, y] = exp(data[x, y] - top[y])
    total[y] = hl.f32(0)
    total[y] += e[r.x, y]
    out[x, y] = e[x, y] / total[y]
    out.vectorize(x, lanes * vectors).split(y, y, yi, 16).parallel(y)
    e.compute_at(out, yi).vectorize(x, lanes * vectors)
    for row in top, total:
        reduce_rows(row, r, out, lanes * vectors)
    return out


def layer_norm(lanes: int, vectors: int, data: Any, gain: Any, bias: Any) -> Any:
    total, squares, scale, out = (hl.Func(name) for name in ("total", "squares", "scale", "out"))
    r = hl.RDom([(0, data.width())])
    total[y] = hl.f32(0)
    total[y] += data[r.x, y]
    mean = total[y] * hl.f32(1 / data.width())
    squares[y] = hl.f32(0)
    squares[y] += (data[r.x, y] - mean) * (data[r.x, y] - mean)
    scale[y] = 1 / hl.sqrt(squares[y] / data.width() + hl.f32(1e-5))
    out[x, y] = (data[x, y] - mean) * scale[y] * gain[x] + bias[x]
    scale.compute_at(out, yi)
    out.vectorize(x, lanes * vectors).split(y, y, yi, 16).parallel(y)
    for row in total, squares:
        reduce_rows(row, r, out, lanes * vectors)
    return out


def blur(lanes: int, per_vector: bool, data: Any) -> Any:
    """A sliding window, which advances by a vector or by a row."""
    wide, out = hl.Func("wide"), hl.Func("out")
    wide[x, y] = (data[x, y] + data[x + 1, y] + data[x + 2, y]) * hl.f32(1 / 3)
    out[x, y] = (wide[x, y] + wide[x, y + 1] + wide[x, y + 2]) * hl.f32(1 / 3)
    out.split(y, y, yi, 64).parallel(y).vectorize(x, lanes)
    wide.store_at(out, y).compute_at(out, x if per_vector else yi).vectorize(x, lanes)
    return out


def transpose(lanes: int, tile: int, data: Any) -> Any:
    """Staging a square twice makes Halide transpose it in registers."""
    rows, columns, out = hl.Func("rows"), hl.Func("columns"), hl.Func("out")
    rows[x, y] = data[x, y]
    columns[x, y] = rows[y, x]
    out[x, y] = columns[x, y]
    xo, yo = hl.Var("xo"), hl.Var("yo")
    out.tile(x, y, xo, yo, x, y, tile, tile).tile(x, y, xi, yi, lanes, lanes)
    out.vectorize(xi).unroll(yi).parallel(yo)
    for stage in rows, columns:
        stage.compute_at(out, x).vectorize(x).unroll(y)
    return out


def padded_image(data: Any, indices: list[Any], lanes: int) -> Any:
    padded = hl.Func("padded")
    padded[indices] = hl.BoundaryConditions.constant_exterior(data, 0)[indices]
    return padded.compute_root().vectorize(indices[0], lanes).parallel(indices[2])


def convolution(lanes: int, variant: tuple[bool, int, int], data: Any, weights: Any) -> Any:
    """Register tiles, with vectors along the channels or along the image's rows."""
    along_channels, vectors, rows = variant
    padded = padded_image(data, [x, y, c], lanes)
    packed, total, out = hl.Func("packed"), hl.Func("total"), hl.Func("out")
    packed[c, x, y, ci] = weights[x, y, ci, c]
    r = hl.RDom([(0, 3), (0, 3), (0, data.channels())])
    total[x, y, c] = hl.f32(0)
    total[x, y, c] += padded[x + r.x - 1, y + r.y - 1, r.z] * packed[c, r.x, r.y, r.z]
    out[x, y, c] = total[x, y, c]
    along, across = (c, x) if along_channels else (x, c)
    width = min(lanes * vectors, data.width() if along is x else weights.dim(3).extent())
    inner = {"x": xi, "c": ci}
    out.split(along, along, inner[along.name()], width)
    out.split(across, across, inner[across.name()], rows)
    out.reorder(xi, ci, x, y, c).vectorize(xi).parallel(y if along_channels else c)
    total.compute_at(out, x).reorder_storage(along, across, y)
    total.vectorize(along).unroll(across)
    total.update().reorder(along, across, r.x, r.y, r.z).vectorize(along).unroll(across)
    if along_channels:
        packed.compute_root().vectorize(c, lanes)
    return out


def int8_convolution(
    lanes: int, tile: tuple[int, int], data: Any, weights: Any, bias: Any, scale: Any
) -> Any:
    width, rows = lanes * tile[0], tile[1]
    padded = padded_image(data, [c, x, y], lanes)
    packed, total, out = hl.Func("packed"), hl.Func("total"), hl.Func("out")
    packed[c, ci, x, y] = weights[x, y, ci, c]
    r = hl.RDom([(0, data.width()), (0, 3), (0, 3)])
    product = hl.i32(padded[r.x, x + r.y - 1, y + r.z - 1] * packed[c, r.x, r.y, r.z])
    total[c, x, y] = hl.i8(0)
    total[c, x, y] += hl.i8(product + bias[c] * scale[c])
    out[c, x, y] = total[c, x, y]
    out.tile(c, x, ci, xi, width, rows).vectorize(ci).unroll(xi).parallel(y)
    total.compute_at(out, c).vectorize(c).unroll(x)
    total.update().reorder(c, x, r.x, r.y, r.z).vectorize(c).unroll(x)
    packed.compute_root().vectorize(c, lanes)
    return out


OPERATORS: dict[str, tuple[Callable[..., Any], list[Any]]] = {
    "softmax": (softmax, [(1, hl.exp), (4, hl.exp), (4, hl.fast_exp)]),
    "layer_norm": (layer_norm, [2, 4]),
    "blur": (blur, [False, True]),
    "transpose": (transpose, [16, 64, 256]),
    "convolution": (convolution, [(True, 4, 4), (True, 2, 7), (True, 2, 4), (False, 4, 4)]),
    "int8_convolution": (int8_convolution, [(4, 4), (4, 8), (8, 4)]),
}


def candidates(
    operator: str, isa: str, inputs: list[Any], output: Any
) -> Iterator[tuple[Callable[[], Any], Callable[[], Any]]]:
    narrowed = isa == "avx2"
    target = hl.Target("x86-64-linux-sse41-avx-avx2-fma-f16c") if narrowed else hl.get_host_target()
    target = target.with_feature(hl.TargetFeature.NoAsserts)
    define, variants = OPERATORS[operator]
    buffers = [hl.Buffer(array) for array in inputs]
    for variant in variants:
        out = define(target.natural_vector_size(hl.Float(32)), variant, *buffers)
        for var, extent in zip(out.args(), reversed(output.shape), strict=True):
            out.bound(var, 0, extent)
        output[...] = 0
        yield partial(out.compile_to_callable([], target), hl.Buffer(output)), output.copy
