#include "codegen/check/random_fill.h"

#include <algorithm>
#include <random>

namespace loopwright {
namespace {

template <class Draw>
void fill_with(const Tensor& tensor, uint64_t seed, const Draw& draw) {
  std::mt19937_64 random(seed);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, draw(random));
}

}  // namespace

void fill_floats(const Tensor& tensor, double least, double greatest, uint64_t seed) {
  fill_with(tensor, seed, [&](std::mt19937_64& random) {
    const double fraction = static_cast<double>(random() >> 11) * 0x1p-53;
    return Scalar::from_float(tensor.dtype(), least + fraction * (greatest - least));
  });
}

void fill_integers(const Tensor& tensor, const IntegerSpan& span, uint64_t seed) {
  const auto count = static_cast<uint64_t>(span.greatest - span.least + 1);
  fill_with(tensor, seed, [&](std::mt19937_64& random) {
    return Scalar::from_int(tensor.dtype(), span.least + static_cast<int64_t>(random() % count));
  });
}

void fill_distinct(const Tensor& tensor, const IntegerSpan& span, uint64_t seed) {
  const int64_t count = span.greatest - span.least + 1;
  const int64_t row = tensor.rank() == 0 ? 1 : tensor.shape().back();
  // A shuffle of the span, of which only the places that have changed are kept.
  std::unordered_map<int64_t, int64_t> moved;
  const auto at = [&](int64_t place) -> int64_t& {
    return moved.try_emplace(place, place).first->second;
  };
  int64_t left = count;
  int64_t filled = 0;
  fill_with(tensor, seed, [&](std::mt19937_64& random) {
    if (left < (filled++ % row == 0 ? row : 1)) left = count;
    const auto place = static_cast<int64_t>(random() % static_cast<uint64_t>(left--));
    std::swap(at(place), at(left));
    return Scalar::from_int(tensor.dtype(), span.least + at(left));
  });
}

void fill_bits(const Tensor& tensor, int bits, bool negative_too, uint64_t seed) {
  const bool has_sign = is_signed(tensor.dtype());
  const int digits = std::min(bits, bits_of(tensor.dtype())) - (has_sign ? 1 : 0);
  fill_with(tensor, seed, [&](std::mt19937_64& random) {
    const uint64_t choice = random();
    uint64_t value = (choice % 16 == 0 ? UINT64_MAX : random()) >> (64 - digits);
    if (choice % 2 == 1) value = value >> (choice >> 8) % digits >> 1;
    const bool negative = has_sign && negative_too && (choice >> 63) != 0;
    return Scalar::from_uint(tensor.dtype(), negative ? ~value : value);
  });
}

void fill_high(const Tensor& tensor, uint64_t seed) {
  const uint64_t greatest = Scalar::highest(tensor.dtype()).as_uint();
  fill_with(tensor, seed, [&](std::mt19937_64& random) {
    return Scalar::from_uint(tensor.dtype(),
                             greatest - random() % std::max<uint64_t>(greatest / 8, 2));
  });
}

}  // namespace loopwright
