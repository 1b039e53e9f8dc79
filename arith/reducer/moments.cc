#include "arith/reducer/moments.h"

#include <algorithm>
#include <array>

#include "arith/analyzer.h"
#include "arith/reducer/proportion.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

/// A count, a mean, and perhaps a sum of squared deviations.
using Moments = std::vector<Expr>;

Moments merged_moments(const Moments& a, const Moments& b) {
  const DType type = a[1].dtype();
  const Expr count = a[0] + b[0];
  const Expr apart = b[1] - a[1];
  const Expr moved = apart * (cast(type, b[0]) / max(cast(type, count), constant(type, 1)));
  Moments both = {count, a[1] + moved};
  if (a.size() > 2) both.push_back(a[2] + b[2] + moved * (apart * cast(type, a[0])));
  return both;
}

bool is_same_real(const Expr& a, const Expr& b) {
  const Expr ratio = ratio_of(a, b);
  return ratio.defined() && ratio.op() == Op::constant && ratio.value().as_float() == 1;
}

/// The accumulators in their roles.
class MomentRoles {
 public:
  explicit MomentRoles(std::span<const Accumulator> all) : all_(all) {
    for (const Accumulator& one : all) elements_.push_back(one.element);
  }

  /// Whether a step takes in one value. `count` is the number of values before it.
  bool take_one_value(const Expr& count) const {
    const DType type = elements_[1].dtype();
    const Expr one = constant(type, 1);
    const Var after("after", type);
    const auto over_reals = [&](const Expr& next, const Expr& value, const Var& x) {
      const Expr plain =
          rewrite(next, [&](const Expr& node) { return identical(node, value) ? Expr(x) : node; });
      return with_count(plain, count, after - one);
    };
    return std::ranges::any_of(offered(all_[1].next), [&](const Expr& value) {
      if (value.dtype() != type || value.op() == Op::constant) return false;
      const Var x("x", type);
      const Expr apart = x - elements_[1];
      return is_same_real(over_reals(all_[1].next, value, x), elements_[1] + apart / after) &&
             (all_.size() == 2 ||
              is_same_real(over_reals(all_[2].next, value, x),
                           elements_[2] + apart * apart * (after - one) / after));
    });
  }

  /// Whether a step is the combination that this file makes.
  bool take_partial_results() const {
    Moments other;
    for (const Accumulator& one : all_) {
      const std::vector<Expr> parts = offered(one.next);
      const auto load = std::ranges::find(parts, Op::load, &Expr::op);
      if (load == parts.end() || load->type() != one.element.type()) return false;
      other.push_back(*load);
    }
    const auto is_next = [](const Expr& merged, const Accumulator& one) {
      return identical(merged, one.next);
    };
    return std::ranges::equal(merged_moments(elements_, other), all_, is_next);
  }

 private:
  /// The largest parts of `expr` that use no accumulator, in order.
  std::vector<Expr> offered(const Expr& expr) const {
    const auto is_used = [&](const Expr& element) { return uses(expr, element.buffer()); };
    if (std::ranges::none_of(elements_, is_used)) return {expr};
    std::vector<Expr> parts;
    for (const Expr& operand : expr.op() == Op::load ? std::span<const Expr>() : expr.operands())
      std::ranges::copy(offered(operand), std::back_inserter(parts));
    return parts;
  }

  /// `expr` with `before` in the place of `count`, also where that is converted from an integer.
  static Expr with_count(const Expr& expr, const Expr& count, const Expr& before) {
    if (identical(expr, count) && expr.dtype() == before.dtype()) return before;
    if (expr.op() == Op::cast && expr.dtype() == before.dtype() && !is_float(count.dtype())) {
      const Expr& integer = expr.operand(0);
      if (identical(integer, count)) return before;
      const bool adds = integer.op() == Op::add && identical(integer.operand(0), count);
      if (adds && integer.operand(1).is_constant(1)) return before + constant(before.dtype(), 1);
    }
    if (expr.op() == Op::load) return expr;
    return map_operands(expr, [&](const Expr& part) { return with_count(part, count, before); });
  }

  std::span<const Accumulator> all_;
  Moments elements_;
};

bool has_types_of_moments(std::span<const Accumulator> all) {
  const DType count = all[0].element.dtype();
  const DType mean = all[1].element.dtype();
  return (mean == f32 || mean == f64) && all.back().element.dtype() == mean &&
         (count == mean || count == i32 || count == i64);
}

bool counts_steps(const Accumulator& count) {
  const Expr one = constant(count.element.dtype(), 1);
  return identical(count.next, count.element + one) || identical(count.next, one + count.element);
}

void combine_as_moments(std::span<Accumulator> all) {
  Moments earlier, later;
  for (const Accumulator& one : all) {
    earlier.push_back(one.earlier);
    later.push_back(one.later);
  }
  const Moments both = merged_moments(earlier, later);
  for (size_t at = 0; at < all.size(); ++at) {
    all[at].start = constant(all[at].element.dtype(), 0);
    all[at].combined = both[at];
  }
}

/// For a block that counts by its iterator: the same steps, with a count of their own in front.
bool add_count(Reducer& reducer, const Block& block, std::vector<Accumulator> all) {
  const auto iter = std::ranges::find(block.iters, IterKind::reduce, &BlockIter::kind);
  if (iter == block.iters.end() || !reducer.guard.is_constant(1)) return false;
  const Expr model = all[0].element;
  const Expr count =
      Buffer(block.name + "_count", i64, model.buffer().shape()).load(model.operands());
  all.insert(all.begin(), {.element = count,
                           .next = count + constant(i64, 1),
                           .earlier = Var("earlier", i64),
                           .later = Var("later", i64)});
  const DType type = model.dtype();
  Analyzer analyzer;
  // A count that wrapped would be wrong before it is moved.
  analyzer.bind(iter->var, {0, INT32_MAX - 1});
  const auto from_count = [&](const Expr& node) {
    if (node.op() != Op::cast || node.dtype() != type || !node.is_pure() ||
        !is_integer(node.operand(0).dtype()) || !uses(node, iter->var)) {
      return node;
    }
    const Expr lead = analyzer.simplify(to_index(node.operand(0)) - iter->var);
    return lead.as_int() ? cast(type, count) + constant(type, *lead.as_int()) : node;
  };
  for (Accumulator& one : std::span(all).subspan(1)) one.next = rewrite(one.next, from_count);
  if (!has_types_of_moments(all) || !MomentRoles(all).take_one_value(count)) return false;
  combine_as_moments(all);
  std::rotate(all.begin(), all.begin() + 1, all.end());
  reducer.accumulators = std::move(all);
  reducer.counter = iter->var;
  return true;
}

}  // namespace

bool complete_moments(Reducer& reducer, const Block& block) {
  const std::vector<Accumulator> given = reducer.accumulators;
  if (given.size() > 3) return false;
  std::array<size_t, 3> order = {0, 1, 2};
  const std::span<size_t> roles = std::span(order).first(given.size());
  do {
    std::vector<Accumulator> all;
    for (const size_t at : roles) all.push_back(given[at]);
    if (all.size() > 1 && has_types_of_moments(all) &&
        (counts_steps(all[0]) ? MomentRoles(all).take_one_value(all[0].element)
                              : MomentRoles(all).take_partial_results())) {
      combine_as_moments(all);
      reducer.accumulators = std::move(all);
      return true;
    }
    if (all.size() < 3 && is_float(all[0].element.dtype()) && add_count(reducer, block, all))
      return true;
  } while (std::ranges::next_permutation(roles).found);
  return false;
}

}  // namespace loopwright
