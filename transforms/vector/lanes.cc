#include "transforms/vector/lanes.h"

#include "arith/access/facts.h"
#include "arith/reducer/reducer.h"
#include "ir/operators.h"
#include "transforms/loops/bodies.h"
#include "transforms/loops/monotone.h"

namespace loopwright {
namespace {

/// What the device's allocator promises.
constexpr int kDeviceAlignment = 256;

bool is_maskable_access(DType type, const Expr& index, int vector_bytes) {
  return is_maskable({type, index.type().lanes}, vector_bytes) && index.op() == Op::ramp &&
         index.is_pure() && index.operand(1).is_constant(1);
}

class Widener {
 public:
  Widener(const LaneContext& context, const Var& lane, int lanes)
      : context_(context), analyzer_(context.analyzer), lane_(lane), lanes_(lanes) {}

  VectorAttempt run(const Body& body) {
    for (const Stmt& stmt : body) walk(stmt, [&](const Stmt& inner) { note_declaration(inner); });
    code_.condition = bool_constant(true);
    code_.body = visit(body);
    if (code_.stores_in_part && !masks_natively(code_.body, context_.vector_bytes))
      give_up(kGuardedStore);
    if (!obstacle_.empty()) return {std::nullopt, obstacle_};
    return {std::move(code_), ""};
  }

 private:
  void note_declaration(const Stmt& stmt) {
    if (const For* loop = stmt.as<For>()) bound_inside_.push_back(loop->var);
    if (const Let* let = stmt.as<Let>()) bound_inside_.push_back(let->var);
  }

  /// Notes the first obstacle. What is built from then on is thrown away.
  void give_up(const char* obstacle) {
    if (obstacle_.empty()) obstacle_ = obstacle;
  }

  Body visit(const Body& body) {
    return flat_map(analyzer_, body,
                    [&](const Stmt& stmt) { return obstacle_.empty() ? visit(stmt) : Body{}; });
  }

  Body visit(const Stmt& stmt) {
    if (const Store* store = stmt.as<Store>()) return visit_store(stmt, *store);
    if (const Let* let = stmt.as<Let>()) {
      const Expr value = widen(let->value);
      return {stmt.with(Let{bind(let->var, value), value})};
    }
    if (const Alloc* alloc = stmt.as<Alloc>()) {
      BufferInfo info = alloc->buffer.info();
      info.shape[0] = info.shape[0] * lanes_;
      return {stmt.with(Alloc{spread_[alloc->buffer] = Buffer(std::move(info))})};
    }
    if (const If* branch = stmt.as<If>(); branch != nullptr && varies(branch->condition)) {
      return visit_masked(stmt, *branch);
    }
    const For* loop = stmt.as<For>();
    if (loop != nullptr && (varies(loop->range.min) || varies(loop->range.extent))) {
      give_up("the range of an inner loop differs between its lanes");
    } else if (loop != nullptr ? loop->kind == LoopKind::parallel || loop->thread != Thread::none
                               : stmt.kind() != StmtKind::branch) {
      give_up(stmt.kind() == StmtKind::evaluate ? "it calls a function"
                                                : "it holds a view, a kernel or a parallel loop");
    }
    if (!obstacle_.empty()) return {};
    return {map_children(
        stmt, [&](const Expr& expr) { return widen(expr); },
        [&](const Body& body) {
          const Analyzer::Frame frame(analyzer_);
          enter_body(analyzer_, stmt, body);
          return visit(body);
        })};
  }

  Body visit_store(const Stmt& stmt, const Store& store) {
    const Element element = locate(store.buffer, store.indices[0]);
    Expr value = widen(store.value);
    if (element.index.type().lanes == 1) {
      // Under a mask too, since the first lane is on.
      if (value.type().lanes > 1 || uses(store.value, store.buffer)) {
        give_up("its lanes write one element");
      }
      if (!obstacle_.empty()) return Body{};
      return Body{stmt.with(Store{element.buffer, {element.index}, value})};
    }
    const bool distinct =
        element.index.op() == Op::ramp && analyzer_.proves(element.index.operand(1) != 0);
    if (!distinct && (uses(store.value, store.buffer) || reduction_of(store, context_.views)))
      give_up("its lanes may update one element");
    value = broadcast(value, lanes_);
    if (mask_.defined()) {
      if (!is_safe_in_all_lanes(store.buffer, store.indices[0])) {
        return store_in_part(stmt, element.buffer, element.index, value);
      }
      value = select(mask_, value, element.buffer(element.index));
    }
    return {stmt.with(Store{element.buffer, {element.index}, value})};
  }

  /// Copies the lanes that are on from a whole vector. The C emitter masks a store for that loop.
  Body store_in_part(const Stmt& stmt, const Buffer& buffer, const Expr& index, const Expr& value) {
    if (!lanes_on_.defined() || !is_maskable_access(buffer.dtype(), index, context_.vector_bytes))
      give_up(kGuardedStore);
    if (!obstacle_.empty()) return {};
    code_.stores_in_part = true;
    const Buffer whole(buffer.name() + "_lanes", buffer.dtype(), {lanes_}, "local");
    const Var at("lane");
    const Stmt copy = stmt.with(Store{buffer, {index.operand(0) + at}, whole(at)});
    return {stmt.with(Alloc{whole}), stmt.with(Store{whole, {ramp(0, 1, lanes_)}, value}),
            stmt.with(For{at, {0, lanes_on_}, {copy}})};
  }

  /// In how many lanes `condition` holds, if it does in the first. Undefined if its form hides it.
  Expr count_lanes(const Expr& condition) {
    Expr count = lanes_on_;
    for (const Expr& part : conjuncts(condition)) {
      if (!count.defined() || !uses(part, lane_)) continue;
      const std::optional<Expr> over = excess(part);
      const std::optional<Expr> step = over ? slope(*over, lane_) : std::nullopt;
      if (!step || !step->is_constant(1)) return {};
      count = analyzer_.simplify(min(count, 1 - substitute(*over, {{lane_, 0}})));
    }
    return count;
  }

  /// A guard that switches off the last lanes: the tail of a loop, or the edge of a register tile.
  /// With the first lane on, what does not vary can be read as it is.
  Body visit_masked(const Stmt& stmt, const If& branch) {
    if (context_.gpu || !branch.else_body.empty() || !branch.condition.is_pure() ||
        uses_any(branch.condition, widened_vars())) {
      give_up(kGuardedStore);
      return {};
    }
    const Expr first = analyzer_.simplify(substitute(branch.condition, {{lane_, 0}}));
    if (!analyzer_.proves(!branch.condition || first)) give_up(kGuardedStore);
    const Analyzer::Frame frame(analyzer_);
    analyzer_.assume(first);
    const Expr condition = analyzer_.simplify(branch.condition);
    const Expr own = broadcast(widen(condition), lanes_);
    const Expr outer = std::exchange(mask_, mask_.defined() ? mask_ && own : own);
    const Expr outer_count = std::exchange(lanes_on_, count_lanes(condition));
    Body body = visit(branch.then_body);
    mask_ = outer;
    lanes_on_ = outer_count;
    return guarded(first, std::move(body), stmt.location());
  }

  bool is_safe_in_all_lanes(const Buffer& buffer, const Expr& index) {
    if (!context_.private_buffers.contains(buffer) || !index.is_pure() ||
        !analyzer_.proves(in_range(index, {0, buffer.shape()[0]})) ||
        widen(index).op() != Op::ramp || widen(index).operand(1).as_int().value_or(0) == 0) {
      return false;
    }
    code_.masked.push_back(buffer);
    return true;
  }

  std::vector<Var> widened_vars() const {
    std::vector<Var> vars;
    for (const auto& [scalar, vector] : wide_vars_) vars.push_back(scalar);
    return vars;
  }

  bool varies(const Expr& expr) const {
    return uses(expr, lane_) ||
           std::any_of(wide_vars_.begin(), wide_vars_.end(),
                       [&](const auto& entry) { return uses(expr, entry.first); }) ||
           std::any_of(spread_.begin(), spread_.end(),
                       [&](const auto& entry) { return uses(expr, entry.first); });
  }

  Var bind(const Var& var, const Expr& value) {
    if (value.type() == var.type()) return var;
    const Var wide(var.name(), value.type(), var.spelled());
    wide_vars_.emplace_back(var, wide);
    return wide;
  }

  /// A vector, or a scalar where all lanes agree.
  Expr widen(const Expr& expr) {
    if (expr.has_effect() || expr.type().lanes != 1)
      give_up("it calls a function or holds vectors");
    if (!obstacle_.empty() || !varies(expr)) return expr;
    if (const std::optional<Expr> linear = as_ramp(expr)) return *linear;
    if (const std::optional<Expr> cut = as_cut(expr)) return *cut;
    switch (expr.op()) {
      case Op::var:
        return substitute(expr, wide_vars_);
      case Op::load:
        return widen_load(expr);
      case Op::let: {
        const Expr value = widen(expr.operand(1));
        const Var var = bind(Var::from(expr.operand(0)), value);
        return make_op(Op::let, {var, value, widen(expr.operand(2))});
      }
      case Op::address:
      case Op::call_extern:
      case Op::intrinsic:
        give_up("it calls a function");
        return expr;
      default:
        return widen_operator(expr);
    }
  }

  Expr widen_operator(const Expr& expr) {
    const bool lazy = expr.op() == Op::if_then_else || expr.op() == Op::logical_and ||
                      expr.op() == Op::logical_or;
    std::vector<Expr> operands;
    for (const Expr& operand : expr.operands()) operands.push_back(widen(operand));
    const bool uniform = operands[0].type().lanes == 1;
    const bool keeps_condition = uniform && expr.op() == Op::if_then_else;
    if (lazy && !keeps_condition && context_.gpu && !expr.is_pure()) {
      give_up("a condition differs between its lanes");
    }
    for (size_t at = keeps_condition ? 1 : 0; at < operands.size(); ++at) {
      operands[at] = broadcast(operands[at], lanes_);
    }
    if (expr.op() == Op::reinterpret)
      return make_op(Op::reinterpret, {expr.dtype(), lanes_}, operands);
    if (expr.op() == Op::if_then_else && !uniform && operands[1].is_pure() &&
        operands[2].is_pure()) {
      return make_op(Op::select, operands);
    }
    if (expr.op() == Op::if_then_else && !uniform && is_masked_load(operands[1])) {
      // One mask serves for both, since the lanes that are off may hold anything.
      operands = {mask_ && operands[0], operands[1].operand(1), operands[2]};
    }
    return with_operands(expr, operands);
  }

  bool is_masked_load(const Expr& expr) const {
    return mask_.defined() && expr.op() == Op::if_then_else && expr.operand(0).same_as(mask_);
  }

  Expr widen_load(const Expr& load) {
    const Element element = locate(load.buffer(), load.operand(0), true);
    const Expr value = element.buffer(element.index);
    if (!mask_.defined() || value.type().lanes == 1 ||
        is_safe_in_all_lanes(load.buffer(), load.operand(0))) {
      return value;
    }
    return make_op(Op::if_then_else, {mask_, value, broadcast(constant(load.dtype(), 0), lanes_)});
  }

  /// Whether the lanes of a GPU's thread all read the same data for `index`, as a row of a table.
  bool reads_one_row(const Expr& index) const {
    bool same = context_.gpu && index.summary().flags == detail::Summary::kLoad;
    if (same)
      walk(index, [&](const Expr& node) { same &= node.op() != Op::load || !varies(node); });
    return same;
  }

  std::optional<Expr> as_ramp(const Expr& expr) {
    if (expr.dtype() != DType::index || !(expr.is_pure() || reads_one_row(expr)) ||
        uses_any(expr, widened_vars())) {
      return std::nullopt;
    }
    const Expr base = substitute(expr, {{lane_, 0}});
    std::optional<Expr> step = slope(expr, lane_);
    for (const int guess : {1, 0}) {
      if (!step && analyzer_.proves(expr == base + lane_ * guess)) step = guess;
    }
    if (!step) return std::nullopt;
    const Expr simple = analyzer_.simplify(*step);
    return simple.is_constant(0) ? base : ramp(base, simple, lanes_);
  }

  /// A comparison that holds in the lanes before or after some point. The lanes' numbers are
  /// compared as int32, since a vector of indices is twice as wide as the machine's.
  std::optional<Expr> as_cut(const Expr& expr) {
    const std::optional<Expr> over = expr.is_pure() ? excess(expr) : std::nullopt;
    const std::optional<Expr> step = over ? slope(*over, lane_) : std::nullopt;
    if (!step || !(step->is_constant(1) || step->is_constant(-1)) ||
        uses_any(expr, widened_vars())) {
      return std::nullopt;
    }
    const bool before = step->is_constant(1);
    const Expr at_first = substitute(*over, {{lane_, 0}});
    const Expr point = analyzer_.simplify(max(0, min(before ? 1 - at_first : at_first, lanes_)));
    return make_op(before ? Op::lt : Op::ge, {ramp(constant(i32, 0), constant(i32, 1), lanes_),
                                              broadcast(cast(i32, point), lanes_)});
  }

  struct Element {
    Buffer buffer;
    Expr index;
  };

  Element locate(const Buffer& buffer, const Expr& index, bool is_load = false) {
    const auto spread = spread_.find(buffer);
    const Element element = spread == spread_.end()
                                ? Element{buffer, widen(index)}
                                : Element{spread->second, widen(index * lanes_ + lane_)};
    // Lanes may share what they load, as packed values do, and still be stored together.
    const bool is_shuffled = is_load && element.index.is_pure() && element.index.op() != Op::ramp;
    if (context_.gpu && element.index.type().lanes > 1 && !is_shuffled)
      require_wide_access(element);
    return element;
  }

  void require_wide_access(const Element& element) {
    const Expr& index = element.index;
    if (index.op() != Op::ramp || !index.operand(1).is_constant(1)) {
      if (index.op() != Op::ramp || !index.operand(1).as_int())
        give_up("an access is not contiguous");
      return;
    }
    const Buffer& owner = context_.views.owner(element.buffer);
    if (owner.scope().kind() == Scope::Kind::local) return;
    // A tensor that is on the device already may start anywhere. Others are copied or allocated.
    const int alignment = owner.scope() == Scope() ? kDeviceAlignment : owner.info().alignment;
    const Expr offset = context_.views.storage_offset(element.buffer, {index.operand(0)});
    const Expr aligned = offset.is_pure() ? analyzer_.simplify(offset % lanes_ == 0)
                                          : bool_constant(analyzer_.proves(offset % lanes_ == 0));
    if (alignment < lanes_ * size_of(element.buffer.dtype()) || aligned.is_constant(0) ||
        uses_any(aligned, bound_inside_)) {
      return give_up("an access is not proved to be aligned");
    }
    code_.condition = code_.condition && aligned;
  }

  const LaneContext& context_;
  Analyzer& analyzer_;
  const Var& lane_;
  int lanes_;
  VectorCode code_;
  std::string obstacle_;
  Expr mask_;               ///< The lanes that are on, inside a guard.
  Expr lanes_on_ = lanes_;  ///< How many they are, if that is known.
  Substitution wide_vars_;
  std::vector<Var> bound_inside_;
  std::unordered_map<Buffer, Buffer> spread_;  ///< Private buffers, with an element for each lane.

  static constexpr const char* kGuardedStore = "a guard differs between its lanes";
};

}  // namespace

VectorAttempt vectorize_lanes(const LaneContext& context, const Body& body, const Var& lane,
                              int lanes) {
  return Widener(context, lane, lanes).run(body);
}

bool is_maskable(Type type, int vector_bytes) {
  const int bytes = size_of(type.dtype) * type.lanes;
  if (is_storage(type.dtype) || type.lanes == 1 || bytes > 64) return false;
  return size_of(type.dtype) < 4 ? vector_bytes >= 64 : vector_bytes >= 32 && bytes >= 16;
}

bool masks_natively(const Body& body, int vector_bytes) {
  bool holds = true;
  const auto check_load = [&](const Expr& expr) {
    if (expr.op() == Op::load && expr.type().lanes > 1)
      holds = holds && is_maskable_access(expr.dtype(), expr.operand(0), vector_bytes);
  };
  const auto check = [&](const Expr& expr) {
    const bool is_choice = expr.op() == Op::if_then_else;
    if (!(is_choice || expr.op() == Op::logical_and || expr.op() == Op::logical_or) ||
        expr.operand(0).type().lanes == 1) {
      return;
    }
    for (const Expr& lazy : expr.operands().subspan(1)) walk(lazy, check_load);
  };
  for (const Stmt& stmt : body) walk_exprs(stmt, check);
  return holds;
}

}  // namespace loopwright
