"""The operators by name."""

from collections.abc import Callable
from typing import Any

from onnx import helper

from ..graph import check_dtype

Operator = Callable[..., Any]
OPERATORS: dict[str, Operator] = {}


def takes(name: str) -> Callable[[Operator], Operator]:
    return lambda function: OPERATORS.setdefault(name, function)


def dtype_of(code: int) -> str:
    dtype = str(helper.tensor_dtype_to_np_dtype(code).name)
    check_dtype(dtype)
    return dtype
