#pragma once

#include "schedule/primitive.h"

// Fitting values to a primitive's declaration.

namespace loopwright {

/// The arguments of a call as it was written.
struct Arguments {
  Value::List positional;
  std::vector<std::pair<std::string, Value>> named;
};

/// One value for each parameter, by Python's rules. Throws if the arguments do not fit.
Value::List bind_arguments(const Primitive& primitive, Arguments arguments);

bool is_of_kind(const Value& value, ValueKind kind);
/// Throws unless the argument for the parameter `name` is of that kind.
void require_kind(std::string_view name, const Value& value, ValueKind kind);
/// The same for all that bind_arguments() gave.
void require_declared_kinds(const Primitive& primitive, const Value::List& arguments);

}  // namespace loopwright
