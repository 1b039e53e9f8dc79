#include <nlohmann/json.hpp>

#include "cli/workspace.h"

namespace loopwright {
namespace {

constexpr std::string_view kScale = R"(@T.prim_func
def scale(a: T.handle):
    n = T.int32()
    A = T.match_buffer(a, (n,), "float32")
    for i in range(n):
        with T.block("A"):
            v = T.axis.remap("S", [i])
            A[v] = A[v] * 2.0
)";

class Show : public testing::Test {
 protected:
  Show() {
    work.write("scale.py", kScale);
    work.write("split.py", "i, = sch.get_loops(sch.get_block('A'))\nsch.split(i, [None, 4])\n");
  }

  Workspace work;
};

TEST_F(Show, PrintsTextAndJsonThatItReadsBack) {
  const Outcome text = work.run({"show", "--schedule", "split.py", "scale.py"});
  EXPECT_TRUE(ends(text, 0, {"for i_0, i_1 in T.grid(", "T.where("}));
  const Outcome json = work.run({"show", "-", "--json"}, text.out);
  EXPECT_EQ(nlohmann::json::parse(json.out)["functions"][0]["root"]["body"][0]["var"]["name"],
            "i_0");
  EXPECT_EQ(work.run({"show", "-"}, json.out).out, text.out);
}

TEST_F(Show, ExplainsWhatAutoChoseAndGaveUp) {
  work.write("scan.py", R"(@T.prim_func
def scan(A: T.Buffer((64,), "float32")):
    for i in range(63):
        A[i + 1] = A[i] * 2.0
)");
  EXPECT_TRUE(ends(work.run({"show", "scan.py", "--explain", "--target", "cpu"}), 0,
                   {"loop i (scan.py:3:5)", "A (scan.py:4:9)", "gave up vectors"}));
  EXPECT_TRUE(ends(work.run({"show", "scale.py", "--explain", "--schedule", "split.py"}), 2,
                   {"--explain is for --schedule auto"}));
}

TEST_F(Show, FixesSizes) {
  EXPECT_TRUE(ends(work.run({"show", "--size=n=7", "scale.py"}), 0, {"range(7)"}));
  EXPECT_TRUE(ends(work.run({"show", "scale.py", "--size", "m=7"}), 1, {"m"}));
}

TEST_F(Show, PrintsStepsAndTracesThatReplay) {
  EXPECT_TRUE(
      ends(work.run({"show", "scale.py", "--schedule=split.py", "--steps"}), 0, {"split", "\n+"}));
  const std::string scheduled = work.run({"show", "scale.py", "--schedule=split.py"}).out;
  for (const char* flag : {"--seed=0", "--json"}) {
    const Outcome trace = work.run({"show", "scale.py", "--schedule=split.py", "--trace", flag});
    EXPECT_EQ(work.run({"show", "scale.py", "--schedule", "-"}, trace.out).out, scheduled);
  }
}

TEST_F(Show, RunsPassesByName) {
  EXPECT_TRUE(ends(work.run({"show", "--list-passes"}), 0, {"remove_blocks\n"}));
  const Outcome lowered = work.run({"show", "scale.py", "--passes", "expand_inits,remove_blocks"});
  EXPECT_TRUE(ends(lowered, 0, {"A[i] = A[i] * T.float32(2.0)"}));
  EXPECT_TRUE(
      ends(work.run({"show", "scale.py", "--passes", "polish"}), 1, {"polish", "remove_blocks"}));
}

TEST_F(Show, BadInputHasStatusOneAndPrintsNothing) {
  EXPECT_TRUE(ends(work.run({"show", "missing.py"}), 1, {"missing.py"}));
  const Outcome syntax = work.run({"show", "-"}, "@T.prim_func\ndef f(:\n");
  EXPECT_TRUE(ends(syntax, 1, {"<stdin>:2"}));
  EXPECT_EQ(syntax.out, "");
  EXPECT_TRUE(ends(work.run({"show", "scale.py", "--schedule", "-"}, "\nsch.get_block('B')"), 1,
                   {"<stdin>:2", "\"B\""}));
}

TEST_F(Show, WrongFlagsHaveStatusTwo) {
  for (const char* flag :
       {"--size=n", "--size=n=-1", "--size=n=4x", "--target=tpu", "--seed=-1", "--nope"}) {
    EXPECT_TRUE(ends(work.run({"show", "scale.py", flag}), 2)) << flag;
  }
  EXPECT_TRUE(ends(work.run({"show", "scale.py", "--size=n=1", "--size=n=2"}), 2, {"twice"}));
  EXPECT_TRUE(ends(work.run({"show"}), 2, {"PROGRAM"}));
  EXPECT_TRUE(ends(work.run({"show", "--help"}), 0, {"Example:\n  loopwright show "}));
}

}  // namespace
}  // namespace loopwright
