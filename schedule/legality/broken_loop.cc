#include "schedule/legality/broken_loop.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "arith/access/facts.h"
#include "arith/access/lockstep_order.h"
#include "schedule/legality/lookup.h"
#include "schedule/script/call.h"

namespace loopwright {
namespace {

/// Virtual threads are left out: they run in order wherever they have to.
bool runs_at_once(const For& loop) {
  return !loop.range.extent.is_constant(1) &&
         (loop.kind == LoopKind::parallel || loop.kind == LoopKind::vectorized ||
          is_block_axis(loop.thread) || is_thread_axis(loop.thread));
}

/// Adds the paths to those loops in `stmt`, which is below `path`, the innermost first.
void add_concurrent_loops(const Stmt& stmt, Path& path, std::vector<Path>& found) {
  if (!stmt.contains(StmtKind::loop)) return;
  path.push_back(stmt);
  for_each_child(
      stmt, [](const Expr&) {},
      [&](const Body& body) {
        for (const Stmt& child : body) add_concurrent_loops(child, path, found);
      });
  if (stmt.kind() == StmtKind::loop && runs_at_once(loop_at(path))) found.push_back(path);
  path.pop_back();
}

bool same_node(const Stmt& a, const Stmt& b) { return a.same_as(b); }

/// The paths to those loops in the nests of `function` that `other` does not have.
std::vector<Path> concurrent_loops(const Function& function, const Function& other) {
  const Body& mine = function.body();
  const Body& theirs = other.body();
  auto [first, other_first] =
      std::mismatch(mine.begin(), mine.end(), theirs.begin(), theirs.end(), same_node);
  auto [last, other_last] =
      std::mismatch(mine.rbegin(), std::reverse_iterator(first), theirs.rbegin(),
                    std::reverse_iterator(other_first), same_node);
  absl::flat_hash_set<const void*> kept(other_last.base() - other_first);
  std::for_each(other_first, other_last.base(),
                [&](const Stmt& stmt) { kept.insert(&stmt.summary()); });
  Path path = {function.root};
  std::vector<Path> found;
  std::for_each(first, last.base(), [&](const Stmt& stmt) {
    if (!kept.contains(&stmt.summary())) add_concurrent_loops(stmt, path, found);
  });
  return found;
}

/// The threads of a block may hand values over, where a barrier keeps them in order.
std::optional<Conflict> conflict_between_threads(const Function& function, const Path& path) {
  std::optional<Conflict> race;
  const auto barriers_suffice = [&](const Buffer& buffer) {
    Analyzer analyzer(function);
    enter_path(analyzer, path);
    std::vector<Access> accesses = collect_accesses({path.back()}, Views(function.root), buffer);
    std::erase_if(accesses, [&](const Access& access) {
      return access.loops.empty() || !access.loops[0].var.same_as(loop_at(path).var);
    });
    race = find_reordering(analyzer, accesses, always_commute);
    return !race;
  };
  return carried_conflict(function, path, {.allow_reductions = true, .ignore = barriers_suffice})
             ? race
             : std::nullopt;
}

/// A conflict for which lowering would refuse the loop. Where there is only a doubt, a processor
/// runs it in order. A GPU cannot, and no simplification lifts a doubt about data.
std::optional<Conflict> fatal_conflict(const Function& function, const Path& path) {
  const For& loop = loop_at(path);
  const std::optional<Conflict> conflict =
      is_thread_axis(loop.thread)
          ? conflict_between_threads(function, path)
          : carried_conflict(function, path,
                             {.allow_reductions = loop.kind == LoopKind::vectorized});
  if (!conflict || conflict->proved) return conflict;
  const bool on_data = !conflict->first.unknowns.empty() || !conflict->second.unknowns.empty();
  return loop.kind == LoopKind::thread_bound && on_data ? conflict : std::nullopt;
}

/// Whether a loop is as it was, but for its kind, which the step that set it has proved.
bool same_iterations(const Stmt& stmt, const Function& before) {
  const For& loop = *stmt.as<For>();
  const Path path = path_to(before.root, loop.var);
  if (path.empty()) return false;
  const For& old = loop_at(path);
  return identical(old.range.min, loop.range.min) &&
         identical(old.range.extent, loop.range.extent) &&
         std::equal(old.body.begin(), old.body.end(), loop.body.begin(), loop.body.end(),
                    same_node);
}

Error broken_loop_refusal(const For& loop, const Conflict& conflict) {
  const std::string_view kind = loop.kind == LoopKind::parallel     ? "parallel"
                                : loop.kind == LoopKind::vectorized ? "vectorized"
                                                                    : to_string(loop.thread);
  return refusal("{} make the iterations of {} loop {} depend on each other",
                 conflict.proved ? "would" : "may", kind, loop.var.name())
      .with_witness(conflict.description)
      .with_help(fmt::format("keep {} serial", loop.var.name()));
}

}  // namespace

std::optional<BrokenLoop> find_broken_loop(const Function& before, const Function& after) {
  if (after.root.same_as(before.root)) return std::nullopt;
  for (const Path& path : concurrent_loops(after, before)) {
    if (same_iterations(path.back(), before)) continue;
    const std::optional<Conflict> conflict = fatal_conflict(after, path);
    if (!conflict) continue;
    // By name, as a copy of a loop has a variable of its own.
    const std::string& name = loop_at(path).var.name();
    const auto was_broken = [&](const Path& old) {
      return loop_at(old).var.name() == name && fatal_conflict(before, old);
    };
    const std::vector<Path> olds = concurrent_loops(before, after);
    if (std::any_of(olds.begin(), olds.end(), was_broken)) continue;
    return BrokenLoop{name, broken_loop_refusal(loop_at(path), *conflict)};
  }
  return std::nullopt;
}

}  // namespace loopwright
