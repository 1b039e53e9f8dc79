// Each nest that is left in host code becomes the first of these that suits it:
// - a thread for each iteration of its independent loops;
// - a block for each, whose threads share the loops further in;
// - a loop or a branch of the host, around the kernels of its body;
// - a kernel of one thread.

#include <algorithm>
#include <unordered_set>

#include "ir/operators.h"
#include "transforms/gpu/independence.h"
#include "transforms/gpu/kernel.h"
#include "transforms/gpu/passes.h"
#include "transforms/gpu/temporaries.h"
#include "transforms/memory/layout.h"

namespace loopwright::gpu {
namespace {

constexpr int64_t kBlockSize = 256;
/// The threads that share the inner loops of one iteration, if these are long or of unknown length.
constexpr int64_t kTeamSize = 128;
/// A count that depends on sizes is taken to be this.
constexpr int64_t kMany = int64_t{1} << 30;
/// Fewer threads than this leave most of a GPU idle.
constexpr int64_t kFewThreads = 1024;
/// Each block of a kernel that spills takes global memory, so there are no more than this.
constexpr int64_t kMaxSpillingBlocks = 128;

int64_t iterations(const For& loop) {
  return std::min(loop.range.extent.as_int().value_or(kMany), kMany);
}

/// The loops of a chain that become threads or blocks, and what each of these runs.
struct Grid {
  std::vector<For> loops;  ///< Neighbours differ in the last.
  Body body;
  int64_t scatter = 0;  ///< Of the last loop.

  int64_t size() const {
    int64_t size = 1;
    for (const For& loop : loops) size = std::min(size * iterations(loop), kMany);
    return size;
  }
};

Grid find_grid(Site& site, const Stmt& stmt) {
  if (stmt.kind() != StmtKind::loop || !has_pure_header(stmt)) return {{}, {stmt}};
  const LoopChain chain(site, stmt);
  Grid grid{{}, chain.loop(chain.size() - 1).body};
  std::optional<size_t> fastest;
  for (size_t at = chain.size(); at-- > 0;) {
    For loop = chain.loop(at);
    if (iterations(loop) < 2 || !chain.is_independent(at)) {
      loop.body = std::move(grid.body);
      grid.body = {chain.stmt(at).with(std::move(loop))};
      continue;
    }
    const int64_t scatter = chain.scatter(at);
    if (!fastest || scatter < grid.scatter) {
      fastest = grid.loops.size();
      grid.scatter = scatter;
    }
    grid.loops.push_back(std::move(loop));
  }
  if (fastest) {
    const auto loop = grid.loops.begin() + static_cast<ptrdiff_t>(*fastest);
    std::rotate(grid.loops.begin(), loop, loop + 1);
  }
  std::reverse(grid.loops.begin(), grid.loops.end());
  return grid;
}

/// Shares the work of one block among its threads, by splitting one loop of each nest in it.
class Team {
 public:
  Team(Site& site, const Body& body) : site_(site) { choose(body); }

  /// The iterations of the longest loop that is shared; 0 if there is none.
  int64_t width() const { return width_; }
  int64_t scatter() const { return scatter_; }

  Body bind(const Body& body) const {
    const int64_t size = width_ > 4 * kWarpSize ? kTeamSize : kWarpSize;
    return rewrite(body, [&](const Stmt& stmt) {
      const For* loop = stmt.as<For>();
      if (loop == nullptr || !chosen_.contains(loop->var)) return Body{stmt};
      const Var turn(loop->var.name() + "_turn");
      const Var thread("thread");
      const Expr turns = ceildiv(loop->range.extent, size);
      const Expr position = turns.is_constant(1) ? Expr(thread) : turn * size + thread;
      const Body inner = guarded(position < loop->range.extent,
                                 substitute(loop->body, {{loop->var, loop->range.min + position}}));
      const Stmt threads =
          stmt.with(For{thread, {0, size}, inner, LoopKind::thread_bound, Thread::thread_x});
      return Body{turns.is_constant(1) ? threads : stmt.with(For{turn, {0, turns}, {threads}})};
    });
  }

 private:
  void choose(const Body& body) {
    for (const Stmt& stmt : body) {
      const bool is_plain_loop = stmt.kind() == StmtKind::loop && has_pure_header(stmt);
      if (stmt.contains(StmtKind::loop) && !(is_plain_loop && choose_in(LoopChain(site_, stmt)))) {
        site_.descend(stmt, [&](const Body& inner) {
          choose(inner);
          return inner;
        });
      }
      site_.pass(stmt);
    }
  }

  bool choose_in(const LoopChain& chain) {
    std::optional<size_t> best;
    const auto cost = [&](size_t at) {
      return std::pair(-std::min<int64_t>(iterations(chain.loop(at)), kWarpSize),
                       chain.scatter(at));
    };
    for (size_t at = chain.size(); at-- > 0;) {
      if (iterations(chain.loop(at)) < 2 || (best && cost(at) >= cost(*best))) continue;
      const bool is_long = iterations(chain.loop(at)) >= kWarpSize;
      if (chain.is_independent(at) || (is_long && chain.is_reduction(at))) best = at;
    }
    if (!best) return false;
    chosen_.insert(chain.loop(*best).var);
    width_ = std::max(width_, iterations(chain.loop(*best)));
    scatter_ += chain.scatter(*best);
    return true;
  }

  Site& site_;
  std::unordered_set<Var> chosen_;
  int64_t width_ = 0;
  int64_t scatter_ = 0;
};

bool spills(const Kernel& kernel) {
  const std::vector<Buffer> buffers = allocated_in(grouped(kernel.body));
  return !kernel.oversized.empty() ||
         std::any_of(buffers.begin(), buffers.end(), [](const Buffer& buffer) {
           return buffer.scope().kind() == Scope::Kind::local && !fits_on_stack(buffer);
         });
}

Expr count_of(Site& site, const Grid& grid) {
  Expr count = 1;
  for (const For& loop : grid.loops)
    count = count * site.analyzer.simplify(max(loop.range.extent, 0));
  return count;
}

/// `body` for the iteration of the grid's loops that has number `position`.
Body at_position(const Grid& grid, const Expr& position, const Body& body) {
  std::vector<Expr> extents;
  for (const For& loop : grid.loops) extents.push_back(loop.range.extent);
  const std::vector<Expr> offsets = unflatten(position, extents);
  Body result;
  for (size_t at = 0; at < offsets.size(); ++at) {
    result.push_back(Let{grid.loops[at].var, grid.loops[at].range.min + offsets[at]});
  }
  append(result, body);
  return result;
}

/// Gives `kernel`, which runs one iteration, its blocks. Each has `per_block` iterations, of which
/// `within_block` is this thread's.
void add_blocks(Site& site, Kernel& kernel, const Grid& grid, int64_t per_block,
                const Expr& within_block) {
  if (grid.loops.empty()) return;
  const Expr count = count_of(site, grid);
  Expr blocks = ceildiv(count, per_block);
  const Var block("block");
  const Var turn("turn");
  const bool capped = spills(kernel);
  const Expr first = blocks.is_constant(1) ? Expr(0) : Expr(block);
  const Expr position =
      (capped ? turn * kMaxSpillingBlocks + first : first) * per_block + within_block;
  kernel.body = at_position(grid, position, kernel.body);
  if (!(count % per_block).is_constant(0)) kernel.body = guarded(position < count, kernel.body);
  if (capped) {
    kernel.body = {For{turn, {0, ceildiv(blocks - block, kMaxSpillingBlocks)}, kernel.body}};
    blocks = min(blocks, kMaxSpillingBlocks);
  }
  kernel.axes.insert(kernel.axes.begin(), {Thread::block_x, block, blocks});
}

Body launch_threads(Site& site, const Grid& grid, const Location& location) {
  Housed housed = house_temporaries(site, grid.body, true);
  Kernel kernel{.body = housed.region, .oversized = housed.oversized};
  if (!grid.loops.empty()) {
    // No thread uses another's, so a shared temporary would only make them race.
    for (const Buffer& buffer : allocated_in(grouped(housed.region))) {
      if (buffer.scope().kind() != Scope::Kind::local)
        kernel.body = rescope(kernel.body, buffer, "local");
    }
    kernel.oversized.clear();
    const int64_t threads =
        std::clamp<int64_t>(grid.size(), 1, spills(kernel) ? kWarpSize : kBlockSize);
    kernel.axes = {{Thread::thread_x, Var("thread"), threads}};
    add_blocks(site, kernel, grid, threads, Expr(kernel.axes[0].var));
  }
  return launch_kernel(site, std::move(kernel), location);
}

/// The kernel of one iteration, if a team of threads suits it better than one thread does.
std::optional<Kernel> team_kernel(Site& site, const Grid& grid) {
  const Analyzer::Frame frame(site.analyzer);
  for (const For& loop : grid.loops) site.analyzer.bind(loop.var, loop.range);
  const size_t outer_views = site.host_views.size();
  const Team team(site, grid.body);
  site.host_views.resize(outer_views);
  const int64_t width = team.width();
  const std::vector<Buffer> buffers = allocated_in(grouped(grid.body));
  const bool has_shared = std::any_of(buffers.begin(), buffers.end(), [](const Buffer& buffer) {
    return buffer.scope().kind() == Scope::Kind::shared;
  });
  const bool is_better =
      width >= kWarpSize && (team.scatter() < grid.scatter || grid.size() < kFewThreads);
  if (width == 0 || !(is_better || has_shared || grid.loops.empty())) return std::nullopt;
  try {
    return spread_over_threads(site, team.bind(grid.body), true);
  } catch (const Error& error) {
    // Splitting a loop may take its accesses past what can be proved. One thread needs no proof.
    if (error.code() != ErrorCode::refused) throw;
    return std::nullopt;
  }
}

/// Whether a nest inside `stmt` has enough independent iterations to be worth its own launches.
bool has_wide_nest(Site& site, const Stmt& stmt) {
  bool found = false;
  site.descend(stmt, [&](const Body& body) {
    for (const Stmt& inner : body) {
      if (!found && inner.contains(StmtKind::loop)) {
        Stmt nest = inner;
        Body ranges;
        save_loaded_range(nest, ranges);
        const Grid grid = find_grid(site, nest);
        found = grid.size() > kFewThreads || has_wide_nest(site, inner);
      }
      site.pass(inner);
    }
    return body;
  });
  return found;
}

Body map_body(Site& site, const Body& body);

Body map_statement(Site& site, Stmt stmt) {
  if (stmt.kind() == StmtKind::launch || stmt.kind() == StmtKind::free || is_declaration(stmt)) {
    return {stmt};
  }
  const auto on_host = [&] {
    return site.descend(stmt, [&](const Body& inner) { return map_body(site, inner); });
  };
  if (stmt.contains(StmtKind::launch)) return {on_host()};
  Body result;
  const Stmt original = stmt;
  save_loaded_range(stmt, result);
  const Grid grid = find_grid(site, stmt);
  if (grid.loops.empty() && has_wide_nest(site, stmt)) {
    result.push_back(on_host());
  } else if (std::optional<Kernel> kernel = team_kernel(site, grid)) {
    add_blocks(site, *kernel, grid, 1, 0);
    append(result, launch_kernel(site, *std::move(kernel), stmt.location()));
  } else if (grid.loops.empty()) {
    return launch_threads(site, {{}, {original}}, stmt.location());
  } else {
    append(result, launch_threads(site, grid, stmt.location()));
  }
  return result;
}

/// Neighbouring statements that hold no loop are put in a Block, and so in one kernel.
Body group_straight_code(const Body& body) {
  const auto is_straight = [](const Stmt& stmt) {
    return (is_leaf(stmt) || stmt.kind() == StmtKind::branch) && !stmt.contains(StmtKind::loop) &&
           !stmt.contains(StmtKind::launch);
  };
  Body result;
  for (auto first = body.begin(); first != body.end();) {
    const auto last = std::max(std::find_if_not(first, body.end(), is_straight), first + 1);
    result.push_back(
        last - first == 1 ? *first : first->with(Block{.name = "serial", .body = {first, last}}));
    first = last;
  }
  return result;
}

Body map_body(Site& site, const Body& body) {
  return flat_map(group_straight_code(demote_host_temporaries(site, body)), [&](const Stmt& stmt) {
    Body mapped = map_statement(site, stmt);
    site.pass(stmt);
    return mapped;
  });
}

}  // namespace

Function map_threads(const Function& function, PassContext& context) {
  const Function plain = demote_results(without_blocks(function, context), context);
  Site site(plain, context);
  return plain.with_body(map_body(site, plain.body()));
}

}  // namespace loopwright::gpu
