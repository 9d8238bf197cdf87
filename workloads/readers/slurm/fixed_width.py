"""Reads the table that sacct prints by default. The dashes give the columns, and + ends a value that is cut."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain
from typing import Final

from ....common.text import BadLine, NumberedLine
from ...importing.options import ImportOptions
from .columns import IDEAL_EXPORT, SHAPES, TIMES, USUAL_COLUMNS, NumberedRow, not_a_value, require_columns

is_dashes: Final = re.compile(r" *-+( +-+)+ *").fullmatch

_COUNTS: Final = ("ncpus", "alloccpus", "reqcpus", "nnodes", "allocnodes", "reqnodes")
_HEADINGS: Final = (
    *USUAL_COLUMNS,
    *("Elapsed", "Timelimit", "NCPUS", "AllocCPUS", "AllocNodes", "ReqNodes", "ReqMem", "ReqGRES", "AllocGRES"),
)
_STATES: Final = (
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "COMPLETING", "CONFIGURING", "DEADLINE", "FAILED", "NODE_FAIL"),
    *("OUT_OF_MEMORY", "PENDING", "PREEMPTED", "REQUEUED", "RESIZING", "REVOKED", "RUNNING", "SUSPENDED", "TIMEOUT"),
)
# A value that is cut short is needed unless one of these other columns is whole. Other cut values keep their +.
_STAND_INS: Final[dict[str, tuple[str, ...]]] = {
    **dict.fromkeys(("user", "account", "state", "alloctres", *TIMES), ()),
    **dict.fromkeys((*_COUNTS, "reqtres", "reqmem", "reqgres", "allocgres"), ("alloctres",)),
    "jobid": ("jobidraw",),
    "jobidraw": ("jobid",),
    "elapsed": ("elapsedraw",),
    "elapsedraw": ("elapsed",),
    "suspended": ("elapsedraw", "elapsed"),
}
_OPTIONAL: Final = ("nodelist", "timelimit", "timelimitraw")


def _completed(stem: str, words: tuple[str, ...]) -> str | None:
    """Returns the one word that begins so."""
    found = [word for word in words if word.lower().startswith(stem.lower())]
    return found[0] if len(found) == 1 else None


class FixedWidthRows:
    def __init__(
        self, file: str, top: list[NumberedLine], rest: Iterator[NumberedLine], options: ImportOptions
    ) -> None:
        self._file, self._lines = file, chain(top[2:], rest)
        self._header, dashes = top[0][1], top[1][1]
        self._spans = [run.span() for run in re.finditer("-+", dashes)]
        headings = [self._header[start:end].ljust(end - start) for start, end in self._spans]
        # sacct cuts a heading without a mark.
        self.names = [(" " not in each and _completed(each, _HEADINGS)) or each.strip() for each in headings]
        self._keys = [name.lower() for name in self.names]
        require_columns(file, self._keys)
        self._shapes = [(key, SHAPES[key]) for key in self._keys if key in SHAPES]
        self._needed_whole = re.findall(r"\{(.*?)\}", (options.queue or "").lower())
        if options.nodes is not None:
            self._needed_whole.append("nodelist")  # Without it, the job would run beside the real nodes.
        # A line that stops inside a right-aligned column has lost its end.
        self._short_lengths = {
            length
            for heading, (start, end) in zip(headings, self._spans, strict=True)
            if heading[0] == " "
            for length in range(start + 1, end)
        }
        ends = [0, *(end for _, end in self._spans)]
        pattern = "".join(
            f" {{{start - last}}}(.{{{end - start}}})" for last, (start, end) in zip(ends, self._spans, strict=False)
        )
        self._match = re.compile(f"{pattern} *".encode(), re.DOTALL).fullmatch

    def __iter__(self) -> Iterator[NumberedRow]:
        for number, line in self._lines:
            if line.rstrip() == self._header.rstrip() or is_dashes(line) or line.startswith("```"):
                continue
            # sacct pads and cuts by bytes, not by characters.
            data, width = line.encode(errors="surrogateescape"), self._spans[-1][1]
            while len(data.rstrip()) in self._short_lengths and len(data) < width and (more := next(self._lines, None)):
                data += b"\n" + more[1].encode(errors="surrogateescape")  # Free text may hold a line break.
            match = self._match(data.ljust(width))
            if not match or (len(data) < width and len(data.rstrip()) in self._short_lengths):
                raise BadLine(self._file, number, "the row does not line up with the dashes under the header")
            cells = match.groups()
            row = dict(zip(self._keys, [cell.strip().decode(errors="surrogateescape") for cell in cells], strict=True))
            if b"+ " in data or data.endswith(b"+"):
                full = (key for key, cell in zip(self._keys, cells, strict=True) if cell[-1:] == b"+" and cell[0] != 32)
                self._mend(number, row, list(full))
            for key, fits in self._shapes:
                if not fits(row[key]):
                    raise BadLine(self._file, number, not_a_value(self.names[self._keys.index(key)], row[key]))
            yield number, row

    def _mend(self, number: int, row: dict[str, str], cut: list[str]) -> None:
        """Completes or empties the values that were cut, and refuses the row if one of them is needed."""
        job = row.get("jobid") or row.get("jobidraw", "")
        owners = [row[key] for key in ("user", "partition") if key in row]
        if "." in job.partition("[")[0] or (job.endswith("+") and owners and not any(owners)):
            # Nothing of a step is used. It has no user or partition, which tells it even if the cut took its dot.
            row.update({key: f"{job}.step" if key.startswith("jobid") else "" for key in cut})
            return
        whole = {key for key, text in row.items() if text and key not in cut}
        for key in cut:
            if key not in self._needed_whole:
                if (known := _whole_value(key, row)) is not None:
                    row[key] = known
                    continue
                if key in _OPTIONAL or whole.intersection(_STAND_INS.get(key, ())):
                    row[key] = ""
                    continue
                if key not in _STAND_INS:
                    continue
            name, wider = self.names[self._keys.index(key)], 2 * len(row[key]) + (200 if "tres" in key else 20)
            raise BadLine(
                self._file,
                number,
                f"{name}: sacct cut {row[key]!r} short. Export with --parsable2, or widen the column with "
                f"--format {name}%{wider}. {IDEAL_EXPORT}",
            )


def _whole_value(key: str, row: dict[str, str]) -> str | None:
    """Returns what a cut value stood for, if the rest of it or of the row tells."""
    stem = row[key][:-1]
    if key == "state":
        return _completed(stem.partition(" ")[0], _STATES)
    if key == "jobid" and (array := re.match(r"\d+_\[(?:[\d:-]+,)*", stem)):
        return f"{array[0]}...]"  # As sacct itself shortens a long list of waiting members.
    if key == "elapsed":
        with suppress(ValueError, KeyError):
            ran = datetime.fromisoformat(row["end"]) - datetime.fromisoformat(row["start"])
            text = f"{ran.days}-{ran.seconds // 3600:02}:{ran.seconds // 60 % 60:02}:{ran.seconds % 60:02}"
            return text if text.startswith(stem) else None
    return None
