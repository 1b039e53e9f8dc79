// What threads may share. Each test checks results, and ThreadSanitizer checks the rest.

#include <gtest/gtest.h>

#include <future>
#include <latch>

#include "auto/auto_schedule.h"
#include "codegen/arguments.h"
#include "codegen/compile.h"
#include "codegen/reference.h"
#include "ir/equal.h"
#include "ir/json.h"
#include "ir/text.h"
#include "runtime/nvrtc.h"
#include "support/workloads.h"

namespace loopwright {
namespace {

constexpr int kThreads = 4;

/// Calls `work(0)`, `work(1)` and so on at once, and throws what any of them threw.
template <class Work>
void together(const Work& work) {
  std::latch start(kThreads);
  std::vector<std::future<void>> runs(kThreads);
  for (int at = 0; at < kThreads; ++at) {
    runs[at] = std::async(std::launch::async, [&, at] {
      start.arrive_and_wait();
      work(at);
    });
  }
  for (std::future<void>& run : runs) run.get();
}

Reference reference_of(const Function& function) {
  return {function, make_arguments(function, {{{"m", 9}, {"n", 37}}})};
}

TEST(Threads, PrintAndReadOneFunction) {
  const Function function = workloads::layer_norm();
  together([&](int) {
    EXPECT_TRUE(structural_equal(function, parse_function(to_text(function))));
    EXPECT_TRUE(structural_equal(function, function_from_json(to_json(function))));
  });
}

TEST(Threads, ScheduleAndLowerCopiesOfOneSchedule) {
  Schedule shared(workloads::dense_relu());
  shared.apply_text("sch.compute_inline('biased')");
  std::vector<std::string> sources(kThreads);
  together([&](int at) {
    const Target target = at % 2 == 0 ? Target::cpu() : Target::cuda("sm_80");
    Schedule own = shared;
    auto_schedule(own, target, {{"m", 256}, {"n", 256}, {"k", 256}});
    sources[at] = emit(own.function(), target);
  });
  EXPECT_EQ(sources[0], sources[2]);
  EXPECT_EQ(sources[1], sources[3]);
}

class OnTarget : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (target().is_gpu() && !nvrtc_available()) GTEST_SKIP() << "NVRTC is not installed";
  }
  static Target target() { return Target::parse(GetParam()); }
};

TEST_P(OnTarget, CompileOneFunction) {
  const Function function = workloads::softmax();
  const Reference reference = reference_of(function);
  together([&](int) {
    EXPECT_LT(reference.check(compile(auto_schedule(function, target()).function(), target())),
              1e-5);
  });
}

TEST_P(OnTarget, CallOneKernel) {
  // The temporaries come from the kernel's heap, and the loops share the pool.
  Schedule schedule(workloads::blur());
  for (const char* block : {"wide", "Y"}) {
    const LoopRef rows = schedule.get_loops(schedule.get_block(block))[0];
    if (target().is_gpu()) {
      schedule.bind(rows, Thread::block_x);
    } else {
      schedule.parallel(rows);
    }
  }
  const Kernel kernel = compile(schedule.function(), target(), {.threads = 3});
  const Reference reference = reference_of(schedule.reference());
  together([&](int) {
    for (int round = 0; round < 5; ++round) EXPECT_LT(reference.check(kernel), 1e-5);
  });
}

INSTANTIATE_TEST_SUITE_P(Threads, OnTarget, testing::Values("interp", "cpu", "sim"),
                         [](const auto& given) { return std::string(given.param); });

}  // namespace
}  // namespace loopwright
