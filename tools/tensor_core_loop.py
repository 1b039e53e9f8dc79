"""Counts the SASS of the main loops of our float16 matmul and attention, beside Triton's.

`./dev tensor-cores` runs this. No GPU is needed, and nothing is timed. Each pair has the same tile,
warps and stages. It fails if a loop of ours has more instructions for each HMMA than Triton's for
sm_80, or if a kernel of ours spills.
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

SIZE = 4096
HEADS = 32
TOOLS = Path(triton.__file__).parent / "backends" / "nvidia" / "bin"


def plain_matmul(dtype: str, transposed: bool) -> str:
    right = "B[vj, vr]" if transposed else "B[vr, vj]"
    return f"""
@T.prim_func
def matmul(A: T.Buffer(({SIZE}, {SIZE}), "{dtype}"), B: T.Buffer(({SIZE}, {SIZE}), "{dtype}"),
           C: T.Buffer(({SIZE}, {SIZE}), "float32")):
    for i, j, r in T.grid({SIZE}, {SIZE}, {SIZE}):
        with T.block("C"):
            vi, vj, vr = T.axis.remap("SSR", [i, j, r])
            with T.init():
                C[vi, vj] = T.float32(0)
            C[vi, vj] += T.Cast("float32", A[vi, vr]) * T.Cast("float32", {right})
"""


def plain_attention(dtype: str, depth: int, causal: bool) -> str:
    """A product, a mask, a softmax and a product, with the scores stored whole."""
    rows, pairs = f"{HEADS}, {SIZE}", f"{HEADS}, {SIZE}, {SIZE}"
    operand = f'T.Buffer(({rows}, {depth}), "{dtype}")'
    score = f"S[h, i, j] * T.float32({depth**-0.5})"
    if causal:
        score = f'T.if_then_else(j <= i, {score}, T.float32("-inf"))'
    return f"""
@T.prim_func
def attention(Q: {operand}, K: {operand}, V: {operand}, O: T.Buffer(({rows}, {depth}), "float32")):
    S = T.alloc_buffer(({pairs}), "float32")
    P = T.alloc_buffer(({pairs}), "{dtype}")
    top = T.alloc_buffer(({rows}), "float32")
    total = T.alloc_buffer(({rows}), "float32")
    for h, i, j in T.grid({pairs}):
        S[h, i, j] = T.float32(0)
        for d in range({depth}):
            S[h, i, j] += T.Cast("float32", Q[h, i, d]) * T.Cast("float32", K[h, j, d])
    for h, i in T.grid({rows}):
        top[h, i] = T.float32("-inf")
        for j in range({SIZE}):
            top[h, i] = T.max(top[h, i], {score})
    for h, i in T.grid({rows}):
        total[h, i] = T.float32(0)
        for j in range({SIZE}):
            total[h, i] += T.exp({score} - top[h, i])
    for h, i, j in T.grid({pairs}):
        P[h, i, j] = T.exp({score} - top[h, i]) / total[h, i]
    for h, i, d in T.grid({rows}, {depth}):
        O[h, i, d] = T.float32(0)
        for j in range({SIZE}):
            O[h, i, d] += T.Cast("float32", P[h, i, j]) * T.Cast("float32", V[h, j, d])
"""


@triton.jit
def matmul(a: tl.tensor, b: tl.tensor, c: tl.tensor, size: tl.constexpr) -> None:
    """The tile that `--schedule auto` chooses. The sizes are constants, as ours are."""
    rows = tl.program_id(0) * 128 + tl.arange(0, 128)
    columns = tl.program_id(1) * 128 + tl.arange(0, 128)
    depth = tl.arange(0, 32)
    left = a + rows[:, None] * size + depth[None, :]
    right = b + depth[:, None] * size + columns[None, :]
    total = tl.zeros((128, 128), dtype=tl.float32)
    for _ in range(size // 32):
        total = tl.dot(tl.load(left), tl.load(right), total)
        left += 32
        right += 32 * size
    tl.store(c + rows[:, None] * size + columns[None, :], total)


@triton.jit
def attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    o: tl.tensor,
    size: tl.constexpr,
    depth: tl.constexpr,
    causal: tl.constexpr,
) -> None:
    """With the usual savings: the scale and log2(e) go into one fused multiply-add before a power
    of two, and only the tiles on the diagonal are masked, in a loop of their own."""
    scale: tl.constexpr = depth**-0.5 * 1.4426950408889634
    head = tl.program_id(1) * size * depth
    first = tl.program_id(0) * 128
    rows = first + tl.arange(0, 128)
    own = head + rows[:, None] * depth + tl.arange(0, depth)[None, :]
    queries = tl.load(q + own)
    sums = tl.zeros((128, depth), tl.float32)
    top = tl.full((128,), -float("inf"), tl.float32)
    total = tl.zeros((128,), tl.float32)
    for masked in tl.static_range(2 if causal else 1):
        end = first + 128 * masked if causal else size
        for start in range(first * masked, end, 64):
            keys = start + tl.arange(0, 64)
            tile = head + keys[:, None] * depth + tl.arange(0, depth)[None, :]
            scores = tl.dot(queries, tl.trans(tl.load(k + tile)))
            if masked:
                scores = tl.where(keys[None, :] <= rows[:, None], scores, -float("inf"))
            higher = tl.maximum(top, tl.max(scores, 1) * scale)
            weights = tl.exp2(scores * scale - higher[:, None])
            repair = tl.exp2(top - higher)
            total = total * repair + tl.sum(weights, 1)
            sums = tl.dot(weights.to(queries.dtype), tl.load(v + tile), sums * repair[:, None])
            top = higher
    tl.store(o + own, sums / total[:, None])


@dataclass
class Pair:
    """A program of ours, and the Triton kernel that has the tile which `auto` gives it."""

    name: str
    program: str
    plan: str  # What `--explain` says of the tile.
    kernel: Any
    pointers: list[str]
    constants: dict[str, Any]
    warps: int
    stages: int


def attention_pair(dtype: str, depth: int, causal: bool, warps: int) -> Pair:
    return Pair(
        f"{dtype} attention, depth {depth}{', causal' * causal}",
        plain_attention(dtype, depth, causal),
        f"tiles of 128 by 64 weights on {32 * warps} threads",
        attention,
        [{"float16": "*fp16", "bfloat16": "*bf16"}[dtype]] * 3 + ["*fp32"],
        {"size": SIZE, "depth": depth, "causal": causal},
        warps,
        2,
    )


PAIRS = [
    Pair(
        "float16 matmul",
        plain_matmul("float16", False),
        "tiles of 128 x 128 x 32",
        matmul,
        ["*fp16", "*fp16", "*fp32"],
        {"size": SIZE},
        4,
        4,
    ),
    attention_pair("float16", 128, True, 8),
    attention_pair("bfloat16", 128, False, 8),
    attention_pair("float16", 64, True, 4),
]


def run(*command: str | Path) -> str:
    """Returns all that the command prints."""
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout + done.stderr


def main_loops(cubin: Path) -> list[Counter[str]]:
    """The opcodes from the target of each backward branch to the branch, where most HMMAs are.

    The shortest comes first. A causal kernel has a second, for the tiles that it masks.
    """
    listing = run(TOOLS / "cuobjdump", "-sass", cubin)
    line = re.compile(r"/\*([0-9a-f]{4,})\*/\s+(?:@!?\w+ )?(\w+)([^;]*);")
    code = [(int(at, 16), name, rest) for at, name, rest in line.findall(listing)]
    loops = [
        Counter(name for at, name, _ in code if int(rest.split()[-1], 16) <= at <= end)
        for end, opcode, rest in code
        if opcode == "BRA"
    ]
    most = max(loop["HMMA"] for loop in loops)
    return sorted((loop for loop in loops if loop["HMMA"] == most), key=Counter.total)


def report(name: str, cubin: Path) -> list[float]:
    """Returns the instructions for each HMMA, of the shortest main loop and of the longest."""
    loops = main_loops(cubin)
    ratios = [loop.total() / loop["HMMA"] for loop in (loops[0], loops[-1])]
    registers = re.findall(r"REG:(\d+)", run(TOOLS / "cuobjdump", "-res-usage", cubin))[0]
    counts = [loops[0].total(), *(loops[0][opcode] for opcode in ("HMMA", "LDSM", "LDGSTS"))]
    masked = f"{ratios[1]:.2f}" if len(loops) > 1 else ""
    print("|", " | ".join(map(str, [name, *counts, f"{ratios[0]:.2f}", masked, registers])), "|")
    return ratios


def ours(loopwright: str, folder: Path, pair: Pair, arch: str) -> list[float]:
    program, source, cubin = (folder / f"ours.{kind}" for kind in ("py", "cu", "cubin"))
    program.write_text(pair.program)
    options = ["--schedule", "auto", "--target", f"cuda:{arch}"]
    source.write_text(run(loopwright, "emit", program, *options))
    if f"lw_wait_for_copies<{pair.stages - 2}>" not in source.read_text():
        sys.exit(f"our {pair.name} does not have {pair.stages} stages")
    if pair.plan not in run(loopwright, "show", program, *options, "--explain"):
        sys.exit(f"our {pair.name} does not have {pair.plan}")
    log = run("nvcc", "-cubin", f"-arch={arch}", "-Xptxas=-v", "-o", cubin, source)
    if " 0 bytes spill stores" not in log:
        sys.exit(f"our {pair.name} spills:\n{log}")
    return report(f"| Loopwright, {arch}", cubin)


def tritons(folder: Path, pair: Pair) -> list[float]:
    types = pair.pointers + ["constexpr"] * len(pair.constants)
    signature = dict(zip(pair.kernel.arg_names, types, strict=True))
    aligned = {(at,): [["tt.divisibility", 16]] for at in range(len(pair.pointers))}
    compiled = triton.compile(
        triton.compiler.ASTSource(pair.kernel, signature, pair.constants, aligned),
        target=GPUTarget("cuda", 80, 32),
        options={"num_warps": pair.warps, "num_stages": pair.stages},
    )
    cubin = folder / "triton.cubin"
    cubin.write_bytes(compiled.asm["cubin"])
    return report(f"{pair.name} | Triton {triton.__version__}, sm_80", cubin)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: tensor_core_loop.py LOOPWRIGHT")
    columns = ["Work", "Kernel", "Instructions", "HMMA", "LDSM", "LDGSTS", "For each HMMA"]
    columns += ["Masked tiles", "Registers"]
    print("|", " | ".join(columns), "|")
    print("|---" * len(columns) + "|")
    longer = []
    with tempfile.TemporaryDirectory() as name:
        for pair in PAIRS:
            limits = tritons(Path(name), pair)
            ratios = ours(sys.argv[1], Path(name), pair, "sm_80")
            ours(sys.argv[1], Path(name), pair, "sm_90")
            if any(ratio > limit for ratio, limit in zip(ratios, limits, strict=True)):
                longer.append(pair.name)
    if longer:
        sys.exit(f"more instructions for each HMMA than Triton has: {'; '.join(longer)}")


if __name__ == "__main__":
    main()
