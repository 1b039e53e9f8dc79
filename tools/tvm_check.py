"""Runs the corpus of tvm_corpus.py through the command, and compares with TVM.

usage: tvm_check.py COMMAND FOLDER [OPERATOR...]
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tvm

COMMAND = str(Path(sys.argv[1]).resolve())


class Failure(Exception):
    """A check that does not hold."""


def loopwright(*arguments: str | Path, text: str | None = None) -> str:
    done = subprocess.run(
        [COMMAND, *arguments], input=text, capture_output=True, text=True, timeout=300, check=False
    )
    if done.returncode != 0:
        raise Failure(done.stderr.strip() or f"exit status {done.returncode}")
    return done.stdout


def reads(program: Path) -> None:
    """We read the program, and what we print of it reads back the same, through JSON too."""
    text = loopwright("show", program)
    if loopwright("show", "-", text=loopwright("show", "-", "--json", text=text)) != text:
        raise Failure("the text changed on its way through JSON")


def tvm_parses(program: Path, *flags: str | Path) -> None:
    text = loopwright("show", program, *flags)
    try:
        tvm.script.from_source(text)
    except Exception as error:  # TVM raises errors of many types.
        raise Failure(str(error)) from error


def compare(name: str, got: Any, want: Any) -> None:
    tolerance = 1e-3 if np.issubdtype(want.dtype, np.floating) else 0
    if got.shape != want.shape or not np.allclose(got, want, tolerance, tolerance / 10):
        raise Failure(f"{name} differs from TVM's")


def runs(program: Path, target: str, *flags: str | Path) -> None:
    """The program gives TVM's results."""
    params = json.loads(loopwright("show", program, "--json"))["functions"][0]["params"]
    with tempfile.TemporaryDirectory() as scratch:
        files, wanted = [], {}
        for at, param in enumerate(params):
            given = program.parent / f"{at}.npy"
            if given.exists():
                files.append(f"--in={param['name']}={given}")
            else:
                files.append(f"--out={param['name']}={scratch}/{at}.npy")
                wanted[at] = np.load(program.parent / f"{at}.want.npy")
        loopwright("run", program, "--target", target, *flags, *files)
        for at, want in wanted.items():
            compare(params[at]["name"], np.load(f"{scratch}/{at}.npy"), want)


def checks(folder: Path) -> Iterator[tuple[str, str, Callable[[], object]]]:
    """The kind, the subject and the action of each check of one operator."""
    program = folder / "program.py"
    yield "functions read", folder.name, partial(reads, program)
    yield "functions that TVM reads back", folder.name, partial(tvm_parses, program)
    yield "functions right on cpu", folder.name, partial(runs, program, "cpu")
    for trace in sorted(folder.glob("*.trace.py")):
        label = trace.name.split(".")[0]
        subject, target = f"{folder.name}/{label}", label.split("-")[0]
        flags = ("--schedule", str(trace))
        yield "TVM's scheduled functions read", subject, partial(
            reads, folder / f"{label}.scheduled.py"
        )
        yield "traces replayed", subject, partial(loopwright, "show", program, *flags)
        yield "replays that TVM reads back", subject, partial(tvm_parses, program, *flags)
        yield f"replays right on {target}", subject, partial(runs, program, target, *flags)


def main() -> int:
    root = Path(sys.argv[2])
    tried: Counter[str] = Counter()
    held: Counter[str] = Counter()
    for folder in [root / name for name in sys.argv[3:]] or sorted(root.iterdir()):
        for kind, subject, action in checks(folder):
            tried[kind] += 1
            try:
                action()
                held[kind] += 1
            except (Failure, subprocess.TimeoutExpired) as failure:
                print(f"FAIL {subject} ({kind}): {str(failure)[:600]}", flush=True)
    for kind, count in tried.items():
        print(f"{held[kind]:4} of {count:3} {kind}")
    return 0 if tried and held == tried else 1


if __name__ == "__main__":
    sys.exit(main())
