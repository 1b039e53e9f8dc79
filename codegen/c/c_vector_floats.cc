// Arithmetic on floats for which the C compilers would not choose the instructions that we want.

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

/// Without the instruction, `fma` is a slow call of the C library.
constexpr std::string_view kHasFma =
    "defined(__FMA__) || defined(__FP_FAST_FMAF) || defined(__ARM_FEATURE_FMA)";

/// Its vectorizer fuses alternating sums and differences of products, though it was told not to.
constexpr std::string_view kFusesUnasked =
    "__GNUC__ == 12 && !defined(__clang__) && defined(__FP_FAST_FMAF)";

/// The branch of the preprocessor in which GCC has a builtin for a multiply-add of `type`.
std::string x86_multiply_add(Type type) {
  const int bits = 8 * size_of(type.dtype) * type.lanes;
  const std::string stem = fmt::format("__builtin_ia32_vfmaddp{}", type.dtype == f32 ? 's' : 'd');
  if (bits == 512)
    return fmt::format("#elif defined(__AVX512F__)\nreturn {}512_mask(a, b, c, -1, 4);\n", stem);
  if (bits != 128 && bits != 256) return "";
  return fmt::format("#elif defined(__FMA__)\nreturn {}{}(a, b, c);\n", stem,
                     bits == 256 ? "256" : "");
}

std::string name_in(const Code& call) { return call.text.substr(0, call.text.find('(')); }

}  // namespace

Code CVectorEmitter::operation(Op op, DType type, std::vector<Code> operands) {
  if (type != f32 && type != f64) return Emitter::operation(op, type, std::move(operands));
  if (op == Op::mul_add) return multiply_add(type, operands);
  if (op == Op::mul && subtracts_floats_) {
    // Adding -0 changes no value, and leaves no product to fuse.
    return helper("mul", type, operands, [&] {
      return fmt::format("#if {}\nreturn {}(a, b, -0.0);\n#else\nreturn a * b;\n#endif",
                         kFusesUnasked, math_function(type == f32 ? "fmaf" : "fma"));
    });
  }
  if (own_math_ && type == f32 && has_vector_math(op)) return vector_math(op, type, operands[0]);
  return Emitter::operation(op, type, std::move(operands));
}

Code CVectorEmitter::multiply_add(Type type, const std::vector<Code>& operands) {
  return helper("mul_add", type, operands, [&] {
    const std::string fma = math_function(type.dtype == f32 ? "fmaf" : "fma");
    if (type.lanes == 1)
      return fmt::format("#if {}\nreturn {}(a, b, c);\n#else\nreturn a * b + c;\n#endif", kHasFma,
                         fma);
    return fmt::format(R"(#if !({})
return a * b + c;
#elif defined(__clang__)
#pragma STDC FP_CONTRACT ON
return a * b + c;
{}#else
for (int i = 0; i < {}; ++i) c[i] = {}(a[i], b[i], c[i]);
return c;
#endif)",
                       kHasFma, x86_multiply_add(type), type.lanes, fma);
  });
}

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
  const Type whole = {f32, vector_bytes_ / size_of(f32)};
  return helper(op_info(op).name, type, {&operand, 1}, [&] {
    if (type.lanes >= whole.lanes) return math_source(op, type);
    const Code result = vector_math(op, whole, resize(type, whole.lanes, {"a"}));
    return fmt::format("return {};", resize(whole, type.lanes, result).text);
  });
}

std::string CVectorEmitter::math_source(Op op, Type type) {
  std::string text = vector_math_source(op);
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
  expand("$mul_add", [&] { return name_in(multiply_add(type, {{}, {}, {}})); });
  expand("$splat", [&] { return name_in(splat(type, {})); });
  expand("$lesser", [&] { return name_in(ordered_extreme(Op::min, type, {{}, {}})); });
  expand("$greater", [&] { return name_in(ordered_extreme(Op::max, type, {{}, {}})); });
  expand("$exp", [&] { return name_in(vector_math(Op::exp, type, {})); });
  return text;
}

}  // namespace loopwright
