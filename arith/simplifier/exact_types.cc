#include "arith/simplifier/exact_types.h"

#include <algorithm>
#include <cmath>

#include "ir/operators.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

/// The ends of a set of whole numbers. They are small enough for their products to be exact.
struct WholeRange {
  static constexpr double kLimit = 1 << 24;

  double least = 0;
  double most = 0;

  bool fits(DType type) const {
    const double count =
        std::ldexp(1, is_float(type) ? info_of(type).format.mantissa + 2 : bits_of(type));
    if (std::max(-least, most) > kLimit) return false;
    if (is_float(type)) return std::max(-least, most) <= count / 2;
    return is_signed(type) ? -least <= count / 2 && most < count / 2 : least >= 0 && most < count;
  }

  WholeRange operator-() const { return {-most, -least}; }
  WholeRange operator+(const WholeRange& other) const {
    return {least + other.least, most + other.most};
  }
  WholeRange operator*(const WholeRange& other) const {
    const auto [low, high] = std::minmax(
        {least * other.least, least * other.most, most * other.least, most * other.most});
    return {low, high};
  }
};

std::optional<WholeRange> whole_range(Analyzer& analyzer, const Expr& value);

/// What the operator gives before it rounds.
std::optional<WholeRange> unrounded_range(Analyzer& analyzer, const Expr& value) {
  const Op op = value.op();
  if (op == Op::constant) {
    const double number = value.value().as_float();
    return number == std::floor(number) ? std::optional(WholeRange{number, number}) : std::nullopt;
  }
  if (op != Op::cast && op != Op::neg && op != Op::add && op != Op::sub && op != Op::mul)
    return std::nullopt;
  const std::optional<WholeRange> a = whole_range(analyzer, value.operand(0));
  if (!a || op == Op::cast) return a;
  if (op == Op::neg) return -*a;
  const std::optional<WholeRange> b = whole_range(analyzer, value.operand(1));
  if (!b) return std::nullopt;
  return op == Op::mul ? *a * *b : *a + (op == Op::sub ? -*b : *b);
}

/// Nothing unless the value is always a small whole number.
std::optional<WholeRange> whole_range(Analyzer& analyzer, const Expr& value) {
  const DType type = value.dtype();
  if (type == boolean) return WholeRange{0, 1};
  if (is_float(type)) {
    const std::optional<WholeRange> range = unrounded_range(analyzer, value);
    return range && range->fits(type) ? range : std::nullopt;
  }
  if (is_storage(type)) {
    const double count = std::ldexp(1, bits_of(type));
    return is_signed(type) ? WholeRange{-count / 2, count / 2 - 1} : WholeRange{0, count - 1};
  }
  if (value.op() == Op::cast && is_storage(value.operand(0).dtype())) {
    const std::optional<WholeRange> stored = whole_range(analyzer, value.operand(0));
    if (stored && stored->fits(type)) return stored;
  }
  const Bounds bounds = analyzer.bounds(value);
  if (!bounds.min || !bounds.max) return std::nullopt;
  const WholeRange range = {static_cast<double>(*bounds.min), static_cast<double>(*bounds.max)};
  return range.fits(i64) ? std::optional(range) : std::nullopt;
}

bool has_every_float_of(DType wide, DType narrow) {
  const FloatFormat& outer = info_of(wide).format;
  const FloatFormat& inner = info_of(narrow).format;
  return is_float(wide) && is_float(narrow) && !is_storage(wide) &&
         outer.exponent >= inner.exponent && outer.mantissa >= inner.mantissa;
}

/// Whether converting `value` to `type` keeps it.
bool conversion_keeps(Analyzer& analyzer, DType type, const Expr& value) {
  const DType own = value.dtype();
  if (own == type || has_every_float_of(type, own)) return true;
  if (!is_float(type) && (!is_integer(type) || is_float(own))) return false;
  if (is_float(own) && value.op() == Op::constant)
    return identical(cast(own, cast(type, value)), value);
  if (is_integer(own) && is_integer(type) && bits_of(type) > bits_of(own) &&
      (is_signed(type) || is_unsigned(own))) {
    return true;
  }
  if (const std::optional<WholeRange> range = whole_range(analyzer, value))
    return range->fits(type);
  if (!is_integer(type)) return false;
  // The way back would also undo a change of sign.
  return analyzer.proves(cast(own, cast(type, value)) == value) &&
         (is_signed(type) == is_signed(own) ||
          analyzer.proves((is_signed(own) ? value : cast(type, value)) >= 0));
}

}  // namespace

Expr without_exact_casts(Analyzer& analyzer, Expr value) {
  while (value.op() == Op::cast && conversion_keeps(analyzer, value.dtype(), value.operand(0)))
    value = Expr(value.operand(0));
  return value;
}

std::optional<Expr> exactly_as(Analyzer& analyzer, DType type, const Expr& value) {
  if (value.dtype() == type) return value;
  const Expr bare = without_exact_casts(analyzer, value);
  if (is_float(value.dtype()) && !is_float(type)) return std::nullopt;
  if (bare.op() == Op::if_then_else || bare.op() == Op::select) {
    const std::optional<Expr> yes = exactly_as(analyzer, type, bare.operand(1));
    const std::optional<Expr> no = yes ? exactly_as(analyzer, type, bare.operand(2)) : yes;
    if (no) return make_op(bare.op(), {bare.operand(0), *yes, *no});
  }
  return conversion_keeps(analyzer, type, bare) ? std::optional(cast(type, bare)) : std::nullopt;
}

std::optional<std::array<Expr, 2>> exact_factors(Analyzer& analyzer, const Expr& term) {
  const Expr product = term.op() == Op::cast ? term.operand(0) : term;
  if (product.op() != Op::mul) return std::nullopt;
  const std::array<Expr, 2> factors = {product.operand(0), product.operand(1)};
  if (has_every_float_of(product.dtype(), term.dtype()) ||
      (is_integer(product.dtype()) && is_integer(term.dtype()) &&
       bits_of(product.dtype()) >= bits_of(term.dtype()))) {
    return factors;
  }
  const std::optional<WholeRange> a = whole_range(analyzer, factors[0]);
  const std::optional<WholeRange> b = whole_range(analyzer, factors[1]);
  return a && b && (*a * *b).fits(product.dtype()) ? std::optional(factors) : std::nullopt;
}

}  // namespace loopwright
