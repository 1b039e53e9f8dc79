// Each part of a nest runs to its end before the next starts. That keeps the result unless an
// access of a later part ran before one of an earlier part that it conflicts with. Such conflicts
// on a temporary that an iteration has to itself go away once each iteration has its own elements.

#include <algorithm>
#include <unordered_set>

#include "arith/access/dependence.h"
#include "schedule/legality/definition.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/ordering.h"
#include "schedule/legality/place.h"
#include "schedule/legality/plain_nest.h"
#include "schedule/rewrite/buffer_swap.h"
#include "schedule/rewrite/nest.h"
#include "schedule/rewrite/nest_parts.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

Stmt code_of(const NestPart& part) { return Block{.body = part.body, .init = part.init}; }

/// Whether every store of `code`, or every one to `buffer` if that is defined, indexes by `var`.
bool stores_follow(const Stmt& code, const Var& var, const Buffer& buffer = {}) {
  bool follow = true;
  walk(code, [&](const Stmt& stmt) {
    const Store* store = stmt.as<Store>();
    if (store == nullptr || (buffer.defined() && store->buffer != buffer)) return;
    follow = follow && uses(store->buffer.load(store->indices), var);
  });
  return follow;
}

class Distributor {
 public:
  Distributor(const Function& function, Path path, bool each_store)
      : function_(function),
        views_(function.root),
        path_(std::move(path)),
        nest_(parts_of_nest(function, path_.back(), each_store)) {
    for (const NestTemporary& temporary : nest_.temporaries)
      expand(temporary.buffer, temporary.depth);
    for (const Buffer& buffer : effects_of(path_.back(), views_).writes) {
      if (!escapes(function, views_, buffer) && expand(buffer, std::nullopt))
        replaced_.push_back(buffer);
    }
  }

  /// Two accesses that would swap.
  std::optional<Conflict> conflict() const {
    Analyzer analyzer = analyzer_before(function_, path_);
    const auto overtaken = [](const Access& a, const Access& b, size_t shared) {
      return earlier_iteration(b, a, shared);
    };
    std::vector<Access> earlier;
    for (const NestPart& part : nest_.parts) {
      Body body = {If{part.guard, part.init}, If{part.guard, part.body}};
      for (auto loop = part.loops.rbegin(); loop != part.loops.rend(); ++loop)
        body = {For{loop->as<For>()->var, loop->as<For>()->range, body}};
      const std::vector<Access> accesses = collect_accesses(body, views_);
      if (auto found = conflict_between(analyzer, earlier, accesses, overtaken)) return found;
      earlier.insert(earlier.end(), accesses.begin(), accesses.end());
    }
    return std::nullopt;
  }

  void finish(Call& call) const {
    std::unordered_set<std::string> names;
    std::unordered_set<const void*> ids;
    Body nests(nest_.parts.size());
    Value::List handles(nests.size());
    // Of the parts that share a name or a block, the last one keeps it.
    for (size_t at = nests.size(); at-- > 0;) {
      Block block = block_of(nest_.parts[at]);
      const std::string stem = block.name;
      for (int count = 1; !names.insert(block.name).second; ++count)
        block.name = fmt::format("{}_{}", stem, count);
      if (!ids.insert(block.id.identity()).second) block.id = {};
      handles[at] = BlockRef(block);
      nests[at] = in_plain_loops(nest_.parts[at].body.back().with(std::move(block)));
    }
    replace_and_allocate(call, path_, nests, made_);
    for (const Buffer& old : replaced_) call.function = without_temporary(call.function, old);
    call.result = handles;
  }

 private:
  /// Gives the buffer a dimension for each loop whose iterations have it to themselves. If it has a
  /// `depth`, it is declared inside that many loops. Returns whether a new buffer took its place.
  bool expand(const Buffer& buffer, std::optional<size_t> depth) {
    std::vector<NestPart*> users;
    for (NestPart& part : nest_.parts) {
      if (uses(code_of(part), buffer)) users.push_back(&part);
    }
    if (users.empty() || (!depth && users.size() == 1)) return false;
    std::vector<Expr> shape;
    std::vector<Expr> position;
    const size_t count = std::max(depth.value_or(0), private_depth(buffer, users));
    for (size_t at = 0; at < count; ++at) {
      const For& loop = *users[0]->loops[at].as<For>();
      const auto follows = [&](const NestPart* part) {
        return stores_follow(code_of(*part), loop.var, buffer);
      };
      if (at >= depth.value_or(0) && std::ranges::all_of(users, follows)) continue;
      const Expr& extent = loop.range.extent;
      shape.push_back(Analyzer(function_).proves(extent >= 0) ? extent : max(extent, 0));
      position.push_back(loop.var - loop.range.min);
    }
    if (!depth && shape.empty()) return false;
    require_element_accesses(function_.root, views_, buffer);
    const bool is_scalar = buffer.element_count().is_constant(1) && !shape.empty();
    if (!is_scalar) shape.insert(shape.end(), buffer.shape().begin(), buffer.shape().end());
    const Buffer& wide = made_.emplace_back(buffer.name(), buffer.dtype(), std::move(shape));
    const auto element = [&](std::span<const Expr> indices) {
      std::vector<Expr> all = position;
      if (!is_scalar) all.insert(all.end(), indices.begin(), indices.end());
      // An index that may leave its one element must still be checked.
      if (is_scalar &&
          !std::ranges::all_of(indices, [](const Expr& x) { return x.is_constant(0); }))
        throw refusal("needs {}, which has one element, to be indexed by 0", buffer.name());
      return all;
    };
    for (NestPart* part : users) {
      for (Body* body : {&part->init, &part->body}) {
        for (Stmt& stmt : *body) stmt = redirect_accesses(stmt, buffer, wide, element);
      }
    }
    return true;
  }

  /// How many loops lead to the innermost one that holds all `users` and has the buffer to itself.
  size_t private_depth(const Buffer& buffer, const std::vector<NestPart*>& users) const {
    size_t depth = users[0]->loops.size();
    const auto same_loop = [](const Stmt& a, const Stmt& b) {
      return a.as<For>()->var.same_as(b.as<For>()->var);
    };
    for (const NestPart* user : users) {
      const auto apart = std::ranges::mismatch(user->loops, users[0]->loops, same_loop).in1;
      depth = std::min<size_t>(depth, apart - user->loops.begin());
    }
    for (; depth > 0; --depth) {
      const Path path = path_to(function_.root, users[0]->loops[depth - 1].as<For>()->var);
      if (contains(private_buffers(function_, views_, path), buffer)) break;
    }
    return depth;
  }

  static Block block_of(const NestPart& part) {
    const Stmt code = code_of(part);
    const Block* old = part.block.defined() ? part.block.as<Block>() : nullptr;
    Block block;
    if (old != nullptr) {
      block = {.name = old->name, .annotations = old->annotations, .id = old->id};
    } else {
      const std::vector<Buffer> written = written_buffers(code);
      block.name = written.empty() ? "block" : written[0].name();
    }
    Substitution iterators;
    Substitution loops;
    for (const Stmt& stmt : part.loops) {
      const For& loop = *stmt.as<For>();
      const bool reduces =
          part.init.empty() ? !stores_follow(code, loop.var) : contains(part.reduced, loop.var);
      iterators.emplace_back(
          loop.var, add_plain_iter(block, "v" + loop.var.name(), loop.var.name(), loop.range,
                                   reduces ? IterKind::reduce : IterKind::spatial));
      loops.emplace_back(loop.var, block.iters.back().binding);
    }
    block.predicate = substitute(part.guard, loops);
    block.init = substitute(part.init, iterators);
    block.body = substitute(part.body, iterators);
    return block;
  }

  const Function& function_;
  Views views_;
  Path path_;
  NestParts nest_;
  std::vector<Buffer> made_;
  std::vector<Buffer> replaced_;  ///< Declared outside the nest.
};

void distribute(Call& call) {
  const Function function = call.function;
  const Path path = call.loop("loop");
  std::optional<Conflict> conflict;
  for (const bool each_store : {true, false}) {
    const Distributor distributor(function, path, each_store);
    conflict = distributor.conflict();
    if (!conflict) return distributor.finish(call);
  }
  throw conflict_error(*conflict, "in separate nests " + second_comes_first(*conflict));
}

}  // namespace

std::vector<Primitive> declared_in_distribute() {
  using enum ValueKind;
  return {
      {.name = "distribute",
       .summary = "Gives each statement of a nest a block, in a perfect nest of its own.",
       .parameters = {{"loop", loop}},
       .result = blocks,
       .run = distribute},
  };
}

}  // namespace loopwright::primitives
