#include "ir/stmt.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "ir/analysis/view.h"
#include "ir/calls/callee.h"
#include "ir/nodes/fields.h"
#include "ir/nodes/loop_marks.h"
#include "ir/nodes/node_pool.h"
#include "ir/nodes/sketch.h"
#include "ir/nodes/typing.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

using detail::Summary;

constexpr std::array<std::string_view, 10> kThreadNames = {"",
                                                           "blockIdx.x",
                                                           "blockIdx.y",
                                                           "blockIdx.z",
                                                           "threadIdx.x",
                                                           "threadIdx.y",
                                                           "threadIdx.z",
                                                           "vthread.x",
                                                           "vthread.y",
                                                           "vthread.z"};

[[noreturn]] void reject_stmt(std::string_view message) {
  throw Error(ErrorCode::invalid_program, std::string(message));
}

void require(bool holds, std::string_view message) {
  if (!holds) reject_stmt(message);
}

void check_range(const Range& range) {
  expect_type(range.min, DType::index, "the start of a range");
  expect_type(range.extent, DType::index, "an extent");
}

void check_box(const Buffer& buffer, const std::vector<Range>& ranges) {
  if (ranges.size() != buffer.rank()) {
    throw Error(ErrorCode::invalid_program,
                fmt::format("{} has rank {}, but its region has rank {}", buffer.name(),
                            buffer.rank(), ranges.size()));
  }
  for (const Range& range : ranges) check_range(range);
}

void check(const For& loop) {
  expect_type(loop.var, DType::index, "a loop variable");
  check_range(loop.range);
  require((loop.kind == LoopKind::thread_bound) == (loop.thread != Thread::none),
          "a loop has a thread axis exactly when it is bound to one");
  require(loop.marks.pipeline_stages >= 1, "a loop has at least one stage");
  require(loop.marks.blocks.resident >= 0 && loop.marks.blocks.cluster >= 1,
          "a loop's counts of blocks are positive");
}

void check(const Block& block) {
  expect_type(block.predicate, boolean, "a block's predicate");
  for (const BlockIter& iter : block.iters) {
    expect_type(iter.var, DType::index, "a block iterator");
    expect_type(iter.binding, DType::index, "an iterator's binding");
    check_range(iter.domain);
  }
  for (const auto* regions : {&block.reads, &block.writes}) {
    if (!*regions) continue;
    for (const Region& region : **regions) check_box(region.buffer, region.ranges);
  }
}

void check(const If& branch) { expect_type(branch.condition, boolean, "a condition"); }

void check(const Store& store) {
  const int lanes = access_lanes(store.buffer, store.indices);
  expect_type(store.value, {store.buffer.dtype(), lanes}, "a stored value");
  require(store.mode == StoreMode::plain || lanes == 1,
          "an atomic or a unique store writes one element, and no vector");
  require(store.mode == StoreMode::unique || store.round.empty(), "only a unique store has rounds");
  require(store.mode == StoreMode::plain || std::ranges::none_of(store.indices, &Expr::has_effect),
          "an index of an atomic or a unique store cannot call a function; name its value first");
  require(std::ranges::all_of(store.round, &Expr::is_pure),
          "a round cannot read memory; name the value first");
  for (const Expr& index : store.round) expect_type(index, DType::index, "a round");
}

void check(const Let& let) {
  expect_type(let.value, let.var.type(), "the value of a let");
  // Analyses see a buffer's pointers only where they are taken.
  require(let.var.dtype() != DType::handle || (let.value.summary().flags & Summary::kPointer) == 0,
          "a pointer into a buffer cannot be bound to a variable; pass it to the call directly");
}

void check(const View& view) {
  if (view.offset.defined()) {
    expect_type(view.offset, DType::index, "a view's offset");
    require(view.window.empty(), "a view has a window or an offset, not both");
    return;
  }
  check_box(view.source, view.window);
  require(view.buffer.dtype() == view.source.dtype(), "a window must have its source's dtype");
  require(window_axes(view).size() == view.buffer.rank(),
          "a window must have its source's rank, less dimensions of extent 1");
}

void check(const Copy& copy) {
  require(copy.source.dtype() == copy.destination.dtype() &&
              copy.source.rank() == copy.destination.rank(),
          "a copy needs buffers of one dtype and rank");
}

void check(const Launch& launch) {
  for (const LaunchAxis& axis : launch.axes) {
    expect_type(axis.var, DType::index, "a thread index");
    expect_type(axis.extent, DType::index, "an extent");
    require(is_block_axis(axis.thread) || is_thread_axis(axis.thread),
            "a launch's axes are those of blockIdx and threadIdx");
  }
}

void check(const FunctionCall& call) { check_argument_types(call); }

template <class Fields>
void check(const Fields&) {}

/// A body with more loops, blocks and temporaries than this would fill its sketch anyway.
constexpr int kMaxSketched = 32;

/// Sums up the children, and checks that none is missing.
struct Summarizer {
  void expr(const Expr& child) {
    require(child.defined(), "a statement lacks an expression");
    summary.mentions |= child.summary().mentions;
    summary.flags |= child.summary().flags;
    sketch.add_buffers_of(child);
  }
  void body(const Body& children) {
    Summary all;
    for (const Stmt& child : children) {
      require(child.defined(), "a body holds an undefined statement");
      all.mentions |= child.summary().mentions;
      all.flags |= child.summary().flags;
      all.kinds |= child.summary().kinds;
      all.depth = std::max(all.depth, child.summary().depth);
    }
    summary.mentions |= all.mentions;
    summary.flags |= all.flags;
    summary.kinds |= all.kinds;
    summary.depth = std::max<uint16_t>(summary.depth, all.depth + 1);
    int count = 0;
    for (const Stmt& child : children) {
      const StmtKind kind = child.kind();
      count += kind == StmtKind::loop || kind == StmtKind::block || kind == StmtKind::alloc ? 1 : 0;
      if (count > kMaxSketched) return sketch.add_everything();
      sketch.add(sketch_of(child));
    }
  }
  void binds(const Var& var) { expr(var); }
  void declares(const Buffer& buffer) { uses(buffer); }
  void uses(const Buffer& buffer) {
    require(buffer.defined(), "a statement lacks a buffer");
    summary.mentions |= detail::mention_bit(&buffer.info());
    sketch.add(SearchKey::of(buffer));
  }

  Summary summary{.depth = 1};
  Sketch sketch;
};

template <class Fields>
Summarizer summarize(const Fields& fields) {
  Summarizer summarizer;
  each_field(fields, summarizer);
  Summary& summary = summarizer.summary;
  constexpr auto kOwn = decltype(Summary::kinds){detail::kind_bit(Fields::kKind)};
  summary.kinds |= kOwn;
  if constexpr (std::is_same_v<Fields, Block>) {
    summary.mentions |= detail::mention_bit(fields.id.identity());
    if (!fields.init.empty()) summary.flags |= Summary::kInit;
    summarizer.sketch.add(SearchKey::of(fields.id));
    summarizer.sketch.add(SearchKey::of_block_name(fields.name));
  }
  if constexpr (std::is_same_v<Fields, FunctionCall>) {
    require(fields.callee != nullptr, "a call lacks its function");
    // No index shows what it touches, as with a pointer.
    const uint16_t inner = fields.function().root.summary().flags;
    summary.flags |=
        Summary::kLoad | Summary::kPointer | (inner & (Summary::kExtern | Summary::kEffect));
  }
  if constexpr (std::is_same_v<Fields, For>) summarizer.sketch.add(SearchKey::of(fields.var));
  if (summary.depth > kMaxStmtDepth) {
    throw Error(ErrorCode::limit,
                fmt::format("statements are nested more than {} deep", kMaxStmtDepth));
  }
  return summarizer;
}

template <class Fields>
struct NodeOf : SketchedNode {
  NodeOf(Fields own, const Summarizer& sums, Location place)
      : SketchedNode{{Fields::kKind, sums.summary, std::move(place), &stored}, sums.sketch},
        stored(std::move(own)) {}
  Fields stored;
};

}  // namespace

template <class Fields>
std::shared_ptr<const detail::StmtNode> Stmt::make(Fields fields, Location location) {
  if constexpr (std::is_same_v<Fields, For>) take_in_marks(fields);
  try {
    const Summarizer sums = summarize(fields);
    check(fields);
    return std::allocate_shared<NodeOf<Fields>>(NodeAllocator<NodeOf<Fields>>(), std::move(fields),
                                                sums, location);
  } catch (Error& error) {
    error.at(location);
    throw;
  }
}

using NodePointer = std::shared_ptr<const detail::StmtNode>;
template NodePointer Stmt::make(For, Location);
template NodePointer Stmt::make(Block, Location);
template NodePointer Stmt::make(If, Location);
template NodePointer Stmt::make(Store, Location);
template NodePointer Stmt::make(Evaluate, Location);
template NodePointer Stmt::make(Let, Location);
template NodePointer Stmt::make(Alloc, Location);
template NodePointer Stmt::make(Free, Location);
template NodePointer Stmt::make(View, Location);
template NodePointer Stmt::make(Copy, Location);
template NodePointer Stmt::make(Launch, Location);
template NodePointer Stmt::make(FunctionCall, Location);

std::string_view to_string(Thread thread) { return kThreadNames[static_cast<size_t>(thread)]; }

std::optional<Thread> parse_thread(std::string_view name) {
  if (name == "vthread") return Thread::virtual_x;
  const auto* found = std::find(kThreadNames.begin() + 1, kThreadNames.end(), name);
  if (found == kThreadNames.end()) return std::nullopt;
  return static_cast<Thread>(found - kThreadNames.begin());
}

Stmt store(const Buffer& buffer, std::vector<Expr> indices, const Expr& value) {
  for (Expr& index : indices) index = to_index(index);
  const int lanes = access_lanes(buffer, indices);
  return Store{buffer, std::move(indices), broadcast(convert(buffer.dtype(), value), lanes)};
}

}  // namespace loopwright
