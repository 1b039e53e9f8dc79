#pragma once

#include <optional>
#include <string>

namespace loopwright {

/// How many cores' worth of time the process's control groups allow, rounded up, if they set a
/// limit. `root` is the folder that holds proc/ and sys/.
std::optional<int> cpu_quota(const std::string& root);

}  // namespace loopwright
