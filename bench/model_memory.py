"""Loads an ONNX file in a process that has nothing else, and calls it three times on one thread.

usage: model_memory.py ours|theirs FILE INPUTS.npz   prints the peak, and the time to a result
"""

import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


def loaded(side: str, path: str) -> Callable[[dict[str, Any]], Any]:
    if side == "ours":
        import loopwright

        model = loopwright.from_onnx(path, threads=1)
        return lambda named: model(**named)
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return lambda named: session.run(None, named)


def main() -> None:
    side, path, inputs = sys.argv[1:]
    start = time.perf_counter()
    call, named = loaded(side, path), dict(np.load(inputs))
    call(named)
    seconds = time.perf_counter() - start
    call(named)
    call(named)
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(f"{int(peak) >> 10} MiB {seconds:.1f} s")


if __name__ == "__main__":
    main()
