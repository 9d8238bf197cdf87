"""Cut an export into rows. sacct quotes nothing, so free text may hold the delimiter or a line break."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Final

from ....common.errors import SchedlogError
from ....common.options import option
from ....common.tables import MAX_TITLE_LINES, find_header, is_filler, split_line
from ....common.text import MAX_LINE_CHARS, BadLine, NumberedLine, TextFile
from ...importing.options import ImportOptions

IDEAL_EXPORT: Final = (
    "This gives an ideal export:\n"
    "  TZ=UTC sacct --allusers --allocations --duplicates --parsable2 --starttime now-7days --endtime now "
    "--format JobID,User,Group,Account,Partition,QOS,State,Submit,Start,End,ElapsedRaw,NNodes,NCPUS,ReqMem,"
    "ReqTRES,AllocTRES,NodeList,JobName > jobs.txt"
)
_NEEDED: Final = (
    ("JobID", "JobIDRaw"),
    ("Submit",),
    ("Start",),
    ("End", "Elapsed", "ElapsedRaw"),
    ("AllocTRES", "AllocCPUS", "NCPUS", "ReqTRES", "ReqCPUS"),
)
_FREE_TEXT: Final = (
    *("jobname", "submitline", "comment", "constraints", "workdir", "admincomment", "systemcomment", "extra"),
    *("stdout", "stderr", "stdin", "wckey", "container"),
)
_TIME_COLUMNS: Final = ("submit", "eligible", "start", "end")
_TIME: Final = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*|\d{9,11}|unknown|none|"
_SHAPES: Final = {  # Loose: they only tell which cell is which.
    name: re.compile(pattern, re.IGNORECASE).fullmatch
    for pattern, names in (
        (r"\d+([_+.]\S+)?", "jobid jobidraw"),
        (_TIME, " ".join(_TIME_COLUMNS)),
        (r"[a-z_]*( by \d*)?\+?", "state"),
        (r"[\d.]*[kmg]?", "nnodes ncpus alloccpus allocnodes reqcpus reqnodes elapsedraw"),
        (r"[\d:.-]*|invalid", "elapsed exitcode"),
        (r"(\S+=\S+)?", "alloctres reqtres"),
    )
    for name in names.split()
}
_JOB_ID: Final = re.compile(r"(?<![a-z])jobid(raw)?(?![a-z])", re.IGNORECASE)
_HEADER_WORD: Final = re.compile(r"\b(state|submit|start|end|elapsed|jobname|partition)\b", re.IGNORECASE)
_BETWEEN_NAMES: Final = re.compile(r"[a-z0-9]([^a-z0-9]+)[a-z]", re.IGNORECASE)
_STATE: Final = re.compile(
    r"([^\w\s\"]{1,4}|\t)(COMPLETED|CANCELLED|FAILED|RUNNING|PENDING|TIMEOUT|PREEMPTED|REQUEUED|NODE_FAIL|OUT_OF_MEMORY)"
    r"( by \d+)?(?=[^\w\s\"]|\t|$)"
)
_SPREADSHEET_DELIMITERS: Final = (",", ";", "\t")
_MAX_LINES_IN_ROW: Final = 1000


def _is_header(line: str) -> bool:
    bare = line.lstrip()[:1] not in "{[" and not any(map(str.isdigit, line))
    return bare and bool(_JOB_ID.search(line) and _HEADER_WORD.search(line))


def _header_score(lines: list[NumberedLine]) -> int:
    return len(_HEADER_WORD.findall(lines[0][1])) if _is_header(lines[0][1]) else 0


def looks_like_sacct(head: str) -> bool:
    lines = islice(filter(str.strip, head.splitlines()), MAX_TITLE_LINES + 1)
    return any(_is_header(line) or (_STATE.search(line) and re.search(r"-\d\d[T ]\d\d:", line)) for line in lines)


class Table:
    """Yields the first line number and the cells of each row of an export, by column name in lower case.

    sacct does not quote, so a delimiter in a job's name gives too many cells and a line break gives too few. Columns
    such as times and ids have a known shape, and those shapes show which cells belong together. A line that is too
    short is held and joined with the next ones until they make a row.
    """

    def __init__(self, file: TextFile, options: ImportOptions) -> None:
        self._file = file
        lines = file.lines(keep_ends=True)
        top, has_header = find_header(lines, _header_score)
        self._delimiter = (options.delimiter or "").replace("\\t", "\t")
        self._quoted = False
        if has_header:
            self.names = self._read_header(top.pop(0)[1])
        elif options.columns:
            self.names = [name.partition("%")[0].strip() for name in options.columns.split(",")]
            if not self._delimiter:
                found = next(filter(None, (_STATE.search(line) for _, line in top)), None)
                self._delimiter = found[1][-1] if found and "|" not in found[1] else "|"
        else:
            raise SchedlogError(
                f"{file.name} has no sacct header. Name its columns in order, as sacct's --format did, with "
                f"{option('columns', 'JobID,User,...')}\n{IDEAL_EXPORT}"
            )
        self._keys = [name.lower() for name in self.names]
        self._shapes = [(index, _SHAPES[key]) for index, key in enumerate(self._keys) if key in _SHAPES]
        self._free = [self._keys.index(key) for key in _FREE_TEXT if key in self._keys]
        if missing := [names for names in _NEEDED if not any(name.lower() in self._keys for name in names)]:
            lacks = "; ".join(" or ".join(names) for names in missing)
            raise SchedlogError(f"{file.name} is a sacct export that lacks these columns: {lacks}. {IDEAL_EXPORT}")
        if not has_header:
            top = top[next((at for at, (_, line) in enumerate(top) if self._begins_row(self._split(line))), 0) :]
        self._lines = chain(top, lines)

    def _read_header(self, line: str) -> list[str]:
        if not self._delimiter:
            between = _BETWEEN_NAMES.findall(line.replace('"', ""))
            self._delimiter = min(between, key=len).strip(" ") if between else ""
        if not self._delimiter.strip(" "):
            raise SchedlogError(
                f"{self._file.name} is sacct's table for the screen, which cuts values short. {IDEAL_EXPORT}"
            )
        if self._delimiter not in line:
            raise SchedlogError(f"{option('delimiter')}: the header of {self._file.name} has no {self._delimiter!r}.")
        self._quoted = line.startswith('"') and len(self._delimiter) == 1
        return self._split(line)

    def _split(self, text: str) -> list[str]:
        return split_line(text, self._delimiter, quoted=self._quoted or self._delimiter in _SPREADSHEET_DELIMITERS)

    def _misfit(self, cells: list[str]) -> int | None:
        """Returns the index of the first cell that does not have its column's shape."""
        return next((at for at, fits in self._shapes if at < len(cells) and not fits(cells[at])), None)

    def _begins_row(self, cells: list[str]) -> bool:
        return len(cells) > max(1, self._shapes[0][0]) and self._misfit(cells) is None

    def _fit(self, cells: list[str]) -> list[str] | None:
        """Surplus cells go back into the first column of free text that leaves the other cells in their shapes."""
        width = len(self._keys)
        if len(cells) < width:
            return None
        if not any(cells[width:]) and self._misfit(cells) is None:
            return cells[:width]
        for whole in (cells,) if cells[-1] else (cells[:-1], cells):
            surplus = len(whole) - width
            for at in self._free if surplus > 0 else ():
                joined = [*whole[:at], self._delimiter.join(whole[at : at + surplus + 1]), *whole[at + surplus + 1 :]]
                if self._misfit(joined) is None:
                    return joined
        return None

    def __iter__(self) -> Iterator[tuple[int, dict[str, str]]]:
        keys = self._keys
        ends_in_text = next(filter(None, reversed(keys))) in _FREE_TEXT
        held, first, seen = "", 0, False
        for number, line in self._lines:
            cells = self._split(line)
            row = self._fit(cells)
            if held:
                if row or number - first > _MAX_LINES_IN_ROW or len(held) > MAX_LINE_CHARS:
                    raise self._bad_row(first, held)
                held = f"{held}\n{line}"
                row = self._fit(self._split(held))
            elif row:
                first = number
            elif is_filler(cells, keys):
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
            example = " such as 2026-01-31T09:00:00" if self._keys[at] in _TIME_COLUMNS else ""
            problem = f"{self.names[at]}: {cells[at][:40]!r} is not a value of this column{example}"
        else:
            problem = (
                f"there are {len(self._keys)} columns, and {self._delimiter!r} cuts this row into {len(cells)}; "
                f"check {option('columns')} and {option('delimiter')}, and that the file is whole"
            )
        return BadLine(self._file.name, number, problem)
