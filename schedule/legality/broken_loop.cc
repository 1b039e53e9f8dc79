#include "schedule/legality/broken_loop.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "arith/access/facts.h"
#include "arith/access/footprint.h"
#include "arith/access/lockstep_order.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/stranded_value.h"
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

/// Whether `index`, one of those of `access`, is proved to differ between two iterations of a loop.
bool moves_with(Analyzer& analyzer, const Access& access, const Expr& index, const Var& var,
                const Range& range) {
  if (!uses(index, var)) return false;
  const Analyzer::Frame frame(analyzer);
  enter_access(analyzer, access);
  const Expr next = substitute(index, {{var, var + 1}});
  return analyzer.satisfy(in_range(var + 1, range) && next != index).answer == Answer::yes;
}

/// Whether `access` is proved to move with its first loop, or may do so with data.
bool is_scattered(Analyzer& analyzer, const Access& access) {
  const AccessLoop& loop = access.loops[0];
  const auto moves = [&](const Expr& index) {
    const auto is_used = [&](const Var& unknown) { return uses(index, unknown); };
    return std::ranges::any_of(access.unknowns, is_used) ||
           moves_with(analyzer, access, index, loop.var, loop.range);
  };
  return std::ranges::any_of(access.indices, moves);
}

/// The threads of a loop combine their updates only where all have the same element.
bool threads_combine(Analyzer& analyzer, const Access& a, const Access& b) {
  return always_commute(a, b) && !is_scattered(analyzer, a) && !is_scattered(analyzer, b);
}

}  // namespace

std::optional<Conflict> conflict_between_threads(const Function& function, const Path& path) {
  std::optional<Conflict> race;
  const auto barriers_suffice = [&](const Buffer& buffer) {
    Analyzer analyzer(function);
    enter_path(analyzer, path);
    std::vector<Access> accesses = collect_accesses({path.back()}, Views(function.root), buffer);
    std::erase_if(accesses, [&](const Access& access) {
      return access.loops.empty() || !access.loops[0].var.same_as(loop_at(path).var);
    });
    race = find_reordering(analyzer, accesses, [&](const Access& a, const Access& b) {
      return threads_combine(analyzer, a, b);
    });
    return !race;
  };
  return carried_conflict(function, path, {.ignore = barriers_suffice}) ? race : std::nullopt;
}

namespace {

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

/// The threads share the iterations of a loop inside another on the same axis. So all must be
/// running the same loop, as they are when they fetch together.
std::optional<Error> misnested_bind(const Function& function, const Path& path) {
  const For& inner = loop_at(path);
  const auto around = std::find_if(path.begin(), path.end() - 1, [&](const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    return loop != nullptr && loop->thread == inner.thread && runs_at_once(*loop);
  });
  if (inner.thread == Thread::none || around == path.end() - 1) return std::nullopt;
  const std::span<const Stmt> to_outer(path.begin(), around + 1);
  const For& outer = loop_at(to_outer);
  const Views views(function.root);
  Analyzer analyzer(function);
  enter_path(analyzer, to_outer);
  for (const Access& access : collect_accesses({*around}, views)) {
    const auto is_inner = [&](const AccessLoop& loop) { return loop.var.same_as(inner.var); };
    const auto moves = [&](const Expr& index) {
      return moves_with(analyzer, access, index, outer.var, outer.range);
    };
    if (std::none_of(access.loops.begin(), access.loops.end(), is_inner)) continue;
    const auto moving = std::find_if(access.indices.begin(), access.indices.end(), moves);
    // Compaction takes the outer loop out of the indices of a temporary that is private to it.
    if (moving == access.indices.end() ||
        contains(private_buffers(function, views, to_outer), access.buffer)) {
      continue;
    }
    return refusal("would leave loop {} bound to {} inside loop {}, which binds it too",
                   inner.var.name(), to_string(inner.thread), outer.var.name())
        .with_witness(fmt::format("they would share its work, but the index {} of {} moves with {}",
                                  to_string(*moving), access.buffer.name(), outer.var.name()))
        .with_help(fmt::format("bind {} to another axis, or keep it serial", inner.var.name()));
  }
  return std::nullopt;
}

std::optional<Error> fault_of_loop(const Function& function, const Path& path, bool is_proved) {
  const std::optional<Conflict> conflict =
      is_proved ? std::nullopt : fatal_conflict(function, path);
  return conflict ? broken_loop_refusal(loop_at(path), *conflict) : misnested_bind(function, path);
}

/// The values that are stranded in the buffers which the nests of those bound loops use.
std::vector<BrokenLoop> stranded_values(const Function& function, const std::vector<Path>& loops,
                                        bool finished) {
  std::vector<BrokenLoop> found;
  std::optional<Views> views;
  absl::flat_hash_set<const void*> seen;
  for (const Path& path : loops) {
    if (loop_at(path).thread == Thread::none || !seen.insert(&path[1].summary()).second) continue;
    if (!views) views.emplace(function.root);
    for (const Buffer& used : used_buffers(path[1])) {
      const Buffer& buffer = views->owner(used);
      if (!seen.insert(&buffer.info()).second) continue;
      if (std::optional<Error> error = find_stranded_value(function, *views, buffer, finished))
        found.push_back({buffer.name(), *std::move(error)});
    }
  }
  return found;
}

}  // namespace

// What was broken before is known by its name: a copy of a loop has a variable of its own, and a
// step that changes a buffer makes a new one.
std::optional<BrokenLoop> find_broken_loop(const Function& before, const Function& after,
                                           LoopCheck check) {
  if (after.root.same_as(before.root)) return std::nullopt;
  const std::vector<Path> loops = concurrent_loops(after, before);
  for (const Path& path : loops) {
    const bool is_proved = check.kinds_proved && same_iterations(path.back(), before);
    std::optional<Error> fault = fault_of_loop(after, path, is_proved);
    if (!fault) continue;
    const std::string& name = loop_at(path).var.name();
    const auto was_broken = [&](const Path& old) {
      return loop_at(old).var.name() == name && fault_of_loop(before, old, false);
    };
    const std::vector<Path> olds = concurrent_loops(before, after);
    if (std::none_of(olds.begin(), olds.end(), was_broken)) return BrokenLoop{name, *fault};
  }
  for (BrokenLoop& value : stranded_values(after, loops, check.finished)) {
    const auto is_same = [&](const BrokenLoop& old) { return old.name == value.name; };
    const std::vector<BrokenLoop> olds =
        stranded_values(before, concurrent_loops(before, after), check.finished);
    if (std::none_of(olds.begin(), olds.end(), is_same)) return std::move(value);
  }
  return std::nullopt;
}

}  // namespace loopwright
