"""Reductions, products and norms."""

import functools
import operator
import string
from typing import Any

from ..._script import T
from .. import reductions, views, windows
from ..elementwise import apply, broadcast, broadcast_dims, cast, wide
from ..graph import FLOATS, Graph, Value, convert, literal
from ..onnx_known import integers
from ..reductions import reduce
from ..scalars import FUNCTIONS
from ..sizes import Unsupported, product
from ..views import axis_of
from ..windows import Window
from .table import OPERATORS, Operator, dtype_of, takes


def reduction(kind: str, before: str = "", after: str = "") -> Operator:
    def fold(
        g: Graph, x: Value, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Value:
        given = [] if axes is None else integers(g, axes)
        every = given or ([] if noop_with_empty_axes else range(x.rank))
        terms = cast(g, x, wide(x.dtype))
        if before:
            terms = apply(g, abs if before == "abs" else lambda v: v * v, [terms], terms.dtype)
        result = reduce(g, kind, terms, every, bool(keepdims))
        if after:
            result = apply(
                g,
                FUNCTIONS[after],
                [result],
                x.dtype,
                result.dtype if x.dtype in FLOATS else "float64",
            )
        return cast(g, result, x.dtype)

    return fold


def position_of(kind: str) -> Operator:
    def find(
        g: Graph, x: Value, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> Value:
        return reductions.arg_extreme(g, kind, x, axis, bool(keepdims), bool(select_last_index))[1]

    return find


def softmax(logarithm: bool) -> Operator:
    def function(g: Graph, x: Value, axis: int | None = None, *, opset: int) -> Value:
        axis = axis_of((1 if opset < 13 else -1) if axis is None else axis, x.rank)
        rows = views.reshape(g, x, [*x.shape[:axis], product(x.shape[axis:])]) if opset < 13 else x
        return views.reshape(g, reductions.softmax(g, rows, axis, logarithm), x.shape)

    return function


@takes("CumSum")
def cumulative_sum(g: Graph, x: Value, axis: Value, exclusive: int = 0, reverse: int = 0) -> Value:
    at = axis_of(integers(g, axis)[0], x.rank)
    count = x.shape[at]

    def turned(y: Value) -> Value:
        return views.take_range(g, y, at, count - 1, count, -1) if reverse else y

    margins = [(exclusive, -exclusive)] + [(0, 0)] * (x.rank - at - 1)
    return turned(reductions.cumulative(g, operator.add, views.pad(g, turned(x), margins), at))


@takes("Einsum")
def einsum(g: Graph, *operands: Value, equation: str) -> Value:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    # An ellipsis stands for digits, which count from the last axis that it covers.
    counts = [
        x.rank - len(term.replace("...", "")) for x, term in zip(operands, terms, strict=True)
    ]
    digits = string.digits[: max(counts)][::-1]
    terms = [
        term.replace("...", digits[len(digits) - n :])
        for term, n in zip(terms, counts, strict=True)
    ]
    once = sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1)
    kept = right.replace("...", digits) if arrow else digits + "".join(once)
    dims: dict[str, Any] = {}
    for x, term in zip(operands, terms, strict=True):
        for letter, factors in zip(term, x.dims, strict=True):
            (dims[letter],) = broadcast_dims(g, [[dims.get(letter, ())], [factors]])
    summed = [letter for letter in dims if letter not in kept]
    spread = [
        broadcast(g, g.stored(x), [dims[c] for c in term])
        for x, term in zip(operands, terms, strict=True)
    ]
    dtype = wide(operands[0].dtype)

    def element(outer: list[Any]) -> Any:
        def term(inner: list[Any]) -> Any:
            at = dict(zip([*kept, *summed], outer + inner, strict=True))
            factors = (
                convert(x[[at[c] for c in own]], dtype)
                for x, own in zip(spread, terms, strict=True)
            )
            return functools.reduce(operator.mul, factors)

        return g.fold(reductions.REDUCERS["sum"], [dims[letter] for letter in summed], term)

    return cast(
        g, g.compute(dtype, [dims[c] for c in kept], element, range(len(kept))), operands[0].dtype
    )


@takes("LRN")
def local_response(
    g: Graph, x: Value, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Value:
    x = g.stored(x)
    squares = views.transpose(apply(g, lambda v: v * v, [x], wide(x.dtype)), 1, -1)
    window = Window([size], [1], [1], [((size - 1) // 2, size // 2)])
    means = views.transpose(windows.average_pool(g, squares, window, False, True, size), 1, -1)
    return apply(
        g, lambda v, m: v / T.pow(bias + alpha * m, literal(beta, m.dtype)), [x, means], x.dtype
    )


@takes("Gemm")
def gemm(
    g: Graph,
    a: Value,
    b: Value,
    c: Any = None,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    a, b = (views.transpose(x) if turns else x for x, turns in ((a, transA), (b, transB)))
    if a.dtype not in FLOATS and (alpha, beta) != (1, 1):
        raise Unsupported("scaling integers")
    return reductions.gemm(g, a, b, c, alpha, beta)


@takes("MatMulInteger")
def integer_product(g: Graph, a: Value, b: Value, a_zero: Any = None, b_zero: Any = None) -> Value:
    if a_zero and a_zero.rank == 1:
        a_zero = views.unsqueeze(g, a_zero, 1)
    a, b = (
        apply(g, operator.sub, [x, zero], "int32") if zero else x
        for x, zero in ((a, a_zero), (b, b_zero))
    )
    return reductions.matmul(g, a, b, "int32")


@takes("LayerNormalization")
def layer_norm(
    g: Graph,
    x: Value,
    gain: Value,
    bias: Any = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Any:
    result, *statistics = reductions.normalize(g, x, range(axis_of(axis, x.rank), x.rank), epsilon)
    kept = (cast(g, one, dtype_of(stash_type)) for one in statistics)
    return reductions.affine(g, result, gain, bias, x.dtype), *kept


@takes("BatchNormalization")
def batch_norm(
    g: Graph,
    x: Value,
    *terms: Value,
    epsilon: float = 1e-5,
    momentum: float = 0,
    spatial: int = 1,
    training_mode: int = 0,
) -> Value:
    if training_mode or not spatial:
        raise Unsupported("training, or statistics for each place")
    gain, bias, mean, variance = terms
    return reductions.batch_norm(g, x, gain, bias, mean, variance, epsilon)


@takes("InstanceNormalization")
def instance_norm(g: Graph, x: Value, gain: Value, bias: Value, epsilon: float = 1e-5) -> Value:
    return reductions.group_norm(g, x, x.shape[1], gain, bias, epsilon)[0]


OPERATORS.update(
    {
        **{
            f"Reduce{kind.title()}": reduction(kind)
            for kind in ("sum", "prod", "mean", "max", "min")
        },
        "ReduceL1": reduction("sum", "abs"),
        "ReduceL2": reduction("sum", "square", "sqrt"),
        "ReduceSumSquare": reduction("sum", "square"),
        "ReduceLogSum": reduction("sum", after="log"),
        "ArgMax": position_of("max"),
        "ArgMin": position_of("min"),
        "Softmax": softmax(False),
        "LogSoftmax": softmax(True),
        "MatMul": lambda g, a, b: cast(g, reductions.matmul(g, a, b), a.dtype),
        "GlobalAveragePool": lambda g, x: reduce(g, "mean", x, range(2, x.rank)),
        "GlobalMaxPool": lambda g, x: reduce(g, "max", x, range(2, x.rank)),
    }
)
