#pragma once

#include <optional>

#include "ir/traverse.h"

namespace loopwright {

/// The `count` lanes of a vector from lane `first`.
struct LaneRange {
  int first = 0;
  int count = 1;
};

/// Some lanes of `expr`, as an expression; one lane is a scalar. A scalar stays as it is.
/// `slice_var` does the same for the vector variables that are bound outside `expr`.
Expr slice_lanes(const Expr& expr, LaneRange lanes,
                 Callback<Expr(const Var&, LaneRange)> slice_var);

/// The vector whose lanes are base + lane * step.
struct LinearLanes {
  Expr base;
  Expr step;
};

/// Sees through the sums and products of ramps and broadcasts that flattening an index makes.
std::optional<LinearLanes> as_linear(const Expr& index);

/// The vector whose lanes are (first + lane) / times, which holds each value `times` times in turn.
struct RepeatedLanes {
  Expr first;
  int times;
};

/// Only where `times` is a power of two that leaves two or more values.
std::optional<RepeatedLanes> as_repeated(const Expr& index);

/// Calls `visit` for each load of a vector that `expr` is sure to make, at an index that is pure.
void for_each_sure_load(const Expr& expr, Callback<void(const Expr&)> visit);

}  // namespace loopwright
