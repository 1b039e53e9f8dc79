"""The types that signatures use."""

import os
from typing import TYPE_CHECKING, Any, Protocol, SupportsFloat, SupportsIndex, TypeAlias

if TYPE_CHECKING:
    from ._core import Expr


class Array(Protocol):
    """Anything that speaks DLPack."""

    def __dlpack__(self, *args: Any, **kwargs: Any) -> object: ...


ExprLike: TypeAlias = "Expr | SupportsIndex | SupportsFloat"
# A name such as "float32", or a dtype of NumPy, of PyTorch or of `T`.
DTypeLike: TypeAlias = object
PathLike: TypeAlias = str | os.PathLike[str]
