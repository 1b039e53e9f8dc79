"""Models of other frameworks. Each is imported only when it is asked for."""

from typing import TYPE_CHECKING, Any

from ._core import Function, Target
from ._types import PathLike

if TYPE_CHECKING:
    from ._models.onnx_model import OnnxModel


def from_onnx(
    path: PathLike | Any, *, threads: int | None = None, target: str | Target = "cpu"
) -> "OnnxModel":
    """Reads an ONNX file or a ModelProto. `model(name=array, ...)` then gives its outputs."""
    from ._models.onnx_model import OnnxModel

    return OnnxModel(path, target, threads)


def from_torch(
    module: Any, *examples: Any, dynamic_shapes: Any = None, name: str = "model"
) -> Function:
    """A module as one function that returns its outputs, with a copy of its weights as constants.

    `examples` and `dynamic_shapes` are those of torch.export.export().
    """
    from ._models.torch_export import function_of

    return function_of(module, examples, dynamic_shapes, name)
