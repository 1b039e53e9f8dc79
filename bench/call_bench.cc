// What calling a tiny compiled kernel costs, beside a direct call of the same loop.

#include <fmt/core.h>

#include "codegen/compile.h"
#include "ir/builder.h"
#include "ir/operators.h"

namespace lw = loopwright;

namespace {

void twice(const float* x, float* y, int64_t n) {
  for (int64_t i = 0; i < n; ++i) y[i] = x[i] * 2;
}

}  // namespace

int main() {
  lw::FunctionBuilder f("twice");
  const lw::Var n = f.size("n");
  const lw::Buffer input = f.input("X", lw::f32, {n});
  f.output(f.compute("Y", {n}, [&](lw::Expr i) { return input(i) * 2; }));
  const lw::Kernel kernel = lw::compile(f.build(), lw::Target::cpu());

  const lw::Tensor x = lw::Tensor::of<float>({4}, {1, 2, 3, 4});
  const lw::Tensor y = lw::Tensor::zeros(lw::f32, {4});
  kernel(x, y);
  if (y.to_vector<float>() != std::vector<float>{2, 4, 6, 8}) return 1;

  // The volatile pointer keeps the direct call from being inlined or dropped.
  auto* volatile function = &twice;
  const float* from = x.data<float>();
  float* to = y.data<float>();
  const double direct = lw::measure([&] { function(from, to, 4); }).median;
  const double checked = lw::measure([&] { kernel(x, y); }).median;
  fmt::print("direct call     {}\nKernel call     {}\noverhead        {}\n",
             lw::format_seconds(direct), lw::format_seconds(checked),
             lw::format_seconds(checked - direct));
}
