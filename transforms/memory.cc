#include "transforms/memory.h"

#include <algorithm>
#include <map>

#include "arith/analyzer.h"
#include "ir/module.h"
#include "ir/operators.h"
#include "ir/traverse.h"
#include "transforms/memory/arena.h"
#include "transforms/memory/layout.h"
#include "transforms/memory/staged.h"
#include "transforms/memory/traffic.h"
#include "transforms/ownership.h"

namespace loopwright {
namespace {

/// Stands for every size, to choose the step that a chart marks.
constexpr int64_t kLargeSize = 1 << 10;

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

/// Gives the buffers of a scope that lowering packs into no arena their places in one.
void pack_scope(ScopeMemory& memory, MemoryReport& report) {
  std::vector<BufferMemory*> members;
  std::vector<ArenaRequest> requests;
  for (BufferMemory& buffer : report.buffers) {
    if (buffer.declared.scope() != memory.scope) continue;
    const std::optional<int64_t> bytes = buffer.bytes.as_int();
    if (!bytes || buffer.offset) return;
    members.push_back(&buffer);
    requests.push_back({*bytes,
                        arena_alignment(*bytes, buffer.declared.info().alignment),
                        {buffer.first_step, buffer.last_step}});
  }
  const ArenaPlan plan = pack_arena(requests);
  for (size_t at = 0; at < members.size(); ++at) members[at]->offset = plan.offsets[at];
  memory.arena_bytes = plan.bytes;
}

void count_copies(ScopeMemory& memory, std::span<const ScopeCopy> copies, Analyzer& analyzer) {
  for (const ScopeCopy& copy : copies) {
    if (copy.to.scope() == memory.scope)
      memory.bytes_in = analyzer.simplify(memory.bytes_in + copy.bytes);
    if (copy.from.scope() == memory.scope)
      memory.bytes_out = analyzer.simplify(memory.bytes_out + copy.bytes);
  }
}

/// The position in `declared` of what a pass has made `buffer` of; their number if it is new.
size_t origin_of(Buffer buffer, const StagedMemory& staged, const std::vector<Buffer>& declared) {
  if (staged.declared_as.contains(buffer)) buffer = staged.declared_as.at(buffer);
  auto found = std::ranges::find(declared, buffer);
  if (found != declared.end()) return found - declared.begin();
  found = std::ranges::find_if(declared, [&](const Buffer& other) {
    return other.name() == buffer.name() && other.scope() == buffer.scope() &&
           other.dtype() == buffer.dtype();
  });
  return found - declared.begin();
}

/// Takes the slot of `buffer` from those that are left. A GPU's passes may have given it more
/// dimensions.
void take_slot(const Buffer& buffer, std::vector<StagedMemory::Slot>& slots, BufferMemory& memory) {
  auto slot = std::ranges::find(slots, buffer, &StagedMemory::Slot::buffer);
  if (slot == slots.end()) {
    slot = std::ranges::find_if(slots, [&](const StagedMemory::Slot& other) {
      return other.buffer.name() == buffer.name() && other.buffer.scope().plain() == buffer.scope();
    });
  }
  if (slot == slots.end()) return;
  memory.offset = slot->offset;
  memory.shape = slot->buffer.shape();
  memory.bytes = storage_bytes(slot->buffer);
  slots.erase(slot);
}

std::vector<std::string> step_names(const StagedMemory& staged) {
  const Views views(staged.planned.root);
  const Timeline timeline({staged.planned.root}, views);
  std::vector<std::string> names;
  for (const Timeline::Step& step : timeline.steps()) {
    const Store* store = staged.has_blocks ? nullptr : step.stmt.as<Store>();
    names.push_back(store != nullptr ? store->buffer.name() : step.block.as<Block>()->name);
  }
  return names;
}

}  // namespace

Expr MemoryReport::peak_bytes() const {
  for (const ScopeMemory& memory : scopes) {
    if (memory.scope == Scope()) return memory.peak_bytes;
  }
  return 0;
}

MemoryReport memory_report(const Function& function, const Target& target) {
  return memory_report(function, target, Pipeline::lowering(target));
}

MemoryReport memory_report(const Function& function, const Target& target,
                           const Pipeline& pipeline) {
  if (function.root.contains(StmtKind::call))
    return memory_report(inline_calls(function), target, pipeline);
  PassContext context(target);
  StagedMemory staged = stage_memory(function, pipeline, context);
  const Ownership ownership(staged.planned);
  Analyzer analyzer(function);
  MemoryReport report{.steps = step_names(staged), .remarks = std::move(context.remarks)};

  const std::vector<Buffer> declared = temporaries_of(function);
  std::multimap<size_t, BufferMemory> in_order;
  for (const Buffer& buffer : temporaries_of(staged.planned)) {
    const std::optional<Lifetime> life = ownership.lifetime(buffer);
    if (!life && !ownership.is_returned(buffer)) continue;
    const size_t origin = origin_of(buffer, staged, declared);
    BufferMemory memory = {origin < declared.size() ? declared[origin] : buffer, buffer.shape(),
                           storage_bytes(buffer), life ? life->first_step : 0,
                           life ? life->last_step : 0};
    take_slot(buffer, staged.slots, memory);
    memory.bytes = analyzer.simplify(memory.bytes);
    in_order.emplace(origin, std::move(memory));
  }
  std::vector<Scope> scopes;
  for (auto& [origin, memory] : in_order) {
    if (std::ranges::count(scopes, memory.declared.scope()) == 0)
      scopes.push_back(memory.declared.scope());
    report.buffers.push_back(std::move(memory));
  }

  const bool has_other_scopes = scopes.size() > 1 || (scopes.size() == 1 && scopes[0] != Scope());
  const std::vector<ScopeCopy> copies =
      has_other_scopes ? scope_copies(staged.copying) : std::vector<ScopeCopy>();
  for (const Scope& scope : scopes) {
    ScopeMemory& memory = report.scopes.emplace_back(measure_scope(scope, report, function));
    count_copies(memory, copies, analyzer);
    if (const auto arena = staged.arena_bytes.find(scope.name());
        arena != staged.arena_bytes.end()) {
      memory.arena_bytes = arena->second;
    } else {
      pack_scope(memory, report);
    }
  }
  return report;
}

}  // namespace loopwright
