#include "transforms/pattern.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <set>

#include "ir/traverse.h"

namespace loopwright {
namespace {

/// Patterns that multiply nodes would fill the memory long before the rounds run out.
constexpr int64_t kMaxRewrites = 1 << 20;

class Driver {
 public:
  explicit Driver(std::span<const Pattern> patterns) : patterns_(patterns) {}

  /// One round. Returns whether a pattern matched.
  bool sweep(Body& body) {
    matched_before_ = std::exchange(matched_, {});
    body = rewrite(body, [&](const Stmt& stmt) { return visit(stmt); });
    return !matched_.empty();
  }

  Error unsettled() const {
    // Two patterns that undo each other match in alternate rounds.
    std::set<std::string> names = matched_;
    names.insert(matched_before_.begin(), matched_before_.end());
    Error error(ErrorCode::limit, fmt::format("the patterns never settle; still matching: {}",
                                              absl::StrJoin(names, ", ")));
    return error.at(last_place_).with_help("a pattern must not match what it or another made");
  }

 private:
  Body visit(const Stmt& original) {
    const Stmt stmt = map_children(
        original,
        [&](const Expr& root) {
          return rewrite(root, [&](const Expr& expr) { return visit(expr, original.location()); });
        },
        [](const Body& body) { return body; });
    for (const Pattern& pattern : patterns_) {
      const Replacement replacement = pattern.match(stmt);
      if (!replacement.body()) continue;
      const Body& body = *replacement.body();
      if (body.size() == 1 && body[0].same_as(stmt)) continue;
      record(pattern, stmt.location());
      return body;
    }
    return {stmt};
  }

  Expr visit(const Expr& expr, const Location& place) {
    for (const Pattern& pattern : patterns_) {
      const std::optional<Expr> result = pattern.match(expr);
      if (!result || (result->defined() && identical(*result, expr))) continue;
      if (!result->defined() || result->type() != expr.type()) {
        throw Error(ErrorCode::invalid_program,
                    fmt::format("pattern {} must replace a {} by an expression of that type",
                                pattern.name(), to_string(expr.type())))
            .at(place);
      }
      record(pattern, place);
      return *result;
    }
    return expr;
  }

  void record(const Pattern& pattern, const Location& place) {
    matched_.insert(pattern.name());
    if (place.known()) last_place_ = place;
    if (++rewrites_ > kMaxRewrites) throw unsettled();
  }

  std::span<const Pattern> patterns_;
  std::set<std::string> matched_;
  std::set<std::string> matched_before_;
  Location last_place_;
  int64_t rewrites_ = 0;
};

}  // namespace

Pattern Pattern::on(Op op, std::string name,
                    std::function<std::optional<Expr>(const Expr&)> rewrite) {
  Pattern pattern(std::move(name));
  pattern.on_expr_ = [op, rewrite = std::move(rewrite)](const Expr& expr) {
    return expr.op() == op ? rewrite(expr) : std::nullopt;
  };
  return pattern;
}

Replacement Pattern::match(const Stmt& stmt) const {
  return on_stmt_ ? on_stmt_(stmt) : std::nullopt;
}

std::optional<Expr> Pattern::match(const Expr& expr) const {
  return on_expr_ ? on_expr_(expr) : std::nullopt;
}

Function apply_patterns(const Function& function, std::span<const Pattern> patterns,
                        int max_rounds) {
  Driver driver(patterns);
  Body body = function.body();
  for (int round = 0; round <= max_rounds; ++round) {
    try {
      if (!driver.sweep(body)) return function.with_body(std::move(body));
    } catch (const Error& error) {
      // A tree that grows in each round meets the IR's limits first.
      if (error.code() != ErrorCode::limit || round == 0) throw;
      break;
    }
  }
  throw driver.unsettled();
}

Pass pattern_pass(std::string name, std::vector<Pattern> patterns) {
  return {std::move(name),
          [patterns = std::move(patterns)](const Function& function, PassContext&) {
            return apply_patterns(function, patterns);
          }};
}

}  // namespace loopwright
