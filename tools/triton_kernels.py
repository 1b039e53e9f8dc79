"""Writes Triton's PTX for softmax, layer norm, matmul and attention, to test the simulator on.

`./dev triton` runs this and then the tests. No GPU is needed. Each NAME.ptx comes with NAME.launch:
the kernel's name, its threads per block, its bytes of dynamic shared memory, its blocks per cluster
and its bytes of scratch memory per block; then the swizzle and the box of each tensor map.
"""

import sys
from pathlib import Path
from typing import Any

import triton
import triton.language as tl
import triton_hopper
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
    path: Path,
    kernel: Any,
    types: list[str],
    constants: dict[str, Any],
    aligned: bool,
    architecture: int = 80,
    **options: int,
) -> None:
    """Compiles `kernel`. If `aligned`, every pointer and number is a multiple of 16."""
    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
    hints = {
        (i,): [["tt.divisibility", 16]] for i, t in enumerate(types) if aligned and "<" not in t
    }
    source = triton.compiler.ASTSource(kernel, signature, constants, hints)
    compiled = triton.compile(source, target=GPUTarget("cuda", architecture, 32), options=options)
    facts = compiled.metadata
    path.with_suffix(".ptx").write_text(compiled.asm["ptx"])
    words = [facts.name, 32 * facts.num_warps, facts.shared, facts.num_ctas]
    words.append(facts.global_scratch_size)
    for found in facts.tensordesc_meta or []:
        words += [16 << found["swizzle"] if found["swizzle"] else 0, *found["block_size"]]
    path.with_suffix(".launch").write_text(" ".join(map(str, words)) + "\n")


def write_hopper(folder: Path) -> None:
    def emit(name: str, kernel: Any, types: list[str], constants: Any, **options: int) -> None:
        write(folder / f"sm90_{name}", kernel, types, constants, True, 90, **options)

    def tiles(element: str, rows: int, columns: int) -> str:
        return f"tensordesc<{element}[{rows}, {columns}]>"

    # The depth of a tile, or its width if it is transposed, sets the swizzle.
    for name, operand, result, tile, depth, layouts in [
        ("f16", "fp16", "fp32", 128, 64, "rr"),
        ("f16_narrow", "fp16", "fp32", 64, 16, "rc"),
        ("f16_f16", "fp16", "fp16", 64, 32, "cc"),
        ("bf16", "bf16", "fp32", 128, 32, "cr"),
        ("tf32", "fp32", "fp32", 64, 32, "rc"),
        ("e4m3", "fp8e4nv", "fp32", 64, 64, "rc"),
        ("e5m2", "fp8e5", "fp32", 64, 32, "rr"),
        ("i8", "i8", "i32", 64, 64, "rc"),
    ]:
        types = [f"*{operand}", f"*{operand}", f"*{result}", "i32", "i32", "i32"]
        constants = {"tile": tile, "depth": depth}
        constants |= {"a_by_rows": layouts[0] == "r", "b_by_rows": layouts[1] == "r"}
        emit(f"matmul_{name}", triton_hopper.matmul, types, constants, num_warps=tile // 16)
    for name, operand, depth, options in [
        ("f16", "fp16", 64, {"num_warps": 8}),
        ("e4m3", "fp8e4nv", 32, {}),
        ("cluster", "fp16", 64, {"num_ctas": 2}),
    ]:
        types = [tiles(operand, 128, depth)] * 2 + [tiles("fp16", 128, 128), "i32"]
        emit(f"tma_{name}", triton_hopper.matmul_tma, types, {}, **options)
    types = ["*fp16", "*fp16", "*fp32", "i32", "i32", "i32"]
    emit("own_maps", triton_hopper.matmul_own_maps, types, {"specialize": False})
    emit("specialized", triton_hopper.matmul_own_maps, types, {"specialize": True})
    emit("attention", triton_hopper.attention, ["*fp16"] * 4 + ["i32"], {"tma": False}, num_warps=8)
    types = [tiles("fp16", rows, 64) for rows in (128, 64, 64, 128)] + ["i32"]
    emit("attention_tma", triton_hopper.attention, types, {"tma": True})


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
    types = ["*fp8e4nv", "*fp8e4nv", "*fp32", "i32", "i32"]
    write(folder / "matmul_e4m3", matmul, types, {"precision": "ieee"}, True, 89)
    write_hopper(folder)


if __name__ == "__main__":
    main()
