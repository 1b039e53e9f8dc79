"""Tensors whose elements are known when a model is read: its constants, and its shapes."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _core
from .._core import Constant, Expr
from .elementwise import number
from .graph import FLOATS, Graph, Index, Value, convert, factors_of
from .scalars import choose
from .sizes import Size, plain, product

# A larger tensor is data.
MAX_KNOWN = 64


class NotKnown(Exception):
    """An operator needs the elements of a tensor that is only known in a call."""


def evaluated(g: Graph, expr: Any) -> Any:
    """A number or a size."""
    if not isinstance(expr, Expr):
        return expr
    if expr.value is not None:
        return expr.value
    sizes, op = g.sizes, expr.op
    if op == "var":
        return next(symbol for symbol, var in sizes.variables.items() if var.same_as(expr))
    if op in ("select", "if_then_else"):
        return evaluated(g, expr.operands[1 if evaluated(g, expr.operands[0]) else 2])

    def truncated(a: Size, b: Size) -> Size:
        if not sizes.is_natural(a) or not sizes.is_natural(b - 1):
            raise NotKnown
        return sizes.floordiv(a, b)

    functions: dict[str, Callable[..., Any]] = {
        **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")},
        "cast": lambda a: int(a) if isinstance(a, bool) else a,
        "floordiv": truncated,
        "truncdiv": truncated,
        "floormod": lambda a, b: a - truncated(a, b) * b,
        "min": sizes.least,
        "max": sizes.greatest,
        "eq": sizes.equal,
        "ne": lambda a, b: not sizes.equal(a, b),
        "le": lambda a, b: sizes.is_natural(b - a),
        "ge": lambda a, b: sizes.is_natural(a - b),
        "lt": lambda a, b: not sizes.is_natural(a - b),
        "gt": lambda a, b: not sizes.is_natural(b - a),
        "logical_not": operator.not_,
        "logical_and": operator.and_,
        "logical_or": operator.or_,
    }
    exact = ("bool", "index", "int32", "int64")
    if op not in functions or any(one.dtype not in exact for one in (expr, *expr.operands)):
        raise NotKnown
    result = functions[op](*(evaluated(g, operand) for operand in expr.operands))
    return result if isinstance(result, bool) else plain(result)


def is_small(x: Value) -> bool:
    return all(isinstance(extent, int) for extent in x.shape) and product(x.shape) <= MAX_KNOWN


def known(g: Graph, x: Any) -> list[Any]:
    """The elements of a tensor in order, or of an attribute that stands for one."""
    if not isinstance(x, Value):
        return list(x) if isinstance(x, list | tuple) else [x]
    try:
        if not is_small(x):
            raise NotKnown
        exprs = (x.raw(at) for at in np.ndindex(*x.shape))
        folded = (_core.parse_expr("x", {"x": e}) if isinstance(e, Expr) else e for e in exprs)
        return [evaluated(g, expr) for expr in folded]
    except NotKnown:
        raise NotKnown(x) from None


def integers(g: Graph, x: Any) -> list[int]:
    """The same, where a size will not do."""
    found = known(g, x)
    if any(hasattr(one, "free_symbols") for one in found):
        raise NotKnown(x)
    return [int(one) for one in found]


def table(g: Graph, array: Any, dtype: str, make: Callable[[], Constant] | None = None) -> Value:
    """An array of numbers or sizes. `make` gives its constant, if it is not to be held."""
    has_sizes = array.dtype == object and any(hasattr(one, "free_symbols") for one in array.flat)

    def held() -> Constant:
        return Constant.copy_of(g.fresh("held"), np.array(array, dtype, order="C"))

    stored = g.constant(make or held, dtype, array.shape, range(array.ndim))

    def element(at: list[Index]) -> Any:
        place = tuple(index.flat for index in at)
        if (
            all(
                isinstance(one, int) and 0 <= one < n
                for one, n in zip(place, array.shape, strict=True)
            )
            and make is None
        ):
            found = array[place]
            is_numpy = isinstance(found, np.generic)
            return number(
                g, (float(found) if dtype in FLOATS else found.item()) if is_numpy else found, dtype
            )
        if not has_sizes:
            return stored.element(at)
        flat = g.index([digit for index in at for digit in index.digits], array.size).flat
        terms = [convert(number(g, one, dtype), dtype) for one in array.flat]
        return functools.reduce(
            lambda rest, k: choose(flat == k, terms[k], rest), range(1, len(terms)), terms[0]
        )

    strides = stored.strides if make or array.size > 1 else ()
    return Value(dtype, factors_of(array.shape), element, strides, is_whole=not has_sizes)


def vector(g: Graph, sizes: Any) -> Value:
    return table(g, np.array(sizes, object), "int64")


def settled(g: Graph, x: Value) -> Value:
    """The same as a table if its elements are known, so that chains of such stay short."""
    try:
        return table(g, np.array(known(g, x), object).reshape(x.shape), x.dtype)
    except NotKnown:
        return x
