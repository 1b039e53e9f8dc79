#include "codegen/c/c_vector_emitter.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "codegen/c/vector_math.h"
#include "ir/operators.h"
#include "transforms/loops/truncation.h"

namespace loopwright {
namespace {

Code braced(const std::string& type, const std::vector<std::string>& lanes) {
  return {fmt::format("({}){{{}}}", type, absl::StrJoin(lanes, ", "))};
}

/// The bytes that one lane takes while it is computed with.
int working_size(DType type) { return is_half(type) ? 4 : size_of(type); }

/// Whether computing `condition` in every lane is safe, and the compilers have operators for it.
bool is_natural_mask(const Expr& condition) {
  const Op op = condition.op();
  if (op == Op::logical_and || op == Op::logical_or) return condition.operand(1).is_pure();
  return op == Op::logical_not || op == Op::isnan || op_info(op).group == OpClass::comparison;
}

bool is_unit_ramp(const std::optional<LinearLanes>& lanes) {
  return lanes && lanes->step.is_constant(1);
}

}  // namespace

CVectorEmitter::CVectorEmitter(const Function& function, int vector_bytes, bool own_math)
    : Emitter(function, "static inline"), vector_bytes_(vector_bytes), own_math_(own_math) {
  walk_pruned(function.root, [&](const Stmt& stmt) {
    const auto* view = stmt.as<View>();
    if (view != nullptr && view->buffer.dtype() != view->source.dtype()) retypes_memory_ = true;
    return stmt.contains(StmtKind::view);
  });
  walk_exprs(function.root, [&](const Expr& expr) {
    if (!is_float(expr.dtype())) return;
    subtracts_floats_ |= expr.op() == Op::sub || expr.op() == Op::neg ||
                         expr.op() == Op::copysign ||
                         (expr.op() == Op::constant && expr.value().as_float() < 0);
  });
}

void CVectorEmitter::statement(const Stmt& stmt) {
  if (const auto* let = stmt.as<Let>(); let != nullptr && let->var.type().lanes > 1)
    return vector_let(stmt, *let);
  if (const auto* store = stmt.as<Store>(); store != nullptr && store->value.type().lanes > 1)
    return vector_store(stmt, *store);
  Emitter::statement(stmt);
}

std::string CVectorEmitter::type_name(Type type) {
  if (type.lanes == 1 && (!retypes_memory_ || !is_data(type.dtype)))
    return Emitter::type_name(type);
  if (type.lanes == 1) {
    std::string name = "lw_" + suffix(type);
    require(name, [&] {
      return fmt::format("typedef {} {} __attribute__((may_alias));\n", Emitter::type_name(type),
                         name);
    });
    return name;
  }
  if (!std::has_single_bit(static_cast<unsigned>(type.lanes)))
    throw Error(ErrorCode::unsupported, "C has no type for " + to_string(type));
  const DType element = type.dtype == boolean || is_half(type.dtype)
                            ? unsigned_type(size_of(type.dtype))
                            : type.dtype;
  std::string name = suffix({element, type.lanes});
  // The low alignment and may_alias let a pointer to any element be read as a vector.
  require(name, [&] {
    return fmt::format("typedef {} {} __attribute__((vector_size({}), aligned({}), may_alias));\n",
                       Emitter::type_name(element), name, size_of(element) * type.lanes,
                       size_of(element));
  });
  return name;
}

std::vector<Var> CVectorEmitter::pieces_of(const Var& var) const {
  const auto found = pieces_.find(var);
  return found != pieces_.end() ? found->second : std::vector{var};
}

int CVectorEmitter::widest_lane(const Stmt& stmt) {
  int widest = 1;
  walk_untruncated(stmt, [&](const Expr& expr) {
    if (expr.type().lanes > 1 && expr.dtype() != DType::index)
      widest = std::max(widest, working_size(expr.dtype()));
  });
  return widest;
}

std::vector<LaneRange> CVectorEmitter::cut(const Stmt& stmt, int lanes) const {
  const int widest = widest_lane(stmt);
  std::vector<LaneRange> pieces;
  for (int first = 0; first < lanes; first += pieces.back().count) {
    pieces.push_back({first, static_cast<int>(std::bit_floor(static_cast<unsigned>(
                                 std::min(lanes - first, vector_bytes_ / widest))))});
  }
  return pieces;
}

Expr CVectorEmitter::slice(const Expr& expr, LaneRange lanes) {
  return slice_lanes(expr, lanes,
                     [this](const Var& var, LaneRange part) { return slice_var(var, part); });
}

Expr CVectorEmitter::slice_var(const Var& var, LaneRange lanes) {
  std::vector<std::string> codes;
  int first = 0;
  for (const Var& piece : pieces_of(var)) {
    const int count = piece.type().lanes;
    if (first == lanes.first && count == lanes.count) return piece;
    const std::string name = expression(piece).text;
    for (int i = std::max(0, lanes.first - first);
         i < std::min(count, lanes.first + lanes.count - first); ++i) {
      codes.push_back(count == 1 ? name : fmt::format("{}[{}]", name, i));
    }
    first += count;
  }
  Var stand_in(var.name(), {var.dtype(), lanes.count}, var.spelled());
  lane_codes_[stand_in] =
      lanes.count == 1 ? Code{codes[0]} : braced(type_name(stand_in.type()), codes);
  return stand_in;
}

void CVectorEmitter::vector_let(const Stmt& stmt, const Let& let) {
  std::vector<Var> pieces;
  for (const LaneRange lanes : cut(stmt, let.var.type().lanes)) {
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
  const std::string place = element(buffer, lanes == 1 ? offset : linear->base).text;
  line(fmt::format("{} = {};",
                   lanes == 1 ? place : fmt::format("*({}*)&{}", type_name(value.type()), place),
                   code.text));
  // Afterwards, since GCC hoists no load that follows a prefetch out of its loop.
  if (!prefetches_.empty()) prefetch_for(value);
}

void CVectorEmitter::prefetch_for(const Expr& value) {
  std::unordered_set<Expr> done;
  for_each_sure_load(value, [&](const Expr& load) {
    const auto named =
        std::find_if(prefetches_.begin(), prefetches_.end(),
                     [&](const Prefetch& one) { return one.buffer == load.buffer().name(); });
    if (named == prefetches_.end() || !done.insert(load).second) return;
    const std::optional<LinearLanes> linear = as_linear(offset_of(load.buffer(), load.operands()));
    if (!is_unit_ramp(linear)) return;
    // As an integer, since a pointer may not leave its buffer.
    line(fmt::format("__builtin_prefetch((void*)((__UINTPTR_TYPE__)&{} + {}u));",
                     element(load.buffer(), linear->base).text,
                     static_cast<uint64_t>(named->bytes)));
  });
}

Code CVectorEmitter::expression(const Expr& expr) {
  const Op op = expr.op();
  const Type type = expr.type();
  if (op == Op::var) {
    const auto found = lane_codes_.find(Var::from(expr));
    return found != lane_codes_.end() ? found->second : Code{name_of(Var::from(expr))};
  }
  if (op == Op::reinterpret && (type.lanes > 1 || expr.operand(0).type().lanes > 1))
    return vector_reinterpret(expr);
  if (type.lanes == 1) return Emitter::expression(expr);
  if (op == Op::load) return vector_load(expr);
  if (op == Op::broadcast) return splat(type, expression(expr.operand(0)));
  if (op == Op::ramp) return vector_ramp(expr);
  if (op == Op::cast) return is_truncation(expr) ? vector_truncation(expr) : vector_cast(expr);
  if (op == Op::let) return let(expr);
  if (op == Op::select || op == Op::if_then_else) return vector_select(expr);
  if (is_natural_mask(expr)) return c_cast(type_name(type), prefix("-", mask(expr, 1)));
  if (op_info(op).group == OpClass::special || op_info(op).group == OpClass::logical)
    return lane_by_lane(expr);
  return vector_operation(op, expr.operand(0).type(), expressions(expr.operands()));
}

Code CVectorEmitter::vector_load(const Expr& load) {
  if (is_contended(load.buffer())) return lane_by_lane(load);
  const Expr offset = offset_of(load.buffer(), load.operands());
  if (const std::optional<RepeatedLanes> runs = as_repeated(offset))
    return repeated_load(load, *runs);
  const std::optional<LinearLanes> linear = as_linear(offset);
  if (linear && linear->step.is_constant(0))
    return splat(load.type(), element(load.buffer(), linear->base));
  if (!is_unit_ramp(linear)) return lane_by_lane(load);
  return {
      fmt::format("*({}*)&{}", type_name(load.type()), element(load.buffer(), linear->base).text),
      Binding::unary};
}

Code CVectorEmitter::vector_ramp(const Expr& ramp) {
  const Type type = ramp.type();
  if (is_half(type.dtype) || ramp.operand(0).op() == Op::constant) return lane_by_lane(ramp);
  const Code steps =
      lane_by_lane(loopwright::ramp(constant(type.dtype, 0), ramp.operand(1), type.lanes));
  return vector_operation(Op::add, type, {splat(type, expression(ramp.operand(0))), steps});
}

Code CVectorEmitter::vector_cast(const Expr& cast) {
  const Type to = cast.type();
  const Type from = cast.operand(0).type();
  const Code value = expression(cast.operand(0));
  if (concrete(to.dtype) == concrete(from.dtype)) return value;
  const bool saturates = is_float(from.dtype) && !is_float(to.dtype);
  if (!saturates && !is_half(to.dtype) && !is_half(from.dtype) && to.dtype != boolean)
    return convert_lanes(to, from.dtype, value);
  return lanewise(
      fmt::format("lw_{}_from_{}", suffix(to), suffix(from)), to, {from}, {value},
      [&](const std::vector<Code>& lane) { return conversion(to.dtype, from.dtype, lane[0]); });
}

Code CVectorEmitter::vector_reinterpret(const Expr& expr) {
  const Expr& operand = expr.operand(0);
  const Type from = operand.type();
  const Code value = expression(slice(operand, {0, from.lanes}));
  if (from.lanes > 1 && expr.type().lanes > 1) return c_cast(type_name(expr.type()), value);
  return helper(fmt::format("lw_{}_as_{}", suffix(from), suffix(expr.type())), expr.type(),
                {&from, 1}, {&value, 1}, [&] {
                  return fmt::format("{} r;\n__builtin_memcpy(&r, &a, sizeof r);\nreturn r;",
                                     type_name(expr.type()));
                });
}

Code CVectorEmitter::vector_select(const Expr& expr) {
  if (std::optional<Code> extreme = chosen_extreme(expr)) return *extreme;
  Expr condition = expr.operand(0);
  if (condition.op() == Op::broadcast) condition = condition.operand(0);
  const bool is_uniform = condition.type().lanes == 1;
  const bool is_lazy =
      expr.op() == Op::if_then_else && !(expr.operand(1).is_pure() && expr.operand(2).is_pure());
  if (is_lazy && !is_uniform) {
    std::optional<Code> loaded = masked_load(expr);
    if (!loaded) loaded = masked_gather(expr);
    return loaded ? *loaded : lane_by_lane(expr);
  }
  const Code test = is_uniform ? expression(condition) : mask(condition, size_of(expr.dtype()));
  const std::vector<Code> branches = expressions(expr.operands().subspan(1));
  if (!is_uniform) return blend(expr.type(), test, branches[0], branches[1]);
  // Arithmetic drops a type's attributes, and GCC rejects a choice between the two that this makes.
  const std::string type = type_name(expr.type());
  return ternary(test, c_cast(type, branches[0]), c_cast(type, branches[1]));
}

Code CVectorEmitter::vector_operation(Op op, Type type, const std::vector<Code>& operands) {
  const DType dtype = type.dtype;
  const OpClass group = op_info(op).group;
  const auto with_operator = [&](const std::vector<Code>& codes) {
    return codes.size() == 1 ? prefix(c_operator(op), codes[0])
                             : infix(codes[0], c_operator(op), codes[1]);
  };
  if (op == Op::mul && (dtype == i8 || dtype == u8) && type.lanes > 2)
    return byte_product(type, operands);
  if (!c_operator(op).empty() && !is_half(dtype) && !(dtype == boolean && op == Op::bit_not)) {
    if (group != OpClass::numeric || !is_signed(dtype) || dtype == DType::index)
      return with_operator(operands);
    return helper(op_info(op).name, type, operands, [&] {
      const std::string wrapping = type_name({unsigned_type(size_of(dtype)), type.lanes});
      std::vector<Code> codes = {c_cast(wrapping, {"a"}), c_cast(wrapping, {"b"})};
      codes.resize(operands.size());
      return fmt::format("return {};", c_cast(type_name(type), with_operator(codes)).text);
    });
  }
  if ((op == Op::shl || op == Op::shr) && dtype != DType::index && size_of(dtype) >= 4) {
    return helper(op_info(op).name, type, operands, [&] {
      const Type shifted = {op == Op::shl ? unsigned_type(size_of(dtype)) : dtype, type.lanes};
      return fmt::format("return ({0})(({1})a {2} ({1})(b & {3}));", type_name(type),
                         type_name(shifted), op == Op::shl ? "<<" : ">>", bits_of(dtype) - 1);
    });
  }
  if (op == Op::mul_add && !is_half(dtype)) return multiply_add(type, operands);
  if (dtype == f32 && has_vector_math(op)) return vector_math(op, type, operands[0]);
  if (dtype == f32 && (op == Op::min || op == Op::max)) return extreme(op, type, operands);
  const Type result = {group == OpClass::float_test ? boolean : dtype, type.lanes};
  return lanewise(fmt::format("lw_{}_{}", op_info(op).name, suffix(type)), result,
                  std::vector(operands.size(), type), operands,
                  [&](std::vector<Code> lane) { return operation(op, dtype, std::move(lane)); });
}

Code CVectorEmitter::mask(const Expr& condition, int bytes) {
  const Type type = {signed_type(bytes), condition.type().lanes};
  if (!is_natural_mask(condition)) {
    return prefix("-", bytes == 1 ? c_cast(type_name(type), expression(condition))
                                  : convert_lanes(type, expression(condition)));
  }
  if (condition.op() == Op::logical_not) return prefix("~", mask(condition.operand(0), bytes));
  if (op_info(condition.op()).group == OpClass::logical) {
    const Code left = mask(condition.operand(0), bytes);
    return infix(left, condition.op() == Op::logical_and ? "&" : "|",
                 mask(condition.operand(1), bytes));
  }
  const Code compared = comparison_mask(condition);
  return working_size(condition.operand(0).dtype()) == bytes ? compared
                                                             : convert_lanes(type, compared);
}

Code CVectorEmitter::comparison_mask(const Expr& condition) {
  std::vector<Code> sides;
  for (const Expr& side : condition.operands())
    sides.push_back(expression(is_half(side.dtype()) ? cast(f32, side) : side));
  return infix(sides.front(), condition.op() == Op::isnan ? "!=" : c_operator(condition.op()),
               sides.back());
}

Code CVectorEmitter::lane_by_lane(const Expr& expr) {
  std::vector<std::string> lanes;
  lanes.reserve(expr.type().lanes);
  for (int i = 0; i < expr.type().lanes; ++i) lanes.push_back(expression(slice(expr, {i, 1})).text);
  return braced(type_name(expr.type()), lanes);
}

Code CVectorEmitter::lanewise(const std::string& name, Type result, const std::vector<Type>& params,
                              const std::vector<Code>& operands,
                              Callback<Code(std::vector<Code>)> lane) {
  return helper(name, result, params, operands, [&] {
    std::vector<Code> inputs = {{"a[i]"}, {"b[i]"}, {"c[i]"}};
    inputs.resize(params.size());
    const Code value = lane(std::move(inputs));
    return fmt::format("{} r;\nfor (int i = 0; i < {}; ++i) r[i] = {};\nreturn r;",
                       type_name(result), result.lanes, value.text);
  });
}

Code CVectorEmitter::splat(Type type, const Code& value) {
  const Type element = type.dtype;
  return helper("lw_splat_" + suffix(type), type, {&element, 1}, {&value, 1}, [&] {
    return fmt::format("return {};",
                       braced(type_name(type), std::vector<std::string>(type.lanes, "a")).text);
  });
}

Code CVectorEmitter::blend(Type type, const Code& condition, const Code& then_value,
                           const Code& else_value) {
  const Type mask_type = {signed_type(size_of(type.dtype)), type.lanes};
  const std::vector<Type> params = {mask_type, type, type};
  const std::vector<Code> operands = {condition, then_value, else_value};
  // By bits, since a loop over the lanes would need the if-conversion that GCC is denied.
  return helper("lw_select_" + suffix(type), type, params, operands, [&] {
    return fmt::format("return ({0})((a & ({1})b) | (~a & ({1})c));", type_name(type),
                       type_name(mask_type));
  });
}

Code CVectorEmitter::convert_lanes(Type to, const Code& value) {
  return c_call("__builtin_convertvector", {value, {type_name(to)}});
}

}  // namespace loopwright
