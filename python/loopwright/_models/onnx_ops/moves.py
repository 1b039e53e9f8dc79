"""Shapes, indexing and new tensors."""

import math
import operator
from typing import Any

import numpy as np
from onnx import numpy_helper

from .. import reductions, views
from ..elementwise import apply, broadcast, broadcast_dims, cast, positions, where, wide
from ..graph import FLOATS, Graph, Value, factors_of
from ..onnx_known import NotKnown, integers, known, table, vector
from ..scalars import FUNCTIONS
from ..sizes import Unsupported, product
from ..views import axis_of, replaced
from .table import OPERATORS, takes

OPERATORS.update(
    {
        "Shape": lambda g, x, start=0, end=None: vector(g, x.shape[start:end]),
        "Size": lambda g, x: vector(g, product(x.shape)),
        "Transpose": lambda g, x, perm=None: views.permute(x, perm or range(x.rank)[::-1]),
        "Unsqueeze": lambda g, x, axes: views.unsqueeze(g, x, *integers(g, axes)),
        "Concat": lambda g, *pieces, axis: views.concatenate(g, pieces, axis),
        "Tile": lambda g, x, repeats: views.tile(g, x, known(g, repeats)),
        "Expand": lambda g, x, shape: broadcast(
            g, x, broadcast_dims(g, [x.dims, factors_of(known(g, shape))])
        ),
        "GatherElements": lambda g, x, rows, axis=0: views.gather_along(
            g, x, axis, rows, wraps=True
        ),
    }
)


@takes("ConstantOfShape")
def constant_of_shape(g: Graph, shape: Value, value: Any = None) -> Value:
    array = np.zeros((), np.float32) if value is None else numpy_helper.to_array(value)
    return views.expand(g, table(g, array.reshape(()), array.dtype.name), known(g, shape))


@takes("Range")
def ranged(g: Graph, start: Value, limit: Value, delta: Value, stash_type: int = 1) -> Value:
    first, end, step = (known(g, one)[0] for one in (start, limit, delta))
    if start.dtype in FLOATS:
        count = math.ceil((end - first) / step)
    else:
        (step,) = integers(g, delta)
        count = g.sizes.ceildiv(end - first if step > 0 else first - end, abs(step))
    dtype = wide(start.dtype)
    steps = reductions.scaled(g, cast(g, positions([g.sizes.greatest(count, 0)], 0), dtype), step)
    return apply(g, operator.add, [steps, first], start.dtype)


@takes("Reshape")
def reshape(g: Graph, x: Value, shape: Value, allowzero: int = 0) -> Value:
    extents = enumerate(known(g, shape))
    return views.reshape(
        g, x, [x.shape[at] if n == 0 and not allowzero else n for at, n in extents]
    )


@takes("Flatten")
def flatten(g: Graph, x: Value, axis: int = 1) -> Value:
    return views.reshape(g, x, [product(x.shape[:axis]), product(x.shape[axis:])])


@takes("Squeeze")
def squeeze(g: Graph, x: Value, axes: Any = None) -> Value:
    return views.squeeze(g, x, range(x.rank) if axes is None else integers(g, axes))


@takes("Slice")
def sliced(
    g: Graph, x: Value, starts: Any, ends: Any, axes: Any = None, steps: Any = None
) -> Value:
    firsts, stops = known(g, starts), known(g, ends)
    every = range(len(firsts)) if axes is None else integers(g, axes)
    strides = [1] * len(firsts) if steps is None else integers(g, steps)
    for axis, first, stop, step in zip(every, firsts, stops, strides, strict=True):
        # Backwards, a start before the beginning takes the first element, where Python takes none.
        is_before = step < 0 and not g.sizes.is_natural(first + x.shape[axis])
        x = views.sliced(g, x, axis, 0 if is_before else first, stop, step)
    return x


@takes("Split")
def split(
    g: Graph, x: Value, split: Any = None, axis: int = 0, num_outputs: int = 0, *, outputs: int
) -> Any:
    if split is not None:
        return views.split(g, x, axis, known(g, split))
    size = g.sizes.ceildiv(x.shape[axis], outputs)
    return views.split(g, x, axis, [size] * (outputs - 1) + [x.shape[axis] - size * (outputs - 1)])


@takes("Pad")
def pad(
    g: Graph, x: Value, pads: Any, value: Any = None, axes: Any = None, mode: str = "constant"
) -> Value:
    sides = known(g, pads)
    every = range(x.rank) if axes is None else [axis_of(axis, x.rank) for axis in integers(g, axes)]
    margins = dict(
        zip(every, zip(sides[: len(every)], sides[len(every) :], strict=True), strict=True)
    )
    if mode != "constant" and not all(map(g.sizes.is_natural, sides)):
        raise Unsupported(f"a negative margin in the mode {mode}")
    fill = views.reshape(g, value, [])[[]] if isinstance(value, Value) else value or 0
    return views.pad(g, x, [margins.get(at, (0, 0)) for at in range(x.rank)], fill, mode)


@takes("Trilu")
def triangle(g: Graph, x: Value, k: Any = None, upper: int = 1) -> Value:
    rows, columns = (positions(x.shape[-2:], axis) for axis in (0, 1))
    offsets = apply(g, operator.sub, [columns, rows], "int64")
    kept = apply(g, operator.ge if upper else operator.le, [offsets, k or 0], "bool", "int64")
    return where(g, kept, x, 0, x.dtype)


@takes("Gather")
def gather(g: Graph, x: Value, rows: Value, axis: int = 0) -> Value:
    if product(rows.shape) == 1 and not rows.depth and not any(rows.strides):
        try:
            one = views.select(g, x, axis, known(g, rows)[0])
            return views.reshape(g, one, replaced(x.shape, axis_of(axis, x.rank), *rows.shape))
        except NotKnown:
            pass
    return views.gather(g, x, [*[None] * axis_of(axis, x.rank), rows])


def coordinates(g: Graph, rows: Value) -> list[Value]:
    return [views.select(g, rows, -1, at) for at in range(integers(g, rows.shape[-1])[0])]


@takes("GatherND")
def gather_nd(g: Graph, x: Value, rows: Value, batch_dims: int = 0) -> Value:
    batches = [positions(rows.shape[:-1], at) for at in range(batch_dims)]
    return views.gather(g, x, batches + coordinates(g, g.stored(rows)))


def combiner(reduction: str) -> Any:
    names = {"add": "add", "mul": "mul", "max": "maximum", "min": "minimum"}
    return None if reduction == "none" else FUNCTIONS[names[reduction]]


@takes("ScatterND")
def scatter_nd(g: Graph, x: Value, rows: Value, new: Value, reduction: str = "none") -> Value:
    lead = rows.rank - 1
    given = [
        views.unsqueeze(g, one, *range(lead, new.rank)) for one in coordinates(g, g.stored(rows))
    ]
    places = [broadcast(g, one, new.dims) for one in given]
    places += [positions(new.shape, at) for at in range(lead, new.rank)]
    return views.scatter(g, x, new, places, True, combiner(reduction))


@takes("ScatterElements")
def scatter(
    g: Graph, x: Value, rows: Value, new: Value, axis: int = 0, reduction: str = "none"
) -> Value:
    places = replaced(
        [positions(rows.shape, at) for at in range(x.rank)], axis_of(axis, x.rank), rows
    )
    return views.scatter(g, x, new, places, True, combiner(reduction))
