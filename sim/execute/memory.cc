#include "sim/execute/memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "runtime/error.h"

namespace loopwright::sim {
namespace {

template <class History>
void split_cells(std::vector<History>& cells, int shift, size_t count) {
  std::vector<History> finer(count);
  if (!cells.empty()) {
    for (size_t i = 0; i < count; ++i) finer[i] = cells[i >> shift];
  }
  cells = std::move(finer);
}

}  // namespace

void ShadowPage::refine(int bits) {
  const size_t count = kBytes >> bits;
  split_cells(plain, cell_bits - bits, count);
  if (!atomic.empty()) split_cells(atomic, cell_bits - bits, count);
  for (std::vector<Crowd>& cells : crowds) {
    if (!cells.empty()) split_cells(cells, cell_bits - bits, count);
  }
  cell_bits = bits;
}

Region::Region(std::string region_name, uint64_t region_base, uint64_t region_size)
    : name(std::move(region_name)),
      base(region_base),
      size(region_size),
      storage_(std::calloc(size + 1, 2)) {
  if (storage_ == nullptr) throw std::bad_alloc();
}

void Region::set_all(ByteState state) const { std::memset(states(), state, size); }

void Region::free() {
  storage_.reset();
  uses = {};
}

DeviceMemory::DeviceMemory(uint64_t capacity)
    : regions_(1), capacity_(std::min(capacity, uint64_t{1} << (kGlobalSlotBits - 1))) {}

Region& DeviceMemory::allocate(std::string name, uint64_t size) {
  if (size > capacity_ - used_) {
    throw Error(ErrorCode::limit,
                fmt::format("out of device memory: {} bytes are asked for, and {} of {} are free",
                            size, capacity_ - used_, capacity_));
  }
  const uint64_t base = kParameters + (regions_.size() << kGlobalSlotBits);
  regions_.push_back(std::make_unique<Region>(std::move(name), base, size));
  used_ += size;
  peak_ = std::max(peak_, used_);
  return *regions_.back();
}

void DeviceMemory::free(Region& region) {
  used_ -= region.size;
  region.free();
}

Region& DeviceMemory::replace_parameters(uint64_t size) {
  regions_[0] = std::make_unique<Region>("the kernel's parameters", kParameters, size);
  regions_[0]->read_only = true;
  regions_[0]->set_all(kWritten);
  return *regions_[0];
}

std::string describe_bytes(const Region* region, uint64_t address, uint64_t length) {
  const std::string bytes = length == 1 ? "1 byte" : fmt::format("{} bytes", length);
  if (region == nullptr) {
    return fmt::format("{} at {:#x}, which is in no device buffer", bytes, address);
  }
  return fmt::format("{} at offset {} of {} ({} bytes{})", bytes,
                     static_cast<int64_t>(address - region->base), region->name, region->size,
                     region->freed() ? ", already freed" : "");
}

}  // namespace loopwright::sim
