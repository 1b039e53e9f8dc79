"""loopwright.tune.

The search runs in a new process, which has one thread and never uses a GPU itself. So it can fork
for each candidate, whatever the caller has done with CUDA.
"""

import contextlib
import operator
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from . import _core
from ._compile import (
    Arguments,
    Link,
    Program,
    Sizes,
    TargetLike,
    externs_of,
    files_of,
    trial_arguments,
)
from ._core import Function, Module, Trace
from ._errors import Error
from ._schedule import Intrinsics, Schedule, restore

WORKER = "import sys; sys.path[:] = sys.argv[2:]; from loopwright._tune import serve; serve()"


@dataclass(frozen=True)
class TuneResult:
    """The best schedule so far. Times are the medians of one call, in seconds."""

    trace: Trace = field(repr=False)
    seconds: float
    auto_seconds: float
    tried: int
    failed: int
    failure: str = field(repr=False)  # Why the last candidate failed, if it did.
    _start: tuple[Module, Intrinsics] = field(repr=False)

    @property
    def schedule(self) -> Schedule:
        """The program with the trace applied."""
        return restore(*self._start, self.trace)


def serve() -> None:
    """The worker: reads a search from standard input, and writes its reports to a pipe."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # Unwinding ends the candidate too.
    with open(int(sys.argv[1]), "wb") as pipe:
        os.set_inheritable(pipe.fileno(), False)

        def send(*message: object) -> None:
            pipe.write(pickle.dumps(message))
            pipe.flush()

        try:
            search = pickle.load(sys.stdin.buffer)
            search["externs"] = externs_of(search.pop("link"))
            _core.tune(**search, progress=send)
        except Error as error:
            send(error)


def run_worker(search: dict[str, Any]) -> Generator[tuple[Any, ...], None, None]:
    request = pickle.dumps(search)
    reading, writing = os.pipe()
    command = [sys.executable, "-c", WORKER, str(writing), *map(str, sys.path)]
    with open(reading, "rb") as pipe:
        with open(writing, "wb"):
            # In a session of its own, it learns of Ctrl-C from us alone.
            worker = subprocess.Popen(
                command, stdin=subprocess.PIPE, pass_fds=[writing], start_new_session=True
            )
        try:
            assert worker.stdin is not None
            with contextlib.suppress(BrokenPipeError), worker.stdin:
                worker.stdin.write(request)
            while pipe.peek():
                message = pickle.load(pipe)
                if isinstance(message[0], Error):
                    raise message[0]
                yield message
            if worker.wait() != 0:
                raise Error(f"the search ended with the status {worker.returncode}", "fault")
        finally:
            worker.terminate()
            worker.wait()


@contextlib.contextmanager
def progress_bar(name: str, budget: float) -> Iterator[Callable[[TuneResult], object]]:
    from tqdm import tqdm

    start = time.monotonic()
    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
    with tqdm(total=budget or 1, desc=f"tuning {name}", bar_format=layout) as bar:

        def show(best: TuneResult) -> None:
            bar.n = min(time.monotonic() - start, bar.total)
            speed = (
                f"best {best.seconds * 1e3:.4g} ms, {best.auto_seconds / best.seconds:.2f}x auto"
            )
            bar.set_postfix_str(f"{best.tried} tried, {best.failed} failed, {speed}")

        yield show
        bar.n = bar.total


def intrinsics_of(module: Module) -> Intrinsics:
    functions = {function.name: function for function in module.functions}
    stems = [name.removesuffix("_desc") for name in functions if name.endswith("_desc")]
    paired = [stem for stem in stems if f"{stem}_impl" in functions]
    return {stem: (functions[f"{stem}_desc"], functions[f"{stem}_impl"]) for stem in paired}


def tune(
    program: Program,
    target: TargetLike = None,
    arguments: Arguments = None,
    *,
    sizes: Sizes = None,
    budget: float = 60,
    candidate_seconds: float = 30,
    threads: int | None = None,
    link: Link = (),
    seed: int = 0,
    progress: bool | Callable[[TuneResult], object] = True,
) -> TuneResult:
    """Searches the decisions of sampling steps for the fastest schedule that checks.

    The steps are those of `program` if it is a Schedule that has some, and otherwise the automatic
    schedule's, which is the result unless another beats it. After Ctrl-C, the KeyboardInterrupt's
    `best` is the result so far, or None.

    Args:
        arguments: Arrays on the CPU and numbers, as a list or by name. They are not changed, and
            those that are left out are random.
        sizes: The symbolic sizes that the arguments do not give.
        budget: No candidate starts after this many seconds.
        candidate_seconds: A candidate that takes longer counts as hung.
        progress: Whether to show a bar, or a function that takes the best so far.
    """
    space = program if isinstance(program, Schedule) else Schedule(program)
    function: Function = space._original[space.function.name]
    intrinsics = {**intrinsics_of(space._original), **space._intrinsics}
    values, random = trial_arguments(function, arguments, sizes, seed)
    search = {
        "function": function,
        "target": _core.to_target(target),
        "arguments": values,
        "random": random,
        "space": space.trace or None,
        "intrinsics": intrinsics,
        "link": dict(link) if isinstance(link, Mapping) else files_of(link),
        "threads": operator.index(threads or 0),
        "budget": float(budget),
        "patience": float(candidate_seconds),
        "seed": operator.index(seed),
    }
    best = None
    with contextlib.ExitStack() as stack:
        if progress is True:
            progress = stack.enter_context(progress_bar(function.name, budget))
        try:
            for fields in stack.enter_context(contextlib.closing(run_worker(search))):
                best = TuneResult(*fields, _start=(Module([function]), intrinsics))  # type: ignore[misc]
                if progress:
                    progress(best)
        except KeyboardInterrupt as interrupt:
            vars(interrupt)["best"] = best
            raise
    assert best is not None
    return best
