#include "codegen/c/c_vector_emitter.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "ir/operators.h"
#include "transforms/loops/truncation.h"

namespace loopwright {
namespace {

bool is_unit_ramp(const std::optional<LinearLanes>& lanes) {
  return lanes && lanes->step.is_constant(1);
}

/// The scalar that is in every lane, or undefined.
Expr uniform_value(const Expr& expr) {
  if (expr.op() == Op::broadcast) return expr.operand(0);
  if (expr.op() != Op::cast) return {};
  const Expr value = uniform_value(expr.operand(0));
  return value.defined() ? cast(expr.dtype(), value) : value;
}

/// Whether no lane is a NaN, as after a `max` with a constant, which ignores one.
bool is_number(const Expr& expr) {
  if (expr.op() == Op::constant) return !std::isnan(expr.value().as_float());
  return (expr.op() == Op::broadcast || expr.op() == Op::min || expr.op() == Op::max) &&
         std::ranges::any_of(expr.operands(), is_number);
}

/// A square or a cube as products, and otherwise undefined.
Expr as_products(const Expr& power) {
  const Expr exponent =
      power.type().lanes == 1 ? power.operand(1) : uniform_value(power.operand(1));
  if (!exponent.defined() || exponent.op() != Op::constant) return {};
  const double count = exponent.value().as_float();
  if (count != 2 && count != 3) return {};
  const Var base("base", {power.dtype() == f64 ? f64 : f32, power.type().lanes});
  const Expr product = count == 2 ? base * base : base * base * base;
  return cast(power.dtype(),
              make_op(Op::let, {base, cast(base.dtype(), power.operand(0)), product}));
}

}  // namespace

void CVectorEmitter::statement(const Stmt& stmt) {
  if (const auto* let = stmt.as<Let>(); let != nullptr && let->var.type().lanes > 1)
    return vector_let(stmt, *let);
  if (const auto* store = stmt.as<Store>(); store != nullptr && store->value.type().lanes > 1)
    return vector_store(stmt, *store);
  Emitter::statement(stmt);
}

size_t CVectorEmitter::statement_run(std::span<const Stmt> statements) {
  for (const auto run : {&CVectorEmitter::interleaved_stores, &CVectorEmitter::dot_updates,
                         &CVectorEmitter::transposed_stores, &CVectorEmitter::tile_updates}) {
    if (const size_t count = (this->*run)(statements); count > 0) return count;
  }
  return Emitter::statement_run(statements);
}

std::vector<Var> CVectorEmitter::pieces_of(const Var& var) const {
  const auto found = pieces_.find(var);
  return found != pieces_.end() ? found->second : std::vector{var};
}

std::vector<LaneRange> CVectorEmitter::cut(const Stmt& stmt, int lanes, int least_size) const {
  int widest = least_size;
  walk_untruncated(stmt, [&](const Expr& expr) {
    if (expr.type().lanes > 1 && expr.dtype() != DType::index)
      widest = std::max(widest, working_size(expr.dtype()));
  });
  std::vector<LaneRange> pieces;
  for (int first = 0; first < lanes; first += pieces.back().count) {
    pieces.push_back({first, static_cast<int>(std::bit_floor(static_cast<unsigned>(
                                 std::min(lanes - first, vector_bytes() / widest))))});
  }
  return pieces;
}

Expr CVectorEmitter::slice(const Expr& expr, LaneRange lanes) {
  return slice_lanes(expr, lanes,
                     [this](const Var& var, LaneRange some) { return slice_var(var, some); });
}

Expr CVectorEmitter::slice_var(const Var& var, LaneRange lanes) {
  const Type type = {var.dtype(), lanes.count};
  int first = lanes.first;
  for (const Var& piece : pieces_of(var)) {
    const int count = piece.type().lanes;
    if (first == 0 && count == lanes.count) return piece;
    if (first >= 0 && first % lanes.count == 0 && first + lanes.count <= count)
      return stand_in(type, part(piece.type(), {first, lanes.count}, expression(piece)));
    first -= count;
  }
  // It lies across pieces. Its halves are kept, in case it is too wide to be used whole.
  const int half = lanes.count / 2;
  Var whole(var.name(), type, var.spelled());
  const Var low = Var::from(slice_var(var, {lanes.first, half}));
  pieces_[whole] = {low, Var::from(slice_var(var, {lanes.first + half, half}))};
  return whole;
}

Var CVectorEmitter::stand_in(Type type, Code code) {
  Var var("lanes", type);
  stand_ins_[var] = std::move(code);
  return var;
}

void CVectorEmitter::vector_let(const Stmt& stmt, const Let& let) {
  std::vector<Var> pieces;
  for (const LaneRange lanes : cut(stmt, let.var.type().lanes, size_of(let.var.dtype()))) {
    pieces.emplace_back(let.var.name(), Type(let.var.dtype(), lanes.count), let.var.spelled());
    define(pieces.back(), slice(let.value, lanes));
  }
  pieces_[let.var] = std::move(pieces);
}

void CVectorEmitter::vector_store(const Stmt& stmt, const Store& store) {
  const int lanes = store.value.type().lanes;
  const std::vector<LaneRange> pieces = cut(stmt, lanes);
  Expr offset = broadcast(offset_of(store.buffer, store.indices), lanes);
  Expr value = store.value;
  // Every lane is read before any is written, so what a write could change is saved first.
  const auto save = [&](Expr& expr, const char* name) {
    const Let saved{Var(name, expr.type()), expr};
    vector_let(stmt, saved);
    expr = saved.var;
  };
  const bool contiguous = is_unit_ramp(as_linear(offset));
  if (!offset.is_pure() && (!contiguous || pieces.size() > 1)) save(offset, "offsets");
  if (!contiguous || (pieces.size() > 1 && !value.is_pure())) save(value, "lanes");
  for (const LaneRange piece : pieces)
    store_piece(store.buffer, slice(offset, piece), slice(value, piece));
}

void CVectorEmitter::store_piece(const Buffer& buffer, const Expr& offset, const Expr& value) {
  const int lanes = value.type().lanes;
  const std::optional<LinearLanes> linear = as_linear(offset);
  if (lanes > 1 && !is_unit_ramp(linear)) {
    for (int i = 0; i < lanes; ++i)
      store_piece(buffer, slice(offset, {i, 1}), slice(value, {i, 1}));
    return;
  }
  const Code code = expression(value);
  if (lanes > 1) {
    consecutive_store(buffer, linear->base, value.type(), code);
  } else {
    line(fmt::format("{} = {};", element(buffer, offset).text, code.text));
  }
  // Afterwards, since GCC hoists no load that follows a prefetch out of its loop.
  prefetch_for(value);
}

Code CVectorEmitter::expression(const Expr& expr) {
  const Op op = expr.op();
  const Type type = expr.type();
  if (op == Op::var) {
    const Var var = Var::from(expr);
    if (const auto found = stand_ins_.find(var); found != stand_ins_.end()) return found->second;
    if (!pieces_.contains(var)) return {name_of(var)};
    return pieces_of(var).size() == 1 ? expression(pieces_of(var)[0]) : by_halves(expr);
  }
  if (op == Op::reinterpret && (type.lanes > 1 || expr.operand(0).type().lanes > 1))
    return vector_reinterpret(expr);
  if (const Expr products = op == Op::pow ? as_products(expr) : Expr(); products.defined())
    return expression(products);
  if (type.lanes == 1) return Emitter::expression(expr);
  if (op == Op::load) return vector_load(expr);
  if (op == Op::broadcast) return splat(type, expression(expr.operand(0)));
  if (op == Op::ramp) return vector_ramp(expr);
  if (op == Op::cast) return vector_cast(expr);
  if (is_test(expr)) return c_cast(type_name(type), prefix("-", mask(expr, 1)));
  if (has_wide_operand(expr)) return by_halves(expr);
  if (op == Op::let) return let(expr);
  if (op == Op::select || op == Op::if_then_else) return vector_select(expr);
  return op_info(op).group == OpClass::special ? lane_by_lane(expr) : vector_arithmetic(expr);
}

bool CVectorEmitter::has_wide_operand(const Expr& expr) const {
  return std::any_of(expr.operands().begin(), expr.operands().end(),
                     [&](const Expr& operand) { return !fits(operand.type()); });
}

Code CVectorEmitter::by_halves(const Expr& expr) {
  const int half = expr.type().lanes / 2;
  const Expr halves[] = {slice(expr, {0, half}), slice(expr, {half, half})};
  return join({expr.dtype(), half}, expressions(halves));
}

Code CVectorEmitter::lane_by_lane(const Expr& expr) {
  std::vector<std::string> lanes;
  lanes.reserve(expr.type().lanes);
  for (int i = 0; i < expr.type().lanes; ++i) lanes.push_back(expression(slice(expr, {i, 1})).text);
  return braced(expr.type(), lanes);
}

Code CVectorEmitter::vector_ramp(const Expr& ramp) {
  const Type type = ramp.type();
  const Expr& step = ramp.operand(1);
  if (is_half(type.dtype) || (ramp.operand(0).op() == Op::constant && step.op() == Op::constant))
    return lane_by_lane(ramp);
  const bool is_fixed = step.op() == Op::constant;
  Code steps = lane_by_lane(loopwright::ramp(
      constant(type.dtype, 0), is_fixed ? step : constant(type.dtype, 1), type.lanes));
  if (!is_fixed) steps = vector_operation(Op::mul, type, {steps, splat(type, expression(step))});
  return vector_operation(Op::add, type, {splat(type, expression(ramp.operand(0))), steps});
}

Code CVectorEmitter::vector_cast(const Expr& expr) {
  const Type to = expr.type();
  const Expr& operand = expr.operand(0);
  if (const Expr value = uniform_value(expr); value.defined()) return splat(to, expression(value));
  if (const auto values = constant_lanes(analyzer(), operand)) {
    std::vector<std::string> lanes;
    for (const int64_t value : *values)
      lanes.push_back(literal(Scalar::from_int(operand.dtype(), value).cast(to.dtype)).text);
    return braced(to, lanes);
  }
  if (operand.dtype() == DType::index && (size_of(to.dtype) < 8 || is_float(to.dtype)) &&
      (is_integer(to.dtype) || lanes_fit(analyzer(), operand, i32))) {
    const Expr narrow = in_32_bits(analyzer(), operand);
    if (!identical(narrow, expr)) return expression(cast(to.dtype, narrow));
  }
  if (size_of(to.dtype) >= 4 || is_float(to.dtype)) {
    if (const std::optional<Code> fields = unpacked_fields(operand))
      return convert(to.dtype, {i32, to.lanes}, *fields);
  }
  if (fits(operand.type())) return convert(to.dtype, operand.type(), expression(operand));
  if (!is_integer(to.dtype) || !is_integer(operand.dtype())) return by_halves(expr);
  const Type step = {unsigned_type(2 * size_of(to.dtype)), to.lanes};
  if (fits(step)) return convert(to.dtype, step, expression(cast(step.dtype, operand)));
  const int half = to.lanes / 2;
  const Expr wide = cast(step.dtype, operand);
  const Expr halves[] = {slice(wide, {0, half}), slice(wide, {half, half})};
  const std::vector<Code> codes = expressions(halves);
  return c_cast(type_name(to), pack({step.dtype, half}, codes[0], codes[1]));
}

Code CVectorEmitter::vector_reinterpret(const Expr& expr) {
  const Expr& operand = expr.operand(0);
  const Type from = operand.type();
  const Type to = expr.type();
  if (!fits(from) && to.lanes > 1 && bytes_of(from) > vector_bytes()) return by_halves(expr);
  const Code value = expression(slice(operand, {0, from.lanes}));
  if (from.lanes > 1 && to.lanes > 1 && bytes_of(held(from)) == bytes_of(held(to)))
    return c_cast(type_name(to), value);
  return helper(fmt::format("lw_{}_as_{}", suffix(from), suffix(to)), to, {&from, 1}, {&value, 1},
                [&] {
                  return fmt::format("{} r = {{0}};\n__builtin_memcpy(&r, &a, {});\nreturn r;",
                                     type_name(to), bytes_of(from));
                });
}

Code CVectorEmitter::vector_arithmetic(const Expr& expr) {
  const Op op = expr.op();
  const Type type = expr.type();
  if (op == Op::bit_and && size_of(type.dtype) == 4) {
    if (const std::optional<Code> fields = unpacked_fields(expr))
      return c_cast(type_name(type), *fields);
  }
  if ((type.dtype == f32 || type.dtype == f64) && is_number(expr)) {
    // The instruction gives its second operand if either is a NaN.
    std::vector<Code> operands = expressions(expr.operands());
    if (!is_number(expr.operand(1))) std::swap(operands[0], operands[1]);
    return ordered_extreme(op, type, operands);
  }
  const Expr second = expr.operands().size() == 2 ? uniform_value(expr.operand(1)) : Expr();
  if (second.defined() && (op == Op::shl || op == Op::shr)) {
    const Code value = expression(expr.operand(0));
    return uniform_shift(op, type, value, expression(second));
  }
  const bool divides = op >= Op::floordiv && op <= Op::truncmod;
  if (divides && second.defined() && second.as_int().value_or(0) > 0) {
    const Code value = expression(expr.operand(0));
    if (!is_signed(type.dtype) || lane_bounds(analyzer(), expr.operand(0)).min.value_or(-1) < 0)
      return divide_by(op, type, value, *second.as_int());
    const Type words = {unsigned_type(size_of(type.dtype)), type.lanes};
    return c_cast(type_name(type),
                  divide_by(op, words, c_cast(type_name(words), value), *second.as_int()));
  }
  return vector_operation(op, type, expressions(expr.operands()));
}

}  // namespace loopwright
