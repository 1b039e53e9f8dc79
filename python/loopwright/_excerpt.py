"""Some lines of a Python file, with edits that leave every line its number."""

import ast
from typing import NamedTuple

# A line from 1, and a byte in it from 0, as Python's syntax tree counts.
Position = tuple[int, int]


def start_of(node: ast.expr | ast.stmt) -> Position:
    return node.lineno, node.col_offset


def end_of(node: ast.expr | ast.stmt) -> Position:
    return node.end_lineno or 0, node.end_col_offset or 0


class Edit(NamedTuple):
    start: int
    end: int
    text: bytes


class Excerpt:
    def __init__(self, lines: list[str]) -> None:
        self.lines = [b"", *(line.rstrip("\r\n").encode() for line in lines)]
        self.kept: set[int] = set()
        self.edits: dict[int, list[Edit]] = {}

    def keep(self, node: ast.stmt) -> None:
        self.kept.update(range(node.lineno, end_of(node)[0] + 1))

    def replace(self, start: Position, end: Position, text: str) -> None:
        for line in range(start[0], end[0] + 1):
            is_first, is_last = line == start[0], line == end[0]
            part = (text if is_first else "") + ("" if is_last else " \\")
            span = start[1] if is_first else 0, end[1] if is_last else len(self.lines[line])
            self.edits.setdefault(line, []).append(Edit(*span, part.encode()))

    def replace_line(self, node: ast.stmt, text: str) -> None:
        """Keeps the first line of a statement, as `text`."""
        self.kept.add(node.lineno)
        self.replace(start_of(node), (node.lineno, len(self.lines[node.lineno])), text)

    def reduce_to(self, branch: ast.If, live: list[ast.stmt]) -> None:
        """Puts statements that are within `branch` in its place."""
        lines = range(live[0].lineno, end_of(live[-1])[0] + 1) if live else range(0)
        self.kept -= set(range(branch.lineno, end_of(branch)[0] + 1)).difference(lines)
        if not live:
            return self.replace_line(branch, "pass")
        outer, inner = branch.col_offset, live[0].col_offset
        if inner == outer:  # It is an `elif`.
            self.replace(start_of(live[0]), (lines[0], inner + len("el")), "")
        for line in lines:
            if line == lines[0] or self.lines[line][:inner].isspace():
                self.replace((line, outer), (line, inner), "")

    def edits_of(self, line: int) -> list[Edit]:
        """From left to right, without those that lie within another."""
        edits: list[Edit] = []
        for edit in sorted(self.edits.get(line, ())):
            if not edits or edit.start >= edits[-1].end:
                edits.append(edit)
        return edits

    def text(self) -> str:
        lines = []
        for number in range(1, max(self.kept) + 1):
            line = self.lines[number]
            for start, end, text in reversed(self.edits_of(number)):
                line = line[:start] + text + line[end:]
            lines.append(line + b"\n" if number in self.kept else b"\n")
        return b"".join(lines).decode()

    def original_column(self, line: int, column: int) -> int:
        """Both columns count from 1."""
        for start, end, text in self.edits_of(line):
            if column > start + len(text):
                column += end - start - len(text)
            elif column > start:
                return start + 1
        return column
