#pragma once

#include <span>
#include <vector>

#include "arith/access/dependence.h"
#include "arith/analyzer.h"
#include "ir/analysis/view.h"
#include "ir/traverse.h"
#include "transforms/loops/bodies.h"
#include "transforms/pass.h"

// Questions that every GPU pass asks of a loop nest, and the place where host code starts one.

namespace loopwright::gpu {

inline constexpr int kWarpSize = GpuMachine::kWarpSize;
inline constexpr int kMaxThreads = GpuMachine::kMaxThreads;

/// `function` with no copy, init or block iterator. The pipeline has seen to that already; this
/// lets a pass run by itself.
Function without_blocks(const Function& function, PassContext& context);

/// A key for tables of statements. See distinct_nodes().
inline const void* identity(const Stmt& stmt) { return &stmt.summary(); }
/// The same program, in which no node occurs twice.
Body distinct_nodes(const Body& body);
/// `body` as one statement, for functions that take no Body.
Stmt grouped(Body body);

constexpr bool is_grid_axis(Thread t) { return is_block_axis(t) || is_thread_axis(t); }
/// Whether `stmt` is or holds a loop whose axis is `wanted`.
bool binds(const Stmt& stmt, bool (*wanted)(Thread));
bool is_leaf(const Stmt& stmt);
/// Whether the statement's own expressions, and not those of its bodies, are all pure.
bool has_pure_header(const Stmt& stmt);
/// How many threads run `stmt` together, as IntrinsicInfo::threads: 1 unless it is such a call.
int threads_together(const Stmt& stmt);

/// If `stmt` is a loop whose range reads memory, adds Lets for the range to `before`, and uses
/// those.
void save_loaded_range(Stmt& stmt, Body& before);

bool allocates(const Stmt& stmt, const Buffer& buffer);
Buffer with_scope(const Buffer& buffer, Scope scope);
/// Whether the threads along `axis` see one copy of the buffer, and not one each.
bool is_shared_along(const Buffer& owner, Thread axis);

/// Visits each statement at any depth, parents first, under the facts that hold before it. The
/// statement is the first of `rest`, which runs to the end of its body.
void visit_with_facts(Analyzer& analyzer, const Body& body,
                      Callback<void(std::span<const Stmt> rest)> visit);

/// The extent of `axis` in `axes`, which is 1 if it is left out.
Expr extent_of(std::span<const LaunchAxis> axes, Thread axis);
/// The number of threads or blocks along the `wanted` axes, and this one's position among them.
Expr count_along(std::span<const LaunchAxis> axes, bool (*wanted)(Thread));
Expr position_along(std::span<const LaunchAxis> axes, bool (*wanted)(Thread));

/// A place in host code.
struct Site {
  Site(const Function& lowered, PassContext& pass_context)
      : function(lowered), context(pass_context), analyzer(lowered) {}

  /// Moves past a statement of host code.
  void pass(const Stmt& stmt);
  /// The views that `region`, which starts here, may use.
  Views views(const Body& region) const;
  /// Whether the expression uses only the function's sizes and scalars, as a shape must.
  bool is_shape(const Expr& expr) const;
  /// `stmt` with each body replaced by `replace(body)`, which runs with this site inside it.
  Stmt descend(const Stmt& stmt, Callback<Body(const Body&)> replace);

  const Function& function;
  PassContext& context;
  Analyzer analyzer;
  Body host_views;
};

}  // namespace loopwright::gpu
