"""Reductions, products and norms."""

import operator
from collections.abc import Sequence
from typing import Any

from .. import reductions, views
from ..elementwise import cast
from ..graph import Graph, Value
from ..reductions import reduce
from ..sizes import Unsupported
from .table import OPERATORS, Operator, takes


def every(x: Value, axes: Any) -> Sequence[int]:
    return [axes] if isinstance(axes, int) else axes or range(x.rank)


def reduction(kind: str) -> Operator:
    def fold(g: Graph, x: Value, axes: Any = None, keeps: bool = False, *, dtype: str) -> Value:
        return reduce(g, kind, cast(g, x, dtype), every(x, axes), keeps)

    return fold


def extreme(kind: str) -> Operator:
    def fold(g: Graph, x: Value, axis: int | None = None, keeps: bool = False) -> Any:
        if axis is None:
            return reduce(g, kind, x, range(x.rank), False)
        return reductions.arg_extreme(g, kind, x, axis, keeps)

    return fold


def position_of(kind: str) -> Operator:
    def find(g: Graph, x: Value, axis: Any = None, keeps: bool = False, *, shape: Any) -> Value:
        x = views.reshape(g, x, [-1]) if axis is None else x
        return views.reshape(g, reductions.arg_extreme(g, kind, x, axis or 0, keeps)[1], shape)

    return find


def scan(function: Operator) -> Operator:
    return lambda g, x, axis, *, dtype: reductions.cumulative(g, function, cast(g, x, dtype), axis)


@takes("var_mean")
def var_mean(
    g: Graph, x: Value, axes: Any = None, *, correction: Any = None, keepdim: bool = False
) -> list[Value]:
    found = reductions.moments(
        g, g.stored(x), every(x, axes), 1 if correction is None else correction
    )
    return [reductions.without(g, one, every(x, axes), keepdim) for one in found[::-1]]


@takes("native_layer_norm")
def layer_norm(g: Graph, x: Value, shape: Any, gain: Any, bias: Any, epsilon: float) -> Any:
    result, mean, inverse = reductions.normalize(g, x, range(-len(shape), 0), epsilon)
    return reductions.affine(g, result, gain, bias, x.dtype), mean, inverse


@takes("native_group_norm")
def group_norm(g: Graph, x: Value, gain: Any, bias: Any, *sizes: Any) -> Any:
    result, *statistics = reductions.group_norm(g, x, sizes[3], gain, bias, sizes[4])
    return result, *(views.reshape(g, one, one.shape[:2]) for one in statistics)


@takes("_native_batch_norm_legit_no_training")
def batch_norm(g: Graph, x: Value, *terms: Any) -> Any:
    gain, bias, mean, variance, _, epsilon = terms
    return reductions.batch_norm(g, x, gain, bias, mean, variance, epsilon), None, None


@takes("_scaled_dot_product_flash_attention_for_cpu")
def attention(
    g: Graph,
    q: Value,
    k: Value,
    v: Value,
    dropout: float = 0,
    causal: bool = False,
    *,
    attn_mask: Value | None = None,
    scale: float | None = None,
) -> Any:
    if dropout:
        raise Unsupported("dropout")
    return reductions.attention(g, q, k, v, attn_mask, causal, scale), None


OPERATORS.update(
    {
        **{kind: reduction(kind) for kind in ("sum", "prod", "mean")},
        **{kind: extreme(kind) for kind in ("max", "min")},
        **{f"a{kind}": reduction(kind) for kind in ("max", "min")},
        **{f"arg{kind}": position_of(kind) for kind in ("max", "min")},
        "any": lambda g, x, *how: reduction("max")(g, x, *how, dtype="bool"),
        "all": lambda g, x, *how: reduction("min")(g, x, *how, dtype="bool"),
        "var": lambda *given, **named: var_mean(*given, **named)[0],
        "cumsum": scan(operator.add),
        "cumprod": scan(operator.mul),
        **dict.fromkeys(("mm", "bmm"), lambda g, a, b: reductions.matmul(g, a, b)),
        "addmm": lambda g, c, a, b, *, beta=1, alpha=1: reductions.gemm(g, a, b, c, alpha, beta),
        "_softmax": lambda g, x, axis, _, *, dtype: reductions.softmax(g, cast(g, x, dtype), axis),
        "_log_softmax": lambda g, x, axis, _, *, dtype: reductions.softmax(
            g, cast(g, x, dtype), axis, True
        ),
        "_safe_softmax": lambda g, x, axis, *_, dtype: reductions.softmax(
            g, cast(g, x, dtype), axis, spares=True
        ),
    }
)
