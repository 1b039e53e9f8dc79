#include "sim/kernels.h"
#include "support/errors.h"

namespace loopwright {
namespace {

struct Planted {
  const char* kernel;
  int64_t blocks;
  const char* kind;
  const char* detail;
};

constexpr Planted kPlanted[] = {
    {"read_after_write", 1, "race", "shared tile"},
    {"write_after_read", 1, "race", "thread (63, 0, 0) of block (0, 0, 0) writes"},
    {"within_warp", 1, "race", "thread (1, 0, 0) of block (0, 0, 0) writes"},
    {"warp_sync_between_warps", 1, "race", "shared tile"},
    {"half_warp_sync", 1, "race", "thread (16, 0, 0)"},
    {"neighbouring_bytes", 1, "race", "1 byte at offset 0 of data"},
    {"byte_of_a_vector", 1, "race", "1 byte at offset 15 of data"},
    {"between_blocks", 2, "race", "thread (63, 0, 0) of block (0, 0, 0) writes"},
    {"reader_in_another_block", 2, "race", "of block (0, 0, 0) reads"},
    {"sum_without_atomics", 2, "race", "offset 0 of data"},
    {"atomic_before_its_zeroing", 1, "race", "atomically writes"},
    {"read_of_unfinished_atomics", 1, "race", "atomically writes"},
    {"message_without_fence", 2, "race", "of block (1, 0, 0) writes"},
    {"message_with_block_fence", 2, "race", "of block (1, 0, 0) writes"},
    {"lock_without_fence", 2, "race", "offset 0 of data"},
    {"named_barrier", 1, "race", "shared tile"},
    {"copy_in_flight", 1, "race", "asynchronous copy"},
    {"barrier_before_copy_wait", 1, "race", "shared tile"},
    {"past_global", 1, "out of bounds", "writes 4 bytes at offset 1024 of data (1024 bytes)"},
    {"before_global", 1, "out of bounds", "reads 4 bytes at offset -4 of data"},
    {"null_pointer", 1, "out of bounds", "at 0x0"},
    {"into_next_shared_array", 1, "out of bounds", "offset 256 of shared first (256 bytes)"},
    {"past_dynamic_shared", 1, "out of bounds", "offset 256 of shared dynamic"},
    {"past_local", 1, "out of bounds", "local memory"},
    {"misaligned_vector", 1, "misaligned", "16 bytes at offset 8 of data"},
    {"unwritten_shared", 2, "uninitialized", "offset 252 of shared tile"},
    {"read_ahead", 1, "uninitialized", "thread (63, 0, 0) of block (0, 0, 0) uses"},
    {"address_from_unwritten", 1, "uninitialized", "shared index"},
    {"everyone_stores", 1, "race", "shared value"},
    {"unwritten_local", 1, "uninitialized", "thread (7, 0, 0)"},
    {"barrier_in_a_condition", 1, "divergent barrier", "thread (40, 0, 0)"},
    {"two_barriers", 1, "divergent barrier", "another barrier"},
    {"shuffle_without_its_lanes", 1, "divergent barrier", "thread (16, 0, 0)"},
    {"endless", 1, "step budget", "1000000 instructions"},
    {"false_assertion", 1, "assertion", "threadIdx.x + planted < 64"},
};

using Faults = CompiledKernels;

void run_planted(const std::string& ptx, const Planted& test, bool planted) {
  Simulator({.step_budget = 1'000'000})
      .run(ptx, {test.kernel,
                 {{test.blocks, 1, 1}, {64, 1, 1}, 256},
                 {{Tensor::zeros(i32, {256}), "data"}, int_argument(planted ? 1 : 0)}});
}

TEST_F(Faults, EachPlantedOneIsCaughtAndItsTwinIsNot) {
  for (const char* build : {"faults", "faults_debug"}) {
    const std::string text = ptx(build);
    for (const Planted& test : kPlanted) {
      SCOPED_TRACE(std::string(build) + " " + test.kernel);
      EXPECT_NO_THROW(run_planted(text, test, false));
      EXPECT_TRUE(throws([&] { run_planted(text, test, true); }, ErrorCode::fault,
                         {test.kind, test.detail, test.kernel}));
    }
  }
}

TEST_F(Faults, ARaceNamesBothLines) {
  EXPECT_TRUE(throws([&] { run_planted(ptx("faults"), kPlanted[2], true); }, ErrorCode::fault,
                     {"faults.cu:32\n", "faults.cu:30,"}));
}

TEST_F(Faults, AnOutputMayBeWrittenButNotRead) {
  const auto run = [&](const char* kernel) {
    run_block(ptx("faults"), kernel, 64, {{Tensor::zeros(i32, {256}), "C", true}, int_argument(0)});
  };
  EXPECT_NO_THROW(run("past_global"));
  EXPECT_TRUE(throws([&] { run("before_global"); }, ErrorCode::fault, {"uninitialized", "of C"}));
}

TEST(Doubts, FollowEachHalfOfAWord) {
  const auto store = [](const std::string& half) {
    const std::string ptx = R"(
.version 7.0
.target sm_80
.address_size 64
.visible .entry half(.param .u64 out) {
  .shared .align 4 .b8 word[4];
  .reg .b16 %low, %high;
  .reg .b32 %both;
  .reg .b64 %to;
  st.shared.u16 [word], 7;
  ld.shared.u32 %both, [word];
  mov.b32 {%low, %high}, %both;
  ld.param.u64 %to, [out];
  st.global.u16 [%to], )" + half +
                            R"(;
  ret;
}
)";
    Simulator().run(ptx, {"half", {}, {{Tensor::zeros(u16, {1})}}});
  };
  EXPECT_NO_THROW(store("%low"));
  EXPECT_TRUE(throws([&] { store("%high"); }, ErrorCode::fault, {"uninitialized"}));
}

TEST_F(Faults, ATiledMatmulNeedsBothBarriers) {
  const Tensor a = whole_numbers(f32, {32, 32}, 1), b = whole_numbers(f32, {32, 32}, 2);
  const Tensor c = Tensor::zeros(f32, {32, 32});
  const std::vector<double> expected = multiply_add(a, b, c);
  const auto run = [&](int omitted) {
    Simulator().run(ptx("faults"), {"tiled_matmul",
                                    {{2, 2, 1}, {16, 16, 1}},
                                    {{a}, {b}, {c}, int_argument(32), int_argument(omitted)}});
  };
  EXPECT_TRUE(throws([&] { run(1); }, ErrorCode::fault, {"race", "_tile"}));
  EXPECT_TRUE(throws([&] { run(2); }, ErrorCode::fault, {"race", "_tile"}));
  EXPECT_EQ(values_of(c), std::vector<double>(1024)) << "a failed run changes no tensor";
  run(0);
  EXPECT_EQ(values_of(c), expected);
}

}  // namespace
}  // namespace loopwright
