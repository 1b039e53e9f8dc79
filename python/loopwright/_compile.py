"""From a program to a kernel, to source, or to a report."""

import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from . import _core
from ._core import Function, Kernel, Module, Simulator, Target, Trace
from ._errors import Error
from ._records import MemoryReport
from ._schedule import Schedule
from ._types import PathLike

Program: TypeAlias = Function | Module | Schedule
TargetLike: TypeAlias = Target | str | None
# "auto", the path of a schedule file, a trace, or a function that takes steps.
Steps: TypeAlias = PathLike | Trace | Callable[[Schedule], object] | None
Sizes: TypeAlias = Mapping[str, int] | None
# Files of C or CUDA, or their text by name.
Link: TypeAlias = PathLike | Iterable[PathLike] | Mapping[str, str]
Callables: TypeAlias = Mapping[str, Callable[..., Any]] | None


def scheduled(program: Program, target: Target, steps: Steps, sizes: Sizes) -> Function:
    """The function that is left when `steps` follow those that the program has."""
    if steps is None and isinstance(program, Function):
        return program
    if steps is None and isinstance(program, Module):
        return program.entry
    schedule = program.copy() if isinstance(program, Schedule) else Schedule(program)
    if isinstance(steps, Trace):
        schedule.apply(steps)
    elif steps == "auto":
        schedule.auto(target, sizes)
    elif isinstance(steps, str | os.PathLike):
        schedule.apply_file(steps)
    elif callable(steps):
        steps(schedule)
    elif steps is not None:
        given = type(steps).__name__
        raise Error(f'a schedule is "auto", a path, a Trace or a function, not {given}')
    if target.is_gpu and steps != "auto":
        schedule._steps.check_finished()
    return schedule.function


def files_of(link: PathLike | Iterable[PathLike]) -> list[str]:
    return [os.fspath(path) for path in ([link] if isinstance(link, str | os.PathLike) else link)]


def externs_of(link: Link, callables: Callables = None) -> _core.Externs:
    if isinstance(link, Mapping):
        return _core.Externs([], link, callables or {})
    return _core.Externs(files_of(link), {}, callables or {})


def compile(
    program: Program,
    target: TargetLike = None,
    *,
    schedule: Steps = None,
    sizes: Sizes = None,
    threads: int | None = None,
    link: Link = (),
    externs: Callables = None,
    gpu: int = 0,
    simulator: Simulator | None = None,
) -> Kernel:
    """Lowers and builds a function, a module's entry, or a schedule's function.

    Args:
        target: "cpu", "cuda", "sim", "interp" or a Target. By default, a GPU if one answers.
        schedule: "auto", the path of a schedule file, a Trace, or a function of a Schedule.
        sizes: The sizes that calls are expected to have, which guide "auto".
        threads: How many parallel loops use. By default, one for each core.
        link: Files of C or CUDA that define extern functions, or a dict of their names and texts.
        externs: Extern functions in Python, for cpu and interp. Pointers come as addresses.
        gpu: Which GPU "cuda" runs on.
        simulator: The one that "sim" runs on. Kernels that share one can share its tensors.
    """
    target = _core.to_target(target)
    function = scheduled(program, target, schedule, sizes)
    return _core.compile(function, target, externs_of(link, externs), threads or 0, gpu, simulator)


def load_kernel(
    path: PathLike, *, threads: int | None = None, externs: Callables = None, gpu: int = 0
) -> Kernel:
    """Reads what Kernel.save() wrote. It holds machine code, so load only what you would run."""
    return _core.load_kernel(os.fspath(path), externs_of((), externs), threads or 0, gpu)


def reduce_kernel(kernel: Kernel) -> tuple[Any, ...]:
    with tempfile.TemporaryDirectory() as folder:
        kernel.save(path := Path(folder, "kernel"))
        return restore_kernel, (path.read_bytes(),)


def restore_kernel(saved: bytes) -> Kernel:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "kernel")).write_bytes(saved)
        return load_kernel(path)


def emit(
    program: Program,
    target: TargetLike = "cpu",
    *,
    schedule: Steps = None,
    sizes: Sizes = None,
    link: Link = (),
) -> str:
    """The C or CUDA that compile() would build. It needs no compiler and no GPU."""
    target = _core.to_target(target)
    return _core.emit(scheduled(program, target, schedule, sizes), target, externs_of(link))


def export(
    program: Program,
    target: TargetLike = "cpu",
    folder: PathLike | None = None,
    *,
    name: str = "",
    schedule: Steps = None,
    sizes: Sizes = None,
    link: Link = (),
    weights_file: bool = False,
    freestanding: bool = False,
) -> dict[str, str]:
    """A header and a source that need no Loopwright, by file name. `folder` gets them too.

    With `weights_file`, it also gets the constants, in a file that the C code maps. With
    `freestanding`, the source is C99 for a machine with no operating system.
    """
    if weights_file and folder is None:
        raise Error("a file of weights needs a folder")
    if weights_file and freestanding:
        raise Error("freestanding C has no files, so its weights stay in its source")
    target = _core.to_target(target)
    function = scheduled(program, target, schedule, sizes)
    files = _core.export_source(
        function, target, name, externs_of(link), weights_file, freestanding
    )
    if folder is not None:
        Path(folder).mkdir(parents=True, exist_ok=True)
        for file, data in files.items():
            Path(folder, file).write_bytes(data)
    return {file: data.decode() for file, data in files.items() if not file.endswith(".weights")}


def lower(
    program: Program, target: TargetLike = "cpu", *, passes: Sequence[str] | None = None
) -> Function:
    """The program after the target's passes, or after those that are named."""
    target = _core.to_target(target)
    return _core.lower(scheduled(program, target, None, None), target, passes)


def memory_report(
    program: Program,
    target: TargetLike = "cpu",
    *,
    schedule: Steps = None,
    sizes: Sizes = None,
    passes: Sequence[str] | None = None,
) -> MemoryReport:
    """How large each temporary is, where and when it lives, and what is copied between scopes.

    `sizes` are fixed first. `passes` run in place of the target's.
    """
    target = _core.to_target(target)
    function = scheduled(program, target, schedule, sizes)
    return _core.memory_report(function.specialize(**sizes) if sizes else function, target, passes)


def unscheduled(program: Program) -> Function:
    return program.reference if isinstance(program, Schedule) else Schedule(program).reference


def make_arguments(
    program: Program,
    sizes: Sizes = None,
    values: Mapping[str, object] | None = None,
    seed: int = 0,
) -> list[Any]:
    """An argument for each parameter: its entry of `values`, or else a seeded random Tensor.

    Integers that the function uses as indices are drawn so that they stay in bounds.
    """
    return _core.make_arguments(unscheduled(program), sizes or {}, values or {}, seed)


Arguments: TypeAlias = Sequence[object] | Mapping[str, object] | None


def trial_arguments(
    function: Function, given: Arguments, sizes: Sizes, seed: int
) -> tuple[tuple[Any, ...], list[str]]:
    """All the arguments, and the names of those that are only random."""
    names = [param.name for param in function.params]
    if given is not None and not isinstance(given, Mapping):
        if len(given) != len(names):
            expected = f"{len(names)} arguments ({', '.join(names)})"
            raise Error(f"{function.name} takes {expected}, not {len(given)}")
        given = dict(zip(names, given, strict=True))
    arguments = _core.make_arguments(function, sizes or {}, given or {}, seed)
    return tuple(arguments), [name for name in names if name not in (given or {})]


def check(
    kernel: Kernel,
    program: Program,
    arguments: Arguments = None,
    *,
    sizes: Sizes = None,
    link: Link = (),
    externs: Callables = None,
    seed: int = 0,
) -> float:
    """Compares a kernel with the unscheduled program, on copies of the arguments.

    Those that a dict leaves out, or all by default, are random. Gives the greatest absolute
    difference, and raises Error if rounding cannot explain it.
    """
    reference = unscheduled(program)
    values, random = trial_arguments(reference, arguments, sizes, seed)
    return _core.check(kernel, reference, values, random, externs_of(link, externs))
