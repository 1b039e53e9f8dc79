#include <algorithm>

#include "ir/analysis/init.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/place.h"
#include "schedule/rewrite/nest.h"
#include "schedule/rewrite/rebind.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

/// The blocks that are outermost in `stmt` get `suffix` after their names.
Stmt with_renamed_blocks(const Stmt& stmt, const std::string& suffix) {
  if (stmt.kind() == StmtKind::block) {
    Block block = *stmt.as<Block>();
    block.name += suffix;
    return stmt.with(std::move(block));
  }
  return map_bodies(stmt, [&](Body body) {
    for (Stmt& child : body) child = with_renamed_blocks(child, suffix);
    return body;
  });
}

/// Consecutive ranges that make up that of `loop`.
std::vector<Range> pieces_of(Analyzer& analyzer, const For& loop,
                             std::vector<std::optional<int64_t>> factors) {
  const Expr& extent = loop.range.extent;
  int64_t total = 0;
  for (const std::optional<int64_t>& factor : factors) total += factor.value_or(0);
  const bool has_rest = contains(factors, std::optional<int64_t>());
  if (analyzer.proves(has_rest ? extent <= total : extent < total)) {
    throw bad_argument("the factors add up to {}, and the loop has {} iterations", total,
                       to_string(extent));
  }
  if (!has_rest && !analyzer.proves(extent == total)) factors.emplace_back();
  std::vector<Range> pieces;
  Expr start = 0;
  for (const std::optional<int64_t>& factor : factors) {
    const Expr count = factor ? min(*factor, extent - start) : extent - total;
    pieces.push_back({analyzer.simplify(loop.range.min + start), analyzer.simplify(count)});
    start = start + (factor ? Expr(*factor) : max(count, 0));
  }
  return pieces;
}

void loop_partition(Call& call) {
  const Path path = call.loop("loop");
  const For& loop = loop_at(path);
  check_plain_loop(loop);
  if (!loop.range.min.is_pure() || !loop.range.extent.is_pure()) {
    throw refusal("cannot cut a loop whose range is read from data");
  }
  Analyzer analyzer = analyzer_before(call.function, path);
  const std::vector<Range> pieces = pieces_of(analyzer, loop, read_factors(call));
  // An empty piece of a reduction loop would run the init again, and the blocks that wrap the
  // pieces hide the loops outside them from it.
  for (const Path& reduction : reductions_inside(path)) {
    const auto may_vanish = [&](const Range& piece) { return !analyzer.proves(piece.extent >= 1); };
    if (has_empty_reduction(call.function, reduction) ||
        (reduces_over(block_at(reduction), loop.var) &&
         std::any_of(pieces.begin(), pieces.end(), may_vanish))) {
      throw refusal("could change when the init of block \"{}\" runs, as a loop may be empty",
                    block_at(reduction).name)
          .with_help("use decompose_reduction first");
    }
  }

  const std::vector<Stmt> blocks = children_of(path.back(), StmtKind::block);
  const std::string prefix = blocks.empty() ? "" : blocks[0].as<Block>()->name + "_";
  Block common{.name = prefix + loop.var.name() + "_common"};
  Value::List handles;
  for (const Range& range : pieces) {
    const Var var = loop.var.fresh(fmt::format("{}{}", loop.var.name(), handles.size()));
    const Stmt piece =
        path.back().with(For{var, range, substitute(duplicate(loop.body), {{loop.var, var}})});
    common.body.push_back(
        path.back().with(Block{.name = prefix + var.name() + "_partition",
                               .body = {with_renamed_blocks(piece, "_" + var.name())}}));
    handles.emplace_back(LoopRef(var));
  }
  call.replace(path, {path.back().with(std::move(common))});
  call.result = handles;
}

}  // namespace

std::vector<Primitive> declared_in_loop_partition() {
  using enum ValueKind;
  return {
      {.name = "loop_partition",
       .summary = "Cuts a loop into consecutive loops with those extents.",
       .parameters = {{"loop", loop}, {"factors", factors}, {"preserve_unit_iters", flag, true}},
       .result = loops,
       .run = loop_partition},
  };
}

}  // namespace loopwright::primitives
