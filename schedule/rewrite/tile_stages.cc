#include "schedule/rewrite/tile_stages.h"

#include <algorithm>

#include "ir/operators.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/plain_nest.h"

namespace loopwright {
namespace {

std::string take_name(std::unordered_set<std::string>& taken, const std::string& wanted) {
  std::string name = wanted;
  for (int number = 1; !taken.insert(name).second; ++number)
    name = wanted + "_" + std::to_string(number);
  return name;
}

/// The operands that may not be evaluated.
std::span<const Expr> lazy_operands(const Expr& expr) {
  const Op op = expr.op();
  const bool is_lazy = op == Op::if_then_else || op == Op::logical_and || op == Op::logical_or;
  return is_lazy ? expr.operands().subspan(1) : std::span<const Expr>();
}

/// Iterators tend to be named `vi` for a loop `i`.
std::string stem_of(const Var& var) {
  const std::string& name = var.name();
  return name.size() > 1 && name[0] == 'v' && std::isalpha(name[1]) != 0 ? name.substr(1) : name;
}

}  // namespace

TileStages::TileStages(const Function& function, Analyzer& analyzer, const Stmt& block)
    : analyzer_(analyzer), block_(block) {
  walk(function.root, [&](const Stmt& stmt) {
    if (const Block* other = stmt.as<Block>()) block_names_.insert(other->name);
    if (const Buffer buffer = declared_buffer(stmt); buffer.defined())
      buffer_names_.insert(buffer.name());
  });
  for (const Param& param : function.params) buffer_names_.insert(param.name());
}

TileAxis TileStages::add_axis(const Var& iterator, const Range& domain,
                              std::optional<int64_t> size) {
  const auto at_least_zero = [&](const Expr& count) { return analyzer_.simplify(max(count, 0)); };
  TileAxis axis = {iterator, size ? Expr(*size) : at_least_zero(domain.extent), 1};
  axis.position = domain.min;
  if (size) {
    axis.count = at_least_zero(ceildiv(domain.extent, axis.size));
    axis.outer = iterator.fresh(stem_of(iterator) + (*size == 1 ? "" : "_0"));
    axis.position = axis.position + axis.outer * axis.size;
  }
  if (!axis.size.is_constant(1)) {
    axis.inner = iterator.fresh(stem_of(iterator));
    axis.position = axis.position + axis.inner;
  }
  const bool is_even = !size || analyzer_.proves(domain.extent % axis.size == 0);
  axis.inside = is_even ? Expr(true) : axis.position < domain.min + domain.extent;
  return axes_.emplace_back(std::move(axis));
}

Expr TileStages::placed(const Expr& expr) {
  const Analyzer::Frame frame(analyzer_);
  Substitution positions;
  for (const TileAxis& axis : axes_) {
    positions.emplace_back(axis.iterator, axis.position);
    if (axis.inner.defined() && axis.size.as_int().value_or(0) > 0)
      analyzer_.bind(axis.inner, {0, axis.size});
  }
  // An index such as `h // 4` may be the same throughout a tile.
  return rewrite(substitute(expr, positions), [&](const Expr& node) {
    const bool divides = node.op() == Op::floordiv || node.op() == Op::floormod;
    return divides && node.is_pure() && node.dtype() == DType::index ? analyzer_.simplify(node)
                                                                     : node;
  });
}

bool TileStages::reads_outside(const Expr& expr) const {
  bool found = false;
  walk(expr, [&](const Expr& node) {
    found = found || (node.op() == Op::load && !contains(temporaries_, node.buffer()));
  });
  return found;
}

/// `conditions` are those under which `expr` is evaluated. One that keeps a load in bounds may not
/// do so past an edge, so its axes count as the load's.
Expr TileStages::pad(const Expr& expr, const Expr& conditions) const {
  if (expr.is_pure()) return expr;
  if (expr.op() != Op::load) {
    std::vector<Expr> operands;
    for (const Expr& operand : expr.operands()) {
      const bool is_lazy = !operands.empty() && !lazy_operands(expr).empty();
      operands.push_back(pad(operand, is_lazy ? conditions && expr.operand(0) : conditions));
    }
    return with_operands(expr, operands);
  }
  Expr inside = true;
  for (const TileAxis& axis : axes_) {
    if (axis.inner.defined() && (uses(expr, axis.inner) || uses(conditions, axis.inner)))
      inside = inside && axis.inside;
  }
  return if_then_else(inside, expr, constant(expr.dtype(), 0));
}

std::vector<Var> TileStages::inner_in(std::span<const Expr> values) const {
  std::vector<Var> used;
  for (const TileAxis& axis : axes_) {
    const auto has_it = [&](const Expr& value) {
      return value.defined() && uses(value, axis.inner);
    };
    if (axis.inner.defined() && std::ranges::any_of(values, has_it)) used.push_back(axis.inner);
  }
  return used;
}

const Expr& TileStages::size_of(const Var& inner) const {
  return std::ranges::find_if(axes_, [&](auto& axis) { return axis.inner.same_as(inner); })->size;
}

Expr TileStages::new_element(const std::string& name, DType type, std::span<const Var> inner,
                             std::span<const std::pair<Expr, Expr>> outer) {
  std::vector<Expr> shape;
  std::vector<Expr> indices;
  for (const auto& [index, extent] : outer) {
    indices.push_back(index);
    shape.push_back(extent);
  }
  for (const Var& var : inner) {
    indices.push_back(var);
    shape.push_back(size_of(var));
  }
  return temporaries_.emplace_back(take_name(buffer_names_, name), type, std::move(shape))
      .load(indices);
}

Stmt TileStages::nest_of(const Stmt& place, Block block, const Stage& stage) const {
  std::vector<Expr> parts = {stage.element, stage.value, stage.start};
  parts.insert(parts.end(), stage.reduced.begin(), stage.reduced.end());
  std::vector<Var> inner = inner_in(parts);
  std::stable_partition(inner.begin(), inner.end(),
                        [&](auto& var) { return !contains(stage.reduced, var); });
  Substitution iterators;
  Substitution loops;
  for (const Var& var : inner) {
    const IterKind kind = contains(stage.reduced, var) ? IterKind::reduce : IterKind::spatial;
    iterators.emplace_back(
        var, add_plain_iter(block, "v" + var.name(), var.name(), {0, size_of(var)}, kind));
    loops.emplace_back(var, block.iters.back().binding);
  }
  const auto assign = [&](const Expr& value) {
    const std::span<const Expr> indices = stage.element.operands();
    const Store store = {stage.element.buffer(), {indices.begin(), indices.end()}, value};
    return substitute(Body{place.with(store)}, iterators);
  };
  block.body = assign(stage.value);
  if (stage.start.defined()) block.init = assign(stage.start);
  block.predicate = substitute(block.predicate, loops);
  return in_plain_loops(place.with(std::move(block)));
}

Stmt TileStages::nest_of(const Stage& stage) {
  return nest_of(block_, Block{.name = take_name(block_names_, stage.name)}, stage);
}

Stmt TileStages::nest_in_place_of(const Stmt& block, const Expr& element, const Expr& value,
                                  const Expr& condition) {
  const Block& old = *block.as<Block>();
  return nest_of(
      block,
      Block{.name = old.name, .predicate = condition, .annotations = old.annotations, .id = old.id},
      {old.name, element, value});
}

Expr TileStages::reusing(const Expr& expr) const {
  return rewrite(expr, [&](const Expr& node) {
    for (const auto& [value, element] : computed_) {
      if (identical(value, node)) return element;
    }
    return node;
  });
}

Expr TileStages::compute(Body& body, const std::string& name, const Expr& value) {
  Expr left = reusing(value);
  if (left.op() == Op::load && contains(temporaries_, left.buffer())) return left;
  Expr element = new_element(name, left.dtype(), inner_in({&left, 1}));
  body.push_back(nest_of({element.buffer().name(), element, left}));
  computed_.emplace_back(left, element);
  return element;
}

Expr TileStages::hoisting(Body& body, const std::string& name, const Expr& expr,
                          std::span<const Var> inner) {
  if (expr.is_pure() || expr.op() == Op::load) return expr;
  if (is_float(expr.dtype()) && inner_in({&expr, 1}).size() < inner.size())
    return compute(body, name, expr);
  const std::span<const Expr> lazy = lazy_operands(expr);
  if (std::ranges::any_of(lazy, [&](auto& one) { return reads_outside(one); }))
    return reusing(expr);
  return map_operands(expr, [&](auto& operand) { return hoisting(body, name, operand, inner); });
}

}  // namespace loopwright
