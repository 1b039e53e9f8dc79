#pragma once

#include <fmt/core.h>

#include "schedule/primitive.h"

// primitive.h, with errors that format their text.

namespace loopwright {

template <class First, class... Rest>
Error refusal(fmt::format_string<First, Rest...> text, First&& first, Rest&&... rest) {
  return refusal(fmt::format(text, std::forward<First>(first), std::forward<Rest>(rest)...));
}

template <class First, class... Rest>
Error bad_argument(fmt::format_string<First, Rest...> text, First&& first, Rest&&... rest) {
  return bad_argument(fmt::format(text, std::forward<First>(first), std::forward<Rest>(rest)...));
}

}  // namespace loopwright
