"""The extents of a model's tensors: integers, or SymPy expressions of its symbolic sizes."""

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from .._core import Analyzer, FunctionBuilder, Var
from .._errors import Error
from .._script import T

Size: TypeAlias = Any

# By the names of the classes of SymPy and of PyTorch.
OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Min": T.min,
    "Max": T.max,
}


class Unsupported(Error):
    """What a model needs and the library lacks."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "unsupported")


def plain(size: Size) -> Size:
    """An int wherever it is a constant."""
    return size if isinstance(size, int) or getattr(size, "free_symbols", None) else int(size)


def size_of(size: Any) -> Size:
    """Of an int, or of a SymInt of PyTorch."""
    return plain(size.node.expr) if hasattr(size, "node") else size


def product(sizes: Iterable[Size]) -> Size:
    return plain(math.prod(sizes))


@functools.lru_cache(maxsize=4096)
def quotient(a: Size, b: Size) -> Size | None:
    """`a / b`, if that is whole for all sizes."""
    if a == b:
        return 1
    if isinstance(a, int) and isinstance(b, int):
        return a // b if b != 0 and a % b == 0 else None
    top, bottom = (a / b).cancel().as_numer_denom()
    return plain(top.factor()) if bottom == 1 else None


class Sizes:
    """The symbols of one function. What cannot be proved of them goes by the values that they have
    in the first call, and becomes a fact of the function."""

    def __init__(self, builder: FunctionBuilder) -> None:
        self.builder = builder
        self.analyzer = Analyzer()
        self.variables: dict[Size, Var] = {}
        self.hints: dict[Size, int] = {}
        self.guards: list[Size] = []  # Each is at least 0.
        self.expr = functools.cache(self.to_expr)
        self.hint = functools.cache(self.to_hint)

    def declare(self, symbol: Size, hint: int, is_argument: bool = False) -> None:
        name = str(symbol)
        self.variables[symbol] = (
            self.builder.scalar(name, "index") if is_argument else self.builder.size(name)
        )
        self.hints[symbol] = hint
        self.is_natural(symbol - 1)

    def to_hint(self, size: Size) -> int:
        return size if isinstance(size, int) else int(size.xreplace(self.hints))

    def to_expr(self, size: Size) -> Any:
        size = plain(size)
        kind = type(size).__name__
        if isinstance(size, int) or size in self.variables:
            return self.variables.get(size, size)
        if kind in OPERATORS and all(part.is_integer for part in size.args):
            return functools.reduce(OPERATORS[kind], map(self.expr, size.args))
        if kind == "Pow" and size.exp.is_Integer and size.exp > 0:
            return math.prod([self.expr(size.base)] * int(size.exp))
        if kind == "floor":
            top, bottom = size.args[0].as_numer_denom()
            return self.expr(top) // self.expr(bottom)
        raise Unsupported(f"the size {size} does not follow from the inputs' shapes")

    def floordiv(self, a: Size, b: Size) -> Size:
        whole = quotient(a, b)
        return plain(a // b) if whole is None else whole

    def ceildiv(self, a: Size, b: Size) -> Size:
        return self.floordiv(a + b - 1, b)

    def decide(self, size: Size) -> bool:
        return self.hint(size) >= 0

    def is_natural(self, size: Size) -> bool:
        """Whether it is at least 0."""
        size = plain(size)
        if isinstance(size, int):
            return size >= 0
        expr = self.expr(size)
        for answer, claim in (True, expr >= 0), (False, expr < 0):
            if self.analyzer.prove(claim):
                return answer
        answer = self.decide(size)
        guard = size if answer else -size - 1
        self.guards.append(guard)
        self.analyzer.assume(self.expr(guard) >= 0)
        self.builder.assume(self.expr(guard) >= 0)
        return answer

    def equal(self, a: Size, b: Size) -> bool:
        # The test that fails goes first, so that the other leaves no guard.
        low, high = sorted((a, b), key=self.hint)
        return bool(a == b) or (self.is_natural(low - high) and self.is_natural(high - low))

    def least(self, a: Size, b: Size) -> Size:
        return plain(a if self.is_natural(b - a) else b)

    def greatest(self, a: Size, b: Size) -> Size:
        return plain(a if self.is_natural(a - b) else b)
