"""Checks that the pages and sections which the manual and the sources refer to exist."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)")
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)
MENTION = re.compile(r"\bdocs/[\w/-]+\.md")


def anchors(page: Path) -> list[str]:
    headings = HEADING.findall(page.read_text())
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def broken(pages: Iterable[str], sources: Iterable[str]) -> Iterator[str]:
    for name in pages:
        page = ROOT / name
        for path, anchor in LINK.findall(CODE.sub("", page.read_text())):
            target = page.parent / path if path else page
            if not target.exists():
                yield f"{name}: there is no {path}"
            elif anchor and anchor not in anchors(target):
                yield f"{name}: {target.name} has no section {anchor}"
    for name in sources:
        for path in MENTION.findall((ROOT / name).read_text()):
            if not (ROOT / path).exists():
                yield f"{name}: there is no {path}"
