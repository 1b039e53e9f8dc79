#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <string>
#include <vector>

#include "ir/interpreter.h"
#include "ir/text.h"
#include "ir/traverse.h"
#include "ir/verify.h"

namespace loopwright {

/// The values of sizes or strides, for given sizes.
inline Tensor::Shape shape_at(const Function& function, const std::vector<Expr>& extents,
                              const Sizes& sizes) {
  Substitution values;
  for (const Var& size : function.sizes) {
    if (sizes.contains(size.name())) values.emplace_back(size, sizes.at(size.name()));
  }
  Tensor::Shape shape;
  for (const Expr& extent : extents) {
    const std::optional<int64_t> value = substitute(extent, values).as_int();
    if (!value) throw Error(ErrorCode::invalid_argument, "no value for " + to_string(extent));
    shape.push_back(*value);
  }
  return shape;
}

/// Seeded data for every parameter. A scalar that `sizes` names takes its value from there.
inline std::vector<ParamValue> seeded_arguments(const Function& function, const Sizes& sizes = {},
                                                uint64_t seed = 1) {
  std::vector<ParamValue> arguments;
  for (const Param& param : function.params) {
    const uint64_t own_seed = seed * 1000 + arguments.size();
    if (!param.buffer.defined()) {
      const DType type = param.scalar.dtype();
      arguments.emplace_back(sizes.contains(param.name())
                                 ? Scalar::from_int(type, sizes.at(param.name()))
                                 : Tensor::random(type, {}, own_seed).get(0));
      continue;
    }
    const Tensor::Shape shape = shape_at(function, param.buffer.shape(), sizes);
    const Tensor::Shape strides = shape_at(function, param.buffer.strides(), sizes);
    int64_t span = 1;
    for (size_t at = 0; at < shape.size(); ++at) {
      span += std::max<int64_t>(shape[at] - 1, 0) * strides[at];
    }
    arguments.emplace_back(
        Tensor::random(param.buffer.dtype(), {span}, own_seed).view(shape, strides));
  }
  return arguments;
}

/// The tensors that a run leaves: the tensor parameters in order, then the results.
struct Outputs {
  std::vector<std::string> names;
  std::vector<Tensor> tensors;

  const Tensor& operator[](std::string_view name) const {
    return tensors.at(std::find(names.begin(), names.end(), name) - names.begin());
  }
};

inline Outputs outputs_of(const Function& function, const std::vector<ParamValue>& arguments,
                          const std::vector<Tensor>& results) {
  Outputs outputs;
  for (size_t at = 0; at < arguments.size(); ++at) {
    if (!function.params[at].buffer.defined()) continue;
    outputs.names.push_back(function.params[at].name());
    outputs.tensors.push_back(std::get<Tensor>(arguments[at]));
  }
  for (const Buffer& result : function.results) outputs.names.push_back(result.name());
  outputs.tensors.insert(outputs.tensors.end(), results.begin(), results.end());
  return outputs;
}

/// Verifies `function`, and interprets it on seeded data.
inline Outputs run_seeded(const Function& function, const Sizes& sizes = {},
                          InterpreterOptions options = {}, uint64_t seed = 1) {
  verify(function);
  const std::vector<ParamValue> arguments = seeded_arguments(function, sizes, seed);
  options.sizes = sizes;
  return outputs_of(function, arguments, interpret(function, arguments, options));
}

/// Integers must be equal. Floats may differ by what reordering a short reduction does.
inline bool close_enough(const Scalar& expected, const Scalar& actual) {
  if (!is_float(expected.dtype())) return expected == actual;
  const double a = expected.as_float();
  const double b = actual.as_float();
  if (!std::isfinite(a)) return a == b || (std::isnan(a) && std::isnan(b));
  const int bytes = size_of(expected.dtype());
  const double tolerance = bytes == 8 ? 1e-10 : bytes == 4 ? 1e-4 : 3e-2;
  return std::abs(a - b) <= tolerance * (1 + std::abs(a));
}

inline testing::AssertionResult same_tensor(const Tensor& expected, const Tensor& actual) {
  if (expected.type_string() != actual.type_string()) {
    return testing::AssertionFailure()
           << "is " << actual.type_string() << ", not " << expected.type_string();
  }
  for (int64_t at = 0; at < expected.size(); ++at) {
    if (close_enough(expected.get(at), actual.get(at))) continue;
    return testing::AssertionFailure() << "has " << to_string(actual.get(at)) << " at position "
                                       << at << ", not " << to_string(expected.get(at));
  }
  return testing::AssertionSuccess();
}

inline testing::AssertionResult same_outputs(const Outputs& expected, const Outputs& actual) {
  if (expected.tensors.size() != actual.tensors.size()) {
    return testing::AssertionFailure() << "the numbers of tensors differ";
  }
  for (size_t at = 0; at < expected.tensors.size(); ++at) {
    const testing::AssertionResult same = same_tensor(expected.tensors[at], actual.tensors[at]);
    if (!same) return testing::AssertionFailure() << expected.names[at] << " " << same.message();
  }
  return testing::AssertionSuccess();
}

/// Whether `after` is valid and, on seeded data, leaves every tensor as `before` does. Its parallel
/// loops run backwards.
///
///     EXPECT_TRUE(same_results(program, s.function(), {{"n", 13}}));
inline testing::AssertionResult same_results(const Function& before, const Function& after,
                                             const Sizes& sizes = {},
                                             InterpreterOptions options = {}) {
  const Outputs expected = run_seeded(before, sizes, options);
  options.reverse_parallel_loops = true;
  try {
    testing::AssertionResult same = same_outputs(expected, run_seeded(after, sizes, options));
    return same ? same : same << "\n" << to_text(after);
  } catch (const Error& error) {
    return testing::AssertionFailure() << error.what() << "\n" << to_text(after);
  }
}

}  // namespace loopwright
