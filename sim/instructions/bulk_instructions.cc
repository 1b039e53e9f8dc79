// Bulk copies, which the tensor memory accelerator (TMA) makes: of a box of a tensor, or of a run
// of bytes. One into shared memory ends at an mbarrier there, and one into global memory in a
// group.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "sim/instructions/numbers.h"
#include "sim/instructions/place.h"
#include "sim/instructions/tensor_map_instructions.h"

namespace loopwright::sim {
namespace {

using PieceBytes = std::array<std::byte, kPieceBytes>;

constexpr Access kPieceRead = {.kind = Access::Kind::read, .size = kPieceBytes};
constexpr Access kPieceWrite = {.kind = Access::Kind::write, .size = kPieceBytes};
constexpr Access kPieceUpdate = {.kind = Access::Kind::update, .size = kPieceBytes, .atomic = true};

uint64_t value_of(const Warp& warp, const Address& address, uint32_t lane) {
  return warp.in(address.base)[lane] + address.offset;
}

/// The block that a shared address names. The address loses the name.
Block& take_block(Warp& warp, uint32_t lane, uint32_t& address) {
  const uint32_t named = address >> kRankShift;
  address %= 1 << kRankShift;
  return named == 0 ? warp.block : warp.block.cluster.reach(warp, lane, named - 1);
}

void complete_at(AsyncOperation& copy, Block& owner, uint32_t mbarrier, uint32_t bytes) {
  constexpr Access kUpdate = {.kind = Access::Kind::update, .size = 8, .atomic = true};
  mbarrier_at(copy.warp, copy.lane, access_async(copy, kUpdate, &owner, mbarrier, kUpdate.size))
      .complete_copy(copy, bytes);
}

/// Both addresses lose the name of their block, which must be the same.
Block& take_target(Warp& warp, uint32_t lane, uint32_t& data, uint32_t& mbarrier) {
  Block& target = take_block(warp, lane, data);
  if (&take_block(warp, lane, mbarrier) == &target) return target;
  throw warp.fault("invalid mbarrier", lane, "names one in another block than the copy's target");
}

void count_pieces(GlobalTraffic& traffic, const std::vector<Piece>& pieces) {
  uint64_t last_sector = 0;
  for (const Piece& piece : pieces) {
    if (piece.length == 0) continue;
    const uint64_t sector = piece.far / GlobalTraffic::kSectorBytes;
    traffic.sectors += sector != last_sector ? 1 : 0;
    traffic.bytes_used += piece.length;
    last_sector = sector;
  }
}

Type element_type(const TensorMap& map) {
  using enum Type;
  constexpr Type kTypes[] = {u8, u16, u32, s32, u64, s64, f16, f32, f64, bf16, f32, tf32, tf32};
  return kTypes[static_cast<size_t>(map.type)];
}

/// Fills what is outside the tensor, and rounds to tf32 if that is the map's type.
void finish_piece(PieceBytes& bytes, uint32_t length, const TensorMap& map) {
  for (uint32_t at = 0; element_type(map) == Type::tf32 && at < length; at += sizeof(uint32_t)) {
    uint32_t bits = 0;
    std::memcpy(&bits, &bytes[at], sizeof bits);
    bits = round_to_tf32(bits, false);
    std::memcpy(&bytes[at], &bits, sizeof bits);
  }
  if (map.fill != CuTensorMapFill::nan) return;
  for (uint32_t at = length; at < kPieceBytes; at += map.element_bytes()) {
    std::memcpy(&bytes[at], &kUndefined, map.element_bytes());
  }
}

struct BulkCopy {
  bool loads = false;        ///< Whether it goes to shared memory.
  bool from_shared = false;  ///< Whether a load also comes from there.
  Address near;
  Address far;  ///< Of the tensor map, if there is a corner.
  std::vector<Slot> corner;
  Slot size = ~0;
  Address mbarrier;
  std::optional<Slot> multicast;
  std::optional<Update> update;
  Type type = Type::b8;  ///< Of an update without a tensor map.

  void operator()(Warp& warp, Mask lanes) const {
    while (lanes != 0) {
      const uint32_t lane = first_lane(lanes);
      const Mask group = loads || update ? lane_bit(lane) : alike(warp, lanes);
      lanes &= ~group;
      const TensorMap map =
          corner.empty() ? TensorMap() : read_tensor_map(warp, lane, value_of(warp, far, lane));
      const auto address = static_cast<uint32_t>(value_of(warp, near, lane));
      loads ? load(warp, lane, map, address) : store(warp, group, map, address);
    }
    ++warp.counters().shared_accesses;
  }

  /// The lanes that ask for the same copy as the first. CUTLASS has a whole warp start one store.
  Mask alike(const Warp& warp, Mask lanes) const {
    lanes = like_first(warp.in(far.base), lanes, UINT64_MAX);
    lanes = like_first(warp.in(near.base), lanes, UINT32_MAX);
    for (const Slot slot : corner) lanes = like_first(warp.in(slot), lanes, UINT32_MAX);
    return like_first(warp.in(size), lanes, UINT32_MAX);
  }

  std::vector<Piece> cut(const Warp& warp, uint32_t lane, const TensorMap& map,
                         uint32_t address) const {
    if (!corner.empty()) {
      std::vector<int64_t> at;
      for (const Slot slot : corner) at.push_back(static_cast<int32_t>(warp.in(slot)[lane]));
      if (!loads && *std::min_element(at.begin(), at.end()) < 0) {
        throw warp.fault("out of bounds", lane, "stores a box that starts before its tensor");
      }
      return cut_box(warp, lane, map, at, address);
    }
    const auto bytes = static_cast<uint32_t>(warp.in(size)[lane]);
    if (bytes % kPieceBytes != 0 || bytes > Mbarrier::kMaxCount) {
      throw warp.fault(bytes % kPieceBytes != 0 ? "misaligned access" : "out of bounds", lane,
                       fmt::format("copies {} bytes, not a multiple of 16 that fits", bytes));
    }
    const uint64_t start = value_of(warp, far, lane) & (from_shared ? UINT32_MAX : UINT64_MAX);
    std::vector<Piece> pieces;
    for (uint32_t at = 0; at < bytes; at += kPieceBytes) {
      pieces.push_back({address + at, kPieceBytes, start + at});
    }
    return pieces;
  }

  void put(AsyncOperation& copy, Block* owner, uint64_t address, const std::byte* from,
           uint32_t length, Type element) const {
    std::byte* to = access_async(copy, update ? kPieceUpdate : kPieceWrite, owner, address, length);
    if (!update) std::memcpy(to, from, length);
    for (uint32_t at = 0; update && at < length; at += size_of(element)) {
      uint64_t old = 0, operand = 0;
      std::memcpy(&old, to + at, size_of(element));
      std::memcpy(&operand, from + at, size_of(element));
      const uint64_t value = updated(*update, element, old, operand, operand);
      std::memcpy(to + at, &value, size_of(element));
    }
  }

  void load(Warp& warp, uint32_t lane, const TensorMap& map, uint32_t address) const {
    auto barrier = static_cast<uint32_t>(value_of(warp, mbarrier, lane));
    std::vector<Block*> targets = {&take_target(warp, lane, address, barrier)};
    if (multicast) {
      targets.clear();
      for (const uint32_t rank : Lanes{static_cast<uint16_t>(warp.in(*multicast)[lane])}) {
        targets.push_back(&warp.block.cluster.reach(warp, lane, rank));
      }
    }
    const std::vector<Piece> pieces = cut(warp, lane, map, address);
    AsyncOperation copy(warp, lane);
    for (const Piece& piece : pieces) {
      PieceBytes bytes = {};
      if (piece.length > 0) {
        Block* source = from_shared ? &warp.block : nullptr;
        std::memcpy(bytes.data(), access_async(copy, kPieceRead, source, piece.far, piece.length),
                    piece.length);
      }
      finish_piece(bytes, piece.length, map);
      for (Block* target : targets) put(copy, target, piece.near, bytes.data(), kPieceBytes, type);
    }
    for (Block* target : targets) {
      complete_at(copy, *target, barrier, static_cast<uint32_t>(pieces.size()) * kPieceBytes);
    }
    if (!from_shared) count_pieces(warp.counters().global_loads, pieces);
  }

  /// The reads may be waited for apart from the writes, so each is an operation.
  void store(Warp& warp, Mask lanes, const TensorMap& map, uint32_t address) const {
    const uint32_t lane = first_lane(lanes);
    const std::vector<Piece> pieces = cut(warp, lane, map, address);
    AsyncOperation reading(warp, lane);
    AsyncOperation writing(warp, lane);
    for (const Piece& piece : pieces) {
      if (piece.length == 0) continue;
      put(writing, nullptr, piece.far,
          access_async(reading, kPieceRead, &warp.block, piece.near, piece.length), piece.length,
          corner.empty() ? type : element_type(map));
    }
    for (const uint32_t each : Lanes{lanes}) {
      AsyncCopies& copies = warp.copies[each];
      copies.bulk_reads.push_back({reading.stamp, copies.committed_bulk_groups});
      copies.bulk_writes.push_back({writing.stamp, copies.committed_bulk_groups});
    }
    count_pieces(warp.counters().global_stores, pieces);
  }
};

/// `[map, {coordinates}]`
void take_box(Decoder& d, size_t index, size_t rank, BulkCopy& copy) {
  const Operand& both = d.operand(index);
  if (both.kind != Operand::Kind::address || both.items.size() != 2 ||
      both.items[1].items.size() != rank) {
    d.fail(fmt::format("expected a tensor map and {} coordinate(s)", rank));
  }
  copy.far = d.address(both.items[0]);
  for (const Operand& at : both.items[1].items) copy.corner.push_back(d.source(at, Type::s32));
}

void wait_for_bulk_groups(Decoder& d) {
  const bool reads_only = d.take("read");
  d.emit([=, spared = d.immediate(0)](Warp& warp, Mask lanes) {
    Timeline& timeline = warp.launch.timeline;
    for (const uint32_t lane : Lanes{lanes}) {
      AsyncCopies& copies = warp.copies[lane];
      const auto ends = [&](const AsyncCopies::Bulk& bulk) {
        if (copies.committed_bulk_groups - bulk.group <= spared) return false;
        timeline.learn(warp.block.order, warp.index, lane_bit(lane), timeline.end_of(bulk.stamp));
        return true;
      };
      std::erase_if(copies.bulk_reads, ends);
      if (!reads_only) std::erase_if(copies.bulk_writes, ends);
    }
  });
}

}  // namespace

void decode_bulk_copy(Decoder& d, bool reduces) {
  d.linker.need_hopper();
  if (d.take("wait_group")) return wait_for_bulk_groups(d);
  if (d.take("commit_group")) {
    return d.emit([](Warp& warp, Mask lanes) {
      for (const uint32_t lane : Lanes{lanes}) ++warp.copies[lane].committed_bulk_groups;
    });
  }
  const size_t rank = d.take("tensor") ? 1 + d.require_one({"1d", "2d", "3d", "4d", "5d"}) : 0;
  d.take("tile");
  d.take("cta_group::1");
  d.take_cache_hints();
  const Space to = d.take_space();
  if (d.take("prefetch")) {
    d.require_one({"L2"});
    d.operand(rank == 0 ? 1 : 0);
    return;
  }
  const Space from = d.take_space();
  BulkCopy copy = {.loads = to != Space::global};
  copy.from_shared = copy.loads && from == Space::shared;
  if (copy.loads ? (to != Space::shared && to != Space::cluster) ||
                       (from != Space::global && (from != Space::shared || rank > 0))
                 : from != Space::shared) {
    d.fail_unsupported();
  }
  d.require_one({copy.loads ? "mbarrier::complete_tx::bytes" : "bulk_group"});
  if (reduces) {
    copy.update = take_update(d);
    if (rank == 0) copy.type = d.take_type();
  }
  const size_t far = copy.loads ? 1 : 0;
  size_t next = 2;
  copy.near = d.address(1 - far);
  if (rank > 0) {
    take_box(d, far, rank, copy);
  } else {
    copy.far = d.address(far);
    copy.size = d.source(next++);
  }
  if (copy.loads) copy.mbarrier = d.address(next++);
  if (copy.loads && d.take("multicast::cluster")) copy.multicast = d.source(next);
  d.emit(std::move(copy));
}

/// st.async: a copy from registers to another block.
void decode_async_store(Decoder& d) {
  d.linker.need_hopper();
  d.take("weak");
  d.take("shared::cluster");
  d.require_one({"mbarrier::complete_tx::bytes"});
  const Type type = d.take_type();
  Access access = {.kind = Access::Kind::write};
  const std::vector<Slot> values = d.sources(1, take_vector(d, type, access), type);
  d.emit([=, to = d.address(0), mbarrier = d.address(2)](Warp& warp, Mask lanes) {
    for (const uint32_t lane : Lanes{lanes}) {
      auto address = static_cast<uint32_t>(value_of(warp, to, lane));
      auto barrier = static_cast<uint32_t>(value_of(warp, mbarrier, lane));
      Block& target = take_target(warp, lane, address, barrier);
      AsyncOperation copy(warp, lane);
      copy.in_proxy = false;
      std::byte* bytes = access_async(copy, access, &target, address, access.size);
      for (size_t i = 0; i < values.size(); ++i) {
        std::memcpy(bytes + i * size_of(type), &warp.in(values[i])[lane], size_of(type));
      }
      complete_at(copy, target, barrier, access.size);
    }
  });
}

}  // namespace loopwright::sim
