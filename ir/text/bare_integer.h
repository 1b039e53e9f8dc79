#pragma once

#include <absl/numeric/int128.h>

#include <optional>
#include <span>

#include "ir/expr.h"

namespace loopwright {

/// An integer that text writes with no type. Python computes with these exactly, so one may pass 64
/// bits on the way to a result that fits, as in `(1 << 64) - 1`.
using BareInteger = absl::int128;

/// What Python gives for `op` on one or two integers. None for an operator whose result is no
/// integer, a zero divisor, or a power that only a float can hold. Throws on a negative shift count
/// and on any other result past 126 bits.
std::optional<BareInteger> apply_bare(Op op, std::span<const BareInteger> operands);

/// The first of an index, a uint64 and an untyped float that holds `number`.
Expr bare_constant(BareInteger number);

}  // namespace loopwright
