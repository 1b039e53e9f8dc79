#include "auto/gpu/gpu_rules.h"

#include <algorithm>
#include <numeric>

#include "arith/access/access.h"
#include "arith/reducer/reducer.h"
#include "auto/analysis/steps.h"

namespace loopwright::automatic {
namespace {

int64_t reach(const Pattern& pattern, const Operand& operand) {
  std::vector<size_t> used;
  for (size_t axis = 0; axis < pattern.axes.size(); ++axis) {
    if (operand.uses(axis)) used.push_back(axis);
  }
  return pattern.points(used);
}

}  // namespace

bool threads_can_reduce(const Schedule& schedule, const Pattern& pattern) {
  const Body body = schedule.get(pattern.block).body;
  const Views views(around(schedule, pattern.block)->root);
  return std::ranges::all_of(body, [&](const Stmt& stmt) {
    const Store* store = stmt.as<Store>();
    const auto is_read = [&](const Operand& output) {
      return (store == nullptr || output.buffer != store->buffer) && uses(stmt, output.buffer);
    };
    return (store != nullptr ? reduction_of(*store, views).has_value()
                             : stmt.kind() == StmtKind::let) &&
           std::ranges::none_of(pattern.outputs, is_read);
  });
}

const Operand* largest_input(const Pattern& pattern) {
  const Operand* largest = nullptr;
  for (const Operand& input : pattern.inputs) {
    if (largest == nullptr || reach(pattern, input) > reach(pattern, *largest)) largest = &input;
  }
  return largest;
}

int64_t widest_lanes(const Pattern& pattern) {
  int64_t bytes = size_of(pattern.output().buffer.dtype());
  for (const Operand& input : pattern.inputs) {
    if (!pattern.reduces() && !pattern.axes.empty() && !input.uses(pattern.axes.size() - 1))
      continue;
    bytes = std::max<int64_t>(bytes, size_of(input.buffer.dtype()));
  }
  return GpuMachine::kWidestAccess / bytes;
}

std::span<const size_t> contiguous_tail(const Pattern& pattern, const Operand& operand,
                                        std::span<const size_t> axes) {
  size_t count = 0;
  while (count < axes.size() && operand.strides[axes.rbegin()[static_cast<ptrdiff_t>(count)]] ==
                                    pattern.points(axes.last(count))) {
    ++count;
  }
  return axes.last(count);
}

int64_t piece_along(const Pattern& pattern, const Operand& operand, std::span<const size_t> role) {
  const auto dividing = [](const Expr& count) {
    return std::gcd(int64_t{GpuMachine::kWidestAccess}, count.as_int().value_or(0));
  };
  const size_t last = role.back();
  if (operand.strides[last] == kIrregular) {
    const bool goes_on = operand.paces[last] > 0 && operand.is_in_line(last);
    return goes_on ? dividing(pattern.axes[last].extent) : 1;
  }
  const std::span<const size_t> run = contiguous_tail(pattern, operand, role);
  if (run.empty()) return 1;
  const Expr& row = operand.buffer.shape().back();
  int64_t piece = pattern.axes[run.front()].is_constant() ? dividing(pattern.points(run))
                                                          : int64_t{GpuMachine::kWidestAccess};
  for (size_t at = 0; at < pattern.axes.size(); ++at) {
    if (std::ranges::count(run, at) > 0 || pattern.axes[at].size == 1) continue;
    const int64_t stride = operand.strides[at];
    const bool is_known = stride != kIrregular && (stride == 1 || row.as_int());
    piece = std::gcd(piece, is_known ? stride : dividing(row));
  }
  const std::vector<int64_t> origin(pattern.axes.size(), 0);
  return std::gcd(piece, index_at(pattern, operand.indices.back(), origin, {}).value_or(0));
}

std::vector<LoopRef> pick(std::span<const LoopRef> loops, std::span<const size_t> positions) {
  std::vector<LoopRef> picked;
  for (const size_t at : positions) picked.push_back(loops[at]);
  return picked;
}

std::array<LoopRef, 2> bind_flat(Schedule& s, const LoopRef& loop, int64_t threads) {
  const std::array<LoopRef, 2> loops = s.split(loop, threads);
  s.bind(loops[0], Thread::block_x);
  s.bind(loops[1], Thread::thread_x);
  return loops;
}

LoopRef fused(Schedule& schedule, const std::vector<LoopRef>& loops) {
  return loops.size() == 1 ? loops[0] : schedule.fuse(loops);
}

}  // namespace loopwright::automatic
