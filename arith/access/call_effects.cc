#include "arith/access/call_effects.h"

#include "arith/access/coverage.h"
#include "ir/analysis/pointers.h"

namespace loopwright {
namespace {

bool is_overwritten_by(const Function& function, const Views& views, const Buffer& param) {
  const std::vector<Access> accesses = collect_accesses(function.body(), views, param);
  Access all{.buffer = param};
  for (const Expr& extent : param.shape())
    all.indices.push_back(all.elements.emplace_back(AccessLoop{Var("element"), {0, extent}}).var);
  std::vector<Access> writes = accesses;
  std::erase_if(writes, [](const Access& access) { return !access.write; });
  Analyzer analyzer(function);
  return covers(analyzer, writes, all) && self_contained(analyzer, accesses);
}

}  // namespace

const std::vector<Callee::Effect>& call_effects(const Callee& callee) {
  if (callee.unscheduled) return call_effects(*callee.unscheduled);
  std::call_once(callee.effects_known, [&] {
    const Function& function = callee.function;
    const Views views(function.root);
    const Effects own = effects_of(function.root, views);
    std::vector<Callee::Effect> effects;
    for (const Param& param : function.params) {
      const bool writes = is_among(param.buffer, own.writes);
      const bool overwrites = writes && is_overwritten_by(function, views, param.buffer);
      // What is written in part keeps its other elements, as if they were read and written back.
      const bool reads = !overwrites && (writes || is_among(param.buffer, own.reads));
      effects.push_back({reads, writes, overwrites});
    }
    callee.effects = std::move(effects);
  });
  return callee.effects;
}

}  // namespace loopwright
