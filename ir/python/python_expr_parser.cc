#include "ir/python/python_expr_parser.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include <charconv>

#include "ir/expr.h"

namespace loopwright::python {
namespace {

using Kind = Node::Kind;

// One level of the IR prints as at most this many levels of syntax.
constexpr int kMaxDepth = 3 * kMaxExprDepth + 16;

void check_depth(const Node& node, int depth) {
  if (depth <= kMaxDepth) return;
  throw error_at(node, fmt::format("an expression is nested more than {} deep", kMaxExprDepth),
                 ErrorCode::limit);
}

/// Counts the parser's own recursion, which parentheses deepen without making nodes.
class Nested {
 public:
  Nested(int& count, const Node& at) : count_(count) { check_depth(at, ++count_); }
  ~Nested() { --count_; }
  Nested(const Nested&) = delete;
  Nested& operator=(const Nested&) = delete;

 private:
  int& count_;
};

void place(Node& node, Kind kind, const Token& token, std::string_view text = {}) {
  node.kind = kind;
  node.line = token.line;
  node.column = token.column;
  node.text = text;
}

/// Makes room for a child that is parsed in place; grew() must follow.
Node& slot(Node& parent) { return parent.children.emplace_back(); }

void grew(Node& parent) {
  parent.depth = std::max(parent.depth, parent.children.back().depth + 1);
  check_depth(parent, parent.depth);
}

void make_unsupported(Node& node, std::string_view what) {
  node.kind = Kind::unsupported;
  node.text = what;
  node.children.clear();
}

[[gnu::noinline]] void unwrap(Node& node) {
  Node only = std::move(node.children.front());
  node = std::move(only);
}

[[gnu::noinline]] void add_copy(Node& parent, const Node& child) {
  ExprParser::add(parent, Node(child));
}

bool ends_list(const Token& token) {
  return token.kind >= Token::Kind::newline || token.is("=") || token.is(":") || token.is("in") ||
         token.is(";");
}

}  // namespace

Precedence precedence_of(std::string_view symbol) {
  using enum Precedence;
  static constexpr std::pair<std::string_view, Precedence> kLevels[] = {
      {"+", sum},          {"*", product},     {"-", sum},          {"//", product},
      {"%", product},      {"/", product},     {"<", comparison},   {"<=", comparison},
      {"==", comparison},  {"!=", comparison}, {">", comparison},   {">=", comparison},
      {"in", comparison},  {"is", comparison}, {"not", comparison}, {"and", conjunction},
      {"or", disjunction}, {"|", bit_or},      {"^", bit_xor},      {"&", bit_and},
      {"<<", shift},       {">>", shift},      {"@", product},      {"**", power}};
  if (symbol.empty() || symbol[0] == ',' || symbol[0] == ')' || symbol[0] == ']') return any;
  for (const auto& [text, level] : kLevels) {
    if (text == symbol) return level;
  }
  return any;
}

const Token& ExprParser::next() {
  const Token& token = peek();
  if (token.kind != Token::Kind::end) ++at_;
  return token;
}

bool ExprParser::accept(std::string_view text) {
  if (!tokens_[at_].is(text)) return false;
  ++at_;
  return true;
}

void ExprParser::expect(std::string_view text) {
  if (!accept(text)) unexpected(fmt::format("'{}'", text));
}

void ExprParser::unexpected(std::string_view wanted) const {
  const Token& token = peek();
  fail_at(token, token.text.empty()
                     ? fmt::format("expected {} before the end of the line", wanted)
                     : fmt::format("expected {}, not '{}'", wanted, token.text.substr(0, 40)));
}

Node ExprParser::start(Kind kind, std::string_view text) const {
  Node node;
  place(node, kind, peek(), text);
  return node;
}

void ExprParser::add(Node& parent, Node&& child) {
  parent.children.push_back(std::move(child));
  grew(parent);
}

[[gnu::noinline]] void ExprParser::wrap(Node& node, Kind kind, std::string_view text) {
  Node parent{.kind = kind, .line = node.line, .column = node.column, .text = std::string(text)};
  parent.children.reserve(kind == Kind::attribute ? 1 : 2);
  add(parent, std::move(node));
  node = std::move(parent);
}

Node ExprParser::name() {
  if (peek().kind != Token::Kind::name || is_keyword(peek().text)) unexpected("a name");
  Node node = start(Kind::name, peek().text);
  next();
  return node;
}

Node ExprParser::expression() {
  Node node;
  expression(node);
  return node;
}

Node ExprParser::expressions(Precedence level) {
  Node tuple = start(Kind::tuple);
  bool comma = false;
  do {
    if (comma && ends_list(peek())) break;
    const bool starred = accept("*");
    Node& element = slot(tuple);
    level == Precedence::any ? expression(element) : operation(element, level);
    if (starred) wrap(element, Kind::starred);
    grew(tuple);
    comma = comma || peek().is(",");
  } while (accept(","));
  if (!comma) unwrap(tuple);
  return tuple;
}

std::vector<Parameter> ExprParser::parameters(std::string_view closer) {
  std::vector<Parameter> list;
  while (!accept(closer)) {
    const std::string_view star = peek().text;
    const bool starred = accept("*") || accept("**") || accept("/");
    if (!starred || peek().kind == Token::Kind::name) {
      Parameter& parameter = list.emplace_back(Parameter{.name = name()});
      if (starred) wrap(parameter.name, Kind::starred, star);
      if (closer != ":" && accept(":")) expression(parameter.annotation);
      if (accept("=")) expression();
    }
    if (!peek().is(closer)) expect(",");
  }
  return list;
}

void ExprParser::expression(Node& out) {
  place(out, Kind::omitted, peek());
  const Nested nested(nesting_, out);
  if (peek().is("lambda")) return lambda(out);
  operation(out, Precedence::disjunction);
  if (!accept("if")) return;
  wrap(out, Kind::conditional);
  operation(slot(out), Precedence::disjunction);
  grew(out);
  std::swap(out.children[0], out.children[1]);
  expect("else");
  expression(slot(out));
  grew(out);
}

[[gnu::noinline]] void ExprParser::lambda(Node& out) {
  place(out, Kind::lambda, next());
  const Nested nested(nesting_, out);
  for (Parameter& parameter : parameters(":")) add(out, std::move(parameter.name));
  expression(slot(out));
  grew(out);
}

void ExprParser::operation(Node& out, Precedence level) {
  const Token& first = peek();
  place(out, Kind::omitted, first);
  const Nested nested(nesting_, out);
  const bool negation = level <= Precedence::negation && first.is("not");
  if (negation || first.is("-") || first.is("+") || first.is("~")) {
    place(out, Kind::unary, next(), first.text);
    operation(slot(out), negation ? Precedence::negation : Precedence::sign);
    grew(out);
  } else {
    operand(out);
  }
  for (Precedence found; (found = precedence_of(peek().text)) >= level;) {
    if (found == Precedence::comparison) {
      comparison(out);
      continue;
    }
    wrap(out, Kind::binary, next().text);
    operation(slot(out), found == Precedence::power ? Precedence::sign : tighter(found));
    grew(out);
  }
}

void ExprParser::comparison(Node& out) {
  for (bool first = true; precedence_of(peek().text) == Precedence::comparison; first = false) {
    std::string_view symbol = next().text;
    if (symbol == "is" && accept("not")) symbol = "is not";
    if (symbol == "not") {
      expect("in");
      symbol = "not in";
    }
    wrap(out, Kind::binary, first ? symbol : "and");
    if (!first) {
      const Node& before = out.children[0];
      add_copy(out, before.text == "and" ? before.children[1].children[1] : before.children[1]);
      wrap(out.children[1], Kind::binary, symbol);
      ++chains_;
    }
    Node& link = first ? out : out.children[1];
    const int chains = chains_;
    operation(slot(link), tighter(Precedence::comparison));
    grew(link);
    grew(out);
    // The middle of a chain is copied, so chains within it would double the tree at each level.
    if (chains_ != chains && precedence_of(peek().text) == Precedence::comparison) {
      fail_at(peek(), "a chained comparison is inside another; use 'and'");
    }
  }
}

void ExprParser::operand(Node& out) {
  atom(out);
  while (true) {
    if (accept(".")) {
      if (peek().kind != Token::Kind::name) unexpected("a name");
      wrap(out, Kind::attribute, next().text);
    } else if (accept("(")) {
      wrap(out, Kind::call);
      items(out, ")");
    } else if (accept("[")) {
      wrap(out, Kind::subscript);
      Node& indices = slot(out);
      place(indices, Kind::tuple, peek());
      if (!items(indices, "]") && indices.children.size() == 1) unwrap(indices);
      grew(out);
    } else {
      return;
    }
  }
}

void ExprParser::atom(Node& out) {
  const Token& token = peek();
  if (token.kind == Token::Kind::number) return number(out);
  if (token.kind == Token::Kind::string) return strings(out);
  if (token.is("(") || token.is("[") || token.is("{")) return display(out);
  if (token.kind == Token::Kind::name && !is_keyword(token.text)) {
    place(out, Kind::name, token, token.text);
  } else if (token.is("True") || token.is("False")) {
    place(out, Kind::flag, token);
    out.integer = token.is("True") ? 1 : 0;
  } else if (token.is("None")) {
    place(out, Kind::none, token);
  } else if (token.is("...")) {
    place(out, Kind::unsupported, token, "an ellipsis");
  } else {
    unexpected("an expression");
  }
  next();
}

void ExprParser::display(Node& out) {
  const Token& opener = next();
  const bool round = opener.is("(");
  place(out, round ? Kind::tuple : opener.is("[") ? Kind::list : Kind::dict, opener);
  const bool comma = items(out, round ? ")" : opener.is("[") ? "]" : "}");
  if (out.is(Kind::tuple) && !comma && out.children.size() == 1) unwrap(out);
}

/// Adds the items up to `closer` to `parent`, and returns whether there was a comma.
bool ExprParser::items(Node& parent, std::string_view closer) {
  bool comma = false;
  bool set = false;
  while (!accept(closer)) {
    item(slot(parent), closer);
    grew(parent);
    if (closer == "}" && accept(":")) {
      expression(slot(parent));
      grew(parent);
    } else if (closer == "}") {
      set = true;
    }
    if (peek().is("for")) {
      skip_to_closer();
      make_unsupported(parent, "a comprehension");
      return true;
    }
    if (peek().is(closer)) continue;
    if (!accept(",")) unexpected(closer == ")" ? "',' or ')'" : "',' or a closing bracket");
    comma = true;
  }
  if (set) make_unsupported(parent, "a set");
  return comma;
}

void ExprParser::item(Node& out, std::string_view closer) {
  if (peek().is("*") || peek().is("**")) {
    const Token& star = next();
    place(out, Kind::starred, star);
    expression(slot(out));
    grew(out);
    if (star.is("**")) make_unsupported(out, "a ** argument");
  } else if (closer == ")" && peek().kind == Token::Kind::name && peek(1).is("=")) {
    place(out, Kind::keyword, peek(), peek().text);
    at_ += 2;
    expression(slot(out));
    grew(out);
  } else {
    place(out, Kind::omitted, peek());
    if (closer != "]" || !peek().is(":")) expression(out);
    if (closer == "]" && peek().is(":")) slice(out);
  }
}

void ExprParser::slice(Node& out) {
  wrap(out, Kind::slice);
  for (int part = 0; part < 2; ++part) {
    Node& bound = slot(out);
    if (accept(":") && !peek().is(":") && !peek().is(",") && !peek().is("]")) expression(bound);
    grew(out);
  }
}

void ExprParser::skip_to_closer() {
  for (int open = 1; open > 0;) {
    const Token& token = next();
    if (token.is("(") || token.is("[") || token.is("{")) ++open;
    if (token.is(")") || token.is("]") || token.is("}")) --open;
  }
}

[[gnu::noinline]] void ExprParser::number(Node& out) {
  const Token& token = next();
  place(out, Kind::integer, token);
  std::string digits(token.text);
  std::erase(digits, '_');
  const char prefix = digits.size() > 2 && digits[0] == '0' ? absl::ascii_tolower(digits[1]) : '\0';
  const int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
  const char* end = digits.data() + digits.size();
  const auto parsed = std::from_chars(digits.data() + (base == 10 ? 0 : 2), end, out.integer, base);
  if (parsed.ec == std::errc() && parsed.ptr == end) return;
  out.kind = Kind::real;
  if (base != 10 || !absl::SimpleAtod(digits, &out.real)) {
    fail_at(token, fmt::format("'{}' is not a number", token.text.substr(0, 40)));
  }
}

[[gnu::noinline]] void ExprParser::strings(Node& out) {
  place(out, Kind::string, peek());
  bool formatted = false;
  while (peek().kind == Token::Kind::string) {
    const Token& token = next();
    formatted = formatted || token.text.find_first_of("fF") < token.text.find_first_of("\"'");
    out.text += decode_string(token);
  }
  if (formatted) make_unsupported(out, "an f-string");
  if (!is_utf8(out.text)) make_unsupported(out, "a string that is not UTF-8");
}

}  // namespace loopwright::python
