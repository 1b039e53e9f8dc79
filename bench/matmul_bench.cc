// The demo's matmul, scheduled with primitives alone, beside OpenBLAS on one thread.

#include <fmt/core.h>

#include "../examples/matmul_schedules.h"
#include "exit_status.h"
#include "openblas.h"
#include "runtime/machine.h"
#include "side_by_side.h"

namespace lw = loopwright;

namespace {

void compare() {
  constexpr int kSize = 1024;
  const lw::bench::OpenBlas blas;
  blas.set_threads(1);
  const lw::Tensor a = lw::Tensor::random(lw::f32, {kSize, kSize}, 1);
  const lw::Tensor b = lw::Tensor::random(lw::f32, {kSize, kSize}, 2);
  const lw::Tensor ours = lw::Tensor::zeros(lw::f32, {kSize, kSize});
  const lw::Tensor theirs = lw::Tensor::zeros(lw::f32, {kSize, kSize});
  blas.matmul(a, b, theirs);

  fmt::print("float32 matmul, {}^3, one thread, on {} ({})\npeer: {}\n\n", kSize,
             lw::CpuMachine::host().name, lw::CpuMachine::host().isa, blas.description());
  fmt::print("{:<10}{:>14}{:>18}{:>8}\n", "sizes", "our GFLOP/s", "OpenBLAS GFLOP/s", "ratio");
  for (const bool fixed : {true, false}) {
    const lw::Sizes sizes =
        fixed ? lw::Sizes{{"m", kSize}, {"n", kSize}, {"k", kSize}} : lw::Sizes{};
    const lw::Schedule schedule =
        matmul_example::schedule_for_cpu(lw::specialize(matmul_example::matmul(), sizes));
    const lw::Kernel kernel = lw::compile(schedule.function(), lw::Target::cpu(), {.threads = 1});
    kernel(a, b, ours);
    lw::bench::check_close(ours, theirs);
    const auto times =
        lw::bench::side_by_side([&] { kernel(a, b, ours); }, [&] { blas.matmul(a, b, theirs); });
    const double work = 2e-9 * kSize * kSize * kSize;
    fmt::print("{:<10}{:>14.1f}{:>18.1f}{:>8.2f}\n", fixed ? "fixed" : "symbolic",
               work / times.ours, work / times.peer, times.ratio());
  }
}

}  // namespace

int main() { return lw::bench::exit_status(compare); }
