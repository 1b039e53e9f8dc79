// "For every element there is a run that touches it" is proved by guessing that run as a function
// of the element, which leaves a claim with no quantifier for the analyzer. Where indices divide, a
// guess may miss, and the quantifier is then eliminated exactly, at a greater cost.

#include "arith/access/coverage.h"

#include <algorithm>
#include <utility>

#include "arith/access/dependence.h"
#include "arith/access/digits.h"
#include "arith/access/footprint.h"
#include "arith/access/own_terms.h"
#include "arith/access/pinned_loops.h"
#include "arith/int_set.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

/// Whether an index holds a quotient or a remainder of the access's own loops.
bool divides_its_loops(const Access& access) {
  const OwnVars own(access);
  bool found = false;
  for (const Expr& index : access.indices) {
    walk(index, [&](const Expr& expr) {
      const bool divides = expr.op() == Op::floordiv || expr.op() == Op::floormod;
      found = found || (divides && own.occur_in(expr));
    });
  }
  return found;
}

/// Whether a condition uses a loop that no index does, which a guess leaves at its start.
bool guards_a_free_loop(const Access& access) {
  return std::any_of(access.loops.begin(), access.loops.end(), [&](const AccessLoop& loop) {
    const auto mentions = [&](const Expr& expr) { return uses(expr, loop.var); };
    return std::none_of(access.indices.begin(), access.indices.end(), mentions) &&
           std::any_of(access.conditions.begin(), access.conditions.end(), mentions);
  });
}

/// The condition under which some run of `access` touches `element`, if it can be found.
std::optional<Expr> touches(Analyzer& analyzer, const Access& access,
                            std::span<const Expr> element) {
  std::vector<Var> hidden;
  Expr run = all_of(access.conditions);
  for (const auto* loops : {&access.loops, &access.elements}) {
    for (const AccessLoop& loop : *loops) {
      hidden.push_back(loop.var);
      run = run && in_range(loop.var, loop.range);
    }
  }
  for (size_t at = 0; at < element.size(); ++at) run = run && access.indices[at] == element[at];
  return eliminate(analyzer, hidden, run);
}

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
  /// shares none of its loops' variables with the wanted access. If the guess may fail and
  /// `exactly` is set, every run is considered.
  bool offer(const Access& given, bool exactly) {
    const Access run = substitute(given, invert_indices(analyzer_, given, wanted_.indices));
    Expr serves = bool_constant(true);
    for (size_t at = 0; at < run.indices.size(); ++at) {
      if (identical(run.indices[at], wanted_.indices[at])) continue;
      serves = serves && run.indices[at] == wanted_.indices[at];
    }
    serves = serves && all_of(run.conditions);
    Expr open = bool_constant(true);
    for (const Expr& conjunct : conjuncts(serves)) {
      // The simplifier cancels divisions by sizes that the solver may give up on.
      if (analyzer_.proves(conjunct) || (exactly && analyzer_.simplify(conjunct).is_constant(1))) {
        continue;
      }
      open = open && conjunct;
    }
    if (open.is_constant(1)) return true;
    if (exactly && given.unknowns.empty()) {
      const std::optional<Access> unfused = with_loops_unfused(analyzer_, given);
      if (unfused && offer(*unfused, false)) return true;
      if (const std::optional<Expr> exact = touches(analyzer_, given, wanted_.indices)) {
        if (analyzer_.proves(*exact)) return true;
        open = *exact;
      }
    }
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

bool same_constants(const Range& a, const Range& b) {
  return a.min.as_int() && a.extent.as_int() && identical(a.min, b.min) &&
         identical(a.extent, b.extent);
}

Access earlier_write(const Access& write, const Access& read, Search search) {
  const size_t common = common_loops(write, read);
  const auto repeats = [&](size_t at) {
    return search == Search::first_repeat &&
           std::none_of(write.indices.begin(), write.indices.end(),
                        [&](const Expr& index) { return uses(index, write.loops[at].var); });
  };
  // Where the write is in the read's own iteration of a fixed range, that range needs no proof.
  LoopSet alike;
  for (size_t at = 0; at < std::min(common, alike.size()) && search != Search::anywhere; ++at) {
    alike[at] = !repeats(at) && same_constants(write.loops[at].range, read.loops[at].range);
  }
  const auto is_alike = [&](size_t at) { return at < alike.size() && alike[at]; };
  Access run = instance_beside(write, read, alike);
  if (search != Search::same_iteration) {
    const Expr ordered = write.order < read.order ? !earlier_iteration(read, run, common)
                                                  : earlier_iteration(run, read, common);
    run.conditions.push_back(ordered);
  }
  Substitution fixed;
  std::vector<AccessLoop> own;
  for (size_t at = 0; at < run.loops.size(); ++at) {
    if (is_alike(at)) continue;
    const AccessLoop& loop = own.emplace_back(run.loops[at]);
    if (at >= common || search == Search::anywhere) continue;
    fixed.emplace_back(loop.var,
                       repeats(at) ? substitute(loop.range.min, fixed) : Expr(read.loops[at].var));
  }
  run.loops = std::move(own);
  return substitute(run, fixed);
}

/// Whether a write serves the read in the same run of a body that data decide.
bool written_in_same_body(Analyzer& analyzer, std::span<const Access> accesses,
                          const Access& read) {
  const auto holds_read = [&](const Access& access) {
    return access.write && access.buffer == read.buffer && access.sure_within &&
           access.sure_within->first <= read.order && read.order <= access.sure_within->last;
  };
  std::vector<std::pair<int, int>> tried;
  for (const Access& write : accesses) {
    if (!holds_read(write)) continue;
    const Access::SureBody& body = *write.sure_within;
    if (std::ranges::count(tried, std::pair(body.first, body.last)) > 0) continue;
    tried.emplace_back(body.first, body.last);
    const auto innermost = std::ranges::find_if(
        read.loops, [&](const AccessLoop& loop) { return loop.var.same_as(body.loop); });
    if (body.loop.defined() && innermost == read.loops.end()) continue;
    const ptrdiff_t outer = body.loop.defined() ? innermost - read.loops.begin() + 1 : 0;
    const auto inside = [&](Access access) {
      access.loops.erase(access.loops.begin(), access.loops.begin() + outer);
      access.sure_within.reset();
      return access;
    };
    std::vector<Access> writes;
    for (const Access& other : accesses) {
      if (!holds_read(other) || other.sure_within->first != body.first ||
          other.sure_within->last != body.last || !other.sure_within->loop.same_as(body.loop) ||
          std::cmp_less(common_loops(other, read), outer)) {
        continue;
      }
      // Its unknowns have their values before the body runs, so the read shares them.
      Access& sure = writes.emplace_back(inside(other));
      sure.certain = true;
      sure.unknowns.clear();
    }
    const Analyzer::Frame frame(analyzer);
    for (const AccessLoop& loop : std::span(read.loops).first(outer))
      analyzer.bind(loop.var, loop.range);
    if (written_before(analyzer, writes, inside(read))) return true;
  }
  return false;
}

}  // namespace

bool covers(Analyzer& analyzer, std::span<const Access> given, const Access& wanted) {
  Witnesses witnesses(analyzer, wanted);
  for (const Access& access : given) {
    if (!access.certain || access.buffer != wanted.buffer) continue;
    const bool hard = divides_its_loops(access) || guards_a_free_loop(access);
    if (witnesses.offer(fresh_instance(access), hard)) return true;
  }
  return witnesses.suffice();
}

bool written_before(Analyzer& analyzer, std::span<const Access> accesses, const Access& read) {
  if (!read.certain && written_in_same_body(analyzer, accesses, read)) return true;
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
      if (!applies) continue;
      const Access earlier = earlier_write(*write, read, search);
      if (witnesses.offer(earlier, divides_its_loops(earlier))) return true;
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
