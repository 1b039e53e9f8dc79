#include <algorithm>

#include "ir/operators.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/ordering.h"
#include "schedule/legality/place.h"
#include "schedule/rewrite/nest.h"
#include "schedule/rewrite/rebind.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

/// The body of the innermost of the loops `later`, in the variables of the loops `first`.
Body body_in_terms_of(Analyzer& analyzer, std::span<const Stmt> first,
                      std::span<const Stmt> later) {
  if (first.size() != later.size()) throw refusal("needs loops that are nested equally deep");
  const Analyzer::Frame frame(analyzer);
  Substitution values;
  for (size_t at = 0; at < first.size(); ++at) {
    const For* ours = first[at].as<For>();
    const For* theirs = later[at].as<For>();
    if (ours == nullptr || theirs == nullptr ||
        (at + 1 < first.size() && (ours->body.size() != 1 || theirs->body.size() != 1))) {
      throw refusal("needs each loop to be in a perfect nest of its own");
    }
    check_plain_loop(*ours);
    check_plain_loop(*theirs);
    const Expr same = ours->range.min == substitute(theirs->range.min, values) &&
                      ours->range.extent == substitute(theirs->range.extent, values);
    if (!same.is_pure() || !analyzer.proves(same)) {
      throw refusal("needs loops {} and {} to have one range", ours->var.name(),
                    theirs->var.name());
    }
    analyzer.bind(ours->var, ours->range);
    values.emplace_back(theirs->var, ours->var);
  }
  return substitute(loop_at(later).body, values);
}

/// `stmt` is to run before `passed`, which it now follows.
void check_passes(Analyzer& analyzer, const Views& views, const Stmt& stmt, const Body& passed) {
  for (const Stmt& other : passed) {
    const Buffer buffer = declared_buffer(other);
    const Let* let = other.as<Let>();
    if ((buffer.defined() && uses(stmt, buffer)) || (let != nullptr && uses(stmt, let->var))) {
      throw refusal("would move a loop ahead of the declaration of {}",
                    let != nullptr ? let->var.name() : buffer.name());
    }
  }
  const auto conflict =
      conflict_between(analyzer, collect_accesses(passed, views), collect_accesses({stmt}, views));
  if (conflict) throw conflict_error(*conflict, "after the merge " + second_comes_first(*conflict));
}

Body nest_around(std::span<const Stmt> nest, const Body& body) {
  For loop = loop_at(nest);
  loop.body = body;
  return replaced(nest, {nest.back().with(std::move(loop))});
}

/// `parts` are to take turns in each iteration of `nest`, and now each runs to its end in turn.
void check_interleaving(Analyzer& analyzer, const Views& views, std::span<const Stmt> nest,
                        const std::vector<Body>& parts) {
  const auto overtaken = [](const Access& a, const Access& b, size_t shared) {
    return earlier_iteration(b, a, shared);
  };
  std::vector<Access> earlier;
  for (const Body& part : parts) {
    const std::vector<Access> accesses = collect_accesses(nest_around(nest, part), views);
    if (const auto conflict = conflict_between(analyzer, earlier, accesses, overtaken)) {
      throw conflict_error(*conflict, "after the merge " + second_comes_first(*conflict));
    }
    earlier.insert(earlier.end(), accesses.begin(), accesses.end());
  }
}

/// Sorts the paths into the order of the program, and returns the position where they part.
size_t sort_sibling_nests(std::vector<Path>& paths) {
  if (paths.size() < 2) throw bad_argument("it needs at least two loops");
  const size_t depth = shared_depth(paths[0], paths[1]);
  const auto position = [&](const Path& path) { return position_in(path[depth - 1], path[depth]); };
  for (const Path& path : paths) {
    for (const Path* other = paths.data(); other != &path; ++other) {
      if (depth >= std::min(path.size(), other->size()) || shared_depth(path, *other) != depth ||
          &position(path).body != &position(*other).body) {
        throw refusal("needs loops of separate nests in one body");
      }
    }
  }
  std::sort(paths.begin(), paths.end(),
            [&](const Path& a, const Path& b) { return position(a).index < position(b).index; });
  return depth;
}

void merge(Call& call) {
  std::vector<Path> paths = call.loops("loops");
  const size_t depth = sort_sibling_nests(paths);
  const std::span<const Stmt> outer = std::span(paths[0]).first(depth);
  const std::span<const Stmt> first = std::span(paths[0]).subspan(depth);
  const Views views(call.function.root);
  Analyzer analyzer = analyzer_before(call.function, std::span(paths[0]).first(depth + 1));
  const Position old = position_in(outer.back(), first[0]);

  std::vector<Body> parts = {loop_at(first).body};
  Body merged = parts[0];
  Body rest;
  for (const Stmt& stmt : std::span(old.body).subspan(old.index + 1)) {
    if (parts.size() == paths.size() || !stmt.same_as(paths[parts.size()][depth])) {
      rest.push_back(stmt);
      continue;
    }
    check_passes(analyzer, views, stmt, rest);
    parts.push_back(
        body_in_terms_of(analyzer, first, std::span(paths[parts.size()]).subspan(depth)));
    merged.insert(merged.end(), parts.back().begin(), parts.back().end());
  }
  Body body(old.body.begin(), old.body.begin() + static_cast<ptrdiff_t>(old.index));
  body.push_back(nest_around(first, merged)[0]);
  body.insert(body.end(), rest.begin(), rest.end());
  const Stmt unnamed = replaced(outer, {with_body_of(outer.back(), first[0], body)})[0];
  check_interleaving(analyzer, Views(unnamed), first, parts);

  for (auto stmt = first.rbegin(); stmt != first.rend(); ++stmt) {
    const For& loop = *stmt->as<For>();
    const Var var = loop.var.fresh(loop.var.name() + "_m");
    if (stmt == first.rbegin()) call.result = LoopRef(var);
    merged = {stmt->with(For{var, loop.range, substitute(merged, {{loop.var, var}})})};
  }
  body[old.index] = merged[0];
  call.replace(outer, {with_body_of(outer.back(), first[0], body)});
}

}  // namespace

std::vector<Primitive> declared_in_merge() {
  using enum ValueKind;
  return {
      {.name = "merge",
       .summary = "Makes one loop of loops that follow each other and have one range.",
       .parameters = {{"*loops", loops}},
       .result = loop,
       .run = merge},
  };
}

}  // namespace loopwright::primitives
