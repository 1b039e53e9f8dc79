#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace loopwright {

/// The bytes of a file, which stay mapped while a copy of `owner` lives.
struct MappedFile {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

/// Maps a regular file for reading. Throws Error(io).
MappedFile map_file(const std::string& path);

}  // namespace loopwright
