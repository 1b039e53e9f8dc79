#pragma once

#include <string_view>
#include <vector>

#include "ir/python/python_ast.h"
#include "ir/python/python_lexer.h"

namespace loopwright::python {

/// How tightly Python's operators bind, loosest first.
enum class Precedence : uint8_t {
  any,
  disjunction,
  conjunction,
  negation,
  comparison,
  bit_or,
  bit_xor,
  bit_and,
  shift,
  sum,
  product,
  sign,
  power,
  atom,
};
constexpr Precedence tighter(Precedence level) {
  return static_cast<Precedence>(static_cast<int>(level) + 1);
}
/// That of a binary operator, and `any` for what is none.
Precedence precedence_of(std::string_view symbol);

/// A cursor over tokens, and the grammar of expressions.
class ExprParser {
 public:
  explicit ExprParser(std::string_view text) : tokens_(tokenize(text)) {}

  const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }
  const Token& next();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  /// Throws an error that says what was `wanted` in place of the next token.
  [[noreturn]] void unexpected(std::string_view wanted) const;

  Node name();
  Node expression();
  /// Expressions between commas, which make a tuple. Each binds at least as tightly as `level`.
  Node expressions(Precedence level = Precedence::any);
  /// The parameters of a def or a lambda, up to and including `closer`.
  std::vector<Parameter> parameters(std::string_view closer);

  /// A node at the place of the next token.
  Node start(Node::Kind kind, std::string_view text = {}) const;
  static void add(Node& parent, Node&& child);
  /// Makes `node` the first child of a new node, which takes its place.
  static void wrap(Node& node, Node::Kind kind, std::string_view text = {});

 private:
  // These parse into `out`, which keeps the frames of the recursion small.
  void expression(Node& out);
  void lambda(Node& out);
  void operation(Node& out, Precedence level);
  void comparison(Node& out);
  void operand(Node& out);
  void atom(Node& out);
  void display(Node& out);
  void item(Node& out, std::string_view closer);
  void slice(Node& out);
  bool items(Node& parent, std::string_view closer);
  void number(Node& out);
  void strings(Node& out);
  void skip_to_closer();

  std::vector<Token> tokens_;
  size_t at_ = 0;
  int nesting_ = 0;
  int chains_ = 0;  ///< How many chained comparisons have been parsed.
};

}  // namespace loopwright::python
