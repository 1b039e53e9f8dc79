"""Views, copies, indexing and new tensors."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .. import reductions, views
from ..elementwise import apply, broadcast, cast, full, positions, where
from ..graph import Graph, Value
from ..sizes import Size, Unsupported, plain, size_of
from ..views import axis_of, replaced
from .table import OPERATORS, Operator, takes


@takes("clone", "alias", "detach", "lift_fresh_copy", "_to_copy", "convert_element_type")
def same(g: Graph, x: Value, *_: Any) -> Value:
    return x


@takes("copy")
def copy(g: Graph, x: Value, source: Value, *_: Any) -> Value:
    return views.expand(g, source, x.shape)


@takes("expand")
def expand(g: Graph, x: Value, shape: Sequence[Size], implicit: bool = False) -> Value:
    return views.expand(
        g, x, [x.shape[at] if shape[at] == -1 else shape[at] for at in range(-len(shape), 0)]
    )


@takes("as_strided")
def as_strided(
    g: Graph,
    x: Value,
    shape: Sequence[Size],
    strides: Sequence[Size],
    offset: Any = None,
    *,
    source: Any,
) -> Value:
    """Only as pools use it, to give other strides to dimensions of one element."""
    own = [
        (size_of(n), size_of(step)) for n, step in zip(source.shape, source.stride(), strict=True)
    ]
    wanted = zip(shape, strides, strict=True)
    if offset is not None or [p for p in own if p[0] != 1] != [p for p in wanted if p[0] != 1]:
        raise Unsupported("strides that move elements")
    return views.reshape(g, x, shape)


@takes("squeeze")
def squeeze(g: Graph, x: Value, axes: Any = None) -> Value:
    every = range(x.rank) if axes is None else [axes] if isinstance(axes, int) else axes
    return views.squeeze(g, x, every)


@takes("slice")
def sliced(
    g: Graph, x: Value, axis: int = 0, start: Any = None, stop: Any = None, step: int = 1
) -> Value:
    return views.sliced(g, x, axis, start or 0, 2**63 if stop is None else stop, step)


@takes("slice_scatter")
def slice_scatter(
    g: Graph,
    x: Value,
    new: Value,
    axis: int = 0,
    start: Any = None,
    stop: Any = None,
    step: int = 1,
) -> Value:
    axis = axis_of(axis, x.rank)
    first, count = views.span(g, x.shape[axis], start or 0, 2**63 if stop is None else stop, step)
    if count == 0:
        return x
    margins = [(first, plain(x.shape[axis] - first - (count - 1) * step - 1))]
    margins += [(0, 0)] * (x.rank - axis - 1)
    gaps = [step] + [1] * (x.rank - axis - 1)
    inside = views.pad(g, full(g, new.shape, True, "bool"), margins, False, gaps=gaps)
    return where(g, inside, views.pad(g, cast(g, new, x.dtype), margins, gaps=gaps), x, x.dtype)


@takes("split")
def split(g: Graph, x: Value, size: Size, axis: int = 0) -> list[Value]:
    count = g.sizes.hint(g.sizes.ceildiv(x.shape[axis], size))
    return views.split(g, x, axis, [size] * (count - 1) + [x.shape[axis] - size * (count - 1)])


@takes("cat")
def cat(g: Graph, pieces: Sequence[Value], axis: int = 0, *, dtype: str) -> Value:
    kept = [piece for piece in pieces if piece.shape != (0,)] or pieces[:1]
    return views.concatenate(g, [cast(g, piece, dtype) for piece in kept], axis)


@takes("flip")
def flip(g: Graph, x: Value, axes: Sequence[int]) -> Value:
    for axis in reductions.axes_of(axes, x.rank):
        x = views.take_range(g, x, axis, x.shape[axis] - 1, x.shape[axis], -1)
    return x


def padding(mode: str) -> Operator:
    def pad(g: Graph, x: Value, margins: Sequence[Size], fill: Any = 0) -> Value:
        return views.pad(
            g, x, list(zip(margins[::2], margins[1::2], strict=True))[::-1], fill, mode
        )

    return pad


@takes("embedding")
def embedding(g: Graph, table: Value, rows: Value, *_: Any) -> Value:
    return views.gather(g, table, [rows], wraps=False)


@takes("index_select")
def index_select(g: Graph, x: Value, axis: int, rows: Value) -> Value:
    leading: list[Any] = [None] * axis_of(axis, x.rank)
    return views.gather(g, x, [*leading, views.reshape(g, rows, [-1])], wraps=False)


@takes("index", "_unsafe_index")
def index(g: Graph, x: Value, indices: Sequence[Value | None]) -> Value:
    if any(one and one.dtype in ("bool", "uint8") for one in indices):
        raise Unsupported("indexing by a mask")
    return views.gather(g, x, indices)


@takes("index_put")
def index_put(
    g: Graph, x: Value, indices: Sequence[Value | None], new: Value, accumulate: bool = False
) -> Value:
    if len(indices) == 1 and indices[0] and indices[0].dtype == "bool" and new.rank == 0:
        mask = views.reshape(g, indices[0], (*indices[0].shape, *[1] * (x.rank - indices[0].rank)))
        x = g.stored(x)
        return where(
            g, mask, apply(g, operator.add, [x, new], x.dtype) if accumulate else new, x, x.dtype
        )
    # Nothing is read at these places, so the store is what checks them.
    places = [
        index(g, replace(positions(x.shape, at), is_whole=True), indices) for at in range(x.rank)
    ]
    updates = broadcast(g, views.squeeze(g, new, range(new.rank - places[0].rank)), places[0].dims)
    return views.scatter(g, x, updates, places, False, operator.add if accumulate else None)


def scattering(combine: Any) -> Operator:
    def scatter(g: Graph, x: Value, axis: int, rows: Value, new: Any) -> Value:
        if not isinstance(new, Value):
            new = full(g, rows.shape, new, x.dtype)
        for at, extent in enumerate(rows.shape):
            new = views.take_range(g, new, at, 0, extent)
        places = [positions(rows.shape, at) for at in range(x.rank)]
        return views.scatter(
            g, x, new, replaced(places, axis_of(axis, x.rank), rows), False, combine
        )

    return scatter


OPERATORS.update(
    {
        "view": views.reshape,
        "_unsafe_view": views.reshape,
        "unsqueeze": views.unsqueeze,
        "select": views.select,
        "repeat": views.tile,
        "t": lambda g, x: views.transpose(x),
        "transpose": lambda g, x, first, second: views.transpose(x, first, second),
        "permute": lambda g, x, order: views.permute(x, order),
        "split_with_sizes": lambda g, x, counts, axis=0: views.split(g, x, axis, counts),
        "gather": lambda g, x, axis, rows: views.gather_along(g, x, axis, rows, wraps=False),
        "scatter": scattering(None),
        "scatter_add": scattering(operator.add),
        "constant_pad_nd": padding("constant"),
        **{f"reflection_pad{n}d": padding("reflect") for n in (1, 2, 3)},
        **{f"replication_pad{n}d": padding("edge") for n in (1, 2, 3)},
    }
)

# New tensors.


OPERATORS.update(
    {
        "full": lambda g, shape, value, *, dtype: full(g, shape, value, dtype),
        "full_like": lambda g, x, value, *, dtype: full(g, x.shape, value, dtype),
        "scalar_tensor": lambda g, value, *, dtype: full(g, [], value, dtype),
        "empty": lambda g, shape, *, dtype: full(g, shape, 0, dtype),
        "empty_permuted": lambda g, shape, order, *, dtype: full(g, shape, 0, dtype),
    }
)


@takes("arange")
def arange(g: Graph, *ends: Any, dtype: str, shape: Sequence[Size]) -> Value:
    start, step = ends[0] if len(ends) > 1 else 0, ends[2] if len(ends) > 2 else 1
    exact = "float64" if any(isinstance(end, float) for end in ends) else "int64"
    steps = reductions.scaled(g, cast(g, positions(shape, 0), exact), step)
    return steps if start == 0 else apply(g, operator.add, [steps, start], exact)
