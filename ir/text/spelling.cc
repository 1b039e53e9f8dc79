#include "ir/text/spelling.h"

#include <absl/strings/charconv.h>
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

#include "ir/equal.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

constexpr std::string_view kNanBits = "nan:0x";

/// Every other operator is a function with the name that op_info() gives.
constexpr OpSpelling kSpellings[] = {
    {Op::add, "+", "Add"},
    {Op::mul, "*", "Mul"},
    {Op::sub, "-", "Sub"},
    {Op::div, "/", "Div"},
    {Op::floordiv, "//", "FloorDiv"},
    {Op::floormod, "%", "FloorMod"},
    {Op::eq, "==", "EQ"},
    {Op::ne, "!=", "NE"},
    {Op::lt, "<", "LT"},
    {Op::le, "<=", "LE"},
    {Op::gt, ">", "GT"},
    {Op::ge, ">=", "GE"},
    {Op::neg, "-", "neg"},
    {Op::logical_not, "not", "Not"},
    {Op::logical_and, "and", "And"},
    {Op::logical_or, "or", "Or"},
    {Op::bit_not, "~", "bitwise_not"},
    {Op::bit_and, "&", "bitwise_and"},
    {Op::bit_or, "|", "bitwise_or"},
    {Op::bit_xor, "^", "bitwise_xor"},
    {Op::shl, "<<", "shift_left"},
    {Op::shr, ">>", "shift_right"},
    {Op::select, "", "Select"},
};

constexpr std::pair<std::string_view, Op> kSynonyms[] = {
    {"Min", Op::min},           {"Max", Op::max},           {"Mod", Op::truncmod},
    {"fabs", Op::abs},          {"nearbyint", Op::round},   {"power", Op::pow},
    {"indexdiv", Op::floordiv}, {"indexmod", Op::floormod},
};

bool same_bits(double a, double b) {
  return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b);
}

/// A sum of multiples of distinct terms, and a constant.
struct Terms {
  static constexpr size_t kMaxTerms = 64;

  /// False on overflow, or past kMaxTerms.
  bool add(const Expr& expr, int64_t scale) {
    int64_t product = 0;
    if (const std::optional<int64_t> value = expr.as_int()) {
      return !__builtin_mul_overflow(*value, scale, &product) &&
             !__builtin_add_overflow(constant, product, &constant);
    }
    if (expr.op() == Op::add || expr.op() == Op::sub) {
      return !__builtin_mul_overflow(scale, expr.op() == Op::add ? 1 : -1, &product) &&
             add(expr.operand(0), scale) && add(expr.operand(1), product);
    }
    for (size_t side = 0; side < 2 && expr.op() == Op::mul; ++side) {
      if (const std::optional<int64_t> factor = expr.operand(side).as_int()) {
        return !__builtin_mul_overflow(*factor, scale, &product) &&
               add(expr.operand(1 - side), product);
      }
    }
    for (auto& [term, factor] : terms) {
      if (!structural_equal(term, expr)) continue;
      cancelled = true;
      return !__builtin_add_overflow(factor, scale, &factor);
    }
    terms.emplace_back(expr, scale);
    return terms.size() <= kMaxTerms;
  }

  Expr sum() const {
    Expr total = 0;
    for (const auto& [term, factor] : terms) total = factor == 0 ? total : total + term * factor;
    return total + constant;
  }

  std::vector<std::pair<Expr, int64_t>> terms;
  int64_t constant = 0;
  bool cancelled = false;
};

}  // namespace

std::optional<Type> parse_type(std::string_view name) {
  if (const std::optional<DType> scalar = parse_dtype(name)) return *scalar;
  const size_t cross = name.rfind('x');
  if (cross == std::string_view::npos) return std::nullopt;
  const std::optional<DType> element = parse_dtype(name.substr(0, cross));
  int lanes = 0;
  const char* end = name.data() + name.size();
  if (!element || std::from_chars(name.data() + cross + 1, end, lanes).ptr != end || lanes < 1 ||
      lanes > kMaxLanes) {
    return std::nullopt;
  }
  return Type(*element, lanes);
}

std::string float_to_text(const Scalar& value) {
  const double real = value.as_float();
  if (std::isnan(real)) {
    if (same_bits(real, std::numeric_limits<double>::quiet_NaN())) return "nan";
    return fmt::format("{}{:x}", kNanBits, std::bit_cast<uint64_t>(real));
  }
  std::string text = to_string(value);
  // A float32's shortest decimal can round to its neighbour when it passes through a double.
  // That of the greatest lies above it, which TVM refuses.
  const double read = float_from_text(text).value_or(0);
  if (Scalar::from_float(value.dtype(), read) != value ||
      std::abs(read) > Scalar::highest(value.dtype()).as_float()) {
    text = fmt::format("{}", real);
  }
  return text.find_first_of(".ein") == std::string::npos ? text + ".0" : text;
}

std::optional<double> float_from_text(std::string_view text) {
  const char* end = text.data() + text.size();
  if (text.starts_with(kNanBits)) {
    uint64_t bits = 0;
    const bool whole = std::from_chars(text.data() + kNanBits.size(), end, bits, 16).ptr == end;
    if (!whole || !std::isnan(std::bit_cast<double>(bits))) return std::nullopt;
    return std::bit_cast<double>(bits);
  }
  if (text == "nan") return std::numeric_limits<double>::quiet_NaN();
  double value = 0;
  const absl::from_chars_result parsed = absl::from_chars(text.data(), end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  return value;
}

std::optional<Scalar> integer_literal(DType type, bool negative, uint64_t magnitude) {
  if (type == DType::none) return std::nullopt;
  if (type == DType::handle) return Scalar::from_pointer(std::bit_cast<void*>(magnitude));
  if (is_float(type)) {
    const double value = Scalar::from_uint(type, magnitude).as_float();
    return Scalar::from_float(type, negative && magnitude != 0 ? -value : value);
  }
  const uint64_t limit =
      negative ? 0 - Scalar::lowest(type).as_uint() : Scalar::highest(type).as_uint();
  if (magnitude > limit) return std::nullopt;
  return Scalar::from_uint(type, negative ? 0 - magnitude : magnitude);
}

OpSpelling spelling_of(Op op) {
  for (const OpSpelling& spelling : kSpellings) {
    if (spelling.op == op) return spelling;
  }
  return {op, "", op_info(op).name};
}

std::optional<Op> op_of_symbol(std::string_view symbol, int arity) {
  for (const OpSpelling& spelling : kSpellings) {
    if (spelling.symbol == symbol && op_info(spelling.op).arity == arity) return spelling.op;
  }
  return symbol == "**" ? std::optional(Op::pow) : std::nullopt;
}

std::optional<Op> op_of_function(std::string_view name) {
  for (const OpSpelling& spelling : kSpellings) {
    if (spelling.function == name) return spelling.op;
  }
  for (const auto& [synonym, op] : kSynonyms) {
    if (synonym == name) return op;
  }
  const std::optional<Op> op = parse_op(name);
  return op && (op_info(*op).group != OpClass::special || op == Op::if_then_else) ? op
                                                                                  : std::nullopt;
}

bool applies_to_indices(Op op) {
  const OpClass group = op_info(op).group;
  // These depend on the width of the type.
  if (op == Op::popcount || op == Op::clz) return false;
  return group == OpClass::numeric || group == OpClass::integer || group == OpClass::bitwise ||
         group == OpClass::comparison || op == Op::select || op == Op::if_then_else;
}

Range range_between(const Expr& start, const Expr& stop) {
  if (start.is_constant(0)) return {start, stop};
  if (stop.op() == Op::add && structural_equal(stop.operand(0), start))
    return {start, stop.operand(1)};
  Terms difference;
  if (difference.add(stop, 1) && difference.add(start, -1) && difference.cancelled) {
    return {start, difference.sum()};
  }
  return {start, stop - start};
}

Expr stop_of(const Range& range) {
  const auto& [min, extent] = range;
  if (min.is_constant(0)) return extent;
  Terms stop;
  if (stop.add(extent, 1) && stop.add(min, 1) && (stop.cancelled || min.as_int())) {
    const bool difference = extent.op() == Op::sub && identical(extent.operand(1), min);
    Expr plain = difference ? extent.operand(0) : stop.sum();
    if (identical(range_between(min, plain).extent, extent)) return plain;
  }
  return make_op(Op::add, {min, extent});
}

std::string_view to_string(LoopKind kind) {
  constexpr std::string_view kNames[] = {"serial", "parallel", "vectorized", "unroll",
                                         "thread_binding"};
  return kNames[static_cast<int>(kind)];
}

std::string_view to_string(IterKind kind) {
  constexpr std::string_view kNames[] = {"spatial", "reduce", "opaque"};
  return kNames[static_cast<int>(kind)];
}

std::string_view to_string(StoreMode mode) {
  constexpr std::string_view kNames[] = {"plain", "atomic", "unique"};
  return kNames[static_cast<int>(mode)];
}

std::string_view to_string(Storage storage) {
  constexpr std::string_view kNames[] = {"scoped", "host", "device"};
  return kNames[static_cast<int>(storage)];
}

}  // namespace loopwright
