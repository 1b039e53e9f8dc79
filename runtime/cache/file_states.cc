#include "runtime/cache/file_states.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <set>

#include "runtime/cache/includes.h"
#include "runtime/cache/kernel_cache.h"
#include "runtime/error.h"
#include "runtime/os/file.h"

namespace loopwright {
namespace {

using Clock = std::chrono::system_clock;

/// The coarsest clock of a file system. A file that is younger may change and keep its stamp.
constexpr std::chrono::seconds kTick(2);

/// How a record tells that a file is the same. It is a list of a Test, a path and a state.
enum class Test : char { exists = 'e', stamp = 's', content = 'c' };

std::string state_of(Test test, const std::string& path) {
  if (test == Test::stamp) return file_stamp(path);
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return "";
  if (test == Test::exists || !S_ISREG(status.st_mode))
    return S_ISDIR(status.st_mode) ? "folder" : "file";
  try {
    return fmt::format("{:016x}", checksum(read_file(path)));
  } catch (const Error&) {
    return "unreadable";
  }
}

std::optional<Clock::time_point> changed_at(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return Clock::from_time_t(status.st_ctim.tv_sec) +
         std::chrono::duration_cast<Clock::duration>(
             std::chrono::nanoseconds(status.st_ctim.tv_nsec));
}

/// Watches whether `folder` has `name`. One missing folder stands for all that would be in it.
void watch(std::filesystem::path folder, const std::filesystem::path& name,
           std::map<std::string, Test>& tests) {
  std::error_code error;
  for (const std::filesystem::path& part : name) {
    if (!std::filesystem::is_directory(folder, error)) break;
    folder /= part;
  }
  tests.emplace(folder.string(), Test::exists);
}

}  // namespace

std::string file_stamp(const std::string& path) {
  struct stat s {};
  if (::stat(path.c_str(), &s) != 0) return "";
  return fmt::format("{} {} {}.{} {}.{}", s.st_ino, s.st_size, s.st_mtim.tv_sec, s.st_mtim.tv_nsec,
                     s.st_ctim.tv_sec, s.st_ctim.tv_nsec);
}

std::optional<std::string> record_headers(std::string_view source,
                                          std::span<const std::string> headers,
                                          std::span<const std::string> folders,
                                          Clock::time_point began) {
  std::map<std::string, Test> tests;
  std::set<std::string> names;
  std::set<std::string> searched(folders.begin(), folders.end());
  bool computed = false;
  const auto add_includes = [&](std::string_view text, const std::string& folder) {
    const Includes includes = find_includes(text);
    names.insert(includes.angled.begin(), includes.angled.end());
    names.insert(includes.quoted.begin(), includes.quoted.end());
    computed = computed || includes.computed;
    if (!folder.empty() && (includes.computed || !includes.quoted.empty())) searched.insert(folder);
    return !includes.untraceable;
  };
  if (!add_includes(source, "")) return std::nullopt;
  for (const std::string& header : headers) {
    const std::optional<Clock::time_point> changed = changed_at(header);
    if (!changed) return std::nullopt;
    tests[header] = *changed + kTick > began ? Test::content : Test::stamp;
    const std::string folder = std::filesystem::path(header).parent_path();
    if (!add_includes(read_file(header), folder.empty() ? "." : folder)) return std::nullopt;
  }
  // A macro may have named a header by any end of its path.
  for (const std::string& header : computed ? headers : std::span<const std::string>()) {
    names.insert(header);
    for (size_t at = 0; (at = header.find('/', at)) != std::string::npos;)
      names.insert(header.substr(++at));
  }
  for (const std::string& folder : searched) {
    for (const std::string& name : names) watch(folder, name, tests);
  }
  std::string record;
  for (const auto& [path, test] : tests) {
    record += static_cast<char>(test) + path + '\0' + state_of(test, path) + '\0';
    if (const auto changed = changed_at(path); changed && *changed > began) return std::nullopt;
  }
  return record + '\0';
}

std::optional<std::string_view> after_valid_record(std::string_view entry) {
  const auto take_field = [&] {
    const std::string_view field = entry.substr(0, entry.find('\0'));
    entry.remove_prefix(std::min(field.size() + 1, entry.size()));
    return field;
  };
  for (std::string_view field; !(field = take_field()).empty();) {
    if (state_of(static_cast<Test>(field[0]), std::string(field.substr(1))) != take_field())
      return std::nullopt;
  }
  return entry;
}

}  // namespace loopwright
