"""Elementwise operators."""

import functools
import operator
from typing import Any

import numpy as np

from ..._script import T
from .. import scalars, views
from ..elementwise import apply, cast, full, where
from ..graph import FLOATS, Graph, Value, convert, literal
from ..onnx_known import known
from ..scalars import FUNCTIONS
from ..sizes import Unsupported, product
from ..views import axis_of, replaced
from .table import OPERATORS, Operator, dtype_of, takes


def pointwise(function: Operator) -> Operator:
    return lambda g, *operands: apply(g, function, operands, operands[0].dtype)


def comparison(function: Operator) -> Operator:
    return lambda g, *operands: apply(g, function, operands, "bool", operands[0].dtype)


def variadic(function: Operator) -> Operator:
    return lambda g, *operands: functools.reduce(
        functools.partial(pointwise(function), g), operands
    )


def divide(a: Any, b: Any) -> Any:
    return a / b if scalars.is_float(a) else T.truncdiv(a, b)


SAME_NAME = (
    "Add Sub Mul Neg Abs Floor Ceil Round Reciprocal Sign Relu Sqrt Exp Log Erf Sigmoid Mish "
)
SAME_NAME += "Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Log1p Expm1"
TESTS = {"Equal": "eq", "Less": "lt", "LessOrEqual": "le", "Greater": "gt", "GreaterOrEqual": "ge"}
BITS = ("And", "Or", "Xor", "Not")

OPERATORS.update(
    {
        **{name: pointwise(FUNCTIONS[name.lower()]) for name in SAME_NAME.split()},
        **{name: comparison(FUNCTIONS[own]) for name, own in (TESTS | {"IsNaN": "isnan"}).items()},
        **{
            a + b: pointwise(FUNCTIONS[f"bitwise_{b.lower()}"])
            for a in ("", "Bitwise")
            for b in BITS
        },
        "Div": pointwise(divide),
        "PRelu": pointwise(lambda x, slope: scalars.choose(x < 0, x * slope, x)),
        "Softplus": pointwise(scalars.softplus),
        "HardSwish": pointwise(FUNCTIONS["hardswish"]),
        "Max": variadic(scalars.maximum),
        "Min": variadic(scalars.minimum),
        "Sum": variadic(operator.add),
        "Mean": lambda g, *xs: apply(g, divide, [OPERATORS["Sum"](g, *xs), len(xs)], xs[0].dtype),
        "Mod": lambda g, a, b, fmod=0: pointwise(FUNCTIONS["fmod" if fmod else "remainder"])(
            g, a, b
        ),
        "Where": lambda g, condition, a, b: where(g, condition, a, b, a.dtype),
        "Cast": lambda g, x, to, saturate=1, round_mode="up": cast(g, x, dtype_of(to)),
        "CastLike": lambda g, x, model, saturate=1, round_mode="up": cast(g, x, model.dtype),
        "Identity": lambda g, x: x,
    }
)


@takes("Gelu")
def gelu(g: Graph, x: Value, approximate: str = "none") -> Value:
    return apply(g, functools.partial(scalars.gelu, approximate=approximate), [x], x.dtype)


def activation(name: str, formula: Operator, **defaults: float) -> None:
    """ONNX defines these by other operators, but only from versions that few files have."""

    def function(g: Graph, x: Value, **given: float) -> Value:
        return apply(g, functools.partial(formula, **defaults | given), [x], x.dtype)

    OPERATORS[name] = function


def exponential_unit(x: Any, alpha: float, gamma: float = 1) -> Any:
    return scalars.choose(x > 0, x, alpha * scalars.expm1(x)) * gamma


activation("LeakyRelu", lambda x, alpha: scalars.choose(x < 0, x * alpha, x), alpha=0.01)
activation(
    "HardSigmoid", lambda x, alpha, beta: scalars.clamp(alpha * x + beta, 0, 1), alpha=0.2, beta=0.5
)
activation("Elu", exponential_unit, alpha=1)
activation("Selu", exponential_unit, alpha=1.6732631921768188, gamma=1.0507010221481323)
activation("Softsign", lambda x: x / (1 + abs(x)))
activation(
    "ThresholdedRelu", lambda x, alpha: scalars.choose(x > alpha, x, scalars.like(x, 0)), alpha=1
)


@takes("Pow")
def power(g: Graph, x: Value, y: Value) -> Value:
    if x.dtype not in FLOATS and y.dtype not in FLOATS:
        raise Unsupported("a power of integers")
    return apply(g, scalars.power, [x, y], x.dtype, x.dtype if x.dtype in FLOATS else "float64")


@takes("IsInf")
def is_infinite(g: Graph, x: Value, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    return comparison(
        lambda v: (
            T.isinf(v)
            & scalars.choose(
                v < 0, literal(detect_negative, "bool"), literal(detect_positive, "bool")
            )
        )
    )(g, x)


@takes("Clip")
def clip(g: Graph, x: Value, min: Any = None, max: Any = None) -> Value:
    for function, limit in (scalars.maximum, min), (scalars.minimum, max):
        x = x if limit is None else apply(g, function, [x, limit], x.dtype)
    return x


@takes("Dropout")
def dropout(
    g: Graph, x: Value, ratio: Any = None, training: Any = None, seed: int = 0, *, opset: int
) -> Any:
    if training is not None and known(g, training)[0]:
        raise Unsupported("training")
    return x, full(g, x.shape, 1, "bool" if opset >= 10 else x.dtype)


def by_axis(g: Graph, x: Value, term: Value | None, axis: int, block_size: int) -> Any:
    """A scale or a zero point, as it broadcasts over `x`."""
    if term is None or product(term.shape) == 1:
        return term and views.reshape(g, term, [])
    if not block_size:
        return views.along(g, term, axis_of(axis, x.rank), x.rank)
    axis = axis_of(axis, x.rank)
    return Value(
        term.dtype, x.dims, lambda at: term[replaced(at, axis, at[axis].flat // block_size)]
    )


@takes("DequantizeLinear")
def dequantize(
    g: Graph, x: Value, scale: Value, zero: Any = None, axis: int = 1, block_size: int = 0
) -> Value:
    operands = [x, *(by_axis(g, x, term, axis, block_size) or 0 for term in (scale, zero))]
    kinds = ["int32", scale.dtype, "int32"]
    return apply(g, lambda v, s, z: convert(v - z, s.dtype) * s, operands, scale.dtype, kinds)


@takes("QuantizeLinear")
def quantize(
    g: Graph,
    x: Value,
    scale: Value,
    zero: Any = None,
    axis: int = 1,
    block_size: int = 0,
    saturate: int = 1,
    output_dtype: int = 0,
) -> Value:
    dtype = zero.dtype if zero else dtype_of(output_dtype) if output_dtype else "uint8"
    limits = np.iinfo(dtype)
    operands = [x, *(by_axis(g, x, term, axis, block_size) or 0 for term in (scale, zero))]
    return apply(
        g,
        lambda v, s, z: scalars.clamp(T.round(v / s) + z, limits.min, limits.max),
        operands,
        dtype,
        x.dtype,
    )
