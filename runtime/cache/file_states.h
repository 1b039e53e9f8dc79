#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <string_view>

// What a compilation found in the file system, kept beside its result so that a later one can tell,
// with no compiler, whether it would find the same.

namespace loopwright {

/// Changes whenever the file at `path` does, but for two writes in one tick of the clock. Empty if
/// there is none.
std::string file_stamp(const std::string& path);

/// A record of the `headers` that a compilation of `source` read, and of every place in `folders`
/// where a new file would be read in place of one. None if that does not determine the result, or
/// if a header has changed since the compilation `began`.
std::optional<std::string> record_headers(std::string_view source,
                                          std::span<const std::string> headers,
                                          std::span<const std::string> folders,
                                          std::chrono::system_clock::time_point began);

/// What follows the record that `entry` starts with, if the files are still as it says.
std::optional<std::string_view> after_valid_record(std::string_view entry);

}  // namespace loopwright
