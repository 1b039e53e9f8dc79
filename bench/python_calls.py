"""Times a call from Python of a kernel that adds four numbers, beside the same through tvm-ffi.

Both release the GIL, and both check their arguments. Rounds alternate, and each ratio is of one
round. It fails if a median ratio is over 1.5.
"""

import itertools
import statistics
import sys
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import tvm_ffi
import tvm_ffi.cpp

import loopwright as lw

LIMIT = 1.5
ROUNDS = 201
CALLS = 1000
PEER = """
void add(tvm::ffi::TensorView a, tvm::ffi::TensorView b, tvm::ffi::TensorView c) {
  for (const tvm::ffi::TensorView* t : {&a, &b, &c}) {
    TVM_FFI_ICHECK(t->ndim() == 1 && t->size(0) == a.size(0) && t->IsContiguous());
    TVM_FFI_ICHECK(t->dtype() == (DLDataType{kDLFloat, 32, 1}));
    TVM_FFI_ICHECK(t->device().device_type == kDLCPU);
  }
  for (int64_t i = 0; i < a.size(0); ++i)
    ((float*)c.data_ptr())[i] = ((float*)a.data_ptr())[i] + ((float*)b.data_ptr())[i];
}
"""


def our_kernel() -> lw.Kernel:
    f = lw.FunctionBuilder("add")
    n = f.size("n")
    a, b = f.input("A", "float32", [n]), f.input("B", "float32", [n])
    f.output(f.compute("C", [n], lambda i: a[i] + b[i]))
    return lw.compile(f.build(), "cpu")


def timer(function: Any, convert: Callable[[Any], Any], repeats: bool) -> timeit.Timer:
    """Makes two calls, with the same arrays if `repeats`."""
    arrays = [np.full(4, value, np.float32) for value in (1, 2, 0, 1, 2, 0)]
    names = dict(zip("abcxyz", map(convert, arrays), strict=True), f=function)
    calls = timeit.Timer(f"f(a, b, c); f({'a, b, c' if repeats else 'x, y, z'})", globals=names)
    calls.timeit(1)
    assert (arrays[2] == 3).all()
    return calls


def main() -> int:
    kernel = our_kernel()
    module = tvm_ffi.cpp.load_inline("add_four", cpp_sources=PEER, functions="add")
    kinds: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
        "NumPy": (np.asarray, np.asarray),
        "PyTorch": (torch.from_numpy, torch.from_numpy),
        "own Tensor": (lw.Tensor, tvm_ffi.from_dlpack),
    }
    print(f"{'arrays':<24}{'ours, ns':>10}{'tvm-ffi, ns':>13}{'ratio':>8}")
    ratios = []
    for kind, repeats in itertools.product(kinds, (True, False)):
        name = f"{kind}, {'the same' if repeats else 'changing'}"
        timers = timer(kernel, kinds[kind][0], repeats), timer(module.add, kinds[kind][1], repeats)
        rounds = [[each.timeit(CALLS // 2) / CALLS * 1e9 for each in timers] for _ in range(ROUNDS)]
        ours, peer = map(statistics.median, zip(*rounds, strict=True))
        ratios.append(statistics.median(a / b for a, b in rounds))
        print(f"{name:<24}{ours:>10.0f}{peer:>13.0f}{ratios[-1]:>8.2f}")
    return 0 if max(ratios) <= LIMIT else 1


if __name__ == "__main__":
    sys.exit(main())
