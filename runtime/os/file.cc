#include "runtime/os/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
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

/// The temporary file of a write that is under way, for a signal handler.
std::atomic<const char*> unfinished_file = nullptr;

/// A name beside the target for its new content, which is removed unless it is renamed.
class Sibling {
 public:
  /// `create` makes a file of a name, or fails with EEXIST.
  template <class Create>
  Sibling(const fs::path& target, const Create& create) {
    for (int attempt = 0; !made_ && (attempt == 0 || errno == EEXIST); ++attempt) {
      withdraw();
      name_ = target.parent_path() / fmt::format(".loopwright-{}-{}.tmp", ::getpid(), attempt);
      const char* none = nullptr;
      unfinished_file.compare_exchange_strong(none, name_.c_str());
      made_ = create(name_.c_str());
    }
  }
  Sibling(const Sibling&) = delete;
  Sibling& operator=(const Sibling&) = delete;
  ~Sibling() {
    const int cause = errno;
    if (made_) ::unlink(name_.c_str());
    withdraw();
    errno = cause;
  }

  bool replace(const fs::path& target) {
    if (!made_ || ::rename(name_.c_str(), target.c_str()) != 0) return false;
    made_ = false;
    return true;
  }

 private:
  void withdraw() {
    const char* own = name_.c_str();
    unfinished_file.compare_exchange_strong(own, nullptr);
  }

  std::string name_;
  bool made_ = false;
};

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
  const auto fill = [&](const Descriptor& file) {
    if (exists && file.get() >= 0) ::fchmod(file.get(), old.st_mode & 0777);
    return file.get() >= 0 && write_all(file.get(), content);
  };
  // A file with no name goes when the process does, however that ends.
  const fs::path folder = target.has_parent_path() ? target.parent_path() : ".";
  if (const Descriptor file(::open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666));
      file.get() >= 0) {
    if (!fill(file)) fail("write", path);
    const std::string open_file = fmt::format("/proc/self/fd/{}", file.get());
    const auto link = [&](const char* name) {
      return ::linkat(AT_FDCWD, open_file.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    };
    if (Sibling(target, link).replace(target)) return;
  }
  // Not every file system has those. Unlike mkstemp, this lets the umask set the permissions.
  const auto create = [&](const char* name) {
    const Descriptor file(::open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (fill(file)) return true;
    const int cause = errno;
    if (file.get() >= 0) ::unlink(name);
    errno = cause;
    return false;
  };
  if (!Sibling(target, create).replace(target)) fail("write", path);
}

void remove_unfinished_file() {
  if (const char* name = unfinished_file.load()) ::unlink(name);
}

bool is_same_file(const std::string& a, const std::string& b) {
  std::error_code error;
  if (fs::exists(a, error) || fs::exists(b, error))
    return fs::is_regular_file(a, error) && fs::equivalent(a, b, error);
  const auto resolved = [&](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(follow_links(path), error), error);
  };
  const fs::path first = resolved(a);
  return !first.empty() && first == resolved(b);
}

}  // namespace loopwright
