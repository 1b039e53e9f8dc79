#include "runtime/cpu/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "runtime/os/interruption.h"

namespace loopwright {
namespace {

/// Waking a sleeping thread takes about this long, so a wait that may be shorter polls instead.
constexpr std::chrono::microseconds kPollTime(50);

template <class Condition>
bool poll(Condition holds) {
  const auto deadline = std::chrono::steady_clock::now() + kPollTime;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
  }
  return true;
}

/// One loop. It lives on the stack of its caller, which works on it too and waits only for the
/// threads that joined. A loop therefore finishes even if every other thread is busy.
struct Job {
  ThreadPool::Task task;
  int64_t count;
  int workers;
  int joined = 1;  ///< Guarded by the pool's mutex, like `next_job`.
  Job* next_job = nullptr;
  std::atomic<int> helping = 0;  ///< The threads of the pool that may still touch the job.
  std::atomic<int64_t> taken = 0;

  bool wants_help() const {
    return joined < workers && taken.load(std::memory_order_relaxed) < count;
  }

  /// Takes ever smaller ranges, so that there are few and yet all workers end together.
  void work(int worker) {
    int64_t begin = taken.load(std::memory_order_relaxed);
    while (begin < count) {
      const int64_t end = begin + std::max<int64_t>(1, (count - begin) / (int64_t{2} * workers));
      if (!taken.compare_exchange_weak(begin, end, std::memory_order_relaxed)) continue;
      task(begin, end, worker);
      begin = end;
    }
  }
};

}  // namespace

class ThreadPool::State {
 public:
  ~State() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
      ++generation_;
    }
    posted_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  void run(Job& job) {
    post(job);
    job.work(0);
    withdraw(job);
    const auto finished = [&] { return job.helping.load(std::memory_order_acquire) == 0; };
    if (poll(finished)) return;
    std::unique_lock lock(mutex_);
    while (!left_.wait_for(lock, std::chrono::milliseconds(kAskMilliseconds), finished)) {
      lock.unlock();
      is_interrupted();  // The helpers stop if it is.
      lock.lock();
    }
  }

 private:
  void post(Job& job) {
    std::unique_lock lock(mutex_);
    start_threads(job.workers - 1);
    job.next_job = jobs_;
    jobs_ = &job;
    const int wanted = std::min(sleeping_, job.workers - 1);
    lock.unlock();
    ++generation_;
    for (int i = 0; i < wanted; ++i) posted_.notify_one();
  }

  void withdraw(const Job& job) {
    const std::lock_guard lock(mutex_);
    Job** link = &jobs_;
    while (*link != &job) link = &(*link)->next_job;
    *link = job.next_job;
  }

  void start_threads(size_t count) {
    try {
      while (threads_.size() < count) threads_.emplace_back([this] { serve(); });
    } catch (const std::system_error&) {
      // The process may have no more threads. Those it has will do the work.
    }
  }

  Job* open_job() const {
    Job* job = jobs_;
    while (job != nullptr && !job->wants_help()) job = job->next_job;
    return job;
  }

  void serve() {
    std::unique_lock lock(mutex_);
    while (!stopping_) {
      if (Job* job = open_job()) {
        help(*job, lock);
      } else {
        idle(lock);
      }
    }
  }

  void help(Job& job, std::unique_lock<std::mutex>& lock) {
    const int worker = job.joined++;
    ++job.helping;
    lock.unlock();
    job.work(worker);
    // The job may be gone as soon as this is seen.
    job.helping.fetch_sub(1, std::memory_order_release);
    lock.lock();
    left_.notify_all();
  }

  void idle(std::unique_lock<std::mutex>& lock) {
    const uint64_t seen = generation_;
    lock.unlock();
    const bool changed = poll([&] { return generation_ != seen; });
    lock.lock();
    if (changed || stopping_ || open_job() != nullptr) return;
    ++sleeping_;
    posted_.wait(lock);
    --sleeping_;
  }

  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable left_;
  std::atomic<uint64_t> generation_ = 0;  ///< Changes when there may be something new to do.
  Job* jobs_ = nullptr;
  int sleeping_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

ThreadPool::ThreadPool() : state_(std::make_unique<State>()) {}
ThreadPool::~ThreadPool() = default;

ThreadPool& ThreadPool::shared() {
  // Never destroyed, so that kernels may run from the destructors of statics. A forked child has
  // the parent's state and none of its threads, so it abandons that state.
  static ThreadPool* const pool = [] {
    ::pthread_atfork(nullptr, nullptr, [] {
      static_cast<void>(shared().state_.release());
      shared().state_ = std::make_unique<State>();
    });
    return new ThreadPool;
  }();
  return *pool;
}

void ThreadPool::parallel_for(int64_t count, int workers, Task task) {
  if (count <= 0) return;
  workers = static_cast<int>(std::min<int64_t>({workers, count, kMaxWorkers}));
  if (workers <= 1) return task(0, count, 0);
  Job job{task, count, workers};
  state_->run(job);
}

}  // namespace loopwright
