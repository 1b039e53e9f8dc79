#include <gtest/gtest.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <thread>

#include "runtime/cache/kernel_cache.h"
#include "runtime/cpu/c_compiler.h"
#include "runtime/cpu/host_heap.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/machine.h"
#include "runtime/os/cpu_quota.h"
#include "runtime/os/file.h"
#include "runtime/os/process.h"
#include "runtime/timer.h"
#include "support/errors.h"

namespace loopwright {
namespace {

namespace fs = std::filesystem;

/// Whether a loop visits each index once, and never gives two threads one worker's number.
bool covers(ThreadPool& pool, int count, int workers) {
  std::vector<int> visits(count);
  std::vector<std::atomic<int>> busy(workers);
  std::atomic<bool> clashed = false;
  pool.parallel_for(count, workers, [&](int64_t begin, int64_t end, int worker) {
    if (busy.at(worker)++ != 0) clashed = true;
    for (int64_t i = begin; i < end; ++i) ++visits[i];
    --busy[worker];
  });
  return !clashed && visits == std::vector<int>(count, 1);
}

TEST(ThreadPool, ServesSeveralCallersAndNestedLoops) {
  ThreadPool pool;
  std::atomic<int> failures = 0;
  std::vector<std::thread> callers;
  for (int workers = 1; workers <= 4; ++workers) {
    callers.emplace_back([&, workers] {
      for (int count = 0; count < 100; ++count)
        failures += covers(pool, count * count, workers) ? 0 : 1;
    });
  }
  pool.parallel_for(8, 3,
                    [&](int64_t, int64_t, int) { failures += covers(pool, 1000, 3) ? 0 : 1; });
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(failures, 0);
}

/// Ends only if two workers run at once.
void rendezvous(ThreadPool& pool) {
  std::atomic<int> arrived = 0;
  pool.parallel_for(2, 2, [&](int64_t, int64_t, int) {
    for (++arrived; arrived < 2;) std::this_thread::yield();
  });
}

TEST(ThreadPool, SleepsWhenIdleAndWakesAgain) {
  ThreadPool pool;
  rendezvous(pool);
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 50);
  rendezvous(pool);
}

/// Binds the process to the processor that it is on, and exits with the cores that it then counts.
[[noreturn]] void exit_with_cores_when_pinned() {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(::sched_getcpu(), &one);
  ::_exit(::sched_setaffinity(0, sizeof one, &one) == 0 ? CpuMachine::host().threads : 0);
}

TEST(HostMachine, CountsOnlyTheCoresOfTheAffinity) {
  // This style starts a new process, which has not yet detected its features.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(exit_with_cores_when_pinned(), testing::ExitedWithCode(1), "");
}

TEST(CpuQuota, TakesTheLeastOfTheGroupsAboveTheProcess) {
  const TemporaryFolder root;
  fs::create_directories(root / "proc/self");
  fs::create_directories(root / "sys/fs/cgroup/a/b");
  fs::create_directories(root / "sys/fs/cgroup/cpu,cpuacct");
  write_file(root / "proc/self/cgroup", "0::/a/b\n");
  write_file(root / "sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
  EXPECT_EQ(cpu_quota(root.path()), std::nullopt);
  write_file(root / "sys/fs/cgroup/a/cpu.max", "250000 100000\n");
  EXPECT_EQ(cpu_quota(root.path()), 3);
  write_file(root / "proc/self/cgroup", "4:cpu,cpuacct:/elsewhere\n");
  write_file(root / "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
  write_file(root / "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cpu_quota(root.path()), 2);
}

TEST(KernelCache, ADamagedEntryIsAMiss) {
  const TemporaryFolder folder;
  const KernelCache cache(folder.path());
  ASSERT_TRUE(cache.store("key", "payload"));
  EXPECT_EQ(cache.find("key"), "payload");
  const std::string whole = read_file(cache.path_of("key"));
  write_file(cache.path_of("other"), whole);
  EXPECT_EQ(cache.find("other"), std::nullopt);
  for (size_t at = 0; at < whole.size(); ++at) {
    write_file(cache.path_of("key"), whole.substr(0, at));
    EXPECT_EQ(cache.find("key"), std::nullopt);
    write_file(cache.path_of("key"), std::string(whole).replace(at, 1, "?"));
    EXPECT_EQ(cache.find("key"), std::nullopt);
  }
}

TEST(KernelCache, ReadersSeeWholeEntriesWhileOthersWrite) {
  const TemporaryFolder folder;
  const std::string payload(100000, 'x');
  KernelCache(folder.path()).store("key", payload);
  std::atomic<int> misses = 0;
  const auto churn = [&] {
    const KernelCache cache(folder.path());
    for (int i = 0; i < 30; ++i)
      misses += cache.store("key", payload) && cache.find("key") == payload ? 0 : 1;
  };
  std::thread other(churn);
  churn();
  other.join();
  EXPECT_EQ(misses, 0);
}

TEST(KernelCache, IsUnusedIfOthersCanWriteIt) {
  const TemporaryFolder folder;
  ASSERT_TRUE(KernelCache(folder.path()).store("key", "payload"));
  EXPECT_EQ(fs::status(folder / "kernels").permissions(), fs::perms::owner_all);
  ::chmod((folder / "kernels").c_str(), 0777);
  EXPECT_EQ(KernelCache(folder.path()).find("key"), std::nullopt);
  EXPECT_FALSE(KernelCache(folder.path()).store("key", "payload"));
}

TEST(KernelCache, IgnoresAnEntryOfAnotherUser) {
  const TemporaryFolder folder;
  const KernelCache cache(folder.path());
  ASSERT_TRUE(cache.store("key", "payload"));
  if (::chown(cache.path_of("key").c_str(), ::geteuid() + 1, -1) != 0) {
    GTEST_SKIP() << "only root can give a file away";
  }
  EXPECT_EQ(cache.find("key"), std::nullopt);
}

TEST(KernelCache, TrimmingDropsTheLeastRecentlyUsed) {
  const TemporaryFolder folder;
  const KernelCache cache(folder.path(), 250);
  for (const char* key : {"a", "b", "c"}) {
    cache.store(key, std::string(100, 'x'));
    fs::last_write_time(cache.path_of(key),
                        fs::file_time_type::clock::now() - std::chrono::hours('z' - *key));
  }
  cache.find("a");
  cache.trim();
  EXPECT_TRUE(cache.find("a") && !cache.find("b") && cache.find("c"));
}

SharedLibrary build(const std::vector<CSource>& sources) {
  return load_library(compile_library(sources));
}

TEST(CCompiler, LinksSourcesAndSeesChangesToTheirHeaders) {
  const TemporaryFolder folder;
  for (const int value : {20, 21}) {
    write_file(folder / "value.h", "#define VALUE " + std::to_string(value));
    const SharedLibrary library = build(
        {{"int half(void); int whole(void) { return 2 * half(); }", ""},
         {"#include \"value.h\"\nint half(void) { return VALUE; }", folder / "-o \"a b\".c"}});
    EXPECT_EQ(library.find<int (*)()>("whole")(), 2 * value);
  }
}

TEST(CCompiler, NamesTheFileOrTheMissingFunction) {
  EXPECT_TRUE(throws([] { build({{"\nint f( {", "mine.c"}}); }, ErrorCode::compile, {"mine.c:2"}));
  EXPECT_TRUE(throws(
      [] {
        build({{"int absent(void); int f(void) { return absent(); }", ""}});
      },
      ErrorCode::compile, {"\"absent\"", "--link"}));
}

TEST(HostArena, HoldsAllOfTheNextCallInOneBlock) {
  HostArena arena;
  const auto call = [&] {
    void* a = arena.allocate(1000, "a");
    void* b = arena.allocate(0, "b");
    void* c = arena.allocate(5000, "c");
    arena.free(a);
    void* d = arena.allocate(600, "d");
    for (void* pointer : {b, c, d}) arena.free(pointer);
    arena.finish();
    std::vector<intptr_t> addresses;
    for (void* pointer : {a, b, c, d}) addresses.push_back(reinterpret_cast<intptr_t>(pointer));
    return addresses;
  };
  call();
  const std::vector<intptr_t> at = call();
  EXPECT_EQ(at[0] % 64, 0);
  EXPECT_EQ(at, (std::vector{at[0], at[0] + 1024, at[0] + 1088, at[0]}));
  EXPECT_EQ(call(), at);
  EXPECT_EQ(arena.allocate(INT64_MAX, "e"), nullptr);
}

TEST(HostArena, AResultOutlivesLaterCalls) {
  HostArena arena;
  const char* const result = "result";
  std::vector<std::pair<char*, std::shared_ptr<const void>>> results;
  for (char call = 0; call < 5; ++call) {
    // It is first asked for once there is a block, which it then takes along.
    if (call > 0) {
      auto* own = static_cast<char*>(arena.allocate(100, result));
      *own = call;
      results.emplace_back(own, nullptr);
    }
    auto* scratch = static_cast<char*>(arena.allocate(1000, "scratch"));
    std::fill_n(scratch, 1000, -1);
    arena.free(scratch);
    if (call > 0) results.back().second = arena.release(results.back().first);
    arena.finish();
  }
  for (size_t at = 0; at < results.size(); ++at) EXPECT_EQ(*results[at].first, at + 1);
}

TEST(Timer, SummarizesAfterTheWarmUp) {
  double next = 0;
  const Statistics s =
      summarize([&] { return ++next; }, {.seconds = 0, .min_samples = 5, .warmup = 2});
  EXPECT_EQ((std::vector{s.min, s.median, s.max, s.spread}), (std::vector{3.0, 5.0, 7.0, 2.0}));
  EXPECT_EQ(format_seconds(0.00125), "1.25 ms");
}

}  // namespace
}  // namespace loopwright
