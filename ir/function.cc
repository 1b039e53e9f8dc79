#include "ir/function.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "ir/text.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

/// Takes the sizes that get a value out of the signature.
Substitution remove_sizes(Function& function, const Sizes& sizes) {
  Substitution values;
  for (const auto& size : sizes) {
    const auto found = std::find_if(function.sizes.begin(), function.sizes.end(),
                                    [&](const Var& var) { return var.name() == size.first; });
    if (found == function.sizes.end()) {
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("{} has no size named \"{}\"", function.name, size.first));
    }
    if (size.second < 0) {
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("size {} is {}, but a size is at least 0", size.first, size.second));
    }
    values.emplace_back(*found, size.second);
    std::erase_if(function.params,
                  [&](const Param& param) { return param.scalar.same_as(*found); });
    function.sizes.erase(found);
  }
  return values;
}

std::vector<Expr> remaining_facts(const Function& function, const Substitution& values) {
  std::vector<Expr> facts;
  for (const Expr& fact : function.facts) {
    Expr fixed = substitute(fact, values);
    if (fixed.is_constant(0)) {
      std::string given;
      for (const auto& [var, value] : values) {
        if (!uses(fact, var)) continue;
        given += fmt::format("{}{} = {}", given.empty() ? "" : ", ", var.name(), *value.as_int());
      }
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("{} assumes {}, but {}", function.name, to_string(fact), given));
    }
    if (!fixed.is_constant(1)) facts.push_back(std::move(fixed));
  }
  return facts;
}

/// A buffer of the body may be declared under a condition that these sizes make false, so a
/// negative extent only makes it empty.
Buffer specialize(const Buffer& buffer, const Substitution& values, bool is_of_body) {
  BufferInfo info = buffer.info();
  for (Expr& extent : info.shape) {
    extent = substitute(extent, values);
    if (is_of_body && extent.as_int().value_or(0) < 0) extent = 0;
  }
  for (Expr& stride : info.strides) stride = substitute(stride, values);
  return Buffer(std::move(info));
}

}  // namespace

Function Function::with_body(Body body) const {
  const Block& old = *root.as<Block>();
  Function result = *this;
  result.root = root.with(Block{
      .name = old.name, .body = std::move(body), .annotations = old.annotations, .id = old.id});
  return result;
}

const Var& Function::size(std::string_view size_name) const {
  for (const Var& candidate : sizes) {
    if (candidate.name() == size_name) return candidate;
  }
  throw Error(ErrorCode::invalid_argument, fmt::format("{} has no size {}", name, size_name));
}

const Buffer& Function::buffer(std::string_view buffer_name) const {
  for (const Param& param : params) {
    if (param.buffer.defined() && param.name() == buffer_name) return param.buffer;
  }
  throw Error(ErrorCode::invalid_argument,
              fmt::format("{} has no tensor parameter {}", name, buffer_name));
}

bool Function::is_param(const Buffer& buffer) const {
  return std::any_of(params.begin(), params.end(),
                     [&](const Param& param) { return param.buffer == buffer; });
}

const Constant* Function::find_constant(const Buffer& buffer) const {
  const auto found = std::ranges::find(constants, buffer, &Constant::buffer);
  return found == constants.end() ? nullptr : &*found;
}

bool Function::is_given(const Buffer& buffer) const {
  return is_param(buffer) || find_constant(buffer) != nullptr;
}

Function specialize(const Function& function, const Sizes& sizes) {
  if (sizes.empty()) return function;
  Function result = function;
  if (function.unscheduled)
    result.unscheduled = std::make_shared<const Function>(specialize(*function.unscheduled, sizes));
  const Substitution values = remove_sizes(result, sizes);
  result.facts = remaining_facts(function, values);

  std::unordered_map<Buffer, Buffer> fixed;
  for (const Constant& constant : function.constants) fixed[constant.buffer()] = constant.buffer();
  const auto fix = [&](const Buffer& buffer) {
    Buffer& slot = fixed[buffer];
    if (!slot.defined()) {
      const bool is_result = std::ranges::count(function.results, buffer) != 0;
      slot = specialize(buffer, values, !is_result && !function.is_param(buffer));
    }
    return slot;
  };
  for (Param& param : result.params) {
    if (param.buffer.defined()) param.buffer = fix(param.buffer);
  }
  for (Buffer& buffer : result.results) buffer = fix(buffer);
  result.root = map_buffers(substitute(function.root, values), fix);
  return result;
}

}  // namespace loopwright
