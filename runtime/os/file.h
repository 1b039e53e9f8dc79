#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace loopwright {

/// The bytes of a file; "-" is standard input. Throws Error(io), or Error(limit) past `max_bytes`.
std::string read_file(const std::string& path, size_t max_bytes = size_t{1} << 40);
/// The same for a format that has no limit on its size. If the file does not start with
/// `signature`, only its start is returned, so that a wrong one is not read to its end, which may
/// never come.
std::string read_if_starts_with(const std::string& path, std::string_view signature);
/// The same, but throws Error(io) unless the file that was opened belongs to this user.
std::string read_own_file(const std::string& path, size_t max_bytes);

/// Replaces a file in one step, so that no reader sees a part of `content` and a failure leaves
/// the old file. A symbolic link is followed, and a pipe or a device is written directly. "-" is
/// standard output. Throws Error(io).
void write_file(const std::string& path, std::string_view content);

/// Removes the temporary file of a write_file() that is under way. A signal handler may call it.
void remove_unfinished_file();

/// Whether two paths lead to one regular file, or would once it is written.
bool is_same_file(const std::string& a, const std::string& b);

}  // namespace loopwright
