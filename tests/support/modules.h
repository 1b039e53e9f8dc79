#pragma once

#include <string>

#include "ir/text.h"

namespace loopwright {

/// The function `main` of "m.py", whose body starts on line 5, and may call the functions below.
inline Function with_callees(const std::string& params, const std::string& body) {
  std::string text =
      "@I.ir_module\nclass Module:\n    @T.prim_func\n    def main(" + params + "):\n        ";
  for (const char letter : body) text += letter == '\n' ? "\n        " : std::string(1, letter);
  return parse_function(text + R"(

    @T.prim_func
    def twice(X: T.Buffer(("n",)), Y: T.Buffer(("n",))):
        for i in range(n):
            with T.sblock("Y"):
                vi = T.axis.remap("S", [i])
                Y[vi] = X[vi] * 2

    @T.prim_func
    def four_times(X: T.Buffer(("n",)), Y: T.Buffer(("n",))):
        H = T.sblock_alloc_buffer((n,))
        Module.twice(X, H)
        Module.twice(H, Y)

    @T.prim_func
    def add_ramp(Y: T.Buffer(("n",)), step: T.int32):
        T.assume(n % 4 == 0)
        for i in range(n):
            Y[i] = Y[i] + T.Cast("float32", i * step)

    @T.prim_func
    def swap_pairs(X: T.Buffer((4,)), Y: T.Buffer((4,))):
        V = T.decl_buffer((2, 2), data=X.data)
        for i, j in T.grid(2, 2):
            Y[i * 2 + j] = V[j, i] * 2

    @T.prim_func
    def take(X: T.Buffer((4,)), at: T.int32, Y: T.Buffer((1,))):
        Y[0] = X[at]
)",
                        "m.py");
}

/// Nested calls in a loop, on windows of one buffer, of which one callee takes a reshape.
inline Function varied_calls() {
  return with_callees(R"(A: T.Buffer(("m", 8)), B: T.Buffer(("m", 8)))", R"(cls = Module
for i in range(m):
    with T.sblock("row"):
        vi = T.axis.remap("S", [i])
        cls.swap_pairs(A[vi, 4:8], B[vi, 0:4])
        cls.four_times(B[vi, 0:4], B[vi, 4:8])
        R = T.match_buffer(B[vi, 4:8], (4,))
        cls.add_ramp(R.data, vi + 1))");
}

}  // namespace loopwright
