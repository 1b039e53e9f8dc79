#include <unordered_set>
#include <utility>

#include "ir/operators.h"
#include "transforms/detail/passes.h"
#include "transforms/loops/bodies.h"

// From the innermost loops out, the terms of an index that do not change in a loop are summed once,
// in a Let before it. That Let is an index of the next loop out, and is split in its turn.

namespace loopwright {
namespace {

class IndexHoister {
 public:
  /// Adds to `made` the variable of each Let that it makes.
  IndexHoister(const Stmt& loop, std::unordered_set<Expr>& made) : made_(made) {
    walk(loop, [&](const Stmt& stmt) {
      if (const For* inner = stmt.as<For>()) varying_.insert(inner->var);
      if (const Let* let = stmt.as<Let>()) varying_.insert(let->var);
    });
  }

  Body hoist(const Stmt& loop) {
    const Stmt result = map_nested(loop, [&](const Stmt& stmt) { return visit(stmt); });
    before_.push_back(result);
    return std::move(before_);
  }

 private:
  Body visit(const Stmt& original) {
    if (original.kind() == StmtKind::loop || original.kind() == StmtKind::launch) return {original};
    if (const Let* let = original.as<Let>(); let != nullptr && is_index(let->value)) {
      if (!is_invariant(let->value))
        return {original.with(Let{let->var, split(let->value, let->var.name())})};
      varying_.erase(let->var);
      before_.push_back(original);
      return {};
    }
    const Stmt stmt = map_children(
        original, [&](const Expr& expr) { return visit(expr); },
        [&](const Body& body) { return flat_map(body, [&](const Stmt& s) { return visit(s); }); });
    const Store* store = stmt.as<Store>();
    if (store == nullptr || store->indices.size() != 1) return {stmt};
    return {stmt.with(
        Store{store->buffer, {split_index(store->indices[0], store->buffer)}, store->value})};
  }

  Expr visit(const Expr& expr) {
    if (expr.is_pure()) return expr;
    if (expr.op() == Op::let) varying_.insert(expr.operand(0));
    const Expr inner = map_operands(expr, [&](const Expr& operand) { return visit(operand); });
    if ((inner.op() != Op::load && inner.op() != Op::address) || inner.operands().size() != 1)
      return inner;
    const Expr index = split_index(inner.operand(0), inner.buffer());
    return with_operands(inner, {&index, 1});
  }

  Expr split_index(const Expr& index, const Buffer& buffer) {
    const std::string name = buffer.name() + "_at";
    if (index.op() != Op::ramp) return is_index(index) ? split(index, name) : index;
    return ramp(split_index(index.operand(0), buffer), index.operand(1), index.type().lanes);
  }

  struct Parts {
    Expr fixed = 0;
    Expr varying = 0;
    Expr constant = 0;
  };

  Expr split(const Expr& index, const std::string& name) {
    Parts parts;
    sort_terms(index, 1, parts);
    if (parts.fixed.operands().empty()) return index;
    const auto [entry, is_new] = hoisted_.try_emplace(parts.fixed, name);
    if (is_new) {
      before_.push_back(Let{entry->second, parts.fixed});
      made_.insert(entry->second);
    }
    const int64_t offset = *parts.constant.as_int();
    const Expr sum = entry->second + parts.varying;
    return offset < 0 ? sum - -parts.constant : sum + parts.constant;
  }

  void sort_terms(const Expr& expr, int sign, Parts& parts) {
    if (expr.op() == Op::add || expr.op() == Op::sub) {
      sort_terms(expr.operand(0), sign, parts);
      sort_terms(expr.operand(1), expr.op() == Op::add ? sign : -sign, parts);
      return;
    }
    Expr& part = expr.as_int() ? parts.constant : is_invariant(expr) ? parts.fixed : parts.varying;
    part = sign > 0 ? part + expr : part - expr;
  }

  static bool is_index(const Expr& expr) {
    return expr.is_pure() && expr.type() == Type(DType::index);
  }

  bool is_invariant(const Expr& expr) const {
    if (expr.op() == Op::var) return !varying_.contains(expr);
    return expr.op() != Op::let && std::all_of(expr.operands().begin(), expr.operands().end(),
                                               [&](const Expr& x) { return is_invariant(x); });
  }

  std::unordered_set<Expr>& made_;
  std::unordered_set<Expr> varying_;
  std::unordered_map<Expr, Var> hoisted_;
  Body before_;
};

/// Drops each hoisted Let whose value has a name already.
class RepeatRemover {
 public:
  explicit RepeatRemover(const std::unordered_set<Expr>& hoisted) : hoisted_(hoisted) {}

  Body visit(const Body& body) {
    std::vector<Expr> named_here;
    Body result = flat_map(body, [&](const Stmt& original) -> Body {
      const Stmt stmt = visit(original);
      const Let* let = stmt.as<Let>();
      if (let == nullptr || !hoisted_.contains(let->var)) return {stmt};
      const auto [entry, is_new] = names_.try_emplace(let->value, let->var);
      if (!is_new) {
        renamed_.emplace(let->var, entry->second);
        return {};
      }
      named_here.push_back(let->value);
      return {stmt};
    });
    for (const Expr& value : named_here) names_.erase(value);
    return result;
  }

 private:
  Stmt visit(const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    // A name from outside would have to be passed to the workers or the kernel.
    const bool outlined =
        stmt.kind() == StmtKind::launch || (loop != nullptr && loop->kind == LoopKind::parallel);
    return map_children(
        stmt, [&](const Expr& expr) { return rename(expr); },
        [&](const Body& body) { return outlined ? visit_afresh(body) : visit(body); });
  }

  Body visit_afresh(const Body& body) {
    auto outer = std::exchange(names_, {});
    Body result = visit(body);
    names_ = std::move(outer);
    return result;
  }

  Expr rename(const Expr& root) const {
    if (renamed_.empty()) return root;
    return rewrite(root, [&](const Expr& expr) {
      const auto found = expr.op() == Op::var ? renamed_.find(expr) : renamed_.end();
      return found == renamed_.end() ? expr : found->second;
    });
  }

  const std::unordered_set<Expr>& hoisted_;
  std::unordered_map<Expr, Expr> names_;  ///< By value, those in scope.
  std::unordered_map<Expr, Expr> renamed_;
};

}  // namespace

Function hoist_indices(const Function& function, PassContext& /*context*/) {
  std::unordered_set<Expr> hoisted;
  const Body body = rewrite(function.body(), [&](const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    // What is hoisted out of a parallel loop would only have to be passed to its workers.
    if (loop == nullptr || loop->kind == LoopKind::parallel || stmt.contains(StmtKind::block)) {
      return Body{stmt};
    }
    return IndexHoister(stmt, hoisted).hoist(stmt);
  });
  return function.with_body(RepeatRemover(hoisted).visit(body));
}

}  // namespace loopwright
