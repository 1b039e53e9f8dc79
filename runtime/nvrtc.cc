#include "runtime/nvrtc.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <list>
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

/// One release of the library.
class Nvrtc {
 public:
  explicit Nvrtc(SharedLibrary library)
      : library_(std::move(library)), file_(library_.file_of("nvrtcVersion")) {
    int major = 0;
    int minor = 0;
    call("nvrtcVersion", &major, &minor);
    int count = 0;
    call("nvrtcGetNumSupportedArchs", &count);
    release_ = {1000 * major + 10 * minor, std::vector<int>(count)};
    call("nvrtcGetSupportedArchs", release_.architectures.data());
    // NVRTC asks the loader for these by name, which finds them if they are loaded already.
    builtins_ = SharedLibrary(file_.parent_path() /
                              fmt::format("libnvrtc-builtins.so.{}.{}", major, minor));
  }

  const NvrtcRelease& release() const { return release_; }
  const fs::path& file() const { return file_; }

  std::vector<std::string> flags_for(const NvrtcOptions& options) const {
    std::vector<std::string> flags = {
        fmt::format("--gpu-architecture={}_{}", options.cubin ? "sm" : "compute", arch_of(options)),
        "--std=c++17"};
    if (!options.cubin) flags.emplace_back("--generate-line-info");
    const fs::path toolkit = file_.parent_path().parent_path();
    for (const char* folder : {"include", "include/cccl"}) {
      std::error_code error;
      if (fs::is_directory(toolkit / folder, error))
        flags.push_back("-I" + (toolkit / folder).string());
    }
    flags.insert(flags.end(), options.flags.begin(), options.flags.end());
    return flags;
  }

  /// NVRTC sets itself up during its first compilation for each kind of output, and
  /// ThreadSanitizer reports a race if another thread joins in. So that one runs alone, and later
  /// ones side by side.
  NvrtcOutput run(std::string_view source, const NvrtcOptions& options) {
    std::atomic<bool>& set_up = options.cubin ? made_cubin_ : made_ptx_;
    std::unique_lock alone(first_, std::defer_lock);
    if (!set_up) {
      alone.lock();
      if (set_up) alone.unlock();
    }
    NvrtcOutput output = compile(source, options);
    set_up = true;
    return output;
  }

 private:
  static std::string arch_of(const NvrtcOptions& options) {
    return std::to_string(options.compute_capability) +
           std::string(options.suffix == 0 ? 0 : 1, options.suffix);
  }

  template <class... Args>
  int call(const char* name, Args... args) const {
    const auto function = library_.find<Api<Args...>>(name);
    if (function != nullptr) return function(args...);
    throw Error(ErrorCode::compile, fmt::format("{} has no function {}", file_.string(), name));
  }

  /// One of a program's outputs, such as "PTX", which nvrtcGetPTXSize and nvrtcGetPTX give.
  std::string fetch(void* program, std::string_view output, bool is_text) const {
    size_t size = 0;
    call(fmt::format("nvrtcGet{}Size", output).c_str(), program, &size);
    std::string bytes(size, '\0');
    if (size > 0) call(fmt::format("nvrtcGet{}", output).c_str(), program, bytes.data());
    if (is_text && size > 0) bytes.pop_back();
    return bytes;
  }

  NvrtcOutput compile(std::string_view source, const NvrtcOptions& options) const {
    const std::string text(source);
    const char* const* const no_headers = nullptr;
    void* program = nullptr;
    if (call("nvrtcCreateProgram", &program, text.c_str(), options.name.c_str(), 0, no_headers,
             no_headers) != 0) {
      throw Error(ErrorCode::compile, "NVRTC cannot create a program");
    }
    const std::shared_ptr<void> cleanup(program,
                                        [this](void* done) { call("nvrtcDestroyProgram", &done); });

    const std::vector<std::string> flags = flags_for(options);
    std::vector<const char*> arguments;
    arguments.reserve(flags.size());
    for (const std::string& flag : flags) arguments.push_back(flag.c_str());
    const int result =
        call("nvrtcCompileProgram", program, static_cast<int>(arguments.size()), arguments.data());
    std::string log = fetch(program, "ProgramLog", true);
    if (result != 0) {
      throw Error(ErrorCode::compile,
                  fmt::format("NVRTC cannot compile {} for sm_{}", options.name, arch_of(options)))
          .with_witness(log);
    }
    if (options.cubin) return {fetch(program, "CUBIN", false), std::move(log)};
    // NVRTC puts the working folder before the name, which would make the output depend on it.
    std::error_code error;
    const std::string full_name =
        fmt::format("\"{}\"", (fs::current_path(error) / options.name).string());
    return {
        absl::StrReplaceAll(fetch(program, "PTX", true), {{full_name, '"' + options.name + '"'}}),
        std::move(log)};
  }

  SharedLibrary library_;
  SharedLibrary builtins_;
  fs::path file_;
  NvrtcRelease release_;
  std::mutex first_;
  std::atomic<bool> made_ptx_ = false;
  std::atomic<bool> made_cubin_ = false;
};

std::vector<std::string> places_of_nvrtc() {
  if (const char* path = std::getenv("LOOPWRIGHT_NVRTC")) return {path};
  std::vector<std::string> folders;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* root = std::getenv(variable)) folders.push_back(std::string(root) + "/lib64/");
  }
  folders.insert(folders.end(), {"", "/usr/local/cuda/lib64/", "/usr/local/cuda-13/lib64/",
                                 "/usr/local/cuda-12/lib64/", "/usr/local/cuda-11/lib64/"});
  std::vector<std::string> places;
  for (const std::string& folder : folders) {
    for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2", "libnvrtc.so"})
      places.push_back(folder + name);
  }
  return places;
}

/// They are never unloaded: other threads may be compiling while the process exits.
std::list<Nvrtc>& installed_nvrtcs() {
  static auto* const installed = [] {
    auto* found = new std::list<Nvrtc>();
    for (const std::string& place : places_of_nvrtc()) {
      SharedLibrary library(place);
      // Before 11.2 it has neither this nor cubins.
      if (library.find<void*>("nvrtcGetSupportedArchs") == nullptr) continue;
      const fs::path file = library.file_of("nvrtcVersion");
      if (std::ranges::none_of(*found, [&](const Nvrtc& known) { return known.file() == file; }))
        found->emplace_back(std::move(library));
    }
    return found;
  }();
  return *installed;
}

Nvrtc& nvrtc_of(int release) {
  for (Nvrtc& nvrtc : installed_nvrtcs()) {
    if (release == 0 || nvrtc.release().version == release) return nvrtc;
  }
  throw Error(ErrorCode::compile, "cannot compile CUDA: NVRTC (libnvrtc.so) was not found")
      .with_help(
          "install the CUDA Toolkit or set CUDA_HOME; the targets interp and cpu work without it");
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

bool nvrtc_available() { return !installed_nvrtcs().empty(); }

std::vector<NvrtcRelease> nvrtc_releases() {
  std::vector<NvrtcRelease> releases;
  for (const Nvrtc& nvrtc : installed_nvrtcs()) releases.push_back(nvrtc.release());
  return releases;
}

NvrtcOutput compile_cuda(std::string_view source, const NvrtcOptions& options) {
  Nvrtc& nvrtc = nvrtc_of(options.release);
  const std::vector<std::string> flags = nvrtc.flags_for(options);
  const std::optional<std::string> stamps =
      options.cache && options.flags.empty() ? header_stamps(source, flags) : std::nullopt;
  if (!stamps) return nvrtc.run(source, options);
  const std::string key =
      fmt::format("NVRTC {} {} {} {} {}\n{}", nvrtc.release().version, file_stamp(nvrtc.file()),
                  *stamps, absl::StrJoin(flags, " "), options.name, source);
  const KernelCache cache;
  if (std::optional<std::string> image = cache.find(key)) return {*std::move(image), ""};
  NvrtcOutput output = nvrtc.run(source, options);
  cache.store(key, output.image);
  return output;
}

}  // namespace loopwright
