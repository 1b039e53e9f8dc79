// Bulk copies and mbarriers at their edges, with results worked out by hand. These need no toolkit.

#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "sim/kernels.h"
#include "support/errors.h"

namespace loopwright {
namespace {

constexpr std::string_view kLoad = "shared::cluster.global.mbarrier::complete_tx::bytes";

/// Runs `body` in a warp. It must bring `bytes` to `tile` through `bar`, and those are the result.
/// The floats at `in` count from 1, and `map` has room for a tensor map.
std::vector<float> tile_after(const std::string& body, int bytes, int64_t blocks = 1) {
  const std::string ptx = fmt::format(R"(.version 8.3
.target sm_90a
.address_size 64
.entry k(.param .u64 from, .param .u64 to, .param .u64 spare) {{
  .shared .align 128 .b8 tile[256]; .shared .align 128 .b8 own[128]; .shared .b64 bar;
  .reg .b64 in, out, map; .reg .b32 v, w; .reg .pred first, p;
  ld.param.u64 in, [from]; ld.param.u64 out, [to]; ld.param.u64 map, [spare];
  mad.wide.u32 out, %ctaid.x, {1}, out; setp.eq.u32 first, %tid.x, 0;
  @first mbarrier.init.shared.b64 [bar], 1;
  @first mbarrier.arrive.expect_tx.shared.b64 _, [bar], {1};
  barrier.cluster.arrive; barrier.cluster.wait;
  {0}
  L: mbarrier.try_wait.parity.shared.b64 p, [bar], 0; @!p bra L;
  @first cp.async.bulk.global.shared::cta.bulk_group [out], [tile], {1};
  cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;
  barrier.cluster.arrive; barrier.cluster.wait;
}})",
                                      body, bytes);
  std::vector<float> numbers(256);
  std::iota(numbers.begin(), numbers.end(), 1.0F);
  const Tensor out = Tensor::zeros(f32, {blocks * bytes / 4});
  Simulator({.compute_capability = 90})
      .run(ptx, {.kernel = "k",
                 .config = {{blocks, 1, 1}, {32, 1, 1}},
                 .arguments = {{Tensor::of({256}, numbers)}, {out}, {Tensor::zeros(u8, {128})}},
                 .cluster = {{blocks, 1, 1}}});
  return out.to_vector<float>();
}

/// Loads a box of 2 x 3 x 4, taking every other row, from a tensor of 2 x 4 x 6 with padded rows.
std::string load_box(std::string_view corner, int fill = 0) {
  std::string text =
      "mov.u32 v, own; mad.lo.u32 v, %tid.x, 4, v; st.shared.b32 [v], 0; bar.warp.sync -1;";
  const auto set = [&](const char* field, const std::string& operands) {
    text += fmt::format("@first tensormap.replace.tile.{}.shared::cta.b1024.b64 [own], {};", field,
                        operands);
  };
  set("global_address", "in");
  set("rank", "2");
  set("elemtype", "7");
  set("fill_mode", std::to_string(fill));
  constexpr int kExtents[] = {6, 4, 2}, kStrides[] = {32, 128, 0}, kBox[] = {4, 3, 2};
  for (int axis = 0; axis < 3; ++axis) {
    set("global_dim", fmt::format("{}, {}", axis, kExtents[axis]));
    set("global_stride", fmt::format("{}, {}", axis, kStrides[axis]));
    set("box_dim", fmt::format("{}, {}", axis, kBox[axis]));
    set("element_stride", fmt::format("{}, {}", axis, axis == 1 ? 2 : 1));
  }
  return text + fmt::format(R"(
    tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [map], [own], 128;
    fence.proxy.tensormap::generic.acquire.gpu [map], 128;
    @first cp.async.bulk.tensor.3d.{} [tile], [map, {{{}}}], [bar];)",
                            kLoad, corner);
}

TEST(BulkCopies, ABoxTakesStridesAndFillsItsEdges) {
  using Floats = std::vector<float>;
  EXPECT_EQ(tile_after(load_box("0, 1, 0"), 64),
            Floats({9, 10, 11, 12, 25, 26, 27, 28, 41, 42, 43, 44, 57, 58, 59, 60}));
  EXPECT_EQ(tile_after(load_box("4, -1, 1"), 64),
            Floats({0, 0, 0, 0, 45, 46, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}));
  const Floats filled = tile_after(load_box("4, 0, 0", 1), 64);
  EXPECT_EQ(filled[1], 6);
  EXPECT_TRUE(std::isnan(filled[2]));
  EXPECT_TRUE(throws([] { tile_after(load_box("1, 0, 0"), 64); }, ErrorCode::fault,
                     {"misaligned", "4 bytes into a row"}));
}

TEST(BulkCopies, GlobalMemoryNeedsItsOwnProxyFence) {
  const auto after = [](std::string_view fence) {
    return tile_after(fmt::format("@first st.global.f32 [in+4], 9.0; {}; @first cp.async.bulk.{} "
                                  "[tile], [in], 16, [bar];",
                                  fence, kLoad),
                      16);
  };
  EXPECT_EQ(after("fence.proxy.async.global"), std::vector<float>({1, 9, 3, 4}));
  EXPECT_TRUE(throws([&] { after("fence.proxy.async.shared::cta"); }, ErrorCode::fault,
                     {"missing proxy fence", "argument 1"}));
}

TEST(BulkCopies, WaitingForTheReadsLeavesTheWritesInFlight) {
  const auto after = [](std::string_view wait) {
    return tile_after(
        fmt::format(R"(@first st.shared.v4.f32 [own], {{7.0, 7.0, 7.0, 7.0}}; fence.proxy.async;
        @first cp.async.bulk.global.shared::cta.bulk_group [in], [own], 16;
        cp.async.bulk.commit_group; cp.async.bulk.{};
        @first cp.async.bulk.{} [tile], [in], 16, [bar];)",
                    wait, kLoad),
        16);
  };
  EXPECT_EQ(after("wait_group 0"), std::vector<float>(4, 7));
  for (const char* wait : {"wait_group.read 0", "wait_group 1"}) {
    EXPECT_TRUE(throws([&] { after(wait); }, ErrorCode::fault, {"race", "in flight"}));
  }
}

TEST(BulkCopies, GoFromOneBlockToAnother) {
  const std::string body =
      R"(cvt.rn.f32.u32 v, %ctaid.x; @first st.shared.v4.f32 [own], {v, v, v, 5.0};
      fence.proxy.async; xor.b32 w, %ctaid.x, 1;
      mapa.shared::cluster.u32 v, tile, w; mapa.shared::cluster.u32 w, bar, w;
      @first cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [v], [own], 16, [w];)";
  EXPECT_EQ(tile_after(body, 16, 2), std::vector<float>({1, 1, 1, 5, 0, 0, 0, 5}));
}

TEST(Mbarriers, AParityMustTellItsPhaseWhicheverWarpRunsFirst) {
  // One warp ends `phases` phases by itself, and the other waits once.
  const auto run = [](int signaller, int phases, int parity) {
    run_block(fmt::format(R"(.version 8.0
.target sm_80
.address_size 64
.entry k() {{
  .shared .b64 bar; .reg .b32 v; .reg .pred first, p;
  setp.eq.u32 first, %tid.x, 0; mov.b32 v, 0;
  @first mbarrier.init.shared.b64 [bar], 32;
  bar.sync 0;
  setp.ne.u32 p, %warpid, {}; @p bra L;
  A: mbarrier.arrive.shared.b64 _, [bar];
  add.u32 v, v, 1; setp.lt.u32 p, v, {}; @p bra A; ret;
  L: mbarrier.test_wait.parity.shared.b64 p, [bar], {}; @!p bra L;
}})",
                          signaller, phases, parity),
              "k", 64, {});
  };
  for (const int signaller : {0, 1}) {
    EXPECT_NO_THROW(run(signaller, 1, 0));
    for (const int phases : {1, 2}) {
      EXPECT_TRUE(
          throws([&] { run(signaller, phases, 1); }, ErrorCode::fault, {"wrong parity", "PTX:12"}));
    }
  }
}

}  // namespace
}  // namespace loopwright
