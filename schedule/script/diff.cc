#include "schedule/script/diff.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <vector>

namespace loopwright {
namespace {

using Lines = std::span<const std::string_view>;

constexpr size_t kContext = 2;
/// Past this many pairs of lines, the changed part is shown as removed and added whole.
constexpr size_t kMaxPairs = 1 << 22;

struct Edit {
  char mark;
  std::string_view line;
};

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(text.size(), lines.back().size() + 1));
  }
  return lines;
}

void append(std::vector<Edit>& edits, char mark, Lines lines) {
  for (const std::string_view line : lines) edits.push_back({mark, line});
}

/// Keeps a longest common subsequence.
void append_changes(std::vector<Edit>& edits, Lines a, Lines b) {
  size_t i = 0;
  size_t j = 0;
  if (a.size() * b.size() <= kMaxPairs) {
    std::vector<std::vector<int>> common(a.size() + 1, std::vector<int>(b.size() + 1));
    for (size_t x = a.size(); x-- > 0;) {
      for (size_t y = b.size(); y-- > 0;) {
        common[x][y] =
            a[x] == b[y] ? common[x + 1][y + 1] + 1 : std::max(common[x + 1][y], common[x][y + 1]);
      }
    }
    while (i < a.size() && j < b.size()) {
      if (a[i] == b[j]) {
        edits.push_back({' ', a[i++]});
        ++j;
      } else if (common[i + 1][j] >= common[i][j + 1]) {
        edits.push_back({'-', a[i++]});
      } else {
        edits.push_back({'+', b[j++]});
      }
    }
  }
  append(edits, '-', a.subspan(i));
  append(edits, '+', b.subspan(j));
}

std::vector<Edit> edits_between(Lines a, Lines b) {
  const size_t head = std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
  const Lines rest_a = a.subspan(head);
  const Lines rest_b = b.subspan(head);
  const size_t tail =
      std::mismatch(rest_a.rbegin(), rest_a.rend(), rest_b.rbegin(), rest_b.rend()).first -
      rest_a.rbegin();
  std::vector<Edit> edits;
  append(edits, ' ', a.first(head));
  append_changes(edits, rest_a.first(rest_a.size() - tail), rest_b.first(rest_b.size() - tail));
  append(edits, ' ', a.last(tail));
  return edits;
}

bool near_change(std::span<const Edit> edits, size_t at) {
  const size_t first = at - std::min(at, kContext);
  const auto near = edits.subspan(first, std::min(edits.size(), at + kContext + 1) - first);
  return std::any_of(near.begin(), near.end(), [](const Edit& edit) { return edit.mark != ' '; });
}

}  // namespace

std::string diff_lines(std::string_view before, std::string_view after, bool colour) {
  const std::vector<Edit> edits = edits_between(split_lines(before), split_lines(after));
  std::string text;
  bool skipped = false;
  for (size_t at = 0; at < edits.size(); ++at) {
    if (!near_change(edits, at)) {
      skipped = !text.empty();
      continue;
    }
    if (skipped) text += "  ...\n";
    skipped = false;
    const auto& [mark, line] = edits[at];
    if (colour && mark != ' ') {
      text += fmt::format("\x1b[{}m{} {}\x1b[0m\n", mark == '-' ? 31 : 32, mark, line);
    } else {
      text += fmt::format("{} {}\n", mark, line);
    }
  }
  return text;
}

}  // namespace loopwright
