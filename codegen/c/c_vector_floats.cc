// Arithmetic on floats for which the C compilers would not choose the instructions that we want.

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <algorithm>

#include "codegen/c/c_vector_operations.h"
#include "codegen/c/vector_math.h"

namespace loopwright {
namespace {

/// Without the instruction, `fma` is a slow call of the C library.
constexpr std::string_view kHasFma =
    "defined(__FMA__) || defined(__FP_FAST_FMAF) || defined(__ARM_FEATURE_FMA)";

/// Its vectorizer fuses alternating sums and differences of products, though it was told not to.
constexpr std::string_view kFusesUnasked =
    "__GNUC__ == 12 && !defined(__clang__) && defined(__FP_FAST_FMAF)";

char precision_letter(Type type) { return type.dtype == f32 ? 's' : 'd'; }

/// An instruction of AArch64 with one operand.
std::string neon_unary(std::string_view name, Type type) {
  return fmt::format("{0} %0.{1}, %1.{1}", name, type.dtype == f32 ? "4s" : "2d");
}

/// The branch of the preprocessor in which GCC has a builtin for a multiply-add of `type`.
std::string x86_multiply_add(Type type) {
  const int bits = 8 * size_of(type.dtype) * type.lanes;
  const std::string stem = fmt::format("__builtin_ia32_vfmaddp{}", precision_letter(type));
  if (bits == 512)
    return fmt::format("#elif defined(__AVX512F__)\nreturn {}512_mask(a, b, c, -1, 4);\n", stem);
  if (bits != 128 && bits != 256) return "";
  return fmt::format("#elif defined(__FMA__)\nreturn {}{}(a, b, c);\n", stem,
                     bits == 256 ? "256" : "");
}

std::vector<Code> parameters(size_t count) {
  std::vector<Code> codes = {{"a"}, {"b"}, {"c"}};
  codes.resize(count);
  return codes;
}

}  // namespace

Code CVectorOperations::operation(Op op, DType type, std::vector<Code> operands) {
  if (type != f32 && type != f64) return Emitter::operation(op, type, std::move(operands));
  if (op == Op::mul_add) return multiply_add(type, operands);
  if (op == Op::mul && subtracts_floats_) {
    // Adding -0 changes no value, and leaves no product to fuse.
    return helper("mul", type, operands, [&] {
      return fmt::format("#if {}\nreturn {}(a, b, -0.0);\n#else\nreturn a * b;\n#endif",
                         kFusesUnasked, math_function(type == f32 ? "fmaf" : "fma"));
    });
  }
  if (own_math_ && has_vector_math(op, type)) return vector_math(op, type, operands);
  return Emitter::operation(op, type, std::move(operands));
}

Code CVectorOperations::float_vectors(Op op, Type type, const std::vector<Code>& operands) {
  if (const std::string_view symbol = c_operator(op); !symbol.empty()) {
    return operands.size() == 1 ? prefix(symbol, operands[0])
                                : infix(operands[0], symbol, operands[1]);
  }
  if (op == Op::mul_add) return multiply_add(type, operands);
  if (has_vector_math(op, type.dtype)) return vector_math(op, type, operands);
  return helper(op_info(op).name, type, operands, [&] { return float_source(op, type); });
}

std::string CVectorOperations::float_source(Op op, Type type) {
  const char letter = precision_letter(type);
  const auto rounding = [&](int mode, std::string_view on_arm, std::string_view portable) {
    // The 8 asks for no exception.
    const std::string text = fmt::format(
        "v{}p{} ${}, %1, %0", bytes_of(type) == 64 ? "rndscale" : "round", letter, 8 + mode);
    return first_of({x86(type, text), neon(type, neon_unary(on_arm, type))}, type, 1,
                    expand(portable, type));
  };
  switch (op) {
    case Op::abs:
      return expand("return ($type)(($words)a & ~$sign);", type);
    case Op::copysign:
      return expand("return ($type)((($words)a & ~$sign) | (($words)b & $sign));", type);
    case Op::min:
    case Op::max:
      return returned(blend(type, {"b != b"}, {"a"}, ordered_extreme(op, type, parameters(2))));
    case Op::round:
      return rounding(0, "frintn",
                      fmt::format("const $type x = $abs(a), whole = $splat({});\n"
                                  "return $copysign($select(x < whole, x + whole - whole, x), a);",
                                  type.dtype == f32 ? "0x1p23f" : "0x1p52"));
    case Op::floor:
      return rounding(1, "frintm", "const $type n = $round(a);\nreturn $select(n > a, n - 1, n);");
    case Op::ceil:
      return rounding(2, "frintp", "return -$floor(-a);");
    case Op::trunc:
      return rounding(3, "frintz", "return $copysign($floor($abs(a)), a);");
    case Op::sqrt:
      return first_of({x86(type, fmt::format("vsqrtp{} %1, %0", letter)),
                       neon(type, neon_unary("fsqrt", type))},
                      type, 1, lane_loop(op, type));
    case Op::rsqrt:
      return expand("return 1 / $sqrt(a);", type);
    case Op::fma:
      return fmt::format("#if {}\n{}\n#else\n{}\n#endif", kHasFma,
                         returned(multiply_add(type, parameters(3))), lane_loop(op, type));
    default:
      return lane_loop(op, type);
  }
}

Code CVectorOperations::multiply_add(Type type, const std::vector<Code>& operands) {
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

Code CVectorOperations::ordered_extreme(Op op, Type type, const std::vector<Code>& operands) {
  return helper(op == Op::min ? "lesser" : "greater", type, operands, [&] {
    const std::string text =
        fmt::format("v{}p{} %2, %1, %0", op_info(op).name, precision_letter(type));
    return first_of({x86(type, text)}, type, 2,
                    returned(blend(type, {op == Op::min ? "a < b" : "a > b"}, {"a"}, {"b"})));
  });
}

Code CVectorOperations::any_lane(Type type, const Code& mask) {
  return helper("lw_any_" + suffix(type), boolean, {&type, 1}, {&mask, 1}, [&] {
    if (type.lanes == 2) return std::string("return (a[0] | a[1]) != 0;");
    const int half = type.lanes / 2;
    const Code either = infix(part(type, {0, half}, {"a"}), "|", part(type, {half, half}, {"a"}));
    std::string portable = returned(any_lane({type.dtype, half}, either));
    if (bytes_of(type) != 32) return portable;
    return fmt::format(
        "#ifdef __AVX2__\nint r;\n__asm__(\"vpmovmskb %1, %0\" : \"=r\"(r) : \"x\"(a));\n"
        "return r != 0;\n#else\n{}\n#endif",
        portable);
  });
}

Code CVectorOperations::vector_math(Op op, Type type, const std::vector<Code>& operands) {
  const std::string_view name = op_info(op).name;
  const std::string on_singles = type.dtype == f32 ? formula_on_singles(op) : "";
  if (type.dtype == f64 && type.lanes > 1) return in_doubles(name, type, false, operands);
  // A formula on float32 may differ with the width of the register.
  const Type least = {type.dtype, on_singles.empty() ? 2 : vector_bytes_ / size_of(f32)};
  return helper(name, type, operands, [&] {
    std::vector<Code> inputs = parameters(operands.size());
    if (type.lanes < least.lanes && (type.dtype == f64 || !on_singles.empty())) {
      for (Code& input : inputs) input = resize(type, least.lanes, input);
      return returned(resize(least, type.lanes, vector_math(op, least, inputs)));
    }
    if (!on_singles.empty()) return expand(on_singles, type);
    const Type doubles = {f64, std::max(type.lanes, 2)};
    if (!fits(doubles)) {
      return returned(in_halves(f32, type, inputs, [&](Type half, const std::vector<Code>& parts) {
        return vector_math(op, half, parts);
      }));
    }
    for (Code& input : inputs)
      input = type.lanes == 1 ? splat(doubles, input) : convert(f64, type, input);
    const Code result = in_doubles(name, doubles, true, inputs);
    return returned(type.lanes == 1 ? part(doubles, {0, 1}, result)
                                    : convert(f32, doubles, result));
  });
}

Code CVectorOperations::in_doubles(std::string_view name, Type type, bool brief,
                                   const std::vector<Code>& operands) {
  const std::string full = fmt::format("lw_{}_{}{}", name, brief ? "brief_" : "", suffix(type));
  require(full, [&] {
    const std::string body = expand(formula_on_doubles(name, brief).text, type, brief);
    std::vector<Code> declared = parameters(operands.size());
    for (Code& one : declared) one.text = type_name(type) + " " + one.text;
    // The attribute lets a call leave a loop, though a rare lane goes to the C library.
    return fmt::format("static inline __attribute__((const)) {} {} {{\n  {}\n}}\n", type_name(type),
                       c_call(full, declared).text, absl::StrReplaceAll(body, {{"\n", "\n  "}}));
  });
  return c_call(full, operands);
}

}  // namespace loopwright
