// What `auto` moves, holds and repeats in a scratchpad, and how far that is from the best schedule.

#include "support/scratchpad.h"

#include <fmt/core.h>

#include <ctime>

#include "transforms/memory/traffic.h"

namespace loopwright {
namespace {

/// The steps of all reductions.
double reduction_steps(const Function& function) {
  Analyzer analyzer(function);
  double steps = 0;
  for (const Access& access : collect_accesses(function, function.body())) {
    if (access.write && access.reduction && !access.in_init)
      steps += static_cast<double>(*count_touches(analyzer, access).as_int());
  }
  return steps;
}

void measure_program(const std::string& name, const Function& function,
                     const std::vector<int64_t>& kibibytes) {
  for (const int64_t capacity : kibibytes) {
    const std::clock_t start = std::clock();
    const Function scheduled = auto_schedule(function, with_spm(capacity << 10)).function();
    const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    const ScopeMemory memory = spm_memory(scheduled);
    fmt::print(
        "{:<16} {:>4} KiB {:>8} {:>10} {:>7.3f} {:>9} {:>7.1f}% {:>6.1f} s\n", name, capacity,
        *memory.arena_bytes, bytes_moved(memory),
        static_cast<double>(bytes_moved(memory)) / static_cast<double>(parameter_bytes(function)),
        *memory_report(scheduled).peak_bytes().as_int(),
        100 * (reduction_steps(scheduled) / reduction_steps(function) - 1), seconds);
    std::fflush(stdout);
  }
}

void compare_with_best(const std::string& name, const Function& function,
                       const std::vector<int64_t>& tiles) {
  const BestSchedules best(function, tiles);
  double worst = 0;
  int count = 0;
  int64_t last = INT64_MAX;
  // Each arena at which the best improves is as tight as a capacity can be.
  for (const auto& [arena, moved] : best.by_arena()) {
    if (moved >= last) continue;
    last = moved;
    const int64_t own =
        bytes_moved(spm_memory(auto_schedule(function, with_spm(arena)).function()));
    worst = std::max(worst, static_cast<double>(own) / static_cast<double>(moved));
    if (own > moved)
      fmt::print("  in {} bytes: {} moved, and the best moves {}\n", arena, own, moved);
    ++count;
  }
  fmt::print("{}: at most {:.3f} times the best of {} schedules, at {} capacities\n", name, worst,
             best.count(), count);
  std::fflush(stdout);
}

}  // namespace
}  // namespace loopwright

int main(int argc, char** argv) {
  using namespace loopwright;
  const std::string part = argc > 1 ? argv[1] : "";
  if (part != "best") {
    fmt::print("{:<16} {:>8} {:>8} {:>10} {:>7} {:>9} {:>8} {:>8}\n", "program", "capacity",
               "arena", "moved", "/params", "main peak", "repeated", "time");
    measure_program("residual, 96", residual_network(96, 16), {64, 16, 8});
    measure_program("strided, 32", strided_network(32, 16, 2), {64, 16});
    measure_program("matmul, 512", plain_product(512, 512, 512), {256, 16});
    measure_program("MobileNetV2", mobilenet_v2(), {256, 128, 96, 64});
  }
  if (part != "networks") {
    compare_with_best("matmul 12 x 12 x 8", plain_product(12, 12, 8), {1, 2, 3, 4, 6, 12});
    compare_with_best("stencils 12 x 12", two_stencils(12, 12, 1), {1, 2, 3, 4, 6, 12});
    compare_with_best("strided 12 x 12", two_stencils(12, 12, 2), {1, 2, 3, 4, 6, 12});
  }
}
