"""Elementwise operators."""

import functools
import operator
from typing import Any

from ..._script import T
from .. import scalars
from ..elementwise import apply, cast, full, where, wide
from ..graph import FLOATS, Graph, Value
from ..scalars import FUNCTIONS, choose, like
from ..sizes import Unsupported
from .table import OPERATORS, Operator, takes


def pointwise(function: Operator) -> Operator:
    return lambda g, *operands, dtype: apply(g, function, operands, dtype)


def comparison(function: Operator) -> Operator:
    def compare(g: Graph, *operands: Any, promoted: str) -> Value:
        def rounded(x: Any) -> Any:
            return cast(g, x, promoted) if isinstance(x, Value) else full(g, [], x, promoted)

        is_narrow = promoted != wide(promoted)
        return apply(
            g, function, list(map(rounded, operands) if is_narrow else operands), "bool", promoted
        )

    return compare


def logical(function: Operator) -> Operator:
    return lambda g, *operands: apply(g, function, operands, "bool")


for name, function in FUNCTIONS.items():
    tests = name in (*scalars.COMPARISONS, "isnan", "isinf")
    OPERATORS[name] = (comparison if tests else pointwise)(function)
for name in "and", "or", "xor", "not":
    OPERATORS[f"logical_{name}"] = logical(FUNCTIONS[f"bitwise_{name}"])


def additive(function: Operator) -> Operator:
    def add(g: Graph, a: Any, b: Any, alpha: Any = 1, *, dtype: str) -> Value:
        if isinstance(alpha, int | float) and alpha == 1:
            return apply(g, function, [a, b], dtype)
        return apply(g, lambda x, y, k: function(x, k * y), [a, b, alpha], dtype)

    return add


OPERATORS.update(
    {
        "add": additive(operator.add),
        "sub": additive(operator.sub),
        "sign": pointwise(lambda x: choose(FUNCTIONS["isnan"](x), like(x, 0), scalars.sign(x))),
    }
)


@takes("div")
def div(g: Graph, a: Any, b: Any, rounding_mode: str | None = None, *, dtype: str) -> Value:
    function = FUNCTIONS[f"{rounding_mode}_divide"] if rounding_mode else operator.truediv
    return apply(g, function, [a, b], dtype)


@takes("pow")
def power(g: Graph, x: Any, y: Any, *, dtype: str) -> Value:
    # PyTorch takes roots for these, which differ from the power at -0 and minus infinity.
    root = {0.5: T.sqrt, -0.5: T.rsqrt}.get(y) if isinstance(y, float) else None
    if dtype not in FLOATS and y not in (0, 1, 2, 3):
        raise Unsupported("a power of integers")
    return apply(g, root, [x], dtype) if root else apply(g, scalars.power, [x, y], dtype)


@takes("clamp")
def clamp(g: Graph, x: Any, min: Any = None, max: Any = None, *, dtype: str) -> Any:
    for function, limit in (scalars.maximum, min), (scalars.minimum, max):
        x = x if limit is None else apply(g, function, [x, limit], dtype)
    return x


@takes("hardtanh")
def hardtanh(g: Graph, x: Value, low: Any = -1, high: Any = 1) -> Any:
    return clamp(g, x, low, high, dtype=x.dtype)


@takes("gelu")
def gelu(g: Graph, x: Value, approximate: str = "none") -> Value:
    return apply(g, functools.partial(scalars.gelu, approximate=approximate), [x], x.dtype)


@takes("elu")
def elu(g: Graph, x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    def function(v: Any) -> Any:
        return choose(v > 0, v, scalars.expm1(v * input_scale) * alpha) * like(v, scale)

    return apply(g, function, [x], x.dtype)


@takes("leaky_relu")
def leaky_relu(g: Graph, x: Value, slope: float = 0.01) -> Value:
    return apply(g, lambda v: choose(v > 0, v, v * slope), [x], x.dtype)


@takes("where")
def chosen(g: Graph, condition: Value, a: Any, b: Any, *, dtype: str) -> Value:
    return where(g, condition, a, b, dtype)
