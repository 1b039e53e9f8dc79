// A write must be ordered after every earlier reader, whichever of them it has not waited for.

#include <fmt/core.h>

#include "sim/kernels.h"
#include "support/errors.h"

namespace loopwright {
namespace {

/// A kernel in which `me` is `index`, and `late` tells whether that is the argument `which`.
std::string readers_kernel(std::string_view index, std::string_view body) {
  return fmt::format(R"(.version 8.0
.target sm_80
.address_size 64
.entry k(.param .u64 data, .param .u32 which) {{
  .reg .b32 me, v, w; .reg .b64 at; .reg .pred late, first, p;
  .shared .b32 cell; .shared .b64 bar;
  ld.param.u64 at, [data]; ld.param.u32 v, [which];
  mov.u32 me, {}; setp.eq.u32 late, me, v; setp.eq.u32 first, me, 0;
  {}
}})",
                     index, body);
}

/// Each of `count` but the first is in turn the one that reads only after it has signalled.
void check_each_reader(const std::string& ptx, const LaunchConfig& config, int count, int step,
                       const char* form) {
  const auto run = [&](int late) {
    Simulator().run(ptx, {"k", config, {{Tensor::zeros(i32, {2})}, int_argument(late)}});
  };
  EXPECT_NO_THROW(run(-1));
  for (int late = 1; late < count; late += step) {
    EXPECT_TRUE(throws([&] { run(late); }, ErrorCode::fault,
                       {"race", fmt::format(fmt::runtime(form), late)}));
  }
}

TEST(Readers, EachThreadBeforeAnMbarrier) {
  const std::string ptx = readers_kernel("%tid.x", R"(
    @first st.shared.b32 [cell], 1;
    @first mbarrier.init.shared.b64 [bar], 200;
    bar.sync 0;
    @late mbarrier.arrive.shared.b64 _, [bar];
    ld.shared.b32 w, [cell];
    @!late mbarrier.arrive.shared.b64 _, [bar];
    L: mbarrier.test_wait.parity.shared.b64 p, [bar], 0;
    @!p bra L;
    @first st.shared.b32 [cell], 2;)");
  check_each_reader(ptx, {.block = {200, 1, 1}}, 200, 3,
                    "thread ({}, 0, 0) of block (0, 0, 0) reads");
}

TEST(Readers, EachWarpBeforeANamedBarrier) {
  const std::string ptx = readers_kernel("%tid.y", R"(
    @late bar.arrive 1, 256;
    ld.global.b32 w, [at];
    @late ret;
    bar.sync 1, 256;
    setp.eq.and.u32 p, %tid.x, 0, first;
    @p st.global.b32 [at], 2;)");
  check_each_reader(ptx, {.block = {32, 8, 1}}, 8, 1, ", {}, 0) of block (0, 0, 0) reads");
}

TEST(Readers, EachLaneBeforeASyncOfSomeLanes) {
  const std::string ptx = readers_kernel("%tid.x", R"(
    ld.global.b32 w, [at];
    @late ret;
    shl.b32 w, 1, v; not.b32 w, w;
    bar.warp.sync w;
    @first st.global.b32 [at], 2;)");
  check_each_reader(ptx, {.block = {32, 1, 1}}, 32, 1,
                    "thread ({}, 0, 0) of block (0, 0, 0) reads");
}

TEST(Readers, EachBlockBeforeAFence) {
  const std::string ptx = readers_kernel("%ctaid.x", R"(
    ld.global.b32 w, [at];
    @!late fence.acq_rel.gpu;
    red.global.add.u32 [at+4], 1;
    @!first ret;
    L: ld.volatile.global.u32 w, [at+4];
    setp.lt.u32 p, w, 12;
    @p bra L;
    st.global.b32 [at], 2;)");
  check_each_reader(ptx, {.grid = {12, 1, 1}}, 12, 1, "of block ({}, 0, 0) reads");
}

}  // namespace
}  // namespace loopwright
