#include <gmock/gmock.h>

#include <thread>

#include "runtime/cuda/cuda_context.h"
#include "runtime/nvrtc.h"
#include "sim/device/driver.h"
#include "sim/kernels.h"
#include "support/errors.h"

namespace loopwright {
namespace {

using enum CuResult;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kIncrement = R"(.version 8.0
.target sm_80
.address_size 64
.entry increment(.param .u64 data) .maxntid 256, 1, 1 {
  .reg .b32 v; .reg .b64 at;
  ld.param.u64 at, [data];
  mad.wide.u32 at, %tid.x, 4, at;
  ld.global.u32 v, [at];
  add.u32 v, v, 1;
  st.global.u32 [at], v;
})";

/// The driver with a current context, the kernel above, and 8 zeros in "A".
class Driver : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(cu.init(0), success);
    ASSERT_EQ(cu.device_primary_ctx_retain(&context, 0), success);
    ASSERT_EQ(cu.ctx_push_current(context), success);
    ASSERT_EQ(cu.module_load_data(&module, kIncrement), success);
    ASSERT_EQ(cu.module_get_function(&kernel, module, "increment"), success);
    ASSERT_EQ(cu.mem_alloc(&data, sizeof host), success);
    cu.name_allocation(data, "A");
    ASSERT_EQ(cu.memcpy_htod_async(data, host, sizeof host, nullptr), success);
    ASSERT_EQ(cu.stream_synchronize(nullptr), success);
  }

  CuResult launch(CuDevicePtr pointer, CudaStream stream = nullptr,
                  LaunchConfig c = {.block = {4, 1, 1}}) {
    void* arguments[] = {&pointer};
    const auto u = [](int64_t value) { return static_cast<unsigned>(value); };
    return cu.launch_kernel(kernel, u(c.grid[0]), u(c.grid[1]), u(c.grid[2]), u(c.block[0]),
                            u(c.block[1]), u(c.block[2]), u(c.shared_bytes), stream, arguments,
                            nullptr);
  }

  CudaStream new_stream(bool blocking) {
    CudaStream stream = nullptr;
    EXPECT_EQ(cu.stream_create(&stream, blocking ? 0 : 1), success);
    return stream;
  }

  std::string report() const { return simulator.last_error().value().what(); }

  Simulator simulator;
  CudaDriver& cu = sim::Driver::of(simulator);
  CuContext context = nullptr;
  CuModule module = nullptr;
  CuFunction kernel = nullptr;
  CuDevicePtr data = 0;
  int host[8] = {};
};

TEST_F(Driver, RunsKernelsAndSumsTheirCounts) {
  ASSERT_EQ(launch(data), success);
  ASSERT_EQ(launch(data + 8), success);
  ASSERT_EQ(cu.memcpy_dtoh_async(host, data, sizeof host, nullptr), success);
  EXPECT_THAT(host, ElementsAre(1, 1, 2, 2, 1, 1, 0, 0));
  const KernelProfile profile = simulator.profiles().at(0);
  EXPECT_EQ(profile.launches, 2);
  EXPECT_EQ(profile.total.instructions, 12);
  EXPECT_EQ(profile.lines.size(), 6);
  simulator.reset_counters();
  EXPECT_THAT(simulator.profiles(), IsEmpty());
}

TEST_F(Driver, NeedsInitializationAndAContextOnTheCallingThread) {
  int count = 0;
  EXPECT_EQ(sim::Driver::of(Simulator()).device_get_count(&count), not_initialized);
  std::thread([&] { EXPECT_EQ(launch(data), invalid_context); }).join();
  ASSERT_EQ(cu.ctx_pop_current(nullptr), success);
  EXPECT_EQ(launch(data), invalid_context);
  EXPECT_EQ(cu.ctx_pop_current(nullptr), invalid_context);
  ASSERT_EQ(cu.device_primary_ctx_release(0), success);
  EXPECT_EQ(cu.ctx_push_current(context), invalid_context);
}

TEST_F(Driver, EnforcesLaunchLimits) {
  for (const LaunchConfig& config : {LaunchConfig{.grid = {0, 1, 1}},
                                     {.grid = {1, 65536, 1}},
                                     {.block = {1, 1, 65}},
                                     {.block = {33, 32, 1}},
                                     {.block = {257, 1, 1}},
                                     {.shared_bytes = (48 << 10) + 1}}) {
    EXPECT_EQ(launch(data, nullptr, config), invalid_value);
  }
  const auto attribute = CuFunctionAttribute::max_dynamic_shared_size_bytes;
  EXPECT_EQ(cu.func_set_attribute(kernel, attribute, (163 << 10) + 1), invalid_value);
  ASSERT_EQ(cu.func_set_attribute(kernel, attribute, 163 << 10), success);
  EXPECT_EQ(launch(data, nullptr, {.shared_bytes = 163 << 10}), success);
}

TEST_F(Driver, EncodesTensorMapsByTheToolkitsRules) {
  struct Request {
    CuTensorMapDataType type = CuTensorMapDataType::float16;
    uint32_t rank = 2;
    uintptr_t address = 1 << 20;
    uint64_t extents[2] = {100, 7};
    uint64_t stride = 208;
    uint32_t box[2] = {32, 256};
    uint32_t steps[2] = {1, 8};
    CuTensorMapInterleave interleave = {};
    CuTensorMapSwizzle swizzle = CuTensorMapSwizzle::bytes64;
    CuTensorMapFill fill = CuTensorMapFill::nan;
  };
  const auto encode = [](CudaDriver& driver, const Request& r) {
    CuTensorMap map;
    return driver.tensor_map_encode_tiled(&map, r.type, r.rank, reinterpret_cast<void*>(r.address),
                                          r.extents, &r.stride, r.box, r.steps, r.interleave,
                                          r.swizzle, {}, r.fill);
  };
  EXPECT_EQ(encode(cu, {}), not_supported);
  const Simulator hopper({.compute_capability = 90});
  CudaDriver& driver = sim::Driver::of(hopper);
  driver.init(0);
  driver.device_primary_ctx_retain(&context, 0);
  driver.ctx_push_current(context);
  EXPECT_EQ(encode(driver, {}), success);
  const std::pair<Request, const char*> cases[] = {
      {{.type = CuTensorMapDataType{13}}, "data type"},
      {{.type = CuTensorMapDataType::uint16}, "NaN"},
      {{.rank = 0}, "rank"},
      {{.rank = 258}, "rank"},
      {{.address = 8}, "address"},
      {{.extents = {100, 0}}, "0 elements"},
      {{.extents = {(uint64_t{1} << 32) + 1, 7}}, "2^32"},
      {{.stride = 200}, "stride of 200"},
      {{.stride = uint64_t{1} << 40}, "2^40"},
      {{.box = {32, 257}}, "257"},
      {{.box = {12, 8}}, "24 bytes"},
      {{.box = {40, 8}}, "swizzle"},
      {{.steps = {1, 9}}, "element stride"},
      {{.interleave = CuTensorMapInterleave::bytes16}, "3 dimensions"},
      {{.swizzle = CuTensorMapSwizzle{4}}, "swizzle"}};
  for (const auto& [request, why] : cases) {
    EXPECT_EQ(encode(driver, request), invalid_value) << why;
    EXPECT_THAT(hopper.last_error()->what(), HasSubstr(why));
  }
}

TEST_F(Driver, KeepsHostAndDevicePointersApart) {
  const auto host_address = reinterpret_cast<uintptr_t>(host);
  EXPECT_EQ(launch(host_address), illegal_address);
  EXPECT_THAT(cu.error_text(illegal_address), HasSubstr("in no device buffer"));
  EXPECT_EQ(cu.memcpy_htod_async(host_address, host, 4, nullptr), invalid_value);
  EXPECT_EQ(cu.memcpy_dtoh_async(reinterpret_cast<void*>(data), data, 4, nullptr), invalid_value);
  EXPECT_EQ(cu.memcpy_htod_async(data + 4, host, sizeof host, nullptr), invalid_value);
  EXPECT_THAT(report(), HasSubstr("offset 4 of A"));
}

TEST_F(Driver, NoticesWhatIsGone) {
  EXPECT_EQ(cu.mem_free(data + 4), invalid_value);
  ASSERT_EQ(cu.mem_free(data), success);
  EXPECT_EQ(cu.mem_free(data), invalid_value);
  EXPECT_EQ(launch(data), illegal_address);
  EXPECT_THAT(report(), HasSubstr("A (32 bytes, already freed)"));
  ASSERT_EQ(cu.module_unload(module), success);
  EXPECT_EQ(launch(data), invalid_handle);
}

TEST_F(Driver, FollowsUnwrittenBytesThroughCopies) {
  CuDevicePtr fresh = 0;
  ASSERT_EQ(cu.mem_alloc_async(&fresh, 16, nullptr), success);
  ASSERT_EQ(cu.memcpy_dtod_async(data + 16, fresh, 16, nullptr), success);
  EXPECT_EQ(cu.memcpy_dtoh_async(host, data, 32, nullptr), launch_failed);
  EXPECT_THAT(report(), HasSubstr("uninitialized read: a copy to the host reads byte 16 of A"));
  EXPECT_EQ(launch(data), success);
  EXPECT_EQ(launch(data + 4), launch_failed);
  EXPECT_THAT(report(), HasSubstr("uninitialized"));
}

TEST_F(Driver, ChecksTheOrderOfStreams) {
  CudaStream first = new_stream(true), second = new_stream(true), apart = new_stream(false);
  ASSERT_EQ(launch(data, first), success);
  EXPECT_EQ(launch(data + 16, second), success) << "other bytes";
  EXPECT_EQ(launch(data, second), launch_failed);
  EXPECT_THAT(report(), HasSubstr("race between streams"));
  EXPECT_EQ(launch(data, nullptr), success) << "the default stream waits for blocking ones";
  EXPECT_EQ(cu.memcpy_dtoh_async(host, data, 4, apart), launch_failed);
  EXPECT_EQ(cu.mem_free_async(data, apart), launch_failed);
  ASSERT_EQ(cu.stream_synchronize(nullptr), success);
  EXPECT_EQ(launch(data, apart), success);
}

TEST_F(Driver, EventsMustBeWaitedFor) {
  CuEvent event = nullptr;
  float time = -1;
  ASSERT_EQ(cu.event_create(&event, 0), success);
  EXPECT_EQ(cu.event_elapsed_time(&time, event, event), invalid_handle);
  ASSERT_EQ(cu.event_record(event, nullptr), success);
  EXPECT_EQ(cu.event_elapsed_time(&time, event, event), not_ready);
  ASSERT_EQ(cu.event_synchronize(event), success);
  EXPECT_EQ(cu.event_elapsed_time(&time, event, event), success);
  EXPECT_EQ(time, 0);
}

TEST_F(Driver, RefusesImagesThatItCannotRun) {
  EXPECT_EQ(cu.module_get_function(&kernel, module, "other"), not_found);
  EXPECT_EQ(cu.module_load_data(&module, "\177ELF"), invalid_image);
  EXPECT_EQ(cu.module_load_data(&module, "int main() {}"), invalid_ptx);
  EXPECT_EQ(cu.module_load_data(&module, ".version 8.0 .target sm_90"), no_binary_for_gpu);
}

TEST_F(Driver, ReportsLeaksAndThePeak) {
  CuDevicePtr other = 0;
  EXPECT_EQ(cu.mem_alloc(&other, size_t{5} << 30), out_of_memory);
  ASSERT_EQ(cu.mem_alloc(&other, 100), success);
  ASSERT_EQ(cu.mem_free(other), success);
  EXPECT_EQ(simulator.peak_bytes(), 132);
  new_stream(true);
  ASSERT_EQ(cu.ctx_pop_current(nullptr), success);
  EXPECT_THAT(simulator.leaks(),
              ElementsAre("A (32 bytes)", "a module", "a stream", "the primary context"));
  ASSERT_EQ(cu.device_primary_ctx_release(0), success);
  EXPECT_THAT(simulator.leaks(), ElementsAre("A (32 bytes)", "a module", "a stream"));
}

TEST(Launcher, RunsNvrtcOutputAndLeaksNothing) {
  if (!nvrtc_available()) GTEST_SKIP() << "NVRTC is not installed";
  const Simulator simulator;
  {
    const CudaDevice device = simulator.device();
    const CudaContext& context = CudaContext::of(device);
    const char* source = "extern \"C\" __global__ void twice(float* x) {\n x[threadIdx.x] *= 2; }";
    const CudaKernel kernel =
        context.find_kernel(context.load_module(compile_cuda(source).image), "twice");
    const Tensor x = device.upload(Tensor::of<float>({2}, {1, 2.5}));
    void* pointer = x.raw_data();
    void* arguments[] = {&pointer};
    context.launch(kernel, {.block = {2, 1, 1}}, arguments);
    EXPECT_THAT(device.download(x).to_vector<float>(), ElementsAre(2, 5));
    EXPECT_TRUE(throws(
        [&] {
          context.launch(kernel, {.block = {3, 1, 1}}, arguments);
        },
        ErrorCode::fault, {"out of bounds", "kernel.cu:2"}));
  }
  EXPECT_THAT(simulator.leaks(), IsEmpty());
}

}  // namespace
}  // namespace loopwright
