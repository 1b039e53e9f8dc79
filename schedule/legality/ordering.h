#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "arith/access/dependence.h"
#include "schedule/legality/dataflow.h"
#include "schedule/primitive.h"

// The one question of legality: do the accesses whose order a step changes commute?

namespace loopwright {

/// "the read comes first", or the same of a write, for the conflict's second access.
std::string second_comes_first(const Conflict& conflict);

/// The first statement of `path` with only the way down to its last, which `innermost` replaces.
Body isolate(std::span<const Stmt> path, const Body& innermost);

/// The accesses of `body`, without repeats and without those of the temporaries it declares.
std::vector<Access> outer_accesses(const Body& body, const Views& views);

/// Some code, and what else runs within a statement around it.
struct Site {
  /// `path` runs from that statement to the code. Only what uses `storage` is kept of the rest.
  Site(std::span<const Stmt> path, const Views& views, const Aliases& storage);

  std::vector<Access> own;
  std::vector<Access> before;  ///< Of the statements that precede the code in some body.
  std::vector<Access> after;
};

/// A conflict in which another access runs before one of the site's own; and after one.
std::optional<Conflict> conflict_with_earlier(Analyzer& analyzer, const Site& site);
std::optional<Conflict> conflict_with_later(Analyzer& analyzer, const Site& site);

/// A conflict between an access of `first` and one of `second`, that do not always commute, at runs
/// which are in `relation`. That takes the two instances and how many loops the accesses share.
std::optional<Conflict> conflict_between(
    Analyzer& analyzer, std::span<const Access> first, std::span<const Access> second,
    Callback<Expr(const Access&, const Access&, size_t shared)> relation);
/// The same for any runs.
std::optional<Conflict> conflict_between(Analyzer& analyzer, std::span<const Access> first,
                                         std::span<const Access> second);

/// A conflict in which `first` runs before `second`, commuting or not. The two come from one
/// collect_accesses().
std::optional<Conflict> conflict_in_order(Analyzer& analyzer, const Access& first,
                                          const Access& second);

/// Whether the outermost loops of `access` are those.
bool starts_with_loops(const Access& access, std::span<const AccessLoop> loops);

/// The writes, or the reads, among `accesses`.
std::vector<Access> only(std::span<const Access> accesses, bool write);

}  // namespace loopwright
