#include "schedule/legality/block_space.h"

#include <algorithm>

#include "arith/access/coverage.h"
#include "arith/access/footprint.h"
#include "ir/operators.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/place.h"
#include "schedule/script/call.h"

namespace loopwright {
namespace {

std::vector<Access> of_buffer(std::span<const Access> accesses, const Buffer& buffer) {
  std::vector<Access> chosen;
  std::copy_if(accesses.begin(), accesses.end(), std::back_inserter(chosen),
               [&](const Access& access) { return access.buffer == buffer; });
  return chosen;
}

std::vector<Expr> substitute_each(std::span<const Expr> exprs, const Substitution& values) {
  std::vector<Expr> result;
  for (const Expr& expr : exprs) result.push_back(substitute(expr, values));
  return result;
}

/// No buffer has a negative constant in its shape.
Expr length_of(const AccessLoop& axis) {
  return axis.range.extent.as_int() ? max(axis.range.extent, 0) : axis.range.extent;
}

/// The iterators of `runs`, in an instance of an access whose first loops are those of `runs`.
std::vector<Expr> iterators_in(const Access& runs, const Access& instance) {
  Substitution values;
  for (size_t at = 0; at < runs.loops.size(); ++at) {
    values.emplace_back(runs.loops[at].var, instance.loops[at].var);
  }
  return substitute_each(runs.indices, values);
}

/// Whether `a` comes before `b` lexicographically.
Expr precedes(std::span<const Expr> a, std::span<const Expr> b) {
  Expr result = bool_constant(false);
  for (size_t at = a.size(); at-- > 0;) result = a[at] < b[at] || (a[at] == b[at] && result);
  return result;
}

/// Whether each loop is the binding of one iterator, in the iterators' order.
bool loops_are_iterators(const Access& runs) {
  auto index = runs.indices.begin();
  for (const AccessLoop& loop : runs.loops) {
    if (loop.range.extent.is_constant(1)) continue;
    while (index != runs.indices.end() && index->as_int()) ++index;
    if (index == runs.indices.end() || !loop.var.same_as(*index++)) return false;
  }
  return true;
}

}  // namespace

BlockSpace::BlockSpace(const Stmt& block, const Views& views) : block_(block) {
  Block fields = *block.as<Block>();
  fields.predicate = bool_constant(true);
  for (BlockIter& iter : fields.iters) {
    if (!iter.domain.min.is_pure() || !iter.domain.extent.is_pure()) {
      throw refusal("cannot analyse block \"{}\": the domain of {} is read from data", fields.name,
                    iter.var.name());
    }
    axes_.push_back({iter.var.fresh(iter.var.name()), iter.domain});
    iter.binding = axes_.back().var;
  }
  nest_ = block.with(std::move(fields));
  for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
    nest_ = For{axis->var, axis->range, {nest_}};
  }
  accesses_ = outer_accesses({nest_}, views);
  // What an init does for an empty reduction, it also does for any other.
  std::erase_if(accesses_, [&](const Access& access) { return !starts_with_loops(access, axes_); });
  // A store is unique over the runs that it has now, and a point that ran twice would break that.
  for (Access& access : accesses_) access.unique.reset();
}

Expr BlockSpace::at(const Expr& expr, std::span<const Expr> values) const {
  Substitution substitution;
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    if (values[axis].defined()) substitution.emplace_back(axes_[axis].var, values[axis]);
  }
  return substitute(expr, substitution);
}

std::vector<Expr> BlockSpace::invert(Analyzer& analyzer, const Access& access,
                                     std::span<const Expr> element) const {
  std::vector<Expr> values(axes_.size());
  bool complete = true;
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    for (size_t at = 0; at < element.size(); ++at) {
      if (access.indices[at].same_as(axes_[axis].var)) values[axis] = element[at];
    }
    const auto mentions = [&](const Expr& index) { return uses(index, axes_[axis].var); };
    complete = complete && (values[axis].defined() ||
                            std::none_of(access.indices.begin(), access.indices.end(), mentions));
  }
  if (complete) return values;

  std::vector<Expr> unknown;
  Substitution touched;
  Substitution wanted;
  for (size_t at = 0; at < element.size(); ++at) {
    const Var index("index");
    unknown.push_back(index);
    touched.emplace_back(index, access.indices[at]);
    wanted.emplace_back(index, element[at]);
  }
  const Substitution guess = invert_indices(analyzer, access, unknown);
  const Analyzer::Frame frame(analyzer);
  enter_access(analyzer, access);
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    const Expr value = substitute(axes_[axis].var, guess);
    const auto mentioned = [&](const Var& var) { return uses(value, var); };
    if (values[axis].defined() ||
        std::any_of(access.unknowns.begin(), access.unknowns.end(), mentioned) ||
        !analyzer.proves(substitute(value, touched) == axes_[axis].var)) {
      continue;
    }
    values[axis] = substitute(value, wanted);
  }
  return values;
}

/// Whether all the accesses have, in one dimension for each point axis, that axis as the index.
bool BlockSpace::has_bare_points(std::span<const Access> accesses) const {
  const std::vector<BlockIter>& iters = block_.as<Block>()->iters;
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    bool found = iters[axis].kind == IterKind::reduce;
    for (size_t at = 0; !found && at < accesses[0].indices.size(); ++at) {
      found = std::all_of(accesses.begin(), accesses.end(), [&](const Access& access) {
        return access.indices[at].same_as(axes_[axis].var);
      });
    }
    if (!found) return false;
  }
  return true;
}

std::optional<Error> BlockSpace::obstacle_to_recomputing(Analyzer& analyzer) const {
  const Block& block = *block_.as<Block>();
  const auto other_point = [&](const Access& a, const Access& b, size_t shared) {
    Expr differs = bool_constant(false);
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      if (block.iters[axis].kind == IterKind::reduce) continue;
      differs = differs || a.loops[axis].var != b.loops[axis].var;
    }
    return differs && earlier_iteration(a, b, std::min(shared, axes_.size()));
  };
  std::vector<Buffer> seen;
  for (const Access& write : accesses_) {
    if (!write.write || contains(seen, write.buffer)) continue;
    seen.push_back(write.buffer);
    std::vector<Access> all = of_buffer(accesses_, write.buffer);
    if (!self_contained(analyzer, all)) {
      return refusal("cannot compute block \"{}\" again, as it reads values of {} from before it",
                     block.name, write.buffer.name());
    }
    if (has_bare_points(all)) continue;
    for (Access& access : all) access.reduction.reset();
    if (const auto conflict = conflict_between(analyzer, all, all, other_point)) {
      return conflict_error(*conflict, "neither can be computed without the other");
    }
  }
  return std::nullopt;
}

AxisDemands::AxisDemands(const BlockSpace& space) {
  for (const AccessLoop& axis : space.axes()) {
    axes_.push_back({axis.range.min, Buffer(axis.var.name(), boolean, {length_of(axis)})});
  }
}

void AxisDemands::add(const Access& access, std::span<const Expr> values) {
  for (size_t at = 0; at < axes_.size(); ++at) {
    Axis& axis = axes_[at];
    axis.open = axis.open || !values[at].defined();
    if (!values[at].defined()) continue;
    Access& demand = axis.values.emplace_back(access);
    demand.buffer = axis.line;
    demand.indices = {values[at] - axis.start};
  }
}

Hull AxisDemands::hull(Analyzer& analyzer, size_t axis) const {
  return hull_of(analyzer, axes_[axis].values, 0);
}

BlockRuns::BlockRuns(const BlockSpace& space) : space_(space) {
  std::vector<Expr> shape;
  for (const AccessLoop& axis : space.axes()) shape.push_back(max(axis.range.extent, 1));
  marks_ = Buffer(space.block().as<Block>()->name, boolean, std::move(shape));
}

std::vector<Access> BlockRuns::marks(std::span<const Stmt> path, bool in_init) const {
  const Block& block = block_at(path);
  Block marker{.name = block.name, .iters = block.iters, .predicate = block.predicate};
  std::vector<Expr> indices;
  for (const BlockIter& iter : block.iters) {
    indices.push_back(in_init && iter.kind == IterKind::reduce ? 0 : iter.var - iter.domain.min);
  }
  Body& marked = in_init ? marker.init : marker.body;
  marked.push_back(store(marks_, std::move(indices), bool_constant(true)));
  return collect_accesses(isolate(path, {std::move(marker)}), Views(), marks_);
}

Access BlockRuns::runs(std::span<const Stmt> path) const { return marks(path, false).at(0); }

std::vector<Access> BlockRuns::inits(std::span<const Stmt> path) const { return marks(path, true); }

std::vector<Expr> BlockRuns::conditions(Analyzer& analyzer, std::span<const Stmt> path) const {
  const Access all = runs(path);
  const std::string& name = block_at(path).name;
  if (!all.certain) throw refusal("cannot move block \"{}\", as data decide when it runs", name);

  // A guessed run for each value of the axes gives conditions that are sufficient.
  std::vector<Expr> offsets;
  std::vector<Expr> bindings;
  std::vector<Expr> open;
  {
    const Analyzer::Frame frame(analyzer);
    for (const AccessLoop& axis : space_.axes()) {
      analyzer.bind(axis.var, axis.range);
      bindings.push_back(all.indices[offsets.size()] + axis.range.min);
      offsets.push_back(axis.var - axis.range.min);
    }
    Access guessed = substitute(all, invert_indices(analyzer, all, offsets));
    for (size_t at = 0; at < offsets.size(); ++at) {
      if (identical(guessed.indices[at], offsets[at])) continue;
      guessed.conditions.push_back(guessed.indices[at] == offsets[at]);
    }
    open = undecided(analyzer, guessed.conditions);
  }
  if (open.empty()) return open;
  const Analyzer::Frame frame(analyzer);
  enter_access(analyzer, all);
  for (const Expr& condition : open) {
    if (analyzer.proves(space_.at(condition, bindings))) continue;
    throw refusal("could not tell for which values of its iterators block \"{}\" runs", name)
        .with_help("move the block before reshaping its own loops");
  }
  return open;
}

void BlockRuns::check_axis_order(Analyzer& analyzer, std::span<const Stmt> path,
                                 std::span<const Access> accesses) const {
  const Access all = runs(path);
  if (loops_are_iterators(all)) return;
  const size_t count = all.loops.size();
  const auto in_turn = [&](const Access& a, const Access& b) {
    return earlier_iteration(a, b, count);
  };
  if (const std::optional<Conflict> repeat = find_conflict(analyzer, all, all, in_turn)) {
    throw refusal("cannot have block \"{}\" run twice for one value of its iterators",
                  block_at(path).name)
        .with_witness(repeat->description);
  }
  std::vector<Access> usual;
  std::copy_if(accesses.begin(), accesses.end(), std::back_inserter(usual),
               [&](const Access& access) { return starts_with_loops(access, all.loops); });
  const auto reversed = [&](const Access& a, const Access& b, size_t) {
    return in_turn(a, b) && precedes(iterators_in(all, b), iterators_in(all, a));
  };
  if (const auto conflict = conflict_between(analyzer, usual, usual, reversed)) {
    throw conflict_error(*conflict, "the step would change their order");
  }
}

}  // namespace loopwright
