#include "sim/check/quiet_reads.h"

#include "sim/check/crowds.h"

namespace loopwright::sim {
namespace {

constexpr size_t kMaxEntries = 4096;

/// Finds the bytes of each lane. Returns false if any access is unsound.
template <uint32_t kSize>
bool locate(const Region& region, Mask lanes, const Row& addresses, uint32_t* offsets,
            Pointers& pointers) {
  const auto base = static_cast<uint32_t>(region.base);
  const uint64_t size = region.size;
  std::byte* const bytes = region.bytes();
  const uint8_t* const states = region.states();
  for (const uint32_t lane : Lanes{lanes}) {
    const auto address = static_cast<uint32_t>(addresses[lane]);
    const uint32_t offset = address - base;
    if (uint64_t{offset} + kSize > size || address % kSize != 0) return false;
    if (!all_written(states + offset, kSize)) return false;
    offsets[lane] = offset;
    pointers[lane] = bytes + offset;
  }
  return true;
}

}  // namespace

bool QuietReads::read(const Timeline& timeline, const BlockOrder& order, Region& region,
                      Stamp first, Mask lanes, const Row& addresses, uint32_t size,
                      Pointers& pointers) {
  constexpr std::array kBySize = {locate<1>, locate<2>,  locate<4>,
                                  locate<8>, locate<16>, locate<32>};
  if (write_time_ >= order.barrier_time) return false;
  Entry entry;
  if (!kBySize.at(static_cast<size_t>(std::countr_zero(size)))(region, lanes, addresses,
                                                               entry.offsets.data(), pointers)) {
    return false;
  }
  entry.first = first;
  entry.lanes = lanes;
  entry.size = size;
  if (log_.size() == kMaxEntries || (!log_.empty() && log_[0].first.time < order.barrier_time)) {
    flush(timeline, order, region);
  }
  log_.push_back(entry);
  return true;
}

void QuietReads::flush(const Timeline& timeline, const BlockOrder& order, Region& region) {
  if (log_[0].first.time < order.barrier_time) log_.clear();
  for (const Entry& entry : log_) {
    for (const uint32_t lane : Lanes{entry.lanes}) {
      Stamp stamp = entry.first;
      stamp.thread += lane;
      const Cells cells = region.cells(entry.offsets[lane], entry.size, entry.size);
      for (size_t cell = cells.first; cell < cells.end; ++cell) {
        remember<true>(timeline, order, cells.page, cell, kReads, stamp);
      }
    }
  }
  log_.clear();
}

}  // namespace loopwright::sim
