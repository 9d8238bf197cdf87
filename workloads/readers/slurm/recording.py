"""Writes runs as events: an application for each run, with an ask for each node in each stretch that it ran."""

import heapq
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import count
from typing import Final, NamedTuple, TypeAlias

from ....scheduler.core import COMPLETED, FAILED, FAILING, Ask
from ....schemas.events import PREEMPTED_BY_SCHEDULER
from ...importing.import_writer import ImportWriter
from .capacities import Capacities
from .jobs import SlurmJob, app_tags, time_limit_in
from .sizes import Size, billing_tags, placements
from .suspensions import Period

_FAILURES: Final = ("FAILED", "TIMEOUT", "NODE_FAIL", "OUT_OF_MEMORY", "BOOT_FAIL", "DEADLINE")
# The order within one moment. Room is freed before it is taken again, and a run of no length needs room too.
_FREE, _SUBMIT, _INSTANT, _START, _WITHDRAW = range(5)


class _Stretch(NamedTuple):
    """A period in which a job ran without a break, at one size."""

    start_ms: int
    end_ms: int
    size: Size
    guessed: bool


_Action: TypeAlias = Callable[[SlurmJob, _Stretch], None]


class Recorder:
    """Holds only the runs that wait or run at the moment reached. The log ends at `last_ms`."""

    def __init__(
        self,
        writer: ImportWriter,
        capacities: Capacities,
        running: Mapping[tuple[str, int], list[Period]],
        resized: Collection[str],
        last_ms: int,
    ) -> None:
        self._writer, self._capacities, self._running = writer, capacities, running
        self._resized, self._last_ms = resized, last_ms
        self._due: list[tuple[int, int, int, _Action, SlurmJob, _Stretch]] = []
        self._order = count()

    def record(self, jobs: Iterable[SlurmJob]) -> None:
        for job in jobs:
            self._run_until(job.submit_ms)
            self._plan(job)
        self._run_until(None)

    def _run_until(self, limit_ms: int | None) -> None:
        due, writer = self._due, self._writer
        while due and (limit_ms is None or due[0][0] < limit_ms):
            time_ms, _, _, action, job, stretch = heapq.heappop(due)
            writer.at(time_ms)
            action(job, stretch)
            if not due or due[0][0] > time_ms:
                self._capacities.restore()

    def _stretches(self, job: SlurmJob) -> list[_Stretch]:
        """Joins periods that adjoin at one size. One of no length is kept only as a run's start, to end its wait."""
        found: list[_Stretch] = []
        for part in job.parts:
            guessed = part.suspended_ms > 0
            whole = [(part.start_ms, part.start_ms + part.elapsed_ms)]
            for start_ms, end_ms in self._running[job.app, part.start_ms] if guessed and part.elapsed_ms else whole:
                if found and found[-1].end_ms == start_ms and found[-1].size == part.size:
                    found[-1] = _Stretch(found[-1].start_ms, end_ms, part.size, guessed or found[-1].guessed)
                elif start_ms < end_ms or not (found or job.resumed):
                    found.append(_Stretch(start_ms, end_ms, part.size, guessed))
        return found

    def _plan(self, job: SlurmJob) -> None:
        """Queues a run's steps. If an earlier export left it running, it keeps its asks only if nothing has changed."""

        def at(time_ms: int, step: int, action: _Action, stretch: _Stretch) -> None:
            heapq.heappush(self._due, (time_ms, step, next(self._order), action, job, stretch))

        stretches = self._stretches(job)
        first = stretches[0] if stretches else _Stretch(job.submit_ms, job.submit_ms, job.size, False)
        live = self._writer.state.apps.get(job.app)
        if live is None:
            at(job.submit_ms, _SUBMIT, self._submit, first)
        elif held := [(ask.node.name, ask.size.amounts) for ask in live.asks if ask.node]:
            goes_on = stretches and first.start_ms == job.submit_ms and held == list(placements(first.size))
            if not goes_on and not (job.end_ms == job.submit_ms and not stretches):
                at(job.submit_ms, _FREE, self._release, first)
        if not job.resumed and job.eligible_ms is not None and job.eligible_ms <= (job.end_ms or self._last_ms):
            at(job.eligible_ms, _SUBMIT, self._ask, first)
        step = _FREE if live and live.has_run else _WITHDRAW
        for stretch in stretches:
            instant = stretch.start_ms == stretch.end_ms
            at(stretch.start_ms, _INSTANT if instant else _START, self._start, stretch)
            step = _INSTANT if instant else _FREE
            if stretch is not stretches[-1] or stretch.end_ms < (job.end_ms or self._last_ms):
                at(stretch.end_ms, step, self._release, stretch)
        if job.end_ms is not None:
            at(job.end_ms, step, self._end, stretches[-1] if stretches else first)

    def _submit(self, job: SlurmJob, _: _Stretch) -> None:
        tags = app_tags(job)
        self._writer.ensure_queue(job.queue, inferred=True)
        groups, limit_s = [job.group] if job.group else None, time_limit_in(tags)
        self._writer.submit_app(job.app, job.user, job.queue, groups=groups, tags=tags, time_limit_s=limit_s)

    def _ask(self, job: SlurmJob, stretch: _Stretch) -> None:
        if not self._writer.state.apps[job.app].asks:
            self._submit_asks(job, stretch, resumed=False)

    def _submit_asks(self, job: SlurmJob, stretch: _Stretch, resumed: bool) -> None:
        writer, size = self._writer, stretch.size
        shares = placements(size)
        suffix = f"-{writer.now // 1000}" if resumed else ""
        inferred = size.nodes > 1 or (resumed and stretch.guessed) or None
        for index, (_, share) in enumerate(shares):
            tags = billing_tags(size, len(shares), index)
            if resumed:
                tags["slurm/resumed"] = "true"
            writer.submit_ask(job.app, f"{job.app}-{index + 1}{suffix}", share, tags=tags or None, inferred=inferred)

    def _start(self, job: SlurmJob, stretch: _Stretch) -> None:
        live = self._writer.state.apps[job.app]
        if live.asks and next(iter(live.asks)).node:
            return  # It ran when the log ended, and goes on.
        shares = placements(stretch.size)
        if live.asks and job.app in self._resized:
            # An ask's tags cannot change. So the logged asks end their wait, and new ones take over at once.
            for ask, (node, share) in zip(live.asks, shares, strict=False):
                if ask.size.amounts != share:
                    self._writer.resize(ask, share, inferred=True)
                self._allocate(ask, node, True)
            self._release(job, stretch._replace(guessed=True))
        if not live.asks:
            self._submit_asks(job, stretch, resumed=True)
        inferred = stretch.size.nodes > 1 or not stretch.size.node_list or stretch.guessed or None
        for ask, (node, _) in zip(live.asks, shares, strict=True):
            self._allocate(ask, node, inferred)

    def _allocate(self, ask: Ask, node: str, inferred: bool | None) -> None:
        self._capacities.make_room(ask.key, node)
        self._writer.allocate(ask.key, node, inferred=inferred)

    def _release(self, job: SlurmJob, stretch: _Stretch) -> None:
        for ask in list(self._writer.state.apps[job.app].asks):
            self._writer.end(ask.key, inferred=stretch.guessed or job.end_ms is None or None)

    def _end(self, job: SlurmJob, stretch: _Stretch) -> None:
        writer, inferred = self._writer, job.guessed_end or None
        live = writer.state.apps[job.app]
        if live.has_run and job.state == "PREEMPTED":
            for ask in list(live.asks):
                writer.end(ask.key, PREEMPTED_BY_SCHEDULER, inferred=inferred)
        if not live.has_run or job.state == "CANCELLED":
            writer.end_app(job.app, inferred=inferred)
        elif job.state in _FAILURES:
            writer.change_state(job.app, FAILING, inferred=inferred)
            writer.end_app(job.app, FAILED, inferred=inferred)
        else:
            writer.end_app(job.app, COMPLETED if job.state in ("COMPLETED", "") else None, inferred=inferred)
