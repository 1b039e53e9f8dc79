#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "runtime/cuda/cuda_driver.h"

namespace loopwright {

/// A device's memory, in stream order, from a pool that is the library's own.
///
/// A tensor is dropped at any time, while work on any stream may still use it, and a user's stream
/// may be destroyed by then. So a stream of the heap's own waits for each call that leaves work on
/// a user's stream, and tensors are freed on that one. The user may also have queued work on a
/// result behind the call that made it. So a result waits until its stream is next seen alive, or
/// until so many wait that the whole device is synchronized.
///
/// Any thread may call any function, with the device's context current.
class DeviceHeap {
 public:
  /// What the pool keeps of freed memory past a synchronization, and the most that may wait.
  static constexpr uint64_t kKeptBytes = uint64_t{512} << 20;
  static constexpr uint64_t kWaitingBytes = uint64_t{256} << 20;

  DeviceHeap(CudaDriver& driver, int ordinal, bool is_ordered);
  DeviceHeap(const DeviceHeap&) = delete;
  DeviceHeap& operator=(const DeviceHeap&) = delete;
  ~DeviceHeap();

  CuResult allocate(CuDevicePtr* pointer, size_t bytes, CudaStream stream);
  /// For memory that only `stream` has used.
  void free(CuDevicePtr pointer, CudaStream stream);
  /// For a tensor, which was made on `maker`.
  void drop(CuDevicePtr pointer, CudaStream maker);
  /// No tensor is freed before the work that is now queued on `stream`.
  void follow(CudaStream stream);
  /// The host has just waited for `stream`.
  void note_idle(CudaStream stream);

  /// The first failure of those that return nothing, with the driver's text, since the last asking.
  std::optional<std::pair<CuResult, std::string>> take_failure();

 private:
  bool succeeds(CuResult result);
  void release(CuDevicePtr pointer, CudaStream stream);
  void wait_behind(CudaStream stream);
  void release_behind_all(const std::vector<CuDevicePtr>& pointers);
  void release_waiting_of(CudaStream stream);
  void release_all_waiting();
  uint64_t weight_of(CuDevicePtr pointer);

  CudaDriver& driver_;
  /// Otherwise the device has no pools, and every free waits for all its work.
  const bool is_ordered_;
  CuMemPool pool_ = nullptr;  ///< If the driver will make none, its default pool serves as it is.
  std::mutex mutex_;
  std::unordered_map<CuDevicePtr, size_t> sizes_;
  CudaStream last_ = nullptr;  ///< The heap's stream, once a user's has been followed.
  CuEvent event_ = nullptr;
  std::map<CudaStream, std::vector<CuDevicePtr>> waiting_;
  uint64_t waiting_bytes_ = 0;
  std::optional<std::pair<CuResult, std::string>> failure_;
};

}  // namespace loopwright
