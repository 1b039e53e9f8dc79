#include <absl/hash/hash.h>

#include <unordered_map>
#include <unordered_set>

#include "ir/operators.h"
#include "transforms/detail/passes.h"
#include "transforms/loops/bodies.h"

// The one place that decides which products go unrounded: the terms of a sum that a loop builds up
// in an element, whose rounding a schedule may move anyway. Inlining and recomputing copy a value
// to each of its uses, so a term is left alone if the same product has a use of another kind.

namespace loopwright {
namespace {

/// The store's value with `replace(total, term, subtracted)` for each step that adds a term to the
/// stored element. Undefined unless the value is that element plus or minus terms.
using TermStep = Callback<Expr(const Expr& total, const Expr& term, bool subtracted)>;
Expr map_terms(const Expr& value, const Expr& element, TermStep replace) {
  if (identical(value, element)) return value;
  if (value.op() != Op::add && value.op() != Op::sub) return {};
  for (size_t side = 0; side < (value.op() == Op::add ? 2 : 1); ++side) {
    const Expr total = map_terms(value.operand(side), element, replace);
    if (!total.defined()) continue;
    const Expr step = replace(total, value.operand(1 - side), value.op() == Op::sub);
    if (step.defined()) return step;
    std::vector<Expr> operands(value.operands().begin(), value.operands().end());
    operands[side] = total;
    return with_operands(value, operands);
  }
  return {};
}

/// The products that the store adds to its own element.
std::vector<Expr> added_products(const Store& store) {
  std::vector<Expr> products;
  if (store.value.dtype() != f32 && store.value.dtype() != f64) return products;
  map_terms(store.value, store.buffer.load(store.indices),
            [&](const Expr&, const Expr& term, bool) {
              if (term.op() == Op::mul) products.push_back(term);
              return Expr();
            });
  return products;
}

/// Finds the stores that add products to one element again and again.
class SumFinder {
 public:
  void visit(const Stmt& stmt) {
    if (const auto* alloc = stmt.as<Alloc>()) depths_[alloc->buffer] = loops_.size();
    if (const auto* view = stmt.as<View>()) depths_[view->buffer] = loops_.size();
    if (const auto* let = stmt.as<Let>(); let != nullptr && let->var.type() == Type())
      lets_.emplace_back(let->var, substitute(let->value, lets_));
    if (const auto* store = stmt.as<Store>();
        store != nullptr && !added_products(*store).empty() && repeats(*store)) {
      updates.insert(store);
      buffers.insert(store->buffer);
    }
    const For* loop = stmt.as<For>();
    if (loop != nullptr) loops_.push_back(loop->var);
    for_each_child(
        stmt, [](const Expr&) {},
        [&](const Body& body) {
          for (const Stmt& child : body) visit(child);
        });
    if (loop != nullptr) loops_.pop_back();
  }

  std::unordered_set<const Store*> updates;
  std::unordered_set<Buffer> buffers;

 private:
  enum Shown : uint8_t { kQuotient = 1, kRemainder = 2, kWhole = kQuotient | kRemainder };

  /// How much of `var` can be read off `index`.
  static int shown(const Expr& index, const Var& var) {
    if (index.same_as(var)) return kWhole;
    int parts = 0;
    for (const Expr& operand : index.operands()) parts |= shown(operand, var);
    if (parts != kWhole) return parts;
    return index.op() == Op::floordiv ? kQuotient : index.op() == Op::floormod ? kRemainder : parts;
  }

  bool repeats(const Store& store) {
    std::vector<Expr> indices;
    for (const Expr& index : store.indices) indices.push_back(substitute(index, lets_));
    const std::span<const Var> inside = std::span(loops_).subspan(depths_[store.buffer]);
    return std::any_of(inside.begin(), inside.end(), [&](const Var& var) {
      int parts = 0;
      for (const Expr& index : indices) parts |= shown(index, var);
      return parts != kWhole;
    });
  }

  std::vector<Var> loops_;
  std::unordered_map<Buffer, size_t> depths_;  ///< How many loops are around each declaration.
  Substitution lets_;
};

/// Tells which products may be copies of one value. A *formula* is a hash of how a value comes from
/// the function's inputs, whatever the indices, the paddings and the temporaries on the way.
class Formulas {
 public:
  Formulas(const Stmt& root, const std::unordered_set<Buffer>& sums) {
    walk(root, [&](const Stmt& stmt) {
      const Store* store = stmt.as<Store>();
      terms_.clear();
      if (store != nullptr && sums.contains(store->buffer)) {
        terms_ = added_products(*store);
        terms_.push_back(store->value);
      }
      size_t last = 0;
      for_each_child(
          stmt, [&](const Expr& expr) { last = formula(expr); }, [](const Body&) {});
      if (const Let* let = stmt.as<Let>()) vars_[let->var] = last;
      if (store == nullptr || store->value.op() == Op::constant) return;
      if (uses(store->value, store->buffer)) {
        buffers_.erase(store->buffer);
      } else {
        buffers_[store->buffer] = formula(store->value);
      }
    });
  }

  /// Whether `term`, of a sum, is needed only as that.
  bool is_only_summed(const Expr& term) const { return !rounded_.contains(summed_.at(term)); }

 private:
  size_t formula(const Expr& expr) {
    std::vector<size_t> parts;
    for (const Expr& operand : expr.operands()) parts.push_back(formula(operand));
    const Op op = expr.op();
    if (expr.dtype() == DType::index) return 0;
    if (op == Op::load) return known(buffers_, expr.buffer());
    if (op == Op::var || op == Op::constant) return known(vars_, expr);
    if (op == Op::if_then_else && expr.operand(2).op() == Op::constant) return parts[1];
    const size_t hash = absl::HashOf(op, expr.dtype(), parts);
    if (op != Op::mul) return hash;
    const auto is_it = [&](const Expr& term) { return term.same_as(expr); };
    if (std::any_of(terms_.begin(), terms_.end(), is_it)) {
      summed_[expr] = hash;
    } else {
      rounded_.insert(hash);
    }
    return hash;
  }

  template <class Key>
  static size_t known(const std::unordered_map<Key, size_t>& formulas, const Key& key) {
    const auto found = formulas.find(key);
    return found != formulas.end() ? found->second : std::hash<Key>()(key);
  }

  std::vector<Expr> terms_;  ///< Of the statement being read, if it writes a sum.
  std::unordered_map<Buffer, size_t> buffers_;
  std::unordered_map<Expr, size_t> vars_;
  std::unordered_map<Expr, size_t> summed_;
  std::unordered_set<size_t> rounded_;
};

}  // namespace

Function fuse_multiply_adds(const Function& function, PassContext& /*context*/) {
  SumFinder sums;
  sums.visit(function.root);
  if (sums.updates.empty()) return function;
  const Formulas formulas(function.root, sums.buffers);
  const auto fuse = [&](const Expr& total, const Expr& term, bool subtracted) {
    if (term.op() != Op::mul || !formulas.is_only_summed(term)) return Expr();
    const Expr& factor = term.operand(0);
    return make_op(Op::mul_add, {subtracted ? -factor : factor, term.operand(1), total});
  };
  return function.with_body(rewrite(function.body(), [&](const Stmt& stmt) -> Body {
    const Store* store = stmt.as<Store>();
    if (!sums.updates.contains(store)) return {stmt};
    const Expr value = map_terms(store->value, store->buffer.load(store->indices), fuse);
    return {stmt.with(Store{store->buffer, store->indices, value})};
  }));
}

}  // namespace loopwright
