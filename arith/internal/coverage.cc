// "For every element there is a run that touches it" is proved by guessing that run as a function
// of the element, which leaves a claim with no quantifier for the analyzer.

#include "loopwright/arith/internal/coverage.h"

#include <algorithm>

#include "loopwright/arith/internal/dependence.h"
#include "loopwright/arith/internal/footprint.h"
#include "loopwright/ir/operators.h"

namespace loopwright {
namespace {

/// Collects the conditions under which guessed runs touch the wanted element.
class Witnesses {
 public:
  Witnesses(Analyzer& analyzer, const Access& wanted)
      : analyzer_(analyzer), frame_(analyzer), wanted_(wanted) {
    enter_access(analyzer, wanted);
    // No valid program goes outside the buffer.
    for (size_t at = 0; at < wanted.indices.size(); ++at) {
      analyzer.assume(in_range(wanted.indices[at], {0, wanted.buffer.shape()[at]}));
    }
  }

  /// Guesses the loops that `given` has left, and returns whether that run always serves. `given`
  /// shares none of its loops' variables with the wanted access.
  bool offer(const Access& given) {
    const Access run = substitute(given, invert_indices(analyzer_, given, wanted_.indices));
    Expr serves = bool_constant(true);
    for (size_t at = 0; at < run.indices.size(); ++at) {
      if (identical(run.indices[at], wanted_.indices[at])) continue;
      serves = serves && run.indices[at] == wanted_.indices[at];
    }
    serves = serves && all_of(run.conditions);
    Expr open = bool_constant(true);
    for (const Expr& conjunct : conjuncts(serves)) {
      if (!analyzer_.proves(conjunct)) open = open && conjunct;
    }
    if (open.is_constant(1)) return true;
    const auto same = [&](const Expr& other) { return identical(other, open); };
    if (std::none_of(partial_.begin(), partial_.end(), same)) partial_.push_back(open);
    return false;
  }

  /// Whether the runs offered so far serve between them.
  bool suffice() {
    Expr any = bool_constant(false);
    for (const Expr& condition : partial_) any = any || condition;
    return partial_.size() != 1 && analyzer_.proves(any);
  }

 private:
  Analyzer& analyzer_;
  Analyzer::Frame frame_;
  const Access& wanted_;
  std::vector<Expr> partial_;
};

/// Where to look for the write that a read gets its value from, among their common loops.
enum class Search {
  same_iteration,
  first_repeat,  ///< The loops that the write's indices do not use are at their start.
  anywhere,
};

Access earlier_write(const Access& write, const Access& read, Search search) {
  const size_t common = common_loops(write, read);
  Access run = fresh_instance(write);
  if (search != Search::same_iteration) {
    const Expr ordered = write.order < read.order ? !earlier_iteration(read, run, common)
                                                  : earlier_iteration(run, read, common);
    run.conditions.push_back(ordered);
  }
  Substitution fixed;
  for (size_t at = 0; at < common && search != Search::anywhere; ++at) {
    const AccessLoop& loop = run.loops[at];
    const bool repeats = search == Search::first_repeat &&
                         std::none_of(run.indices.begin(), run.indices.end(),
                                      [&](const Expr& index) { return uses(index, loop.var); });
    fixed.emplace_back(loop.var,
                       repeats ? substitute(loop.range.min, fixed) : Expr(read.loops[at].var));
  }
  return substitute(run, fixed);
}

}  // namespace

bool covers(Analyzer& analyzer, std::span<const Access> given, const Access& wanted) {
  Witnesses witnesses(analyzer, wanted);
  for (const Access& access : given) {
    if (!access.certain || access.buffer != wanted.buffer) continue;
    if (witnesses.offer(fresh_instance(access))) return true;
  }
  return witnesses.suffice();
}

bool written_before(Analyzer& analyzer, std::span<const Access> accesses, const Access& read) {
  std::vector<const Access*> writes;
  for (const Access& access : accesses) {
    if (!access.write || !access.certain || access.buffer != read.buffer) continue;
    if (access.order < read.order && same_elements(access, read)) return true;
    // Whatever an update writes, it has read, so something else wrote it first.
    if (!access.reduction) writes.push_back(&access);
  }
  Witnesses witnesses(analyzer, read);
  for (const Search search : {Search::first_repeat, Search::same_iteration, Search::anywhere}) {
    for (const Access* write : writes) {
      const bool before = write->order < read.order;
      const bool shares_loops = common_loops(*write, read) > 0;
      const bool applies = search == Search::first_repeat     ? before
                           : search == Search::same_iteration ? before && shares_loops
                                                              : shares_loops;
      if (applies && witnesses.offer(earlier_write(*write, read, search))) return true;
    }
    if (witnesses.suffice()) return true;
  }
  return false;
}

bool self_contained(Analyzer& analyzer, std::span<const Access> accesses) {
  return std::all_of(accesses.begin(), accesses.end(), [&](const Access& access) {
    return access.write || written_before(analyzer, accesses, access);
  });
}

}  // namespace loopwright
