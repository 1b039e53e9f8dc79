#include "auto/analysis/normalize.h"

#include <algorithm>
#include <set>

#include "auto/analysis/graph.h"
#include "auto/analysis/steps.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/plain_nest.h"

namespace loopwright::automatic {
namespace {

/// Fewer neighbours than this that share an element, such as the halves of a byte, are left to be
/// told apart within a vector.
constexpr int64_t kMinSplitRun = 16;
/// How many times the largest buffer of a nest its new temporaries may be.
constexpr double kMaxGrowth = 4;

/// Whether the nest is serial loops that hold anything but one block with an iterator for each.
bool is_loose(const Function& function, const Stmt& nest) {
  bool is_scheduled = nest.contains(StmtKind::call);
  walk(nest, [&](const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    is_scheduled |= loop != nullptr && (loop->kind != LoopKind::serial || loop->is_tagged());
  });
  Path path = {nest};
  while (path.back().kind() == StmtKind::loop && loop_at(path).body.size() == 1)
    path.push_back(loop_at(path).body[0]);
  if (is_scheduled || path.back().kind() != StmtKind::block) return !is_scheduled;
  const Block& block = block_at(path);
  const auto is_choice = [](const Stmt& stmt) {
    return stmt.kind() == StmtKind::branch && !stmt.as<If>()->else_body.empty();
  };
  const bool names_parts_of_one_store =
      block.body.size() > 1 &&
      std::ranges::count(block.body, StmtKind::let, &Stmt::kind) + 1 == std::ssize(block.body);
  return block.predicate.is_constant(1) &&
         (names_parts_of_one_store || plain_nest_depth(function, path) != 0 ||
          path.back().contains(StmtKind::loop) ||
          (block.init.empty() &&
           (block.body.size() > 1 || std::ranges::any_of(block.body, is_choice))));
}

double elements_of(const Buffer& buffer, const Sizes& hints) {
  double count = 1;
  for (const Expr& extent : buffer.shape()) count *= static_cast<double>(estimate(extent, hints));
  return count;
}

/// A reduction with no init takes the blocks that gave its elements their first values.
void adopt_inits(const Planner& planner, const BlockRef& block) {
  const Pattern pattern = planner.classify(block);
  if (!pattern.reduces() || pattern.has_init || pattern.nested) return;
  std::vector<BlockRef> earlier = producers(planner.schedule, block);
  for (auto first = earlier.rbegin(); first != earlier.rend(); ++first) {
    const Pattern start = planner.classify(by_name(planner.schedule, *first));
    const auto is_started = [&](const Operand& out) { return out.buffer == start.output().buffer; };
    if (start.kind == Kind::unknown || start.reduces() ||
        std::ranges::none_of(pattern.outputs, is_started)) {
      continue;
    }
    planner.attempt(pattern, "taking its init from block " + start.block.name(),
                    [&] { planner.schedule.compose_reduction(start.block, block); });
  }
}

/// A value that an inner loop hands from one statement to the next has become a temporary with an
/// element for each iteration. It must be inlined again.
void inline_outgrown(const Planner& planner, const std::vector<BlockRef>& blocks, double limit) {
  for (const BlockRef& block : blocks) {
    const Stmt stmt = require_path(*around(planner.schedule, block), block).back();
    for (const Buffer& written : written_buffers(stmt)) {
      if (elements_of(written, planner.hints) > limit) planner.schedule.compute_inline(block);
    }
  }
}

void separate(const Planner& planner, const Stmt& nest) {
  const LoopRef loop(nest.as<For>()->var);
  double largest = 1;
  for (const Buffer& buffer : used_buffers(nest))
    largest = std::max(largest, elements_of(buffer, planner.hints));
  const Pattern subject = {.block = "loop " + loop.var().name(), .location = nest.location()};
  planner.attempt(subject, "a nest for each of its statements", [&] {
    inline_outgrown(planner, planner.schedule.distribute(loop), kMaxGrowth * largest);
  });
}

/// The constants by which indices divide the axis, largest first, if each divides the one before.
std::vector<int64_t> divisors_of(const Pattern& pattern, size_t axis) {
  const Axis& along = pattern.axes[axis];
  std::set<int64_t, std::greater<>> found;
  for (const std::vector<Operand>* operands : {&pattern.inputs, &pattern.outputs}) {
    for (const Operand& operand : *operands) {
      const bool is_packed_run = operand.paces[axis] != 0 && operand.is_in_line(axis);
      for (const Expr& index : operand.indices) {
        walk(index, [&](const Expr& node) {
          if (node.op() != Op::floordiv && node.op() != Op::floormod) return;
          // In `j // 4 % 8` the last number counts fours.
          const Expr& inner = node.operand(0);
          const bool is_nested = inner.op() == Op::floordiv;
          if (!(is_nested ? inner.operand(0) : inner).same_as(along.var)) return;
          const int64_t unit = is_nested ? inner.operand(1).as_int().value_or(0) : 1;
          const int64_t count = node.operand(1).as_int().value_or(0);
          if (unit < 1 || count < 1 || count > along.size / unit) return;
          if (!is_packed_run || unit * count >= kMinSplitRun) found.insert(unit * count);
        });
      }
    }
  }
  std::vector<int64_t> divisors;
  for (const int64_t divisor : found) {
    const int64_t whole = divisors.empty() ? along.size : divisors.back();
    if (along.is_constant() && divisor > 1 && divisor < whole && whole % divisor == 0)
      divisors.push_back(divisor);
  }
  return divisors;
}

}  // namespace

void separate_stages(const Planner& planner) {
  const Function function = planner.schedule.function();
  for (const Stmt& nest : function.body()) {
    if (nest.kind() == StmtKind::loop && is_loose(function, nest)) separate(planner, nest);
  }
  for_each_top_block(planner.schedule, [&](const BlockRef& block) { adopt_inits(planner, block); });
}

void split_packed_axes(const Planner& planner) {
  for_each_top_block(planner.schedule, [&](const BlockRef& block) {
    const Pattern pattern = planner.classify(block);
    if (!pattern.reduces() || pattern.nested) return;
    std::vector<Expr> layout;
    std::string names;
    for (size_t axis = 0; axis < pattern.axes.size(); ++axis) {
      const Var& var = pattern.axes[axis].var;
      const std::vector<int64_t> divisors = divisors_of(pattern, axis);
      Expr rest = var;
      for (const int64_t divisor : divisors) {
        layout.push_back(rest / divisor);
        rest = var % divisor;
      }
      layout.push_back(rest);
      if (!divisors.empty()) names += (names.empty() ? "" : ", ") + var.name();
    }
    if (names.empty()) return;
    planner.attempt(pattern, "splitting " + names + " where the indices divide",
                    [&] { remap_iterators(planner.schedule, block, layout); });
  });
}

}  // namespace loopwright::automatic
