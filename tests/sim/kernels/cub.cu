// One block of 128 threads turns the 512 elements of `in`, from 0 to 255, into `out`.

#include <cub/block/block_adjacent_difference.cuh>
#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_exchange.cuh>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_shuffle.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

#define KERNEL(name) extern "C" __global__ void name(int* in, int* out)

constexpr int kThreads = 128;
constexpr int kItems = 4;

struct Less {
  template <class T>
  __device__ bool operator()(T a, T b) const {
    return a < b;
  }
};
struct Greatest {
  __device__ int operator()(int a, int b) const { return a > b ? a : b; }
};
struct Minus {
  __device__ int operator()(int a, int b) const { return a - b; }
};

// Gives `action` a Primitive and the thread's four consecutive elements, and stores them.
template <class Primitive, class T = int, class Action>
__device__ void on_items(int* in, int* out, Action action, int storage_index = 0) {
  __shared__ typename Primitive::TempStorage storage[4];
  T items[kItems];
  cub::LoadDirectBlocked(threadIdx.x, in, items);
  Primitive primitive(storage[storage_index]);
  action(primitive, items);
  cub::StoreDirectBlocked(threadIdx.x, out, items);
}

template <class T, cub::BlockReduceAlgorithm kAlgorithm>
__device__ void block_sum(int* in, int* out) {
  using Reduce = cub::BlockReduce<T, kThreads, kAlgorithm>;
  __shared__ typename Reduce::TempStorage storage;
  T items[kItems];
  cub::LoadDirectBlocked(threadIdx.x, in, items);
  const T sum = Reduce(storage).Sum(items);
  if (threadIdx.x == 0) out[0] = sum;
}
KERNEL(sum_by_warps) { block_sum<int, cub::BLOCK_REDUCE_WARP_REDUCTIONS>(in, out); }
KERNEL(sum_of_floats) { block_sum<float, cub::BLOCK_REDUCE_WARP_REDUCTIONS>(in, out); }
KERNEL(sum_raking) { block_sum<double, cub::BLOCK_REDUCE_RAKING>(in, out); }
KERNEL(sum_commutative) {
  block_sum<long long, cub::BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY>(in, out);
}

KERNEL(max_of_first_77) {
  using Reduce = cub::BlockReduce<int, kThreads>;
  __shared__ Reduce::TempStorage storage;
  const int greatest = Reduce(storage).Reduce(in[threadIdx.x], Greatest(), 77);
  if (threadIdx.x == 0) out[0] = greatest;
}

template <class T, cub::BlockScanAlgorithm kAlgorithm>
__device__ void block_scan(int* in, int* out) {
  on_items<cub::BlockScan<T, kThreads, kAlgorithm>, T>(
      in, out, [](auto& scan, auto& items) { scan.InclusiveSum(items, items); });
}
KERNEL(scan_raking) { block_scan<int, cub::BLOCK_SCAN_RAKING>(in, out); }
KERNEL(scan_memoized) { block_scan<float, cub::BLOCK_SCAN_RAKING_MEMOIZE>(in, out); }
KERNEL(scan_by_warps) { block_scan<unsigned long long, cub::BLOCK_SCAN_WARP_SCANS>(in, out); }

template <class T>
__device__ void radix_sort(int* in, int* out) {
  on_items<cub::BlockRadixSort<T, kThreads, kItems>, T>(
      in, out, [](auto& sort, auto& items) { sort.Sort(items); });
}
KERNEL(radix_sort_ints) { radix_sort<int>(in, out); }
KERNEL(radix_sort_floats) { radix_sort<float>(in, out); }

KERNEL(merge_sort) {
  on_items<cub::BlockMergeSort<int, kThreads, kItems>>(
      in, out, [](auto& sort, auto& items) { sort.Sort(items, Less()); });
}

KERNEL(warp_merge_sort) {
  on_items<cub::WarpMergeSort<int, kItems>>(
      in, out, [](auto& sort, auto& items) { sort.Sort(items, Less()); }, threadIdx.x / 32);
}

KERNEL(blocked_to_striped) {
  on_items<cub::BlockExchange<int, kThreads, kItems>>(
      in, out, [](auto& exchange, auto& items) { exchange.BlockedToStriped(items, items); });
}

KERNEL(differences) {
  on_items<cub::BlockAdjacentDifference<int, kThreads>>(
      in, out, [](auto& block, auto& items) { block.SubtractLeft(items, items, Minus()); });
}

KERNEL(rises) {
  on_items<cub::BlockDiscontinuity<int, kThreads>>(in, out, [](auto& block, auto& items) {
    int flags[kItems];
    block.FlagHeads(flags, items, Less());
    for (int i = 0; i < kItems; ++i) items[i] = flags[i];
  });
}

KERNEL(shift_up) {
  on_items<cub::BlockShuffle<int, kThreads>>(
      in, out, [](auto& block, auto& items) { block.Up(items, items); });
}

template <cub::BlockLoadAlgorithm kLoad, cub::BlockStoreAlgorithm kStore>
__device__ void copy(int* in, int* out) {
  using Load = cub::BlockLoad<int, kThreads, kItems, kLoad>;
  using Store = cub::BlockStore<int, kThreads, kItems, kStore>;
  __shared__ union {
    typename Load::TempStorage load;
    typename Store::TempStorage store;
  } storage;
  int items[kItems];
  Load(storage.load).Load(in, items);
  __syncthreads();
  Store(storage.store).Store(out, items, 500);
}
KERNEL(copy_transposed) {
  copy<cub::BLOCK_LOAD_TRANSPOSE, cub::BLOCK_STORE_WARP_TRANSPOSE>(in, out);
}
KERNEL(copy_vectorized) { copy<cub::BLOCK_LOAD_VECTORIZE, cub::BLOCK_STORE_TRANSPOSE>(in, out); }

template <cub::BlockHistogramAlgorithm kAlgorithm>
__device__ void histogram(int* in, int* out) {
  using Histogram = cub::BlockHistogram<unsigned char, kThreads, kItems, 256, kAlgorithm>;
  __shared__ typename Histogram::TempStorage storage;
  unsigned char items[kItems];
  cub::LoadDirectBlocked(threadIdx.x, in, items);
  Histogram(storage).Histogram(items, out);
}
KERNEL(histogram_atomic) { histogram<cub::BLOCK_HISTO_ATOMIC>(in, out); }
KERNEL(histogram_sorted) { histogram<cub::BLOCK_HISTO_SORT>(in, out); }

KERNEL(scan_each_8) {
  using Scan = cub::WarpScan<int, 8>;
  __shared__ Scan::TempStorage storage[16];
  Scan(storage[threadIdx.x / 8]).InclusiveSum(in[threadIdx.x], out[threadIdx.x]);
}

// A group whose size is no power of two goes through shared memory and partial warp syncs.
KERNEL(sum_of_first_7) {
  using Reduce = cub::WarpReduce<int, 7>;
  __shared__ Reduce::TempStorage storage;
  if (threadIdx.x >= 7) return;
  const int sum = Reduce(storage).Sum(in[threadIdx.x]);
  if (threadIdx.x == 0) out[0] = sum;
}
