#include "arith/access/access.h"

#include <algorithm>

#include "arith/access/call_effects.h"
#include "arith/access/pinned_loops.h"
#include "ir/analysis/pointers.h"
#include "ir/analysis/same_exprs.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

void substitute_expressions(Access& access, const Substitution& values) {
  uint64_t bits = 0;
  for (const auto& [var, value] : values) bits |= var.summary().mentions;
  const auto update = [&](Expr& expr) {
    if ((expr.summary().mentions & bits) != 0) expr = substitute(expr, values);
  };
  for (Expr& index : access.indices) update(index);
  for (Expr& condition : access.conditions) update(condition);
  for (Expr& index : access.round) update(index);
  for (auto* loops : {&access.loops, &access.elements}) {
    for (AccessLoop& loop : *loops) {
      update(loop.range.min);
      update(loop.range.extent);
    }
  }
}

class EffectFinder {
 public:
  explicit EffectFinder(const Views& views) : views_(views) {}

  void visit(const Stmt& stmt) {
    if (const Copy* copy = stmt.as<Copy>()) {
      note(effects.reads, copy->source);
      note(effects.writes, copy->destination);
    }
    if (const FunctionCall* call = stmt.as<FunctionCall>()) {
      for (size_t at = 0; const Callee::Effect& effect : call_effects(*call->callee)) {
        if (effect.reads) note(effects.reads, call->arguments[at].buffer);
        if (effect.writes) note(effects.writes, call->arguments[at].buffer);
        ++at;
      }
    }
    const Block* block = stmt.as<Block>();
    if (block != nullptr) return visit_block(stmt, *block);
    const Store* store = stmt.as<Store>();
    if (store != nullptr) visit(store->value);
    for_each_child(
        stmt, [&](const Expr& expr) { visit(expr); }, [&](const Body& body) { visit(body); });
    if (store != nullptr) note(effects.writes, store->buffer);
  }

  Effects effects;

 private:
  void visit(const Body& body) {
    for (const Stmt& stmt : body) visit(stmt);
  }

  void visit_block(const Stmt& stmt, const Block& block) {
    visit(block.predicate);
    for (const BlockIter& iter : block.iters) visit(iter.binding);
    const std::vector<Buffer> declared = declared_owners(stmt, views_);
    const auto note_all = [&](std::vector<Buffer>& list, const auto& regions) {
      for (const Region& region : declared_regions(regions)) {
        if (is_among(views_.owner(region.buffer), declared)) note(list, region.buffer);
      }
    };
    if (!declared.empty()) {
      note_all(effects.reads, block.reads);
      note_all(effects.writes, block.writes);
      if (!block.init.empty()) note_all(effects.reads, block.writes);
    }
    if (is_trusted(block)) return;
    declared_.insert(declared_.end(), declared.begin(), declared.end());
    visit(block.init);
    visit(block.body);
    declared_.resize(declared_.size() - declared.size());
  }

  void visit(const Expr& expr) {
    if (expr.is_pure()) return;
    if (expr.op() == Op::load) note(effects.reads, expr.buffer());
    for (const Expr& operand : expr.operands()) visit(operand);
    for_each_pointer(expr, [&](const Buffer& buffer, bool reads, bool writes) {
      if (is_among(views_.owner(buffer), declared_)) return;
      if (reads) note(effects.reads, buffer);
      if (writes) note(effects.writes, buffer);
    });
  }

  void note(std::vector<Buffer>& list, const Buffer& buffer) const {
    const Buffer& owner = views_.owner(buffer);
    if (!is_among(owner, list)) list.push_back(owner);
  }

  const Views& views_;
  std::vector<Buffer> declared_;
};

}  // namespace

Access fresh_instance(const Access& access) { return instance_beside(access, access, {}); }

Access instance_beside(const Access& access, const Access& other, const LoopSet& pinned) {
  Access instance = access;
  Substitution renamed;
  renamed.reserve(access.loops.size());
  const auto rename = [&](Var& var, const Var& to) {
    if (!var.same_as(to)) renamed.emplace_back(std::exchange(var, to), to);
  };
  const auto renew = [&](Var& var) { rename(var, var.fresh(var.name())); };
  for (size_t at = 0; at < instance.loops.size(); ++at) {
    if (at < pinned.size() && pinned[at]) {
      rename(instance.loops[at].var, other.loops[at].var);
    } else {
      renew(instance.loops[at].var);
    }
  }
  for (AccessLoop& element : instance.elements) renew(element.var);
  for (Var& unknown : instance.unknowns) renew(unknown);
  substitute_expressions(instance, renamed);
  return instance;
}

Access substitute(const Access& access, const Substitution& values) {
  Access result = access;
  const auto replaced = [&](const AccessLoop& loop) {
    return std::any_of(values.begin(), values.end(),
                       [&](const auto& value) { return value.first.same_as(loop.var); });
  };
  std::vector<AccessLoop> dropped;
  dropped.reserve(values.size());
  for (auto* loops : {&result.loops, &result.elements}) {
    for (const AccessLoop& loop : *loops) {
      if (replaced(loop)) dropped.push_back(loop);
    }
    std::erase_if(*loops, replaced);
  }
  substitute_expressions(result, values);
  for (const auto& [var, range, thread] : dropped) {
    const Expr value = substitute(var, values);
    const Range moved = {substitute(range.min, values), substitute(range.extent, values)};
    result.conditions.push_back(in_range(value, moved));
  }
  return result;
}

bool uses(const Access& access, const Var& var) {
  const auto in_expr = [&](const Expr& expr) { return uses(expr, var); };
  const auto in_loop = [&](const AccessLoop& loop) {
    return in_expr(loop.range.min) || in_expr(loop.range.extent);
  };
  return std::any_of(access.indices.begin(), access.indices.end(), in_expr) ||
         std::any_of(access.conditions.begin(), access.conditions.end(), in_expr) ||
         std::any_of(access.round.begin(), access.round.end(), in_expr) ||
         std::any_of(access.loops.begin(), access.loops.end(), in_loop) ||
         std::any_of(access.elements.begin(), access.elements.end(), in_loop);
}

bool same_elements(const Access& a, const Access& b) {
  return a.buffer == b.buffer && a.loops.size() == b.loops.size() &&
         common_loops(a, b) == a.loops.size() && a.elements.empty() && b.elements.empty() &&
         same_exprs(a.indices, b.indices) && same_exprs(a.conditions, b.conditions);
}

size_t common_loops(const Access& a, const Access& b) {
  size_t count = 0;
  while (count < a.loops.size() && count < b.loops.size() &&
         a.loops[count].var.same_as(b.loops[count].var)) {
    ++count;
  }
  return count;
}

Effects effects_of(const Stmt& stmt, const Views& views) {
  EffectFinder finder(views);
  finder.visit(stmt);
  finder.effects.calls_extern = (stmt.summary().flags & detail::Summary::kExtern) != 0;
  return std::move(finder.effects);
}

}  // namespace loopwright
