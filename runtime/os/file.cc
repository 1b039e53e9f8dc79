#include "runtime/os/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "runtime/error.h"

namespace loopwright {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(std::string_view action, const std::string& path) {
  throw Error(ErrorCode::io, fmt::format("cannot {} {}: {}", action, path,
                                         std::generic_category().message(errno)));
}

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }
  int get() const { return number_; }

 private:
  int number_;
};

bool write_all(int descriptor, std::string_view content) {
  while (!content.empty()) {
    const ssize_t count = ::write(descriptor, content.data(), content.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) content.remove_prefix(count);
  }
  return true;
}

/// The file that `path` leads to, which need not exist yet.
fs::path follow_links(fs::path path) {
  constexpr int kMaxLinks = 40;
  std::error_code error;
  for (int i = 0; i < kMaxLinks && fs::is_symlink(path, error); ++i) {
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  return path;
}

/// Creates a new file beside `target`. Unlike mkstemp, this lets the umask set its permissions.
int create_sibling(const fs::path& target, std::string& name) {
  for (int attempt = 0;; ++attempt) {
    name = target.parent_path() / fmt::format(".loopwright-{}-{}.tmp", ::getpid(), attempt);
    const int descriptor = ::open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor >= 0 || errno != EEXIST) return descriptor;
  }
}

struct Demands {
  size_t max_bytes = SIZE_MAX;
  std::string_view signature;
  bool own = false;
};

std::string read(const std::string& path, const Demands& demands) {
  const Descriptor file(path == "-" ? ::dup(STDIN_FILENO)
                                    : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (file.get() < 0 || ::fstat(file.get(), &status) != 0) fail("read", path);
  if (demands.own && status.st_uid != ::geteuid()) {
    throw Error(ErrorCode::io, path + " belongs to another user");
  }
  const auto check_size = [&](size_t size) {
    if (size <= demands.max_bytes) return;
    throw Error(ErrorCode::limit,
                fmt::format("{} is larger than the limit of {} bytes", path, demands.max_bytes));
  };
  std::string content;
  check_size(status.st_size);
  char chunk[1 << 14];
  while (const ssize_t count = ::read(file.get(), chunk, sizeof chunk)) {
    if (count < 0 && errno != EINTR) fail("read", path);
    if (count > 0) content.append(chunk, count);
    check_size(content.size());
    if (!content.starts_with(demands.signature.substr(0, content.size()))) break;
    content.reserve(status.st_size);
  }
  return content;
}

}  // namespace

std::string read_file(const std::string& path, size_t max_bytes) {
  return read(path, {.max_bytes = max_bytes});
}

std::string read_if_starts_with(const std::string& path, std::string_view signature) {
  return read(path, {.signature = signature});
}

std::string read_own_file(const std::string& path, size_t max_bytes) {
  return read(path, {.max_bytes = max_bytes, .own = true});
}

void write_file(const std::string& path, std::string_view content) {
  struct stat old {};
  const bool exists = ::stat(path.c_str(), &old) == 0;
  if (path == "-" || (exists && !S_ISREG(old.st_mode))) {
    std::fflush(stdout);
    const Descriptor file(path == "-" ? ::dup(STDOUT_FILENO)
                                      : ::open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (file.get() < 0 || !write_all(file.get(), content)) fail("write", path);
    return;
  }
  // A rename would replace a read-only file too.
  if (exists && ::access(path.c_str(), W_OK) != 0) fail("write", path);
  const fs::path target = follow_links(path);
  std::string temporary;
  const Descriptor file(create_sibling(target, temporary));
  if (file.get() < 0) fail("write", path);
  if (exists) ::fchmod(file.get(), old.st_mode & 0777);
  if (write_all(file.get(), content) && ::rename(temporary.c_str(), target.c_str()) == 0) return;
  const int cause = errno;
  ::unlink(temporary.c_str());
  errno = cause;
  fail("write", path);
}

}  // namespace loopwright
