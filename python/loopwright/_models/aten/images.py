"""Convolutions and pools."""

from typing import Any

from .. import windows
from ..graph import Graph, Value
from ..windows import Window
from .table import OPERATORS, Operator, takes


def window_of(count: int, taps: Any, strides: Any, margins: Any, dilations: Any = 1) -> Window:
    def for_each(given: Any) -> list[Any]:
        return ([given] if isinstance(given, int) else list(given)) * count

    sides = for_each(margins)[:count]
    taps, strides, dilations = (
        for_each(given)[:count] for given in (taps, strides or taps, dilations)
    )
    return Window(taps, strides, dilations, list(zip(sides, sides, strict=True)))


@takes("convolution")
def convolution(g: Graph, x: Value, w: Value, bias: Value | None, *how: Any) -> Value:
    strides, margins, dilations, is_transposed, extras, groups = how
    window = window_of(x.rank - 2, w.shape[2:], strides, margins, dilations)
    if not is_transposed:
        return windows.convolution(g, x, w, bias, window, groups)
    window.margins = [(a, b - extras[at % len(extras)]) for at, (a, b) in enumerate(window.margins)]
    return windows.transposed_convolution(g, x, w, bias, window, groups)


def max_pool(count: int) -> Operator:
    def pool(
        g: Graph,
        x: Value,
        taps: Any,
        strides: Any = (),
        margins: Any = 0,
        dilations: Any = 1,
        up: bool = False,
    ) -> Any:
        return windows.max_pool(g, x, window_of(count, taps, strides, margins, dilations), up), None

    return pool


def average_pool(count: int) -> Operator:
    def pool(
        g: Graph,
        x: Value,
        taps: Any,
        strides: Any = (),
        margins: Any = 0,
        up: bool = False,
        counts: bool = True,
        divisor: Any = None,
    ) -> Value:
        return windows.average_pool(
            g, x, window_of(count, taps, strides, margins), up, counts, divisor
        )

    return pool


for n in 2, 3:
    OPERATORS[f"max_pool{n}d_with_indices"] = max_pool(n)
    OPERATORS[f"avg_pool{n}d"] = average_pool(n)
    OPERATORS[f"_adaptive_avg_pool{n}d"] = windows.adaptive_average_pool
