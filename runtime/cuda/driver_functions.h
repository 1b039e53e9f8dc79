#pragma once

/// X(method of CudaDriver, the driver's name, the version of its ABI, (parameters), (arguments)).
/// The version picks the signature: a test compares each with PFN_<name>_v<version>.
// clang-format off
#define LOOPWRIGHT_DRIVER_FUNCTIONS(X) \
  X(init, cuInit, 2000, (unsigned a), (a)) \
  X(driver_get_version, cuDriverGetVersion, 2020, (int* a), (a)) \
  X(device_get_count, cuDeviceGetCount, 2000, (int* a), (a)) \
  X(device_get, cuDeviceGet, 2000, (CuDevice* a, int b), (a, b)) \
  X(device_get_name, cuDeviceGetName, 2000, (char* a, int b, CuDevice c), (a, b, c)) \
  X(device_get_attribute, cuDeviceGetAttribute, 2000, \
    (int* a, CuDeviceAttribute b, CuDevice c), (a, b, c)) \
  X(mem_pool_create, cuMemPoolCreate, 11020, (CuMemPool* a, const CuMemPoolProps* b), (a, b)) \
  X(mem_pool_destroy, cuMemPoolDestroy, 11020, (CuMemPool a), (a)) \
  X(mem_pool_set_attribute, cuMemPoolSetAttribute, 11020, \
    (CuMemPool a, CuMemPoolAttribute b, void* c), (a, b, c)) \
  X(device_primary_ctx_retain, cuDevicePrimaryCtxRetain, 7000, (CuContext* a, CuDevice b), (a, b)) \
  X(device_primary_ctx_release, cuDevicePrimaryCtxRelease, 11000, (CuDevice a), (a)) \
  X(ctx_push_current, cuCtxPushCurrent, 4000, (CuContext a), (a)) \
  X(ctx_pop_current, cuCtxPopCurrent, 4000, (CuContext* a), (a)) \
  X(ctx_synchronize, cuCtxSynchronize, 2000, (), ()) \
  X(module_load_data, cuModuleLoadData, 2000, (CuModule* a, const void* b), (a, b)) \
  X(module_unload, cuModuleUnload, 2000, (CuModule a), (a)) \
  X(module_get_function, cuModuleGetFunction, 2000, \
    (CuFunction* a, CuModule b, const char* c), (a, b, c)) \
  X(func_set_attribute, cuFuncSetAttribute, 9000, \
    (CuFunction a, CuFunctionAttribute b, int c), (a, b, c)) \
  X(launch_kernel, cuLaunchKernel, 4000, \
    (CuFunction a, unsigned b, unsigned c, unsigned d, unsigned e, unsigned f, unsigned g, \
     unsigned h, CudaStream i, void** j, void** k), (a, b, c, d, e, f, g, h, i, j, k)) \
  X(launch_kernel_ex, cuLaunchKernelEx, 11060, \
    (const CuLaunchConfig* a, CuFunction b, void** c, void** d), (a, b, c, d)) \
  X(tensor_map_encode_tiled, cuTensorMapEncodeTiled, 12000, \
    (CuTensorMap* a, CuTensorMapDataType b, uint32_t c, void* d, const uint64_t* e, \
     const uint64_t* f, const uint32_t* g, const uint32_t* h, CuTensorMapInterleave i, \
     CuTensorMapSwizzle j, CuTensorMapPromotion k, CuTensorMapFill l), \
    (a, b, c, d, e, f, g, h, i, j, k, l)) \
  X(mem_alloc, cuMemAlloc, 3020, (CuDevicePtr* a, size_t b), (a, b)) \
  X(mem_free, cuMemFree, 3020, (CuDevicePtr a), (a)) \
  X(mem_alloc_async, cuMemAllocAsync, 11020, (CuDevicePtr* a, size_t b, CudaStream c), (a, b, c)) \
  X(mem_alloc_from_pool_async, cuMemAllocFromPoolAsync, 11020, \
    (CuDevicePtr* a, size_t b, CuMemPool c, CudaStream d), (a, b, c, d)) \
  X(mem_free_async, cuMemFreeAsync, 11020, (CuDevicePtr a, CudaStream b), (a, b)) \
  X(memcpy_htod_async, cuMemcpyHtoDAsync, 3020, \
    (CuDevicePtr a, const void* b, size_t c, CudaStream d), (a, b, c, d)) \
  X(memcpy_dtoh_async, cuMemcpyDtoHAsync, 3020, \
    (void* a, CuDevicePtr b, size_t c, CudaStream d), (a, b, c, d)) \
  X(memcpy_dtod_async, cuMemcpyDtoDAsync, 3020, \
    (CuDevicePtr a, CuDevicePtr b, size_t c, CudaStream d), (a, b, c, d)) \
  X(stream_create, cuStreamCreate, 2000, (CudaStream* a, unsigned b), (a, b)) \
  X(stream_destroy, cuStreamDestroy, 4000, (CudaStream a), (a)) \
  X(stream_synchronize, cuStreamSynchronize, 2000, (CudaStream a), (a)) \
  X(stream_wait_event, cuStreamWaitEvent, 3020, (CudaStream a, CuEvent b, unsigned c), (a, b, c)) \
  X(stream_is_capturing, cuStreamIsCapturing, 10000, (CudaStream a, CuCaptureStatus* b), (a, b)) \
  X(graph_create, cuGraphCreate, 10000, (CuGraph* a, unsigned b), (a, b)) \
  X(graph_destroy, cuGraphDestroy, 10000, (CuGraph a), (a)) \
  X(graph_add_kernel_node, cuGraphAddKernelNode, 12000, \
    (CuGraphNode* a, CuGraph b, const CuGraphNode* c, size_t d, const CuKernelNodeParams* e), \
    (a, b, c, d, e)) \
  X(graph_instantiate, cuGraphInstantiateWithFlags, 11040, \
    (CuGraphExec* a, CuGraph b, CuGraphFlags c), (a, b, c)) \
  X(graph_exec_destroy, cuGraphExecDestroy, 10000, (CuGraphExec a), (a)) \
  X(graph_exec_kernel_node_set_params, cuGraphExecKernelNodeSetParams, 12000, \
    (CuGraphExec a, CuGraphNode b, const CuKernelNodeParams* c), (a, b, c)) \
  X(graph_launch, cuGraphLaunch, 10000, (CuGraphExec a, CudaStream b), (a, b)) \
  X(event_create, cuEventCreate, 2000, (CuEvent* a, unsigned b), (a, b)) \
  X(event_destroy, cuEventDestroy, 4000, (CuEvent a), (a)) \
  X(event_record, cuEventRecord, 2000, (CuEvent a, CudaStream b), (a, b)) \
  X(event_synchronize, cuEventSynchronize, 2000, (CuEvent a), (a)) \
  X(event_elapsed_time, cuEventElapsedTime, 2000, (float* a, CuEvent b, CuEvent c), (a, b, c))
// clang-format on
