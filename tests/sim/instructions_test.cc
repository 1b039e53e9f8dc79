// Single instructions at their edges, with results worked out by hand. These need no toolkit.

#include <fmt/core.h>

#include "sim/kernels.h"
#include "support/errors.h"

namespace loopwright {
namespace {

/// A kernel `k` that runs `body`, and stores `w` (or, if the body sets it, `d`) for each thread.
std::string kernel_with(std::string_view body) {
  return fmt::format(R"(.version 8.0
.target sm_80
.address_size 64
.visible .entry k(.param .u64 out) {{
  .reg .b16 h, g; .reg .b32 w, v, id; .reg .b64 d, at; .reg .pred p, q;
  mov.u32 id, %tid.x; mov.b32 w, 0; mov.b64 d, 0;
  {}
  ld.param.u64 at, [out];
  mad.wide.u32 at, id, 8, at;
  {{ .reg .b64 wide; cvt.u64.u32 wide, w; or.b64 d, d, wide; }}
  st.global.u64 [at], d;
}})",
                     body);
}

std::vector<uint64_t> results_of(std::string_view body, int64_t threads) {
  const Tensor out = Tensor::zeros(u64, {threads});
  run_block(kernel_with(body), "k", threads, {{out}});
  return out.to_vector<uint64_t>();
}

void check(std::initializer_list<std::pair<std::string_view, uint64_t>> cases) {
  for (const auto& [body, expected] : cases) {
    EXPECT_EQ(fmt::format("{:#x}", results_of(body, 1)[0]), fmt::format("{:#x}", expected)) << body;
  }
}

TEST(Instructions, Integers) {
  check({
      {"add.sat.s32 w, 0x7fffffff, 5;", 0x7fffffff},
      {"sub.sat.s32 w, -2147483647, 5;", 0x80000000},
      {"add.cc.u32 v, -1, 1; addc.u32 w, 10, 20;", 31},
      {"sub.cc.u64 d, 0, 1; subc.u64 d, 10, 3;", 6},
      {"mad.lo.cc.u32 v, 0xffff, 0x10001, 1; madc.hi.u32 w, 0x10000, 0x30000, 4;", 8},
      {"mul.hi.s32 w, -2, 0x40000000;", 0xffffffff},
      {"mul.hi.u64 d, -1, -1;", ~uint64_t{1}},
      {"mul.hi.s64 d, -1, 5;", ~uint64_t{0}},
      {"mul.wide.s16 w, -3, 1000;", 0xfffff448},
      {"mul24.lo.s32 w, 0x00ffffff, 7;", 0xfffffff9},
      {"mul24.hi.u32 w, 0x800000, 0x000200;", 0x10000},
      {"div.s32 w, -2147483648, -1;", 0x80000000},
      {"div.s64 d, 0x8000000000000000, -1;", uint64_t{1} << 63},
      {"div.u32 w, 5, 0;", 0xffffffff},
      {"rem.s32 w, -7, 2;", 0xffffffff},
      {"abs.s32 w, -7;", 7},
      {"sad.s32 w, -3, 4, 100;", 107},
      {"dp4a.s32.u32 w, 0x01ff0203, 0xff040506, 1;", 255 - 4 + 10 + 18 + 1},
      {"dp2a.hi.s32.s32 w, 0xffff0003, 0x02050000, 0;", 13},
      {"vabsdiff4.u32.u32.u32 w, 0xff000102, 0x01100301, 0;", 0xfe100201},
      {"vabsdiff4.u32.u32.u32.add w, 0x0102, 0x0301, 10;", 13},
      {"shl.b32 w, 1, 32;", 0},
      {"shr.s32 w, -8, 100;", 0xffffffff},
      {"shr.u32 w, -8, 64;", 0},
      {"shf.l.wrap.b32 w, 0xab000000, 0x12, 40;", 0x12ab},
      {"shf.r.clamp.b32 w, 1, 2, 40;", 2},
      {"popc.b32 w, -1;", 32},
      {"clz.b32 w, 0;", 32},
      {"clz.b64 w, 0x100;", 55},
      {"brev.b32 w, 6;", 0x60000000},
      {"bfind.s32 w, -1;", 0xffffffff},
      {"bfind.shiftamt.u32 w, 0x10;", 27},
      {"fns.b32 w, 0xaaaaaaaa, 2, 2;", 5},
      {"fns.b32 w, 0xaaaaaaaa, 2, -1;", 1},
      {"bfe.s32 w, 0x00000f00, 8, 4;", 0xffffffff},
      {"bfe.u32 w, 0xf0000000, 28, 10;", 15},
      {"bfe.s32 w, -1, 3, 0;", 0},
      {"bfi.b32 w, 0xff, 0x1000, 4, 4;", 0x10f0},
      {"bmsk.clamp.b32 w, 30, 5;", 0xc0000000},
      {"szext.wrap.s32 w, 0x1c, 5;", 0xfffffffc},
      {"prmt.b32 w, 0x33228100, 0x77665544, 0x7902;", 0x77ff0022},
      {"lop3.b32 w, 0xf0, 0xcc, 0xaa, 0x6a;", 0x6a},
      {"cnot.b32 w, 0;", 1},
      {"mov.b32 {h, g}, 0x12345678; mov.b64 d, {g, h, h, g};", 0x1234567856781234},
      {"mov.b32 w, 017; add.u32 w, w, 0b11U;", 18},
  });
}

TEST(Instructions, Floats) {
  check({
      {"add.rp.f32 w, 1.0, 1e-20;", 0x3f800001},
      {"add.rm.f32 w, -1.0, -1e-20; add.f32 v, 1.0, 1e-20; sub.u32 w, w, v;", 0x80000001},
      {"div.rz.f32 w, 1.0, 3.0;", 0x3eaaaaaa},
      {"div.rn.f32 w, 1.0, 3.0;", 0x3eaaaaab},
      {"sqrt.rm.f64 d, 2.0;", 0x3ff6a09e667f3bcc},
      {"fma.rn.f32 w, 0f3F800001, 0f3F7FFFFF, -1.0;", 0x337ffffe},
      {"fma.rn.f32 w, 0f3F800800, 0f3F800800, 1e-30;", 0x3f801001},
      {"mul.ftz.f32 w, 0f80000001, 1e30;", 0x80000000},
      {"mul.ftz.f32 w, 0f00800000, 0.5;", 0},
      {"add.sat.f32 w, 0f7FC00000, 1.0;", 0},
      {"min.f32 w, 0.0, -0.0;", 0x80000000},
      {"max.f32 w, -0.0, 0.0;", 0},
      {"max.f32 w, 0f7FC00000, 2.0;", 0x40000000},
      {"max.NaN.f32 v, 0f7FC00000, 2.0; testp.notanumber.f32 p, v; selp.u32 w, 1, 0, p;", 1},
      {"copysign.f32 w, -1.0, 2.0;", 0xc0000000},
      {"fma.rn.relu.f16x2 w, 0x4000c000, 0x42004200, 0x3c003c00;", 0x47000000},
      {"setp.ne.f32 p, 0f7FC00000, 1.0; selp.u32 w, 1, 2, p;", 2},
      {"setp.neu.f32 p, 0f7FC00000, 1.0; selp.u32 w, 1, 2, p;", 1},
      {"mov.pred q, 0; setp.lo.and.u32 p|q, -1, 1, !q; selp.u32 w, 1, 0, q; @p mov.b32 w, 9;", 1},
      {"set.lt.f32.s32 w, -1, 1;", 0x3f800000},
  });
}

TEST(Instructions, ProductsFuseWherePtxasFusesThem) {
  // The exact square is 1 + 2^-11 + 2^-24, and rounding drops the last.
  const auto after = [](std::string_view rest, std::string_view product = "mul.f32") {
    return results_of(fmt::format("mov.b32 v, 0f3F800800; {} v, v, v; {}", product, rest), 1)[0];
  };
  EXPECT_EQ(after("add.f32 w, v, -1.0;"), 0x3a000400);
  EXPECT_EQ(after("sub.f32 w, v, 1.0;"), 0x3a000400);
  EXPECT_EQ(after("sub.f32 w, 1.0, v;"), 0xba000400);
  EXPECT_EQ(after(".reg .f32 u; mul.f32 u, 0f3F800800, 0f3F800800; sub.f32 w, u, v;"), 0x33800000);
  EXPECT_EQ(after("add.f32 w, v, -1.0;", "mul.rn.f32"), 0x3a000000);
  EXPECT_EQ(after("add.f32 w, v, -1.0;", "mul.ftz.f32"), 0x3a000000);
  EXPECT_EQ(after("add.rn.f32 w, v, -1.0;"), 0x3a000000);
  EXPECT_EQ(after("add.f32 w, v, -1.0; setp.eq.f32 p, v, 0.0;"), 0x3a000000);
  EXPECT_EQ(after("bra L; L: add.f32 w, v, -1.0;"), 0x3a000000);
  check({{"mul.f16x2 v, 0x3c103c10, 0x3c103c10; add.f16x2 w, v, 0xbc00bc00;", 0x28082808}});
}

TEST(Instructions, EightBitFloats) {
  check({
      {"cvt.rn.satfinite.e4m3x2.f32 h, 1.0625, -1e9; cvt.u32.u16 w, h;", 0x38fe},
      {"cvt.rn.satfinite.e4m3x2.f32 h, 0f7FC00000, 0.001953125; cvt.u32.u16 w, h;", 0x7f01},
      {"cvt.rn.satfinite.relu.e5m2x2.f32 h, 0f7F800000, -2.0; cvt.u32.u16 w, h;", 0x7b00},
      {"cvt.rn.satfinite.e5m2x2.f16x2 h, 0x3d80c000; cvt.u32.u16 w, h;", 0x3ec0},
      {"cvt.rn.f16x2.e4m3x2 w, 0x7e81;", 0x5f009800},
      {"cvt.rn.f16x2.e5m2x2 w, 0xfc3c;", 0xfc003c00},
  });
}

TEST(Instructions, ACopyTakesALengthOrAPredicateThatIgnoresItsSource) {
  const auto copied = [](std::string_view last) {
    return results_of(fmt::format(R"(.shared .b32 s; ld.param.u64 at, [out];
        st.global.u32 [at], 0x04030201; mov.pred p, 1; mov.pred q, 0; mov.b32 v, 1;
        cp.async.ca.shared.global [s], [at], 4, {}; cp.async.wait_all; ld.shared.b32 w, [s];)",
                                  last),
                      1)[0];
  };
  EXPECT_EQ(copied("q"), 0x04030201);
  EXPECT_EQ(copied("p"), 0);
  EXPECT_EQ(copied("!p"), 0x04030201);
  EXPECT_EQ(copied("v"), 1);
}

TEST(Instructions, Conversions) {
  check({
      {"cvt.s8.s32 w, 0x180;", 0xffffff80},
      {"cvt.sat.u8.s32 w, -5;", 0},
      {"cvt.sat.s32.u64 w, -1;", 0x7fffffff},
      {"cvt.s64.s16 d, 0x8000;", ~uint64_t{0x7fff}},
      {"cvt.rni.s32.f32 w, 2.5;", 2},
      {"cvt.rmi.s32.f32 w, -0.5;", 0xffffffff},
      {"cvt.rzi.s32.f32 w, 3e9;", 0x7fffffff},
      {"cvt.rzi.u32.f32 w, -3.0;", 0},
      {"cvt.rzi.s32.f32 w, 0f7FC00000;", 0},
      {"cvt.rzi.u64.f64 d, 1e30;", ~uint64_t{0}},
      {"cvt.rz.f32.u32 w, -1;", 0x4f7fffff},
      {"cvt.rn.f32.s64 w, 0x1000001000000001;", 0x5d800001},
      {"cvt.rp.f64.u64 d, 0x20000000000001;", 0x4340000000000001},
      {"cvt.rz.f32.f64 w, 1e300;", 0x7f7fffff},
      {"cvt.rn.f16.f32 h, 65520.0; cvt.rm.f16.f32 g, -1e-10; mov.b32 w, {h, g};", 0x80017c00},
      {"cvt.rn.bf16x2.f32 w, 1.0, -2.0;", 0x3f80c000},
      {"cvt.rna.tf32.f32 w, 0f3F801000;", 0x3f802000},
      {"cvt.sat.f32.f32 w, 7.0;", 0x3f800000},
  });
}

TEST(Instructions, AtomicsAndMemory) {
  const auto after = [](std::string_view first, std::string_view update) {
    return results_of(fmt::format(".shared .b32 s; st.shared.b32 [s], {}; {} ld.shared.b32 w, [s];",
                                  first, update),
                      1)[0];
  };
  EXPECT_EQ(after("5", "red.shared.inc.u32 [s], 5;"), 0);
  EXPECT_EQ(after("0", "red.shared.dec.u32 [s], 9;"), 9);
  EXPECT_EQ(after("3", "red.shared.min.s32 [s], -1;"), 0xffffffff);
  EXPECT_EQ(after("3", "red.shared.min.u32 [s], -1;"), 3);
  EXPECT_EQ(after("3", "atom.shared.cas.b32 v, [s], 4, 7;"), 3);
  EXPECT_EQ(after("0x30000", "atom.shared.cas.b16 h, [s+2], 3, 7;"), 0x70000);
  EXPECT_EQ(after("0x3c004000", "red.shared.add.noftz.f16x2 [s], 0x3c004000;"), 0x40004400);
  EXPECT_EQ(after("0x8000", "ld.shared.s8 v, [s+1]; st.shared.b32 [s], v;"), 0xffffff80);
}

TEST(Instructions, LanesExchangeValues) {
  using Values = std::vector<uint64_t>;
  EXPECT_EQ(results_of("shfl.sync.up.b32 w, id, 1, 0x1c00, 255;", 8),
            Values({0, 0, 1, 2, 4, 4, 5, 6}));
  EXPECT_EQ(results_of("shfl.sync.down.b32 v|p, id, 3, 0x1c1f, 255; selp.u32 w, v, 9, p;", 8),
            Values({3, 9, 9, 9, 7, 9, 9, 9}));
  EXPECT_EQ(results_of("shfl.sync.idx.b32 w, id, 5, 0x1c1f, 255;", 8),
            Values({1, 1, 1, 1, 5, 5, 5, 5}));
  EXPECT_EQ(results_of("rem.u32 v, id, 3; match.any.sync.b32 w, v, 15;", 4), Values({9, 2, 4, 9}));
  EXPECT_EQ(results_of("sub.s32 v, 1, id; redux.sync.max.s32 w, v, 7;", 3), Values({1, 1, 1}));
  EXPECT_EQ(results_of("setp.eq.u32 p, id, 1; vote.sync.ballot.b32 w, !p, 7;", 3),
            Values({5, 5, 5}));
  EXPECT_EQ(results_of("t: .branchtargets B, A, B; brx.idx id, t; A: mov.b32 w, 7; B:", 3),
            Values({0, 7, 0}));
}

TEST(Reader, ErrorsNameTheLineAndTheCause) {
  const std::tuple<std::string_view, ErrorCode, std::string_view> cases[] = {
      {"tcgen05.fence::before_thread_sync;", ErrorCode::unsupported, "tcgen05.fence"},
      {"wgmma.fence.sync.aligned;", ErrorCode::syntax, "sm_90a"},
      {"add.fancy.s32 w, 1, 2;", ErrorCode::unsupported, "add.fancy.s32"},
      {"add.s32 w, 1;", ErrorCode::syntax, "an operand is missing"},
      {"add.s32 w, 1, 2, 3;", ErrorCode::syntax, "too many operands"},
      {"add.s32 w, nothing, 2;", ErrorCode::syntax, "nothing is neither declared"},
      {".reg .b32 r<2>; mov.b32 r2, 0;", ErrorCode::syntax, "r2 is not a register"},
      {"{ .reg .b32 inner; } mov.b32 inner, 0;", ErrorCode::syntax, "inner is not a register"},
      {"bra nowhere;", ErrorCode::syntax, "label nowhere"},
      {"mov.b32 w, 99999999999999999999;", ErrorCode::syntax, "expected a number"},
      {"ld.global.v4.b32 {w, v}, [at];", ErrorCode::syntax, "2 elements, not 4"},
      {".shared .b8 big[50000]; mov.u32 w, big;", ErrorCode::limit, "static shared memory"},
      {".local .b8 big[1073741824][1073741824];", ErrorCode::limit, "1 GiB"},
      {"/* open", ErrorCode::syntax, "never closed"},
      {"trap;", ErrorCode::fault, "trap"}};
  for (const auto& [body, code, part] : cases) {
    EXPECT_TRUE(throws([text = body] { results_of(text, 1); }, code, {part, "PTX:7"})) << body;
  }
  EXPECT_TRUE(
      throws([] { results_of(std::string(100000, '{'), 1); }, ErrorCode::limit, {"nested"}));
  EXPECT_TRUE(throws([] { run_block("", "k", 1, {}); }, ErrorCode::syntax, {".version"}));
}

TEST(Reader, TakesFilesAsPeopleSaveThem) {
  std::string text = "\xEF\xBB\xBF";
  for (const char c : kernel_with("// caf\xC3\xA9\n\tmov.b32 w, 4;")) {
    text += c == '\n' ? "\r\n" : std::string(1, c);
  }
  const Tensor out = Tensor::zeros(u64, {1});
  run_block(text + '\0', "k", 1, {{out}});
  EXPECT_EQ(out.at<uint64_t>(0), 4);
}

TEST(Run, ChecksArgumentsAgainstTheKernel) {
  const std::string text = kernel_with("");
  const auto fails = [&](const std::string& kernel, int64_t threads,
                         const std::vector<SimArgument>& arguments, std::string_view part) {
    return throws([&] { run_block(text, kernel, threads, arguments); }, ErrorCode::invalid_argument,
                  {part});
  };
  EXPECT_TRUE(fails("other", 1, {{nullptr}}, "the kernels are k"));
  EXPECT_TRUE(fails("k", 1, {}, "takes 1 argument"));
  EXPECT_TRUE(fails("k", 1, {int_argument(1)}, "argument 1 is int32"));
  EXPECT_TRUE(fails("k", 1, {{Scalar::from_float(f64, 1)}}, "argument 1 is float64"));
  EXPECT_TRUE(fails("k", 1025, {{nullptr}}, "1024 threads"));
  EXPECT_TRUE(fails("k", int64_t{1} << 32, {{nullptr}}, "1024 threads"));
  EXPECT_TRUE(throws([] { Simulator({.compute_capability = 12}); }, ErrorCode::invalid_argument,
                     {"sm_80"}));
}

}  // namespace
}  // namespace loopwright
