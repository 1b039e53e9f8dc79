#include "ir/nodes/loop_marks.h"

#include <algorithm>
#include <array>

namespace loopwright {
namespace {

constexpr std::array<std::string_view, 6> kWarpInstructionNames = {
    "", "mma_sync", "ldmatrix", "mma_fill", "wgmma", "tma_load"};

/// Takes the annotation into `count` if it is an integer above the count that means no mark.
void take_in_count(Annotations& annotations, const char* key, int64_t none, int64_t& count) {
  const Attribute* value = annotations.find(key);
  if (value != nullptr && value->kind() == Attribute::Kind::integer && value->as_int() > none)
    count = value->as_int();
  if (count > none) annotations.erase(key);
}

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
  take_in_count(loop.annotations, kPipelineStagesKey, 1, marks.pipeline_stages);
  take_in_count(loop.annotations, kResidentBlocksKey, 0, marks.blocks.resident);
  take_in_count(loop.annotations, kClusterKey, 1, marks.blocks.cluster);
  const Attribute* producer = loop.annotations.find(kProducerKey);
  if (producer != nullptr && *producer == Attribute(true)) marks.blocks.has_producer = true;
  const Attribute* name = loop.annotations.find(kWarpInstructionKey);
  if (name != nullptr && name->kind() == Attribute::Kind::string) {
    const WarpInstruction named = parse_warp_instruction(name->as_string());
    if (named != WarpInstruction::none) marks.instruction = named;
  }
  if (const Attribute* dict = loop.annotations.find(kPrefetchKey)) {
    std::vector<Prefetch> prefetches = prefetches_in(*dict);
    if (!prefetches.empty()) marks.prefetches = std::move(prefetches);
  }
  if (marks.blocks.has_producer) loop.annotations.erase(kProducerKey);
  if (marks.instruction != WarpInstruction::none) loop.annotations.erase(kWarpInstructionKey);
  if (!marks.prefetches.empty()) loop.annotations.erase(kPrefetchKey);
}

Annotations spelled_annotations(const For& loop) {
  const auto& [stages, instruction, prefetches, blocks] = loop.marks;
  Annotations all = loop.annotations;
  if (stages > 1) all.set(kPipelineStagesKey, stages);
  if (instruction != WarpInstruction::none)
    all.set(kWarpInstructionKey, std::string(to_string(instruction)));
  if (blocks.resident > 0) all.set(kResidentBlocksKey, blocks.resident);
  if (blocks.cluster > 1) all.set(kClusterKey, blocks.cluster);
  if (blocks.has_producer) all.set(kProducerKey, true);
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
