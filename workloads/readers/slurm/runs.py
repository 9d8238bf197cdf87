"""Joins the rows of one job into its runs.

A run has several rows if exports overlap, if `sacct --truncate` cut it into windows, or if it was resized. The first
two keep its Submit. A resize or a requeue gives the next row a new one.
"""

from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Final

from ....common.times import MAX_TIME_MS
from ...importing.options import Imported
from .jobs import Part, SlurmJob

REPEAT: Final = "a run that another row has too"
_RESIZING: Final = "RESIZING"
_MAY_RUN_AGAIN: Final = ("REQUEUED", "PREEMPTED", "NODE_FAIL")


@dataclass(slots=True)
class Export:
    """What the rows of a file show of the period that it covers."""

    first_start_ms: int = MAX_TIME_MS
    last_ms: int = 0
    cut_at_ms: int | None = None

    def note(self, row: SlurmJob) -> None:
        self.last_ms = max(self.last_ms, row.last_ms)
        if row.start_ms is not None and row.start_ms < self.first_start_ms:
            self.first_start_ms = row.start_ms
        if row.cut_at_ms is not None:
            self.cut_at_ms = max(row.cut_at_ms, self.cut_at_ms or 0)

    def complete(self, row: SlurmJob) -> None:
        """Adds what the row alone does not tell."""
        if row.until_export and row.parts:
            part = row.parts[0]
            part.end_ms = self.last_ms
            if row.elapsed_ms is None:
                part.elapsed_ms = part.end_ms - part.start_ms
        if self.cut_at_ms == self.last_ms:
            # A row that is cut has the job's final state, so its End may be only the window's.
            if row.end_ms == self.last_ms:
                row.end_ms, row.cut_at_ms = None, self.last_ms
                if row.start_ms == self.last_ms:
                    row.start_ms, row.parts = None, []
            row.resumed = row.start_ms == self.first_start_ms and (row.eligible_ms or 0) < self.first_start_ms


def run_name(job_id: str, number: int) -> str:
    return f"job-{job_id}.{number}" if number > 1 else f"job-{job_id}"


def join_rows(job_id: str, rows: list[tuple[SlurmJob, Export]], report: Imported) -> list[SlurmJob]:
    """Returns the runs in order, named and tagged."""
    for row, export in rows:
        export.complete(row)
    runs = [row for row, _ in rows]
    if len(runs) > 1:
        runs.sort(key=lambda row: (row.submit_ms, _precedence(row)))
        by_submit = groupby(runs, lambda row: row.submit_ms)
        runs = _join_resizes([run for _, same in by_submit for run in _join_windows(job_id, list(same), report)])
        for run, later in pairwise(runs):
            if run.end_ms is None:
                run.end_ms, run.guessed_end = run.last_ms if run.parts else later.submit_ms, True
    for number, run in enumerate(runs, 1):
        run.app = run_name(job_id, number)
        identity = f"{job_id}/{run.submit_ms // 1000}/{run.user}"
        if number > 1 and runs[number - 2].submit_ms == run.submit_ms:
            identity += f"/{(run.start_ms or 0) // 1000}"
        cluster = run.tags.get("slurm/cluster")
        run.tags["slurm/run"] = (f"{cluster}/{identity}" if cluster else identity)[:256]
        if run.state == _RESIZING and run is runs[-1]:
            run.end_ms = None
        if run.start_ms is not None:
            if run.start_ms < run.submit_ms:
                report.adjusted.add("started before its submission, so submitted at its start", job_id)
                run.submit_ms, run.resized_at_ms = run.start_ms, run.submit_ms
            run.eligible_ms = min(run.eligible_ms or run.submit_ms, run.start_ms)
            if run.elapsed_ms is not None:
                run.elapsed_ms = sum([part.elapsed_ms for part in run.parts])
    return runs


def _precedence(row: SlurmJob) -> tuple[int, bool, int, bool, int]:
    """Orders rows by their start. Of those that start together, the one that knows most comes first."""
    if not row.parts:
        return MAX_TIME_MS + 1, False, 0, row.end_ms is None, -row.last_ms
    overstated = row.state == "SUSPENDED" and row.cut_at_ms is not None
    return row.parts[0].start_ms, overstated, -row.parts[0].elapsed_ms, row.end_ms is None, -row.last_ms


def _join_windows(job_id: str, rows: list[SlurmJob], report: Imported) -> list[SlurmJob]:
    """Joins rows that have one Submit."""
    runs = rows[:1]
    for row in rows[1:]:
        run = runs[-1]
        if row.parts:
            last, part = run.parts[-1], row.parts[0]
            if part.start_ms > last.start_ms == last.end_ms:  # The job was still waiting when that window ended.
                row.rows += run.rows
                runs[-1] = row
                continue
            if part.start_ms >= last.end_ms and part.start_ms > last.start_ms and not _continues(run, row):
                runs.append(row)
                continue
            if part.start_ms > last.start_ms and part.end_ms > last.end_ms:
                run.parts.append(_after(last, part))
                run.rows += row.rows
                _take_end(run, row)
                continue
            if run.end_ms is None and part.end_ms == last.end_ms and row.end_ms is not None:
                _take_end(run, row)
        if row.rows:
            report.skipped.add(REPEAT, job_id)
    return runs


def _continues(run: SlurmJob, row: SlurmJob) -> bool:
    """Tells whether the row is a later window of the run, and not a new run after a requeue."""
    if run.end_ms is None:
        return True
    adjacent = run.end_ms == row.start_ms
    return run.node_list == row.node_list and (adjacent or (run.state == row.state and run.state not in _MAY_RUN_AGAIN))


def _after(earlier: Part, later: Part) -> Part:
    """Returns what `later` adds. If both have a suspension, it is taken to be the same one as far as it can be."""
    overlap = max(0, earlier.end_ms - later.start_ms)
    start = later.start_ms + overlap
    suspended = later.suspended_ms - min(earlier.suspended_ms, later.suspended_ms, overlap)
    return Part(start, later.end_ms, max(0, later.end_ms - start - suspended), later.size)


def _take_end(run: SlurmJob, row: SlurmJob) -> None:
    run.state, run.end_ms, run.guessed_end, run.cut_at_ms = row.state, row.end_ms, row.guessed_end, row.cut_at_ms


def parts_since(parts: list[Part], time_ms: int) -> list[Part]:
    """Cuts off the time before a resize. Some versions of Slurm count it in the rows of both sizes."""
    return [
        Part(start, part.end_ms, max(0, part.elapsed_ms - (start - part.start_ms)), part.size)
        for part in parts
        if (start := max(part.start_ms, time_ms)) <= part.end_ms
    ]


def _join_resizes(found: list[SlurmJob]) -> list[SlurmJob]:
    """Joins a row to the run before it if that ended as RESIZING, or if the row started before its own Submit."""
    runs = found[:1]
    for row in found[1:]:
        run = runs[-1]
        kept_start = row.start_ms is not None and row.start_ms < row.submit_ms
        if run.parts and row.parts and (run.state == _RESIZING or kept_start):
            last = run.parts[-1]
            if last.end_ms < row.submit_ms and last.start_ms == row.start_ms:  # It was last seen before the resize.
                last.elapsed_ms += row.submit_ms - last.end_ms
                last.end_ms = row.submit_ms
            run.parts += parts_since(row.parts, max(row.submit_ms, last.end_ms))
            _take_end(run, row)
        elif not (run.state == _RESIZING and row.end_ms is None):
            runs.append(row)
            continue
        run.rows += row.rows
    return runs
