"""Reads the Standard Workload Format of the Parallel Workloads Archive, in the two passes of trace_rows.py."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain
from operator import itemgetter, mul
from pathlib import Path
from typing import Final

from ...common.errors import SchedlogError
from ...common.progress import Progress
from ...common.tables import split_title
from ...common.text import BadLine, NumberedLine, TextFile, require_utf8
from ...common.times import MAX_TIME_MS
from ...schemas.events import Resources
from ...schemas.fields import MAX_TIMEOUT_S
from ...schemas.quantities import VCORE
from ..importing.import_writer import ImportWriter
from ..importing.options import Imported, ImportOptions, QueueTemplate
from ..importing.recorded_jobs import record_jobs
from ..jobs import Job, Workload
from .trace_rows import TraceRow, parse_number, workload_of

_FIELD_COUNT: Final = 18
_USED_FIELDS: Final = {
    0: "job number",
    1: "submit time",
    2: "wait time",
    3: "run time",
    4: "allocated processors",
    7: "requested processors",
    8: "requested time",
    10: "status",
    11: "user",
    12: "group",
}
_QUEUE_FIELDS: Final = {"user": 11, "group": 12, "queue": 14, "partition": 15}
_SCALES: Final = [1000 if name.endswith("time") else 1 for name in _USED_FIELDS.values()]
_used: Final = itemgetter(*_USED_FIELDS)
_are_whole: Final = re.compile(r"-?[0-9]{1,15}(?: -?[0-9]{1,15})*").fullmatch
_MAX_VALUE: Final = 10**15
_FAILED: Final = 0
_PARTIAL_RUN: Final = (2, 3, 4)  # The statuses of a row that is one stretch of a job that was swapped out.
_PART: Final = "part of a job that has a row for its whole run"
_HEADER: Final = re.compile(r";+\s*(UnixStartTime|MaxProcs|MaxNodes)\s*:\s*(\S+)", re.IGNORECASE)


def looks_like_swf(head: str) -> bool:
    return any(_HEADER.match(line.strip()) or _has_numbers(line.split()) for line in head.splitlines()[:500])


def _has_numbers(fields: list[str]) -> bool:
    """Tells whether a line is meant as a job. Half a row is enough, so that a damaged one is refused, not skipped."""
    return sum(text.lstrip("-").isdigit() for text in fields) >= max(_FIELD_COUNT, len(fields)) // 2


def import_swf(
    files: Sequence[Path], writer: ImportWriter, options: ImportOptions, progress: Progress | None
) -> Imported:
    if len(files) > 1:
        raise SchedlogError("An SWF trace is one file, with its own clock and job numbers. Import one at a time.")
    workload = read_swf(files[0], options)
    return record_jobs(workload, writer, progress)


def read_swf(path: str | Path, options: ImportOptions) -> Workload:
    """Returns the workload of the file's first `options.limit` job rows."""
    header: dict[str, int] = {}
    read_rows = partial(_rows, header, QueueTemplate(options.queue, _QUEUE_FIELDS))
    workload = workload_of(path, read_rows, options.limit, "job number")
    cores = next((header[key] for key in ("maxprocs", "maxnodes") if header.get(key, 0) > 0), None)
    workload.machine = None if cores is None else _cores(cores)
    workload.start_ms, workload.no_job = _start_ms(header), (_PART,)
    workload.jobs = _starting_at(workload.start_ms, workload.jobs)
    return workload


def _start_ms(header: dict[str, int]) -> int:
    return max(0, header.get("unixstarttime", 0)) * 1000


def _starting_at(start_ms: int, jobs: Iterable[Job]) -> Iterator[Job]:
    """Adds the start time last, because the comment that gives it may stand below some of the jobs."""
    for job in jobs:
        job.at_ms += start_ms
        yield job


@cache
def _cores(count: int) -> Resources:
    return {VCORE: count * 1000}


def _not_a_trace(file: TextFile) -> SchedlogError:
    return SchedlogError(
        f"{file.name} has no jobs in the Standard Workload Format: one a line, as {_FIELD_COUNT} numbers separated by "
        "blanks. A scenario file of JSON lines is for `schedlog run`."
    )


def _job_lines(file: TextFile, header: dict[str, int]) -> Iterator[NumberedLine]:
    """Yields the lines below the title that are not comments, and fills `header` from those that are."""

    def without_comments() -> Iterator[NumberedLine]:
        for number, line in file.lines():
            if line[0] not in ";#":
                yield number, line.partition(";")[0]
            elif (match := _HEADER.match(line)) and match[1].lower() not in header:
                header[match[1].lower()] = _number(file, number, match[1], match[2], 1)

    title, lines = split_title(without_comments(), _starts_job)
    for number, line in title:
        require_utf8(file.name, number, line[:2])
    first = next(lines, None)
    if first is None or not _starts_job(first[1]):
        raise _not_a_trace(file)
    return chain([first], lines)


def _starts_job(line: str) -> bool:
    return line[0].isdigit() or _has_numbers(line.split())


def _rows(header: dict[str, int], template: QueueTemplate, file: TextFile) -> Iterator[TraceRow]:
    # The numbers of the jobs that have a row for their whole run. Most rise, and so take eight bytes each.
    rising, others = array("q", [-_MAX_VALUE]), set[int]()
    for line, text in _job_lines(file, header):
        fields = text.split()
        if len(fields) < _FIELD_COUNT:
            problem = f"a job has {_FIELD_COUNT} fields separated by blanks, and this line has {len(fields)}"
            raise BadLine(file.name, line, problem)
        number, submit_ms, wait_ms, run_ms, allocated, requested, limit_ms, status, user, group = _numbers(
            file, line, fields
        )
        if _start_ms(header) + max(0, submit_ms) + max(0, wait_ms) + run_ms > MAX_TIME_MS:
            problem = "submit time, run time: the job would end after the year 9000"
            raise BadLine(file.name, line, f"{problem}; these and UnixStartTime count seconds")
        app, processors, partial_run = (
            f"job-{number}",
            allocated if allocated > 0 else requested,
            status in _PARTIAL_RUN,
        )
        if partial_run and number <= rising[-1] and (number in others or rising[bisect_left(rising, number)] == number):
            yield TraceRow(line, app, None, _PART)
        elif submit_ms < 0 or processors <= 0 or run_ms < 0:
            lacks = "submit time" if submit_ms < 0 else "processor count" if processors <= 0 else "run time"
            yield TraceRow(line, app, None, f"no {lacks}")
        else:
            if not partial_run:
                (rising.append if number > rising[-1] else others.add)(number)
            job = Job(
                at_ms=submit_ms,
                app=app,
                user=f"user-{user}" if user >= 0 else "user-unknown",
                groups=[f"group-{group}"] if group >= 0 else None,
                queue=template.path({name: _named(name, fields[_QUEUE_FIELDS[name]]) for name in template.fields}),
                size=processors,
                total=_cores(processors),
                run_ms=run_ms,
                recorded_wait_ms=wait_ms if wait_ms >= 0 else None,
                time_limit_s=min(max(limit_ms, run_ms, 1) / 1000, MAX_TIMEOUT_S),
                failed=status == _FAILED,
            )
            yield TraceRow(line, app, job)


def _named(kind: str, number: str) -> str:
    return f"{kind}-{'unknown' if number.startswith('-') else number}"


def _numbers(file: TextFile, line: int, fields: list[str]) -> Iterable[int]:
    """Parses the fields that are used. Nearly every row has only short whole numbers, which are read in one go."""
    texts = _used(fields)
    if _are_whole(" ".join(texts)):
        return map(mul, map(int, texts), _SCALES)
    return map(partial(_number, file, line), _USED_FIELDS.values(), texts, _SCALES)


def _number(file: TextFile, line: int, name: str, text: str, scale: int) -> int:
    """Parses a field. Only a scaled field, which is a time, may have a fraction."""
    value = parse_number(text, whole=scale == 1)
    if not abs(value) < _MAX_VALUE:
        kind = "a whole number" if scale == 1 else "a number of seconds"
        raise BadLine(file.name, line, f"{name}: {text[:40]!r} is not {kind} of at most 15 digits (-1 means unknown)")
    return round(value * scale)
