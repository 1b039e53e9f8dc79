"""Tensors that are made element by element, with broadcasting."""

from collections.abc import Callable, Sequence
from typing import Any

from .._core import Expr
from .._errors import Error
from .graph import Factors, Graph, Index, Value, check_dtype, convert, factors_of, literal
from .scalars import ON_INDICES, choose
from .sizes import Size

# An expression may repeat its operands, so a longer chain could grow exponentially.
MAX_DEPTH = 6
# Larger integers do not become indices, which must never overflow.
MAX_INDEX = 2**31


def wide(dtype: str) -> str:
    """The type that arithmetic on `dtype` is done in."""
    return "float32" if dtype in ("float16", "bfloat16") else dtype


def number(g: Graph, value: Any, dtype: str) -> Any:
    """A Python number or a size, as an element of `dtype`."""
    if isinstance(value, Expr):
        return convert(value, dtype)
    if not isinstance(value, int | float):
        value = g.sizes.expr(value)
        return value if dtype == "int64" else convert(value, dtype)
    return int(value) if dtype == "int64" and abs(value) < MAX_INDEX else literal(value, dtype)


def full(g: Graph, shape: Sequence[Size], value: Any, dtype: str) -> Value:
    check_dtype(dtype)
    element = number(g, value, dtype)
    return Value(dtype, factors_of(shape), lambda _: element)


def positions(shape: Sequence[Size], axis: int) -> Value:
    """Each element is its own index along `axis`."""
    return Value("int64", factors_of(shape), lambda indices: indices[axis].flat)


def broadcast_dims(g: Graph, all_dims: Sequence[Sequence[Factors]]) -> tuple[Factors, ...]:
    """Of the ways that operands have to split a dimension, it takes the finest."""
    shapes = [Value("bool", tuple(dims), len).shape for dims in all_dims]
    dims: list[Factors] = []
    for at in range(-max(map(len, all_dims)), 0):
        best: Factors = ()
        extent: Size = 1
        for own, shape in zip(all_dims, shapes, strict=True):
            if len(own) < -at or shape[at] == 1:
                continue
            if extent == 1 or g.sizes.equal(shape[at], extent):
                best, extent = max((best, extent), (own[at], shape[at]), key=lambda p: len(p[0]))
            elif g.sizes.equal(extent, 1):
                best, extent = own[at], shape[at]
            elif not g.sizes.equal(shape[at], 1):
                listed = " and ".join(str(list(shape)) for shape in shapes)
                raise Error(f"the shapes {listed} do not broadcast")
        dims.append(best)
    return tuple(dims)


def broadcast(g: Graph, x: Value, dims: Sequence[Factors]) -> Value:
    shape = Value(x.dtype, tuple(dims), len).shape
    new = len(dims) - x.rank
    repeats = [
        own != wanted and (own == 1 or not g.sizes.equal(own, wanted))
        for own, wanted in zip(x.shape, shape[new:], strict=True)
    ]
    if new < 0 or not all(g.sizes.equal(x.shape[at], 1) for at in range(x.rank) if repeats[at]):
        raise Error(f"the shape {list(x.shape)} does not broadcast to {list(shape)}")
    if any(repeats) or any(dims[:new]):
        x = shared(g, x)
    own = [() if repeated else factors for repeated, factors in zip(repeats, x.dims, strict=True)]

    def element(indices: list[Index]) -> Any:
        return x.raw([0 if repeats[at] else indices[new + at] for at in range(x.rank)])

    finest = (*dims[:new], *(max(pair, key=len) for pair in zip(dims[new:], own, strict=True)))
    strides = [0 if repeats[at] else x.strides[at] for at in range(x.rank)]
    return Value(x.dtype, finest, element, (*[0] * new, *strides), x.depth)


def shared(g: Graph, x: Value) -> Value:
    """`x`, for several uses. A mask stays as it is spelled, and takes no memory."""
    return x if x.dtype in ("bool", "int64") and x.depth < MAX_DEPTH else g.stored(x)


def is_index(expr: Any) -> bool:
    return expr.dtype == "index" if isinstance(expr, Expr) else type(expr) is int


def apply(
    g: Graph,
    function: Callable[..., Any],
    operands: Sequence[Any],
    dtype: str,
    types: str | Sequence[str] | None = None,
) -> Value:
    """`function` of tensors and numbers, first converted to `types`, or else to `dtype`."""
    check_dtype(dtype)
    types = types or dtype
    kinds = [types] * len(operands) if isinstance(types, str) else list(types)
    if function is not choose:
        kinds = [wide(kind) for kind in kinds]
    dims = broadcast_dims(g, [x.dims for x in operands if isinstance(x, Value)] or [()])
    values = [
        broadcast(g, g.stored(x) if x.depth >= MAX_DEPTH else x, dims)
        if isinstance(x, Value)
        else full(g, [], x, kind)
        for x, kind in zip(operands, kinds, strict=True)
    ]

    def element(indices: list[Index]) -> Any:
        given = [x.raw(indices[len(dims) - x.rank :]) for x in values]
        keeps = function in ON_INDICES and all(
            kind == "bool" or (kind == "int64" and is_index(expr))
            for expr, kind in zip(given, kinds, strict=True)
        )
        result = function(
            *(
                expr if keeps and kind == "int64" else convert(convert(expr, x.dtype), kind)
                for expr, x, kind in zip(given, values, kinds, strict=True)
            )
        )
        return result if keeps and dtype == "int64" and is_index(result) else convert(result, dtype)

    def coverage(x: Value) -> int:
        return sum(bool(s and factors) for s, factors in zip(x.strides, x.dims, strict=True))

    model = max((x for x in values if x.rank == len(dims)), key=coverage)
    strides = g.strides_for(model.shape, model.order) if coverage(model) else ()
    # What reads no memory is left for its readers to compute.
    reads = any(x.depth or any(x.strides) for x in values) or not dims
    depth = max(x.depth for x in values) + 1 if reads or dtype not in ("bool", "int64") else 0
    return Value(dtype, dims, element, strides, depth)


def cast(g: Graph, x: Value, dtype: str) -> Value:
    if x.dtype == dtype:
        return x
    check_dtype(dtype)
    return Value(dtype, x.dims, lambda at: convert(x[at], dtype), x.strides, x.depth + 1)


def where(g: Graph, condition: Any, a: Any, b: Any, dtype: str) -> Value:
    return apply(g, choose, [condition, a, b], dtype, ["bool", dtype, dtype])
