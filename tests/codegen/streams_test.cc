// Calls on a user's streams, and as graphs. The simulator reports any race between streams.

#include <gmock/gmock.h>

#include "codegen/export.h"
#include "ir/text.h"
#include "runtime/cuda/primary_context.h"
#include "runtime/nvrtc.h"
#include "runtime/os/process.h"
#include "sim/device/driver.h"
#include "support/errors.h"
#include "support/run.h"

namespace loopwright {
namespace {

class Streams : public testing::Test {
 protected:
  void SetUp() override {
    if (!nvrtc_available()) GTEST_SKIP() << "NVRTC is not installed";
  }
  void TearDown() override {
    for (CudaStream stream : std::exchange(streams_, {})) current()->stream_destroy(stream);
    device_.reset();
    EXPECT_EQ(simulator_.leaks(), std::vector<std::string>());
    const std::optional<Error> error = simulator_.last_error();
    EXPECT_FALSE(error) << error->what();
  }

  /// Five kernels, whose temporaries have three sizes.
  static Function chain() {
    return parse_function(R"(
@T.prim_func
def chain(x: T.handle, at: T.handle, gain: T.float32):
    n = T.int32()
    X = T.match_buffer(x, (n,), "float32")
    At = T.match_buffer(at, (4,), "int32")
    A = T.alloc_buffer((n, 90), "float32")
    B = T.alloc_buffer((n, 30), "float32")
    C = T.alloc_buffer((n, 30), "float32")
    D = T.alloc_buffer((n, 10), "float32")
    Y = T.alloc_buffer((n,), "float32")
    for i, j in T.grid(n, 90):
        A[i, j] = X[i] * gain + T.Cast("float32", j)
    for i, j in T.grid(n, 30):
        B[i, j] = A[i, j] * A[n - 1 - i, 89 - j]
    for i, j in T.grid(n, 30):
        C[i, j] = B[i, j] - B[n - 1 - i, 29 - j]
    for i, j in T.grid(n, 10):
        D[i, j] = C[i, 3 * j] + B[i, j] + C[n - 1 - i, 29 - j]
    for i in range(n):
        Y[i] = D[i, At[i % 4]] + D[n - 1 - i, 9 - At[0]]
    return Y
)");
  }

  Kernel build() const { return compile(chain(), Target::sim(), {.simulator = simulator_}); }
  const CudaDevice& device() const { return *device_; }
  PrimaryContext::Current current() const {
    return PrimaryContext::Current(CudaContext::of(device()).primary());
  }
  CudaStream new_stream() {
    current()->stream_create(&streams_.emplace_back(), kCuStreamNonBlocking);
    return streams_.back();
  }
  uint64_t graphs_launched() const { return sim::Driver::of(simulator_).graph_launches(); }
  ptrdiff_t results_alive() const {
    return std::ranges::count_if(simulator_.leaks(),
                                 [](const std::string& leak) { return leak.starts_with("Y ("); });
  }

  /// Every tensor is dropped while its kernels may still be running.
  Tensor call(const Kernel& kernel, const Tensor& x, float gain, CudaStream stream) const {
    const std::vector<ParamValue> arguments = {device().upload(x), device().upload(at_),
                                               Scalar::from_float(f32, gain)};
    return kernel.call(arguments, {.stream = stream}).at(0);
  }

  void expect_right(const Kernel& kernel, int64_t n, float gain, CudaStream stream) const {
    const Tensor x = Tensor::random(f32, {n}, n);
    EXPECT_TRUE(same_tensor(interpret(chain(), {x, at_, Scalar::from_float(f32, gain)}).at(0),
                            device().download(call(kernel, x, gain, stream), stream)));
  }

  Simulator simulator_;
  std::optional<CudaDevice> device_ = simulator_.device();
  std::vector<CudaStream> streams_;
  Tensor at_ = Tensor::of<int32_t>({4}, {2, 0, 9, 5});
};

TEST_F(Streams, TensorsMayBeDroppedWhileTheirStreamIsBusy) {
  const Kernel kernel = build();
  CudaStream first = new_stream(), second = new_stream();
  for (int turn = 0; turn < 6; ++turn)
    call(kernel, Tensor::zeros(f32, {3}), 1, turn % 2 == 0 ? first : second);
  EXPECT_EQ(results_alive(), 2);
  device().synchronize(first);
  device().synchronize(second);
  EXPECT_EQ(results_alive(), 0);
}

TEST_F(Streams, AResultOutlastsTheUsersOwnWorkOnItsStreamAndThatStream) {
  const Kernel kernel = build();
  CudaStream stream = new_stream();
  const Tensor copy = device().empty(f32, {3});
  const auto copy_result = [&] {
    Tensor result = call(kernel, Tensor::zeros(f32, {3}), 1, stream);
    current()->memcpy_dtod_async(device_address(copy.raw_data()), device_address(result.raw_data()),
                                 copy.bytes(), stream);
    return result;
  };
  copy_result();
  const Tensor last = copy_result();
  current()->stream_synchronize(stream);
  current()->stream_destroy(stream);
  streams_.clear();
}

TEST_F(Streams, AFreeThatFailsIsReportedByTheNextWait) {
  Simulator own;
  const CudaDevice other = own.device();
  CudaContext::of(other).free(256, nullptr);
  EXPECT_TRUE(throws([&] { other.synchronize(); }, ErrorCode::device, {"freeing memory"}));
  EXPECT_NO_THROW(other.synchronize());
}

TEST_F(Streams, ARepeatedCallIsOneGraphWhateverItsSizesAndAddresses) {
  const Kernel kernel = build();
  for (CudaStream stream : {CudaStream(), new_stream()}) {
    const uint64_t before = graphs_launched();
    expect_right(kernel, 5, 2, stream);
    EXPECT_EQ(graphs_launched(), before);
    for (const int64_t n : {5, 5, 300, 1}) expect_right(kernel, n, 1.0F / n, stream);
    EXPECT_EQ(graphs_launched(), before + 4);
    expect_right(kernel, 0, 1, stream);
  }
}

TEST_F(Streams, AGraphNeedsNoMoreMemoryThanItsLaunches) {
  const Kernel kernel = build();
  std::array<uint64_t, 2> peaks = {};
  for (uint64_t& peak : peaks) {
    simulator_.reset_counters();
    expect_right(kernel, 64, 1, nullptr);
    peak = simulator_.peak_bytes();
  }
  EXPECT_EQ(graphs_launched(), 1);
  EXPECT_LE(peaks[1], peaks[0] + 1024);
}

TEST_F(Streams, AGraphReportsAnIndexThatIsOutOfBounds) {
  const Kernel kernel = build();
  expect_right(kernel, 4, 1, nullptr);
  at_ = Tensor::of<int32_t>({4}, {0, 10, 0, 0});
  call(kernel, Tensor::zeros(f32, {4}), 1, nullptr);
  EXPECT_EQ(graphs_launched(), 1);
  EXPECT_TRUE(throws([&] { device().synchronize(); }, ErrorCode::fault, {"D", "index is 10"}));
}

TEST_F(Streams, ASavedKernelIsLoweredAgainForAnEarlierGpu) {
  const TemporaryFolder folder;
  save_kernel(folder / "chain", compile(chain(), Target::sim("sm_90a")));
  const Kernel loaded = load_kernel(folder / "chain", {.simulator = simulator_});
  EXPECT_EQ(loaded.target().arch(), "sm_80");
  expect_right(loaded, 7, 1, nullptr);
}

}  // namespace
}  // namespace loopwright
