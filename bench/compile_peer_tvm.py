"""TVM's side of compile_bench.cc.

usage: compile_peer_tvm.py source PROGRAM TRACE cpu|cuda ...   prints the seconds for each triple
       compile_peer_tvm.py run PROGRAM TRACE                   compiles for the CPU and calls once
"""

import os
import sys
import time
from pathlib import Path
from typing import Any

# Without it, TVM needs a GPU's compiler to go on from the CUDA source.
os.environ["TVM_COMPILE_FORCE_FALLBACK"] = "1"

import numpy as np  # noqa: E402
import tvm  # noqa: E402

REPEATS = 3
# The C back end stops at source, as ours does. LLVM would go on to optimize.
SOURCE_TARGETS = {
    "cpu": tvm.target.Target("c"),
    "cuda": tvm.target.Target({"kind": "cuda", "arch": "sm_80"}, host="c"),
}


def scheduled(program: str, trace: str) -> Any:
    schedule = tvm.s_tir.Schedule(tvm.script.from_source(program))
    names: dict[str, Any] = {"s_tir": tvm.s_tir, "T": tvm.script.tirx, "tvm": tvm}
    exec(trace, names)
    names["apply_trace"](schedule)
    return schedule.mod


def seconds_to_source(program: str, trace: str, target: str, vectorize: bool) -> float:
    start = time.process_time()
    with tvm.transform.PassContext(config={"tirx.disable_vectorize": not vectorize}):
        module = tvm.tirx.build(scheduled(program, trace), target=SOURCE_TARGETS[target])
    (module.imports[0] if target == "cuda" else module).inspect_source()
    return time.process_time() - start


def least_seconds(program: str, trace: str, target: str) -> float:
    try:
        return min(seconds_to_source(program, trace, target, True) for _ in range(REPEATS))
    except Exception as error:  # TVM raises errors of many types.
        if "to C type" not in str(error):
            raise
    # TVM's C has no vector of over 16 lanes, so it is let off vectorizing such a trace.
    return min(seconds_to_source(program, trace, target, False) for _ in range(REPEATS))


def run_once(program: str, trace: str) -> None:
    module = scheduled(program, trace)
    buffers = module["main"].params
    arrays = [np.ones([int(x) for x in buffer.shape], str(buffer.dtype)) for buffer in buffers]
    tvm.compile(module, target="llvm")(*map(tvm.runtime.tensor, arrays))


def main() -> None:
    mode, *rest = sys.argv[1:]
    if mode == "run":
        run_once(Path(rest[0]).read_text(), Path(rest[1]).read_text())
        return
    for program, trace, target in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        print("seconds", least_seconds(Path(program).read_text(), Path(trace).read_text(), target))


if __name__ == "__main__":
    main()
