"""The programs and spellings that the comparisons for the CPU and for the GPU share."""

from dataclasses import replace

from stages import Program, Shape

F32 = "float32"


def common(plain: Program) -> dict[str, Program]:
    """The spellings that any program has."""
    return {
        "plain": plain,
        "loops reversed": replace(plain, reversed_loops=True),
        "a loop outside the blocks": replace(plain, blocks="inner"),
        "no blocks": replace(plain, blocks="none"),
    }


def blur_of_sums(h: int | str, w: int | str, tall: int | str) -> Program:
    stages = [
        f"B[y:{tall}, x:{w}] = I[y, x] + I[y, x + 1] + I[y, x + 2]",
        f"O[y:{h}, x:{w}] = (B[y, x] + B[y + 1, x] + B[y + 2, x]) * 0.125",
    ]
    return Program({"I": ((tall, f"{w} + 2"), F32)}, stages)


def blur_of_reductions(side: int) -> Program:
    stages = [
        f"B[y:{side + 2}, x:{side}] += v:3 | I[y, x + v]",
        f"S[y:{side}, x:{side}] += u:3 | B[y + u, x]",
        f"O[y:{side}, x:{side}] = S[y, x] * 0.125",
    ]
    return replace(blur_of_sums(side, side, side + 2), stages=stages)


def softmax_over(axes: str, length: int | str, shape: Shape) -> Program:
    at = ", ".join(axis.split(":")[0] for axis in axes.split(", "))
    stages = [
        f"M[{axes}] max= k:{length} | X[{at}, k]",
        f"E[{axes}, j:{length}] = T.exp(X[{at}, j] - M[{at}])",
        f"S[{axes}] += k:{length} | E[{at}, k]",
        f"Y[{axes}, j:{length}] = E[{at}, j] / S[{at}]",
    ]
    return Program({"X": (shape, F32)}, stages)
