// Times a tiled matmul on the simulator, with every check on, beside the unscheduled one on the
// CPU.

#include <fmt/core.h>

#include <ctime>

#include "codegen/arguments.h"
#include "codegen/compile.h"
#include "ir/text.h"
#include "runtime/nvrtc.h"
#include "schedule/schedule.h"

namespace loopwright {
namespace {

constexpr std::string_view kMatmul = R"(
@T.prim_func
def matmul(A: T.Buffer((256, 256), "float32"), B: T.Buffer((256, 256), "float32"),
           C: T.Buffer((256, 256), "float32")):
    for i, j, k in T.grid(256, 256, 256):
        with T.block("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = T.float32(0)
            C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]
)";

/// 16 x 16 threads stage both operands in shared memory, and each holds `side` x `side` sums.
Function tiled(const Function& matmul, int64_t side) {
  Schedule s(matmul);
  const BlockRef product = s.get_block("C");
  const BlockRef result = s.cache_write(product, 0, "local");
  const auto [i, j, k] = s.loops<3>(product);
  const auto [block_y, thread_y, row] = s.split(i, {kRest, 16, side});
  const auto [block_x, thread_x, column] = s.split(j, {kRest, 16, side});
  const auto [step, depth] = s.split(k, 16);
  s.reorder(block_y, block_x, thread_y, thread_x, step, depth, row, column);
  s.reverse_compute_at(result, thread_x);
  s.bind(block_y, Thread::block_y);
  s.bind(block_x, Thread::block_x);
  s.bind(thread_y, Thread::thread_y);
  s.bind(thread_x, Thread::thread_x);
  for (const int operand : {0, 1}) {
    const BlockRef copy = s.cache_read(product, operand, "shared");
    s.compute_at(copy, step);
    const std::vector<LoopRef> loops = s.get_loops(copy);
    const auto parts = s.split(s.fuse(loops[loops.size() - 2], loops.back()), {kRest, 16, 16});
    s.bind(parts[1], Thread::thread_y);
    s.bind(parts[2], Thread::thread_x);
  }
  s.decompose_reduction(product, step);
  return s.function();
}

void compare() {
  const Function matmul = parse_function(kMatmul);
  const std::vector<ParamValue> arguments = make_arguments(matmul);
  const auto best_seconds = [&](const Kernel& kernel) {
    const auto sample = [&] {
      const std::clock_t start = std::clock();
      kernel.call(arguments);
      return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    };
    return summarize(sample).min;
  };
  const double cpu = best_seconds(compile(matmul, Target::cpu(), {.threads = 1}));
  fmt::print("256^3 float32 matmul, least processor time of one core (none is a GPU time)\n");
  fmt::print("{:<36} {:>10}\n", "cpu, unscheduled", format_seconds(cpu));
  for (const int64_t side : {1, 4, 8}) {
    const double simulated = best_seconds(compile(tiled(matmul, side), Target::sim()));
    fmt::print("{:<36} {:>10} {:>6.1f}x\n",
               fmt::format("sim, tiled, {0} x {0} sums a thread", side), format_seconds(simulated),
               simulated / cpu);
  }
}

}  // namespace
}  // namespace loopwright

int main() {
  if (loopwright::nvrtc_available()) {
    loopwright::compare();
  } else {
    fmt::print("skipped: NVRTC is not installed\n");
  }
}
