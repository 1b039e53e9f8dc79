"""Counts the SASS of the main loops of our kernels for sm_90a, beside Triton's.

`./dev tensor-cores` runs this after tensor_core_loop.py. Each pair has the same tile, consumers and
stages, and fetches with TMA. It fails if a loop of ours has more instructions than Triton's, or if
a kernel of ours has no HGMMA or no TMA load, spills, or gets a warning from ptxas.
"""

import re
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import triton
import triton.language as tl
from tensor_core_loop import SIZE, TOOLS, plain_attention, plain_matmul, run
from triton.backends.compiler import GPUTarget

ELEMENTS = {"float16": "fp16", "bfloat16": "bf16", "float8_e4m3fn": "fp8e4nv"}


@triton.jit
def matmul(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    c: tl.tensor,
    size: tl.constexpr,
    width: tl.constexpr,
    step: tl.constexpr,
    transposed: tl.constexpr,
) -> None:
    """Float8 is added in full precision after each step, as ours is."""
    row = tl.program_id(0) * 128
    column = tl.program_id(1) * width
    total = tl.zeros((128, width), dtype=tl.float32)
    for at in range(0, size, step):
        right = tl.trans(b.load([column, at])) if transposed else b.load([at, column])
        total = tl.dot(a.load([row, at]), right, total, max_num_imprecise_acc=step)
    rows = row + tl.arange(0, 128)
    tl.store(c + rows[:, None] * size + column + tl.arange(0, width)[None, :], total)


@triton.jit
def attention(
    q: tl.tensor_descriptor,
    k: tl.tensor_descriptor,
    v: tl.tensor_descriptor,
    o: tl.tensor,
    size: tl.constexpr,
    depth: tl.constexpr,
    causal: tl.constexpr,
) -> None:
    """With the savings of tensor_core_loop.attention."""
    scale: tl.constexpr = depth**-0.5 * 1.4426950408889634
    head = tl.program_id(1) * size
    first = tl.program_id(0) * 128
    rows = first + tl.arange(0, 128)
    queries = q.load([head + first, 0])
    sums = tl.zeros((128, depth), tl.float32)
    top = tl.full((128,), -float("inf"), tl.float32)
    total = tl.zeros((128,), tl.float32)
    for masked in tl.static_range(2 if causal else 1):
        end = first + 128 * masked if causal else size
        for start in range(first * masked, end, 128):
            scores = tl.dot(queries, tl.trans(k.load([head + start, 0])))
            if masked:
                keys = start + tl.arange(0, 128)
                scores = tl.where(keys[None, :] <= rows[:, None], scores, -float("inf"))
            higher = tl.maximum(top, tl.max(scores, 1) * scale)
            weights = tl.exp2(scores * scale - higher[:, None])
            repair = tl.exp2(top - higher)
            total = total * repair + tl.sum(weights, 1)
            values = v.load([head + start, 0])
            sums = tl.dot(weights.to(queries.dtype), values, sums * repair[:, None])
            top = higher
    own = (head + rows[:, None]) * depth + tl.arange(0, depth)[None, :]
    tl.store(o + own, sums / total[:, None])


@dataclass
class Pair:
    """A program of ours, and the Triton kernel that has the tile which `auto` gives it."""

    name: str
    program: str
    plan: str  # What `--explain` says of the tile.
    kernel: Any
    boxes: list[str]  # The types of Triton's tensor descriptors.
    constants: dict[str, Any]
    stages: int
    products: int  # The HGMMAs of one iteration, by which an unrolled loop is divided.


def box(dtype: str, rows: int, columns: int) -> str:
    return f"tensordesc<{ELEMENTS[dtype]}[{rows}, {columns}]>"


def matmul_pair(dtype: str, width: int, step: int, transposed: bool) -> Pair:
    right = box(dtype, width, step) if transposed else box(dtype, step, width)
    return Pair(
        f"{dtype} matmul{', B transposed' * transposed}",
        plain_matmul(dtype, transposed),
        f"tiles of 128 x {width} x {step}",
        matmul,
        [box(dtype, 128, step), right],
        {"size": SIZE, "width": width, "step": step, "transposed": transposed},
        4,
        4,
    )


def attention_pair(dtype: str, depth: int, causal: bool) -> Pair:
    return Pair(
        f"{dtype} attention, depth {depth}{', causal' * causal}",
        plain_attention(dtype, depth, causal),
        "tiles of 128 by 128 weights on 256 threads",
        attention,
        [box(dtype, 128, depth)] * 3,
        {"size": SIZE, "depth": depth, "causal": causal},
        2,
        (depth + 128) // 16,
    )


PAIRS = [
    matmul_pair("float16", 256, 64, False),
    matmul_pair("bfloat16", 256, 64, True),
    matmul_pair("float8_e4m3fn", 128, 128, True),
    attention_pair("float16", 128, True),
    attention_pair("bfloat16", 128, False),
    attention_pair("float16", 64, True),
]


def opcodes(cubin: Path) -> list[tuple[int, str, str]]:
    """Up to the last EXIT. After it come only the retries of waits that have timed out."""
    line = re.compile(r"/\*([0-9a-f]{4,})\*/\s+(?:@!?\w+ )?(\w+)([^;]*);")
    listing = line.findall(run(TOOLS / "cuobjdump", "-sass", cubin))
    code = [(int(at, 16), name.replace("QGMMA", "HGMMA"), rest) for at, name, rest in listing]
    end = max(at for at, name, _ in code if name == "EXIT")
    return [one for one in code if one[0] <= end]


def innermost_loops(code: list[tuple[int, str, str]], opcode: str) -> list[Counter[str]]:
    """The opcodes of each loop that has `opcode`, and holds no other such loop."""
    spans = [(int(rest.split()[-1], 16), at) for at, name, rest in code if name == "BRA"]
    counts = {(a, b): Counter(name for at, name, _ in code if a <= at <= b) for a, b in spans}
    found = [span for span, count in counts.items() if count[opcode]]
    return [
        counts[a, b]
        for a, b in found
        if not any(a <= c and d <= b and (c, d) != (a, b) for c, d in found)
    ]


def report(name: str, cubin: Path, pair: Pair) -> float:
    """Returns the instructions of one iteration. The diagonal of a mask is a tile, and no loop."""
    code = opcodes(cubin)
    loops = innermost_loops(code, "HGMMA")
    if not loops or not innermost_loops(code, "UTMALDG"):
        sys.exit(f"{pair.name}: no loop has HGMMA, or none has a TMA load")
    length = max(loop.total() * pair.products / loop["HGMMA"] for loop in loops)
    registers = re.findall(r"REG:(\d+)", run(TOOLS / "cuobjdump", "-res-usage", cubin))[0]
    print(f"| {name} | {pair.products} | {length:.0f} | {registers} |")
    return length


def ours(loopwright: str, folder: Path, pair: Pair) -> float:
    program, source, cubin = (folder / f"ours.{kind}" for kind in ("py", "cu", "cubin"))
    program.write_text(pair.program)
    options = ["--schedule", "auto", "--target", "cuda:sm_90a"]
    source.write_text(run(loopwright, "emit", program, *options))
    if f"_mbarriers[{2 * pair.stages - 1}], " not in source.read_text():
        sys.exit(f"our {pair.name} does not have {pair.stages} stages")
    if pair.plan not in run(loopwright, "show", program, *options, "--explain"):
        sys.exit(f"our {pair.name} does not have {pair.plan}")
    architecture = "-gencode=arch=compute_90a,code=sm_90a"
    log = run("nvcc", "-cubin", architecture, "-Xptxas=-v", "-o", cubin, source)
    if " 0 bytes spill stores" not in log or re.search(r"warning|\(C\d+\)|Performance Loss", log):
        sys.exit(f"our {pair.name} spills, or has a warning:\n{log}")
    return report("| Loopwright", cubin, pair)


def tritons(folder: Path, pair: Pair) -> float:
    types = [*pair.boxes, "*fp32"] + ["constexpr"] * len(pair.constants)
    signature = dict(zip(pair.kernel.arg_names, types, strict=True))
    aligned = {(len(pair.boxes),): [["tt.divisibility", 16]]}
    compiled = triton.compile(
        triton.compiler.ASTSource(pair.kernel, signature, pair.constants, aligned),
        target=GPUTarget("cuda", 90, 32),
        options={"num_warps": 8, "num_stages": pair.stages},
    )
    cubin = folder / "triton.cubin"
    cubin.write_bytes(compiled.asm["cubin"])
    return report(f"{pair.name} | Triton {triton.__version__}", cubin, pair)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: warpgroup_loop.py LOOPWRIGHT")
    columns = ["Work", "Kernel", "HGMMA", "Instructions", "Registers"]
    print("|", " | ".join(columns), "|")
    print("|---" * len(columns) + "|")
    longer = []
    with tempfile.TemporaryDirectory() as name:
        for pair in PAIRS:
            limit = tritons(Path(name), pair)
            if ours(sys.argv[1], Path(name), pair) > limit:
                longer.append(pair.name)
    if longer:
        sys.exit(f"a longer main loop than Triton has: {'; '.join(longer)}")


if __name__ == "__main__":
    main()
