"""Times TVM and Halide on one operator, for cpu_bench.

usage: cpu_peers.py OPERATOR THREADS ISA INPUT.npy... EXPECTED.npy

Each peer has a few schedules. Every one is checked, and the quickest counts.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

SECONDS = 0.15
ALIGNMENT = 64

# A compiled kernel bound to its arguments, and a way to read its output.
Candidate = tuple[Callable[[], Any], Callable[[], Any]]


def aligned(array: Any) -> Any:
    """A copy that starts on a cache line, as our tensors and TVM's do."""
    raw = np.empty(array.nbytes + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    copy = raw[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def least_seconds(run: Callable[[], Any], threads: int) -> float:
    clock = time.thread_time if threads == 1 else time.perf_counter
    samples: list[float] = []
    while len(samples) < 3 or sum(samples) < SECONDS:
        start = clock()
        run()
        samples.append(clock() - start)
    return min(samples)


def report(peer: str, candidates: Iterator[Candidate], expected: Any, threads: int) -> None:
    times = []
    for run, output in candidates:
        run()
        np.testing.assert_allclose(output(), expected, rtol=1e-3, atol=1e-4, err_msg=peer)
        times.append(least_seconds(run, threads))
    print("time:", peer, min(times))


def main() -> None:
    operator, threads, isa, *paths = sys.argv[1:]
    os.environ["HL_NUM_THREADS"] = os.environ["TVM_NUM_THREADS"] = threads
    # These read the numbers of threads as they load.
    import cpu_peers_halide
    import cpu_peers_tvm

    *inputs, expected = [aligned(np.load(path)) for path in paths]
    output = aligned(np.zeros_like(expected))
    for name, peer in ("Halide", cpu_peers_halide), ("TVM", cpu_peers_tvm):
        report(name, peer.candidates(operator, isa, inputs, output), expected, int(threads))


if __name__ == "__main__":
    main()
