#include "transforms/safety/enforcer.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/instructions/bounds_check.h"
#include "ir/operators.h"
#include "transforms/loops/bodies.h"

namespace loopwright::safety {
namespace {

std::string bound_of(const Limit& limit) {
  if (!limit.buffer.defined()) return "is out of bounds of its domain";
  if (limit.dimension == Limit::kStorage)
    return fmt::format("is out of bounds of the storage of {}", limit.buffer.name());
  return fmt::format("is out of bounds in dimension {} of {}", limit.dimension,
                     limit.buffer.name());
}

/// An index that is computed in int32 or int64, as if nothing overflowed.
Expr without_wrapping(const Expr& expr) {
  const bool is_wide = expr.dtype() == DType::index || expr.dtype() == i32 || expr.dtype() == i64;
  if (is_wide && expr.op() == Op::cast && is_integer(expr.operand(0).dtype()))
    return without_wrapping(expr.operand(0));
  if (!is_wide || (expr.op() != Op::add && expr.op() != Op::sub && expr.op() != Op::mul))
    return to_index(expr);
  const Expr left = without_wrapping(expr.operand(0));
  return make_op(expr.op(), {left, without_wrapping(expr.operand(1))});
}

}  // namespace

std::vector<Expr> Enforcer::Guard::with_held(std::vector<Expr> indices) const {
  for (Expr& index : indices) {
    for (const auto& [value, var] : held) {
      if (index.same_as(value)) index = var;
    }
  }
  return indices;
}

Enforcer::Guard Enforcer::enforce(std::span<const Limit> limits, size_t from,
                                  Callback<std::string()> subject, const Location& location) {
  Guard guard;
  for (const Limit& limit : limits) {
    if (trail_.proves(limit.holds())) continue;
    enforce_unproved(limit, from, {subject() + " " + bound_of(limit), location}, guard);
  }
  return guard;
}

Expr Enforcer::enforce_stated(const Limit& limit, const CheckSite& site) {
  Guard guard;
  if (!trail_.proves(limit.holds())) enforce_unproved(limit, trail_.size(), site, guard);
  const bool is_left = target_.kind() == Target::Kind::interp && !guard.checked.is_constant(1);
  return is_left ? BoundsCheck{limit.index, limit.extent, site}.call() : guard.test;
}

void Enforcer::enforce_unproved(const Limit& limit, size_t from, const CheckSite& site,
                                Guard& guard) {
  if (settle_before_the_call(limit, site)) return;
  guard.checked = guard.checked && limit.holds();
  // The interpreter checks every access itself.
  if (target_.kind() == Target::Kind::interp) return;
  std::optional<EarlyCheck> early = (target_.is_gpu() ? check_early_in_thread : check_early)(
      trail_, needs_.facts(), limit, site, early_);
  if (!early) {
    guard.test = guard.test && test_in_place(limit, from, site);
    return;
  }
  const auto is_same = [&](const EarlyCheck& other) {
    return other.before.same_as(early->before) && identical(other.failure, early->failure);
  };
  auto check = std::find_if(early_.begin(), early_.end(), is_same);
  if (check == early_.end()) check = early_.insert(check, *std::move(early));
  if (!check->passed.defined()) return;
  // Where `when` is false the check has not passed, and need not.
  guard.test = guard.test && (!limit.when || check->passed);
  guard.held.emplace_back(limit.index, check->index);
}

Body Enforcer::take_checks_before(const Stmt& loop) {
  Body code;
  std::erase_if(early_, [&](const EarlyCheck& check) {
    if (check.before.same_as(loop)) append(code, check.code);
    return check.before.same_as(loop);
  });
  return code;
}

bool Enforcer::settle_before_the_call(const Limit& limit, const CheckSite& site) {
  const std::optional<Mishap> mishap = trail_.iterations_where(!limit.holds());
  if (!mishap) return false;
  const Judgement judgement = judge(needs_.facts(), function_, *mishap);
  if (judgement.witness) {
    const Expr lane = limit.index.type().lanes > 1 ? Expr(mishap->loops.back().var) : Expr(0);
    const auto value_of = [&](const Expr& expr) {
      const Expr plain = trail_.resolved(trail_.lane_of(expr, lane));
      return fold(substitute(plain, *judgement.witness)).as_int().value_or(0);
    };
    throw site.error(value_of(limit.index), value_of(limit.extent), ErrorCode::refused)
        .with_witness(describe_witness(*mishap, *judgement.witness))
        .with_help(limit.buffer.defined()
                       ? "mend the index or the shape, or guard it with `if` or T.if_then_else"
                       : "widen the domain, or guard the block with T.where");
  }
  const Expr avoided = fact_for(limit, *mishap, judgement.avoided);
  return needs_.require(avoided, site);
}

Expr Enforcer::fact_for(const Limit& limit, const Mishap& mishap, const Expr& exact) {
  if ((exact.defined() && exact.is_constant(1)) || limit.index.type().lanes > 1) return exact;
  // A call that is in bounds only thanks to an overflow is not worth a fact that nobody can read.
  Limit plain = limit;
  plain.index = without_wrapping(trail_.resolved(limit.index));
  if (exact.defined() && identical(plain.index, trail_.resolved(limit.index))) return exact;
  const std::optional<Mishap> unwrapped = trail_.iterations_where(!plain.holds());
  Expr fact = judge(needs_.facts(), function_, *unwrapped).avoided;
  if (!fact.defined())
    fact = holds_at_corners(needs_.facts(), plain.index, trail_.resolved(limit.extent),
                            *trail_.iterations_where(limit.when));
  if (!fact.defined()) return exact;
  if (identical(plain.index, trail_.resolved(limit.index))) return fact;
  for (const Expr& candidate : {fact, fact && trail_.resolved(limit.extent) <= INT32_MAX}) {
    if (uses_loops(candidate, mishap)) continue;
    if (needs_.facts().proves(!candidate || !mishap.condition)) return candidate;
  }
  return exact;
}

Expr Enforcer::test_in_place(const Limit& limit, size_t from, const CheckSite& site) {
  // The guard of a vector is one value, so it has to know which lanes are on.
  size_t first = from;
  for (size_t at = from; at-- > 0;) {
    const Trail::Step& step = trail_[at];
    if (step.kind == Trail::Step::Kind::condition && step.expr.type().lanes > 1) first = at;
  }
  Expr test = true;
  for (int lane = 0; lane < trail_.lanes_around(limit.index); ++lane) {
    const auto plain = [&](const Expr& expr) {
      return trail_.resolved(trail_.lane_of(expr, lane), first);
    };
    Expr runs = true;
    for (size_t at = first; at < trail_.size(); ++at) {
      if (trail_[at].kind == Trail::Step::Kind::condition) runs = runs && plain(trail_[at].expr);
    }
    const Expr check = BoundsCheck{plain(limit.index), plain(limit.extent), site}.call();
    test = test && (!(runs && plain(limit.when)) || check);
  }
  return test;
}

}  // namespace loopwright::safety
