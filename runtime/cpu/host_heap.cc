#include "runtime/cpu/host_heap.h"

#include <algorithm>
#include <cstdlib>

#include "runtime/os/huge_pages.h"
#include "runtime/tensor.h"

namespace loopwright {
namespace {

constexpr auto kLineBytes = static_cast<int64_t>(Tensor::kAlignment);

char* at_line(char* memory) { return memory + -reinterpret_cast<uintptr_t>(memory) % kLineBytes; }

}  // namespace

void HostArena::Free::operator()(char* memory) const { std::free(memory); }

HostArena::Memory HostArena::from_system(int64_t bytes) {
  Memory memory(static_cast<char*>(std::malloc(bytes + kLineBytes)));
  if (memory) prefer_huge_pages(memory.get(), bytes);
  return memory;
}

void* HostArena::allocate(int64_t bytes, const void* site) {
  constexpr int64_t kAddressable = int64_t{1} << 46;
  if (bytes < 0 || bytes > kAddressable) return nullptr;
  const int64_t room = (bytes / kLineBytes + 1) * kLineBytes;
  Allocation made = {.site = site};
  auto next = live_.begin();
  for (; next != live_.end() && next->offset < made.offset + room; ++next) made.offset = next->end;
  const bool has_place =
      made.offset + room <= kMaxBytes && !std::ranges::binary_search(escaping_, site);
  made.end = made.offset + (has_place ? room : 0);
  if (has_place && made.end <= capacity_) {
    if (!block_) block_ = from_system(capacity_);
    if (!block_) return nullptr;
    made.pointer = at_line(block_.get()) + made.offset;
  } else {
    made.own = from_system(bytes);
    if (!made.own) return nullptr;
    made.pointer = at_line(made.own.get());
  }
  return live_.insert(next, std::move(made))->pointer;
}

HostArena::Allocation HostArena::take(void* pointer) {
  const auto found = std::ranges::find(live_, pointer, &Allocation::pointer);
  Allocation taken = std::move(*found);
  live_.erase(found);
  return taken;
}

void HostArena::free(void* pointer) { wanted_ = std::max(wanted_, take(pointer).end); }

std::shared_ptr<const void> HostArena::release(void* pointer) {
  Allocation taken = take(pointer);
  const auto place = std::ranges::lower_bound(escaping_, taken.site);
  if (place == escaping_.end() || *place != taken.site) escaping_.insert(place, taken.site);
  if (taken.own) return std::shared_ptr<char>(std::move(taken.own));
  capacity_ = 0;  // The next call takes another block.
  return block_;
}

void HostArena::finish() {
  live_.clear();
  if (wanted_ <= capacity_ && capacity_ > 0) return;
  block_.reset();
  capacity_ = wanted_;
}

std::unique_ptr<HostArena> HostHeap::borrow() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || idle_.empty()) return std::make_unique<HostArena>();
  std::unique_ptr<HostArena> arena = std::move(idle_.back());
  idle_.pop_back();
  return arena;
}

void HostHeap::give_back(std::unique_ptr<HostArena> arena) {
  arena->finish();
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock)
    idle_.push_back(std::move(arena));
}

}  // namespace loopwright
