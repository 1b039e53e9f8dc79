// The grammar of statements.

#include <absl/algorithm/container.h>
#include <fmt/core.h>

#include "ir/python/python_expr_parser.h"
#include "ir/text.h"

namespace loopwright::python {
namespace {

using Statements = std::vector<Statement>;

constexpr std::string_view kSkippedCompounds[] = {"while", "try", "except", "finally", "async"};
constexpr std::string_view kSkippedSimples[] = {"raise",    "del",   "break",  "continue", "global",
                                                "nonlocal", "yield", "import", "from"};

/// Negative, zero or positive as the line of `token` is less, as much or more indented.
int compare_indent(const Token& token, Indent other) {
  if (token.kind == Token::Kind::end) return -1;
  const auto wide = token.indent.wide <=> other.wide;
  if (wide != (token.indent.narrow <=> other.narrow)) {
    fail_at(token, "tabs and spaces are mixed so that the nesting depends on the width of a tab");
  }
  return std::is_lt(wide) ? -1 : std::is_gt(wide) ? 1 : 0;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : in_(text) {}

  /// Pasted text has any margin, and often loses that of its first line. So the top level's
  /// indentation is free, except where a line might have been meant for the body before it.
  Statements file() {
    Statements statements;
    while (in_.peek().kind != Token::Kind::end) {
      const std::optional<Indent> header = statement(statements);
      if (header && compare_indent(in_.peek(), *header) > 0) misaligned();
    }
    return statements;
  }

 private:
  [[noreturn]] void misaligned() const {
    fail_at(in_.peek(), "the line's indentation matches none of the lines above it");
  }

  Statement& start(Statements& out, Statement::Kind kind) const {
    Statement& statement = out.emplace_back();
    statement.kind = kind;
    statement.line = in_.peek().line;
    statement.column = in_.peek().column;
    return statement;
  }

  void end_line() {
    if (in_.peek().kind != Token::Kind::newline) in_.unexpected("the end of the line");
    in_.next();
  }

  void skip_until(std::string_view stop) {
    for (int open = 0; in_.peek().kind < Token::Kind::newline; in_.next()) {
      const Token& token = in_.peek();
      if (open == 0 && token.is(stop)) return;
      if (token.is("(") || token.is("[") || token.is("{")) ++open;
      if (token.is(")") || token.is("]") || token.is("}")) --open;
    }
  }

  void descend() {
    // An `elif` and a `with` of several items nest too, so the text may be flatter than the tree.
    if (++depth_ <= kMaxStmtDepth + 8) return;
    throw Error(ErrorCode::limit,
                fmt::format("statements are nested more than {} deep", kMaxStmtDepth))
        .at({nullptr, in_.peek().line, in_.peek().column});
  }

  /// Returns the indentation of the statement's header if it has a body.
  std::optional<Indent> statement(Statements& out) {
    const Token& first = in_.peek();
    if (first.is("@") || first.is("def") || first.is("class")) return definition(out);
    if (first.is("for")) {
      loop(start(out, Statement::Kind::for_loop));
    } else if (first.is("with")) {
      with(start(out, Statement::Kind::with));
    } else if (first.is("if")) {
      branch(start(out, Statement::Kind::branch));
    } else if (first.is("else") && !out.empty() && out.back().kind != Statement::Kind::branch) {
      skip_compound(start(out, Statement::Kind::unsupported));
    } else if (absl::c_linear_search(kSkippedCompounds, first.text)) {
      skip_compound(start(out, Statement::Kind::unsupported));
    } else {
      simple_line(out);
      return std::nullopt;
    }
    return first.indent;
  }

  void suite(Statements& out) {
    const Indent header = in_.peek().indent;
    in_.expect(":");
    if (in_.peek().kind != Token::Kind::newline) return simple_line(out);
    in_.next();
    if (compare_indent(in_.peek(), header) <= 0) fail_at(in_.peek(), "expected an indented line");
    descend();
    const Indent own = in_.peek().indent;
    while (compare_indent(in_.peek(), own) == 0) statement(out);
    if (compare_indent(in_.peek(), header) > 0) misaligned();
    --depth_;
  }

  void loop(Statement& out) {
    in_.next();
    out.target = in_.expressions(Precedence::bit_or);
    in_.expect("in");
    out.value = in_.expressions();
    suite(out.body);
  }

  void with(Statement& out) {
    in_.next();
    out.value = in_.expression();
    if (in_.accept("as")) out.target = in_.expression();
    if (!in_.peek().is(",")) return suite(out.body);
    descend();
    with(start(out.body, Statement::Kind::with));
    --depth_;
  }

  void branch(Statement& out) {
    const Indent header = in_.next().indent;
    out.value = in_.expression();
    suite(out.body);
    if (compare_indent(in_.peek(), header) != 0) return;
    if (in_.accept("else")) return suite(out.else_body);
    if (!in_.peek().is("elif")) return;
    descend();
    branch(start(out.else_body, Statement::Kind::branch));
    --depth_;
  }

  Indent definition(Statements& out) {
    Statement& defined = start(out, Statement::Kind::function);
    while (in_.accept("@")) {
      defined.decorators.push_back(in_.expression());
      end_line();
    }
    const Token& header = in_.peek();
    defined.line = header.line;
    defined.column = header.column;
    if (in_.accept("class")) {
      defined.kind = Statement::Kind::class_def;
    } else {
      in_.expect("def");
    }
    defined.name = in_.name().text;
    if (in_.accept("[")) defined.type_parameters = in_.parameters("]");
    if (defined.kind == Statement::Kind::function) {
      in_.expect("(");
      defined.parameters = in_.parameters(")");
      if (in_.accept("->")) in_.expression();
    } else {
      skip_until(":");
    }
    const bool outside = in_program_;
    in_program_ |= defined.kind == Statement::Kind::function && !defined.decorators.empty();
    suite(defined.body);
    in_program_ = outside;
    return header.indent;
  }

  void skip_compound(Statement& out) {
    out.name = fmt::format("the statement '{}'", in_.peek().text);
    skip_until(":");
    suite(out.body);
  }

  void simple_line(Statements& out) {
    do {
      simple(out);
    } while (in_.accept(";") && in_.peek().kind != Token::Kind::newline);
    end_line();
  }

  void simple(Statements& out) {
    const Token& first = in_.peek();
    if (!in_program_ && (first.is("import") || first.is("from"))) {
      skip_until(";");
    } else if (absl::c_linear_search(kSkippedSimples, first.text)) {
      start(out, Statement::Kind::unsupported).name = fmt::format("the statement '{}'", first.text);
      skip_until(";");
    } else if (first.is("return")) {
      Statement& statement = start(out, Statement::Kind::return_value);
      in_.next();
      if (in_.peek().kind != Token::Kind::newline) statement.value = in_.expressions();
    } else if (first.is("assert")) {
      Statement& statement = start(out, Statement::Kind::assertion);
      in_.next();
      statement.value = in_.expression();
      if (in_.accept(",")) in_.expression();
    } else if (!in_.accept("pass")) {
      assignment(start(out, Statement::Kind::expression));
      const bool is_docstring =
          first.kind == Token::Kind::string && out.back().value.children.empty();
      if (out.back().kind == Statement::Kind::expression && is_docstring) out.pop_back();
    }
  }

  void assignment(Statement& out) {
    out.value = in_.expressions();
    if (in_.accept(":")) out.annotation = in_.expression();
    const std::string_view symbol = in_.peek().text;
    const bool assigns = in_.peek().kind == Token::Kind::symbol && symbol.ends_with('=');
    if (!assigns && out.annotation.is(Node::Kind::omitted)) return;
    out.kind = Statement::Kind::assign;
    out.target = std::exchange(out.value, {});
    if (!assigns) return;
    in_.next();
    if (symbol == "=") {
      out.value = in_.expressions();
    } else {
      out.value = out.target;
      ExprParser::wrap(out.value, Node::Kind::binary, symbol.substr(0, symbol.size() - 1));
      ExprParser::add(out.value, in_.expressions());
    }
    if (!in_.peek().is("=")) return;
    out.kind = Statement::Kind::unsupported;
    out.name = "a chained assignment";
    skip_until(";");
  }

  ExprParser in_;
  int depth_ = 0;
  bool in_program_ = false;  ///< In a decorated function, where an import could hide a constant.
};

void check_size(std::string_view text) {
  if (text.size() <= kMaxProgramBytes) return;
  throw Error(ErrorCode::limit, fmt::format("the text is over {} MiB", kMaxProgramBytes >> 20));
}

}  // namespace

std::vector<Statement> parse(std::string_view text, const Location& origin) {
  try {
    check_size(text);
    return Parser(text).file();
  } catch (const Error& error) {
    rethrow_in(error, origin);
  }
}

Node parse_expression(std::string_view text, const Location& origin) {
  try {
    check_size(text);
    ExprParser in(text);
    Node node = in.expressions();
    if (in.peek().kind != Token::Kind::newline || in.peek(1).kind != Token::Kind::end) {
      in.unexpected("the end of the expression");
    }
    return node;
  } catch (const Error& error) {
    rethrow_in(error, origin);
  }
}

}  // namespace loopwright::python
