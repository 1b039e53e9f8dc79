#include "ir/python/python_bindings.h"

#include <algorithm>
#include <optional>
#include <span>

#include "ir/python/python_lexer.h"

namespace loopwright::python {
namespace {

using Tokens = std::span<const Token>;

bool is_opener(const Token& token) { return token.is("(") || token.is("[") || token.is("{"); }
bool is_closer(const Token& token) { return token.is(")") || token.is("]") || token.is("}"); }
bool is_plain_name(const Token& token) {
  return token.kind == Token::Kind::name && !is_keyword(token.text);
}
bool is_any(const Token& token, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), token.text) != words.end();
}
bool is_assignment(const Token& token) {
  return token.kind == Token::Kind::symbol && token.text.ends_with('=') &&
         !is_any(token, {"==", "!=", "<=", ">=", ":="});
}

/// The position of the first wanted token outside brackets and the parameters of lambdas, or else
/// of the end of `tokens` or of the brackets that they start in.
template <class Wanted>
size_t find_outside(Tokens tokens, const Wanted& wanted) {
  int open = 0;
  int lambdas = 0;
  for (size_t at = 0; at < tokens.size(); ++at) {
    const Token& token = tokens[at];
    open += is_opener(token) ? 1 : is_closer(token) ? -1 : 0;
    if (open < 0 || (open == 0 && lambdas == 0 && wanted(token))) return at;
    if (open == 0 && token.is("lambda")) ++lambdas;
    if (open == 0 && lambdas > 0 && token.is(":")) --lambdas;
  }
  return tokens.size();
}

/// Removes and returns what is before the first of `words`, which is removed too.
Tokens take_until(Tokens& tokens, std::initializer_list<std::string_view> words) {
  const size_t end = find_outside(tokens, [&](const Token& token) { return is_any(token, words); });
  const Tokens taken = tokens.first(end);
  tokens = tokens.subspan(std::min(end + 1, tokens.size()));
  return taken;
}

class BindingFinder {
 public:
  std::vector<Binding> file(Tokens tokens) {
    while (tokens.size() > 1) {
      const auto end = std::ranges::find(tokens, Token::Kind::newline, &Token::kind);
      if (end == tokens.end()) break;
      if (end != tokens.begin()) line({tokens.begin(), end});
      tokens = {end + 1, tokens.end()};
    }
    std::ranges::stable_sort(found_, {},
                             [](const Binding& each) { return std::pair(each.line, each.column); });
    return std::move(found_);
  }

 private:
  void line(Tokens tokens) {
    if (function_ && tokens[0].indent.wide <= *function_) function_.reset();
    if (tokens[0].is("async") && tokens.size() > 1) tokens = tokens.subspan(1);
    expressions(tokens);
    if (is_any(tokens[0], {"def", "class", "for", "with", "except", "if", "elif", "else", "while",
                           "try", "finally"})) {
      header(take_until(tokens, {":"}));
    }
    while (!tokens.empty()) simple(take_until(tokens, {";"}));
  }

  /// What may bind a name from within any expression.
  void expressions(Tokens tokens) {
    for (size_t at = 0; at < tokens.size(); ++at) {
      const auto next_is = [&](size_t ahead, std::string_view text) {
        return at + ahead < tokens.size() && tokens[at + ahead].is(text);
      };
      const Token& token = tokens[at];
      if (next_is(1, ":=") || (next_is(1, ":") && next_is(2, "="))) bind(token);
      const bool takes_scope =
          is_any(token, {"vars", "locals"}) && next_is(1, "(") && next_is(2, ")") && !function_;
      const bool takes_file = is_any(token, {"exec", "globals"}) && next_is(1, "(");
      if (takes_scope || takes_file || is_any(token, {"__main__", "f_globals"}) ||
          (token.is("sys") && next_is(2, "modules"))) {
        found_.push_back({"", token.line, token.column, function_.has_value()});
      }
    }
  }

  void header(Tokens tokens) {
    const Token& first = tokens[0];
    tokens = tokens.subspan(1);
    if (is_any(first, {"def", "class"}) && !tokens.empty()) bind(tokens[0]);
    if (first.is("def") && !function_) function_ = first.indent.wide;
    if (first.is("for")) targets(take_until(tokens, {"in"}));
    for (size_t at = 0; at < tokens.size(); ++at) {
      Tokens rest = tokens.subspan(at + 1);
      if (tokens[at].is("as")) targets(take_until(rest, {","}));
    }
  }

  void simple(Tokens tokens) {
    if (tokens.empty()) return;
    if (tokens[0].is("global")) {
      for (const Token& token : tokens.subspan(1)) {
        if (!is_plain_name(token)) continue;
        found_.push_back({std::string(token.text), token.line, token.column, true});
      }
    } else if (is_any(tokens[0], {"import", "from"})) {
      take_until(tokens, {"import"});
      imports(tokens);
    } else if (tokens[0].is("del")) {
      targets(tokens.subspan(1));
    } else {
      for (size_t end = 0; (end = find_outside(tokens, is_assignment)) < tokens.size();) {
        Tokens annotated = tokens.first(end);
        targets(take_until(annotated, {":"}));
        tokens = tokens.subspan(end + 1);
      }
    }
  }

  void imports(Tokens tokens) {
    if (!tokens.empty() && tokens[0].is("(")) tokens = tokens.subspan(1, tokens.size() - 2);
    while (!tokens.empty()) {
      const Tokens item = take_until(tokens, {","});
      if (item.empty()) continue;
      if (item[0].is("*")) found_.push_back({"", item[0].line, item[0].column});
      bind(item.size() > 2 && item[item.size() - 2].is("as") ? item.back() : item[0]);
    }
  }

  /// The names of `a, (b, *c)`, but not those of `a.b` or `a[b]`.
  void targets(Tokens tokens) {
    for (size_t at = 0; at < tokens.size(); ++at) {
      const bool continues = at > 0 && (is_plain_name(tokens[at - 1]) || is_closer(tokens[at - 1]));
      if (continues && is_opener(tokens[at])) {
        at += 1 + find_outside(tokens.subspan(at + 1), [](const Token&) { return false; });
        continue;
      }
      const bool owns =
          at + 1 < tokens.size() && (tokens[at + 1].is(".") || is_opener(tokens[at + 1]));
      if (!owns && (at == 0 || !tokens[at - 1].is("."))) bind(tokens[at]);
    }
  }

  void bind(const Token& token) {
    if (function_ || !is_plain_name(token)) return;
    found_.push_back({std::string(token.text), token.line, token.column});
  }

  std::optional<int> function_;  ///< The indentation of the outermost `def` around the line.
  std::vector<Binding> found_;
};

}  // namespace

std::vector<Binding> find_bindings(std::string_view text) {
  return BindingFinder().file(tokenize(text));
}

}  // namespace loopwright::python
