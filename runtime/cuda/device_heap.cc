#include "runtime/cuda/device_heap.h"

#include <algorithm>

namespace loopwright {

DeviceHeap::DeviceHeap(CudaDriver& driver, int ordinal, bool is_ordered)
    : driver_(driver), is_ordered_(is_ordered) {
  const CuMemPoolProps properties = {.ordinal = ordinal};
  if (!is_ordered || driver.mem_pool_create(&pool_, &properties) != CuResult::success) {
    pool_ = nullptr;
    return;
  }
  // It would otherwise give all its memory back at every synchronization.
  uint64_t kept = kKeptBytes;
  succeeds(driver.mem_pool_set_attribute(pool_, CuMemPoolAttribute::release_threshold, &kept));
}

DeviceHeap::~DeviceHeap() {
  release_all_waiting();
  if (event_ != nullptr) driver_.event_destroy(event_);
  if (last_ != nullptr) driver_.stream_destroy(last_);
  if (pool_ != nullptr) driver_.mem_pool_destroy(pool_);
}

CuResult DeviceHeap::allocate(CuDevicePtr* pointer, size_t bytes, CudaStream stream) {
  const std::lock_guard lock(mutex_);
  const auto ask = [&] {
    if (pool_ != nullptr) return driver_.mem_alloc_from_pool_async(pointer, bytes, pool_, stream);
    return is_ordered_ ? driver_.mem_alloc_async(pointer, bytes, stream)
                       : driver_.mem_alloc(pointer, bytes);
  };
  CuResult result = ask();
  if (result == CuResult::out_of_memory && !waiting_.empty()) {
    release_all_waiting();
    succeeds(driver_.stream_synchronize(nullptr));
    result = ask();
  }
  if (result == CuResult::success) sizes_[*pointer] = bytes;
  return result;
}

void DeviceHeap::free(CuDevicePtr pointer, CudaStream stream) {
  const std::lock_guard lock(mutex_);
  release(pointer, stream);
}

void DeviceHeap::drop(CuDevicePtr pointer, CudaStream maker) {
  const std::lock_guard lock(mutex_);
  if (maker == nullptr || !is_ordered_) return release_behind_all({pointer});
  waiting_[maker].push_back(pointer);
  waiting_bytes_ += weight_of(pointer);
  if (waiting_bytes_ > kWaitingBytes) release_all_waiting();
}

void DeviceHeap::follow(CudaStream stream) {
  if (stream == nullptr || !is_ordered_) return;
  const std::lock_guard lock(mutex_);
  if (event_ == nullptr && !succeeds(driver_.event_create(&event_, kCuEventDisableTiming))) return;
  if (last_ == nullptr && !succeeds(driver_.stream_create(&last_, kCuStreamNonBlocking))) return;
  // The call has itself failed on such a stream, and the next must not fail for it again.
  if (driver_.event_record(event_, stream) != CuResult::success) return;
  succeeds(driver_.stream_wait_event(last_, event_, 0));
  release_waiting_of(stream);
}

void DeviceHeap::note_idle(CudaStream stream) {
  const std::lock_guard lock(mutex_);
  // Another thread may have queued more since.
  if (last_ == nullptr || !waiting_.contains(stream)) return;
  wait_behind(stream);
  release_waiting_of(stream);
}

std::optional<std::pair<CuResult, std::string>> DeviceHeap::take_failure() {
  const std::lock_guard lock(mutex_);
  return std::exchange(failure_, std::nullopt);
}

bool DeviceHeap::succeeds(CuResult result) {
  if (result != CuResult::success && !failure_)
    failure_.emplace(result, driver_.error_text(result));
  return result == CuResult::success;
}

void DeviceHeap::release(CuDevicePtr pointer, CudaStream stream) {
  sizes_.erase(pointer);
  succeeds(is_ordered_ ? driver_.mem_free_async(pointer, stream) : driver_.mem_free(pointer));
}

void DeviceHeap::wait_behind(CudaStream stream) {
  if (succeeds(driver_.event_record(event_, stream)))
    succeeds(driver_.stream_wait_event(last_, event_, 0));
}

void DeviceHeap::release_behind_all(const std::vector<CuDevicePtr>& pointers) {
  if (last_ != nullptr) wait_behind(nullptr);
  for (const CuDevicePtr pointer : pointers) release(pointer, last_);
}

void DeviceHeap::release_waiting_of(CudaStream stream) {
  const auto own = waiting_.extract(stream);
  if (own.empty()) return;
  for (const CuDevicePtr pointer : own.mapped()) waiting_bytes_ -= weight_of(pointer);
  release_behind_all(own.mapped());
}

void DeviceHeap::release_all_waiting() {
  if (waiting_.empty()) return;
  succeeds(driver_.ctx_synchronize());
  for (const auto& [stream, pointers] : std::exchange(waiting_, {})) {
    for (const CuDevicePtr pointer : pointers) release(pointer, nullptr);
  }
  waiting_bytes_ = 0;
}

/// A least weight bounds their number too.
uint64_t DeviceHeap::weight_of(CuDevicePtr pointer) {
  return std::max<uint64_t>(sizes_[pointer], 16 << 10);
}

}  // namespace loopwright
