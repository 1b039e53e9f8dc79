// CUTLASS's production kernels: persistent, with a producer warp, multicast and stores by TMA.

#include "runtime.cuh"
// clang-format off
#include <cutlass/cutlass.h>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
// clang-format on

namespace cg = cutlass::gemm;
namespace ce = cutlass::epilogue;
using cute::Int;
using cute::Shape;
using Half = cutlass::half_t;
using Rows = cutlass::layout::RowMajor;
using Columns = cutlass::layout::ColumnMajor;

template <class Tile, class Cluster, class LoopSchedule, class StoreSchedule>
int run(int m, int n, int k, const void* a, const void* b, void* c) {
  using Store = typename ce::collective::CollectiveBuilder<
      cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Tile, Cluster,
      ce::collective::EpilogueTileAuto, float, float, Half, Columns, 8, Half, Columns, 8,
      StoreSchedule>::CollectiveOp;
  using Loop = typename cg::collective::CollectiveBuilder<
      cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Half, Rows, 8, Half, Columns, 8, float,
      Tile, Cluster, cg::collective::StageCount<3>, LoopSchedule>::CollectiveOp;
  using Gemm = cg::device::GemmUniversalAdapter<
      cg::kernel::GemmUniversal<Shape<int, int, int>, Loop, Store>>;
  typename Gemm::Arguments arguments = {
      cg::GemmUniversalMode::kGemm,
      {m, n, k},
      {static_cast<const Half*>(a), {k, {}, 0}, static_cast<const Half*>(b), {k, {}, 0}},
      {{1, 1}, static_cast<Half*>(c), {{}, m, 0}, static_cast<Half*>(c), {{}, m, 0}}};
  arguments.hw_info.sm_count = 4;  // So that each block takes several tiles.
  return Gemm().run(arguments) == cutlass::Status::kSuccess ? failure : -1;
}

/// K is the fast axis of both operands. In variant 0 two warpgroups share a tile, and in variant 1
/// they take turns.
int multiply(const CutlassHost* given, int variant, int m, int n, int k, const void* a,
             const void* b, void* c) {
  host = given;
  failure = -1;
  if (variant == 0) {
    return run<Shape<Int<128>, Int<128>, Int<64>>, Shape<Int<2>, Int<2>, Int<1>>,
               cg::KernelTmaWarpSpecializedCooperative, ce::TmaWarpSpecializedCooperative>(m, n, k,
                                                                                           a, b, c);
  }
  return run<Shape<Int<64>, Int<128>, Int<64>>, Shape<Int<2>, Int<1>, Int<1>>,
             cg::KernelTmaWarpSpecializedPingpong, ce::TmaWarpSpecialized>(m, n, k, a, b, c);
}
