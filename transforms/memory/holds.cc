#include "transforms/memory/holds.h"

#include <absl/algorithm/container.h>

#include "ir/analysis/pointers.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

bool calls_extern(const Stmt& stmt) {
  return (stmt.summary().flags & detail::Summary::kExtern) != 0;
}

/// The owners to which an extern function gets a pointer, which it may keep.
std::vector<Buffer> lent_owners(const Stmt& root, const Views& views) {
  std::vector<Buffer> lent;
  if (!calls_extern(root) || !has_pointer(root)) return lent;
  walk_exprs(root, [&](const Expr& expr) {
    if (expr.op() != Op::call_extern) return;
    for_each_pointer(expr, [&](const Buffer& buffer, bool /*reads*/, bool /*writes*/) {
      if (!is_among(views.owner(buffer), lent)) lent.push_back(views.owner(buffer));
    });
  });
  return lent;
}

class Holder {
 public:
  explicit Holder(const Function& function)
      : function_(function), views_(function.root), lent_(lent_owners(function.root, views_)) {}

  Stmt with_holds(const Stmt& stmt) const {
    const Block* block = stmt.as<Block>();
    if (block == nullptr || (!block->reads && !block->writes) || has_holds(*block)) return stmt;
    const std::vector<Buffer> trusted = declared_owners(stmt, views_);
    std::vector<Buffer> held;
    std::vector<Region> reads;
    std::vector<Region> writes;
    for (const auto* regions : {&block->reads, &block->writes}) {
      if (!*regions) continue;
      for (const Region& region : **regions) {
        const Buffer& owner = views_.owner(region.buffer);
        const bool is_used = any_uses(block->body, owner) || any_uses(block->init, owner);
        if (!needs_hold(stmt, owner, is_used)) continue;
        if (!is_among(owner, held)) held.push_back(owner);
        if (!is_among(owner, lent_) || (is_used && is_among(owner, trusted))) continue;
        // It is reached through a pointer from earlier, so its elements must stay where they are.
        reads.push_back(region);
        if (regions == &block->writes && is_among(owner, trusted)) writes.push_back(region);
      }
    }
    if (held.empty()) return stmt;
    Block holds{.name = block->name, .reads = reads, .writes = writes, .trusted = true};
    for (const Buffer& owner : held) holds.body.push_back(stmt.with(Evaluate{pointer_to(owner)}));
    Block longer = *block;
    longer.body.push_back(stmt.with(std::move(holds)));
    return stmt.with(std::move(longer));
  }

 private:
  static bool has_holds(const Block& block) {
    const Block* last = block.body.empty() ? nullptr : block.body.back().as<Block>();
    return last != nullptr && last->trusted && !last->body.empty() && is_hold(last->body.back());
  }

  bool any_uses(std::span<const Stmt> statements, const Buffer& owner) const {
    return absl::c_any_of(statements, [&](const Stmt& stmt) {
      return absl::c_any_of(used_buffers(stmt),
                            [&](const Buffer& used) { return views_.owner(used) == owner; });
    });
  }

  /// After the last use in a block, only an extern function can tell whether a buffer lives.
  bool needs_hold(const Stmt& stmt, const Buffer& owner, bool is_used) const {
    const bool is_lent = is_among(owner, lent_);
    if (!is_used) return is_lent || !function_.is_given(owner);
    if (!is_lent || !calls_extern(stmt)) return false;
    const Body& body = stmt.as<Block>()->body;
    const bool ends_in_call = !body.empty() && (body.back().kind() == StmtKind::evaluate ||
                                                body.back().kind() == StmtKind::store);
    return !ends_in_call || !any_uses(std::span(body).last(1), owner);
  }

  const Function& function_;
  Views views_;
  std::vector<Buffer> lent_;
};

}  // namespace

Function hold_declared_buffers(const Function& function) {
  const Holder holder(function);
  return function.with_body(
      rewrite(function.body(), [&](const Stmt& stmt) { return Body{holder.with_holds(stmt)}; }));
}

}  // namespace loopwright
