#pragma once

#include <cmath>

#include "ir/operators.h"
#include "support/workloads.h"

// The operators that only the automatic schedule for a GPU is tested and measured on.

namespace loopwright::workloads {

/// A float16 matmul that sums in float32.
inline Function half_matmul() {
  FunctionBuilder f("matmul");
  const Var m = f.size("m"), n = f.size("n"), k = f.size("k");
  const Buffer a = f.input("A", f16, {m, k}), b = f.input("B", f16, {k, n});
  const ReduceAxis r = reduce_axis("r", k);
  const Buffer sums = f.compute("sums", {m, n}, [&](Expr i, Expr j) {
    return sum(cast(f32, a(i, r)) * cast(f32, b(r, j)), r);
  });
  f.output(f.compute("C", {m, n}, [&](Expr i, Expr j) { return cast(f16, sums(i, j)); }));
  return f.build();
}

/// Attention of h heads of m queries over n keys, of depth d, where `group` heads share their keys.
inline Function gpu_attention(DType type, int64_t depth, bool causal, int64_t group = 1) {
  FunctionBuilder f("attention");
  const Var batch = f.size("b"), h = f.size("h"), m = f.size("m"), n = f.size("n");
  const Buffer q = f.input("Q", type, {batch, h * group, m, depth});
  const Buffer k = f.input("K", type, {batch, h, n, depth});
  const Buffer v = f.input("V", type, {batch, h, n, depth});
  const ReduceAxis d = reduce_axis("d", depth), r = reduce_axis("r", n);
  const std::vector<Expr> rows = {batch, h * group, m}, pairs = {batch, h * group, m, n};
  const Buffer s = f.compute("S", pairs, [&](Expr p, Expr g, Expr i, Expr j) {
    return sum(cast(f32, q(p, g, i, d)) * cast(f32, k(p, g / group, j, d)), d);
  });
  const Buffer x = f.compute("X", pairs, [&](Expr p, Expr g, Expr i, Expr j) {
    const Expr scaled = s(p, g, i, j) * (1 / std::sqrt(static_cast<double>(depth)));
    return causal ? if_then_else(j <= i, scaled, Expr(Scalar::from_float(f32, -INFINITY))) : scaled;
  });
  const Buffer top =
      f.compute("top", rows, [&](Expr p, Expr g, Expr i) { return reduce_max(x(p, g, i, r), r); });
  const Buffer e = f.compute("E", pairs, [&](Expr p, Expr g, Expr i, Expr j) {
    return exp(x(p, g, i, j) - top(p, g, i));
  });
  const Buffer total =
      f.compute("total", rows, [&](Expr p, Expr g, Expr i) { return sum(e(p, g, i, r), r); });
  const Buffer sums = f.compute("sums", q.shape(), [&](Expr p, Expr g, Expr i, Expr c) {
    const Expr weight = cast(type, e(p, g, i, r) / total(p, g, i));
    return sum(cast(f32, weight) * cast(f32, v(p, g / group, r, c)), r);
  });
  f.output(f.compute("O", q.shape(),
                     [&](Expr p, Expr g, Expr i, Expr c) { return cast(type, sums(p, g, i, c)); }));
  return f.build();
}

inline Function batched_matmul() {
  FunctionBuilder f("batched_matmul");
  const Var batch = f.size("b"), m = f.size("m"), n = f.size("n"), k = f.size("k");
  const Buffer a = f.input("A", f32, {batch, m, k}), b = f.input("B", f32, {batch, k, n});
  const ReduceAxis r = reduce_axis("r", k);
  f.output(f.compute("C", {batch, m, n},
                     [&](Expr p, Expr i, Expr j) { return sum(a(p, i, r) * b(p, r, j), r); }));
  return f.build();
}

/// 3 x 3 with a border of zeros, from c to f channels of b images of h x h.
inline Function batched_convolution(bool channels_last) {
  FunctionBuilder f("convolution");
  const Var batch = f.size("b"), h = f.size("h"), c = f.size("c"), filters = f.size("f");
  using Indices = std::vector<Expr>;
  const auto pixel = [&](Expr image, Expr y, Expr x, Expr channel) {
    return channels_last ? Indices{image, y, x, channel} : Indices{image, channel, y, x};
  };
  const auto tap = [&](Expr y, Expr x, Expr from, Expr to) {
    return channels_last ? Indices{y, x, from, to} : Indices{to, from, y, x};
  };
  const auto images = [&](const char* name, Expr side, Expr channels, const auto& element) {
    return f.compute(name, pixel(batch, side, side, channels), [&](Expr p, Expr q, Expr r, Expr s) {
      return channels_last ? element(p, q, r, s) : element(p, r, s, q);
    });
  };
  const Buffer in = f.input("X", f32, pixel(batch, h, h, c));
  const Buffer w = f.input("W", f32, tap(3, 3, c, filters));
  const Buffer framed = images("framed", h + 2, c, [&](Expr p, Expr y, Expr x, Expr q) {
    return if_then_else(1 <= y && y <= h && 1 <= x && x <= h, in.load(pixel(p, y - 1, x - 1, q)),
                        0.0f);
  });
  const ReduceAxis dy = reduce_axis("dy", 3), dx = reduce_axis("dx", 3), r = reduce_axis("r", c);
  f.output(images("Y", h, filters, [&](Expr p, Expr y, Expr x, Expr q) {
    const Expr term = framed.load(pixel(p, y + dy, x + dx, r)) * w.load(tap(dy, dx, r, q));
    return channels_last ? sum(term, dy, dx, r) : sum(term, r, dy, dx);
  }));
  return f.build();
}

/// A times a vector, or the transpose of A times one.
inline Function matrix_vector(bool transposed = false) {
  FunctionBuilder f("matrix_vector");
  const Var m = f.size("m"), n = f.size("n");
  const Buffer a = f.input("A", f32, {m, n}), x = f.input("x", f32, {transposed ? m : n});
  const ReduceAxis r = reduce_axis("r", transposed ? m : n);
  f.output(f.compute("y", {transposed ? n : m},
                     [&](Expr i) { return sum((transposed ? a(r, i) : a(i, r)) * x(r), r); }));
  return f.build();
}

}  // namespace loopwright::workloads
