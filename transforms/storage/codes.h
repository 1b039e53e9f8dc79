#pragma once

#include "ir/expr.h"
#include "runtime/callback.h"

// Conversions of the storage types, as ordinary arithmetic that follows from their rows in kDTypes.
// A *code* holds the bits of one value, with zeros above them, in a uint8 or an int32. Each
// function takes scalars or vectors, and evaluates its operand once.

namespace loopwright::storage {

/// The value of `code`, as operand_type_of(type). It is exact.
Expr decode(DType type, const Expr& code);

/// The code of cast(type, value), where `value` is of no storage type.
Expr encode(DType type, const Expr& value);

/// What `use` makes of a name for `value`, which it may use any number of times.
Expr with_name(const Expr& value, Callback<Expr(const Expr&)> use);

}  // namespace loopwright::storage
