#include "auto/analysis/contraction.h"

#include "ir/traverse.h"

namespace loopwright::automatic {
namespace {

/// The one input that `factor` is a function of, as `cast(A[i, k]) - 3` is.
const Operand* sole_input(const Pattern& pattern, const Expr& factor) {
  const Operand* found = nullptr;
  bool several = false;
  walk(factor, [&](const Expr& node) {
    if (node.op() != Op::load) return;
    const Operand* input = pattern.input_of(node);
    several |= input == nullptr || (found != nullptr && found != input);
    found = input;
  });
  return several ? nullptr : found;
}

/// The `a * b` of `out = out + cast(a * b)`; undefined for any other update.
Expr summed_product(const Pattern& pattern) {
  const Body& body = pattern.updates;
  if (body.size() != 1) return {};
  const Expr& value = body.front().as<Store>()->value;
  if (value.op() != Op::add) return {};
  const Expr element = pattern.output().buffer.load(pattern.output().indices);
  const size_t term = identical(element, value.operand(0)) ? 1 : 0;
  if (!identical(element, value.operand(1 - term))) return {};
  Expr product = value.operand(term);
  while (product.op() == Op::cast) product = Expr(product.operand(0));
  return product.op() == Op::mul ? product : Expr();
}

}  // namespace

std::optional<Contraction> as_contraction(const Pattern& pattern) {
  const Expr product = summed_product(pattern);
  if (!product.defined()) return std::nullopt;
  const Operand* lhs = sole_input(pattern, product.operand(0));
  const Operand* rhs = sole_input(pattern, product.operand(1));
  if (lhs == nullptr || rhs == nullptr) return std::nullopt;

  Contraction roles{.lhs = *lhs, .rhs = *rhs, .k = pattern.reduced_axes()};
  std::optional<size_t> last;
  for (const size_t axis : pattern.spatial_axes()) {
    if (lhs->uses(axis) == rhs->uses(axis)) {
      roles.batch.push_back(axis);
      continue;
    }
    (lhs->uses(axis) ? roles.m : roles.n).push_back(axis);
    if (!last || pattern.output().strides[axis] <= pattern.output().strides[*last]) last = axis;
  }
  if (roles.m.empty() || roles.n.empty()) return std::nullopt;
  if (lhs->uses(*last)) {
    std::swap(roles.lhs, roles.rhs);
    std::swap(roles.m, roles.n);
  }
  roles.sliding = pattern.slides(*lhs) || pattern.slides(*rhs);
  return roles;
}

}  // namespace loopwright::automatic
