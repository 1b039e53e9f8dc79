#include "cli/workspace.h"
#include "runtime/version.h"

namespace loopwright {
namespace {

TEST(Usage, PrintsTheVersionAndHelp) {
  const Workspace work;
  EXPECT_TRUE(ends(work.run({"--version"}), 0,
                   {"loopwright " + std::to_string(LOOPWRIGHT_VERSION_MAJOR) + "."}));
  EXPECT_TRUE(ends(work.run({"--help"}), 0, {"Example:"}));
}

TEST(Usage, WrongUsageHasStatusTwo) {
  const Workspace work;
  EXPECT_TRUE(ends(work.run({}), 2, {"subcommand"}));
  EXPECT_TRUE(ends(work.run({"frobnicate"}), 2, {"frobnicate"}));
}

}  // namespace
}  // namespace loopwright
