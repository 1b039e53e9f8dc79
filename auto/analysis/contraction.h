#pragma once

#include <optional>

#include "auto/analysis/pattern.h"

namespace loopwright::automatic {

/// The roles of the axes, if the reduction is a sum of products of two operands that are reused.
std::optional<Contraction> as_contraction(const Pattern& pattern);

}  // namespace loopwright::automatic
