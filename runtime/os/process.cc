#include "runtime/os/process.h"

#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "runtime/error.h"
#include "runtime/os/interruption.h"

namespace loopwright {
namespace {

namespace fs = std::filesystem;

bool is_executable(const std::string& path) {
  std::error_code error;
  return fs::is_regular_file(path, error) && ::access(path.c_str(), X_OK) == 0;
}

/// Starts `command` with no input, and its output going to `output`. Gives 0 or an errno.
int spawn(const std::vector<std::string>& command, int output, pid_t& child) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  const int error =
      ::posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  return error;
}

bool has_ended(pid_t child) {
  siginfo_t info = {};
  return ::waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

/// Reads until `child` is done, and ends it on an interruption. The pipe alone cannot tell, as a
/// process that another thread forked may hold it open.
std::string read_output(int pipe, pid_t child) {
  std::string output;
  for (bool ended = false;;) {
    pollfd readable = {pipe, POLLIN, 0};
    if (::poll(&readable, 1, ended ? 0 : kAskMilliseconds) > 0) {
      char chunk[4096];
      const ssize_t count = ::read(pipe, chunk, sizeof chunk);
      if (count == 0 || (count < 0 && errno != EINTR)) return output;
      if (count > 0) output.append(chunk, count);
    } else if (ended) {
      return output;
    } else if (is_interrupted()) {
      ::kill(child, SIGTERM);
      return output;
    } else {
      ended = has_ended(child);
    }
  }
}

}  // namespace

std::optional<std::string> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos)
    return is_executable(name) ? std::optional(name) : std::nullopt;
  const char* path = std::getenv("PATH");
  for (const absl::string_view folder :
       absl::StrSplit(path != nullptr ? path : "/usr/bin:/bin", ':', absl::SkipEmpty())) {
    std::string candidate = std::string(folder) + "/" + name;
    if (is_executable(candidate)) return candidate;
  }
  return std::nullopt;
}

ProcessResult run_process(const std::vector<std::string>& command) {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) return {false, std::generic_category().message(errno)};
  pid_t child = 0;
  const int error = spawn(command, ends[1], child);
  ::close(ends[1]);
  ProcessResult result;
  if (error == 0) result.output = read_output(ends[0], child);
  ::close(ends[0]);
  if (error != 0) return {false, std::generic_category().message(error)};
  // A process that ignores SIGCHLD gets no status, which counts as success here.
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (is_interrupted()) check_interrupt();
  result.succeeded = WIFEXITED(status) && WEXITSTATUS(status) == 0;
  return result;
}

TemporaryFolder::TemporaryFolder(const std::string& parent) {
  std::error_code error;
  const fs::path place = parent.empty() ? fs::temp_directory_path(error) : fs::path(parent);
  path_ = fs::absolute(error ? "/tmp" : place, error) / "loopwright-XXXXXX";
  if (::mkdtemp(path_.data()) == nullptr) {
    throw Error(ErrorCode::io,
                fmt::format("cannot create {}: {}", path_, std::generic_category().message(errno)))
        .with_help("set TMPDIR to a folder that can be written");
  }
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code error;
  fs::remove_all(path_, error);
}

}  // namespace loopwright
