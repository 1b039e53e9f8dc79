"""Counts what `auto` gives a GPU for programs that do the same work and are spelled differently.

usage: gpu_spellings.py COMMAND [WORD...]   runs the rows whose labels hold all the words

The counts are the simulator's, at small sizes, and each run also checks its result. None is a time.
"""

import json
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from families import F32, blur_of_reductions, blur_of_sums, common, softmax_over
from stages import Program, loopwright

F16 = "float16"


def times(a: str, b: str, dtype: str) -> str:
    total = "int32" if dtype == "int8" else F32
    return f'T.Cast("{total}", {a}) * T.Cast("{total}", {b})'


def dense(dtype: str, m: int, n: int, k: int) -> dict[str, Program]:
    total = ":int32" if dtype == "int8" else ""

    def product(axes: str, a: str, b: str, reduced: str = f"k:{k}", name: str = "Y") -> str:
        return f"{name}[{axes}]{total} += {reduced} | {times(a, b, dtype)}"

    def of(stages: list[str], **shapes: tuple[int | str, ...]) -> Program:
        shapes = {"X": (m, k), "W": (n, k)} | shapes
        used = {name: shape for name, shape in shapes.items() if f"{name}[" in " ".join(stages)}
        return Program({x: (s, "int32" if x == "R" else dtype) for x, s in used.items()}, stages)

    def rows(count: int | str) -> Program:
        return of([product(f"i:{count}, j:{n}", "X[i, k]", "W[j, k]")], X=(count, k))

    def table(a: str, b: str, count: int) -> Program:
        order = np.arange(count, dtype=np.int32)[::-1].copy()
        return replace(of([product(whole, a, b)], R=(count,)), data={"R": order})

    def two(second: str) -> Program:
        half = f"i:{m}, j:{n // 2}"
        stages = [
            product(half, "X[i, k]", "A[j, k]", name="G"),
            product(half, f"{second}[i, k]", "B[j, k]", name="U"),
            f"Y[{half}]{total} = G[i, j] * U[i, j]",
        ]
        return of(stages, Z=(m, k), A=(n // 2, k), B=(n // 2, k))

    whole = f"i:{m}, j:{n}"
    heads = f"h:{n // 64}, i:{m}, d:64"
    return common(rows(m)) | {
        "one row more": replace(rows(m + 1), work=(m + 1) / m),
        "one row fewer": replace(rows(m - 1), work=(m - 1) / m),
        "symbolic rows": replace(rows("m"), sizes={"m": m}),
        "weights transposed": of([product(whole, "X[i, k]", "W[k, j]")], W=(k, n)),
        "weights packed": of(
            [product(whole, "X[i, k]", "W[j // 64, j % 64, k // 64, k % 64]")],
            W=(n // 64, 64, k // 64, 64),
        ),
        "both in one buffer": of([product(whole, "X[i, k]", f"X[{m} + j, k]")], X=(m + n, k)),
        "output in heads": of([product(heads, "X[i, k]", "W[h * 64 + d, k]")]),
        "input in heads": of(
            [product(whole, "X[h, i, d]", "W[j, h * 64 + d]", f"h:{k // 64}, d:64")],
            X=(k // 64, m, 64),
        ),
        "rows in pairs": of(
            [product(f"b:{m // 2}, i:2, j:{n}", "X[b, i, k]", "W[j, k]")], X=(m // 2, 2, k)
        ),
        "rows from a table": table("X[R[i], k]", "W[j, k]", m),
        "weights from a table": table("X[i, k]", "W[R[j], k]", n),
        "two products of one input": two("X"),
        "two products of two inputs": two("Z"),
    }


def convolution(dtype: str, side: int, c: int) -> dict[str, Program]:
    def padded(index: str, y: str = "y", x: str = "x") -> str:
        inside = f"1 <= {y} and {y} <= {side} and 1 <= {x} and {x} <= {side}"
        return f"T.if_then_else({inside}, X[{index}], T.{dtype}(0))"

    frame, image = f"y:{side + 2}, x:{side + 2}", f"y:{side}, x:{side}"
    head = f"Y[{image}, o:{c}] += u:3, v:3, c:{c} | "
    plain = Program(
        {"X": ((side, side, c), dtype), "W": ((3, 3, c, c), dtype)},
        [
            f"P[{frame}, c:{c}]:{dtype} = " + padded("y - 1, x - 1, c"),
            head + times("P[y + u, x + v, c]", "W[u, v, c, o]", dtype),
        ],
    )
    patch = f"P[p // {side} + r // {3 * c}, p % {side} + r // {c} % 3, r % {c}]"
    weight = f"W[r // {3 * c}, r // {c} % 3, r % {c}, o]"
    in_sum = padded("y + u - 1, x + v - 1, c", "y + u", "x + v")
    return common(plain) | {
        "padding in the sum": replace(plain, stages=[head + times(in_sum, "W[u, v, c, o]", dtype)]),
        "as a product of patches": replace(
            plain,
            stages=[
                plain.stages[0],
                f"Y[p:{side * side}, o:{c}] += r:{9 * c} | " + times(patch, weight, dtype),
            ],
        ),
        "channels first": Program(
            {"X": ((c, side, side), dtype), "W": ((c, c, 3, 3), dtype)},
            [
                f"P[c:{c}, {frame}]:{dtype} = " + padded("c, y - 1, x - 1"),
                f"Y[o:{c}, {image}] += c:{c}, u:3, v:3 | "
                + times("P[c, y + u, x + v]", "W[o, c, u, v]", dtype),
            ],
        ),
    }


def blur(side: int) -> dict[str, Program]:
    plain = blur_of_sums(side, side, side + 2)
    return common(plain) | {
        "one row more": replace(
            blur_of_sums(side + 1, side, side + 3), work=(side + 1) / side
        ),
        "symbolic": replace(blur_of_sums("h", "w", "h + 2"), sizes={"h": side, "w": side}),
        "as reductions": blur_of_reductions(side),
    }


def softmax(m: int, n: int) -> dict[str, Program]:
    return common(softmax_over(f"i:{m}", n, (m, n))) | {
        "one row more": replace(softmax_over(f"i:{m + 1}", n, (m + 1, n)), work=(m + 1) / m),
        "symbolic rows": replace(softmax_over("i:m", n, ("m", n)), sizes={"m": m}),
        "rows in heads": softmax_over(f"h:{m // 4}, i:4", n, (m // 4, 4, n)),
    }


FAMILIES = {
    "dense, float16": dense(F16, 256, 128, 512),
    "dense, int8": dense("int8", 256, 128, 512),
    "dense, float32": dense(F32, 256, 128, 128),
    "convolution, float16": convolution(F16, 32, 64),
    "convolution, float32": convolution(F32, 8, 32),
    "blur": blur(128),
    "softmax": softmax(32, 512),
}


@dataclass
class Counts:
    kernels: int
    tensor_cores: bool
    instructions: float
    sectors: float


def count(command: str, program: Program) -> Counts:
    options = ["--schedule", "auto", "--target", "sim"]
    with tempfile.TemporaryDirectory() as folder:
        arguments = program.save(Path(folder))
        report = json.loads(loopwright(command, "bench", *arguments, *options, "--check", "--json"))
        source = loopwright(command, "emit", arguments[0], *options)
    totals = [kernel["total"] for kernel in report["kernels"]]
    ways = "global_loads", "global_stores"
    sectors = sum(one[way]["sectors"] for one in totals for way in ways)
    instructions = sum(one["instructions"] for one in totals)
    return Counts(
        len(totals), "mma.sync" in source, instructions / program.work, sectors / program.work
    )


def main() -> None:
    command, *words = sys.argv[1:]
    print(f"{'':<52}{'kernels':>8}{'mma':>5}{'instructions':>19}{'sectors':>16}")
    for family, spellings in FAMILIES.items():
        rows = {
            f"{family}: {spelling}": count(command, program)
            for spelling, program in spellings.items()
            if all(word in f"{family}: {spelling}" for word in words)
        }
        for label, row in rows.items():
            instructions = row.instructions / min(one.instructions for one in rows.values())
            sectors = row.sectors / min(one.sectors for one in rows.values())
            print(
                f"{label:<52}{row.kernels:8}{'yes' if row.tensor_cores else 'no':>5}"
                f"{row.instructions:13.0f}{instructions:6.2f}{row.sectors:10.0f}{sectors:6.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
