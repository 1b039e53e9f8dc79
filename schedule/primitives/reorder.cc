#include <algorithm>
#include <numeric>

#include "ir/operators.h"
#include "ir/text.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/ordering.h"
#include "schedule/legality/place.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

/// A perfect nest, and for each of its depths the depth that the loop which goes there has now.
struct Permutation {
  Path path;     ///< From the root to the innermost loop that moves.
  size_t first;  ///< The position in `path` of the outermost.
  std::vector<size_t> order;

  const For& loop(size_t depth) const { return *path[first + depth].as<For>(); }
};

Permutation permutation_of(const std::vector<Path>& paths) {
  const auto shorter = [](const Path& a, const Path& b) { return a.size() < b.size(); };
  const Path& deepest = *std::max_element(paths.begin(), paths.end(), shorter);
  std::vector<size_t> given;
  for (const Path& path : paths) {
    const std::string& name = loop_at(path).var.name();
    if (shared_depth(path, deepest) != path.size()) {
      throw refusal("needs loops of one nest, and {} is not around {}", name,
                    loop_at(deepest).var.name());
    }
    if (contains(given, path.size() - 1)) throw bad_argument("loop {} is given twice", name);
    given.push_back(path.size() - 1);
  }
  std::vector<size_t> places = given;
  std::sort(places.begin(), places.end());
  std::vector<size_t> order(deepest.size());
  std::iota(order.begin(), order.end(), 0);
  for (size_t at = 0; at < given.size(); ++at) order[places[at]] = given[at];

  size_t first = 0;
  size_t end = order.size();
  while (first < end && order[first] == first) ++first;
  while (first < end && order[end - 1] == end - 1) --end;
  Permutation result{{deepest.begin(), deepest.begin() + static_cast<ptrdiff_t>(end)}, first, {}};
  for (size_t at = first; at < end; ++at) result.order.push_back(order[at] - first);
  return result;
}

void check_shape(const Permutation& nest) {
  for (size_t at = nest.first; at + 1 < nest.path.size(); ++at) {
    const For& loop = *nest.path[at].as<For>();
    if (loop.body.size() == 1 && loop.body[0].kind() == StmtKind::loop) continue;
    throw refusal("needs perfectly nested loops, and loop {} holds more than a loop",
                  loop.var.name())
        .with_help("reorder before placing blocks in the nest");
  }
  for (size_t depth = 0; depth < nest.order.size(); ++depth) {
    const For& loop = nest.loop(nest.order[depth]);
    if (!loop.range.min.is_pure() || !loop.range.extent.is_pure()) {
      throw refusal("cannot move loop {}, whose range is read from data", loop.var.name());
    }
    for (const size_t inner : std::span(nest.order).subspan(depth)) {
      const Var& var = nest.loop(inner).var;
      if (!uses(loop.range.min, var) && !uses(loop.range.extent, var)) continue;
      throw refusal("would put loop {} outside {}, which its range uses", loop.var.name(),
                    var.name())
          .with_help(fmt::format("keep {} outside {}", var.name(), loop.var.name()));
    }
  }
}

/// Whether the reorder puts a later run `b` before an earlier run `a`.
Expr is_reversed(const Permutation& nest, const Access& a, const Access& b) {
  std::vector<size_t> order = nest.order;
  std::erase_if(order,
                [&](size_t depth) { return a.loops[depth].var.same_as(b.loops[depth].var); });
  Expr first_after = bool_constant(false);
  // The loops on which the runs can differ may keep their order.
  if (std::is_sorted(order.begin(), order.end())) return first_after;
  for (auto depth = order.rbegin(); depth != order.rend(); ++depth) {
    const Var& x = a.loops[*depth].var;
    const Var& y = b.loops[*depth].var;
    first_after = y < x || (x == y && first_after);
  }
  return earlier_iteration(a, b, nest.order.size()) && first_after;
}

std::optional<Conflict> reversed_conflict(Analyzer& analyzer, const Permutation& nest,
                                          const std::vector<Access>& accesses) {
  std::vector<AccessLoop> loops;
  for (size_t depth = 0; depth < nest.order.size(); ++depth)
    loops.push_back({nest.loop(depth).var});
  // The inits that stand in for an empty loop have loops of their own, and must commute outright.
  std::vector<Access> usual;
  std::vector<Access> lone;
  for (const Access& access : accesses) {
    (starts_with_loops(access, loops) ? usual : lone).push_back(access);
  }
  const auto reversed = [&](const Access& a, const Access& b, size_t) {
    return is_reversed(nest, a, b);
  };
  const auto apart = [](const Access& a, const Access& b, size_t shared) {
    const bool one_nest = shared == a.loops.size() && shared == b.loops.size();
    return one_nest ? earlier_iteration(a, b, shared) : bool_constant(true);
  };
  if (auto conflict = conflict_between(analyzer, usual, usual, reversed)) return conflict;
  return conflict_between(analyzer, lone, accesses, apart);
}

std::string remedy(const Permutation& nest) {
  return fmt::format("keep {} outside {}", nest.loop(0).var.name(),
                     nest.loop(nest.order[0]).var.name());
}

void check_dependences(const Function& function, const Permutation& nest) {
  const Views views(function.root);
  Analyzer analyzer = analyzer_before(function, std::span(nest.path).first(nest.first + 1));
  std::vector<Access> accesses = outer_accesses({nest.path[nest.first]}, views);
  std::optional<Conflict> conflict = reversed_conflict(analyzer, nest, accesses);
  if (!conflict) return;
  const std::vector<Buffer> unshared = private_buffers(function, views, nest.path);
  if (contains(unshared, conflict->first.buffer)) {
    std::erase_if(accesses,
                  [&](const Access& access) { return contains(unshared, access.buffer); });
    conflict = reversed_conflict(analyzer, nest, accesses);
  }
  if (!conflict) return;
  throw conflict_error(*conflict, "after the reorder " + second_comes_first(*conflict))
      .with_help(remedy(nest));
}

void reorder(Call& call) {
  const std::vector<Path> paths = call.loops("ordered_loops");
  if (paths.empty()) return;
  const Permutation nest = permutation_of(paths);
  if (nest.order.empty()) return;
  check_shape(nest);
  check_dependences(call.function, nest);

  Body body = loop_at(nest.path).body;
  for (auto depth = nest.order.rbegin(); depth != nest.order.rend(); ++depth) {
    For loop = nest.loop(*depth);
    loop.body = std::move(body);
    body = {nest.path[nest.first + *depth].with(std::move(loop))};
  }
  call.replace(std::span(nest.path).first(nest.first + 1), body);
}

}  // namespace

std::vector<Primitive> declared_in_reorder() {
  using enum ValueKind;
  return {
      {.name = "reorder",
       .summary = "Puts loops of one nest in this order.",
       .parameters = {{"*ordered_loops", loops}},
       .run = reorder},
  };
}

}  // namespace loopwright::primitives
