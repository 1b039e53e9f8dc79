#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/os/file.h"
#include "runtime/os/process.h"

namespace loopwright {

struct Outcome {
  int status = 0;
  std::string out;
  std::string err;
};

/// A temporary folder in which the built command runs:
///
///     Workspace work;
///     work.write("p.py", text);
///     EXPECT_TRUE(ends(work.run({"show", "p.py"}), 0, {"def main"}));
class Workspace {
 public:
  std::string path(const std::string& name) const { return folder_ / name; }
  void write(const std::string& name, std::string_view text) const { write_file(path(name), text); }
  std::string read(const std::string& name) const { return read_file(path(name)); }

  Outcome run(const std::vector<std::string>& arguments, std::string_view input = {}) const {
    write(".in", input);
    std::vector<std::string> command = {"/bin/sh", "-c",
                                        R"(cd "$0" && "$@" <.in >.out 2>.err; echo $?)",
                                        folder_.path(), LOOPWRIGHT_COMMAND};
    command.insert(command.end(), arguments.begin(), arguments.end());
    return {std::stoi(run_process(command).output), read(".out"), read(".err")};
  }

 private:
  TemporaryFolder folder_;
};

/// Succeeds if the command had that exit status and printed each of `parts`: on stdout if the
/// status is 0, and otherwise on stderr.
inline testing::AssertionResult ends(const Outcome& outcome, int status,
                                     std::initializer_list<std::string_view> parts = {}) {
  bool holds = outcome.status == status;
  for (const std::string_view part : parts) {
    holds = holds && (status == 0 ? outcome.out : outcome.err).find(part) != std::string::npos;
  }
  if (holds) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "status " << outcome.status << "\nstdout: " << outcome.out
                                     << "\nstderr: " << outcome.err;
}

}  // namespace loopwright
