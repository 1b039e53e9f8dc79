#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

// HTML in which a user's text can only be text.

namespace loopwright::page {

class Markup {
 public:
  Markup() = default;
  /// `pattern` with the arguments in its braces. Each that is a string is escaped.
  template <size_t N, class... Arguments>
  explicit Markup(const char (&pattern)[N], const Arguments&... arguments)
      : text_(fmt::format(fmt::runtime(pattern), part(arguments)...)) {}

  Markup& operator+=(const Markup& more) {
    text_ += more.text_;
    return *this;
  }
  const std::string& text() const { return text_; }

 private:
  static const std::string& part(const Markup& markup) { return markup.text_; }
  static std::string part(std::string_view plain);
  template <class Number>
  requires std::is_arithmetic_v<Number>
  static Number part(Number number) { return number; }

  std::string text_;
};

/// As "38,048".
std::string with_commas(double number);
/// As "512 B" or "16 KiB".
std::string short_bytes(double bytes);
/// The same name always has the same one.
std::string colour_of(std::string_view name);

}  // namespace loopwright::page
