#pragma once

#include <string_view>

// RuntimeAbi, implemented in C for exported files. Each part follows the generated code, so that
// the macros of its headers cannot meet the user's names.

namespace loopwright {

/// Host memory, failures, and `lw_release`, which frees a list of allocations. The array `lw_sites`
/// describes the checks.
inline constexpr std::string_view kStandaloneHost = R"(
typedef struct lw_block { struct lw_block *previous, *next; void* start; } lw_block;
typedef struct { lw_runtime rt; pthread_mutex_t mutex; lw_block* blocks; int64_t fault[3]; } lw_call;

static __thread char lw_message[1024];
static const char* lw_explanation(void) { return lw_message; }

static int lw_refuse(const char* message) {
  __builtin_snprintf(lw_message, sizeof lw_message, "%s", message);
  return 2;
}

static void lw_note_fault(const lw_runtime* rt, int site, int64_t index, int64_t extent) {
  lw_call* call = (lw_call*)rt;
  pthread_mutex_lock(&call->mutex);
  if (!call->fault[0]) {
    call->fault[0] = site + 1;
    call->fault[1] = index;
    call->fault[2] = extent;
  }
  pthread_mutex_unlock(&call->mutex);
}

static int lw_outcome(const lw_call* call, int status) {
  if (status == 1) lw_refuse("memory or the device failed");
  if (!call->fault[0]) return status;
  __builtin_snprintf(lw_message, sizeof lw_message, "%.900s: the index is %lld, and the extent is %lld",
                     lw_sites[call->fault[0] - 1], (long long)call->fault[1], (long long)call->fault[2]);
  return 3;
}

static void* lw_host_alloc(const lw_runtime* rt, int64_t bytes, const char* name) {
  lw_call* call = (lw_call*)rt;
  char* start = (char*)__builtin_malloc((uint64_t)bytes + sizeof(lw_block) + 64);
  if (!start) return 0;
  lw_block* block = (lw_block*)(((uint64_t)start + sizeof(lw_block) + 63) / 64 * 64) - 1;
  pthread_mutex_lock(&call->mutex);
  block->start = start;
  block->previous = 0;
  block->next = call->blocks;
  if (block->next) block->next->previous = block;
  call->blocks = block;
  pthread_mutex_unlock(&call->mutex);
  return block + 1;
}

static void lw_host_free(const lw_runtime* rt, void* pointer) {
  lw_call* call = (lw_call*)rt;
  lw_block* block = (lw_block*)pointer - 1;
  pthread_mutex_lock(&call->mutex);
  *(block->previous ? &block->previous->next : &call->blocks) = block->next;
  if (block->next) block->next->previous = block->previous;
  pthread_mutex_unlock(&call->mutex);
  __builtin_free(block->start);
}

static void lw_release(void* storage) {
  for (lw_block *block = (lw_block*)storage, *next; block; block = next) {
    next = block->next;
    __builtin_free(block->start);
  }
}
)";

/// Defines `lw_run`, with parallel loops on threads that are started for each loop.
inline constexpr std::string_view kStandaloneCpu = R"(
enum { LW_MAX_THREADS = 256 };
typedef struct {
  const lw_runtime* rt;
  lw_task task;
  void* closure;
  int64_t begin, end;
  int worker, status, started;
  pthread_t thread;
} lw_share;

static void* lw_work(void* argument) {
  lw_share* s = (lw_share*)argument;
  s->status = s->task(s->rt, s->closure, s->begin, s->end, s->worker);
  return 0;
}

static int lw_parallel_for(const lw_runtime* rt, int64_t count, lw_task task, void* closure) {
  lw_share shares[LW_MAX_THREADS];
  const int workers = count < rt->workers ? (count < 0 ? 0 : (int)count) : rt->workers;
  int status = 0;
  for (int w = workers - 1; w >= 0; --w) {
    const lw_share share = {rt, task, closure, count * w / workers, count * (w + 1) / workers, w};
    shares[w] = share;
    shares[w].started = w > 0 && !pthread_create(&shares[w].thread, 0, lw_work, &shares[w]);
    if (!shares[w].started) lw_work(&shares[w]);
  }
  for (int w = 0; w < workers; ++w) {
    if (shares[w].started) pthread_join(shares[w].thread, 0);
    status |= shares[w].status;
  }
  return status;
}

static int lw_run(void* const* args, void** results, void** storage) {
  const long threads = LW_THREADS;
  lw_call call = {{lw_host_alloc, lw_host_free, lw_parallel_for}, PTHREAD_MUTEX_INITIALIZER, 0};
  call.rt.workers = threads < 1 ? 1 : threads > LW_MAX_THREADS ? LW_MAX_THREADS : (int)threads;
  call.rt.fail = lw_note_fault;
  const int status = lw_outcome(&call, lw_entry(&call.rt, args, results));
  if (status || !storage) lw_release(call.blocks);
  if (storage) *storage = status ? 0 : call.blocks;
  return status;
}
)";

/// Defines `lw_run` over the CUDA runtime, for the kernels in the array `lw_kernels`.
inline constexpr std::string_view kStandaloneCuda = R"(
struct lw_gpu_call { lw_call call; std::vector<void*> blocks; void* faults; };

static void* lw_device_alloc(const lw_runtime* rt, int64_t bytes, const char* name) {
  void* pointer = 0;
  if (cudaMalloc(&pointer, bytes > 0 ? bytes : 1) != cudaSuccess) return 0;
  ((lw_gpu_call*)rt)->blocks.push_back(pointer);
  return pointer;
}

static void lw_device_free(const lw_runtime* rt, void* pointer) {
  std::vector<void*>& blocks = ((lw_gpu_call*)rt)->blocks;
  blocks.erase(std::find(blocks.begin(), blocks.end(), pointer));
  cudaFree(pointer);
}

static void* lw_device_faults(const lw_runtime* rt) {
  lw_gpu_call* gpu = (lw_gpu_call*)rt;
  if (gpu->faults) return gpu->faults;
  void* record = lw_device_alloc(rt, sizeof gpu->call.fault, "faults");
  if (record && cudaMemset(record, 0, sizeof gpu->call.fault) == cudaSuccess) gpu->faults = record;
  return gpu->faults;
}

static int lw_copy(const lw_runtime* rt, void* to, const void* from, int64_t bytes, int direction) {
  return bytes > 0 && cudaMemcpy(to, from, bytes, cudaMemcpyDefault) != cudaSuccess;
}

static int lw_launch(const lw_runtime* rt, int kernel, const int64_t* dims, int64_t shared, void** args) {
  if (*std::min_element(dims, dims + 6) < 1) return 0;
  if (*std::max_element(dims, dims + 6) > 0x7fffffff) return 1;
  const void* function = lw_kernels[kernel];
  if (shared > 0) cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)shared);
  return cudaLaunchKernel(function, dim3(dims[0], dims[1], dims[2]), dim3(dims[3], dims[4], dims[5]),
                          args, shared, 0) != cudaSuccess;
}

static int lw_run(void* const* args, void** results, void** storage) {
  lw_gpu_call gpu = {{{lw_host_alloc, lw_host_free, 0, lw_device_alloc, lw_device_free, lw_copy, lw_launch, 0, 1,
                       lw_note_fault, lw_device_faults},
                      PTHREAD_MUTEX_INITIALIZER, 0}};
  int status = lw_entry(&gpu.call.rt, args, results);
  if (!status && cudaStreamSynchronize(0) != cudaSuccess) status = 1;
  if (gpu.faults && !gpu.call.fault[0] && lw_copy(0, gpu.call.fault, gpu.faults, sizeof gpu.call.fault, LW_TO_HOST))
    status = 1;
  status = lw_outcome(&gpu.call, status);
  for (void* pointer : gpu.blocks) cudaFree(pointer);
  if (status || !storage) lw_release(gpu.call.blocks);
  if (storage) *storage = status ? 0 : gpu.call.blocks;
  return status;
}
)";

/// Defines `lw_load_constants`, which points `lw_constants` into the file that constants_file()
/// made.
inline constexpr std::string_view kStandaloneConstantsFile = R"(
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static int lw_load_constants(const char* path) {
  if (lw_has_constants) return lw_refuse("the weights are already loaded");
  const int file = open(path, O_RDONLY);
  if (file < 0) return lw_refuse("the file of weights cannot be opened");
  char* start = lseek(file, 0, SEEK_END) != LW_FILE_BYTES
      ? (char*)MAP_FAILED : (char*)mmap(0, LW_FILE_BYTES, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  if (start == MAP_FAILED || __builtin_memcmp(start, LW_FILE_HEADER, sizeof LW_FILE_HEADER)) {
    if (start != MAP_FAILED) munmap(start, LW_FILE_BYTES);
    return lw_refuse("the file of weights is not the one that was exported with this code");
  }
  for (size_t at = 0; at < sizeof lw_constants / sizeof lw_constants[0]; ++at)
    lw_constants[at].data = start + lw_constants[at].offset;
  lw_has_constants = 1;
  return 0;
}
)";

/// Defines `lw_place_constants`, which gives the addresses of `lw_constants` on the current device.
inline constexpr std::string_view kStandaloneCudaConstants = R"(
static void* const* lw_place_constants(void) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static std::vector<std::vector<void*> > by_device;
  const size_t count = sizeof lw_constants / sizeof lw_constants[0];
  void* const* placed = 0;
  int device = 0;
  pthread_mutex_lock(&mutex);
  if (cudaGetDevice(&device) == cudaSuccess) {
    if ((int)by_device.size() <= device) by_device.resize(device + 1);
    std::vector<void*>& own = by_device[device];
    for (size_t at = own.size(); at < count; ++at) {
      void* pointer = 0;
      if (cudaMalloc(&pointer, lw_constants[at].bytes + 1) != cudaSuccess) break;
      if (lw_copy(0, pointer, lw_constants[at].data, lw_constants[at].bytes, LW_TO_DEVICE)) {
        cudaFree(pointer);
        break;
      }
      own.push_back(pointer);
    }
    if (own.size() == count) placed = own.data();
  }
  pthread_mutex_unlock(&mutex);
  if (!placed) lw_refuse("memory or the device failed");
  return placed;
}
)";

}  // namespace loopwright
