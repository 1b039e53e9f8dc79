"""The operators of TVM's library that the corpus is made of, by name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tvm import te, topi
from tvm.topi import image, nn

Shape = tuple[int | str, ...]

# The values that symbolic sizes take when a function runs.
SIZES = {"n": 5, "m": 12}


@dataclass(frozen=True)
class Input:
    """A tensor parameter. A string in its shape is a symbolic size."""

    shape: Shape
    dtype: str = "float32"
    low: float = -2
    high: float = 2


@dataclass(frozen=True)
class Operator:
    """`build` takes a placeholder for each input, and returns one tensor or several."""

    build: Callable[..., Any]
    inputs: tuple[Input, ...]


def op(build: Callable[..., Any], *inputs: Input | Shape) -> Operator:
    return Operator(build, tuple(x if isinstance(x, Input) else Input(x) for x in inputs))


def positive(*shape: int | str) -> Input:
    return Input(shape, low=0.5)


def indices(count: int, *shape: int | str) -> Input:
    return Input(shape, "int32", 0, count)


def int8(*shape: int | str) -> Input:
    return Input(shape, "int8", -100, 100)


def half(*shape: int | str) -> Input:
    return Input(shape, "float16")


def conv(x: Any, w: Any, stride: int = 1, dilation: int = 1, dtype: str | None = None) -> Any:
    return nn.conv2d_nchw(x, w, stride, 1, dilation, dtype)


def pool(x: Any, kind: str, ceil_mode: bool = False) -> Any:
    return nn.pool2d(x, (3, 3), (2, 2), (1, 1), (1, 1, 1, 1), kind, ceil_mode, "NCHW", False)


def resize(x: Any, method: str, mode: str = "half_pixel") -> Any:
    return image.resize2d(x, (0.0,) * 4, (13, 7), "NCHW", method, mode)


def dense_relu(x: Any, w: Any, bias: Any) -> Any:
    return nn.relu(topi.add(nn.dense(x, w), bias))


IMAGE = (1, 4, 10, 10)
BATCH = ("n", 4, 10, 10)
FILTER = (8, 4, 3, 3)
ROWS = ("n", "m")

OPERATORS: dict[str, Operator] = {
    "dense": op(nn.dense, (64, 32), (48, 32)),
    "dense_symbolic": op(nn.dense, ROWS, (8, "m")),
    "dense_bias": op(nn.dense, ("n", 16), (8, 16), (8,)),
    "dense_relu": op(dense_relu, (32, 64), (32, 64), (32,)),
    "dense_int8": op(lambda x, w: nn.dense(x, w, None, "int32"), int8(8, 32), int8(16, 32)),
    "dense_half": op(lambda x, w: nn.dense(x, w, None, "float32"), half(8, 32), half(16, 32)),
    "matmul": op(topi.matmul, (64, 64), (64, 64)),
    "matmul_transposed": op(lambda a, b: topi.matmul(a, b, True, True), ("m", "n"), (7, "m")),
    "matvec": op(nn.dense, (1, 256), (128, 256)),
    "batch_matmul": op(nn.batch_matmul, (4, 16, 32), (4, 16, 32)),
    "einsum": op(lambda a, b: topi.einsum("ijk,kj->i", a, b), (3, 4, 5), (5, 4)),
    "conv1d": op(lambda x, w: nn.conv1d_ncw(x, w, 2, 1), (2, 3, 17), (4, 3, 3)),
    "conv2d": op(conv, IMAGE, FILTER),
    "conv2d_symbolic": op(conv, ("n", 4, "m", 10), FILTER),
    "conv2d_strided": op(lambda x, w: conv(x, w, 2, 2), IMAGE, FILTER),
    "conv2d_int8": op(lambda x, w: conv(x, w, dtype="int32"), int8(*IMAGE), int8(*FILTER)),
    "conv2d_nhwc": op(lambda x, w: nn.conv2d_nhwc(x, w, 1, 1, 1), (1, 8, 8, 4), (3, 3, 4, 8)),
    "conv2d_grouped": op(lambda x, w: nn.group_conv2d_nchw(x, w, 1, 1, 1, 2), IMAGE, (6, 2, 3, 3)),
    "conv2d_depthwise": op(
        lambda x, w: nn.depthwise_conv2d_nchw(x, w, 1, 1, 1), IMAGE, (4, 2, 3, 3)
    ),
    "conv2d_transpose": op(
        lambda x, w: nn.conv2d_transpose_nchw(x, w, (2, 2), 1, "float32", (0, 0)),
        IMAGE,
        (4, 2, 3, 3),
    ),
    "conv3d": op(
        lambda x, w: nn.conv3d_ncdhw(x, w, 1, 1, 1, 1), (1, 2, 5, 5, 5), (3, 2, 3, 3, 3)
    ),
    "max_pool": op(lambda x: pool(x, "max"), IMAGE),
    "max_pool_symbolic": op(lambda x: pool(x, "max"), ("n", 2, "m", "m")),
    "avg_pool": op(lambda x: pool(x, "avg"), BATCH),
    "avg_pool_ceil": op(lambda x: pool(x, "avg", True), IMAGE),
    "global_pool": op(lambda x: nn.global_pool(x, "avg"), BATCH),
    "adaptive_pool": op(lambda x: nn.adaptive_pool(x, (3, 4), "avg"), IMAGE),
    "softmax": op(nn.softmax, (16, 128)),
    "softmax_symbolic": op(nn.softmax, ROWS),
    "log_softmax": op(nn.log_softmax, ("n", 20)),
    "layer_norm": op(lambda x, g, b: nn.layer_norm(x, g, b, [1]), (8, 64), (64,), (64,)),
    "layer_norm_symbolic": op(lambda x, g, b: nn.layer_norm(x, g, b, [1]), ROWS, ("m",), ("m",)),
    "rms_norm": op(lambda x, w: nn.rms_norm(x, w, [1]), ("n", 32), (32,)),
    "group_norm": op(lambda x, g, b: nn.group_norm(x, g, b, 2, 1, [2, 3]), IMAGE, (4,), (4,)),
    "instance_norm": op(lambda x, g, b: nn.instance_norm(x, g, b, 1, [2, 3]), IMAGE, (4,), (4,)),
    "batch_norm": op(lambda *x: nn.batch_norm(*x)[0], IMAGE, (4,), (4,), (4,), positive(4)),
    "local_response_norm": op(lambda x: nn.lrn(x, 3), IMAGE),
    "sum": op(lambda x: topi.sum(x, 1), (32, 256)),
    "sum_all": op(topi.sum, ROWS),
    "max": op(lambda x: topi.max(x, (0, 2), True), ("n", 6, 7)),
    "min": op(lambda x: topi.min(x, 0), int8("n", "m")),
    "prod": op(lambda x: topi.prod(x, 1), (4, 6)),
    "argmax": op(lambda x: topi.argmax(x, 1), ROWS),
    "argmin": op(lambda x: topi.argmin(x, 0), (9, 4)),
    "all": op(lambda x: topi.all(topi.greater(x, -1.5), 1), ROWS),
    "any": op(lambda x: topi.any(topi.greater(x, 1.5), 0), (3, 9)),
    "cumsum": op(lambda x: topi.cumsum(x, 1), (4, 9)),
    "take": op(lambda x, i: topi.take(x, i, 0), (10, 6), indices(10, "n")),
    "take_clip": op(lambda x, i: topi.take(x, i, 1, mode="clip"), ROWS, indices(40, 7)),
    "take_wrap": op(lambda x, i: topi.take(x, i, mode="wrap"), (3, 5), indices(40, 2, 4)),
    "gather": op(lambda x, i: topi.gather(x, 1, i), (4, 9), indices(9, 4, 3)),
    "gather_nd": op(topi.gather_nd, (5, 5, 3), indices(5, 2, 6)),
    "one_hot": op(
        lambda i: topi.one_hot(i, te.const(1.0), te.const(0.0), 6, -1, "float32"), indices(6, "n")
    ),
    "pad": op(lambda x: nn.pad(x, (1, 2), (3, 0), 0.5), ROWS),
    "mirror_pad": op(lambda x: nn.mirror_pad(x, (1, 2), (2, 1), "REFLECT"), (5, 6)),
    "dilate": op(lambda x: nn.dilate(x, (2, 3)), (4, 5)),
    "resize_nearest": op(lambda x: resize(x, "nearest_neighbor", "asymmetric"), IMAGE),
    "resize_linear": op(lambda x: resize(x, "linear"), BATCH),
    "resize_symbolic": op(lambda x: resize(x, "linear", "align_corners"), (1, 2, "n", "m")),
    "resize_cubic": op(lambda x: resize(x, "cubic"), IMAGE),
    "upsampling": op(lambda x: nn.upsampling(x, 2, 2), IMAGE),
    "transpose": op(topi.transpose, (64, 96)),
    "reshape": op(lambda x: topi.reshape(x, (x.shape[0] * 8, 50)), BATCH),
    "flatten": op(nn.flatten, BATCH),
    "concatenate": op(lambda a, b: topi.concatenate([a, b], 1), ROWS, ("n", 3)),
    "split": op(lambda x: topi.split(x, 3, 1), ("n", 9)),
    "strided_slice": op(lambda x: topi.strided_slice(x, [1, 8], [6, 0], [2, -3]), (7, 9)),
    "flip": op(lambda x: topi.flip(x, 1), ROWS),
    "tile": op(lambda x: topi.tile(x, (2, 3)), (3, 4)),
    "repeat": op(lambda x: topi.repeat(x, 3, 0), ("n", 4)),
    "depth_to_space": op(lambda x: nn.depth_to_space(x, 2), IMAGE),
    "trilu": op(lambda x: topi.trilu(x, te.const(1), True), (6, 6)),
    "broadcast_add": op(topi.add, ("n", 1, 4), ("m", 4)),
    "where": op(lambda a, b: topi.where(topi.less(a, b), a, b), ROWS, ROWS),
    "clip_cast": op(lambda x: topi.cast(topi.clip(x * 90, -128, 127), "int8"), ROWS),
    "leaky_relu": op(lambda x: nn.leaky_relu(x, 0.1), ROWS),
    "gelu": op(lambda x: x * (topi.erf(x * 0.70710678) + 1.0) * 0.5, (32, 64)),
    "activations": op(lambda x: topi.tanh(x) + topi.sigmoid(x) + topi.fast_exp(x), ROWS),
    "power": op(lambda a, b: topi.power(a, b) + topi.log(a) * topi.rsqrt(a), positive(9), (9,)),
    "integer_division": op(
        lambda a, b: topi.floor_divide(a, b) + topi.mod(a, b) + topi.right_shift(a, 2),
        Input((40,), "int32", -99, 99),
        Input((40,), "int32", 1, 9),
    ),
}
