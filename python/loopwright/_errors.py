"""The package's one exception."""

from ._records import Location


class Error(Exception):
    """A refusal, a wrong argument, a fault, or any other failure of the library.

    `code` is one of "syntax", "invalid_program", "invalid_argument", "refused", "unsupported",
    "limit", "io", "compile", "device", "fault", "check_failed" and "internal". `witness` is the
    evidence, such as two iterations that conflict, and `help` the remedy; either may be empty.
    """

    __module__ = "loopwright"

    def __init__(
        self,
        message: str,
        code: str = "invalid_argument",
        location: Location | None = None,
        witness: str = "",
        help: str = "",
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.location = location
        self.witness = witness
        self.help = help

    def __str__(self) -> str:
        place = [f"--> {self.location}"] if self.location else []
        remedy = [f"help: {self.help}"] if self.help else []
        return "\n  ".join([self.message, *place, *self.witness.splitlines(), *remedy])
