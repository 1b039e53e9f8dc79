// Arithmetic on vectors of integers. All of it wraps, and none is undefined.

#include <fmt/core.h>

#include <bit>

#include "codegen/c/c_vector_operations.h"

namespace loopwright {
namespace {

/// The letter that ends an instruction of x86 on integers of that type.
char x86_width(DType type) { return "bwdq"[std::countr_zero(unsigned(size_of(type)))]; }

bool is_quotient(Op op) { return op == Op::floordiv || op == Op::truncdiv; }
bool rounds_down(Op op) { return op == Op::floordiv || op == Op::floormod; }

/// The steps 1, 2, 4 and so on below `end`, each put into `line`.
std::string doubling_steps(int first, int end, std::string_view line) {
  std::string text;
  for (int step = first; step < end; step *= 2) text += fmt::format(fmt::runtime(line), step);
  return text;
}

}  // namespace

Code CVectorOperations::integer_vectors(Op op, Type type, const std::vector<Code>& operands) {
  const std::string_view symbol = c_operator(op);
  const bool multiplies_bytes = op == Op::mul && size_of(type.dtype) == 1;
  if (type.dtype == boolean && op == Op::bit_not) return infix(operands[0], "^", {"1"});
  if (op == Op::abs && !is_signed(type.dtype)) return operands[0];
  if (!symbol.empty() && !multiplies_bytes &&
      (op_info(op).group != OpClass::numeric || !is_signed(type.dtype))) {
    return operands.size() == 1 ? prefix(symbol, operands[0])
                                : infix(operands[0], symbol, operands[1]);
  }
  return helper(op_info(op).name, type, operands, [&] { return integer_source(op, type); });
}

std::string CVectorOperations::integer_source(Op op, Type type) {
  const DType dtype = type.dtype;
  const std::string_view needs = size_of(dtype) == 8 ? "defined(__AVX512VL__)" : "";
  const Type words = {unsigned_type(size_of(dtype)), type.lanes};
  switch (op) {
    case Op::neg:
      return expand("return ($type)-($words)a;", type);
    case Op::mul:
      if (size_of(dtype) == 1) {
        // x86 multiplies no bytes. The low and the high ones of each pair go in turn.
        return expand(fmt::format("#ifdef __SSE2__\nconst {0} x = ({0})a, y = ({0})b;\n"
                                  "return ($type)((x * y & 0xff) | (x >> 8) * (y & 0xff00));\n"
                                  "#else\nreturn ($type)(($words)a * ($words)b);\n#endif",
                                  type_name({u16, held(type).lanes / 2})),
                      type);
      }
      [[fallthrough]];
    case Op::add:
    case Op::sub:
      return expand(fmt::format("return ($type)(($words)a {} ($words)b);", c_operator(op)), type);
    case Op::abs:
      return first_of({x86_for_gcc(type, fmt::format("vpabs{} %1, %0", x86_width(dtype)), needs)},
                      type, 1,
                      expand("const $words minus = ($words)(a < 0);\n"
                             "return ($type)((($words)a ^ minus) - minus);",
                             type));
    case Op::min:
    case Op::max: {
      const std::string text = fmt::format("vp{}{}{} %2, %1, %0", op_info(op).name,
                                           is_signed(dtype) ? 's' : 'u', x86_width(dtype));
      return first_of({x86_for_gcc(type, text, needs)}, type, 2,
                      returned(blend(type, {op == Op::min ? "a < b" : "a > b"}, {"a"}, {"b"})));
    }
    case Op::shl:
    case Op::shr:
      return shift_source(op, type);
    case Op::popcount: {
      // Sums of two bits, then of four and of eight. No bit that crosses a byte is kept.
      const Type pairs = size_of(dtype) == 1 ? Type(u16, held(type).lanes / 2) : words;
      return expand(
                 "$type x = ($type)a;\nx -= x >> 1 & ($word)0x5555555555555555;\n"
                 "x = (x & ($word)0x3333333333333333) + (x >> 2 & ($word)0x3333333333333333);\n"
                 "x = (x + (x >> 4)) & ($word)0x0f0f0f0f0f0f0f0f;\n",
                 pairs) +
             doubling_steps(8, bits_of(dtype), "x += x >> {};\n") +
             expand("return ($type)x & 0x7f;", type);
    }
    case Op::clz: {
      std::string text = expand("$words x = ($words)a;\n", type);
      for (int step = 1; step < bits_of(dtype); step *= 2) {
        text += fmt::format("x |= {};\n",
                            uniform_shift(Op::shr, words, {"x"}, {std::to_string(step)}).text);
      }
      return text + expand("return $popcount(($type)~x);", type);
    }
    default:
      return division_source(op, type);
  }
}

// Where x86 has no arithmetic shift, the sign is extended after a logical one.
Code CVectorOperations::uniform_shift(Op op, Type type, const Code& value, const Code& count) {
  const DType dtype = concrete(type.dtype);
  const std::string name = fmt::format("lw_{}_all_{}", op_info(op).name, suffix(held(type)));
  return helper(name, type, std::vector<Type>{type, dtype}, std::vector{value, count}, [&] {
    const std::string_view symbol = op == Op::shl ? "<<" : ">>";
    const bool extends = op == Op::shr && is_signed(dtype);
    std::string text = fmt::format("const int n = b & {};\n", bits_of(dtype) - 1);
    if (extends && (dtype == i16 || dtype == i32)) return text + "return a >> n;";
    text += size_of(dtype) == 1
                ? fmt::format("const $words x = ($words)(({0})a {1} n) & ($word)(0xff {1} n);\n",
                              type_name({u16, held(type).lanes / 2}), symbol)
                : fmt::format("const $words x = ($words)a {} n;\n", symbol);
    text += extends ? "const $word top = $sign >> n;\nreturn ($type)((x ^ top) - top);"
                    : "return ($type)x;";
    return expand(text, type);
  });
}

std::string CVectorOperations::shift_source(Op op, Type type) {
  const int bits = bits_of(type.dtype);
  if (op == Op::shr && type.dtype == i64) {
    return expand(
        "const $words minus = ($words)(a < 0);\n"
        "return ($type)(((($words)a ^ minus) >> ($words)(b & 63)) ^ minus);",
        type);
  }
  const std::string direct = expand(
      fmt::format(fmt::runtime(op == Op::shl ? "return ($type)(($words)a << ($words)(b & {}));"
                                             : "return a >> (b & {});"),
                  bits - 1),
      type);
  if (bits >= 32) return direct;
  // One step for each bit of the count. A constant count leaves only those that it needs.
  std::string steps;
  for (int step = 1; step < bits; step *= 2) {
    const Code shifted = uniform_shift(op, type, {"a"}, {std::to_string(step)});
    steps += fmt::format("a = {};\n",
                         blend(type, {fmt::format("(b & {0}) == {0}", step)}, shifted, {"a"}).text);
  }
  std::string portable =
      fmt::format("#ifdef __aarch64__\n{}\n#else\n{}return a;\n#endif", direct, steps);
  if (bits == 8) return portable;
  const std::string text = fmt::format("vps{}vw %2, %1, %0", op == Op::shl           ? "ll"
                                                             : is_signed(type.dtype) ? "ra"
                                                                                     : "rl");
  return "b &= 15;\n" +
         first_of({x86(type, text, "defined(__AVX512BW__) && defined(__AVX512VL__)")}, type, 2,
                  portable);
}

// The compilers multiply by the reciprocal. Flipping the bits of a negative number, before and
// after, makes that round down.
Code CVectorOperations::divide_by(Op op, Type type, const Code& value, int64_t divisor) {
  const DType dtype = concrete(type.dtype);
  const Code number = literal(Scalar::from_int(dtype, divisor));
  const bool floors = rounds_down(op) || !is_signed(dtype);
  if (floors && std::has_single_bit(static_cast<uint64_t>(divisor))) {
    const int shift = std::countr_zero(static_cast<uint64_t>(divisor));
    return is_quotient(op) ? uniform_shift(Op::shr, type, value, {std::to_string(shift)})
                           : infix(value, "&", literal(Scalar::from_int(dtype, divisor - 1)));
  }
  const Type whole = held({dtype, type.lanes});
  return helper(fmt::format("{}_by{}", op_info(op).name, divisor), whole, {&value, 1}, [&] {
    if (!is_quotient(op)) {
      const Code quotient = divide_by(floors ? Op::floordiv : Op::truncdiv, whole, {"a"}, divisor);
      const Code product = integer_vectors(Op::mul, whole, {quotient, splat(whole, number)});
      return returned(integer_vectors(Op::sub, whole, {{"a"}, product}));
    }
    if (floors && is_signed(dtype)) {
      const Type words = {unsigned_type(size_of(dtype)), whole.lanes};
      const Code quotient = divide_by(op, words, {"($words)a ^ minus"}, divisor);
      return expand(
          fmt::format("const $words minus = ($words)(a < 0);\nreturn ($type)({} ^ minus);",
                      quotient.text),
          whole);
    }
    if (size_of(dtype) > 1) return fmt::format("return a / {};", number.text);
    // The even bytes and the odd ones are divided where they are.
    return fmt::format(
        "const {1} even = ({1})(({2})a << 8) >> 8, odd = ({1})a >> 8;\n"
        "return ({0})((({2})(even / {3}) & 0xff) | ({2})(odd / {3}) << 8);",
        type_name(whole), type_name({is_signed(dtype) ? i16 : u16, whole.lanes / 2}),
        type_name({u16, whole.lanes / 2}), number.text);
  });
}

std::string CVectorOperations::division_source(Op op, Type type) {
  if (size_of(type.dtype) == 8) return lane_loop(op, type);
  const Code quotient =
      quotient_in_floats(type, {{"a"}, {expand("b | (($type)(b == 0) & 1)", type)}});
  const Code product = integer_vectors(Op::mul, type, {{"q"}, {"b"}});
  std::string text = fmt::format("$type q = {};\n", quotient.text);
  const bool corrects = rounds_down(op) && is_signed(type.dtype);
  if (corrects || !is_quotient(op))
    text += fmt::format("$type r = {};\n", integer_vectors(Op::sub, type, {{"a"}, product}).text);
  if (corrects) {
    text += "const $type over = ($type)((r != 0) & ((r ^ b) < 0));\n";
    text += is_quotient(op) ? "q = $add(q, over);\n" : "r = $add(r, over & b);\n";
  }
  return expand(text + fmt::format("return {} & ($type)(b != 0);", is_quotient(op) ? 'q' : 'r'),
                type);
}

// A float with more bits than the dividend never rounds a quotient up to the next integer.
Code CVectorOperations::quotient_in_floats(Type type, const std::vector<Code>& operands) {
  const Type floats = {size_of(type.dtype) == 4 ? f64 : f32, type.lanes};
  return helper("quotient", type, operands, [&] {
    if (!fits(floats)) {
      return returned(in_halves(type.dtype, type, {{"a"}, {"b"}},
                                [&](Type half, const std::vector<Code>& parts) {
                                  return quotient_in_floats(half, parts);
                                }));
    }
    const Code exact =
        infix(convert(floats.dtype, type, {"a"}), "/", convert(floats.dtype, type, {"b"}));
    const Type whole = mask_type(floats);
    if (floats.dtype == f32)
      return returned(convert(type.dtype, whole, builtin_convert(whole, exact)));
    // Adding 1.5 * 2^52 leaves the integer in the low bits.
    const Code shifted = infix(float_vectors(Op::trunc, floats, {exact}), "+", {"0x1.8p52"});
    return returned(convert(type.dtype, whole, c_cast(type_name(whole), shifted)));
  });
}

Code CVectorOperations::dot_product(Type type, DType a_part, DType b_part, const Code& sum,
                                    const Code& a, const Code& b) {
  if (a_part == i8 && b_part == u8) return dot_product(type, b_part, a_part, sum, b, a);
  const std::string stem = fmt::format("dot_{}_{}", suffix(a_part), suffix(b_part));
  return helper(stem, type, std::vector{sum, a, b}, [&] {
    std::vector<Instruction> fused;
    if (a_part == i16 || a_part != b_part) {
      const std::string text = a_part == i16 ? "vpdpwssd %2, %1, %0" : "vpdpbusd %2, %1, %0";
      fused.push_back(x86(type, text, "defined(__AVX512VNNI__) && defined(__AVX512VL__)"));
      if (bytes_of(type) < 64)
        fused.push_back(x86(type, "%{vex%} " + text, "defined(__AVXVNNI__)"));
    } else {
      fused.push_back(neon(type,
                           fmt::format("{}dot %0.4s, %1.16b, %2.16b", a_part == i8 ? 's' : 'u'),
                           "defined(__ARM_FEATURE_DOTPROD)"));
    }
    for (Instruction& one : fused) one.accumulates = true;
    if (a_part == i16) {
      const Code products = helper("pair_products", type, std::vector<Code>{{"b"}, {"c"}}, [&] {
        return first_of(
            {x86(type, "vpmaddwd %2, %1, %0")}, type, 2,
            expand(
                "const $ints x = ($ints)(($words)a << 16) >> 16, y = ($ints)(($words)b << 16) >> "
                "16;\n"
                "return ($type)(($words)(x * y) + ($words)((($ints)a >> 16) * (($ints)b >> 16)));",
                type));
      });
      return first_of(fused, type, 3, returned(integer_vectors(Op::add, type, {{"a"}, products})));
    }
    // The even bytes and the odd ones become int16 where they are.
    const auto bytes = [&](DType part_type, char name, bool odd) -> Code {
      const std::string ints = type_name({i16, 2 * type.lanes});
      const std::string words = type_name({u16, 2 * type.lanes});
      const char* text = part_type == u8 ? (odd ? "({1}){2} >> 8" : "({1}){2} & 0xff")
                         : odd           ? "({0}){2} >> 8"
                                         : "({0})(({1}){2} << 8) >> 8";
      return c_cast(type_name(type),
                    {fmt::format(fmt::runtime(text), ints, words, name), Binding::bitwise});
    };
    Code total = {"a"};
    for (const bool odd : {false, true})
      total = dot_product(type, i16, i16, total, bytes(a_part, 'b', odd), bytes(b_part, 'c', odd));
    return first_of(fused, type, 3, returned(total));
  });
}

}  // namespace loopwright
