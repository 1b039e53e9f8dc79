#pragma once

// Quasi-affine queries in isl's terms, as an oracle for domains too large to enumerate and as the
// benchmark's peer.

#include <isl/aff.h>
#include <isl/ctx.h>
#include <isl/ilp.h>
#include <isl/local_space.h>
#include <isl/options.h>
#include <isl/set.h>
#include <isl/space.h>
#include <isl/val.h>

#include <memory>
#include <optional>

#include "support/random_queries.h"

namespace loopwright {

/// Each question has no answer if isl spends its budget of operations.
class IslOracle {
 public:
  explicit IslOracle(unsigned long operations) {
    isl_options_set_on_error(context_.get(), ISL_ON_ERROR_CONTINUE);
    isl_ctx_set_max_operations(context_.get(), operations);
  }

  std::optional<Bounds> bounds(const Query& query, const Expr& expr) {
    isl_set* const points = start(query);
    isl_pw_aff* const function = isl_pw_aff_intersect_domain(value(expr), points);
    const Value least(isl_pw_aff_min_val(isl_pw_aff_copy(function)), isl_val_free);
    const Value greatest(isl_pw_aff_max_val(function), isl_val_free);
    if (!least || !greatest || spent()) return std::nullopt;
    const auto end = [](const Value& x) {
      return isl_val_is_int(x.get()) == isl_bool_true
                 ? std::optional<int64_t>(isl_val_get_num_si(x.get()))
                 : std::nullopt;
    };
    return Bounds{end(least), end(greatest), true, isl_val_is_nan(least.get()) == isl_bool_true};
  }

  std::optional<bool> satisfiable(const Query& query, const Expr& condition) {
    isl_set* const points = start(query);
    isl_set* const solutions = isl_set_intersect(points, where(condition));
    const isl_bool empty = isl_set_is_empty(solutions);
    isl_set_free(solutions);
    if (empty == isl_bool_error || spent()) return std::nullopt;
    return empty == isl_bool_false;
  }

 private:
  using Value = std::unique_ptr<isl_val, decltype(&isl_val_free)>;

  bool spent() const { return isl_ctx_last_error(context_.get()) != isl_error_none; }
  isl_space* space() const {
    return isl_space_set_alloc(context_.get(), 0, query_->variables.size());
  }
  isl_val* number(int64_t x) const { return isl_val_int_from_si(context_.get(), x); }

  isl_set* start(const Query& query) {
    isl_ctx_reset_operations(context_.get());
    isl_ctx_reset_error(context_.get());
    query_ = &query;
    isl_set* points = isl_set_universe(space());
    for (unsigned k = 0; k < query.variables.size(); ++k) {
      const auto& [var, lo, hi] = query.variables[k];
      if (lo) points = isl_set_lower_bound_val(points, isl_dim_set, k, number(*lo));
      if (hi) points = isl_set_upper_bound_val(points, isl_dim_set, k, number(*hi));
    }
    for (const Expr& fact : query.facts) points = isl_set_intersect(points, where(fact));
    return points;
  }

  isl_set* where(const Expr& condition) {
    const auto left = [&] { return value(condition.operand(0)); };
    const auto right = [&] { return value(condition.operand(1)); };
    switch (condition.op()) {
      case Op::constant:
        return condition.value().as_bool() ? isl_set_universe(space()) : isl_set_empty(space());
      case Op::logical_not:
        return isl_set_complement(where(condition.operand(0)));
      case Op::logical_and:
        return isl_set_intersect(where(condition.operand(0)), where(condition.operand(1)));
      case Op::logical_or:
        return isl_set_union(where(condition.operand(0)), where(condition.operand(1)));
      case Op::eq:
        return isl_pw_aff_eq_set(left(), right());
      case Op::ne:
        return isl_pw_aff_ne_set(left(), right());
      case Op::lt:
        return isl_pw_aff_lt_set(left(), right());
      case Op::le:
        return isl_pw_aff_le_set(left(), right());
      case Op::gt:
        return isl_pw_aff_gt_set(left(), right());
      default:
        return isl_pw_aff_ge_set(left(), right());
    }
  }

  isl_pw_aff* constant_function(int64_t x) const {
    return isl_pw_aff_from_aff(
        isl_aff_val_on_domain(isl_local_space_from_space(space()), number(x)));
  }

  isl_pw_aff* value(const Expr& expr) {
    const auto operand = [&](size_t k) { return value(expr.operand(k)); };
    switch (expr.op()) {
      case Op::constant:
        return constant_function(*expr.as_int());
      case Op::var: {
        unsigned k = 0;
        while (!query_->variables[k].var.same_as(expr)) ++k;
        return isl_pw_aff_var_on_domain(isl_local_space_from_space(space()), isl_dim_set, k);
      }
      case Op::neg:
        return isl_pw_aff_neg(operand(0));
      case Op::add:
        return isl_pw_aff_add(operand(0), operand(1));
      case Op::sub:
        return isl_pw_aff_sub(operand(0), operand(1));
      case Op::mul:
        return isl_pw_aff_mul(operand(0), operand(1));
      case Op::min:
        return isl_pw_aff_min(operand(0), operand(1));
      case Op::max:
        return isl_pw_aff_max(operand(0), operand(1));
      case Op::select:
      case Op::if_then_else:
        return isl_pw_aff_cond(isl_set_indicator_function(where(expr.operand(0))), operand(1),
                               operand(2));
      default:
        return division(expr);
    }
  }

  isl_pw_aff* division(const Expr& expr) {
    const int64_t divisor = *expr.operand(1).as_int();
    if (divisor == 0) return constant_function(0);
    isl_pw_aff* const dividend = value(expr.operand(0));
    const auto scaled = [&](isl_pw_aff* x) {
      return isl_pw_aff_scale_down_val(divisor < 0 ? isl_pw_aff_neg(x) : x,
                                       number(std::abs(divisor)));
    };
    isl_pw_aff* const copy = isl_pw_aff_copy(dividend);
    isl_pw_aff* const quotient = expr.op() == Op::floordiv || expr.op() == Op::floormod
                                     ? isl_pw_aff_floor(scaled(copy))
                                     : isl_pw_aff_tdiv_q(divisor < 0 ? isl_pw_aff_neg(copy) : copy,
                                                         constant_function(std::abs(divisor)));
    if (expr.op() == Op::floormod || expr.op() == Op::truncmod) {
      return isl_pw_aff_sub(dividend, isl_pw_aff_scale_val(quotient, number(divisor)));
    }
    isl_pw_aff_free(dividend);
    return quotient;
  }

  std::unique_ptr<isl_ctx, decltype(&isl_ctx_free)> context_{isl_ctx_alloc(), isl_ctx_free};
  const Query* query_ = nullptr;
};

}  // namespace loopwright
