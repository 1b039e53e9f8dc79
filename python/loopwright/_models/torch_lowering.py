"""From the nodes of a graph of ATen's operators to a function."""

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

import sympy
import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch.fx import Node
from torch.utils._sympy.functions import FloorDiv

from .._arrays import dtype_name
from .._core import Constant, FunctionBuilder
from .aten import DECOMPOSED, OPERATORS
from .elementwise import cast, shared
from .graph import Graph, Value, check_dtype
from .sizes import Size, Sizes, Unsupported, plain, quotient, size_of

# They say where a result lies, which its node records too.
PLACEMENT = ("dtype", "device", "layout", "pin_memory", "memory_format", "non_blocking")


def name_of(target: Any) -> str:
    is_ours = getattr(target, "namespace", "") in ("aten", "prims")
    return str(target.overloadpacket.__name__) if is_ours else ""


@functools.cache
def decompositions() -> dict[Any, Any]:
    table = {**core_aten_decompositions()}
    table |= get_decompositions([getattr(torch.ops.aten, name) for name in DECOMPOSED])

    def is_taken(op: Any) -> bool:
        composite = torch._C.DispatchKey.CompositeImplicitAutograd
        return name_of(op) in OPERATORS and not op.has_kernel_for_dispatch_key(composite)

    return {op: function for op, function in table.items() if not is_taken(op)}


def hint_of(size: Any) -> int:
    hint = size.node.hint if isinstance(size, torch.SymInt) else size
    if hint is None:
        raise Unsupported("a size that depends on data")
    return int(hint)


def order_of(tensor: Any) -> list[int]:
    """Its dimensions, from the outermost in memory. Those of one element keep their places."""
    moved = [at for at, extent in enumerate(tensor.shape) if hint_of(extent) > 1]
    ranked = iter(sorted(moved, key=lambda at: -hint_of(tensor.stride(at))))
    return [next(ranked) if at in moved else at for at in range(tensor.dim())]


def is_free(node: Node) -> bool:
    """Whether it is a view or a size, which any side that needs it makes for itself."""
    if node.op != "call_function":
        return False
    if node.target is operator.getitem:
        return is_free(node.all_input_nodes[0])
    is_view = getattr(node.target, "is_view", False) and name_of(node.target) in OPERATORS
    example = node.meta.get("val")
    is_size = isinstance(example, torch.SymInt) and example.node.hint is not None
    return (is_view and node.target is not torch.ops.aten.view.dtype) or is_size


class TorchSizes(Sizes):
    """A symbol becomes a parameter when it is first used, and what is decided becomes a guard."""

    def __init__(self, builder: FunctionBuilder, find: Callable[[Size], Any]) -> None:
        super().__init__(builder)
        self.find = find
        self.environment: Any = None

    def declare_all(self, size: Size) -> None:
        for symbol in sorted(getattr(size, "free_symbols", ()), key=str):
            if symbol not in self.variables:
                example = self.find(symbol)
                self.environment = example.node.shape_env
                self.declare(symbol, hint_of(example), is_argument=True)

    def to_expr(self, size: Size) -> Any:
        self.declare_all(size)
        return super().to_expr(size)

    def to_hint(self, size: Size) -> int:
        self.declare_all(size)
        return super().to_hint(size)

    def floordiv(self, a: Size, b: Size) -> Size:
        whole = quotient(a, b)
        return plain(FloorDiv(sympy.sympify(a), sympy.sympify(b))) if whole is None else whole

    def decide(self, size: Size) -> bool:
        if self.environment is None:
            return super().decide(size)
        return bool(self.environment.evaluate_expr(sympy.Ge(size, 0)))


@functools.cache
def wishes_of(function: Callable[..., Any]) -> set[str]:
    parameters = inspect.signature(function).parameters.values()
    return {one.name for one in parameters if one.kind is one.KEYWORD_ONLY}


class Lowering:
    """Writes some nodes of a graph. What they take from the others becomes an argument."""

    def __init__(self, name: str, symbols: dict[Size, Node], weights: set[Node], root: Any) -> None:
        self.graph = Graph(name, lambda builder: TorchSizes(builder, self.take_symbol))
        self.symbols = symbols
        self.weight_nodes = weights
        self.root = root
        self.values: dict[Node, Any] = {}
        self.arguments: list[Node] = []
        self.weights: dict[str, Node] = {}  # By the names of their constants.

    def take_symbol(self, symbol: Size) -> Any:
        node = self.symbols.get(symbol)
        if node is None or hint_of(node.meta["val"]) < 0:
            raise Unsupported(f"the size {symbol} does not follow from the inputs")
        self.arguments.append(node)
        return node.meta["val"]

    def take_tensor(self, node: Node, order: Sequence[int] | None = None) -> Value:
        g, example = self.graph, node.meta["val"]
        if example.layout != torch.strided or example.is_conj() or example.is_neg():
            raise Unsupported("a tensor that is not plain")
        dtype, shape = dtype_name(example.dtype), [size_of(extent) for extent in example.shape]
        order = order_of(example) if order is None else order
        check_dtype(dtype)
        if node.op == "get_attr":
            held = operator.attrgetter(str(node.target))(self.root)
            with torch._subclasses.fake_tensor.unset_fake_temporarily():
                held = held.detach().cpu().permute(order).contiguous()
            return g.constant(lambda: Constant.copy_of(g.fresh("held"), held), dtype, shape, order)
        if node not in self.weight_nodes:
            value = g.input(node.name, dtype, shape, order)
            self.arguments.append(node)
            return value

        def make() -> Constant:
            name = g.fresh(node.name)
            self.weights[name] = node
            return Constant.unbound(name, dtype, [shape[at] for at in order])

        return g.constant(make, dtype, shape, order)

    def value_of(self, node: Node) -> Any:
        if node not in self.values:
            example = node.meta.get("val")
            if isinstance(example, torch.SymInt | int):
                return size_of(example)
            if is_free(node):
                self.add(node)
            elif isinstance(example, torch.Tensor):
                self.values[node] = self.take_tensor(node)
            else:
                raise Unsupported(f"an operand of the type {type(example).__name__}")
        return self.values[node]

    def add(self, node: Node, is_result: bool = False) -> None:
        """Raises Error if it cannot."""
        g, example = self.graph, node.meta["val"]
        given, named = torch.fx.map_arg((node.args, node.kwargs), self.value_of)
        g.label = node.name
        value = (
            given[0][given[1]] if node.target is operator.getitem else self.call(node, given, named)
        )
        if isinstance(example, torch.Tensor):
            shape = [hint_of(extent) for extent in example.shape]
            if value is None or [g.sizes.hint(extent) for extent in value.shape] != shape:
                raise Unsupported("this result of it")
            value = cast(g, value, dtype_name(example.dtype))
            if is_result:
                value = g.result(value, order_of(example))
            value = shared(g, value) if len(node.users) > 1 else value
        elif any(value[user.args[1]] is None and user.users for user in node.users):
            raise Unsupported("a further result of it")
        self.values[node] = value

    def call(self, node: Node, given: Any, named: dict[str, Any]) -> Any:
        function = OPERATORS[name_of(node.target)]
        named = {name: value for name, value in named.items() if name not in PLACEMENT}
        example, wishes = node.meta["val"], wishes_of(function)
        if "dtype" in wishes:
            named["dtype"] = dtype_name(example.dtype)
        if "shape" in wishes:
            named["shape"] = [size_of(extent) for extent in example.shape]
        if "source" in wishes:
            named["source"] = node.all_input_nodes[0].meta["val"]
        if "promoted" in wishes:
            first, *rest = torch.fx.map_arg(node.args, lambda operand: operand.meta["val"])
            other = 0 if rest and isinstance(rest[0], torch.SymInt) else (*rest, first)[0]
            named["promoted"] = dtype_name(torch.result_type(first, other))
        try:
            return function(self.graph, *given, **named)
        except TypeError as error:
            raise Unsupported("these arguments") from error
