#include "ir/buffer.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "ir/operators.h"

namespace loopwright {
namespace {

Scope::Kind kind_of(std::string_view name) {
  const std::string_view head = name.substr(0, name.find('.'));
  if (head == "global") return Scope::Kind::global;
  if (head == "shared") return Scope::Kind::shared;
  if (head == "local") return Scope::Kind::local;
  if (head == "warp" || head == "wmma") return Scope::Kind::warp;
  return Scope::Kind::custom;
}

struct RoleSpelling {
  Scope::Role role;
  const char* name;
  const char* plain;
};
constexpr RoleSpelling kRoleSpellings[] = {
    {Scope::Role::plain, "global", "global"},
    {Scope::Role::wmma, "wmma", "wmma"},
    {Scope::Role::on_device, "global.device", "global"},
    {Scope::Role::fragment, "local.fragment", "local"},
    {Scope::Role::in_flight, "shared.in_flight", "shared"},
};

const RoleSpelling& spelling_of(Scope::Role role) {
  return *std::find_if(std::begin(kRoleSpellings), std::end(kRoleSpellings),
                       [&](const RoleSpelling& spelling) { return spelling.role == role; });
}

Scope::Role role_of(std::string_view name) {
  if (name.starts_with("wmma.")) return Scope::Role::wmma;
  for (const RoleSpelling& spelling : kRoleSpellings) {
    if (name == spelling.name) return spelling.role;
  }
  return Scope::Role::plain;
}

/// What is wrong with the buffer, or null.
const char* find_defect(const BufferInfo& info) {
  if (!is_data(info.dtype)) return "has a type that cannot be stored";
  if (!info.strides.empty() && info.strides.size() != info.shape.size()) {
    return "does not have one stride for each dimension";
  }
  int64_t bytes = size_of(info.dtype);
  for (const Expr& extent : info.shape) {
    const int64_t known = extent.as_int().value_or(1);
    if (known < 0) return "has a negative extent";
    if (!extent.is_pure() || extent.type().lanes != 1) return "has a shape that depends on data";
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(known, 1), &bytes)) {
      return "has more bytes than 64 bits can count";
    }
  }
  for (const Expr& stride : info.strides) {
    if (!stride.is_pure() || stride.type().lanes != 1) return "has a stride that depends on data";
  }
  if (info.alignment != 0 && !std::has_single_bit(static_cast<unsigned>(info.alignment))) {
    return "has an alignment that is not a power of two";
  }
  for (const auto& [axis, factor, offset] : info.stride_alignments) {
    if (axis < 0 || static_cast<size_t>(axis) >= info.shape.size() || factor < 1 || offset < 0 ||
        std::max(factor, offset) > INT32_MAX) {
      return "has a stride alignment that is out of range";
    }
  }
  const auto [bits, base, shift] = info.swizzle;
  if (bits < 0 || base < 0 || shift < bits || base > 20 || shift > 20) {
    return "has a swizzle that is out of range";
  }
  return nullptr;
}

}  // namespace

Scope::Scope(std::string name)
    : name_(name.empty() ? "global" : std::move(name)),
      kind_(kind_of(name_)),
      role_(role_of(name_)) {}

Scope::Scope(Role role) : Scope(spelling_of(role).name) {}

Scope Scope::plain() const {
  return role_ == Role::plain || role_ == Role::wmma ? *this : Scope(spelling_of(role_).plain);
}

Buffer::Buffer(BufferInfo info) {
  if (info.shape.size() > kMaxRank) {
    throw Error(ErrorCode::limit, fmt::format("buffer {} has rank {}; the limit is {}", info.name,
                                              info.shape.size(), kMaxRank));
  }
  for (Expr& extent : info.shape) extent = fold(to_index(extent));
  for (Expr& stride : info.strides) stride = fold(to_index(stride));
  if (const char* defect = find_defect(info)) {
    throw Error(ErrorCode::invalid_program, fmt::format("buffer {} {}", info.name, defect));
  }
  info_ = std::make_shared<const BufferInfo>(std::move(info));
}

Buffer::Buffer(std::string name, DType dtype, std::vector<Expr> shape, Scope scope)
    : Buffer(BufferInfo{std::move(name), dtype, std::move(shape), std::move(scope)}) {}

std::vector<Expr> Buffer::strides() const {
  if (!info_->strides.empty()) return info_->strides;
  std::vector<Expr> dense(rank(), 1);
  for (size_t at = rank(); at > 1; --at) dense[at - 2] = shape()[at - 1] * dense[at - 1];
  return dense;
}

Expr Buffer::element_count() const {
  Expr count = 1;
  for (const Expr& extent : shape()) count = count * extent;
  return count;
}

Expr Buffer::load(std::span<const Expr> indices) const {
  std::vector<Expr> converted;
  converted.reserve(indices.size());
  for (const Expr& index : indices) converted.push_back(to_index(index));
  return make_access(Op::load, *this, converted);
}

Region Region::whole(const Buffer& buffer) {
  Region region{buffer};
  for (const Expr& extent : buffer.shape()) region.ranges.push_back({0, extent});
  return region;
}

Region Region::point(const Buffer& buffer, std::span<const Expr> indices) {
  Region region{buffer};
  for (const Expr& index : indices) region.ranges.push_back({index, 1});
  return region;
}

}  // namespace loopwright
