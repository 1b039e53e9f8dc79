// Copies that run beside the threads, the barriers that end them, and clusters.

#include <fmt/core.h>

#include <utility>

#include "kit/probes/probe.h"

namespace loopwright::kit {
namespace {

constexpr int kBoxRows = 16;
constexpr int kTensorRows = 40;
constexpr int kTensorColumns = 72;
constexpr int kTensorBytes = 2 * kTensorRows * kTensorColumns;
constexpr const char* kClusterBarrier = "barrier.cluster.arrive; barrier.cluster.wait;\n";

/// `last` says how much of each piece is read: w0 is a length, and p a predicate.
Probe async_probe(const char* cache, int bytes, const char* last) {
  const std::string copy =
      fmt::format("cp.async.{}.shared.global [w1], [at], {}{}", cache, bytes, last);
  Probe probe = {.name = copy, .arch = "sm_80"};
  probe.output_bytes = bytes * probe.threads;
  probe.input = elements("u8", size_t{2} * probe.output_bytes, Spread::moderate);
  const std::string text = fmt::format(R"(rem.u32 w0, id, {0}; setp.lt.u32 p, w0, 2;
mad.lo.u32 w1, id, {1}, room; mad.wide.u32 at, id, {1}, from; add.u64 at, at, {2};
{3};
cp.async.commit_group; cp.async.wait_group 0; bar.sync 0;
)",
                                       bytes + 1, bytes, probe.output_bytes, copy);
  probe.ptx = kernel_around(
      probe, fill_room(probe, probe.output_bytes) + text + dump_room(probe, probe.output_bytes),
      probe.output_bytes);
  return probe;
}

Probe box_probe(const char* action, int swizzle, int column, int row) {
  const int width = swizzle == 0 ? 32 : swizzle;
  return {.name = fmt::format("cp.async.bulk.tensor: {} at ({}, {}), swizzle {}", action, column,
                              row, swizzle),
          .arch = "sm_90",
          .input = elements("u16", kTensorBytes, Spread::moderate),
          .output_bytes = kBoxRows * width,
          .map = {2, 2, swizzle, kTensorColumns, 2, width / 2, kTensorRows,
                  int64_t{2} * kTensorColumns, kBoxRows}};
}

Probe box_load_probe(int swizzle, int column, int row, bool multicasts) {
  Probe probe = box_probe(multicasts ? "a multicast" : "a load", swizzle, column, row);
  const int bytes = probe.output_bytes;
  const std::string text = fmt::format(
      R"(add.u32 r0, room, {0}; mov.u64 d1, map; cvta.param.u64 d1, d1; setp.eq.u32 p, id, 0;
mov.u32 r1, {1}; mov.u32 r2, {2}; mov.u32 r3, %ctaid.x; mov.b16 h0, 3;
@p mbarrier.init.shared::cta.b64 [r0], 1;
@p mbarrier.arrive.expect_tx.shared::cta.b64 _, [r0], {0};
fence.proxy.async;
{3}setp.eq.and.u32 p, r3, 0, p;
@p cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes{4} [room], [d1, {{r1, r2}}], [r0]{5};
WAIT: mbarrier.try_wait.parity.shared::cta.b64 p, [r0], 0; @!p bra WAIT;
{6}{3})",
      bytes, column, row, multicasts ? kClusterBarrier : "bar.sync 0;\n",
      multicasts ? ".multicast::cluster" : "", multicasts ? ", h0" : "", dump_room(probe, bytes));
  probe.blocks = multicasts ? 2 : 1;
  probe.output_bytes *= probe.blocks;
  probe.ptx = kernel_around(probe, text, bytes + 8, multicasts ? ".reqnctapercluster 2, 1, 1" : "");
  return probe;
}

Probe box_store_probe(int swizzle, int column, int row) {
  Probe probe = box_probe("a store", swizzle, column, row);
  const int bytes = std::exchange(probe.output_bytes, kTensorBytes);
  probe.maps_output = true;
  const std::string text = fmt::format(
      R"(mov.u64 d1, map; cvta.param.u64 d1, d1; setp.eq.u32 p, id, 0; mov.u32 r1, {}; mov.u32 r2, {};
@p cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [d1, {{r1, r2}}], [room];
cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;)",
      column, row);
  probe.ptx = kernel_around(probe, fill_room(probe, bytes) + text, bytes);
  return probe;
}

/// Whether each parity counts as complete, before the first arrival and after each.
Probe phases_probe() {
  constexpr int kLooks = 6;
  Probe probe = {
      .name = "mbarrier phases", .arch = "sm_90", .threads = 1, .output_bytes = 8 * kLooks};
  std::string text = "mbarrier.init.shared::cta.b64 [room], 2;\n";
  for (int at = 0; at < 2 * kLooks; ++at) {
    text += fmt::format(
        "mbarrier.test_wait.parity.shared::cta.b64 p, [room], {}; selp.u32 r{}, 1, 2, p;\n{}",
        at % 2, at, at % 2 == 0 ? "" : "mbarrier.arrive.shared::cta.b64 _, [room];\n");
  }
  probe.ptx = kernel_around(probe, text + store_registers(0, 2 * kLooks), 8);
  return probe;
}

Probe neighbour_probe() {
  Probe probe = {.name = "mapa and ld.shared::cluster", .arch = "sm_90", .blocks = 4};
  probe.output_bytes = 4 * probe.threads * probe.blocks;
  const std::string text = fmt::format(
      R"(mov.u32 w0, %ctaid.x; mad.lo.u32 w1, w0, {0}, id; mad.lo.u32 w2, id, 4, room; st.shared.b32 [w2], w1;
{1}mov.u32 w3, %cluster_ctarank; xor.b32 w3, w3, 1; mapa.shared::cluster.u32 w2, w2, w3;
ld.shared::cluster.b32 r0, [w2]; mov.u32 id, w1;
{2}{1})",
      probe.threads, kClusterBarrier, store_registers(0, 1));
  probe.ptx = kernel_around(probe, text, 4 * probe.threads, ".reqnctapercluster 2, 1, 1");
  return probe;
}

}  // namespace

std::vector<Probe> copy_probes() {
  std::vector<Probe> all;
  for (const char* last : {"", ", w0", ", p"}) {
    all.push_back(async_probe("ca", 8, last));
    all.push_back(async_probe("cg", 16, last));
  }
  all.push_back(phases_probe());
  for (const int swizzle : {0, 32, 64, 128}) {
    all.push_back(box_load_probe(swizzle, 8, -3, false));
    all.push_back(box_load_probe(swizzle, 64, 30, false));
    all.push_back(box_store_probe(swizzle, 64, 30));
  }
  all.push_back(neighbour_probe());
  all.push_back(box_load_probe(128, 0, 5, true));
  return all;
}

}  // namespace loopwright::kit
