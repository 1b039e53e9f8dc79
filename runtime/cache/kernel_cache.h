#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace loopwright {

/// FNV-1a, which is the same in every process.
uint64_t checksum(std::string_view bytes);

/// Compiled code on disk, shared by the processes of one user.
///
/// An entry is the payload, then its whole key, then a checksum, so a truncated or damaged entry
/// and a collision of file names are misses. It appears by a rename, so there are no locks. The
/// cache never fails: if its folder cannot be made, or is not private, it holds nothing.
class KernelCache {
 public:
  static constexpr uint64_t kDefaultCapacity = uint64_t{512} << 20;

  /// In $LOOPWRIGHT_CACHE_DIR, else $XDG_CACHE_HOME/loopwright, else ~/.cache/loopwright.
  KernelCache();
  explicit KernelCache(const std::string& parent, uint64_t capacity = kDefaultCapacity);

  std::optional<std::string> find(std::string_view key) const;
  /// False if the entry could not be written.
  bool store(std::string_view key, std::string_view payload) const;
  /// Empty if there is no cache.
  const std::string& folder() const { return folder_; }
  std::string path_of(std::string_view key) const;
  /// Deletes the entries that were used least recently until the rest fit the capacity.
  void trim() const;

 private:
  std::string folder_;
  uint64_t capacity_;
};

}  // namespace loopwright
