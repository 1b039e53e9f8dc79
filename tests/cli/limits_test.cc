// Input that is deep, long or endless is handled or refused, as docs/reference/limits.md says.

#include <fmt/core.h>

#include "cli/workspace.h"

namespace loopwright {
namespace {

/// `pattern` for each number below `count`, which is its {0}; the next number is its {1}.
std::string repeat(std::string_view pattern, int count) {
  std::string all;
  for (int at = 0; at < count; ++at) all += fmt::format(fmt::runtime(pattern), at, at + 1);
  return all;
}

std::string with_body(const std::string& body) {
  return "@T.prim_func\ndef f(I: T.Buffer((8,), 'int32')):\n" + body;
}

std::string with_json_annotation(const std::string& value) {
  return R"({"format": "loopwright.program", "version": 1, "functions": [{"name": "f", "params": [],
             "root": {"kind": "block", "name": "root"}, "annotations": {"a": )" +
         value + "}}]}";
}

class Limits : public testing::Test {
 protected:
  Outcome show(const std::string& program) const { return work_.run({"show", "-"}, program); }

  /// The steps can use the block `b` and its loop `i`.
  Outcome schedule(const std::string& steps) const {
    work_.write("p.py", with_body(" for i in range(8):\n  with T.block('b'):\n"
                                  "   v = T.axis.remap('S', [i])\n   I[v] = 1\n"));
    return work_.run({"show", "p.py", "--schedule", "-"},
                     "b = sch.get_block('b')\ni, = sch.get_loops(b)\n" + steps);
  }

  Workspace work_;
};

TEST_F(Limits, ALongChainOfLetsRuns) {
  const std::string lets = repeat("  x{1} = x{0} + 1\n", 30000);
  const std::string program = with_body(" for x0 in range(8):\n" + lets + "  I[x30000 % 8] = x0\n");
  EXPECT_TRUE(ends(work_.run({"run", "-", "--target", "interp"}, program), 0, {"[0, 1, 2, 3, 4,"}));
}

TEST_F(Limits, AChainOfViewsCountsAsNesting) {
  const auto chain = [](int count) {
    return with_body(" V0 = T.match_buffer(I[0:8])\n" +
                     repeat(" V{1} = T.match_buffer(V{0}[0:8])\n", count - 1));
  };
  EXPECT_TRUE(ends(show(chain(1000)), 0, {"V999"}));
  EXPECT_TRUE(ends(show(chain(1001)), 1, {"<stdin>:1003", "views of I", "1000 deep"}));
}

TEST_F(Limits, AnnotationsHaveTheSameInTextAndJson) {
  const auto nested = [](int depth) { return repeat("[", depth) + "-1" + repeat("]", depth); };
  const Outcome deepest = show(with_json_annotation(nested(99)));
  EXPECT_TRUE(ends(show(deepest.out), 0, {nested(99)}));
  EXPECT_TRUE(ends(show(with_json_annotation(nested(101))), 1, {"100 deep"}));
  EXPECT_TRUE(ends(show(with_body(" T.func_attr({'a': " + nested(101) + "})")), 1, {"100 deep"}));
  EXPECT_TRUE(ends(show(with_json_annotation("[" + repeat("0,", 65536) + "0]")), 1, {"65536"}));
  EXPECT_TRUE(ends(show(with_body(repeat(" T.func_attr({{'k{0}': 1}})\n", 1025))), 1,
                   {"<stdin>:1027", "1024 annotations"}));
}

TEST_F(Limits, JsonIsCountedBeforeItIsParsed) {
  EXPECT_TRUE(ends(show("{" + std::string(1 << 22, ',')), 1, {"4194304 values"}));
}

TEST_F(Limits, AScheduleFileCannotMultiplyItsValues) {
  EXPECT_TRUE(ends(schedule("x = [1]\n" + repeat("x = x + x\n", 40)), 1, {"65536 values"}));
  const std::string text = "x = '" + std::string(1 << 20, 'a') + "'\n";
  EXPECT_TRUE(ends(schedule(text + "x = [x]\n" + repeat("x = x + x\n", 15)), 1, {"65536 values"}));
  EXPECT_TRUE(ends(schedule(text + repeat("y{0} = x\n", 200)), 1, {"2097152 values"}));
  EXPECT_TRUE(ends(schedule(text + repeat("sch.annotate(b, 'k{0}', x)\n", 200)), 1, {"2097152"}));
  EXPECT_TRUE(ends(schedule(text + repeat("y = x\n", 200)), 0));
}

TEST_F(Limits, SplittingAndFusingAgainKeepsNamesShort) {
  const Outcome outcome = schedule(repeat("i = sch.fuse(*sch.split(i, [None, 2]))\n", 20));
  EXPECT_TRUE(ends(outcome, 0, {"fused in range(8)"}));
  EXPECT_LT(outcome.out.size(), 1000);
}

TEST_F(Limits, EndlessSplittingIsRefused) {
  EXPECT_TRUE(ends(schedule(repeat("i, _ = sch.split(i, [None, 1])\n", 5000)), 1, {"250 deep"}));
}

TEST_F(Limits, NestedUnrollingDoesNotMultiplyInTheTargetsCompiler) {
  const std::string program = with_body(
      " for i in T.unroll(3000):\n  for j in T.unroll(3000):\n   I[(I[0] + i + j) % 8] += 1\n");
  for (const char* target : {"cpu", "cuda"}) {
    const std::string source = work_.run({"emit", "-", "--target", target}, program).out;
    const size_t request = source.find("unroll");
    ASSERT_NE(request, std::string::npos) << source;
    EXPECT_LT(source.find(" i = 0"), request) << source;
    EXPECT_EQ(source.rfind("unroll"), request) << source;
  }
}

TEST_F(Limits, AnEndlessFileIsRefused) {
  work_.write("p.py", with_body(" I[0] = 1\n"));
  EXPECT_TRUE(ends(work_.run({"show", "/dev/zero"}), 1, {"limit"}));
  EXPECT_TRUE(ends(work_.run({"show", "p.py", "--schedule", "/dev/zero"}), 1, {"limit"}));
  EXPECT_TRUE(ends(work_.run({"bounds", "/dev/zero"}), 1, {"limit"}));
  EXPECT_TRUE(ends(work_.run({"run", "p.py", "--target", "interp", "--in", "I=/dev/zero"}), 1,
                   {"NumPy's signature"}));
}

}  // namespace
}  // namespace loopwright
