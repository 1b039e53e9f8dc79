"""Index maps from Python's lambdas, which are called with variables.

A schedule file's lambda may use `and`, `or`, `not` and `if`, which ask an expression for its truth.
So a lambda runs once for each answer, and the results are joined.
"""

import builtins
import functools
import inspect
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from types import CellType, FunctionType
from typing import Any

from ._core import Block, Expr, IndexMap, Loop, Var
from ._errors import Error
from ._script import T

MAX_QUESTIONS = 12
Answers = list[tuple[Expr, bool]]
answers: ContextVar[Answers | None] = ContextVar("answers", default=None)


class Undecided(BaseException):
    """Ends a run that has asked something new, which is its one argument."""


def decide(condition: Expr) -> bool:
    given = answers.get()
    if given is None:
        raise Error(
            f"{condition} has no truth value until the program runs",
            help="write T.if_then_else, T.min or T.max, and &, | and ~ for and, or and not",
        )
    for asked, answer in given:
        if asked.same_as(condition):
            return answer
    raise Undecided(condition)


def flatten(value: Any) -> list[Any]:
    if not isinstance(value, tuple | list | reversed):
        return [value]
    return [leaf for item in value for leaf in flatten(item)]


def join(condition: Expr, yes: Any, no: Any) -> Any:
    def is_known(value: Any, truth: bool) -> bool:
        return value is truth or (isinstance(value, Expr) and value.same_as(condition))

    if yes is no or (isinstance(yes, Expr) and isinstance(no, Expr) and yes.same_as(no)):
        return yes
    if all(isinstance(v, bool) or getattr(v, "dtype", None) == "bool" for v in (yes, no)):
        if is_known(no, False) and is_known(yes, True):
            return condition
        if is_known(no, False):
            return condition & yes
        if is_known(yes, True):
            return condition | no
        return (condition & yes) | (~condition & no)
    return T.if_then_else(condition, yes, no)


def explore(run: Callable[[], Any], given: Answers) -> list[Any]:
    token = answers.set(given)
    try:
        return flatten(run())
    except Undecided as undecided:
        condition = undecided.args[0]
    finally:
        answers.reset(token)
    if len(given) == MAX_QUESTIONS:
        raise Error(f"a lambda may ask at most {MAX_QUESTIONS} conditions in a row", "limit")
    yes, no = (explore(run, [*given, (condition, answer)]) for answer in (True, False))
    if len(yes) != len(no):
        raise Error(f"the number of a lambda's results depends on {condition}")
    return [join(condition, *pair) for pair in zip(yes, no, strict=True)]


def extreme(name: str) -> Callable[..., Any]:
    def apply(*values: Any, **named: Any) -> Any:
        if not named and len(values) > 1 and any(isinstance(value, Expr) for value in values):
            return functools.reduce(getattr(T, name), values)
        return getattr(builtins, name)(*values, **named)

    return apply


def with_names(function: Callable[..., Any], sizes: Mapping[str, Var]) -> Callable[..., Any]:
    """`function`, which also knows what a schedule file's would, unless Python has those names.

    A loop or a block is of no use in a lambda, so `k` may be both a loop and a size.
    """
    if not isinstance(function, FunctionType):
        return function

    def is_size(name: str, value: object) -> bool:
        return name in sizes and isinstance(value, Loop | Block)

    names = {"T": T, "min": extreme("min"), "max": extreme("max"), **sizes, **function.__globals__}
    names.update({name: size for name, size in sizes.items() if is_size(name, names[name])})
    cells = tuple(
        CellType(sizes[name]) if name in sizes and is_size(name, cell.cell_contents) else cell
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        )
    )
    copy = FunctionType(function.__code__, names, None, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def with_count(function: Callable[..., Any], count: int | None) -> Callable[..., Any]:
    """`function`, whose starred parameter brings its indices to `count`."""
    if count is not None:
        vars(function)["index_count"] = count
    return function


def index_map(
    function: Callable[..., Any], sizes: Mapping[str, Var], count: Callable[[], int | None]
) -> IndexMap:
    """`count` says how many indices there are, and is asked if a parameter is starred."""
    parameters = inspect.signature(function).parameters.values()
    names = [
        p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD and p.default is p.empty
    ]
    for starred in (p.name for p in parameters if p.kind == p.VAR_POSITIONAL):
        total = getattr(function, "index_count", None) or count()
        if total is None:
            problem = "nothing here says how many indices a starred parameter takes"
            raise Error(problem, help="name each index")
        names += [f"{starred}{at}" for at in range(total - len(names))]
    inputs = [Var(name) for name in names]
    return IndexMap(inputs, explore(functools.partial(with_names(function, sizes), *inputs), []))
