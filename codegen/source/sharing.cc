#include "codegen/source/sharing.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>

#include <algorithm>
#include <utility>

#include "codegen/source/names.h"

namespace loopwright {
namespace {

/// A kernel's parameters take at most 4 KB. Further sites are written as numbers.
constexpr size_t kMaxSiteParameters = 128;

bool is_word_character(char c) { return absl::ascii_isalnum(c) || c == '_'; }

/// Visits the start and the end of each identifier that is no member's name and is not in a string.
template <class Visit>
void for_each_identifier(std::string_view code, Visit visit) {
  for (size_t at = 0; at < code.size();) {
    const size_t start = at++;
    if (code[start] == '"') {
      while (at < code.size() && code[at] != '"') at += code[at] == '\\' ? 2 : 1;
      ++at;
    } else if (is_word_character(code[start])) {
      while (at < code.size() && is_word_character(code[at])) ++at;
      const std::string_view before = code.substr(0, start);
      if (!absl::ascii_isdigit(code[start]) && !before.ends_with('.') && !before.ends_with("->"))
        visit(start, at);
    }
  }
}

}  // namespace

std::string code_without_names(const std::vector<std::string>& parameters, std::string_view body) {
  std::string whole;
  for (const std::string& parameter : parameters) whole += parameter + ";";
  const std::string_view code = whole.append("\n").append(body);

  std::string result;
  result.reserve(code.size());
  absl::flat_hash_map<std::string_view, size_t, std::hash<std::string_view>> declared;
  size_t count = 0;
  size_t copied = 0;
  std::string_view previous;
  size_t previous_end = 0;
  for_each_identifier(code, [&](size_t start, size_t end) {
    const std::string_view name = code.substr(start, end - start);
    const std::string_view gap = code.substr(previous_end, start - previous_end);
    const std::string_view rest = code.substr(end);
    // As in `float* a;`, `float a[4]` and `const int a = 0`.
    const bool follows_type = (gap == " " || gap == "* " || gap == "** ") && previous != "return" &&
                              previous != "else" && !declared.contains(previous);
    if (follows_type && !is_keyword(name) &&
        (rest.starts_with(';') || rest.starts_with('[') || rest.starts_with(" = "))) {
      declared[name] = count++;
    }
    previous = name;
    previous_end = end;
    const auto number = declared.find(name);
    if (number == declared.end()) return;
    result.append(code, copied, start - copied).append("$").append(std::to_string(number->second));
    copied = end;
  });
  return result.append(code, copied);
}

std::unordered_map<std::string_view, size_t> identifiers_of(std::string_view code) {
  std::unordered_map<std::string_view, size_t> found;
  for_each_identifier(code, [&](size_t start, size_t end) {
    found.try_emplace(code.substr(start, end - start), found.size());
  });
  return found;
}

SiteNames::SiteNames(const Stmt& root) {
  for (const CheckSite& site : check_sites(root)) numbers_.emplace(key_of(site), numbers_.size());
}

std::string SiteNames::name_of(const CheckSite& site) {
  const size_t number = numbers_.at(key_of(site));
  const size_t at = std::find(taken_.begin(), taken_.end(), number) - taken_.begin();
  if (!is_open_ || at == kMaxSiteParameters) return std::to_string(number);
  if (at == taken_.size()) taken_.push_back(number);
  return parameter(at);
}

std::vector<size_t> SiteNames::close() {
  is_open_ = false;
  return std::exchange(taken_, {});
}

}  // namespace loopwright
