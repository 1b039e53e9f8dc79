#pragma once

#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "../ir/index_function.h"
#include "../ir/operators.h"

namespace loopwright {

/// A function from indices to expressions, which may also use the sizes of the program:
///
///     IndexMap panels = [](Expr k, Expr j) { return std::vector<Expr>{j / 16, k, j % 16}; };
class IndexMap {
 public:
  IndexMap(std::vector<Var> inputs, std::vector<Expr> outputs)
      : inputs_(std::move(inputs)), outputs_(std::move(outputs)) {}

  /// From a lambda that returns one expression, or a vector or an array of them.
  template <class F>
  requires(!std::is_same_v<F, IndexMap> && detail::kIndexCount<const F> > 0 &&
           detail::kIndexCount<const F> <= kMaxRank) IndexMap(const F& map)
      : inputs_(make_inputs(detail::kIndexCount<const F>)) {
    const auto result = [&]<size_t... I>(std::index_sequence<I...>) {
      return map(static_cast<const Expr&>(inputs_[I])...);
    }
    (std::make_index_sequence<detail::kIndexCount<const F>>());
    if constexpr (std::is_convertible_v<decltype(result), Expr>) {
      outputs_.emplace_back(result);
    } else {
      outputs_.assign(result.begin(), result.end());
    }
  }

  const std::vector<Var>& inputs() const { return inputs_; }
  const std::vector<Expr>& outputs() const { return outputs_; }

  /// The outputs at `indices`. A map with no inputs is a constant, and takes any number of indices;
  /// any other throws unless there is one for each input.
  std::vector<Expr> apply(std::span<const Expr> indices) const;

 private:
  static std::vector<Var> make_inputs(size_t count);

  std::vector<Var> inputs_;
  std::vector<Expr> outputs_;
};

}  // namespace loopwright
