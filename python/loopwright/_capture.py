"""Turns the source of Python functions into program text that needs nothing from around it.

An expression that uses only Python's own values, such as `N // 2` or `config.shape`, is evaluated
and written in its place, and an `if` on one leaves only the branch that it takes.
Every line keeps its number, so errors are at the user's lines.
"""

import ast
import builtins
import re
from collections.abc import Mapping
from typing import Any, TypeVar

from . import _core
from ._arrays import is_array
from ._builtins import Builtin, Builtins, Declaration, Writer
from ._core import Buffer, Constant, Expr, Function, Module, Var
from ._errors import Error
from ._excerpt import Excerpt, end_of, start_of
from ._records import Location

OF_PROGRAMS = (Builtins, Builtin, Declaration, Expr, Buffer, Constant, Function, TypeVar)
UNKNOWN = object()


class NoText(Exception):
    """A value that program text has no use for."""


def is_size_declaration(node: ast.AST) -> bool:
    """Whether it is like `n = T.int32()` or `m, n = T.int64(), T.var("int32")`."""
    if not isinstance(node, ast.Assign):
        return False
    values = node.value.elts if isinstance(node.value, ast.Tuple) else [node.value]
    return all(re.fullmatch(r"[\w.]+\.(u?int\d+\(\)|var\(.*\))", ast.unparse(v)) for v in values)


def bound_names(node: ast.AST) -> set[str]:
    """The names that are assigned anywhere in `node`, or are parameters there."""
    names = [inner for inner in ast.walk(node) if isinstance(inner, ast.Name)]
    stored = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return stored | {inner.arg for inner in ast.walk(node) if isinstance(inner, ast.arg)}


def quoted_sizes(node: ast.AST) -> set[str]:
    """The names in the strings of shapes and strides, as in `T.Buffer(("n + 1", 4))`."""
    calls = [inner for inner in ast.walk(node) if isinstance(inner, ast.Call)]
    parts = [part for c in calls if ast.unparse(c.func).endswith("uffer") for part in ast.walk(c)]
    items = [item for part in parts if isinstance(part, ast.Tuple | ast.List) for item in part.elts]
    texts = [str(item.value) for item in items if isinstance(item, ast.Constant)]
    return set(re.findall(r"(?<![\w.])[^\W\d]\w*(?![\w.(])", " ".join(texts)))


class Capture(Writer):
    """The text of definitions of one file. `own` has the names that they call each other by."""

    def __init__(self, file: str, lines: list[str], own: set[str]) -> None:
        super().__init__()
        self.file = file
        self.excerpt = Excerpt(lines)
        self.own = own
        self.useless: dict[Location, str] = {}  # What the parser cannot know of a name there.
        self.names: dict[int, tuple[object, str]] = {}
        self.taken = set(own)
        self.scope: dict[str, Any] = {}
        self.hidden: set[str] = set()
        self.hint = ""

    def add_class(self, definition: ast.ClassDef) -> None:
        self.excerpt.replace_line(definition, f"class {definition.name}:")

    def add_function(self, definition: ast.FunctionDef, scope: Mapping[str, Any]) -> None:
        self.excerpt.keep(definition)
        self.scope = {**vars(builtins), **scope}
        self.taken |= bound_names(definition)
        declarations = filter(is_size_declaration, definition.body)
        self.hidden = self.own.union(bound_names(definition.args), *map(bound_names, declarations))
        self.hidden |= {param.name for param in getattr(definition, "type_params", ())}
        self.hide_sizes(definition)
        self.visit(definition.args)
        self.hidden |= bound_names(definition)
        for statement in definition.body:
            self.visit(statement)

    def hide_sizes(self, node: ast.AST) -> None:
        """A quoted size is the function's own, whatever else Python has under its name."""
        names = quoted_sizes(node)
        self.hidden |= {n for n in names if not isinstance(self.scope.get(n), Var | TypeVar)}

    def read(self) -> Module:
        try:
            return _core.parse_definitions(self.excerpt.text(), self.closure, self.file)
        except Error as error:
            place = error.location
            if place and place.file == self.file and place.column:
                column = self.excerpt.original_column(place.line, place.column)
                error.location = place._replace(column=column)
                error.help = self.useless.get(error.location, error.help)
            raise

    def visit(self, node: ast.AST, parent: ast.AST | None = None) -> None:
        # A call that is a statement, a loop's range or a block is never Python's to make.
        is_header = isinstance(parent, ast.Expr | ast.For | ast.withitem)
        if isinstance(node, ast.expr) and not is_header and self.replace(node):
            return
        is_elif = isinstance(parent, ast.If) and getattr(node, "col_offset", 0) == parent.col_offset
        if isinstance(node, ast.If) and not is_elif and self.decides(node):
            self.take_branch(node)
        elif isinstance(node, ast.IfExp) and self.decides(node):
            live = node.body if self.evaluate(node.test) else node.orelse
            self.excerpt.replace(start_of(node), start_of(live), "(")
            self.excerpt.replace(end_of(live), end_of(node), ")")
            self.visit(live)
        elif not isinstance(node, ast.JoinedStr):
            for child in ast.iter_child_nodes(node):
                self.visit(child, node)

    def decides(self, node: ast.If | ast.IfExp) -> bool:
        """Whether Python knows which way it goes."""
        test = node.test
        if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Is | ast.IsNot):
            return self.look_up(test.left) is not UNKNOWN
        return self.is_python(test)

    def take_branch(self, branch: ast.If) -> None:
        live: list[ast.stmt] = [branch]
        while live and isinstance(next_if := live[0], ast.If):
            if next_if.col_offset != branch.col_offset or not self.decides(next_if):
                break
            live = next_if.body if self.evaluate(next_if.test) else next_if.orelse
        self.excerpt.reduce_to(branch, live)
        for statement in live:
            self.visit(statement)

    def replace(self, node: ast.expr) -> bool:
        source = node.value if isinstance(node, ast.Starred) else node
        if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            return False
        value = self.look_up(source)
        if value is UNKNOWN and self.is_python(source):
            value = self.evaluate(source)
        if value is UNKNOWN:
            return False
        self.hint = re.sub(r"\W+", "_", ast.unparse(source)).strip("_") or "constant"
        try:
            text = self.text(value) if source is node else ", ".join(map(self.text, value))
        except (NoText, TypeError):
            if value is vars(builtins).get(self.hint):  # The parser knows range, min and so on.
                return False
            self.useless[self.place(node)] = (
                f"{ast.unparse(source)} is a Python {type(value).__name__}, which only an "
                "expression without the program's own names can use"
            )
            return False
        except Error as error:
            error.location = self.place(node)
            raise
        self.excerpt.replace(start_of(node), end_of(node), text)
        return True

    def look_up(self, node: ast.AST) -> Any:
        """The value of a name, or of its attributes, unless the program gives them a meaning."""
        if isinstance(node, ast.Name):
            return UNKNOWN if node.id in self.hidden else self.scope.get(node.id, UNKNOWN)
        if not isinstance(node, ast.Attribute):
            return UNKNOWN
        owner = self.look_up(node.value)
        if owner is UNKNOWN or isinstance(owner, OF_PROGRAMS):
            return UNKNOWN
        return getattr(owner, node.attr, UNKNOWN)

    def is_python(self, node: ast.expr) -> bool:
        """Whether it uses names, and none that belongs to the program."""
        inner = bound_names(node)
        names = [n for n in ast.walk(node) if isinstance(n, ast.Name) and n.id not in inner]
        loads = [n.value for n in ast.walk(node) if isinstance(n, ast.Subscript)]
        return (
            bool(names)
            and not isinstance(node, ast.Slice)
            and all(self.look_up(name) is not UNKNOWN for name in names)
            and not any(isinstance(self.look_up(part), OF_PROGRAMS) for part in ast.walk(node))
            and not any(is_array(self.look_up(loaded)) for loaded in loads)
        )

    def evaluate(self, node: ast.expr) -> Any:
        try:
            return eval(compile(ast.Expression(node), self.file, "eval"), self.scope)
        except Exception as error:
            problem = f"{ast.unparse(node)} raised {type(error).__name__}: {error}"
            raise Error(problem, "invalid_program", self.place(node)) from error

    def place(self, node: ast.expr) -> Location:
        return Location(self.file, node.lineno, node.col_offset + 1)

    def name(self, value: Any) -> str:
        if isinstance(value, Builtins):
            return "T"
        if isinstance(value, Declaration) and not repr(value.builtin).endswith("_const"):
            call = self.call(value.builtin, value.arguments, value.named)
            self.hide_sizes(ast.parse(call))
            return call
        if not isinstance(value, OF_PROGRAMS) and not is_array(value):
            raise NoText
        if id(value) not in self.names:
            name = self.fresh_name(value)
            self.closure[name] = self.captured(name, value)
            self.names[id(value)] = value, name
        return self.names[id(value)][1]

    def fresh_name(self, value: object) -> str:
        known = (key for key, other in self.scope.items() if other is value and key[0] != "_")
        name = self.hint if self.scope.get(self.hint) is value else next(known, self.hint)
        while name in self.taken or not name.isidentifier():
            name = f"_{name}"
        self.taken.add(name)
        return name

    def captured(self, name: str, value: Any) -> Expr | Buffer | Constant | Function:
        if isinstance(value, TypeVar):
            return Var(name, "int64")
        if isinstance(value, Declaration):
            call = self.call(value.builtin, value.arguments, value.named)
            holder = _core.parse_definitions(f"def f():\n    {name} = {call}\n", {}, self.file)
            return holder.constants[0]
        return Constant.over(name, value) if is_array(value) else value
