"""HTML for notebooks. Its styles are inline, and it has no script."""

import functools
import itertools
import sys
from typing import Any

CODE = "margin:0;padding:.5em;background:#f8f8f8;color:#000;line-height:1.35;overflow-x:auto"
MARKS = {"+": "background:#d9f5dc", "-": "background:#fde0de"}
STEP = "background:#e4e8f0;font-weight:bold"


@functools.cache
def highlighter() -> Any:
    from pygments import highlight
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import PythonLexer

    formatter = HtmlFormatter(noclasses=True, nowrap=True)
    return functools.partial(highlight, lexer=PythonLexer(), formatter=formatter)


def highlighted(code: str) -> str:
    """Escaped, too."""
    return str(highlighter()(code)).removesuffix("\n")


def code_html(code: str) -> str:
    return f'<pre style="{CODE}">{highlighted(code)}</pre>'


def diff_line(line: str) -> str:
    style = MARKS.get(line[0], "")
    return f'<span style="display:block;{style}">{line[0]}{highlighted(line[1:])}</span>'


def steps_html(report: str, result: str) -> str:
    """`report` has a line for each step, and below it a diff, whose lines start with a mark."""
    if not report:
        return code_html(result)
    parts = []
    lines = filter(None, report.split("\n"))
    for is_diff, group in itertools.groupby(lines, lambda line: line[0] in "+- "):
        if is_diff:
            parts.append(
                f'<pre style="{CODE};margin-bottom:1em">{"".join(map(diff_line, group))}</pre>'
            )
        else:
            parts += [f'<pre style="{CODE};{STEP}">{highlighted(step)}</pre>' for step in group]
    parts.append(f"<details><summary>The function now</summary>{code_html(result)}</details>")
    return f"<div>{''.join(parts)}</div>"


def show(value: object) -> None:
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        ipython.display.display(value)
    else:
        print(value)
