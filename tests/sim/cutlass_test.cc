// CUTLASS's kernels for sm_90a, which its own host code launches through the simulator's driver.

#include <cstdlib>

#include "runtime/os/shared_library.h"
#include "sim/cutlass/host.h"
#include "sim/device/driver.h"
#include "sim/kernels.h"

namespace loopwright {
namespace {

class Cutlass : public testing::Test {
 protected:
  void SetUp() override {
    const char* folder =
        std::getenv("LOOPWRIGHT_CUTLASS_KERNELS");  // NOLINT(concurrency-mt-unsafe)
    if (folder == nullptr) {
      GTEST_SKIP() << "LOOPWRIGHT_CUTLASS_KERNELS does not name the output of cutlass/build.sh";
    }
    folder_ = folder;
    current_ = this;
    CuContext context = nullptr;
    cu_.init(0);
    cu_.device_primary_ctx_retain(&context, 0);
    cu_.ctx_push_current(context);
  }

  /// `slow_depth` tells whether K is the slow axis of the operands. C is overwritten, or `added`
  /// to.
  void check(const std::string& name, int variant, bool slow_depth, bool added, int m, int n,
             int k) {
    SCOPED_TRACE(name + " " + std::to_string(variant));
    const SharedLibrary library(folder_ + "/" + name + ".so");
    ASSERT_TRUE(library.loaded()) << library.error();
    ASSERT_EQ(cu_.module_load_data(&module_, read_file(folder_ + "/" + name + ".ptx").c_str()),
              CuResult::success);
    const Tensor a = whole_numbers(f16, {m, k}, 1), b = whole_numbers(f16, {k, n}, 2);
    const Tensor c = whole_numbers(f16, {m, n}, 3), result = transposed(c);
    const CutlassHost host = {reinterpret_cast<void*>(encode), launch};
    void* output = upload(result);
    ASSERT_EQ(library.find<CutlassMultiply*>("multiply")(
                  &host, variant, m, n, k, upload(slow_depth ? transposed(a) : a),
                  upload(slow_depth ? b : transposed(b)), output),
              0)
        << (simulator_.last_error() ? simulator_.last_error()->what() : "");
    cu_.memcpy_dtoh_async(result.raw_data(), reinterpret_cast<CuDevicePtr>(output), result.bytes(),
                          nullptr);
    EXPECT_TRUE(values_of(transposed(result)) ==
                multiply_add(a, b, added ? c : Tensor::zeros(f16, {m, n})));
  }

 private:
  void* upload(const Tensor& tensor) {
    CuDevicePtr pointer = 0;
    cu_.mem_alloc(&pointer, tensor.bytes());
    cu_.memcpy_htod_async(pointer, tensor.raw_data(), tensor.bytes(), nullptr);
    return reinterpret_cast<void*>(pointer);
  }

  static CuResult encode(CuTensorMap* map, CuTensorMapDataType type, uint32_t rank, void* address,
                         const uint64_t* extents, const uint64_t* strides, const uint32_t* box,
                         const uint32_t* steps, CuTensorMapInterleave interleave,
                         CuTensorMapSwizzle swizzle, CuTensorMapPromotion promotion,
                         CuTensorMapFill fill) {
    return current_->cu_.tensor_map_encode_tiled(map, type, rank, address, extents, strides, box,
                                                 steps, interleave, swizzle, promotion, fill);
  }

  static int launch(const char* name, const unsigned* grid, const unsigned* block,
                    const unsigned* cluster, unsigned shared_bytes, void** parameters) {
    CudaDriver& cu = current_->cu_;
    CuFunction kernel = nullptr;
    if (cu.module_get_function(&kernel, current_->module_, name) != CuResult::success) return 1;
    cu.func_set_attribute(kernel, CuFunctionAttribute::max_dynamic_shared_size_bytes,
                          static_cast<int>(shared_bytes));
    CuLaunchAttribute size = {CuLaunchAttributeId::cluster_dimension,
                              {cluster[0], cluster[1], cluster[2]}};
    const CuLaunchConfig config = {{grid[0], grid[1], grid[2]},
                                   {block[0], block[1], block[2]},
                                   shared_bytes,
                                   nullptr,
                                   &size,
                                   1};
    return static_cast<int>(cu.launch_kernel_ex(&config, kernel, parameters, nullptr));
  }

  static inline Cutlass* current_ = nullptr;
  Simulator simulator_{{.compute_capability = 90}};
  CudaDriver& cu_ = sim::Driver::of(simulator_);
  CuModule module_ = nullptr;
  std::string folder_;
};

TEST_F(Cutlass, TheTutorialOfWgmma) {
  for (const int variant : {0, 1}) check("wgmma_sm90", variant, variant == 0, false, 256, 128, 320);
}

TEST_F(Cutlass, TheTutorialOfTma) {
  for (const int variant : {0, 1})
    check("wgmma_tma_sm90", variant, variant == 0, false, 256, 128, 320);
}

TEST_F(Cutlass, PersistentKernelsWithMulticast) {
  for (const int variant : {0, 1}) check("collective", variant, false, true, 488, 296, 264);
}

}  // namespace
}  // namespace loopwright
