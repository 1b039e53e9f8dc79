// Every operator on every type is code on whole vectors, in the source and in the instructions.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <map>
#include <regex>
#include <set>
#include <sstream>

#include "elementwise.h"
#include "ir/traverse.h"
#include "runtime/os/file.h"
#include "runtime/os/process.h"
#include "support/c_compilers.h"

namespace loopwright {
namespace {

enum class Lanes : uint8_t { together, rarely_apart, apart_in_instructions, apart };

/// All that is not done on whole vectors, and why.
Lanes expected_lanes(DType type, const std::string& name) {
  const auto is_among = [&](std::initializer_list<std::string_view> names) {
    return std::any_of(names.begin(), names.end(),
                       [&](std::string_view one) { return one == name; });
  };
  // No processor divides 64-bit lanes or gives the high half of their product.
  if (is_integer(type) && size_of(type) == 8) {
    if (is_among({"floordiv", "floormod", "truncdiv", "truncmod"})) return Lanes::apart;
    if (is_among({"floordiv by 7", "floormod by 7", "truncdiv by 7", "truncmod by 7"}))
      return Lanes::apart_in_instructions;
  }
  // Getting their exact cases right would take more bits than a float64 has.
  if (type == f64 && is_among({"pow", "exp10", "log10", "erf", "fmod"})) return Lanes::apart;
  // A huge argument takes a long reduction, which the C library does for that lane.
  return is_among({"sin", "cos", "tan", "fmod"}) ? Lanes::rarely_apart : Lanes::together;
}

std::string source_of(DType type, const std::vector<Formula>& formulas, int vector_bytes) {
  const int lanes = vector_bytes / (is_float(type) && type != f64 ? 4 : size_of(type));
  const Function together = elementwise_function(type, formulas, lanes);
  // A loop for each, or Clang would carve the short loads of some out of the long ones of others.
  const For& loop = *together.body()[0].as<For>();
  Body loops;
  for (const Stmt& store : loop.body)
    loops.push_back(duplicate({For{loop.var, loop.range, {store}}})[0]);
  return emit(together.with_body(loops), Target::cpu().with_vector_bytes(vector_bytes),
              {.pipeline = Pipeline()});
}

std::string output_of(const std::string& source, std::vector<std::string> command) {
  const TemporaryFolder folder;
  write_file(folder / "kernel.c", source);
  command.insert(command.end(), {"-O2", "-fno-math-errno", "-fno-trapping-math",
                                 folder / "kernel.c", "-o", folder / "out"});
  const ProcessResult result = run_process(command);
  EXPECT_TRUE(result.succeeded) << result.output.substr(0, 2000);
  return result.succeeded ? read_file(folder / "out") : "";
}

/// The helpers and the stores of preprocessed source.
class Helpers {
 public:
  explicit Helpers(const std::string& source) {
    static const std::regex kHeader(R"(^static .*? (lw_\w+)\()");
    std::istringstream lines(source);
    std::string name;
    for (std::string line; std::getline(lines, line);) {
      std::smatch match;
      if (line.starts_with("static"))
        name = std::regex_search(line, match, kHeader) ? match[1].str() : "";
      if (!name.empty()) bodies_[name] += line + '\n';
      if (const size_t at = line.find("Out");
          name.empty() && line.find(';') > at && line.starts_with("    "))
        stores[std::atoi(line.c_str() + at + 3)] += line + '\n';
    }
  }

  /// How `code`, with all that it calls, treats its lanes.
  Lanes lanes_of(const std::string& code) {
    static const std::regex kCall(R"(lw_\w+)");
    static const std::regex kLane(R"(for \(|\b[abcr]\[|[^&]\b[AB]\[)");
    Lanes lanes = code.find("rare[i]") != std::string::npos ? Lanes::rarely_apart
                  : std::regex_search(code, kLane)          ? Lanes::apart
                                                            : Lanes::together;
    for (std::sregex_iterator at(code.begin(), code.end(), kCall); at != std::sregex_iterator();
         ++at) {
      const std::string name = at->str();
      if (known_.try_emplace(name, Lanes::together).second) known_[name] = lanes_of(bodies_[name]);
      lanes = std::max(lanes, known_[name]);
    }
    return lanes;
  }

  std::map<int, std::string> stores;

 private:
  std::map<std::string, std::string> bodies_;
  /// The test for a rare lane ends with the last two.
  std::map<std::string, Lanes> known_ = {{"lw_any_i64x2", Lanes::together}};
};

class EachLaneType : public testing::TestWithParam<int> {
 protected:
  static DType type() { return static_cast<DType>(GetParam()); }

  static std::vector<Formula> formulas(Lanes most) {
    std::vector<Formula> found;
    for (const Case& each : cases_for(type())) {
      if (expected_lanes(type(), each.name) <= most) found.push_back(each.formula);
    }
    return found;
  }
};

#ifdef __x86_64__
TEST_P(EachLaneType, NoOperatorLoopsOverItsLanesOrTakesThemApart) {
  const std::vector<Case> cases = cases_for(type());
  for (const auto& [bytes, machine] :
       {std::pair(32, "-march=haswell"), {64, "-march=skylake-avx512"}}) {
    Helpers helpers(output_of(source_of(type(), formulas(Lanes::apart), bytes),
                              {find_program("cc").value(), "-E", "-P", machine}));
    ASSERT_EQ(helpers.stores.size(), cases.size());
    for (int at = 0; at < std::ssize(cases); ++at) {
      const Lanes expected = expected_lanes(type(), cases[at].name);
      EXPECT_EQ(helpers.lanes_of(helpers.stores[at]),
                expected == Lanes::apart_in_instructions ? Lanes::together : expected)
          << cases[at].name << " " << machine;
    }
  }
}

// A compiler takes a vector apart by itself where it knows no instruction.
TEST_P(EachLaneType, NorDoesTheCompiler) {
  const std::regex scalar(
      R"(\t(v?pextr[bw]|v?pinsr[bw]|vinsertps|i?div[bwlq]|vcvtt?(s[sd]2si|si2s[sd])\w*|v(add|mul|div)s[sd])\t)");
  for (const char* name : kCCompilers) {
    const std::optional<std::string> compiler = find_program(name);
    if (!compiler) continue;
    for (const auto& [bytes, machine] :
         {std::pair(32, "-march=haswell"), {64, "-march=skylake-avx512"}}) {
      const std::string text = output_of(source_of(type(), formulas(Lanes::together), bytes),
                                         {*compiler, "-S", machine});
      std::smatch match;
      EXPECT_FALSE(std::regex_search(text, match, scalar)) << name << " " << machine << match.str();
    }
  }
}
#endif

TEST_P(EachLaneType, TheSourceBuildsForAArch64) {
  const std::optional<std::string> clang = find_program("clang");
  if (!clang) GTEST_SKIP() << "clang is not installed";
  output_of(source_of(type(), formulas(Lanes::apart), 16),
            {*clang, "-c", "--target=aarch64-linux-gnu"});
}

INSTANTIATE_TEST_SUITE_P(C, EachLaneType, testing::Range(0, static_cast<int>(f64) + 1),
                         [](const auto& given) {
                           return std::string(to_string(static_cast<DType>(given.param)));
                         });

}  // namespace
}  // namespace loopwright
