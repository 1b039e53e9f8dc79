#include "ir/python/python_ast.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "runtime/dtype.h"

namespace loopwright::python {
namespace {

using Kind = Node::Kind;

Attribute negated(const Node& operand) {
  if (operand.is(Kind::integer) && operand.integer <= uint64_t{1} << 63) {
    return static_cast<int64_t>(0 - operand.integer);
  }
  const Attribute value = to_attribute(operand);
  if (value.kind() == Attribute::Kind::real) return -value.as_float();
  throw error_at(operand, "expected a number of at most 64 bits");
}

/// The value of `T.int64(3)`, `T.bool(1)`, `float("inf")` or `T.target("llvm")`.
Attribute call_attribute(const Node& call) {
  const std::string callee = dotted_name(call.children[0]);
  const std::string_view last = std::string_view(callee).substr(callee.rfind('.') + 1);
  const std::optional<DType> type = last == "float" ? f64 : parse_dtype(last);
  if (call.children.size() < 2 || (!type && last != "target")) {
    throw error_at(call, fmt::format("{}(...) is not supported as an annotation's value", callee),
                   ErrorCode::unsupported);
  }
  Attribute value = to_attribute(call.children[1]);
  const bool whole = value.kind() == Attribute::Kind::integer;
  if (type == boolean && whole) return value.as_int() != 0;
  if (!type || !is_float(*type)) return value;
  if (whole || value.kind() == Attribute::Kind::real) return value.as_float();
  double real = 0;
  if (value.kind() == Attribute::Kind::string && absl::SimpleAtod(value.as_string(), &real)) {
    return real;
  }
  throw error_at(call.children[1], "expected a number");
}

Attribute dict_attribute(const Node& node) {
  std::vector<std::string> keys;
  std::vector<Attribute> items;
  for (size_t at = 0; at < node.children.size(); at += 2) {
    const Node& key = node.children[at];
    if (!key.is(Kind::string)) throw error_at(key, "a key must be a string in UTF-8");
    keys.push_back(key.text);
    items.push_back(to_attribute(node.children[at + 1]));
  }
  return Attribute::dict(std::move(keys), std::move(items));
}

std::string real_literal(double value) {
  std::string text = fmt::format("{}", value);
  if (!std::isfinite(value)) return "float(\"" + text + "\")";
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

}  // namespace

Error error_at(const Node& node, std::string message, ErrorCode code) {
  return Error(code, std::move(message)).at({nullptr, node.line, node.column});
}

void rethrow_in(const Error& error, const Location& place) {
  Location location = error.location().line > 0 ? error.location() : place;
  if (location.file == nullptr) location.file = place.file;
  throw Error(error.code(), error.message())
      .with_witness(error.witness())
      .with_help(error.help())
      .at(location);
}

std::string dotted_name(const Node& node) {
  if (node.is(Kind::name)) return node.text;
  if (!node.is(Kind::attribute)) return {};
  std::string name = dotted_name(node.children[0]);
  if (!name.empty()) name.append(".").append(node.text);
  return name;
}

std::vector<const Node*> match_arguments(const Node& call,
                                         std::initializer_list<std::string_view> names,
                                         size_t required) {
  const auto fail = [&](const Node& at, std::string_view problem) {
    throw error_at(at, fmt::format("{} {}", dotted_name(call.children[0]), problem))
        .with_help(fmt::format(
            "its arguments are ({})",
            absl::StrJoin(names, ", ",
                          [](std::string* out, std::string_view name) { out->append(name); })));
  };
  std::vector<const Node*> found(names.size());
  size_t position = 0;
  for (auto given = call.children.begin() + 1; given != call.children.end(); ++given) {
    if (given->is(Kind::starred)) fail(*given, "takes no starred argument");
    const bool named = given->is(Kind::keyword);
    const size_t at =
        named ? std::find(names.begin(), names.end(), given->text) - names.begin() : position++;
    if (at >= names.size()) {
      fail(*given, named ? fmt::format("has no argument \"{}\"", given->text)
                         : "is given too many arguments");
    }
    if (found[at] != nullptr) fail(*given, fmt::format("is given \"{}\" twice", names.begin()[at]));
    found[at] = named ? &given->children[0] : &*given;
  }
  for (size_t at = 0; at < found.size(); ++at) {
    if (found[at] != nullptr && found[at]->is(Kind::none)) found[at] = nullptr;
    if (found[at] == nullptr && at < required) {
      fail(call, fmt::format("needs the argument \"{}\"", names.begin()[at]));
    }
  }
  return found;
}

Attribute to_attribute(const Node& node) {
  if (node.is_sequence()) {
    std::vector<Attribute> items;
    for (const Node& item : node.children) items.push_back(to_attribute(item));
    return Attribute::list(std::move(items));
  }
  if (node.is(Kind::none)) return {};
  if (node.is(Kind::flag)) return node.integer != 0;
  if (node.is(Kind::integer) && node.integer >> 63 == 0) return node.integer;
  if (node.is(Kind::real)) return node.real;
  if (node.is(Kind::string)) return node.text;
  if (node.is(Kind::dict)) return dict_attribute(node);
  if (node.is(Kind::call)) return call_attribute(node);
  if (node.is(Kind::unary) && node.text == "-") return negated(node.children[0]);
  if (node.is(Kind::unsupported)) {
    throw error_at(node, node.text + " is not supported", ErrorCode::unsupported);
  }
  throw error_at(node, "an annotation's value must be a literal, or a list or dict of them",
                 ErrorCode::unsupported);
}

std::string quote(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      literal.append({'\\', c});
    } else if (static_cast<uint8_t>(c) < 0x20 || c == 0x7f) {
      literal += c == '\n' ? "\\n" : fmt::format("\\x{:02x}", static_cast<int>(c));
    } else {
      literal += c;
    }
  }
  return literal += '"';
}

std::string to_literal(const Attribute& attribute) {
  switch (attribute.kind()) {
    case Attribute::Kind::none:
      return "None";
    case Attribute::Kind::flag:
      return attribute.as_int() != 0 ? "True" : "False";
    case Attribute::Kind::integer:
      return std::to_string(attribute.as_int());
    case Attribute::Kind::real:
      return real_literal(attribute.as_float());
    case Attribute::Kind::string:
      return quote(attribute.as_string());
    default:
      break;
  }
  const bool dict = attribute.kind() == Attribute::Kind::dict;
  std::string text = dict ? "{" : "[";
  for (size_t at = 0; at < attribute.items().size(); ++at) {
    if (at > 0) text += ", ";
    if (dict) text += quote(attribute.keys()[at]) + ": ";
    text += to_literal(attribute.items()[at]);
  }
  return text += dict ? "}" : "]";
}

}  // namespace loopwright::python
