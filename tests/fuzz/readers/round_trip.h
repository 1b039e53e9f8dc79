#pragma once

#include "ir/equal.h"
#include "ir/json.h"
#include "ir/text.h"
#include "target.h"

namespace loopwright {

inline void require_equal(const Function& a, const Function& b) {
  if (const std::optional<Difference> difference = find_difference(a, b)) {
    require(false, to_string(*difference));
  }
}

/// Whatever was read must print, in both formats, as something that reads back equal.
inline void require_round_trips(const Module& module) {
  for (const Function& function : module.functions) {
    require_equal(function, parse_function(to_text(function)));
    require_equal(function, function_from_json(to_json(function)));
  }
}

}  // namespace loopwright
