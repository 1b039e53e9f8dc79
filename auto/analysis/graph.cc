#include "auto/analysis/graph.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "auto/analysis/steps.h"
#include "schedule/legality/dataflow.h"
#include "schedule/legality/lookup.h"
#include "schedule/script/state.h"

namespace loopwright::automatic {
namespace {

/// What a value may cost and still be computed anew by each of a few readers.
constexpr int kNextToFree = 2;
/// Inlining stops here, so that a long chain does not become one huge expression.
constexpr int kMaxInlinedCost = 200;

std::vector<BlockRef> handles_of(const std::vector<Stmt>& blocks) {
  std::vector<BlockRef> handles;
  for (const Stmt& block : blocks) {
    if (block.kind() == StmtKind::block) handles.emplace_back(*block.as<Block>());
  }
  return handles;
}

bool is_worth_inlining(const Schedule& schedule, const Pattern& pattern, const Sizes& hints) {
  if (pattern.kind == Kind::unknown || pattern.reduces() || pattern.outputs.size() != 1 ||
      pattern.cost > kMaxInlinedCost || !writes_temporaries(schedule, pattern)) {
    return false;
  }
  const std::vector<BlockRef> readers = consumers(schedule, pattern.block);
  for (const BlockRef& block : readers) {
    const Pattern reader = classify(schedule, block, hints);
    const bool is_free_broadcast = reader.kind == Kind::elementwise && pattern.cost <= 1;
    if (reader.kind == Kind::unknown || reader.kind == Kind::contraction ||
        (reader.reads_per_element(pattern.output().buffer) > 1 && !is_free_broadcast)) {
      return false;
    }
  }
  return readers.size() == 1 ||
         (!readers.empty() && pattern.cost <= kNextToFree && pattern.inputs.size() <= 2);
}

}  // namespace

std::vector<BlockRef> top_blocks(const Schedule& schedule) {
  const Stmt& root = schedule.function().root;
  absl::flat_hash_map<std::string, int> uses_of_name;
  walk(root, [&](const Stmt& stmt) {
    if (const Block* block = stmt.as<Block>()) ++uses_of_name[block->name];
  });
  std::vector<BlockRef> blocks = handles_of(children_of(root, StmtKind::block));
  for (BlockRef& block : blocks) {
    if (uses_of_name[block.name()] == 1) block = BlockRef(block.name());
  }
  return blocks;
}

void for_each_top_block(const Schedule& schedule, Callback<void(const BlockRef&)> visit,
                        Direction direction) {
  std::vector<BlockRef> blocks = handles_of(children_of(schedule.function().root, StmtKind::block));
  if (direction == Direction::backwards) std::ranges::reverse(blocks);
  for (const BlockRef& block : blocks) visit(by_name(schedule, block));
}

BlockRef by_name(const Schedule& schedule, const BlockRef& block) {
  return state_of(schedule).is_named_alone(block) ? BlockRef(block.name()) : block;
}

std::vector<BlockRef> producers(const Schedule& schedule, const BlockRef& block) {
  const Path path = state_of(schedule).path_to(block);
  return handles_of(producers_of(path, Views(path[0])));
}

std::vector<BlockRef> consumers(const Schedule& schedule, const BlockRef& block) {
  const Path path = state_of(schedule).path_to(block);
  return handles_of(consumers_of(path, Views(path[0])));
}

bool writes_temporaries(const Schedule& schedule, const Pattern& pattern) {
  const std::shared_ptr<const Function> function = around(schedule, pattern.block);
  const Views views(function->root);
  return std::none_of(pattern.outputs.begin(), pattern.outputs.end(),
                      [&](const Operand& out) { return escapes(*function, views, out.buffer); });
}

std::optional<Pattern> epilogue_of(const Schedule& schedule, const Pattern& pattern,
                                   const Sizes& hints) {
  if (pattern.outputs.size() != 1 || !writes_temporaries(schedule, pattern)) return std::nullopt;
  const std::vector<BlockRef> readers = consumers(schedule, pattern.block);
  if (readers.size() != 1) return std::nullopt;
  Pattern reader = classify(schedule, readers.front(), hints);
  if (reader.kind != Kind::elementwise || reader.scatters ||
      reader.reads_per_element(pattern.output().buffer) != 1) {
    return std::nullopt;
  }
  return reader;
}

void inline_if_cheap(const Planner& planner, const Pattern& pattern) {
  if (!is_worth_inlining(planner.schedule, pattern, planner.hints)) return;
  planner.attempt(pattern, "inlining it", [&] { planner.schedule.compute_inline(pattern.block); });
}

void inline_cheap_blocks(const Planner& planner) {
  for_each_top_block(planner.schedule, [&](const BlockRef& block) {
    inline_if_cheap(planner, planner.classify(block));
  });
}

void inline_operands(const Planner& planner) {
  const auto is_given = [](const Operand& input) {
    return input.source != Operand::Source::temporary;
  };
  for_each_top_block(planner.schedule, [&](const BlockRef& block) {
    const Pattern pattern = planner.classify(block);
    if (pattern.kind == Kind::unknown || pattern.reduces() || pattern.outputs.size() != 1 ||
        !std::ranges::all_of(pattern.inputs, is_given) ||
        !writes_temporaries(planner.schedule, pattern)) {
      return;
    }
    const auto mixes_elements = [&](const Operand& input) {
      return input.source == Operand::Source::constant &&
             std::ranges::count(pattern.inputs, input.buffer, &Operand::buffer) > 1;
    };
    // That is better done once.
    if (std::ranges::any_of(pattern.inputs, mixes_elements)) return;
    const std::vector<BlockRef> readers = consumers(planner.schedule, block);
    if (readers.size() != 1) return;
    const Pattern reader = planner.classify(readers.front());
    const auto slides = [&](const Operand& input) {
      return input.buffer == pattern.output().buffer && reader.slides(input);
    };
    // A window has no packs, so its weights are better laid out ahead.
    const bool is_window = reader.kind == Kind::reduction &&
                           std::ranges::any_of(reader.inputs, [&](const Operand& input) {
                             return reader.slides(input);
                           });
    if (!reader.reduces() || is_window || std::ranges::any_of(reader.inputs, slides)) return;
    planner.attempt(pattern, "inlining it into the operand of block " + reader.block.name(),
                    [&] { planner.schedule.compute_inline(block); });
  });
}

}  // namespace loopwright::automatic
