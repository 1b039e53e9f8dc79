"""Reading programs."""

import os

from . import _core
from ._core import Buffer, Expr, Function, Module
from ._errors import Error
from ._types import PathLike


def parse_module(text: str, file: str = "<text>") -> Module:
    """Reads every function of TVMScript, JSON or MLIR, and runs none. Errors name `file`."""
    if not isinstance(text, str):
        raise Error(f"a program's text must be a string, not {type(text).__name__}")
    return _core.parse_module(text.encode(errors="replace").decode(), file)


def parse(text: str, file: str = "<text>", *, function: str | None = None) -> Function:
    """Reads TVMScript, JSON or MLIR, and gives the function of that name.

    By default that is "main", or else the only function that no other calls.
    """
    return pick(parse_module(text, file), function)


def load_module(path: PathLike) -> Module:
    """parse_module() of a file."""
    return _core.load_module(os.fspath(path))


def load(path: PathLike, *, function: str | None = None) -> Function:
    """parse() of a file."""
    return pick(load_module(path), function)


def parse_expr(text: str, /, **names: Expr | Buffer) -> Expr:
    """Reads an expression over the given variables and buffers."""
    return _core.parse_expr(text, names)


def pick(module: Module, name: str | None) -> Function:
    if name is not None:
        return module[name]
    entry = module.entry
    vars(entry)["_module"] = module  # A schedule finds the file's tensor intrinsics there.
    return entry


def module_of(program: Function | Module) -> Module:
    if isinstance(program, Module):
        return program
    if isinstance(program, Function):
        return vars(program).get("_module") or Module([program])
    remedy = "read it with parse() or load()" if isinstance(program, str | os.PathLike) else ""
    raise Error(f"expected a Function or a Module, not {type(program).__name__}", help=remedy)
