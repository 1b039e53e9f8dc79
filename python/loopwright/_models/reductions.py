"""Reductions, products, norms, softmax and attention."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

from .. import _core
from .._errors import Error
from .._script import T
from .elementwise import (
    apply,
    broadcast,
    broadcast_dims,
    cast,
    full,
    positions,
    where,
    wide,
)
from .graph import FLOATS, Graph, Index, Value, convert, literal
from .scalars import FUNCTIONS, choose, either
from .sizes import product
from .views import along, axis_of, expand, replaced, reshape, squeeze, transpose, unsqueeze

REDUCERS = {
    "sum": _core.sum,
    "prod": _core.product,
    "max": _core.reduce_max,
    "min": _core.reduce_min,
}
COMBINERS = {"sum": "add", "prod": "mul", "max": "fmax", "min": "fmin"}
MAX_WRITTEN_OUT = 8


def axes_of(axes: Sequence[int], rank: int) -> list[int]:
    return sorted({axis_of(axis, rank) for axis in axes}) if rank else []


def without(g: Graph, x: Value, axes: Sequence[int], keeps: bool) -> Value:
    return x if keeps else squeeze(g, x, axes)


def folded(g: Graph, kind: str, x: Value, axes: Sequence[int]) -> Value:
    """In the wide type, with the axes kept. `max` and `min` ignore NaN."""
    axes = axes_of(axes, x.rank)
    dtype = "uint8" if x.dtype == "bool" else wide(x.dtype)
    order = [axes.index(at) for at in x.order if at in axes]

    extents = [x.shape[at] for at in axes]
    is_short = all(isinstance(n, int) for n in extents) and 0 < product(extents) <= MAX_WRITTEN_OUT
    dims = tuple(() if at in axes else x.dims[at] for at in range(x.rank))
    if is_short and x.dtype == "int64" and not any(dims):
        # It may be the arithmetic of a shape, which must stay an expression.
        terms = [x[at] for at in itertools.product(*map(range, x.shape))]
        total = functools.reduce(FUNCTIONS[COMBINERS[kind]], terms)
        return Value(dtype, dims, lambda _: total, depth=x.depth + 1)

    def element(outer: list[Index]) -> Any:
        def term(inner: list[Index]) -> Any:
            at = [inner[axes.index(d)] if d in axes else outer[d] for d in range(x.rank)]
            return convert(x[at], dtype)

        return g.fold(REDUCERS[kind], [x.dims[at] for at in axes], term, order)

    return g.compute(dtype, dims, element, x.order)


def nans_of(g: Graph, x: Value) -> Value:
    """Its NaNs, and zeros elsewhere."""
    return apply(g, lambda v: choose(T.isnan(v), v, literal(0, v.dtype)), [x], wide(x.dtype))


def with_nans(g: Graph, x: Value, nans: Value) -> Value:
    return apply(g, lambda v, n: choose(T.isnan(n), n, v), [x, nans], x.dtype)


def reduce(g: Graph, kind: str, x: Value, axes: Sequence[int], keeps: bool = True) -> Value:
    """A sum, a product, a mean, or an extreme that is NaN if any element is."""
    if kind == "mean":
        count = product(x.shape[at] for at in axes_of(axes, x.rank))
        total = folded(g, "sum", x if x.dtype in FLOATS else cast(g, x, "int64"), axes)
        divide = operator.truediv if x.dtype in FLOATS else FUNCTIONS["trunc_divide"]
        result = apply(g, divide, [total, count], total.dtype)
    elif kind in ("max", "min") and x.dtype in FLOATS:
        x = g.stored(x)
        result = with_nans(g, folded(g, kind, x, axes), folded(g, "sum", nans_of(g, x), axes))
    else:
        result = folded(g, kind, x, axes)
    return without(g, cast(g, result, x.dtype), axes, keeps)


def arg_extreme(
    g: Graph, kind: str, x: Value, axis: int, keeps: bool, takes_last: bool = False
) -> tuple[Value, Value]:
    """The extreme along an axis, and where it is."""
    if x.rank == 0:
        return x, full(g, [], 0, "int64")
    x, axis = g.stored(x), axis_of(axis, x.rank)
    best = g.stored(reduce(g, kind, x, [axis]))
    is_it = apply(g, lambda v, b: (v == b) | FUNCTIONS["isnan"](v), [x, best], "bool", x.dtype)
    found = where(g, is_it, positions(x.shape, axis), 0 if takes_last else x.shape[axis], "int64")
    place = folded(g, "max" if takes_last else "min", found, [axis])
    return without(g, best, [axis], keeps), without(g, place, [axis], keeps)


def cumulative(g: Graph, function: Any, x: Value, axis: int) -> Value:
    if x.rank == 0:
        return x
    # As PyTorch does: a long running sum would drift.
    axis, dtype = axis_of(axis, x.rank), "float64" if x.dtype == "float32" else wide(x.dtype)
    draft = g.empty(dtype, x.shape, x.order)

    def store(at: list[Any]) -> tuple[Any, Any]:
        own = convert(x[at], dtype)
        before = draft.value[replaced(at, axis, at[axis] - 1)]
        return at, either(at[axis] > 0, lambda: function(before, own), lambda: own)

    draft.write(x.shape, store, x.order)
    return cast(g, draft.value, x.dtype)


def matmul(g: Graph, a: Value, b: Value, dtype: str = "", like: Value | None = None) -> Value:
    """NumPy's, summed in `dtype` or else in the wide type, and laid out as `like` is."""
    if a.rank == 1 or b.rank == 1:
        left = unsqueeze(g, a, 0) if a.rank == 1 else a
        right = unsqueeze(g, b, 1) if b.rank == 1 else b
        units = [-2] * (a.rank == 1) + [-1] * (b.rank == 1)
        return squeeze(g, matmul(g, left, right, dtype), units)
    if not g.sizes.equal(a.shape[-1], b.shape[-2]):
        raise Error(f"the shapes {list(a.shape)} and {list(b.shape)} cannot be multiplied")
    dtype = dtype or wide(a.dtype)
    batch = broadcast_dims(g, [a.dims[:-2], b.dims[:-2]])
    a, b = (broadcast(g, g.stored(x), batch + x.dims[-2:]) for x in (a, b))

    def element(at: list[Index]) -> Any:
        def term(k: list[Index]) -> Any:
            return convert(a[at[:-1] + k], dtype) * convert(b[at[:-2] + k + at[-1:]], dtype)

        return g.fold(_core.sum, [max(a.dims[-1], b.dims[-2], key=len)], term)

    order = like.order if like and like.order[-1] == a.rank - 1 else range(a.rank)
    return g.compute(dtype, (*batch, a.dims[-2], b.dims[-1]), element, order)


def scaled(g: Graph, x: Value, factor: Any) -> Value:
    is_one = isinstance(factor, int | float) and factor == 1
    return x if is_one else apply(g, operator.mul, [x, factor], x.dtype)


def gemm(g: Graph, a: Value, b: Value, c: Value | None, alpha: Any, beta: Any) -> Value:
    result = scaled(g, matmul(g, a, b), alpha)
    if c is not None and beta != 0:
        result = apply(g, operator.add, [result, scaled(g, c, beta)], result.dtype)
    return cast(g, result, a.dtype)


def softmax(g: Graph, x: Value, axis: int, logarithm: bool = False, spares: bool = False) -> Value:
    """With `spares`, a row that is all minus infinity gives zeros."""
    x = g.stored(x)
    if logarithm:
        return log_softmax(g, x, axis)
    result, _ = softmax_and_sum(g, x, axis)
    return where(g, any_is_live(g, x, axis), result, 0, x.dtype) if spares else result


def softmax_and_sum(g: Graph, x: Value, axis: int) -> tuple[Value, Value]:
    x, dtype = g.stored(x), wide(x.dtype)
    top = folded(g, "max", x, [axis])
    powers = g.stored(apply(g, lambda v, m: T.exp(v - m), [x, top], dtype))
    total = folded(g, "sum", powers, [axis])
    return apply(g, operator.truediv, [powers, total], x.dtype, dtype), total


def log_softmax(g: Graph, x: Value, axis: int) -> Value:
    """The greatest terms are summed apart, or they would round away those that are tiny."""
    dtype = wide(x.dtype)
    top = folded(g, "max", x, [axis])
    shifted = apply(g, operator.sub, [x, top], dtype)
    is_top = apply(g, operator.eq, [x, top], "bool", dtype)
    ones = apply(g, lambda v: v + 1, [shifted], dtype)  # Or NaN, from an infinity.
    tops = folded(g, "sum", where(g, is_top, ones, 0, dtype), [axis])
    others = folded(g, "sum", where(g, is_top, 0, apply(g, T.exp, [shifted], dtype), dtype), [axis])
    total = apply(g, lambda a, b: T.log1p(a - 1 + b), [tops, others], dtype)
    return apply(g, operator.sub, [shifted, total], x.dtype, dtype)


def any_is_live(g: Graph, scores: Value, axis: int) -> Value:
    live = apply(g, operator.ne, [scores, -math.inf], "bool", scores.dtype)
    return reduce(g, "max", live, [axis])


def attention(
    g: Graph, q: Value, k: Value, v: Value, mask: Value | None, causal: bool, scale: float | None
) -> Value:
    """In its plain spelling, which `auto` fuses. A query that sees no key gives zeros."""

    def for_each_head(x: Value) -> Value:
        if q.rank < 3 or x.shape[-3] == 1 or g.sizes.equal(x.shape[-3], q.shape[-3]):
            return x
        group = g.sizes.floordiv(q.shape[-3], x.shape[-3])
        spread = expand(g, unsqueeze(g, g.stored(x), -3), [*x.shape[:-2], group, *x.shape[-2:]])
        return reshape(g, spread, [*x.shape[:-3], q.shape[-3], *x.shape[-2:]])

    scores = matmul(g, q, transpose(for_each_head(k)))
    dtype = scores.dtype
    factor = apply(g, T.rsqrt, [q.shape[-1]], dtype) if scale is None else scale
    if scale is None and isinstance(q.shape[-1], int):
        factor = q.shape[-1] ** -0.5
    scores = scaled(g, scores, factor)
    if causal:
        rows, columns = (positions(scores.shape[-2:], axis) for axis in (0, 1))
        earlier = apply(g, operator.le, [columns, rows], "bool", "int64")
        scores = where(g, earlier, scores, -math.inf, dtype)
    if mask is not None and mask.dtype == "bool":
        scores = where(g, mask, scores, -math.inf, dtype)
    elif mask is not None:
        scores = apply(g, operator.add, [scores, mask], dtype)
    result = matmul(g, cast(g, softmax(g, scores, -1), v.dtype), for_each_head(v), like=q)
    if mask is not None:
        live = reduce(g, "max", mask, [-1]) if mask.dtype == "bool" else any_is_live(g, mask, -1)
        result = where(g, live, result, 0, dtype)
    return cast(g, result, q.dtype)


def moments(g: Graph, x: Value, axes: Sequence[int], correction: Any = 0) -> tuple[Value, Value]:
    """The mean and the variance in the wide type, with the axes kept. `x` is read twice."""
    dtype = wide(x.dtype)
    count = product(x.shape[at] for at in axes_of(axes, x.rank))
    mean = g.stored(apply(g, operator.truediv, [folded(g, "sum", x, axes), count], dtype))
    squares = folded(g, "sum", apply(g, lambda v, m: (v - m) * (v - m), [x, mean], dtype), axes)
    return mean, apply(g, lambda s, n, c: s / T.max(n - c, 0), [squares, count, correction], dtype)


def normalize(g: Graph, x: Value, axes: Sequence[int], epsilon: Any) -> tuple[Value, Value, Value]:
    """The result, the mean and the inverse of the deviation, in the wide type."""
    x = g.stored(x)
    mean, variance = moments(g, x, axes)
    inverse = g.stored(apply(g, lambda v, e: T.rsqrt(v + e), [variance, epsilon], mean.dtype))
    return apply(g, lambda v, m, i: (v - m) * i, [x, mean, inverse], mean.dtype), mean, inverse


def affine(g: Graph, x: Value, gain: Value | None, bias: Value | None, dtype: str) -> Value:
    for function, operand in (operator.mul, gain), (operator.add, bias):
        if operand is not None:
            x = apply(g, function, [x, operand], wide(x.dtype))
    return cast(g, x, dtype)


def for_channels(g: Graph, x: Value, *vectors: Value | None) -> list[Any]:
    return [vector and along(g, vector, 1, x.rank) for vector in vectors]


def group_norm(
    g: Graph, x: Value, groups: Any, gain: Value | None, bias: Value | None, epsilon: Any
) -> tuple[Value, Value, Value]:
    grouped = reshape(
        g, x, [x.shape[0], groups, g.sizes.floordiv(x.shape[1], groups), *x.shape[2:]]
    )
    result, mean, inverse = normalize(g, grouped, range(2, grouped.rank), epsilon)
    gain, bias = for_channels(g, x, gain, bias)
    return affine(g, reshape(g, result, x.shape), gain, bias, x.dtype), mean, inverse


def batch_norm(
    g: Graph,
    x: Value,
    gain: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    epsilon: Any,
) -> Value:
    """With fixed statistics. Its two vectors depend on weights alone, so they are computed once."""
    dtype = wide(x.dtype)
    early = all(one is None or one.is_whole for one in (gain, bias, mean, variance))

    def vector(function: Any, *operands: Any) -> Value:
        value = apply(g, function, operands, dtype)
        return g.compute(dtype, value.dims, value.__getitem__, [0], early)

    factor = vector(lambda v, e, w: w / T.sqrt(v + e), variance, epsilon, gain or 1)
    shift = vector(lambda b, m, f: b - m * f, bias or 0, mean, factor)
    factor, shift = for_channels(g, x, factor, shift)
    return affine(g, x, factor, shift, x.dtype)
