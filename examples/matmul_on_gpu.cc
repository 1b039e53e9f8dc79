// Multiplies a 4x2 by a 2x3 matrix on a GPU, with no schedule, and times it. Where there is no GPU,
// the same kernel runs on the simulator, which counts instructions instead.

#include <loopwright/loopwright.h>

#include <iostream>
#include <vector>

namespace lw = loopwright;

namespace {

lw::Function build_matmul() {
  lw::FunctionBuilder f("matmul");
  const auto m = f.size("m");
  const auto k = f.size("k");
  const auto n = f.size("n");
  const auto a = f.input("A", lw::f32, {m, k});
  const auto b = f.input("B", lw::f32, {k, n});
  const auto r = lw::reduce_axis("r", k);
  f.output(f.compute("C", {m, n}, [&](const lw::Expr& i, const lw::Expr& j) {
    return lw::sum(a(i, r) * b(r, j), r);
  }));
  return f.build();
}

int run() {
  const lw::Target target = lw::CudaDevice::available() ? lw::default_target() : lw::Target::sim();
  const lw::Kernel matmul = lw::compile(build_matmul(), target);

  const auto a = lw::Tensor::of<float>({4, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  const auto b = lw::Tensor::of<float>({2, 3}, {1, 0, 2, 0, 1, 3});
  const auto c = lw::Tensor::empty(lw::f32, {4, 3});
  matmul(a, b, c);

  std::cout << "on " << matmul.device_name() << ":\n";
  for (int i = 0; i < 4; ++i) {
    std::cout << c.at<float>(i, 0) << ' ' << c.at<float>(i, 1) << ' ' << c.at<float>(i, 2) << '\n';
  }
  if (c.to_vector<float>() != std::vector<float>{1, 2, 8, 3, 4, 18, 5, 6, 28, 7, 8, 38}) return 1;

  if (const lw::Simulator* simulator = matmul.simulator()) {
    std::cout << lw::to_text(simulator->profiles().front());
    std::cout << "simulating a call takes "
              << lw::format_seconds(matmul.time({a, b, c}).call.median)
              << ", which says nothing of a GPU's time\n";
    return 0;
  }
  const lw::Timing timing = matmul.time({a, b, c});
  std::cout << "kernel " << lw::format_seconds(timing.compute.median) << " (spread "
            << lw::format_seconds(timing.compute.spread) << "), transfers "
            << lw::format_seconds(timing.transfers.median) << '\n';
  return 0;
}

}  // namespace

int main() {
  if (!lw::nvrtc_available()) {
    std::cerr << "this example needs the CUDA Toolkit\n";
    return 77;
  }
  try {
    return run();
  } catch (const lw::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
