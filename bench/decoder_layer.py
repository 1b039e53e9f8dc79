"""Times `auto` on a whole decoder layer, beside PyTorch.

usage: decoder_layer.py COMMAND [WORD...]   runs the rows whose labels hold all the words

The layer has RMS norms, grouped queries, RoPE and a gated feed-forward part. Its weights are
arguments, so neither side packs them ahead.
"""

import os
import sys
from functools import partial
from typing import Any

import numpy as np
import torch
from stages import Program, compare
from torch.nn import functional as fn

WIDTH, HEADS, SHARED, DEPTH, HIDDEN = 1024, 16, 4, 64, 2816
HALF, GROUP = DEPTH // 2, HEADS // SHARED
RANDOM = np.random.default_rng(0)


def data_of(tokens: int, cached: int) -> dict[str, Any]:
    shapes: dict[str, tuple[int, ...]] = {
        "X": (tokens, WIDTH),
        "N1": (WIDTH,),
        "N2": (WIDTH,),
        "Wq": (WIDTH, WIDTH),
        "Wk": (SHARED * DEPTH, WIDTH),
        "Wv": (SHARED * DEPTH, WIDTH),
        "Wo": (WIDTH, WIDTH),
        "Wg": (HIDDEN, WIDTH),
        "Wu": (HIDDEN, WIDTH),
        "Wd": (WIDTH, HIDDEN),
        "Cos": (tokens, HALF),
        "Sin": (tokens, HALF),
    }
    if cached:
        shapes |= {name: (SHARED, cached + tokens, DEPTH) for name in "KV"}
    return {
        name: RANDOM.standard_normal(shape, np.float32) / (32 if name[0] == "W" else 1)
        for name, shape in shapes.items()
    }


def stages_of(tokens: int, cached: int) -> list[str]:
    """With a cache, there is one token, and it goes to the cache's last row."""

    def norm(out: str, x: str, gain: str) -> list[str]:
        return [
            f"{out}2[i:{tokens}] += k:{WIDTH} | {x}[i, k] * {x}[i, k]",
            f"{out}[i:{tokens}, j:{WIDTH}] = "
            f"{x}[i, j] * T.rsqrt({out}2[i] / {WIDTH}.0 + 1e-6) * {gain}[j]",
        ]

    def dense(out: str, x: str, weights: str, n: int, k: int = WIDTH) -> str:
        return f"{out}[i:{tokens}, j:{n}] += k:{k} | {x}[i, k] * {weights}[j, k]"

    def rotated(x: str, i: str) -> str:
        at = f"{x}[{i}, h * {DEPTH} + d"
        other = f"T.if_then_else(d < {HALF}, -{at} + {HALF}], {at} - {HALF}])"
        return f"{at}] * Cos[{i}, d % {HALF}] + {other} * Sin[{i}, d % {HALF}]"

    row, i = (str(cached), "0") if cached else (f"i:{tokens}", "i")
    keys = f"j:{cached + tokens}"
    rows = f"h:{HEADS}, i:{tokens}"
    masked = 'T.if_then_else(j <= i, S[h, i, j] * 0.125, T.float32("-inf"))'
    return [
        *norm("A", "X", "N1"),
        dense("Q0", "A", "Wq", WIDTH),
        dense("K0", "A", "Wk", SHARED * DEPTH),
        dense("V0", "A", "Wv", SHARED * DEPTH),
        f"Q[{rows}, d:{DEPTH}] = {rotated('Q0', 'i')}",
        f"K[h:{SHARED}, {row}, d:{DEPTH}] = {rotated('K0', i)}",
        f"V[h:{SHARED}, {row}, d:{DEPTH}] = V0[{i}, h * {DEPTH} + d]",
        f"S[{rows}, {keys}] += d:{DEPTH} | Q[h, i, d] * K[h // {GROUP}, j, d]",
        f"M[{rows}, {keys}] = {'S[h, i, j] * 0.125' if cached else masked}",
        f"Top[{rows}] max= {keys} | M[h, i, j]",
        f"E[{rows}, {keys}] = T.exp(M[h, i, j] - Top[h, i])",
        f"Total[{rows}] += {keys} | E[h, i, j]",
        f"P[{rows}, {keys}] = E[h, i, j] / Total[h, i]",
        f"O[{rows}, d:{DEPTH}] += {keys} | P[h, i, j] * V[h // {GROUP}, j, d]",
        f"J[i:{tokens}, j:{WIDTH}] = O[j // {DEPTH}, i, j % {DEPTH}]",
        dense("R", "J", "Wo", WIDTH),
        f"H[i:{tokens}, j:{WIDTH}] = X[i, j] + R[i, j]",
        *norm("B", "H", "N2"),
        dense("G", "B", "Wg", HIDDEN),
        dense("U", "B", "Wu", HIDDEN),
        f"Z[i:{tokens}, j:{HIDDEN}] = G[i, j] * T.sigmoid(G[i, j]) * U[i, j]",
        dense("D", "Z", "Wd", WIDTH, HIDDEN),
        f"Y[i:{tokens}, j:{WIDTH}] = H[i, j] + D[i, j]",
    ]


def in_torch(t: dict[str, Any]) -> Any:
    def heads(weights: str) -> Any:
        return fn.linear(a, t[weights]).unflatten(1, (-1, DEPTH)).transpose(0, 1)

    def rotated(x: Any) -> Any:
        low, high = x.chunk(2, -1)
        return torch.cat([low * t["Cos"] - high * t["Sin"], high * t["Cos"] + low * t["Sin"]], -1)

    a = fn.rms_norm(t["X"], [WIDTH], t["N1"], 1e-6)
    q, k, v = rotated(heads("Wq")), rotated(heads("Wk")), heads("Wv")
    if "K" in t:
        t["K"][:, -1:], t["V"][:, -1:] = k, v
        k, v = t["K"], t["V"]
    o = fn.scaled_dot_product_attention(
        q[None], k[None], v[None], is_causal="K" not in t, enable_gqa=True
    )
    h = t["X"] + fn.linear(o[0].transpose(0, 1).flatten(1), t["Wo"])
    b = fn.rms_norm(h, [WIDTH], t["N2"], 1e-6)
    return h + fn.linear(fn.silu(fn.linear(b, t["Wg"])) * fn.linear(b, t["Wu"]), t["Wd"])


def main() -> None:
    command, *words = sys.argv[1:]
    torch.set_grad_enabled(False)
    for threads in sorted({1, len(os.sched_getaffinity(0))}):
        torch.set_num_threads(threads)
        for name, tokens, cached in ("prefill, 256 tokens", 256, 0), ("decode, 1024 keys", 1, 1023):
            label = f"{name} {threads}t"
            if all(word in label for word in words):
                data = data_of(tokens, cached)
                inputs = {name: (array.shape, "float32") for name, array in data.items()}
                program = Program(inputs, stages_of(tokens, cached), data=data)
                tensors = {name: torch.from_numpy(array) for name, array in data.items()}
                compare(command, label, program, {"PyTorch": partial(in_torch, tensors)}, threads)


if __name__ == "__main__":
    main()
