// Compiling, calling, timing and exporting, as release 1.0 offered them.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <loopwright/loopwright.h>

namespace lw = loopwright;

namespace {

using testing::ElementsAre;

static_assert(LOOPWRIGHT_VERSION_MAJOR >= 1);

lw::Function twice() {
  lw::FunctionBuilder f("twice");
  auto n = f.size("n");
  auto x = f.input("X", lw::f32, {n});
  f.output(f.compute("Y", {n}, [&](const lw::Expr& i) { return x(i) * 2; }));
  return f.build();
}

TEST(Release1Kernel, IsCalledCheckedAndTimed) {
  const lw::Target target = lw::Target::parse("cpu");
  const lw::Kernel kernel = lw::compile(lw::auto_schedule(twice(), target, {{"n", 3}}).function(),
                                        target, {.threads = 1});
  const float values[] = {1, 2, 3};
  const auto x = lw::Tensor::wrap(values, {3});
  const auto y = lw::Tensor::empty(lw::f32, {3});
  kernel.call({x, y}, {.threads = 2});
  EXPECT_THAT(y.to_vector<float>(), ElementsAre(2, 4, 6));
  EXPECT_EQ(lw::Tensor::from_dlpack(y.to_dlpack()).view({1}, {}, 2).at<float>(0), 6);
  EXPECT_TRUE(kernel.writes(1));
  EXPECT_EQ(lw::Reference(twice(), {x, y}).check(kernel), 0);
  EXPECT_GT(kernel.time({x, y}).call.median, 0);
}

TEST(Release1Kernel, ErrorsHaveCodes) {
  try {
    lw::compile(twice(), lw::Target::cpu())(lw::Tensor::zeros(lw::f32, {3}),
                                            lw::Tensor::zeros(lw::f32, {2}));
    FAIL();
  } catch (const lw::Error& error) {
    EXPECT_EQ(error.code(), lw::ErrorCode::invalid_argument);
  }
}

TEST(Release1Kernel, CallsBackIntoCpp) {
  lw::FunctionBuilder f("fill");
  f.call("set", {lw::address_of(f.output("Y", lw::i32, {1}), {0}), 7});
  lw::Externs externs;
  externs.add("set", [](int32_t* place, int32_t value) { *place = value; });
  const auto y = lw::Tensor::zeros(lw::i32, {1});
  lw::compile(f.build(), lw::Target::cpu(), {.externs = externs})(y);
  EXPECT_THAT(y.to_vector<int32_t>(), ElementsAre(7));
}

TEST(Release1Kernel, IsEmittedExportedAndTuned) {
  const lw::Function fixed = lw::specialize(twice(), {{"n", 64}});
  EXPECT_THAT(lw::emit(fixed, lw::Target::cuda("sm_90")), testing::HasSubstr("__global__"));
  EXPECT_EQ(lw::export_source(fixed, lw::Target::cpu(), "doubled").size(), 2);
  const lw::TuneResult best =
      lw::tune(fixed, lw::Target::cpu(), lw::make_arguments(fixed), {.budget_seconds = 0.01});
  lw::Schedule schedule(fixed);
  schedule.apply(best.trace);
  EXPECT_NO_THROW(lw::Reference(fixed, lw::make_arguments(fixed))
                      .check(lw::compile(schedule.function(), lw::Target::cpu())));
}

TEST(Release1Kernel, RunsOnTheSimulator) {
  if (!lw::nvrtc_available()) GTEST_SKIP() << "NVRTC is not installed";
  const lw::Simulator simulator;
  const lw::Kernel kernel = lw::compile(twice(), lw::Target::sim(), {.simulator = simulator});
  const lw::CudaDevice& device = *kernel.cuda_device();
  const lw::Tensor y = device.empty(lw::f32, {2});
  kernel(device.upload(lw::Tensor::of<float>({2}, {1, 2})), y);
  device.synchronize();
  const lw::Tensor host = device.download(y);
  EXPECT_THAT(host.to_vector<float>(), ElementsAre(2, 4));
  EXPECT_EQ(simulator.profiles().size(), 1);
}

}  // namespace
