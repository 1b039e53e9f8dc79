"""An ONNX model that can be called."""

import functools
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._core import Function, Target, Tensor
from .._errors import Error
from .compiled import Compiled, as_tuple, compile_model, target_for
from .graph import Graph
from .onnx_known import MAX_KNOWN
from .onnx_reader import NeedsValues, Reader, inputs_of, read_model
from .sizes import Size


@dataclass
class Variant:
    """The model for the calls that agree with the first on some inputs and sizes."""

    values: dict[str, Any] = field(default_factory=dict)
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    symbols: dict[str, Size] = field(default_factory=dict)
    guards: Sequence[Size] = ()
    compiled: Compiled | None = None
    weights: Sequence[Any] = ()

    def __post_init__(self) -> None:
        self.admits = functools.lru_cache(maxsize=1024)(self.keeps_guards)

    def keeps_guards(self, sizes: tuple[tuple[str, int], ...]) -> bool:
        values = {self.symbols[name]: size for name, size in sizes if name in self.symbols}
        return all(guard.xreplace(values) >= 0 for guard in self.guards)

    def serves(self, arrays: Mapping[str, Any], sizes: Mapping[str, int]) -> bool:
        return (
            all(arrays[name].shape == shape for name, shape in self.shapes.items())
            and all(np.array_equal(arrays[name], value) for name, value in self.values.items())
            and self.admits(tuple(sizes.items()))
        )


class OnnxModel:
    """What from_onnx() gives. `model(name=array, ...)` gives a list of the outputs.

    The first call compiles it, for all sizes of its symbolic axes.
    """

    def __init__(self, source: Any, target: str | Target, threads: int | None) -> None:
        self._model, self._weights = read_model(source)
        self._inputs = inputs_of(self._model, self._weights)
        self._target = target_for(target, threads)
        self._threads = threads or 0
        self._variants: list[Variant] = []
        self._lock = threading.Lock()
        self.input_names = [one.name for one in self._inputs]
        self.output_names: list[str] = [info.name for info in self._model.graph.output]

    def __call__(self, *given: Any, **named: Any) -> list[Any]:
        arrays, sizes = self._checked(given, named)
        with self._lock:
            variant = next((one for one in self._variants if one.serves(arrays, sizes)), None)
            variant = variant or self._compile(arrays, sizes)
        assert variant.compiled is not None
        inputs = (array for name, array in arrays.items() if name not in variant.values)
        results = variant.compiled.main(*inputs, *variant.weights, threads=self._threads)
        return [one.numpy() if isinstance(one, Tensor) else one for one in as_tuple(results)]

    def function(self, *given: Any, **named: Any) -> Function:
        """The whole model as a program with its weights, for calls like this one."""
        reader, _ = self._read(*self._checked(given, named))
        own = {name: np.array(array) for name, array in reader.weights.items()}  # Some are mapped.
        return reader.graph.builder.build().with_constants(own)

    def _checked(
        self, given: Sequence[Any], named: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, int]]:
        """The inputs in order, and the sizes of the symbolic axes."""
        self._weights.check_unchanged()
        names = [*self.input_names[: len(given)], *named]
        if len(given) > len(self._inputs) or sorted(names) != sorted(self.input_names):
            raise Error(f"the model takes {self.input_names}, not {names}")
        named = dict(zip(names, (*given, *named.values()), strict=True))
        arrays, sizes = {}, dict[str, int]()
        for one in self._inputs:
            array = arrays[one.name] = np.asarray(named[one.name], order="C")
            fits = one.shape is None or (
                len(one.shape) == array.ndim
                and all(
                    extent == (sizes.setdefault(axis, extent) if isinstance(axis, str) else axis)
                    for axis, extent in zip(one.shape, array.shape, strict=True)
                )
            )
            if not fits or array.dtype != one.dtype:
                where = f", where the sizes are {sizes}" if sizes and not fits else ""
                wanted = f"{one.dtype}{one.shape or ''}"
                found = f"{array.dtype}{list(array.shape)}"
                raise Error(f"the input {one.name!r} must be {wanted}, not {found}{where}")
        return arrays, sizes

    def _read(self, arrays: Mapping[str, Any], sizes: Mapping[str, int]) -> tuple[Reader, Variant]:
        """Fixes more of the call for as long as the shapes need that."""
        variant = Variant(
            shapes={one.name: arrays[one.name].shape for one in self._inputs if one.shape is None}
        )
        every = {name: array.shape for name, array in arrays.items()}
        variant.shapes = every if 0 in sizes.values() else variant.shapes
        while True:
            try:
                return self._read_as(variant, sizes), variant
            except NeedsValues as needs:
                small = {name for name in needs.names if arrays[name].size <= MAX_KNOWN}
                if small != needs.names or (not small and variant.shapes == every):
                    raise needs.refusal from None
                variant.values |= {name: arrays[name].copy() for name in small}
                variant.shapes = variant.shapes if small and not sizes else every

    def _read_as(self, variant: Variant, sizes: Mapping[str, int]) -> Reader:
        g = Graph("model")
        reader = Reader(g, self._model)
        variant.symbols = {}

        def extent(axis: int | str) -> Size:
            if isinstance(axis, str) and axis not in variant.symbols:
                import sympy  # It takes a third of a second.

                variant.symbols[axis] = sympy.Symbol(g.fresh(axis), integer=True)
                g.sizes.declare(variant.symbols[axis], sizes[axis])
            return variant.symbols[axis] if isinstance(axis, str) else axis

        for one in self._inputs:
            if one.name in variant.values:
                reader.add_array(one.name, variant.values[one.name])
            else:
                shape = variant.shapes.get(one.name, one.shape or ())
                reader.add_input(one.name, one.dtype, [extent(axis) for axis in shape])
        for name, array in self._weights.items():
            reader.add_array(name, array)
        reader.add_nodes(self._model.graph)
        for name in self.output_names:
            g.label = name
            g.result(reader.value_of(name))
        variant.guards = g.sizes.guards
        return reader

    def _compile(self, arrays: Mapping[str, Any], sizes: Mapping[str, int]) -> Variant:
        reader, variant = self._read(arrays, sizes)
        function = reader.graph.builder.build()
        hints = {str(symbol): hint for symbol, hint in reader.graph.sizes.hints.items()}
        if self._target.is_gpu:  # They are then uploaded once.
            function = function.with_constants(reader.weights)
        variant.compiled = compile_model(function, self._target, hints)
        weights = {name: Tensor(array) for name, array in reader.weights.items()}
        with self._weights.passing_through():
            variant.weights = variant.compiled.prepared(weights, self._threads)
        self._variants.append(variant)
        return variant
