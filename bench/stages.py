"""Writes programs as TVMScript from formulas, and runs them with the command.

A stage is a line such as `C[i:64, j:32] += k:16 | A[i, k] * B[k, j]`: its output with an extent for
each iterator, `=`, `+=` or `max=`, any reduced iterators, and the value. A stage may also write
part of an input, with a number for some indices.
"""

import json
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

Shape = tuple[int | str, ...]
Inputs = dict[str, tuple[Shape, str]]
Peer = Callable[[], Any]
SECONDS = 0.5
MIN_SAMPLES = 5
STAGE = re.compile(r"(\w+)\[(.*?)\](?::(\w+))? (=|\+=|max=) (?:([\w:, ]+) \| )?(.*)")


def axes_of(text: str | None) -> list[tuple[str, str]]:
    pairs = (axis.split(":") for axis in (text or "").split(",") if ":" in axis)
    return [(name.strip(), extent.strip()) for name, extent in pairs]


def shape_text(shape: Any) -> str:
    return "(" + "".join(f"{extent}, " for extent in shape) + ")"


@dataclass
class Program:
    """The last stage's output is the last parameter."""

    inputs: Inputs
    stages: list[str]
    constants: dict[str, Any] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)  # For inputs that cannot be random.
    blocks: str = "whole"  # Or "inner", where the first loop has no iterator, or "none".
    reversed_loops: bool = False
    work: float = 1  # As a share of that of the programs that it is compared with.

    def text(self) -> str:
        params = [f'{k}: T.Buffer({shape_text(s)}, "{t}")' for k, (s, t) in self.inputs.items()]
        body: list[str] = []
        for stage in self.stages:
            found = STAGE.fullmatch(stage)
            assert found, stage
            name, spatial, dtype, update, reduced, value = found.groups()
            declared = f'({shape_text(e for _, e in axes_of(spatial))}, "{dtype or "float32"}")'
            if stage is self.stages[-1]:
                params.append(f"{name}: T.Buffer{declared}")
            elif name not in self.inputs:
                body.insert(0, f"{name} = T.alloc_buffer{declared}")
            body += self.nest(name, spatial, axes_of(reduced), update, value, dtype)
        head = [f'{size} = TypeVar("{size}")' for size in self.sizes]
        head += [
            f'{k} = T.extern_const("{v.dtype}", {list(v.shape)}, file="{k}.npy")'
            for k, v in self.constants.items()
        ]
        head += ["@T.prim_func", f"def main({', '.join(params)}):"]
        return "\n".join(head + ["    " + line for line in body]) + "\n"

    def nest(
        self,
        name: str,
        indices: str,
        reduced: list[tuple[str, str]],
        update: str,
        value: str,
        dtype: str | None,
    ) -> list[str]:
        spatial = axes_of(indices)
        element = f"{name}[{re.sub(':[^,]*', '', indices)}]"
        start = '"-inf"' if update == "max=" else "0"
        init = f"{element} = T.{dtype or 'float32'}({start})"
        step = {"=": value, "+=": f"{element} + {value}", "max=": f"T.max({element}, {value})"}
        store = f"{element} = {step[update]}"

        def grid(axes: list[tuple[str, str]], bound: list[tuple[str, str]]) -> str:
            names = ", ".join(v + "_" * ((v, e) in bound) for v, e in axes)
            return f"for {names} in T.grid({', '.join(e for _, e in axes)}):"

        if self.blocks == "none":
            inner = [init, grid(reduced, []), "    " + store] if reduced else [store]
            return [grid(spatial, []), *("    " + line for line in inner)]
        axes = spatial + reduced
        bound = axes[1:] if self.blocks == "inner" else axes
        lines = [
            f"{v} = T.axis.{'reduce' if (v, e) in reduced else 'spatial'}({e}, {v}_)"
            for v, e in bound
        ]
        lines += ["with T.init():", "    " + init, store] if reduced else [store]
        loops = grid(axes[::-1] if self.reversed_loops else axes, bound)
        return [loops, f'    with T.block("{name}"):', *("        " + line for line in lines)]

    def save(self, folder: Path) -> list[str]:
        """Returns the arguments that give it to `run` or `bench`."""
        (folder / "program.py").write_text(self.text())
        for name, array in (self.constants | self.data).items():
            np.save(folder / f"{name}.npy", array)
        arguments = [str(folder / "program.py")]
        for name in self.inputs:
            source = folder / f"{name}.npy" if name in self.data else "random"
            arguments += ["--in", f"{name}={source}"]
        for name, size in self.sizes.items():
            arguments += ["--size", f"{name}={size}"]
        return arguments


def loopwright(command: str, *arguments: str) -> str:
    done = subprocess.run([command, *arguments], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(arguments)}:\n{done.stderr}")
    return done.stdout


def least_seconds(command: str, arguments: list[str], threads: int, schedule: bool = True) -> float:
    options = ["--target", "cpu", "--threads", str(threads), "--json"]
    options += ["--schedule", "auto"] if schedule else []
    return float(json.loads(loopwright(command, "bench", *arguments, *options))["min_seconds"])


def least_seconds_of(peer: Peer) -> float:
    samples: list[float] = []
    while len(samples) < MIN_SAMPLES or sum(samples) < SECONDS:
        start = time.perf_counter()
        peer()
        samples.append(time.perf_counter() - start)
    return min(samples)


def compare(
    command: str,
    label: str,
    program: Program,
    peers: dict[str, Peer],
    threads: int,
    tolerance: float = 1e-3,
) -> float:
    """Checks each peer's result against ours, prints the times, and returns the least ratio."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = program.save(Path(folder))
        result = Path(folder) / "result.npy"
        output = f"{program.stages[-1].partition('[')[0]}={result}"
        options = ["--schedule", "auto", "--target", "cpu", "--out", output]
        loopwright(command, "run", *arguments, *options)
        ours = np.load(result)
        slack = tolerance * float(np.abs(ours).max())
        for name, peer in peers.items():
            np.testing.assert_allclose(peer(), ours, rtol=0, atol=slack, err_msg=f"{label}: {name}")
        times = {name: least_seconds_of(peer) for name, peer in peers.items()}
        seconds = least_seconds(command, arguments, threads)
    ratio = min(times.values()) / seconds
    others = "  ".join(f"{name} {least * 1e3:.3f}" for name, least in times.items())
    print(f"{label:<48}{seconds * 1e3:9.3f} ms{ratio:7.2f}  {others}", flush=True)
    return ratio


def summarize(ratios: list[float]) -> None:
    if ratios:
        print(f"geometric mean {geometric_mean(ratios):.2f}, least {min(ratios):.2f}\n")
