#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attribute.h"
#include "runtime/error.h"

// The syntax tree of the part of Python that programs and schedule files are written in. What else
// is valid Python becomes an `unsupported` node, which a reader may skip or refuse by name.

namespace loopwright::python {

/// An expression.
struct Node {
  enum class Kind : uint8_t {
    omitted,      ///< Stands for a part that was left out.
    name,         ///< text
    integer,      ///< integer
    real,         ///< real. An integer past 64 bits is one too.
    string,       ///< text, with its escapes decoded.
    flag,         ///< integer, for `True` and `False`.
    none,         ///< `None`
    attribute,    ///< children[0].text
    call,         ///< children[0](the other children), among them `starred` and `keyword` nodes.
    keyword,      ///< text=children[0]
    starred,      ///< *children[0]
    subscript,    ///< children[0][children[1]]; several indices are a tuple.
    slice,        ///< children[0]:children[1]:children[2]; each may be omitted.
    tuple,        ///< children
    list,         ///< children
    dict,         ///< children: a key, its value, the next key and so on.
    unary,        ///< text children[0], for "-", "+", "~" and "not".
    binary,       ///< children[0] text children[1], with "and" and "or"; `a < b < c` is an "and".
    conditional,  ///< children[1] if children[0] else children[2]
    lambda,       ///< children: the parameters (names, perhaps starred), and last the body.
    unsupported,  ///< text says what it is, as "a comprehension".
  };

  Kind kind = Kind::omitted;
  int depth = 1;  ///< The parser keeps it small enough for recursion.
  int line = 0;
  int column = 0;
  uint64_t integer = 0;  ///< A literal has no sign: -1 is a unary node.
  double real = 0;
  std::string text;
  std::vector<Node> children;

  bool is(Kind wanted) const { return kind == wanted; }
  bool is_sequence() const { return kind == Kind::tuple || kind == Kind::list; }
};

struct Parameter {
  Node name;        ///< A name, perhaps starred.
  Node annotation;  ///< May be omitted.
};

/// A statement. Imports, `pass` and docstrings are left out of the tree.
struct Statement {
  enum class Kind : uint8_t {
    expression,    ///< value
    assign,        ///< target: annotation = value. `a += b` is given as `a = a + b`.
    for_loop,      ///< for target in value: body
    with,          ///< with value as target: body. Several items nest.
    branch,        ///< if value: body, else: else_body. An `elif` nests.
    function,      ///< decorators def name(parameters): body
    class_def,     ///< decorators class name: body
    return_value,  ///< return value
    assertion,     ///< assert value
    unsupported,   ///< name says what it is, as "a while statement".
  };

  Kind kind = Kind::expression;
  int line = 0;
  int column = 0;
  Node target;
  Node annotation;
  Node value;
  std::string name;
  std::vector<Node> decorators;
  std::vector<Parameter> type_parameters;  ///< As in `def f[n](...)`.
  std::vector<Parameter> parameters;
  std::vector<Statement> body;
  std::vector<Statement> else_body;
};

/// Parses a file; `origin` names it. It may have a BOM, any line ends, tabs, and a margin. Throws
/// Error(syntax), or Error(limit) past the limits on size and nesting.
std::vector<Statement> parse(std::string_view text, const Location& origin);
Node parse_expression(std::string_view text, const Location& origin);

/// The place of a node or a statement in the file `origin`.
template <class Syntax>
Location locate(const Location& origin, const Syntax& syntax) {
  return {origin.file, syntax.line, syntax.column};
}

/// An error at the node's line and column. Its file is unknown, which rethrow_in() mends.
Error error_at(const Node& node, std::string message, ErrorCode code = ErrorCode::syntax);
/// Throws `error` again with the file of `place`, and all of `place` if it has no line.
[[noreturn]] void rethrow_in(const Error& error, const Location& place);

/// As "T.axis.remap" for a name and its attributes; empty for any other node.
std::string dotted_name(const Node& node);

/// The arguments of a call, matched to `names` by position or keyword; null where one is missing or
/// None. Throws on an unknown, repeated or starred one, or if one of the first `required` is
/// missing.
std::vector<const Node*> match_arguments(const Node& call,
                                         std::initializer_list<std::string_view> names,
                                         size_t required = 0);

/// The value of a literal, or of lists and dicts of them. Typed numbers such as `T.int64(3)` count.
Attribute to_attribute(const Node& node);

/// The inverses of parsing: a string literal, and the literal of an attribute.
std::string quote(std::string_view text);
std::string to_literal(const Attribute& attribute);

}  // namespace loopwright::python
