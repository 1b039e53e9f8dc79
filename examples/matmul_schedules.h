#pragma once

#include <loopwright/loopwright.h>

// A float32 matmul of any size, and schedules of it for a CPU and for a GPU.

namespace matmul_example {

namespace lw = loopwright;

inline lw::Function matmul() {
  lw::FunctionBuilder f("matmul");
  auto m = f.size("m"), n = f.size("n"), k = f.size("k");
  auto a = f.input("A", lw::f32, {m, k});
  auto b = f.input("B", lw::f32, {k, n});
  auto r = lw::reduce_axis("r", k);
  f.output(f.compute("C", {m, n},
                     [&](lw::Expr i, lw::Expr j) { return lw::sum(a(i, r) * b(r, j), r); }));
  return f.build();
}

/// Keeps a tile of C in vector registers, and streams a packed panel of B past it.
inline lw::Schedule schedule_for_cpu(const lw::Function& function) {
  const lw::CpuMachine host = lw::CpuMachine::host();
  const int lanes = host.vector_bytes / 4;
  const int rows = 6;
  const int vectors = host.vector_registers / 8;  // Three quarters of them accumulate.

  lw::Schedule s(function);
  auto [i, j, r] = s.loops<3>("C");
  auto [i_tile, i_row] = s.split(i, rows);
  auto [j_panel, j_column] = s.split(j, vectors * lanes);
  s.reorder(j_panel, i_tile, r, i_row, j_column);

  // Compaction shrinks each cache to what one iteration touches, which makes it contiguous.
  auto store = s.cache_write("C", 0, "local");
  s.reverse_compute_at(store, i_tile);
  auto pack = s.cache_read("C", 1, "global");
  s.compute_at(pack, j_panel);
  s.vectorize(s.get_loops(pack).back());

  s.parallel(j_panel);
  s.unroll(i_row);
  s.vectorize(j_column);
  auto store_loops = s.get_loops(store);
  s.unroll(store_loops[2]);
  s.vectorize(store_loops[3]);
  s.decompose_reduction("C", r);
  return s;
}

/// Each block of 16 x 16 threads computes 64 x 64 elements of C from tiles of A and B that its
/// threads fetch into shared memory together.
inline lw::Schedule schedule_for_gpu(const lw::Function& function) {
  lw::Schedule s(function);
  auto [i, j, r] = s.loops<3>("C");
  auto [i_block, i_thread, i_own] = s.split(i, {lw::kRest, 16, 4});
  auto [j_block, j_thread, j_own] = s.split(j, {lw::kRest, 16, 4});
  auto [r_tile, r_step] = s.split(r, 16);
  s.reorder(i_block, j_block, i_thread, j_thread, r_tile, r_step, i_own, j_own);
  s.bind(i_block, lw::Thread::block_y);
  s.bind(j_block, lw::Thread::block_x);
  s.bind(i_thread, lw::Thread::thread_y);
  s.bind(j_thread, lw::Thread::thread_x);
  s.reverse_compute_at(s.cache_write("C", 0, "local"), j_thread);

  for (const int operand : {0, 1}) {
    auto fetch = s.cache_read("C", operand, "shared");
    s.compute_at(fetch, r_tile);
    auto loops = s.get_loops(fetch);
    auto [round, y, x] = s.split(s.fuse(loops.end()[-2], loops.back()), {lw::kRest, 16, 16});
    s.bind(y, lw::Thread::thread_y);
    s.bind(x, lw::Thread::thread_x);
  }
  s.unroll(i_own);
  s.unroll(j_own);
  s.decompose_reduction("C", r_tile);
  return s;
}

}  // namespace matmul_example
