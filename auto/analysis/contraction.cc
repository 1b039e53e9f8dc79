#include "auto/analysis/contraction.h"

#include "ir/traverse.h"

namespace loopwright::automatic {
namespace {

/// Of the inputs that a factor loads, the first that reaches the most points.
const Operand* main_input(const Pattern& pattern, const Part& factor) {
  const Operand* found = nullptr;
  double most = 0;
  for (const Operand* input : factor.inputs) {
    const double points = points_of(pattern, axes_of(pattern, input->buffer.load(input->indices)));
    if (points > most) std::tie(found, most) = std::pair(input, points);
  }
  return found;
}

}  // namespace

std::optional<SummedProduct> summed_product(const Pattern& pattern) {
  const Body& body = pattern.updates;
  if (body.size() != 1) return std::nullopt;
  const Expr& value = body.front().as<Store>()->value;
  if (value.op() != Op::add) return std::nullopt;
  const Expr element = pattern.output().buffer.load(pattern.output().indices);
  const size_t term = identical(element, value.operand(0)) ? 1 : 0;
  if (!identical(element, value.operand(1 - term))) return std::nullopt;
  SummedProduct found = {.term = value.operand(term)};
  Expr product = found.term;
  std::vector<int64_t> position = {0, static_cast<int64_t>(term)};
  for (; product.op() == Op::cast; position.push_back(0)) product = Expr(product.operand(0));
  if (product.op() != Op::mul || uses(product, pattern.output().buffer)) return std::nullopt;
  for (const int64_t at : {0, 1}) {
    found.factors[at] = part_at(pattern, product.operand(at), position);
    found.factors[at].position.push_back(at);
  }
  return found;
}

std::optional<Contraction> as_contraction(const Pattern& pattern) {
  const std::optional<SummedProduct> product = summed_product(pattern);
  return product ? roles_between(pattern, product->factors[0], product->factors[1]) : std::nullopt;
}

std::vector<Part> reused_operands(const Pattern& pattern) {
  const AxisSet reduced = axis_set(pattern.reduced_axes());
  AxisSet used;
  for (const Operand& input : pattern.inputs)
    used |= axes_of(pattern, input.buffer.load(input.indices));
  return parts_of(pattern, [&](AxisSet axes) {
    return (axes & reduced).any() && (used & ~reduced & ~axes).any();
  });
}

std::optional<Contraction> roles_between(const Pattern& pattern, const Part& a, const Part& b) {
  const Operand* lhs = main_input(pattern, a);
  const Operand* rhs = main_input(pattern, b);
  if (lhs == nullptr || rhs == nullptr) return std::nullopt;

  const AxisSet left = a.axes;
  const AxisSet right = b.axes;
  Contraction roles{.lhs = *lhs, .rhs = *rhs, .k = pattern.reduced_axes()};
  std::optional<size_t> last;
  for (const size_t axis : pattern.spatial_axes()) {
    if (left[axis] == right[axis]) {
      roles.batch.push_back(axis);
      continue;
    }
    (left[axis] ? roles.m : roles.n).push_back(axis);
    if (!last || pattern.output().strides[axis] <= pattern.output().strides[*last]) last = axis;
  }
  if (roles.m.empty() || roles.n.empty()) return std::nullopt;
  if (left[*last]) {
    std::swap(roles.lhs, roles.rhs);
    std::swap(roles.m, roles.n);
  }
  roles.sliding = pattern.slides(*lhs) || pattern.slides(*rhs);
  return roles;
}

}  // namespace loopwright::automatic
