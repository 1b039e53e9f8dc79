#include <absl/strings/str_split.h>
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "sim/kernels.h"
#include "sim/kernels/hopper_faults.h"
#include "support/errors.h"

namespace loopwright {
namespace {

struct Spoiled {
  HopperFault fault;
  const char* kind;
  std::vector<const char*> lines;  ///< The marks of those that the report must name.
};

class Hopper : public CompiledKernels {
 protected:
  static void run(const SimLaunch& launch) {
    static const std::string text = ptx("hopper");
    Simulator({.compute_capability = 90}).run(text, launch);
  }

  /// No size is a whole number of tiles, and the last block has no rows at all.
  static constexpr int64_t kM = 300, kN = 28, kK = 296;
  const Tensor a_ = whole_numbers(f16, {kM, kK}, 1), b_ = whole_numbers(f16, {kK, kN}, 2);
  const Tensor c_ = Tensor::zeros(f32, {kM, kN});

  SimLaunch ring(HopperFault fault) const {
    return {"ring",
            {{4, 1, 1}, {384, 1, 1}, 48 << 10},
            {{a_, "A", false, {128, 64}, 128},
             {transposed(b_), "B", false, {8, 64}, 128},
             {c_, "C", true, {64, 16}},
             int_argument(kN),
             int_argument(kK),
             int_argument(fault)}};
  }

  template <class Launch>
  static void check(const std::vector<Spoiled>& cases, Launch launch) {
    const std::vector<std::string> source =
        absl::StrSplit(read_file("tests/sim/kernels/hopper.cu"), '\n');
    for (const Spoiled& test : cases) {
      SCOPED_TRACE(fmt::format("fault {}", static_cast<int>(test.fault)));
      try {
        run(launch(test.fault));
        ADD_FAILURE() << "nothing is reported";
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::fault);
        EXPECT_THAT(error.message(), testing::HasSubstr(test.kind)) << error.what();
        for (const char* mark : test.lines) {
          const auto line =
              std::find_if(source.begin(), source.end(), [&](const std::string& text) {
                return text.ends_with(fmt::format("// [{}]", mark));
              });
          EXPECT_THAT(error.what(), testing::ContainsRegex(fmt::format("hopper.cu:{}([^0-9]|$)",
                                                                       line - source.begin() + 1)))
              << mark;
        }
      }
    }
  }
};

TEST_F(Hopper, ARingOfTilesGivesTheProduct) {
  const std::vector<double> expected = multiply_add(a_, b_, c_);
  run(ring(kNoFault));
  EXPECT_EQ(values_of(c_), expected);
}

TEST_F(Hopper, TheRingNeedsEachFenceAndWait) {
  check({{kNoInitFence, "race", {"init"}},
         {kNoFirstClusterBarrier, "may not have started", {"multicast"}},
         {kNoEmptyWait, "invalid arrival", {"expect"}},
         {kNoFullWait, "race", {"wgmma", "load"}},
         {kNoWgmmaFence, "missing wgmma fence", {"wgmma"}},
         {kNoCommit, "race", {"wgmma", "load"}},
         {kNoWaitBeforeRelease, "race", {"wgmma", "load"}},
         {kNoWaitBeforeSums, "an accumulator while its wgmma is in flight", {"wgmma", "sums"}},
         {kNoRemoteRelease, "deadlock", {"empty", "full"}},
         {kNoStoreWait, "race", {"store", "sums"}},
         {kNoBarrierAfterStoreWait, "race", {"store", "sums"}},
         {kNoProxyFence, "missing proxy fence", {"store", "sums"}},
         {kNoBarrierBeforeStore, "race", {"store", "sums"}},
         {kNoStoreCommit, "race", {"store", "sums"}},
         {kNoLastStoreWait, "when the block exits", {"store"}},
         {kNoLastClusterBarrier, "exited", {"release"}}},
        [&](HopperFault fault) { return ring(fault); });
}

TEST_F(Hopper, TheRingNeedsTheRightCounts) {
  check({{kBytesOfOneCopy, "wrong byte count", {"expect", "multicast"}},
         {kFewerBytes, "wrong byte count", {"expect", "multicast"}},
         {kMoreBytes, "wrong byte count", {"expect", "full"}},
         {kProducerParity, "waits forever for parity 0", {"empty"}},
         {kConsumerParity, "race", {"full", "wgmma"}},
         {kStuckParity, "race", {"full", "wgmma"}},
         {kKeptRegisters, "deadlock", {"registers"}},
         {kBarrierCount, "deadlock", {"barrier"}}},
        [&](HopperFault fault) { return ring(fault); });
}

TEST_F(Hopper, TilesThatThreadsWriteNeedFences) {
  const Tensor a = whole_numbers(f16, {64, 16}, 1), b = whole_numbers(f16, {32, 16}, 2);
  const Tensor c = Tensor::zeros(f32, {64, 16});
  const auto staged = [&](HopperFault fault) {
    return SimLaunch{"staged", {.block = {128, 1, 1}}, {{a}, {b}, {c}, int_argument(fault)}};
  };
  const Tensor both = Tensor::zeros(f32, {16, 16});
  for (int64_t i = 0; i < 256; ++i) {
    both.set(i, Scalar::from_float(f32, -2 * b.get(i).as_float() - b.get(256 + i).as_float()));
  }
  const std::vector<double> expected = multiply_add(a, both, c);
  run(staged(kNoFault));
  EXPECT_EQ(values_of(c), expected);
  check({{kNoTileFence, "missing proxy fence", {"first tile", "first product"}},
         {kFenceInOneThread, "missing proxy fence", {"first tile", "first product"}},
         {kFenceBeforeWrite, "missing proxy fence", {"first tile", "first product"}},
         {kNoTileBarrier, "race", {"first tile", "first product"}},
         {kEarlyOverwrite, "race", {"first product", "second tile"}},
         {kEarlyRegisterWrite, "writes a register of A", {"first product", "register"}},
         {kNoSecondWgmmaFence, "missing wgmma fence", {"scale", "second product"}}},
        staged);
}

TEST_F(Hopper, BlocksOfAClusterShareTheirMemory) {
  const Tensor data = whole_numbers(i32, {2, 4, 32}, 1);
  const std::vector<int> given = data.to_vector<int>();
  const auto exchange = [&](HopperFault fault) {
    return SimLaunch{.kernel = "exchange",
                     .config = {{4, 2, 1}, {32, 1, 1}},
                     .arguments = {{data}, int_argument(fault)},
                     .cluster = {{2, 2, 1}}};
  };
  run(exchange(kNoFault));
  for (size_t i = 0; i < given.size(); ++i) {
    const size_t x = i / 32 % 4, rank = i / 128 * 2 + x % 2;
    const auto of = [&](size_t r, size_t thread) {
      return given[(r % 4 / 2 * 4 + x / 2 * 2 + r % 2) * 32 + thread];
    };
    ASSERT_EQ(data.get(static_cast<int64_t>(i)).as_int(),
              given[i] + of(rank + 3, i % 32) + of(rank + 1, i % 32) + of(rank, 31 - i % 32));
  }
  check({{kNoStartBarrier, "may not have started", {"give"}},
         {kNoMiddleBarrier, "race", {"give", "take"}},
         {kNoEndBarrier, "exited", {"take"}},
         {kNoAsyncStoreWait, "race", {"sent"}}},
        exchange);
}

TEST_F(Hopper, ALaunchMustFitTheKernelAndTheRulesOfMaps) {
  const auto refused = [&](auto spoil, ErrorCode code, const char* why) {
    SimLaunch launch = ring(kNoFault);
    spoil(launch);
    return throws([&] { run(launch); }, code, {why});
  };
  constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;
  EXPECT_TRUE(
      refused([](SimLaunch& l) { l.config.grid[0] = 3; }, kInvalid, "no multiple of the cluster"));
  EXPECT_TRUE(refused(
      [](SimLaunch& l) {
        l.cluster = {4, 1, 1};
      },
      kInvalid, "requires the cluster (2, 1, 1)"));
  EXPECT_TRUE(refused([](SimLaunch& l) { l.arguments[0].box = {128}; }, kInvalid, "another rank"));
  EXPECT_TRUE(refused([](SimLaunch& l) { l.arguments[0].swizzle_bytes = 64; }, kInvalid,
                      "more than the swizzle's 64"));
  EXPECT_TRUE(refused([](SimLaunch& l) { l.arguments[3] = l.arguments[0]; }, kInvalid,
                      "argument 4 is a tensor map"));
  EXPECT_TRUE(refused([](SimLaunch& l) { l.arguments[0] = {Tensor::zeros(u8, {128})}; },
                      ErrorCode::fault, "invalid tensor map"));
  EXPECT_TRUE(refused([](SimLaunch& l) { l.config.shared_bytes = 44 << 10; }, ErrorCode::fault,
                      "out of bounds"));
}

}  // namespace
}  // namespace loopwright
