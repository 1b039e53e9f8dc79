// collect_accesses() of access.h.

#include <algorithm>

#include "arith/access/access.h"
#include "arith/access/call_effects.h"
#include "arith/reducer/reducer.h"
#include "ir/analysis/init.h"
#include "ir/analysis/pointers.h"
#include "ir/nodes/sketch.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

/// Of the loops around an access.
constexpr size_t kUsualCount = 16;

template <class Items>
void shorten(Items& items, size_t size) {
  while (items.size() > size) items.pop_back();
}

class Collector {
 public:
  Collector(const Views& views, const Buffer& only) : views_(views), only_(only) {
    here_.loops.reserve(kUsualCount);
    values_.reserve(kUsualCount);
    path_.reserve(kUsualCount);
    accesses_.reserve(4);
    if (only.defined() && views.empty()) wanted_ = SearchKey::of(only);
  }

  void visit(const Body& body) {
    const Restore restore(*this);
    for (const Stmt& stmt : body) {
      if (!wanted_ || may_have(stmt, *wanted_) || stmt.kind() == StmtKind::let) visit(stmt);
    }
  }

  std::vector<Access> take() { return std::move(accesses_); }

 private:
  /// Puts the context back as it was.
  class Restore {
   public:
    explicit Restore(Collector& collector)
        : collector_(collector),
          loops_(collector.here_.loops.size()),
          unknowns_(collector.here_.unknowns.size()),
          conditions_(collector.here_.conditions.size()),
          values_(collector.values_.size()),
          certain_(collector.here_.certain),
          in_init_(collector.here_.in_init),
          block_(collector.here_.block) {}
    ~Restore() {
      Access& here = collector_.here_;
      shorten(here.loops, loops_);
      shorten(here.unknowns, unknowns_);
      shorten(here.conditions, conditions_);
      shorten(collector_.values_, values_);
      here.certain = certain_;
      here.in_init = in_init_;
      here.block = std::move(block_);
    }

   private:
    Collector& collector_;
    size_t loops_, unknowns_, conditions_, values_;
    bool certain_, in_init_;
    Stmt block_;
  };

  void visit(const Stmt& stmt) {
    here_.stmt = stmt;
    if (const Let* let = stmt.as<Let>()) return visit_let(let->var, let->value);
    const Restore restore(*this);
    if (const For* loop = stmt.as<For>()) return visit_loop(stmt, *loop);
    if (const Block* block = stmt.as<Block>()) return visit_block(stmt, *block);
    if (const If* branch = stmt.as<If>()) return visit_branch(stmt, *branch);
    if (const Store* store = stmt.as<Store>()) return visit_store(*store);
    if (const Copy* copy = stmt.as<Copy>()) {
      add_region(Region::whole(copy->source), false);
      add_region(Region::whole(copy->destination), true);
      return;
    }
    for_each_child(
        stmt, [&](const Expr& expr) { visit(expr); }, [](const Body&) {});
    if (const FunctionCall* call = stmt.as<FunctionCall>()) return visit_call(*call);
    if (const Launch* launch = stmt.as<Launch>()) {
      for (const LaunchAxis& axis : launch->axes) {
        here_.loops.push_back({axis.var, {0, purify(axis.extent)}, axis.thread});
      }
      visit(launch->body);
    }
  }

  void visit_call(const FunctionCall& call) {
    const std::vector<Callee::Effect>& effects = call_effects(*call.callee);
    for (const bool write : {false, true}) {
      for (size_t at = 0; at < effects.size(); ++at) {
        if (!(write ? effects[at].writes : effects[at].reads)) continue;
        const Restore restore(*this);
        here_.certain = here_.certain && effects[at].overwrites;
        add_region(Region::whole(call.arguments[at].buffer), write, true);
      }
    }
  }

  void visit_let(const Var& var, const Expr& value) {
    visit(value);
    values_.emplace_back(var, purify(value));
  }

  void visit_loop(const Stmt& stmt, const For& loop) {
    visit(loop.range.min);
    visit(loop.range.extent);
    const Range range = {purify(loop.range.min), purify(loop.range.extent)};
    path_.push_back(stmt);
    const bool has_init = (stmt.summary().flags & detail::Summary::kInit) != 0;
    if (has_init && range.extent.as_int().value_or(0) <= 0) visit_empty_loop(range.extent);
    here_.loops.push_back({loop.var, range, loop.thread});
    visit_body(loop.body, uses_unknown(range.min) || uses_unknown(range.extent));
    path_.pop_back();
  }

  bool uses_unknown(const Expr& expr) const {
    return std::ranges::any_of(here_.unknowns, [&](const Var& var) { return uses(expr, var); });
  }

  void visit_body(const Body& body, bool data_decide) {
    if (!data_decide) return visit(body);
    const Restore restore(*this);
    const size_t first = accesses_.size();
    const size_t outer = std::exchange(settled_unknowns_, here_.unknowns.size());
    here_.certain = true;
    visit(body);
    settled_unknowns_ = outer;
    for (Access& access : std::span(accesses_).subspan(first)) {
      if (!std::exchange(access.certain, false)) continue;
      access.sure_within = {static_cast<int>(first) + 1, static_cast<int>(accesses_.size()),
                            here_.loops.empty() ? Var() : here_.loops.back().var};
    }
  }

  /// Visits the inits that run if the loop at the end of path_ is empty.
  void visit_empty_loop(const Expr& extent) {
    const Restore restore(*this);
    here_.conditions.push_back(extent <= 0);
    here_.in_init = true;
    visit(empty_reduction_inits(path_));
  }

  void visit_branch(const Stmt& stmt, const If& branch) {
    visit(branch.condition);
    path_.push_back(stmt);
    const bool data_decide =
        !branch.condition.is_pure() ||
        (!here_.unknowns.empty() && uses_unknown(substitute(branch.condition, values_)));
    guarded(branch.condition, [&] { visit_body(branch.then_body, data_decide); });
    if (!branch.else_body.empty())
      guarded(!branch.condition, [&] { visit_body(branch.else_body, data_decide); });
    path_.pop_back();
  }

  void visit_block(const Stmt& stmt, const Block& block) {
    visit(block.predicate);
    add_condition(block.predicate);
    for (const BlockIter& iter : block.iters) {
      visit_let(iter.var, iter.binding);
      if (!iter.binding.is_pure()) add_condition(in_range(iter.var, iter.domain));
    }
    here_.block = stmt;
    const std::vector<Buffer> declared = declared_owners(stmt, views_);
    add_declared(block, declared, false);
    if (!is_trusted(block)) {
      declared_.insert(declared_.end(), declared.begin(), declared.end());
      Path outer = std::exchange(path_, {});
      if (!block.init.empty()) {
        guarded(init_condition(block), [&] {
          here_.in_init = true;
          visit(block.init);
        });
      }
      visit(block.body);
      path_ = std::move(outer);
      declared_.resize(declared_.size() - declared.size());
    }
    here_.stmt = stmt;
    add_declared(block, declared, true);
  }

  /// The block's regions for the buffers that it is taken at its word for.
  void add_declared(const Block& block, const std::vector<Buffer>& owners, bool write) {
    if (owners.empty()) return;
    const bool opaque = has_pointer(here_.block);
    const auto add_all = [&](const auto& regions) {
      for (const Region& region : declared_regions(regions)) {
        if (is_among(views_.owner(region.buffer), owners)) add_region(region, write, opaque);
      }
    };
    add_all(write ? block.writes : block.reads);
    // A reduction does not declare that it reads what it accumulates in.
    if (!write && !block.init.empty())
      guarded(!init_condition(block), [&] { add_all(block.writes); });
  }

  void visit_store(const Store& store) {
    const size_t first = accesses_.size();
    visit(store.value);
    for (const Expr& index : store.indices) visit(index);
    if (!add(store.buffer, store.indices, true)) return;
    const std::optional<Op> reduction = reduction_of(store, views_);
    const Access& write = accesses_.back();
    const bool is_unique =
        store.mode == StoreMode::unique && !write.opaque && reads_only_own_element(store);
    std::vector<Expr> round;
    for (const Expr& index : store.round) round.push_back(purify(index));
    for (Access& access : std::span(accesses_).subspan(first)) {
      if (access.buffer != write.buffer) continue;
      access.reduction = reduction;
      access.atomic = store.mode == StoreMode::atomic && reduction && !write.opaque;
      if (!is_unique) continue;
      access.unique = write.order;
      access.round = round;
      for (const Var& var : here_.unknowns) {
        const auto is_it = [&](const Var& known) { return known.same_as(var); };
        if (uses(access, var) && std::ranges::none_of(access.unknowns, is_it))
          access.unknowns.push_back(var);
      }
    }
  }

  /// Whether `store` reads no other element of its storage than the one that it writes.
  bool reads_only_own_element(const Store& store) const {
    const Expr own = store.buffer.load(store.indices);
    bool only = true;
    walk_exprs(store, [&](const Expr& node) {
      only = only && (!node.buffer().defined() || identical(node, own) ||
                      views_.owner(node.buffer()) != views_.owner(store.buffer));
    });
    return only;
  }

  void visit(const Expr& expr) {
    if (expr.is_pure() || (wanted_ && (wanted_->bits() & ~buffer_bits(expr)) != 0)) return;
    switch (expr.op()) {
      case Op::load:
        add(expr.buffer(), {expr.operands().begin(), expr.operands().end()}, false);
        break;
      case Op::if_then_else:
        visit(expr.operand(0));
        guarded(expr.operand(0), [&] { visit(expr.operand(1)); });
        guarded(!expr.operand(0), [&] { visit(expr.operand(2)); });
        return;
      case Op::logical_and:
      case Op::logical_or:
        visit(expr.operand(0));
        guarded(expr.op() == Op::logical_and ? expr.operand(0) : !expr.operand(0),
                [&] { visit(expr.operand(1)); });
        return;
      case Op::let: {
        const Restore restore(*this);
        visit_let(Var::from(expr.operand(0)), expr.operand(1));
        return visit(expr.operand(2));
      }
      default:
        break;
    }
    for (const Expr& operand : expr.operands()) visit(operand);
    for_each_pointer(expr, [&](const Buffer& buffer, bool reads, bool writes) {
      const Buffer& owner = views_.owner(buffer);
      if (is_among(owner, declared_)) return;
      const Restore restore(*this);
      here_.certain = false;
      if (reads) add_region(Region::whole(owner), false, true);
      if (writes) add_region(Region::whole(owner), true, true);
    });
  }

  void guarded(const Expr& condition, Callback<void()> action) {
    const Restore restore(*this);
    add_condition(condition);
    action();
  }

  void add_condition(const Expr& condition) {
    for (const Expr& conjunct : conjuncts(condition)) {
      if (conjunct.is_pure() && conjunct.type().lanes == 1) {
        here_.conditions.push_back(substitute(conjunct, values_));
      } else {
        here_.certain = false;
      }
    }
  }

  Var unknown(Type type) { return here_.unknowns.emplace_back("unknown", type); }

  /// `expr` over loops and unknowns.
  Expr purify(const Expr& expr) { return substitute(hide_data(expr), values_); }

  Expr hide_data(const Expr& expr) {
    if (expr.is_pure()) return expr;
    const Op op = expr.op();
    if (op == Op::load || op == Op::call_extern || op == Op::intrinsic) return unknown(expr.type());
    return map_operands(expr, [&](const Expr& operand) { return hide_data(operand); });
  }

  Expr at_lane(const Expr& expr, const Var& lane) {
    if (expr.type().lanes == 1) return expr;
    if (expr.op() == Op::broadcast) return expr.operand(0);
    if (expr.op() == Op::ramp) return expr.operand(0) + expr.operand(1) * cast(expr.dtype(), lane);
    const bool lanewise = op_info(expr.op()).group != OpClass::special || expr.op() == Op::cast ||
                          expr.op() == Op::select;
    if (!lanewise) return unknown(expr.dtype());
    return map_operands(expr, [&](const Expr& operand) { return at_lane(operand, lane); });
  }

  void add_region(const Region& region, bool write, bool opaque = false) {
    const Restore restore(*this);
    std::vector<Expr> indices;
    std::vector<AccessLoop> elements;
    for (const Range& range : region.ranges) {
      indices.push_back(range.min);
      if (range.extent.is_constant(1)) continue;
      elements.push_back({Var("element"), {0, purify(range.extent)}});
      indices.back() = indices.back() + elements.back().var;
    }
    if (add(region.buffer, std::move(indices), write, std::move(elements))) {
      accesses_.back().opaque = opaque;
    }
  }

  /// Returns false if the buffer is not wanted.
  bool add(const Buffer& buffer, std::vector<Expr> indices, bool write,
           std::vector<AccessLoop> elements = {}) {
    const Buffer& owner = views_.owner(buffer);
    if (only_.defined() && owner != only_) return false;
    const Restore restore(*this);
    int lanes = 1;
    for (const Expr& index : indices) lanes = std::max(lanes, index.type().lanes);
    if (lanes > 1) elements.push_back({Var("lane"), {0, lanes}});
    std::optional<std::vector<Expr>> own = views_.owner_indices(buffer, std::move(indices));
    if (!own) {
      here_.certain = false;
      add_region(Region::whole(owner), write, true);
      return true;
    }
    for (Expr& index : *own) {
      index = purify(index);
      if (lanes > 1) index = at_lane(index, elements.back().var);
    }
    Access& access = accesses_.emplace_back(here_);
    access.buffer = owner;
    access.indices = std::move(*own);
    access.write = write;
    access.elements = std::move(elements);
    access.order = static_cast<int>(accesses_.size());
    std::erase_if(access.unknowns, [&](const Var& var) { return !uses(access, var); });
    for (const Var& var : std::span(here_.unknowns).subspan(settled_unknowns_))
      access.certain = access.certain && !uses(access, var);
    return true;
  }

  const Views& views_;
  const Buffer& only_;
  std::optional<SearchKey> wanted_;  ///< Of `only_`, unless it has other names.
  std::vector<Access> accesses_;

  Access here_;                  ///< The context that an access at the current place starts from.
  size_t settled_unknowns_ = 0;  ///< Those from outside the innermost body that data decide.
  Substitution values_;
  Path path_;                     ///< The loops and branches since the innermost block.
  std::vector<Buffer> declared_;  ///< The owners whose pointers a block around stands for.
};

}  // namespace

std::vector<Access> collect_accesses(const Body& body, const Views& views, const Buffer& only) {
  Collector collector(views, only);
  collector.visit(body);
  return collector.take();
}

std::vector<Access> collect_accesses(const Function& function, const Body& body,
                                     const Buffer& only) {
  return collect_accesses(body, Views(function.root), only);
}

}  // namespace loopwright
