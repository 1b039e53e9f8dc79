#include "arith/access/dependence.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "arith/access/coverage.h"
#include "arith/access/facts.h"
#include "arith/access/footprint.h"
#include "arith/access/pinned_loops.h"
#include "ir/analysis/pointers.h"
#include "ir/nodes/sketch.h"
#include "ir/operators.h"
#include "ir/text.h"

namespace loopwright {
namespace {

std::string_view verb(const Access& access) { return access.write ? "writes" : "reads"; }

std::string element_text(const Access& access, const Substitution& values) {
  std::vector<std::string> indices;
  for (const Expr& index : access.indices) {
    const auto from_data = [&](const Var& unknown) { return uses(index, unknown); };
    const bool known = std::none_of(access.unknowns.begin(), access.unknowns.end(), from_data);
    indices.push_back(known ? to_string(substitute(index, values)) : "<data>");
  }
  return fmt::format("{}[{}]", access.buffer.name(), absl::StrJoin(indices, ", "));
}

std::string place_text(const Access& access) {
  if (!access.block.defined()) return "a statement";
  return fmt::format("block \"{}\"", access.block.as<Block>()->name);
}

/// A loop that the point leaves out may have any value, so it gets its first.
std::string iteration_text(const Access& run, Substitution& values, bool name_block) {
  std::vector<std::string> parts;
  for (const AccessLoop& loop : run.loops) {
    Expr value = substitute(loop.var, values);
    if (value.same_as(loop.var)) {
      value = substitute(loop.range.min, values);
      values.emplace_back(loop.var, value);
    }
    parts.push_back(fmt::format("{}={}", loop.var.name(), to_string(value)));
  }
  if (parts.empty()) return place_text(run);
  const std::string text = fmt::format("iteration ({})", absl::StrJoin(parts, ", "));
  return name_block ? fmt::format("{} of {}", text, place_text(run)) : text;
}

std::string describe(const Access& first, const Access& second, const Point& point) {
  Substitution values;
  for (const auto& [var, value] : point) values.emplace_back(var, constant(var.dtype(), value));
  const bool two_blocks = !first.block.same_as(second.block);
  const std::string one = iteration_text(first, values, two_blocks);
  const std::string other = iteration_text(second, values, two_blocks);
  return fmt::format("{} {} {}, and {} {} it", one, verb(first), element_text(first, values), other,
                     verb(second));
}

std::string describe_doubt(const Access& first, const Access& second) {
  return fmt::format("{} {} {} and {} {} {}, which could not be proved to be different elements",
                     place_text(first), verb(first), element_text(first, {}), place_text(second),
                     verb(second), element_text(second, {}));
}

/// Whether `buffer` is used at a place other than the end of `path`.
bool used_outside(std::span<const Stmt> path, const Buffer& buffer) {
  const SearchKey key = SearchKey::of(buffer);
  bool used = false;
  for (size_t at = 0; at + 1 < path.size() && !used; ++at) {
    for_each_child(
        path[at], [&](const Expr& expr) { used = used || uses(expr, buffer); },
        [&](const Body& body) {
          for (const Stmt& stmt : body) {
            used =
                used || (may_have(stmt, key) && !stmt.same_as(path[at + 1]) && uses(stmt, buffer));
          }
        });
  }
  return used;
}

/// For a buffer that is declared outside the loop. The analyzer is at the loop's start.
bool is_private(Analyzer& analyzer, const Function& function, const Views& views,
                std::span<const Stmt> path, const Buffer& buffer) {
  const auto returned = [&](const Buffer& result) { return views.owner(result) == buffer; };
  if (function.is_given(buffer) || used_outside(path, buffer) ||
      std::any_of(function.results.begin(), function.results.end(), returned)) {
    return false;
  }
  const For& loop = *path.back().as<For>();
  const Analyzer::Frame frame(analyzer);
  enter_body(analyzer, path.back(), loop.body);
  return self_contained(analyzer, collect_accesses(loop.body, views, buffer));
}

/// Some accesses of one buffer, without those whose conflicts another's include.
std::vector<const Access*> distinct_accesses(std::span<const Access> accesses) {
  std::vector<const Access*> distinct;
  for (const bool write : {true, false}) {
    for (const Access& access : accesses) {
      if (access.write != write) continue;
      const auto includes = [&](const Access* other) {
        return other->reduction == access.reduction && other->in_init == access.in_init &&
               other->atomic == access.atomic && other->unique == access.unique &&
               other->block.same_as(access.block) && same_elements(*other, access);
      };
      if (std::none_of(distinct.begin(), distinct.end(), includes)) distinct.push_back(&access);
    }
  }
  return distinct;
}

/// A conflict in which `first` runs in an earlier iteration of the outermost loop.
std::optional<Conflict> conflict_across(Analyzer& analyzer, const Access& first,
                                        const Access& second, bool allow_reductions) {
  if (allow_reductions ? always_commute(first, second) : commute_atomically(first, second))
    return std::nullopt;
  // A reduction's own init is part of it, provided that it comes in the first iteration.
  const bool starts = allow_reductions && first.in_init && !second.in_init && second.reduction &&
                      first.block.same_as(second.block);
  return find_conflict(analyzer, first, second, [&](const Access& a, const Access& b) {
    const Expr across = earlier_iteration(a, b, 1);
    return starts ? across && a.loops[0].var != a.loops[0].range.min : across;
  });
}

std::optional<Conflict> conflict_among(Analyzer& analyzer,
                                       const std::vector<const Access*>& accesses,
                                       bool allow_reductions) {
  for (const Access* first : accesses) {
    for (const Access* second : accesses) {
      if (auto found = conflict_across(analyzer, *first, *second, allow_reductions)) return found;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Conflict> find_conflict(Analyzer& analyzer, const Access& first, const Access& second,
                                      Relation relation) {
  if (first.buffer != second.buffer || !(first.write || second.write)) return std::nullopt;
  // Runs that conflict agree on the pinned loops, which alone settles most relations.
  const LoopSet pinned = pinned_loops(first, second);
  if (relation(first, instance_beside(second, first, pinned)).is_constant(0)) return std::nullopt;
  const Access a = fresh_instance(first);
  const Access b = instance_beside(second, a, pinned);
  const Expr related = relation(a, b);

  const Analyzer::Frame frame(analyzer);
  enter_access(analyzer, a);
  enter_access(analyzer, b);
  for (size_t at = 0; at < a.indices.size(); ++at) {
    if (!identical(a.indices[at], b.indices[at])) analyzer.assume(a.indices[at] == b.indices[at]);
  }
  if (a.unique && a.unique == b.unique && a.stmt.same_as(b.stmt)) {
    Expr one_run = same_iteration(a, b, common_loops(first, second));
    for (size_t at = 0; at < a.round.size(); ++at) one_run = one_run || a.round[at] != b.round[at];
    analyzer.assume(one_run);
  }
  const Verdict verdict = analyzer.satisfy(related);
  if (verdict.answer == Answer::no) return std::nullopt;
  const bool proved = verdict.answer == Answer::yes && a.unknowns.empty() && b.unknowns.empty();
  return Conflict{first, second, proved,
                  proved ? describe(a, b, verdict.point) : describe_doubt(a, b)};
}

bool always_commute(const Access& a, const Access& b) {
  return (!a.write && !b.write) || (a.reduction && a.reduction == b.reduction);
}

bool commute_atomically(const Access& a, const Access& b) {
  return a.atomic && b.atomic && a.reduction == b.reduction;
}

Expr earlier_iteration(const Access& first, const Access& second, size_t count) {
  Expr earlier = bool_constant(false);
  for (size_t at = count; at > 0; --at) {
    const Var& a = first.loops[at - 1].var;
    const Var& b = second.loops[at - 1].var;
    if (!a.same_as(b)) earlier = a < b || (a == b && earlier);
  }
  return earlier;
}

Expr same_iteration(const Access& first, const Access& second, size_t count) {
  Expr same = bool_constant(true);
  for (size_t at = 0; at < count; ++at) {
    const Var& a = first.loops[at].var;
    const Var& b = second.loops[at].var;
    if (!a.same_as(b)) same = same && a == b;
  }
  return same;
}

std::vector<Buffer> allocated_in(const Stmt& top) {
  std::vector<Buffer> buffers;
  walk_pruned(top, [&](const Stmt& stmt) {
    if (const Alloc* alloc = stmt.as<Alloc>()) buffers.push_back(alloc->buffer);
    return stmt.contains(StmtKind::alloc);
  });
  return buffers;
}

std::vector<Buffer> private_buffers(const Function& function, const Views& views,
                                    std::span<const Stmt> path) {
  Analyzer analyzer(function);
  enter_path(analyzer, path);
  std::vector<Buffer> buffers = allocated_in(path.back());
  for (const Buffer& buffer : effects_of(path.back(), views).writes) {
    if (!is_among(buffer, buffers) && is_private(analyzer, function, views, path, buffer)) {
      buffers.push_back(buffer);
    }
  }
  return buffers;
}

std::optional<Conflict> carried_conflict(const Function& function, std::span<const Stmt> path,
                                         const DependenceOptions& options) {
  const Stmt& stmt = path.back();
  const Views views(function.root);
  Analyzer analyzer(function);
  enter_path(analyzer, path);
  std::unordered_map<Buffer, std::vector<Access>> accesses;
  for (Access& access : collect_accesses({stmt}, views)) {
    // The loop's range is read before any iteration, and an empty loop has none to order.
    if (access.loops.empty() || !access.loops[0].var.same_as(stmt.as<For>()->var)) continue;
    accesses[access.buffer].push_back(std::move(access));
  }
  const std::vector<Buffer> inner = allocated_in(stmt);
  for (const Buffer& buffer : effects_of(stmt, views).writes) {
    if (is_among(buffer, inner)) continue;
    std::optional<Conflict> conflict =
        conflict_among(analyzer, distinct_accesses(accesses[buffer]), options.allow_reductions);
    if (!conflict || (options.ignore && (*options.ignore)(buffer))) continue;
    if (!is_private(analyzer, function, views, path, buffer)) return conflict;
  }
  return std::nullopt;
}

}  // namespace loopwright
