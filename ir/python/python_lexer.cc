#include "ir/python/python_lexer.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "runtime/error.h"

namespace loopwright::python {
namespace {

constexpr size_t kMaxTokens = size_t{1} << 22;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kNoBreakSpace = "\xC2\xA0";  // Web pages indent with it.
constexpr std::string_view kOpeners = "([{";
constexpr std::string_view kClosers = ")]}";

/// The bytes of the first character, or 0 if they are not UTF-8: cut short, longer than they need
/// be, a surrogate, or past U+10FFFF.
size_t character_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return 1;
  const size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < length) return 0;
  uint32_t code = lead & (0x7F >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    code = code << 6 | (next & 0x3F);
  }
  constexpr uint32_t kLeast[] = {0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code < kLeast[length - 2] || code > 0x10FFFF || surrogate ? 0 : length;
}

class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) {}

  std::vector<Token> run() {
    if (text_.starts_with("\xFF\xFE") || text_.starts_with("\xFE\xFF")) {
      fail_at(here(), "the file is in UTF-16; save it as UTF-8");
    }
    if (text_.starts_with(kByteOrderMark)) line_start_ = at_ = kByteOrderMark.size();
    tokens_.reserve(std::min(text_.size() / 3, kMaxTokens) + 2);
    while (at_ < text_.size()) step();
    if (!open_.empty())
      fail_at(open_.back(), fmt::format("'{}' is never closed", open_.back().text));
    end_line();
    tokens_.push_back(here(Token::Kind::end));
    return std::move(tokens_);
  }

 private:
  char peek(size_t ahead = 0) const {
    return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0';
  }
  std::string_view rest() const { return text_.substr(at_); }
  bool at_line_end() const { return peek() == '\n' || peek() == '\r'; }
  Token here(Token::Kind kind = Token::Kind::symbol) const {
    return {kind, line_, static_cast<int>(at_ - line_start_) + 1, indent_, {}};
  }

  void step() {
    const char c = peek();
    if (c == ' ' || c == '\t' || c == '\f' || rest().starts_with(kNoBreakSpace)) {
      at_ += c == kNoBreakSpace[0] ? 2 : 1;
      if (in_line_) return;
      indent_.wide += c == '\t' ? 8 - indent_.wide % 8 : 1;
      ++indent_.narrow;
    } else if (at_line_end()) {
      if (open_.empty()) end_line();
      skip_line_end();
    } else if (c == '#') {
      at_ = std::min(text_.find_first_of("\r\n", at_), text_.size());
    } else if (c == '\\') {
      continue_line();
    } else {
      add_token();
    }
  }

  void skip_line_end() {
    at_ += rest().starts_with("\r\n") ? 2 : 1;
    ++line_;
    line_start_ = at_;
  }

  void end_line() {
    if (in_line_) tokens_.push_back(here(Token::Kind::newline));
    in_line_ = false;
    indent_ = {};
  }

  void continue_line() {
    const Token slash = here();
    at_ = std::min(text_.find_first_not_of(" \t", at_ + 1), text_.size());
    if (!at_line_end()) fail_at(slash, "a backslash must end its line");
    skip_line_end();
  }

  void add_token() {
    Token token = here();
    const size_t start = at_;
    token.kind = scan(token);
    token.text = text_.substr(start, at_ - start);
    if (token.kind == Token::Kind::symbol) match_bracket(token);
    if (tokens_.size() >= kMaxTokens) {
      throw Error(ErrorCode::limit, fmt::format("the text has more than {} tokens", kMaxTokens));
    }
    tokens_.push_back(token);
    in_line_ = true;
  }

  Token::Kind scan(const Token& start) {
    if (absl::ascii_isdigit(peek()) || (peek() == '.' && absl::ascii_isdigit(peek(1)))) {
      scan_number();
      return Token::Kind::number;
    }
    const size_t first = at_;
    while (const size_t length = name_character(rest())) at_ += length;
    const std::string_view word = text_.substr(first, at_ - first);
    if ((peek() == '"' || peek() == '\'') && word.size() <= 2 &&
        word.find_first_not_of("rRbBuUfF") == std::string_view::npos) {
      scan_string(start);
      return Token::Kind::string;
    }
    if (!word.empty()) return Token::Kind::name;
    scan_symbol(start);
    return Token::Kind::symbol;
  }

  void scan_number() {
    const bool hex = absl::ascii_tolower(peek(1)) == 'x';
    while (absl::ascii_isalnum(peek()) || peek() == '.' || peek() == '_') {
      const bool exponent = !hex && absl::ascii_tolower(peek()) == 'e';
      at_ += exponent && (peek(1) == '-' || peek(1) == '+') ? 2 : 1;
    }
  }

  void scan_string(const Token& start) {
    const bool triple = peek(1) == peek() && peek(2) == peek();
    const std::string_view quotes = text_.substr(at_, triple ? 3 : 1);
    at_ += quotes.size();
    while (!rest().starts_with(quotes)) {
      const bool escaped = peek() == '\\';
      if (escaped) ++at_;
      if (at_ >= text_.size() || (at_line_end() && !triple && !escaped)) {
        fail_at(start, "the string is never closed");
      }
      if (at_line_end()) {
        skip_line_end();
      } else {
        ++at_;
      }
    }
    at_ += quotes.size();
  }

  void scan_symbol(const Token& start) {
    const char c = peek();
    if (rest().starts_with("\xE2\x80")) fail_at(start, "a typographic quote or dash; use \" or -");
    if (character_length(rest()) == 0) fail_at(start, "the text is in another encoding than UTF-8");
    if (std::string_view("()[]{},:.;@=+-*/%&|^~<>!").find(c) == std::string_view::npos) {
      fail_at(start, absl::ascii_isgraph(c)
                         ? fmt::format("unexpected character '{}'", c)
                         : fmt::format("unexpected byte 0x{:02x}", static_cast<uint8_t>(c)));
    }
    const auto among = [c](std::string_view set) { return set.find(c) != std::string_view::npos; };
    if (rest().starts_with("...")) {
      at_ += 3;
    } else if (rest().starts_with("->")) {
      at_ += 2;
    } else {
      at_ += peek(1) == c && among("*/<>") ? 2 : 1;
      if (peek() == '=' && among("=+-*/%&|^<>!@")) ++at_;
    }
  }

  void match_bracket(const Token& token) {
    if (kOpeners.find(token.text[0]) != std::string_view::npos) open_.push_back(token);
    const size_t closer = kClosers.find(token.text[0]);
    if (closer == std::string_view::npos) return;
    if (open_.empty()) fail_at(token, fmt::format("'{}' closes nothing", token.text));
    if (open_.back().text[0] != kOpeners[closer]) {
      fail_at(token, fmt::format("'{}' does not match the '{}' of line {}", token.text,
                                 open_.back().text, open_.back().line));
    }
    open_.pop_back();
  }

  std::string_view text_;
  size_t at_ = 0;
  size_t line_start_ = 0;
  int line_ = 1;
  Indent indent_;
  bool in_line_ = false;  ///< The current logical line has a token.
  std::vector<Token> open_;
  std::vector<Token> tokens_;
};

void append_utf8(std::string& out, uint32_t code) {
  const int tail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr uint32_t kLead[] = {0, 0xC0, 0xE0, 0xF0};
  out += static_cast<char>(kLead[tail] | code >> (6 * tail));
  for (int at = tail - 1; at >= 0; --at) out += static_cast<char>(0x80 | (code >> (6 * at) & 0x3F));
}

/// Decodes the escape that follows a backslash, and returns its length.
size_t append_escape(std::string& out, std::string_view escape, const Token& token) {
  constexpr std::string_view kLetters = "abfnrtv0\\'\"";
  constexpr char kValues[] = "\a\b\f\n\r\t\v\0\\'\"";
  const char c = escape[0];
  if (c == '\n' || c == '\r') return escape.starts_with("\r\n") ? 2 : 1;
  if (const size_t found = kLetters.find(c); found != std::string_view::npos) {
    out += kValues[found];
    return 1;
  }
  const size_t digits = c == 'x' ? 2 : c == 'u' ? 4 : c == 'U' ? 8 : 0;
  if (digits == 0) {
    out += '\\';
    return 0;
  }
  const std::string_view hex = escape.substr(1, digits);
  uint32_t code = 0;
  const char* end = std::from_chars(hex.data(), hex.data() + hex.size(), code, 16).ptr;
  if (static_cast<size_t>(end - hex.data()) != digits || code > 0x10FFFF) {
    fail_at(token, "the string has a malformed escape");
  }
  append_utf8(out, code);
  return digits + 1;
}

}  // namespace

std::vector<Token> tokenize(std::string_view text) { return Lexer(text).run(); }

std::string decode_string(const Token& token) {
  const size_t prefix = token.text.find_first_of("\"'");
  const bool raw = token.text.substr(0, prefix).find_first_of("rR") != std::string_view::npos;
  std::string_view body = token.text.substr(prefix);
  const size_t quotes = body.size() >= 6 && body[1] == body[0] ? 3 : 1;
  body = body.substr(quotes, body.size() - 2 * quotes);
  std::string value;
  for (size_t at = 0; at < body.size(); ++at) {
    if (body[at] == '\\' && !raw) {
      at += append_escape(value, body.substr(at + 1), token);
    } else if (!body.substr(at).starts_with("\r\n")) {
      value += body[at];
    }
  }
  return value;
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const size_t length = character_length(text);
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

bool is_keyword(std::string_view word) {
  static constexpr std::string_view kKeywords[] = {
      "False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
      "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
      "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
      "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"};
  return word.size() > 1 && std::binary_search(std::begin(kKeywords), std::end(kKeywords), word);
}

size_t name_character(std::string_view text) {
  if (text.empty()) return 0;
  const size_t length = character_length(text);
  if (length == 1) return absl::ascii_isalnum(text[0]) || text[0] == '_' ? 1 : 0;
  const bool punctuation = text.starts_with(kNoBreakSpace) || text.starts_with(kByteOrderMark) ||
                           text.starts_with("\xE2\x80");
  return punctuation ? 0 : length;
}

void fail_at(const Token& token, std::string message) {
  throw Error(ErrorCode::syntax, std::move(message)).at({nullptr, token.line, token.column});
}

}  // namespace loopwright::python
