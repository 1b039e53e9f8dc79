#pragma once

#include <string_view>

#include "ir/stmt.h"

// How text, JSON and traces spell the marks of a loop: as annotations with these keys.

namespace loopwright {

inline constexpr const char* kPipelineStagesKey = "loopwright.pipeline_stages";
inline constexpr const char* kWarpInstructionKey = "loopwright.warp_instruction";
inline constexpr const char* kResidentBlocksKey = "loopwright.resident_blocks";
inline constexpr const char* kClusterKey = "loopwright.cluster";
inline constexpr const char* kProducerKey = "loopwright.producer_warp";
/// Its value is a dict from names of buffers to bytes.
inline constexpr const char* kPrefetchKey = "loopwright.prefetch";

/// The name by which `tensorize` takes it.
std::string_view to_string(WarpInstruction instruction);
WarpInstruction parse_warp_instruction(std::string_view name);

/// Turns the annotations that spell marks into those. One whose value spells none stays, and means
/// nothing.
void take_in_marks(For& loop);
/// The loop's annotations, and those that spell its marks.
Annotations spelled_annotations(const For& loop);

}  // namespace loopwright
