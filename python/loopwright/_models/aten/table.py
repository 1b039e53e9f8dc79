"""The operators by name."""

from collections.abc import Callable
from typing import Any

Operator = Callable[..., Any]
OPERATORS: dict[str, Operator] = {}


def takes(*names: str) -> Callable[[Operator], Operator]:
    def add(function: Operator) -> Operator:
        OPERATORS.update(dict.fromkeys(names, function))
        return function

    return add
