#pragma once

#include <array>
#include <optional>

#include "auto/analysis/parts.h"

namespace loopwright::automatic {

/// The update `out = out + term`, whose term is a product or a conversion of one.
struct SummedProduct {
  Expr term;
  std::array<Part, 2> factors = {};
};

std::optional<SummedProduct> summed_product(const Pattern& pattern);

/// The roles of the axes, if the reduction is a sum of products of two operands that are reused.
std::optional<Contraction> as_contraction(const Pattern& pattern);

/// The largest parts of any reduction's update that vary along it, and serve several results.
std::vector<Part> reused_operands(const Pattern& pattern);
/// The roles of the axes, if each of the two parts is reused along an axis of the other.
std::optional<Contraction> roles_between(const Pattern& pattern, const Part& a, const Part& b);

}  // namespace loopwright::automatic
