"""Triton kernels for sm_90: matmul and attention, with and without TMA descriptors."""

import triton
import triton.language as tl


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    tile: tl.constexpr,
    depth: tl.constexpr,
    a_by_rows: tl.constexpr,
    b_by_rows: tl.constexpr,
) -> None:
    rows = (tl.program_id(0) * tile + tl.arange(0, tile))[:, None]
    columns = (tl.program_id(1) * tile + tl.arange(0, tile))[None, :]
    total = tl.zeros((tile, tile), dtype=c.dtype.element_ty)
    for step in range(0, k, depth):
        across = (step + tl.arange(0, depth))[None, :]
        down = (step + tl.arange(0, depth))[:, None]
        left_at = rows * k + across if a_by_rows else across * m + rows
        right_at = down * n + columns if b_by_rows else columns * k + down
        left = tl.load(a + left_at, mask=(rows < m) & (across < k), other=0.0)
        right = tl.load(b + right_at, mask=(down < k) & (columns < n), other=0.0)
        total = tl.dot(left, right, total, out_dtype=c.dtype.element_ty)
    tl.store(c + rows * n + columns, total, mask=(rows < m) & (columns < n))


@triton.jit
def matmul_tma(
    a: tl.tensor_descriptor, b: tl.tensor_descriptor, c: tl.tensor_descriptor, k: tl.tensor
) -> None:
    """`b` is stored as its transpose."""
    row = tl.program_id(0) * a.block_shape[0]
    column = tl.program_id(1) * b.block_shape[0]
    total = tl.zeros(c.block_shape, dtype=tl.float32)
    for step in range(0, k, a.block_shape[1]):
        total = tl.dot(a.load([row, step]), b.load([column, step]).T, total)
    c.store([row, column], total.to(c.dtype))


@triton.jit
def matmul_own_maps(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    specialize: tl.constexpr,
) -> None:
    """Makes its tensor maps on the device. It has a producer warp, or else adds to `c`."""
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [128, 64])
    right = tl.make_tensor_descriptor(b, [k, n], [n, 1], [64, 128])
    result = tl.make_tensor_descriptor(c, [m, n], [n, 1], [128, 128])
    row, column = tl.program_id(0) * 128, tl.program_id(1) * 128
    total = tl.zeros((128, 128), dtype=tl.float32)
    for step in tl.range(0, k, 64, warp_specialize=specialize):
        total = tl.dot(left.load([row, step]), right.load([step, column]), total)
    if specialize:
        result.store([row, column], total)
    else:
        result.atomic_add([row, column], total)


@triton.jit
def attention(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, out: tl.tensor, n: tl.tensor, tma: tl.constexpr
) -> None:
    """Causal, with one head of width 64."""
    first = tl.program_id(0) * 128
    rows = (first + tl.arange(0, 128))[:, None]
    width = tl.arange(0, 64)[None, :]
    queries = q.load([first, 0]) if tma else tl.load(q + rows * 64 + width, mask=rows < n)
    peak = tl.full((128,), -float("inf"), tl.float32)
    weight = tl.zeros((128,), tl.float32)
    total = tl.zeros((128, 64), tl.float32)
    for step in range(0, tl.minimum(first + 128, n), 64):
        at = step + tl.arange(0, 64)
        if tma:
            keys, values = k.load([step, 0]), v.load([step, 0])
        else:
            keys = tl.load(k + at[:, None] * 64 + width, mask=at[:, None] < n, other=0.0)
            values = tl.load(v + at[:, None] * 64 + width, mask=at[:, None] < n, other=0.0)
        scores = tl.where(at[None, :] <= rows, tl.dot(queries, keys.T) / 8, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        powers = tl.exp(scores - higher[:, None])
        decay = tl.exp(peak - higher)
        weight = weight * decay + tl.sum(powers, 1)
        total = tl.dot(powers.to(tl.float16), values, total * decay[:, None])
        peak = higher
    result = (total / weight[:, None]).to(tl.float16)
    if tma:
        out.store([first, 0], result)
    else:
        tl.store(out + rows * 64 + width, result, mask=rows < n)
