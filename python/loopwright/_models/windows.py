"""Convolutions, pools and resizing. Their results have the channels last in memory, where the
vectors of the next layer run along them."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from .. import _core
from .._errors import Error
from .._script import T
from . import winograd
from .elementwise import apply, cast, full, wide
from .graph import FLOATS, INTEGERS, Graph, Index, Value, convert, factors_of
from .reductions import affine, for_channels, nans_of, reduce, with_nans
from .scalars import either
from .sizes import Size, plain
from .views import pad, permute, replaced, reshape, take_range


@dataclass
class Window:
    """Each list has an entry for each of the last axes of an image."""

    taps: Sequence[Size]
    strides: Sequence[int]
    dilations: Sequence[int]
    margins: Sequence[tuple[Size, Size]]

    def reaches(self) -> list[Size]:
        return [(n - 1) * step + 1 for n, step in zip(self.taps, self.dilations, strict=True)]

    def counts(self, g: Graph, padded: Value) -> list[Size]:
        extents = padded.shape[-len(self.taps) :]
        triples = list(zip(extents, self.reaches(), self.strides, strict=True))
        if not all(g.sizes.is_natural(n - reach) for n, reach, _ in triples):
            raise Error(f"a window of {list(self.taps)} does not fit {list(extents)}")
        return [plain(g.sizes.floordiv(n - reach, step) + 1) for n, reach, step in triples]

    def places(self, points: Sequence[Index], taps: Sequence[Index]) -> list[Any]:
        steps = zip(points, taps, self.strides, self.dilations, strict=True)
        return [point.flat * stride + tap.flat * step for point, tap, stride, step in steps]


def has_margins(margins: Sequence[tuple[Size, Size]]) -> bool:
    return any(margin != (0, 0) for margin in margins)


def channels_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def convolution(
    g: Graph,
    x: Value,
    w: Value,
    bias: Value | None,
    window: Window,
    groups: int,
    gaps: Sequence[int] | None = None,
) -> Value:
    """`w` is [outputs, inputs of a group, taps...]."""
    outputs, inputs = w.shape[:2]
    if not g.sizes.equal(x.shape[1], inputs * groups) or outputs % groups:
        raise Error(f"weights of {list(w.shape)} in {groups} groups do not fit {list(x.shape)}")
    if groups == 1 and {*window.strides, *window.dilations, *(gaps or ())} == {1}:
        spans = zip(x.shape[2:], window.margins, strict=True)
        counts = [plain(n + low + high - 2) for n, (low, high) in spans]
        if winograd.pays(g, x, w, counts):
            result = winograd.convolution(g, x, w, window.margins, counts)
            return affine(g, result, None, for_channels(g, result, bias)[0], x.dtype)
    order, dtype = channels_last(x.rank), wide(x.dtype)
    padded = pad(g, g.stored(x) if has_margins(window.margins) else x, window.margins, gaps=gaps)
    padded = g.dense(padded, order) if padded.depth else padded
    w = g.dense(w, [*range(2, w.rank), 1, 0]) if inputs == 1 < groups else g.stored(w)
    channels = tuple(n for n in (groups, outputs // groups) if n != 1)
    steps = [at - 1 for at in padded.order if at > 0]

    def element(at: list[Index]) -> Any:
        group = g.regroup(at[1].digits, [groups, outputs // groups])[0]

        def term(k: list[Index]) -> Any:
            channel = g.index(group.digits + k[0].digits, padded.shape[1])
            pixel = padded[[at[0], channel, *window.places(at[2:], k[1:])]]
            return convert(pixel, dtype) * convert(w[[at[1], *k]], dtype)

        return g.fold(_core.sum, factors_of(w.shape[1:]), term, steps)

    dims = (x.dims[0], channels, *factors_of(window.counts(g, padded)))
    result = g.postpone(dtype, dims, element, order)
    return affine(g, result, None, for_channels(g, result, bias)[0], x.dtype)


def transposed_convolution(
    g: Graph, x: Value, w: Value, bias: Value | None, window: Window, groups: int
) -> Value:
    """`w` is [inputs, outputs of a group, taps...], and the margins are cut from the result."""
    inputs, outputs, *taps = w.shape
    w = reshape(g, w, [groups, inputs // groups, outputs, *taps])
    w = reshape(g, permute(w, [0, 2, 1, *range(3, w.rank)]), [groups * outputs, -1, *taps])
    for at, count in enumerate(taps):
        w = take_range(g, w, 2 + at, count - 1, count, -1)
    pairs = zip(window.reaches(), window.margins, strict=True)
    margins = [(reach - 1 - low, reach - 1 - high) for reach, (low, high) in pairs]
    forwards = Window(taps, [1] * len(taps), window.dilations, margins)
    return convolution(g, x, w, bias, forwards, groups, window.strides)


def overhangs(g: Graph, x: Value, window: Window) -> list[tuple[Size, Size]]:
    """The further margins that let a last window start inside the image and end beyond it."""
    extents = x.shape[-len(window.taps) :]
    extras: list[tuple[Size, Size]] = []
    for n, reach, step, (low, high) in zip(
        extents, window.reaches(), window.strides, window.margins, strict=True
    ):
        last = g.sizes.ceildiv(n + low + high - reach, step) * step
        is_outside = g.sizes.is_natural(last - n - low)
        extras.append((0, 0 if is_outside else plain(last + reach - n - low - high)))
    return extras


def pooled(g: Graph, reducer: Any, x: Value, window: Window, extras: Any, fill: Any) -> Value:
    margins = [(a + c, b + d) for (a, b), (c, d) in zip(window.margins, extras, strict=True)]
    padded = g.stored(pad(g, x, margins, fill))
    lead, dtype = x.rank - len(window.taps), wide(x.dtype)

    def element(at: list[Index]) -> Any:
        return g.fold(
            reducer,
            factors_of(window.taps),
            lambda taps: convert(padded[at[:lead] + window.places(at[lead:], taps)], dtype),
        )

    return g.compute(dtype, x.dims[:lead] + factors_of(window.counts(g, padded)), element, x.order)


def max_pool(g: Graph, x: Value, window: Window, rounds_up: bool) -> Value:
    extras = overhangs(g, x, window) if rounds_up else [(0, 0)] * len(window.taps)
    x = g.stored(x)
    if x.dtype in INTEGERS:
        least = 0 if x.dtype[0] == "u" else -(2 ** (int(x.dtype[3:]) - 1))
        return pooled(g, _core.reduce_max, x, window, extras, least)
    top = pooled(g, _core.reduce_max, x, window, extras, -math.inf)
    nans = pooled(g, _core.sum, nans_of(g, x), window, extras, 0)
    return cast(g, with_nans(g, top, nans), x.dtype)


def average_pool(
    g: Graph, x: Value, window: Window, rounds_up: bool, counts_margins: bool, divisor: Any = None
) -> Value:
    extras = overhangs(g, x, window) if rounds_up else [(0, 0)] * len(window.taps)
    total = pooled(g, _core.sum, x, window, extras, 0)
    if divisor is None and (has_margins(extras) or has_margins(window.margins)):
        ones = full(g, x.shape[-len(window.taps) :], 1, total.dtype)
        ones = pad(g, ones, window.margins, int(counts_margins))
        inner = Window(window.taps, window.strides, window.dilations, [(0, 0)] * len(extras))
        divisor = pooled(g, _core.sum, ones, inner, extras, 0)
    divide = operator.truediv if x.dtype in FLOATS else T.truncdiv
    return apply(g, divide, [total, divisor or math.prod(window.taps)], x.dtype, total.dtype)


def adaptive_average_pool(g: Graph, x: Value, counts: Sequence[int]) -> Value:
    """It is separable, so it goes axis by axis."""
    if set(counts) == {1}:
        return reduce(g, "mean", x, range(-len(counts), 0))
    result = cast(g, x, wide(x.dtype))
    for axis, count in enumerate(counts, x.rank - len(counts)):
        result = averaged_along(g, g.stored(result), axis, count)
    return cast(g, result, x.dtype)


def averaged_along(g: Graph, x: Value, axis: int, count: int) -> Value:
    n = g.sizes.expr(x.shape[axis])
    is_even = isinstance(n, int) and n % count == 0

    def ends(at: list[Index]) -> tuple[Any, Any]:
        return at[axis].flat * n // count, ((at[axis].flat + 1) * n + count - 1) // count

    def element(at: list[Index]) -> Any:
        first, end = ends(at)

        def term(k: list[Index]) -> Any:
            place = first + k[0].flat
            value = x[replaced(at, axis, place)] / convert(end - first, x.dtype)
            return either(is_even or place < end, lambda: value, lambda: convert(0, x.dtype))

        most = g.sizes.ceildiv(x.shape[axis], count) + (0 if is_even else 1)
        return g.fold(_core.sum, factors_of([most]), term)

    return g.compute(x.dtype, replaced(x.dims, axis, *factors_of([count])), element, x.order)


# From the fraction of a place, the weights of the neighbours at these distances from its floor.
Kernel: TypeAlias = Callable[[Any], dict[int, Any]]


def linear(t: Any) -> dict[int, Any]:
    return {0: 1 - t, 1: t}


def cubic(a: float) -> Kernel:
    def near(d: Any) -> Any:
        return ((a + 2) * d - (a + 3)) * d * d + 1

    def far(d: Any) -> Any:
        return a * (d - 1) * (d - 2) * (d - 2)

    return lambda t: {-1: far(t + 1), 0: near(t), 1: near(1 - t), 2: far(2 - t)}


def resampled(
    g: Graph, x: Value, axis: int, count: Size, source: Callable[[Any], Any], kernel: Kernel | None
) -> Value:
    """`source` gives the place in `x` of each position: an index, or with a kernel a float."""
    x = g.stored(x)
    last = g.sizes.expr(x.shape[axis] - 1)

    def at_place(at: list[Index], place: Any) -> Any:
        index = place.astype("index") if getattr(place, "dtype", "index") != "index" else place
        return x[replaced(at, axis, T.min(T.max(index, 0), last))]

    def element(at: list[Index]) -> Any:
        place = source(at[axis].flat)
        if kernel is None:
            return at_place(at, place)
        low, dtype = T.floor(place), wide(x.dtype)
        weights = kernel(convert(place - low, dtype))
        first, *rest = (convert(at_place(at, low + k), dtype) * w for k, w in weights.items())
        return convert(sum(rest, first), x.dtype)

    return Value(x.dtype, replaced(x.dims, axis, *factors_of([count])), element, x.strides, 1)
