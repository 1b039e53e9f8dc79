#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ir/stmt.h"

// What the writers and the readers of text and JSON must agree on.

namespace loopwright {

/// The inverse of to_string(Type).
std::optional<Type> parse_type(std::string_view name);

/// The shortest decimal that reads back, through a double, as the same bits. Otherwise "inf",
/// "-inf", "nan", or "nan:0x..." with the bits of the double.
std::string float_to_text(const Scalar& value);
std::optional<double> float_from_text(std::string_view text);

/// The number that a literal of `type` holds, if it fits.
std::optional<Scalar> integer_literal(DType type, bool negative, uint64_t magnitude);

/// An operator's spellings in text.
struct OpSpelling {
  Op op;
  std::string_view symbol;  ///< Empty if it is only a function.
  /// The name after "T.". It builds exactly that node, where the symbol would fold two literals.
  std::string_view function;
};
OpSpelling spelling_of(Op op);
std::optional<Op> op_of_symbol(std::string_view symbol, int arity);
/// Knows TVM's other names for an operator too.
std::optional<Op> op_of_function(std::string_view name);

/// Whether the operator takes indices to an index or a bool.
bool applies_to_indices(Op op);

/// The range from `start` up to `stop`, with the terms that they share cancelled in its extent.
Range range_between(const Expr& start, const Expr& stop);
/// The inverse: what range_between() takes to give exactly `range`.
Expr stop_of(const Range& range);

std::string_view to_string(LoopKind kind);
std::string_view to_string(IterKind kind);
std::string_view to_string(Storage storage);
std::string_view to_string(StoreMode mode);

/// The enumerator up to `last` that to_string() gives that name.
template <class Enum>
std::optional<Enum> parse_enum(std::string_view name, Enum last) {
  for (int at = 0; at <= static_cast<int>(last); ++at) {
    if (to_string(static_cast<Enum>(at)) == name) return static_cast<Enum>(at);
  }
  return std::nullopt;
}

}  // namespace loopwright
