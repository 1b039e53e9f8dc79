"""Tensors as functions from indices to expressions, and the blocks that store them.

A view or an elementwise operator only composes such functions. A block is written where a value
would otherwise be computed twice.
"""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from .. import _core
from .._core import BlockBuilder, Buffer, Constant, Expr, FunctionBuilder
from .._script import T
from .sizes import Size, Sizes, Unsupported, plain, product, quotient

FLOATS = ("float16", "bfloat16", "float32", "float64")
INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
DTYPES = ("bool", *INTEGERS, *FLOATS)

# A value and its extent.
Digit: TypeAlias = tuple[Any, Size]
# The extents that a dimension was merged from, the outermost first. None is 1.
Factors: TypeAlias = tuple[Size, ...]


@dataclass(frozen=True, eq=False)
class Index:
    """A position along one dimension. It keeps its digits, so that a dimension which a reshape has
    merged is taken apart again with no division."""

    flat: Any
    digits: tuple[Digit, ...]
    extent: Size


Element: TypeAlias = Callable[[list[Index]], Any]


def index_of(position: Any, extent: Size) -> Index:
    if isinstance(position, Index):
        return position if position.extent == extent else index_of(position.flat, extent)
    return Index(position, () if extent == 1 else ((position, extent),), extent)


def factors_of(shape: Sequence[Size]) -> tuple[Factors, ...]:
    return tuple(() if extent == 1 else (plain(extent),) for extent in shape)


def literal(number: float, dtype: str) -> Any:
    return getattr(T, dtype)(
        bool(number) if dtype == "bool" else float(number) if dtype in FLOATS else int(number)
    )


def convert(expr: Any, dtype: str) -> Any:
    if not isinstance(expr, Expr):
        return literal(expr, dtype)
    if expr.dtype == dtype:
        return expr
    return expr != 0 if dtype == "bool" else expr.astype(dtype)


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor. An int64 that is made of positions and sizes stays an index or an int in `element`,
    so that the analyzer sees through masks."""

    dtype: str
    dims: tuple[Factors, ...]
    element: Element
    # Roughly how far apart its elements lie, in what they come from; 0 where they repeat.
    strides: tuple[float, ...] = ()
    depth: int = 0  # How many operators in a row each use would compute again.
    buffer: Buffer | None = None  # One that holds just this, with its dimensions in `order`.
    is_whole: bool = False  # Each index goes to a dimension of a buffer, which checks it.
    shape: tuple[Size, ...] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(map(product, self.dims)))
        object.__setattr__(self, "strides", self.strides or (0,) * len(self.dims))

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def order(self) -> tuple[int, ...]:
        """Its dimensions, from the outermost in memory. Those that repeat stay where they are."""
        moved = [at for at in range(self.rank) if self.strides[at] and self.dims[at]]
        ranked = iter(sorted(moved, key=lambda at: -self.strides[at]))
        return tuple(next(ranked) if at in moved else at for at in range(self.rank))

    def raw(self, positions: Sequence[Any]) -> Any:
        if 0 in self.shape:
            return literal(0, self.dtype)
        return self.element([index_of(*pair) for pair in zip(positions, self.shape, strict=True)])

    def __getitem__(self, positions: Sequence[Any]) -> Any:
        return convert(self.raw(positions), self.dtype)


class Graph:
    """A function that is being written."""

    def __init__(self, name: str, sizes: Callable[[FunctionBuilder], Sizes] = Sizes) -> None:
        self.builder = FunctionBuilder(name)
        self.sizes = sizes(self.builder)
        self.label = "value"  # Names the next blocks.
        self.uses: dict[str, int] = {}
        self.temporaries: set[Buffer] = set()  # Those that could still be returned.
        self.waiting: list[Callable[[], Value]] = []

    def fresh(self, label: str) -> str:
        name = re.sub(r"\W+", "_", label, flags=re.ASCII).strip("_")[-48:] or "value"
        name = "v" + name if name[0].isdigit() else name
        self.uses[name] = self.uses.get(name, 0) + 1
        return name if self.uses[name] == 1 else self.fresh(f"{name}_{self.uses[name]}")

    def index(self, digits: Sequence[Digit], extent: Size) -> Index:
        flat: Any = 0
        for at, (value, size) in enumerate(digits):
            flat = flat * self.sizes.expr(size) + value if at else value
        return Index(flat, tuple(digits), extent)

    def regroup(self, digits: Sequence[Digit], extents: Sequence[Size]) -> list[Index]:
        """The same position in a box of another shape."""
        rest = list(digits)
        indices = []
        for at, extent in enumerate(extents):
            taken: list[Digit] = []
            needed = extent
            while rest and needed != 1:
                value, size = rest[0]
                if (left := quotient(needed, size)) is not None:
                    taken.append(rest.pop(0))
                    needed = left
                elif (inner := quotient(size, needed)) is not None or len(rest) == 1:
                    inner = inner or product(extents[at + 1 :])
                    divisor = self.sizes.expr(inner)
                    taken.append((value if inner == 1 else value // divisor, needed))
                    rest[:1] = [] if inner == 1 else [(value % divisor, inner)]
                    needed = 1
                else:
                    size = product((size, rest[1][1]))
                    rest[:2] = [(self.index(rest[:2], size).flat, size)]
            indices.append(self.index(taken, extent))
        return indices

    def strides_for(self, shape: Sequence[Size], order: Sequence[int]) -> tuple[float, ...]:
        strides = [0.0] * len(shape)
        step = 1.0
        for at in reversed(order):
            strides[at] = step
            step *= max(self.sizes.hint(shape[at]), 1)
        return tuple(strides)

    def over(
        self, dtype: str, buffer: Buffer, dims: Sequence[Factors], order: Sequence[int]
    ) -> Value:
        """What `buffer` holds. It has a dimension for each factor, and one for an extent of 1."""

        def element(indices: list[Index]) -> Any:
            places = []
            for at in order:
                is_merged = len(dims[at]) > 1
                parts = self.regroup(indices[at].digits, dims[at]) if is_merged else [indices[at]]
                places += [part.flat for part in parts]
            return buffer[places]

        strides = self.strides_for([product(factors) for factors in dims], order)
        is_whole = all(len(factors) < 2 for factors in dims)
        return Value(dtype, tuple(dims), element, strides, buffer=buffer, is_whole=is_whole)

    def extents(self, dims: Sequence[Factors], order: Sequence[int]) -> list[Any]:
        return [self.sizes.expr(size) for at in order for size in dims[at] or (1,)]

    def input(
        self, name: str, dtype: str, shape: Sequence[Size], order: Sequence[int] | None = None
    ) -> Value:
        """A parameter, whose dimensions are those of the value in `order`."""
        check_dtype(dtype)
        dims, order = factors_of(shape), range(len(shape)) if order is None else order
        buffer = self.builder.input(self.fresh(name), dtype, self.extents(dims, order))
        return self.over(dtype, buffer, dims, order)

    def constant(
        self, make: Callable[[], Constant], dtype: str, shape: Sequence[int], order: Sequence[int]
    ) -> Value:
        """A constant, which the function lists only once it is read."""
        check_dtype(dtype)

        @functools.cache
        def listed() -> Value:
            return self.over(dtype, self.builder.constant(make()), factors_of(shape), order)

        return Value(
            dtype,
            factors_of(shape),
            lambda indices: listed().element(indices),
            self.strides_for(shape, order),
            is_whole=True,
        )

    def indices_of(
        self, variables: Sequence[Any], dims: Sequence[Factors], order: Sequence[int]
    ) -> list[Index]:
        each = iter(variables)
        found = {}
        for at in order:
            own = [next(each) for _ in dims[at] or (1,)]
            found[at] = self.index(list(zip(own, dims[at], strict=False)), product(dims[at]))
        return [found[at] for at in range(len(dims))]

    def postpone(
        self, dtype: str, dims: Sequence[Factors], element: Element, order: Sequence[int]
    ) -> Value:
        """As compute(), but blocks that are `early` go first. An epilogue can join a block's loops
        only if all else that it reads comes before."""
        label = self.label

        @functools.cache
        def written() -> Value:
            self.label, own = label, self.label
            value = self.compute(dtype, dims, element, order, early=True)
            self.label = own
            return value

        self.catch_up()
        self.waiting.append(written)
        strides = self.strides_for([product(factors) for factors in dims], order)
        return Value(dtype, tuple(dims), lambda at: written().element(at), strides)

    def catch_up(self) -> None:
        while self.waiting:
            self.waiting.pop()()

    def compute(
        self,
        dtype: str,
        dims: Sequence[Factors],
        element: Element,
        order: Sequence[int],
        early: bool = False,
    ) -> Value:
        """A block and its buffer. `element` gives a value of `dtype`, or a fold()."""
        check_dtype(dtype)
        if not early:
            self.catch_up()
        buffer = self.builder.compute(
            self.fresh(self.label),
            self.extents(dims, order),
            lambda *variables: element(self.indices_of(variables, dims, order)),
        )
        self.temporaries.add(buffer)
        return self.over(dtype, buffer, dims, order)

    def fold(
        self,
        reducer: Callable[..., Any],
        dims: Sequence[Factors],
        term: Element,
        order: Sequence[int] | None = None,
    ) -> Any:
        """`term` over a box, with the loops in `order`."""
        order = range(len(dims)) if order is None else order
        axes: list[Any] = []
        for extent in self.extents(dims, order):
            is_unit = isinstance(extent, int) and extent == 1
            axes.append(0 if is_unit else _core.reduce_axis(f"r{len(axes)}", extent))
        value = term(self.indices_of(axes, dims, order))
        loops = [axis for axis in axes if not isinstance(axis, int)]
        return reducer(value, loops) if loops else value

    def stored(self, value: Value) -> Value:
        """The same, but free to read many times."""
        if value.depth == 0:
            return value
        return self.compute(value.dtype, value.dims, value.__getitem__, value.order)

    def dense(self, value: Value, order: Sequence[int]) -> Value:
        """The same in a buffer that has a dimension for each of its own, in `order`."""
        if value.is_whole and self.is_laid_out(value, order):
            return value
        return self.compute(value.dtype, factors_of(value.shape), value.__getitem__, order)

    @staticmethod
    def is_laid_out(value: Value, order: Sequence[int]) -> bool:
        own, wanted = ([at for at in one if value.dims[at]] for one in (value.order, order))
        return own == wanted

    def empty(self, dtype: str, shape: Sequence[Size], order: Sequence[int]) -> "Draft":
        self.catch_up()
        dims = factors_of(shape)
        buffer = self.builder.temporary(self.fresh(self.label), dtype, self.extents(dims, order))
        self.temporaries.add(buffer)
        return Draft(self, self.over(dtype, buffer, dims, order))

    def result(self, value: Value, order: Sequence[int] | None = None) -> Value:
        """Makes it a result, dense with its dimensions in `order`. Gives what is stored."""
        order = list(range(value.rank) if order is None else order)
        if value.buffer not in self.temporaries or not self.is_laid_out(value, order):
            value = self.compute(value.dtype, value.dims, value.__getitem__, order)
        assert value.buffer is not None
        self.temporaries.remove(buffer := value.buffer)
        extents = self.extents(factors_of(value.shape), order)
        if list(map(repr, buffer.shape)) != list(map(repr, extents)):
            buffer = self.builder.reshape(self.fresh(self.label), buffer, extents)
        if order != sorted(order):
            back = [order.index(at) for at in range(value.rank)]
            buffer = self.builder.transpose(self.fresh(self.label), buffer, back)
        self.builder.result(buffer)
        return value


@dataclass
class Draft:
    """A buffer that several blocks write."""

    graph: Graph
    value: Value

    def write(
        self,
        shape: Sequence[Size],
        store: Callable[[list[Any]], tuple[Sequence[Any], Any]],
        order: Sequence[int],
    ) -> None:
        """For each point of a box, with the loops in `order`, `store` gives where and what."""
        builder = self.graph.builder
        extents = self.graph.extents(factors_of(shape), order)

        def fill(block: BlockBuilder, loops: Sequence[Any]) -> None:
            own = {
                at: block.spatial(f"v{at}", extent, loop)
                for at, extent, loop in zip(order, extents, loops, strict=True)
            }
            positions, element = store([own[at] for at in range(len(shape))])
            place = self.value.raw(positions)
            builder.store(place.buffer, place.operands, convert(element, self.value.dtype))

        if 0 not in shape and 0 not in self.value.shape:
            name = self.graph.fresh(self.graph.label)
            builder.grid(extents, lambda *loops: builder.block(name, lambda b: fill(b, loops)))


def check_dtype(dtype: str) -> None:
    if dtype not in DTYPES:
        raise Unsupported(f"{dtype} is not supported")
