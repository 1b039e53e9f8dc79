#include "schedule/index_map.h"

#include <fmt/core.h>

#include "ir/traverse.h"

namespace loopwright {

std::vector<Var> IndexMap::make_inputs(size_t count) {
  std::vector<Var> inputs;
  for (size_t at = 0; at < count; ++at) inputs.emplace_back(fmt::format("i{}", at));
  return inputs;
}

std::vector<Expr> IndexMap::apply(std::span<const Expr> indices) const {
  if (inputs_.empty()) return outputs_;
  if (indices.size() != inputs_.size()) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("the index map takes {} indices, and there are {}", inputs_.size(),
                            indices.size()));
  }
  Substitution values;
  for (size_t at = 0; at < inputs_.size(); ++at) values.emplace_back(inputs_[at], indices[at]);
  std::vector<Expr> result;
  for (const Expr& output : outputs_) result.push_back(substitute(output, values));
  return result;
}

}  // namespace loopwright
