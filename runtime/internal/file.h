#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace loopwright {

/// The bytes of a file; "-" is standard input. Throws Error(io), or Error(limit) past `max_bytes`.
std::string read_file(const std::string& path, size_t max_bytes = size_t{1} << 40);

/// Replaces a file in one step, so that no reader sees a part of `content` and a failure leaves
/// the old file. A symbolic link is followed, and a pipe or a device is written directly. "-" is
/// standard output. Throws Error(io).
void write_file(const std::string& path, std::string_view content);

}  // namespace loopwright
