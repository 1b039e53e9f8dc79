// Both versions are the same statements, so any condition keeps the result. Each is a block with
// its own temporaries, which makes it a scope that later steps treat as they do the root.

#include <algorithm>

#include "ir/text.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/plain_nest.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

Expr condition_of(const Call& call) {
  const IndexMap map = call.index_map("condition");
  if (!map.inputs().empty() || map.outputs().size() != 1 ||
      map.outputs()[0].type() != Type(boolean)) {
    throw bad_argument("`condition` must be one comparison of sizes, as in `lambda: n <= 4096`");
  }
  const Expr& condition = map.outputs()[0];
  if (!condition.is_pure() || !is_fixed_in_call(call.function, condition)) {
    throw refusal("needs a condition that is known when the call starts, and {} is not",
                  to_string(condition));
  }
  return condition;
}

/// Whether anything but the statements `inside` can reach the temporary.
bool is_seen_outside(const Function& function, const Body& body, std::span<const Stmt> inside,
                     const Buffer& buffer) {
  return contains(function.results, buffer) ||
         std::any_of(body.begin(), body.end(), [&](const Stmt& stmt) {
           const bool is_inside = &stmt >= inside.data() && &stmt < inside.data() + inside.size();
           return !is_inside && uses(stmt, buffer);
         });
}

Body with_suffix(const Body& body, const std::string& suffix) {
  return rewrite(body, [&](const Stmt& stmt) {
    if (stmt.kind() != StmtKind::block) return Body{stmt};
    Block block = *stmt.as<Block>();
    block.name += suffix;
    return Body{stmt.with(std::move(block))};
  });
}

void version(Call& call) {
  const Expr condition = condition_of(call);
  const std::vector<Path> paths = call.blocks("blocks");
  if (paths.empty()) throw bad_argument("`blocks` is empty");
  const size_t depth = scope_depth(paths[0]);
  Block scope = *paths[0][depth].as<Block>();
  const Body body = std::exchange(scope.body, {});
  size_t first = body.size();
  size_t end = 0;
  std::string name;
  for (const Path& path : paths) {
    const auto is_it = [&](const Stmt& stmt) { return stmt.same_as(path[depth + 1]); };
    const size_t at = scope_depth(path) == depth
                          ? std::find_if(body.begin(), body.end(), is_it) - body.begin()
                          : body.size();
    if (at == body.size()) throw refusal("needs blocks in the body of one block");
    if (at >= end) name = block_at(path).name;
    first = std::min(first, at);
    end = std::max(end, at + 1);
  }

  const std::span<const Stmt> inside = std::span(body).subspan(first, end - first);
  Block chosen{.name = name + "_version"};
  for (size_t at = 0; at < end; ++at) {
    const Stmt& stmt = body[at];
    bool moves = at >= first;
    if (const Alloc* alloc = stmt.as<Alloc>()) {
      const auto uses_it = [&](const Stmt& other) { return uses(other, alloc->buffer); };
      moves = std::any_of(inside.begin(), inside.end(), uses_it) &&
              !is_seen_outside(call.function, body, inside, alloc->buffer);
    } else if (moves && (stmt.kind() == StmtKind::let || stmt.kind() == StmtKind::view)) {
      throw refusal("cannot copy the variable or the view that is declared between the blocks");
    }
    (moves ? chosen.body : scope.body).push_back(stmt);
  }
  const Stmt then_block = inside.front().with(std::move(chosen));
  const Body otherwise = with_suffix(duplicate({then_block}), "_else");
  scope.body.push_back(inside.front().with(If{condition, {then_block}, otherwise}));
  scope.body.insert(scope.body.end(), body.begin() + static_cast<ptrdiff_t>(end), body.end());
  call.replace(std::span(paths[0]).first(depth + 1), {paths[0][depth].with(std::move(scope))});
  call.result = Value::list(
      std::vector{BlockRef(*then_block.as<Block>()), BlockRef(*otherwise[0].as<Block>())});
}

}  // namespace

std::vector<Primitive> declared_in_version() {
  using enum ValueKind;
  return {
      {.name = "version",
       .summary = "Keeps two copies of some blocks, chosen by a condition on the sizes.",
       .parameters = {{"blocks", blocks}, {"condition", index_map}},
       .result = blocks,
       .run = version},
  };
}

}  // namespace loopwright::primitives
