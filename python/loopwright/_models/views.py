"""Operators that only move elements."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

from .._errors import Error
from .._script import T
from .elementwise import broadcast, broadcast_dims, cast, number, shared
from .graph import Graph, Index, Value, convert, factors_of
from .scalars import either
from .sizes import Size, plain, product

# Pieces of rows up to this long are chosen between where they are read, as the halves of RoPE are.
MAX_CHOSEN_ROW = 512


def axis_of(axis: int, rank: int) -> int:
    if not -max(rank, 1) <= axis < max(rank, 1):
        raise Error(f"there is no axis {axis} among {rank}")
    return axis % max(rank, 1)


def replaced(items: Sequence[Any], axis: int, *new: Any) -> tuple[Any, ...]:
    return (*items[:axis], *new, *items[axis + 1 :])


def permute(x: Value, order: Sequence[int]) -> Value:
    order = [axis_of(axis, x.rank) for axis in order]
    return Value(
        x.dtype,
        tuple(x.dims[at] for at in order),
        lambda indices: x.raw([indices[order.index(at)] for at in range(x.rank)]),
        tuple(x.strides[at] for at in order),
        x.depth,
    )


def transpose(x: Value, first: int = -1, second: int = -2) -> Value:
    if x.rank < 2:
        return x
    order = list(range(x.rank))
    order[first], order[second] = order[second], order[first]
    return permute(x, order)


def reshape(g: Graph, x: Value, shape: Sequence[Size]) -> Value:
    """One extent may be -1."""
    total = product(x.shape)
    if -1 in shape:
        rest = g.sizes.floordiv(total, -product(shape))
        shape = replaced(shape, list(shape).index(-1), rest)
    shape = tuple(map(plain, shape))
    if shape == x.shape:
        return x
    if not g.sizes.equal(total, product(shape)):
        raise Error(f"the shape {list(x.shape)} cannot become {list(shape)}")
    if total == 0:
        return Value(x.dtype, factors_of(shape), x.element)
    split = g.regroup([(0, size) for factors in x.dims for size in factors], shape)
    dims = [tuple(size for _, size in index.digits) for index in split]
    own_steps = g.strides_for(x.shape, range(x.rank))
    strides = []
    for step in g.strides_for(shape, range(len(shape))):
        source = next((at for at in range(x.rank) if own_steps[at] <= step and x.dims[at]), None)
        strides.append(0 if source is None else x.strides[source] * step / own_steps[source])
    return Value(
        x.dtype,
        tuple(
            factors if product(factors) == extent else factors_of([extent])[0]
            for factors, extent in zip(dims, shape, strict=True)
        ),
        lambda indices: x.raw(g.regroup([d for i in indices for d in i.digits], x.shape)),
        tuple(strides),
        x.depth,
    )


def unsqueeze(g: Graph, x: Value, *axes: int) -> Value:
    shape = list(x.shape)
    for axis in sorted(axis_of(axis, x.rank + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return reshape(g, x, shape)


def squeeze(g: Graph, x: Value, axes: Sequence[int]) -> Value:
    """Drops those of the axes whose extent is 1."""
    named = {axis_of(axis, x.rank) for axis in axes}
    kept = [n for at, n in enumerate(x.shape) if at not in named or not g.sizes.equal(n, 1)]
    return reshape(g, x, kept)


def along(g: Graph, x: Value, axis: int, rank: int) -> Value:
    """A vector, as it broadcasts along `axis` of a tensor."""
    return reshape(g, x, replaced([1] * rank, axis, -1))


def expand(g: Graph, x: Value, shape: Sequence[Size]) -> Value:
    return x if tuple(shape) == x.shape else broadcast(g, x, factors_of(shape))


def take_range(g: Graph, x: Value, axis: int, start: Size, count: Size, step: int = 1) -> Value:
    if start == 0 and step == 1 and count == x.shape[axis]:
        return x
    first = g.sizes.expr(start)
    return Value(
        x.dtype,
        replaced(x.dims, axis, *factors_of([count])),
        lambda at: x.raw(replaced(at, axis, first + at[axis].flat * step)),
        x.strides,
        x.depth,
    )


def span(g: Graph, extent: Size, start: Size, stop: Size, step: int) -> tuple[Size, Size]:
    """The first position and the count of a slice, by Python's rules."""
    sizes = g.sizes
    low, high = (0, extent) if step > 0 else (-1, extent - 1)

    def clamped(end: Size) -> Size:
        # Exporters spell "to the end" with the greatest integers.
        if isinstance(end, int) and abs(end) >= 2**62:
            return high if end > 0 else low
        return (
            sizes.least(end, high) if sizes.is_natural(end) else sizes.greatest(end + extent, low)
        )

    first = clamped(start)
    length = (clamped(stop) - first) * (1 if step > 0 else -1)
    return first, sizes.ceildiv(sizes.greatest(length, 0), abs(step))


def sliced(g: Graph, x: Value, axis: int, start: Size, stop: Size, step: int = 1) -> Value:
    axis = axis_of(axis, x.rank)
    return take_range(g, x, axis, *span(g, x.shape[axis], start, stop, step), step)


def select(g: Graph, x: Value, axis: int, position: Size) -> Value:
    axis = axis_of(axis, x.rank)
    extent = x.shape[axis]
    if not g.sizes.is_natural(position + extent) or g.sizes.is_natural(position - extent):
        raise Error(f"the index {position} is out of bounds: the extent is {extent}")
    one = take_range(g, x, axis, position if g.sizes.is_natural(position) else position + extent, 1)
    return reshape(g, one, replaced(x.shape, axis))


def split(g: Graph, x: Value, axis: int, counts: Sequence[Size]) -> list[Value]:
    x, axis = shared(g, x), axis_of(axis, x.rank)
    starts = itertools.accumulate(counts, initial=0)
    return [take_range(g, x, axis, start, n) for start, n in zip(starts, counts, strict=False)]


def tile(g: Graph, x: Value, repeats: Sequence[Size]) -> Value:
    x = reshape(g, x, [1] * (len(repeats) - x.rank) + list(x.shape))
    pairs = list(zip(repeats, x.shape, strict=True))
    spaced = reshape(g, x, [n for _, extent in pairs for n in (1, extent)])
    return reshape(g, expand(g, spaced, sum(pairs, ())), [product(pair) for pair in pairs])


def concatenate(g: Graph, pieces: Sequence[Value], axis: int) -> Value:
    pieces = [piece for piece in pieces if 0 not in piece.shape] or list(pieces)
    head = pieces[0]
    axis = axis_of(axis, head.rank)
    if len(pieces) == 1:
        return head
    others = broadcast_dims(g, [replaced(piece.dims, axis) for piece in pieces])
    starts = list(itertools.accumulate((piece.shape[axis] for piece in pieces), initial=0))
    dims = (*others[:axis], *factors_of([starts[-1]]), *others[axis:])
    offsets = [g.sizes.expr(start) for start in starts]

    def chosen(at: list[Index], count: int = len(pieces)) -> Any:
        def last() -> Any:
            piece = pieces[count - 1]
            element = piece.raw(replaced(at, axis, at[axis].flat - offsets[count - 1]))
            return element if isinstance(at[axis].flat, int) else convert(element, piece.dtype)

        if count == 1:
            return last()
        return either(at[axis].flat < offsets[count - 1], lambda: chosen(at, count - 1), last)

    model = max(pieces, key=lambda piece: g.sizes.hint(piece.shape[axis]))
    lazy = Value(head.dtype, dims, chosen, model.strides, max(p.depth for p in pieces) + 1)
    is_short = isinstance(starts[-1], int) and starts[-1] <= MAX_CHOSEN_ROW
    if is_short and axis == head.rank - 1 and (len(pieces) == 2 or head.dtype == "int64"):
        return lazy
    order = model.order
    draft = g.empty(head.dtype, lazy.shape, order)
    for piece, offset in zip(pieces, offsets, strict=False):

        def store(at: list[Any], piece: Value = piece, offset: Any = offset) -> tuple[Any, Any]:
            return replaced(at, axis, at[axis] + offset), piece[at]

        draft.write(piece.shape, store, order)
    return draft.value


def pad(
    g: Graph,
    x: Value,
    margins: Sequence[tuple[Size, Size]],
    fill: Any = 0,
    mode: str = "constant",
    gaps: Sequence[int] | None = None,
) -> Value:
    """`margins` and `gaps` are for the last axes. A margin may be negative, and a gap is the
    distance that neighbours are moved apart to."""
    margins = [(0, 0)] * (x.rank - len(margins)) + list(margins)
    steps = [1] * (x.rank - len(gaps or ())) + list(gaps or ())
    if all(margin == (0, 0) for margin in margins) and set(steps) <= {1}:
        return x
    x = x if mode == "constant" else shared(g, x)
    inner = [plain((n - 1) * step + 1) for n, step in zip(x.shape, steps, strict=True)]
    changed = [at for at in range(x.rank) if margins[at] != (0, 0) or steps[at] > 1]
    dims = list(x.dims)
    for at in changed:
        (dims[at],) = factors_of([plain(inner[at] + sum(margins[at]))])

    def element(indices: list[Index]) -> Any:
        places: list[Any] = list(indices)
        tests = []
        for at in changed:
            i, n = indices[at].flat - g.sizes.expr(margins[at][0]), g.sizes.expr(inner[at])
            if mode == "reflect":
                i = 0 if inner[at] == 1 else (n - 1) - abs(abs(i) % (2 * n - 2) - (n - 1))
            elif mode != "constant":
                i = i % n if mode == "wrap" else T.min(T.max(i, 0), n - 1)
            else:
                tests += [i >= 0] * (margins[at][0] != 0) + [i < n] * (margins[at][1] != 0)
                tests += [i % steps[at] == 0] * (steps[at] > 1)
            places[at] = i // steps[at] if steps[at] > 1 else i
        inside = functools.reduce(lambda a, b: a & b, tests) if tests else True
        return either(inside, lambda: x[places], lambda: convert(number(g, fill, x.dtype), x.dtype))

    return Value(x.dtype, tuple(dims), element, x.strides, x.depth + 1)


def subscript(g: Graph, indices: Value, at: Sequence[Any], extent: Size, wraps: bool) -> Any:
    """An index from data. With `wraps`, a negative one counts from the end."""
    index = indices.raw(at)
    if isinstance(index, int):
        return index + g.sizes.expr(extent) if wraps and index < 0 else index
    if not wraps or index.op == "var":
        return index
    return T.Select(index < 0, index + convert(g.sizes.expr(extent), index.dtype), index)


def checked(g: Graph, x: Value) -> Value:
    """`x` with no view in the way, so that an index from data is checked against its own extent."""
    return x if x.is_whole else g.dense(x, x.order)


def gather(g: Graph, x: Value, indices: Sequence[Value | None], wraps: bool = True) -> Value:
    """NumPy's indexing by arrays, where None takes a whole axis."""
    given = {at: cast(g, one, "int64") for at, one in enumerate(indices) if one is not None}
    x = checked(g, x)
    box = broadcast_dims(g, [one.dims for one in given.values()])
    # A long formula in a subscript only keeps the analyzer busy.
    given = {at: g.stored(one) if one.depth > 2 else one for at, one in given.items()}
    given = {at: broadcast(g, shared(g, one), box) for at, one in given.items()}
    first = min(given) if max(given) - min(given) < len(given) else 0
    kept = [at for at in range(x.rank) if at not in given]
    dims = [x.dims[at] for at in kept]

    def element(at: list[Index]) -> Any:
        places = dict(zip(kept, at[:first] + at[first + len(box) :], strict=True))
        for axis, one in given.items():
            places[axis] = subscript(g, one, at[first : first + len(box)], x.shape[axis], wraps)
        return x.raw([places[axis] for axis in range(x.rank)])

    result = Value(x.dtype, (*dims[:first], *box, *dims[first:]), element)
    return Value(x.dtype, result.dims, element, g.strides_for(result.shape, range(result.rank)), 1)


def gather_along(g: Graph, x: Value, axis: int, indices: Value, wraps: bool) -> Value:
    x, axis = checked(g, x), axis_of(axis, x.rank)

    def element(at: list[Index]) -> Any:
        return x.raw(replaced(at, axis, subscript(g, indices, at, x.shape[axis], wraps)))

    strides = g.strides_for(indices.shape, range(indices.rank))
    return Value(x.dtype, indices.dims, element, strides, indices.depth + 1)


def scatter(
    g: Graph, x: Value, updates: Value, places: Sequence[Value], wraps: bool, combine: Any = None
) -> Value:
    """A copy of `x` with `updates` at `places`, which has a tensor of their shape for each axis."""
    draft = g.empty(x.dtype, x.shape, x.order)
    draft.write(x.shape, lambda at: (at, x[at]), x.order)

    def store(at: list[Any]) -> tuple[Any, Any]:
        place = [subscript(g, one, at, n, wraps) for one, n in zip(places, x.shape, strict=True)]
        new = convert(updates[at], x.dtype)
        return place, combine(draft.value[place], new) if combine else new

    draft.write(updates.shape, store, range(updates.rank))
    return draft.value
