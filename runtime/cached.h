#pragma once

#include <optional>
#include <string>
#include <string_view>

// The cache on disk that holds compiled code, for what else is slow to make. It is private to the
// user, and may drop an entry at any time.

namespace loopwright {

std::optional<std::string> find_cached(std::string_view key);
void store_cached(std::string_view key, std::string_view bytes);

}  // namespace loopwright
