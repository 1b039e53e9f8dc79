#include "sim/instructions/tensor_core.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

#include "runtime/numbers/small_float.h"
#include "sim/instructions/numbers.h"

namespace loopwright::sim {
namespace {

using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));

constexpr uint32_t kExponentBits = 0x7f800000;

float power_of(float value, float least) {
  if (value == 0) return 0;
  return std::max(std::bit_cast<float>(std::bit_cast<uint32_t>(value) & kExponentBits), least);
}

struct Factor {
  float value;
  float power;
};

/// For each code of a small format.
template <DType kType>
const std::vector<Factor>& factors_of() {
  static const std::vector<Factor> table = [] {
    const FloatFormat format = info_of(kType).format;
    std::vector<Factor> all(2 * format.sign_bit());
    for (size_t code = 0; code < all.size(); ++code) {
      const auto value = static_cast<float>(decode_float(format, code));
      all[code] = {value, power_of(value, std::ldexp(1.0F, 1 - format.bias()))};
    }
    return all;
  }();
  return table;
}

Floats four_at(const void* first) {
  Floats four;
  std::memcpy(&four, first, sizeof four);
  return four;
}

/// Adds one block of products, those from row `first` of the factors on.
class BlockSum {
 public:
  BlockSum(const SumRule& rule, const Factors& a, const Factors& b)
      : a_(a), b_(b), to_half_(rule.result == Type::f16) {
    const bool coarse = is_float8(a.type) && (rule.warpgroup || rule.architecture == 89);
    uint32_t block_bytes = rule.architecture >= 90 ? 32 : 16;
    // Until sm_120, mma of 8-bit floats goes through the float16 units.
    if (is_float8(a.type) && !rule.warpgroup && rule.architecture < 120) block_bytes = 16;
    length = std::min(a.depth, block_bytes / size_of(a.type));
    const int usual_bits = rule.architecture >= 90 ? 25 : 24;
    units_ = std::ldexp(1.0F, coarse ? 13 : usual_bits);
    kept_bits_ = coarse ? 13 : 23;
    zero_power_ = std::ldexp(1.0, (to_half_ ? 4 : -108) - usual_bits);
  }

  /// For any numbers.
  float one(uint32_t row, uint32_t column, float old) const {
    const auto term_power = [&](double power) { return power == 0 ? zero_power_ : power; };
    double top = term_power(power_of(old, least_power()));
    double plain = old;
    for (uint32_t k = first; k < first + length; ++k) {
      const uint32_t i = k * a_.width + row, j = k * b_.width + column;
      top = std::max(top, term_power(double{a_.powers[i]} * b_.powers[j]));
      plain += double{a_.values[i]} * b_.values[j];
    }
    if (std::isnan(plain)) return std::bit_cast<float>(0x7fffffffU);
    if (std::isinf(plain)) return static_cast<float>(plain);
    const double unit = top / units_;
    double sum = std::trunc(old / unit);
    for (uint32_t k = first; k < first + length; ++k) {
      sum += std::trunc(double{a_.values[k * a_.width + row]} * b_.values[k * b_.width + column] /
                        unit);
    }
    sum *= unit;
    if (to_half_) return round_to_half(sum);
    if (sum == 0) return 0;
    if (std::abs(sum) >= 0x1p128) return sum > 0 ? INFINITY : -INFINITY;
    const double last_place = std::ldexp(1.0, std::max(std::ilogb(sum), -126) - kept_bits_);
    return static_cast<float>(std::trunc(sum / last_place) * last_place) + 0.0F;
  }

  /// The same for four neighbours, with floats and integers. Returns false if those cannot do it.
  bool four(uint32_t row, uint32_t column, uint32_t* sums) const {
    const Floats old = four_at(sums);
    const size_t a_step = a_.width, b_step = b_.width;
    const size_t a_first = first * a_step + row, b_first = first * b_step + column;
    const auto greater = [](Floats x, Floats y) { return x > y ? x : y; };
    Floats top =
        std::bit_cast<Floats>(std::bit_cast<Ints>(old) & static_cast<int32_t>(kExponentBits));
    top = old != 0 ? greater(top, Floats{} + least_power()) : top;
    Floats other_top = {};
    for (size_t k = 0; k < length; k += 2) {
      const float* x = &a_.powers[a_first + k * a_step];
      const float* y = &b_.powers[b_first + k * b_step];
      top = greater(top, x[0] * four_at(y));
      other_top = greater(other_top, x[a_step] * four_at(y + b_step));
    }
    top = greater(top, other_top);
    top = top == 0 ? Floats{} + 1 : top;
    const Ints extreme = (top < (to_half_ ? 0x1p-20F : 0x1p-95F)) | (top > 0x1p100F);
    if ((extreme[0] | extreme[1] | extreme[2] | extreme[3]) != 0) return false;

    // A term is less than 2^27 units, so half of them fit in an integer.
    const Floats scale = units_ / top;
    Ints even = __builtin_convertvector(old * scale, Ints);
    Ints odd = {};
    for (size_t k = 0; k < length; k += 2) {
      const float* x = &a_.values[a_first + k * a_step];
      const float* y = &b_.values[b_first + k * b_step];
      even += __builtin_convertvector(x[0] * four_at(y) * scale, Ints);
      odd += __builtin_convertvector(x[a_step] * four_at(y + b_step) * scale, Ints);
    }
    const Floats unit = top / units_;
    const uint64_t kept = ~uint64_t{0} << (52 - kept_bits_);
    for (int i = 0; i < 4; ++i) {
      const double sum = static_cast<double>(int64_t{even[i]} + odd[i]) * unit[i];
      sums[i] = std::bit_cast<uint32_t>(
          to_half_ ? round_to_half(sum)
                   : static_cast<float>(from_bits<double>(to_bits(sum) & kept)));
    }
    return true;
  }

  uint32_t first = 0;
  uint32_t length;

 private:
  static float round_to_half(double sum) {
    constexpr FloatFormat kFormat = info_of(f16).format;
    return static_cast<float>(decode_float(kFormat, encode_float(kFormat, sum))) + 0.0F;
  }
  float least_power() const { return to_half_ ? 0x1p-14F : 0x1p-126F; }

  const Factors& a_;
  const Factors& b_;
  bool to_half_;
  float units_;        ///< In the greatest power.
  int kept_bits_;      ///< Of the fraction of a float32 result.
  double zero_power_;  ///< What a term that is zero counts as.
};

void accumulate_integers(bool saturates, const Factors& a, const Factors& b, uint32_t* sums) {
  for (uint32_t row = 0; row < a.width; ++row) {
    for (uint32_t column = 0; column < b.width; column += 4, sums += 4) {
      Floats products = {};  // 32 products of bytes are exact.
      for (size_t k = 0; k < a.depth; ++k) {
        products += a.values[k * a.width + row] * four_at(&b.values[k * b.width + column]);
      }
      for (int i = 0; i < 4; ++i) {
        const int64_t sum = static_cast<int32_t>(sums[i]) + static_cast<int64_t>(products[i]);
        sums[i] =
            static_cast<uint32_t>(saturates ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum);
      }
    }
  }
}

}  // namespace

void Factors::set(uint32_t first, uint32_t stride, const void* bytes, uint32_t count) {
  const auto read = [&](auto code, auto decode) {
    for (size_t i = 0; i < count; ++i) {
      std::memcpy(&code, static_cast<const std::byte*>(bytes) + i * sizeof code, sizeof code);
      const Factor factor = decode(code);
      values[first + i * stride] = factor.value;
      powers[first + i * stride] = factor.power;
    }
  };
  const auto wide = [&](uint32_t bits) {
    const auto value = std::bit_cast<float>(bits);
    const float power = power_of(value, 0x1p-126F);
    moderate &= power == 0 || (power >= 0x1p-45F && power <= 0x1p45F);
    return Factor{value, power};
  };
  const auto listed = [&](const std::vector<Factor>& table) {
    return [&](auto code) {
      if (std::isinf(table[code].power)) moderate = false;
      return table[code];
    };
  };
  const auto whole = [](auto code) { return Factor{static_cast<float>(code), 0}; };
  switch (type) {
    // clang-format off
    case Type::f16: return read(uint16_t{}, listed(factors_of<f16>()));
    case Type::e4m3: return read(uint8_t{}, listed(factors_of<f8e4m3fn>()));
    case Type::e5m2: return read(uint8_t{}, listed(factors_of<f8e5m2>()));
    case Type::bf16: return read(uint16_t{}, [&](uint32_t code) { return wide(code << 16); });
    case Type::tf32: return read(uint32_t{}, [&](uint32_t code) { return wide(code & ~0x1fffU); });
    default: return is_signed(type) ? read(int8_t{}, whole) : read(uint8_t{}, whole);
      // clang-format on
  }
}

void Factors::negate() {
  for (uint32_t i = 0; i < depth * width; ++i) values[i] = -values[i];
}

void add_product(const SumRule& rule, const Factors& a, const Factors& b, uint32_t* sums) {
  if (is_integer(rule.result)) return accumulate_integers(rule.saturates, a, b, sums);
  const bool moderate = a.moderate && b.moderate;
  for (BlockSum block(rule, a, b); block.first < a.depth; block.first += block.length) {
    uint32_t* next = sums;
    for (uint32_t row = 0; row < a.width; ++row) {
      for (uint32_t column = 0; column < b.width; column += 4, next += 4) {
        if (moderate && block.four(row, column, next)) continue;
        for (uint32_t i = 0; i < 4; ++i) {
          next[i] =
              std::bit_cast<uint32_t>(block.one(row, column + i, std::bit_cast<float>(next[i])));
        }
      }
    }
  }
}

uint32_t sum_of_bits(Type type, uint64_t bits) {
  if (type != Type::f16) return static_cast<uint32_t>(bits);
  return std::bit_cast<uint32_t>(static_cast<float>(to_double(type, bits)));
}

uint64_t bits_of_sum(Type type, uint32_t sum) {
  return type == Type::f16 ? from_double(type, std::bit_cast<float>(sum)) : sum;
}

bool takes_types(Type a, Type b, Type result) {
  if (is_integer(a))
    return size_of(a) == 1 && is_integer(b) && size_of(b) == 1 && result == Type::s32;
  const auto is_byte = [](Type type) { return type == Type::e4m3 || type == Type::e5m2; };
  if ((is_byte(a) && is_byte(b)) || (a == Type::f16 && b == a)) {
    return result == Type::f32 || result == Type::f16;
  }
  return (a == Type::bf16 || a == Type::tf32) && b == a && result == Type::f32;
}

}  // namespace loopwright::sim
