#include "schedule/legality/place.h"

#include "arith/access/facts.h"
#include "ir/analysis/init.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "schedule/legality/lookup.h"
#include "schedule/script/call.h"

namespace loopwright {
namespace {

void append_parts(std::vector<Expr>& parts, const Expr& condition) {
  if (condition.op() == Op::le || condition.op() == Op::lt) {
    const Expr& low = condition.operand(0);
    const Expr& high = condition.operand(1);
    if (low.op() == Op::max || high.op() == Op::min) {
      for (const Expr& end : (low.op() == Op::max ? low : high).operands()) {
        append_parts(parts, low.op() == Op::max ? apply_op(condition.op(), {end, high})
                                                : apply_op(condition.op(), {low, end}));
      }
      return;
    }
  }
  parts.push_back(condition);
}

void collect_reductions(Path& path, std::vector<Path>& found) {
  const Stmt stmt = path.back();
  if ((stmt.summary().flags & detail::Summary::kInit) == 0) return;
  if (const Block* block = stmt.as<Block>()) {
    if (!block->init.empty()) found.push_back(path);
    return;
  }
  for_each_child(
      stmt, [](const Expr&) {},
      [&](const Body& body) {
        for (const Stmt& child : body) {
          path.push_back(child);
          collect_reductions(path, found);
          path.pop_back();
        }
      });
}

}  // namespace

Analyzer analyzer_before(const Function& function, std::span<const Stmt> path) {
  Analyzer analyzer(function);
  enter_path(analyzer, path);
  return analyzer;
}

Analyzer analyzer_inside(const Function& function, std::span<const Stmt> path) {
  Analyzer analyzer = analyzer_before(function, path);
  enter_body(analyzer, path.back(), loop_at(path).body);
  return analyzer;
}

std::vector<Expr> undecided(Analyzer& analyzer, std::span<const Expr> conditions) {
  std::vector<Expr> parts;
  for (const Expr& conjunct : conjuncts(all_of(conditions))) append_parts(parts, conjunct);
  const Analyzer::Frame frame(analyzer);
  std::vector<Expr> open;
  for (const Expr& part : parts) {
    if (part.is_constant(1) || analyzer.proves(part)) continue;
    // A condition that never holds keeps its variables, which say whose guard it is.
    const Expr simple = analyzer.simplify(part);
    open.push_back(simple.as_int() ? part : simple);
    analyzer.assume(part);
  }
  return open;
}

bool may_be_empty(const Function& function, std::span<const Stmt> path) {
  const Expr& extent = loop_at(path).range.extent;
  if (const std::optional<int64_t> count = extent.as_int()) return *count < 1;
  return !analyzer_before(function, path).proves(extent >= 1);
}

bool has_empty_reduction(const Function& function, std::span<const Stmt> path) {
  const Block& block = block_at(path);
  if (block.init.empty()) return false;
  for (size_t at = scope_depth(path) + 1; at + 1 < path.size(); ++at) {
    const For* loop = path[at].as<For>();
    if (loop == nullptr || !reduces_over(block, loop->var)) continue;
    if (may_be_empty(function, path.first(at + 1))) return true;
  }
  return false;
}

std::vector<Path> reductions_inside(const Path& path) {
  Path walked = path;
  std::vector<Path> found;
  collect_reductions(walked, found);
  return found;
}

void check_inits_are_served(const Function& function, std::span<const Stmt> path, size_t first,
                            const Aliases& needed) {
  for (size_t at = first; at < path.size(); ++at) {
    const For* loop = path[at].as<For>();
    if (loop == nullptr || loop->range.extent.as_int().value_or(0) > 0) continue;
    for (const Stmt& init : empty_reduction_inits(path.first(at + 1))) {
      if (!needed.used_by(init) || !may_be_empty(function, path.first(at + 1))) continue;
      throw refusal("would break an init that runs even when loop {} is empty", loop->var.name())
          .with_help(fmt::format("use decompose_reduction first, or state T.assume({})",
                                 to_string(loop->range.extent >= 1)));
    }
  }
}

}  // namespace loopwright
