// What kernels do with tensor maps: read them for a copy, and edit them.

#include "sim/instructions/tensor_map_instructions.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "sim/instructions/place.h"

namespace loopwright::sim {
namespace {

/// The bytes of a whole map, which `lane` accesses.
std::byte* reach_map(Warp& warp, uint32_t lane, Access access, uint64_t address) {
  access.size = kMaxAccessBytes;
  access.counted = false;
  Row addresses = {};
  addresses[lane] = address;
  std::byte* first = access_memory(warp, access, lane_bit(lane), addresses, 0)[lane];
  for (uint64_t offset = access.size; offset < sizeof(TensorMap); offset += access.size) {
    if (access_memory(warp, access, lane_bit(lane), addresses, offset)[lane] == first + offset)
      continue;
    throw warp.fault("out of bounds", lane, "names a tensor map that spans two variables");
  }
  return first;
}

enum class MapField : uint8_t {
  // clang-format off
  address, rank, type, interleave, swizzle, fill, box, extent, stride, step,
  // clang-format on
};

void set_field(TensorMap& map, MapField field, size_t axis, uint64_t value) {
  using enum CuTensorMapDataType;
  // PTX numbers the types in another order than the driver.
  constexpr CuTensorMapDataType kTypes[] = {uint8,    uint16,   uint32,      int32,       uint64,
                                            int64,    float16,  float32,     float32_ftz, float64,
                                            bfloat16, tfloat32, tfloat32_ftz};
  const auto low = static_cast<uint32_t>(value);
  const auto small = static_cast<uint8_t>(std::min(low, 254U));
  switch (field) {
    // clang-format off
    case MapField::address: map.address = value; break;
    case MapField::rank: map.rank = static_cast<uint8_t>(small + 1); break;
    case MapField::type:
      map.type = small < std::size(kTypes) ? kTypes[small] : CuTensorMapDataType{small};
      break;
    case MapField::interleave: map.interleave = small; break;
    case MapField::swizzle: map.swizzle = small; break;
    case MapField::fill: map.fill = CuTensorMapFill{small}; break;
    case MapField::box: map.box[axis] = low; break;
    case MapField::extent: map.extents[axis] = low; break;
    case MapField::stride: map.strides[axis] = value; break;
    case MapField::step: map.steps[axis] = small; break;
      // clang-format on
  }
}

void replace_field(Decoder& d) {
  d.require_one({"tile"});
  const auto field = static_cast<MapField>(
      d.require_one({"global_address", "rank", "elemtype", "interleave_layout", "swizzle_mode",
                     "fill_mode", "box_dim", "global_dim", "global_stride", "element_stride"}));
  d.require_one({"b1024"});
  d.require_one({"b32", "b64"});
  const Place place = take_place(d, Access::Kind::write, 0);
  const bool has_axis = field >= MapField::box;
  const uint64_t axis = has_axis ? d.immediate(1) : 0;
  if (axis >= TensorMap::kMaxRank - (field == MapField::stride ? 1 : 0)) {
    d.fail("there is no such dimension");
  }
  d.emit([=, value = d.source(has_axis ? 2 : 1)](Warp& warp, Mask lanes) {
    for (const uint32_t lane : Lanes{lanes}) {
      std::byte* bytes = reach_map(warp, lane, place.access,
                                   warp.in(place.address.base)[lane] + place.address.offset);
      TensorMap map;
      std::memcpy(&map, bytes, sizeof map);
      set_field(map, field, axis, warp.in(value)[lane]);
      std::memcpy(bytes, &map, sizeof map);
    }
  });
}

/// The warp copies a map to global memory as one.
void publish_map(Decoder& d) {
  for (const char* word : {"global", "shared::cta", "tensormap::generic", "release", "sync"}) {
    d.require_one({word});
  }
  d.require_one({"cta", "cluster", "gpu", "sys"});
  d.take("aligned");
  if (d.immediate(2) != sizeof(TensorMap)) d.fail("the size must be 128");
  d.instruction.flow = Flow::meet_warp;
  d.emit([to = d.address(0), from = d.address(1)](Warp& warp, Mask) {
    warp.launch.timeline.sync_warp(warp.block.order, warp.index, kAllLanes);
    const std::byte* source = reach_map(warp, 0, {Access::Kind::read, Space::shared},
                                        warp.in(from.base)[0] + from.offset);
    std::memcpy(
        reach_map(warp, 0, {Access::Kind::write, Space::global}, warp.in(to.base)[0] + to.offset),
        source, sizeof(TensorMap));
    warp.launch.timeline.sync_warp(warp.block.order, warp.index, kAllLanes);
  });
}

void edit_tensor_map(Decoder& d) {
  d.linker.need_hopper();
  d.require_one({"replace", "cp_fenceproxy"}) == 0 ? replace_field(d) : publish_map(d);
}

constexpr Opcode kTensorMapOpcodes[] = {{"tensormap", edit_tensor_map}};

}  // namespace

TensorMap read_tensor_map(Warp& warp, uint32_t lane, uint64_t address) {
  if (address < kGlobalWindow) {
    throw warp
        .fault("invalid tensor map", lane,
               "names one that is not among the parameters, or in constant or global memory")
        .with_help("declare the parameter const __grid_constant__");
  }
  if (address % TensorMap::kAlignment != 0) {
    throw warp.fault("misaligned access", lane,
                     "names a tensor map whose address is no multiple of 64");
  }
  TensorMap map;
  std::memcpy(&map, reach_map(warp, lane, {Access::Kind::read, Space::global}, address),
              sizeof map);
  if (const std::string problem = map.problem(); !problem.empty()) {
    throw warp.fault("invalid tensor map", lane, "names one in which " + problem);
  }
  if (map.interleave != 0 ||
      (map.swizzle != 0 && map.box[0] * map.element_bytes() != map.swizzle_bytes())) {
    throw Error(ErrorCode::unsupported,
                "the simulator lacks interleaved tensor maps, and boxes whose rows are shorter "
                "than their swizzle")
        .at(warp.launch.program.code[warp.site()].location);
  }
  return map;
}

std::vector<Piece> cut_box(const Warp& warp, uint32_t lane, const TensorMap& map,
                           std::span<const int64_t> corner, uint32_t shared) {
  if (corner.size() != map.rank) {
    throw warp.fault(
        "invalid tensor map", lane,
        fmt::format("gives {} coordinate(s) to one of rank {}", corner.size(), map.rank));
  }
  const int64_t first_byte = corner[0] * map.element_bytes();
  if (shared % 128 != 0) {
    throw warp.fault("misaligned access", lane,
                     "copies a box whose address in shared memory is no multiple of 128");
  }
  if (first_byte % kPieceBytes != 0) {
    throw warp.fault(
        "misaligned access", lane,
        fmt::format("copies a box that starts {} bytes into a row, no multiple of 16", first_byte));
  }
  const uint32_t box_bytes = map.box[0] * map.element_bytes();
  std::array<uint32_t, TensorMap::kMaxRank> counts = {};
  uint64_t rows = 1;
  for (size_t axis = 1; axis < map.rank; ++axis) {
    counts[axis] = (map.box[axis] + map.steps[axis] - 1) / map.steps[axis];
    rows *= counts[axis];
  }
  if (rows * box_bytes > Mbarrier::kMaxCount) {
    throw warp.fault("out of bounds", lane,
                     fmt::format("copies a box of {} bytes", rows * box_bytes));
  }
  const auto row_bytes = static_cast<int64_t>(map.extents[0] * map.element_bytes());
  std::vector<Piece> pieces;
  pieces.reserve(rows * box_bytes / kPieceBytes);
  for (uint64_t row = 0; row < rows; ++row) {
    uint64_t address = map.address;
    bool inside = true;
    for (uint64_t axis = 1, rest = row; axis < map.rank; rest /= counts[axis++]) {
      const uint64_t at =
          static_cast<uint64_t>(corner[axis]) + rest % counts[axis] * map.steps[axis];
      inside &= at < map.extents[axis];
      address += at * map.strides[axis - 1];
    }
    for (int64_t at = first_byte; at < first_byte + box_bytes; at += kPieceBytes) {
      const int64_t left = inside && at >= 0 ? row_bytes - at : 0;
      pieces.push_back({swizzled(shared, map.swizzle_bytes()),
                        static_cast<uint32_t>(std::clamp<int64_t>(left, 0, kPieceBytes)),
                        address + static_cast<uint64_t>(at)});
      shared += kPieceBytes;
    }
  }
  return pieces;
}

std::span<const Opcode> tensor_map_opcodes() { return kTensorMapOpcodes; }

}  // namespace loopwright::sim
