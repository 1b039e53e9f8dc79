#pragma once

#include <string_view>

namespace loopwright {

/// A sound kernel with something of every family of instructions, for 64 threads.
inline constexpr std::string_view kPtxSeed = R"(.version 8.0
.target sm_80
.address_size 64
.file 1 "seed.cu"
.extern .func (.param .b32 n) vprintf(.param .b64 format, .param .b64 values);
.const .align 4 .b8 text[8] = {37, 52, 100, 37, 115, 0};
.global .u64 pointers[2] = {generic(text), twice};
.extern .shared .align 16 .b8 dynamic[];
.func (.param .b32 result) twice(.param .b32 value) {
  .reg .b32 v; ld.param.b32 v, [value]; add.s32 v, v, v; st.param.b32 [result+0], v; ret;
}
.visible .entry k(.param .u64 .ptr .global .align 16 data) .maxntid 64, 1, 1 {
  .reg .b16 h<2>; .reg .b32 r<9>; .reg .f32 f<8>; .reg .b64 d<5>; .reg .pred p<2>;
  .shared .align 16 .b8 tile[1024]; .local .align 8 .b8 own[16];
  .loc 1 3 1
  ld.param.u64 d0, [data]; mov.u32 r0, %tid.x; mad.wide.u32 d1, r0, 16, d0;
  mov.u32 r1, tile; mad.lo.s32 r1, r0, 16, r1;
  cp.async.cg.shared.global [r1], [d1], 16, 12; cp.async.commit_group; cp.async.wait_group 0;
  bar.sync 0;
  ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {r2, r3, r4, r5}, [r1];
  mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {f0, f1, f2, f3}, {r2, r3, r4, r5}, {r2, r3},
      {0f00000000, 1.5, -2.0, 0.0};
  wmma.load.c.sync.aligned.col.m16n16k16.shared.f16 {r2, r3, r4, r5}, [tile], 16;
  .loc 1 9 2, function_name $name, inlined_at 1 3 1
  fma.rm.ftz.f32 f4, f0, f1, f2; cvt.rzi.s32.f32 r6, f4; cvt.rn.bf16x2.f32 r7, f0, f1;
  mov.b32 {h0, h1}, r7; mov.b64 d2, {h0, h1, h1, h0}; bfe.s64 d2, d2, 60, 9; div.s64 d2, d2, -1;
  setp.lt.and.u32 p0|p1, r0, 7, 1; selp.b32 r6, r6, r0, p1; shf.l.wrap.b32 r6, r6, r7, r0;
  and.b32 r8, r0, 1; targets: .branchtargets Even, Odd; brx.idx r8, targets;
Odd: { .param .b32 in; .param .b32 out; st.param.b32 [in], r0; ld.global.u64 d3, [pointers+8];
  type: .callprototype (.param .b32 _) _ (.param .b32 _);
  call (out), d3, (in), type; ld.param.b32 r6, [out]; }
Even: shfl.sync.bfly.b32 r6|p1, r6, 1, 31, -1; vote.sync.ballot.b32 r7, !p0, -1;
  match.any.sync.b32 r7, r8, -1; redux.sync.min.s32 r7, r6, -1; bar.warp.sync -1;
  mov.u64 d3, own; cvta.local.u64 d3, d3; ld.global.u64 d4, [pointers]; st.v2.u64 [d3], {d2, d4};
  { .param .b64 a; .param .b64 b; .param .b32 n; st.param.b64 [a], d4; st.param.b64 [b], d3;
    @p0 call.uni (n), vprintf, (a, b); }
  barrier.red.popc.u32 r7, 1, 64, p0; ld.shared.u32 r8, [dynamic+4];
Again: membar.gl; atom.acq_rel.gpu.global.inc.u32 r7, [d0+1024], 200; sub.u32 r0, r0, 20;
  setp.gt.s32 p0, r0, 0; @p0 bra Again;
  st.global.v4.f32 [d1], {f0, f1, f2, f4}; exit;
})";

/// The same for sm_90a, in a cluster of two blocks of 128 threads.
inline constexpr std::string_view kHopperPtxSeed = R"(.version 8.3
.target sm_90a
.address_size 64
.extern .shared .align 128 .b8 dynamic[];
.entry k(.param .u64 data, .param .align 64 .b8 tiles[128]) .maxntid 128 .reqnctapercluster 2 {
  .reg .b16 h; .reg .b32 r<6>; .reg .f32 f<4>; .reg .b64 d<3>; .reg .pred p<2>;
  .shared .align 1024 .b8 tile[2048]; .shared .b64 bar;
  ld.param.u64 d0, [data]; cvta.param.u64 d1, tiles; mov.u32 r0, %cluster_ctarank;
  elect.sync r1|p0, -1; setp.lt.and.u32 p0, %tid.x, 32, p0; setmaxnreg.dec.sync.aligned.u32 40;
  @p0 mbarrier.init.shared.b64 [bar], 2; fence.mbarrier_init.release.cluster;
  barrier.cluster.arrive.relaxed; barrier.cluster.wait;
  @p0 mbarrier.arrive.expect_tx.shared.b64 _, [bar], 2048; mad.lo.u32 r2, r0, 1024, tile;
  @p0 cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster
      [r2], [d1, {8, r0}], [bar], 3;
  xor.b32 r3, r0, 1; mapa.shared::cluster.u32 r3, bar, r3;
  @p0 mbarrier.arrive.shared::cluster.b64 _, [r3];
L: mbarrier.try_wait.parity.shared.b64 p1, [bar], 0; @!p1 bra L;
  shr.u64 d2, tile, 4; or.b64 d2, d2, 0xc000001000010000; wgmma.fence.sync.aligned;
  wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {f0, f1, f2, f3}, d2, d2, 0, 1, -1, 0, 1;
  wgmma.mma_async.sync.aligned.m64n8k32.f32.e4m3.e5m2 {f0, f1, f2, f3}, {r0, r1, r2, r3}, d2, 1, 1, 1;
  wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
  mul.f32 f0, f0, f1; sub.f32 f0, f2, f0; cvt.rn.satfinite.e4m3x2.f32 h, f0, f3;
  @p0 st.shared.v4.b32 [dynamic], {h, r1, r2, r3}; fence.proxy.async; bar.sync 1, 128;
  @p0 cp.reduce.async.bulk.global.shared::cta.bulk_group.max.u32 [d0], [dynamic], 16;
  cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;
})";

}  // namespace loopwright
