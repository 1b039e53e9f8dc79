"""The Python of the manual runs, and the stubs describe it."""

import subprocess
import sys

import pytest
from support import python_blocks

import loopwright as lw


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial/python.md"])
def test_the_listings_of_a_page_run(page, tmp_path):
    listings = python_blocks(page)
    assert listings
    (tmp_path / "page.py").write_text("\n".join(listings))
    subprocess.run([sys.executable, "page.py"], cwd=tmp_path, check=True)


def test_every_public_name_has_a_docstring():
    for name in lw.__all__:
        value = getattr(lw, name)
        assert value.__doc__, name
        members = (
            vars(value) if isinstance(value, type) and "_records" not in value.__module__ else {}
        )
        for member, attribute in members.items():
            is_code = callable(attribute) or isinstance(attribute, property)
            assert member.startswith("_") or not is_code or attribute.__doc__, f"{name}.{member}"


USER = """
import numpy as np
import loopwright as lw

f = lw.FunctionBuilder("twice")
x = f.input("X", "float32", [f.size("n"), 4])
f.output(f.compute("Y", x.shape, lambda i, j: x[i, j] * 2))
sch = lw.Schedule(f.build())
i, j = sch.get_loops("Y")
sch.reorder(j, *sch.split(i, factors=[None, 8]))
lw.compile(sch, target="cpu")(np.zeros((1, 4)), lw.Tensor(np.zeros((1, 4))))
sch.split("Y", [None, 8])
sch.unroll_all()
"""


def test_the_stubs_catch_a_users_mistakes(tmp_path):
    (tmp_path / "user.py").write_text(USER)
    command = [sys.executable, "-m", "mypy", "--strict", "--no-error-summary", "user.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    places = [line.split(": ")[0] for line in report.splitlines() if ": error" in line]
    assert places == ["user.py:12", "user.py:13"], report
