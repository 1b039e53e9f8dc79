"""Exports a program as C, builds it with cc, and calls it on NumPy arrays.

usage: python call_from_numpy.py [the loopwright command]
"""

import ctypes
import subprocess
import sys
import tempfile

import numpy as np

PROGRAM = """
@T.prim_func
def row_sums(x: T.handle, y: T.handle):
    m, n = T.int32(), T.int32()
    X = T.match_buffer(x, (m, n), "float32")
    Y = T.match_buffer(y, (m,), "float32")
    for i in T.parallel(m):
        Y[i] = T.float32(0)
        for j in range(n):
            Y[i] = Y[i] + X[i, j]
"""


def build(command: str, folder: str) -> ctypes.CDLL:
    export = [command, "export", "-", "--target", "cpu", "--output", folder]
    subprocess.run(export, input=PROGRAM, text=True, check=True)
    source, library = f"{folder}/row_sums.c", f"{folder}/row_sums.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-pthread", source, "-o", library], check=True)
    return ctypes.CDLL(library)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        row_sums = build(sys.argv[1] if len(sys.argv) > 1 else "loopwright", folder).row_sums
    # As row_sums.h declares: int row_sums(const float* X, float* Y, int64_t m, int64_t n).
    array = np.ctypeslib.ndpointer(np.float32, flags="C_CONTIGUOUS")
    row_sums.argtypes = [array, array, ctypes.c_int64, ctypes.c_int64]

    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    y = np.empty(3, dtype=np.float32)
    if row_sums(x, y, *x.shape) != 0 or not np.array_equal(y, x.sum(axis=1)):
        sys.exit("the sums are wrong")
    print(y)


if __name__ == "__main__":
    main()
