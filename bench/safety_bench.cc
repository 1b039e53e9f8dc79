// What checking an index at run time costs. A uint16 index is proved to lie in a table of 65,536
// rows, and has to be checked for one of 65,535. The two kernels differ in nothing else, and read
// the same memory.

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "side_by_side.h"

namespace lw = loopwright;

namespace {

constexpr int64_t kAllRows = 65536;
/// A table that the caches hold hides least of the check.
constexpr int kUsedRows = 1000;

lw::Kernel look_up(int64_t rows, int64_t count, int64_t width, int threads) {
  lw::FunctionBuilder f("look_up");
  const lw::Buffer table = f.input("E", lw::f32, {rows, width});
  const lw::Buffer ids = f.input("Id", lw::u16, {count});
  f.output(
      f.compute("Y", {count, width}, [&](lw::Expr t, lw::Expr j) { return table(ids(t), j); }));
  const lw::Function scheduled = lw::auto_schedule(f.build(), lw::Target::cpu()).function();
  const bool is_checked =
      lw::emit(scheduled, lw::Target::cpu()).find("lw_in_bounds") != std::string::npos;
  if (is_checked != (rows < kAllRows))
    throw lw::Error(lw::ErrorCode::internal, "not what was meant");
  return lw::compile(scheduled, lw::Target::cpu(), {.threads = threads});
}

void compare(int64_t count, int64_t width, int threads) {
  std::mt19937 random(1);
  std::vector<uint16_t> numbers(count);
  std::generate(numbers.begin(), numbers.end(), [&] { return random() % kUsedRows; });
  const lw::Tensor ids = lw::Tensor::of<uint16_t>({count}, numbers);
  const lw::Tensor whole = lw::Tensor::empty(lw::f32, {kAllRows, width});
  whole.view({kUsedRows, width}).copy_from(lw::Tensor::random(lw::f32, {kUsedRows, width}, 1));
  const lw::Tensor shorter = whole.view({kAllRows - 1, width});
  const lw::Tensor y = lw::Tensor::empty(lw::f32, {count, width});
  const lw::Kernel checked = look_up(kAllRows - 1, count, width, threads);
  const lw::Kernel proved = look_up(kAllRows, count, width, threads);
  const lw::bench::Comparison times = lw::bench::side_by_side([&] { checked(shorter, ids, y); },
                                                              [&] { proved(whole, ids, y); }, 15);
  fmt::print("{:>6} {:>6} {:>8} {:>10} {:>10} {:>+7.1f}%\n", count, width, threads,
             lw::format_seconds(times.ours), lw::format_seconds(times.peer),
             100 * (times.ours / times.peer - 1));
}

}  // namespace

int main() {
  fmt::print("{:>6} {:>6} {:>8} {:>10} {:>10} {:>8}\n", "rows", "width", "threads", "checked",
             "proved", "cost");
  for (const int threads : {1, 2}) {
    for (const int64_t width : {1024, 384, 64, 16, 1})
      compare(width < 384 ? 4096 : 256, width, threads);
  }
}
