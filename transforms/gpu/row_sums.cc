#include "transforms/gpu/row_sums.h"

#include <absl/algorithm/container.h>

#include "arith/reducer/reducer.h"
#include "ir/operators.h"
#include "transforms/gpu/deal_out.h"

namespace loopwright::gpu {
namespace {

/// `and` and `or` would let some lanes skip a shuffle.
Op without_shortcut(Op op) {
  return op == Op::logical_and ? Op::bit_and : op == Op::logical_or ? Op::bit_or : op;
}

Stmt assignment(const Stmt& place, const Expr& element, const Expr& value) {
  const std::span<const Expr> indices = element.operands();
  return place.with(Store{element.buffer(), {indices.begin(), indices.end()}, value});
}

/// Whether it is `a - max(a, b)`, times any positive constants.
bool is_never_positive(const Expr& expr) {
  if (expr.op() == Op::mul) {
    return absl::c_any_of(std::array{0, 1}, [&](int at) {
      const Expr& factor = expr.operand(at);
      return factor.op() == Op::constant && factor.value().as_float() > 0 &&
             is_never_positive(expr.operand(1 - at));
    });
  }
  return expr.op() == Op::sub && expr.operand(1).op() == Op::max &&
         absl::c_any_of(expr.operand(1).operands(),
                        [&](const Expr& one) { return identical(one, expr.operand(0)); });
}

/// An infinite factor would make NaN of a lane that has summed nothing.
bool holds_fractions(const Stmt& kernel, const Buffer& buffer) {
  bool holds = true;
  walk(kernel, [&](const Stmt& stmt) {
    const Store* store = stmt.as<Store>();
    if (store == nullptr || store->buffer != buffer) return;
    const Op op = store->value.op();
    holds =
        holds && (op == Op::exp || op == Op::exp2) && is_never_positive(store->value.operand(0));
  });
  return holds;
}

}  // namespace

Body before_folding(const Stmt& place, const Expr& value, Op op, const Var& lane) {
  op = without_shortcut(op);
  if (op == Op::min || op == Op::max || op == Op::bit_and || op == Op::bit_or) return {};
  const Expr nothing = Reducer::fold(op, value.dtype()).start();
  return {assignment(place, value, select(lane % TileLayout::kRunsInCore == 0, value, nothing))};
}

Body after_folding(const Stmt& place, const Expr& value, Op op, const Var& /*lane*/) {
  const Reducer reducer = Reducer::fold(without_shortcut(op), value.dtype());
  Body body;
  for (int step = 1; step < TileLayout::kRunsInCore; step *= 2) {
    const Expr other = call_intrinsic(value.dtype(), "shuffle_xor",
                                      {Expr(Scalar::highest(u32)), value, constant(i32, step)});
    body.push_back(assignment(place, value, reducer.combine(value, other)));
  }
  return body;
}

std::vector<Buffer> sums_that_can_wait(const Site& site, const KernelFragments& fragments,
                                       const Stmt& kernel, const Stmt& loop) {
  const auto is_of_rows = [&](const Buffer& buffer) {
    const Fragment* fragment = fragments.find(buffer);
    return fragment != nullptr && !fragment->is_matrix();
  };
  const auto is_linear = [&](const Access& access) {
    if (access.reduction == Op::add)
      return !is_of_rows(fragments.first_element(access.stmt).buffer());
    if (access.reduction != Op::mul) return false;
    return absl::c_all_of(access.stmt.as<Store>()->value.operands(), [&](const Expr& factor) {
      return factor.op() == Op::load && is_of_rows(factor.buffer()) &&
             (factor.buffer() == access.buffer || holds_fractions(kernel, factor.buffer()));
    });
  };
  const Views views = site.views({loop});
  std::vector<Buffer> sums = effects_of(loop, views).writes;
  std::erase_if(sums, [&](const Buffer& buffer) {
    return !is_of_rows(buffer) || fragments.at(buffer).shares().size() > 1 ||
           allocates(loop, buffer) ||
           !absl::c_all_of(collect_accesses({loop}, views, buffer), is_linear);
  });
  return sums;
}

Stmt for_each_sum(const Stmt& place, const Fragment& sum,
                  Body (*fold)(const Stmt&, const Expr&, Op, const Var&)) {
  const std::vector<Expr>& shape = sum.registers().shape();
  const Var warp("warp");
  const Var lane("lane");
  std::vector<Expr> indices = {sum.shares().empty() ? Expr(lane) : warp * kWarpSize + lane};
  while (indices.size() < shape.size()) indices.emplace_back(Var("held"));
  Body body = fold(place, sum.registers().load(indices), Op::add, lane);
  for (size_t at = shape.size(); at-- > 1;)
    body = {place.with(For{Var::from(indices[at]), {0, shape[at]}, body, LoopKind::unrolled})};
  Stmt lanes = over_lanes(place, lane, std::move(body));
  if (sum.shares().empty()) return lanes;
  return place.with(For{
      warp, {0, shape[0] / kWarpSize}, {lanes}, LoopKind::thread_bound, sum.shares().front().axis});
}

}  // namespace loopwright::gpu
