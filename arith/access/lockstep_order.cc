#include "arith/access/lockstep_order.h"

#include <unordered_map>

#include "ir/operators.h"

namespace loopwright {

std::optional<Conflict> search_pairs(
    std::span<const Access> accesses,
    Callback<std::optional<Conflict>(const Access&, const Access&)> visit) {
  std::unordered_map<Buffer, std::vector<const Access*>> by_buffer;
  for (const Access& access : accesses) by_buffer[access.buffer].push_back(&access);
  for (const Access& first : accesses) {
    for (const Access* second : by_buffer[first.buffer]) {
      if ((!first.write && !second->write) || commute_atomically(first, *second)) continue;
      if (std::optional<Conflict> conflict = visit(first, *second)) return conflict;
    }
  }
  return std::nullopt;
}

Expr lockstep_before(const Access& first, const Access& second, size_t from, size_t common,
                     bool on_tie) {
  Expr before = bool_constant(on_tie);
  for (size_t at = common; at-- > from;) {
    if (first.loops[at].thread != Thread::none) continue;
    const Var& a = first.loops[at].var;
    const Var& b = second.loops[at].var;
    if (!a.same_as(b)) before = a < b || (a == b && before);
  }
  return before;
}

std::optional<Conflict> find_reordering(Analyzer& analyzer, std::span<const Access> accesses,
                                        Callback<bool(const Access&, const Access&)> ignore) {
  return search_pairs(accesses, [&](const Access& a, const Access& b) -> std::optional<Conflict> {
    // The loop's own range is read before it starts.
    if (a.loops.empty() || b.loops.empty() || ignore(a, b)) return std::nullopt;
    const bool in_order = !a.stmt.same_as(b.stmt) && a.order < b.order;
    return find_conflict(analyzer, a, b, [&](const Access& first, const Access& second) {
      return first.loops[0].var < second.loops[0].var &&
             !lockstep_before(first, second, 1, common_loops(a, b), in_order);
    });
  });
}

}  // namespace loopwright
