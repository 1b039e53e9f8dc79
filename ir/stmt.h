#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "attribute.h"
#include "buffer.h"
#include "expr.h"

namespace loopwright {

enum class StmtKind : uint8_t {
  loop,
  block,
  branch,
  store,
  evaluate,
  let,
  alloc,
  free,
  view,
  copy,
  launch,
  call,
};

namespace detail {

/// Each kind of statement takes its bit in a constant expression, so one that has none does not
/// compile.
constexpr uint32_t kind_bit(StmtKind kind) { return uint32_t{1} << static_cast<int>(kind); }

struct StmtNode {
  StmtKind kind;
  Summary summary;
  Location location;
  const void* fields;
};

}  // namespace detail

/// An immutable statement, cheap to copy: one of the structs below, with its place in the source.
///
///     if (const For* loop = stmt.as<For>()) {
///       For unrolled = *loop;
///       unrolled.kind = LoopKind::unrolled;
///       return stmt.with(std::move(unrolled));
///     }
class Stmt {
 public:
  Stmt() = default;
  /// Throws unless the fields' types and ranks fit.
  template <class Fields>
  requires std::same_as<decltype(Fields::kKind), const StmtKind> Stmt(Fields fields,
                                                                      Location location = {})
      : node_(make(std::move(fields), std::move(location))) {}

  bool defined() const { return node_ != nullptr; }
  StmtKind kind() const { return node_->kind; }
  const Location& location() const { return node_->location; }

  /// Null if the statement is of another kind.
  template <class Fields>
  const Fields* as() const {
    return kind() == Fields::kKind ? static_cast<const Fields*>(node_->fields) : nullptr;
  }
  /// Another statement at the same place in the source.
  template <class Fields>
  Stmt with(Fields fields) const {
    return Stmt(std::move(fields), location());
  }

  /// Whether it is, or holds at any depth, a statement of that kind. Takes constant time.
  bool contains(StmtKind wanted) const { return (summary().kinds & detail::kind_bit(wanted)) != 0; }
  /// The same node.
  bool same_as(const Stmt& other) const { return node_ == other.node_; }
  const detail::Summary& summary() const { return node_->summary; }

 private:
  template <class Fields>
  static std::shared_ptr<const detail::StmtNode> make(Fields fields, Location location);

  std::shared_ptr<const detail::StmtNode> node_;
};

/// Statements in order. What a Let, an Alloc or a View declares is in scope to the end of its body.
using Body = std::vector<Stmt>;

enum class LoopKind : uint8_t { serial, parallel, vectorized, unrolled, thread_bound };

enum class Thread : uint8_t {
  none,
  block_x,
  block_y,
  block_z,
  thread_x,
  thread_y,
  thread_z,
  virtual_x,
  virtual_y,
  virtual_z,
};
constexpr bool is_block_axis(Thread t) { return t >= Thread::block_x && t <= Thread::block_z; }
constexpr bool is_thread_axis(Thread t) { return t >= Thread::thread_x && t <= Thread::thread_z; }
constexpr bool is_virtual_axis(Thread t) { return t >= Thread::virtual_x; }
/// As "blockIdx.x", "threadIdx.y" or "vthread.z".
std::string_view to_string(Thread thread);
std::optional<Thread> parse_thread(std::string_view name);

/// The instruction that computes a nest.
enum class WarpInstruction : uint8_t { none, mma_sync, ldmatrix, mma_fill, wgmma, tma_load };

/// How the thread blocks of a kernel run. It stands on a loop that is bound to them.
struct BlockRoles {
  int64_t resident = 0;       ///< Unless it is 0, no more blocks start, and they take turns.
  int64_t cluster = 1;        ///< This many neighbours along blockIdx.x share their TMA copies.
  bool has_producer = false;  ///< A further warp makes the TMA copies.
  bool operator==(const BlockRoles&) const = default;
};

/// On a CPU, each vector that is loaded from the buffer of that name also prefetches what lies that
/// many bytes further on.
struct Prefetch {
  std::string buffer;
  int64_t bytes = 0;
  bool operator==(const Prefetch&) const = default;
};

/// What steps ask of a loop's lowering. None changes what the loop computes, and lowering proves
/// each anew. Stored programs spell them as annotations, which a loop takes in when it is built.
struct LoopMarks {
  int64_t pipeline_stages = 1;  ///< Its fetches run one less than this many iterations ahead.
  WarpInstruction instruction = WarpInstruction::none;
  std::vector<Prefetch> prefetches = {};  ///< They replace those of the loops around it.
  BlockRoles blocks = {};
  bool operator==(const LoopMarks&) const = default;
};

/// A loop. A function binds each variable once, so the variable is also the loop's stable id.
struct For {
  static constexpr StmtKind kKind = StmtKind::loop;
  Var var;
  Range range;  ///< Evaluated once. An extent below 1 runs nothing.
  Body body;
  LoopKind kind = LoopKind::serial;
  Thread thread = Thread::none;  ///< Set exactly when the kind is thread_bound.
  Annotations annotations = {};
  LoopMarks marks = {};

  /// Whether it has an annotation or a mark, which would be lost with the loop.
  bool is_tagged() const { return !annotations.empty() || marks != LoopMarks(); }
};

/// The stable id of a block. Each one that is default-constructed is distinct.
class BlockId {
 public:
  bool operator==(const BlockId&) const = default;
  const void* identity() const { return token_.get(); }

 private:
  std::shared_ptr<const char> token_ = std::make_shared<const char>();
};

/// A label, never trusted for legality. It only says when a block's init runs.
enum class IterKind : uint8_t { spatial, reduce, opaque };

struct BlockIter {
  Var var;
  Range domain;  ///< Holds the binding wherever the predicate does.
  Expr binding;  ///< In terms of the variables outside the block.
  IterKind kind = IterKind::spatial;
};

/// A unit of computation that schedules move about. If the predicate holds, it binds the iterators,
/// runs the init if every reduce iterator is at the start of its domain, and runs the body. Where a
/// loop that feeds only reduce iterators is empty, the init still runs once per spatial point.
struct Block {
  static constexpr StmtKind kKind = StmtKind::block;
  std::string name = {};
  std::vector<BlockIter> iters = {};
  Body body = {};
  Body init = {};
  Expr predicate = Expr(Scalar::from_bool(true));  ///< Over the variables outside the block.
  /// What the block was declared to touch. These stand for the accesses made through pointers; the
  /// others are inferred from the body, and only checked against them.
  std::optional<std::vector<Region>> reads = {};
  std::optional<std::vector<Region>> writes = {};
  bool trusted = false;  ///< The declared regions stand for every access, unchecked.
  Annotations annotations = {};
  BlockId id = {};
};

struct If {
  static constexpr StmtKind kKind = StmtKind::branch;
  Expr condition;
  Body then_body;
  Body else_body = {};
};

/// What lets the runs of a store share the threads, where its indices do not prove them apart.
enum class StoreMode : uint8_t {
  plain,
  atomic,  ///< It is an update `x = x op y`, which no other thread's atomic update interrupts.
  unique,  ///< The program declares that it writes no element twice in one round.
};

/// Writes an element, or one for each lane of the indices. The value has the buffer's dtype.
struct Store {
  static constexpr StmtKind kKind = StmtKind::store;
  Buffer buffer;
  std::vector<Expr> indices;
  Expr value;
  StoreMode mode = StoreMode::plain;  ///< Only a store of one element has another.
  /// Pure indices. A round of a unique store is all its runs in one call that agree on them.
  std::vector<Expr> round = {};

  /// The same write, in another place.
  Store redirected(Buffer to, std::vector<Expr> at) const {
    return {std::move(to), std::move(at), value, mode, round};
  }
};

/// Evaluates a call for its effect.
struct Evaluate {
  static constexpr StmtKind kKind = StmtKind::evaluate;
  Expr value;
};

struct Let {
  static constexpr StmtKind kKind = StmtKind::let;
  Var var;
  Expr value;
};

enum class Storage : uint8_t {
  scoped,  ///< Lives to the end of its body. Lowering decides where it really goes.
  host,    ///< On the host's heap, until a Free or the function's return.
  device,  ///< On the device's heap, likewise.
};

/// Declares a temporary, whose elements start unwritten.
struct Alloc {
  static constexpr StmtKind kKind = StmtKind::alloc;
  Buffer buffer;
  Storage storage = Storage::scoped;
};

struct Free {
  static constexpr StmtKind kKind = StmtKind::free;
  Buffer buffer;
};

/// Declares `buffer` as an alias of `source`, in one of two forms.
struct View {
  static constexpr StmtKind kKind = StmtKind::view;
  Buffer buffer;
  Buffer source;
  /// A window: a box of `source`. Where the view's rank is lower, it drops the first dimensions
  /// whose extent is the constant 1. The view's own strides are ignored.
  std::vector<Range> window = {};
  /// If defined, a strided view instead: its element is at `offset` plus the indices times the
  /// view's strides, in elements of its own dtype from the start of the storage that `source` is
  /// in.
  Expr offset = {};
};

/// Copies every element between buffers of one shape and dtype that do not overlap.
struct Copy {
  static constexpr StmtKind kKind = StmtKind::copy;
  Buffer destination;
  Buffer source;
};

struct LaunchAxis {
  Thread thread;
  Var var;
  Expr extent;
};

/// A GPU kernel and its launch: each thread runs the body. An axis that is left out has extent 1.
/// The kernel's arguments are the buffers and variables that the body uses from outside.
struct Launch {
  static constexpr StmtKind kKind = StmtKind::launch;
  std::string name;
  std::vector<LaunchAxis> axes;
  Body body;
};

struct Callee;
struct Function;

/// What a call passes for one parameter: a buffer, or else a scalar.
struct CallArgument {
  CallArgument(Buffer tensor) : buffer(std::move(tensor)) {}
  template <std::convertible_to<Expr> T>
  CallArgument(const T& value) : scalar(value) {}

  Buffer buffer;
  Expr scalar;
};

/// Runs another function, which takes its sizes from the arguments. See call_of().
struct FunctionCall {
  static constexpr StmtKind kKind = StmtKind::call;
  std::shared_ptr<const Callee> callee;
  std::vector<CallArgument> arguments;

  const Function& function() const;
};

/// A call whose scalars are converted to fit. Throws if `callee` is malformed or has results.
FunctionCall call_of(const Function& callee, std::vector<CallArgument> arguments);

/// A Store whose indices and value are converted to fit.
Stmt store(const Buffer& buffer, std::vector<Expr> indices, const Expr& value);

}  // namespace loopwright
