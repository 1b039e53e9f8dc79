#include "runtime/cache/kernel_cache.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "runtime/error.h"
#include "runtime/os/file.h"

namespace loopwright {
namespace {

namespace fs = std::filesystem;

/// One store in this many looks at the size of the whole cache.
constexpr uint64_t kTrimPeriod = 128;

std::string trailer(std::string_view key, std::string_view payload) {
  return fmt::format("{}{:016x}", key, checksum(payload));
}

std::string default_parent() {
  for (const auto& [variable, suffix] : {std::pair{"LOOPWRIGHT_CACHE_DIR", ""},
                                         {"XDG_CACHE_HOME", "/loopwright"},
                                         {"HOME", "/.cache/loopwright"}}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return std::string(value) + suffix;
  }
  return "";
}

/// Entries are run as code, so nobody else may be able to write them, or to swap their folder.
bool is_private(const std::string& parent, const std::string& folder) {
  struct stat outer {};
  struct stat inner {};
  if (::stat(parent.c_str(), &outer) != 0 || ::lstat(folder.c_str(), &inner) != 0) return false;
  const bool swappable = ((outer.st_mode & S_IWOTH) != 0 && (outer.st_mode & S_ISVTX) == 0) ||
                         (outer.st_uid != ::geteuid() && outer.st_uid != 0);
  return !swappable && S_ISDIR(inner.st_mode) && inner.st_uid == ::geteuid() &&
         (inner.st_mode & 077) == 0;
}

}  // namespace

uint64_t checksum(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash;
}

KernelCache::KernelCache() : KernelCache(default_parent()) {}

KernelCache::KernelCache(const std::string& parent, uint64_t capacity) : capacity_(capacity) {
  if (parent.empty()) return;
  std::error_code error;
  if (fs::create_directories(parent, error)) fs::permissions(parent, fs::perms::owner_all, error);
  const std::string folder = fs::absolute(parent, error) / "kernels";
  ::mkdir(folder.c_str(), 0700);
  if (is_private(parent, folder)) folder_ = folder;
}

std::string KernelCache::path_of(std::string_view key) const {
  return fmt::format("{}/{:016x}.kernel", folder_, checksum(key));
}

std::optional<std::string> KernelCache::find(std::string_view key) const {
  const std::string path = path_of(key);
  // Touching the entry tells whether it exists, and marks it as used.
  if (folder_.empty() || ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0) != 0) return std::nullopt;
  try {
    // Whoever can write a folder above could have swapped ours since it was checked.
    std::string entry = read_own_file(path, capacity_);
    if (entry.size() < key.size() + 16) return std::nullopt;
    const size_t size = entry.size() - key.size() - 16;
    if (!entry.ends_with(trailer(key, {entry.data(), size}))) return std::nullopt;
    entry.resize(size);
    return entry;
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool KernelCache::store(std::string_view key, std::string_view payload) const {
  if (folder_.empty()) return false;
  if (checksum(key) % kTrimPeriod == 0) trim();
  try {
    write_file(path_of(key), std::string(payload) + trailer(key, payload));
    return true;
  } catch (const Error&) {
    return false;
  }
}

void KernelCache::trim() const {
  std::error_code error;
  std::vector<std::pair<fs::file_time_type, fs::path>> entries;
  for (fs::directory_iterator it(folder_, error), end; it != end; it.increment(error)) {
    if (it->path().extension() == ".kernel")
      entries.emplace_back(it->last_write_time(error), it->path());
  }
  std::sort(entries.rbegin(), entries.rend());
  uint64_t total = 0;
  for (const auto& [time, path] : entries) {
    const uint64_t size = fs::file_size(path, error);
    if (!error) total += size;
    if (total > capacity_) fs::remove(path, error);
  }
}

}  // namespace loopwright
