"""Times `auto` on programs that do the same work and are spelled differently.

usage: spellings.py COMMAND [WORD...]   runs the rows whose labels hold all the words
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from families import F32, blur_of_reductions, blur_of_sums, common, softmax_over
from stages import Inputs, Program, least_seconds


def dense(m: int, n: int, k: int) -> dict[str, Program]:
    def rows(count: int | str) -> Program:
        stage = f"Y[i:{count}, j:{n}] += k:{k} | X[i, k] * W[j, k]"
        return Program({"X": ((count, k), F32), "W": ((n, k), F32)}, [stage])

    x: Inputs = {"X": ((m, k), F32)}
    head = f"Y[i:{m}, j:{n}] += k:{k} | "
    half = f"[i:{m}, j:{n // 2}] += k:{k} | "
    gate = f"Y[i:{m}, j:{n // 2}] = G[i, j] * U[i, j]"
    halves: Inputs = {"A": ((n // 2, k), F32), "B": ((n // 2, k), F32)}
    return common(rows(m)) | {
        "one row more": replace(rows(m + 1), work=(m + 1) / m),
        "one row fewer": replace(rows(m - 1), work=(m - 1) / m),
        "symbolic rows": replace(rows("m"), sizes={"m": m}),
        "weights transposed": Program(x | {"W": ((k, n), F32)}, [head + "X[i, k] * W[k, j]"]),
        "weights packed": Program(
            x | {"W": ((n // 64, 64, k // 64, 64), F32)},
            [head + "X[i, k] * W[j // 64, j % 64, k // 64, k % 64]"],
        ),
        "output in heads": Program(
            x | {"W": ((n, k), F32)},
            [f"Y[h:{n // 64}, i:{m}, d:64] += k:{k} | X[i, k] * W[h * 64 + d, k]"],
        ),
        "input in heads": Program(
            {"X": ((k // 64, m, 64), F32), "W": ((n, k), F32)},
            [f"Y[i:{m}, j:{n}] += h:{k // 64}, d:64 | X[h, i, d] * W[j, h * 64 + d]"],
        ),
        "rows in pairs": Program(
            {"X": ((m // 2, 2, k), F32), "W": ((n, k), F32)},
            [f"Y[b:{m // 2}, i:2, j:{n}] += k:{k} | X[b, i, k] * W[j, k]"],
        ),
        "rows from a table": Program(
            x | {"W": ((n, k), F32), "R": ((m,), "int32")},
            [head + "X[R[i], k] * W[j, k]"],
            data={"R": np.arange(m, dtype=np.int32)[::-1].copy()},
        ),
        "weights from a table": Program(
            x | {"W": ((n, k), F32), "R": ((n,), "int32")},
            [head + "X[i, k] * W[R[j], k]"],
            data={"R": np.arange(n, dtype=np.int32)},
        ),
        "two products of one input": Program(
            x | halves, [f"G{half}X[i, k] * A[j, k]", f"U{half}X[i, k] * B[j, k]", gate]
        ),
        "two products of two inputs": Program(
            x | {"Z": ((m, k), F32)} | halves,
            [f"G{half}X[i, k] * A[j, k]", f"U{half}Z[i, k] * B[j, k]", gate],
        ),
    }


def blur() -> dict[str, Program]:
    plain = blur_of_sums(1024, 1024, 1026)
    near = [f"T.min(T.max({{0}} + {step}, 0), 1023)" for step in (-1, 0, 1)]
    return common(plain) | {
        "one row more": replace(blur_of_sums(1025, 1024, 1027), work=1025 / 1024),
        "one column fewer": replace(blur_of_sums(1024, 1023, 1026), work=1023 / 1024),
        "symbolic": replace(blur_of_sums("h", "w", "h + 2"), sizes={"h": 1024, "w": 1024}),
        "as reductions": blur_of_reductions(1024),
        "clamped": Program(
            {"I": ((1024, 1024), F32)},
            [
                "B[y:1024, x:1024] = " + " + ".join(f"I[y, {at.format('x')}]" for at in near),
                "S[y:1024, x:1024] = " + " + ".join(f"B[{at.format('y')}, x]" for at in near),
                "O[y:1024, x:1024] = S[y, x] * 0.125",
            ],
        ),
    }


def softmax() -> dict[str, Program]:
    return common(softmax_over("i:1024", 512, (1024, 512))) | {
        "one column fewer": replace(softmax_over("i:1024", 511, (1024, 511)), work=511 / 512),
        "symbolic": replace(softmax_over("i:m", "n", ("m", "n")), sizes={"m": 1024, "n": 512}),
        "rows in heads": softmax_over("h:256, i:4", 512, (256, 4, 512)),
    }


def convolution() -> dict[str, Program]:
    def padding(index: str) -> str:
        return f"T.if_then_else(1 <= y and y <= 28 and 1 <= x and x <= 28, X[{index}], 0.0)"

    plain = Program(
        {"X": ((128, 28, 28), F32), "W": ((128, 128, 3, 3), F32)},
        [
            "P[c:128, y:30, x:30] = " + padding("c, y - 1, x - 1"),
            "Y[o:128, y:28, x:28] += c:128, u:3, v:3 | P[c, y + u, x + v] * W[o, c, u, v]",
        ],
    )
    inside = "1 <= y + u and y + u <= 28 and 1 <= x + v and x + v <= 28"
    return common(plain) | {
        "channels last": Program(
            {"X": ((28, 28, 128), F32), "W": ((3, 3, 128, 128), F32)},
            [
                "P[y:30, x:30, c:128] = " + padding("y - 1, x - 1, c"),
                "Y[y:28, x:28, o:128] += u:3, v:3, c:128 | P[y + u, x + v, c] * W[u, v, c, o]",
            ],
        ),
        "padding in the sum": replace(
            plain,
            stages=[
                "Y[o:128, y:28, x:28] += c:128, u:3, v:3 | "
                f"T.if_then_else({inside}, X[c, y + u - 1, x + v - 1], 0.0) * W[o, c, u, v]"
            ],
        ),
        "as a product of patches": replace(
            plain,
            stages=[
                plain.stages[0],
                "Y[o:128, p:784] += r:1152 | P[r // 9, p // 28 + r // 3 % 3, p % 28 + r % 3]"
                " * W[o, r // 9, r // 3 % 3, r % 3]",
            ],
        ),
    }


FAMILIES = {
    "dense, 256 rows": dense(256, 1024, 1024),
    "dense, 6 rows": dense(6, 2048, 1024),
    "blur": blur(),
    "softmax": softmax(),
    "convolution": convolution(),
}


def main() -> None:
    command, *words = sys.argv[1:]
    for family, spellings in FAMILIES.items():
        times = {}
        for spelling, program in spellings.items():
            if not all(word in f"{family}: {spelling}" for word in words):
                continue
            with tempfile.TemporaryDirectory() as folder:
                arguments = program.save(Path(folder))
                times[spelling] = least_seconds(command, arguments, 1) / program.work
        for spelling, seconds in times.items():
            ratio = seconds / min(times.values())
            print(f"{family + ': ' + spelling:<48}{seconds * 1e3:9.3f} ms{ratio:7.2f}", flush=True)


if __name__ == "__main__":
    main()
