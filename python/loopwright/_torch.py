"""Kernels as PyTorch operators."""

import importlib
import keyword
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import _core
from ._core import Buffer, Expr, Kernel, Var
from ._errors import Error

OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "floordiv": operator.floordiv,
    "floormod": operator.mod,
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_not": lambda a: not a,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "truncdiv": lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
    "truncmod": lambda a, b: abs(a) % abs(b) * (-1 if a < 0 else 1),
    "select": lambda condition, a, b: a if condition else b,
    "if_then_else": lambda condition, a, b: a if condition else b,
    "cast": lambda a: a,
}


def schema_type(param: Buffer | Var, is_written: bool, at: int) -> str:
    if isinstance(param, Buffer):
        return f"Tensor(a{at}!)" if is_written else "Tensor"
    return "bool" if param.dtype == "bool" else "float" if "float" in param.dtype else "SymInt"


class Operator:
    """What PyTorch calls, with real tensors and with fake ones."""

    def __init__(self, kernel: Kernel, returns: Sequence[str]) -> None:
        # An import statement would have users' type checkers read all of PyTorch.
        self.torch: Any = importlib.import_module("torch")
        self.kernel = kernel
        self.function = function = kernel.function
        self.params = function.params
        self.written = kernel.written
        tensors = {param.name: param for param in self.params if isinstance(param, Buffer)}
        for name in returns:
            if name not in self.written:
                raise Error(f'{function.name} writes no parameter "{name}", so cannot return it')
        self.made = [tensors[name] for name in returns]
        self.given = [param for param in self.params if param.name not in returns]
        self.outputs = [*self.made, *function.results]
        self.sources = _core.size_sources(function, list(returns))
        for size in set(function.sizes) - {source.size for source in self.sources}:
            raise Error(f"only a parameter that is to be returned gives the size {size}")

    def schema(self) -> tuple[str, list[str]]:
        """The signature, and the names in it of the parameters that are written."""
        names = [param.name for param in self.given]
        if not all(n.isascii() and n.isidentifier() and not keyword.iskeyword(n) for n in names):
            names = [f"arg{at}" for at in range(len(names))]
        written = [param.name in self.written for param in self.given]
        types = map(schema_type, self.given, written, range(len(names)))
        params = ", ".join(f"{kind} {name}" for kind, name in zip(types, names, strict=True))
        results = (
            "Tensor" if len(self.outputs) == 1 else f"({', '.join(['Tensor'] * len(self.outputs))})"
        )
        return f"({params}) -> {results}", [n for n, w in zip(names, written, strict=True) if w]

    def evaluate(self, expr: int | Expr, values: Mapping[Any, Any]) -> Any:
        if isinstance(expr, int):
            return expr
        if expr.op in ("constant", "var"):
            return values.get(expr, expr.value)
        apply = {"min": self.torch.sym_min, "max": self.torch.sym_max, **OPERATORS}.get(expr.op)
        if apply is None:
            raise Error(f"an operator cannot find an extent of {expr}", "unsupported")
        return apply(*(self.evaluate(operand, values) for operand in expr.operands))

    def allocate(self, buffers: list[Buffer], arguments: dict[str, Any]) -> list[Any]:
        if not buffers:
            return []
        values = {p: arguments[p.name] for p in self.given if isinstance(p, Expr)}
        for source in self.sources:
            seen = arguments[source.param]
            if source.kind != "scalar":
                numbers = seen.shape if source.kind == "extent" else seen.stride()
                if source.dimension >= len(numbers):
                    raise Error(
                        f'argument "{source.param}" of {self.function.name} has the wrong rank'
                    )
                seen = numbers[source.dimension]
            values[source.size] = self.evaluate(source.value, {**values, source.observed: seen})
        device = self.device(arguments)
        return [
            self.torch.zeros(
                [self.evaluate(extent, values) for extent in buffer.shape],
                dtype=getattr(self.torch, buffer.dtype),
                device=device,
            )
            for buffer in buffers
        ]

    def device(self, arguments: dict[str, Any]) -> Any:
        return next((arguments[p.name].device for p in self.given if isinstance(p, Buffer)), "cpu")

    def by_name(self, arguments: Sequence[Any]) -> dict[str, Any]:
        return {param.name: value for param, value in zip(self.given, arguments, strict=True)}

    def fake(self, *arguments: Any) -> Any:
        return packed(self.allocate(self.outputs, self.by_name(arguments)))

    def run(self, *arguments: Any) -> Any:
        given = self.by_name(arguments)
        passed = dict(given)
        for param in self.given:
            if isinstance(param, Buffer) and not param.strides:
                passed[param.name] = given[param.name].contiguous()
        outputs = self.allocate(self.made, passed)
        passed.update(zip((buffer.name for buffer in self.made), outputs, strict=True))
        results = self.kernel(*(passed[param.name] for param in self.params))
        for name in self.written:
            if name in given and passed[name] is not given[name]:
                given[name].copy_(passed[name])
        others = [value for value in passed.values() if isinstance(value, self.torch.Tensor)]
        for result in (
            results if isinstance(results, tuple) else [] if results is None else [results]
        ):
            outputs.append(self.alone(result, others).to(self.device(given)))
            others.append(outputs[-1])
        return packed(outputs)

    def alone(self, result: Any, others: list[Any]) -> Any:
        """An operator's result must be as fake() says, and share no memory. A kernel's may."""
        if not isinstance(result, self.torch.Tensor):
            reversed_view = any(stride < 0 for stride in result.strides)
            return self.torch.from_dlpack(result, copy=reversed_view or None).clone(
                memory_format=self.torch.contiguous_format
            )
        start = result.data_ptr()
        storages = [other.untyped_storage() for other in others]
        shares = any(-result.nbytes < start - s.data_ptr() < s.nbytes() for s in storages)
        if shares or not result.is_contiguous():
            return result.clone(memory_format=self.torch.contiguous_format)
        return result


def packed(tensors: list[Any]) -> Any:
    return None if not tensors else tensors[0] if len(tensors) == 1 else tuple(tensors)


def torch_op(name: str, kernel: Kernel, returns: str | Sequence[str] = ()) -> Any:
    """Registers a kernel as the PyTorch operator `name`, as "mine::matmul", and gives that.

    It works under torch.compile, with symbolic sizes too. The operator takes the kernel's
    parameters and gives its results. Those written parameters that `returns` names are instead
    made for each call, as zeros, and come first among the results.
    """
    if not isinstance(kernel, Kernel):
        raise Error(f"an operator is made of a Kernel, not of {type(kernel).__name__}")
    if name.count("::") != 1:
        raise Error(f'an operator has a name such as "mine::matmul", not "{name}"')
    made = Operator(kernel, [returns] if isinstance(returns, str) else returns)
    schema, written = made.schema()
    op = made.torch.library.custom_op(name, made.run, mutates_args=written, schema=schema)
    op.register_fake(made.fake)
    return op
