#include "arith/access/footprint.h"

#include <algorithm>

#include "arith/access/index_interval.h"
#include "arith/access/own_terms.h"
#include "arith/int_set.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

/// Past this many, comparing every pair of accesses costs too much.
constexpr size_t kMaxPairwise = 12;

bool contains_op(const Expr& expr, std::initializer_list<Op> ops) {
  return std::find(ops.begin(), ops.end(), expr.op()) != ops.end() ||
         std::any_of(expr.operands().begin(), expr.operands().end(),
                     [&](const Expr& operand) { return contains_op(operand, ops); });
}

bool is_piecewise(const Expr& expr) {
  return contains_op(expr, {Op::min, Op::max, Op::select, Op::if_then_else});
}

bool divides(const Expr& expr) { return contains_op(expr, {Op::floordiv, Op::floormod}); }

/// `access` with only that dimension, and without the loops that merely repeat it.
Access project(const Access& access, size_t dimension) {
  Access line = {.buffer = access.buffer,
                 .indices = {access.indices[dimension]},
                 .elements = access.elements,
                 .unknowns = access.unknowns,
                 .conditions = access.conditions};
  line.loops.reserve(access.loops.size());
  for (auto loop = access.loops.rbegin(); loop != access.loops.rend(); ++loop) {
    const bool runs = loop->range.extent.as_int().value_or(0) > 0;
    if (!runs || uses(line, loop->var)) line.loops.push_back(*loop);
  }
  std::reverse(line.loops.begin(), line.loops.end());
  return line;
}

/// Whether `part` plainly touches nothing but what `whole` does: it only has more loops or guards.
bool plainly_includes(const Access& whole, const Access& part) {
  const auto has_loop = [&](const AccessLoop& loop) {
    return std::any_of(part.loops.begin(), part.loops.end(), [&](const AccessLoop& other) {
      return other.var.same_as(loop.var) && identical(other.range.min, loop.range.min) &&
             identical(other.range.extent, loop.range.extent);
    });
  };
  const auto has_condition = [&](const Expr& condition) {
    return std::any_of(part.conditions.begin(), part.conditions.end(),
                       [&](const Expr& other) { return identical(other, condition); });
  };
  // A loop that only `part` has must not be a variable from outside for `whole`.
  const auto is_outer = [&](const AccessLoop& loop) {
    return OwnVars(whole).find(loop.var) == nullptr && uses(whole, loop.var);
  };
  return identical(whole.indices[0], part.indices[0]) && whole.elements.empty() &&
         part.elements.empty() && std::all_of(whole.loops.begin(), whole.loops.end(), has_loop) &&
         std::all_of(whole.conditions.begin(), whole.conditions.end(), has_condition) &&
         std::none_of(part.loops.begin(), part.loops.end(), is_outer);
}

/// The accesses as if their buffer had that one dimension, without those that add nothing.
std::vector<Access> project(std::span<const Access> accesses, size_t dimension) {
  std::vector<Access> distinct;
  distinct.reserve(accesses.size());
  for (const Access& access : accesses) {
    Access line = project(access, dimension);
    const auto includes = [&](const Access& other) { return plainly_includes(other, line); };
    if (std::any_of(distinct.begin(), distinct.end(), includes)) continue;
    std::erase_if(distinct, [&](const Access& other) { return plainly_includes(line, other); });
    distinct.push_back(std::move(line));
  }
  return distinct;
}

/// Whether all touch one index that does not vary with their loops.
bool is_one_point(std::span<const Access> accesses) {
  return std::all_of(accesses.begin(), accesses.end(), [&](const Access& access) {
    return identical(access.indices[0], accesses[0].indices[0]) &&
           !OwnVars(access).occur_in(access.indices[0]);
  });
}

/// The bounds of index - origin over all the accesses.
Bounds offsets_from(Analyzer& analyzer, std::span<const Access> accesses, const Expr& origin) {
  Bounds all{.empty = true};
  for (const Access& access : accesses) {
    const Analyzer::Frame frame(analyzer);
    enter_access(analyzer, access);
    const Bounds one = analyzer.bounds(access.indices[0] - origin);
    if (one.empty) continue;
    if (all.empty) all = one;
    all.min = all.min && one.min ? std::min(all.min, one.min) : std::nullopt;
    all.max = all.max && one.max ? std::max(all.max, one.max) : std::nullopt;
  }
  return all;
}

bool always(Analyzer& analyzer, std::span<const Access> accesses,
            Callback<Expr(const Expr& index)> condition) {
  return std::all_of(accesses.begin(), accesses.end(), [&](const Access& access) {
    const Analyzer::Frame frame(analyzer);
    enter_access(analyzer, access);
    return analyzer.proves(condition(access.indices[0]));
  });
}

std::optional<int64_t> pairwise_extent(Analyzer& analyzer, std::span<const Access> accesses) {
  int64_t extent = 0;
  for (size_t at = 0; at < accesses.size(); ++at) {
    const Access other = fresh_instance(accesses[at]);
    const Analyzer::Frame frame(analyzer);
    enter_access(analyzer, other);
    const Bounds offsets = offsets_from(analyzer, accesses.subspan(at), other.indices[0]);
    if (offsets.empty) continue;
    if (!offsets.min || !offsets.max || *offsets.min <= -INT64_MAX || *offsets.max == INT64_MAX) {
      return std::nullopt;
    }
    extent = std::max({extent, *offsets.max + 1, 1 - *offsets.min});
  }
  return extent;
}

std::optional<IndexIntervals> joined_intervals(Analyzer& analyzer,
                                               std::span<const Access> accesses) {
  std::optional<IndexIntervals> all;
  const auto join = [&](IndexInterval& into, const IndexInterval& other, bool first) {
    into = {analyzer.simplify(first ? other.lower : min(into.lower, other.lower)),
            analyzer.simplify(first ? other.upper : max(into.upper, other.upper))};
  };
  const auto is_one = [](const IndexIntervals& ends) {
    return identical(ends.tight.lower, ends.interior.lower) &&
           identical(ends.tight.upper, ends.interior.upper);
  };
  for (const Access& access : accesses) {
    std::optional<IndexIntervals> one;
    {
      const Analyzer::Frame frame(analyzer);
      enter_access(analyzer, access);
      const Expr& index = access.indices[0];
      one = index_intervals(analyzer, access, divides(index) ? analyzer.simplify(index) : index);
    }
    if (!one) return std::nullopt;
    const bool first = !all;
    if (first) all = one;
    const bool alike = is_one(*all) && is_one(*one);
    join(all->tight, one->tight, first);
    if (alike) {
      all->interior = all->tight;
    } else {
      join(all->interior, one->interior, first);
    }
    all->rounded = all->rounded || one->rounded;
  }
  return all;
}

IntSet touched_set(const Access& access) {
  std::vector<Var> vars = access.unknowns;
  Expr runs = all_of(access.conditions);
  for (const auto* loops : {&access.loops, &access.elements}) {
    for (const AccessLoop& loop : *loops) {
      vars.push_back(loop.var);
      runs = runs && in_range(loop.var, loop.range);
    }
  }
  return IntSet(vars, runs).image(vars, access.indices);
}

/// Interval arithmetic overshoots where terms are correlated, a stride leaves gaps at a guard, or a
/// guard is no part of the index. Its ends are simpler than the solver's, so they stay unless they
/// would cost memory.
void tighten(Analyzer& analyzer, std::span<const Access> accesses, IndexIntervals& ends) {
  const auto plain = [&](const Access& access) {
    const OwnVars own(access);
    const auto varies = [&](const AccessLoop& loop) {
      return own.occur_in(loop.range.min) || own.occur_in(loop.range.extent);
    };
    return access.conditions.empty() && !is_piecewise(access.indices[0]) &&
           std::none_of(access.loops.begin(), access.loops.end(), varies);
  };
  if (!ends.rounded && std::all_of(accesses.begin(), accesses.end(), plain)) return;
  const auto from_data = [](const Access& access) { return !access.unknowns.empty(); };
  if (accesses.size() > kMaxPairwise || std::any_of(accesses.begin(), accesses.end(), from_data)) {
    return;
  }
  const std::optional<int64_t> extent = pairwise_extent(analyzer, accesses);
  if (!extent || analyzer.proves(ends.tight.upper - ends.tight.lower < *extent)) return;

  IntSet touched = IntSet::empty(1);
  for (const Access& access : accesses) touched = touched | touched_set(access);
  const Extremes box = touched.bounding_box(analyzer)[0];
  if (box.exact && box.min.defined() && box.max.defined()) {
    ends.tight = {box.min, box.max};
  } else if (box.min.defined()) {
    ends.tight.lower = analyzer.simplify(max(ends.tight.lower, box.min));
  }
  // The exact ends mean nothing where nothing is touched, and may be far apart there.
  const Expr last = ends.tight.lower + (*extent - 1);
  if (!analyzer.proves(ends.tight.upper <= last) &&
      always(analyzer, accesses, [&](const Expr& index) { return index <= last; })) {
    ends.tight.upper = analyzer.simplify(min(ends.tight.upper, last));
  }
}

Range choose_tile(Analyzer& analyzer, std::span<const Access> accesses,
                  const IndexIntervals& ends) {
  Expr start = ends.tight.lower;
  if (is_piecewise(start) &&
      always(analyzer, accesses, [&](const Expr& index) { return ends.interior.lower <= index; })) {
    start = ends.interior.lower;
  }
  const Expr width = analyzer.simplify(ends.tight.upper - start + 1);
  if (!is_piecewise(width) && !divides(width)) return {start, width};
  if (!is_piecewise(width) && !ends.rounded) {
    // Ends that are rounded apart, as i // 2 and (i + 1) // 2 are, only make the width waver.
    const Bounds widths = analyzer.bounds(width);
    const bool wavers = widths.min && widths.max && *widths.max - 1 <= *widths.min;
    return {start, wavers ? Expr(*widths.max) : width};
  }

  const Expr interior = analyzer.simplify(ends.interior.upper - start + 1);
  const auto interior_fits = [&] {
    return !is_piecewise(interior) &&
           always(analyzer, accesses, [&](const Expr& index) { return index < start + interior; });
  };
  if (!ends.rounded && !interior.as_int() && interior_fits()) return {start, interior};
  const Bounds offsets = offsets_from(analyzer, accesses, start);
  if (offsets.empty) return {start, 0};
  // Interval arithmetic starts too early where an index has both a quotient and a remainder.
  const int64_t early = std::max<int64_t>(offsets.min.value_or(0), 0);
  if (offsets.max && *offsets.max < INT64_MAX)
    return {early == 0 ? start : analyzer.simplify(start + early), *offsets.max + 1 - early};
  return {start, interior_fits() ? interior : width};
}

Hull projected_hull(Analyzer& analyzer, std::span<const Access> accesses, const Expr& size) {
  if (is_one_point(accesses)) {
    const Expr index = analyzer.simplify(accesses[0].indices[0]);
    return {index, index, {index, 1}};
  }
  const Hull whole = {0, size - 1, {0, size}, false};
  std::optional<IndexIntervals> ends = joined_intervals(analyzer, accesses);
  if (!ends) return whole;
  tighten(analyzer, accesses, *ends);
  const Hull hull = {ends->tight.lower, ends->tight.upper, choose_tile(analyzer, accesses, *ends)};
  const bool from_data = std::any_of(accesses.begin(), accesses.end(), [](const Access& access) {
    return std::any_of(access.unknowns.begin(), access.unknowns.end(),
                       [&](const Var& unknown) { return uses(access.indices[0], unknown); });
  });
  return from_data && analyzer.proves(hull.tile.extent >= size) ? whole : hull;
}

}  // namespace

void enter_access(Analyzer& analyzer, const Access& access) {
  for (const AccessLoop& loop : access.loops) analyzer.bind(loop.var, loop.range);
  for (const AccessLoop& element : access.elements) analyzer.bind(element.var, element.range);
  for (const Expr& condition : access.conditions) analyzer.assume(condition);
}

Hull hull_of(Analyzer& analyzer, std::span<const Access> accesses, size_t dimension) {
  if (accesses.empty()) return {0, -1, {0, 0}};
  return projected_hull(analyzer, project(accesses, dimension),
                        accesses[0].buffer.shape()[dimension]);
}

std::vector<Hull> hulls_of(Analyzer& analyzer, std::span<const Access> accesses) {
  std::vector<Hull> hulls;
  const size_t rank = accesses.empty() ? 0 : accesses[0].indices.size();
  for (size_t at = 0; at < rank; ++at) hulls.push_back(hull_of(analyzer, accesses, at));
  return hulls;
}

std::optional<int64_t> exact_extent(Analyzer& analyzer, std::span<const Access> accesses,
                                    size_t dimension) {
  if (accesses.empty()) return 0;
  const std::vector<Access> distinct = project(accesses, dimension);
  if (is_one_point(distinct)) return 1;
  const Expr& size = accesses[0].buffer.shape()[dimension];
  std::optional<int64_t> extent;
  if (distinct.size() <= kMaxPairwise) {
    extent = pairwise_extent(analyzer, distinct);
  } else {
    const Bounds offsets =
        offsets_from(analyzer, distinct, projected_hull(analyzer, distinct, size).lower);
    if (offsets.empty) return 0;
    if (offsets.max && *offsets.max < INT64_MAX) extent = *offsets.max + 1;
  }
  // No valid program goes outside the buffer.
  const std::optional<int64_t> known = size.as_int();
  return known && (!extent || *extent > *known) ? known : extent;
}

}  // namespace loopwright
