"""Prints the table of tests/sim/tensor_core_test.cc. It needs PyPI's mmasim (2.1.1) and torch.

mmasim is a model of tensor cores that its authors compared with hardware bit for bit.
"""

from typing import Any

import torch
from mmasim.nv_ptx import sim

# The bits of the exponent and of the fraction, the type, and the integer type of its size.
FORMATS: dict[str, tuple[int, int, Any, Any]] = {
    "e4m3": (4, 3, torch.float8_e4m3fn, torch.uint8),
    "e5m2": (5, 2, torch.float8_e5m2, torch.uint8),
    "f16": (5, 10, torch.float16, torch.int16),
    "bf16": (8, 7, torch.bfloat16, torch.int16),
    "tf32": (8, 23, torch.float32, torch.int32),
    "f32": (8, 23, torch.float32, torch.int32),
}
NAMES = {75: "Turing", 80: "Ampere", 89: "Ada Lovelace", 90: "Hopper", 120: "RTX Blackwell"}
SIDE = 16


def matrix(name: str, rows: int, columns: int, spread: int, state: list[int]) -> Any:
    """Numbers near 1, of any size, the least, or with products near the least; some are zero."""
    exponent, fraction, dtype, storage = FORMATS[name]
    top = 1 << exponent
    first, count = [(top // 2 - 3, 4), (0, top), (0, 3), (top // 5, top // 16)][spread]
    codes = []
    for _ in range(rows * columns):
        state[0] = (state[0] * 6364136223846793005 + 1442695040888963407) % 2**64
        r = state[0] >> 16
        field = (r >> 47) * top + first + (r >> 24) % 256 % count
        codes.append(0 if (r >> 40) % 8 == 0 else field << fraction | r % (1 << fraction))
    return torch.tensor(codes).to(storage).view(dtype).reshape(rows, columns)


def row(architecture: int, group: bool, operand: str, result: str, depth: int) -> str:
    types = f"k{depth}.{result}.{operand}.{operand}"
    name = NAMES[architecture]
    unit = sim.WGMMA(name, f"m64n8{types}") if group else sim.MMA(name, f"m16n8{types}.{result}")
    state, digest = [1], 0
    for spread in range(4):
        a = matrix(operand, depth, SIDE, spread, state)
        b = matrix(operand, depth, SIDE, spread, state)
        c = matrix(result, SIDE, SIDE, min(spread, 2), state)
        sums = unit.arithmetic_op(a.T, b, c).float().nan_to_num(7, float("inf"), -float("inf"))
        for bits in sums.flatten().view(torch.int32).tolist():
            digest = (digest * 1000003 + bits) % 2**32
    kind = str(group).lower()
    return f"{{{architecture}, {kind}, Type::{operand}, Type::{result}, {depth}, {digest:#010x}}},"


def main() -> None:
    print(row(75, False, "f16", "f32", 8))
    usual = [("f16", "f32", 16), ("f16", "f16", 16), ("bf16", "f32", 16), ("tf32", "f32", 8)]
    small = [("e4m3", "f32", 32), ("e5m2", "f32", 32), ("e4m3", "f16", 32)]
    for architecture, group, cases in [
        (80, False, usual),
        (89, False, small),
        (90, False, usual),
        (90, True, usual + small),
        (120, False, small),
    ]:
        for case in cases:
            print(row(architecture, group, *case))


if __name__ == "__main__":
    main()
