#pragma once

#include <fmt/core.h>

#include "schedule/harness.h"

// Programs that several test files schedule.

namespace loopwright {

inline Function matmul_program() {
  return program(R"(
def matmul(a: T.handle, b: T.handle, c: T.handle):
    m, n, k = T.int32(), T.int32(), T.int32()
    A = T.match_buffer(a, (m, k), "int32")
    B = T.match_buffer(b, (k, n), "int32")
    C = T.match_buffer(c, (m, n), "int32")
    for i, j, r in T.grid(m, n, k):
        with T.block("C"):
            vi, vj, vr = T.axis.remap("SSR", [i, j, r])
            with T.init():
                C[vi, vj] = 0
            C[vi, vj] = C[vi, vj] + A[vi, vr] * B[vr, vj]
)");
}

/// [n, m] times [m, columns], in float32.
inline Function narrow_matmul(int columns) {
  return program(fmt::format(R"(
def matmul(a: T.handle, b: T.handle, c: T.handle):
    n, m = T.int32(), T.int32()
    A = T.match_buffer(a, (n, m))
    B = T.match_buffer(b, (m, {0}))
    C = T.match_buffer(c, (n, {0}))
    for i, j, k in T.grid(n, {0}, m):
        with T.block("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = 0.0
            C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]
)",
                             columns));
}

inline Sizes mnk(int64_t m, int64_t n, int64_t k) { return {{"m", m}, {"n", n}, {"k", k}}; }

inline std::vector<Sizes> matmul_sizes() {
  return {mnk(0, 3, 2), mnk(3, 0, 2), mnk(3, 5, 0), mnk(1, 1, 1), mnk(7, 11, 5), mnk(8, 16, 8)};
}

inline std::vector<Sizes> lengths() {
  return {{{"n", 0}}, {{"n", 1}}, {{"n", 2}}, {{"n", 8}}, {{"n", 13}}, {{"n", 25}}};
}

/// Pairs of n and m that are empty, short, and do or do not divide into tiles.
inline std::vector<Sizes> size_grid() {
  std::vector<Sizes> grid;
  for (const int64_t n : {0, 1, 7}) {
    for (const int64_t m : {0, 2, 8, 13}) grid.push_back({{"n", n}, {"m", m}});
  }
  return grid;
}

/// Block "B" fills the temporary B[n] from A, and block "C" computes C[vi] as `value`.
inline Function two_stages(std::string_view value, std::string_view produced = "A[vi] * 3") {
  return program(fmt::format(R"(
def stages(a: T.handle, c: T.handle):
    n = T.int32()
    A = T.match_buffer(a, (n,), "int32")
    C = T.match_buffer(c, (n,), "int32")
    B = T.alloc_buffer((n,), "int32")
    for x in range(n):
        with T.block("B"):
            vi = T.axis.remap("S", [x])
            B[vi] = {}
    for i in range(n):
        with T.block("C"):
            vi = T.axis.remap("S", [i])
            C[vi] = {}
)",
                             produced, value));
}

// Steps and a value for two_stages().
inline const std::string kTileC = "io, ii = sch.split(sch.get_loops('C')[0], [None, 4])\n";
inline const std::string kTileB = "xo, xi = sch.split(sch.get_loops('B')[0], [None, 4])\n";
inline const std::string kPlaceB = kTileC + "sch.compute_at('B', io)";
inline const std::string kPlaceC = kTileB + "sch.reverse_compute_at('C', xo)";
inline const char* const kClamped = "B[T.max(vi - 1, 0)] + B[vi] + B[T.min(vi + 1, n - 1)]";

/// Two stages over [m, n], with C[vi, vj] = B[vi, vj] - 1.
inline Function two_planes() {
  return program(R"(
def planes(a: T.handle, c: T.handle):
    m, n = T.int32(), T.int32()
    A = T.match_buffer(a, (m, n), "int32")
    C = T.match_buffer(c, (m, n), "int32")
    B = T.alloc_buffer((m, n), "int32")
    for x, y in T.grid(m, n):
        with T.block("B"):
            vx, vy = T.axis.remap("SS", [x, y])
            B[vx, vy] = A[vx, vy] * 3
    for i, j in T.grid(m, n):
        with T.block("C"):
            vi, vj = T.axis.remap("SS", [i, j])
            C[vi, vj] = B[vi, vj] - 1
)");
}

/// Block "B" sums the rows of A, and block "C" subtracts the sums from A.
inline Function rows_program() {
  return program(R"(
def rows(a: T.handle, c: T.handle):
    m, n = T.int32(), T.int32()
    A = T.match_buffer(a, (m, n), "int32")
    C = T.match_buffer(c, (m, n), "int32")
    B = T.alloc_buffer((m,), "int32")
    for x, k in T.grid(m, n):
        with T.block("B"):
            vx, vk = T.axis.remap("SR", [x, k])
            with T.init():
                B[vx] = 7
            B[vx] = B[vx] + A[vx, vk]
    for i, j in T.grid(m, n):
        with T.block("C"):
            vi, vj = T.axis.remap("SS", [i, j])
            C[vi, vj] = A[vi, vj] - B[vi]
)");
}

inline std::vector<Sizes> plane_sizes() {
  return {{{"m", 0}, {"n", 3}}, {{"m", 3}, {"n", 0}}, {{"m", 1}, {"n", 1}}, {{"m", 7}, {"n", 5}}};
}

/// One block "S" over 6 x 6 points, labelled spatial whatever its `statement` does.
inline Function one_statement(std::string_view statement) {
  return program(fmt::format(R"(
def step(A: T.Buffer((8, 8), "int32"), B: T.Buffer((8, 8), "int32")):
    for i, j in T.grid(6, 6):
        with T.block("S"):
            vi, vj = T.axis.remap("SS", [i, j])
            {}
)",
                             statement));
}

}  // namespace loopwright
