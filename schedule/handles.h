#pragma once

#include <optional>
#include <string>
#include <variant>

#include "../ir/stmt.h"

// How the steps of a schedule name loops, blocks, buffers and numbers.

namespace loopwright {

class ScheduleState;

namespace detail {

/// Remembers which result of its schedule a handle is, so that the trace can refer to it.
class Traced {
  friend class loopwright::ScheduleState;
  size_t result_ = SIZE_MAX;
};

}  // namespace detail

/// A loop. It stays valid, in copies of the schedule too, until a step replaces that loop.
class LoopRef : public detail::Traced {
 public:
  /// sample_compute_location may answer with a place that is no loop. Only compute_at takes those.
  enum class Kind : uint8_t { loop, root, inlined };

  LoopRef() = default;
  /// The loop that binds `var`.
  explicit LoopRef(Var var) : var_(std::move(var)) {}
  explicit LoopRef(Kind kind) : kind_(kind) {}

  const Var& var() const { return var_; }
  Kind kind() const { return kind_; }
  bool operator==(const LoopRef& other) const {
    return kind_ == other.kind_ && var_.same_as(other.var_);
  }

 private:
  Var var_;
  Kind kind_ = Kind::loop;
};

/// A block, by its identity or by its name. The first kind follows the block when it is renamed.
class BlockRef : public detail::Traced {
 public:
  BlockRef() = default;
  BlockRef(std::string name) : name_(std::move(name)) {}
  BlockRef(const char* name) : name_(name) {}
  explicit BlockRef(const Block& block) : name_(block.name), id_(block.id) {}

  /// The name that the block had when the handle was made.
  const std::string& name() const { return name_; }
  const std::optional<BlockId>& id() const { return id_; }
  bool operator==(const BlockRef& other) const {
    return id_ == other.id_ && (id_ || name_ == other.name_);
  }

 private:
  std::string name_;
  std::optional<BlockId> id_;
};

/// A loop or a block.
class StmtRef {
 public:
  StmtRef(LoopRef loop) : handle_(std::move(loop)) {}
  StmtRef(BlockRef block) : handle_(std::move(block)) {}
  StmtRef(std::string block) : handle_(BlockRef(std::move(block))) {}
  StmtRef(const char* block) : handle_(BlockRef(block)) {}

  const std::variant<LoopRef, BlockRef>& handle() const { return handle_; }

 private:
  std::variant<LoopRef, BlockRef> handle_;
};

/// One of a block's buffers: by name, or by its position among those that the block reads or
/// writes. A bare position is on the side that the primitive works on.
struct BufferRef {
  enum class Side : uint8_t { implied, read, write };

  BufferRef(int position) : index(position) {}
  BufferRef(std::string buffer) : name(std::move(buffer)) {}
  BufferRef(const char* buffer) : name(buffer) {}
  BufferRef(Side among, int position) : side(among), index(position) {}
  static BufferRef read(int position) { return {Side::read, position}; }
  static BufferRef write(int position) { return {Side::write, position}; }

  std::string name;
  Side side = Side::implied;
  int index = 0;
};

/// A number that a sampling primitive chose. A step that takes it follows the choice when the trace
/// is replayed with another decision.
class Sample : public detail::Traced {
 public:
  explicit Sample(int64_t value) : value_(value) {}
  int64_t value() const { return value_; }
  bool operator==(const Sample& other) const { return value_ == other.value_; }

 private:
  int64_t value_;
};

/// The extent of one loop of a split: a number, a sample, or kRest.
struct Factor {
  Factor() = default;
  Factor(int64_t extent) : number(Sample(extent)) {}
  Factor(Sample extent) : number(extent) {}

  std::optional<Sample> number;
};

/// The factor that is whatever the others leave: `None` in a schedule file.
inline const Factor kRest;

}  // namespace loopwright
