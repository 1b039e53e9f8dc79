#include "runtime/cache/includes.h"

#include <absl/strings/str_replace.h>

#include <algorithm>

namespace loopwright {
namespace {

/// `text` from its first character that is neither a blank nor in a comment.
std::string_view skip_blanks(std::string_view text) {
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
    const size_t end = text.starts_with("/*") ? text.find("*/", 2) : std::string_view::npos;
    if (end == std::string_view::npos) return text;
    text.remove_prefix(end + 2);
  }
}

bool consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

/// Adds the header that `text` starts with, if it spells one out.
bool add_header(std::string_view text, Includes& found) {
  const bool angled = consume(text, "<");
  if (!angled && !consume(text, "\"")) return false;
  (angled ? found.angled : found.quoted)
      .emplace_back(text.substr(0, text.find_first_of(angled ? ">\n" : "\"\n")));
  return true;
}

}  // namespace

Includes find_includes(std::string_view text) {
  const std::string joined =
      absl::StrReplaceAll(std::string(text), {{"\\\n", ""}, {"\\\r\n", ""}, {"%:", "#"}});
  const auto after_each = [&](std::string_view word, const auto& visit) {
    for (size_t at = 0; (at = joined.find(word, at)) != std::string::npos;)
      visit(std::string_view(joined).substr(at += word.size()));
  };
  Includes found;
  after_each("#", [&](std::string_view rest) {
    rest = skip_blanks(rest);
    if (consume(rest, "embed")) found.untraceable = true;
    if (!consume(rest, "include_next") && !consume(rest, "include") && !consume(rest, "import"))
      return;
    if (!add_header(skip_blanks(rest), found)) found.computed = true;
  });
  after_each("__has_include", [&](std::string_view rest) {
    consume(rest, "_next");
    rest = skip_blanks(rest);
    if (consume(rest, "(") && !add_header(skip_blanks(rest), found)) found.untraceable = true;
  });
  for (const std::string_view word :
       {"__DATE__", "__TIME__", "__TIMESTAMP__", ".incbin", ".include"})
    found.untraceable = found.untraceable || joined.find(word) != std::string::npos;
  return found;
}

}  // namespace loopwright
