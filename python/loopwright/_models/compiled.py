"""A model's function as two kernels: one prepares its weights, and the other runs with those.

Neither holds a weight, so both are cached by the program alone, and new weights need no compiler.
"""

import functools
import hashlib
import os
import pickle
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import _core
from .._compile import compile
from .._core import Function, Kernel, Target
from .._schedule import Schedule
from .waiting import progress

# A length that is short in the first call may well be longer in the next.
LEAST_LENGTH = 64


@functools.cache
def build_stamps() -> list[tuple[int, int]]:
    """They tell builds of this package apart."""
    files = [Path(_core.__file__), *sorted(Path(__file__).parent.rglob("*.py"))]
    return [(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, files)]


def key_of(*parts: object) -> str:
    return "model " + hashlib.sha256(repr((build_stamps(), parts)).encode()).hexdigest()


def recall(key: str) -> Any:
    """The cache is private to the user, and holds machine code anyway."""
    found = _core.find_cached(key)
    value = found and pickle.loads(found)
    _core.trim_memory()
    return value


def remember(key: str, value: object) -> None:
    _core.store_cached(key, pickle.dumps(value))


def target_for(name: str | Target, threads: int | None) -> Target:
    if name == "cpu" and threads:
        return Target("cpu", threads=threads)
    return _core.to_target(name)


@dataclass
class Compiled:
    prepare: Kernel | None
    main: Kernel
    prepared_from: list[str]  # The weights that `prepare` takes.
    direct: list[str]  # Those that `main` takes, after its inputs and before what is prepared.

    def prepared(self, weights: Mapping[str, Any], threads: int) -> Sequence[Any]:
        """The last arguments of `main`."""
        own = [weights[name] for name in self.direct]
        if self.prepare is None:
            return own
        made = self.prepare(*(weights[name] for name in self.prepared_from), threads=threads)
        return [*own, *as_tuple(made)]


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else () if results is None else (results,)


def compile_model(function: Function, target: Target, sizes: Mapping[str, int]) -> Compiled:
    """Its weights are the constants that have no elements."""
    hints = {name: size if size == 1 else max(size, LEAST_LENGTH) for name, size in sizes.items()}
    key = key_of(function.to_json(), str(target), target.machine, hints)
    if found := recall(key):
        return Compiled(*found)
    with progress(function.name, 2) as bar:
        bar.set_postfix_str("scheduling", refresh=False)
        schedule = Schedule(function)
        schedule.auto(target, hints)
        prepare, main = _core.separate_constant_work(schedule.function)
        bar.set_postfix_str("building", refresh=False)
        bar.update()
        with ThreadPoolExecutor(1) as pool:
            first = pool.submit(compile, prepare, target) if prepare.results else None
            second = compile(main, target)
        added = main.params[len(function.params) : len(main.params) - len(prepare.results)]
        found = (
            first.result() if first else None,
            second,
            [param.name for param in prepare.params],
            [param.name for param in added],
        )
        del schedule, prepare, main
        remember(key, found)
    _core.trim_memory()
    return Compiled(*found)
