"""Writes jobs as they ran, for a trace that has their times and sizes but no nodes."""

import heapq
from typing import Final

from ...common.errors import SchedlogError
from ...common.progress import Progress
from ...scheduler.core import COMPLETED, FAILED, FAILING
from ...schemas.events import NodeAdded, NodeUpdated
from ...schemas.quantities import MAX_AMOUNT, VCORE
from ..jobs import Job, Workload
from .import_writer import ImportWriter
from .options import Imported

_NODE: Final = "machine"
_END, _START = 0, 1  # At one moment, what ends makes room for what starts.


class _Machine:
    """One node. If the trace gives no size, it grows to what is in use."""

    def __init__(self, writer: ImportWriter, cores: int | None) -> None:
        self._writer, self._cores = writer, cores
        self._due: list[tuple[int, int, int, Job]] = []
        self._used = self.peak = self.unknown_waits = 0
        writer.record(NodeAdded(_NODE, {VCORE: cores or 0}, inferred=True))

    def submit(self, job: Job) -> None:
        writer = self._writer
        self.run_until(job.at_ms)
        writer.at(job.at_ms)
        writer.submit_app(job.app, job.user, job.queue, groups=job.groups, time_limit_s=job.time_limit_s)
        ask = writer.submit_ask(job.app, _key(job), job.total)
        self.unknown_waits += job.recorded_wait_ms is None
        heapq.heappush(self._due, (job.at_ms + (job.recorded_wait_ms or 0), _START, ask.seq, job))

    def run_until(self, time_ms: int | None) -> None:
        due = self._due
        while due and (time_ms is None or due[0][0] <= time_ms):
            at_ms, step, order, job = heapq.heappop(due)
            self._writer.at(at_ms)
            if step == _START:
                self._start(job)
                heapq.heappush(due, (at_ms + job.run_ms, _END, order, job))
            else:
                self._end(job)

    def _start(self, job: Job) -> None:
        self._used += job.total[VCORE]
        if self._used > self.peak:
            self.peak = self._used
            if self.peak > MAX_AMOUNT:
                raise SchedlogError(f"With {job.app}, more cores are in use than a log can count.")
            if self._cores is None:
                self._writer.record(NodeUpdated(_NODE, {VCORE: self.peak}, inferred=True))
        self._writer.allocate(_key(job), _NODE, inferred=job.recorded_wait_ms is None or None)

    def _end(self, job: Job) -> None:
        self._used -= job.total[VCORE]
        self._writer.end(_key(job))
        if job.failed:
            self._writer.change_state(job.app, FAILING)
        self._writer.end_app(job.app, FAILED if job.failed else COMPLETED)


def _key(job: Job) -> str:
    return f"{job.app}-cores"


def record_jobs(workload: Workload, writer: ImportWriter, progress: Progress | None) -> Imported:
    """Writes each job as one ask for all its cores, started and ended when the trace says."""
    imported = Imported(workload.rows, workload.skipped, workload.adjusted)
    cores = workload.machine[VCORE] if workload.machine else None
    machine = None
    for done, job in enumerate(workload.jobs):
        if machine is None:
            writer.at(job.at_ms)
            writer.ensure_queue(job.queue)
            machine = _Machine(writer, cores)
        machine.submit(job)
        if progress:
            progress(done + workload.skipped.total, workload.rows)
    if machine is None:
        return imported
    machine.run_until(None)
    imported.notes.append(f"The trace names no nodes, so every job runs on one, `{_NODE}`.")
    if cores is None:
        imported.notes.append(f"It gives no size, so that node grows to the peak of {machine.peak // 1000:,} cores.")
    elif machine.peak > cores:
        imported.notes.append(f"As recorded, up to {machine.peak // 1000:,} of its {cores // 1000:,} cores are in use.")
    if machine.unknown_waits:
        imported.notes.append(f"Jobs with no recorded wait start on arrival, as a guess: {machine.unknown_waits:,}.")
    return imported
