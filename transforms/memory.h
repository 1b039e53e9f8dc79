#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pass.h"

namespace loopwright {

/// One temporary after placement and compaction, under its own name and at its own rank.
struct BufferMemory {
  Buffer declared;
  std::vector<Expr> shape;
  Expr bytes;  ///< Of one instance, with padding. A parallel loop has one for each worker.
  /// Positions in MemoryReport::steps.
  int first_step = 0;
  int last_step = 0;
  /// Where it starts in the arena of its scope. It is missing while sizes are symbolic.
  std::optional<int64_t> offset = {};
};

struct ScopeMemory {
  Scope scope;
  Expr total_bytes;
  Expr peak_bytes;    ///< The most that is alive at once.
  int peak_step = 0;  ///< Where that is; for symbolic sizes, where it is when they are all large.
  /// What one call copies to this scope from others, and from it to others.
  Expr bytes_in = 0;
  Expr bytes_out = 0;
  std::optional<int64_t> arena_bytes = {};  ///< Where its last buffer ends, after any gaps.
};

/// How much memory a function's temporaries take, and when.
struct MemoryReport {
  std::vector<BufferMemory> buffers;  ///< In order of declaration. Unused ones are left out.
  std::vector<ScopeMemory> scopes;
  std::vector<std::string> steps;  ///< The name of the block at each step of the program.
  std::vector<Remark> remarks;

  /// The peak of the global scope.
  Expr peak_bytes() const;
};

/// Throws Error(limit) if an on-chip scope exceeds the target's capacity.
MemoryReport memory_report(const Function& function, const Target& target = Target::cpu());
/// After the passes of `pipeline` in place of the target's, as far as those decide on memory.
MemoryReport memory_report(const Function& function, const Target& target,
                           const Pipeline& pipeline);

/// A table with a chart of the lifetimes, then the totals and the remarks.
std::string to_text(const MemoryReport& report);
/// docs/guides/memory.md has the fields.
std::string to_json(const MemoryReport& report);

}  // namespace loopwright
