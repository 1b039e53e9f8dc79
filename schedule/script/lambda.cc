#include "schedule/script/lambda.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/text/expr_reader.h"
#include "schedule/script/encoding.h"
#include "schedule/script/slice.h"

namespace loopwright {
namespace {

using python::error_at;
using python::Node;
using Kind = Node::Kind;

std::span<const Node> parameters_of(const Node& lambda) {
  return std::span(lambda.children).first(lambda.children.size() - 1);
}

/// Carries out what a lambda does with tuples and lists, so that only literal ones are left.
class TupleExpander {
 public:
  /// `starred` is the name, if there is one, that stands for the tuple of `names`.
  TupleExpander(ExprReader& reader, std::string starred, std::vector<std::string> names)
      : reader_(reader), starred_(std::move(starred)), names_(std::move(names)) {}

  void expand(Node& node) {
    for (Node& child : node.children) expand(child);
    if (node.is(Kind::name) && node.text == starred_) return name_each(node);
    if (node.is_sequence() || node.is(Kind::call)) spread(node);
    if (node.children.empty()) return;
    if (node.is(Kind::call)) return call(node);
    if (!node.children[0].is_sequence()) return;
    if (node.is(Kind::subscript)) return subscript(node);
    if (node.is(Kind::binary) && node.text == "+" && node.children[1].is_sequence()) join(node);
  }

 private:
  static void make_tuple(Node& node, std::vector<Node> items) {
    node.kind = Kind::tuple;
    node.children = std::move(items);
  }

  // These are apart from expand(), which recurses as deep as an expression is nested.
  [[gnu::noinline]] void name_each(Node& node) const {
    std::vector<Node> items(names_.size(), node);
    for (size_t at = 0; at < items.size(); ++at) items[at].text = names_[at];
    make_tuple(node, std::move(items));
  }

  [[gnu::noinline]] static void spread(Node& node) {
    std::vector<Node> items;
    for (Node& child : node.children) {
      if (!child.is(Kind::starred)) {
        items.push_back(std::move(child));
        continue;
      }
      if (!child.children[0].is_sequence()) {
        throw error_at(child, "only a tuple or a list of indices can be starred");
      }
      for (Node& item : child.children[0].children) items.push_back(std::move(item));
    }
    node.children = std::move(items);
  }

  [[gnu::noinline]] static void join(Node& node) {
    std::vector<Node> items = std::move(node.children[0].children);
    for (Node& item : node.children[1].children) items.push_back(std::move(item));
    make_tuple(node, std::move(items));
  }

  [[gnu::noinline]] static void call(Node& node) {
    if (node.children.size() != 2 || !node.children[1].is_sequence()) return;
    const std::string name = python::dotted_name(node.children[0]);
    std::vector<Node>& items = node.children[1].children;
    if (name == "reversed") std::reverse(items.begin(), items.end());
    if (name == "reversed" || name == "list" || name == "tuple") {
      make_tuple(node, std::move(items));
    } else if (name == "len") {
      node.kind = Kind::integer;
      node.integer = items.size();
      node.children.clear();
    }
  }

  [[gnu::noinline]] void subscript(Node& node) {
    const std::vector<Node> items = std::move(node.children[0].children);
    const auto integer = [&](const Node& part) {
      return reader_.integer(part, INT32_MIN, INT32_MAX);
    };
    if (node.children[1].is(Kind::slice)) {
      return make_tuple(node, sliced(items, node.children[1], integer));
    }
    const int64_t size = std::ssize(items);
    const int64_t index = integer(node.children[1]);
    if (index < -size || index >= size) {
      throw error_at(node, fmt::format("there is no item {} among {} indices", index, size),
                     ErrorCode::invalid_argument);
    }
    node = items[index < 0 ? index + size : index];
  }

  ExprReader& reader_;
  std::string starred_;
  std::vector<std::string> names_;
};

/// The names of the indices that a starred parameter stands for. No other name can be one of them.
std::vector<std::string> starred_names(const Node& lambda, const Node& starred,
                                       std::optional<size_t> count) {
  const size_t others = parameters_of(lambda).size() - 1;
  if (!count) {
    throw error_at(starred, "nothing here says how many indices a starred parameter takes",
                   ErrorCode::invalid_argument)
        .with_help("name each index");
  }
  if (*count < others) {
    throw error_at(lambda,
                   fmt::format("the lambda names {} indices, and there are {}", others, *count),
                   ErrorCode::invalid_argument);
  }
  std::vector<std::string> names;
  while (names.size() < *count - others) {
    names.push_back(fmt::format("{}[{}]", starred.children[0].text, names.size()));
  }
  return names;
}

}  // namespace

bool takes_any_count(const Node& lambda) {
  const std::span<const Node> parameters = parameters_of(lambda);
  return std::any_of(parameters.begin(), parameters.end(),
                     [](const Node& parameter) { return parameter.is(Kind::starred); });
}

IndexMap read_lambda(const Node& lambda, const Function& function,
                     const std::map<std::string, int64_t>& constants, std::optional<size_t> count) {
  if (!lambda.is(Kind::lambda)) throw error_at(lambda, "expected a lambda");
  std::vector<Var> inputs;
  std::string starred;
  std::vector<std::string> names;
  for (const Node& parameter : parameters_of(lambda)) {
    if (parameter.is(Kind::name)) {
      inputs.emplace_back(parameter.text);
      continue;
    }
    if (parameter.text != "*" || !starred.empty()) {
      throw error_at(parameter, "a lambda's parameters are names, and one may have a single star",
                     ErrorCode::unsupported);
    }
    starred = parameter.children[0].text;
    names = starred_names(lambda, parameter, count);
    for (const std::string& name : names) inputs.emplace_back(name);
  }
  Symbols symbols;
  for (const Var& var : outer_variables(function)) symbols.bind(var.name(), {.value = var});
  // A long file has thousands of constants.
  const auto bind_constants = [&](const auto& self, const Node& node) -> void {
    const auto constant = node.is(Kind::name) ? constants.find(node.text) : constants.end();
    if (constant != constants.end()) symbols.bind(node.text, {.value = constant->second});
    for (const Node& child : node.children) self(self, child);
  };
  bind_constants(bind_constants, lambda.children.back());
  for (const Var& var : inputs) symbols.bind(var.name(), {.value = var});
  ExprReader reader(symbols);
  Node body = lambda.children.back();
  TupleExpander(reader, std::move(starred), std::move(names)).expand(body);
  std::vector<Expr> outputs;
  // A nested tuple is a range of annotate_buffer_access.
  const auto read = [&](const auto& self, const Node& node) -> void {
    if (!node.is_sequence()) {
      outputs.push_back(fold(reader.value(node)));
      return;
    }
    for (const Node& item : node.children) self(self, item);
  };
  read(read, body);
  return {std::move(inputs), std::move(outputs)};
}

}  // namespace loopwright
