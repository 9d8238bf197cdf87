"""All the jobs of some exports, in order of time. They wait in a temporary database on disk, which sorts them."""

import sqlite3
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from msgspec import msgpack

from ....common.errors import SchedlogError
from ....common.progress import Progress
from ....common.text import BadLine, TextFile
from ....common.zones import find_zone
from ...importing.options import Imported, ImportOptions, QueueTemplate
from .columns import IDEAL_EXPORT
from .jobs import Cells, SlurmJob, Unusable, array_members, job_id, read_job
from .rows import Table
from .runs import REPEAT, Export, join_rows

_STEP = "a step, which runs inside its job's allocation"
NO_JOB = (_STEP, REPEAT)
_BATCH_ROWS = 1000

_decode = msgpack.Decoder(SlurmJob).decode
_encode = msgpack.Encoder().encode


@contextmanager
def sorting_on_disk() -> Generator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise SchedlogError(f"Cannot sort the jobs in the temporary directory: {error}.") from None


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
        self.clusters: set[str] = set()
        self._exports: list[Export] = []
        self._unsaved: list[tuple[str, int, int | None, int, bytes]] = []
        self._sorted = False
        with sorting_on_disk():
            self._database.execute("CREATE TABLE rows (id, submit, first, export, job)")
            for path in files:
                self._exports.append(Export())
                with TextFile(path) as file:
                    self._read(file, options, progress)
            self._save()
        self.last_ms = max(export.last_ms for export in self._exports)
        if not self.size:
            causes = "".join(
                f" Rows left out ({cause}): {each.count:,}." for cause, each in self.report.skipped.items()
            )
            raise SchedlogError(f"There is no job in {', '.join(map(str, files))}.{causes} {IDEAL_EXPORT}")

    def _read(self, file: TextFile, options: ImportOptions, progress: Progress | None) -> None:
        table, report = Table(file, options), self.report
        queues = QueueTemplate(options.queue, filter(None, table.names))
        for line, row in table:
            if options.limit is not None:
                steps = report.skipped[_STEP].count if _STEP in report.skipped else 0
                if report.rows - steps >= options.limit:
                    break
            report.rows += 1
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
        members = array_members(name, adjust) if self._whole_arrays else [name]
        if len(members) > 1:
            adjust("several members of an array, so an application for each")
        self._exports[-1].note(job)
        if cluster := job.tags.get("slurm/cluster"):
            self.clusters.add(cluster)
        first = job.end_ms if job.start_ms is None else job.start_ms
        for member in members:
            record = member, job.submit_ms, first, len(self._exports) - 1, _encode(job)
            self._unsaved.append(record)
            job.rows = 0
        self.size += len(members)
        if len(self._unsaved) >= _BATCH_ROWS:
            self._save()

    def _save(self) -> None:
        self._database.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?)", self._unsaved)
        self._unsaved.clear()

    def submitted_by(self, time_ms: int) -> Iterator[tuple[str, int, int | None]]:
        """Yields the id, the submission and the start of those rows. A job that never ran has its end as its start."""
        return self._database.execute(
            "SELECT id, submit, first FROM rows WHERE min(submit, ifnull(first, submit)) <= ?", (time_ms,)
        )

    def sort(self, revise: Callable[[str, list[SlurmJob]], list[SlurmJob]] = lambda _, runs: runs) -> None:
        """Joins the rows into runs. `revise` is given each job's id and runs, and returns those to keep."""

        def records() -> Iterator[tuple[int, str, bytes]]:
            in_order = self._database.execute("SELECT id, export, job FROM rows ORDER BY id, rowid")
            for name, found in groupby(in_order, itemgetter(0)):
                rows = [(_decode(data), self._exports[int(export)]) for _, export, data in found]
                for run in revise(name, join_rows(name, rows, self.report)):
                    yield run.submit_ms, run.app, _encode(run)

        with sorting_on_disk():
            self._database.execute("CREATE TABLE runs (submit, app, job)")
            self.size = self._database.executemany("INSERT INTO runs VALUES (?, ?, ?)", records()).rowcount
            self._database.execute("CREATE INDEX in_order ON runs (submit, length(app), app)")
        self._sorted = True

    def jobs(self) -> Iterator[SlurmJob]:
        """Yields the runs in order of submission. The later runs of a requeued job are named `job-7.2`, `job-7.3`."""
        if not self._sorted:
            self.sort()
        for (data,) in self._database.execute("SELECT job FROM runs ORDER BY submit, length(app), app"):
            yield _decode(data)
