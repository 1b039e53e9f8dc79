#include "codegen/source/code.h"

#include <fmt/core.h>

namespace loopwright {
namespace {

Binding binding_of(std::string_view symbol) {
  if (symbol == "||") return Binding::logical_or;
  if (symbol == "&&") return Binding::logical_and;
  if (symbol == "&" || symbol == "|" || symbol == "^") return Binding::bitwise;
  if (symbol == "<<" || symbol == ">>") return Binding::shift;
  if (symbol == "+" || symbol == "-") return Binding::sum;
  if (symbol == "*" || symbol == "/" || symbol == "%") return Binding::product;
  return Binding::comparison;
}

Binding tighter(Binding binding) { return static_cast<Binding>(static_cast<int>(binding) + 1); }

}  // namespace

std::string Code::at_least(Binding needed) const {
  return binding >= needed ? text : "(" + text + ")";
}

Code prefix(std::string_view symbol, const Code& operand) {
  const bool doubles = operand.text.starts_with(symbol);
  return {std::string(symbol) + operand.at_least(doubles ? Binding::primary : Binding::unary),
          Binding::unary, operand.is_int};
}

Code infix(const Code& left, std::string_view symbol, const Code& right) {
  const Binding binding = binding_of(symbol);
  const auto side = [&](const Code& operand, bool is_left) {
    if (binding == Binding::bitwise || binding == Binding::shift)
      return operand.at_least(Binding::unary);
    const bool confusing =
        (binding == Binding::logical_or && operand.binding == Binding::logical_and) ||
        (binding == Binding::comparison && operand.text.starts_with('!'));
    if (confusing) return "(" + operand.text + ")";
    return operand.at_least(is_left && binding != Binding::comparison ? binding : tighter(binding));
  };
  return {fmt::format("{} {} {}", side(left, true), symbol, side(right, false)), binding};
}

Code ternary(const Code& condition, const Code& then_value, const Code& else_value) {
  return {fmt::format("{} ? {} : {}", condition.at_least(Binding::logical_or),
                      then_value.at_least(Binding::logical_or), else_value.text),
          Binding::ternary, then_value.is_int && else_value.is_int};
}

Code c_cast(std::string_view type, const Code& operand) {
  return {fmt::format("({}){}", type, operand.at_least(Binding::unary)), Binding::unary};
}

Code c_call(std::string_view function, std::span<const Code> arguments) {
  std::string text = std::string(function) + "(";
  for (const Code& argument : arguments) {
    if (&argument != arguments.data()) text += ", ";
    text += argument.text;
  }
  return {std::move(text) + ")"};
}

Code c_call(std::string_view function, std::initializer_list<Code> arguments) {
  return c_call(function, std::span(arguments.begin(), arguments.size()));
}

Code c_string(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    // A question mark could start a trigraph. Three octal digits never run into what follows.
    const bool plain = c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?';
    literal += plain ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return {literal + "\""};
}

}  // namespace loopwright
