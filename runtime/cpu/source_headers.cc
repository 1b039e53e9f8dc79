#include "runtime/cpu/source_headers.h"

#include <filesystem>
#include <set>

#include "runtime/cache/includes.h"
#include "runtime/cpu/c_compiler.h"
#include "runtime/error.h"
#include "runtime/os/file.h"

namespace loopwright {
namespace {

constexpr size_t kMaxHeaderBytes = size_t{1} << 28;

/// Empty for a file that cannot be read, since whoever compiles it will say why.
std::string text_if_readable(const std::string& path) {
  try {
    return read_file(path, kMaxHeaderBytes);
  } catch (const Error&) {
    return "";
  }
}

/// A header is looked for beside the file that names it, beside the source, and in the working
/// folder, where NVRTC looks.
std::vector<std::string> named_headers(const std::filesystem::path& source) {
  std::vector<std::string> files = {source};
  std::set<std::filesystem::path> seen;
  for (size_t at = 0; at < files.size(); ++at) {
    const std::filesystem::path file = files[at];
    const Includes includes = find_includes(text_if_readable(file));
    for (const std::string& name : includes.quoted) {
      for (const std::filesystem::path& header :
           {file.parent_path() / name, source.parent_path() / name, std::filesystem::path(name)}) {
        std::error_code error;
        if (!std::filesystem::is_regular_file(header, error)) continue;
        if (seen.insert(std::filesystem::canonical(header, error)).second) files.push_back(header);
        break;
      }
    }
  }
  files.erase(files.begin());
  return files;
}

}  // namespace

std::vector<std::string> source_headers(const std::string& path) {
  const CSource source = {text_if_readable(path), path};
  if (find_includes(source.text).none()) return {};
  std::vector<std::string> headers = named_headers(path);
  try {
    for (std::string& header : headers_read_by(source)) headers.push_back(std::move(header));
  } catch (const Error& error) {
    // Only the text tells of CUDA, and of any source where there is no compiler.
    if (error.code() != ErrorCode::compile) throw;
  }
  return headers;
}

}  // namespace loopwright
