#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "../ir/function.h"
#include "pass.h"

namespace loopwright {

/// A pattern's answer about a statement: std::nullopt for no match, or what takes its place, which
/// is a node such as an Alloc, a Stmt, or a Body. An empty Body erases the statement.
class Replacement {
 public:
  Replacement(std::nullopt_t /*no_match*/) {}
  Replacement(Body body) : body_(std::move(body)) {}
  template <std::convertible_to<Stmt> Node>
  Replacement(Node node) : body_(Body{Stmt(std::move(node))}) {}

  const std::optional<Body>& body() const { return body_; }

 private:
  std::optional<Body> body_;
};

/// A named rewrite of one kind of node. It must stop matching what it has rewritten.
///
///     Pattern::on<For>("unroll_short", [](For loop) -> Replacement {
///       if (loop.kind != LoopKind::serial || !loop.range.extent.is_constant(2))
///         return std::nullopt;
///       loop.kind = LoopKind::unrolled;
///       return loop;
///     });
class Pattern {
 public:
  /// Matches the statements that are a `Node`, such as For or Store.
  template <class Node>
  static Pattern on(std::string name, std::function<Replacement(const Node&)> rewrite) {
    Pattern pattern(std::move(name));
    pattern.on_stmt_ = [rewrite = std::move(rewrite)](const Stmt& stmt) -> Replacement {
      const Node* node = stmt.as<Node>();
      return node != nullptr ? rewrite(*node) : std::nullopt;
    };
    return pattern;
  }
  /// Matches the expressions of kind `op`. The replacement must have the same type.
  static Pattern on(Op op, std::string name,
                    std::function<std::optional<Expr>(const Expr&)> rewrite);

  const std::string& name() const { return name_; }
  /// Tries the pattern on that one node.
  Replacement match(const Stmt& stmt) const;
  std::optional<Expr> match(const Expr& expr) const;

 private:
  explicit Pattern(std::string name) : name_(std::move(name)) {}

  std::string name_;
  std::function<Replacement(const Stmt&)> on_stmt_;
  std::function<std::optional<Expr>(const Expr&)> on_expr_;
};

/// Rewrites below the root block until no pattern matches. Each round goes from the leaves up, and
/// gives a node to the first pattern that matches it. If `max_rounds` rounds are not enough, or the
/// function grows without end, throws Error(limit) with the names of the patterns that still match.
[[nodiscard]] Function apply_patterns(const Function& function, std::span<const Pattern> patterns,
                                      int max_rounds = 64);

/// A pass that calls apply_patterns().
Pass pattern_pass(std::string name, std::vector<Pattern> patterns);

}  // namespace loopwright
