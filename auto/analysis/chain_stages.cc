// fuse_chain() of chain.h.

#include <algorithm>
#include <unordered_map>

#include "auto/analysis/chain.h"
#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "schedule/legality/lookup.h"

namespace loopwright::automatic {
namespace {

using AxisOrigins = std::vector<std::optional<size_t>>;

/// The blocks of the fused nests, which end with `last`.
std::vector<std::pair<Stmt, ChainStage::Place>> blocks_of(const Function& function,
                                                          const FusedChain& fused,
                                                          const BlockRef& last) {
  const Path to_keys = require_path(function, fused.keys);
  std::vector<Stmt> nests = {to_keys[1]};
  if (fused.part) nests.push_back(require_path(function, last)[1]);
  const std::vector<Stmt> inside = children_of(to_keys.back(), StmtKind::block);
  std::vector<std::pair<Stmt, ChainStage::Place>> blocks;
  auto place = ChainStage::Place::before;
  for (const Stmt& nest : nests) {
    for (const Stmt& block : children_of(nest, StmtKind::block)) {
      if (block.same_as(inside.front())) place = ChainStage::Place::inside;
      blocks.emplace_back(block, place);
      if (block.same_as(inside.back())) place = ChainStage::Place::after;
    }
    place = ChainStage::Place::merge;
  }
  return blocks;
}

/// Follows the dimensions of the temporaries back from the last block, which has a loop for each of
/// the axes `tiled`.
class OriginFinder {
 public:
  AxisOrigins of_last(const Stmt& block, const std::vector<size_t>& tiled) {
    AxisOrigins origins(tiled.begin(), tiled.end());
    origins.resize(block.as<Block>()->iters.size());
    hand_on(block, origins);
    return origins;
  }

  AxisOrigins of(const Stmt& stmt) {
    const Block& block = *stmt.as<Block>();
    AxisOrigins origins(block.iters.size());
    const Store& store = *block.body.back().as<Store>();
    const auto take = [&](const Expr& load) {
      const auto known = dimensions_.find(load.buffer());
      if (load.op() != Op::load || known == dimensions_.end()) return;
      for (size_t at = 0; at < origins.size(); ++at) {
        for (size_t d = 0; d < known->second.size(); ++d) {
          if (load.operand(d).same_as(block.iters[at].var) && known->second[d])
            origins[at] = known->second[d];
        }
      }
    };
    walk(store.value, take);
    take(store.buffer.load(store.indices));
    hand_on(stmt, origins);
    return origins;
  }

 private:
  void hand_on(const Stmt& stmt, const AxisOrigins& origins) {
    const Block& block = *stmt.as<Block>();
    walk_exprs(stmt, [&](const Expr& load) {
      if (load.op() != Op::load) return;
      AxisOrigins& known = dimensions_[load.buffer()];
      known.resize(load.operands().size());
      for (size_t at = 0; at < origins.size(); ++at) {
        for (size_t d = 0; d < known.size(); ++d) {
          if (load.operand(d).same_as(block.iters[at].var) && origins[at]) known[d] = origins[at];
        }
      }
    });
  }

  std::unordered_map<Buffer, AxisOrigins> dimensions_;
};

}  // namespace

std::optional<size_t> ChainStage::loop_of(size_t axis) const {
  const auto found = std::ranges::find(origins, std::optional(axis));
  return found == origins.end() ? std::nullopt : std::optional<size_t>(found - origins.begin());
}

FusedChain fuse_chain(const Planner& planner, const Chain& chain, std::span<const Factor> tile,
                      int64_t parts, bool skip) {
  Schedule& schedule = planner.schedule;
  const std::vector<Axis>& axes = chain.last.axes;
  Value::List sizes;
  std::vector<size_t> tiled;
  for (const BlockIter& iter : schedule.get(chain.last.block).iters) {
    const auto found =
        std::ranges::find_if(axes, [&](const Axis& one) { return one.var.same_as(iter.var); });
    const auto axis = static_cast<size_t>(found - axes.begin());
    const Factor size = found == axes.end() ? Factor(1) : tile[axis];
    sizes.emplace_back(size);
    const bool has_loop =
        size.number ? size.number->value() > 1 : !iter.domain.extent.is_constant(1);
    if (has_loop && axis != chain.key) tiled.push_back(axis);
  }
  const std::vector<Buffer> program = used_buffers(schedule.function().root);
  FusedChain fused;
  fused.outer = schedule
                    .call("fuse_reductions",
                          {chain.last.block, Value::list(chain.earlier), sizes, parts, skip})
                    .items<LoopRef>();
  fused.keys = fused.outer.back();
  fused.outer.pop_back();
  if (parts > 1) {
    fused.part = fused.outer.back();
    fused.outer.pop_back();
  }
  if (fused.outer.empty()) throw Error(ErrorCode::refused, "no loop is left around the tile");

  const auto blocks = blocks_of(schedule.function(), fused, chain.last.block);
  OriginFinder finder;
  for (auto at = blocks.rbegin(); at != blocks.rend(); ++at) {
    const auto& [block, place] = *at;
    fused.stages.push_back({planner.classify(by_name(schedule, BlockRef(*block.as<Block>()))),
                            place,
                            at == blocks.rbegin() ? finder.of_last(block, tiled) : finder.of(block),
                            contains(program, written_buffers(block)[0])});
  }
  std::ranges::reverse(fused.stages);
  return fused;
}

}  // namespace loopwright::automatic
