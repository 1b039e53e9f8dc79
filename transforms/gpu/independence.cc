#include "transforms/gpu/independence.h"

#include <absl/algorithm/container.h>

#include <algorithm>

#include "ir/operators.h"
#include "transforms/gpu/lockstep.h"
#include "transforms/memory/uses.h"

namespace loopwright::gpu {
namespace {

/// An extern call that returns nothing and gets no pointer is there for an effect that no buffer
/// shows, so its order matters.
bool has_hidden_effect(const Stmt& root) {
  bool found = false;
  walk(root, [&](const Stmt& stmt) {
    const Evaluate* call = stmt.as<Evaluate>();
    found = found || (call != nullptr && call->value.op() == Op::call_extern && !has_pointer(stmt));
  });
  return found;
}

}  // namespace

LoopChain::LoopChain(Site& site, const Stmt& loop)
    : analyzer_(site.analyzer),
      loops_({loop}),
      accesses_(collect_accesses({loop}, site.views({loop}))),
      has_hidden_effect_(has_hidden_effect(loop)) {
  while (true) {
    const Body& body = loops_.back().as<For>()->body;
    if (body.size() != 1 || body[0].kind() != StmtKind::loop || !has_pure_header(body[0])) break;
    loops_.push_back(body[0]);
  }
  const std::vector<Buffer> inner = allocated_in(loop);
  std::erase_if(accesses_,
                [&](const Access& access) { return absl::c_linear_search(inner, access.buffer); });
}

bool LoopChain::can_be_outermost(size_t at) const {
  const Range& range = loop(at).range;
  for (size_t outer = 0; outer < at; ++outer) {
    if (uses(range.min, loop(outer).var) || uses(range.extent, loop(outer).var)) return false;
  }
  return !has_hidden_effect_;
}

/// Each iteration keeps the order of its own accesses wherever the loop goes, so it is enough that
/// no two iterations conflict.
bool LoopChain::conflicts(size_t at, bool allow_reductions) const {
  const auto reduces = [&](const Access& access) {
    // Rounding a sum of 16-bit floats in another order would change it too much.
    const bool is_coarse = is_float(access.buffer.dtype()) && size_of(access.buffer.dtype()) <= 2 &&
                           access.reduction != Op::min && access.reduction != Op::max;
    // The threads should meet once, and not in each iteration of the loops further in.
    return allow_reductions && !is_coarse &&
           std::all_of(access.loops.begin() + static_cast<ptrdiff_t>(at), access.loops.end(),
                       [&](const AccessLoop& inner) { return reduces_across(access, inner.var); });
  };
  const auto test = [&](const Access& a, const Access& b) -> std::optional<Conflict> {
    if (reduces(a) && reduces(b) && a.stmt.same_as(b.stmt)) return std::nullopt;
    const bool may_be_init = reduces(b) && a.write && !a.stmt.same_as(b.stmt) && a.order < b.order;
    return find_conflict(analyzer_, a, b, [&](const Access& first, const Access& second) {
      const AccessLoop& own = first.loops[at];
      const Expr across = own.var < second.loops[at].var;
      return may_be_init ? across && own.var != own.range.min : across;
    });
  };
  return search_pairs(accesses_, test).has_value();
}

bool LoopChain::is_independent(size_t at) const {
  return can_be_outermost(at) && !conflicts(at, false);
}

bool LoopChain::is_reduction(size_t at) const {
  return !has_hidden_effect_ && at + 1 == size() && !conflicts(at, true);
}

int64_t LoopChain::scatter(size_t at) const {
  const Var& var = loop(at).var;
  int64_t total = 0;
  for (const Access& access : accesses_) {
    const std::vector<Expr>& shape = access.buffer.shape();
    bool is_last = true;
    bool scatters = false;
    for (size_t dimension = shape.size(); dimension-- > 0;) {
      const Expr& index = access.indices[dimension];
      if (uses(index, var)) {
        const Expr step = analyzer_.simplify(substitute(index, {{var, var + 1}}) - index);
        scatters = scatters || !is_last || std::abs(step.as_int().value_or(0)) > 2;
      }
      is_last = is_last && shape[dimension].is_constant(1);
    }
    // An access in deeper loops runs more often.
    if (scatters) total += static_cast<int64_t>(access.loops.size()) * (access.write ? 3 : 2);
  }
  return total;
}

}  // namespace loopwright::gpu
