// What `auto` makes of chains of stencils, of windows and of their padding.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "auto/auto_schedule.h"
#include "codegen/arguments.h"
#include "codegen/reference.h"
#include "ir/builder.h"
#include "ir/text.h"

namespace loopwright {
namespace {

using testing::HasSubstr;
using testing::Not;

/// Its caches are so small that every stage is worth fusing.
constexpr CpuMachine kSmallCaches = {.vector_bytes = 32,
                                     .vector_registers = 16,
                                     .l1_bytes = 16 << 10,
                                     .l2_bytes = 64 << 10,
                                     .threads = 2,
                                     .l3_bytes = 64 << 10};

/// The explanation and the program, once that has given the right results at each of `calls`.
std::string planned(const Function& function, const std::vector<Sizes>& calls = {{}},
                    const CpuMachine& machine = kSmallCaches) {
  Schedule schedule(function);
  const std::string plan = to_text(auto_schedule(schedule, machine, calls.front()));
  const Kernel kernel = compile(schedule.function(), Target::cpu(), {.threads = 2});
  EXPECT_TRUE(kernel.remarks().empty()) << kernel.remarks().front().message;
  for (const Sizes& sizes : calls)
    EXPECT_NO_THROW(Reference(function, make_arguments(function, {.sizes = sizes})).check(kernel))
        << plan;
  return plan + to_text(schedule.function());
}

/// Two gradients, and two stencils after them, all with clamped edges.
Function edges() {
  FunctionBuilder f("edges");
  const Var h = f.size("h");
  const Var w = f.size("w");
  const auto at = [&](const Buffer& image, const Expr& y, const Expr& x) {
    return image(min(max(y, 0), h - 1), min(max(x, 0), w - 1));
  };
  const Buffer in = f.input("I", i32, {h, w});
  const Buffer a = f.compute("A", {h, w}, [&](Expr y, Expr x) {
    return at(in, y - 1, x + 1) * 3 - at(in, y + 1, x - 1) * 5 + at(in, y, x + 1) * in(y, x);
  });
  const Buffer b = f.compute("B", {h, w}, [&](Expr y, Expr x) {
    return at(in, y - 1, x - 1) * 7 - at(in, y + 1, x + 1) * 9 + at(in, y, x - 1) * in(y, x);
  });
  const auto cross = [&](const Buffer& image, const Expr& y, const Expr& x) {
    return at(image, y - 1, x) + at(image, y + 1, x) - at(image, y, x - 1) * at(image, y, x + 1);
  };
  const Buffer c =
      f.compute("C", {h, w}, [&](Expr y, Expr x) { return cross(a, y, x) * cross(b, y, x); });
  f.output(f.compute("O", {h, w}, [&](Expr y, Expr x) { return cross(c, y, x); }));
  return f.build();
}

TEST(Stencils, SlideDownStripsAndShareTheirLoads) {
  const Sizes large = {{"h", 141}, {"w", 203}};
  for (const std::string& plan :
       {planned(specialize(edges(), large)),
        planned(edges(), {large, {{"h", 1}, {"w", 9}}, {{"h", 34}, {"w", 1}}})}) {
    EXPECT_THAT(plan, HasSubstr("in a window that slides"));
    EXPECT_THAT(plan, HasSubstr("sharing the loads"));
    EXPECT_THAT(plan, HasSubstr("T.parallel"));
    EXPECT_THAT(plan, Not(HasSubstr("gave up")));
  }
}

/// A padded 3 x 3 window over `side` x `side` x 24, with weights and a ReLU or else a maximum.
Function padded_window(bool channels_last, int side, bool pools) {
  const auto in_order = [&](const Expr& c, const Expr& y, const Expr& x) {
    return channels_last ? std::vector{y, x, c} : std::vector{c, y, x};
  };
  FunctionBuilder f("window");
  const auto stage = [&](const char* name, int length, const auto& value) {
    return f.compute(name, in_order(24, length, length), [&](Expr i, Expr j, Expr k) {
      return channels_last ? value(k, i, j) : value(i, j, k);
    });
  };
  const Buffer in = f.input("I", f32, in_order(24, side, side));
  const Buffer weights = f.input("W", f32, in_order(24, 3, 3));
  const Buffer padded = stage("P", side + 2, [&](Expr c, Expr y, Expr x) {
    return if_then_else(1 <= y && y <= side && 1 <= x && x <= side,
                        in.load(in_order(c, y - 1, x - 1)), constant(f32, pools ? NAN : 0.0));
  });
  const ReduceAxis u = reduce_axis("u", 3);
  const ReduceAxis v = reduce_axis("v", 3);
  const Buffer sums = stage("C", side, [&](Expr c, Expr y, Expr x) {
    const Expr tap = padded.load(in_order(c, y + u, x + v));
    return pools ? reduce_max(tap, u, v) : sum(tap * weights.load(in_order(c, u, v)), u, v);
  });
  f.output(stage("O", side, [&](Expr c, Expr y, Expr x) {
    return max(sums.load(in_order(c, y, x)) + weights.load(in_order(c, 0, 0)), constant(f32, 0.0));
  }));
  return f.build();
}

TEST(Windows, ReadAroundTheirPaddingUnlessRowsAreShort) {
  for (const bool pools : {false, true}) {
    const std::string inlined = "into the border";
    EXPECT_THAT(planned(padded_window(true, 7, pools)), HasSubstr(inlined));
    EXPECT_THAT(planned(padded_window(false, 27, pools)), HasSubstr(inlined));
    EXPECT_THAT(planned(padded_window(false, 7, pools)), Not(HasSubstr(inlined)));
  }
}

TEST(Windows, ApplyTheirEpilogueInRegisters) {
  EXPECT_THAT(planned(padded_window(true, 9, false)),
              HasSubstr("applying it to each tile of block C"));
}

TEST(Products, OfMixedBytesTakeFourStepsAtOnceOnAvx512) {
  for (const int rows : {1, 21}) {
    FunctionBuilder f("bytes");
    const Buffer x = f.input("X", u8, {rows, 200});
    const Buffer w = f.input("W", i8, {80, 200});
    const ReduceAxis k = reduce_axis("k", 200);
    f.output(f.compute("Y", {rows, 80}, [&](Expr i, Expr j) {
      return sum(cast(i32, x(i, k)) * cast(i32, w(j, k)), k);
    }));
    const Function bytes = f.build();
    const CpuMachine wide = {.vector_bytes = 64, .vector_registers = 32};
    EXPECT_THAT(planned(bytes, {{}}, wide), HasSubstr("four steps"));
    EXPECT_THAT(planned(bytes), HasSubstr("two steps"));
    Schedule schedule(bytes);
    auto_schedule(schedule, wide);
    EXPECT_THAT(emit(schedule.function(), Target::cpu().with_vector_bytes(64)),
                HasSubstr("vpdpbusd"));
  }
}

}  // namespace
}  // namespace loopwright
