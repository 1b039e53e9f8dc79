// The part of traverse.h that finds which variables and buffers a node uses.

#include <algorithm>
#include <unordered_set>

#include "loopwright/ir/internal/fields.h"
#include "loopwright/ir/traverse.h"

namespace loopwright {
namespace {

template <class Matches>
bool any_node(const Expr& expr, uint64_t bit, const Matches& matches) {
  if ((expr.summary().mentions & bit) == 0) return false;
  return matches(expr) || std::any_of(expr.operands().begin(), expr.operands().end(),
                                      [&](const Expr& x) { return any_node(x, bit, matches); });
}

/// Looks for a use of a variable or a buffer.
template <class Wanted>
struct UseFinder : FieldVisitor {
  void search(const Stmt& stmt) {
    if (!found && (stmt.summary().mentions & bit) != 0) visit_fields(stmt, *this);
  }
  void expr(const Expr& child) { found = found || loopwright::uses(child, wanted); }
  void body(const Body& children) {
    for (const Stmt& child : children) search(child);
  }
  void uses(const Buffer& buffer) {
    if constexpr (std::is_same_v<Wanted, Buffer>) found = found || buffer == wanted;
  }

  const Wanted& wanted;
  uint64_t bit;
  bool found = false;
};

/// A variable is bound once and before its uses, so one set serves for the bound and the seen.
struct FreeVars : FieldVisitor {
  void expr(const Expr& child) {
    walk(child, [&](const Expr& node) {
      if (node.op() == Op::let) seen.insert(node.operand(0));
      if (node.op() == Op::var && seen.insert(node).second) found.push_back(Var::from(node));
    });
  }
  void body(const Body& children) {
    for (const Stmt& child : children) visit_fields(child, *this);
  }
  void binds(const Var& var) { seen.insert(var); }

  std::unordered_set<Expr> seen;
  std::vector<Var> found;
};

struct UsedBuffers : FieldVisitor {
  void expr(const Expr& child) {
    walk(child, [&](const Expr& node) {
      if (node.buffer().defined()) uses(node.buffer());
    });
  }
  void body(const Body& children) {
    for (const Stmt& child : children) visit_fields(child, *this);
  }
  void uses(const Buffer& buffer) {
    if (seen.insert(buffer).second) found.push_back(buffer);
  }

  std::unordered_set<Buffer> seen;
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
  UseFinder<Var> finder{{}, var, var.summary().mentions};
  finder.search(stmt);
  return finder.found;
}

bool uses(const Stmt& stmt, const Buffer& buffer) {
  UseFinder<Buffer> finder{{}, buffer, detail::mention_bit(&buffer.info())};
  finder.search(stmt);
  return finder.found;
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
