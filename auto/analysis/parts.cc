#include "auto/analysis/parts.h"

#include <algorithm>
#include <unordered_set>

#include "ir/traverse.h"

namespace loopwright::automatic {
namespace {

/// Whether the operand is evaluated whenever `expr` is, and is a value and no index.
bool is_plain_operand(const Expr& expr, size_t at) {
  const Op op = expr.op();
  return op != Op::load && op != Op::let && op != Op::intrinsic &&
         (at == 0 || (op != Op::if_then_else && op_info(op).group != OpClass::logical));
}

bool can_be_computed_ahead(const Pattern& pattern, const Expr& expr) {
  const auto is_written = [&](const Operand& output) { return uses(expr, output.buffer); };
  const auto is_defined = [&](const Stmt& stmt) {
    return stmt.kind() == StmtKind::let && uses(expr, stmt.as<Let>()->var);
  };
  return expr.dtype() != DType::index && expr.dtype() != boolean &&
         (expr.op() == Op::load || !expr.operands().empty()) &&
         std::ranges::none_of(pattern.outputs, is_written) &&
         std::ranges::none_of(pattern.updates, is_defined);
}

void measure(const Pattern& pattern, const Expr& expr, Part& part, std::unordered_set<Expr>& seen) {
  if (!seen.insert(expr).second) return;
  if (expr.op() == Op::load) {
    part.inputs.push_back(pattern.input_of(expr));
    for (const Expr& index : expr.operands()) {
      walk(index, [&](const Expr& node) {
        if (node.op() == Op::load) measure(pattern, node, part, seen);
      });
    }
  } else if (!expr.operands().empty()) {
    part.cost += cost_of_operator(expr);
    for (const Expr& operand : expr.operands()) measure(pattern, operand, part, seen);
  }
}

void add_parts(const Pattern& pattern, const Expr& expr, std::vector<int64_t>& position,
               Callback<bool(const Expr&)> wanted, std::vector<Part>& parts) {
  if (can_be_computed_ahead(pattern, expr) && wanted(expr)) {
    const auto is_same = [&](const Part& part) { return identical(part.value, expr); };
    if (std::ranges::any_of(parts, is_same)) return;
    return parts.push_back(part_at(pattern, expr, position));
  }
  for (size_t at = 0; at < expr.operands().size(); ++at) {
    if (!is_plain_operand(expr, at)) continue;
    position.push_back(static_cast<int64_t>(at));
    add_parts(pattern, expr.operand(at), position, wanted, parts);
    position.pop_back();
  }
}

}  // namespace

AxisSet axes_of(const Pattern& pattern, const Expr& expr) {
  AxisSet axes;
  for (size_t at = 0; at < pattern.axes.size(); ++at) axes[at] = uses(expr, pattern.axes[at].var);
  return axes;
}

AxisSet axis_set(std::span<const size_t> axes) {
  AxisSet set;
  for (const size_t axis : axes) set.set(axis);
  return set;
}

double points_of(const Pattern& pattern, AxisSet axes) {
  double product = 1;
  for (size_t at = 0; at < pattern.axes.size(); ++at) {
    if (axes[at]) product *= static_cast<double>(pattern.axes[at].size);
  }
  return product;
}

bool Part::reads_only(Operand::Source source) const {
  return !inputs.empty() &&
         std::ranges::all_of(inputs, [&](const Operand* input) { return input->source == source; });
}

Part part_at(const Pattern& pattern, const Expr& value, std::vector<int64_t> position) {
  Part part = {value, std::move(position), axes_of(pattern, value)};
  std::unordered_set<Expr> seen;
  measure(pattern, value, part, seen);
  return part;
}

std::vector<Part> parts_of(const Pattern& pattern, Callback<bool(AxisSet)> wanted) {
  std::vector<Part> parts;
  for (size_t at = 0; at < pattern.updates.size(); ++at) {
    const Stmt& stmt = pattern.updates[at];
    std::vector<int64_t> position = {static_cast<int64_t>(at)};
    add_parts(
        pattern, stmt.as<Let>() ? stmt.as<Let>()->value : stmt.as<Store>()->value, position,
        [&](const Expr& expr) { return wanted(axes_of(pattern, expr)); }, parts);
  }
  return parts;
}

std::optional<Part> sole_load(const Pattern& pattern, const Part& part) {
  std::vector<Part> loads;
  std::vector<int64_t> position = part.position;
  add_parts(
      pattern, part.value, position, [](const Expr& expr) { return expr.op() == Op::load; }, loads);
  return part.inputs.size() == 1 && loads.size() == 1 ? std::optional(loads[0]) : std::nullopt;
}

}  // namespace loopwright::automatic
