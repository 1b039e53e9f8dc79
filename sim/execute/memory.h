#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

namespace loopwright::sim {

// The address map. Every allocation and every shared variable sits alone in the middle of a wide
// slot, so a stray address names the buffer that it strayed from and cannot land in another. No
// address is used twice, and none is valid on the host.
constexpr uint64_t kSharedWindow = uint64_t{1} << 56;  ///< Plus a 32-bit shared address.
constexpr uint64_t kLocalWindow = uint64_t{2} << 56;   ///< Plus a 32-bit local address.
constexpr uint64_t kCodeWindow = uint64_t{3} << 56;
constexpr uint64_t kGlobalWindow = uint64_t{1} << 62;
constexpr int kGlobalSlotBits = 36;
constexpr int kSharedSlotBits = 20;
constexpr uint64_t kStackBottom = 1 << 12;  ///< The lowest local address.
constexpr uint64_t kMaxStackBytes = 512 << 10;

constexpr uint64_t align_up(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

/// In a kernel for sm_90, a shared address in another block has that block's rank plus 1 up here.
constexpr int kRankShift = 24;

/// Who makes an access: a thread, or a wgmma or a bulk copy that it started.
enum Agent : uint8_t { kThread, kMatrix, kCopy };

/// One past access. The time also tells its block; time 0 is before the launch.
struct Stamp {
  static constexpr uint32_t kMaxSites = 1 << 20;

  uint32_t time = 0;
  uint32_t thread : 10 = 0;
  uint32_t site : 20 = 0;  ///< The index of the instruction.
  uint32_t agent : 2 = kThread;
};

/// The kinds of access that do not conflict among themselves.
enum Peers : uint8_t { kReads, kAtomicReads, kAtomicWrites };

/// Two such accesses. crowds.h tells when they stand for all.
using Witnesses = std::array<Stamp, 2>;

/// The rest of them.
struct Crowd {
  /// The first `count` are ordered before each thread that has this knowledge and latest barrier.
  struct Passed {
    uint32_t known = 0;
    uint32_t barrier_time = 0;
    uint32_t count = 0;
  };

  std::vector<Stamp> stamps;
  Passed passed;

  void clear() {
    stamps.clear();
    passed = {};
  }
};

struct PlainHistory {
  Stamp write;
  Witnesses reads;
};

struct AtomicHistory {
  Witnesses writes;
  Witnesses reads;
};

/// The past accesses to a page, in cells as wide as the narrowest access that it has seen.
struct ShadowPage {
  static constexpr uint64_t kBytes = 2048;
  static constexpr int kUntouched = 12;

  int cell_bits = kUntouched;
  bool crowded = false;
  std::vector<PlainHistory> plain;
  std::vector<AtomicHistory> atomic;         ///< Empty until the first atomic access.
  std::array<std::vector<Crowd>, 3> crowds;  ///< For each kind of Peers; empty until needed.

  Witnesses& witnesses(size_t cell, Peers peers) {
    if (peers == kReads) return plain[cell].reads;
    return peers == kAtomicReads ? atomic[cell].reads : atomic[cell].writes;
  }
  /// Splits the cells into ones of 2^`bits` bytes.
  void refine(int bits);
};

/// A half-open range of byte offsets, which grows to cover what is added.
struct Extent {
  uint64_t begin = UINT64_MAX;
  uint64_t end = 0;

  bool empty() const { return begin >= end; }
  bool overlaps(const Extent& other) const { return begin < other.end && other.begin < end; }
  void add(const Extent& other) {
    begin = other.begin < begin ? other.begin : begin;
    end = other.end > end ? other.end : end;
  }
};

/// What a stream has done to a region that may not have finished.
struct StreamUse {
  uint64_t stream = 0;
  uint64_t ticket = 0;
  bool writes = false;
  Extent extent;
};

enum ByteState : uint8_t { kUnwritten = 0, kWritten = 1, kInFlight = 2 };

inline bool all_written(const uint8_t* states, uint64_t length) {
  uint64_t i = 0;
  for (; i + 4 <= length; i += 4) {
    uint32_t four = 0;
    std::memcpy(&four, states + i, 4);
    if (four != 0x01010101U * kWritten) return false;
  }
  while (i < length && states[i] == kWritten) ++i;
  return i == length;
}

/// A range of a page's cells.
struct Cells {
  ShadowPage& page;
  size_t first;
  size_t end;
};

/// An allocation, a variable, or the parameters of a launch.
class Region {
 public:
  /// Starts as zeros that count as unwritten.
  Region(std::string region_name, uint64_t region_base, uint64_t region_size);

  std::byte* bytes() const { return static_cast<std::byte*>(storage_.get()); }
  /// A ByteState for each byte.
  uint8_t* states() const { return static_cast<uint8_t*>(storage_.get()) + size; }
  bool freed() const { return storage_ == nullptr; }
  bool holds(uint64_t offset, uint64_t length) const {
    return offset <= size && length <= size - offset && !freed();
  }
  void make_shadow() { shadow.resize(size / ShadowPage::kBytes + 2); }
  /// The cells that hold exactly the `length` bytes at `offset`, whose address has `alignment`.
  Cells cells(uint64_t offset, uint64_t length, uint64_t alignment) {
    // Pages are cut by address, not by offset, so that an aligned access fills whole cells.
    const uint64_t start = offset + base % ShadowPage::kBytes;
    ShadowPage& page = shadow[start / ShadowPage::kBytes];
    const int bits = std::countr_zero(length | alignment);
    if (bits < page.cell_bits) page.refine(bits);
    const uint64_t first = start % ShadowPage::kBytes >> page.cell_bits;
    return {page, first, first + (length >> page.cell_bits)};
  }
  void set_all(ByteState state) const;
  /// Keeps only the name and the size, to report later uses.
  void free();

  std::string name;
  uint64_t base;
  uint64_t size;
  bool read_only = false;
  std::vector<StreamUse> uses;

  // These describe the running launch.
  std::vector<ShadowPage> shadow;
  Extent read;
  Extent written;

 private:
  struct Free {
    void operator()(void* storage) const { std::free(storage); }
  };
  std::unique_ptr<void, Free> storage_;  ///< From calloc, whose untouched pages cost nothing.
};

/// Everything that has a global address.
class DeviceMemory {
 public:
  /// Where each launch finds its parameters.
  static constexpr uint64_t kParameters = kGlobalWindow + (uint64_t{1} << (kGlobalSlotBits - 1));

  explicit DeviceMemory(uint64_t capacity);

  /// Throws Error(limit) if the device is full.
  Region& allocate(std::string name, uint64_t size);
  void free(Region& region);
  Region& replace_parameters(uint64_t size);

  /// The region, perhaps freed, in whose slot `address` lies; null if there is none.
  Region* find(uint64_t address) const {
    const uint64_t slot = (address - kGlobalWindow) >> kGlobalSlotBits;
    return slot < regions_.size() ? regions_[slot].get() : nullptr;
  }

  uint64_t peak_bytes() const { return peak_; }
  void reset_peak() { peak_ = used_; }

 private:
  std::vector<std::unique_ptr<Region>> regions_;
  uint64_t capacity_;
  uint64_t used_ = 0;
  uint64_t peak_ = 0;
};

/// As "4 bytes at offset 12 of A (16 bytes)". `region` is what `address` points to, or null.
std::string describe_bytes(const Region* region, uint64_t address, uint64_t length);

}  // namespace loopwright::sim
