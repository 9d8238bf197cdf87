"""Keeps the logged plans true: works each start out again, and logs why it has moved or why its plan ends."""

from collections.abc import Callable
from typing import Any, Final

from ....schemas import events as ev
from .. import lifecycle
from ..recorder import Recorder
from ..rules.backfill import PATIENCE_MS, context_for, with_plan
from ..rules.backfill_forecast import Claim, Forecast
from ..rules.backfill_jobs import Job
from ..rules.backfill_outlook import Outlook
from ..rules.quotas import full_of_apps
from ..state import Plan

_NODE_LOSSES: Final = frozenset(
    {
        ev.NodeLeft,
        ev.NodeCordoned,
        ev.NodeUpdated,
        ev.NodeDecommissionRequested,
        ev.ForeignAllocationReported,
    }
)
_QUOTA_CHANGES: Final = frozenset({ev.PartitionConfigured, ev.QueueConfigured})
_JOB_CHANGES: Final = frozenset({ev.AskSubmitted, ev.AskUpdated, ev.AskWithdrawn, ev.Resized, ev.Released})


class Planner:
    """Revises the plans after a cycle's inputs and after each move. That takes nothing from the cycle's budget."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._state = recorder, recorder.state
        self._seen = 0  # How many of the cycle's events the last revision knew of.
        self._unlogged: dict[Plan, tuple[Forecast, str]] = {}  # Moves that are logged only if they outlast the cycle.

    def begin_cycle(self) -> None:
        self._seen = 0

    def revise(self, outlook: Outlook, job_of: Callable[[Plan], Job | None]) -> list[Forecast]:
        """Returns the forecast with no plan, with the oldest, with the two oldest, and so on."""
        recorder, state = self._recorder, self._state
        by_age, overran = [Forecast(outlook)], False
        self._unlogged.clear()
        for plan in list(state.plans.values()):
            job = job_of(plan)
            if job is None or job.size.packed != plan.size.packed:
                recorder.drop_plan(plan, "withdrawn")
            elif _is_stopped(job) or (forecast := with_plan(by_age[-1], job)) is None:
                recorder.drop_plan(plan, "cannot-run")
            else:
                overran |= plan.start is not None and plan.start < outlook.now
                if self._follow(plan, by_age[-1], forecast, overran):
                    by_age.append(forecast)
        self._seen = len(recorder.events)
        return by_age

    def _follow(self, plan: Plan, older: Forecast, forecast: Forecast, overran: bool) -> bool:
        """Logs what has changed in a plan, and says whether it still stands."""
        recorder, claim = self._recorder, forecast.claims[-1]
        if claim.is_hold and plan.start is None:
            return self._follow_hold(plan, forecast)
        if claim.is_hold or claim.start != plan.start:
            is_later = plan.start is not None and (claim.is_hold or claim.start > plan.start)
            if is_later and self._has_changed(plan):
                recorder.drop_plan(plan, "withdrawn")
                return False
            reason = self._cause(plan, older, claim, overran) if is_later else "earlier"
            is_due = claim.start == recorder.now and not claim.is_hold
            if is_due or (overran and not recorder.events):
                self._unlogged[plan] = forecast, "overrun" if is_due and is_later else reason
            else:
                self.log(forecast, reason)
        return True

    def _follow_hold(self, plan: Plan, forecast: Forecast) -> bool:
        """A job is nearer if it lacks less than ever before of some type, and no more of any."""
        layout, hold = self._state.layout, forecast.claims[-1]
        lacking = forecast.lacking(hold)
        if lacking != plan.lacking and not layout.positive(lacking - plan.lacking):
            self.log(forecast, "no-known-end")
        elif self._recorder.now >= plan.nearer_at + PATIENCE_MS:
            self._recorder.drop_plan(plan, "no-progress")
            return False
        elif _names(hold) != list(plan.nodes):
            self._decide(hold, "no-known-end", plan.lacking)
        return True

    def end_cycle(self) -> None:
        """Logs the start of each job that was due and has not started, as when work outlasts its limit.

        During an overrun every instant moves the starts. So that wakes nobody, and is logged only beside other events.
        """
        for plan, (forecast, reason) in self._unlogged.items():
            if self._recorder.events and self._state.plans.get(plan.app.queue) is plan:
                self.log(forecast, reason)
        self._unlogged.clear()

    def _has_changed(self, plan: Plan) -> bool:
        """Says whether the job is no longer the one that was promised a start."""
        events: list[Any] = self._recorder.events[self._seen :]
        for event in events:
            if type(event) in _JOB_CHANGES and event.app == plan.app.name:
                if type(event) is ev.AskSubmitted:
                    if plan.ask is None and event.placeholder:
                        return True
                elif plan.ask is None or event.key == plan.ask.key:
                    return True
        return False

    def _cause(self, plan: Plan, older: Forecast, claim: Claim, overran: bool) -> str:
        """Says what has made a start later. An older plan, and work reported as running, count as jobs ahead."""
        assert plan.start is not None
        outlook, kinds = older.outlook, {type(event) for event in self._recorder.events[self._seen :]}
        if not kinds.isdisjoint(_QUOTA_CHANGES):
            over = older.over_quota(claim.job, max(plan.start, outlook.now))
            if any(holder is not outlook.root for holder, _, _ in over):
                return "quota-lowered"
        if not kinds.isdisjoint(_NODE_LOSSES):
            return "node-lost"
        is_taken = not kinds.isdisjoint((ev.Allocated, ev.Reserved, ev.Resized, ev.ReplacementStarted))
        return "overrun" if overran and not is_taken else "job-ahead"

    def log(self, forecast: Forecast, reason: str) -> None:
        """Logs the youngest plan of a forecast."""
        claim = forecast.claims[-1]
        self._decide(claim, reason, forecast.lacking(claim) if claim.is_hold else 0)
        if claim.job.ask is None and claim.job.first.placeholder:
            lifecycle.start_placeholder_timeout(self._recorder, claim.job.app)

    def _decide(self, claim: Claim, reason: str, lacking: int = 0) -> None:
        app, ask = claim.job.app, claim.job.ask
        key, ask_seq = (None, None) if ask is None else (ask.key, ask.seq)
        event = ev.StartPlanned(
            app.name, key, ask_seq, app.queue.path, claim.job.size.amounts, claim.start, None, reason
        )
        if claim.is_hold:
            event.start, event.nodes, event.lacking = None, _names(claim), self._state.layout.unpack(lacking)
        self._recorder.decide(event)


def _is_stopped(job: Job) -> bool:
    """Says whether the job waits for something that no forecast foresees."""
    context = context_for(job)
    return context.halted or context.backing_off or bool(full_of_apps(context))


def _names(hold: Claim) -> list[str]:
    return sorted({node.name for _, node, _ in hold.placement})
