#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace loopwright {

/// How tightly an expression of C binds, loosest first.
enum class Binding : uint8_t {
  ternary,
  logical_or,
  logical_and,
  bitwise,
  comparison,
  shift,
  sum,
  product,
  unary,
  primary,
};

/// An expression of C or CUDA. The functions below combine them with only the parentheses that the
/// grammar needs or that compilers ask for in a warning.
struct Code {
  std::string text;
  Binding binding = Binding::primary;
  /// Its type in C is `int`, although it stands for a wider one, as the literal 5 may.
  bool is_int = false;

  /// The text, in parentheses unless it binds at least as tightly as `needed`.
  std::string at_least(Binding needed) const;
};

Code prefix(std::string_view symbol, const Code& operand);
/// For a binary operator of C, such as "+" or "&&".
Code infix(const Code& left, std::string_view symbol, const Code& right);
Code ternary(const Code& condition, const Code& then_value, const Code& else_value);
Code c_cast(std::string_view type, const Code& operand);
Code c_call(std::string_view function, std::span<const Code> arguments);
Code c_call(std::string_view function, std::initializer_list<Code> arguments);
/// A string literal that holds exactly the bytes of `text`.
Code c_string(std::string_view text);

}  // namespace loopwright
