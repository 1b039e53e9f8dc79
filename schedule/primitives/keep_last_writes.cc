// Where nothing in a nest reads what it stores, only the last write of each element counts. The
// loops fall in two groups. The *writers* are those that a guard or an index from data uses, with
// all that share an index with them; the indices that they give are the *key*. The other loops are
// proved to tell the elements of one key apart. So the last write of an element is that of the last
// writer of its key, which an atomic maximum of the writers' positions finds.

#include <algorithm>

#include "arith/access/access.h"
#include "ir/operators.h"
#include "schedule/legality/block_nest.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/place.h"
#include "schedule/legality/plain_nest.h"
#include "schedule/rewrite/new_block.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

class LastWrites {
 public:
  LastWrites(Call& call, const BlockNest& nest)
      : call_(call), nest_(nest), loops_(iterators_for(nest.loops())), is_writer_(loops_.size()) {
    read_store();
    group_loops();
  }

  void run() {
    const Block& old = nest_.block();
    Block finding{.name = old.name + "_last"};
    Expr position = 0;
    Expr count = 1;
    for (size_t at = 0; at < loops_.size(); ++at) {
      if (!is_writer_[at]) continue;
      const BlockIter& loop = finding.iters.emplace_back(loops_[at]);
      position = position * loop.domain.extent + (loop.var - loop.domain.min);
      count = count * loop.domain.extent;
    }
    const DType type = Analyzer(call_.function).proves(count <= INT32_MAX) ? i32 : i64;
    Block clearing{.name = old.name + "_none"};
    std::vector<Expr> key, shape, each;
    for (size_t at = 0; at < store_.indices.size(); ++at) {
      if (!is_of_writers(store_.indices[at])) continue;
      key.push_back(store_.indices[at]);
      shape.push_back(store_.buffer.shape()[at]);
      each.push_back(Var(fmt::format("ax{}", each.size())));
      clearing.iters.push_back(iterator_for(Var::from(each.back()), {0, shape.back()}));
    }
    const Buffer last(store_.buffer.name() + "_last", type, shape);
    const Expr own = cast(type, position);
    clearing.body = {Store{last, each, constant(type, -1)}};
    finding.body = {place_.with(Store{last, key, max(last.load(key), own), StoreMode::atomic})};
    // An index is read only where the store reads it.
    std::vector<Expr> guards;
    for (size_t at = 0; at < loops_.size(); ++at) {
      const Expr runs = loops_[at].domain.extent > 0;
      if (!is_writer_[at] && !Analyzer(call_.function).proves(runs)) guards.push_back(runs);
    }
    guards.insert(guards.end(), guards_.begin(), guards_.end());
    if (!guards.empty()) finding.body = {place_.with(If{all_of(guards), finding.body})};

    Store kept = {store_.buffer, store_.indices, store_.value, StoreMode::unique};
    const std::span<const Stmt> top = nest_.path_to_top();
    for (const BlockIter& outer : iterators_for(top.first(top.size() - 1)))
      kept.round.push_back(outer.var);
    const Block block = {
        .name = old.name,
        .iters = loops_,
        .body = {place_.with(If{all_of(guards_) && last.load(key) == own, {place_.with(kept)}})},
        .annotations = old.annotations,
        .id = old.id};
    const Body nests = {
        new_nest(nest_.stmt(), clearing), new_nest(nest_.stmt(), finding),
        nest_.wrap(with_own_iterators(nest_.stmt(), block), [](const For&) { return true; })};
    call_.result = Value::List{handle_in(nests[0]), handle_in(nests[1])};
    replace_with_temporaries(call_, top, nests, {last});
  }

 private:
  /// Finds the store and its guards, over the variables of the loops.
  void read_store() {
    const Block& block = nest_.block();
    guards_ = conjuncts(block.predicate);
    Body body = substitute(block.body, iterator_values(block));
    while (!body.empty()) {
      const Stmt first = body.front();
      const If* branch = first.as<If>();
      if (const Let* let = first.as<Let>()) {
        body = substitute(Body(body.begin() + 1, body.end()), {{let->var, let->value}});
      } else if (branch != nullptr && body.size() == 1 && branch->else_body.empty()) {
        std::ranges::copy(conjuncts(branch->condition), std::back_inserter(guards_));
        body = branch->then_body;
      } else {
        break;
      }
    }
    const Effects effects = effects_of(nest_.path_to_top().back(), Views(call_.function.root));
    if (body.size() != 1 || body[0].kind() != StmtKind::store || !block.init.empty() ||
        (nest_.stmt().summary().flags & detail::Summary::kEffect) != 0 ||
        body[0].as<Store>()->value.type().lanes > 1 || effects.writes.size() != 1) {
      throw refusal("needs block \"{}\" to be one store, perhaps under conditions", block.name);
    }
    place_ = body[0];
    store_ = *place_.as<Store>();
    if (contains(effects.reads, effects.writes[0])) {
      throw refusal("needs block \"{}\" not to read {}", block.name, store_.buffer.name())
          .with_help("for updates such as `x = x + y`, use atomic or privatize");
    }
    for (const BlockIter& loop : loops_) {
      if (!is_fixed_in_call(call_.function, loop.domain.min) ||
          !is_fixed_in_call(call_.function, loop.domain.extent)) {
        throw refusal("needs the range of loop {} to depend on nothing but sizes", loop.var.name());
      }
    }
  }

  bool is_of_writers(const Expr& expr) const {
    for (size_t at = 0; at < loops_.size(); ++at) {
      if (is_writer_[at] && uses(expr, loops_[at].var)) return true;
    }
    return false;
  }

  void add_writers(const Expr& expr) {
    for (size_t at = 0; at < loops_.size(); ++at) {
      if (uses(expr, loops_[at].var)) is_writer_[at] = true;
    }
  }

  void group_loops() {
    for (const Expr& index : store_.indices) {
      if (!index.is_pure()) add_writers(index);
    }
    if (std::ranges::count(is_writer_, true) == 0)
      throw refusal("finds no index of {} that its loops read from data", store_.buffer.name());
    for (const Expr& guard : guards_) add_writers(guard);
    for (size_t round = 0; round < loops_.size(); ++round) {
      for (const Expr& index : store_.indices) {
        if (is_of_writers(index)) add_writers(index);
      }
    }
    const auto same_writer = [&](const Access& a, const Access& b) {
      Expr same = earlier_iteration(a, b, loops_.size());
      for (size_t at = 0; at < loops_.size(); ++at) {
        if (is_writer_[at]) same = same && a.loops[at].var == b.loops[at].var;
      }
      return same;
    };
    if (const std::optional<Conflict> conflict = nest_.conflict(same_writer)) {
      throw refusal("needs the loops that no index from data uses to write different elements")
          .with_witness(conflict->description);
    }
  }

  Call& call_;
  const BlockNest& nest_;
  std::vector<BlockIter> loops_;
  std::vector<bool> is_writer_;
  Stmt place_;
  Store store_;
  std::vector<Expr> guards_;
};

void keep_last_writes(Call& call) {
  const Function function = call.function;
  const Path path = call.block("block");
  if (path.size() < 2) throw refusal("needs a block in loops, and not the root");
  // The three nests share the loops that a step has already given a kind.
  size_t top = path.size() - 1;
  while (top > perfect_nest_depth(path) && path[top - 1].as<For>()->kind == LoopKind::serial) --top;
  LastWrites(call, BlockNest(function, path, top)).run();
}

}  // namespace

std::vector<Primitive> declared_in_keep_last_writes() {
  using enum ValueKind;
  return {
      {.name = "keep_last_writes",
       .summary = "Skips each write of a scatter that a later one replaces, so that none collide.",
       .parameters = {{"block", block}},
       .result = blocks,
       .run = keep_last_writes},
  };
}

}  // namespace loopwright::primitives
