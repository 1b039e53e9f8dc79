#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "sim/ptx/ptx.h"

namespace loopwright::sim {

struct Token {
  enum class Kind : uint8_t { end, word, dotted, number, string, symbol };
  Kind kind = Kind::end;
  std::string_view text;
  int line = 1;
};

/// The tokens of PTX, with one of lookahead. Failures are syntax errors at the current line.
class Lexer {
 public:
  Lexer(std::string_view text, std::shared_ptr<const std::string> file);

  const Token& peek() const { return token_; }
  bool at(Token::Kind kind) const { return token_.kind == kind; }
  bool at(std::string_view text) const { return token_.text == text; }
  Token next();
  /// Consumes the next token if it is `text`.
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string word();
  /// The contents of a quoted string.
  std::string string();
  Operand number();
  /// An integer from 0 to `limit`.
  uint64_t integer(uint64_t limit);

  [[noreturn]] void fail(std::string message, ErrorCode code = ErrorCode::syntax) const;
  [[noreturn]] void fail_expecting(std::string_view what) const;

 private:
  void skip_blanks();
  size_t word_length() const;
  size_t number_length() const;
  size_t string_length() const;

  std::string_view rest_;
  std::shared_ptr<const std::string> file_;
  Token token_;
};

}  // namespace loopwright::sim
