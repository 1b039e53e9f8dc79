"""The plain data that the library answers with."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ._core import Buffer, Draw, Expr, Var


class Location(NamedTuple):
    """A place in a file. Lines and columns count from 1, and 0 means unknown."""

    file: str
    line: int = 0
    column: int = 0

    def __str__(self) -> str:
        return ":".join(str(part) for part in self if part)


class Remark(NamedTuple):
    """What a pass could not do, and why. The program is still right."""

    pass_name: str
    message: str
    location: Location | None


class Sample(int):
    """A number that a sampling step chose. A step that takes it follows the choice in a replay."""

    _draw: Draw

    def __new__(cls, value: int, draw: Draw) -> Sample:
        sample = super().__new__(cls, value)
        sample._draw = draw
        return sample

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        return int, (int(self),)


class Parameter(NamedTuple):
    """One of a primitive's. `annotation` is its type in Python."""

    name: str
    annotation: str
    variadic: bool
    has_default: bool
    default: Any


class Primitive(NamedTuple):
    """A row of the table of primitives. `result` is its type in Python."""

    name: str
    aliases: list[str]
    summary: str
    parameters: list[Parameter]
    result: str


class Step(NamedTuple):
    """One call of a primitive, with the members that a JSON trace has."""

    primitive: str
    arguments: dict[str, Any]
    results: list[str]
    decision: Any
    location: Location | None


class LoopInfo(NamedTuple):
    """A loop as it is now. `kind` is serial, parallel, vectorized, unroll, or its thread axis."""

    var: Var
    min: int | Expr
    extent: int | Expr
    kind: str
    text: str


class IteratorInfo(NamedTuple):
    """An iterator of a block. `kind` is spatial, reduce or opaque."""

    var: Var
    min: int | Expr
    extent: int | Expr
    kind: str
    binding: Expr


class BlockInfo(NamedTuple):
    """A block as it is now."""

    name: str
    iterators: list[IteratorInfo]
    text: str


class AutoChoice(NamedTuple):
    """A plan that the automatic schedule took for a block, or gave up for `obstacle`."""

    function: str
    block: str
    location: Location | None
    plan: str
    obstacle: str


class Explanation(list[AutoChoice]):
    """What the automatic schedule chose. It prints as a report."""

    def __init__(self, choices: Iterable[AutoChoice], text: str) -> None:
        super().__init__(choices)
        self._text = text

    def __repr__(self) -> str:
        return self._text


class SizeSource(NamedTuple):
    """How a call finds `size`: as `value`, where `observed` is one number of one argument."""

    size: Var
    kind: str
    param: str
    dimension: int
    value: Expr
    observed: Var


class Bounds(NamedTuple):
    """The ends of an expression's values; None is unbounded. `empty` says that the facts clash."""

    min: int | None
    max: int | None
    exact: bool
    empty: bool


class Congruence(NamedTuple):
    """Every value is `remainder` modulo `modulus`. A modulus of 0 means that it is `remainder`."""

    modulus: int
    remainder: int


class Extremes(NamedTuple):
    """The inclusive ends of a set in one dimension; None where no bound was found."""

    min: int | Expr | None
    max: int | Expr | None
    exact: bool


@dataclass(frozen=True)
class Verdict:
    """True, False, or None for unknown, with a counterexample or a solution if there is one."""

    answer: bool | None
    point: dict[Var, int]

    def __bool__(self) -> bool:
        return self.answer is True


class BufferMemory(NamedTuple):
    """A temporary after compaction. Its steps are positions in the report's."""

    name: str
    declared: Buffer
    shape: tuple[int | Expr, ...]
    bytes: int | Expr
    first_step: int
    last_step: int
    offset: int | None


class ScopeMemory(NamedTuple):
    """The bytes of one scope: of all its buffers, the most alive at once, and those copied."""

    total_bytes: int | Expr
    peak_bytes: int | Expr
    peak_step: int
    bytes_in: int | Expr
    bytes_out: int | Expr
    arena_bytes: int | None


@dataclass(frozen=True, repr=False)
class MemoryReport:
    """How much memory a function's temporaries take, and when. It prints as a table."""

    peak_bytes: int | Expr
    buffers: list[BufferMemory]
    scopes: dict[str, ScopeMemory]
    steps: list[str]
    remarks: list[Remark]
    _text: str
    _json: str
    _page: Callable[[], str] = field(compare=False)

    def to_json(self) -> str:
        """What `loopwright memory --json` prints."""
        return self._json

    def to_html(self) -> str:
        """The page that `loopwright memory --html` saves."""
        return self._page()

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        page = html.escape(self.to_html())
        style = "width:100%;height:720px;border:0"
        return f'<iframe sandbox title="Memory" style="{style}" srcdoc="{page}"></iframe>'


class Traffic(NamedTuple):
    """Global memory traffic: the 32-byte sectors moved, the bytes asked for, and their share."""

    sectors: int
    bytes_used: int
    efficiency: float


class Counters(NamedTuple):
    """The simulator's counts of events. None of them is a time."""

    instructions: int
    global_loads: Traffic
    global_stores: Traffic
    shared_accesses: int
    bank_conflicts: int


@dataclass(frozen=True)
class KernelProfile:
    """The counts of one CUDA kernel, over all its launches. It prints as a table."""

    kernel: str
    launches: int
    total: Counters
    lines: dict[Location, Counters] = field(repr=False)
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


class Statistics(NamedTuple):
    """Repeated times, in seconds. `spread` is the distance between the quartiles."""

    median: float
    min: float
    max: float
    spread: float
    samples: int


class Timing(NamedTuple):
    """A whole call; its computation, on a GPU by the device's clock; and its transfers."""

    call: Statistics
    compute: Statistics
    transfers: Statistics
