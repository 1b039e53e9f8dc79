#pragma once

#include <cstdint>
#include <memory>

#include "runtime/callback.h"

namespace loopwright {

/// Threads that help with parallel loops. They start when first needed and sleep when idle.
/// Several threads may run loops at once, and a task may run a loop of its own.
class ThreadPool {
 public:
  /// Works on [begin, end). It must not throw.
  using Task = Callback<void(int64_t begin, int64_t end, int worker)>;
  static constexpr int kMaxWorkers = 1024;

  ThreadPool();
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  /// The pool that kernels share, so that they do not crowd the machine. A forked child gets a
  /// new one.
  static ThreadPool& shared();

  /// Runs `task` on disjoint ranges that cover [0, count), on this thread and up to `workers` - 1
  /// others. Ranges that run at the same time have different values of `worker`, in [0, workers).
  /// Once the threads have started, it allocates nothing.
  void parallel_for(int64_t count, int workers, Task task);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace loopwright
