#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace loopwright {

/// The temporaries of one call at a time, aligned to 64 bytes.
///
/// Fresh pages cost more than many kernels do. So each request gets the lowest free offset of one
/// block, which is kept. What lies past its end comes from malloc, and the block has grown to hold
/// it by the next call.
class HostArena {
 public:
  static constexpr int64_t kMaxBytes = int64_t{64} << 20;

  /// Null if there is not enough memory. `site` stands for the request in every call.
  void* allocate(int64_t bytes, const void* site);
  void free(void* pointer);
  /// Lets an allocation outlive the call. Its site then stays out of the block.
  std::shared_ptr<const void> release(void* pointer);
  /// Frees what is left, and makes ready for the next call.
  void finish();

 private:
  struct Free {
    void operator()(char* memory) const;
  };
  using Memory = std::unique_ptr<char, Free>;
  struct Allocation {
    int64_t offset = 0;
    int64_t end = 0;  ///< It takes no place if this is the offset.
    void* pointer = nullptr;
    const void* site = nullptr;
    Memory own = {};
  };

  static Memory from_system(int64_t bytes);
  Allocation take(void* pointer);

  std::shared_ptr<char> block_;
  int64_t capacity_ = 0;
  int64_t wanted_ = 0;
  std::vector<Allocation> live_;  ///< By their offsets.
  std::vector<const void*> escaping_;
};

/// The arenas of one kernel: one for each call that runs at once. Any thread may use it.
class HostHeap {
 public:
  std::unique_ptr<HostArena> borrow();
  void give_back(std::unique_ptr<HostArena> arena);

 private:
  /// Nothing waits for it: in a forked child, the thread that holds it may not exist.
  std::mutex mutex_;
  std::vector<std::unique_ptr<HostArena>> idle_;
};

}  // namespace loopwright
