// The operations of arith, math and affine. MLIR's integers have no sign, and are held as signed.

#include <fmt/core.h>

#include <algorithm>

#include "import/mlir/importer.h"

namespace loopwright::mlir {
namespace {

Expr as_unsigned(const Expr& x) {
  if (x.dtype() == boolean || is_float(x.dtype())) return x;
  return cast(find_dtype(DTypeKind::unsigned_integer, bits_of(x.dtype())), x);
}

/// A bool that is true is -1.
Expr as_signed(const Expr& x) { return x.dtype() == boolean ? -cast(i8, x) : x; }

/// A size that has gone through i64 is still that size.
Expr index_again(const Expr& x) {
  const bool is_wide_index =
      x.op() == Op::cast && x.dtype() == i64 && x.operand(0).dtype() == DType::index;
  if (is_wide_index) return x.operand(0);
  return to_index(x);
}

Expr compare_integers(int64_t predicate, Expr a, Expr b) {
  constexpr Op kOps[] = {Op::eq, Op::ne, Op::lt, Op::le, Op::gt,
                         Op::ge, Op::lt, Op::le, Op::gt, Op::ge};
  constexpr int64_t kFirstUnsigned = 6;
  if (predicate < 0 || predicate >= std::ssize(kOps)) return {};
  for (Expr* x : {&a, &b}) *x = predicate >= kFirstUnsigned ? as_unsigned(*x) : as_signed(*x);
  const auto is_size = [](const Expr& x) { return x.as_int() || index_again(x).is_pure(); };
  if (a.dtype() == i64 && a.op() == Op::cast && a.operand(0).dtype() == DType::index && is_size(b))
    return apply_op(kOps[predicate], {index_again(a), index_again(b)});
  return apply_op(kOps[predicate], {a, b});
}

Expr compare_floats(int64_t predicate, const Expr& a, const Expr& b) {
  const Expr ordered[] = {
      bool_constant(false),  a == b, a > b, a >= b, a < b, a <= b, a < b || a > b,
      !isnan(a) && !isnan(b)};
  // Each of the others is the opposite of an ordered one.
  constexpr size_t kOpposites[] = {6, 5, 4, 3, 2, 1, 7, 0};
  if (predicate < 0 || predicate >= 2 * std::ssize(ordered)) return {};
  return predicate < std::ssize(ordered) ? ordered[predicate]
                                         : !ordered[kOpposites[predicate - std::ssize(ordered)]];
}

Expr unary(std::string_view name, const Expr& x, DType to) {
  const auto convert_to = [&](const Expr& from) {
    return to == DType::index ? index_again(from) : cast(to, from);
  };
  if (name == "extsi" || name == "sitofp" || name == "index_cast") return convert_to(as_signed(x));
  if (name == "extui" || name == "uitofp" || name == "index_castui")
    return convert_to(as_unsigned(x));
  if (name == "trunci") return to == boolean ? (x & 1) != 0 : cast(to, x);
  if (name == "extf" || name == "truncf" || name == "fptosi") return cast(to, x);
  if (name == "fptoui") return cast(as_unsigned(constant(to, 0)).dtype(), x);
  if (name == "bitcast") return reinterpret(to, x);
  if (name == "round")
    return select(abs(x - trunc(x)) == 0.5, trunc(x) + apply_op(Op::copysign, {constant(to, 1), x}),
                  round(x));
  if (name == "expm1") return select(abs(x) < 0.5, 2 * tanh(x / 2) / (1 - tanh(x / 2)), exp(x) - 1);
  return {};
}

Expr binary(std::string_view name, const Expr& a, const Expr& b) {
  if (name == "maximumf" || name == "minimumf")
    return select(isnan(a) || isnan(b), a + b, name == "maximumf" ? max(a, b) : min(a, b));
  if (name == "ceildivsi") return a / b + cast(a.dtype(), a % b != 0);
  if (name == "fpowi") return cast(a.dtype(), pow(cast(f64, a), cast(f64, b)));
  if (name == "ceildivui") return binary("ceildivsi", as_unsigned(a), as_unsigned(b));
  return {};
}

/// The operator that does just what the operation does, on signed or on unsigned operands.
std::optional<std::pair<Op, bool>> operator_for(std::string_view dialect, std::string_view name) {
  using enum Op;
  constexpr std::pair<std::string_view, Op> kSigned[] = {
      {"addf", add},           {"addi", add},
      {"subf", sub},           {"subi", sub},
      {"mulf", mul},           {"muli", mul},
      {"divf", div},           {"remf", fmod},
      {"negf", neg},           {"divsi", Op::truncdiv},
      {"remsi", Op::truncmod}, {"floordivsi", floordiv},
      {"maxsi", Op::max},      {"minsi", Op::min},
      {"maxnumf", Op::max},    {"minnumf", Op::min},
      {"andi", bit_and},       {"ori", bit_or},
      {"xori", bit_xor},       {"shli", shl},
      {"shrsi", shr},          {"select", Op::select},
      {"absf", Op::abs},       {"absi", Op::abs},
      {"powf", Op::pow},       {"roundeven", Op::round},
      {"ctpop", popcount},     {"ctlz", clz}};
  constexpr std::pair<std::string_view, Op> kUnsigned[] = {{"divui", floordiv},
                                                           {"remui", floormod},
                                                           {"maxui", Op::max},
                                                           {"minui", Op::min},
                                                           {"shrui", shr}};
  for (const auto& [own, op] : kSigned) {
    if (own == name) return std::pair(op, false);
  }
  for (const auto& [own, op] : kUnsigned) {
    if (own == name) return std::pair(op, true);
  }
  const std::optional<Op> same = dialect == "math" ? parse_op(name) : std::nullopt;
  if (same &&
      (op_info(*same).group == OpClass::floating || op_info(*same).group == OpClass::float_test))
    return std::pair(*same, false);
  return std::nullopt;
}

}  // namespace

Expr Importer::arithmetic(const Operation& op, std::span<const Expr> operands) const {
  const std::string_view dialect = op.name.substr(0, op.name.find('.'));
  const std::string_view name = op.name.substr(std::min(dialect.size() + 1, op.name.size()));
  if (dialect == "affine" && (name == "apply" || name == "min" || name == "max")) {
    Expr value;
    for (const Expr& one : apply_map(source_.attribute(op, "map"), operands))
      value = !value.defined() ? one : name == "min" ? min(value, one) : max(value, one);
    return value;
  }
  if (dialect != "arith" && dialect != "math") return {};
  Expr value = operands.size() == 1   ? unary(name, operands[0], result_type(op).element)
               : operands.size() == 2 ? binary(name, operands[0], operands[1])
                                      : Expr();
  if (value.defined()) return value;
  if ((name == "cmpi" || name == "cmpf") && operands.size() == 2) {
    const int64_t predicate = parse_integer(source_.attribute(op, "predicate"));
    return name == "cmpi" ? compare_integers(predicate, operands[0], operands[1])
                          : compare_floats(predicate, operands[0], operands[1]);
  }
  const auto found = operator_for(dialect, name);
  if (!found || op_info(found->first).arity != std::ssize(operands)) return {};
  const bool counts_bits = result_type(op).element == boolean &&
                           op_info(found->first).group != OpClass::bitwise &&
                           found->first != Op::select;
  std::vector<Expr> converted;
  for (const Expr& x : operands)
    converted.push_back(found->second ? as_unsigned(x) : counts_bits ? as_signed(x) : x);
  value = apply_op(found->first, converted);
  return counts_bits ? (cast(i8, value) & 1) != 0 : value;
}

Values Importer::elementwise(const Operation& op) {
  const auto at = [&](std::span<const Expr> indices) {
    std::vector<Expr> operands;
    for (size_t k = 0; k < op.operands.size(); ++k) {
      const Expr element = operand(op, k).at(indices);
      operands.push_back(type_of(op.operands[k]).element == DType::index ? to_index(element)
                                                                         : element);
    }
    Expr value = arithmetic(op, operands);
    if (!value.defined()) throw Error(ErrorCode::unsupported, "this operation is not supported");
    return value;
  };
  const bool is_ours = op.name.starts_with("arith.") || op.name.starts_with("math.") ||
                       op.name.starts_with("affine.");
  if (!is_ours || op.results.size() != 1 || !op.regions.empty())
    throw Error(ErrorCode::unsupported, "this operation is not supported");
  const ValueType type = result_type(op);
  if (type.kind == ValueType::Kind::scalar) return {{at({})}};
  if (type.kind == ValueType::Kind::memref)
    throw Error(ErrorCode::unsupported, "it is not supported on memrefs");
  for (size_t k = 0; k < op.operands.size(); ++k) {
    if (operand(op, k).storage)
      require_same_shape(operand(op, k), shaped(op, op.operands.size() - 1));
  }
  const Value result =
      temporary(source_.written_name(op), type.stored(), shaped(op, op.operands.size() - 1).shape);
  nest(source_.written_name(op), result.shape, {},
       [&](BlockBuilder& /*block*/, std::span<const Expr> indices) {
         put(result, indices, at(indices));
       });
  return {result};
}

}  // namespace loopwright::mlir
