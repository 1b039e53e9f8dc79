// The Emitter's literals, operations and conversions: the IR's arithmetic, spelled in C.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "codegen/source/emitter.h"

namespace loopwright {
namespace {

Code number(std::string text, bool is_int = false) {
  const Binding binding = text.starts_with('-') ? Binding::unary : Binding::primary;
  return {std::move(text), binding, is_int};
}

Code integer_literal(const Scalar& value) {
  if (value.dtype() == u32) return number(fmt::format("{}u", value.as_uint()));
  if (value.dtype() == u64) return number(fmt::format("{}ull", value.as_uint()));
  const int64_t n = value.as_int();
  // In C a minus sign is an operator, so the least value of a type has no literal.
  if (n == INT64_MIN || n == INT32_MIN)
    return {fmt::format("({} - 1)", n + 1), Binding::primary, n == INT32_MIN};
  return number(std::to_string(n), n >= INT32_MIN && n <= INT32_MAX);
}

/// Division for every divisor: 0 gives 0, and the least value over -1 wraps.
std::string division_text(Op op, bool is_signed, const std::string& unsigned_name) {
  const bool quotient = op == Op::floordiv || op == Op::truncdiv;
  if (!is_signed) return quotient ? "return b == 0 ? 0 : a / b;" : "return b == 0 ? 0 : a % b;";
  if (quotient) {
    return fmt::format("if (b == 0 || b == -1) return b == 0 ? 0 : 0 - ({})a;\nreturn a / b{};",
                       unsigned_name,
                       op == Op::floordiv ? " - (a % b != 0 && (a < 0) != (b < 0))" : "");
  }
  return fmt::format("if (b == 0 || b == -1) return 0;\nreturn a % b{};",
                     op == Op::floormod ? " + (a % b != 0 && (a < 0) != (b < 0) ? b : 0)" : "");
}

}  // namespace

std::string_view c_operator(Op op) {
  constexpr std::pair<Op, std::string_view> kOperators[] = {
      {Op::neg, "-"},          {Op::add, "+"},         {Op::sub, "-"},     {Op::mul, "*"},
      {Op::div, "/"},          {Op::eq, "=="},         {Op::ne, "!="},     {Op::lt, "<"},
      {Op::le, "<="},          {Op::gt, ">"},          {Op::ge, ">="},     {Op::logical_not, "!"},
      {Op::logical_and, "&&"}, {Op::logical_or, "||"}, {Op::bit_not, "~"}, {Op::bit_and, "&"},
      {Op::bit_or, "|"},       {Op::bit_xor, "^"}};
  for (const auto& [known, symbol] : kOperators) {
    if (known == op) return symbol;
  }
  return "";
}

Code Emitter::literal(const Scalar& value) {
  const DType type = value.dtype();
  if (type == DType::handle) return c_cast("void*", number(std::to_string(value.as_uint())));
  if (!is_float(type)) return integer_literal(value);
  if (is_half(type)) return {fmt::format("0x{:04x} /* {} */", value.code(), to_string(value))};
  if (!std::isfinite(value.as_float())) {
    const std::string stem = std::isnan(value.as_float()) ? "nan" : "infinity";
    const DType word = unsigned_type(size_of(type));
    const Code magnitude = helper(stem, type, {}, [&] {
      const Scalar positive = Scalar::from_float(type, std::fabs(value.as_float()));
      return fmt::format("return {};",
                         bit_cast(type, word, {fmt::format("{:#x}", positive.code())}).text);
    });
    return std::signbit(value.as_float()) ? prefix("-", magnitude) : magnitude;
  }
  std::string text = to_string(value);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return number(type == f32 ? text + "f" : text);
}

Code Emitter::operation(Op op, DType type, std::vector<Code> operands) {
  const OpClass group = op_info(op).group;
  if (is_half(type)) {
    if (const std::string native = half_operation(op, type); !native.empty())
      return helper(op_info(op).name, type, operands, [&] { return std::string(native); });
    for (Code& operand : operands) operand = conversion(f32, type, operand);
    Code result = operation(op, f32, std::move(operands));
    return group == OpClass::comparison || group == OpClass::float_test
               ? result
               : conversion(type, f32, result);
  }
  if (op == Op::logical_not || (op == Op::bit_not && type == boolean))
    return prefix("!", operands[0]);
  if (group == OpClass::comparison || group == OpClass::logical ||
      (group == OpClass::bitwise && type == boolean)) {
    return infix(operands[0], c_operator(op), operands[1]);
  }
  if (is_float(type)) return float_operation(op, type, operands);
  return type == DType::index ? index_operation(op, std::move(operands))
                              : integer_operation(op, type, operands);
}

/// An index never overflows, so the operators of C serve.
Code Emitter::index_operation(Op op, std::vector<Code> operands) {
  const std::string_view symbol = c_operator(op);
  if (symbol.empty()) return integer_operation(op, index_type_, operands);
  if (std::all_of(operands.begin(), operands.end(), [](const Code& code) { return code.is_int; })) {
    operands[0] = c_cast(type_name(DType::index), operands[0]);
  }
  if (operands.size() == 1) return prefix(symbol, operands[0]);
  if (op == Op::add && operands[1].is_int && operands[1].binding == Binding::unary &&
      operands[1].text.starts_with('-')) {
    return infix(operands[0], "-", {operands[1].text.substr(1)});
  }
  return infix(operands[0], symbol, operands[1]);
}

Code Emitter::integer_operation(Op op, DType type, const std::vector<Code>& operands) {
  const std::string_view symbol = c_operator(op);
  const int bits = bits_of(type);
  if (!symbol.empty() && bits >= 32 &&
      (is_unsigned(type) || op_info(op).group == OpClass::bitwise)) {
    Code result = operands.size() == 1 ? prefix(symbol, operands[0])
                                       : infix(operands[0], symbol, operands[1]);
    result.is_int = operands.front().is_int && operands.back().is_int;
    return result;
  }
  return helper(op_info(op).name, type, operands, [&]() -> std::string {
    // Arithmetic in an unsigned type that is not promoted wraps, and returning it drops the excess.
    const std::string wide = bits == 64 ? "uint64_t" : "uint32_t";
    switch (op) {
      case Op::neg:
        return fmt::format("return 0 - ({})a;", wide);
      case Op::bit_not:
        return "return ~a;";
      case Op::abs:
        return is_signed(type) ? fmt::format("return a < 0 ? 0 - ({0})a : ({0})a;", wide)
                               : "return a;";
      case Op::min:
      case Op::max:
        return fmt::format("return a {} b ? a : b;", op == Op::min ? '<' : '>');
      case Op::shl:
        return fmt::format("return ({})a << (b & {});", wide, bits - 1);
      case Op::shr:
        return fmt::format("return a >> (b & {});", bits - 1);
      case Op::popcount:
      case Op::clz: {
        const DType word = bits == 64 ? u64 : u32;
        const Code value = c_cast(type_name(unsigned_type(bits / 8)), {"a"});
        const Code count = helper(fmt::format("{}_nonzero", op_info(op).name), word, {&value, 1},
                                  [&] { return count_bits(op, bits_of(word)); });
        if (op == Op::popcount) return fmt::format("return a == 0 ? 0 : {};", count.text);
        return fmt::format("return a == 0 ? {} : {} - {};", bits, count.text, bits_of(word) - bits);
      }
      default:
        return symbol.empty() ? division_text(op, is_signed(type), wide)
                              : fmt::format("return ({0})a {1} ({0})b;", wide, symbol);
    }
  });
}

std::string Emitter::count_bits(Op op, int bits) {
  return fmt::format("return __builtin_{}{}(a);", op_info(op).name, bits == 64 ? "ll" : "");
}

Code Emitter::float_operation(Op op, DType type, const std::vector<Code>& operands) {
  if (const std::string_view symbol = c_operator(op); !symbol.empty()) {
    return operands.size() == 1 ? prefix(symbol, operands[0])
                                : infix(operands[0], symbol, operands[1]);
  }
  const auto math = [&](std::string_view name) {
    return math_function(std::string(name) + (type == f32 ? "f" : ""));
  };
  const std::string_view name = op_info(op).name;
  const auto formula = [&](const std::string& text) {
    return helper(name, type, operands, [&] { return "return " + text + ";"; });
  };
  const Type param = type;
  switch (op) {
    case Op::min:
    case Op::max:
      return formula(fmt::format("a {} b || b != b ? a : b", op == Op::min ? '<' : '>'));
    case Op::mul_add:
      return c_call(math("fma"), operands);
    case Op::exp10:  // Standard C lacks it.
      return formula(fmt::format("{}(10, a)", math("pow")));
    case Op::rsqrt:
      return formula(fmt::format("1 / {}(a)", math("sqrt")));
    case Op::sigmoid:
      return helper(name, type, operands, [&] {
        const Code power = operation(Op::exp, type, {{"-a"}});
        return fmt::format("return 1 / {};",
                           operation(Op::add, type, {{"1"}, power}).at_least(Binding::unary));
      });
    case Op::isnan:
    case Op::isinf:
      return helper(
          fmt::format("lw_{}_{}", name, suffix(type)), boolean, {&param, 1}, operands,
          [&] { return op == Op::isnan ? "return a != a;" : "return a == a && a - a != 0;"; });
    default:
      return c_call(math(op == Op::abs ? "fabs" : op == Op::round ? "rint" : name), operands);
  }
}

Code Emitter::conversion(DType to, DType from, const Code& value) {
  if (concrete(to) == concrete(from)) return value;
  if (is_half(from)) {
    const Type param = from;
    return conversion(to, f32,
                      helper("lw_widen_" + suffix(from), f32, {&param, 1}, {&value, 1},
                             [&] { return half_conversion(from, true); }));
  }
  if (to == boolean) return infix(value, "!=", {"0"});
  if (is_half(to)) return narrow_to_half(to, from, value);
  if (is_float(from) && is_integer(to)) return saturate(concrete(to), from, value);
  return c_cast(type_name(to), value);
}

/// A value that a float may not hold is first rounded to odd, which keeps the second rounding
/// right.
Code Emitter::narrow_to_half(DType to, DType from, const Code& value) {
  const Type source = concrete(from);
  const Type single = f32;
  Code narrow = value;
  if (from == f64) {
    narrow = helper("lw_round_odd_f64", f32, {&source, 1}, {&value, 1}, [&] {
      const Code bits = bit_cast(u32, f32, {"near"});
      return fmt::format(
          "const float near = (float)a;\nif (near == a || a != a) return near;\nconst uint32_t "
          "toward_zero = {} - (a > 0 ? near > a : near < a);\nreturn {};",
          bits.text, bit_cast(f32, u32, {"toward_zero | 1", Binding::bitwise}).text);
    });
  } else if (is_integer(from) && size_of(source.dtype) >= 4 && to == bf16) {
    narrow = helper("lw_round_odd_" + suffix(source), f32, {&source, 1}, {&value, 1}, [&] {
      return fmt::format(
          "const int negative = {};\nuint64_t kept = negative ? 0 - (uint64_t)a : "
          "(uint64_t)a;\nfloat scale = negative ? -1 : 1;\n"
          "for (; kept >> 24; scale *= 2) kept = (kept >> 1) | (kept & 1);\nreturn scale * kept;",
          is_signed(from) ? "a < 0" : "0");
    });
  } else {
    narrow = conversion(f32, from, value);
  }
  return helper("lw_narrow_" + suffix(to), to, {&single, 1}, {&narrow, 1},
                [&] { return half_conversion(to, false); });
}

Code Emitter::saturate(DType to, DType from, const Code& value) {
  const Type source = from;
  return helper(
      fmt::format("lw_{}_from_{}", suffix(to), suffix(from)), to, {&source, 1}, {&value, 1}, [&] {
        // The greatest integer may round up as a float, to a power of two that is out of range too.
        const Scalar low = Scalar::lowest(to);
        const Scalar high = Scalar::highest(to);
        return fmt::format("if (a != a) return 0;\nreturn a <= {} ? {} : a >= {} ? {} : ({})a;",
                           literal(low.cast(from)).text, literal(low).text,
                           literal(high.cast(from)).text, literal(high).text, type_name(to));
      });
}

Code Emitter::bit_cast(DType to, DType from, const Code& value) {
  const bool is_wide_float = to == f32 || to == f64 || from == f32 || from == f64;
  if (!is_wide_float) return c_cast(type_name(to), value);
  const Type source = from;
  return helper(fmt::format("lw_{}_as_{}", suffix(from), suffix(to)), to, {&source, 1}, {&value, 1},
                [&] {
                  return fmt::format("union {{ {} from; {} to; }} bits = {{a}};\nreturn bits.to;",
                                     type_name(from), type_name(to));
                });
}

std::string Emitter::half_conversion(DType half, bool widen) {
  const auto as_float = [&](const char* bits) { return bit_cast(f32, u32, {bits}).text; };
  const auto as_bits = [&](const char* value) { return bit_cast(u32, f32, {value}).text; };
  if (half == bf16 && widen) return fmt::format("return {};", as_float("(uint32_t)a << 16"));
  if (half == bf16) {
    return fmt::format(
        "const uint32_t bits = {};\nreturn a != a ? (bits >> 16) | 0x40 : (bits + 0x7fff + ((bits "
        ">> 16) & 1)) >> 16;",
        as_bits("a"));
  }
  if (widen) {
    return fmt::format(
        "const uint32_t rest = a & 0x7fff, shifted = rest << 13;\n"
        "const float size = rest < 0x400 ? rest * 0x1p-24f : {};\n"
        "return a >> 15 ? -size : size;",
        as_float("shifted + (rest >= 0x7c00 ? 0x70000000 : 0x38000000)"));
  }
  // Adding 0.5 leaves a subnormal's rounded mantissa in the lowest bits.
  return fmt::format(
      "const uint32_t sign = ({0} >> 16) & 0x8000, rest = {0} & 0x7fffffff;\n"
      "if (rest >= 0x47800000) return sign | (a != a ? 0x7e00 : 0x7c00);\n"
      "if (rest < 0x38800000) return sign | ({1} & 0x7ff);\n"
      "return sign | ((rest - 0x38000000 + 0xfff + ((rest >> 13) & 1)) >> 13);",
      as_bits("a"), as_bits("(a < 0 ? -a : a) + 0.5f"));
}

}  // namespace loopwright
