#pragma once

#include <map>
#include <optional>
#include <string>

#include "ir/function.h"
#include "ir/python/python_ast.h"
#include "schedule/index_map.h"

namespace loopwright {

/// Whether a parameter of the lambda is starred, as in `lambda *outer, k: (*outer, k // 4, k % 4)`.
bool takes_any_count(const python::Node& lambda);

/// The map that a lambda spells. Other names are constants, or the function's sizes and scalar
/// parameters. A starred parameter takes what the others leave of `count` indices, and needs that.
IndexMap read_lambda(const python::Node& lambda, const Function& function,
                     const std::map<std::string, int64_t>& constants = {},
                     std::optional<size_t> count = {});

}  // namespace loopwright
