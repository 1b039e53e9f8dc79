"""Times `auto` on plainly written attention, beside PyTorch's scaled_dot_product_attention.

usage: attention.py COMMAND [WORD...]   runs the rows whose labels hold all the words, as "full 1t"

There are three groups: many queries, decoding, and spellings as models have them. Every result is
checked.
"""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from stages import Peer, Program, compare, summarize
from torch.nn.functional import scaled_dot_product_attention as sdpa

RANDOM = np.random.default_rng(0)
Case = tuple[Program, Peer]
MASKED = 'T.float32("-inf")'


def normal(*shape: int) -> Any:
    return RANDOM.standard_normal(shape, np.float32)


def program_of(stages: list[str], **data: Any) -> Program:
    return Program({k: (v.shape, str(v.dtype)) for k, v in data.items()}, stages, data=data)


def softmax(rows: str, keys: int) -> list[str]:
    """From X to P. `rows` is as "h:8, i:128"."""
    at = ", ".join(axis.split(":")[0].strip() for axis in rows.split(","))
    return [
        f"M[{rows}] max= j:{keys} | X[{at}, j]",
        f"E[{rows}, j:{keys}] = T.exp(X[{at}, j] - M[{at}])",
        f"L[{rows}] += j:{keys} | E[{at}, j]",
        f"P[{rows}, j:{keys}] = E[{at}, j] / L[{at}]",
    ]


def plain(batch: int, heads: int, groups: int, m: int, n: int, depth: int, causal: bool) -> Case:
    q, (k, v) = normal(batch, heads, m, depth), normal(2, batch, groups, n, depth)
    rows, shared = f"b:{batch}, h:{heads}, i:{m}", f"b, h // {heads // groups}, j"
    score = f"S[b, h, i, j] * {depth**-0.5}"
    stages = [
        f"S[{rows}, j:{n}] += d:{depth} | Q[b, h, i, d] * K[{shared}, d]",
        f"X[{rows}, j:{n}] = "
        + (f"T.if_then_else(j <= i, {score}, {MASKED})" if causal else score),
        *softmax(rows, n),
        f"O[{rows}, d:{depth}] += j:{n} | P[b, h, i, j] * V[{shared}, d]",
    ]
    tensors = [torch.from_numpy(x) for x in (q, k, v)]
    peer = partial(sdpa, *tensors, is_causal=causal, enable_gqa=groups != heads)
    return program_of(stages, Q=q, K=k, V=v), peer


def square() -> Iterator[tuple[str, Callable[[], Case]]]:
    for tokens, heads in ((128, 32), (512, 8), (2048, 2), (8192, 1)):
        for depth in (32, 64, 128):
            for causal in (False, True):
                label = f"{'causal' if causal else 'full'} {heads} x {tokens} x {depth}"
                yield label, partial(plain, 1, heads, heads, tokens, tokens, depth, causal)


def decoding() -> Iterator[tuple[str, Callable[[], Case]]]:
    for batch, heads, groups, tokens, depth in (
        (1, 32, 32, 128, 64),
        (1, 32, 32, 2048, 128),
        (8, 12, 12, 512, 32),
        (1, 32, 8, 1024, 128),
        (1, 32, 4, 8192, 64),
        (1, 4, 1, 8192, 128),
    ):
        label = f"decode {batch} x {heads}/{groups} x {tokens} x {depth}"
        yield label, partial(plain, batch, heads, groups, 1, tokens, depth, False)


def sliding_window(n: int = 2048, window: int = 256) -> Case:
    """Grouped heads, laid out token by token, under a finite mask."""
    q, (k, v) = normal(n, 8, 64), normal(2, n, 2, 64)
    rows = f"h:8, i:{n}"
    stages = [
        f"S[{rows}, j:{n}] += d:64 | Q[i, h, d] * K[j, h // 4, d]",
        f"X[{rows}, j:{n}] = T.Select(j > i or j <= i - {window}, -1e30, S[h, i, j] / 8.0)",
        *softmax(rows, n),
        f"O[i:{n}, h:8, d:64] += j:{n} | P[h, i, j] * V[j, h // 4, d]",
    ]
    mask = torch.ones(n, n, dtype=torch.bool).tril().triu(1 - window)
    tensors = [torch.from_numpy(x).transpose(0, 1)[None] for x in (q, k, v)]
    attend = partial(sdpa, *tensors, mask, enable_gqa=True)
    return program_of(stages, Q=q, K=k, V=v), lambda: attend()[0].transpose(0, 1)


def padded_batch(n: int = 384) -> Case:
    """One projection holds the queries, keys and values of 12 heads, and sequences differ."""
    y, lengths = normal(4, n, 2304), np.array([n, 100, 250, 333], np.int32)
    rows = f"b:4, h:12, i:{n}"
    stages = [
        f"Pad[b:4, j:{n}] = T.if_then_else(j < Len[b], 0.0, {MASKED})",
        f"S[{rows}, j:{n}] += d:64 | Y[b, i, h * 64 + d] * Y[b, j, 768 + h * 64 + d]",
        f"X[{rows}, j:{n}] = S[b, h, i, j] * 0.125 + Pad[b, j]",
        *softmax(rows, n),
        f"O[b:4, i:{n}, c:768] += j:{n} | P[b, c // 64, i, j] * Y[b, j, 1536 + c]",
    ]
    mask = torch.arange(n) < torch.from_numpy(lengths)[:, None, None, None]
    attend = partial(sdpa, *torch.from_numpy(y).view(4, n, 3, 12, 64).permute(2, 0, 3, 1, 4), mask)
    return program_of(stages, Y=y, Len=lengths), lambda: attend().transpose(1, 2).reshape(4, n, 768)


def relative_bias(n: int = 512) -> Case:
    """A table gives each head a bias by distance. PyTorch gets the whole bias ready made."""
    (q, k, v), table = normal(3, 8, n, 64) / 2, normal(8, 257)
    rows = f"h:8, i:{n}"
    stages = [
        f"Bias[{rows}, j:{n}] = Table[h, T.min(T.max(j - i, -128), 128) + 128]",
        f"S[{rows}, j:{n}] += d:64 | Q[h, i, d] * K[h, j, d]",
        f"X[{rows}, j:{n}] = S[h, i, j] + Bias[h, i, j]",
        *softmax(rows, n),
        f"O[{rows}, d:64] += j:{n} | P[h, i, j] * V[h, j, d]",
    ]
    bias = table[:, np.clip(np.arange(n) - np.arange(n)[:, None], -128, 128) + 128].copy()
    attend = partial(sdpa, *(torch.from_numpy(x)[None] for x in (q, k, v, bias)), scale=1.0)
    return program_of(stages, Q=q, K=k, V=v, Table=table), lambda: attend()[0]


def packed_documents(n: int = 1024) -> Case:
    """Causal within each document, and divided by the sum of the weights only at the end."""
    (q, k, v), doc = normal(3, 4, n, 96), np.sort(RANDOM.integers(0, 4, n, np.int32))
    rows = f"h:4, i:{n}"
    score = "S[h, i, j] * T.rsqrt(T.float32(96))"
    stages = [
        f"S[{rows}, j:{n}] += d:96 | Q[h, i, d] * K[h, j, d]",
        f"X[{rows}, j:{n}] = T.if_then_else(j <= i and Doc[i] == Doc[j], {score}, {MASKED})",
        *softmax(rows, n)[:3],
        f"U[{rows}, d:96] += j:{n} | E[h, i, j] * V[h, j, d]",
        f"O[{rows}, d:96] = U[h, i, d] / L[h, i]",
    ]
    mask = np.tril(doc == doc[:, None])
    attend = partial(sdpa, *(torch.from_numpy(x)[None] for x in (q, k, v, mask[None])))
    return program_of(stages, Q=q, K=k, V=v, Doc=doc), lambda: attend()[0]


def paged_drafts(n: int = 2048) -> Case:
    """Three new tokens against pages of float16. PyTorch gets a dense cache of float32."""
    q, pages = normal(3, 16, 128), RANDOM.permutation(n // 16).astype(np.int32)
    k, v = normal(2, n // 16, 16, 8, 128).astype(np.float16)
    rows, slot = "i:3, h:16", "Page[j // 16], j % 16, h // 2, d"
    stages = [
        f'S[{rows}, j:{n}] += d:128 | Q[i, h, d] * T.Cast("float32", K[{slot}])',
        f"X[{rows}, j:{n}] = T.if_then_else(j <= Len[0] + i, S[i, h, j] * {128**-0.5}, {MASKED})",
        *softmax(rows, n),
        f'O[{rows}, d:128] += j:{n} | P[i, h, j] * T.Cast("float32", V[{slot}])',
    ]
    dense = [torch.from_numpy(x[pages]).float().flatten(0, 1) for x in (k, v)]
    tensors = [x.transpose(0, 1)[None].contiguous() for x in (torch.from_numpy(q), *dense)]
    mask = torch.ones(3, n, dtype=torch.bool).tril(n - 3)
    attend = partial(sdpa, *tensors, mask, enable_gqa=True)
    program = program_of(stages, Q=q, K=k, V=v, Page=pages, Len=np.array([n - 3], np.int32))
    return program, lambda: attend()[0].transpose(0, 1)


def latent_decoding(n: int = 2048) -> Case:
    """All 16 heads share one cache, which holds the values too. Positions have a product apart."""
    q, c, a, r = normal(16, 512), normal(n, 512), normal(16, 64), normal(n, 64)
    stages = [
        f"S[h:16, j:{n}] += d:512 | Q[h, d] * C[j, d]",
        f"Z[h:16, j:{n}] += d:64 | A[h, d] * R[j, d]",
        f"X[h:16, j:{n}] = (S[h, j] + Z[h, j]) / 24.0",
        *softmax("h:16", n),
        f"O[h:16, d:512] += j:{n} | P[h, j] * C[j, d]",
    ]
    tensors = (torch.from_numpy(x)[None, None] for x in (np.hstack([q, a]), np.hstack([c, r]), c))
    attend = partial(sdpa, *tensors)
    return program_of(stages, Q=q, C=c, A=a, R=r), lambda: attend()[0, 0]


def of_models() -> Iterator[tuple[str, Callable[[], Case]]]:
    yield "model: sliding window", sliding_window
    yield "model: padded batch", padded_batch
    yield "model: relative bias", relative_bias
    yield "model: packed documents", packed_documents
    yield "model: image to text", partial(plain, 1, 8, 8, 4096, 77, 40, False)
    yield "model: windows of 7 x 7", partial(plain, 64, 3, 3, 49, 49, 32, False)
    yield "model: paged drafts", paged_drafts
    yield "model: latent decoding", latent_decoding


def main() -> None:
    command, *words = sys.argv[1:]
    torch.set_grad_enabled(False)
    for threads in sorted({1, len(os.sched_getaffinity(0))}):
        torch.set_num_threads(threads)
        for cases in (square(), decoding(), of_models()):
            ratios = []
            for name, make in cases:
                label = f"{name} {threads}t"
                if all(word in label for word in words):
                    program, peer = make()
                    ratios.append(compare(command, label, program, {"PyTorch": peer}, threads))
            summarize(ratios)


if __name__ == "__main__":
    main()
