"""Programs and helpers that several files of tests use."""

import contextlib
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import loopwright as lw
from loopwright import T

ROOT = Path(__file__).resolve().parents[2]
MATMUL = (ROOT / "examples/programs/matmul.tir").read_text()


@T.prim_func
def axpy(X: T.Buffer(("n",), "float32"), Y: T.Buffer(("n",), "float32"), a: T.float32):
    for i in range(X.shape[0]):
        with T.block("Y"):
            v = T.axis.remap("S", [i])
            Y[v] = Y[v] + a * X[v]


def doubled(dtype="float32"):
    """Returns X * 2, for a matrix of any shape."""
    f = lw.FunctionBuilder("doubled")
    x = f.input("X", dtype, (f.size("m"), f.size("n")))
    f.result(f.compute("Y", x.shape, lambda i, j: x[i, j] * 2))
    return f.build()


def integers(*shape, dtype=np.float32, seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


@contextlib.contextmanager
def refused(*parts):
    with pytest.raises(lw.Error) as caught:
        yield caught
    for part in parts:
        assert part in str(caught.value)


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def start_script(folder, text):
    """A new interpreter that runs `text`, with the names of this module."""
    path = folder / "script.py"
    start = f"import sys; sys.path.append({str(Path(__file__).parent)!r})\nfrom support import *\n"
    path.write_text(start + textwrap.dedent(text))
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, path], cwd=folder, stdout=pipe, stderr=pipe, text=True)


def finish(process):
    """Its output, once it has ended well."""
    try:
        output, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output
