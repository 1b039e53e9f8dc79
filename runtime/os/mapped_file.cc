#include "runtime/os/mapped_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "runtime/error.h"

namespace loopwright {

MappedFile map_file(const std::string& path) {
  // Opening a pipe must not wait for a writer.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status = {};
  const bool is_open = descriptor >= 0 && ::fstat(descriptor, &status) == 0;
  const bool is_regular = is_open && S_ISREG(status.st_mode);
  const auto size = static_cast<size_t>(status.st_size);
  void* const pages = is_regular && size > 0
                          ? ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0)
                          : nullptr;
  const int cause = errno;
  if (descriptor >= 0) ::close(descriptor);
  if (!is_regular || pages == MAP_FAILED) {
    throw Error(ErrorCode::io,
                fmt::format("cannot read {}: {}", path,
                            is_open && !is_regular ? "it is no regular file"
                                                   : std::generic_category().message(cause)));
  }
  if (pages == nullptr) return {};
  return {{static_cast<const char*>(pages), size},
          {pages, [size](void* start) { ::munmap(start, size); }}};
}

}  // namespace loopwright
