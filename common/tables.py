"""Reads tables as people and spreadsheets save them: with a title on top, any common separator, and empty rows."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Final, NamedTuple, TypeAlias

from .errors import SchedlogError
from .text import BadLine, NumberedLine

MAX_TITLE_LINES: Final = 10
_SEPARATORS: Final = ",;\t|"

NumberedCells: TypeAlias = tuple[int, list[str]]


class Table(NamedTuple):
    """The columns of a table, and a stream of its rows. A column whose name is empty is not used."""

    columns: list[str]
    separator: str
    rows: Iterator[NumberedCells]


def split_title(
    lines: Iterator[NumberedLine], ends_title: Callable[[str], object]
) -> tuple[list[NumberedLine], Iterator[NumberedLine]]:
    """Returns the few lines above the first one that `ends_title` accepts, and all the other lines."""
    title: list[NumberedLine] = []
    for numbered in lines:
        if len(title) == MAX_TITLE_LINES or ends_title(numbered[1]):
            return title, chain([numbered], lines)
        title.append(numbered)
    return title, lines


def title_end(text: str, ends_title: Callable[[str], object]) -> int:
    """Returns the offset at which the title ends, for formats that are not read line by line."""
    lines = ((line.end(), line[0]) for line in re.finditer(r"(?m)^.*\n", text) if line[0].strip())
    title, _ = split_title(lines, ends_title)
    return title[-1][0] if title else 0


def find_header(
    lines: Iterator[NumberedLine], score: Callable[[list[NumberedLine]], int], max_title_lines: int = MAX_TITLE_LINES
) -> tuple[list[NumberedLine], bool]:
    """Takes the top of `lines`. Returns it from the header on, or whole if it has none, and whether it has one.

    A title may name columns too, so the header is the line that scores highest, and 0 means that a line is no header.
    `score` gets the lines below as well, because a quoted heading may hold a line break. Nothing here assumes a
    separator, so this serves any way of cutting a line into cells.
    """
    top = list(islice(lines, max_title_lines + 1))
    scores = [score(top[at : at + MAX_TITLE_LINES]) for at in range(len(top))]
    return (top[scores.index(max(scores)) :], True) if any(scores) else (top, False)


def is_filler(cells: list[str], headings: list[str]) -> bool:
    """Tells whether a row is empty or repeats the lower-case headings, as happens when files are joined."""
    return not any(cells) or (cells[0].lower() == headings[0] and [cell.lower() for cell in cells] == headings)


def split_line(line: str, separator: str, *, quoted: bool) -> list[str]:
    """Cuts one line into cells. If not `quoted`, a quote is ordinary text and the separator may have any length."""
    if quoted and '"' in line:
        with suppress(csv.Error):  # The quote is then part of some free text.
            return [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
    return [cell.strip() for cell in line.split(separator)]


def read_table(
    file: str,
    lines: Iterator[NumberedLine],
    wanted: set[str],
    column_of: Callable[[str], str] = str,
    max_title_lines: int = MAX_TITLE_LINES,
) -> Table | None:
    """Reads CSV whose header has all the `wanted` columns, or returns None if it has no such header.

    `column_of` gives the name of a column from its heading in lower case.
    """

    def separator_of(top: list[NumberedLine]) -> str:
        for separator in _SEPARATORS:
            with suppress(BadLine):
                if wanted <= {column_of(cell.lower()) for cell in next(_csv_rows(file, top, separator))[1]}:
                    return separator
        return ""

    top, found = find_header(lines, lambda top: bool(separator_of(top)), max_title_lines)
    if not found:
        return None
    separator = separator_of(top)
    rows = _csv_rows(file, chain(top, lines), separator)
    headings = [cell.lower() for cell in next(rows)[1]]
    columns = [column_of(heading) for heading in headings]
    return Table(columns, separator, (row for row in rows if not is_filler(row[1], headings)))


def require_distinct(file: str, columns: list[str]) -> None:
    """Refuses a header that has a column twice, since either could be the one that was meant."""
    if twice := next((name for name, count in Counter(columns).items() if name and count > 1), None):
        raise SchedlogError(f"{file} has more than one {twice[:40]} column; keep one.")


def _csv_rows(file: str, lines: Iterable[NumberedLine], separator: str) -> Iterator[NumberedCells]:
    """Yields each row with the line on which it starts. A quoted cell may go on over several lines."""
    row_lines: list[int] = []

    def texts() -> Iterator[str]:
        for number, line in lines:
            row_lines.append(number)
            yield line + "\n"
        if row_lines:  # Left alone, csv would take all the later rows for the text of one cell.
            raise csv.Error("a quote that opens in this row is never closed")

    try:
        for cells in csv.reader(texts(), delimiter=separator, skipinitialspace=True):
            yield row_lines[0], [cell.strip() for cell in cells]
            row_lines.clear()
    except csv.Error as error:
        raise BadLine(file, row_lines[0], str(error)) from None
