#include "ir/analysis/init.h"
#include "ir/operators.h"
#include "transforms/detail/passes.h"
#include "transforms/loops/bodies.h"
#include "transforms/memory/uses.h"

namespace loopwright {
namespace {

/// An index of at most this many nodes is written at its uses, where later passes can see it.
constexpr int kMaxInlinedNodes = 64;

bool can_inline(const Expr& value) {
  return value.is_pure() && value.tree_size() <= kMaxInlinedNodes &&
         (value.dtype() == DType::index || value.dtype() == boolean);
}

class BlockRemover {
 public:
  explicit BlockRemover(const Target& target) : target_(target) {}

  Body visit(const Body& body) {
    return flat_map(body, [&](const Stmt& stmt) { return visit(stmt); });
  }

 private:
  Body visit(const Stmt& stmt) {
    if (const Block* block = stmt.as<Block>()) return visit_block(stmt, *block);
    if (const For* loop = stmt.as<For>()) return visit_loop(stmt, *loop);
    if (const Let* let = stmt.as<Let>()) return bind(let->var, let->value, stmt.location());
    return {map_children(
        stmt, [&](const Expr& expr) { return resolve(expr); },
        [&](const Body& body) { return visit(body); })};
  }

  Body visit_block(const Stmt& stmt, const Block& block) {
    Body body;
    for (const BlockIter& iter : block.iters) {
      append(body, bind(iter.var, iter.binding, stmt.location()));
    }
    if (has_pointer(stmt) && (block.reads || block.writes)) {
      // Its regions are all that is known of what the pointers touch.
      const Block opaque{.name = block.name,
                         .body = block.body,
                         .reads = block.reads,
                         .writes = block.writes,
                         .trusted = block.trusted,
                         .annotations = block.annotations};
      body.push_back(map_children(
          stmt.with(opaque), [&](const Expr& expr) { return resolve(expr); },
          [&](const Body& inner) { return visit(inner); }));
    } else {
      append(body, visit(block.body));
    }
    return guarded(resolve(block.predicate), std::move(body), stmt.location());
  }

  Body visit_loop(const Stmt& stmt, For loop) {
    loop.range = {resolve(loop.range.min), resolve(loop.range.extent)};
    if (loop.kind == LoopKind::thread_bound && !target_.is_gpu()) {
      loop.kind = LoopKind::serial;
      loop.thread = Thread::none;
    }
    if (loop.range.extent.is_constant(1) && !loop.is_tagged() &&
        loop.kind != LoopKind::thread_bound) {
      Body body = bind(loop.var, loop.range.min, stmt.location());
      append(body, visit(loop.body));
      return body;
    }
    if (loop.kind == LoopKind::parallel && in_parallel_) loop.kind = LoopKind::serial;
    const bool outer = std::exchange(in_parallel_, in_parallel_ || loop.kind == LoopKind::parallel);
    loop.body = visit(loop.body);
    in_parallel_ = outer;
    return {stmt.with(std::move(loop))};
  }

  Body bind(const Var& var, const Expr& value, const Location& location) {
    const Expr resolved = resolve(value);
    if (!can_inline(resolved)) return {Stmt(Let{var, resolved}, location)};
    values_[var] = resolved;
    return {};
  }

  Expr resolve(const Expr& expr) const {
    Substitution values;
    for (const Var& var : free_vars(expr)) {
      if (const auto found = values_.find(var); found != values_.end()) values.push_back(*found);
    }
    return values.empty() ? expr : substitute(expr, values);
  }

  const Target& target_;
  std::unordered_map<Var, Expr> values_;
  bool in_parallel_ = false;
};

}  // namespace

Function remove_blocks(const Function& function, PassContext& context) {
  return function.with_body(BlockRemover(context.target).visit(expand_inits(function.body())));
}

}  // namespace loopwright
