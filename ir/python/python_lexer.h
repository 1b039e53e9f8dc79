#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace loopwright::python {

/// A line's indentation, measured twice. Where the two disagree on which of two lines is deeper,
/// the nesting would depend on the reader's editor.
struct Indent {
  int wide = 0;    ///< With tab stops every 8 columns.
  int narrow = 0;  ///< With a tab as one column.
};

struct Token {
  enum class Kind : uint8_t { name, number, string, symbol, newline, end };

  Kind kind;
  int line;
  int column;
  Indent indent;  ///< Of the logical line that holds the token.
  std::string_view text;

  /// Whether it is that symbol or word.
  bool is(std::string_view wanted) const { return text == wanted; }
};

/// The tokens of `text`, which they point into. Each logical line ends in a newline token, and the
/// last token is the end. Brackets are balanced. Errors have a line and no file.
std::vector<Token> tokenize(std::string_view text);

/// The value of a string token.
std::string decode_string(const Token& token);

bool is_utf8(std::string_view text);
bool is_keyword(std::string_view word);
/// The length of the identifier character that starts `text`, or 0 if there is none.
size_t name_character(std::string_view text);

[[noreturn]] void fail_at(const Token& token, std::string message);

}  // namespace loopwright::python
