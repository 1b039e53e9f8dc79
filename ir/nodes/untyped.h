#pragma once

#include "ir/expr.h"
#include "runtime/callback.h"

// Arithmetic on float literals and integers alone, as `i * 0.1`, has no type of its own. It is
// built in float32 with its literals unrounded, and built again in the type that it is then needed
// in.

namespace loopwright {

bool is_untyped_float(const Expr& expr);

/// An untyped float as `type`. It is computed in float64 for a type of 64 bits, and else in
/// float32.
Expr untyped_as(DType type, const Expr& expr);

/// `expr` with a type of its own, for a place that needs none in particular.
Expr settled(const Expr& expr);

/// An untyped float with the integers and conditions that it reads replaced. `evaluated` is the
/// condition under which it evaluates one.
Expr map_typed_parts(const Expr& expr,
                     Callback<Expr(const Expr& part, const Expr& evaluated)> replace);

/// Whether an integer operand that wraps leaves the bits of the result as they would be.
bool is_modular(Op op);

/// Throws if `expr` is, or selects, a literal that `type` cannot hold. A float may round it.
void check_literals_fit(DType type, const Expr& expr);
[[noreturn]] void fail_to_fit(const std::string& literal, DType type);

}  // namespace loopwright
