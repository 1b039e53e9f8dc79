// The part of traverse.h that replaces variables and buffers.

#include <algorithm>
#include <unordered_map>

#include "loopwright/ir/internal/fields.h"
#include "loopwright/ir/internal/fold.h"
#include "loopwright/ir/traverse.h"

namespace loopwright {
namespace {

/// Rewrites, children first, the expression nodes that have one of `bits` among their mentions.
struct Rewriter {
  Expr operator()(const Expr& expr) const {
    if ((expr.summary().mentions & bits) == 0) return expr;
    return replace(expr, map_operands(expr, *this));
  }
  Stmt operator()(const Stmt& stmt) const {
    return (stmt.summary().mentions & bits) == 0 ? stmt : map_children(stmt, *this, *this);
  }
  Body operator()(const Body& body) const {
    Body result;
    result.reserve(body.size());
    for (const Stmt& stmt : body) result.push_back((*this)(stmt));
    return result;
  }

  uint64_t bits;
  /// Takes a node as it was, and with its operands rewritten.
  Callback<Expr(const Expr&, const Expr&)> replace;
};

template <class Node>
Node substitute_in(const Node& node, const Substitution& values) {
  uint64_t bits = 0;
  for (const auto& [var, value] : values) bits |= var.summary().mentions;
  const auto replace = [&](const Expr& before, const Expr& after) {
    if (before.op() != Op::var) return before.same_as(after) ? before : fold_node(after);
    for (const auto& [var, value] : values) {
      if (var.same_as(before)) return value;
    }
    return before;
  };
  return Rewriter{bits, replace}(node);
}

Expr with_buffer(const Expr& access, const Buffer& buffer) {
  if (buffer == access.buffer()) return access;
  return make_access(access.op(), buffer, access.operands(),
                     static_cast<int>(access.value().as_int()));
}

struct OwnBuffers : FieldVisitor {
  void declares(const Buffer& buffer) { uses(buffer); }
  void uses(const Buffer& buffer) { changes = changes || replace(buffer) != buffer; }

  Callback<Buffer(const Buffer&)> replace;
  bool changes = false;
};

struct OwnBufferSetter : FieldVisitor {
  void declares(Buffer& buffer) const { uses(buffer); }
  void uses(Buffer& buffer) const { buffer = replace(buffer); }

  Callback<Buffer(const Buffer&)> replace;
};

Stmt map_buffers_among(const Stmt& stmt, uint64_t bits, Callback<Buffer(const Buffer&)> replace) {
  if ((stmt.summary().mentions & bits) == 0) return stmt;
  const auto on_access = [&](const Expr&, const Expr& node) {
    return node.buffer().defined() ? with_buffer(node, replace(node.buffer())) : node;
  };
  const Stmt mapped = map_children(stmt, Rewriter{bits, on_access}, [&](Body body) {
    for (Stmt& child : body) child = map_buffers_among(child, bits, replace);
    return body;
  });
  OwnBuffers own{{}, replace};
  visit_fields(mapped, own);
  OwnBufferSetter setter{{}, replace};
  return own.changes ? edit_fields(mapped, setter) : mapped;
}

/// Renews each declaration as it is met, which is before its uses.
struct Duplicator {
  void expr(Expr& child) {
    child = rewrite(child, [&](const Expr& node) -> Expr {
      if (node.op() == Op::let) {
        const Var bound = Var::from(node.operand(0));
        return substitute(node, {{bound, bound.fresh(bound.name())}});
      }
      if (const auto found = buffers.find(node.buffer()); found != buffers.end()) {
        return with_buffer(node, found->second);
      }
      const auto found = node.op() == Op::var ? vars.find(node) : vars.end();
      return found == vars.end() ? node : found->second;
    });
  }
  void body(Body& children) {
    for (Stmt& child : children) {
      child = with_fields(child, [&](auto node) {
        if constexpr (std::is_same_v<decltype(node), Block>) node.id = BlockId();
        each_field(node, *this);
        return child.with(std::move(node));
      });
    }
  }
  void binds(Var& var) { var = vars[var] = var.fresh(var.name()); }
  void declares(Buffer& buffer) { buffer = buffers[buffer] = Buffer(buffer.info()); }
  void uses(Buffer& buffer) {
    if (const auto found = buffers.find(buffer); found != buffers.end()) buffer = found->second;
  }

  std::unordered_map<Expr, Var> vars;
  std::unordered_map<Buffer, Buffer> buffers;
};

}  // namespace

Expr substitute(const Expr& expr, const Substitution& values) {
  return substitute_in(expr, values);
}
Stmt substitute(const Stmt& stmt, const Substitution& values) {
  return substitute_in(stmt, values);
}
Body substitute(const Body& body, const Substitution& values) {
  return substitute_in(body, values);
}

Stmt map_buffers(const Stmt& stmt, Callback<Buffer(const Buffer&)> replace) {
  return map_buffers_among(stmt, ~uint64_t{0}, replace);
}

Stmt replace_buffer(const Stmt& stmt, const Buffer& from, const Buffer& to) {
  return map_buffers_among(stmt, detail::mention_bit(&from.info()),
                           [&](const Buffer& buffer) { return buffer == from ? to : buffer; });
}

Stmt redirect_accesses(const Stmt& stmt, const Buffer& from, const Buffer& to,
                       Callback<std::vector<Expr>(std::span<const Expr>)> map) {
  const uint64_t bit = detail::mention_bit(&from.info());
  if ((stmt.summary().mentions & bit) == 0) return stmt;
  const auto on_access = [&](const Expr&, const Expr& node) {
    const bool indexed = node.op() == Op::load || node.op() == Op::address;
    return indexed && node.buffer() == from ? make_access(node.op(), to, map(node.operands()))
                                            : node;
  };
  Stmt mapped = map_children(stmt, Rewriter{bit, on_access}, [&](Body body) {
    for (Stmt& child : body) child = redirect_accesses(child, from, to, map);
    return body;
  });
  const Store* store = mapped.as<Store>();
  if (store == nullptr || store->buffer != from) return mapped;
  return mapped.with(Store{to, map(store->indices), store->value});
}

Body duplicate(const Body& body) {
  Body copy = body;
  Duplicator().body(copy);
  return copy;
}

}  // namespace loopwright
