#include "arith/reducer/symbolic_run.h"

#include <algorithm>

#include "ir/operators.h"

namespace loopwright {
namespace {

constexpr int64_t kMostSymbolicIterations = 8;
constexpr int kMostSymbolicStores = 512;

class SymbolicRun : public SymbolicStores {
 public:
  /// False if `body` does more than that allows.
  bool run(const Body& body, Substitution lets = {}) {
    for (const Stmt& given : body) {
      if ((given.summary().flags & detail::Summary::kEffect) != 0) return false;
      if (const Let* let = given.as<Let>()) {
        const Expr value = value_of(let->value, lets);
        lets.emplace_back(let->var, value);
      } else if (const Store* store = given.as<Store>()) {
        const Expr value = value_of(store->value, lets);
        if (++stores_ > kMostSymbolicStores) return false;
        entry(element_of(store->buffer.load(store->indices), lets)).next = value;
      } else if (const Alloc* alloc = given.as<Alloc>()) {
        scratch.push_back(alloc->buffer);
      } else if (!(given.kind() == StmtKind::loop     ? run_loop(*given.as<For>(), lets)
                   : given.kind() == StmtKind::branch ? run_branch(*given.as<If>(), lets)
                                                      : false)) {
        return false;
      }
    }
    return true;
  }

 private:
  Accumulator& entry(const Expr& element) {
    for (Accumulator& one : stored) {
      if (identical(one.element, element)) return one;
    }
    return stored.emplace_back(Accumulator{element, element});
  }

  Expr element_of(const Expr& load, const Substitution& lets) {
    return map_operands(load, [&](const Expr& index) { return fold(value_of(index, lets)); });
  }

  /// The value of a let is what it was when it was named, so its loads are left as they are.
  Expr value_of(const Expr& expr, const Substitution& lets) {
    if (expr.op() == Op::load) {
      const Expr element = element_of(expr, lets);
      const auto is_it = [&](const Accumulator& one) { return identical(one.element, element); };
      const auto found = std::ranges::find_if(stored, is_it);
      return found == stored.end() ? element : found->next;
    }
    if (expr.is_pure()) return substitute(expr, lets);
    const bool is_lazy = expr.op() == Op::if_then_else || expr.op() == Op::select;
    if (const Expr test = is_lazy ? value_of(expr.operand(0), lets) : Expr();
        is_lazy && test.as_int()) {
      return value_of(expr.operand(test.is_constant(1) ? 1 : 2), lets);
    }
    return map_operands(expr, [&](const Expr& operand) { return value_of(operand, lets); });
  }

  bool run_loop(const For& loop, Substitution lets) {
    const Expr first = substitute(loop.range.min, lets);
    const int64_t count = substitute(loop.range.extent, lets).as_int().value_or(INT64_MAX);
    if (!first.as_int() || count > kMostSymbolicIterations) return false;
    lets.emplace_back(loop.var, first);
    for (int64_t at = 0; at < count; ++at) {
      lets.back().second = *first.as_int() + at;
      if (!run(loop.body, lets)) return false;
    }
    return true;
  }

  bool run_branch(const If& branch, const Substitution& lets) {
    const Expr condition = value_of(branch.condition, lets);
    if (condition.as_int())
      return run(condition.is_constant(1) ? branch.then_body : branch.else_body, lets);
    SymbolicRun taken = *this;
    if (!taken.run(branch.then_body, lets) || !run(branch.else_body, lets)) return false;
    stores_ = std::max(stores_, taken.stores_);
    scratch.insert(scratch.end(), taken.scratch.begin(), taken.scratch.end());
    for (const Accumulator& one : taken.stored) entry(one.element);
    for (Accumulator& one : stored) {
      const Expr then_value = taken.entry(one.element).next;
      if (!then_value.same_as(one.next))
        one.next = make_op(Op::if_then_else, {condition, then_value, one.next});
    }
    return true;
  }

  int stores_ = 0;
};

}  // namespace

std::optional<SymbolicStores> run_on_symbols(const Body& body) {
  SymbolicRun run;
  if (!run.run(body)) return std::nullopt;
  return SymbolicStores{std::move(run.stored), std::move(run.scratch)};
}

}  // namespace loopwright
