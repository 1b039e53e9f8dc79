// tensorize over operands whose tiles are not in their last dimensions.

#include <fmt/core.h>

#include "schedule/harness.h"

namespace loopwright {
namespace {

using testing::HasSubstr;

/// A product of a 16 by 16 matrix, stored with that shape as `W[element]`, and a vector.
Function packed_product(const std::string& shape, const std::string& element) {
  return program(R"(
def f(W: T.Buffer(()" +
                 shape +
                 R"(), "int32"), V: T.Buffer((16,), "int32"), Y: T.Buffer((16,), "int32")):
    for r, c in T.grid(16, 16):
        with T.block("Y"):
            j, k = T.axis.remap("SR", [r, c])
            with T.init():
                Y[j] = 0
            Y[j] = Y[j] + W[)" +
                 element + "] * V[k]\n");
}

/// An intrinsic on tiles of `rows` by `columns`, whose matrix is `M[element]` of that shape.
struct TileProduct {
  int rows;
  int columns;
  std::string shape;
  std::string element = "j, k";

  Function with_body(const std::string& matrix, const std::string& body) const {
    return program(fmt::format(R"(
def tile(m: T.handle, U: T.Buffer(({1},), "int32"), Z: T.Buffer(({0},), "int32")):
    pitch = T.int32()
    M = T.match_buffer(m, ({2}), "int32"{3})
    {4}
)",
                               rows, columns, shape, matrix, body));
  }
  Function loops() const {
    return with_body(
        "", fmt::format("for j, k in T.grid({}, {}):\n        Z[j] = Z[j] + M[{}] * U[k]", rows,
                        columns, element));
  }
  /// It passes the pitch of the rows, or else relies on their being dense.
  Function call(bool pitched) const {
    return with_body(pitched ? ", strides=(pitch, 1)" : "",
                     fmt::format("T.call_extern('void', 'tile', M.access_ptr('r'), {}, "
                                 "U.access_ptr('r'), Z.access_ptr('rw'))",
                                 pitched ? "pitch" : std::to_string(columns)));
  }

  std::string apply(const Function& function, const Function& implementation) const {
    Schedule s(function);
    s.add_tensor_intrinsic("tile", {loops(), implementation});
    s.apply_text(fmt::format(R"(
r, c = sch.get_loops("Y")
ro, ri = sch.split(r, [None, {}])
co, ci = sch.split(c, [None, {}])
sch.reorder(ro, co, ri, ci)
sch.decompose_reduction("Y", co)
sch.tensorize(ri, "tile")
sch.parallel(ro)
)",
                             rows, columns));
    const auto run = [&](const ExternCall& extern_call) {
      const auto at = [&](size_t argument) {
        return static_cast<int32_t*>(extern_call.arguments[argument].as_pointer());
      };
      for (int step = 0; step < rows * columns; ++step) {
        const int64_t place = step / columns * extern_call.arguments[1].as_int() + step % columns;
        at(3)[step / columns] +=
            static_cast<int32_t>(int64_t{at(0)[place]} * at(2)[step % columns]);
      }
      return Scalar();
    };
    EXPECT_TRUE(same_results(function, s.function(), {}, {.call_extern = run}));
    EXPECT_TRUE(structural_equal(parse_function(to_text(s.function())), s.function()));
    return to_text(s.function());
  }
};

Function interleaved() { return packed_product("4, 4, 4, 4", "j // 4, j % 4, k // 4, k % 4"); }

TEST(PackedOperand, AWindowSkipsTheDimensionsThatDoNotMove) {
  const TileProduct tile{4, 4, "4, 4"};
  EXPECT_THAT(tile.apply(interleaved(), tile.loops()), HasSubstr("(W[j_o, 0:4, k_o, 0:4], (4, 4)"));
  tile.apply(interleaved(), tile.call(true));
  tile.apply(packed_product("4, 4, 4, 4", "j >> 2, j & 3, k >> 2, k & 3"), tile.call(true));
  tile.apply(packed_product("4, 4, 4, 4", "k // 4, j // 4, j % 4, k % 4"), tile.call(false));
  tile.apply(packed_product("4, 4, 4, 4", "j % 4, k % 4, j // 4, k // 4"), tile.loops());
  const TileProduct part{2, 2, "2, 2"};
  part.apply(interleaved(), part.call(true));
}

TEST(PackedOperand, AParameterMayBeAReshapeOfItsTile) {
  const TileProduct large{8, 8, "8, 8"};
  large.apply(interleaved(), large.loops());
  large.apply(interleaved(), large.call(true));
  const TileProduct flat{4, 4, "16,", "j * 4 + k"};
  flat.apply(packed_product("4, 4, 4, 4", "j // 4, k // 4, j % 4, k % 4"), flat.call(false));
  const TileProduct packed{8, 8, "2, 4, 2, 4", "j // 4, j % 4, k // 4, k % 4"};
  packed.apply(interleaved(), packed.loops());
  packed.apply(packed_product("16, 16", "j, k"), packed.loops());
}

TEST(PackedOperand, RefusesAnotherArrangement) {
  const auto fails = [](const TileProduct& tile, const Function& function,
                        const Function& implementation, std::string_view cause) {
    return throws([&] { tile.apply(function, implementation); }, ErrorCode::refused, {cause});
  };
  const TileProduct tile{4, 4, "4, 4"};
  EXPECT_TRUE(fails(tile, interleaved(), tile.call(false), "stride 16"));
  EXPECT_TRUE(fails(tile, packed_product("4, 4, 4, 4", "k // 4, k % 4, j // 4, j % 4"),
                    tile.loops(), "differs"));
  EXPECT_TRUE(fails(tile, packed_product("4, 4, 4, 4", "j // 4, j % 4, k // 4, (k + 1) % 4"),
                    tile.loops(), "differs"));
  const TileProduct large{8, 8, "8, 8"};
  EXPECT_TRUE(fails(large, packed_product("4, 4, 4, 4", "j // 4, k // 4, j % 4, k % 4"),
                    large.loops(), "differs"));
  const TileProduct flat{4, 4, "16,", "j * 4 + k"};
  EXPECT_TRUE(fails(flat, interleaved(), flat.loops(), "no strides reach"));
}

}  // namespace
}  // namespace loopwright
