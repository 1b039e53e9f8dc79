// The part of traverse.h that replaces variables and buffers.

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <unordered_map>

#include "ir/nodes/fields.h"
#include "ir/nodes/fold.h"
#include "ir/nodes/sketch.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

/// Rewrites, children first, the expression nodes that have one of `bits` among their mentions.
struct Rewriter {
  Expr operator()(const Expr& expr) const {
    if ((expr.summary().mentions & bits) == 0) return expr;
    return replace(map_operands(expr, *this));
  }

  uint64_t bits;
  Callback<Expr(const Expr&)> replace;
};

/// Analyses spend much of their time here, so it calls nothing indirectly.
class Substituter {
 public:
  explicit Substituter(const Substitution& values) : values_(values) {
    for (const auto& [var, value] : values) bits_ |= var.summary().mentions;
  }

  Expr operator()(const Expr& expr) const {
    Expr result = changed(expr);
    if (!result.defined()) result = expr;
    return result;
  }
  Stmt operator()(const Stmt& stmt) const {
    return (stmt.summary().mentions & bits_) == 0 ? stmt : map_children(stmt, *this, *this);
  }
  Body operator()(const Body& body) const {
    Body result;
    result.reserve(body.size());
    for (const Stmt& stmt : body) result.push_back((*this)(stmt));
    return result;
  }

 private:
  /// Undefined if `expr` stays as it is.
  Expr changed(const Expr& expr) const {
    if ((expr.summary().mentions & bits_) == 0) return {};
    if (expr.op() == Op::var) {
      for (const auto& [var, value] : values_) {
        if (var.same_as(expr)) return value.same_as(expr) ? Expr() : value;
      }
      return {};
    }
    const std::span<const Expr> before = expr.operands();
    absl::InlinedVector<Expr, 4> after(before.size());
    bool any = false;
    for (size_t at = 0; at < before.size(); ++at) {
      after[at] = changed(before[at]);
      any = any || after[at].defined();
    }
    if (!any) return {};
    for (size_t at = 0; at < before.size(); ++at) {
      if (!after[at].defined()) after[at] = before[at];
    }
    return fold_node(with_operands(expr, {after.data(), after.size()}));
  }

  const Substitution& values_;
  uint64_t bits_ = 0;
};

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

/// If `only` is defined, no other buffer changes.
Stmt map_buffers_among(const Stmt& stmt, const Buffer& only,
                       Callback<Buffer(const Buffer&)> replace) {
  const uint64_t bits = only.defined() ? detail::mention_bit(&only.info()) : ~uint64_t{0};
  const SearchKey key = SearchKey::of(only);
  const auto on_access = [&](const Expr& node) {
    return node.buffer().defined() ? with_buffer(node, replace(node.buffer())) : node;
  };
  const Stmt mapped = map_children(stmt, Rewriter{bits, on_access}, [&](Body body) {
    for (Stmt& child : body) {
      if (!only.defined() || may_have(child, key)) child = map_buffers_among(child, only, replace);
    }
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

Expr substitute(const Expr& expr, const Substitution& values) { return Substituter(values)(expr); }
Stmt substitute(const Stmt& stmt, const Substitution& values) { return Substituter(values)(stmt); }
Body substitute(const Body& body, const Substitution& values) { return Substituter(values)(body); }

Stmt map_buffers(const Stmt& stmt, Callback<Buffer(const Buffer&)> replace) {
  return map_buffers_among(stmt, Buffer(), replace);
}

Stmt replace_buffer(const Stmt& stmt, const Buffer& from, const Buffer& to) {
  return map_buffers_among(stmt, from,
                           [&](const Buffer& buffer) { return buffer == from ? to : buffer; });
}

Stmt redirect_accesses(const Stmt& stmt, const Buffer& from, const Buffer& to,
                       Callback<std::vector<Expr>(std::span<const Expr>)> map) {
  if (!may_have(stmt, SearchKey::of(from))) return stmt;
  const uint64_t bit = detail::mention_bit(&from.info());
  const auto on_access = [&](const Expr& node) {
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
  return mapped.with(store->redirected(to, map(store->indices)));
}

Body duplicate(const Body& body) {
  Body copy = body;
  Duplicator().body(copy);
  return copy;
}

}  // namespace loopwright
