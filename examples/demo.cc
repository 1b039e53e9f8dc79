// The whole path: write a matmul, schedule it, compile it, check it and time it.

#include <loopwright/loopwright.h>

#include <cstdio>

#include "matmul_schedules.h"

namespace lw = loopwright;
using namespace matmul_example;

namespace {

void show(const char* title, const std::string& text) {
  std::printf("== %s\n\n%s\n", title, text.c_str());
}

/// Throws unless the kernel gives what the unscheduled function does.
void check(const lw::Kernel& kernel, const lw::Function& unscheduled, int m, int n, int k) {
  const auto arguments = lw::make_arguments(unscheduled, {.sizes = {{"m", m}, {"n", n}, {"k", k}}});
  const double difference = lw::Reference(unscheduled, arguments).check(kernel);
  std::printf("%d x %d x %d matches the unscheduled program (greatest difference %.1e)\n", m, n, k,
              difference);
}

void time(const lw::Kernel& kernel, int size) {
  const lw::Tensor a = lw::Tensor::random(lw::f32, {size, size}, 1);
  const lw::Tensor b = lw::Tensor::random(lw::f32, {size, size}, 2);
  const lw::Tensor c = lw::Tensor::zeros(lw::f32, {size, size});
  const double seconds = kernel.time({a, b, c}).compute.median;
  std::printf("%d x %d x %d takes %s, which is %.0f GFLOP/s, on %s\n", size, size, size,
              lw::format_seconds(seconds).c_str(), 2e-9 * size * size * size / seconds,
              kernel.device_name().c_str());
}

void run() {
  const lw::Function function = matmul();
  show("The program", lw::to_text(function));

  const lw::Schedule gpu = schedule_for_gpu(function);
  // Fixed sizes that the tiles divide leave no code for the edges, which makes it short to read.
  const lw::Function fixed =
      lw::specialize(gpu.function(), {{"m", 1024}, {"n", 1024}, {"k", 1024}});
  show("The CUDA kernel of its GPU schedule, at 1024 x 1024 x 1024",
       lw::emit(fixed, lw::Target::cuda("sm_80")));

  const lw::Schedule cpu = schedule_for_cpu(function);
  show("Its CPU schedule", lw::to_text(cpu.trace()));

  std::printf("== On the CPU\n\n");
  const lw::Kernel kernel = lw::compile(cpu.function(), lw::Target::cpu());
  check(kernel, function, 101, 131, 67);
  check(kernel, function, 512, 512, 512);
  time(kernel, 1024);

  if (lw::default_target().kind() == lw::Target::Kind::cuda) {
    std::printf("\n== On the GPU\n\n");
    const lw::Kernel on_gpu = lw::compile(gpu.function(), lw::default_target());
    check(on_gpu, function, 101, 131, 67);
    time(on_gpu, 1024);
  } else if (lw::nvrtc_available()) {
    std::printf("\n== On the GPU simulator, since no GPU answers\n\n");
    check(lw::compile(gpu.function(), lw::Target::sim()), function, 101, 131, 67);
  } else {
    std::printf("\nThe CUDA kernel was not compiled: there is no CUDA Toolkit.\n");
  }
}

}  // namespace

int main() {
  try {
    run();
  } catch (const lw::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
