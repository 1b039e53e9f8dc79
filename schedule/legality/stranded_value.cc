// Lowering has the last word on which threads can reach a value. This asks the same of a schedule,
// and answers only where it has a witness, so it refuses nothing that could be lowered. In
// particular it leaves alone what lowering moves to another scope: a temporary that unbound nests
// use, one that is returned, and a local one that threads reduce into.

#include "schedule/legality/stranded_value.h"

#include <absl/algorithm/container.h>

#include <unordered_map>

#include "arith/access/coverage.h"
#include "arith/access/dependence.h"
#include "arith/access/facts.h"
#include "ir/operators.h"
#include "schedule/legality/lookup.h"
#include "schedule/script/call.h"

namespace loopwright {
namespace {

bool is_in_grid(Thread thread) { return is_block_axis(thread) || is_thread_axis(thread); }

/// The position of the innermost loop around `access` whose axis is `wanted`.
std::optional<size_t> innermost_on(const Access& access, Callback<bool(Thread)> wanted) {
  for (size_t at = access.loops.size(); at-- > 0;) {
    if (wanted(access.loops[at].thread)) return at;
  }
  return std::nullopt;
}

bool reduces_across_threads(const Access& access) {
  return access.reduction && absl::c_any_of(access.loops, [&](const AccessLoop& loop) {
           const auto moves = [&](const Expr& index) { return uses(index, loop.var); };
           return is_thread_axis(loop.thread) && absl::c_none_of(access.indices, moves);
         });
}

/// How the nests that use a buffer are bound.
struct NestBinding {
  bool whole = true;  ///< All their work is inside bound loops.
  bool has_blocks = false;
};

NestBinding binding_of_users(const Stmt& root, const Buffer& buffer) {
  NestBinding binding;
  walk_pruned(root, [&](const Stmt& stmt) {
    if (!uses(stmt, buffer)) return false;
    if (stmt.kind() == StmtKind::block || stmt.kind() == StmtKind::branch) return true;
    walk_pruned(stmt, [&](const Stmt& part) {
      if (const For* loop = part.as<For>()) return !is_in_grid(loop->thread);
      const bool holds_others = part.kind() == StmtKind::block || part.kind() == StmtKind::branch;
      binding.whole = binding.whole && (holds_others || part.kind() == StmtKind::let ||
                                        declared_buffer(part).defined());
      return true;
    });
    walk(stmt, [&](const Stmt& part) {
      const For* loop = part.as<For>();
      binding.has_blocks = binding.has_blocks || (loop != nullptr && is_block_axis(loop->thread));
    });
    return false;
  });
  return binding;
}

class StrandedValueFinder {
 public:
  StrandedValueFinder(const Function& function, const Views& views, const Buffer& buffer,
                      bool finished)
      : function_(function),
        views_(views),
        buffer_(buffer),
        is_local_(buffer.scope().kind() == Scope::Kind::local),
        finished_(finished),
        analyzer_(function) {}

  std::optional<Error> run() {
    const std::vector<Access> accesses = collect_accesses(function_.body(), views_, buffer_);
    if (is_local_ && absl::c_any_of(accesses, reduces_across_threads)) return std::nullopt;
    for (const Access& write : accesses) {
      if (!write.write || write.opaque || !innermost_on(write, is_in_grid)) continue;
      for (const Access& read : accesses) {
        if (read.write || read.opaque || read.order < write.order) continue;
        if (std::optional<Error> error = check(write, read)) return error;
      }
    }
    return std::nullopt;
  }

 private:
  std::optional<Error> check(const Access& write, const Access& read) {
    const size_t common = common_loops(write, read);
    const bool share_kernel =
        absl::c_any_of(std::span(write.loops).first(common),
                       [](const AccessLoop& loop) { return is_in_grid(loop.thread); });
    if (!share_kernel) {
      if (!users_) users_ = binding_of_users(function_.root, buffer_);
      if (!users_->whole) return std::nullopt;
      if (users_->has_blocks) return across_kernels(write, read);
    }
    for (size_t at = 0; at < write.loops.size(); ++at) {
      const Thread axis = write.loops[at].thread;
      // The iterations of a loop over blocks that holds both are proved independent elsewhere.
      const bool has_copies = is_block_axis(axis) ? at >= common : is_local_ && is_in_grid(axis);
      if (!has_copies || at != innermost_on(write, [&](Thread t) { return t == axis; }) ||
          !uses(write, write.loops[at].var)) {
        continue;
      }
      if (std::optional<Error> error = along(write, at, read)) return error;
    }
    return std::nullopt;
  }

  std::optional<Error> across_kernels(const Access& write, const Access& read) {
    const std::optional<Conflict> conflict =
        find_conflict(analyzer_, write, read, [&](const Access& a, const Access& b) {
          return same_iteration(a, b, common_loops(write, read));
        });
    if (!conflict || !conflict->proved) return std::nullopt;
    return refusal(
               "would leave {} in \"{}\" for a later kernel to read, and on-chip memory does "
               "not outlive a launch",
               buffer_.name(), buffer_.scope().name())
        .with_witness(conflict->description)
        .with_help(fmt::format(
            "compute {} at a loop of the kernel that reads it, or keep it global", buffer_.name()));
  }

  /// `writer` is the position of the loop that spreads `write` along its axis.
  std::optional<Error> along(const Access& write, size_t writer, const Access& read) {
    const Thread axis = write.loops[writer].thread;
    const std::optional<size_t> reader = innermost_on(read, [&](Thread t) { return t == axis; });
    if (!reader && !finished_) return std::nullopt;
    if (reader && (fills_itself(read.loops[*innermost_on(read, is_in_grid)].var) ||
                   fills_itself(read.loops[*reader].var))) {
      return std::nullopt;
    }
    // What does the same in every iteration may be left to the first thread.
    const bool is_spread =
        reader && (uses(read, read.loops[*reader].var) ||
                   uses(read.block.defined() ? read.block : read.stmt, read.loops[*reader].var));
    const size_t common = common_loops(write, read);
    const auto apart = [&](const Access& a, const Access& b) {
      const auto place = [](const AccessLoop& loop) { return loop.var - loop.range.min; };
      Expr related = place(a.loops[writer]) != (is_spread ? place(b.loops[*reader]) : Expr(0));
      for (size_t at = 0; at < common; ++at) {
        if (a.loops[at].thread != axis) related = related && a.loops[at].var == b.loops[at].var;
      }
      return related;
    };
    const std::optional<Conflict> conflict = find_conflict(analyzer_, write, read, apart);
    if (!conflict || !conflict->proved) return std::nullopt;
    const bool by_block = is_block_axis(axis);
    return refusal("would have {}, which is \"{}\", read by another {} along {} than wrote it",
                   buffer_.name(), buffer_.scope().name(), by_block ? "thread block" : "thread",
                   to_string(axis))
        .with_witness(conflict->description)
        .with_help(by_block ? "compute it inside the loop over blocks, or keep it global"
                            : "give it the scope \"shared\", or compute it inside the thread loop");
  }

  /// Whether each iteration of the loop writes all that it reads of the buffer.
  bool fills_itself(const Var& loop) {
    const auto [known, is_new] = fills_itself_.try_emplace(loop, false);
    if (!is_new) return known->second;
    const Path path = path_to(function_.root, loop);
    const Body& body = loop_at(path).body;
    const Analyzer::Frame frame(analyzer_);
    enter_path(analyzer_, path);
    enter_body(analyzer_, path.back(), body);
    return known->second = self_contained(analyzer_, collect_accesses(body, views_, buffer_));
  }

  const Function& function_;
  const Views& views_;
  const Buffer& buffer_;
  bool is_local_;
  bool finished_;
  Analyzer analyzer_;
  std::optional<NestBinding> users_;
  std::unordered_map<Var, bool> fills_itself_;
};

}  // namespace

std::optional<Error> find_stranded_value(const Function& function, const Views& views,
                                         const Buffer& buffer, bool finished) {
  const Scope::Kind kind = buffer.scope().kind();
  if ((kind != Scope::Kind::local && kind != Scope::Kind::shared) ||
      escapes(function, views, buffer)) {
    return std::nullopt;
  }
  return StrandedValueFinder(function, views, buffer, finished).run();
}

}  // namespace loopwright
