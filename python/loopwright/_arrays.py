"""What the compiled part leaves to Python when arrays, dtypes and streams pass in and out."""

import importlib
import operator
import sys
from typing import Any

from ._core import Tensor
from ._errors import Error

CPU = 1
NOT_IN_NUMPY = ("bfloat16", "float8_e4m3fn", "float8_e5m2")
PACKED = ("int4", "uint4")


def is_array(value: object) -> bool:
    return hasattr(type(value), "__dlpack__") or hasattr(type(value), "__dlpack_c_exchange_api__")


def is_instance(value: object, module: str, name: str) -> bool:
    """isinstance(), which imports nothing: a module that is not loaded has no instances."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def plain_number(value: Any) -> bool | int | float | None:
    """The Python number that a scalar of another library stands for."""
    if getattr(value, "ndim", None) == 0 and not isinstance(value, type):
        try:
            value = value.item()
        except (AttributeError, RuntimeError):
            return None
        return value if isinstance(value, int | float) else None
    try:
        return None if is_array(value) else operator.index(value)
    except TypeError:
        return None


def dtype_name(dtype: object) -> str:
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype)
    return name.rpartition(".")[2]


def device_type(array: Any) -> int:
    """DLPack's code. An array that cannot tell is refused when it is asked for its memory."""
    try:
        return int(array.__dlpack_device__()[0])
    except Exception:
        return CPU


def is_wrapper(kind: Any) -> bool:
    """Whether it is a subclass of PyTorch's tensor, as a fake one is, with no memory of its own."""
    torch = sys.modules.get("torch")
    is_tensor = torch is not None and issubclass(kind, torch.Tensor)
    return (
        is_tensor and kind.__torch_dispatch__ is not sys.modules["torch"].Tensor.__torch_dispatch__
    )


def rescue(array: Any, failure: Exception, stream: int | None) -> object:
    """The capsule of an array that has just failed to give one, or else why there is none."""
    if not is_array(array) and not hasattr(array, "__dlpack__"):
        return f"must be an array that speaks DLPack, not {type(array).__name__}"
    try:
        if is_instance(array, "numpy", "ndarray") and array.dtype.isnative:
            name = array.dtype.name
            if name in PACKED:
                return (
                    f"has a byte for each element: pack it, and pass Tensor(bytes).view({name!r})"
                )
            if name in NOT_IN_NUMPY:
                bits = Tensor(array.view(f"uint{8 * array.itemsize}"))
                return bits.view(name).__dlpack__(max_version=(1, 0))
        if isinstance(failure, TypeError):  # Before DLPack 1.0, there was no max_version.
            return array.__dlpack__(**({} if stream is None else {"stream": stream}))
    except Exception as other:
        failure = other
    kind = f" (its dtype is {array.dtype})" if hasattr(array, "dtype") else ""
    cause = str(failure).partition("\n")[0] or type(failure).__name__
    return f"cannot be passed through DLPack{kind}: {cause}"


def to_numpy(tensor: Tensor) -> Any:
    import numpy

    tensor = tensor.cpu()
    if tensor.dtype in PACKED:
        raise Error(f"NumPy has no packed {tensor.dtype}", help='take .view("uint8") first')
    if tensor.dtype not in NOT_IN_NUMPY:
        return numpy.from_dlpack(tensor)
    try:
        dtype = numpy.dtype(getattr(importlib.import_module("ml_dtypes"), tensor.dtype))
    except ImportError:
        raise Error(f"NumPy has no {tensor.dtype}", help="install ml_dtypes") from None
    return numpy.from_dlpack(tensor.view(f"uint{8 * dtype.itemsize}")).view(dtype)


def like(model: Any, tensor: Tensor) -> Any:
    """`tensor` as an array of the library of `model`, if that can hold it as it is."""
    if model is None or isinstance(model, Tensor) or tensor.dtype in PACKED:
        return tensor
    if is_instance(model, "numpy", "ndarray"):
        has_dtype = tensor.dtype not in NOT_IN_NUMPY or model.dtype.name in NOT_IN_NUMPY
        return to_numpy(tensor) if has_dtype and tensor.device == "cpu" else tensor
    if tensor.read_only or any(stride < 0 for stride in tensor.strides):
        return tensor
    if is_instance(model, "torch", "Tensor"):
        return sys.modules["torch"].from_dlpack(tensor)
    if hasattr(model, "__array_namespace__"):
        return model.__array_namespace__().from_dlpack(tensor)
    return tensor


def stream_address(stream: Any) -> int:
    """CUDA's handle. The default stream, which DLPack calls 1, is 0."""
    if hasattr(stream, "__cuda_stream__"):
        address = stream.__cuda_stream__()[1]
    else:
        address = getattr(stream, "cuda_stream", stream)
    if type(address) is not int or not 0 <= address < 2**64:
        raise Error(f"a stream must be a CUDA stream or its address, not {stream!r}")
    return 0 if address == 1 else address


def announced_stream(array: object) -> int | None:
    """The stream that an array on a GPU says it is used on."""
    stream = getattr(array, "__cuda_array_interface__", {}).get("stream")
    return None if stream is None else stream_address(stream)
