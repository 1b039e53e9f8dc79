#include "auto/search/isolate.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "runtime/os/interruption.h"
#include "runtime/os/process.h"

namespace loopwright {
namespace {

/// The first byte of the child's answer.
constexpr char kReturned = 'r', kThrew = 't';
constexpr int kPollMilliseconds = 20;

[[noreturn]] void answer(Callback<std::string()> work, int pipe, const std::string& scratch) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // What a killed compiler leaves behind goes with the folder, as do kernels that nobody wants.
  setenv("TMPDIR", scratch.c_str(), 1);
  setenv("LOOPWRIGHT_CACHE_DIR", scratch.c_str(), 1);
  std::string text;
  try {
    text = kReturned + work();
  } catch (const Error& error) {
    text = kThrew + error.message();
  } catch (const std::exception& error) {
    text = kThrew + std::string(error.what());
  }
  for (std::string_view left = text; !left.empty();) {
    const ssize_t written = write(pipe, left.data(), left.size());
    if (written < 0 && errno != EINTR) _exit(1);
    if (written > 0) left.remove_prefix(written);
  }
  _exit(0);
}

/// Reads to the end of the pipe; false if it gave up first.
bool read_all(int pipe, std::string& text, Callback<bool()> give_up) {
  while (!give_up()) {
    pollfd readable = {pipe, POLLIN, 0};
    if (poll(&readable, 1, kPollMilliseconds) <= 0) continue;
    char chunk[4096];
    const ssize_t count = read(pipe, chunk, sizeof chunk);
    if (count == 0) return true;
    if (count > 0) text.append(chunk, count);
  }
  return false;
}

}  // namespace

Isolated run_isolated(Callback<std::string()> work, double seconds, const std::atomic<bool>* stop) {
  const TemporaryFolder scratch;
  int ends[2] = {-1, -1};
  const pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
  if (child == 0) answer(work, ends[1], scratch.path());
  const int cause = errno;
  close(ends[1]);
  if (child < 0) {
    close(ends[0]);
    throw Error(ErrorCode::io, fmt::format("cannot start a process: {}", std::strerror(cause)));
  }
  setpgid(child, child);

  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  const auto stopped = [&] { return stop != nullptr && stop->load(); };
  std::string text;
  const bool ended = read_all(ends[0], text, [&] {
    return stopped() || is_interrupted() || std::chrono::steady_clock::now() > deadline;
  });
  close(ends[0]);
  if (!ended) kill(-child, SIGKILL);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  check_interrupt();

  if (!ended)
    return {false, stopped() ? "interrupted" : fmt::format("no answer in {:g} s", seconds)};
  if (WIFSIGNALED(status)) return {false, fmt::format("crashed: {}", strsignal(WTERMSIG(status)))};
  if (text.empty()) return {false, fmt::format("exited with status {}", WEXITSTATUS(status))};
  return {text[0] == kReturned, text.substr(1)};
}

}  // namespace loopwright
