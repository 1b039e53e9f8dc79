// Compares our declarations of the CUDA driver with the toolkit's.

#include <gtest/gtest.h>

#include <type_traits>

#include "runtime/cuda/cuda_driver.h"
#include "runtime/cuda/driver_functions.h"
#include "runtime/cuda_device.h"
#include "runtime/nvrtc.h"
#include "support/errors.h"

#ifdef LOOPWRIGHT_HAS_CUDA_HEADERS
#include <cudaTypedefs.h>
#endif

namespace loopwright {
namespace {

#ifdef LOOPWRIGHT_HAS_CUDA_HEADERS

/// The toolkit's name for one of our types.
template <class T>
struct Theirs {
  using Type = T;
};
template <class T>
struct Theirs<T*> {
  using Type = typename Theirs<T>::Type*;
};
#define SAME_AS(ours, theirs) \
  template <>                 \
  struct Theirs<ours> {       \
    using Type = theirs;      \
  }
SAME_AS(CuContextTag, CUctx_st);
SAME_AS(CuModuleTag, CUmod_st);
SAME_AS(CuFunctionTag, CUfunc_st);
SAME_AS(CUstream_st, CUstream_st);
SAME_AS(CuEventTag, CUevent_st);
SAME_AS(CuMemPoolTag, CUmemPoolHandle_st);
SAME_AS(CuGraphTag, CUgraph_st);
SAME_AS(CuGraphNodeTag, CUgraphNode_st);
SAME_AS(CuGraphExecTag, CUgraphExec_st);
SAME_AS(const CuGraphNode, const CUgraphNode);
SAME_AS(const CuMemPoolProps, const CUmemPoolProps);
SAME_AS(const CuKernelNodeParams, const CUDA_KERNEL_NODE_PARAMS_v2);
SAME_AS(CuCaptureStatus, CUstreamCaptureStatus);
SAME_AS(CuDeviceAttribute, CUdevice_attribute);
SAME_AS(CuFunctionAttribute, CUfunction_attribute);
SAME_AS(CuMemPoolAttribute, CUmemPool_attribute);
SAME_AS(const CuLaunchConfig, const CUlaunchConfig);
SAME_AS(CuTensorMap, CUtensorMap);
SAME_AS(CuTensorMapDataType, CUtensorMapDataType);
SAME_AS(CuTensorMapInterleave, CUtensorMapInterleave);
SAME_AS(CuTensorMapSwizzle, CUtensorMapSwizzle);
SAME_AS(CuTensorMapPromotion, CUtensorMapL2promotion);
SAME_AS(CuTensorMapFill, CUtensorMapFloatOOBfill);

template <class Pointer, class... Params>
bool matches(CuResult (CudaDriver::* /*method*/)(Params...)) {
  return std::is_same_v<Pointer, CUresult (*)(typename Theirs<Params>::Type...)>;
}

TEST(DriverAbi, EachFunctionHasTheSignatureOfItsVersion) {
#define CHECK(method, name, version, parameters, arguments) \
  EXPECT_TRUE(matches<PFN_##name##_v##version>(&CudaDriver::method)) << #name;
  LOOPWRIGHT_DRIVER_FUNCTIONS(CHECK)
}

TEST(DriverAbi, ConstantsAreTheToolkits) {
#define SAME(ours, theirs) EXPECT_EQ(static_cast<int>(ours), static_cast<int>(theirs))
  using enum CuResult;
  SAME(invalid_value, CUDA_ERROR_INVALID_VALUE);
  SAME(out_of_memory, CUDA_ERROR_OUT_OF_MEMORY);
  SAME(not_initialized, CUDA_ERROR_NOT_INITIALIZED);
  SAME(no_device, CUDA_ERROR_NO_DEVICE);
  SAME(invalid_device, CUDA_ERROR_INVALID_DEVICE);
  SAME(invalid_image, CUDA_ERROR_INVALID_IMAGE);
  SAME(invalid_context, CUDA_ERROR_INVALID_CONTEXT);
  SAME(no_binary_for_gpu, CUDA_ERROR_NO_BINARY_FOR_GPU);
  SAME(invalid_ptx, CUDA_ERROR_INVALID_PTX);
  SAME(invalid_handle, CUDA_ERROR_INVALID_HANDLE);
  SAME(not_found, CUDA_ERROR_NOT_FOUND);
  SAME(not_ready, CUDA_ERROR_NOT_READY);
  SAME(illegal_address, CUDA_ERROR_ILLEGAL_ADDRESS);
  SAME(launch_out_of_resources, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  SAME(launch_timeout, CUDA_ERROR_LAUNCH_TIMEOUT);
  SAME(assert_failed, CUDA_ERROR_ASSERT);
  SAME(illegal_instruction, CUDA_ERROR_ILLEGAL_INSTRUCTION);
  SAME(misaligned_address, CUDA_ERROR_MISALIGNED_ADDRESS);
  SAME(launch_failed, CUDA_ERROR_LAUNCH_FAILED);
  SAME(not_supported, CUDA_ERROR_NOT_SUPPORTED);
  using enum CuDeviceAttribute;
  SAME(max_threads_per_block, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  SAME(max_shared_memory_per_block, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK);
  SAME(multiprocessor_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  SAME(compute_capability_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  SAME(compute_capability_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  SAME(max_shared_memory_per_block_optin, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  SAME(memory_pools_supported, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
  SAME(CuFunctionAttribute::max_dynamic_shared_size_bytes,
       CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  SAME(CuMemPoolAttribute::release_threshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
  SAME(unsupported_ptx_version, CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  SAME(kCuStreamNonBlocking, CU_STREAM_NON_BLOCKING);
  SAME(kCuEventDisableTiming, CU_EVENT_DISABLE_TIMING);
  SAME(CuCaptureStatus::none, CU_STREAM_CAPTURE_STATUS_NONE);
  SAME(CuMemPoolProps().allocation_type, CU_MEM_ALLOCATION_TYPE_PINNED);
  SAME(CuMemPoolProps().location_type, CU_MEM_LOCATION_TYPE_DEVICE);
  SAME(sizeof(CuMemPoolProps), sizeof(CUmemPoolProps));
  SAME(offsetof(CuMemPoolProps, ordinal), offsetof(CUmemPoolProps, location.id));
  SAME(sizeof(CuKernelNodeParams), sizeof(CUDA_KERNEL_NODE_PARAMS_v2));
  SAME(offsetof(CuKernelNodeParams, block), offsetof(CUDA_KERNEL_NODE_PARAMS_v2, blockDimX));
  SAME(offsetof(CuKernelNodeParams, params), offsetof(CUDA_KERNEL_NODE_PARAMS_v2, kernelParams));
}

TEST(DriverAbi, TensorMapsAndClustersAreTheToolkits) {
  SAME(sizeof(CuTensorMap), sizeof(CUtensorMap));
  SAME(CuTensorMapDataType::int64, CU_TENSOR_MAP_DATA_TYPE_INT64);
  SAME(CuTensorMapDataType::float16, CU_TENSOR_MAP_DATA_TYPE_FLOAT16);
  SAME(CuTensorMapDataType::float32, CU_TENSOR_MAP_DATA_TYPE_FLOAT32);
  SAME(CuTensorMapDataType::bfloat16, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16);
  SAME(CuTensorMapDataType::tfloat32_ftz, CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ);
  SAME(CuTensorMapInterleave::bytes32, CU_TENSOR_MAP_INTERLEAVE_32B);
  SAME(CuTensorMapSwizzle::bytes128, CU_TENSOR_MAP_SWIZZLE_128B);
  SAME(CuTensorMapPromotion::bytes256, CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
  SAME(CuTensorMapFill::nan, CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA);
  SAME(CuLaunchAttributeId::cluster_dimension, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
  SAME(sizeof(CuLaunchAttribute), sizeof(CUlaunchAttribute));
  SAME(offsetof(CuLaunchAttribute, value), offsetof(CUlaunchAttribute, value));
  SAME(sizeof(CuLaunchConfig), sizeof(CUlaunchConfig));
  SAME(offsetof(CuLaunchConfig, stream), offsetof(CUlaunchConfig, hStream));
  SAME(offsetof(CuLaunchConfig, attribute_count), offsetof(CUlaunchConfig, numAttrs));
}

#else

TEST(DriverAbi, MatchesTheToolkit) {
  GTEST_SKIP() << "the CUDA Toolkit's headers are not installed";
}

#endif

TEST(Nvrtc, GivesPtxOrACubinWithWarningsAndErrors) {
  if (!nvrtc_available()) GTEST_SKIP() << "NVRTC is not installed";
  const std::string source =
      "extern \"C\" __global__ void one(int* p) {\n  int unused;\n  *p = 1;\n}";
  const NvrtcOutput ptx = compile_cuda(source, {.name = "one.cu"});
  EXPECT_NE(ptx.image.find(".target sm_80"), std::string::npos);
  EXPECT_NE(ptx.image.find(".loc"), std::string::npos);
  EXPECT_NE(ptx.image.find("\"one.cu\""), std::string::npos);
  EXPECT_NE(ptx.log.find("one.cu(2): warning"), std::string::npos);
  EXPECT_TRUE(compile_cuda(source, {.compute_capability = 90, .cubin = true, .cache = true})
                  .image.starts_with("\177ELF"));
  EXPECT_TRUE(throws([] { compile_cuda("\n\nnonsense"); }, ErrorCode::compile, {"kernel.cu(3)"}));
}

TEST(CudaDevice, WithNoGpuNamesTheTargetsThatWork) {
  if (CudaDevice::available()) GTEST_SKIP() << "this machine has a GPU";
  EXPECT_TRUE(throws([] { CudaDevice::open(); }, ErrorCode::device, {"no GPU", "cpu", "interp"}));
}

}  // namespace
}  // namespace loopwright
