"""Convolutions, pools and resizing."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._script import T
from .. import scalars, views, windows
from ..graph import FLOATS, Graph, Value, convert, literal
from ..onnx_known import NotKnown, known
from ..sizes import Unsupported, plain
from ..views import axis_of
from ..windows import Window
from .table import Operator, takes


def window_of(
    g: Graph,
    x: Value,
    kernel_shape: Sequence[Any],
    strides: Any = None,
    dilations: Any = None,
    pads: Any = None,
    auto_pad: str = "NOTSET",
) -> Window:
    count = x.rank - 2
    sides = pads if pads and auto_pad == "NOTSET" else [0] * 2 * count
    margins = list(zip(sides[:count], sides[count:], strict=True))
    window = Window(kernel_shape, strides or [1] * count, dilations or [1] * count, margins)
    if auto_pad.startswith("SAME"):
        for at, (n, reach, step) in enumerate(
            zip(x.shape[2:], window.reaches(), window.strides, strict=True)
        ):
            total = g.sizes.greatest((g.sizes.ceildiv(n, step) - 1) * step + reach - n, 0)
            half = g.sizes.floordiv(total, 2)
            margins[at] = (half, plain(total - half))[:: 1 if auto_pad == "SAME_UPPER" else -1]
    return window


@takes("Conv")
def convolution(
    g: Graph,
    x: Value,
    w: Value,
    bias: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    **how: Any,
) -> Value:
    return windows.convolution(g, x, w, bias, window_of(g, x, w.shape[2:], **how), group)


@takes("ConvTranspose")
def transposed_convolution(
    g: Graph,
    x: Value,
    w: Value,
    bias: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    output_padding: Any = None,
    **how: Any,
) -> Value:
    if how.get("auto_pad", "").startswith("SAME"):
        raise Unsupported("automatic padding")
    window = window_of(g, x, w.shape[2:], **how)
    extras = output_padding or [0] * (x.rank - 2)
    window.margins = [(a, b - extra) for (a, b), extra in zip(window.margins, extras, strict=True)]
    return windows.transposed_convolution(g, x, w, bias, window, group)


def rounds_up(ceil_mode: int, how: dict[str, Any]) -> bool:
    return bool(ceil_mode) and how.get("auto_pad", "NOTSET") == "NOTSET"


@takes("MaxPool")
def max_pool(g: Graph, x: Value, ceil_mode: int = 0, storage_order: int = 0, **how: Any) -> Value:
    return windows.max_pool(g, x, window_of(g, x, **how), rounds_up(ceil_mode, how))


@takes("AveragePool")
def average_pool(
    g: Graph, x: Value, ceil_mode: int = 0, count_include_pad: int = 0, **how: Any
) -> Value:
    window, up = window_of(g, x, **how), rounds_up(ceil_mode, how)
    if up and count_include_pad and windows.has_margins(windows.overhangs(g, x, window)):
        raise Unsupported("ONNX and its runtime disagree on whether what overhangs is counted")
    return windows.average_pool(g, x, window, up, bool(count_include_pad))


NEAREST: dict[str, Operator] = {
    "floor": T.floor,
    "ceil": T.ceil,
    "round_prefer_floor": lambda place: T.ceil(place - 0.5),
    "round_prefer_ceil": lambda place: T.floor(place + 0.5),
}


@takes("DepthToSpace")
def depth_to_space(g: Graph, x: Value, blocksize: int, mode: str = "DCR") -> Value:
    (n, c, h, w), b = x.shape, blocksize
    c //= b * b
    parts, order = ([b, b, c], [3, 4, 1, 5, 2]) if mode == "DCR" else ([c, b, b], [1, 4, 2, 5, 3])
    moved = views.permute(views.reshape(g, x, [n, *parts, h, w]), [0, *order])
    return views.reshape(g, moved, [n, c, plain(h * b), plain(w * b)])


@takes("Resize")
def resize(
    g: Graph,
    x: Value,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    opset: int,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    axes: Any = None,
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    antialias: int = 0,
    extrapolation_value: float = 0,
) -> Value:
    how = coordinate_transformation_mode
    modes = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
    if (
        exclude_outside
        or antialias
        or how not in modes
        or opset < 11
        or (mode != "nearest" and x.dtype not in FLOATS)
    ):
        raise Unsupported(f"the mode {mode} with {how}, or its options")
    kernel = {"nearest": None, "linear": windows.linear, "cubic": windows.cubic(cubic_coeff_a)}[
        mode
    ]
    by_scale = scales is not None and scales.shape != (0,)

    def along(y: Value, axis: int, given: Any) -> Value:
        n = y.shape[axis]
        if by_scale and given != int(given) and not isinstance(n, int):
            raise NotKnown(scales)
        count = (
            plain(n * int(given) if given == int(given) else math.floor(np.float32(n * given)))
            if by_scale
            else given
        )
        if count == n and (not by_scale or given == 1):
            return y
        old, new = (convert(g.sizes.expr(size), "float64") for size in (n, count))
        scale = literal(given, "float64") if by_scale else new / old

        def source(position: Any) -> Any:
            at = convert(position, "float64")
            if how == "align_corners":
                place = scalars.choose(new > 1, at * (old - 1) / (new - 1), at * 0)
            else:
                place = at / scale if how == "asymmetric" else (at + 0.5) / scale - 0.5
                place = scalars.choose(new > 1, place, at * 0) if how == modes[1] else place
            return NEAREST[nearest_mode](place) if mode == "nearest" else place

        return windows.resampled(g, y, axis, count, source, kernel)

    for axis, given in zip(
        axes or range(x.rank), known(g, scales if by_scale else sizes), strict=True
    ):
        x = along(x, axis_of(axis, x.rank), given)
    return x
