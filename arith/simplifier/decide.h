#pragma once

// Quick questions for the simplifier: intervals first, then a short search where that could know
// more. "No" always means "not proved".

#include <optional>

#include "arith/terms/knowledge.h"

namespace loopwright::arith {

bool surely(Knowledge& knowledge, Condition condition);
std::optional<bool> decide(Knowledge& knowledge, Condition condition);
/// value // divisor, if that is one number. The divisor is positive.
std::optional<int64_t> fixed_quotient(Knowledge& knowledge, const Linear& value, int64_t divisor);

/// Whether the ends of the interval of `value` are reached, if the facts can hold at all.
bool has_exact_range(Knowledge& knowledge, const Linear& value);
/// Whether a condition that intervals do not prove is false somewhere, if the facts can hold.
bool intervals_suffice(Knowledge& knowledge, Condition condition);

}  // namespace loopwright::arith
