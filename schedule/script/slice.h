#pragma once

#include <algorithm>
#include <vector>

#include "ir/python/python_ast.h"
#include "runtime/callback.h"

namespace loopwright {

/// The items that a slice takes, by Python's rules. `integer` evaluates its parts.
template <class Item>
std::vector<Item> sliced(const std::vector<Item>& items, const python::Node& slice,
                         Callback<int64_t(const python::Node&)> integer) {
  using Kind = python::Node::Kind;
  const auto size = static_cast<int64_t>(items.size());
  const auto given = [&](size_t part) {
    return !slice.children[part].is(Kind::omitted) && !slice.children[part].is(Kind::none);
  };
  const int64_t step = given(2) ? std::clamp(integer(slice.children[2]), -size - 1, size + 1) : 1;
  if (step == 0) throw python::error_at(slice, "the step of a slice cannot be 0");
  const int64_t low = step > 0 ? 0 : -1;
  const int64_t high = low + size;
  const auto end = [&](size_t part, int64_t fallback) {
    if (!given(part)) return fallback;
    const int64_t index = integer(slice.children[part]);
    return std::clamp(index < 0 ? index + size : index, low, high);
  };
  const int64_t start = end(0, step > 0 ? low : high);
  const int64_t stop = end(1, step > 0 ? high : low);
  std::vector<Item> result;
  for (int64_t at = start; step > 0 ? at < stop : at > stop; at += step) {
    result.push_back(items[at]);
  }
  return result;
}

}  // namespace loopwright
