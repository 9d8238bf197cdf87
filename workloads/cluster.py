"""The simulated cluster: it submits jobs, confirms releases, and ends each ask when it has run for its time.

It knows the scheduler only by its events, as a real cluster would, and has no clock or I/O of its own.
"""

import heapq
from collections.abc import Callable, Iterable
from typing import Any, Final, TypeAlias

from ..schemas.events import (
    PLACEHOLDER_REPLACED,
    PREEMPTED_BY_SCHEDULER,
    STOPPED_BY_RM,
    TIMEOUT,
    Allocated,
    AppAccepted,
    AppLeft,
    AppRemoved,
    AppStateChanged,
    AppSubmitted,
    AskSubmitted,
    Event,
    Input,
    Rejected,
    Released,
    ReleaseReported,
    ReleaseRequested,
)
from ..schemas.quantities import VCORE
from .model import Job
from .outcomes import Outcomes

GANG_TIMEOUT_S: Final = 100 * 365.25 * 86_400
_TASK_GROUP: Final = "members"


class _Run:
    """A job between its submission and the end of its application."""

    __slots__ = ("asked", "gathered", "held", "job", "setback", "started", "vcore")

    def __init__(self, job: Job) -> None:
        self.job = job
        self.vcore = job.member.get(VCORE, 0)
        self.asked = 0  # Placeholders, with those that make up for lost ones.
        self.gathered: set[str] | None = set()  # Usable placeholders; None once the real asks are out.
        self.held: set[str] = set()  # Allocations whose end is not reported yet.
        self.started = 0
        self.setback: str | None = None


# The keys to release at one time, by job and reason. No reason means that they ran to their end.
_Releases: TypeAlias = dict[tuple[_Run, str | None], list[str]]


class SimulatedCluster:
    def __init__(self, confirm_delay_ms: int = 0) -> None:
        self.outcomes = Outcomes()
        self.jobs_over = 0
        self._confirm_delay_ms = confirm_delay_ms
        self._runs: dict[str, _Run] = {}
        self._replies: list[Input] = []
        self._releases: dict[int, _Releases] = {}
        self._release_times: list[int] = []
        self._handlers: dict[type[Event], Callable[[Any], None]] = {
            AppAccepted: self._on_accepted,
            Allocated: self._on_allocated,
            ReleaseRequested: self._on_release_requested,
            Released: self._on_released,
            AppStateChanged: self._on_state_changed,
            AppLeft: self._on_left,
            Rejected: self._on_rejected,
        }

    def submit(self, job: Job) -> Input:
        """Its asks follow once it is accepted, so a rejected job costs the log one event."""
        self._runs[job.app] = _Run(job)
        return AppSubmitted(
            job.app, job.user, job.queue, job.groups, gang_total=job.total, placeholder_timeout_s=GANG_TIMEOUT_S
        )

    def observe(self, events: Iterable[Event]) -> None:
        handler_of = self._handlers.get
        for event in events:
            if handler := handler_of(type(event)):
                handler(event)

    def next_due(self, now_ms: int) -> int | None:
        """When the cluster has something to say next."""
        if self._replies:
            return now_ms
        return self._release_times[0] if self._release_times else None

    def take_due(self, time_ms: int) -> list[Input]:
        inputs, self._replies = self._replies, []
        while self._release_times and self._release_times[0] <= time_ms:
            for (run, reason), keys in self._releases.pop(heapq.heappop(self._release_times)).items():
                app, held = run.job.app, run.held
                # An ask may have been evicted before its end, or have ended before its eviction was confirmed.
                keys = [key for key in keys if key in held]
                held.difference_update(keys)
                if reason is None and len(keys) == run.job.size:
                    inputs.append(ReleaseReported(app))
                else:
                    inputs += [ReleaseReported(app, key, reason) for key in keys]
        return inputs

    def finish(self) -> Outcomes:
        """Accounts for the jobs that still wait, once nothing more can happen."""
        for run in list(self._runs.values()):
            if run.gathered:
                self.outcomes.vcore_stuck += len(run.gathered) * run.vcore
            self._close(run)
        return self.outcomes

    def _on_accepted(self, event: AppAccepted) -> None:
        run = self._runs[event.app]
        self._ask_placeholders(run, run.job.size)

    def _ask_placeholders(self, run: _Run, count: int) -> None:
        app, member = run.job.app, run.job.member
        numbers = range(run.asked + 1, run.asked + count + 1)
        self._replies += [AskSubmitted(app, f"{app}-p{number}", member, _TASK_GROUP, True) for number in numbers]
        run.asked += count

    def _on_allocated(self, event: Allocated) -> None:
        run = self._runs[event.app]
        job = run.job
        run.held.add(event.key)
        if not event.placeholder:
            self.outcomes.vcore_ms -= event.time * run.vcore  # Its release adds the later time.
            self._release_at(event.time + job.run_ms, run, None, event.key)
            run.started += 1
            if run.started == job.size:
                self.outcomes.add_start(job, event.time)
        elif run.gathered is not None:
            run.gathered.add(event.key)
            if len(run.gathered) == job.size:
                run.gathered = None
                app, member, numbers = job.app, job.member, range(1, job.size + 1)
                self._replies += [AskSubmitted(app, f"{app}-r{number}", member, _TASK_GROUP) for number in numbers]

    def _release_at(self, time_ms: int, run: _Run, reason: str | None, key: str) -> None:
        releases = self._releases.get(time_ms)
        if releases is None:
            releases = self._releases[time_ms] = {}
            heapq.heappush(self._release_times, time_ms)
        releases.setdefault((run, reason), []).append(key)

    def _on_release_requested(self, event: ReleaseRequested) -> None:
        run = self._runs[event.app]
        self._release_at(event.time + self._confirm_delay_ms, run, event.reason, event.key)
        if event.reason != PLACEHOLDER_REPLACED:
            self._lose_placeholder(run, event)

    def _on_released(self, event: Released) -> None:
        run = self._runs[event.app]
        run.held.discard(event.key)
        if not event.placeholder:
            self.outcomes.vcore_ms += event.time * run.vcore
            if event.reason != STOPPED_BY_RM or event.detail != "reported":
                run.setback = run.setback or ("preempted" if event.reason == PREEMPTED_BY_SCHEDULER else event.detail)
        elif run.gathered:
            self._lose_placeholder(run, event)

    def _lose_placeholder(self, run: _Run, event: Released | ReleaseRequested) -> None:
        """The scheduler never makes up for a lost placeholder, so a gang that is still gathering asks again."""
        if run.gathered is None or event.key not in run.gathered:
            return
        if event.reason == TIMEOUT:
            self._give_up(run, "its placeholders timed out")
        else:
            run.gathered.remove(event.key)
            self._ask_placeholders(run, 1)

    def _give_up(self, run: _Run, why: str) -> None:
        if run.setback is None:
            run.setback, run.gathered = why, None
            run.held.clear()
            self._replies.append(AppRemoved(run.job.app))

    def _on_rejected(self, event: Rejected) -> None:
        if run := self._runs.get(event.app or ""):
            if event.request_type == AppSubmitted.__name__:
                self.outcomes.rejected.add(event.reason, f"{event.app}: {event.text}")
                self._forget(run)
            else:
                self._give_up(run, f"an ask was rejected ({event.reason})")

    def _on_state_changed(self, event: AppStateChanged) -> None:
        if event.state in ("Completed", "Failed"):
            self._close(self._runs[event.app])

    def _on_left(self, event: AppLeft) -> None:
        self._close(self._runs[event.app])

    def _close(self, run: _Run) -> None:
        job = run.job
        if run.started < job.size:
            cause, detail = _why_not_started(run)
            self.outcomes.never_started.add(cause, f"{job.app} ({detail} of {job.size:,})")
        elif run.setback:
            self.outcomes.cut_short.add(run.setback, job.app)
        self._forget(run)

    def _forget(self, run: _Run) -> None:
        del self._runs[run.job.app]
        self.jobs_over += 1


def _why_not_started(run: _Run) -> tuple[str, str]:
    if run.gathered is None:
        return run.setback or "some members found no room", f"started {run.started:,}"
    cause = "holds part of its gang and cannot get the rest" if run.gathered else "got no room at all"
    return cause, f"holds {len(run.gathered):,}"
