#include <fmt/core.h>

#include <algorithm>

#include "sim/check/access.h"
#include "sim/simulator.h"

namespace loopwright {
namespace sim {
namespace {

constexpr uint32_t kBanks = 32;
constexpr uint32_t kBankBytes = 4;

/// Puts the distinct values of `addresses / 2^shift` in order at the start of `sorted`.
size_t sort_distinct(Mask lanes, const Row& addresses, int shift, Row& sorted) {
  auto* end = sorted.data();
  for (const uint32_t lane : Lanes{lanes}) *end++ = addresses[lane] >> shift;
  if (!std::is_sorted(sorted.data(), end)) std::sort(sorted.data(), end);
  return static_cast<size_t>(std::unique(sorted.data(), end) - sorted.data());
}

/// The extra passes for `lanes`, whose units of 2^shift bytes fall into `groups` groups of banks.
uint32_t count_conflicts(Mask lanes, const Row& addresses, int shift, uint32_t groups) {
  Row units;
  Mask taken = 0;
  bool clash = false;
  for (const uint32_t lane : Lanes{lanes}) {
    const uint64_t unit = addresses[lane] >> shift;
    const auto group = static_cast<uint32_t>(unit & (groups - 1));
    clash |= contains(taken, group) && units[group] != unit;
    taken |= lane_bit(group);
    units[group] = unit;
  }
  if (!clash) return 0;
  std::array<uint32_t, kBanks> passes = {};
  const size_t count = sort_distinct(lanes, addresses, shift, units);
  for (size_t i = 0; i < count; ++i) ++passes[units[i] & (groups - 1)];
  return *std::max_element(passes.begin(), passes.end()) - 1;
}

}  // namespace

void count_global(GlobalTraffic& traffic, Mask lanes, const Row& addresses, uint32_t size) {
  Row sorted;
  const size_t count = sort_distinct(lanes, addresses, 0, sorted);
  traffic.bytes_used += count * size;
  uint64_t last_sector = 0;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t sector = sorted[i] / GlobalTraffic::kSectorBytes;
    traffic.sectors += sector != last_sector ? 1 : 0;
    last_sector = sector;
  }
}

/// The banks deliver 128 bytes a pass, so wide accesses are served in halves or quarters of the
/// warp, and lanes conflict only within those.
void count_shared(SimCounters& counters, Mask lanes, const Row& addresses, uint32_t size) {
  ++counters.shared_accesses;
  // Within one row of the banks, different words are in different banks.
  uint64_t differing = 0;
  for (const uint64_t address : addresses) differing |= address ^ addresses[0];
  if (differing < uint64_t{kBanks} * kBankBytes) return;
  const uint32_t unit = std::max(size, kBankBytes);
  const uint32_t width = kBanks * kBankBytes / unit;
  for (uint32_t first = 0; first < kLanes; first += width) {
    const Mask phase = lanes & (kAllLanes >> (kLanes - width) << first);
    counters.bank_conflicts += count_conflicts(phase, addresses, std::countr_zero(unit), width);
  }
}

}  // namespace sim

SimCounters& SimCounters::operator+=(const SimCounters& other) {
  instructions += other.instructions;
  global_loads.sectors += other.global_loads.sectors;
  global_loads.bytes_used += other.global_loads.bytes_used;
  global_stores.sectors += other.global_stores.sectors;
  global_stores.bytes_used += other.global_stores.bytes_used;
  shared_accesses += other.shared_accesses;
  bank_conflicts += other.bank_conflicts;
  return *this;
}

std::string to_text(const KernelProfile& profile) {
  static constexpr const char* kRow = "{:>12}  {:>12}  {:>4}  {:>13}  {:>4}  {:>15}  {:>14}  {}\n";
  const auto used = [](const GlobalTraffic& traffic) {
    return traffic.sectors == 0 ? "-" : fmt::format("{:.0f}%", 100 * traffic.efficiency());
  };
  const auto row = [&](const SimCounters& c, const std::string& place) {
    return fmt::format(kRow, c.instructions, c.global_loads.sectors, used(c.global_loads),
                       c.global_stores.sectors, used(c.global_stores), c.shared_accesses,
                       c.bank_conflicts, place);
  };
  std::string text = fmt::format("kernel {}, {} launch{} on the simulator\n", profile.kernel,
                                 profile.launches, profile.launches == 1 ? "" : "es");
  text += fmt::format(kRow, "instructions", "load sectors", "used", "store sectors", "used",
                      "shared accesses", "bank conflicts", "line");
  for (const LineCounters& line : profile.lines)
    text += row(line.counters, to_string(line.location));
  return text + row(profile.total, "total");
}

}  // namespace loopwright
