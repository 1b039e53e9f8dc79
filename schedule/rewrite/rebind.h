#pragma once

#include <vector>

#include "arith/analyzer.h"
#include "schedule/script/call.h"

// What the primitives that replace loops by other loops share.

namespace loopwright {

/// Whether `expr` has a `//` or a `%`.
bool has_division(const Expr& expr);

/// `body` run only where `guard` holds. The guard goes into the predicates of its blocks where it
/// can, which keeps the loops perfectly nested.
Body guarded(const Body& body, const Expr& guard);

/// `stmt` with the bindings and predicates of its outermost blocks simplified. The analyzer knows
/// what holds where it starts.
Stmt simplify_bindings(Analyzer& analyzer, const Stmt& stmt);

/// Refuses a loop whose binding or annotations could not be given to the loops that replace it.
void check_plain_loop(const For& loop);

/// The argument "factors". One that is None, or a sample of -1, is missing. The others are positive
/// and their product does not overflow.
std::vector<std::optional<int64_t>> read_factors(const Call& call);

}  // namespace loopwright
