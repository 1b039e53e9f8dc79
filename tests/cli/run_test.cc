#include <nlohmann/json.hpp>

#include "runtime/npy.h"
#include "workspace.h"

namespace loopwright {
namespace {

class Run : public testing::Test {
 protected:
  Run() {
    work_.write("p.py", R"(
@T.prim_func
def shifted(x: T.handle, y: T.handle, by: T.float32):
    n = T.int32()
    X = T.match_buffer(x, (n,), "float32")
    Y = T.match_buffer(y, (n + 1,), "float32")
    Twice = T.alloc_buffer((n,), "float32")
    for i in range(n):
        Y[i] = X[i] + by
        Twice[i] = T.call_extern("float32", "twice", X[i])
    return Twice
)");
    work_.write("twice.c", "float twice(float x) { return 2 * x; }");
    save_npy(work_.path("x.npy"), Tensor::of<float>({2}, {1, 2}));
    save_npy(work_.path("y.npy"), Tensor::of<float>({3}, {7, 8, 9}));
  }

  Outcome run(const std::string& subcommand, std::vector<std::string> flags) const {
    flags.insert(flags.begin(), {subcommand, "p.py", "--link", "twice.c", "--scalar", "by=0.5"});
    return work_.run(flags);
  }
  std::vector<float> saved(const std::string& name) const {
    return load_npy(work_.path(name)).to_vector<float>();
  }

  Workspace work_;
};

TEST_F(Run, SavesParametersAndResultsAndKeepsUnwrittenElements) {
  for (const std::string target : {"interp", "cpu"}) {
    EXPECT_TRUE(ends(run("run", {"--target", target, "--in", "X=x.npy", "--in", "Y=y.npy", "--out",
                                 "Y=" + target, "--out", "Twice=t.npy", "--check"}),
                     0, {"on " + target, "check passed"}));
    EXPECT_EQ(saved(target), (std::vector<float>{1.5, 2.5, 9}));
    EXPECT_EQ(saved("t.npy"), (std::vector<float>{2, 4}));
  }
}

TEST_F(Run, NamesWhatIsWrong) {
  EXPECT_TRUE(ends(run("run", {"--target=cpu"}), 1, {"\"n\"", "--size"}));
  EXPECT_TRUE(ends(run("run", {"--target=cpu", "--in", "X=x.npy", "--in", "Y=x.npy"}), 1,
                   {"\"Y\"", "shape"}));
  EXPECT_TRUE(ends(run("run", {"--target=cpu", "--in", "Z=x.npy"}), 1, {"\"Z\"", "X, Y"}));
  EXPECT_TRUE(ends(run("run", {"--target=cpu", "--size", "n=2", "--out", "Z=z.npy"}), 1,
                   {"--out Z", "Twice"}));
  EXPECT_TRUE(ends(run("run", {"--target=cpu", "--in", "X=p.py"}), 1, {"p.py", ".npy"}));
  EXPECT_TRUE(ends(work_.run({"run", "p.py", "--target=cpu", "--size=n=2", "--scalar=by=1"}), 1,
                   {"\"twice\"", "--link"}));
}

TEST_F(Run, BenchReportsJsonAndEmitPrintsSource) {
  const Outcome outcome = run("bench", {"--target=cpu", "--size", "n=100", "--json"});
  ASSERT_TRUE(ends(outcome, 0, {"\"device\""}));
  EXPECT_GT(nlohmann::json::parse(outcome.out).at("median_seconds").get<double>(), 0);
  EXPECT_TRUE(
      ends(work_.run({"emit", "p.py", "--target=cpu", "--size=n=5"}), 0, {"i < 5", "twice(X[i])"}));
}

}  // namespace
}  // namespace loopwright
