"""A 3 x 3 convolution by Winograd's F(2 x 2, 3 x 3): 16 products for four results, not 36.

Along one axis, the inputs d0 to d3 become d0 - d2, d1 + d2, d1 - d2 and d1 - d3, and their products
m0 to m3 with the filter's four forms give m0 + m1 + m2 and m1 - m2 - m3. Each result reads only its
own window, and rounds about as the plain sum does. Larger tiles have neither property.
"""

from collections.abc import Callable, Sequence
from typing import Any

from .. import _core
from .._script import T
from .graph import Graph, Index, Value, factors_of, literal
from .scalars import choose
from .sizes import Size
from .views import pad

# Below these the transforms, or reading the larger filters, take what the products save.
LEAST_CHANNELS = 48
LEAST_TILES = 32
# The transformed image is four times as large, and should stay in the caches.
MOST_ELEMENTS = 2**21


def pays(g: Graph, x: Value, w: Value, counts: Sequence[Size]) -> bool:
    if x.dtype != "float32" or w.shape[2:] != (3, 3) or not all(type(n) is int for n in counts):
        return False
    tiles = g.sizes.hint(x.shape[0]) * ((counts[0] + 1) // 2) * ((counts[1] + 1) // 2)
    least, most = sorted(map(g.sizes.hint, w.shape[:2]))
    return least >= LEAST_CHANNELS and LEAST_TILES <= tiles <= MOST_ELEMENTS // (16 * most)


def sign(is_positive: Any) -> Any:
    return choose(is_positive, literal(1, "float32"), literal(-1, "float32"))


def input_form(a: Any, d: Callable[[Any], Any]) -> Any:
    return d(T.min(a, 1)) + sign(a == 1) * d(2 + a // 3)


def filter_form(a: Any, f: Callable[[Any], Any]) -> Any:
    middle = (f(1) + sign(a == 1) * (f(0) + f(2))) * 0.5
    return choose(a == 0, f(0), choose(a == 3, f(2), middle))


def result_form(i: Any, m: Callable[[Any], Any]) -> Any:
    return m(i) + sign(i == 0) * (m(i + 1) + m(i + 2))


def on_both_axes(form: Any, a: Any, b: Any, element: Callable[[Any, Any], Any]) -> Any:
    return form(a, lambda i: form(b, lambda j: element(i, j)))


def convolution(
    g: Graph, x: Value, w: Value, margins: Sequence[tuple[Size, Size]], counts: Sequence[int]
) -> Value:
    """`x` is [batch, channels, rows, columns], and the result has `counts` of the last two."""
    outputs, inputs = w.shape[:2]
    whole = [(low, high + n % 2) for (low, high), n in zip(margins, counts, strict=True)]
    padded, w = g.stored(pad(g, g.stored(x), whole)), g.stored(w)
    tiles = (*factors_of([4, 4]), x.dims[0], *factors_of([(n + 1) // 2 for n in counts]))

    def of_filter(at: list[Index]) -> Any:
        a, b, c, k = at
        return on_both_axes(filter_form, a.flat, b.flat, lambda i, j: w[[k, c, i, j]])

    def of_image(at: list[Index]) -> Any:
        a, b, n, y, x, c = at
        return on_both_axes(
            input_form, a.flat, b.flat, lambda i, j: padded[[n, c, 2 * y.flat + i, 2 * x.flat + j]]
        )

    filters = g.compute("float32", factors_of([4, 4, inputs, outputs]), of_filter, range(4))
    image = g.compute("float32", (*tiles, *factors_of([inputs])), of_image, [2, 3, 4, 0, 1, 5])

    def product(at: list[Index]) -> Any:
        return g.fold(
            _core.sum,
            factors_of([inputs]),
            lambda c: image[at[:5] + c] * filters[at[:2] + c + at[5:]],
        )

    products = g.compute("float32", (*tiles, *factors_of([outputs])), product, range(6))

    def element(at: list[Index]) -> Any:
        n, k, y, x = at[0], at[1], at[2].flat, at[3].flat
        return on_both_axes(
            result_form, y % 2, x % 2, lambda a, b: products[[a, b, n, y // 2, x // 2, k]]
        )

    dims = (x.dims[0], *factors_of([outputs, *counts]))
    strides = g.strides_for([x.shape[0], outputs, *counts], [0, 2, 3, 1])
    return Value("float32", dims, element, strides, depth=1)
