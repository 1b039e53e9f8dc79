#pragma once

#include <string>
#include <vector>

#include "ir/builder.h"

// Everyday operators with symbolic sizes, for the tests and benchmarks of automatic schedules.
// The last parameter of each is its output.

namespace loopwright::workloads {

inline Function matmul(DType type = f32) {
  FunctionBuilder f("matmul");
  const Var m = f.size("m"), n = f.size("n"), k = f.size("k");
  const Buffer a = f.input("A", type, {m, k});
  const Buffer b = f.input("B", type, {k, n});
  const ReduceAxis r = reduce_axis("r", k);
  f.output(f.compute("C", {m, n}, [&](Expr i, Expr j) { return sum(a(i, r) * b(r, j), r); }));
  return f.build();
}

/// relu(X W^T + bias), as three blocks.
inline Function dense_relu() {
  FunctionBuilder f("dense_relu");
  const Var m = f.size("m"), n = f.size("n"), k = f.size("k");
  const Buffer x = f.input("X", f32, {m, k});
  const Buffer w = f.input("W", f32, {n, k});
  const Buffer bias = f.input("bias", f32, {n});
  const ReduceAxis r = reduce_axis("r", k);
  const Buffer dense =
      f.compute("dense", {m, n}, [&](Expr i, Expr j) { return sum(x(i, r) * w(j, r), r); });
  const Buffer biased =
      f.compute("biased", {m, n}, [&](Expr i, Expr j) { return dense(i, j) + bias(j); });
  f.output(f.compute("Y", {m, n}, [&](Expr i, Expr j) { return max(biased(i, j), 0.0); }));
  return f.build();
}

inline Function softmax() {
  FunctionBuilder f("softmax");
  const Var m = f.size("m"), n = f.size("n");
  const Buffer x = f.input("X", f32, {m, n});
  const ReduceAxis r = reduce_axis("r", n);
  const Buffer top = f.compute("top", {m}, [&](Expr i) { return reduce_max(x(i, r), r); });
  const Buffer e = f.compute("E", {m, n}, [&](Expr i, Expr j) { return exp(x(i, j) - top(i)); });
  const Buffer total = f.compute("total", {m}, [&](Expr i) { return sum(e(i, r), r); });
  f.output(f.compute("Y", {m, n}, [&](Expr i, Expr j) { return e(i, j) / total(i); }));
  return f.build();
}

inline Function layer_norm() {
  FunctionBuilder f("layer_norm");
  const Var m = f.size("m"), n = f.size("n");
  const Buffer x = f.input("X", f32, {m, n});
  const Buffer gain = f.input("gain", f32, {n});
  const Buffer bias = f.input("bias", f32, {n});
  const ReduceAxis r = reduce_axis("r", n);
  const Buffer total = f.compute("total", {m}, [&](Expr i) { return sum(x(i, r), r); });
  const Buffer mean = f.compute("mean", {m}, [&](Expr i) { return total(i) / cast(f32, n); });
  const Buffer squares = f.compute(
      "squares", {m}, [&](Expr i) { return sum((x(i, r) - mean(i)) * (x(i, r) - mean(i)), r); });
  const Buffer scale =
      f.compute("scale", {m}, [&](Expr i) { return rsqrt(squares(i) / cast(f32, n) + 1e-5); });
  f.output(f.compute("Y", {m, n}, [&](Expr i, Expr j) {
    return (x(i, j) - mean(i)) * scale(i) * gain(j) + bias(j);
  }));
  return f.build();
}

/// The mean of 3 x 3 neighbours: along rows, then along columns.
inline Function blur() {
  FunctionBuilder f("blur");
  const Var m = f.size("m"), n = f.size("n");
  const Buffer x = f.input("X", f32, {m + 2, n + 2});
  const Buffer wide = f.compute("wide", {m + 2, n}, [&](Expr i, Expr j) {
    return (x(i, j) + x(i, j + 1) + x(i, j + 2)) * (1.0 / 3);
  });
  f.output(f.compute("Y", {m, n}, [&](Expr i, Expr j) {
    return (wide(i, j) + wide(i + 1, j) + wide(i + 2, j)) * (1.0 / 3);
  }));
  return f.build();
}

inline Function transpose(DType type = f32) {
  FunctionBuilder f("transpose");
  const Var m = f.size("m"), n = f.size("n");
  const Buffer x = f.input("X", type, {m, n});
  f.output(f.compute("Y", {n, m}, [&](Expr i, Expr j) { return x(j, i); }));
  return f.build();
}

/// A padded 3 x 3 convolution of an m x n image from k to c channels, which come first.
inline Function convolution() {
  FunctionBuilder f("convolution");
  const Var m = f.size("m"), n = f.size("n"), k = f.size("k"), c = f.size("c");
  const Buffer x = f.input("X", f32, {k, m, n});
  const Buffer w = f.input("W", f32, {c, k, 3, 3});
  const Buffer padded = f.compute("padded", {k, m + 2, n + 2}, [&](Expr q, Expr i, Expr j) {
    return if_then_else(1 <= i && i <= m && 1 <= j && j <= n, x(q, i - 1, j - 1), 0.0);
  });
  const ReduceAxis q = reduce_axis("q", k), u = reduce_axis("u", 3), v = reduce_axis("v", 3);
  f.output(f.compute("Y", {c, m, n}, [&](Expr o, Expr i, Expr j) {
    return sum(padded(q, i + u, j + v) * w(o, q, u, v), q, u, v);
  }));
  return f.build();
}

/// The same with channels last, in int8 that wraps, and with a scaled bias in each term.
inline Function int8_convolution() {
  FunctionBuilder f("int8_convolution");
  const Var m = f.size("m"), n = f.size("n"), k = f.size("k"), c = f.size("c");
  const Buffer x = f.input("X", i8, {m, n, k});
  const Buffer w = f.input("W", i8, {c, k, 3, 3});
  const Buffer bias = f.input("bias", i32, {c});
  const Buffer scale = f.input("scale", i32, {c});
  const Buffer padded = f.compute("padded", {m + 2, n + 2, k}, [&](Expr i, Expr j, Expr q) {
    return if_then_else(1 <= i && i <= m && 1 <= j && j <= n, x(i - 1, j - 1, q), constant(i8, 0));
  });
  const ReduceAxis u = reduce_axis("u", 3), v = reduce_axis("v", 3), q = reduce_axis("q", k);
  f.output(f.compute("Y", {m, n, c}, [&](Expr i, Expr j, Expr o) {
    const Expr product = cast(i32, padded(i + u, j + v, q) * w(o, q, u, v));
    return sum(cast(i8, product + bias(o) * scale(o)), u, v, q);
  }));
  return f.build();
}

}  // namespace loopwright::workloads
