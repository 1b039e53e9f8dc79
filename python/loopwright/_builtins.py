"""The names of `T`, when Python calls them: in a builder's lambda, an index map or an annotation.

A call is written out as text and read by the library's parser, so it means what it does there.
"""

import math
from dataclasses import dataclass
from typing import Any

from . import _core
from ._arrays import dtype_name, is_instance, plain_number
from ._core import Buffer, Constant, Expr, Function, Var
from ._errors import Error

DECLARATIONS = ("Buffer", "handle", "allocate_const", "extern_const")
SIZE_TYPES = ("int32", "int64", "index")


@dataclass(frozen=True)
class Builtin:
    """A name of `T`, such as `T.exp` or `T.float32`."""

    _name: str

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        if self._name in DECLARATIONS:
            return Declaration(self, arguments, named)
        if self._name == "var" or (self._name in SIZE_TYPES and not arguments and not named):
            return Var("size", arguments[0] if arguments else self._name)
        writer = Writer()
        try:
            return _core.parse_expr(writer.call(self, arguments, named), writer.closure)
        except Error as error:
            error.location = None  # It is in text that the user never saw.
            raise

    def __getitem__(self, arguments: tuple[Any, ...]) -> Any:
        return self(*arguments)

    def __repr__(self) -> str:
        return f"T.{self._name}"


@dataclass(frozen=True, eq=False)
class Declaration:
    """A parameter's type or a constant, which is read with the function that uses it."""

    builtin: Builtin
    arguments: tuple[Any, ...]
    named: dict[str, Any]


def is_dtype(value: object) -> bool:
    numpy_type = isinstance(value, type) and value.__module__ in ("numpy", "ml_dtypes")
    return (
        numpy_type or is_instance(value, "numpy", "dtype") or is_instance(value, "torch", "dtype")
    )


def number_text(number: float) -> str:
    if isinstance(number, bool):
        return repr(number)
    if isinstance(number, int):
        text = int.__repr__(number)
    elif math.isnan(number):
        return "(1e999 - 1e999)"
    else:
        text = float.__repr__(number).replace("inf", "1e999")
    return f"({text})" if text.startswith("-") else text


class Writer:
    """Writes Python values as program text. What text cannot spell gets a name in `closure`."""

    def __init__(self) -> None:
        self.closure: dict[str, Expr | Buffer | Constant | Function] = {}

    def text(self, value: Any) -> str:
        if value is None or isinstance(value, Builtin):
            return repr(value)
        if isinstance(value, str):
            return str.__repr__(value)
        if isinstance(value, int | float):
            return number_text(value)
        if isinstance(value, tuple | list):
            items = "".join(f"{self.text(item)}, " for item in value)
            return f"({items})" if isinstance(value, tuple) else f"[{items}]"
        if isinstance(value, dict):
            return (
                "{" + ", ".join(f"{self.text(k)}: {self.text(v)}" for k, v in value.items()) + "}"
            )
        if is_dtype(value):
            return repr(dtype_name(value))
        if isinstance(value, Expr) and value.buffer is not None:
            return f"{self.name(value.buffer)}[{self.text(tuple(value.operands))}]"
        if not isinstance(value, Expr) and (number := plain_number(value)) is not None:
            return number_text(number)
        return self.name(value)

    def call(self, builtin: Builtin, arguments: tuple[Any, ...], named: dict[str, Any]) -> str:
        parts = [*map(self.text, arguments), *(f"{k}={self.text(v)}" for k, v in named.items())]
        return f"{builtin}({', '.join(parts)})"

    def name(self, value: object) -> str:
        if not isinstance(value, Expr | Buffer):
            raise Error(f"expected an expression, a number or a string, not {type(value).__name__}")
        name = f"_{len(self.closure)}"
        self.closure[name] = value
        return name


class Builtins:
    """Has every name, since only the parser knows which there are."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return Builtin(name)
