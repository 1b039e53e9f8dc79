#include "runtime/cpu/c_compiler.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "runtime/cache/kernel_cache.h"
#include "runtime/cpu/host.h"
#include "runtime/error.h"
#include "runtime/os/file.h"
#include "runtime/os/process.h"

namespace loopwright {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxLogBytes = 4000;

std::string find_compiler() {
  const char* chosen = std::getenv("LOOPWRIGHT_CC");
  const bool is_chosen = chosen != nullptr && *chosen != '\0';
  for (const char* name : is_chosen ? std::vector{chosen} : std::vector{"cc", "gcc", "clang"}) {
    if (std::optional<std::string> path = find_program(name)) return *path;
  }
  throw Error(ErrorCode::compile,
              fmt::format("the C compiler \"{}\" was not found", is_chosen ? chosen : "cc"))
      .with_help(
          "install GCC or Clang, or name one in LOOPWRIGHT_CC; the target interp needs none");
}

std::vector<std::string> base_command() {
  // Lowering decides which multiply-adds fuse, and neither errno nor traps are part of the IR's
  // arithmetic. The vectorizer turns the emitter's loops over lanes into instructions.
  std::vector<std::string> command = {
      find_compiler(),      "-O2",       "-ftree-vectorize", "-ffp-contract=off", "-fno-math-errno",
      "-fno-trapping-math", "-Wno-psabi"};
  command.insert(command.end(), host_features().c_flags.begin(), host_features().c_flags.end());
  // -Bsymbolic: a user's function wins over one of the same name in the process.
  command.insert(command.end(), {"-pipe", "-fPIC", "-shared", "-Wl,-Bsymbolic"});
  return command;
}

/// Tells compilers apart without running them: an upgrade changes the file.
std::string identity_of(const std::string& program) {
  std::error_code error;
  const fs::path file = fs::canonical(program, error);
  return fmt::format("{} {} {}", file.string(), fs::file_size(file, error),
                     fs::last_write_time(file, error).time_since_epoch().count());
}

std::string cache_key(const std::vector<std::string>& command,
                      const std::vector<CSource>& sources) {
  std::string key = fmt::format("{}\n{}\n{}", identity_of(command[0]), absl::StrJoin(command, " "),
                                host_features().fingerprint);
  for (const CSource& source : sources)
    key += fmt::format("{}\n{}", source.text.size(), source.text);
  return key;
}

/// True if the source includes a header of the user's, whose changes the key would miss.
bool has_local_include(const CSource& source) {
  for (size_t at = 0; (at = source.text.find("include", at)) != std::string::npos;) {
    at = source.text.find_first_not_of(" \t", at + 7);
    if (at != std::string::npos && source.text[at] == '"') return true;
  }
  return false;
}

/// Compiles copies of the sources, so that no user's name appears on the command line as a word of
/// its own, and what is compiled is what the key holds.
void run_compiler(std::vector<std::string> command, const std::vector<CSource>& sources,
                  const TemporaryFolder& folder, const std::string& output) {
  for (size_t i = 0; i < sources.size(); ++i) {
    const CSource& source = sources[i];
    const std::string name = source.path.empty() ? fmt::format("source{}.c", i) : source.path;
    command.push_back(folder / fmt::format("{}.c", i));
    write_file(command.back(), fmt::format("#line 1 \"{}\"\n{}", absl::CEscape(name), source.text));
    if (!source.path.empty())
      command.push_back("-iquote" + fs::absolute(source.path).parent_path().string());
  }
  command.insert(command.end(), {"-o", output, "-lm"});
  const ProcessResult result = run_process(command);
  if (result.succeeded) return;
  throw Error(ErrorCode::compile, fmt::format("{} failed", command[0]))
      .with_witness(result.output.substr(0, kMaxLogBytes));
}

[[noreturn]] void explain_failed_load(const std::string& cause) {
  constexpr std::string_view kUndefined = "undefined symbol: ";
  const size_t at = cause.find(kUndefined);
  if (at == std::string::npos)
    throw Error(ErrorCode::compile, "cannot load the compiled kernel: " + cause);
  throw Error(ErrorCode::compile, fmt::format("the extern function \"{}\" is not defined",
                                              cause.substr(at + kUndefined.size())))
      .with_help("give its C source with --link, or add it to CompileOptions::externs");
}

}  // namespace

std::string compile_library(const std::vector<CSource>& sources) {
  const std::vector<std::string> command = base_command();
  const bool cacheable = std::none_of(sources.begin(), sources.end(), has_local_include);
  const std::string key = cache_key(command, sources);
  const KernelCache cache;
  if (std::optional<std::string> image = cacheable ? cache.find(key) : std::nullopt)
    return *std::move(image);
  const TemporaryFolder folder;
  run_compiler(command, sources, folder, folder / "kernel.so");
  std::string image = read_file(folder / "kernel.so");
  if (cacheable) cache.store(key, image);
  return image;
}

SharedLibrary load_library(std::string_view image) {
  // A file of its own gives each library its own static variables.
  const auto load_from = [&](const TemporaryFolder& folder) {
    write_file(folder / "kernel.so", image);
    return SharedLibrary(folder / "kernel.so");
  };
  SharedLibrary library = load_from(TemporaryFolder());
  // The temporary folder may be mounted so that nothing in it can be executed.
  if (!library.loaded() && !KernelCache().folder().empty())
    library = load_from(TemporaryFolder(KernelCache().folder()));
  if (!library.loaded()) explain_failed_load(library.error());
  return library;
}

}  // namespace loopwright
