// The iterations keep their order, so no dependence is asked about. What fusing can break is an
// init that runs because a reduction loop is empty.

#include <algorithm>

#include "ir/analysis/init.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/place.h"
#include "schedule/rewrite/rebind.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

constexpr size_t kMaxFusedName = 200;

/// The extents of perfectly nested loops, made safe to multiply.
std::vector<Expr> fusable_extents(Analyzer& analyzer, const std::vector<Path>& paths) {
  std::vector<Expr> extents;
  bool may_be_negative = false;
  for (size_t at = 0; at < paths.size(); ++at) {
    const For& loop = loop_at(paths[at]);
    check_plain_loop(loop);
    if (at > 0 && (loop_at(paths[at - 1]).body.size() != 1 ||
                   !loop_at(paths[at - 1]).body[0].same_as(paths[at].back()))) {
      throw refusal("needs loop {} to be all that loop {} holds", loop.var.name(),
                    loop_at(paths[at - 1]).var.name());
    }
    const Expr& extent = loop.range.extent;
    const auto varies_with = [&](const Path& outer) { return uses(extent, loop_at(outer).var); };
    if (!extent.is_pure() || !loop.range.min.is_pure() ||
        std::any_of(paths.begin(), paths.end(), varies_with)) {
      throw refusal("needs loop {} to have one extent throughout, and it is {}", loop.var.name(),
                    to_string(extent));
    }
    // Two negative extents would give a positive product.
    const bool negative = !analyzer.proves(extent >= 0);
    extents.push_back(negative && may_be_negative ? max(extent, 0) : extent);
    may_be_negative = may_be_negative || negative;
  }
  return extents;
}

/// The values of the old loops. One of a single iteration takes no digit of `fused`.
Substitution unfused_values(const std::vector<Path>& paths, const std::vector<Expr>& extents,
                            const Var& fused, bool keep_units) {
  std::vector<Expr> shape;
  for (const Expr& extent : extents) {
    // With an empty loop the body never runs, and any radix that keeps the digit will do.
    if (!extent.is_constant(1)) shape.push_back(extent.as_int().value_or(1) > 0 ? extent : 2);
  }
  const std::vector<Expr> digits = unflatten(fused, shape);
  auto digit = digits.begin();
  Substitution values;
  for (size_t at = 0; at < paths.size(); ++at) {
    const For& loop = loop_at(paths[at]);
    Expr offset = extents[at].is_constant(1) ? Expr(0) : *digit++;
    if (shape.empty() && keep_units && at + 1 == paths.size()) offset = fused;
    values.emplace_back(loop.var, substitute(loop.range.min, values) + offset);
  }
  return values;
}

/// A block must go on reducing over the same iterations, wherever that may decide its init.
void check_fused_inits(const Function& function, const std::vector<Path>& paths,
                       const Substitution& values, const Var& fused) {
  for (const Path& reduction : reductions_inside(paths.back())) {
    const Block& block = block_at(reduction);
    const bool reduces = reduces_over(*substitute(reduction.back(), values).as<Block>(), fused);
    for (const Path& path : paths) {
      const For& loop = loop_at(path);
      if (loop.range.extent.is_constant(1) || reduces_over(block, loop.var) == reduces) continue;
      if (!has_empty_reduction(function, reduction) && !(reduces && may_be_empty(function, path))) {
        continue;
      }
      throw refusal("would change whether the init of block \"{}\" runs when a loop is empty",
                    block.name)
          .with_help("use decompose_reduction first, or state with T.assume that none is");
    }
  }
}

void fuse(Call& call) {
  const std::vector<Path> paths = call.loops("loops");
  if (paths.empty()) throw bad_argument("it needs at least one loop");
  Analyzer analyzer = analyzer_before(call.function, paths[0]);
  const std::vector<Expr> extents = fusable_extents(analyzer, paths);

  std::string name;
  Expr extent = 1;
  for (size_t at = 0; at < paths.size(); ++at) {
    name += loop_at(paths[at]).var.name() + "_";
    extent = extent * extents[at];
  }
  // Splitting and fusing again doubles a name.
  if (name.size() > kMaxFusedName) name = "loops_";
  const Var fused = loop_at(paths[0]).var.fresh(name + "fused");
  const Substitution values =
      unfused_values(paths, extents, fused, call.flag("preserve_unit_iters"));
  check_fused_inits(call.function, paths, values, fused);

  const Stmt loop = paths[0].back().with(
      For{fused, {0, analyzer.simplify(extent)}, substitute(loop_at(paths.back()).body, values)});
  call.replace(paths[0], {simplify_bindings(analyzer, loop)});
  call.result = LoopRef(fused);
}

}  // namespace

std::vector<Primitive> declared_in_fuse() {
  using enum ValueKind;
  return {
      {.name = "fuse",
       .summary = "Makes one loop of perfectly nested ones.",
       .parameters = {{"*loops", loops}, {"preserve_unit_iters", flag, true}},
       .result = loop,
       .run = fuse},
  };
}

}  // namespace loopwright::primitives
