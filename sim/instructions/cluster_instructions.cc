// The addresses of other blocks of a cluster, and its barrier.

#include <algorithm>

#include "sim/decode/decoder.h"

namespace loopwright::sim {
namespace {

constexpr uint64_t kRankBits = uint64_t{0xff} << kRankShift;

void take_cluster_address_type(Decoder& d) {
  d.linker.need_hopper();
  d.take("shared::cluster");
  d.require_one({"u32", "u64"});
}

/// A block's own addresses name no rank, so that each instruction takes them.
void map_address(Decoder& d) {
  take_cluster_address_type(d);
  d.emit([to = d.target(), from = d.source(1), ranks = d.source(2)](Warp& warp, Mask lanes) {
    for (const uint32_t lane : Lanes{lanes}) {
      // The address of a block that does not exist is a fault only if it is used.
      const uint64_t rank = std::min<uint64_t>(warp.in(ranks)[lane] & UINT32_MAX, 254);
      warp.out(to)[lane] = (warp.in(from)[lane] & ~kRankBits) |
                           (rank == warp.block.rank ? 0 : (rank + 1) << kRankShift);
    }
  });
}

void rank_of_address(Decoder& d) {
  take_cluster_address_type(d);
  d.emit([to = d.target(), from = d.source(1)](Warp& warp, Mask lanes) {
    for (const uint32_t lane : Lanes{lanes}) {
      const uint64_t named = (warp.in(from)[lane] & kRankBits) >> kRankShift;
      warp.out(to)[lane] = named == 0 ? warp.block.rank : named - 1;
    }
  });
}

/// Kernels here never overlap, so there is nothing to wait for.
void control_dependent_grids(Decoder& d) { d.require_one({"launch_dependents", "wait"}); }

constexpr Opcode kClusterOpcodes[] = {
    {"mapa", map_address},
    {"getctarank", rank_of_address},
    {"griddepcontrol", control_dependent_grids},
};

}  // namespace

void decode_cluster_barrier(Decoder& d) {
  d.linker.need_hopper();
  d.take("aligned");
  if (d.require_one({"arrive", "wait"}) == 0) {
    const bool releases = d.take_one({"release", "relaxed"}) != 1U;
    d.emit([=](Warp& warp, Mask lanes) { warp.block.cluster.arrive(warp, lanes, releases); });
    return;
  }
  d.take("acquire");
  d.instruction.flow = Flow::wait;
  d.instruction.awaited = "the cluster's barrier";
  d.instruction.until = [](Warp& warp, Mask lanes) { return warp.block.cluster.pass(warp, lanes); };
}

std::span<const Opcode> cluster_opcodes() { return kClusterOpcodes; }

}  // namespace loopwright::sim
