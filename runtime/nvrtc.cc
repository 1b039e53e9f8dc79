#include "runtime/nvrtc.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>

#include "runtime/cache/file_states.h"
#include "runtime/cache/includes.h"
#include "runtime/cache/kernel_cache.h"
#include "runtime/error.h"
#include "runtime/os/shared_library.h"

namespace loopwright {
namespace {

namespace fs = std::filesystem;

/// A function of NVRTC. Programs are opaque pointers, and a result of 0 is success.
template <class... Args>
using Api = int (*)(Args...);

SharedLibrary open_nvrtc() {
  if (const char* path = std::getenv("LOOPWRIGHT_NVRTC")) return SharedLibrary(path);
  std::vector<std::string> folders;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* root = std::getenv(variable)) folders.push_back(std::string(root) + "/lib64/");
  }
  folders.insert(folders.end(), {"", "/usr/local/cuda/lib64/"});
  for (const std::string& folder : folders) {
    for (const char* name :
         {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2", "libnvrtc.so"}) {
      SharedLibrary library(folder + name);
      if (library.loaded()) return library;
    }
  }
  return {};
}

/// Never unloaded: other threads may be compiling while the process exits.
const SharedLibrary& nvrtc() {
  static const auto* const library = new SharedLibrary(open_nvrtc());
  return *library;
}

template <class... Args>
int call(const char* name, Args... args) {
  const auto function = nvrtc().find<Api<Args...>>(name);
  if (function == nullptr) {
    throw Error(ErrorCode::compile, "cannot compile CUDA: NVRTC (libnvrtc.so) was not found")
        .with_help(
            "install the CUDA Toolkit or set CUDA_HOME; the targets interp and cpu work without "
            "it");
  }
  return function(args...);
}

/// One of a program's outputs, such as "PTX", which nvrtcGetPTXSize and nvrtcGetPTX give.
std::string fetch(void* program, std::string_view output, bool is_text) {
  size_t size = 0;
  call(fmt::format("nvrtcGet{}Size", output).c_str(), program, &size);
  std::string bytes(size, '\0');
  if (size > 0) call(fmt::format("nvrtcGet{}", output).c_str(), program, bytes.data());
  if (is_text && size > 0) bytes.pop_back();
  return bytes;
}

std::vector<std::string> flags_for(const NvrtcOptions& options) {
  std::vector<std::string> flags = {
      fmt::format("--gpu-architecture={}_{}", options.cubin ? "sm" : "compute",
                  options.compute_capability),
      "--std=c++17"};
  if (!options.cubin) flags.emplace_back("--generate-line-info");
  const fs::path toolkit = fs::path(nvrtc().file_of("nvrtcVersion")).parent_path().parent_path();
  for (const char* folder : {"include", "include/cccl"}) {
    std::error_code error;
    if (fs::is_directory(toolkit / folder, error))
      flags.push_back("-I" + (toolkit / folder).string());
  }
  flags.insert(flags.end(), options.flags.begin(), options.flags.end());
  return flags;
}

NvrtcOutput compile_program(std::string_view source, const NvrtcOptions& options) {
  const std::string text(source);
  const char* const* const no_headers = nullptr;
  void* program = nullptr;
  if (call("nvrtcCreateProgram", &program, text.c_str(), options.name.c_str(), 0, no_headers,
           no_headers) != 0) {
    throw Error(ErrorCode::compile, "NVRTC cannot create a program");
  }
  const std::shared_ptr<void> cleanup(program,
                                      [](void* done) { call("nvrtcDestroyProgram", &done); });

  const std::vector<std::string> flags = flags_for(options);
  std::vector<const char*> arguments;
  arguments.reserve(flags.size());
  for (const std::string& flag : flags) arguments.push_back(flag.c_str());
  const int result =
      call("nvrtcCompileProgram", program, static_cast<int>(arguments.size()), arguments.data());
  std::string log = fetch(program, "ProgramLog", true);
  if (result != 0) {
    throw Error(ErrorCode::compile, fmt::format("NVRTC cannot compile {} for sm_{}", options.name,
                                                options.compute_capability))
        .with_witness(log);
  }
  if (options.cubin) return {fetch(program, "CUBIN", false), std::move(log)};
  // NVRTC puts the working folder before the name, which would make the output depend on it.
  std::error_code error;
  const std::string full_name =
      fmt::format("\"{}\"", (fs::current_path(error) / options.name).string());
  return {absl::StrReplaceAll(fetch(program, "PTX", true), {{full_name, '"' + options.name + '"'}}),
          std::move(log)};
}

/// NVRTC sets itself up during its first compilation for each kind of output, and ThreadSanitizer
/// reports a race if another thread joins in. So that one runs alone, and later ones side by side.
NvrtcOutput run_nvrtc(std::string_view source, const NvrtcOptions& options) {
  static std::mutex first;
  static std::atomic<bool> made_ptx;
  static std::atomic<bool> made_cubin;
  std::atomic<bool>& set_up = options.cubin ? made_cubin : made_ptx;
  std::unique_lock alone(first, std::defer_lock);
  if (!set_up) {
    alone.lock();
    if (set_up) alone.unlock();
  }
  NvrtcOutput output = compile_program(source, options);
  set_up = true;
  return output;
}

/// The stamps of the toolkit's headers that `source` names. None if it may read any other file.
std::optional<std::string> header_stamps(std::string_view source,
                                         const std::vector<std::string>& flags) {
  const Includes includes = find_includes(source);
  if (includes.computed || includes.untraceable || !includes.quoted.empty()) return std::nullopt;
  std::string stamps;
  for (const std::string& name : includes.angled) {
    const size_t before = stamps.size();
    for (const std::string& flag : flags)
      stamps += flag.starts_with("-I") ? file_stamp(flag.substr(2) + "/" + name) : "";
    if (stamps.size() == before || name.starts_with('/') || name.find("..") != std::string::npos)
      return std::nullopt;
  }
  return stamps;
}

}  // namespace

bool nvrtc_available() { return nvrtc().find<Api<int*, int*>>("nvrtcVersion") != nullptr; }

NvrtcOutput compile_cuda(std::string_view source, const NvrtcOptions& options) {
  const std::optional<std::string> stamps = options.cache && options.flags.empty()
                                                ? header_stamps(source, flags_for(options))
                                                : std::nullopt;
  if (!stamps) return run_nvrtc(source, options);
  int major = 0;
  int minor = 0;
  call("nvrtcVersion", &major, &minor);
  const std::string key = fmt::format("NVRTC {}.{} {} {} {} {}\n{}", major, minor,
                                      file_stamp(nvrtc().file_of("nvrtcVersion")), *stamps,
                                      absl::StrJoin(flags_for(options), " "), options.name, source);
  const KernelCache cache;
  if (std::optional<std::string> image = cache.find(key)) return {*std::move(image), ""};
  NvrtcOutput output = run_nvrtc(source, options);
  cache.store(key, output.image);
  return output;
}

}  // namespace loopwright
