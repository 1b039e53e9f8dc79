"""Times whole models beside ONNX Runtime, PyTorch and Inductor.

usage: models.py COMMAND [WORD...]   runs the rows whose labels hold all the words, as "ResNet 1t"

Each row is a process of its own, with empty caches. Inductor freezes the weights, as the others do.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from hub_models import MAKERS, load
from stages import summarize

ROUNDS = 4


def seconds_of(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def in_onnx_runtime(model: Any, inputs: Any, threads: int, folder: str) -> Callable[[], Any]:
    path = f"{folder}/model.onnx"
    if not os.path.exists(path):
        torch.onnx.export(model, inputs, path, verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options)
    named = {one.name: x.numpy() for one, x in zip(session.get_inputs(), inputs, strict=True)}
    np.savez(f"{folder}/inputs.npz", **named)
    return lambda: session.run(None, named)[0]


def compare_memory(folder: str) -> None:
    def run(side: str) -> str:
        script = Path(__file__).with_name("model_memory.py")
        command = [
            sys.executable,
            str(script),
            side,
            f"{folder}/model.onnx",
            f"{folder}/inputs.npz",
        ]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    print(
        f"  its ONNX file: cold {run('ours')}, cached {run('ours')}, ONNX Runtime {run('theirs')}",
        flush=True,
    )


def compare_model(name: str, threads: int, folder: str) -> float:
    for variable in "LOOPWRIGHT_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR":
        os.environ[variable] = tempfile.mkdtemp(dir=folder)
    torch.set_grad_enabled(False)
    torch.set_num_threads(threads)
    model, inputs = load(name)
    calls: dict[str, Callable[[], Any]] = {
        "PyTorch": partial(model, *inputs),
        "ONNX Runtime": in_onnx_runtime(model, inputs, threads, folder),
    }

    def first_call(side: str, **how: Any) -> float:
        calls[side] = partial(torch.compile(model, fullgraph=True, **how), *inputs)
        return seconds_of(calls[side])

    # What PyTorch takes before any back end, and what it imports on the way.
    torch.compile(torch.sin, backend="aot_eager")(torch.ones(1))
    capture = first_call("ours", backend="eager")
    torch._dynamo.reset()
    cold = first_call("ours", backend="loopwright")
    torch._dynamo.reset()
    cached = first_call("ours", backend="loopwright")
    theirs = first_call("Inductor", options={"freezing": True})
    expected = calls["PyTorch"]().numpy()
    for side, call in calls.items():
        np.testing.assert_allclose(call(), expected, atol=1e-4 * abs(expected).max(), err_msg=side)
    least = dict.fromkeys(calls, float("inf"))
    for side in list(calls) * ROUNDS:
        time.sleep(0.05)  # The threads of the last side stop spinning.
        least[side] = min(least[side], *(seconds_of(calls[side]) for _ in range(3)))
    ours = least.pop("ours")
    ratio = min(least.values()) / ours
    others = "  ".join(f"{side} {seconds * 1e3:.1f}" for side, seconds in least.items())
    compiling = f"first call {cold:.1f} s, cached {cached:.1f}, Inductor {theirs:.1f}"
    compiling += f", capture alone {capture:.1f}"
    print(
        f"{name + f' {threads}t':<16}{ours * 1e3:8.1f} ms{ratio:6.2f}  {others}; {compiling}",
        flush=True,
    )
    if threads == 1:
        compare_memory(folder)
    return ratio


def main() -> None:
    ratios: dict[int, list[float]] = {1: [], len(os.sched_getaffinity(0)): []}
    for name in MAKERS:
        with tempfile.TemporaryDirectory() as folder:
            for threads, own in ratios.items():
                if all(word in f"{name} {threads}t" for word in sys.argv[2:]):
                    with multiprocessing.get_context("spawn").Pool(1) as pool:
                        own.append(pool.apply(compare_model, [name, threads, folder]))
    for own in ratios.values():
        summarize(own)


if __name__ == "__main__":
    main()
