#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "expr.h"

namespace loopwright {
namespace detail {

template <class Lambda, size_t... kAt>
constexpr size_t count_indices(std::index_sequence<kAt...> /*tried*/) {
  if constexpr (sizeof...(kAt) > kMaxRank ||
                std::is_invocable_v<Lambda&, std::enable_if_t<kAt + 1 != 0, const Var&>...>) {
    return sizeof...(kAt);
  } else {
    return count_indices<Lambda>(std::make_index_sequence<sizeof...(kAt) + 1>());
  }
}

/// How many indices `Lambda` takes; over kMaxRank if it takes something else.
template <class Lambda>
inline constexpr size_t kIndexCount = count_indices<Lambda>(std::index_sequence<>());

void check_index_count(std::optional<size_t> taken, size_t given, std::string_view user);

}  // namespace detail

/// A lambda of indices that gives a `Result`. It takes either one Expr for each index, as
/// `[](Expr i, Expr j) {...}` does, or all of them, as `[](std::span<const Var> indices) {...}`.
template <class Result>
class IndexFunction {
 public:
  template <class Lambda>
  requires(detail::kIndexCount<Lambda> <= kMaxRank) IndexFunction(Lambda lambda)
      : arity_(detail::kIndexCount<Lambda>), call_([lambda](std::span<const Var> indices) mutable {
          return spread(lambda, indices, std::make_index_sequence<detail::kIndexCount<Lambda>>());
        }) {}
  template <class Lambda>
  requires(detail::kIndexCount<Lambda> > kMaxRank &&
           std::is_invocable_r_v<Result, Lambda&, std::span<const Var>>)
      IndexFunction(Lambda lambda)
      : call_(std::move(lambda)) {}

  /// Throws if it takes another number of indices; `user` is what the message blames.
  Result operator()(std::span<const Var> indices, std::string_view user) const {
    detail::check_index_count(arity_, indices.size(), user);
    return call_(indices);
  }

 private:
  template <class Lambda, size_t... kAt>
  static Result spread(Lambda& lambda, [[maybe_unused]] std::span<const Var> indices,
                       std::index_sequence<kAt...> /*positions*/) {
    return lambda(indices[kAt]...);
  }

  std::optional<size_t> arity_;
  std::function<Result(std::span<const Var>)> call_;
};

}  // namespace loopwright
