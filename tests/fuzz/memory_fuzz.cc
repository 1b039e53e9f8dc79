// Lowers random programs with views, copies, loops and branches, and compares their results with
// the originals'. Usage: memory_fuzz [programs [first seed]]

#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include "codegen/arguments.h"
#include "codegen/reference.h"
#include "support/random_buffers.h"

namespace loopwright {
namespace {

constexpr int kSteps = 10;
/// The C compiler is the slow part, so the other lowered programs are interpreted.
constexpr uint64_t kCompiledEvery = 13;

bool holds(uint64_t seed) {
  const std::string text = RandomBuffers(seed, seed % 5 == 0).text(kSteps);
  try {
    const Function function = parse_function(text);
    const Target narrow = Target::cpu().with_vector_bytes(8 << seed % 4);
    const Kernel kernel = seed % kCompiledEvery == 0
                              ? compile(function, Target::cpu(), {.threads = 2})
                              : compile(lower(function, narrow), Target::interp());
    for (const int64_t n : {0, 3}) {
      const std::vector<ParamValue> arguments =
          make_arguments(function, {.values = {{"n", Scalar::from_int(i32, n)}}, .seed = seed});
      Reference(function, arguments).check(kernel);
    }
    return true;
  } catch (const Error& error) {
    fmt::print("seed {}: {}\n{}\n", seed, error.what(), text);
    return false;
  }
}

}  // namespace
}  // namespace loopwright

int main(int argc, char** argv) {
  uint64_t programs = 2000;
  uint64_t first = 0;
  if (argc > 3 || (argc > 1 && !absl::SimpleAtoi(argv[1], &programs)) ||
      (argc > 2 && !absl::SimpleAtoi(argv[2], &first))) {
    fmt::print(stderr, "usage: memory_fuzz [programs [first seed]]\n");
    return 2;
  }
  for (uint64_t seed = first; seed < first + programs; ++seed) {
    if (!loopwright::holds(seed)) return 1;
  }
  fmt::print("{} programs keep their results\n", programs);
}
