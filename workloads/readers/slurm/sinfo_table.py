"""Cuts sinfo's table into cells. Its header shows the columns, and what the format put between them."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Final, NamedTuple

from ....common.errors import SchedlogError
from ....common.tables import split_title
from ....common.text import BadLine, TextFile

IDEAL_NODES: Final = "Run: scontrol --all show nodes > nodes.txt, or: sinfo --all -N -o '%N|%P|%c|%m|%G|%T' > nodes.txt"
_HEADING: Final = re.compile(r"S:C:T|\w+(?:\([A-Z/]+\))?")
_NAMES: Final = ("NODELIST", "HOSTNAMES")
_OF_NODES: Final = ("CPUS", "MEMORY", "GRES", "NODES", "STATE", "PARTITION", "CPUS(A/I/O/T)")
_OF_JOBS: Final = ("JOBID", "JOBIDRAW", "SUBMIT")
_USED: Final = (*_NAMES, "PARTITION", "CPUS", "MEMORY", "GRES")
_NUMBER: Final = r"(?:\d+(?:\.0)?|\d+(?:\.\d+)?[KMGT])\+?"
_DEVICES: Final = r"(?:\(null\)|[\w.-]+(?:[:.\w-]|\([^()]*\))*?(?:,[\w.-]+:(?:[:.\w-]|\([^()]*\))+?)*?)?"
_HOSTS: Final = r"(?:[\w.,-]|\[[\d,-]+\])*?"
# The cells that may hold the delimiter, and the numbers that show where such a cell ends.
_CELLS: Final = {
    **dict.fromkeys(_NAMES, _HOSTS),
    **dict.fromkeys(("CPUS", "MEMORY", "NODES"), _NUMBER),
    **dict.fromkeys(("GRES", "GRES_USED"), _DEVICES),
    **dict.fromkeys(("REASON", "COMMENT", "AVAIL_FEATURES", "ACTIVE_FEATURES"), r".*?"),
    "S:C:T": r"[\d+]+:[\d+]+:[\d+]+",
    "CPUS(A/I/O/T)": r"\d+/\d+/\d+/\d+",
}


class Listing(NamedTuple):
    """Some equal nodes, in Slurm's own spelling. None stands for a column that the file does not have."""

    line: int
    names: str
    partitions: str
    state: str
    cpus: str
    memory: str | None
    gres: str | None
    reserved_cpus: int = 0
    reserved_mib: int = 0


def is_sinfo_header(line: str) -> bool:
    headings = set(_HEADING.findall(line.upper()))
    others = headings.intersection(_OF_NODES)
    # A title may use one or two of these words too, but not in capitals.
    named = not headings.isdisjoint(_NAMES) and (len(others) > 1 or line.isupper())
    return (
        "{" not in line and headings.isdisjoint(_OF_JOBS) and bool(others) and (named or _only_headings(line, others))
    )


def _only_headings(line: str, known: set[str]) -> bool:
    return line.isupper() and len(known) > 1 and "PARTITION" in known


def sinfo_listings(file: TextFile) -> Iterator[Listing]:
    title, lines = split_title(file.lines(keep_ends=True), is_sinfo_header)
    header = next(lines)[1]
    layout = _Layout(header)
    names = next((name for name in _NAMES if name in layout.columns), "NODELIST")
    if missing := [name for name in (names, "CPUS") if name not in layout.columns]:
        raise SchedlogError(f"{file.name} has no {missing[0]} column, so it does not size each node. {IDEAL_NODES}")
    repeats = {header.strip(), *(text.strip() for _, text in title)}
    for line, text in lines:
        if text.strip() in repeats or not re.search(r"\w", text):
            continue
        try:
            row = layout.cells(text)
        except ValueError as error:
            raise BadLine(file.name, line, f"{error}. {IDEAL_NODES}") from None
        if row[names]:  # A partition may have no nodes.
            partitions, state = row.get("PARTITION", ""), row.get("STATE", "")
            yield Listing(line, row[names], partitions, state, row["CPUS"], row.get("MEMORY"), row.get("GRES"))


class _Layout:
    """sinfo quotes nothing, so a row is matched as a whole against the forms that its cells can have."""

    def __init__(self, header: str) -> None:
        header = header.upper().replace('"', "")
        headings = list(_HEADING.finditer(header))
        self.columns = [heading[0] for heading in headings]
        gaps = [gap.strip() for gap in _HEADING.split(header)]
        cell = f"[^\\s{re.escape(''.join(gap[:1] for gap in gaps))}]*"
        pattern = rf"\s*{re.escape(gaps[0])}\s*"
        for at, (column, gap) in enumerate(zip(self.columns, gaps[1:], strict=True), 1):
            blanks = r"\s*" if at == len(self.columns) else r"\s++"
            pattern += f"({_CELLS.get(column, cell)})" + (rf"\s*+{re.escape(gap)}\s*+" if gap else blanks)
        self._row = re.compile(pattern)
        self._any_cell, self._delimiter = cell, gaps[1] or None
        # With no delimiter, as `sinfo -O` prints, each cell starts below its heading and is cut at the next one.
        starts = [heading.start() for heading in headings]
        padded = not any(gaps) and "\t" not in header and not starts[0] and header.endswith("  ")
        self._spans = list(pairwise([*starts, len(header)])) if padded else []

    def cells(self, text: str) -> dict[str, str]:
        text = text.replace('"', "")
        match = self._row.fullmatch(text)
        cells = [text[start:end] for start, end in self._spans]
        # A right-aligned column is not below its heading, and then a cell has blanks in front or inside.
        aligned = [cell for column, cell in zip(self.columns, cells, strict=False) if column in _USED]
        if aligned and all(re.fullmatch(r"\S* *", cell) for cell in aligned) and len(text) <= self._spans[-1][1]:
            for column, cell, (start, end) in zip(self.columns, cells, self._spans, strict=True):
                if column in _USED and len(cell.strip()) == end - start:
                    raise ValueError(f"{column}: {cell!r} fills its column, so it may be cut short")
            if not match:
                return {column: cell.strip() for column, cell in zip(self.columns, cells, strict=True)}
        if not match:
            raise ValueError(self._misfit(text.strip()))
        return dict(zip(self.columns, match.groups(), strict=True))

    def _misfit(self, text: str) -> str:
        """Names the cell that is at fault, if the row has one for each column."""
        cells = [cell.strip() for cell in text.split(self._delimiter)]
        if len(cells) == len(self.columns):
            for column, cell in zip(self.columns, cells, strict=True):
                if not re.fullmatch(_CELLS.get(column, self._any_cell), cell):
                    return f"{column}: {cell[:100]!r} is not a value that sinfo prints"
        return f"{text[:100]!r} does not fit the columns {', '.join(self.columns)}"
