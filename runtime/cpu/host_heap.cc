#include "runtime/cpu/host_heap.h"

#include <cstdlib>
#include <new>

#include "runtime/os/huge_pages.h"
#include "runtime/tensor.h"

namespace loopwright {
namespace {

/// Lies just before each allocation.
struct Header {
  void* start;  ///< What malloc gave.
  int64_t bytes;
  void* previous = nullptr;
  void* next = nullptr;
};

Header& header_of(void* pointer) { return static_cast<Header*>(pointer)[-1]; }

}  // namespace

void HostBlocks::add(void* pointer) {
  Header& header = header_of(pointer);
  header.previous = nullptr;
  header.next = first_;
  if (first_ != nullptr) header_of(first_).previous = pointer;
  first_ = pointer;
  total_bytes_ += header.bytes;
}

void HostBlocks::remove(void* pointer) {
  const Header& header = header_of(pointer);
  (header.previous != nullptr ? header_of(header.previous).next : first_) = header.next;
  if (header.next != nullptr) header_of(header.next).previous = header.previous;
  total_bytes_ -= header.bytes;
}

void* HostBlocks::find(int64_t bytes) const {
  void* pointer = first_;
  while (pointer != nullptr && header_of(pointer).bytes != bytes) pointer = header_of(pointer).next;
  return pointer;
}

void HostBlocks::clear() {
  while (void* pointer = first_) {
    remove(pointer);
    HostHeap::destroy(pointer);
  }
}

void* HostHeap::allocate(int64_t bytes) {
  constexpr int64_t kMaxBytes = int64_t{1} << 46;
  if (bytes < 0 || bytes > kMaxBytes) return nullptr;
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) {
    if (void* pointer = kept_.find(bytes)) {
      kept_.remove(pointer);
      return pointer;
    }
    kept_.clear();
  }
  auto* start = static_cast<char*>(std::malloc(bytes + sizeof(Header) + Tensor::kAlignment));
  if (start == nullptr) return nullptr;
  prefer_huge_pages(start, bytes);
  char* pointer = start + sizeof(Header);
  pointer += -reinterpret_cast<uintptr_t>(pointer) % Tensor::kAlignment;
  new (&header_of(pointer)) Header{start, bytes};
  return pointer;
}

void HostHeap::recycle(void* pointer) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || kept_.total_bytes() + header_of(pointer).bytes > kMaxKeptBytes)
    return destroy(pointer);
  kept_.add(pointer);
}

void HostHeap::destroy(void* pointer) { std::free(header_of(pointer).start); }

}  // namespace loopwright
