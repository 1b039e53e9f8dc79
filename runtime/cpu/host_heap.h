#pragma once

#include <cstdint>
#include <mutex>

namespace loopwright {

/// A set of allocations of a HostHeap, linked through their headers. It destroys those it still
/// has.
class HostBlocks {
 public:
  HostBlocks() = default;
  HostBlocks(const HostBlocks&) = delete;
  HostBlocks& operator=(const HostBlocks&) = delete;
  ~HostBlocks() { clear(); }

  void add(void* pointer);
  void remove(void* pointer);
  /// Null if there is none of exactly that size.
  void* find(int64_t bytes) const;
  void clear();
  int64_t total_bytes() const { return total_bytes_; }

 private:
  void* first_ = nullptr;
  int64_t total_bytes_ = 0;
};

/// The temporaries of one kernel, aligned to 64 bytes. Any thread may use it.
///
/// Fresh pages cost more than many kernels do, so freed memory is kept for a request of the same
/// size. Any other request first gives all of it back, so keeping it never raises the peak.
class HostHeap {
 public:
  static constexpr int64_t kMaxKeptBytes = int64_t{64} << 20;

  /// Null if there is not enough memory.
  void* allocate(int64_t bytes);
  void recycle(void* pointer);
  /// Gives the memory back to the system. The heap need not exist any more.
  static void destroy(void* pointer);

 private:
  /// Nothing waits for it: in a forked child, the thread that holds it may not exist.
  std::mutex mutex_;
  HostBlocks kept_;
};

}  // namespace loopwright
