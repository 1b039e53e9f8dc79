// The part of traverse.h that finds which variables and buffers a node uses.

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>

#include "ir/nodes/fields.h"
#include "ir/nodes/sketch.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

template <class Matches>
bool any_node(const Expr& expr, uint64_t bit, const Matches& matches) {
  if ((expr.summary().mentions & bit) == 0) return false;
  return matches(expr) || std::any_of(expr.operands().begin(), expr.operands().end(),
                                      [&](const Expr& x) { return any_node(x, bit, matches); });
}

bool may_use(const Stmt& stmt, const Var& var) {
  return (stmt.summary().mentions & var.summary().mentions) != 0;
}
bool may_use(const Stmt& stmt, const SearchKey& buffer) { return may_have(stmt, buffer); }

/// Looks for a use of a variable or a buffer, in the statements that may have `hint`.
template <class Wanted, class Hint>
struct UseFinder : FieldVisitor {
  void expr(const Expr& child) { found = found || loopwright::uses(child, wanted); }
  void body(const Body& children) {
    found = found || std::any_of(children.begin(), children.end(),
                                 [&](const Stmt& child) { return search(child); });
  }
  void uses(const Buffer& buffer) {
    if constexpr (std::is_same_v<Wanted, Buffer>) found = found || buffer == wanted;
  }
  bool search(const Stmt& stmt) {
    if (!may_use(stmt, hint)) return false;
    visit_fields(stmt, *this);
    return found;
  }

  const Wanted& wanted;
  const Hint& hint;
  bool found = false;
};

/// A set of addresses that allocates nothing while it is small.
class SeenSet {
 public:
  /// Whether the address is new.
  bool add(const void* address) {
    const auto* end = few_.begin() + count_;
    if (std::find(few_.cbegin(), end, address) != end) return false;
    if (end == few_.end()) return rest_.insert(address).second;
    few_[count_++] = address;
    return true;
  }

 private:
  std::array<const void*, 24> few_;
  size_t count_ = 0;
  absl::flat_hash_set<const void*> rest_;
};

/// A variable is bound once and before its uses, so one set serves for the bound and the seen.
struct FreeVars : FieldVisitor {
  void expr(const Expr& node) {
    if (node.op() == Op::let) see(node.operand(0));
    if (node.op() == Op::var && see(node)) found.push_back(Var::from(node));
    for (const Expr& operand : node.operands()) expr(operand);
  }
  void body(const Body& children) {
    for (const Stmt& child : children) visit_fields(child, *this);
  }
  void binds(const Var& var) { see(var); }
  bool see(const Expr& var) { return seen.add(&var.summary()); }

  SeenSet seen;
  std::vector<Var> found;
};

struct UsedBuffers : FieldVisitor {
  void expr(const Expr& node) {
    if (buffer_bits(node) == 0) return;
    if (node.buffer().defined()) uses(node.buffer());
    for (const Expr& operand : node.operands()) expr(operand);
  }
  void body(const Body& children) {
    for (const Stmt& child : children) visit_fields(child, *this);
  }
  void uses(const Buffer& buffer) {
    if (seen.add(&buffer.info())) found.push_back(buffer);
  }

  SeenSet seen;
  std::vector<Buffer> found;
};

}  // namespace

bool uses(const Expr& expr, const Var& var) {
  return any_node(expr, var.summary().mentions,
                  [&](const Expr& node) { return node.same_as(var); });
}

bool uses(const Expr& expr, const Buffer& buffer) {
  return any_node(expr, detail::mention_bit(&buffer.info()),
                  [&](const Expr& node) { return node.buffer() == buffer; });
}

bool uses(const Stmt& stmt, const Var& var) {
  return UseFinder<Var, Var>{{}, var, var}.search(stmt);
}

bool uses(const Stmt& stmt, const Buffer& buffer) {
  return UseFinder<Buffer, SearchKey>{{}, buffer, SearchKey::of(buffer)}.search(stmt);
}

std::vector<Var> free_vars(const Expr& expr) {
  FreeVars vars;
  vars.expr(expr);
  return std::move(vars.found);
}

std::vector<Var> free_vars(const Stmt& stmt) {
  FreeVars vars;
  visit_fields(stmt, vars);
  return std::move(vars.found);
}

std::vector<Buffer> used_buffers(const Stmt& stmt) {
  UsedBuffers buffers;
  visit_fields(stmt, buffers);
  return std::move(buffers.found);
}

}  // namespace loopwright
