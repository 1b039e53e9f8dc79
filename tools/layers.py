"""Checks that each source includes only what its folder may use."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

ROOT = Path(__file__).resolve().parent.parent
INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)
RAW_STRING = re.compile(r'R"(\w*)\(.*?\)\1"', re.DOTALL)
# Pairs that the order alone would allow. The passes lower any function, however it was scheduled.
KEPT_APART = {("transforms", "schedule"), ("codegen", "schedule"), ("ir", "sim")}


def layers() -> list[str]:
    """The library's folders, lowest first, as the build has them."""
    listed = re.search(r"set\(LOOPWRIGHT_FOLDERS ([^)]+)\)", (ROOT / "CMakeLists.txt").read_text())
    assert listed is not None
    return listed[1].split()


def resolve(source: str, name: str) -> str | None:
    """The file of the checkout that `source` gets by that name."""
    for folder in (PurePosixPath(source).parent, PurePosixPath(), PurePosixPath("tests")):
        path = os.path.normpath(folder / name)
        if (ROOT / path).is_file():
            return path
    return None


def problem(source: str, header: str, order: list[str]) -> str | None:
    own, other = PurePosixPath(source).parts, PurePosixPath(header).parts
    if "detail" in other and own[0] != "tests":
        owner = other[: other.index("detail")]
        if own[: len(owner)] != owner:
            return f"is private to {'/'.join(owner)}/"
    if own[0] == "python" and other[0] != "python" and len(other) > 2:
        return "is not installed, and python/ uses public headers only"
    if own[0] not in order:
        return None
    if (
        other[0] not in order
        or order.index(other[0]) > order.index(own[0])
        or (own[0], other[0]) in KEPT_APART
    ):
        return f"is in a folder that {own[0]}/ may not use"
    if len(own) == 2 and source.endswith(".h") and len(other) > 2:
        return "is not installed, and this header is"
    return None


def violations(sources: Iterable[str]) -> Iterator[str]:
    order = layers()
    for source in sources:
        for name in INCLUDE.findall(RAW_STRING.sub("", (ROOT / source).read_text())):
            header = resolve(source, name)
            cause = "is not in the checkout" if header is None else problem(source, header, order)
            if cause is not None:
                yield f'{source}: "{name}" {cause}'
