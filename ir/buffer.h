#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "expr.h"

namespace loopwright {

/// Where a buffer lives, and which threads share it.
class Scope {
 public:
  enum class Kind : uint8_t {
    global,  ///< Main memory, of the host or the device.
    shared,  ///< One for each thread block.
    warp,    ///< Spread over the registers of a warp, as "warp" and "wmma.accumulator" are.
    local,   ///< One for each thread.
    custom,  ///< An accelerator's own memory. It is planned apart, and otherwise acts as shared.
  };

  /// What more than its kind is known of the storage.
  enum class Role : uint8_t {
    plain,
    wmma,       ///< The matrix fragments of a user's intrinsics, as "wmma.accumulator".
    on_device,  ///< A parameter whose argument is on the GPU already.
    /// A tensor-core fragment's registers. Their first dimension is the lane, until it is dropped.
    fragment,
    /// Shared memory whose every store is followed by a wait before anything else touches it.
    in_flight,
  };

  /// The part of `name` before a dot gives the kind, so "shared.dyn" is shared.
  Scope(std::string name = "global");
  Scope(const char* name) : Scope(std::string(name)) {}
  /// The scope that lowering gives to what it has proved that of.
  explicit Scope(Role role);

  Kind kind() const { return kind_; }
  Role role() const { return role_; }
  /// The scope of its kind that has no role, if it has one that lowering gives.
  Scope plain() const;
  /// For text, JSON and messages.
  const std::string& name() const { return name_; }
  bool operator==(const Scope&) const = default;

 private:
  std::string name_;
  Kind kind_;
  Role role_;
};

/// Asks that the stride of `axis` be `offset` modulo `factor`, whatever the shape is compacted to.
struct StrideAlignment {
  int axis = 0;
  int64_t factor = 1;
  int64_t offset = 0;
  bool operator==(const StrideAlignment&) const = default;
};

/// A permutation of flat element offsets that flattening applies: the `bits` bits from bit `base`
/// are xored with those `shift` places above them. Zero bits is no swizzle.
struct Swizzle {
  int bits = 0;
  int base = 0;
  int shift = 0;
  bool operator==(const Swizzle&) const = default;
};

/// What a buffer is. Its expressions use no variables but the function's sizes and scalar
/// parameters, so moving or substituting in statements never changes a buffer.
struct BufferInfo {
  std::string name = {};
  DType dtype = f32;
  std::vector<Expr> shape = {};
  Scope scope = {};
  std::vector<Expr> strides = {};  ///< In elements. Empty means dense and row-major.
  int alignment = 0;  ///< In bytes, of the first element. Zero promises only the dtype's.
  std::vector<StrideAlignment> stride_alignments = {};
  Swizzle swizzle = {};
};

/// A parameter, a temporary or a view. Each one that is constructed is distinct.
class Buffer {
 public:
  /// No buffer. Only defined() and `==` may be called on it.
  Buffer() = default;
  /// Throws on a bad type, rank, shape, stride, alignment or swizzle.
  explicit Buffer(BufferInfo info);
  Buffer(std::string name, DType dtype, std::vector<Expr> shape, Scope scope = {});

  bool defined() const { return info_ != nullptr; }
  const BufferInfo& info() const { return *info_; }
  const std::string& name() const { return info_->name; }
  DType dtype() const { return info_->dtype; }
  const std::vector<Expr>& shape() const { return info_->shape; }
  size_t rank() const { return info_->shape.size(); }
  const Scope& scope() const { return info_->scope; }

  /// The declared strides, or else the dense ones.
  std::vector<Expr> strides() const;
  /// The product of the shape.
  Expr element_count() const;

  /// Reads an element. An index that is integer data is converted.
  Expr load(std::span<const Expr> indices) const;
  template <std::convertible_to<Expr>... Indices>
  Expr operator()(const Indices&... indices) const {
    return load(std::vector<Expr>{Expr(indices)...});
  }

  bool operator==(const Buffer& other) const { return info_ == other.info_; }

 private:
  std::shared_ptr<const BufferInfo> info_;
};

/// A box of a buffer's elements.
struct Region {
  Buffer buffer;
  std::vector<Range> ranges;

  static Region whole(const Buffer& buffer);
  static Region point(const Buffer& buffer, std::span<const Expr> indices);
};

}  // namespace loopwright

template <>
struct std::hash<loopwright::Buffer> {
  size_t operator()(const loopwright::Buffer& buffer) const {
    return buffer.defined() ? reinterpret_cast<size_t>(&buffer.info()) : 0;
  }
};
