#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "runtime/cuda_device.h"

namespace loopwright {

/// The driver's CUresult. A real driver may return values that are not listed.
enum class CuResult : int {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  not_initialized = 3,
  no_device = 100,
  invalid_device = 101,
  invalid_image = 200,
  invalid_context = 201,
  no_binary_for_gpu = 209,
  invalid_ptx = 218,
  unsupported_ptx_version = 222,
  invalid_handle = 400,
  not_found = 500,
  not_ready = 600,
  illegal_address = 700,
  launch_out_of_resources = 701,
  launch_timeout = 702,
  assert_failed = 710,
  illegal_instruction = 715,
  misaligned_address = 716,
  launch_failed = 719,
  not_supported = 801,
};

/// The part of CUdevice_attribute that the launcher asks for.
enum class CuDeviceAttribute : int {
  max_threads_per_block = 1,
  max_shared_memory_per_block = 8,
  multiprocessor_count = 16,
  compute_capability_major = 75,
  compute_capability_minor = 76,
  max_shared_memory_per_block_optin = 97,
  memory_pools_supported = 115,
};
enum class CuFunctionAttribute : int { max_dynamic_shared_size_bytes = 8 };
/// The value of `release_threshold` is a uint64_t.
enum class CuMemPoolAttribute : int { release_threshold = 4 };

/// Handles, which each driver points at objects of its own.
using CuContext = struct CuContextTag*;
using CuModule = struct CuModuleTag*;
using CuFunction = struct CuFunctionTag*;
using CuEvent = struct CuEventTag*;
using CuMemPool = struct CuMemPoolTag*;
using CuGraph = struct CuGraphTag*;
using CuGraphNode = struct CuGraphNodeTag*;
using CuGraphExec = struct CuGraphExecTag*;
using CuDevice = int;
using CuDevicePtr = unsigned long long;   // NOLINT(google-runtime-int): the driver's own type
using CuGraphFlags = unsigned long long;  // NOLINT(google-runtime-int): likewise

inline constexpr unsigned kCuStreamNonBlocking = 1;
inline constexpr unsigned kCuEventDisableTiming = 2;
enum class CuCaptureStatus : int { none = 0, active = 1 };

/// CUmemPoolProps, for plain memory of one device.
struct CuMemPoolProps {
  int allocation_type = 1;
  int handle_types = 0;
  int location_type = 1;
  int ordinal = 0;
  uint64_t unused[9] = {};
};

/// CUDA_KERNEL_NODE_PARAMS, as of CUDA 12.
struct CuKernelNodeParams {
  CuFunction function = nullptr;
  unsigned grid[3] = {};
  unsigned block[3] = {};
  unsigned shared_bytes = 0;
  void** params = nullptr;
  void* unused[3] = {};
};

/// Describes a tensor in global memory, and the box of it that one bulk copy moves.
struct alignas(128) CuTensorMap {
  uint64_t opaque[16];
};
enum class CuTensorMapDataType : int {
  // clang-format off
  uint8, uint16, uint32, int32, uint64, int64, float16, float32, float64, bfloat16,
  float32_ftz, tfloat32, tfloat32_ftz,
  // clang-format on
};
enum class CuTensorMapInterleave : int { none, bytes16, bytes32 };
enum class CuTensorMapSwizzle : int { none, bytes32, bytes64, bytes128 };
enum class CuTensorMapPromotion : int { none, bytes64, bytes128, bytes256 };
/// What a load gives for elements outside the tensor.
enum class CuTensorMapFill : int { zero, nan };

enum class CuLaunchAttributeId : int { cluster_dimension = 4 };
struct CuLaunchAttribute {
  CuLaunchAttributeId id;
  alignas(8) unsigned value[16];  ///< For a cluster, its blocks in x, y and z.
};
struct CuLaunchConfig {
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  CudaStream stream;
  CuLaunchAttribute* attributes;
  unsigned attribute_count;
};

/// The functions of the CUDA driver API that the launcher uses. Each has the arguments, the
/// contract and the error codes of its namesake: `mem_alloc_async` is cuMemAllocAsync. The real
/// driver and the simulator both implement it. No function throws, and any thread may call them.
class CudaDriver {
 public:
  virtual ~CudaDriver() = default;

  virtual CuResult init(unsigned flags) = 0;
  virtual CuResult driver_get_version(int* version) = 0;
  virtual CuResult device_get_count(int* count) = 0;
  virtual CuResult device_get(CuDevice* device, int ordinal) = 0;
  virtual CuResult device_get_name(char* name, int length, CuDevice device) = 0;
  virtual CuResult device_get_attribute(int* value, CuDeviceAttribute attribute,
                                        CuDevice device) = 0;
  virtual CuResult mem_pool_create(CuMemPool* pool, const CuMemPoolProps* properties) = 0;
  virtual CuResult mem_pool_destroy(CuMemPool pool) = 0;
  virtual CuResult mem_pool_set_attribute(CuMemPool pool, CuMemPoolAttribute attribute,
                                          void* value) = 0;

  virtual CuResult device_primary_ctx_retain(CuContext* context, CuDevice device) = 0;
  virtual CuResult device_primary_ctx_release(CuDevice device) = 0;
  virtual CuResult ctx_push_current(CuContext context) = 0;
  virtual CuResult ctx_pop_current(CuContext* context) = 0;
  virtual CuResult ctx_synchronize() = 0;

  /// `image` is a cubin, or PTX that ends in a zero byte.
  virtual CuResult module_load_data(CuModule* module, const void* image) = 0;
  virtual CuResult module_unload(CuModule module) = 0;
  virtual CuResult module_get_function(CuFunction* function, CuModule module, const char* name) = 0;
  virtual CuResult func_set_attribute(CuFunction function, CuFunctionAttribute attribute,
                                      int value) = 0;
  virtual CuResult launch_kernel(CuFunction function, unsigned grid_x, unsigned grid_y,
                                 unsigned grid_z, unsigned block_x, unsigned block_y,
                                 unsigned block_z, unsigned shared_bytes, CudaStream stream,
                                 void** params, void** extra) = 0;
  virtual CuResult launch_kernel_ex(const CuLaunchConfig* config, CuFunction function,
                                    void** params, void** extra) = 0;
  /// Dimension 0 is the contiguous one, and `strides` are the bytes of the others.
  virtual CuResult tensor_map_encode_tiled(
      CuTensorMap* map, CuTensorMapDataType type, uint32_t rank, void* address,
      const uint64_t* extents, const uint64_t* strides, const uint32_t* box,
      const uint32_t* element_strides, CuTensorMapInterleave interleave, CuTensorMapSwizzle swizzle,
      CuTensorMapPromotion promotion, CuTensorMapFill fill) = 0;

  virtual CuResult mem_alloc(CuDevicePtr* pointer, size_t bytes) = 0;
  virtual CuResult mem_free(CuDevicePtr pointer) = 0;
  virtual CuResult mem_alloc_async(CuDevicePtr* pointer, size_t bytes, CudaStream stream) = 0;
  virtual CuResult mem_alloc_from_pool_async(CuDevicePtr* pointer, size_t bytes, CuMemPool pool,
                                             CudaStream stream) = 0;
  virtual CuResult mem_free_async(CuDevicePtr pointer, CudaStream stream) = 0;
  virtual CuResult memcpy_htod_async(CuDevicePtr to, const void* from, size_t bytes,
                                     CudaStream stream) = 0;
  virtual CuResult memcpy_dtoh_async(void* to, CuDevicePtr from, size_t bytes,
                                     CudaStream stream) = 0;
  virtual CuResult memcpy_dtod_async(CuDevicePtr to, CuDevicePtr from, size_t bytes,
                                     CudaStream stream) = 0;

  virtual CuResult stream_create(CudaStream* stream, unsigned flags) = 0;
  virtual CuResult stream_destroy(CudaStream stream) = 0;
  virtual CuResult stream_synchronize(CudaStream stream) = 0;
  virtual CuResult stream_wait_event(CudaStream stream, CuEvent event, unsigned flags) = 0;
  virtual CuResult stream_is_capturing(CudaStream stream, CuCaptureStatus* status) = 0;

  virtual CuResult graph_create(CuGraph* graph, unsigned flags) = 0;
  virtual CuResult graph_destroy(CuGraph graph) = 0;
  virtual CuResult graph_add_kernel_node(CuGraphNode* node, CuGraph graph,
                                         const CuGraphNode* dependencies, size_t count,
                                         const CuKernelNodeParams* params) = 0;
  /// cuGraphInstantiateWithFlags.
  virtual CuResult graph_instantiate(CuGraphExec* exec, CuGraph graph, CuGraphFlags flags) = 0;
  virtual CuResult graph_exec_destroy(CuGraphExec exec) = 0;
  virtual CuResult graph_exec_kernel_node_set_params(CuGraphExec exec, CuGraphNode node,
                                                     const CuKernelNodeParams* params) = 0;
  virtual CuResult graph_launch(CuGraphExec exec, CudaStream stream) = 0;

  virtual CuResult event_create(CuEvent* event, unsigned flags) = 0;
  virtual CuResult event_destroy(CuEvent event) = 0;
  virtual CuResult event_record(CuEvent event, CudaStream stream) = 0;
  virtual CuResult event_synchronize(CuEvent event) = 0;
  virtual CuResult event_elapsed_time(float* milliseconds, CuEvent start, CuEvent end) = 0;

  // The rest have no namesake in the driver API.

  /// A simulator is given PTX instead of a cubin, and its times are not those of a GPU.
  virtual bool is_simulator() const = 0;
  /// Explains `result`, which a call on this thread has just returned, as fully as the driver can.
  /// A simulator gives the whole report of a fault.
  virtual std::string error_text(CuResult result) = 0;
  /// Tells what the allocation at `pointer` is called, for reports of faults and leaks.
  virtual void name_allocation(CuDevicePtr /*pointer*/, std::string_view /*name*/) {}
};

/// The machine's own driver, from libcuda.so.1. Throws Error(device) if it is not installed.
std::shared_ptr<CudaDriver> load_cuda_driver();

}  // namespace loopwright
