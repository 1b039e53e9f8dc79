// The iterations keep their order, so no dependence is asked about. What a split can break is an
// init that runs because a reduction loop is empty.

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
  };
}

}  // namespace loopwright::primitives
