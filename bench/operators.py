"""Times `auto` on the operators of real models, beside PyTorch and ONNX Runtime.

usage: operators.py COMMAND [WORD...]   runs the rows whose labels hold all the words, as "conv 1t"

Weights are constants on every side, so each may pack them ahead. Every result is checked.
"""

import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnx import helper, numpy_helper
from stages import Peer, Program, compare, summarize
from torch.nn import functional as fn

RANDOM = np.random.default_rng(0)
GROUP = 128  # Weights of 4 bits that share a scale.


@dataclass
class Operator:
    program: Program
    in_torch: Callable[[Any], Any]
    nodes: list[Any]  # Of ONNX, from X to Y.
    initializers: dict[str, Any]
    channels_last: bool = False  # ONNX has no such layout, so its operator keeps its own.
    tolerance: float = 1e-3


def normal(*shape: int) -> Any:
    return RANDOM.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5)


def program_of(x: Any, stages: list[str], **constants: Any) -> Program:
    return Program({"X": (x.shape, str(x.dtype))}, stages, constants, data={"X": x})


def node(kind: str, inputs: str, output: str = "Y", **attributes: Any) -> Any:
    return helper.make_node(kind, inputs.split(), [output], **attributes)


def dense(m: int, n: int, k: int, activation: str) -> Operator:
    w, b = normal(n, k), normal(n)
    value = {"Relu": "T.max(Z, 0.0)", "Gelu": "0.5 * Z * (1.0 + T.erf(Z * 0.70710678))"}
    stages = [
        f"D[i:{m}, j:{n}] += k:{k} | X[i, k] * W[j, k]",
        f"Y[i:{m}, j:{n}] = " + value[activation].replace("Z", "(D[i, j] + B[j])"),
    ]
    weights, bias = torch.from_numpy(w), torch.from_numpy(b)
    after = getattr(fn, activation.lower())
    return Operator(
        program_of(normal(m, k), stages, W=w, B=b),
        lambda x: after(fn.linear(x, weights, bias)),
        [node("Gemm", "X W B", "D", transB=1), node(activation, "D")],
        {"W": w, "B": b},
    )


def dense_f16(m: int, n: int, k: int) -> Operator:
    w = normal(n, k).astype(np.float16)
    stage = f'Y[i:{m}, j:{n}] += k:{k} | X[i, k] * T.Cast("float32", W[j, k])'
    half, single = torch.from_numpy(w), torch.from_numpy(w.astype(np.float32))
    return Operator(
        program_of(normal(m, k), [stage], W=w),
        # With many rows, PyTorch is far quicker on weights that were widened ahead.
        lambda x: fn.linear(x.half(), half).float() if m == 1 else fn.linear(x, single),
        [node("Cast", "W", "V", to=1), node("Gemm", "X V", transB=1)],
        {"W": w},
        tolerance=1e-2,
    )


def dense_int8(m: int, n: int, k: int) -> Operator:
    x = RANDOM.integers(0, 128, (m, k), np.uint8)
    w = RANDOM.integers(-127, 128, (n, k), np.int8)
    stage = f'Y[i:{m}, j:{n}]:int32 += k:{k} | T.Cast("int32", X[i, k]) * T.Cast("int32", W[j, k])'
    weights = torch.from_numpy(w).T
    return Operator(
        program_of(x, [stage], W=w),
        lambda x: torch._int_mm(x.view(torch.int8), weights),
        [node("MatMulInteger", "X W")],
        {"W": w.T.copy()},
    )


def dense_int4(m: int, n: int, k: int) -> Operator:
    w = RANDOM.integers(0, 256, (n, k // 2), np.uint8)
    scale = normal(n, k // GROUP) / 16
    nibble = 'T.shift_right(W[j, k // 2], T.Cast("uint8", k % 2 * 4)) & T.uint8(15)'
    stages = [
        f'D[j:{n}, k:{k}] = (T.Cast("float32", {nibble}) - 8.0) * S[j, k // {GROUP}]',
        f"Y[i:{m}, j:{n}] += k:{k} | X[i, k] * D[j, k]",
    ]
    levels = torch.from_numpy(np.stack([w & 15, w >> 4], -1).reshape(n, k).astype(np.int32))
    packed = torch.ops.aten._convert_weight_to_int4pack_for_cpu(levels, 1)
    scales = torch.from_numpy(np.stack([scale.T, np.zeros_like(scale.T)], -1).copy())
    sizes: dict[str, Any] = {"K": k, "N": n, "bits": 4, "block_size": GROUP}
    return Operator(
        program_of(normal(m, k), stages, W=w, S=scale),
        lambda x: torch.ops.aten._weight_int4pack_mm_for_cpu(x, packed, GROUP, scales),
        [node("MatMulNBits", "X W S", domain="com.microsoft", **sizes)],
        {"W": w.reshape(n, k // GROUP, GROUP // 2), "S": scale.reshape(-1)},
    )


def windowed(
    last: bool, side: int, channels: int, taps: int, stride: int, fill: str
) -> tuple[Any, list[str], Callable[..., str], int, str]:
    """An image, its padding, a way to spell indices, the output's side and a tap of the window."""

    def at(c: str, y: str, x: str) -> str:
        return f"{y}, {x}, {c}" if last else f"{c}, {y}, {x}"

    pad = taps // 2
    image = normal(*((side, side, channels) if last else (channels, side, side)))
    inside = f"{pad} <= y and y < {side + pad} and {pad} <= x and x < {side + pad}"
    padding = (
        f"P[{at(f'c:{channels}', f'y:{side + 2 * pad}', f'x:{side + 2 * pad}')}] = "
        f"T.if_then_else({inside}, X[{at('c', f'y - {pad}', f'x - {pad}')}], T.float32({fill}))"
    )
    tap = f"{'P' if pad else 'X'}[{at('c', f'y * {stride} + u', f'x * {stride} + v')}]"
    return image, [padding] if pad else [], at, (side - 1) // stride + 1, tap


def on_images(last: bool, run: Callable[[Any], Any]) -> Callable[[Any], Any]:
    if last:
        return lambda x: run(x[None].permute(0, 3, 1, 2))[0].permute(1, 2, 0)
    return lambda x: run(x[None])[0]


def convolution(last: bool, side: int, c: int, o: int, taps: int, stride: int) -> Operator:
    """With a bias and a ReLU. It is depthwise if `o` is 0."""
    image, stages, at, out, tap = windowed(last, side, c, taps, stride, "0")
    w, b = normal(o or c, c if o else 1, taps, taps), normal(o or c)
    channel, window = "o" if o else "c", f"u:{taps}, v:{taps}"
    axes = at(f"{channel}:{o or c}", f"y:{out}", f"x:{out}")
    reduced = window if not o else f"{window}, c:{c}" if last else f"c:{c}, {window}"
    weight = "W[o, c, u, v]" if o else "W[u, v, c]" if last else "W[c, u, v]"
    stages += [
        f"C[{axes}] += {reduced} | {tap} * {weight}",
        f"Y[{axes}] = T.max(C[{at(channel, 'y', 'x')}] + B[{channel}], 0.0)",
    ]
    own = w if o else w[:, 0].transpose(1, 2, 0).copy() if last else w[:, 0].copy()
    layout = torch.channels_last if last else torch.contiguous_format
    weights, bias = torch.from_numpy(w).contiguous(memory_format=layout), torch.from_numpy(b)
    groups, pad = 1 if o else c, taps // 2
    shape: dict[str, Any] = {"pads": [pad] * 4, "strides": [stride] * 2, "group": groups}
    return Operator(
        program_of(image, stages, W=own, B=b),
        on_images(last, lambda x: fn.conv2d(x, weights, bias, stride, pad, 1, groups).relu_()),
        [node("Conv", "X W B", "C", **shape), node("Relu", "C")],
        {"W": w, "B": b},
        last,
    )


def max_pool(last: bool, side: int, channels: int) -> Operator:
    image, stages, at, out, tap = windowed(last, side, channels, 3, 2, '"-inf"')
    stages += [f"Y[{at(f'c:{channels}', f'y:{out}', f'x:{out}')}] max= u:3, v:3 | {tap}"]
    return Operator(
        program_of(image, stages),
        on_images(last, lambda x: fn.max_pool2d(x, 3, 2, 1)),
        [node("MaxPool", "X", kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])],
        {},
        last,
    )


def layer_norm(m: int, n: int) -> Operator:
    g, b = normal(n), normal(n)
    stages = [
        f"S[i:{m}] += k:{n} | X[i, k]",
        f"M[i:{m}] = S[i] / {n}.0",
        f"V[i:{m}] += k:{n} | (X[i, k] - M[i]) * (X[i, k] - M[i])",
        f"Y[i:{m}, j:{n}] = (X[i, j] - M[i]) * T.rsqrt(V[i] / {n}.0 + 1e-5) * G[j] + B[j]",
    ]
    gain, bias = torch.from_numpy(g), torch.from_numpy(b)
    return Operator(
        program_of(normal(m, n), stages, G=g, B=b),
        lambda x: fn.layer_norm(x, [n], gain, bias),
        [node("LayerNormalization", "X G B")],
        {"G": g, "B": b},
    )


def operators() -> Iterator[tuple[str, Callable[[], Operator]]]:
    for m in 1, 8, 64, 512:
        yield f"dense, ReLU, {m} x 1024 x 1024", partial(dense, m, 1024, 1024, "Relu")
    yield "dense, GELU, 128 x 3072 x 768", partial(dense, 128, 3072, 768, "Gelu")
    for name, make in ("float16", dense_f16), ("int8", dense_int8), ("int4", dense_int4):
        for m in 1, 64:
            yield f"dense, {name}, {m} x 2048 x 2048", partial(make, m, 2048, 2048)
    for last, layout in (False, "NCHW"), (True, "NHWC"):
        for side, c, o, taps, stride in (
            (14, 512, 256, 1, 1),
            (56, 64, 64, 3, 1),
            (28, 128, 256, 3, 2),
            (224, 3, 64, 7, 2),
            (56, 144, 0, 3, 1),
        ):
            kind = f"{c} to {o}" if o else f"{c} depthwise"
            label = f"conv {taps}x{taps}/{stride}, {layout}, {side} x {side}, {kind}"
            yield label, partial(convolution, last, side, c, o, taps, stride)
        yield f"max pool 3x3/2, {layout}, 112 x 112, 64", partial(max_pool, last, 112, 64)
    yield "layer norm, 512 x 768", partial(layer_norm, 512, 768)


def peers_of(operator: Operator, threads: int) -> dict[str, Peer]:
    x = operator.program.data["X"]
    is_image = x.ndim == 3
    given = (x.transpose(2, 0, 1) if operator.channels_last else x).copy()
    given = given[None] if is_image else given
    element = helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = helper.make_graph(
        operator.nodes,
        "operator",
        [helper.make_tensor_value_info("X", element, given.shape)],
        [helper.make_empty_tensor_value_info("Y")],
        [numpy_helper.from_array(array, name) for name, array in operator.initializers.items()],
    )
    sets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=sets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def in_onnx() -> Any:
        y = session.run(None, {"X": given})[0]
        y = y[0] if is_image else y
        return y.transpose(1, 2, 0) if operator.channels_last else y

    torch.set_num_threads(threads)
    return {"PyTorch": partial(operator.in_torch, torch.from_numpy(x)), "ONNX Runtime": in_onnx}


def main() -> None:
    command, *words = sys.argv[1:]
    torch.set_grad_enabled(False)
    for threads in sorted({1, len(os.sched_getaffinity(0))}):
        ratios = []
        for name, make in operators():
            label = f"{name} {threads}t"
            if all(word in label for word in words):
                operator = make()
                peers = peers_of(operator, threads)
                ratios.append(
                    compare(command, label, operator.program, peers, threads, operator.tolerance)
                )
        summarize(ratios)


if __name__ == "__main__":
    main()
