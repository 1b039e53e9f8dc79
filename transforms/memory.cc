#include "transforms/memory.h"

#include <algorithm>

#include "arith/analyzer.h"
#include "ir/module.h"
#include "ir/operators.h"
#include "ir/traverse.h"
#include "transforms/detail/passes.h"
#include "transforms/memory/layout.h"
#include "transforms/ownership.h"

namespace loopwright {
namespace {

/// Stands for every size, to choose the step that a chart marks.
constexpr int64_t kLargeSize = 1 << 10;

std::vector<Buffer> temporaries_of(const Function& function) {
  std::vector<Buffer> buffers;
  walk(function.root, [&](const Stmt& stmt) {
    if (const Alloc* alloc = stmt.as<Alloc>()) buffers.push_back(alloc->buffer);
  });
  return buffers;
}

ScopeMemory measure_scope(const Scope& scope, const MemoryReport& report,
                          const Function& function) {
  std::vector<std::vector<Expr>> changes(report.steps.size() + 2);
  Analyzer analyzer(function);
  ScopeMemory memory{scope, 0, 0};
  for (const BufferMemory& buffer : report.buffers) {
    if (buffer.declared.scope() != scope) continue;
    memory.total_bytes = analyzer.simplify(memory.total_bytes + buffer.bytes);
    changes[buffer.first_step].push_back(buffer.bytes);
    changes[buffer.last_step + 1].push_back(-buffer.bytes);
  }
  Substitution large;
  for (const Var& size : function.sizes) large.emplace_back(size, kLargeSize);

  std::vector<Expr> peaks;  // The sums that no other is proved to reach.
  Expr alive = 0;
  int64_t most = -1;
  for (size_t step = 0; step < changes.size(); ++step) {
    if (changes[step].empty()) continue;
    for (const Expr& change : changes[step]) alive = analyzer.simplify(alive + change);
    if (const int64_t sample = substitute(alive, large).as_int().value_or(0); sample > most) {
      most = sample;
      memory.peak_step = static_cast<int>(step);
    }
    if (std::any_of(peaks.begin(), peaks.end(),
                    [&](const Expr& peak) { return analyzer.proves(alive <= peak); })) {
      continue;
    }
    std::erase_if(peaks, [&](const Expr& peak) { return analyzer.proves(peak <= alive); });
    peaks.push_back(alive);
  }
  memory.peak_bytes = peaks[0];
  for (size_t at = 1; at < peaks.size(); ++at)
    memory.peak_bytes = max(memory.peak_bytes, peaks[at]);
  return memory;
}

}  // namespace

Expr MemoryReport::peak_bytes() const {
  for (const ScopeMemory& memory : scopes) {
    if (memory.scope == Scope()) return memory.peak_bytes;
  }
  return 0;
}

MemoryReport memory_report(const Function& function, const Target& target) {
  if (function.root.contains(StmtKind::call)) return memory_report(inline_calls(function), target);
  std::unordered_map<Buffer, Buffer> declared_as;
  Pipeline pipeline = Pipeline::lowering(target);
  pipeline.stop_after("place_allocations")
      .append({"compact_buffers", [&](const Function& placed, PassContext& context) {
                 return compact(placed, context, declared_as);
               }});
  PassContext context(target);
  const Function planned = pipeline.run(function, context);

  std::unordered_map<Buffer, Buffer> planned_as;
  for (const Buffer& buffer : temporaries_of(planned)) {
    const auto declared = declared_as.find(buffer);
    planned_as[declared == declared_as.end() ? buffer : declared->second] = buffer;
  }
  const Ownership ownership(planned);
  Analyzer analyzer(function);
  MemoryReport report{.remarks = std::move(context.remarks)};
  for (int step = 0; step < ownership.step_count(); ++step) {
    report.steps.push_back(ownership.block_at(step).name);
  }
  std::vector<Scope> scopes;
  for (const Buffer& declared : temporaries_of(function)) {
    const auto found = planned_as.find(declared);
    if (found == planned_as.end()) continue;
    const Lifetime life = ownership.lifetime(found->second).value_or(Lifetime());
    report.buffers.push_back({declared, found->second.shape(),
                              analyzer.simplify(storage_bytes(found->second)), life.first_step,
                              life.last_step});
    if (std::find(scopes.begin(), scopes.end(), declared.scope()) == scopes.end()) {
      scopes.push_back(declared.scope());
    }
  }
  for (const Scope& scope : scopes) report.scopes.push_back(measure_scope(scope, report, function));

  if (std::any_of(scopes.begin(), scopes.end(),
                  [&](const Scope& scope) { return target.capacity(scope.name()); })) {
    Pipeline::lowering(target).stop_after("plan_on_chip").run(function, target);
  }
  return report;
}

}  // namespace loopwright
