// How the time and the memory of scheduling and lowering grow with the number of blocks.

#include <fmt/core.h>
#include <loopwright/loopwright.h>
#include <malloc.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <new>
#include <thread>

namespace {

/// The bytes that this thread has allocated and not freed, while `counting` is set.
struct Heap {
  bool counting = false;
  int64_t bytes = 0;
  int64_t peak = 0;
};
thread_local Heap heap;

}  // namespace

[[gnu::noinline]] void* operator new(size_t size) {
  void* memory = std::malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  if (heap.counting) {
    heap.bytes += static_cast<int64_t>(malloc_usable_size(memory));
    heap.peak = std::max(heap.peak, heap.bytes);
  }
  return memory;
}
[[gnu::noinline]] void operator delete(void* memory) noexcept {
  if (heap.counting) heap.bytes -= static_cast<int64_t>(malloc_usable_size(memory));
  std::free(memory);
}
void operator delete(void* memory, size_t /*size*/) noexcept { operator delete(memory); }

namespace loopwright {
namespace {

constexpr int kFew = 100;
constexpr int kMany = 1000;
constexpr int kRounds = 5;

std::string stage(int at) { return fmt::format("s{}", at); }

/// Each stage reads the one before it; or else the input, and is an output.
Function stages(int blocks, bool chained) {
  FunctionBuilder f("stages");
  const Var n = f.size("n");
  Buffer source = f.input("X", f32, {n});
  for (int at = 0; at < blocks; ++at) {
    const Buffer made = f.compute(stage(at), {n}, [&](Expr i) { return source(i) + 1; });
    if (chained) source = made;
    if (!chained || at == blocks - 1) f.output(made);
  }
  return f.build();
}

/// Matmuls, each with its own weights and a ReLU.
Function layers(int blocks) {
  FunctionBuilder f("layers");
  Buffer last = f.input("X", f32, {64, 64});
  for (int at = 0; at < blocks; at += 2) {
    const Buffer weights = f.input(fmt::format("W{}", at), f32, {64, 64});
    const ReduceAxis k = reduce_axis("k", 64);
    const Buffer product = f.compute(
        stage(at), {64, 64}, [&](Expr i, Expr j) { return sum(last(i, k) * weights(k, j), k); });
    last =
        f.compute(stage(at + 1), {64, 64}, [&](Expr i, Expr j) { return max(product(i, j), 0); });
  }
  f.output(last);
  return f.build();
}

/// Tiles stage `last`, and computes in its tiles the stages from `first` on.
void tile(Schedule& s, int first, int last) {
  const auto [outer, lane] = s.split(s.get_loops(stage(last))[0], 16);
  for (int at = last - 1; at >= first; --at) s.compute_at(stage(at), outer);
  s.parallel(outer);
  s.vectorize(lane);
}

Schedule in_pairs(int blocks) {
  Schedule s(stages(blocks, true));
  for (int at = 0; at < blocks; at += 2) tile(s, at, at + 1);
  return s;
}

Schedule in_one_loop(int blocks) {
  Schedule s(stages(blocks, true));
  tile(s, 0, blocks - 1);
  return s;
}

Schedule inlined(int blocks) {
  Schedule s(stages(blocks, true));
  for (int at = 0; at < blocks; at += 4) {
    for (int inner = at; inner < at + 3; ++inner) s.compute_inline(stage(inner));
    tile(s, at + 3, at + 3);
  }
  return s;
}

Schedule independent(int blocks) {
  Schedule s(stages(blocks, false));
  for (int at = 0; at < blocks; ++at) tile(s, at, at);
  return s;
}

template <class Machine>
Schedule automatic(int blocks) {
  Schedule s(layers(blocks));
  auto_schedule(s, Machine{});
  return s;
}

struct Shape {
  std::string_view name;
  Schedule (*schedule)(int blocks);
  const char* target = "cpu";

  void compile(int blocks) const {
    const Schedule scheduled = schedule(blocks);
    const Function lowered = lower(scheduled.function(), Target::parse(target));
  }

  /// The mean processor time of as many runs as have kMany blocks in all, so that both sizes are
  /// timed for about as long.
  double seconds(int blocks) const {
    const std::clock_t start = std::clock();
    for (int done = 0; done < kMany; done += blocks) compile(blocks);
    return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC * blocks / kMany;
  }

  /// A new thread has no freed nodes to reuse, which would not be counted.
  double peak_bytes(int blocks) const {
    int64_t peak = 0;
    std::thread([&] {
      heap.counting = true;
      compile(blocks);
      peak = heap.peak;
    }).join();
    return static_cast<double>(peak);
  }
};

constexpr Shape kShapes[] = {
    {"pairs", in_pairs},
    {"one-loop", in_one_loop},
    {"inlined", inlined},
    {"independent", independent},
    {"auto-cpu", automatic<CpuMachine>},
    {"auto-gpu", automatic<GpuMachine>, "cuda"},
};

struct Growth {
  double few, many;
  double ratio() const { return many / few; }
};

/// The round with the median ratio.
Growth time_growth(const Shape& shape) {
  std::vector<Growth> rounds(kRounds);
  for (Growth& round : rounds) round = {shape.seconds(kFew), shape.seconds(kMany)};
  std::sort(rounds.begin(), rounds.end(),
            [](const Growth& a, const Growth& b) { return a.ratio() < b.ratio(); });
  return rounds[kRounds / 2];
}

void report(const std::vector<Shape>& shapes) {
  fmt::print("{:<14}{:>14}{:>14}{:>8}\n", "time", "100 blocks", "1,000 blocks", "ratio");
  for (const Shape& shape : shapes) {
    const Growth time = time_growth(shape);
    fmt::print("{:<14}{:>14}{:>14}{:>8.1f}\n", shape.name, format_seconds(time.few),
               format_seconds(time.many), time.ratio());
  }
  fmt::print("\npeak heap (MB)\n");
  for (const Shape& shape : shapes) {
    const Growth bytes = {shape.peak_bytes(kFew), shape.peak_bytes(kMany)};
    fmt::print("{:<14}{:>14.1f}{:>14.1f}{:>8.1f}\n", shape.name, bytes.few / 1e6, bytes.many / 1e6,
               bytes.ratio());
  }
}

}  // namespace
}  // namespace loopwright

/// The arguments, if any, name the shapes to run.
int main(int argc, char** argv) {
  std::vector<loopwright::Shape> shapes;
  for (const loopwright::Shape& shape : loopwright::kShapes) {
    if (argc == 1 || std::find(argv + 1, argv + argc, shape.name) != argv + argc)
      shapes.push_back(shape);
  }
  loopwright::report(shapes);
}
