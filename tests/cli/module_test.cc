#include "runtime/npy.h"
#include "support/examples.h"
#include "workspace.h"

namespace loopwright {
namespace {

TEST(ModuleCommands, TakeTheGuidesProgram) {
  const Workspace work;
  const std::string guide = read_file("docs/guides/modules.md");
  work.write("net.py", parts_between(guide, "```python\n", "```").at(0));
  EXPECT_TRUE(ends(work.run({"show", "net.py"}), 1, {"net.py:1", "weights.npy"}));
  save_npy(work.path("weights.npy"), Tensor::random(f32, {2, 16, 16}));

  work.write("net.json", work.run({"show", "net.py", "--json"}).out);
  work.write("again.py", work.run({"show", "net.json"}).out);
  for (const char* program : {"net.py", "net.json", "again.py"}) {
    EXPECT_TRUE(ends(work.run({"run", program, "--size", "rows=64", "--schedule", "auto", "--check",
                               "--target", "cpu"}),
                     0, {"ran main", "check passed"}));
  }
  EXPECT_TRUE(ends(work.run({"run", "net.py", "--size", "n=64", "--scalar", "b=1", "--function",
                             "dense", "--target", "interp"}),
                   0, {"ran dense"}));
  EXPECT_TRUE(
      ends(work.run({"bench", "net.py", "--size", "rows=4", "--check", "--target", "interp"}), 0,
           {"main on interp"}));
  EXPECT_TRUE(ends(work.run({"emit", "net.py", "--target", "cuda"}), 0, {"__global__"}));
  EXPECT_TRUE(ends(work.run({"export", "net.py", "--target", "cpu", "--name", "net", "-o", "out"}),
                   0, {"net.c"}));
  EXPECT_TRUE(ends(work.run({"memory", "net.py"}), 0, {"H"}));
  EXPECT_TRUE(ends(work.run({"show", "net.py", "--lowered"}), 0, {"T.extern_const"}));

  const std::string weights = work.read("weights.npy");
  EXPECT_TRUE(ends(work.run({"run", "net.py", "--size", "rows=1", "--target", "interp", "--out",
                             "Y=weights.npy"}),
                   1, {"the constant W"}));
  EXPECT_EQ(work.read("weights.npy"), weights);
}

}  // namespace
}  // namespace loopwright
