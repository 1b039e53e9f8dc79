#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "../runtime/tensor.h"
#include "function.h"

namespace loopwright {

/// The value of one parameter.
using ParamValue = std::variant<Tensor, Scalar>;

/// A value for each parameter, borrowed from a vector, an array, or a list such as `{a, b, 3}`. It
/// must not be kept after the call that takes it.
class ParamValues : public std::span<const ParamValue> {
 public:
  using std::span<const ParamValue>::span;
  ParamValues(std::initializer_list<ParamValue> values)
      : std::span<const ParamValue>(values.begin(), values.size()) {}
  ParamValues() = default;
};

/// One call of a user's function. Pointers are real addresses, and a string is a C string.
struct ExternCall {
  std::string_view name;
  std::span<const Scalar> arguments;
  DType result;
};

struct InterpreterOptions {
  /// A size that is left out is taken from the arguments.
  Sizes sizes = {};
  /// Makes each extern call, and returns its value, or anything if it has none.
  std::function<Scalar(const ExternCall&)> call_extern = {};
  /// Runs parallel loops backwards, so that a result that depends on their order shows.
  bool reverse_parallel_loops = false;
};

/// Runs `function` in order on one thread, and returns its results. This defines what a program
/// means. `arguments` has one value for each parameter, and its tensors are on the CPU.
///
/// Throws `invalid_argument` if they do not fit the signature or the facts; `fault` on an access
/// out of bounds or after a Free, a read of an unwritten element, or a binding outside its domain;
/// and `unsupported` on an intrinsic that threads run together. Merely copying an unwritten element
/// to a temporary is no fault: the copy is unwritten too.
std::vector<Tensor> interpret(const Function& function, ParamValues arguments,
                              const InterpreterOptions& options = {});

}  // namespace loopwright
