#include "sim/ptx/lexer.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <utility>

namespace loopwright::sim {
namespace {

bool is_word_character(char c) {
  return absl::ascii_isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '$';
}

/// Whether the whole of `text` is a number; `base` is absent for a floating-point one.
template <class Number, class... Base>
bool parse(std::string_view text, Number& value, Base... base) {
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value, base...);
  return result.ec == std::errc() && result.ptr == end;
}

std::optional<Operand> parse_number(std::string_view text) {
  Operand number;
  const char prefix = text.size() > 2 && text[0] == '0'
                          ? absl::ascii_tolower(static_cast<unsigned char>(text[1]))
                          : '\0';
  bool valid = false;
  if (prefix == 'f' || prefix == 'd') {
    number.kind = prefix == 'f' ? Operand::Kind::float32 : Operand::Kind::float64;
    valid = text.size() == (prefix == 'f' ? 10 : 18) && parse(text.substr(2), number.bits, 16);
  } else if (prefix != 'x' && text.find_first_of(".eE") != std::string_view::npos) {
    double value = 0;
    valid = parse(text, value);
    number = {.kind = Operand::Kind::float64, .bits = std::bit_cast<uint64_t>(value)};
  } else {
    if (text.ends_with('U')) text.remove_suffix(1);
    valid = prefix == 'x' || prefix == 'b'
                ? parse(text.substr(2), number.bits, prefix == 'x' ? 16 : 2)
                : parse(text, number.bits, text[0] == '0' ? 8 : 10);
  }
  return valid ? std::optional(number) : std::nullopt;
}

}  // namespace

Lexer::Lexer(std::string_view text, std::shared_ptr<const std::string> file)
    : rest_(text), file_(std::move(file)) {
  if (rest_.starts_with("\xEF\xBB\xBF")) rest_.remove_prefix(3);
  // NVRTC counts the terminator in the size of its output, and so it gets saved.
  while (rest_.ends_with('\0')) rest_.remove_suffix(1);
  next();
}

void Lexer::skip_blanks() {
  while (!rest_.empty()) {
    size_t length = 1;
    if (rest_.starts_with("//")) {
      length = std::min(rest_.find('\n'), rest_.size());
    } else if (rest_.starts_with("/*")) {
      const size_t close = rest_.find("*/", 2);
      if (close == std::string_view::npos) fail("this comment is never closed");
      length = close + 2;
    } else if (!absl::ascii_isspace(static_cast<unsigned char>(rest_[0]))) {
      return;
    }
    token_.line += static_cast<int>(std::count(rest_.begin(), rest_.begin() + length, '\n'));
    rest_.remove_prefix(length);
  }
}

size_t Lexer::word_length() const {
  size_t length = 1;
  while (length < rest_.size()) {
    if (is_word_character(rest_[length])) {
      ++length;
    } else if (rest_[0] == '.' && rest_.substr(length, 2) == "::") {
      length += 2;
    } else {
      break;
    }
  }
  return length;
}

size_t Lexer::number_length() const {
  const bool is_decimal = rest_.substr(1, 1).find_first_of("xXfFdD") == std::string_view::npos;
  size_t length = 1;
  for (; length < rest_.size(); ++length) {
    const char c = rest_[length];
    const bool follows_exponent = is_decimal && (rest_[length - 1] | 0x20) == 'e';
    if (!is_word_character(c) && c != '.' && !(follows_exponent && (c == '+' || c == '-'))) break;
  }
  return length;
}

size_t Lexer::string_length() const {
  for (size_t at = 1; at < rest_.size() && rest_[at] != '\n'; ++at) {
    if (rest_[at] == '"') return at + 1;
    if (rest_[at] == '\\') ++at;
  }
  fail("this string is never closed");
}

Token Lexer::next() {
  const Token current = token_;
  skip_blanks();
  size_t length = 1;
  if (rest_.empty()) {
    token_.kind = Token::Kind::end;
    length = 0;
  } else if (absl::ascii_isdigit(static_cast<unsigned char>(rest_[0]))) {
    token_.kind = Token::Kind::number;
    length = number_length();
  } else if (is_word_character(rest_[0]) || rest_[0] == '%' || rest_[0] == '.') {
    token_.kind = rest_[0] == '.' ? Token::Kind::dotted : Token::Kind::word;
    length = word_length();
  } else if (rest_[0] == '"') {
    token_.kind = Token::Kind::string;
    length = string_length();
  } else {
    token_.kind = Token::Kind::symbol;
  }
  token_.text = rest_.substr(0, length);
  rest_.remove_prefix(length);
  return current;
}

bool Lexer::accept(std::string_view text) {
  if (!at(text)) return false;
  next();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) fail_expecting(fmt::format("'{}'", text));
}

std::string Lexer::word() {
  if (!at(Token::Kind::word)) fail_expecting("a name");
  return std::string(next().text);
}

std::string Lexer::string() {
  if (!at(Token::Kind::string)) fail_expecting("a string");
  const std::string_view quoted = next().text;
  const std::string raw(quoted.substr(1, quoted.size() - 2));
  std::string text;
  return absl::CUnescape(raw, &text) ? text : raw;
}

Operand Lexer::number() {
  const auto number = at(Token::Kind::number) ? parse_number(token_.text) : std::nullopt;
  if (!number) fail_expecting("a number");
  next();
  return *number;
}

uint64_t Lexer::integer(uint64_t limit) {
  const Operand value = number();
  if (value.kind != Operand::Kind::integer) fail("expected an integer");
  if (value.bits > limit) {
    fail(fmt::format("{} exceeds the limit of {}", value.bits, limit), ErrorCode::limit);
  }
  return value.bits;
}

void Lexer::fail(std::string message, ErrorCode code) const {
  throw Error(code, std::move(message)).at({file_, token_.line});
}

void Lexer::fail_expecting(std::string_view what) const {
  if (at(Token::Kind::end)) fail(fmt::format("expected {}, but the PTX ends", what));
  fail(fmt::format("expected {}, not '{}'", what,
                   absl::CHexEscape(std::string(token_.text.substr(0, 40)))));
}

}  // namespace loopwright::sim
