#include "schedule/legality/ordering.h"

#include <algorithm>

#include "ir/operators.h"
#include "schedule/legality/lookup.h"
#include "schedule/script/call.h"

namespace loopwright {
namespace {

enum class Side : uint8_t { none, before, after };

/// The first statement of `path`, keeping at each level the way down, the Lets that it may need,
/// and the statements on one side of it that use `storage`.
Body slice(std::span<const Stmt> path, Body inner, Side side, const Aliases* storage) {
  for (size_t at = path.size() - 1; at > 0; --at) {
    const Position position = position_in(path[at - 1], path[at]);
    Body kept;
    for (size_t index = 0; index < position.body.size(); ++index) {
      const Stmt& stmt = position.body[index];
      const bool earlier = index < position.index;
      const bool on_side = side == (earlier ? Side::before : Side::after);
      if (index == position.index) {
        kept.insert(kept.end(), inner.begin(), inner.end());
      } else if (stmt.kind() == StmtKind::let ? earlier || on_side
                                              : on_side && storage->used_by(stmt)) {
        kept.push_back(stmt);
      }
    }
    // What is in the other branch of an If may run in another iteration.
    const bool keeps_others = side == Side::before;
    inner = {map_bodies(path[at - 1], [&](const Body& body) {
      if (&body == &position.body) return kept;
      return keeps_others ? body : Body();
    })};
  }
  return inner;
}

/// Whether run `a` comes before run `b`. `a_in_front` says that it does within one iteration.
Expr runs_before(const Access& a, const Access& b, size_t shared, bool a_in_front) {
  return a_in_front ? !earlier_iteration(b, a, shared) : earlier_iteration(a, b, shared);
}

/// A conflict in which an access of `first` runs before one of `second`.
std::optional<Conflict> ordered_conflict(Analyzer& analyzer, std::span<const Access> first,
                                         std::span<const Access> second, bool first_in_front) {
  return conflict_between(analyzer, first, second,
                          [&](const Access& a, const Access& b, size_t shared) {
                            return runs_before(a, b, shared, first_in_front);
                          });
}

}  // namespace

Error conflict_error(const Conflict& conflict, std::string_view effect) {
  const Stmt& block =
      conflict.second.block.defined() ? conflict.second.block : conflict.first.block;
  const std::string what =
      block.defined() ? fmt::format(" of block \"{}\"", block.as<Block>()->name) : "";
  if (!conflict.proved) {
    return refusal("could not be proved to keep the result{}", what)
        .with_witness(conflict.description);
  }
  return refusal("would change the result{}", what)
      .with_witness(fmt::format("{}; {}", conflict.description, effect));
}

std::string second_comes_first(const Conflict& conflict) {
  if (!conflict.second.write) return "the read comes first";
  return conflict.first.write ? "the second write comes first" : "the write comes first";
}

Body isolate(std::span<const Stmt> path, const Body& innermost) {
  return slice(path, innermost, Side::none, nullptr);
}

std::vector<Access> outer_accesses(const Body& body, const Views& views) {
  const std::vector<Buffer> inner = allocated_in(Block{.body = body});
  std::vector<Access> distinct;
  for (Access& access : collect_accesses(body, views)) {
    const auto repeats = [&](const Access& other) {
      return other.buffer == access.buffer && other.write == access.write &&
             other.stmt.same_as(access.stmt) && same_elements(other, access);
    };
    if (contains(inner, access.buffer)) continue;
    if (std::none_of(distinct.begin(), distinct.end(), repeats))
      distinct.push_back(std::move(access));
  }
  return distinct;
}

Site::Site(std::span<const Stmt> path, const Views& views, const Aliases& storage)
    : own(outer_accesses(isolate(path, {path.back()}), views)),
      before(collect_accesses(slice(path, {}, Side::before, &storage), views)),
      after(collect_accesses(slice(path, {}, Side::after, &storage), views)) {}

std::optional<Conflict> conflict_between(
    Analyzer& analyzer, std::span<const Access> first, std::span<const Access> second,
    Callback<Expr(const Access&, const Access&, size_t shared)> relation) {
  for (const Access& a : first) {
    for (const Access& b : second) {
      if (a.buffer != b.buffer || always_commute(a, b)) continue;
      const size_t shared = common_loops(a, b);
      std::optional<Conflict> conflict = find_conflict(
          analyzer, a, b, [&](const Access& x, const Access& y) { return relation(x, y, shared); });
      if (conflict) return conflict;
    }
  }
  return std::nullopt;
}

std::optional<Conflict> conflict_between(Analyzer& analyzer, std::span<const Access> first,
                                         std::span<const Access> second) {
  return conflict_between(analyzer, first, second,
                          [](const Access&, const Access&, size_t) { return bool_constant(true); });
}

std::optional<Conflict> conflict_with_earlier(Analyzer& analyzer, const Site& site) {
  if (auto conflict = ordered_conflict(analyzer, site.before, site.own, true)) return conflict;
  return ordered_conflict(analyzer, site.after, site.own, false);
}

std::optional<Conflict> conflict_with_later(Analyzer& analyzer, const Site& site) {
  if (auto conflict = ordered_conflict(analyzer, site.own, site.after, true)) return conflict;
  return ordered_conflict(analyzer, site.own, site.before, false);
}

std::optional<Conflict> conflict_in_order(Analyzer& analyzer, const Access& first,
                                          const Access& second) {
  return find_conflict(analyzer, first, second, [&](const Access& a, const Access& b) {
    return runs_before(a, b, common_loops(first, second), first.order < second.order);
  });
}

bool starts_with_loops(const Access& access, std::span<const AccessLoop> loops) {
  return access.loops.size() >= loops.size() &&
         std::equal(loops.begin(), loops.end(), access.loops.begin(),
                    [](const AccessLoop& a, const AccessLoop& b) { return a.var.same_as(b.var); });
}

std::vector<Access> only(std::span<const Access> accesses, bool write) {
  std::vector<Access> chosen;
  for (const Access& access : accesses) {
    if (access.write == write) chosen.push_back(access);
  }
  return chosen;
}

}  // namespace loopwright
