"""Elementwise operators on expressions, with the corners that PyTorch and ONNX agree on."""

import math
import operator
from collections.abc import Callable
from typing import Any

from .._script import T
from .graph import FLOATS, literal
from .sizes import Unsupported


def is_float(x: Any) -> bool:
    return getattr(x, "dtype", "") in FLOATS


def choose(condition: Any, a: Any, b: Any) -> Any:
    known = condition if isinstance(condition, bool) else condition.value
    return T.Select(condition, a, b) if known is None else a if known else b


def either(condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """As choose(), but only the branch that is taken need be in bounds."""
    known = condition if isinstance(condition, bool) else condition.value
    if known is None:
        return T.if_then_else(condition, then(), otherwise())
    return then() if known else otherwise()


def like(x: Any, number: float) -> Any:
    return literal(number, x.dtype)


def maximum(a: Any, b: Any) -> Any:
    """A NaN wins, which the IR's own `max` would ignore."""
    if not is_float(a):
        return T.max(a, b)
    if b.value is not None and not math.isnan(b.value):
        return choose(a < b, b, a)
    return choose((a < b) | T.isnan(b), b, a)


def minimum(a: Any, b: Any) -> Any:
    if not is_float(a):
        return T.min(a, b)
    if b.value is not None and not math.isnan(b.value):
        return choose(a > b, b, a)
    return choose((a > b) | T.isnan(b), b, a)


def clamp(x: Any, low: float, high: float) -> Any:
    return minimum(maximum(x, like(x, low)), like(x, high))


def power(x: Any, y: Any) -> Any:
    if y.value in (0, 1, 2, 3):
        return math.prod([x] * int(y.value - 1), start=x) if y.value else like(x, 1)
    if not is_float(x):
        raise Unsupported("a power of integers needs a constant exponent from 0 to 3")
    return T.pow(x, y)


def remainder(a: Any, b: Any) -> Any:
    """It has the sign of `b`."""
    if not is_float(a):
        return a % b
    rest = T.fmod(a, b)
    return choose((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)


def floor_divide(a: Any, b: Any) -> Any:
    if not is_float(a):
        return a // b
    rest = T.fmod(a, b)
    whole = T.round((a - rest) / b)
    return choose(b == 0, a / b, choose((rest != 0) & ((rest < 0) != (b < 0)), whole - 1, whole))


def expm1(x: Any) -> Any:
    half = T.tanh(x * 0.5)
    return choose(abs(x) < 0.5, 2 * half / (1 - half), T.exp(x) - 1)


def softplus(x: Any) -> Any:
    return choose(x > 0, x, like(x, 0)) + T.log1p(T.exp(-abs(x)))


def gelu(x: Any, approximate: str = "none") -> Any:
    if approximate == "tanh":
        return 0.5 * x * (1 + T.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))))
    return 0.5 * x * (1 + T.erf(x * math.sqrt(0.5)))


def rounding(function: Any) -> Callable[[Any], Any]:
    return lambda x: function(x) if is_float(x) else x


def sign(x: Any) -> Any:
    return choose(x > 0, like(x, 1), choose(x < 0, like(x, -1), x))


BUILT_IN = "sqrt rsqrt exp exp2 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh"
BUILT_IN += " asinh acosh atanh erf sigmoid atan2 copysign hypot"
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")

# By their names in ATen.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(T, name) for name in BUILT_IN.split()},
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", *COMPARISONS)},
    **{name: rounding(getattr(T, name)) for name in ("floor", "ceil", "trunc", "round")},
    "maximum": maximum,
    "minimum": minimum,
    "fmax": T.max,
    "fmin": T.min,
    "pow": power,
    "remainder": remainder,
    "floor_divide": floor_divide,
    "trunc_divide": lambda a, b: T.trunc(a / b) if is_float(a) else T.truncdiv(a, b),
    "fmod": lambda a, b: T.fmod(a, b) if is_float(a) else T.truncmod(a, b),
    "reciprocal": lambda x: 1 / x,
    "expm1": expm1,
    "sign": sign,
    "relu": lambda x: maximum(x, like(x, 0)),
    "silu": lambda x: x * T.sigmoid(x),
    "hardsigmoid": lambda x: clamp(x + 3, 0, 6) / 6,
    "hardswish": lambda x: x * clamp(x + 3, 0, 6) / 6,
    "mish": lambda x: x * T.tanh(softplus(x)),
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "bitwise_not": operator.invert,
    "isnan": lambda x: T.isnan(x) if is_float(x) else False,
    "isinf": lambda x: T.isinf(x) if is_float(x) else False,
}

# These give the same on indices as on int64.
ON_INDICES = {FUNCTIONS[name] for name in ("add", "sub", "mul", "neg", *COMPARISONS)} | {choose}
