// The instructions of a warpgroup: four warps, from an index that is a multiple of four.
//
// A wgmma starts when all four have reached it, and is one operation, so that any of them can wait
// for its end. NVIDIA's libraries release a tile from one thread on the strength of that.

#include <fmt/core.h>

#include <algorithm>

#include "sim/check/access.h"
#include "sim/execute/tensor_map.h"
#include "sim/instructions/numbers.h"
#include "sim/instructions/tensor_core.h"

namespace loopwright::sim {
namespace {

constexpr uint32_t kGroupRows = 64;
constexpr uint32_t kWarpRows = kGroupRows / kGroupWarps;
constexpr uint32_t kMaxColumns = 256;
constexpr uint32_t kDepthBytes = 32;
constexpr uint32_t kCoreBytes = 16;  ///< A core matrix has 8 rows of so many.

void take_warpgroup_sync(Decoder& d) {
  const Ptx& ptx = d.linker.ptx();
  if (!ptx.specific || (d.opcode() == "wgmma" && ptx.architecture != 90)) {
    d.fail("this needs .target sm_90a");
  }
  d.linker.need_hopper();
  d.require_one({"sync"});
  d.require_one({"aligned"});
  d.instruction.flow = Flow::meet_warp;
}

/// Where a matrix lies in shared memory.
struct MatrixDescriptor {
  explicit MatrixDescriptor(uint64_t bits)
      : start((bits & 0x3fff) * 16),
        leading((bits >> 16 & 0x3fff) * 16),
        stride((bits >> 32 & 0x3fff) * 16),
        base_offset(bits >> 49 & 7),
        swizzle(bits >> 62 == 0 ? kCoreBytes : 256 >> (bits >> 62)) {}

  /// The address of 16 bytes: piece `piece` of the contiguous line `line`. A line runs along K, or
  /// if `transposed` along M or N.
  uint32_t address(uint32_t line, uint32_t piece, bool transposed) const {
    const uint32_t per_span = swizzle / kCoreBytes;
    const bool swapped = transposed && per_span == 1;
    const uint32_t plain = start + line % 8 * swizzle + line / 8 * (swapped ? leading : stride) +
                           piece % per_span * kCoreBytes +
                           piece / per_span * (swapped ? stride : leading);
    return swizzled(plain, swizzle);
  }

  uint32_t start;
  uint32_t leading;
  uint32_t stride;
  uint32_t base_offset;
  uint32_t swizzle;  ///< In bytes.
};

struct MatrixOperand {
  Type type = Type::f16;
  Slot descriptor = ~0;
  std::vector<Slot> registers;  ///< Instead, for A.
  bool transposed = false;
  bool negated = false;

  void read(AsyncOperation& operation, std::span<Warp> group, Factors& factors) const {
    registers.empty() ? read_shared(operation, group, factors) : read_registers(group, factors);
    if (negated) factors.negate();
  }

  /// Each warp holds 16 rows, as for mma.
  void read_registers(std::span<Warp> group, Factors& factors) const {
    const uint32_t count = 4 / size_of(type);
    for (uint32_t warp = 0; warp < kGroupWarps; ++warp) {
      for (uint32_t i = 0; i < registers.size(); ++i) {
        const Row& held = group[warp].in(registers[i]);
        for (uint32_t lane = 0; lane < kLanes; ++lane) {
          const uint32_t row = warp * kWarpRows + i % 2 * 8 + lane / 4;
          factors.set((i / 2 * 4 + lane % 4) * count * kGroupRows + row, kGroupRows, &held[lane],
                      count);
        }
      }
    }
  }

  void read_shared(AsyncOperation& operation, std::span<Warp> group, Factors& factors) const {
    const uint64_t bits = group[0].in(descriptor)[0];
    for (const Warp& warp : group) {
      for (uint32_t lane = 0; lane < kLanes; ++lane) {
        if (warp.in(descriptor)[lane] == bits) continue;
        throw warp.fault("invalid wgmma", lane, "gives another descriptor than its warpgroup");
      }
    }
    const MatrixDescriptor matrix(bits);
    Warp& warp = operation.warp;
    if (matrix.base_offset != 0 && matrix.swizzle != kCoreBytes) {
      throw Error(ErrorCode::unsupported, "the simulator lacks descriptors with a base offset")
          .at(warp.launch.program.code[warp.site()].location);
    }
    constexpr Access kRead = {.kind = Access::Kind::read, .size = kCoreBytes};
    const uint32_t count = kCoreBytes / size_of(type);
    const uint32_t lines = transposed ? factors.depth : factors.width;
    const uint32_t pieces = (transposed ? factors.width : factors.depth) / count;
    for (uint32_t line = 0; line < lines; ++line) {
      for (uint32_t piece = 0; piece < pieces; ++piece) {
        const std::byte* bytes = access_async(operation, kRead, &warp.block,
                                              matrix.address(line, piece, transposed), kCoreBytes);
        transposed ? factors.set(line * factors.width + piece * count, 1, bytes, count)
                   : factors.set(piece * count * factors.width + line, factors.width, bytes, count);
      }
    }
  }
};

struct GroupProduct {
  uint32_t columns = 0;
  SumRule rule;
  MatrixOperand a;
  MatrixOperand b;
  std::vector<Slot> sums;
  Slot keeps = ~0;

  void operator()(Warp& warp, Mask /*lanes*/) const {
    if (warp.group_leader() + kGroupWarps > warp.block.warps.size()) {
      throw warp.fault("invalid wgmma", 0, "is in no whole warpgroup of 128 threads");
    }
    warp.matrix_registers().lend(warp, a.registers, 0);
    warp.matrix_registers().lend(warp, sums, columns);
    warp.at_wgmma = warp.site();
    const auto group = std::span(warp.block.warps).subspan(warp.group_leader(), kGroupWarps);
    if (std::all_of(group.begin(), group.end(),
                    [&](const Warp& other) { return other.at_wgmma == warp.site(); })) {
      run(group);
    }
  }

  /// Calls `action(bits, index)` for each register of each thread, which holds the sum at `index`,
  /// and if they are float16 the next one too.
  template <class Action>
  void for_sums(std::span<Warp> group, Action action) const {
    const uint32_t per_register = rule.result == Type::f16 ? 2 : 1;
    for (uint32_t warp = 0; warp < kGroupWarps; ++warp) {
      for (uint32_t i = 0; i < sums.size(); ++i) {
        const uint32_t element = i * per_register;
        const uint32_t corner =
            (warp * kWarpRows + element / 2 % 2 * 8) * columns + element / 4 * 8 + element % 2;
        Row& held = group[warp].out(sums[i]);
        for (uint32_t lane = 0; lane < kLanes; ++lane) {
          action(held[lane], corner + lane / 4 * columns + lane % 4 * 2);
        }
      }
    }
  }

  void run(std::span<Warp> group) const {
    AsyncOperation operation(group[0]);
    const uint32_t depth = kDepthBytes / size_of(a.type);
    Factors left(a.type, depth, kGroupRows), right(b.type, depth, columns);
    a.read(operation, group, left);
    b.read(operation, group, right);

    std::array<uint32_t, size_t{kGroupRows} * kMaxColumns> totals;
    const bool halves = rule.result == Type::f16;
    if ((group[0].in(keeps)[0] & 1) == 0) {
      std::fill_n(totals.begin(), kGroupRows * columns, 0);
    } else if (halves) {
      for_sums(group, [&](uint64_t bits, uint32_t at) {
        totals[at] = sum_of_bits(Type::f16, bits);
        totals[at + 1] = sum_of_bits(Type::f16, bits >> 16);
      });
    } else {
      for_sums(group,
               [&](uint64_t bits, uint32_t at) { totals[at] = static_cast<uint32_t>(bits); });
    }
    add_product(rule, left, right, totals.data());
    for_sums(group, [&](uint64_t& bits, uint32_t at) {
      bits = halves
                 ? bits_of_sum(Type::f16, totals[at]) | bits_of_sum(Type::f16, totals[at + 1]) << 16
                 : totals[at];
    });
    for (Warp& warp : group) {
      warp.at_wgmma.reset();
      warp.matrix_groups.last_time = operation.stamp.time;
    }
    group[0].counters().shared_accesses += kGroupWarps;
  }
};

/// The N of `m64nNkK`.
uint32_t take_columns(Decoder& d, uint32_t depth) {
  for (uint32_t columns = 8; columns <= kMaxColumns; columns += 8) {
    if (d.take(fmt::format("m64n{}k{}", columns, depth))) return columns;
  }
  d.fail_unsupported();
}

void multiply_in_group(Decoder& d) {
  GroupProduct product = {.rule = {d.take_type(), d.take("satfinite"), 90, true}};
  MatrixOperand &a = product.a, &b = product.b;
  a.type = d.take_type();
  b.type = d.take_type();
  if (!takes_types(a.type, b.type, product.rule.result)) d.fail_unsupported();
  product.columns = take_columns(d, kDepthBytes / size_of(a.type));
  product.sums = d.targets(0, product.columns * size_of(product.rule.result) / 8);
  if (d.operand(1).kind == Operand::Kind::list) {
    a.registers = d.sources(1, 4, Type::b32);
  } else {
    a.descriptor = d.source(1);
  }
  b.descriptor = d.source(2);
  product.keeps = d.source(3, Type::pred);
  size_t next = 4;
  const auto take_choice = [&](int64_t no, int64_t yes) {
    const auto given = static_cast<int64_t>(d.immediate(next++));
    if (given != no && given != yes)
      d.fail(fmt::format("operand {} must be {} or {}", next, no, yes));
    return given == yes;
  };
  if (!is_integer(a.type)) {
    a.negated = take_choice(1, -1);
    b.negated = take_choice(1, -1);
  }
  if (is_half(a.type)) {
    a.transposed = a.registers.empty() && take_choice(0, 1);
    b.transposed = take_choice(0, 1);
  }
  d.linker.watch(product.sums);
  d.linker.watch(a.registers);
  d.emit(std::move(product));
  d.instruction.awaited = "the rest of its warpgroup";
  d.instruction.until = [](Warp& warp, Mask) { return !warp.at_wgmma; };
}

void wait_for_products(Decoder& d) {
  d.emit([spared = d.immediate(0)](Warp& warp, Mask) {
    MatrixGroups& groups = warp.matrix_groups;
    uint32_t time = 0;
    for (; groups.committed.size() > spared; groups.committed.pop_front()) {
      time = groups.committed.front();
      ++groups.completed;
    }
    if (time == 0) return;
    Timeline& timeline = warp.launch.timeline;
    timeline.learn(warp.block.order, warp.index, kAllLanes,
                   timeline.end_of({time, warp.group_leader() * kLanes, 0, kMatrix}));
  });
}

void warpgroup_matrix(Decoder& d) {
  take_warpgroup_sync(d);
  if (d.take("mma_async")) return multiply_in_group(d);
  if (d.take("wait_group")) return wait_for_products(d);
  if (d.take("fence")) return d.emit([](Warp& warp, Mask) { ++warp.matrix_groups.fences; });
  d.require_one({"commit_group"});
  d.emit([](Warp& warp, Mask) {
    warp.matrix_groups.committed.push_back(warp.matrix_groups.last_time);
  });
}

/// A warp that asks for more registers waits until others of its block have given them up.
void set_register_count(Decoder& d) {
  take_warpgroup_sync(d);
  d.require_one({"inc", "dec"});
  d.require_one({"u32"});
  const uint64_t count = d.immediate(0);
  if (count < 24 || count > 256 || count % 8 != 0) {
    d.fail("the count must be a multiple of 8 from 24 to 256");
  }
  d.instruction.awaited = kRegistersAwaited;
  d.instruction.until = [count = static_cast<uint32_t>(count)](Warp& warp, Mask) {
    if (warp.launch.program.registers == 0) return true;
    const int64_t more = int64_t{count} - warp.register_count;
    if (more > warp.block.spare_registers) return false;
    warp.block.spare_registers -= more;
    warp.register_count = count;
    return true;
  };
}

constexpr Opcode kWarpgroupOpcodes[] = {{"wgmma", warpgroup_matrix},
                                        {"setmaxnreg", set_register_count}};

}  // namespace

std::span<const Opcode> warpgroup_opcodes() { return kWarpgroupOpcodes; }

}  // namespace loopwright::sim
