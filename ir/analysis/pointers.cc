#include "ir/analysis/pointers.h"

#include "ir/instructions/intrinsic.h"

namespace loopwright {
namespace {

void visit_pointees(const Expr& argument, Callback<void(const Buffer&)> visit) {
  if (argument.dtype() != DType::handle) return;
  if (argument.op() == Op::address || argument.op() == Op::pointer) return visit(argument.buffer());
  for (const Expr& operand : argument.operands()) visit_pointees(operand, visit);
}

bool declares(const Block& block, const Buffer& owner, const Views& views) {
  if (!block.reads || !block.writes) return false;
  const auto of_owner = [&](const Region& region) { return views.owner(region.buffer) == owner; };
  return std::any_of(block.reads->begin(), block.reads->end(), of_owner) ||
         std::any_of(block.writes->begin(), block.writes->end(), of_owner);
}

/// Whether the block `top` takes a pointer into `owner` that no nested block answers for.
bool points_into(const Stmt& top, const Buffer& owner, const Views& views) {
  bool found = false;
  const auto search = [&](const Expr& node) {
    const bool pointer = node.op() == Op::address || node.op() == Op::pointer;
    found = found || (pointer && views.owner(node.buffer()) == owner);
  };
  walk_pruned(top, [&](const Stmt& stmt) {
    if (found || !has_pointer(stmt)) return false;
    if (const Evaluate* unused = stmt.as<Evaluate>(); unused && !unused->value.has_effect()) {
      return false;
    }
    const Block* nested = stmt.same_as(top) ? nullptr : stmt.as<Block>();
    if (nested != nullptr && declares(*nested, owner, views)) return false;
    for_each_child(
        stmt, [&](const Expr& expr) { walk(expr, search); }, [](const Body&) {});
    return true;
  });
  return found;
}

/// Whether a statement of `block` names `owner` or a view of it.
bool names(const Block& block, const Buffer& owner, const Views& views) {
  const auto in_stmt = [&](const Stmt& stmt) {
    const std::vector<Buffer> used = used_buffers(stmt);
    return std::any_of(used.begin(), used.end(),
                       [&](const Buffer& buffer) { return views.owner(buffer) == owner; });
  };
  return std::any_of(block.body.begin(), block.body.end(), in_stmt) ||
         std::any_of(block.init.begin(), block.init.end(), in_stmt);
}

}  // namespace

void for_each_pointer(const Expr& expr,
                      Callback<void(const Buffer&, bool reads, bool writes)> visit) {
  if (expr.op() != Op::call_extern && expr.op() != Op::intrinsic) return;
  const std::string_view roles =
      expr.op() == Op::intrinsic ? find_intrinsic(expr.name())->arguments : "";
  for (size_t at = 0; at < expr.operands().size(); ++at) {
    const char role = at < roles.size() && roles[at] != '*' ? roles[at] : roles.empty() ? 'x' : 'v';
    if (role == 'v') continue;
    visit_pointees(expr.operand(at),
                   [&](const Buffer& buffer) { visit(buffer, role != 'w', role != 'r'); });
  }
}

std::vector<Buffer> declared_owners(const Stmt& block, const Views& views) {
  const Block& fields = *block.as<Block>();
  std::vector<Buffer> owners;
  const bool has_extern = (block.summary().flags & detail::Summary::kExtern) != 0;
  const bool is_whole = fields.reads && fields.writes;
  if (!has_extern && !(is_whole && (fields.trusted || has_pointer(block)))) return owners;
  for (const auto* regions : {&fields.reads, &fields.writes}) {
    for (const Region& region : declared_regions(*regions)) {
      const Buffer& owner = views.owner(region.buffer);
      if (is_among(owner, owners)) continue;
      // An extern function may have kept a pointer to what the block does not otherwise name.
      if ((is_whole && (fields.trusted || points_into(block, owner, views))) ||
          (has_extern && !names(fields, owner, views))) {
        owners.push_back(owner);
      }
    }
  }
  return owners;
}

}  // namespace loopwright
