// Casts of vectors. GCC's __builtin_convertvector takes the lanes apart unless the width changes by
// at most a factor of two, and widens in two halves even then.

#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "codegen/c/c_vector_operations.h"

namespace loopwright {
namespace {

char width_letter(DType type) { return "bwdq"[std::countr_zero(unsigned(size_of(type)))]; }

DType integer_like(DType type, int bytes) {
  return is_signed(type) ? signed_type(bytes) : unsigned_type(bytes);
}

// Adding 0.5 leaves a subnormal's rounded mantissa in the lowest bits.
constexpr std::string_view kFloat16Bits = R"(const $ints rest = ($ints)a & 0x7fffffff;
const $words normal = (($words)rest - 0x38000000 + 0xfff + ($words)(rest >> 13 & 1)) >> 13;
const $type finite = $select(rest < 0x38800000, ($type)(($ints)(($type)rest + 0.5f) & 0x7ff),
                             ($type)normal);
const $words code = ($words)$select(rest < 0x47800000, finite, ($type)(((a != a) & 0x200) | 0x7c00));
const $words bits = code | (($words)a >> 16 & 0x8000);
)";

constexpr std::string_view kFloat16Value = R"(const $ints rest = ($ints)bits & 0x7fff;
const $ints normal = (rest << 13) + 0x38000000 + ((rest >= 0x7c00) & 0x38000000);
const $type size = $select(rest < 0x400, __builtin_convertvector(rest, $type) * 0x1p-24f, ($type)normal);
return ($type)(($words)size | (bits & 0x8000) << 16);)";

constexpr std::string_view kBfloat16Bits = R"(const $words whole = ($words)a;
const $words bits = ($words)$select(a != a, ($type)(whole | 0x400000),
                                    ($type)(whole + 0x7fff + (whole >> 16 & 1))) >> 16;
)";

}  // namespace

Code CVectorOperations::builtin_convert(Type to, const Code& value) {
  return c_call("__builtin_convertvector", {value, {type_name(to)}});
}

Code CVectorOperations::convert(DType to, Type from, const Code& value) {
  if (concrete(to) == concrete(from.dtype)) return value;
  const Type source = {from.dtype == boolean ? u8 : concrete(from.dtype), from.lanes};
  const Type result = {concrete(to), from.lanes};
  if (is_integer(to) && is_integer(source.dtype) && size_of(to) == size_of(source.dtype))
    return c_cast(type_name(result), value);
  return helper(fmt::format("lw_{}_from_{}", suffix(result), suffix(source)), result, {&source, 1},
                {&value, 1}, [&] { return conversion_source(result, source); });
}

std::string CVectorOperations::conversion_source(Type to, Type from) {
  const auto through = [&](DType step) {
    if (fits({step, from.lanes}))
      return returned(convert(to.dtype, {step, from.lanes}, convert(step, from, {"a"})));
    return returned(in_halves(to.dtype, from, {{"a"}}, [&](Type half, const std::vector<Code>& a) {
      return convert(to.dtype, half, a[0]);
    }));
  };
  const int to_size = size_of(to.dtype);
  const int from_size = size_of(from.dtype);
  const bool needs_doubles = to.dtype == bf16 && is_integer(from.dtype) && from_size >= 4;
  // Two lanes of 32 bits fill no register.
  if (to.lanes == 2 && !needs_doubles && std::max(to_size, from_size) == 4 &&
      std::min(to_size, from_size) < 4) {
    const Code four = convert(to.dtype, {from.dtype, 4}, resize(from, 4, {"a"}));
    return returned(resize({to.dtype, 4}, 2, four));
  }
  if (is_half(from.dtype)) return to.dtype == f32 ? from_half_source(from) : through(f32);
  if (to.dtype == boolean) {
    const Code mask = c_cast(type_name(mask_type(from)), {"a != 0", Binding::comparison});
    return returned(infix(convert(u8, mask_type(from), mask), "&", {"1"}));
  }
  if (is_half(to.dtype)) {
    if (is_float(from.dtype)) return to_half_source(to, from);
    // An integer that a float32 does not hold is too great for a float16 anyway.
    if (!needs_doubles) return through(f32);
    if (from_size == 4) return through(f64);
    return returned(convert(to.dtype, {f64, from.lanes}, rounded_to_odd(from, {"a"})));
  }
  if (is_float(to.dtype)) return from_size < 4 ? through(i32) : to_float_source(to, from);
  if (!is_float(from.dtype))
    return to_size > from_size ? widening_source(to, from) : truncation_source(to, from);
  return to_size == 8 && from_size == 4 ? through(f64) : saturation_source(to, from);
}

std::string CVectorOperations::widening_source(Type to, Type from) {
  const Type whole = held(to);
  const int size = size_of(from.dtype);
  std::string portable;
  if (size_of(to.dtype) > 2 * size) {
    const DType step = integer_like(from.dtype, 2 * size);
    portable = returned(convert(to.dtype, {step, from.lanes}, convert(step, from, {"a"})));
  } else if (held(from).lanes == whole.lanes) {
    portable = returned(builtin_convert(to, {"a"}));
  } else {
    portable = fmt::format(
        "typedef {} low __attribute__((vector_size(8)));\n"
        "const union {{ {} whole; low first; }} u = {{a}};\n{}",
        c_type(from.dtype), type_name(from), returned(builtin_convert(to, {"u.first"})));
  }
  if (bytes_of(held(from)) < 16) return portable;
  const std::string text = fmt::format("vpmov{}x{}{} %1, %0", is_signed(from.dtype) ? 's' : 'z',
                                       width_letter(from.dtype), width_letter(to.dtype));
  // Clang would take a source that fills no register through the integer registers.
  return first_of({x86_for_gcc(to, text), held(from) == from ? Instruction() : x86(to, text)}, to,
                  1, portable);
}

std::string CVectorOperations::truncation_source(Type to, Type from) {
  const int ratio = size_of(from.dtype) / size_of(to.dtype);
  std::string portable;
  if (ratio == 2 && held(to) == to && (size_of(from.dtype) < 8 || from.lanes == 2)) {
    portable = returned(builtin_convert(to, {"a"}));
  } else if (ratio > 2 && bytes_of(from) > 16) {
    portable =
        returned(in_halves(to.dtype, from, {{"a"}}, [&](Type half, const std::vector<Code>& a) {
          return convert(to.dtype, half, a[0]);
        }));
  } else {
    const Type parts = {to.dtype, held(from).lanes * ratio};
    std::vector<int> lanes(parts.lanes);
    for (int lane = 0; lane < parts.lanes; ++lane) lanes[lane] = lane * ratio % parts.lanes;
    const Code source = c_cast(type_name(parts), {"a"});
    portable = returned(part(parts, {0, to.lanes}, shuffle(parts, lanes, source, source)));
  }
  if (bytes_of(from) != 64) return portable;
  const std::string text =
      fmt::format("vpmov{}{} %1, %0", width_letter(from.dtype), width_letter(to.dtype));
  return first_of({x86(from, text)}, to, 1, portable);
}

Code CVectorOperations::pack(Type from, const Code& low, const Code& high) {
  const Type to = {integer_like(from.dtype, size_of(from.dtype) / 2), 2 * from.lanes};
  if (bytes_of(from) != 16 && bytes_of(from) != 32) {
    return join({to.dtype, from.lanes},
                std::vector{convert(to.dtype, from, low), convert(to.dtype, from, high)});
  }
  std::vector<int> lanes(to.lanes);
  for (int lane = 0; lane < to.lanes; ++lane) lanes[lane] = 2 * lane;
  return shuffle(to, lanes, c_cast(type_name(to), low), c_cast(type_name(to), high));
}

// The bits that a double would drop go into the lowest one that it keeps.
Code CVectorOperations::rounded_to_odd(Type from, const Code& value) {
  const Type doubles = {f64, from.lanes};
  return helper("lw_round_odd_" + suffix(from), doubles, {&from, 1}, {&value, 1}, [&] {
    const Code kept = convert(f64, from, {"($type)((x | ((x & low) + low)) & ~low)"});
    return expand(
        fmt::format("const $words x = ($words)a, low = ($words)({} != 0) & 0x7ff;\n{}",
                    from.dtype == i64 ? "(x + (1ull << 53)) >> 54" : "x >> 53", returned(kept)),
        from);
  });
}

std::string CVectorOperations::to_float_source(Type to, Type from) {
  const std::string direct = returned(builtin_convert(to, {"a"}));
  if (size_of(from.dtype) == 4 && to.dtype == f64) {
    if (from.dtype == u32) {
      const Type ints = mask_type(from);
      const Code lowered = c_cast(type_name(ints), {"a ^ 0x80000000u", Binding::bitwise});
      return returned(infix(convert(f64, ints, lowered), "+", {"0x1p31"}));
    }
    if (from.lanes == 2) return direct;
    return first_of({x86_for_gcc(to, from.dtype == f32 ? "vcvtps2pd %1, %0" : "vcvtdq2pd %1, %0")},
                    to, 1, direct);
  }
  if (size_of(from.dtype) == 4 || from.dtype == f64) return direct;
  if (to.dtype == f32)
    return returned(convert(f32, {f64, from.lanes}, rounded_to_odd(from, {"a"})));
  // Each half becomes the low bits of a double. Only their sum rounds.
  const bool has_sign = is_signed(from.dtype);
  return expand(
      fmt::format("#if defined(__AVX512DQ__) && defined(__AVX512VL__) || defined(__aarch64__)\n{}\n"
                  "#else\nconst $type high = ($type)((($words)a >> 32) ^ {});\n"
                  "const $type low = ($type)((($words)a & 0xffffffff) | 0x4330000000000000);\n"
                  "return high - (0x1p84 + 0x1p52{}) + low;\n#endif",
                  direct, has_sign ? "0x4530000080000000" : "0x4530000000000000",
                  has_sign ? " + 0x1p63" : ""),
      to);
}

// The float is clamped to those that the integer holds. If the greatest integer is not among them,
// what lies above them gets its missing bits afterwards.
std::string CVectorOperations::saturation_source(Type to, Type from) {
  const Scalar highest = Scalar::highest(to.dtype);
  const int digits = bits_of(to.dtype) - (is_signed(to.dtype) ? 1 : 0);
  const int missing = std::max(0, digits - (from.dtype == f32 ? 24 : 53));
  const Code top =
      literal(Scalar::from_float(from.dtype, std::ldexp(1.0, digits) - std::ldexp(1.0, missing)));
  std::string text = fmt::format("const $type x = $lesser($greater({}, $splat({})), $splat({}));\n",
                                 is_signed(to.dtype) ? "($type)(($ints)a & (a == a))" : "a",
                                 literal(Scalar::lowest(to.dtype).cast(from.dtype)).text, top.text);
  Type whole = {i32, from.lanes};
  Code result = builtin_convert(whole, {"x"});
  if (from.dtype == f64 && digits >= 32) {
    whole.dtype = u64;
    text += "const $type t = $trunc(x), high = $floor(t * 0x1p-32), low = t - high * 0x1p32;\n";
    result = {"($words)(high + 0x1.8p52) << 32 | (($words)(low + 0x1p52) & 0xffffffff)",
              Binding::bitwise};
  } else if (to.dtype == u32) {
    whole.dtype = u32;
    text += "const $ints big = x >= 0x1p31f;\n";
    const Code rest = builtin_convert({i32, from.lanes}, {"x - ($type)(big & 0x4f000000)"});
    result = {fmt::format("($words){} | ($words)big << 31", rest.text), Binding::bitwise};
  }
  result = convert(to.dtype, whole, result);
  if (missing > 0) {
    const Code above = c_cast(type_name(to), infix({"a"}, ">", top));
    result = infix(result, "|", infix(above, "&", literal(highest)));
  }
  return expand(text + returned(result), from);
}

std::string CVectorOperations::from_half_source(Type from) {
  const Type singles = {f32, from.lanes};
  const std::string start =
      fmt::format("const $words bits = {};\n", convert(u32, {u16, from.lanes}, {"a"}).text);
  if (from.dtype == bf16) return expand(start + "return ($type)(bits << 16);", singles);
  return first_of(
      {x86_for_gcc(singles, "vcvtph2ps %1, %0", "defined(__F16C__)"),
       x86(singles, "vcvtph2ps %1, %0", "defined(__F16C__)"), neon(singles, "fcvtl %0.4s, %1.4h")},
      singles, 1, expand(start + std::string(kFloat16Value), singles));
}

std::string CVectorOperations::to_half_source(Type to, Type from) {
  const Type singles = {f32, from.lanes};
  if (from.dtype == f64) {
    // Rounded to odd in 13 bits, which a float32 holds exactly wherever the half is not 0.
    const Code kept = convert(f32, from, {"($type)((x | ((x & low) + low)) & ~low)"});
    return expand("const $words x = ($words)a;\nconst $word low = 0xffffffffff;\n" +
                      returned(convert(to.dtype, singles, kept)),
                  from);
  }
  const std::string portable = expand(to.dtype == f16 ? kFloat16Bits : kBfloat16Bits, from) +
                               returned(convert(u16, {u32, from.lanes}, {"bits"}));
  if (to.dtype == bf16) return portable;
  return first_of(
      {x86(from, "vcvtps2ph $0, %1, %0", "defined(__F16C__)"), neon(from, "fcvtn %0.4h, %1.4s")},
      to, 1, portable);
}

std::string CVectorOperations::half_conversion(DType half, bool widen) {
  std::string portable = Emitter::half_conversion(half, widen);
  if (half != f16) return portable;
  return fmt::format(
      "#ifdef __F16C__\n{} r;\n__asm__(\"{} %1, %0\" : \"=x\"(r) : \"x\"({}));\nreturn r[0];\n"
      "#else\n{}\n#endif",
      type_name(widen ? Type(f32, 4) : Type(u16, 8)), widen ? "vcvtph2ps" : "vcvtps2ph $0,",
      braced(widen ? Type(u32, 4) : Type(f32, 4), {"a"}).text, portable);
}

}  // namespace loopwright
