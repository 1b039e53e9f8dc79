#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "schedule/script/value.h"

namespace loopwright {

class Call;

struct Parameter {
  /// A name that starts with `*` takes all the positional arguments, as a list.
  Parameter(const char* spelling)
      : name(spelling[0] == '*' ? spelling + 1 : spelling), variadic(spelling[0] == '*') {}
  Parameter(const char* spelling, Value value) : name(spelling), fallback(std::move(value)) {}

  std::string_view name;
  bool variadic = false;
  std::optional<Value> fallback;
};

/// A row of the table, which is all that C++, schedule files and traces know of a primitive.
struct Primitive {
  enum class Returns : uint8_t { nothing, one, list };

  std::string_view name;
  void (*run)(Call&);
  Returns returns;
  std::vector<Parameter> parameters;
};

std::span<const Primitive> all_primitives();
/// Throws if there is none of that name.
const Primitive& find_primitive(std::string_view name);

/// One value for each parameter, by Python's rules. Throws if the arguments do not fit.
Value::List bind_arguments(const Primitive& primitive, Arguments arguments);

}  // namespace loopwright
