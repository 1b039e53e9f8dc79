"""Writes Triton's PTX for softmax, layer norm and matmul, to test the simulator on.

`./dev triton` runs this and then the tests. No GPU is needed. Each NAME.ptx comes with NAME.launch:
the kernel's name, its threads per block and its bytes of dynamic shared memory.
"""

import sys
from pathlib import Path
from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def softmax(x: tl.tensor, y: tl.tensor, n: tl.tensor, width: tl.constexpr) -> None:
    column = tl.arange(0, width)
    at = tl.program_id(0) * n + column
    row = tl.load(x + at, mask=column < n, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(y + at, powers / tl.sum(powers, axis=0), mask=column < n)


@triton.jit
def layer_norm(
    x: tl.tensor,
    scale: tl.tensor,
    shift: tl.tensor,
    y: tl.tensor,
    n: tl.tensor,
    width: tl.constexpr,
) -> None:
    column = tl.arange(0, width)
    inside = column < n
    at = tl.program_id(0) * n + column
    row = tl.load(x + at, mask=inside, other=0.0)
    centered = tl.where(inside, row - tl.sum(row, axis=0) / n, 0.0)
    normal = centered * tl.rsqrt(tl.sum(centered * centered, axis=0) / n + 1e-5)
    result = normal * tl.load(scale + column, mask=inside) + tl.load(shift + column, mask=inside)
    tl.store(y + at, result, mask=inside)


@triton.jit
def matmul(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, n: tl.tensor, k: tl.tensor, precision: tl.constexpr
) -> None:
    rows = tl.program_id(0) * 64 + tl.arange(0, 64)
    columns = tl.program_id(1) * 64 + tl.arange(0, 64)
    total = tl.zeros((64, 64), dtype=c.dtype.element_ty)
    for step in range(k // 32):
        depth = step * 32 + tl.arange(0, 32)
        left = tl.load(a + rows[:, None] * k + depth[None, :])
        right = tl.load(b + depth[:, None] * n + columns[None, :])
        total = tl.dot(left, right, total, precision, out_dtype=c.dtype.element_ty)
    tl.store(c + rows[:, None] * n + columns[None, :], total)


def write(
    path: Path, kernel: Any, types: list[str], constants: dict[str, Any], aligned: bool
) -> None:
    """Compiles `kernel` for sm_80. If `aligned`, every argument is a multiple of 16."""
    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
    hints = {(i,): [["tt.divisibility", 16]] for i in range(len(types)) if aligned}
    source = triton.compiler.ASTSource(kernel, signature, constants, hints)
    compiled = triton.compile(source, target=GPUTarget("cuda", 80, 32))
    facts = compiled.metadata
    path.with_suffix(".ptx").write_text(compiled.asm["ptx"])
    path.with_suffix(".launch").write_text(f"{facts.name} {32 * facts.num_warps} {facts.shared}\n")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: triton_kernels.py FOLDER")
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    write(folder / "softmax", softmax, ["*fp32"] * 2 + ["i32"], {"width": 1024}, False)
    write(folder / "layer_norm", layer_norm, ["*fp32"] * 4 + ["i32"], {"width": 1024}, False)
    for name, operand, result, precision in [
        ("f32", "*fp32", "*fp32", "ieee"),
        ("tf32", "*fp32", "*fp32", "tf32"),
        ("f16", "*fp16", "*fp32", "ieee"),
        ("f16_f16", "*fp16", "*fp16", "ieee"),
        ("bf16", "*bf16", "*fp32", "ieee"),
        ("i8", "*i8", "*i32", "ieee"),
    ]:
        types = [operand, operand, result, "i32", "i32"]
        write(folder / f"matmul_{name}", matmul, types, {"precision": precision}, True)


if __name__ == "__main__":
    main()
