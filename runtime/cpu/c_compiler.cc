#include "runtime/cpu/c_compiler.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "runtime/cache/file_states.h"
#include "runtime/cache/includes.h"
#include "runtime/cache/kernel_cache.h"
#include "runtime/cpu/host.h"
#include "runtime/error.h"
#include "runtime/os/file.h"
#include "runtime/os/process.h"

namespace loopwright {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxLogBytes = 4000;

/// The variables that steer GCC, Clang, their linkers and the usual wrappers of them.
constexpr const char* kCompilerVariables[] = {
    "CPATH",           "C_INCLUDE_PATH",       "LIBRARY_PATH",      "COMPILER_PATH",
    "GCC_EXEC_PREFIX", "CCC_OVERRIDE_OPTIONS", "SOURCE_DATE_EPOCH", "LD_RUN_PATH",
    "SDKROOT",         "NIX_CFLAGS_COMPILE",   "NIX_LDFLAGS",       "CCACHE_COMPILER",
    "CCACHE_PATH"};

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// The folders that a variable lists, where an empty one is the working folder.
std::vector<std::string> folders_in(const char* name) {
  if (variable(name).empty()) return {};
  std::vector<std::string> folders = absl::StrSplit(variable(name), ':');
  std::replace(folders.begin(), folders.end(), std::string(), std::string("."));
  return folders;
}

std::optional<std::string> look_for_compiler() {
  if (const std::string chosen = variable("LOOPWRIGHT_CC"); !chosen.empty())
    return find_program(chosen);
  for (const char* name : {"cc", "gcc", "clang"}) {
    if (std::optional<std::string> path = find_program(name)) return path;
  }
  return std::nullopt;
}

std::string find_compiler() {
  if (std::optional<std::string> path = look_for_compiler()) return *std::move(path);
  const std::string chosen = variable("LOOPWRIGHT_CC");
  throw Error(ErrorCode::compile,
              fmt::format("the C compiler \"{}\" was not found", chosen.empty() ? "cc" : chosen))
      .with_help(
          "install GCC or Clang, or name one in LOOPWRIGHT_CC; the target interp needs none");
}

std::vector<std::string> base_command(std::initializer_list<const char*> flags) {
  // Lowering decides which multiply-adds fuse, and neither errno nor traps are part of the IR's
  // arithmetic. The vectorizer turns the emitter's loops over lanes into instructions.
  std::vector<std::string> command = {
      find_compiler(),      "-O2",       "-ftree-vectorize", "-ffp-contract=off", "-fno-math-errno",
      "-fno-trapping-math", "-Wno-psabi"};
  command.insert(command.end(), host_c_flags().begin(), host_c_flags().end());
  command.insert(command.end(), {"-pipe", "-fPIC"});
  command.insert(command.end(), flags.begin(), flags.end());
  return command;
}

/// All that decides what `command` makes of its inputs. Stamps tell programs and libraries apart
/// without running them: an upgrade changes the file.
std::string command_key(const std::vector<std::string>& command) {
  std::string key = fmt::format("{}\n{}\n{}\n", file_stamp(command[0]), absl::StrJoin(command, " "),
                                host_fingerprint());
  for (const char* tool : {"as", "ld"}) key += file_stamp(find_program(tool).value_or("")) + "\n";
  for (const char* name : kCompilerVariables) key += variable(name) + '\0';
  for (const std::string& folder : folders_in("LIBRARY_PATH")) {
    for (const char* library : {"/libm.so", "/libm.a", "/libc.so", "/libc.a"})
      key += file_stamp(folder + library) + "\n";
  }
  return key;
}

std::string run_compiler(const std::vector<std::string>& command) {
  ProcessResult result = run_process(command);
  if (result.succeeded) return std::move(result.output);
  throw Error(ErrorCode::compile, fmt::format("{} failed", command[0]))
      .with_witness(result.output.substr(0, kMaxLogBytes));
}

/// The compiler gets a copy, so that no user's name appears on the command line as a word of its
/// own, and what is compiled is what the key holds.
std::string copy_source(const CSource& source, size_t number, const TemporaryFolder& folder) {
  const std::string name = source.path.empty() ? fmt::format("source{}.c", number) : source.path;
  std::string copy = folder / fmt::format("lw-source-{}.c", number);
  write_file(copy, fmt::format("#line 1 \"{}\"\n{}", absl::CEscape(name), source.text));
  return copy;
}

/// The files of a rule for Make, after its target.
std::vector<std::string> prerequisites(std::string_view rule) {
  std::vector<std::string> files(1);
  for (size_t at = rule.find(':') + 1; at < rule.size(); ++at) {
    const std::string_view pair = rule.substr(at, 2);
    if (pair == "\\ " || pair == "\\#" || pair == "$$") {
      files.back() += rule[++at];
    } else if (rule[at] == ' ' || rule[at] == '\n' || pair == "\\\n") {
      files.emplace_back();
    } else {
      files.back() += rule[at];
    }
  }
  std::erase(files, "");
  return files;
}

/// Where the compiler looks for headers, or would if the folders existed. Its words around them may
/// be in any language.
std::vector<std::string> header_folders(const std::string& compiler) {
  std::vector<std::string> folders = folders_in("CPATH");
  for (const std::string& folder : folders_in("C_INCLUDE_PATH")) folders.push_back(folder);
  const std::string report = run_compiler({compiler, "-E", "-P", "-Wp,-v", "-xc", "/dev/null"});
  for (const absl::string_view line : absl::StrSplit(report, '\n', absl::SkipEmpty())) {
    const std::vector<std::string> quoted = absl::StrSplit(line, '"');
    if (line[0] == ' ') {
      folders.emplace_back(line.substr(1));
    } else if (line[0] != '#' && quoted.size() == 3) {
      folders.push_back(quoted[1]);
    }
  }
  return folders;
}

enum class Wanted : uint8_t { output, headers };

/// Runs the compiler on one source, which may read headers. It gives the output, or else their
/// paths with zeros between. An entry of the cache starts with the record of them.
std::string translate(const CSource& source, std::initializer_list<const char*> flags,
                      Wanted wanted = Wanted::output) {
  std::vector<std::string> command = base_command(flags);
  std::vector<std::string> folders;
  if (!source.path.empty()) {
    folders.push_back(fs::absolute(source.path).parent_path());
    command.push_back("-iquote" + folders[0]);
  }
  const std::string key = command_key(command) + (wanted == Wanted::headers ? "headers\n" : "") +
                          source.path + '\0' + source.text;
  const KernelCache cache;
  if (const std::optional<std::string> entry = cache.find(key)) {
    if (const auto output = after_valid_record(*entry)) return std::string(*output);
  }
  const auto began = std::chrono::system_clock::now();
  const TemporaryFolder folder;
  const std::string copy = copy_source(source, 0, folder);
  command.insert(command.end(),
                 {"-MD", "-MT", "output", "-MF", folder / "rule", copy, "-o", folder / "output"});
  run_compiler(command);
  std::vector<std::string> headers = prerequisites(read_file(folder / "rule"));
  std::erase(headers, copy);
  std::string output = wanted == Wanted::output ? read_file(folder / "output")
                                                : absl::StrJoin(headers, std::string(1, '\0'));
  if (!find_includes(source.text).none()) {
    for (const std::string& searched : header_folders(command[0])) folders.push_back(searched);
  }
  if (const auto record = record_headers(source.text, headers, folders, began))
    cache.store(key, *record + output);
  return output;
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

bool has_c_compiler() { return look_for_compiler().has_value(); }

std::string preprocess_c(const CSource& source) { return translate(source, {"-E", "-P"}); }

std::vector<std::string> headers_read_by(const CSource& source) {
  return absl::StrSplit(translate(source, {"-E", "-P"}, Wanted::headers), '\0', absl::SkipEmpty());
}

std::string compile_object(const CSource& source) { return translate(source, {"-c"}); }

std::string compile_library(const std::vector<CSource>& sources) {
  // -Bsymbolic: a user's function wins over one of the same name in the process.
  std::vector<std::string> command = base_command({"-shared", "-Wl,-Bsymbolic"});
  std::string key = command_key(command);
  // A source that reads other files counts by what it compiles to.
  std::vector<std::optional<std::string>> objects;
  for (const CSource& source : sources) {
    const bool alone = source.path.empty() && find_includes(source.text).none();
    objects.push_back(alone ? std::nullopt : std::optional(compile_object(source)));
    const std::string& input = alone ? source.text : *objects.back();
    key += fmt::format("{}\n{}", input.size(), input);
  }
  const KernelCache cache;
  if (std::optional<std::string> image = cache.find(key)) return *std::move(image);
  const TemporaryFolder folder;
  for (size_t i = 0; i < sources.size(); ++i) {
    command.push_back(objects[i] ? folder / fmt::format("{}.o", i)
                                 : copy_source(sources[i], i, folder));
    if (objects[i]) write_file(command.back(), *objects[i]);
  }
  command.insert(command.end(), {"-o", folder / "kernel.so", "-lm"});
  run_compiler(command);
  std::string image = read_file(folder / "kernel.so");
  cache.store(key, image);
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
