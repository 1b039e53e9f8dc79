#pragma once

#include <string_view>

// RuntimeAbi over the CUDA runtime, for exported files. It follows kStandaloneHost.

namespace loopwright {

/// What both functions of a file use.
inline constexpr std::string_view kCudaLaunches = R"(
struct lw_gpu_call { lw_call call; const void* const* kernels; cudaStream_t stream; };

static __thread cudaError_t lw_cause;

static int lw_failed(cudaError_t error) {
  if (error != cudaSuccess) lw_cause = error;
  return error != cudaSuccess;
}

static int lw_gpu_outcome(const lw_call* call, const char* const* sites, int status) {
  status = lw_outcome(call, sites, status);
  if (status == 1 && lw_cause != cudaSuccess)
    __builtin_snprintf(lw_message, sizeof lw_message, "memory or the device failed: %s", cudaGetErrorString(lw_cause));
  lw_cause = cudaSuccess;
  return status;
}

static int lw_launch(const lw_runtime* rt, int kernel, const int64_t* dims, int64_t shared, void** args) {
  const lw_gpu_call* gpu = (const lw_gpu_call*)rt;
  if (*std::min_element(dims, dims + 6) < 1) return 0;
  if (*std::max_element(dims, dims + 6) > 0x7fffffff) return lw_failed(cudaErrorInvalidConfiguration);
  const void* function = gpu->kernels[kernel];
  if (shared > 0 && lw_failed(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)shared)))
    return 1;
  return lw_failed(cudaLaunchKernel(function, dim3(dims[0], dims[1], dims[2]), dim3(dims[3], dims[4], dims[5]),
                                    args, shared, gpu->stream));
}
)";

/// Defines `lw_tensor_map`. The runtime finds the driver's function, so nothing links to the
/// driver.
inline constexpr std::string_view kCudaTensorMaps = R"(
typedef int (*lw_map_encoder)(void* map, int type, uint32_t rank, const void* first, const uint64_t* extents,
                              const uint64_t* strides, const uint32_t* box, const uint32_t* steps,
                              int interleave, int swizzle, int promotion, int fill);

static lw_map_encoder lw_find_encoder(void) {
  void* function = 0;
#if CUDART_VERSION >= 12050
  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault, 0);
#else
  cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault, 0);
#endif
  return (lw_map_encoder)function;
}

static int lw_tensor_map(const lw_runtime*, void* map, const void* first, const int64_t* shape) {
  static const lw_map_encoder encode = lw_find_encoder();
  static const uint32_t steps[5] = {1, 1, 1, 1, 1};
  alignas(128) uint64_t made[16] = {0};
  uint64_t extents[5] = {0}, strides[5] = {0};
  uint32_t box[5] = {0};
  __builtin_memset(map, 0, sizeof made);
  for (int d = 0; d < shape[0]; ++d) {
    if (shape[3 + 3 * d] <= 0) return 0;
    extents[d] = shape[3 + 3 * d];
    strides[d] = shape[4 + 3 * d];
    box[d] = (uint32_t)shape[5 + 3 * d];
  }
  // The driver wants a context on this thread.
  int device = 0;
  if (lw_failed(cudaGetDevice(&device)) || lw_failed(cudaSetDevice(device))) return 1;
  if (!encode) return lw_failed(cudaErrorNotSupported);
  if (encode(made, (int)shape[1] / 2, (uint32_t)shape[0], first, extents, strides + 1, box, steps, 0,
             shape[2] == 128 ? 3 : (int)shape[2] / 32, 2, 0))
    return lw_failed(cudaErrorInvalidValue);
  __builtin_memcpy(map, made, sizeof made);
  return 0;
}
)";

/// Defines `lw_run`, for the function over host arrays.
inline constexpr std::string_view kCudaCopying = R"(
struct lw_copying_call { lw_gpu_call gpu; std::vector<void*> blocks; void* faults; };

static void* lw_device_alloc(const lw_runtime* rt, int64_t bytes, const char*) {
  void* pointer = 0;
  if (lw_failed(cudaMalloc(&pointer, bytes > 0 ? bytes : 1))) return 0;
  ((lw_copying_call*)rt)->blocks.push_back(pointer);
  return pointer;
}

static void lw_device_free(const lw_runtime* rt, void* pointer) {
  std::vector<void*>& blocks = ((lw_copying_call*)rt)->blocks;
  blocks.erase(std::find(blocks.begin(), blocks.end(), pointer));
  cudaFree(pointer);
}

static void* lw_device_faults(const lw_runtime* rt) {
  lw_copying_call* own = (lw_copying_call*)rt;
  if (own->faults) return own->faults;
  void* record = lw_device_alloc(rt, sizeof own->gpu.call.fault, "faults");
  if (record && !lw_failed(cudaMemsetAsync(record, 0, sizeof own->gpu.call.fault, 0))) own->faults = record;
  return own->faults;
}

static int lw_copy(const lw_runtime*, void* to, const void* from, int64_t bytes, int direction) {
  const cudaMemcpyKind kinds[] = {cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice};
  return bytes > 0 && lw_failed(cudaMemcpy(to, from, bytes, kinds[direction]));
}

static int lw_run(lw_entry_point entry, const char* const* sites, void* const* args, void** results, void** storage) {
  lw_copying_call own = lw_copying_call();
  lw_call* call = &own.gpu.call;
  lw_begin(call);
  call->rt.device_alloc = lw_device_alloc;
  call->rt.device_free = lw_device_free;
  call->rt.copy = lw_copy;
  call->rt.launch = lw_launch;
  call->rt.device_faults = lw_device_faults;
  call->rt.tensor_map = lw_tensor_map;
  own.gpu.kernels = lw_copying::lw_kernels;
  int status = entry(&call->rt, args, results);
  if (!status) status = lw_failed(cudaStreamSynchronize(0));
  if (own.faults && !call->fault[0] && lw_copy(0, call->fault, own.faults, sizeof call->fault, LW_TO_HOST))
    status = 1;
  status = lw_gpu_outcome(call, sites, status);
  for (void* pointer : own.blocks) cudaFree(pointer);
  if (status || !storage) lw_release(call->blocks);
  if (storage) *storage = status ? 0 : call->blocks;
  return status;
}
)";

/// What kCudaQueuing defines.
inline constexpr std::string_view kQueuedDeclarations =
    R"(struct lw_queued { lw_entry_point entry; const char* const* sites; const void* const* kernels; bool checks; };
static void* lw_nowhere(int array) { return (void*)((uintptr_t)(array + 2) << 44); }
static int lw_load_kernels(const void* const* kernels);
static int64_t lw_workspace_bytes(const lw_queued* function, void* const* args, void** results);
static int lw_enqueue(const lw_queued* function, void* const* args, void** results, void* workspace,
                      int64_t bytes, CUstream_st* stream);
static int lw_finish(const lw_queued* function, const void* workspace, CUstream_st* stream);
)";

/// The function over device arrays. Its host program runs once with nothing behind it, to measure
/// the workspace, and then again. The workspace starts with the record of faults, if there is one.
inline constexpr std::string_view kCudaQueuing = R"(
enum { LW_GRAIN = 256 };
struct lw_queuing_call {
  lw_gpu_call gpu;
  uintptr_t workspace;
  int64_t first, peak;
  int count;
  struct { int64_t begin, end; } alive[LW_MOST_ALIVE];  // In the order of their addresses.
};

// Takes the lowest gap that is large enough.
static void* lw_carve(const lw_runtime* rt, int64_t bytes, const char*) {
  lw_queuing_call* own = (lw_queuing_call*)rt;
  if (bytes >> 43 || own->count == LW_MOST_ALIVE) return 0;
  bytes = bytes > 0 ? (bytes + LW_GRAIN - 1) / LW_GRAIN * LW_GRAIN : (int64_t)LW_GRAIN;
  int64_t begin = own->first;
  int at = 0;
  for (; at < own->count && own->alive[at].begin - begin < bytes; ++at) begin = own->alive[at].end;
  for (int later = own->count++; later > at; --later) own->alive[later] = own->alive[later - 1];
  own->alive[at].begin = begin;
  own->alive[at].end = begin + bytes;
  own->peak = std::max(own->peak, begin + bytes);
  return (void*)(own->workspace + begin);
}

static void lw_give_back(const lw_runtime* rt, void* pointer) {
  lw_queuing_call* own = (lw_queuing_call*)rt;
  int at = 0;
  while (own->workspace + own->alive[at].begin != (uintptr_t)pointer) ++at;
  for (--own->count; at < own->count; ++at) own->alive[at] = own->alive[at + 1];
}

static void* lw_record(const lw_runtime* rt) { return (void*)((lw_queuing_call*)rt)->workspace; }
static int lw_no_launch(const lw_runtime*, int, const int64_t*, int64_t, void**) { return 0; }
static int lw_no_map(const lw_runtime*, void*, const void*, const int64_t*) { return 0; }

// If it is given `peak`, it only measures.
static int lw_play(const lw_queued* function, void* const* args, void** results, void* workspace,
                   cudaStream_t stream, int64_t* peak) {
  lw_queuing_call own = lw_queuing_call();
  lw_call* call = &own.gpu.call;
  lw_begin(call);
  call->rt.device_alloc = lw_carve;
  call->rt.device_free = lw_give_back;
  call->rt.device_faults = lw_record;
  call->rt.launch = peak ? lw_no_launch : lw_launch;
  call->rt.tensor_map = peak ? lw_no_map : lw_tensor_map;
  own.gpu.kernels = function->kernels;
  own.gpu.stream = stream;
  own.workspace = (uintptr_t)workspace;
  own.first = own.peak = function->checks ? (int64_t)LW_GRAIN : 0;
  int status = !peak && function->checks && lw_failed(cudaMemsetAsync(workspace, 0, sizeof call->fault, stream));
  if (!status) status = function->entry(&call->rt, args, results);
  if (peak) *peak = own.peak;
  return lw_gpu_outcome(call, function->sites, status);
}

static int64_t lw_workspace_bytes(const lw_queued* function, void* const* args, void** results) {
  int64_t bytes = 0;
  return lw_play(function, args, results, lw_nowhere(-1), 0, &bytes) ? -1 : bytes;
}

static int lw_enqueue(const lw_queued* function, void* const* args, void** results, void* workspace,
                      int64_t bytes, CUstream_st* stream) {
  int64_t needed = 0;
  if (const int status = lw_play(function, args, results, lw_nowhere(-1), 0, &needed)) return status;
  if (needed > 0 && (!workspace || bytes < needed || (uintptr_t)workspace % LW_GRAIN != 0)) {
    __builtin_snprintf(lw_message, sizeof lw_message, "the workspace needs %lld bytes, at a multiple of %d",
                       (long long)needed, (int)LW_GRAIN);
    return 2;
  }
  return lw_play(function, args, results, workspace, stream, 0);
}

static int lw_finish(const lw_queued* function, const void* workspace, CUstream_st* stream) {
  lw_call call = lw_call();
  const int status = (function->checks && lw_failed(cudaMemcpyAsync(call.fault, workspace, sizeof call.fault,
                                                                    cudaMemcpyDeviceToHost, stream))) ||
                     lw_failed(cudaStreamSynchronize(stream));
  return lw_gpu_outcome(&call, function->sites, status);
}

// The runtime would otherwise load each at its first launch, which may allocate and wait.
static int lw_load_kernels(const void* const* kernels) {
  const lw_call call = lw_call();
  cudaFuncAttributes attributes;
  int status = 0;
  for (; *kernels && !status; ++kernels) status = lw_failed(cudaFuncGetAttributes(&attributes, *kernels));
  return lw_gpu_outcome(&call, 0, status);
}
)";

/// Defines `lw_place_constants`, which gives the addresses of `lw_constants` on the current device.
inline constexpr std::string_view kCudaConstants = R"(
static void* const* lw_place_constants(int may_upload) {
  struct Placed { std::vector<void*> addresses; bool is_ready; };
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static std::vector<Placed> by_device;
  const size_t count = sizeof lw_constants / sizeof lw_constants[0];
  void* const* placed = 0;
  int device = 0;
  pthread_mutex_lock(&mutex);
  if (!lw_failed(cudaGetDevice(&device)) && (may_upload || device < (int)by_device.size())) {
    if ((int)by_device.size() <= device) by_device.resize(device + 1);
    Placed& own = by_device[device];
    for (size_t at = own.addresses.size(); may_upload && at < count; ++at) {
      void* pointer = 0;
      if (lw_failed(cudaMalloc(&pointer, lw_constants[at].bytes + 1))) break;
      if (lw_copy(0, pointer, lw_constants[at].data, lw_constants[at].bytes, LW_TO_DEVICE)) {
        cudaFree(pointer);
        break;
      }
      own.addresses.push_back(pointer);
    }
    // A copy may return before it is complete, and any stream may read them next.
    if (may_upload && !own.is_ready && own.addresses.size() == count)
      own.is_ready = !lw_failed(cudaStreamSynchronize(0));
    if (own.is_ready) placed = own.addresses.data();
  }
  pthread_mutex_unlock(&mutex);
  const lw_call call = lw_call();
  lw_gpu_outcome(&call, 0, placed ? 0 : 1);
  return placed;
}
)";

}  // namespace loopwright
