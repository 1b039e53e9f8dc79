// What a call does around its kernels, seen on the simulator.

#include <gtest/gtest.h>

#include "codegen/arguments.h"
#include "codegen/export.h"
#include "ir/text.h"
#include "runtime/nvrtc.h"
#include "runtime/os/process.h"
#include "support/errors.h"

namespace loopwright {
namespace {

using Floats = std::vector<float>;

class Launcher : public testing::Test {
 protected:
  void SetUp() override {
    if (!nvrtc_available()) GTEST_SKIP() << "NVRTC is not installed";
  }
  void TearDown() override { EXPECT_EQ(simulator_.leaks(), std::vector<std::string>()); }

  Kernel gather() const {
    return compile(parse_function(R"(
@T.prim_func
def gather(x: T.handle, at: T.handle, y: T.handle):
    n = T.int32()
    X = T.match_buffer(x, (n,), "float32")
    At = T.match_buffer(at, (n,), "int32")
    Y = T.match_buffer(y, (n,), "float32")
    Twice = T.alloc_buffer((n,), "float32")
    for i in range(n):
        Twice[i] = X[i] * T.float32(2)
    for i in range(n):
        Y[i] = Twice[At[i]]
    return Twice
)"),
                   Target::sim(), {.simulator = simulator_});
  }

  Simulator simulator_{{.memory_bytes = 1 << 20}};
  const Tensor x_ = Tensor::of<float>({3}, {1, 2, 3});
  const Tensor at_ = Tensor::of<int32_t>({3}, {2, 0, 1});
  const Tensor y_ = Tensor::zeros(f32, {3});
};

TEST_F(Launcher, TakesHostTensorsDeviceTensorsOrBoth) {
  const Kernel kernel = gather();
  const CudaDevice& device = *kernel.cuda_device();
  const auto on_host = [&](const Tensor& t) {
    return (t.device().is_cpu() ? t : device.download(t)).to_vector<float>();
  };
  EXPECT_EQ(kernel(x_, at_, y_).at(0).to_vector<float>(), (Floats{2, 4, 6}));
  EXPECT_EQ(y_.to_vector<float>(), (Floats{6, 2, 4}));
  for (const Tensor& at : {at_, device.upload(at_)}) {
    const Tensor y = device.empty(f32, {3});
    EXPECT_EQ(on_host(kernel(device.upload(x_), at, y).at(0)), (Floats{2, 4, 6}));
    EXPECT_EQ(on_host(y), (Floats{6, 2, 4}));
  }
}

TEST_F(Launcher, AFaultOrAFullDeviceIsNamedAndLeaksNothing) {
  const Kernel kernel = gather();
  EXPECT_TRUE(throws(
      [&] {
        kernel(x_, Tensor::of<int32_t>({3}, {0, 3, 1}), y_);
      },
      ErrorCode::fault, {"read of Twice", "out of bounds", "index is 3"}));
  EXPECT_TRUE(throws(
      [&] {
        kernel.call(make_arguments(kernel.function(), {{{"n", 100000}}}));
      },
      ErrorCode::device, {"400000 bytes"}));
}

TEST_F(Launcher, TimesKernelsApartFromTransfers) {
  const Timing timing = gather().time({x_, at_, y_}, {.seconds = 0, .min_samples = 3});
  EXPECT_GE(timing.compute.samples, 3);
  EXPECT_EQ(timing.transfers.samples, timing.compute.samples);
}

TEST_F(Launcher, ASavedKernelRuns) {
  const TemporaryFolder folder;
  save_kernel(folder / "gather", gather());
  load_kernel(folder / "gather")(x_, at_, y_);
  EXPECT_EQ(y_.to_vector<float>(), (Floats{6, 2, 4}));
}

}  // namespace
}  // namespace loopwright
