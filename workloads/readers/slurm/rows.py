"""The rows of an export, which are alike whether sacct wrote delimited text, a fixed-width table or JSON."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import islice

from ....common.tables import MAX_TITLE_LINES, find_header
from ....common.text import BadLine, TextFile, escape_stray_bytes
from ...importing.options import ImportOptions
from .columns import NumberedRow
from .delimited import STATE_CELL, DelimitedRows
from .fixed_width import FixedWidthRows, is_dashes
from .json_rows import JsonRows, looks_like_sacct_json
from .times import TimeFormat

_JOB_ID = re.compile(r"(?<![a-z])job ?id(raw)?(?![a-z])", re.IGNORECASE)
_HEADER_WORD = re.compile(
    r"\b(state|submit|start|end|elapsed(?:raw)?|jobname|partition|user|account|ncpus|alloc(?:cpus|tres))\b",
    re.IGNORECASE,
)


def _header_score(line: str) -> int:
    """Counts the column names in a line that can be a header. It may lack JobID, so that the refusal can say so."""
    if line.lstrip()[:1] in "{[" or any(map(str.isdigit, line)):
        return 0
    words = len(_HEADER_WORD.findall(line))
    return words if _JOB_ID.search(line) or (words > 2 and "submit" in line.lower()) else 0


def looks_like_sacct(head: str) -> bool:
    lines = islice(filter(str.strip, head.splitlines()), MAX_TITLE_LINES + 1)
    return looks_like_sacct_json(head) or any(
        _header_score(line) or (STATE_CELL.search(line) and re.search(r"-\d\d[T ]\d\d:", line)) for line in lines
    )


def _open_rows(file: TextFile, options: ImportOptions) -> DelimitedRows | FixedWidthRows | JsonRows:
    with TextFile(file.name) as again:
        head = again.head()
    if looks_like_sacct_json(head):
        return JsonRows(file, head)
    lines = file.lines(keep_ends=True)
    top, has_header = find_header(lines, lambda below: _header_score(below[0][1]))
    if has_header and len(top) == 1:
        top += islice(lines, 1)
    if has_header and len(top) > 1 and is_dashes(top[1][1]):
        return FixedWidthRows(file.name, top, lines, options)
    return DelimitedRows(file.name, top, lines, has_header, options)


class Table:
    """Yields the first line number and the cells of each row, by column name in lower case.

    Times are ISO text or epoch seconds, and all text is valid Unicode in its composed form.
    """

    def __init__(self, file: TextFile, options: ImportOptions) -> None:
        self._file, self._options = file.name, options
        self._rows = _open_rows(file, options)
        self.names = self._rows.names

    def __iter__(self) -> Iterator[NumberedRow]:
        times = TimeFormat(self.names, self._options.tz, self._read_again)
        for line, row in self._rows:
            try:
                if not "".join(row.values()).isascii():
                    row = {key: unicodedata.normalize("NFC", escape_stray_bytes(text)) for key, text in row.items()}
                times.standardise(row)
            except ValueError as error:
                raise BadLine(self._file, line, str(error)) from None
            yield line, row

    def _read_again(self) -> Iterator[NumberedRow]:
        with TextFile(self._file) as file:
            yield from _open_rows(file, self._options)
