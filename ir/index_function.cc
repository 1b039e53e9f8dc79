#include "ir/index_function.h"

#include <fmt/core.h>

namespace loopwright::detail {

void check_index_count(std::optional<size_t> taken, size_t given, std::string_view user) {
  if (!taken || *taken == given) return;
  throw Error(
      ErrorCode::invalid_argument,
      fmt::format("{} has {} dimensions, but its lambda takes {} indices", user, given, *taken));
}

}  // namespace loopwright::detail
