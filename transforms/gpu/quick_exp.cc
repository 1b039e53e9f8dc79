// `exp((x - top) * c)`, where `top` is a value of the row such as its maximum, takes ten
// instructions as it stands. With `k = c * log2(e)`, `2 ** fma(x, k, -(top * k))` takes two. It
// gives 0 for under 2 ** -126, and errs as if `x` were a unit off in its last place. That is within
// what a sum's rounding may move, where `x` comes from tensor cores and the result goes only into
// sums.
//
// From 2 ** 24 on, the rounding of `top * k` could alone make the result overflow or vanish. Such a
// row takes the power of two below `k` instead, which is exact. A unit in the last place of `x`
// then doubles the result, so the error is still that of a few.

#include "transforms/gpu/quick_exp.h"

#include <absl/algorithm/container.h>

#include <cmath>
#include <numbers>

#include "arith/reducer/reducer.h"
#include "ir/operators.h"

namespace loopwright::gpu {
namespace {

/// The fragments that are sums, or that are read only to compute other such fragments.
std::unordered_set<Buffer> only_summed(const Views& views, const Stmt& kernel,
                                       const KernelFragments& fragments) {
  std::unordered_set<Buffer> found;
  std::unordered_set<Buffer> sums;
  const std::vector<Access> accesses = collect_accesses({kernel}, views);
  for (const Access& access : accesses) {
    if (fragments.find(access.buffer) == nullptr) continue;
    found.insert(access.buffer);
    if (access.reduction == Op::add) sums.insert(access.buffer);
  }
  for (size_t known = 0; known != found.size();) {
    known = found.size();
    for (const Access& access : accesses) {
      if (access.write || sums.contains(access.buffer)) continue;
      const Store* store = access.stmt.as<Store>();
      if (store == nullptr || !found.contains(store->buffer)) found.erase(access.buffer);
    }
  }
  return found;
}

/// `of_row(expr)` says whether the expression is the same along a row.
Expr quick_exp(Expr power, Callback<bool(const Expr&)> of_row) {
  constexpr double kLastExactInteger = 1 << 24;
  const auto number = [](double value) { return Expr(Scalar::from_float(f32, value)); };
  double factor = std::numbers::log2e;
  if (power.op() == Op::mul && power.operand(1).op() == Op::constant &&
      std::isnormal(static_cast<float>(factor * power.operand(1).value().as_float()))) {
    factor *= power.operand(1).value().as_float();
    power = Expr(power.operand(0));
  }
  if (power.op() == Op::sub && of_row(power.operand(1)) && !of_row(power) && factor > 0 &&
      factor < 2) {
    const Expr& top = power.operand(1);
    const Expr scale = select(abs(top) < number(kLastExactInteger / factor), number(factor),
                              number(std::ldexp(1.0, std::ilogb(factor))));
    power = make_op(Op::fma, {power.operand(0), scale, -(top * scale)});
  } else {
    power = power * number(factor);
  }
  return call_intrinsic(f32, "quick_exp2", {power});
}

}  // namespace

Stmt with_quick_exps(const Site& site, const Stmt& kernel, const KernelFragments& fragments) {
  const auto is_of_rows = [&](const Buffer& buffer) {
    const Fragment* fragment = fragments.find(buffer);
    return fragment != nullptr && !fragment->is_matrix();
  };
  if (absl::c_none_of(used_buffers(kernel), is_of_rows)) return kernel;
  const std::unordered_set<Buffer> summed = only_summed(site.views({kernel}), kernel, fragments);
  const auto of_row = [&](const Expr& expr) {
    return absl::c_all_of(used_buffers(Evaluate{expr}), is_of_rows);
  };
  const auto quicken = [&](const Expr& expr) {
    const bool is_weight = expr.op() == Op::exp && expr.type() == Type(f32) &&
                           absl::c_any_of(used_buffers(Evaluate{expr}), is_of_rows);
    return is_weight ? quick_exp(expr.operand(0), of_row) : expr;
  };
  return rewrite({kernel}, [&](const Stmt& stmt) {
    const Store* store = stmt.as<Store>();
    const bool is_summed = store != nullptr && summed.contains(store->buffer);
    return Body{is_summed ? rewrite_exprs(stmt, quicken) : stmt};
  })[0];
}

}  // namespace loopwright::gpu
