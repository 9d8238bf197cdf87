"""Read the Standard Workload Format of the Parallel Workloads Archive, in the two passes of trace_rows.py."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Final, NamedTuple

from ...common.errors import SchedlogError
from ...common.progress import Progress
from ...common.times import MAX_TIME_MS
from ...schemas.events import Resources
from ...schemas.quantities import VCORE
from ..files import MAX_TITLE_LINES, BadLine, TextFile
from ..importing.options import Imported, ImportOptions, QueueTemplate
from ..importing.recorded_jobs import record_jobs
from ..importing.scribe import Scribe
from ..model import Job, Workload
from ..tally import Tally
from .trace_rows import Sorter, open_trace

_FIELD_COUNT: Final = 18
_USED_FIELDS: Final = {
    0: "job number",
    1: "submit time",
    2: "wait time",
    3: "run time",
    4: "allocated processors",
    7: "requested processors",
    10: "status",
    11: "user",
    12: "group",
}
_QUEUE_FIELDS: Final = {"user": 11, "group": 12, "queue": 14, "partition": 15}
_TIME_FIELDS: Final = (1, 2, 3)
_MAX_VALUE: Final = 10**15
_FAILED: Final = 0
_PARTIAL_RUN: Final = (2, 3, 4)  # The statuses of a row that is one stretch of a job that was swapped out.
_PART: Final = "part of a job that has a row for its whole run"
_HEADER: Final = re.compile(r";+\s*(UnixStartTime|MaxProcs|MaxNodes)\s*:\s*(\S+)", re.IGNORECASE)


class _Row(NamedTuple):
    submit_ms: int
    line: int
    number: int
    wait_ms: int
    run_ms: int
    processors: int
    status: int
    user: int
    group: int
    queue: str


@dataclass(slots=True)
class _Survey:
    rows: int = 0
    order: Sorter = field(default_factory=Sorter)
    numbers_rise: bool = True


def looks_like_swf(head: str) -> bool:
    return any(_HEADER.match(line.strip()) or _has_numbers(line.split()) for line in head.splitlines()[:500])


def _has_numbers(fields: list[str]) -> bool:
    """Half of a row is enough, so that a damaged one is refused as a row."""
    return sum(text.lstrip("-").isdigit() for text in fields) >= max(_FIELD_COUNT, len(fields)) // 2


def import_swf(files: Sequence[Path], scribe: Scribe, options: ImportOptions, progress: Progress | None) -> Imported:
    if len(files) > 1:
        raise SchedlogError("An SWF trace is one file, with its own clock and job numbers. Import one at a time.")
    workload = read_swf(files[0], options)
    return record_jobs(workload, scribe, progress)


def read_swf(path: str | Path, options: ImportOptions) -> Workload:
    """The workload of the file's first `options.limit` job rows."""
    header: dict[str, int] = {}
    template = QueueTemplate(options.queue, _QUEUE_FIELDS)
    survey = _survey(path, header, template, options.limit)
    start_ms = max(0, header.get("unixstarttime", 0)) * 1000
    cores = next((header[key] for key in ("maxprocs", "maxnodes") if header.get(key, 0) > 0), None)
    workload = Workload(start_ms, None if cores is None else _cores(cores), survey.rows, (), Tally(), Tally(), (_PART,))
    workload.jobs = survey.order.sorted(_jobs(path, template, survey, workload), workload.adjusted)
    return workload


@cache
def _cores(count: int) -> Resources:
    return {VCORE: count * 1000}


def _survey(path: str | Path, header: dict[str, int], template: QueueTemplate, limit: int | None) -> _Survey:
    survey = _Survey()
    last_number = -_MAX_VALUE
    with open_trace(path) as file:
        for row in islice(_rows(file, header, template), limit):
            if max(0, header.get("unixstarttime", 0)) * 1000 + max(0, row.submit_ms) + _length_ms(row) > MAX_TIME_MS:
                problem = "submit time, run time: the job would end after the year 9000"
                raise BadLine(file.name, row.line, f"{problem}; these and UnixStartTime count seconds")
            survey.rows += 1
            survey.numbers_rise &= row.number > last_number
            last_number = row.number
            if row.submit_ms >= 0:
                survey.order.expect(row.submit_ms)
    if not survey.rows:
        raise _not_a_trace(file)
    return survey


def _length_ms(row: _Row) -> int:
    return max(0, row.wait_ms) + row.run_ms


def _not_a_trace(file: TextFile) -> SchedlogError:
    return SchedlogError(
        f"{file.name} has no jobs in the Standard Workload Format: one a line, as {_FIELD_COUNT} numbers separated by "
        "blanks. A scenario file of JSON lines is for `schedlog run`."
    )


def _rows(file: TextFile, header: dict[str, int], template: QueueTemplate) -> Iterator[_Row]:
    """Fills `header` on the way."""
    titles, begun = 0, False
    for number, line in file.lines():
        if line[0] in ";#":
            if (match := _HEADER.match(line)) and match[1].lower() not in header:
                header[match[1].lower()] = _number(file, number, match[1], match[2], 1)
            continue
        fields = line.partition(";")[0].split()
        if not begun and not line[0].isdigit() and not _has_numbers(fields):
            file.require_utf8(number, line[:2])
            titles += 1
            if titles > MAX_TITLE_LINES:
                raise _not_a_trace(file)
            continue
        begun = True
        if len(fields) < _FIELD_COUNT:
            problem = f"a job has {_FIELD_COUNT} fields separated by blanks, and this line has {len(fields)}"
            raise BadLine(file.name, number, problem)
        job, submit_ms, wait_ms, run_ms, allocated, requested, status, user, group = (
            _number(file, number, name, fields[index], 1000 if index in _TIME_FIELDS else 1)
            for index, name in _USED_FIELDS.items()
        )
        processors = allocated if allocated > 0 else requested
        queue = template.path({name: _named(name, fields[_QUEUE_FIELDS[name]]) for name in template.fields})
        yield _Row(submit_ms, number, job, wait_ms, run_ms, processors, status, user, group, queue)


def _named(kind: str, number: str) -> str:
    return f"{kind}-{'unknown' if number.startswith('-') else number}"


def _number(file: TextFile, line: int, name: str, text: str, scale: int) -> int:
    """Only a scaled field, which is a time, may have a fraction."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not abs(value) < _MAX_VALUE or (scale == 1 and not value.is_integer()):
        kind = "a whole number" if scale == 1 else "a number of seconds"
        raise BadLine(file.name, line, f"{name}: {text[:40]!r} is not {kind} of at most 15 digits (-1 means unknown)")
    return round(value * scale)


def _jobs(path: str | Path, template: QueueTemplate, survey: _Survey, workload: Workload) -> Iterator[tuple[int, Job]]:
    with TextFile(path) as file:
        for row, app in _runnable(islice(_rows(file, {}, template), survey.rows), survey, workload):
            yield row.line, _job(row, app, workload.start_ms)


def _runnable(rows: Iterator[_Row], survey: _Survey, workload: Workload) -> Iterator[tuple[_Row, str]]:
    """The rows that can run, each with an application name of its own."""
    uses = Counter[int]()
    summarised: set[int] = set()
    for row in rows:
        app = f"job-{row.number}"
        if cause := _why_not(row, summarised):
            workload.skipped.add(cause, f"{app} (line {row.line})")
            continue
        if not survey.numbers_rise:
            uses[row.number] += 1
            if row.status not in _PARTIAL_RUN:
                summarised.add(row.number)
            if uses[row.number] > 1:
                app = f"{app}.{uses[row.number]}"
                workload.adjusted.add("repeated job number, so renamed", f"{app} (line {row.line})")
        yield row, app


def _why_not(row: _Row, summarised: set[int]) -> str | None:
    if row.status in _PARTIAL_RUN and row.number in summarised:
        return _PART
    if row.submit_ms < 0:
        return "no submit time"
    if row.processors <= 0:
        return "no processor count"
    return "no run time" if row.run_ms < 0 else None


def _job(row: _Row, app: str, start_ms: int) -> Job:
    return Job(
        at_ms=start_ms + row.submit_ms,
        app=app,
        user=f"user-{row.user}" if row.user >= 0 else "user-unknown",
        groups=[f"group-{row.group}"] if row.group >= 0 else None,
        queue=row.queue,
        size=row.processors,
        member=_cores(1),
        total=_cores(row.processors),
        run_ms=row.run_ms,
        recorded_wait_ms=row.wait_ms if row.wait_ms >= 0 else None,
        failed=row.status == _FAILED,
    )
