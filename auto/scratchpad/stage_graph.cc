#include "auto/scratchpad/stage_graph.h"

#include <algorithm>
#include <unordered_map>

#include "arith/access/access.h"
#include "auto/analysis/graph.h"
#include "auto/analysis/normalize.h"
#include "auto/analysis/steps.h"
#include "ir/operators.h"
#include "schedule/legality/lookup.h"
#include "transforms/loops/bodies.h"

namespace loopwright::automatic::scratchpad {
namespace {

/// Inlining stops here, so that a long chain does not become one huge expression.
constexpr int kMaxJoinedCost = 200;

bool only_moves(const Expr& value) {
  if (value.op() == Op::if_then_else || value.op() == Op::select)
    return value.operand(0).is_pure() && only_moves(value.operand(1)) &&
           only_moves(value.operand(2));
  return value.op() == Op::constant ||
         (value.op() == Op::load && std::ranges::all_of(value.operands(), &Expr::is_pure));
}

bool joins_its_readers(const Planner& planner, const Pattern& pattern) {
  if (pattern.kind == Kind::unknown || pattern.reduces() || pattern.nested ||
      pattern.updates.size() != 1 || pattern.cost > kMaxJoinedCost ||
      !writes_temporaries(planner.schedule, pattern)) {
    return false;
  }
  std::vector<Pattern> readers;
  for (const BlockRef& block : consumers(planner.schedule, pattern.block))
    readers.push_back(planner.classify(block));
  if (readers.empty() || std::ranges::count(readers, Kind::unknown, &Pattern::kind) > 0)
    return false;
  if (only_moves(pattern.updates[0].as<Store>()->value)) return true;
  // A narrower value may be the best place to cut the chain.
  const Buffer& own = pattern.output().buffer;
  return readers.size() == 1 && readers[0].kind == Kind::elementwise &&
         readers[0].reads_per_element(own) == 1 && readers[0].points() == pattern.points() &&
         bits_of(own.dtype()) >= bits_of(readers[0].output().buffer.dtype());
}

/// A sum that goes on from what its output holds becomes one that starts at zero, and an update.
void separate_update(const Planner& planner, const Pattern& pattern) {
  if (!pattern.reduces() || pattern.has_init || pattern.nested || pattern.scatters ||
      pattern.outputs.size() != 1 || pattern.points(pattern.reduced_axes()) == 1) {
    return;
  }
  try_steps(planner.schedule, [&] {
    const LoopRef loop = loops_of(planner.schedule, pattern)[pattern.reduced_axes()[0]];
    const BlockRef sums = planner.schedule.rfactor(planner.schedule.split(loop, {1, kRest})[0], 0);
    if (planner.classify(sums).kind == Kind::unknown)
      throw Error(ErrorCode::refused, "the partial sums are in no plain nest");
  });
}

/// The constant that a step of `var` adds to `index`, or else 0.
int64_t stride_along(const Expr& index, const Var& var) {
  if (!index.is_pure()) return 0;
  if (!uses(Analyzer().simplify(index - var), var)) return 1;
  const Substitution next = {{var, var + 1}};
  return Analyzer().simplify(substitute(index, next) - index).as_int().value_or(0);
}

bool updates_its_output(const Stage& stage) {
  return !stage.pattern.has_init &&
         contains(effects_of(stage.stmt, Views()).reads, stage.pattern.output().buffer);
}

class StageReader {
 public:
  StageReader(const Planner& planner, const SpecialStages& special)
      : planner_(planner),
        special_(special),
        function_(planner.schedule.function()),
        views_(function_.root) {
    for (const Var& size : function_.sizes)
      numbers_.emplace_back(size, estimate(size, planner.hints));
  }

  StageGraph read() && {
    for (const Stmt& stmt : function_.body()) {
      if (const View* view = stmt.as<View>()) {
        for (const Buffer& name : {view->buffer, views_.owner(view->buffer)})
          graph_.values[value_of(name)].is_pinned = true;
      } else if (stmt.kind() != StmtKind::alloc) {
        add_stage(stmt);
      }
    }
    for (Value& value : graph_.values) {
      const bool is_read_first =
          value.writer && !value.readers.empty() && value.readers[0] <= *value.writer;
      value.is_input = function_.is_given(value.buffer) && !value.writer && !value.is_pinned;
      value.is_pinned |= is_read_first || value.readers.empty() || !value.writer ||
                         escapes(function_, views_, value.buffer);
    }
    return std::move(graph_);
  }

 private:
  size_t value_of(const Buffer& buffer) {
    const auto [found, is_new] = positions_.try_emplace(buffer, graph_.values.size());
    if (is_new) {
      Value& value = graph_.values.emplace_back(Value{buffer});
      for (const Expr& extent : buffer.shape())
        value.shape.push_back(estimate(extent, planner_.hints));
    }
    return found->second;
  }

  void add_stage(const Stmt& stmt) {
    Stage stage = {.pattern = {.location = stmt.location()}, .stmt = stmt};
    const std::vector<Stmt> blocks = children_of(Block{.body = {stmt}}, StmtKind::block);
    if (blocks.size() == 1) {
      const Block& block = *blocks[0].as<Block>();
      stage.gathers = contains(special_.gathers, block.id);
      // A later copy of the same buffer would take a gather's name.
      stage.pattern = planner_.classify(
          stage.gathers ? BlockRef(block) : by_name(planner_.schedule, BlockRef(block)));
      stage.is_regular = !contains(special_.irregular, block.id) && read_output(stage, block);
      if (stage.is_regular) read_inputs(stage, block);
    }
    if (!stage.is_regular) {
      for (const Buffer& buffer : used_buffers(stmt))
        graph_.values[value_of(buffer)].is_pinned = true;
    }
    graph_.stages.push_back(std::move(stage));
  }

  bool read_output(Stage& stage, const Block& block) {
    const Pattern& pattern = stage.pattern;
    if (pattern.kind == Kind::unknown || pattern.nested || pattern.scatters ||
        pattern.outputs.size() != 1 || (stage.steps() > 1 && !pattern.has_init)) {
      return false;
    }
    for (const Axis& axis : pattern.axes) {
      int64_t first = 0;
      for (const BlockIter& iter : block.iters) {
        if (iter.var.same_as(axis.var))
          first = substitute(iter.domain.min, numbers_).as_int().value_or(0);
      }
      stage.domain.push_back({first, first + axis.size - 1});
    }
    const Operand& output = pattern.output();
    if (std::ranges::count(pattern.inputs, output.buffer, &Operand::buffer) > 0) return false;
    bool is_whole = true;
    for (size_t at = 0; at < output.indices.size(); ++at) {
      const Expr& index = output.indices[at];
      std::optional<size_t>& followed = stage.axes.emplace_back();
      for (size_t axis = 0; axis < pattern.axes.size(); ++axis) {
        const Var& var = pattern.axes[axis].var;
        if (!uses(index, var) || pattern.axes[axis].extent.is_constant(1)) continue;
        const int64_t stride = stride_along(index, var);
        if (std::ranges::count(stage.axes, axis) > 0 || followed || stride == 0) return false;
        stage.is_strided |= stride != 1;
        followed = axis;
      }
      const Expr extent = followed ? pattern.axes[*followed].extent : Expr(1);
      if (!index.is_pure()) return false;
      is_whole = is_whole && (!followed || index.same_as(pattern.axes[*followed].var)) &&
                 (identical(extent, output.buffer.shape()[at]) ||
                  Analyzer().proves(extent == output.buffer.shape()[at]));
    }
    if (stage.is_strided && updates_its_output(stage)) return false;
    stage.output = value_of(output.buffer);
    Value& value = graph_.values[stage.output];
    value.is_patched |= !is_whole || value.writer.has_value();
    value.last_use = graph_.stages.size();
    if (!value.writer) value.writer = value.last_use;
    return true;
  }

  void read_inputs(Stage& stage, const Block& block) {
    const Pattern& pattern = stage.pattern;
    Substitution known = numbers_;
    for (const BlockIter& iter : block.iters) {
      if (iter.domain.extent.is_constant(1)) known.emplace_back(iter.var, iter.domain.min);
    }
    for (const Stmt& stmt : pattern.updates) {
      if (const Let* let = stmt.as<Let>(); let != nullptr && let->value.is_pure())
        known.emplace_back(let->var, substitute(let->value, known));
    }
    std::vector<Operand> loads = pattern.inputs;
    if (updates_its_output(stage)) loads.push_back(pattern.output());
    for (const Stmt& init : block.init) {
      walk_exprs(init, [&](const Expr& expr) {
        if (expr.op() != Op::load) return;
        loads.push_back({expr.buffer(), {expr.operands().begin(), expr.operands().end()}});
      });
    }
    if (stage.gathers) {
      graph_.values[value_of(loads[0].buffer)].is_pinned = true;
      loads.erase(loads.begin());
    }
    for (const Operand& load : loads) {
      const size_t value = value_of(load.buffer);
      auto reading = std::ranges::find(stage.readings, value, &Reading::value);
      if (reading == stage.readings.end()) {
        reading = stage.readings.insert(
            reading, {value, std::vector<std::vector<Expr>>(load.indices.size())});
        graph_.values[value].readers.push_back(graph_.stages.size());
        graph_.values[value].last_use = graph_.stages.size();
      }
      ++reading->loads;
      for (size_t at = 0; at < load.indices.size(); ++at) {
        const Expr index = substitute(load.indices[at], known);
        if (!contains(reading->indices[at], index)) reading->indices[at].push_back(index);
      }
    }
  }

  const Planner& planner_;
  const SpecialStages& special_;
  Function function_;
  Views views_;
  Substitution numbers_;
  StageGraph graph_;
  std::unordered_map<Buffer, size_t> positions_;
};

}  // namespace

double Value::bytes() const {
  double total = element_bytes();
  for (const int64_t extent : shape) total *= static_cast<double>(extent);
  return total;
}

void normalize_stages(const Planner& planner) {
  separate_stages(planner);
  for (const BlockRef& block : top_blocks(planner.schedule))
    separate_update(planner, planner.classify(block));
  for (const BlockRef& block : top_blocks(planner.schedule)) {
    const Pattern pattern = planner.classify(block);
    if (joins_its_readers(planner, pattern))
      planner.attempt(pattern, "inlining it", [&] { planner.schedule.compute_inline(block); });
  }
}

StageGraph read_stages(const Planner& planner, const SpecialStages& special) {
  return StageReader(planner, special).read();
}

}  // namespace loopwright::automatic::scratchpad
