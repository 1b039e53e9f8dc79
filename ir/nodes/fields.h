#pragma once

#include <type_traits>

#include "ir/stmt.h"

namespace loopwright {

/// Calls `visit` with the struct that `stmt` holds.
template <class Visit>
decltype(auto) with_fields(const Stmt& stmt, Visit visit) {
  switch (stmt.kind()) {
    case StmtKind::loop:
      return visit(*stmt.as<For>());
    case StmtKind::block:
      return visit(*stmt.as<Block>());
    case StmtKind::branch:
      return visit(*stmt.as<If>());
    case StmtKind::store:
      return visit(*stmt.as<Store>());
    case StmtKind::evaluate:
      return visit(*stmt.as<Evaluate>());
    case StmtKind::let:
      return visit(*stmt.as<Let>());
    case StmtKind::alloc:
      return visit(*stmt.as<Alloc>());
    case StmtKind::free:
      return visit(*stmt.as<Free>());
    case StmtKind::view:
      return visit(*stmt.as<View>());
    case StmtKind::copy:
      return visit(*stmt.as<Copy>());
    case StmtKind::call:
      return visit(*stmt.as<FunctionCall>());
    case StmtKind::launch:
      break;
  }
  return visit(*stmt.as<Launch>());
}

/// A visitor for each_field() that does nothing; others derive from it.
struct FieldVisitor {
  void expr(const Expr&) {}
  void body(const Body&) {}
  void binds(const Var&) {}
  void declares(const Buffer&) {}
  void uses(const Buffer&) {}
};

/// The one enumeration of a statement's children. `node` may be mutable. Bodies come last.
template <class Node, class Visitor>
void each_field(Node& node, Visitor& visit) {
  using Fields = std::remove_const_t<Node>;
  const auto range = [&](auto& field) {
    visit.expr(field.min);
    visit.expr(field.extent);
  };
  if constexpr (std::is_same_v<Fields, For>) {
    range(node.range);
    visit.binds(node.var);
    visit.body(node.body);
  } else if constexpr (std::is_same_v<Fields, Block>) {
    visit.expr(node.predicate);
    for (auto& iter : node.iters) {
      range(iter.domain);
      visit.expr(iter.binding);
      visit.binds(iter.var);
    }
    for (auto* regions : {&node.reads, &node.writes}) {
      if (!*regions) continue;
      for (auto& region : **regions) {
        visit.uses(region.buffer);
        for (auto& field : region.ranges) range(field);
      }
    }
    visit.body(node.init);
    visit.body(node.body);
  } else if constexpr (std::is_same_v<Fields, If>) {
    visit.expr(node.condition);
    visit.body(node.then_body);
    visit.body(node.else_body);
  } else if constexpr (std::is_same_v<Fields, Store>) {
    visit.uses(node.buffer);
    for (auto& index : node.indices) visit.expr(index);
    visit.expr(node.value);
    for (auto& index : node.round) visit.expr(index);
  } else if constexpr (std::is_same_v<Fields, Evaluate>) {
    visit.expr(node.value);
  } else if constexpr (std::is_same_v<Fields, Let>) {
    visit.expr(node.value);
    visit.binds(node.var);
  } else if constexpr (std::is_same_v<Fields, Alloc>) {
    visit.declares(node.buffer);
  } else if constexpr (std::is_same_v<Fields, Free>) {
    visit.uses(node.buffer);
  } else if constexpr (std::is_same_v<Fields, View>) {
    visit.uses(node.source);
    for (auto& field : node.window) range(field);
    if (node.offset.defined()) visit.expr(node.offset);
    visit.declares(node.buffer);
  } else if constexpr (std::is_same_v<Fields, Copy>) {
    visit.uses(node.source);
    visit.uses(node.destination);
  } else if constexpr (std::is_same_v<Fields, FunctionCall>) {
    for (auto& argument : node.arguments) {
      argument.buffer.defined() ? visit.uses(argument.buffer) : visit.expr(argument.scalar);
    }
  } else {
    for (auto& axis : node.axes) {
      visit.expr(axis.extent);
      visit.binds(axis.var);
    }
    visit.body(node.body);
  }
}

template <class Visitor>
void visit_fields(const Stmt& stmt, Visitor& visit) {
  with_fields(stmt, [&](const auto& node) { each_field(node, visit); });
}

/// A copy of `stmt` whose fields `edit` has changed in place.
template <class Visitor>
Stmt edit_fields(const Stmt& stmt, Visitor& edit) {
  return with_fields(stmt, [&](auto node) {
    each_field(node, edit);
    return stmt.with(std::move(node));
  });
}

}  // namespace loopwright
