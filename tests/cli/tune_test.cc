#include <gmock/gmock.h>

#include "workspace.h"

namespace loopwright {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class TuneCommand : public testing::Test {
 protected:
  TuneCommand() {
    work_.write("p.py", R"(
@T.prim_func
def twice(x: T.handle, y: T.handle):
    n = T.int32()
    X = T.match_buffer(x, (n,), "int32")
    Y = T.match_buffer(y, (n,), "int32")
    for i in range(n):
        with T.block("Y"):
            v = T.axis.remap("S", [i])
            Y[v] = X[v] * 2
)");
  }

  /// A space of `steps` decisions, each between two tiles.
  void write_space(int steps) const {
    std::string text = "loop, = sch.get_loops(\"Y\")\n";
    for (int at = 0; at < steps; ++at) {
      text +=
          "tile = sch.sample_categorical(candidates=[2, 3], probs=[0.5, 0.5])\n"
          "loop, inner = sch.split(loop, factors=[None, tile])\n";
    }
    work_.write("space.py", text);
  }

  Outcome run(const std::string& subcommand, std::vector<std::string> flags) const {
    flags.insert(flags.begin(), {subcommand, "p.py", "--target", "cpu", "--size", "n=100"});
    return work_.run(flags);
  }

  Workspace work_;
};

TEST_F(TuneCommand, ShowsEachCandidateAndSavesATraceThatRuns) {
  write_space(1);
  const Outcome tuned = run("tune", {"--schedule", "space.py", "--budget", "600", "-o", "best.py"});
  ASSERT_TRUE(ends(tuned, 0));
  for (const char* part :
       {"candidate   1: best", "candidate   3: best", "3 candidates, 0 failed"}) {
    EXPECT_THAT(tuned.err, HasSubstr(part));
  }
  EXPECT_THAT(work_.read("best.py"), HasSubstr("sch."));
  EXPECT_TRUE(ends(run("run", {"--schedule", "best.py", "--check"}), 0));
}

TEST_F(TuneCommand, GivesTheAutomaticScheduleWithNoBudget) {
  const Outcome tuned = run("tune", {"--budget", "0", "-o", "-"});
  ASSERT_TRUE(ends(tuned, 0, {"vectorize"}));
  EXPECT_EQ(tuned.out, run("show", {"--schedule", "auto", "--trace"}).out);
}

TEST_F(TuneCommand, SavesTheBestSoFarWhenInterrupted) {
  write_space(10);
  const ProcessResult result = run_process({"/bin/sh", "-c", R"(cd "$0"
"$1" tune p.py --target cpu --size n=100 --schedule space.py --budget 600 -o best.py 2>log &
until grep -qs -e "candidate   2" -e error log; do sleep 0.05; done
kill -INT $!
wait $!)",
                                            work_.path(""), LOOPWRIGHT_COMMAND});
  ASSERT_TRUE(result.succeeded) << work_.read("log");
  EXPECT_THAT(work_.read("log"), Not(HasSubstr("candidate 100")));
  EXPECT_TRUE(ends(run("run", {"--schedule", "best.py", "--check"}), 0));
}

TEST_F(TuneCommand, RefusesAnOutputThatItCannotWriteBeforeSearching) {
  const Outcome tuned = run("tune", {"-o", "absent/best.py"});
  EXPECT_TRUE(ends(tuned, 1, {"cannot write absent/best.py"}));
  EXPECT_THAT(tuned.err, Not(HasSubstr("candidate")));
}

}  // namespace
}  // namespace loopwright
