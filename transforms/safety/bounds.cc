// Visits every expression in the order in which it is evaluated, and hands the limits of each
// access to the Enforcer. Where that gives a guard, a load yields zero and a statement is skipped.

#include "transforms/safety/bounds.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "ir/analysis/held_values.h"
#include "ir/analysis/init.h"
#include "ir/analysis/pointers.h"
#include "ir/instructions/bounds_check.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "transforms/loops/bodies.h"
#include "transforms/safety/enforcer.h"

namespace loopwright::safety {
namespace {

using Guard = Enforcer::Guard;

bool has_flag(const detail::Summary& summary, detail::Summary::Flag flag) {
  return (summary.flags & flag) != 0;
}

Expr zero_of(Type type) { return broadcast(cast(type.dtype, Expr(0)), type.lanes); }

/// Once an init is an `if`, a vectorized loop around it would seem to carry a dependence.
Body with_inits_expanded(const Stmt& root) {
  return expand_inits(rewrite({root}, [](const Stmt& stmt) -> Body {
    const For* loop = stmt.as<For>();
    if (loop == nullptr || loop->kind != LoopKind::vectorized ||
        !has_flag(stmt.summary(), detail::Summary::kInit))
      return {stmt};
    For serial = *loop;
    serial.kind = LoopKind::serial;
    return {stmt.with(std::move(serial))};
  }));
}

using Places = std::unordered_map<std::string, Location>;

/// By the name of a buffer, the one statement that indexes it with data; unknown if there are more.
Places places_of_gathers(const Function& function) {
  Places places;
  walk(function.root, [&](const Stmt& stmt) {
    const auto note = [&](const Buffer& buffer, std::span<const Expr> indices) {
      if (std::ranges::all_of(indices, &Expr::is_pure)) return;
      Location& place = places.try_emplace(buffer.name(), stmt.location()).first->second;
      if (place.line != stmt.location().line) place = {};
    };
    const auto note_load = [&](const Expr& expr) {
      if (expr.op() == Op::load) note(expr.buffer(), expr.operands());
    };
    if (const Store* store = stmt.as<Store>()) note(store->buffer, store->indices);
    for_each_child(
        stmt, [&](const Expr& expr) { walk(expr, note_load); }, [](const Body&) {});
  });
  return places;
}

class BoundsChecker {
 public:
  BoundsChecker(const Function& function, const Target& target, const Places& gathers)
      : function_(function),
        views_(function.root),
        trail_(function, views_),
        limits_(views_),
        enforcer_(function, target, trail_),
        gathers_(gathers) {}

  SafeFunction run() {
    const Stmt root = visit(function_.root)[0];
    return enforcer_.needs().stated_with(root);
  }

  /// The loops whose inits need checks for when they are empty. Those have no place yet.
  const std::vector<Stmt>& unguarded_loops() const { return unguarded_loops_; }

 private:
  /// The checks of the pointers among the arguments of a call.
  struct Call {
    size_t from;
    Expr test = true;
    bool is_extern;
  };

  /// A statement that a step made has no place of its own, so it takes that of the user's access.
  Location place_of(std::span<const Limit> limits) const {
    if (statement_.location().known() || limits.empty() || !limits.front().buffer.defined())
      return statement_.location();
    const auto found = gathers_.find(limits.front().buffer.name());
    return found == gathers_.end() ? Location{} : found->second;
  }

  Guard enforce(std::span<const Limit> limits, size_t from, Callback<std::string()> subject) {
    const auto in_block = [&] {
      return block_.empty() ? subject() : fmt::format("{} in block \"{}\"", subject(), block_);
    };
    const Guard guard = enforcer_.enforce(limits, from, in_block, place_of(limits));
    checks_ += guard.checked.is_constant(1) ? 0 : 1;
    return guard;
  }

  Guard enforce(const Region& region, std::string_view action) {
    return enforce(limits_.of(region), trail_.size(),
                   [&] { return fmt::format("the {} of {}", action, region.buffer.name()); });
  }

  /// What is known where `condition` holds, from the checks that it states.
  void add_passed_checks(const Expr& condition, const Stmt& scope) {
    if (!has_flag(condition.summary(), detail::Summary::kCheck)) return;
    for (const Expr& part : conjuncts(condition)) {
      if (const std::optional<BoundsCheck> check = BoundsCheck::of(part))
        trail_.add_checked(in_range(check->index, {0, check->extent}), scope);
    }
  }

  // ---- Statements.

  Body visit(const Body& body, const Stmt& parent) {
    const Trail::Frame frame(trail_);
    Body result = flat_map(body, [&](const Stmt& stmt) {
      const Body made = visit(stmt);
      if (const Let* let = stmt.as<Let>())
        trail_.add_value(let->var, made[0].as<Let>()->value, parent);
      Body checked = enforcer_.take_checks_before(stmt);
      append(checked, made);
      return checked;
    });
    if (&body == &function_.body()) append(result, check_results());
    return result;
  }

  Body visit(const Stmt& stmt) {
    const Trail::Frame frame(trail_);
    statement_ = stmt;
    try {
      if (const Store* store = stmt.as<Store>()) return visit_store(stmt, *store);
      if (const Copy* copy = stmt.as<Copy>()) return visit_copy(stmt, *copy);
      if (const Block* block = stmt.as<Block>()) return {visit_block(stmt, *block)};
      if (const View* view = stmt.as<View>()) limits_.declare(*view, trail_);
      if (const Evaluate* call = stmt.as<Evaluate>(); call && call->value.dtype() == DType::none) {
        Expr test = true;
        const Expr value = visit_call(call->value, test);
        return guarded(test, {value.same_as(call->value) ? stmt : stmt.with(Evaluate{value})});
      }
      const Stmt header = map_children(
          stmt, [&](const Expr& expr) { return visit(expr); },
          [](const Body& body) { return body; });
      return {visit_bodies(stmt, header)};
    } catch (Error& error) {
      error.at(stmt.location());
      throw;
    }
  }

  /// `header` is `stmt` with its own expressions guarded.
  Stmt visit_bodies(const Stmt& stmt, const Stmt& header) {
    path_.push_back(stmt);
    const Stmt result = map_bodies(header, [&](const Body& body) {
      if (body.empty()) return body;
      const Trail::Frame frame(trail_);
      if (const For* loop = header.as<For>()) visit_empty_reductions(*loop);
      trail_.enter(header, body, stmt);
      if (const If* branch = header.as<If>(); branch != nullptr && &body == &branch->then_body)
        add_passed_checks(stmt.as<If>()->condition, stmt);
      return visit(body, stmt);
    });
    path_.pop_back();
    return result;
  }

  /// The inits that run if the loop at the end of the path is empty.
  void visit_empty_reductions(const For& loop) {
    const Stmt stmt = path_.back();
    if (!has_flag(stmt.summary(), detail::Summary::kInit) || trail_.proves(loop.range.extent > 0))
      return;
    const Trail::Frame frame(trail_);
    trail_.add_condition(loop.range.extent <= 0, stmt);
    const int checks = checks_;
    visit(empty_reduction_inits(path_), stmt);
    if (checks_ != checks) unguarded_loops_.push_back(stmt);
  }

  Stmt visit_block(const Stmt& stmt, const Block& given) {
    const int checks = checks_;
    const bool is_root = stmt.same_as(function_.root);
    const std::string outer_block = std::exchange(block_, is_root ? "" : given.name);
    const Path outer_path = std::exchange(path_, {});
    const size_t outer_declared = declared_.size();

    Block block = given;
    block.predicate = visit(block.predicate);
    trail_.add_condition(block.predicate, stmt);
    const size_t outside = trail_.size();
    for (BlockIter& iter : block.iters) {
      iter.domain = {visit(iter.domain.min), visit(iter.domain.extent)};
      iter.binding = visit(iter.binding);
      const Limit domain = {iter.binding - iter.domain.min, iter.domain.extent};
      const Guard guard =
          enforce({&domain, 1}, outside, [&] { return "the iterator " + iter.var.name(); });
      block.predicate = block.predicate && guard.test;
      trail_.add_checked(guard.checked, stmt);
      trail_.add_value(iter.var, iter.binding, stmt);
      trail_.add_consequence(in_range(iter.var, iter.domain), stmt);
    }
    const Expr regions = has_pointer(stmt) ? check_declared_regions(stmt, block) : Expr(true);
    if (!block.init.empty()) {
      const Trail::Frame frame(trail_);
      trail_.add_condition(init_condition(block), stmt);
      block.init = guarded(regions, visit(given.init, stmt));
    }
    block.body = guarded(regions, visit(given.body, stmt));

    declared_.resize(outer_declared);
    path_ = outer_path;
    block_ = outer_block;
    return checks_ == checks ? stmt : stmt.with(std::move(block));
  }

  /// These stand for what is touched through pointers.
  Expr check_declared_regions(const Stmt& stmt, Block& block) {
    const std::vector<Buffer> owners = declared_owners(stmt, views_);
    declared_.insert(declared_.end(), owners.begin(), owners.end());
    Expr test = true;
    for (auto* regions : {&block.reads, &block.writes}) {
      if (!*regions) continue;
      for (Region& region : **regions) {
        if (!is_among(views_.owner(region.buffer), owners)) continue;
        for (Range& range : region.ranges) range = {visit(range.min), visit(range.extent)};
        test = test &&
               enforce(region, regions == &block.reads ? "declared read" : "declared write").test;
      }
    }
    return test;
  }

  Body visit_store(const Stmt& stmt, const Store& store) {
    const int checks = checks_;
    const bool has_effect = has_flag(stmt.summary(), detail::Summary::kEffect);
    Substitution held;
    std::vector<Expr> indices = visit_indices(store.indices, has_effect, held);
    const Guard guard =
        enforce(limits_.of(Region::point(store.buffer, indices)), trail_.size(),
                [&] { return "the write of " + to_string(store.buffer.load(store.indices)); });
    // This spares an update the same check for its read.
    if (guard.checked.type().lanes == 1) trail_.add_checked(guard.checked, {});
    const Expr own = store.buffer.load(store.indices);
    const auto with_own_indices = [&](const Expr& node) {
      return identical(node, own) ? store.buffer.load(indices) : node;
    };
    const Expr value = visit(
        store.mode == StoreMode::plain ? store.value : rewrite(store.value, with_own_indices));
    if (checks_ == checks) return {stmt};
    // An update is known by the same indices on both sides.
    if (!uses(value, store.buffer)) indices = guard.with_held(indices);
    Body result;
    for (const auto& [var, index] : held) result.push_back(stmt.with(Let{var, index}));
    const Store checked = {store.buffer, indices, value, store.mode, store.round};
    append(result, guarded(guard.test, {stmt.with(checked)}, stmt.location()));
    return result;
  }

  /// Each side must hold the elements of both.
  Body visit_copy(const Stmt& stmt, const Copy& copy) {
    Expr test = true;
    for (const Buffer& shaped : {copy.source, copy.destination}) {
      const std::vector<Range> all = Region::whole(shaped).ranges;
      test = test && enforce({copy.source, all}, "copy").test &&
             enforce({copy.destination, all}, "overwriting").test;
    }
    return guarded(test, {stmt}, stmt.location());
  }

  Body check_results() {
    Expr test = true;
    statement_ = function_.root;
    for (const Buffer& result : function_.results)
      test = test && enforce(Region::whole(result), "return").test;
    return guarded(!test, {stop_statement()});
  }

  // ---- Expressions.

  Expr visit(const Expr& expr) {
    if (expr.is_pure()) return expr;
    switch (expr.op()) {
      case Op::load:
        return visit_load(expr);
      case Op::address:
      case Op::pointer:
        return visit_pointer(expr);
      case Op::call_extern:
      case Op::intrinsic: {
        if (const std::optional<BoundsCheck> check = BoundsCheck::of(expr))
          return visit_check(expr, *check);
        Expr test = true;
        const Expr call = visit_call(expr, test);
        if (test.is_constant(1)) return call;
        return make_op(Op::if_then_else, {test, call, zero_of(call.type())});
      }
      case Op::if_then_else:
      case Op::logical_and:
      case Op::logical_or:
      case Op::let:
        return visit_lazy(expr);
      default:
        return map_operands(expr, [&](const Expr& operand) { return visit(operand); });
    }
  }

  /// One that the program states is proved or moved like the others.
  Expr visit_check(const Expr& call, const BoundsCheck& check) {
    const Limit limit = {visit(check.index), visit(check.extent)};
    if (call.has_effect()) return BoundsCheck{limit.index, limit.extent, check.site}.call();
    ++checks_;
    return enforcer_.enforce_stated(limit, check.site);
  }

  /// What comes after the first operand, or after a let's value, depends on it.
  Expr visit_lazy(const Expr& expr) {
    const Stmt scope = expr.has_effect() ? Stmt(Evaluate{expr}) : Stmt();
    std::vector<Expr> done;
    return map_operands(expr, [&](const Expr& operand) {
      const Trail::Frame frame(trail_);
      if (expr.op() == Op::let) {
        if (done.size() == 2) trail_.add_value(Var::from(done[0]), done[1], scope);
      } else if (!done.empty() && !operand.is_pure()) {
        const bool negated = expr.op() == Op::logical_or || done.size() == 2;
        trail_.add_condition(negated ? !done[0] : done[0], scope);
        if (!negated) add_passed_checks(expr.operand(0), scope);
      }
      return done.emplace_back(visit(operand));
    });
  }

  /// An index is evaluated for its check and again for its access. So one that a call may change,
  /// or that holds checks of its own, becomes a variable, which joins `held`.
  std::vector<Expr> visit_indices(std::span<const Expr> given, bool has_effect,
                                  Substitution& held) {
    std::vector<Expr> indices;
    for (const Expr& index : given) {
      const Expr value = visit(index);
      const bool is_held = !value.is_pure() && value.type().lanes == 1 &&
                           (has_effect || has_flag(value.summary(), detail::Summary::kCheck));
      indices.push_back(is_held ? held.emplace_back(Var("index"), value).first : value);
      if (is_held) trail_.add_value(held.back().first, value, has_effect ? statement_ : Stmt());
    }
    return indices;
  }

  Expr visit_load(const Expr& load) {
    const Trail::Frame frame(trail_);
    const int checks = checks_;
    Substitution held;
    const std::vector<Expr> indices = visit_indices(load.operands(), load.has_effect(), held);
    const Guard guard = enforce(limits_.of(Region::point(load.buffer(), indices)), trail_.size(),
                                [&] { return "the read of " + to_string(load); });
    if (checks_ == checks) return load;
    Expr value = with_operands(load, guard.with_held(indices));
    if (!guard.test.is_constant(1))
      value = make_op(Op::if_then_else, {guard.test, value, zero_of(load.type())});
    for (size_t at = held.size(); at-- > 0;)
      value = make_op(Op::let, {held[at].first, held[at].second, value});
    return value;
  }

  /// The call may be made only where `test` holds.
  Expr visit_call(const Expr& call, Expr& test) {
    const std::optional<Call> outer =
        std::exchange(call_, Call{trail_.size(), true, call.op() == Op::call_extern});
    const Expr result = map_operands(call, [&](const Expr& operand) { return visit(operand); });
    test = std::exchange(call_, outer)->test;
    return result;
  }

  /// What a function does with a pointer cannot be seen. One that depends on data must at least
  /// point at an element. Only lowering gives pointers to intrinsics, and some of those are unused.
  Expr visit_pointer(const Expr& given) {
    const Expr pointer = map_operands(given, [&](const Expr& operand) { return visit(operand); });
    const Buffer& buffer = pointer.buffer();
    const std::span<const Expr> place =
        pointer.operands().first(pointer.op() == Op::address ? buffer.rank() : 1);
    const bool from_data = std::any_of(place.begin(), place.end(),
                                       [&](const Expr& x) { return trail_.depends_on_data(x); });
    if (!call_ || !call_->is_extern || (!from_data && is_among(views_.owner(buffer), declared_)))
      return pointer;
    if (pointer.has_effect()) {
      throw Error(ErrorCode::unsupported,
                  fmt::format("cannot check a pointer into {} that a call computes", buffer.name()))
          .with_help("give the call's value a name first");
    }
    const std::vector<Limit> element = limits_.of_pointer(pointer, true);
    const auto is_proved = [&](const Limit& limit) { return trail_.proves(limit.holds()); };
    if (std::all_of(element.begin(), element.end(), is_proved)) return pointer;
    const Guard guard = enforce(from_data ? element : limits_.of_pointer(pointer, false),
                                call_->from, [&] { return "the pointer " + to_string(given); });
    call_->test = call_->test && guard.test;
    return pointer;
  }

  const Function& function_;
  Views views_;
  Trail trail_;
  Limits limits_;
  Enforcer enforcer_;
  const Places& gathers_;

  Stmt statement_;
  std::string block_;
  Path path_;                     ///< The loops and branches since the innermost block.
  std::vector<Buffer> declared_;  ///< The owners whose pointers a block around stands for.
  std::optional<Call> call_;
  int checks_ = 0;  ///< Grows with each access that is checked at run time.
  std::vector<Stmt> unguarded_loops_;
};

}  // namespace

SafeFunction check_bounds(const Function& function, const Target& target,
                          const Function* unscheduled) {
  Function plain = function;
  if (function.root.contains(StmtKind::view)) {
    plain.root = map_bodies(function.root,
                            [](const Body& body) { return rewrite(body, with_held_position); });
  }
  const Places gathers = unscheduled != nullptr ? places_of_gathers(*unscheduled) : Places{};
  BoundsChecker first(plain, target, gathers);
  SafeFunction safe = first.run();
  if (first.unguarded_loops().empty()) return safe;
  Function expanded = plain;
  expanded.root = map_bodies(plain.root, [&](const Body& body) {
    return flat_map(body, [&](const Stmt& stmt) {
      const auto is_inside = [&](const Stmt& loop) {
        return !path_to(stmt, loop.as<For>()->var).empty();
      };
      return std::ranges::any_of(first.unguarded_loops(), is_inside) ? with_inits_expanded(stmt)
                                                                     : Body{stmt};
    });
  });
  return BoundsChecker(expanded, target, gathers).run();
}

}  // namespace loopwright::safety
