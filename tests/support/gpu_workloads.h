#pragma once

#include "loopwright/ir/builder.h"
#include "loopwright/ir/operators.h"

// What the automatic schedule for a GPU is tested and measured on. Every size is symbolic;
// specialize() fixes some.

namespace loopwright::workloads {

/// It sums in float32, whatever `type` is.
inline Function matmul(DType type = f32) {
  FunctionBuilder f("matmul");
  const Var m = f.size("m"), n = f.size("n"), k = f.size("k");
  const Buffer a = f.input("A", type, {m, k}), b = f.input("B", type, {k, n});
  const ReduceAxis r = reduce_axis("r", k);
  Buffer c = f.compute(type == f32 ? "C" : "sums", {m, n}, [&](Expr i, Expr j) {
    return sum(cast(f32, a(i, r)) * cast(f32, b(r, j)), r);
  });
  if (type != f32) c = f.compute("C", {m, n}, [&](Expr i, Expr j) { return cast(type, c(i, j)); });
  f.output(c);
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

/// With a bias and a ReLU.
inline Function dense() {
  FunctionBuilder f("dense");
  const Var m = f.size("m"), n = f.size("n"), k = f.size("k");
  const Buffer x = f.input("X", f32, {m, k}), w = f.input("W", f32, {n, k});
  const Buffer bias = f.input("bias", f32, {n});
  const ReduceAxis r = reduce_axis("r", k);
  const Buffer sums =
      f.compute("sums", {m, n}, [&](Expr i, Expr j) { return sum(x(i, r) * w(j, r), r); });
  const Buffer biased =
      f.compute("biased", {m, n}, [&](Expr i, Expr j) { return sums(i, j) + bias(j); });
  f.output(f.compute("Y", {m, n}, [&](Expr i, Expr j) { return max(biased(i, j), 0.0f); }));
  return f.build();
}

/// 3 x 3 with a border of zeros, from c to f channels of b images of h x h.
inline Function convolution(bool channels_last) {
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

inline Function softmax() {
  FunctionBuilder f("softmax");
  const Var m = f.size("m"), n = f.size("n");
  const Buffer x = f.input("X", f32, {m, n});
  const ReduceAxis r = reduce_axis("r", n);
  const Buffer peak = f.compute("peak", {m}, [&](Expr i) { return reduce_max(x(i, r), r); });
  const Buffer weight =
      f.compute("weight", {m, n}, [&](Expr i, Expr j) { return exp(x(i, j) - peak(i)); });
  const Buffer mass = f.compute("mass", {m}, [&](Expr i) { return sum(weight(i, r), r); });
  f.output(f.compute("Y", {m, n}, [&](Expr i, Expr j) { return weight(i, j) / mass(i); }));
  return f.build();
}

inline Function layer_norm() {
  FunctionBuilder f("layer_norm");
  const Var m = f.size("m"), n = f.size("n");
  const Buffer x = f.input("X", f32, {m, n});
  const Buffer gain = f.input("gain", f32, {n}), shift = f.input("shift", f32, {n});
  const ReduceAxis r = reduce_axis("r", n);
  const Buffer total = f.compute("total", {m}, [&](Expr i) { return sum(x(i, r), r); });
  const Buffer mean = f.compute("mean", {m}, [&](Expr i) { return total(i) / cast(f32, n); });
  const Buffer spread = f.compute(
      "spread", {m}, [&](Expr i) { return sum((x(i, r) - mean(i)) * (x(i, r) - mean(i)), r); });
  f.output(f.compute("Y", {m, n}, [&](Expr i, Expr j) {
    return (x(i, j) - mean(i)) * rsqrt(spread(i) / cast(f32, n) + 1e-5f) * gain(j) + shift(j);
  }));
  return f.build();
}

inline Function transpose(DType type = f32) {
  FunctionBuilder f("transpose");
  const Var m = f.size("m"), n = f.size("n");
  const Buffer x = f.input("X", type, {m, n});
  f.output(f.compute("Y", {n, m}, [&](Expr j, Expr i) { return x(i, j); }));
  return f.build();
}

}  // namespace loopwright::workloads
