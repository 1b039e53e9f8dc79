#include "schedule/rewrite/nest_parts.h"

#include <algorithm>

#include "arith/access/access.h"
#include "ir/analysis/pointers.h"
#include "ir/operators.h"
#include "schedule/legality/block_nest.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/plain_nest.h"
#include "schedule/script/call.h"

namespace loopwright {
namespace {

bool is_flat_statement(const Stmt& stmt) {
  return !stmt.contains(StmtKind::loop) && !stmt.contains(StmtKind::block) &&
         !stmt.contains(StmtKind::alloc);
}

class NestReader {
 public:
  NestReader(const Function& function, const Stmt& loop, bool each_store)
      : function_(function),
        views_(function.root),
        written_(effects_of(loop, views_).writes),
        each_store_(each_store) {
    walk(loop, [&](const Stmt& stmt) {
      if (const Alloc* alloc = stmt.as<Alloc>()) written_.push_back(alloc->buffer);
    });
    read({loop}, {});
  }

  NestParts take() { return std::move(result_); }

 private:
  /// Whether `expr` has the same value wherever in the nest it is evaluated.
  bool is_unchanged(const Expr& expr) const {
    return std::ranges::none_of(used_buffers(Evaluate{expr}), [&](const Buffer& buffer) {
      return contains(written_, views_.owner(buffer));
    });
  }

  /// `around` has the loops, the guard and the block that are around `body`.
  void read(Body body, const NestPart& around) {
    bool joins_last = false;
    for (size_t at = 0; at < body.size(); ++at) {
      Stmt stmt = as_one_store(body[at]);
      if (const Let* let = stmt.as<Let>()) {
        const std::span<Stmt> rest = std::span(body).subspan(at + 1);
        const Expr value = value_of_let(*let, rest, around);
        if (value.defined()) {
          for (Stmt& later : rest) later = substitute(later, {{let->var, value}});
          if (value.same_as(let->value)) continue;
          const Buffer& held = result_.temporaries.back().buffer;
          stmt = stmt.with(Store{held, {}, cast(held.dtype(), let->value)});
        }
      }
      if (!is_flat_statement(stmt)) {
        read_nested(stmt, around);
        joins_last = false;
        continue;
      }
      if (!joins_last) result_.parts.push_back(around);
      result_.parts.back().body.push_back(stmt);
      joins_last = !each_store_;
    }
  }

  /// What stands for the variable in `rest`: its value, or a new temporary. Undefined if the let
  /// stays, together with all that uses it.
  Expr value_of_let(const Let& let, std::span<const Stmt> rest, const NestPart& around) {
    if (is_unchanged(let.value)) return let.value;
    const auto apart = std::ranges::find_if_not(rest, is_flat_statement);
    const auto is_user = [&](const Stmt& stmt) { return uses(stmt, let.var); };
    if (!each_store_ && std::none_of(apart, rest.end(), is_user)) return {};
    if (let.var.type().lanes != 1) throw refusal("cannot keep the vector {}", let.var.name());
    const Buffer held(let.var.name(), let.var.dtype() == DType::index ? i64 : let.var.dtype(), {});
    result_.temporaries.push_back({held, around.loops.size()});
    written_.push_back(held);
    return cast(let.var.dtype(), held.load(std::vector<Expr>()));
  }

  NestPart guarded_by(NestPart around, const Expr& condition) const {
    if (!is_unchanged(condition))
      throw refusal("cannot take loops out of a condition on what the nest writes");
    around.guard = around.guard && condition;
    return around;
  }

  void read_nested(const Stmt& stmt, NestPart around) {
    if (const Alloc* alloc = stmt.as<Alloc>()) {
      result_.temporaries.push_back({alloc->buffer, around.loops.size()});
    } else if (const If* branch = stmt.as<If>()) {
      read(branch->then_body, guarded_by(around, branch->condition));
      read(branch->else_body, guarded_by(around, !branch->condition));
    } else if (const For* loop = stmt.as<For>()) {
      if (loop->kind != LoopKind::serial || loop->is_tagged() ||
          !is_fixed_in_call(function_, loop->range.min) ||
          !is_fixed_in_call(function_, loop->range.extent)) {
        throw refusal("needs loop {} to be serial and unmarked, with one range throughout",
                      loop->var.name());
      }
      around.loops.push_back(stmt);
      own_loops_.push_back(loop);
      read(loop->body, around);
      own_loops_.pop_back();
    } else {
      read_block(stmt, guarded_by(std::move(around), stmt.as<Block>()->predicate));
    }
  }

  void read_block(const Stmt& stmt, NestPart around) {
    const Block& block = *stmt.as<Block>();
    const auto is_bound_ahead = [&](const BlockIter& iter) { return is_unchanged(iter.binding); };
    if (block.trusted || !std::ranges::all_of(block.iters, is_bound_ahead))
      throw refusal("cannot give block \"{}\" other iterators", block.name);
    around.block = stmt;
    const Body body = substitute(block.body, iterator_values(block));
    if (block.init.empty()) {
      const std::vector<const For*> outer = std::exchange(own_loops_, {});
      read(body, around);
      own_loops_ = outer;
      return;
    }
    around.reduced = reduction_loops(block, around.guard);
    around.init = substitute(block.init, iterator_values(block));
    around.body = without_unchanged_lets(body);
    if (!std::ranges::all_of(around.init, is_flat_statement) ||
        !std::ranges::all_of(around.body, is_flat_statement)) {
      throw refusal("needs the reduction \"{}\" to hold no loop, block or temporary", block.name);
    }
    result_.parts.push_back(std::move(around));
  }

  Body without_unchanged_lets(Body body) const {
    Body kept;
    for (size_t at = 0; at < body.size(); ++at) {
      const Let* let = body[at].as<Let>();
      if (let == nullptr || !is_unchanged(let->value)) {
        kept.push_back(body[at]);
        continue;
      }
      for (Stmt& later : std::span(body).subspan(at + 1))
        later = substitute(later, {{let->var, let->value}});
    }
    return kept;
  }

  /// The init keeps its place only if each reduce iterator is a loop, which nothing else follows.
  std::vector<Var> reduction_loops(const Block& block, const Expr& guard) const {
    std::vector<Var> found;
    for (const BlockIter& iter : block.iters) {
      if (iter.kind != IterKind::reduce) continue;
      const auto is_it = [&](const For* loop) {
        return iter.binding.same_as(loop->var) && identical(iter.domain.min, loop->range.min) &&
               !uses(guard, loop->var) && std::ranges::count_if(block.iters, [&](const auto& any) {
                                            return uses(any.binding, loop->var);
                                          }) == 1;
      };
      if (std::ranges::none_of(own_loops_, is_it)) {
        throw refusal("needs the reduce iterator {} of block \"{}\" to be one of the nest's loops",
                      iter.var.name(), block.name)
            .with_help("apply decompose_reduction first");
      }
      found.push_back(Var::from(iter.binding));
    }
    return found;
  }

  const Function& function_;
  Views views_;
  std::vector<Buffer> written_;
  bool each_store_;
  std::vector<const For*> own_loops_;  ///< Those since the innermost block.
  NestParts result_;
};

}  // namespace

Stmt as_one_store(const Stmt& stmt) {
  const If* branch = stmt.as<If>();
  if (branch == nullptr || branch->then_body.size() != 1 || branch->else_body.size() != 1)
    return stmt;
  const Stmt sides[] = {as_one_store(branch->then_body[0]), as_one_store(branch->else_body[0])};
  const Store* a = sides[0].as<Store>();
  const Store* b = sides[1].as<Store>();
  if (a == nullptr || b == nullptr || a->mode != StoreMode::plain || b->mode != StoreMode::plain ||
      !identical(a->buffer.load(a->indices), b->buffer.load(b->indices))) {
    return stmt;
  }
  return stmt.with(
      Store{a->buffer, a->indices, if_then_else(branch->condition, a->value, b->value)});
}

NestParts parts_of_nest(const Function& function, const Stmt& loop, bool each_store) {
  walk(loop, [](const Stmt& stmt) {
    using enum StmtKind;
    constexpr StmtKind kPlain[] = {StmtKind::loop, block, branch, store, let, alloc};
    if (contains(kPlain, stmt.kind()) && !has_pointer(stmt) &&
        (stmt.summary().flags & detail::Summary::kEffect) == 0 &&
        (stmt.kind() != alloc || stmt.as<Alloc>()->storage == Storage::scoped)) {
      return;
    }
    throw refusal("cannot move a call, a view, a copy or a heap allocation").at(stmt.location());
  });
  return NestReader(function, loop, each_store).take();
}

}  // namespace loopwright
