#pragma once

#include <string_view>

// RuntimeAbi, implemented in C for exported files. Each part follows the generated code, so that
// the macros of its headers cannot meet the user's names.

namespace loopwright {

/// What generated code and the exported functions may call.
inline constexpr std::string_view kStandaloneDeclarations =
    R"(typedef int (*lw_entry_point)(const lw_runtime* rt, void* const* args, void** results);
static int lw_run(lw_entry_point entry, const char* const* sites, void* const* args, void** results, void** storage);
static int lw_refuse(const char* message);
static void lw_release(void* storage);
static const char* lw_explanation(void);
)";

/// Host memory, failures, and `lw_release`, which frees a list of allocations.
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

static int lw_outcome(const lw_call* call, const char* const* sites, int status) {
  if (status == 1) lw_refuse("memory or the device failed");
  if (!call->fault[0]) return status;
  __builtin_snprintf(lw_message, sizeof lw_message, "%.900s: the index is %lld, and the extent is %lld",
                     sites[call->fault[0] - 1], (long long)call->fault[1], (long long)call->fault[2]);
  return 3;
}

static void* lw_host_alloc(const lw_runtime* rt, int64_t bytes, const char* name) {
  lw_call* call = (lw_call*)rt;
  (void)name;
  if ((uint64_t)bytes > __PTRDIFF_MAX__ / 2) return 0;
  char* start = (char*)__builtin_malloc((uintptr_t)bytes + sizeof(lw_block) + 64);
  if (!start) return 0;
  lw_block* block = (lw_block*)(((uintptr_t)start + sizeof(lw_block) + 63) / 64 * 64) - 1;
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

static void lw_begin(lw_call* call) {
  static const pthread_mutex_t unlocked = PTHREAD_MUTEX_INITIALIZER;
  __builtin_memset(call, 0, sizeof *call);
  call->mutex = unlocked;
  call->rt.alloc = lw_host_alloc;
  call->rt.free = lw_host_free;
  call->rt.fail = lw_note_fault;
  call->rt.workers = 1;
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
    const lw_share share = {rt, task, closure, count * w / workers, count * (w + 1) / workers, w, 0, 0, pthread_self()};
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

static int lw_run(lw_entry_point entry, const char* const* sites, void* const* args, void** results, void** storage) {
  const long threads = LW_THREADS;
  lw_call call;
  lw_begin(&call);
  call.rt.parallel_for = lw_parallel_for;
  call.rt.workers = threads < 1 ? 1 : threads > LW_MAX_THREADS ? LW_MAX_THREADS : (int)threads;
  const int status = lw_outcome(&call, sites, entry(&call.rt, args, results));
  if (status || !storage) lw_release(call.blocks);
  if (storage) *storage = status ? 0 : call.blocks;
  return status;
}
)";

inline constexpr std::string_view kStandaloneFileHeaders = R"(
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
)";

/// Defines `lw_load_constants`, which points `lw_constants` into the file that constants_file()
/// made.
inline constexpr std::string_view kStandaloneConstantsFile = R"(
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

}  // namespace loopwright
