#pragma once

#include <cstdint>
#include <string_view>

namespace loopwright {

/// All that generated host code may ask of its surroundings. It links against nothing but libm.
///
/// A function that returns int gives 0 for success, and an allocation gives null for failure. The
/// runtime keeps the cause, so generated code only has to `return 1`. The runtime also knows every
/// allocation of the call and frees those that a failure leaves behind.
///
/// Device operations are queued in order on the call's stream. A copy to the host has finished
/// when it returns. Zero bytes and an empty grid are fine.
struct RuntimeAbi {
  using Task = int (*)(const RuntimeAbi* rt, void* closure, int64_t begin, int64_t end, int worker);
  enum Direction : int { kToDevice, kToHost, kOnDevice };

  /// Aligned to 64 bytes. Tasks may call these too.
  void* (*alloc)(const RuntimeAbi* rt, int64_t bytes, const char* name);
  void (*free)(const RuntimeAbi* rt, void* pointer);
  /// Runs `task` on disjoint ranges that cover [0, count). Ranges that run at the same time have
  /// different values of `worker`, in [0, workers). Must not be called from a task.
  int (*parallel_for)(const RuntimeAbi* rt, int64_t count, Task task, void* closure);

  void* (*device_alloc)(const RuntimeAbi* rt, int64_t bytes, const char* name);
  void (*device_free)(const RuntimeAbi* rt, void* pointer);
  int (*copy)(const RuntimeAbi* rt, void* to, const void* from, int64_t bytes, int direction);
  /// `kernel` is a position in the module's list of kernels. `dims` holds the grid's x, y and z,
  /// then the block's. `args` points at each argument, as for cuLaunchKernel.
  int (*launch)(const RuntimeAbi* rt, int kernel, const int64_t* dims, int64_t shared_bytes,
                void** args);

  /// Calls a function that was registered from C++. `args` points at each argument.
  void (*call)(const RuntimeAbi* rt, int function, void** args, void* result);

  int workers;

  /// Makes the call fail for an index that is out of bounds. `site` is a position in the function's
  /// CheckSites. Tasks may call it too.
  void (*fail)(const RuntimeAbi* rt, int site, int64_t index, int64_t extent);
  /// Where the next kernel is to note such an index: three int64_t on the device. Unless the first
  /// is 0, it is the site plus 1, and the others are the index and the extent.
  void* (*device_faults)(const RuntimeAbi* rt);
  /// Writes the 128 bytes of a tensor map. `shape` holds the rank, the bytes of an element and
  /// those of the swizzle. An extent, a stride in bytes and the box's extent follow for each
  /// dimension, from the innermost. A tensor with no elements gives zeros.
  int (*tensor_map)(const RuntimeAbi* rt, void* map, const void* first, const int64_t* shape);
};

/// The one symbol of a generated library. `args` holds each buffer parameter's address and a
/// pointer to each scalar's and size's value. For each returned buffer, `results` gets
/// the address of the storage that it is in, and then its own.
using EntryPoint = int (*)(const RuntimeAbi* rt, void* const* args, void** results);
inline constexpr const char* kEntrySymbol = "lw_entry";

/// RuntimeAbi, in C.
inline constexpr std::string_view kRuntimeAbiSource = R"(typedef struct lw_runtime lw_runtime;
typedef int (*lw_task)(const lw_runtime* rt, void* closure, int64_t begin, int64_t end, int worker);
enum { LW_TO_DEVICE, LW_TO_HOST, LW_ON_DEVICE };
struct lw_runtime {
  void* (*alloc)(const lw_runtime* rt, int64_t bytes, const char* name);
  void (*free)(const lw_runtime* rt, void* pointer);
  int (*parallel_for)(const lw_runtime* rt, int64_t count, lw_task task, void* closure);
  void* (*device_alloc)(const lw_runtime* rt, int64_t bytes, const char* name);
  void (*device_free)(const lw_runtime* rt, void* pointer);
  int (*copy)(const lw_runtime* rt, void* to, const void* from, int64_t bytes, int direction);
  int (*launch)(const lw_runtime* rt, int kernel, const int64_t* dims, int64_t shared, void** args);
  void (*call)(const lw_runtime* rt, int function, void** args, void* result);
  int workers;
  void (*fail)(const lw_runtime* rt, int site, int64_t index, int64_t extent);
  void* (*device_faults)(const lw_runtime* rt);
  int (*tensor_map)(const lw_runtime* rt, void* map, const void* first, const int64_t* shape);
};
)";

}  // namespace loopwright
