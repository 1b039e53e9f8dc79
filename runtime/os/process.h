#pragma once

#include <optional>
#include <string>
#include <vector>

namespace loopwright {

struct ProcessResult {
  bool succeeded = false;
  std::string output;  ///< Standard output and standard error together.
};

/// The executable that `name` stands for, searching the PATH unless it holds a slash.
std::optional<std::string> find_program(const std::string& name);

/// Runs the executable `command[0]` with no shell between, and waits for it.
ProcessResult run_process(const std::vector<std::string>& command);

/// A new private folder, deleted with its contents on destruction.
class TemporaryFolder {
 public:
  /// In `parent`, or by default where the system keeps temporary files.
  explicit TemporaryFolder(const std::string& parent = "");
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

}  // namespace loopwright
