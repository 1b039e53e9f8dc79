// Tensor cores. The operands are random to their last bits, so the output shows the layout of the
// lanes and of shared memory, and how the sums are rounded.

#include <fmt/core.h>

#include "kit/probes/probe.h"

namespace loopwright::kit {
namespace {

struct Types {
  const char* sum;
  const char* lhs;
  const char* rhs;
  int bits;  ///< Of an operand.

  int sums_in(int count) const { return std::string_view(sum) == "f16" ? count / 2 : count; }
};

Probe mma_probe(int m, int k, const Types& types, const char* arch) {
  Probe probe = {.name = fmt::format("mma.sync.aligned.m{}n8k{}.row.col.{}.{}.{}.{}", m, k,
                                     types.sum, types.lhs, types.rhs, types.sum),
                 .arch = arch};
  const int counts[] = {m * k * types.bits / 1024, 8 * k * types.bits / 1024, types.sums_in(m / 4)};
  const char* const kinds[] = {types.lhs, types.rhs, types.sum};
  std::string text;
  for (int at = 0; at < 3; ++at) {
    text += load_registers(8 * at, counts[at], probe.input.size());
    probe.input +=
        elements(kinds[at], size_t{4} * counts[at] * probe.threads, Spread::moderate, at);
  }
  text += fmt::format("{0} {1}, {2}, {3}, {1};\n", probe.name, registers(16, counts[2]),
                      registers(0, counts[0]), registers(8, counts[1]));
  probe.ptx = kernel_around(probe, text + store_registers(16, counts[2]));
  probe.output_bytes = 4 * counts[2] * probe.threads;
  return probe;
}

/// The lanes name their rows out of order.
Probe tile_probe(bool stores, int count, bool transposes) {
  constexpr int kBytes = 512;
  Probe probe = {.name = fmt::format("{}matrix.sync.aligned.m8n8.x{}{}.shared.b16",
                                     stores ? "st" : "ld", count, transposes ? ".trans" : ""),
                 .arch = stores ? "sm_90" : "sm_75",
                 .threads = 32,
                 .input = elements("u16", size_t{2} * kBytes, Spread::moderate),
                 .output_bytes = stores ? kBytes : 128 * count};
  std::string text = fill_room(probe, kBytes) +
                     "mul.lo.u32 w0, id, 5; and.b32 w0, w0, 31; mad.lo.u32 w0, w0, 16, room;\n";
  text += stores ? fmt::format("{}{} [w0], {};\nbar.sync 0;\n{}", load_registers(0, count, kBytes),
                               probe.name, registers(0, count), dump_room(probe, kBytes))
                 : fmt::format("{} {}, [w0];\n{}", probe.name, registers(0, count),
                               store_registers(0, count));
  probe.ptx = kernel_around(probe, text, kBytes);
  return probe;
}

struct Operands {
  int swizzle = 0;  ///< In bytes.
  bool transposed = false;
  bool lhs_in_registers = false;
  int start = 0;  ///< Bytes into each tile.
};

/// Sets `target` to the descriptor of the tile at `offset`.
std::string descriptor(const char* target, int offset, const Operands& how) {
  const uint64_t leading = how.swizzle == 0 ? 128 : how.transposed ? 2048 : 16;
  const uint64_t stride = how.swizzle == 0 ? 256 : 8 * how.swizzle;
  const uint64_t mode = how.swizzle == 128 ? 1 : how.swizzle == 64 ? 2 : how.swizzle == 32 ? 3 : 0;
  return fmt::format(
      "add.u32 w0, room, {1}; bfe.u32 w0, w0, 4, 14; cvt.u64.u32 {0}, w0; or.b64 {0}, {0}, "
      "{2:#x};\n",
      target, offset + how.start, leading / 16 << 16 | stride / 16 << 32 | mode << 62);
}

Probe wgmma_probe(const Types& types, const Operands& how) {
  constexpr int kTileBytes = 9 << 10;
  const std::string opcode = fmt::format("wgmma.mma_async.sync.aligned.m64n32k{}.{}.{}.{}",
                                         256 / types.bits, types.sum, types.lhs, types.rhs);
  Probe probe = {.name = fmt::format("{}, swizzle {}, from byte {}{}{}", opcode, how.swizzle,
                                     how.start, how.transposed ? ", transposed" : "",
                                     how.lhs_in_registers ? ", A in registers" : ""),
                 .arch = "sm_90a"};
  const int sums = types.sums_in(16);
  probe.output_bytes = 4 * sums * probe.threads;
  probe.input = elements(types.lhs, kTileBytes, Spread::moderate, 1) +
                elements(types.rhs, kTileBytes, Spread::moderate, 2) +
                elements(types.sum, probe.output_bytes, Spread::moderate, 3);
  std::string text = fill_room(probe, 2 * kTileBytes) +
                     load_registers(0, sums, size_t{2} * kTileBytes) +
                     descriptor("d2", kTileBytes, how) +
                     (how.lhs_in_registers ? load_registers(32, 4, 0) : descriptor("d1", 0, how));
  std::string last = std::string_view(types.sum) == "s32" ? "" : ", 1, 1";
  for (int at = how.lhs_in_registers ? 1 : 0; at < 2 && types.bits == 16; ++at)
    last += how.transposed ? ", 1" : ", 0";
  text +=
      fmt::format(R"(setp.eq.u32 p, 1, 1;
wgmma.fence.sync.aligned;
{} {}, {}, d2, p{};
wgmma.commit_group.sync.aligned;
wgmma.wait_group.sync.aligned 0;
)",
                  opcode, registers(0, sums), how.lhs_in_registers ? registers(32, 4) : "d1", last);
  probe.ptx = kernel_around(probe, text + store_registers(0, sums), 2 * kTileBytes);
  return probe;
}

constexpr Types kHalves = {"f32", "f16", "f16", 16};
constexpr Types kNarrowHalves = {"f16", "f16", "f16", 16};
constexpr Types kBrains = {"f32", "bf16", "bf16", 16};
constexpr Types kTensorFloats = {"f32", "tf32", "tf32", 32};
constexpr Types kEighths[] = {{"f32", "e4m3", "e4m3", 8}, {"f32", "e5m2", "e4m3", 8}};
constexpr Types kBytePairs[] = {
    {"s32", "s8", "s8", 8}, {"s32", "u8", "u8", 8}, {"s32", "u8", "s8", 8}};

}  // namespace

std::vector<Probe> matrix_probes() {
  std::vector<Probe> all;
  for (const Types& types : {kHalves, kNarrowHalves}) {
    all.push_back(mma_probe(16, 8, types, "sm_75"));
    all.push_back(mma_probe(16, 16, types, "sm_80"));
  }
  for (const int k : {8, 16}) all.push_back(mma_probe(16, k, kBrains, "sm_80"));
  for (const int k : {4, 8}) all.push_back(mma_probe(16, k, kTensorFloats, "sm_80"));
  for (const Types& types : kBytePairs) {
    all.push_back(mma_probe(8, 16, types, "sm_75"));
    all.push_back(mma_probe(16, 32, types, "sm_80"));
  }
  for (const Types& types : kEighths) all.push_back(mma_probe(16, 32, types, "sm_89"));
  for (const bool stores : {false, true}) {
    for (const int count : {1, 2, 4}) {
      for (const bool transposes : {false, true})
        all.push_back(tile_probe(stores, count, transposes));
    }
  }
  return all;
}

std::vector<Probe> warpgroup_probes() {
  std::vector<Probe> all;
  for (const int swizzle : {0, 32, 64, 128}) {
    for (const bool transposed : {false, true})
      all.push_back(wgmma_probe(kHalves, {swizzle, transposed}));
  }
  // A step along k, within a swizzled row.
  all.push_back(wgmma_probe(kHalves, {.swizzle = 64, .start = 32}));
  all.push_back(wgmma_probe(kHalves, {.swizzle = 128, .start = 96}));
  for (const Types& types : {kHalves, kNarrowHalves, kBrains, kTensorFloats, kEighths[0],
                             kEighths[1], kBytePairs[0], kBytePairs[1]}) {
    for (const bool in_registers : {false, true})
      all.push_back(
          wgmma_probe(types, {.swizzle = 128, .lhs_in_registers = in_registers, .start = 32}));
  }
  return all;
}

}  // namespace loopwright::kit
