// Random bytes seldom get past a parser, so most mutations here move whole words, lines or
// brackets.

#include <absl/strings/ascii.h>

#include <algorithm>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace {

using Pieces = std::vector<std::string_view>;

constexpr std::string_view kNumbers[] = {"0",
                                         "1",
                                         "2",
                                         "3",
                                         "-1",
                                         "33",
                                         "1025",
                                         "65536",
                                         "2147483647",
                                         "2147483648",
                                         "4294967296",
                                         "4611686018427387904",
                                         "9223372036854775807",
                                         "-9223372036854775808",
                                         "18446744073709551615",
                                         "0.5",
                                         "1e308"};

bool in_word(char c) { return absl::ascii_isalnum(c) || c == '_'; }

Pieces words(std::string_view text, bool numbers) {
  Pieces found;
  for (const auto* at = text.begin(); (at = std::find_if(at, text.end(), in_word)) != text.end();) {
    const auto* const end = std::find_if_not(at, text.end(), in_word);
    if (absl::ascii_isdigit(*at) == numbers) found.emplace_back(at, end);
    at = end;
  }
  return found;
}

Pieces lines(std::string_view text) {
  Pieces found;
  for (size_t end = 0; (end = text.find('\n')) != std::string_view::npos;
       text.remove_prefix(end + 1)) {
    found.push_back(text.substr(0, end + 1));
  }
  return found;
}

/// Each pair of brackets, with the dotted name before it.
Pieces groups(std::string_view text) {
  Pieces found;
  std::vector<size_t> open;
  size_t name = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '(' || c == '[' || c == '{') open.push_back(name);
    if ((c == ')' || c == ']' || c == '}') && !open.empty()) {
      found.push_back(text.substr(open.back(), at + 1 - open.back()));
      open.pop_back();
    }
    if (!in_word(c) && c != '.') name = at + 1;
  }
  return found;
}

/// `text` with one piece replaced by another, or empty if it has no such piece.
std::string mutated(std::string_view text, std::minstd_rand& random) {
  enum Kind { name, number, group, line, added_line, dropped_line, kind_count };
  const auto kind = static_cast<Kind>(random() % kind_count);
  const Pieces pieces = kind >= line    ? lines(text)
                        : kind == group ? groups(text)
                                        : words(text, kind == number);
  if (pieces.empty()) return {};
  const std::string_view old = pieces[random() % pieces.size()];
  std::string_view other = pieces[random() % pieces.size()];
  if (kind == number) other = kNumbers[random() % std::size(kNumbers)];
  if (kind == dropped_line) other = {};
  return std::string(text).replace(old.data() - text.data(), kind == added_line ? 0 : old.size(),
                                   other);
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  std::minstd_rand random(seed);
  const std::string text =
      random() % 3 == 0 ? "" : mutated({reinterpret_cast<const char*>(data), size}, random);
  if (text.empty() || text.size() > max_size) return LLVMFuzzerMutate(data, size, max_size);
  std::copy(text.begin(), text.end(), data);
  return text.size();
}
