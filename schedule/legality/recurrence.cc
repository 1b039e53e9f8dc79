#include "schedule/legality/recurrence.h"

#include <algorithm>

#include "arith/reducer/atomic_update.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/place.h"
#include "schedule/rewrite/nest_parts.h"
#include "schedule/script/call.h"

namespace loopwright {
namespace {

/// `expr` without the branches that the facts rule out.
Expr with_decided_choices(Analyzer& analyzer, const Expr& expr) {
  return rewrite(expr, [&](const Expr& node) {
    if ((node.op() != Op::select && node.op() != Op::if_then_else) || !node.operand(0).is_pure())
      return node;
    if (analyzer.proves(node.operand(0))) return node.operand(1);
    return analyzer.proves(!node.operand(0)) ? node.operand(2) : node;
  });
}

class RecurrenceFinder {
 public:
  RecurrenceFinder(const Function& function, const BlockNest& nest)
      : function_(function),
        nest_(nest),
        block_(nest.block()),
        loop_(loop_at(nest.path_to_top())),
        views_(function.root),
        analyzer_(analyzer_inside(function, nest.path_to_top())) {}

  Recurrence run() {
    const auto is_pure = [](const BlockIter& iter) { return iter.binding.is_pure(); };
    if (!block_.predicate.is_pure() || !std::ranges::all_of(block_.iters, is_pure))
      throw no_scan("its iterators or its predicate depend on data");
    for (const Stmt& stmt : substitute(block_.body, iterator_values(block_)))
      result_.body.push_back(as_one_store(stmt));
    list_stores(result_.body, bool_constant(true), {});
    if (stores_.size() == 1 && uses(stores_[0].element, loop_.var)) {
      keep_last_result();
    } else {
      for (size_t at = 0; at < stores_.size(); ++at) add_if_running(at);
    }
    if (result_.values.empty()) throw no_scan("no iteration goes on from the one before");
    take_init();
    require_steps_ahead();
    return std::move(result_);
  }

 private:
  /// A store, with the values of the lets in place of their variables.
  struct Write {
    Expr element;
    Store store;
    Expr guard;
  };

  Error no_scan(const std::string& cause) const {
    return refusal("finds no scan along {} in block \"{}\": {}", loop_.var.name(), block_.name,
                   cause);
  }

  void list_stores(const Body& body, const Expr& guard, Substitution lets) {
    for (const Stmt& given : body) {
      const Stmt stmt = substitute(given, lets);
      const bool has_effect = (stmt.summary().flags & detail::Summary::kEffect) != 0;
      if (const Let* let = stmt.as<Let>(); let != nullptr && !has_effect) {
        lets.emplace_back(let->var, let->value);
      } else if (const If* branch = stmt.as<If>(); branch != nullptr && !has_effect) {
        list_stores(branch->then_body, guard && branch->condition, lets);
        list_stores(branch->else_body, guard && !branch->condition, lets);
      } else if (const Store* store = stmt.as<Store>();
                 store != nullptr && !has_effect && store->value.type().lanes == 1) {
        stores_.push_back({store->buffer.load(store->indices), *store, guard});
      } else {
        throw no_scan("it does more than compute single values and store them");
      }
    }
  }

  bool shares_storage(const Expr& node, const Buffer& buffer) const {
    return node.buffer().defined() && views_.owner(node.buffer()) == views_.owner(buffer);
  }

  bool reads(const Expr& expr, const Buffer& buffer) const {
    bool found = false;
    walk(expr, [&](const Expr& node) { found = found || shares_storage(node, buffer); });
    return found;
  }

  Op operator_of(const Store& update, const Write& write) const {
    if (const std::optional<Op> op = reduction_of(update, views_)) return *op;
    throw no_scan(fmt::format("{} = {} is not known to be associative", to_string(write.element),
                              to_string(write.store.value)));
  }

  /// For `total = total op x`, beside the stores that use the total.
  void add_if_running(size_t at) {
    const Write& write = stores_[at];
    const Store& store = write.store;
    if (uses(write.element, loop_.var) || !std::ranges::all_of(store.indices, &Expr::is_pure) ||
        store.mode != StoreMode::plain || !reads(store.value, store.buffer)) {
      return;
    }
    const Op op = operator_of(store, write);
    const Expr step = operand_of_update(store, op);
    bool is_alone = !reads(write.guard, store.buffer);
    walk_exprs(Block{.body = result_.body}, [&](const Expr& node) {
      is_alone &= !shares_storage(node, store.buffer) || identical(node, write.element);
    });
    for (size_t other = 0; other < stores_.size(); ++other) {
      is_alone &= other == at || !shares_storage(stores_[other].element, store.buffer);
      const Buffer& written = stores_[other].store.buffer;
      if (other < at && (reads(step, written) || reads(write.guard, written)))
        throw steps_depend_on(written);
    }
    if (!is_alone) {
      throw no_scan(fmt::format("{} must be updated once, by a step that does not depend on it",
                                to_string(write.element)));
    }
    result_.values.push_back({write.element, op, step, write.guard, write.element, true});
  }

  Error steps_depend_on(const Buffer& buffer) const {
    return no_scan(fmt::format("its steps read {}, which it writes", buffer.name()));
  }

  bool is_last_result(const Expr& node, const Store& store) {
    if (node.op() != Op::load || node.buffer() != store.buffer) return false;
    for (size_t at = 0; at < store.indices.size(); ++at) {
      const Expr same =
          node.operand(at) == substitute(store.indices[at], {{loop_.var, loop_.var - 1}});
      if (!same.is_pure() || !analyzer_.proves(same)) return false;
    }
    return true;
  }

  /// For `Y[k] = Y[k - 1] op x`, whose first iteration may do anything else.
  void keep_last_result() {
    const Write& write = stores_[0];
    if (!write.guard.is_constant(1) || uses(block_.predicate, loop_.var))
      throw no_scan("it skips some iterations");
    const Expr kept =
        Buffer(write.store.buffer.name(), write.store.buffer.dtype(), {}).load(std::vector<Expr>());
    const Expr is_first = loop_.var == loop_.range.min;
    const auto value_where = [&](const Expr& condition, bool follows) {
      const Analyzer::Frame frame(analyzer_);
      analyzer_.assume(condition);
      return rewrite(with_decided_choices(analyzer_, write.store.value), [&](const Expr& node) {
        return follows && is_last_result(node, write.store) ? kept : node;
      });
    };
    const Store update = {kept.buffer(), {}, value_where(!is_first, true)};
    if (!uses(update.value, kept.buffer())) return;
    const Op op = operator_of(update, write);
    const Reducer reducer = Reducer::fold(op, kept.dtype());
    RunningValue value = {kept, op, operand_of_update(update, op), write.guard};
    const Expr first = value_where(is_first, false);
    value.start = start_that_gives(first, value);
    if (!value.start.defined()) {
      value.start = reducer.start();
      value.step = if_then_else(is_first, first, value.step);
    }
    Store result = write.store;
    result.value = kept;
    const Stmt place = result_.body.back();
    result_.body = {place.with(Store{kept.buffer(), {}, reducer.combine(kept, value.step)}),
                    place.with(std::move(result))};
    result_.values.push_back(std::move(value));
  }

  /// A start from which the usual step gives `first`; undefined if none is found.
  Expr start_that_gives(const Expr& first, const RunningValue& value) {
    const auto at_start = [&](const Expr& expr) {
      return substitute(expr, {{loop_.var, loop_.range.min}});
    };
    const auto is_step = [&](const Expr& expr) {
      return identical(at_start(expr), at_start(value.step));
    };
    if (is_step(first)) return Reducer::fold(value.op, first.dtype()).start();
    for (size_t side = 0; side < 2 && first.op() == value.op; ++side) {
      if (is_step(first.operand(side))) return at_start(first.operand(1 - side));
    }
    return {};
  }

  void take_init() {
    if (!block_.init.empty()) {
      if (!nest_.reduces(loop_)) throw no_scan("its init is not that of this loop");
      nest_.require_init_at_start(bool_constant(true), bool_constant(true));
    }
    const Body init = substitute(substitute(block_.init, iterator_values(block_)),
                                 {{loop_.var, loop_.range.min}});
    std::vector<Buffer> started;
    for (const Stmt& stmt : init) {
      const Store* store = stmt.as<Store>();
      const auto value = std::ranges::find_if(result_.values, [&](const RunningValue& one) {
        return store != nullptr && identical(one.element, store->buffer.load(store->indices));
      });
      const auto is_read = [&](const Buffer& buffer) { return reads(store->value, buffer); };
      if (value == result_.values.end() || store->value.has_effect() ||
          std::ranges::any_of(started, is_read)) {
        throw no_scan("its init does more than start the running values");
      }
      value->start = store->value;
      started.push_back(store->buffer);
    }
    const std::span<const Stmt> path = nest_.path_to_top();
    const Body& siblings = position_in(path[path.size() - 2], path.back()).body;
    for (RunningValue& value : result_.values) {
      const Buffer& buffer = value.element.buffer();
      const auto declares = [&](const Stmt& stmt) {
        return stmt.kind() == StmtKind::alloc && declared_buffer(stmt) == buffer;
      };
      const bool starts_anew = contains(started, buffer) || std::ranges::any_of(siblings, declares);
      value.outlives = value.outlives && (!starts_anew || is_read_elsewhere(buffer));
    }
  }

  bool is_read_elsewhere(const Buffer& buffer) const {
    const auto reads_elsewhere = [&](const Access& access) {
      return !access.write && (access.in_init || !access.block.same_as(nest_.stmt()));
    };
    return escapes(function_, views_, buffer) ||
           std::ranges::any_of(collect_accesses(function_.body(), views_, views_.owner(buffer)),
                               reads_elsewhere);
  }

  /// No iteration may write what a later one's step reads.
  void require_steps_ahead() {
    Body steps;
    for (const RunningValue& value : result_.values)
      steps.push_back(If{value.guard, {Evaluate{value.step}}});
    const auto accesses_of = [&](const Body& body) {
      const Stmt all = For{loop_.var, loop_.range, {If{block_.predicate, body}}};
      return collect_accesses({all}, views_);
    };
    Analyzer analyzer = analyzer_before(function_, nest_.path_to_top());
    const std::vector<Access> reading = accesses_of(steps);
    for (const Access& write : accesses_of(result_.body)) {
      for (const Access& read : reading) {
        const std::optional<Conflict> conflict = find_conflict(
            analyzer, write, read,
            [](const Access& a, const Access& b) { return earlier_iteration(a, b, 1); });
        if (conflict) throw steps_depend_on(write.buffer).with_witness(conflict->description);
      }
    }
  }

  const Function& function_;
  const BlockNest& nest_;
  const Block& block_;
  const For& loop_;
  Views views_;
  Analyzer analyzer_;  ///< In the loop.
  std::vector<Write> stores_;
  Recurrence result_;
};

}  // namespace

Recurrence recurrence_of(const Function& function, const BlockNest& nest) {
  return RecurrenceFinder(function, nest).run();
}

}  // namespace loopwright
