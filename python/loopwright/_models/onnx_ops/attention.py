"""PyTorch exports attention with `Where(IsNaN(p), 0, p)` between the softmax and the product, which
would keep the two from being fused. A row of `p` is NaN as a whole, when its sum is. So the test
can follow the product."""

from collections.abc import Mapping, Sequence
from typing import Any

from onnx import helper

from ..._script import T
from .. import reductions
from ..elementwise import apply, cast, where
from ..graph import Graph, Value
from ..onnx_known import NotKnown, known
from .table import OPERATORS, takes

JOINED = "SoftmaxWithoutNaNThenMatMul"


def with_attention_joined(nodes: Sequence[Any], uses: Mapping[str, int]) -> list[Any]:
    makers = {name: node for node in nodes for name in node.output}

    def maker(name: str, kind: str, count: int) -> Any:
        node = makers.get(name)
        return node if node is not None and node.op_type == kind and uses[name] == count else None

    changed: dict[str, Any] = {}
    for product in (node for node in nodes if node.op_type == "MatMul" and len(node.input) == 2):
        choice = maker(product.input[0], "Where", 1)
        if choice is None or len(choice.input) != 3:
            continue
        test, softmax = maker(choice.input[0], "IsNaN", 1), maker(choice.input[2], "Softmax", 2)
        if test is None or softmax is None or test.input != softmax.output:
            continue
        inputs = [*softmax.input, choice.input[1], product.input[1]]
        joined = helper.make_node(JOINED, inputs, product.output, product.name)
        joined.attribute.extend(softmax.attribute)
        changed |= {one.output[0]: None for one in (softmax, test, choice)}
        changed[product.output[0]] = joined
    each = (changed.get(node.output[0], node) if node.output else node for node in nodes)
    return [node for node in each if node is not None]


def is_zero(g: Graph, x: Value) -> bool:
    try:
        return x.rank < 2 and known(g, x) == [0]
    except NotKnown:
        return False


@takes(JOINED)
def joined(
    g: Graph, x: Value, fill: Value, v: Value, axis: int | None = None, *, opset: int
) -> Any:
    is_last = axis in (-1, x.rank - 1) or (axis is None and opset >= 13)
    if not is_last or min(x.rank, v.rank) < 2 or not is_zero(g, fill):
        p = g.stored(OPERATORS["Softmax"](g, x, axis, opset=opset))
        return OPERATORS["MatMul"](g, where(g, OPERATORS["IsNaN"](g, p), fill, p, p.dtype), v)
    p, total = reductions.softmax_and_sum(g, x, -1)
    product = reductions.matmul(g, p, v)
    is_nan = apply(g, T.isnan, [total], "bool", total.dtype)
    return cast(g, where(g, is_nan, 0, product, product.dtype), x.dtype)
