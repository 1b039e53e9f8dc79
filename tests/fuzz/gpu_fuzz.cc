// Runs random programs on the simulator, and compares them with the interpreter. One whose loops
// are bound at random may be refused; no other may, and none may race.
//
//     gpu_fuzz [COUNT [FIRST_SEED]]

#include <fmt/core.h>

#include <cstdlib>
#include <random>

#include "codegen/arguments.h"
#include "codegen/reference.h"
#include "runtime/nvrtc.h"
#include "support/random_buffers.h"

namespace loopwright {
namespace {

/// Writes nests over int32 buffers of every scope. Most stores go to an element that their loops
/// tell apart, and read other buffers, so that many programs have no race.
class RandomThreads {
 public:
  RandomThreads(uint64_t seed, bool bound) : random_(seed), bound_(bound) {}

  std::string text() {
    text_ =
        "@T.prim_func\ndef f(A: T.Buffer((3, 720), \"int32\"), B: T.Buffer((3, 720), "
        "\"int32\")):\n";
    open("b", 1 + pick(3), "blockIdx.x");
    for (const auto& [name, scope] : {std::pair("S", "shared"), {"U", "shared"}, {"G", "global"}}) {
      line(fmt::format("{} = T.alloc_buffer((720,), \"int32\", scope=\"{}\")", name, scope));
      line(fmt::format("for {0}i in range(90):", name));
      line(fmt::format("    for {0}t in {1}:", name, range(8, "threadIdx.x")));
      line(fmt::format("        {0}[{0}i * 8 + {0}t] = A[b, {0}i] + {0}t", name));
    }
    line("L = T.alloc_buffer((1,), \"int32\", scope=\"local\")");
    line("L[0] = A[b, 5]");
    loops_.clear();
    statements(0, 2 + pick(3));
    line("for last in range(720):");
    line("    B[b, last] = B[b, last] + S[last] - U[last] * 3 + G[last] * 5 + L[0]");
    return text_;
  }

 private:
  struct Loop {
    std::string name;
    int extent;
    std::string axis;
  };

  int pick(int count) { return static_cast<int>(random_() % count); }
  bool chance(int one_in) { return pick(one_in) == 0; }
  void line(const std::string& text) { text_ += std::string(4 * indent_, ' ') + text + "\n"; }

  std::string range(int extent, const std::string& axis) const {
    return axis.empty() || !bound_
               ? fmt::format("range({})", extent)
               : fmt::format("T.thread_binding({}, thread=\"{}\")", extent, axis);
  }

  void open(const std::string& name, int extent, const std::string& axis) {
    line(fmt::format("for {} in {}:", name, range(extent, axis)));
    loops_.push_back({name, extent, axis});
    ++indent_;
  }

  void statements(int depth, int count) {
    while (count-- > 0) {
      const int kind = depth >= 3 ? 0 : pick(6);
      if (kind == 0 && (depth > 0 || chance(2))) {
        store();
      } else if (kind == 1) {
        branch(depth);
      } else {
        loop(depth);
      }
    }
  }

  void branch(int depth) {
    line(fmt::format("if {} % 3 != 0:", chance(2) ? any_index() : element("A", any_index())));
    for (int arm = chance(3) ? 2 : 1; arm > 0; --arm) {
      ++indent_;
      statements(depth + 1, 1 + pick(2));
      --indent_;
      if (arm == 2) line("else:");
    }
  }

  void loop(int depth) {
    constexpr const char* kAxes[] = {"",         "", "threadIdx.x", "threadIdx.x", "threadIdx.y",
                                     "vthread.x"};
    std::string axis = kAxes[pick(std::size(kAxes))];
    for (const Loop& outer : loops_) {
      if (outer.axis == axis && !chance(6)) axis = "";
    }
    open(fmt::format("i{}", names_++), 1 + pick(axis == "threadIdx.x" ? 40 : 4), axis);
    statements(depth + 1, 1 + chance(3));
    loops_.pop_back();
    --indent_;
  }

  static std::string element(const std::string& buffer, const std::string& index) {
    const bool is_param = buffer == "A" || buffer == "B";
    return fmt::format("{}[{}({}) % 720]", buffer, is_param ? "b, " : "", index);
  }

  std::string any_index() {
    std::string index = std::to_string(pick(9));
    for (const Loop& loop : loops_) index += fmt::format(" + {} * {}", loop.name, pick(5) - 1);
    return index;
  }

  /// An element for each iteration, but for the loops that are left out one time in `skip`.
  std::string own_index(int skip) {
    std::string index = "0";
    for (const Loop& loop : loops_) {
      if (!chance(skip)) index = fmt::format("({}) * {} + {}", index, loop.extent, loop.name);
    }
    return index;
  }

  void store() {
    const std::string buffers[] = {"B", "S", "U", "G"};
    const int written = pick(4);
    const std::string& read = buffers[(written + (chance(12) ? 0 : 1 + pick(3))) % 4];
    const std::string value =
        fmt::format("{} + L[0]", element(chance(2) ? read : "A", any_index()));
    const bool reduces = chance(3);
    const std::string target =
        chance(25) ? "L[0]" : element(buffers[written], own_index(reduces ? 2 : 12));
    if (!reduces) return line(fmt::format("{} = {}", target, value));
    line(chance(2) ? fmt::format("{0} = {0} + ({1})", target, value)
                   : fmt::format("{0} = T.max({0}, {1})", target, value));
  }

  std::mt19937_64 random_;
  bool bound_;
  std::string text_;
  std::vector<Loop> loops_;
  int indent_ = 1;
  int names_ = 0;
};

enum class Outcome : uint8_t { same, refused, wrong };

Outcome try_program(uint64_t seed) {
  const bool bound = seed % 4 < 2;
  const bool of_buffers = seed % 4 == 3;
  const std::string text =
      of_buffers ? RandomBuffers(seed, seed % 8 == 3).text(6) : RandomThreads(seed, bound).text();
  try {
    const Function function = parse_function(text);
    KnownArguments known = {.seed = seed};
    if (of_buffers)
      known.values.emplace("n", Scalar::from_int(i32, static_cast<int64_t>(seed % 3)));
    const Kernel kernel = compile(function, Target::sim(),
                                  {.pipeline = Pipeline::lowering(Target::sim()).verify_each()});
    Reference(function, make_arguments(function, known)).check(kernel);
    return Outcome::same;
  } catch (const Error& error) {
    if (bound && error.code() == ErrorCode::refused) return Outcome::refused;
    fmt::print("seed {}: {}\n{}\n", seed, error.what(), text);
    return Outcome::wrong;
  }
}

}  // namespace
}  // namespace loopwright

int main(int argc, char** argv) {
  if (!loopwright::nvrtc_available()) {
    fmt::print("skipped: NVRTC is not installed\n");
    return 77;
  }
  const uint64_t count = argc > 1 ? std::strtoull(argv[1], nullptr, 10) : 1000;
  const uint64_t first = argc > 2 ? std::strtoull(argv[2], nullptr, 10) : 0;
  int outcomes[3] = {};
  for (uint64_t seed = first; seed < first + count; ++seed) {
    ++outcomes[static_cast<int>(loopwright::try_program(seed))];
  }
  fmt::print("{} programs: {} right, {} refused, {} wrong\n", count, outcomes[0], outcomes[1],
             outcomes[2]);
  return outcomes[2] == 0 ? 0 : 1;
}
