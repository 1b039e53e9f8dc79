// The tensor-core instructions, in which a whole warp holds a matrix in its registers.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "sim/check/access.h"
#include "sim/instructions/numbers.h"
#include "sim/instructions/tensor_core.h"

namespace loopwright::sim {
namespace {

constexpr size_t kMaxElements = 512;

/// The elements of a matrix by rows, each in the low bits.
using Elements = std::array<uint64_t, kMaxElements>;

/// A matrix spread over a warp. It is cut into tiles of 8 rows and 4 * `run` columns, which are
/// numbered down and then across. In a tile, each four lanes hold a row, `run` elements each.
/// A lane packs its elements into registers from the low bits up. B is held as its transpose.
/// This is the documented layout of mma. That of wmma is unspecified, and here it is the same.
struct Fragment {
  Type type;
  uint32_t rows;
  uint32_t columns;
  uint32_t run;
  std::vector<Slot> registers;

  uint32_t per_register() const { return std::max(1U, 4 / size_of(type)); }
  uint32_t per_lane() const { return rows * columns / kLanes; }

  uint32_t position(uint32_t lane, uint32_t element) const {
    const uint32_t tile = element % per_lane() / run;
    const uint32_t corner = tile % (rows / 8) * 8 * columns + tile / (rows / 8) * 4 * run;
    return corner + element % run + lane / 4 * columns + lane % 4 * run;
  }

  void gather(const Warp& warp, Elements& matrix) const {
    for (uint32_t element = 0; element < per_lane(); ++element) {
      const Row& row = warp.in(registers[element / per_register()]);
      const uint32_t shift = element % per_register() * 8 * size_of(type);
      for (uint32_t lane = 0; lane < kLanes; ++lane) {
        matrix[position(lane, element)] = row[lane] >> shift;
      }
    }
  }

  void scatter(Warp& warp, const Elements& matrix) const {
    const Extend<uint64_t> low{64 - 8 * size_of(type)};
    for (const Slot slot : registers) warp.out(slot) = {};
    for (uint32_t element = 0; element < registers.size() * per_register(); ++element) {
      Row& row = warp.out(registers[element / per_register()]);
      const uint32_t shift = element % per_register() * 8 * size_of(type);
      for (uint32_t lane = 0; lane < kLanes; ++lane) {
        row[lane] |= low(matrix[position(lane, element)]) << shift;
      }
    }
  }

  void read_factors(const Warp& warp, Factors& factors) const {
    for (uint32_t element = 0; element < per_lane(); element += per_register()) {
      const Row& row = warp.in(registers[element / per_register()]);
      const uint32_t corner = position(0, element);
      const uint32_t first = corner % columns * rows + corner / columns;
      for (uint32_t lane = 0; lane < kLanes; ++lane) {
        factors.set(first + lane % 4 * run * rows + lane / 4, rows, &row[lane], per_register());
      }
    }
  }
};

struct Shape {
  uint32_t m = 0;
  uint32_t n = 0;
  uint32_t k = 0;
};

Shape take_shape(Decoder& d) {
  constexpr Shape kShapes[] = {{8, 8, 4},   {8, 8, 16},  {16, 8, 4},   {16, 8, 8},  {16, 8, 16},
                               {16, 8, 32}, {16, 16, 8}, {16, 16, 16}, {8, 32, 16}, {32, 8, 16}};
  for (const Shape& shape : kShapes) {
    if (d.take(fmt::format("m{}n{}k{}", shape.m, shape.n, shape.k))) return shape;
  }
  d.fail_unsupported();
}

void require_whole_warp(Decoder& d) {
  d.require_one({"sync"});
  d.take("aligned");
  d.instruction.flow = Flow::meet_warp;
}

enum class Role : uint8_t { a, b, accumulator };

Fragment take_fragment(Decoder& d, size_t operand, bool is_result, Role role, Shape shape,
                       Type type) {
  Fragment fragment = {type, role == Role::b ? shape.n : shape.m,
                       role == Role::accumulator ? shape.n : shape.k};
  fragment.run = role == Role::accumulator ? 2 : fragment.per_register();
  if (is_pair(type) || type == Type::pred || fragment.columns % (4 * fragment.run) != 0 ||
      fragment.run % fragment.per_register() != 0) {
    d.fail_unsupported();
  }
  // wmma gives float16 operands eight registers whatever the shape, and repeats the elements.
  const bool padded = d.opcode() == "wmma" && type == Type::f16 && role != Role::accumulator;
  const uint32_t count = padded ? 8 : fragment.per_lane() / fragment.per_register();
  fragment.registers = is_result ? d.targets(operand, count) : d.sources(operand, count, type);
  return fragment;
}

/// These are fused multiply-adds, in order.
void multiply_doubles(Decoder& d, const Fragment& a, const Fragment& b, const Fragment& c,
                      const Fragment& result) {
  d.emit([=](Warp& warp, Mask) {
    Elements left, right, sums;
    a.gather(warp, left);
    b.gather(warp, right);
    c.gather(warp, sums);
    for (uint32_t i = 0; i < c.rows * c.columns; ++i) {
      for (uint32_t k = 0; k < a.columns; ++k) {
        sums[i] = to_bits(std::fma(from_bits<double>(left[i / c.columns * a.columns + k]),
                                   from_bits<double>(right[i % c.columns * a.columns + k]),
                                   from_bits<double>(sums[i])));
      }
    }
    result.scatter(warp, sums);
  });
}

void multiply_add(Decoder& d) {
  require_whole_warp(d);
  const Shape shape = take_shape(d);
  const bool a_by_rows = d.require_one({"row", "col"}) == 0;
  const bool b_by_rows = d.require_one({"row", "col"}) == 0;
  if (d.opcode() == "mma" && (!a_by_rows || b_by_rows)) d.fail_unsupported();
  const bool saturates = d.take("satfinite");
  d.take("rn");
  const bool names_operands = d.modifiers().size() > 2;
  const Type result_type = d.take_type();
  const Type a_type = names_operands ? d.take_type() : Type::f16;
  const Type b_type = names_operands ? d.take_type() : Type::f16;
  const Fragment a = take_fragment(d, 1, false, Role::a, shape, a_type);
  const Fragment b = take_fragment(d, 2, false, Role::b, shape, b_type);
  const Fragment c = take_fragment(d, 3, false, Role::accumulator, shape, d.take_type());
  const Fragment result = take_fragment(d, 0, true, Role::accumulator, shape, result_type);
  if (a_type == Type::f64 && b_type == a_type && c.type == a_type && result_type == a_type) {
    return multiply_doubles(d, a, b, c, result);
  }
  if (!takes_types(a_type, b_type, c.type) || !takes_types(a_type, b_type, result_type)) {
    d.fail_unsupported();
  }
  d.emit([=](Warp& warp, Mask) {
    Factors left(a_type, shape.k, shape.m), right(b_type, shape.k, shape.n);
    a.read_factors(warp, left);
    b.read_factors(warp, right);
    Elements matrix;
    c.gather(warp, matrix);
    std::array<uint32_t, kMaxElements> sums;
    const uint32_t count = shape.m * shape.n;
    for (uint32_t i = 0; i < count; ++i) sums[i] = sum_of_bits(c.type, matrix[i]);
    add_product({result_type, saturates, warp.launch.options.compute_capability}, left, right,
                sums.data());
    for (uint32_t i = 0; i < count; ++i) matrix[i] = bits_of_sum(result_type, sums[i]);
    result.scatter(warp, matrix);
  });
}

/// A matrix in memory, as `lines` of contiguous elements that lie `stride` elements apart.
struct StoredMatrix {
  Access access;
  Address address;
  Slot stride;
  uint32_t element_size;
  uint32_t lines;
  uint32_t length;
  bool transposed;  ///< Whether the lines are the columns of the fragment.

  /// Moves the matrix to or from memory, in pieces that the lanes take in turn.
  void transfer(Warp& warp, Elements& matrix) const {
    const uint32_t per_piece = access.size / element_size;
    const uint32_t per_line = length / per_piece;
    const uint64_t line_bytes = (warp.in(stride)[0] & UINT32_MAX) * element_size;
    for (uint32_t first = 0; first < lines * per_line; first += kLanes) {
      const Mask lanes = kAllLanes >> (kLanes - std::min(kLanes, lines * per_line - first));
      Row addresses = warp.in(address.base);
      for (const uint32_t lane : Lanes{lanes}) {
        const uint64_t piece = first + lane;
        addresses[lane] += piece / per_line * line_bytes + piece % per_line * access.size;
      }
      const Pointers pointers = access_memory(warp, access, lanes, addresses, address.offset);
      for (uint32_t i = 0; i < count_lanes(lanes) * per_piece; ++i) {
        const uint32_t index = first * per_piece + i;
        void* held = &matrix[transposed ? index % length * lines + index / length : index];
        void* stored = pointers[i / per_piece] + size_t{i % per_piece} * element_size;
        std::memcpy(access.writes() ? stored : held, access.writes() ? held : stored, element_size);
      }
    }
  }
};

void transfer_fragment(Decoder& d, bool stores) {
  require_whole_warp(d);
  const auto role = static_cast<Role>(std::min<size_t>(d.require_one({"a", "b", "c", "d"}), 2));
  const bool transposed = (d.require_one({"row", "col"}) == 1) != (role == Role::b);
  const Shape shape = take_shape(d);
  const Fragment fragment = take_fragment(d, stores ? 1 : 0, !stores, role, shape, d.take_type());
  const uint32_t size = size_of(fragment.type);
  const uint32_t length = transposed ? fragment.rows : fragment.columns;
  const StoredMatrix stored = {.access = {.kind = stores ? Access::Kind::write : Access::Kind::read,
                                          .space = d.take_space(),
                                          .size = std::min(16U, length * size)},
                               .address = d.address(stores ? 0 : 1),
                               .stride = d.count() > 2 ? d.source(2) : d.constant(length),
                               .element_size = size,
                               .lines = fragment.rows * fragment.columns / length,
                               .length = length,
                               .transposed = transposed};
  d.emit([=](Warp& warp, Mask) {
    Elements matrix = {};
    if (stores) fragment.gather(warp, matrix);
    // Which lane touches which element is unspecified, so the warp acts as one.
    warp.launch.timeline.sync_warp(warp.block.order, warp.index, kAllLanes);
    stored.transfer(warp, matrix);
    warp.launch.timeline.sync_warp(warp.block.order, warp.index, kAllLanes);
    if (!stores) fragment.scatter(warp, matrix);
  });
}

void warp_matrix(Decoder& d) {
  const size_t action = d.require_one({"load", "store", "mma"});
  action == 2 ? multiply_add(d) : transfer_fragment(d, action == 1);
}

/// ldmatrix and stmatrix: lanes 8i to 8i + 7 give the addresses of the rows of 8x8 matrix i.
void transfer_tiles(Decoder& d) {
  const bool stores = d.opcode() == "stmatrix";
  require_whole_warp(d);
  d.require_one({"m8n8"});
  d.require_one({"b16"});
  const uint32_t count = 1U << d.require_one({"x1", "x2", "x4"});
  const bool transposes = d.take("trans");
  const Access access = {stores ? Access::Kind::write : Access::Kind::read, d.take_space(), 16};
  const Address address = d.address(stores ? 0 : 1);
  const Fragment tiles = {Type::b16, 8 * count, 8, 2,
                          stores ? d.sources(1, count, Type::b32) : d.targets(0, count)};
  d.emit([=](Warp& warp, Mask) {
    const Pointers rows = access_memory(warp, access, kAllLanes >> (kLanes - tiles.rows),
                                        warp.in(address.base), address.offset);
    Elements matrix = {};
    if (stores) tiles.gather(warp, matrix);
    for (size_t i = 0; i < size_t{8} * tiles.rows; ++i) {
      void* held = &matrix[transposes ? i / 64 * 64 + i % 8 * 8 + i / 8 % 8 : i];
      void* stored = rows[i / 8] + i % 8 * 2;
      std::memcpy(stores ? stored : held, stores ? held : stored, 2);
    }
    if (!stores) tiles.scatter(warp, matrix);
  });
}

constexpr Opcode kMatrixOpcodes[] = {
    {"mma", multiply_add},
    {"wmma", warp_matrix},
    {"ldmatrix", transfer_tiles},
    {"stmatrix", transfer_tiles},
};

}  // namespace

std::span<const Opcode> matrix_opcodes() { return kMatrixOpcodes; }

}  // namespace loopwright::sim
