// Conditions that differ between lanes: masks, choices, and loads and stores of only some lanes.

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <unordered_set>

#include "codegen/c/c_vector_emitter.h"
#include "ir/operators.h"
#include "transforms/vector/lanes.h"

namespace loopwright {
namespace {

/// Each masked load has a copy of its condition, and nested choices multiply those.
constexpr int kMaxConditionNodes = 1024;

/// How the builtins of x86 that load and store under a mask are spelled for one type.
struct MaskedAccess {
  explicit MaskedAccess(Type type)
      : width(std::countr_zero(static_cast<unsigned>(size_of(type.dtype)))),
        bytes(std::max(16, size_of(type.dtype) * type.lanes)),
        has_avx2(width >= 2 && bytes < 64) {}

  std::string condition() const {
    return has_avx2 ? "defined(__AVX2__)"
                    : "defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)";
  }
  std::string declaration() const {
    constexpr const char* kElements[] = {"char", "short", "int", "long long"};
    return fmt::format("typedef {} bits __attribute__((vector_size({})));", kElements[width],
                       bytes);
  }
  /// For "load" or "store".
  std::string builtin(std::string_view verb) const {
    return has_avx2 ? fmt::format("__builtin_ia32_mask{}{}{}", verb, "bwdq"[width],
                                  bytes == 32 ? "256" : "")
                    : fmt::format("__builtin_ia32_{}dqu{}i{}_mask", verb, "qhsd"[width], 8 * bytes);
  }

  int width;  ///< The logarithm of a lane's bytes.
  int bytes;
  bool has_avx2;
};

/// A function that reads the lanes that a mask selects, and gives zeros for the others.
std::string masked_load_source(const std::string& name, Type type, const std::string& vector,
                               const std::string& mask) {
  const MaskedAccess access(type);
  const std::string arguments =
      access.has_avx2
          ? "(bits)on"
          : fmt::format("(bits)r, __builtin_ia32_cvt{}2mask{}((bits)on) & {:#x}",
                        "bwdq"[access.width], 8 * access.bytes, ~uint64_t{0} >> (64 - type.lanes));
  return fmt::format(R"(static inline {0} {1}(const {2}* p, {3} on) {{
  {0} r = {{0}};
#if {4}
  {5}
  r = ({0}){6}((const void*)p, {7});
#else
  for (int i = 0; i < {8}; ++i) r[i] = on[i] ? p[i] : 0;
#endif
  return r;
}}
)",
                     vector, name, c_type(type.dtype), mask, access.condition(),
                     access.declaration(), access.builtin("load"), arguments, type.lanes);
}

/// A function that writes the first `count` lanes of a vector, where there is at least one.
std::string masked_store_source(const std::string& name, Type type, const std::string& vector) {
  const MaskedAccess access(type);
  std::vector<int> numbers(type.lanes);
  std::iota(numbers.begin(), numbers.end(), 0);
  const std::string arguments =
      access.has_avx2
          ? fmt::format("(bits)((bits){{{}}} < (int)count), (bits)a", absl::StrJoin(numbers, ", "))
          : "(bits)a, ~0ull >> (64 - count)";
  return fmt::format(R"(static inline void {0}({1}* p, {2} a, int64_t count) {{
#if {3}
  {4}
  {5}((void*)p, {6});
#else
  for (int i = 0; i < count; ++i) p[i] = a[i];
#endif
}}
)",
                     name, c_type(type.dtype), vector, access.condition(), access.declaration(),
                     access.builtin("store"), arguments);
}

bool is_lazy(const Expr& expr) {
  return expr.op() == Op::if_then_else || expr.op() == Op::logical_and ||
         expr.op() == Op::logical_or;
}

/// Whether the spelling shows that `mask` selects no lane that `other` does not.
bool is_within(const Expr& mask, const Expr& other) {
  if (identical(mask, other)) return true;
  if (other.op() == Op::bit_and)
    return is_within(mask, other.operand(0)) && is_within(mask, other.operand(1));
  return mask.op() == Op::bit_and &&
         (is_within(mask.operand(0), other) || is_within(mask.operand(1), other));
}

/// Rewrites what is wanted in only some lanes so that it can be computed in all. Arithmetic is
/// defined for any values, so only the loads matter. A second rewriting must change nothing, since
/// the emitter meets the masked loads of the first as choices again.
class Speculator {
 public:
  explicit Speculator(Analyzer& analyzer) : analyzer_(analyzer) {}

  /// `on` is undefined if `lazy` itself is wanted in every lane.
  Expr eager(const Expr& lazy, const Expr& on) {
    const Expr test = on.defined() ? visit(lazy.operand(0), on) : lazy.operand(0);
    if (!on.defined()) note_loads(test);
    const auto where = [&](size_t at, bool holds) {
      const Expr own = holds ? test : make_op(Op::logical_not, {test});
      return visit(lazy.operand(at), on.defined() ? make_op(Op::bit_and, {on, own}) : own);
    };
    if (lazy.op() == Op::logical_and) return make_op(Op::bit_and, {test, where(1, true)});
    if (lazy.op() == Op::logical_or) return make_op(Op::bit_or, {test, where(1, false)});
    return make_op(Op::select, {test, where(1, true), where(2, false)});
  }

  /// Whether `expr` needs no rewriting.
  bool is_safe(const Expr& expr, const Expr& on) {
    note_loads(on);
    return identical(visit(expr, on), expr) && !failed;
  }

  bool failed = false;

 private:
  /// What the condition reads, every lane may read.
  void note_loads(const Expr& expr) {
    if (expr.op() == Op::load) made_.insert(expr);
    for (const Expr& operand : is_lazy(expr) ? expr.operands().first(1) : expr.operands())
      note_loads(operand);
  }

  Expr visit(const Expr& expr, const Expr& on) {
    if (failed || expr.is_pure() || made_.contains(expr)) return expr;
    failed = (expr.summary().flags & ~detail::Summary::kLoad) != 0 ||
             on.tree_size() > kMaxConditionNodes;
    if (expr.op() == Op::if_then_else && is_within(expr.operand(0), on) &&
        expr.operand(1).op() == Op::load && expr.operand(2).is_pure()) {
      return expr;
    }
    if (is_lazy(expr) && expr.operand(0).type() == on.type()) return eager(expr, on);
    Expr inner = map_operands(expr, [&](const Expr& operand) { return visit(operand, on); });
    if (expr.op() != Op::load || is_inside_in_all_lanes(analyzer_, inner)) return inner;
    const int lanes = expr.type().lanes;
    failed |= lanes != on.type().lanes;
    if (failed) return expr;
    return make_op(Op::if_then_else, {on, inner, broadcast(constant(expr.dtype(), 0), lanes)});
  }

  Analyzer& analyzer_;
  std::unordered_set<Expr> made_;
};

}  // namespace

bool CVectorEmitter::is_test(const Expr& condition) {
  const OpClass group = op_info(condition.op()).group;
  return group == OpClass::comparison || group == OpClass::float_test ||
         group == OpClass::logical || (group == OpClass::bitwise && condition.dtype() == boolean);
}

Code CVectorEmitter::mask(const Expr& condition, int bytes) {
  const Op op = condition.op();
  const int lanes = condition.type().lanes;
  const Type type = {signed_type(bytes), lanes};
  if (lanes == 1) return prefix("-", expression(condition));
  if (op == Op::broadcast) return splat(type, mask(condition.operand(0), bytes));
  if (!is_test(condition))
    return prefix("-", convert(type.dtype, condition.type(), expression(condition)));
  const OpClass group = op_info(op).group;
  if (group == OpClass::comparison || group == OpClass::float_test)
    return comparison_mask(condition, bytes);
  if (condition.operands().size() == 1) return prefix("~", mask(condition.operand(0), bytes));
  if (group == OpClass::logical && !condition.operand(1).is_pure()) {
    const Expr eager = made_eager(condition);
    return mask(eager.defined() ? eager : stand_in(condition.type(), lane_by_lane(condition)),
                bytes);
  }
  const Code left = mask(condition.operand(0), bytes);
  return infix(left, c_operator(op).substr(0, 1), mask(condition.operand(1), bytes));
}

Code CVectorEmitter::comparison_mask(const Expr& condition, int bytes) {
  const Op op = condition.op();
  const int lanes = condition.type().lanes;
  std::vector<Expr> sides(condition.operands().begin(), condition.operands().end());
  const bool narrows = sides[0].dtype() == DType::index && bytes < 8 &&
                       lanes_fit(analyzer(), sides[0], i32) && lanes_fit(analyzer(), sides[1], i32);
  for (Expr& side : sides) {
    if (narrows) side = in_32_bits(analyzer(), side);
    if (is_half(side.dtype())) side = cast(f32, side);
  }
  const Type compared = sides[0].type();
  if (!fits(compared)) {
    const Expr whole = make_op(op, sides);
    const int half = lanes / 2;
    const bool packs = half > 1 && !fits({signed_type(2 * bytes), lanes});
    const Type each = {signed_type(packs ? 2 * bytes : bytes), half};
    std::vector<Code> halves;
    for (const int first : {0, half})
      halves.push_back(mask(slice(whole, {first, half}), size_of(each.dtype)));
    return packs ? pack(each, halves[0], halves[1]) : join(each, halves);
  }
  std::vector<Code> codes = expressions(sides);
  if (op == Op::isinf) codes = {vector_operation(Op::abs, compared, codes), {"__builtin_inff()"}};
  const Code result = infix(codes.front(),
                            op == Op::isnan   ? "!="
                            : op == Op::isinf ? "=="
                                              : c_operator(op),
                            codes.back());
  return convert(signed_type(bytes), mask_type(compared), result);
}

Code CVectorEmitter::vector_select(const Expr& expr) {
  if (std::optional<Code> extreme = chosen_extreme(expr)) return *extreme;
  const Type type = expr.type();
  Expr condition = expr.operand(0);
  if (condition.op() == Op::broadcast) condition = condition.operand(0);
  const Expr& chosen = expr.operand(1);
  const Expr& otherwise = expr.operand(2);
  if (condition.type().lanes == 1) {
    const Code test = expression(condition);
    const std::vector<Code> branches = expressions(expr.operands().subspan(1));
    // Arithmetic drops a type's attributes, and GCC rejects a choice between the two that this
    // makes.
    return ternary(test, c_cast(type_name(type), branches[0]),
                   c_cast(type_name(type), branches[1]));
  }
  std::optional<Code> code;
  if (expr.op() == Op::if_then_else && !(chosen.is_pure() && otherwise.is_pure())) {
    bool zeroed = false;
    if (chosen.op() == Op::load && otherwise.is_pure())
      code = masked_load(condition, chosen, zeroed);
    if (zeroed && identical(otherwise, broadcast(constant(type.dtype, 0), type.lanes)))
      return *code;
    if (!code) {
      const Expr eager = made_eager(expr);
      if (!eager.defined()) return lane_by_lane(expr);
      const Expr& masked = eager.operand(1);
      const bool is_stuck = otherwise.is_pure() && masked.op() == Op::if_then_else &&
                            identical(masked.operand(1), chosen);
      return is_stuck ? lane_by_lane(expr) : expression(eager);
    }
  }
  const Code test = mask(condition, size_of(type.dtype));
  if (!code) code = expression(chosen);
  return blend(type, test, *code, expression(otherwise));
}

std::optional<Code> CVectorEmitter::chosen_extreme(const Expr& choice) {
  const Expr& test = choice.operand(0);
  if (choice.dtype() != f32 || choice.has_effect() ||
      (test.op() != Op::lt && test.op() != Op::gt)) {
    return std::nullopt;
  }
  for (const size_t first : {0, 1}) {
    if (identical(choice.operand(1), test.operand(first)) &&
        identical(choice.operand(2), test.operand(1 - first))) {
      const Op op = (test.op() == Op::lt) == (first == 0) ? Op::min : Op::max;
      return ordered_extreme(op, choice.type(), expressions(choice.operands().subspan(1)));
    }
  }
  return std::nullopt;
}

Expr CVectorEmitter::made_eager(const Expr& lazy) {
  Speculator speculator(analyzer());
  Expr eager = speculator.eager(lazy, {});
  return speculator.failed || lazy.operand(0).has_effect() ? Expr() : eager;
}

std::optional<Code> CVectorEmitter::masked_load(const Expr& condition, const Expr& load,
                                                bool& zeroed) {
  const Type type = load.type();
  const Buffer& buffer = load.buffer();
  const Expr offset = offset_of(buffer, load.operands());
  if (is_contended(buffer)) return std::nullopt;
  // The index is computed in every lane.
  if (!offset.is_pure() && !Speculator(analyzer()).is_safe(offset, condition)) return std::nullopt;
  const std::optional<LinearLanes> linear = as_linear(offset);
  if (linear && linear->step.is_constant(1) && is_maskable(type, vector_bytes())) {
    const std::string name = "lw_load_where_" + suffix(type);
    const std::string vector = type_name(type);
    const std::string mask_name = type_name(mask_type(type));
    require(name, [&] { return masked_load_source(name, type, vector, mask_name); });
    zeroed = true;
    return c_call(name,
                  std::vector{address(buffer, linear->base), mask(condition, size_of(type.dtype))});
  }
  if (is_inside_in_all_lanes(analyzer(), load)) return expression(load);
  if (const std::optional<std::vector<int64_t>> on = constant_lanes(analyzer(), condition)) {
    if (std::count(on->begin(), on->end(), 1) == 0) return braced(type, {"0"});
    if (std::optional<Code> code = shuffled_load(buffer, offset, *on)) return code;
  }
  std::optional<Code> code = masked_gather(condition, load);
  zeroed = code.has_value();
  return code;
}

std::optional<Code> CVectorEmitter::masked_gather(const Expr& condition, const Expr& load) {
  const Type type = load.type();
  const Expr offset = offset_of(load.buffer(), load.operands());
  const std::optional<LinearLanes> linear = as_linear(offset);
  const Type lanes_type = {i32, type.lanes};
  const std::optional<Steps> steps =
      linear || !fits(lanes_type) ? std::nullopt : as_steps(load.buffer(), offset);
  if (!linear && !steps) return std::nullopt;
  const std::string name =
      fmt::format("lw_{}_where_{}", linear ? "stride" : "gather", suffix(type));
  require(name, [&] {
    return fmt::format(
        "static {0} {1}(const {2}* from, int64_t at, {3} step, {4} on) {{\n  {0} r = {{0}};\n"
        "  for (int i = 0; i < {5}; ++i) {{\n    if (on[i]) r[i] = from[at + {6}];\n  }}\n"
        "  return r;\n}}\n",
        type_name(type), name, type_name(type.dtype), linear ? "int64_t" : type_name(lanes_type),
        type_name(mask_type(type)), type.lanes, linear ? "i * step" : "step[i]");
  });
  return c_call(name, std::vector{Code{name_of(load.buffer())},
                                  expression(linear ? linear->base : steps->base),
                                  expression(linear ? linear->step : steps->lanes),
                                  mask(condition, size_of(type.dtype))});
}

bool CVectorEmitter::masked_store(const For& loop) {
  const Store* store = loop.body.size() == 1 ? loop.body[0].as<Store>() : nullptr;
  if (store == nullptr || store->value.op() != Op::load || store->value.type().lanes != 1 ||
      !loop.range.min.is_constant(0) || !loop.range.extent.is_pure()) {
    return false;
  }
  const Buffer& source = store->value.buffer();
  const int64_t lanes = source.rank() == 1 ? source.shape()[0].as_int().value_or(0) : 0;
  if (lanes < 2 || lanes > vector_bytes() || !std::has_single_bit(static_cast<uint64_t>(lanes)))
    return false;
  const Type type = {source.dtype(), static_cast<int>(lanes)};
  if (!fits(type) || !is_maskable(type, vector_bytes()) ||
      (bytes_of(type) < 32 && vector_bytes() < 64 && loop.range.extent.as_int())) {
    return false;
  }
  const Expr offset = offset_of(store->buffer, store->indices);
  const Expr first = substitute(offset, {{loop.var, 0}});
  if (!offset_of(source, store->value.operands()).same_as(loop.var) ||
      views().owner(source) == views().owner(store->buffer) || !offset.is_pure() ||
      !analyzer().proves(offset == first + loop.var) || !analyzer().proves(loop.range.extent > 0)) {
    return false;
  }
  const std::string name = "lw_store_first_" + suffix(type);
  const std::string vector = type_name(type);
  require(name, [&] { return masked_store_source(name, type, vector); });
  const std::vector<Code> arguments = {address(store->buffer, first),
                                       expression(source(ramp(0, 1, type.lanes))),
                                       expression(loop.range.extent)};
  line(c_call(name, arguments).text + ";");
  return true;
}

}  // namespace loopwright
