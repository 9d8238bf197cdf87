"""Cuts a delimited export into rows. sacct quotes nothing, so free text may hold the delimiter or a line break."""

import re
from collections.abc import Iterator
from itertools import chain, combinations
from typing import Final

from ....common.errors import SchedlogError
from ....common.options import option
from ....common.tables import is_filler, split_line
from ....common.text import MAX_LINE_CHARS, BadLine, NumberedLine
from ...importing.options import ImportOptions
from .columns import FREE_TEXT, IDEAL_EXPORT, SHAPES, NumberedRow, not_a_value, require_columns

_BETWEEN_NAMES: Final = re.compile(r"[a-z0-9]([^a-z0-9]+)[a-z]", re.IGNORECASE)
STATE_CELL: Final = re.compile(
    r"([^\w\s\"]{1,4}|\t)(COMPLETED|CANCELLED|FAILED|RUNNING|PENDING|TIMEOUT|PREEMPTED|REQUEUED|NODE_FAIL|OUT_OF_MEMORY)"
    r"( by \d+)?(?=[^\w\s\"]|\t|$)"
)
_SPREADSHEET_DELIMITERS: Final = (",", ";", "\t")
_MAX_LINES_IN_ROW: Final = 1000
_MAX_SHARED_SURPLUS: Final = 16
_BILLED_BY: Final = ("user", "group", "account", "partition", "qos", "cluster")


class DelimitedRows:
    """Yields the first line number and the cells of each row of an export, by column name in lower case.

    sacct does not quote, so a delimiter in a job's name gives too many cells and a line break gives too few. Columns
    such as times and ids have a known shape, and those shapes show which cells belong together. A line that is too
    short is held and joined with the next ones until they make a row.
    """

    def __init__(
        self, file: str, top: list[NumberedLine], rest: Iterator[NumberedLine], has_header: bool, options: ImportOptions
    ) -> None:
        self._file = file
        self._delimiter: str = (options.delimiter or "").replace("\\t", "\t")
        self._quoted = False
        if has_header:
            self.names = self._read_header(top.pop(0)[1])
        elif options.columns:
            self.names = [name.partition("%")[0].strip() for name in options.columns.split(",")]
            if not self._delimiter:
                found = next(filter(None, (STATE_CELL.search(line) for _, line in top)), None)
                self._delimiter = found[1][-1] if found and "|" not in found[1] else "|"
        else:
            raise SchedlogError(
                f"{file} has no sacct header. Name its columns in order, as sacct's --format did, with "
                f"{option('columns', 'JobID,User,...')}\n{IDEAL_EXPORT}"
            )
        # With --parsable, every line ends in the delimiter.
        self._trailing = 0
        while not self.names[-1] and len(self.names) > 1:
            self.names.pop()
            self._trailing += 1
        self._keys = [name.lower() for name in self.names]
        require_columns(file, self._keys)
        self._billed_by = [index for index, key in enumerate(self._keys) if key in _BILLED_BY]
        self._shapes = [(index, SHAPES[key]) for index, key in enumerate(self._keys) if key in SHAPES]
        self._free = [self._keys.index(key) for key in FREE_TEXT if key in self._keys]
        if not has_header:
            top = top[next((at for at, (_, line) in enumerate(top) if self._begins_row(self._split(line))), 0) :]
            rows = [cells for _, line in top if len(cells := self._split(line)) >= len(self._keys)]
            self._trailing = int(all(len(cells) > len(self._keys) and not cells[-1] for cells in rows))
        self._lines = chain(top, rest)

    def _read_header(self, line: str) -> list[str]:
        if not self._delimiter:
            between = (each[1].strip(" ") for each in _BETWEEN_NAMES.finditer(line.replace('"', "")))
            self._delimiter = min(filter(None, between), key=len, default="")
        if not self._delimiter.strip(" "):
            raise SchedlogError(
                f"{self._file} is sacct's table for the screen, but lacks the line of dashes that gives its columns. "
                f"{IDEAL_EXPORT}"
            )
        if self._delimiter not in line:
            raise SchedlogError(f"{option('delimiter')}: the header of {self._file} has no {self._delimiter!r}.")
        self._quoted = line.startswith('"') and len(self._delimiter) == 1
        return [name.replace(" ", "") for name in self._split(line)]

    def _is_quoted(self, text: str) -> bool:
        return '"' in text and (self._quoted or self._delimiter in _SPREADSHEET_DELIMITERS)

    def _split(self, text: str) -> list[str]:
        return split_line(text, self._delimiter, quoted=self._is_quoted(text))

    def _misfit(self, cells: list[str]) -> int | None:
        """Returns the index of the first cell that does not have its column's shape."""
        width = len(cells)
        for at, fits in self._shapes:
            if at < width and not fits(cells[at]):
                return at
        return None

    def _begins_row(self, cells: list[str]) -> bool:
        return len(cells) > max(1, self._shapes[0][0]) and self._misfit(cells) is None

    def _fit(self, number: int, text: str, cells: list[str]) -> list[str] | None:
        """Surplus cells go back into columns of free text, so that the other cells are left in their shapes."""
        width = len(self._keys)
        if self._trailing and len(cells) >= width + self._trailing and not any(cells[-self._trailing :]):
            cells = cells[: -self._trailing]
        if len(cells) <= width:
            return cells if len(cells) == width and self._misfit(cells) is None else None
        # The spaces around a delimiter in free text belong to the text.
        pieces = cells if self._is_quoted(text) else text.split(self._delimiter)[: len(cells)]
        surplus = len(cells) - width
        fits = self._joined(pieces, [{at: surplus} for at in self._free])
        if not fits and surplus <= _MAX_SHARED_SURPLUS:  # SubmitLine, for one, repeats the job's name.
            pairs = combinations(self._free, 2)
            fits = self._joined(pieces, [{a: some, b: surplus - some} for a, b in pairs for some in range(1, surplus)])
        if len({tuple(row[at] for at in self._billed_by) for row in fits}) > 1:
            raise BadLine(
                self._file,
                number,
                f"more than one column of free text may hold the {self._delimiter!r}, so it is not certain whose job "
                "this is; export with those columns last, or with another delimiter",
            )
        if fits:
            return fits[0]
        return cells[:width] if not any(cells[width:]) and self._misfit(cells) is None else None

    def _joined(self, pieces: list[str], choices: list[dict[int, int]]) -> list[list[str]]:
        """Returns the rows that fit. Each choice says how many surplus pieces go into which columns."""
        rows: list[list[str]] = []
        for choice in choices:
            row = pieces.copy()
            for at, more in sorted(choice.items()):
                row[at : at + more + 1] = [self._delimiter.join(row[at : at + more + 1])]
            if self._misfit(row := [cell.strip() for cell in row]) is None:
                rows.append(row)
        return rows

    def __iter__(self) -> Iterator[NumberedRow]:
        keys = self._keys
        ends_in_text = keys[-1] in FREE_TEXT
        held, first, seen = "", 0, False
        for number, line in self._lines:
            cells = self._split(line)
            row = self._fit(number, line, cells)
            if held:
                if row or number - first > _MAX_LINES_IN_ROW or len(held) > MAX_LINE_CHARS:
                    raise self._bad_row(first, held)
                held = f"{held}\n{line}"
                row = self._fit(first, held, self._split(held))
            elif row:
                first = number
            elif is_filler(cells[: len(keys)], keys) or line.startswith("```"):
                continue
            elif seen and ends_in_text and not self._continues_as_row(cells):
                continue  # The rest of the last row's last cell.
            else:
                held, first = line, number
            if row:
                held, seen = "", True
                yield first, dict(zip(keys, row, strict=True))
        if held:
            raise self._bad_row(first, held)

    def _continues_as_row(self, cells: list[str]) -> bool:
        """Tells whether the cells look like a row, even a damaged one, so that no row is mistaken for free text."""
        return self._begins_row(cells) or len(cells) >= min(len(self._keys), 4)

    def _bad_row(self, number: int, text: str) -> BadLine:
        cells = self._split(text.partition("\n")[0])
        at = self._misfit(cells)
        if at is not None and len(cells) - len(self._keys) in (0, 1):
            problem = not_a_value(self.names[at], cells[at])
        else:
            problem = (
                f"there are {len(self._keys)} columns, and {self._delimiter!r} cuts this row into {len(cells)}; "
                f"check {option('columns')} and {option('delimiter')}, and that the file is whole"
            )
        return BadLine(self._file, number, problem)
