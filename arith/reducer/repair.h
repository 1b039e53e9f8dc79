#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/traverse.h"

// Taking reductions in one pass, though the terms of one use the result of another.
//
// A term may use an earlier result `r` in two ways. A factor that is the same at every step moves
// out of the sum. And a difference `a * x + b(r)`, where `x` is the earlier reduction's own term,
// is `a * u + (a * p + b(r))` for any pivot `p` and the deviation `u = x - p`. So the term is a sum
// of products `w * u^k * exp(a * u)`, each times a factor that moves out. When the pivot moves, so
// that `u` becomes `u + d`, the sums of those products are repaired exactly: by `exp(a * d)`, and
// by the binomial theorem from the sums of lower powers.
//
//     l = sum exp(x - m), m = max x       keeps  sum exp(u);  l is that times exp(p - m)
//     v = sum (x - s / n)^2, s = sum x    keeps  sum 1, sum u and sum u^2
//
// Any pivot is right over the reals. Floats need one that keeps `u` small: the extreme so far under
// an exponential, and else the extreme or the mean so far. A pivot is never infinite where the
// terms are only masked, so no step computes `-inf - -inf`.

namespace loopwright {

/// One of several reductions over the same steps.
struct Fold {
  std::string name;
  Var result;  ///< What stands for it in the later ones.
  Op op;
  Expr start;
  Expr term;
};

/// A value that the one pass accumulates. A step offers the product of `moving` and `factors`.
struct RunningFold {
  std::string name;
  Var value;
  Op op = Op::add;
  Expr start = {};
  Expr moving = {};  ///< Over the deviations. If there is none, it is 1 or undefined.
  Expr guard = Expr(Scalar::from_bool(true));  ///< `moving` counts as 0 unless this holds.
  std::vector<Expr> factors = {};              ///< They use no result and no pivot.
  /// It takes each step before the pivots move. The others take it after their repair.
  bool leads = false;
  /// Its value once the pivots have moved, from the moves, the scales, and the values before of
  /// itself and of earlier running values. Undefined if it stays.
  Expr repaired = {};
  /// The pivot whose extreme's start, as a term, makes `moving` 0.
  std::optional<size_t> damped_by = {};
  bool has_powers = false;
};

struct Pivot {
  std::string name;
  Expr term;
  std::optional<size_t>
      extreme;  ///< The running minimum or maximum of `term`, unless it is a mean.
  Expr place;   ///< Where it belongs, from running values that lead.
  Var value;
  Var deviation;  ///< `term` less `value`, in float32 at least.
  Var move;       ///< Its old value less its new one, likewise.
};

/// The exponential of a pivot's move.
struct RepairScale {
  Var value;
  Expr formula;
  size_t pivot;
};

struct Repair {
  std::vector<RunningFold> running;
  std::vector<Pivot> pivots;
  std::vector<RepairScale> scales;
  /// The result of each fold, from the running values and the pivots after the last step.
  std::vector<Expr> results;
};

/// `folds` use only the results of those before them. `varying` are the variables that differ from
/// step to step, and `has_steps` holds unless the reductions are empty. Refuses if it finds no
/// repair.
Repair derive_repair(std::span<const Fold> folds, std::span<const Var> varying,
                     const Expr& has_steps);

/// A term that leaves as it is any fold by `op` which began with `start`.
Expr start_of_part(Op op, const Expr& start);

/// The type in which sums of that type are kept.
inline DType working_type(DType type) { return is_float(type) && type != f64 ? f32 : type; }

}  // namespace loopwright
