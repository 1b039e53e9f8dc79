"""loopwright.Schedule."""

import contextlib
import copy
import functools
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any, overload

from . import _core, _notebook
from ._arrays import is_instance
from ._core import Block, Function, Loop, Module, Target, Trace, Var
from ._errors import Error
from ._lambdas import index_map
from ._primitives import Primitives
from ._programs import module_of
from ._records import BlockInfo, Explanation, LoopInfo, Primitive
from ._types import PathLike

Intrinsics = dict[str, tuple[Function, Function]]


def plain(argument: Any) -> Any:
    """Python has more ways to make a list than a schedule file."""
    if isinstance(argument, Iterator | range):
        return list(argument)
    return argument.tolist() if is_instance(argument, "numpy", "ndarray") else argument


def restore(module: Module, intrinsics: Intrinsics, trace: Trace) -> "Schedule":
    schedule = Schedule(module)
    for name, functions in intrinsics.items():
        schedule.add_tensor_intrinsic(name, *functions)
    schedule.apply(trace)
    return schedule


class Schedule(Primitives):
    """A program, and the steps that have reshaped it.

    Each primitive is a method, with the arguments that it has in a schedule file. A step keeps the
    program's result, or raises Error and changes nothing. `seed` drives the sampling steps.
    """

    __module__ = "loopwright"

    def __init__(self, program: Function | Module, seed: int = 0) -> None:
        self._original = module_of(program)
        self._intrinsics: Intrinsics = {}
        self._steps = _core.Steps(self._original, seed)

    @property
    def function(self) -> Function:
        """The function as it is now: the one given to work_on(), or else the entry."""
        return self._steps.function()

    @property
    def module(self) -> Module:
        """All the functions as they are now."""
        return self._steps.module()

    mod = module

    @property
    def reference(self) -> Function:
        """The unscheduled function, with the signature that `function` has now."""
        return self._steps.reference()

    @property
    def trace(self) -> Trace:
        """The steps so far."""
        return self._steps.trace()

    def auto(
        self, target: Target | str | None = None, sizes: Mapping[str, int] | None = None
    ) -> Explanation:
        """Appends the automatic schedule. `sizes` guide it, and it is right for all others too."""
        return self._steps.auto(_core.to_target(target), sizes or {})

    def apply(self, steps: Trace) -> None:
        """Replays a trace: all of it, or on an error none."""
        self._steps.apply(steps)

    def apply_text(self, text: str, file: str = "<schedule>") -> None:
        """The same for a schedule file's text, which is parsed and not run, or a JSON trace."""
        self._steps.apply_text(text, file)

    def apply_file(self, path: PathLike) -> None:
        """The same for a file."""
        self._steps.apply_file(os.fspath(path))

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """Takes all the steps of a `with` block, or on an error none.

        Parallel, vectorized and bound loops are checked once, at its end, as in a schedule file.
        """
        self._steps.begin()
        try:
            yield
        except BaseException:
            self._steps.end(False)
            raise
        self._steps.end(True)

    @overload
    def get(self, handle: Loop) -> LoopInfo: ...
    @overload
    def get(self, handle: Block | str) -> BlockInfo: ...
    @overload
    def get(self, handle: int) -> int: ...
    def get(self, handle: Loop | Block | str | int) -> LoopInfo | BlockInfo | int:
        """What a loop or a block is now, or the number that a sample is."""
        if isinstance(handle, int):
            return int(handle)
        if isinstance(handle, Loop):
            return self._steps.get_loop(handle)
        return self._steps.get_block(handle)

    def seed(self, seed: int) -> None:
        """Starts the sampling steps' random numbers again."""
        self._steps.seed(seed % 2**64)

    def add_tensor_intrinsic(
        self, name: str, description: Function, implementation: Function
    ) -> None:
        """Lets tensorize() put `implementation` in the place of code that matches `description`."""
        self._steps.add_tensor_intrinsic(name, description, implementation)
        self._intrinsics = {**self._intrinsics, name: (description, implementation)}

    def copy(self) -> "Schedule":
        """An independent schedule, in which this one's loops and blocks are valid."""
        return copy.copy(self)

    def describe_steps(self, colour: bool = False) -> str:
        """Each step that changed the program, followed by the change as a diff."""
        return self._steps.describe_steps(colour)

    def show(self) -> None:
        """Prints the function as it is now, or in a notebook displays it."""
        self.function.show()

    def _step(self, primitive: Primitive, positional: list[Any], named: dict[str, Any]) -> Any:
        positional = [plain(argument) for argument in positional]
        named = {name: plain(argument) for name, argument in named.items()}
        caller = sys._getframe(2)
        if any(map(callable, [*positional, *named.values()])):
            self._read_lambdas(primitive, positional, named)
        return self._steps.step(
            primitive.name, positional, named, caller.f_code.co_filename, caller.f_lineno
        )

    def _read_lambdas(
        self, primitive: Primitive, positional: list[Any], named: dict[str, Any]
    ) -> None:
        """Goes in the order of the parameters, as a map may say how many indices the next takes."""
        lambdas = []
        for at, parameter in enumerate(primitive.parameters):
            holder: Any = positional if at < len(positional) else named
            key = at if holder is positional else parameter.name
            takes_map = "IndexMap" in parameter.annotation
            if takes_map and (holder is positional or key in named) and callable(holder[key]):
                lambdas.append((parameter.name, holder, key, holder[key]))
                holder[key] = 0
        function = self.function
        sizes = {v.name: v for v in (*function.params, *function.sizes) if isinstance(v, Var)}
        for name, holder, key, given in lambdas:
            count = functools.partial(self._steps.starred_count, primitive.name, positional, named)
            try:
                holder[key] = index_map(given, sizes, functools.partial(count, name))
            except Error as error:
                error.message = f"{primitive.name}: {error.message}"
                raise

    def __copy__(self) -> "Schedule":
        other = object.__new__(type(self))
        vars(other).update(vars(self), _steps=self._steps.copy())
        return other

    def __deepcopy__(self, memo: object) -> "Schedule":
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self._original, self._intrinsics, self.trace)

    def __repr__(self) -> str:
        return self.describe_steps() or self.function.to_text()

    def _repr_html_(self) -> str:
        return _notebook.steps_html(self.describe_steps(), self.function.to_text())
