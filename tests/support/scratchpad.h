#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "auto/auto_schedule.h"
#include "ir/builder.h"
#include "transforms/memory.h"

// Programs for a scratchpad, and the best schedules of small ones by enumeration.

namespace loopwright {

inline Target with_spm(int64_t bytes) { return Target::cpu().with_capacity("spm", bytes); }

inline ScopeMemory spm_memory(const Function& function) {
  for (const ScopeMemory& scope : memory_report(function).scopes) {
    if (scope.scope == "spm") return scope;
  }
  return {};
}

inline int64_t bytes_moved(const ScopeMemory& scope) {
  return *scope.bytes_in.as_int() + *scope.bytes_out.as_int();
}

inline int64_t parameter_bytes(const Function& function) {
  int64_t bytes = 0;
  for (const Param& param : function.params)
    bytes += *param.buffer.element_count().as_int() * size_of(param.buffer.dtype());
  return bytes;
}

/// Quantized layers on images of [rows, columns, channels].
struct Int8Layers {
  FunctionBuilder f{"network"};
  int count = 0;

  std::string name(const std::string& kind) const { return kind + std::to_string(count); }

  Buffer narrowed(const Buffer& sums) {
    const Buffer bias = f.input(name("B"), i32, {sums.shape()[2]});
    return f.compute(name("q"), sums.shape(), [&](Expr y, Expr x, Expr c) {
      return cast(i8, min(max((sums(y, x, c) + bias(c)) >> 6, -128), 127));
    });
  }

  /// With no `channels` it is depthwise.
  Buffer conv(Buffer in, std::optional<Expr> channels, int size, int stride = 1) {
    ++count;
    const std::vector<Expr> shape = in.shape();
    const int rim = size / 2;
    if (rim > 0) {
      in = f.compute(name("pad"), {shape[0] + 2 * rim, shape[1] + 2 * rim, shape[2]},
                     [&](Expr y, Expr x, Expr c) {
                       return if_then_else(
                           in_range(y, {rim, shape[0]}) && in_range(x, {rim, shape[1]}),
                           in(y - rim, x - rim, c), constant(i8, -3));
                     });
    }
    const ReduceAxis u = reduce_axis("u", size), v = reduce_axis("v", size),
                     r = reduce_axis("r", shape[2]);
    const Buffer w = channels ? f.input(name("W"), i8, {*channels, size, size, shape[2]})
                              : f.input(name("W"), i8, {size, size, shape[2]});
    return narrowed(f.compute(
        name("sums"),
        {ceildiv(shape[0], stride), ceildiv(shape[1], stride), channels.value_or(shape[2])},
        [&](Expr y, Expr x, Expr c) {
          const Expr pixel = cast(i32, in(stride * y + u, stride * x + v, channels ? Expr(r) : c));
          return channels ? sum(pixel * cast(i32, w(c, u, v, r)), u, v, r)
                          : sum(pixel * cast(i32, w(u, v, c)), u, v);
        }));
  }

  Buffer add(const Buffer& a, const Buffer& b) {
    return f.compute(name("add"), a.shape(), [&](Expr y, Expr x, Expr c) {
      return cast(i8, (cast(i32, a(y, x, c)) + cast(i32, b(y, x, c))) >> 1);
    });
  }

  Buffer pool(const Buffer& in, int size) {
    const ReduceAxis u = reduce_axis("u", size), v = reduce_axis("v", size);
    return f.compute(name("pool"), {in.shape()[0] / size, in.shape()[1] / size, in.shape()[2]},
                     [&](Expr y, Expr x, Expr c) {
                       return reduce_max(in(size * y + u, size * x + v, c), u, v);
                     });
  }

  Function ending_in(const Buffer& last) {
    f.output(last);
    return f.build();
  }
};

/// A convolution, a depthwise and a pointwise one, a residual branch and a pool.
inline Function residual_network(int side, int channels) {
  Int8Layers n;
  const Buffer x = n.f.input("X", i8, {side, side, channels});
  const Buffer wide = n.conv(n.conv(x, 2 * channels, 3), std::nullopt, 3);
  return n.ending_in(n.pool(n.add(n.conv(wide, channels, 1), x), 2));
}

/// Residual blocks whose two branches both have a stride.
inline Function strided_network(int side, int channels, int blocks) {
  Int8Layers n;
  Buffer x = n.conv(n.f.input("X", i8, {side, side, 3}), channels, 3);
  for (int block = 1; block <= blocks; ++block) {
    const Buffer main = n.conv(n.conv(x, channels << block, 3, 2), channels << block, 3);
    x = n.add(main, n.conv(x, channels << block, 1, 2));
  }
  return n.ending_in(x);
}

inline Function mobilenet_v2() {
  struct Blocks {
    int expansion, channels, count, stride;
  };
  Int8Layers n;
  Buffer x = n.conv(n.f.input("X", i8, {224, 224, 3}), 32, 3, 2);
  for (const Blocks& row : {Blocks{1, 16, 1, 1},
                            {6, 24, 2, 2},
                            {6, 32, 3, 2},
                            {6, 64, 4, 2},
                            {6, 96, 3, 1},
                            {6, 160, 3, 2},
                            {6, 320, 1, 1}}) {
    for (int at = 0; at < row.count; ++at) {
      const Buffer wide = row.expansion == 1 ? x : n.conv(x, x.shape()[2] * row.expansion, 1);
      const Buffer y =
          n.conv(n.conv(wide, std::nullopt, 3, at == 0 ? row.stride : 1), row.channels, 1);
      x = at == 0 ? y : n.add(y, x);
    }
  }
  x = n.conv(x, 1280, 1);
  const ReduceAxis u = reduce_axis("u", 7), v = reduce_axis("v", 7);
  const Buffer total = n.f.compute(
      "total", {1, 1, 1280}, [&](Expr, Expr, Expr c) { return sum(cast(i32, x(u, v, c)), u, v); });
  const Buffer mean = n.f.compute(
      "mean", total.shape(), [&](Expr y, Expr z, Expr c) { return cast(i8, total(y, z, c) / 49); });
  return n.ending_in(n.conv(mean, 1000, 1));
}

inline Function plain_product(int m, int n, int k) {
  FunctionBuilder f("product");
  const Buffer a = f.input("A", i32, {m, k});
  const Buffer b = f.input("B", i32, {k, n});
  const ReduceAxis r = reduce_axis("r", k);
  f.output(f.compute("C", {m, n}, [&](Expr i, Expr j) { return sum(a(i, r) * b(r, j), r); }));
  return f.build();
}

/// Two stencils, the second with a stride.
inline Function two_stencils(int rows, int columns, int stride) {
  FunctionBuilder f("stencils");
  const Buffer a = f.input("A", i32, {rows * stride + 4, columns + 4});
  const Buffer b = f.compute("B", {rows * stride + 2, columns + 2}, [&](Expr y, Expr x) {
    return a(y, x) * 3 - a(y + 1, x + 2) + a(y + 2, x + 1);
  });
  f.output(f.compute("C", {rows, columns}, [&](Expr y, Expr x) {
    return b(y * stride, x + 1) - b(y * stride + 1, x) * b(y * stride + 2, x + 2);
  }));
  return f.build();
}

/// For each arena, the fewest bytes that a schedule moves in it.
class BestSchedules {
 public:
  /// Of one of the two programs above, with each pair of `tiles`, both orders of the tile loops,
  /// and each value at each loop, sliding or not.
  BestSchedules(const Function& function, const std::vector<int64_t>& tiles) {
    const bool is_product = function.name == "product";
    for (const int64_t rows : tiles) {
      for (const int64_t columns : tiles) {
        for (const bool by_rows : {true, false}) {
          Schedule s(function);
          const BlockRef out = s.cache_write("C", 0, "spm");
          const auto [y, x] = s.loops<2>(out);
          const auto [yo, yi] = s.split(y, rows);
          const auto [xo, xi] = s.split(x, columns);
          std::vector<LoopRef> loops = {by_rows ? yo : xo, by_rows ? xo : yo};
          s.reorder(loops[0], loops[1], yi, xi);
          loops.insert(loops.begin(), s.add_unit_loop(loops[0]));
          s.compute_at("C", loops[2], true);
          if (is_product) {
            const std::vector<LoopRef> all = s.get_loops("C");
            loops.insert(loops.end(), {all[5], all[by_rows ? 3 : 4], all[by_rows ? 4 : 3]});
            s.reorder(loops[3], loops[4], loops[5]);
            const std::vector<BlockRef> copies = {s.cache_read("C", "A", "spm"),
                                                  s.cache_read("C", "B", "spm")};
            place(s, copies, loops, {});
          } else {
            s.set_scope("B", 0, "spm");
            const BlockRef copy = s.cache_read("B", "A", "spm");
            place(s, {copy, "B"}, loops, {});
          }
        }
      }
    }
  }

  size_t count() const { return count_; }
  const std::map<int64_t, int64_t>& by_arena() const { return moved_; }
  int64_t within(int64_t capacity) const {
    int64_t least = INT64_MAX;
    for (const auto& [arena, moved] : moved_)
      least = arena <= capacity ? std::min(least, moved) : least;
    return least;
  }

 private:
  using Rolls = std::vector<std::pair<BlockRef, LoopRef>>;

  void place(Schedule s, std::vector<BlockRef> blocks, const std::vector<LoopRef>& loops,
             const Rolls& rolls) {
    if (blocks.empty()) {
      for (const auto& [block, loop] : rolls) s.rolling_buffer(block, 0, loop);
      const ScopeMemory memory = spm_memory(s.function());
      int64_t& least = moved_.try_emplace(*memory.arena_bytes, INT64_MAX).first->second;
      least = std::min(least, bytes_moved(memory));
      ++count_;
      return;
    }
    const BlockRef block = blocks.back();
    blocks.pop_back();
    for (const LoopRef& loop : loops) {
      try {
        Schedule placed = s;
        placed.compute_at(block, loop);
        place(placed, blocks, loops, rolls);
        Schedule(placed).rolling_buffer(block, 0, loop);
        Rolls more = rolls;
        more.emplace_back(block, loop);
        place(placed, blocks, loops, more);
      } catch (const Error& error) {
        if (error.code() != ErrorCode::refused) throw;
      }
    }
  }

  std::map<int64_t, int64_t> moved_;
  size_t count_ = 0;
};

}  // namespace loopwright
