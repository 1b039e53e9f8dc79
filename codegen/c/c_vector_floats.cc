// Arithmetic on vectors of float32 for which the C compilers would not find the best instructions.

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include "codegen/c/c_vector_emitter.h"
#include "codegen/c/vector_math.h"

namespace loopwright {
namespace {

/// What a compiler defines if it may use the instructions of AVX on that many floats.
std::string has_avx(int lanes) {
  return lanes == 16 ? "defined(__AVX512F__)" : lanes == 8 || lanes == 4 ? "defined(__AVX__)" : "";
}

std::string name_in(const Code& call) { return call.text.substr(0, call.text.find('(')); }

}  // namespace

Code CVectorEmitter::ordered_extreme(Op op, Type type, const std::vector<Code>& operands) {
  return helper(op == Op::min ? "lesser" : "greater", type, operands, [&] {
    std::string portable = fmt::format(
        "return {};", blend(type, {op == Op::min ? "a < b" : "a > b"}, {"a"}, {"b"}).text);
    if (has_avx(type.lanes).empty()) return portable;
    return fmt::format(R"(#if {}
__asm__("v{}ps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
return a;
#else
{}
#endif)",
                       has_avx(type.lanes), op_info(op).name, portable);
  });
}

Code CVectorEmitter::extreme(Op op, Type type, const std::vector<Code>& operands) {
  return helper(op_info(op).name, type, operands, [&] {
    const Code ordered = ordered_extreme(op, type, {{"a"}, {"b"}});
    return fmt::format("return {};", blend(type, {"b != b"}, {"a"}, ordered).text);
  });
}

std::optional<Code> CVectorEmitter::chosen_extreme(const Expr& choice) {
  const Expr& test = choice.operand(0);
  if (choice.dtype() != f32 || choice.has_effect() ||
      (test.op() != Op::lt && test.op() != Op::gt)) {
    return std::nullopt;
  }
  for (const size_t first : {0, 1}) {
    if (identical(choice.operand(1), test.operand(first)) &&
        identical(choice.operand(2), test.operand(1 - first))) {
      const Op op = (test.op() == Op::lt) == (first == 0) ? Op::min : Op::max;
      return ordered_extreme(op, choice.type(), expressions(choice.operands().subspan(1)));
    }
  }
  return std::nullopt;
}

Code CVectorEmitter::vector_math(Op op, Type type, const Code& operand) {
  return helper(op_info(op).name, type, {&operand, 1}, [&] { return math_source(op, type); });
}

std::string CVectorEmitter::math_source(Op op, Type type) {
  std::string text = find_vector_math(op);
  // A helper is defined only if the text uses it.
  const auto expand = [&](std::string_view word, Callback<std::string()> meaning) {
    if (text.find(word) != std::string::npos)
      absl::StrReplaceAll({{std::string(word), meaning()}}, &text);
  };
  expand("$floats", [&] { return type_name(type); });
  expand("$lanes", [&] { return std::to_string(type.lanes); });
  expand("$ints", [&] { return type_name({i32, type.lanes}); });
  expand("$words", [&] { return type_name({u32, type.lanes}); });
  expand("$select", [&] { return name_in(blend(type, {}, {}, {})); });
  expand("$splat", [&] { return name_in(splat(type, {})); });
  expand("$lesser", [&] { return name_in(ordered_extreme(Op::min, type, {{}, {}})); });
  expand("$greater", [&] { return name_in(ordered_extreme(Op::max, type, {{}, {}})); });
  expand("$exp", [&] { return name_in(vector_math(Op::exp, type, {})); });
  return text;
}

}  // namespace loopwright
