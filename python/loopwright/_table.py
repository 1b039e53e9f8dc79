"""Makes the methods of a schedule, and their stub, from the library's table of primitives."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

from ._core import primitives
from ._records import Primitive

STUB_HEADER = """\
from collections.abc import Callable, Sequence

from ._core import Block, Expr, IndexMap, Loop
from ._records import Sample

class Primitives:
"""


class Spelled(str):
    """An annotation that a signature shows without quotes."""

    def __repr__(self) -> str:
        return str(self)


def signature_of(primitive: Primitive) -> inspect.Signature:
    Parameter = inspect.Parameter
    parameters = [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD)]
    for given in primitive.parameters:
        last = parameters[-1]
        kind: Any = Parameter.POSITIONAL_OR_KEYWORD
        annotation = given.annotation + (" | None" if given.has_default else "")
        if given.variadic:
            kind = Parameter.VAR_POSITIONAL
            annotation += " | " + given.annotation.removeprefix("Sequence[").removesuffix("]")
        elif last.kind != kind or (last.default is not last.empty and not given.has_default):
            kind = Parameter.KEYWORD_ONLY
        default = given.default if given.has_default and not given.variadic else Parameter.empty
        parameters.append(
            Parameter(given.name, kind, default=default, annotation=Spelled(annotation))
        )
    return inspect.Signature(parameters, return_annotation=Spelled(primitive.result))


def method_of(primitive: Primitive, name: str) -> Callable[..., Any]:
    def method(self: Any, /, *positional: Any, **named: Any) -> Any:
        return self._step(primitive, list(positional), named)

    method.__name__ = name
    method.__qualname__ = f"Schedule.{name}"
    method.__doc__ = primitive.summary
    vars(method)["__signature__"] = signature_of(primitive)
    return method


def methods() -> Iterator[Callable[..., Any]]:
    for primitive in primitives():
        for name in (primitive.name, *primitive.aliases):
            yield method_of(primitive, name)


def stub() -> str:
    """The text of _primitives.pyi, which the build writes."""
    return STUB_HEADER + "".join(
        f"    def {method.__name__}{inspect.signature(method)}:\n        {method.__doc__!r}\n"
        for method in methods()
    )
