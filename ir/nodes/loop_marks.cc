#include "ir/nodes/loop_marks.h"

#include <algorithm>
#include <array>

namespace loopwright {
namespace {

constexpr std::array<std::string_view, 4> kWarpInstructionNames = {"", "mma_sync", "ldmatrix",
                                                                   "mma_fill"};

std::vector<Prefetch> prefetches_in(const Attribute& dict) {
  std::vector<Prefetch> prefetches;
  for (size_t at = 0; at < dict.keys().size(); ++at) {
    const Attribute& bytes = dict.items()[at];
    if (bytes.kind() == Attribute::Kind::integer)
      prefetches.push_back({dict.keys()[at], bytes.as_int()});
  }
  return prefetches;
}

}  // namespace

std::string_view to_string(WarpInstruction instruction) {
  return kWarpInstructionNames[static_cast<size_t>(instruction)];
}

WarpInstruction parse_warp_instruction(std::string_view name) {
  const auto* found = std::find(kWarpInstructionNames.begin(), kWarpInstructionNames.end(), name);
  return found == kWarpInstructionNames.end()
             ? WarpInstruction::none
             : static_cast<WarpInstruction>(found - kWarpInstructionNames.begin());
}

void take_in_marks(For& loop) {
  if (loop.annotations.empty()) return;
  LoopMarks& marks = loop.marks;
  const Attribute* stages = loop.annotations.find(kPipelineStagesKey);
  if (stages != nullptr && stages->kind() == Attribute::Kind::integer && stages->as_int() > 1) {
    marks.pipeline_stages = stages->as_int();
  }
  const Attribute* name = loop.annotations.find(kWarpInstructionKey);
  if (name != nullptr && name->kind() == Attribute::Kind::string) {
    const WarpInstruction named = parse_warp_instruction(name->as_string());
    if (named != WarpInstruction::none) marks.instruction = named;
  }
  if (const Attribute* dict = loop.annotations.find(kPrefetchKey)) {
    std::vector<Prefetch> prefetches = prefetches_in(*dict);
    if (!prefetches.empty()) marks.prefetches = std::move(prefetches);
  }
  if (marks.pipeline_stages > 1) loop.annotations.erase(kPipelineStagesKey);
  if (marks.instruction != WarpInstruction::none) loop.annotations.erase(kWarpInstructionKey);
  if (!marks.prefetches.empty()) loop.annotations.erase(kPrefetchKey);
}

Annotations spelled_annotations(const For& loop) {
  const auto& [stages, instruction, prefetches] = loop.marks;
  Annotations all = loop.annotations;
  if (stages > 1) all.set(kPipelineStagesKey, stages);
  if (instruction != WarpInstruction::none)
    all.set(kWarpInstructionKey, std::string(to_string(instruction)));
  if (prefetches.empty()) return all;
  std::vector<std::string> buffers;
  std::vector<Attribute> bytes;
  for (const Prefetch& prefetch : prefetches) {
    buffers.push_back(prefetch.buffer);
    bytes.emplace_back(prefetch.bytes);
  }
  all.set(kPrefetchKey, Attribute::dict(std::move(buffers), std::move(bytes)));
  return all;
}

}  // namespace loopwright
