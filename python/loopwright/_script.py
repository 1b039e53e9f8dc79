"""`T` and `I`: programs that are written as decorated Python functions and classes."""

import ast
import functools
import inspect
import linecache
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, overload

from ._builtins import Builtins
from ._capture import Capture
from ._core import Function, Module
from ._errors import Error
from ._records import Location


@functools.lru_cache(maxsize=4)
def definitions_in(source: str) -> dict[int, tuple[ast.FunctionDef, ast.AST]]:
    """Each function and what it is directly in, by the line of its first decorator."""
    return {
        min([child.lineno, *(d.lineno for d in child.decorator_list)]): (child, parent)
        for parent in ast.walk(ast.parse(source))
        for child in ast.iter_child_nodes(parent)
        if isinstance(child, ast.FunctionDef)
    }


def source_of(function: FunctionType) -> tuple[list[str], ast.FunctionDef, ast.AST]:
    """The lines of its file, its definition, and what that is in."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, function.__globals__)
    found = definitions_in("".join(lines)).get(code.co_firstlineno)
    if found is None or found[0].name != code.co_name:
        raise Error(
            f"the source of {code.co_name} cannot be found",
            "io",
            Location(code.co_filename, code.co_firstlineno),
            help="define it in a file or a notebook, or give its text to parse()",
        )
    return lines, *found


def defines(outer: CodeType, code: CodeType) -> bool:
    inner = [constant for constant in outer.co_consts if isinstance(constant, CodeType)]
    # The body of a class has returned by the time that its decorator runs.
    classes = [body for body in inner if not body.co_flags & inspect.CO_OPTIMIZED]
    return any(code is each for each in inner) or any(defines(body, code) for body in classes)


def scope_of(function: FunctionType) -> dict[str, Any]:
    """The names that it sees. One that only its annotations use is in no cell, but in a frame."""
    around: dict[str, Any] = {}
    code: CodeType = function.__code__
    frame = inspect.currentframe()
    while frame is not None:
        if defines(frame.f_code, code):
            around = {**frame.f_locals, **around}
            code = frame.f_code
        frame = frame.f_back
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            around[name] = cell.cell_contents
        except ValueError:  # It is not assigned yet.
            around.pop(name, None)
    return {**function.__globals__, **around}


def is_module_class(node: ast.AST) -> bool:
    decorators = node.decorator_list if isinstance(node, ast.ClassDef) else []
    return any("ir_module" in ast.unparse(decorator) for decorator in decorators)


class Script(Builtins):
    """The names of program text. Outside a `@T.prim_func`, those of expressions build them."""

    @overload
    def prim_func(self, function: Callable[..., Any], /) -> Function: ...
    @overload
    def prim_func(self, /, **ignored: object) -> Callable[[Callable[..., Any]], Function]: ...
    def prim_func(self, function: Any = None, /, **ignored: object) -> Any:
        """Reads a function's source as a program. The function is never run.

        It may use the numbers, strings, tuples, arrays and functions that it closes over.
        """
        if function is None:
            return self.prim_func
        if not isinstance(function, FunctionType):
            raise Error(f"prim_func takes a Python function, not {type(function).__name__}")
        lines, definition, parent = source_of(function)
        if is_module_class(parent):
            return function  # It may call those that come after it.
        capture = Capture(function.__code__.co_filename, lines, own=set())
        capture.taken.add(definition.name)
        capture.add_function(definition, scope_of(function))
        return capture.read().functions[0]

    def __repr__(self) -> str:
        return "T"


class ModuleScript:
    """The decorator of modules."""

    def ir_module(self, cls: type | None = None, /, **ignored: object) -> Any:
        """Reads a class of `@T.prim_func` functions, which may call each other, as a Module."""
        if cls is None:
            return self.ir_module
        members = vars(cls)
        sources = [(f, *source_of(f)) for f in members.values() if isinstance(f, FunctionType)]
        programs = [
            (function, lines, definition, parent)
            for function, lines, definition, parent in sources
            if any("prim_func" in ast.unparse(d) for d in definition.decorator_list)
            and isinstance(parent, ast.ClassDef)
        ]
        if not programs:
            raise Error(f"{cls.__name__} has no function decorated with @T.prim_func", "syntax")
        first, lines, _, parent = programs[0]
        own = {cls.__name__, "cls", *(function.__name__ for function, *_ in programs)}
        capture = Capture(first.__code__.co_filename, lines, own)
        capture.add_class(parent)
        for function, _, definition, _ in programs:
            capture.add_function(definition, {**scope_of(function), **members})
        return Module(capture.read().functions)


T = Script()
I = ModuleScript()  # noqa: E741
