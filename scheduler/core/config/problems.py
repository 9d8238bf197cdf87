"""What is wrong with a config, and where."""

from collections.abc import Iterable
from typing import Final, NamedTuple

from ....common.errors import SchedlogError

SHORT_BACKOFF: Final = "short-backoff"
_MOST_IN_A_MESSAGE: Final = 100  # The message is journaled in a `Rejected`, which must stay small.


class Problem(NamedTuple):
    """An error or a warning. Lines and columns count from 1."""

    code: str
    line: int
    column: int
    message: str

    def describe(self, file: str | None = None) -> str:
        place = f"{file}:{self.line}:{self.column}" if file else f"line {self.line}, column {self.column}"
        return f"{place}: {self.message} [{self.code}]"


def in_document_order(problems: Iterable[Problem]) -> list[Problem]:
    # A mistake under an anchor is found once for each alias of it.
    return sorted(dict.fromkeys(problems), key=lambda problem: (problem.line, problem.column))


class ConfigError(SchedlogError):
    """A config is refused. `problems` has every reason, in document order."""

    def __init__(self, problems: Iterable[Problem], file: str | None = None) -> None:
        self.problems = in_document_order(problems)
        self.code = self.problems[0].code
        self.file = file
        super().__init__(self.problems, file)

    def __str__(self) -> str:
        lines = [problem.describe(self.file) for problem in self.problems[:_MOST_IN_A_MESSAGE]]
        if left_out := len(self.problems) - len(lines):
            lines.append(f"and {left_out:,} more; `schedlog config check` lists them all")
        return "\n".join(lines)


def quoted(text: str) -> str:
    """Quotes a user's text for a message, cut short and with control characters escaped."""
    return repr(text if len(text) <= 100 else f"{text[:50]}...{text[-47:]}")
