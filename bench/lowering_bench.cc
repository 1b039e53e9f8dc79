// How tightly the on-chip arena is packed, and how lowering's time grows with the number of blocks.

#include <fmt/core.h>

#include <algorithm>
#include <ctime>

#include "ir/traverse.h"
#include "support/random_buffers.h"
#include "transforms/memory.h"

namespace loopwright {
namespace {

void measure_arena() {
  constexpr int kPrograms = 200;
  double sum = 0;
  double worst = 0;
  for (int seed = 0; seed < kPrograms; ++seed) {
    const Function function = RandomBuffers(seed, true).function(20);
    const Function planned =
        Pipeline::lowering(Target::cpu()).stop_after("plan_on_chip").run(function, Target::cpu());
    const double arena = *planned.body()[0].as<Alloc>()->buffer.shape()[0].as_int();
    const double ratio = arena / *memory_report(function).scopes[0].peak_bytes.as_int();
    sum += ratio;
    worst = std::max(worst, ratio);
  }
  fmt::print("arena / largest sum of live buffers, {} random programs: mean {:.3f}, worst {:.3f}\n",
             kPrograms, sum / kPrograms, worst);
}

/// A chain of tiled, parallel, vectorized stages, of which every other one is computed per tile.
Function stages(int blocks) {
  std::string text = fmt::format(
      "n = TypeVar(\"n\")\n@T.prim_func\n"
      "def f(t0: T.Buffer((n,), \"float32\"), t{}: T.Buffer((n,), \"float32\")):\n",
      blocks);
  for (int at = 1; at < blocks; ++at) {
    text += fmt::format("    t{} = T.alloc_buffer((n,), \"float32\")\n", at);
  }
  for (int at = 1; at <= blocks; ++at) {
    if (at % 2 == 1) text += "    for tile in T.parallel((n + 15) // 16):\n";
    text += fmt::format(R"(        for i in T.vectorized(16):
            with T.block("s{0}"):
                T.where(tile * 16 + i < n)
                v = T.axis.spatial(n, tile * 16 + i)
                t{0}[v] = t{1}[v] + T.float32(1)
)",
                        at, at - 1);
  }
  return parse_function(text);
}

void measure_time() {
  for (const int blocks : {10, 100, 1000}) {
    const Function function = stages(blocks);
    PassContext context;
    const std::clock_t start = std::clock();
    Pipeline::lowering(context.target).run(function, context);
    const double milliseconds = 1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    const auto slowest = std::max_element(
        context.times.begin(), context.times.end(),
        [](const PassTime& a, const PassTime& b) { return a.seconds < b.seconds; });
    fmt::print("lowering {:4} blocks: {:7.1f} ms of CPU time, {:.3f} ms a block; slowest pass {}\n",
               blocks, milliseconds, milliseconds / blocks, slowest->pass);
  }
}

}  // namespace
}  // namespace loopwright

int main() {
  loopwright::measure_arena();
  loopwright::measure_time();
}
