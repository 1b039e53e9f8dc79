#pragma once

#include "ir/text.h"
#include "runtime/tensor.h"

// Programs whose indices are read from data.

namespace loopwright {

/// Out[To[t]] = Table[From[t]], row by row.
inline Function move_rows() {
  return parse_function(R"(
@T.prim_func
def move_rows(Table: T.Buffer((6, 16), "float32"), From: T.Buffer((4,), "int64"), To: T.Buffer((4,), "int32"), Out: T.Buffer((5, 16), "float32")):
    for t, j in T.grid(4, 16):
        with T.block("Out"):
            vt, vj = T.axis.remap("SS", [t, j])
            Out[To[vt], vj] = Table[From[vt], vj]
)",
                        "rows.py");
}

inline Function look_up_rows() {
  return parse_function(R"(
@T.prim_func
def look_up(Table: T.Buffer((6, 16), "float32"), From: T.Buffer((4,), "int64"), Out: T.Buffer((4, 16), "float32")):
    for t, j in T.grid(4, 16):
        with T.block("Out"):
            vt, vj = T.axis.remap("SS", [t, j])
            Out[vt, vj] = Table[From[vt], vj]
)",
                        "rows.py");
}

/// A temporary of which the data decides what is written.
inline Function mark_places() {
  return parse_function(R"(
@T.prim_func
def mark(At: T.Buffer((2,), "int32"), Out: T.Buffer((8192,), "float32")):
    marks = T.alloc_buffer((8192,), "float32")
    for t in range(2):
        marks[At[t]] = 1.0
    for i in range(8192):
        Out[i] = marks[i] * 3.0
)");
}

}  // namespace loopwright
