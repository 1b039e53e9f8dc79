"""Counts the SASS of our float16 matmul's main loop, beside Triton's at the same tile and stages.

`./dev tensor-cores` runs this. No GPU is needed, and nothing is timed. It fails if our loop has
more instructions for each HMMA than Triton's for sm_80, or if our kernel spills.
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

SIZE = 4096
STAGES = 4
TOOLS = Path(triton.__file__).parent / "backends" / "nvidia" / "bin"

PROGRAM = f"""
@T.prim_func
def matmul(A: T.Buffer(({SIZE}, {SIZE}), "float16"), B: T.Buffer(({SIZE}, {SIZE}), "float16"),
           C: T.Buffer(({SIZE}, {SIZE}), "float32")):
    for i, j, r in T.grid({SIZE}, {SIZE}, {SIZE}):
        with T.block("C"):
            vi, vj, vr = T.axis.remap("SSR", [i, j, r])
            with T.init():
                C[vi, vj] = T.float32(0)
            C[vi, vj] += T.Cast("float32", A[vi, vr]) * T.Cast("float32", B[vr, vj])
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


def run(*command: str | Path) -> str:
    """Returns all that the command prints."""
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout + done.stderr


def main_loop(cubin: Path) -> Counter[str]:
    """The opcodes from the target of a backward branch to the branch, where most HMMAs are."""
    listing = run(TOOLS / "cuobjdump", "-sass", cubin)
    line = re.compile(r"/\*([0-9a-f]{4,})\*/\s+(?:@!?\w+ )?(\w+)([^;]*);")
    code = [(int(at, 16), name, rest) for at, name, rest in line.findall(listing)]
    loops = [
        Counter(name for at, name, _ in code if int(rest.split()[-1], 16) <= at <= end)
        for end, opcode, rest in code
        if opcode == "BRA"
    ]
    return max(loops, key=lambda loop: loop["HMMA"])


def report(name: str, cubin: Path) -> float:
    loop = main_loop(cubin)
    ratio = loop.total() / loop["HMMA"]
    registers = re.findall(r"REG:(\d+)", run(TOOLS / "cuobjdump", "-res-usage", cubin))[0]
    print(
        f"| {name} | {loop.total()} | {loop['HMMA']} | {loop['LDSM']} | {loop['LDGSTS']} "
        f"| {ratio:.2f} | {registers} |"
    )
    return ratio


def ours(loopwright: str, folder: Path, arch: str) -> float:
    program, source, cubin = (folder / f"matmul.{kind}" for kind in ("py", "cu", "cubin"))
    program.write_text(PROGRAM)
    source.write_text(
        run(loopwright, "emit", program, "--schedule", "auto", "--target", f"cuda:{arch}")
    )
    if f"lw_wait_for_copies<{STAGES - 2}>" not in source.read_text():
        sys.exit(f"our kernel does not have {STAGES} stages")
    log = run("nvcc", "-cubin", f"-arch={arch}", "-Xptxas=-v", "-o", cubin, source)
    if " 0 bytes spill stores" not in log:
        sys.exit(f"our kernel spills:\n{log}")
    return report(f"Loopwright, {arch}", cubin)


def tritons(folder: Path) -> float:
    signature = {"a": "*fp16", "b": "*fp16", "c": "*fp32", "size": "constexpr"}
    aligned = {(at,): [["tt.divisibility", 16]] for at in range(3)}
    compiled = triton.compile(
        triton.compiler.ASTSource(matmul, signature, {"size": SIZE}, aligned),
        target=GPUTarget("cuda", 80, 32),
        options={"num_warps": 4, "num_stages": STAGES},
    )
    cubin = folder / "triton.cubin"
    cubin.write_bytes(compiled.asm["cubin"])
    return report(f"Triton {triton.__version__}, sm_80", cubin)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: tensor_core_loop.py LOOPWRIGHT")
    print("| Kernel | Instructions | HMMA | LDSM | LDGSTS | For each HMMA | Registers |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        limit = tritons(folder)
        ratio = ours(sys.argv[1], folder, "sm_80")
        ours(sys.argv[1], folder, "sm_90")
    if ratio > limit:
        sys.exit("our main loop has more instructions for each HMMA than Triton's")


if __name__ == "__main__":
    main()
