"""All the jobs of some exports, in order of time. They wait in a temporary database on disk, which sorts them."""

import heapq
import sqlite3
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from functools import partial
from pathlib import Path

from msgspec import msgpack

from ....common.errors import SchedlogError
from ....common.progress import Progress
from ....common.text import BadLine, TextFile, require_utf8
from ....common.zones import find_zone
from ....schemas.events import Resources
from ...importing.options import Imported, ImportOptions, QueueTemplate
from .jobs import Cells, SlurmJob, Unusable, array_members, job_id, read_job
from .rows import IDEAL_EXPORT, Table

_CREATE = "CREATE TABLE runs (app, submit, start, known, job, PRIMARY KEY (app, submit, start))"
_SAME_SUBMISSION = "SELECT rowid, start, known FROM runs WHERE app = ? AND submit = ?"
_IN_ORDER = """
SELECT job, row_number() OVER (PARTITION BY app ORDER BY submit, start = -1, start) AS run
FROM runs ORDER BY submit, length(app), app, run
"""
_NEVER = -1
_STEP = "a step, which runs inside its job's allocation"
_REPEAT = "a run that another row has too"
NO_JOB = (_STEP, _REPEAT)


class Transition(IntEnum):
    """What happens to a job. Those of one moment come in this order, so room is freed before it is taken again."""

    END = 0
    SUBMIT = 1
    START_AND_END = 2
    START = 3
    WITHDRAW = 4


class JobHistory:
    """Reads and checks every row at once. With `whole_arrays`, a row of waiting array members gives a job for each."""

    def __init__(
        self, files: Sequence[Path], options: ImportOptions, progress: Progress | None = None, whole_arrays: bool = True
    ) -> None:
        self.report = Imported()
        self.size = 0
        self._zone = find_zone(options.tz or "UTC")
        self._whole_arrays = whole_arrays
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        try:
            self._database.execute(_CREATE)
            for path in files:
                with TextFile(path) as file:
                    self._read(file, options, progress)
        except sqlite3.Error as error:
            raise SchedlogError(f"Cannot sort the jobs in the temporary directory: {error}.") from None
        if not self.size:
            causes = "".join(
                f" Rows left out ({cause}): {each.count:,}." for cause, each in self.report.skipped.items()
            )
            raise SchedlogError(f"There is no job in {', '.join(map(str, files))}.{causes} {IDEAL_EXPORT}")

    def _read(self, file: TextFile, options: ImportOptions, progress: Progress | None) -> None:
        table, report = Table(file, options), self.report
        queues = QueueTemplate(options.queue, filter(None, table.names))
        for line, row in table:
            steps = report.skipped[_STEP].count if _STEP in report.skipped else 0
            if options.limit is not None and report.rows - steps >= options.limit:
                break
            report.rows += 1
            require_utf8(file.name, line, "".join(row.values()))
            place = f"{job_id(row)[:60]} (line {line})"
            try:
                self._add(row, queues, partial(report.adjusted.add, example=place))
            except Unusable as cause:
                report.skipped.add(str(cause), place)
            except ValueError as error:
                raise BadLine(file.name, line, str(error)) from None
            if progress and not report.rows % 1000:
                progress(file.bytes_read(), file.size)

    def _add(self, row: Cells, queues: QueueTemplate, adjust: Callable[[str], None]) -> None:
        name = job_id(row)
        if "." in name.rpartition("[")[0] or ("." in name and "[" not in name):
            raise Unusable(_STEP)
        job = read_job(row, self._zone, queues, adjust)
        members = array_members(name) if self._whole_arrays else [name]
        if len(members) > 1:
            adjust("several members of an array, so an application for each")
        if not sum([self._keep(job, f"job-{member}") for member in members]):
            raise Unusable(_REPEAT)

    def _keep(self, job: SlurmJob, app: str) -> bool:
        """Exports that overlap show a run twice, perhaps once before it ended. The row that knows more is kept."""
        job.app, execute = app, self._database.execute
        start = _NEVER if job.start_ms is None else job.start_ms
        known = 2 if job.end_ms is not None else int(job.start_ms is not None)
        added = True
        for rowid, other_start, other_known in execute(_SAME_SUBMISSION, (app, job.submit_ms)).fetchall():
            if other_start == start or not (known and other_known):
                if other_known >= known:
                    return False
                execute("DELETE FROM runs WHERE rowid = ?", (rowid,))
                self.size -= 1
                added = False
        execute("INSERT INTO runs VALUES (?, ?, ?, ?, ?)", (app, job.submit_ms, start, known, msgpack.encode(job)))
        self.size += 1
        return added

    def jobs(self) -> Iterator[SlurmJob]:
        """Yields the jobs in order of submission. The later runs of a requeued job are named `job-7.2`, `job-7.3`."""
        decode = msgpack.Decoder(SlurmJob).decode
        for data, run in self._database.execute(_IN_ORDER):
            job = decode(data)
            if run > 1:
                job.app = f"{job.app}.{run}"
            yield job

    def transitions(self) -> Iterator[tuple[int, Transition, SlurmJob]]:
        """Holds only the jobs that wait or run at the moment reached."""
        due: list[tuple[int, Transition, int, SlurmJob]] = []
        for order, job in enumerate(self.jobs()):
            while due and due[0][:2] < (job.submit_ms, Transition.SUBMIT):
                time_ms, transition, _, earlier = heapq.heappop(due)
                yield time_ms, transition, earlier
            yield job.submit_ms, Transition.SUBMIT, job
            for time_ms, transition in _later_transitions(job):
                if time_ms is not None:
                    heapq.heappush(due, (time_ms, transition, order, job))
        yield from ((time_ms, transition, job) for time_ms, transition, _, job in sorted(due))

    def peaks(self, shares: Callable[[SlurmJob], Iterable[tuple[str, Resources]]]) -> dict[str, Resources]:
        """Returns the most of each resource that was in use at once, in each place that `shares` names."""
        used: dict[tuple[str, str], int] = {}
        peaks: dict[str, Resources] = {}
        for _, transition, job in self.transitions():
            if transition in (Transition.SUBMIT, Transition.WITHDRAW):
                continue
            for place, share in shares(job):
                peak = peaks.setdefault(place, {})
                for name, amount in share.items():
                    level = used.get((place, name), 0) + (-amount if transition is Transition.END else amount)
                    peak[name] = max(peak.get(name, 0), level)
                    if transition is not Transition.START_AND_END:
                        used[place, name] = level
        return {place: dict(sorted(peaks[place].items())) for place in sorted(peaks)}


def _later_transitions(job: SlurmJob) -> list[tuple[int | None, Transition]]:
    if job.start_ms is None:
        return [(job.end_ms, Transition.WITHDRAW)]
    if job.start_ms == job.end_ms:
        return [(job.start_ms, Transition.START_AND_END)]
    return [(job.start_ms, Transition.START), (job.end_ms, Transition.END)]
