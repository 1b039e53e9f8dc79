#pragma once

#include <optional>
#include <vector>

#include "auto/analysis/planner.h"
#include "transforms/memory/spans.h"

// A function as stages that hand tensors to each other, with its sizes taken from the hints.

namespace loopwright::automatic::scratchpad {

struct Value {
  Buffer buffer;
  std::vector<int64_t> shape;
  std::vector<size_t> readers = {};   ///< Stages, in order.
  std::optional<size_t> writer = {};  ///< The first.
  size_t last_use = 0;
  /// Main memory must hold it: the caller, a view or an irregular stage sees it.
  bool is_pinned = false;
  /// It is written in parts or more than once, so it is never in tiles, and has one place for life.
  bool is_patched = false;
  bool is_input = false;  ///< It is given, and never written.

  double element_bytes() const { return bits_of(buffer.dtype()) / 8.0; }
  double bytes() const;
  bool is_symbolic(size_t dimension) const { return !buffer.shape()[dimension].as_int(); }
};

/// All the loads of one value by a stage.
struct Reading {
  size_t value;
  std::vector<std::vector<Expr>> indices;  ///< The distinct ones of each dimension.
  int loads = 0;
};

struct Stage {
  /// A regular stage is one block in a plain nest that gives each element of a box its value. Any
  /// other is a statement of the root with whatever it holds, and has only a location.
  Pattern pattern;
  Stmt stmt;
  bool is_regular = false;
  bool gathers = false;     ///< It is a copy from main memory, whose source is no reading.
  bool is_strided = false;  ///< It stores backwards, or leaves gaps.
  size_t output = 0;
  std::vector<Span> domain = {};  ///< Of each axis.
  /// The axis that each dimension of the output follows, if any.
  std::vector<std::optional<size_t>> axes = {};
  std::vector<Reading> readings = {};

  /// The runs of the block for one element.
  double steps() const { return static_cast<double>(pattern.points(pattern.reduced_axes())); }
};

struct StageGraph {
  std::vector<Value> values;
  std::vector<Stage> stages;
};

/// Takes the steps that leave a stage for each piece of work: what only moves or pads data joins
/// its readers, and so does a link in an elementwise chain.
void normalize_stages(const Planner& planner);

/// The blocks that are not taken as they look.
struct SpecialStages {
  std::vector<BlockId> gathers = {};
  std::vector<BlockId> irregular = {};
};

StageGraph read_stages(const Planner& planner, const SpecialStages& special);

}  // namespace loopwright::automatic::scratchpad
