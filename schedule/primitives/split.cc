// split and fuse keep the order of the iterations, so they need no dependence analysis. What they
// can break is an init that runs because a reduction loop is empty.

#include <algorithm>

#include "ir/analysis/init.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/place.h"
#include "schedule/rewrite/rebind.h"
#include "schedule/script/call.h"
#include "schedule/script/encoding.h"

namespace loopwright::primitives {
namespace {

constexpr size_t kMaxFusedName = 200;

using Factors = std::vector<std::optional<int64_t>>;

int64_t known_product(const Factors& factors) {
  int64_t product = 1;
  for (const std::optional<int64_t>& factor : factors) product *= factor.value_or(1);
  return product;
}

bool has_rest(const Factors& factors) { return contains(factors, std::optional<int64_t>()); }

/// Makes it a fact that the new loops end exactly where the old one does.
void require_exact_fit(Function& function, Analyzer& analyzer, const Expr& extent,
                       const Factors& factors) {
  const int64_t product = known_product(factors);
  const Expr fits = has_rest(factors) ? extent % product == 0 : extent == product;
  if (analyzer.proves(fits)) return;
  const std::vector<Var> sizes = outer_variables(function);
  const std::vector<Var> used = free_vars(fits);
  const bool checkable =
      std::all_of(used.begin(), used.end(), [&](const Var& var) { return contains(sizes, var); });
  if (!checkable || analyzer.proves(!fits)) {
    throw refusal("needs a guard, as the factors do not fit the extent {}", to_string(extent))
        .with_help("leave disable_predication off");
  }
  function.facts.push_back(fits);
  analyzer.assume(fits);
}

void check_constant_factors(const Function& function, Analyzer& analyzer, const Path& path,
                            const Expr& extent, int64_t product) {
  const char* help = "give None for one factor";
  if (!analyzer.proves(extent <= product)) {
    throw refusal("would make {} iterations, which may be fewer than the {} of the loop", product,
                  to_string(extent))
        .with_help(help);
  }
  for (const Path& reduction : reductions_inside(path)) {
    if (!reduces_over(block_at(reduction), loop_at(path).var)) continue;
    if (!may_be_empty(function, path)) return;
    throw refusal("would lose the init of block \"{}\" when the loop is empty",
                  block_at(reduction).name)
        .with_help(help);
  }
}

/// The iteration of the old loop, counted from 0, that the new ones are at.
Expr combined_index(const std::vector<For>& loops, bool keep_units) {
  Expr index = 0;
  Expr weight = 1;
  std::vector<Expr> terms;
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
    const Expr& extent = loop->range.extent;
    if (keep_units || !extent.is_constant(1)) terms.push_back(loop->var * weight);
    if (extent.as_int().value_or(1) > 0) weight = extent * weight;
  }
  for (auto term = terms.rbegin(); term != terms.rend(); ++term) index = index + *term;
  return index;
}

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

void split(Call& call) {
  const Path path = call.loop("loop");
  const For& loop = loop_at(path);
  const Factors factors = read_factors(call);
  check_plain_loop(loop);

  // A range that reads memory is evaluated once, before the body can write that memory.
  Body replacement;
  const auto evaluated = [&](const Expr& end, const char* suffix) -> Expr {
    if (end.is_pure()) return end;
    replacement.push_back(path.back().with(Let{loop.var.fresh(loop.var.name() + suffix), end}));
    return replacement.back().as<Let>()->var;
  };
  const Expr start = evaluated(loop.range.min, "_start");
  const Expr extent = evaluated(loop.range.extent, "_extent");

  Analyzer analyzer = analyzer_before(call.function, path);
  const int64_t product = known_product(factors);
  if (call.flag("disable_predication")) require_exact_fit(call.function, analyzer, extent, factors);
  if (!has_rest(factors)) check_constant_factors(call.function, analyzer, path, extent, product);
  const bool exact = has_rest(factors) ? analyzer.proves(extent % product == 0)
                                       : analyzer.proves(extent == product);
  const Expr rest = analyzer.simplify(exact ? extent / product : ceildiv(extent, product));

  std::vector<For> loops;
  Value::List handles;
  for (const std::optional<int64_t>& factor : factors) {
    const Var var = loop.var.fresh(fmt::format("{}_{}", loop.var.name(), loops.size()));
    loops.push_back({var, {0, factor ? Expr(*factor) : rest}});
    handles.emplace_back(LoopRef(var));
  }
  const Expr index = combined_index(loops, call.flag("preserve_unit_iters"));
  Body body = substitute(loop.body, {{loop.var, start + index}});
  if (!exact) body = guarded(body, index < extent);
  for (auto inner = loops.rbegin(); inner != loops.rend(); ++inner) {
    inner->body = std::move(body);
    body = {path.back().with(std::move(*inner))};
  }
  replacement.push_back(simplify_bindings(analyzer, body[0]));
  call.replace(path, replacement);
  call.result = handles;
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

std::vector<Primitive> declared_in_split() {
  using enum ValueKind;
  return {
      {.name = "split",
       .summary = "Makes nested loops with those extents.",
       .parameters = {{"loop", loop},
                      {"factors", factors},
                      {"preserve_unit_iters", flag, true},
                      {"disable_predication", flag, false}},
       .result = loops,
       .run = split},
      {.name = "fuse",
       .summary = "Makes one loop of perfectly nested ones.",
       .parameters = {{"*loops", loops}, {"preserve_unit_iters", flag, true}},
       .result = loop,
       .run = fuse},
  };
}

}  // namespace loopwright::primitives
