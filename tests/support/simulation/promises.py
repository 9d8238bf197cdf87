"""Follows a log under the backfill policy, and checks its steps and what it promises."""

from contextlib import suppress
from math import inf

from .literal import summary
from .literal_backfill import HOUR_MS, LiteralBackfill, gathered
from .literal_timeline import Job, Run, Undecided, fit_nodes

# What must have happened in a cycle for a start to move later with that reason.
_EXCUSES = {
    "node-lost": ("Node", "ForeignAllocationReported"),
    "quota-lowered": ("QueueConfigured", "PartitionConfigured"),
    "job-ahead": ("Ahead", "Resized", "Reserved", "PreemptionStarted", "ForeignAllocationReported", "Replacement"),
}
_MOVES_OLDER_PLANS = {"Released", "PlanDropped", "StartPlanned", "Unreserved", "NodeAdded", "NodeUncordoned"}
_STARTS = ("placed", "started")


def _begins_eviction(events):
    """The holders of the node make way first."""
    steps = (event for event in events if getattr(event, "reason", None) not in ("displaced", "moved", "reserved"))
    return getattr(next(steps), "reason", None) == "preemption"


class Promises:
    def __init__(self, state):
        self.state = state
        self.gathering = {}  # For each gang that has not been whole yet, whether it has sent placeholders.
        self._app_limits, self._limits = {}, {}
        self._checked = 0  # The seq of the last member of the last job that started.
        self._demand = []  # The reports that are still to come.
        self._happened = set()  # In this cycle.
        self._has_displaced = False  # Whether the last event took a reservation away.
        self._is_overdue = False  # Whether a planned start had passed when the cycle began.

    def literal(self, now, is_settled=False):
        return LiteralBackfill(self.state, now, self.gathering, is_settled)

    def is_checked(self, event):
        return event.seq <= self._checked

    def check_decision(self, events):
        """`events` are the rest of the cycle, and the first of them has not been applied yet."""
        event = events[0]
        if self.is_checked(event):
            return
        if event.type == "Allocated" or (event.type in ("Unreserved", "PlanDropped") and event.reason in _STARTS):
            self._check_start(events)
        elif _begins_eviction(events):
            self._check_eviction(events)
        elif event.type == "DemandReported" and not self._demand:
            self._demand = self.literal(event.time, is_settled=True).demand()
        if event.type == "DemandReported":
            assert summary(event) == self._demand.pop(0), event

    def _check_start(self, events):
        state, literal = self.state, self.literal(events[0].time)
        placements = [event for event in events if event.type == "Allocated"]
        ask = state.asks[placements[0].key]
        waiting, job = literal.members(ask.app)
        assert ask not in waiting or (job and ask in job.members), f"{ask} starts, but not with its gang"
        job = job if ask in waiting else Job(ask.app, ask, (ask,))
        placements = placements[: len(job.members)]
        nodes = {state.asks[event.key]: state.nodes[event.node] for event in placements}
        assert nodes.keys() == set(job.members), f"{job} starts in part"
        self._checked = placements[-1].seq
        # An ask that takes its required node from another's reservation could as well have reserved it first.
        if any(ask.reservation for ask in job.members) or (ask.required_node and self._has_displaced):
            assert literal.has_quota(job) and fit_nodes(literal, [Run(job, literal.now, nodes, False)], nodes.values())
            self._happened.add("Ahead")
        else:
            literal.check_start(job, nodes)
            if all(literal.is_behind(job, plan) for plan in state.plans.values()):
                self._happened = {"Behind"}  # Plans are revised after each decision, so nothing excuses a move now.
            else:
                self._happened.add("Ahead")

    def _check_eviction(self, events):
        """An ask evicts whom the rules choose, and a gang only if all of it fits once the victims have gone."""
        state, literal = self.state, self.literal(events[0].time)
        ask = state.asks[next(event.key for event in events if event.type == "PreemptionStarted")]
        waiting, gang = literal.members(ask.app)
        job = gang if ask in waiting else Job(ask.app, ask, (ask,))
        keys, nodes, victims = {member.key for member in job.members}, {}, []
        for event in events:
            if event.type == "PreemptionStarted" and event.key in keys:
                nodes[state.asks[event.key]] = state.nodes[event.node]
            elif event.type == "ReleaseRequested" and event.partner_key in keys:
                victims.append(state.asks[event.key])
            elif len(nodes) == len(keys):
                break
            self._checked = event.seq
        assert nodes.keys() == set(job.members), f"only a part of {job} evicts"
        literal.check_eviction(job, nodes, victims)

    def before(self, event):
        if not self._happened:
            self._is_overdue = any((plan.start or inf) < event.time for plan in self.state.plans.values())
        ask = self.state.asks[event.key] if event.type == "Allocated" else None
        if ask and ask.app.gang_barrier and ask.task_group and not ask.placeholder:
            self.gathering.pop(event.app, None)  # A member that already runs shows that the gang has started.
        if event.type == "PlanDropped" and event.reason == "no-progress":
            plan = self.state.plans[self.state.queues[event.queue]]
            assert plan.start is None and event.time >= plan.nearer_at + HOUR_MS, event
        if event.type == "StartPlanned" and (plan := self.state.plans.get(self.state.queues[event.queue])):
            old, new = (inf if start is None else start for start in (plan.start, event.start))
            assert event.reason != "earlier" or new < old, event
            if new > old:
                self._check_excuse(event)
                self._happened.add("Ahead")  # The younger plans honour it.

    def _check_excuse(self, event):
        is_overrun = any((ask.ends_at or inf) <= event.time for ask in self.state.asks.values())
        excuses = {why for why, kinds in _EXCUSES.items() if any(kind.startswith(kinds) for kind in self._happened)}
        is_overrun |= self._is_overdue
        excuses |= {"overrun"} if is_overrun else set()
        # An older plan may come forward into this one's time, when room is freed or a plan goes.
        if next(iter(self.state.plans)).path != event.queue and self._happened & _MOVES_OLDER_PLANS:
            excuses.add("job-ahead")
        assert event.reason in excuses, (event, excuses)

    def after(self, event):
        self._happened.add(event.type)
        self._has_displaced = event.type == "Unreserved" and event.reason == "displaced"
        if event.type == "Allocated" and event.reason != "scheduled":
            self._happened.add("Ahead")
        if event.type == "CycleCommitted":
            self._happened, self._demand = set(), []
        self._follow_limit(event)
        self._follow_gang(event)

    def _follow_limit(self, event):
        if event.type == "AppSubmitted":
            self._app_limits[event.app] = event.time_limit_s
        elif event.type == "AskSubmitted" and event.ask_seq == event.seq:
            inherited = None if event.placeholder else self._app_limits.get(event.app)
            self._limits[event.key] = event.time_limit_s or inherited
        elif event.type == "Allocated":
            limit_s = self._limits.get(event.key)
            assert self.state.asks[event.key].ends_at == (limit_s and event.time + round(1000 * limit_s)), event
        elif event.type == "ReleaseRequested" and event.reason == "TIME_LIMIT":
            assert self.state.asks[event.key].ends_at <= event.time, event

    def _follow_gang(self, event):
        if event.type == "AppAccepted":
            self.gathering.pop(event.app, None)
            self.gathering |= {event.app: False} if event.gang_total else {}
        if (app := self.state.apps.get(getattr(event, "app", None))) and app.name in self.gathering:
            self.gathering[app.name] |= any(ask.placeholder for ask in app.asks)
            gave_up = event.type == "TimerFired" and event.reason == "placeholder" and app.gang_style == "Soft"
            is_whole = gathered(app, self.gathering[app.name]).covers(app.gang_total.amounts)
            if gave_up or (is_whole and event.type in ("Allocated", "Resized")):
                del self.gathering[app.name]

    def check_rest(self, literal):
        now = literal.now
        late = [ask for ask in self.state.asks.values() if (ask.ends_at or inf) <= now and not ask.release_requested]
        assert not late, late
        if self.state.policy == "backfill":
            literal.check_nothing_starts()
            assert all(plan.start is not None or now < plan.nearer_at + HOUR_MS for plan in self.state.plans.values())
            if now == self.state.time:  # In between, an overrun moves starts without an event.
                literal.check_plans()
        else:
            assert not self.state.plans


def left_waiting(referee):
    """Returns the jobs that could run but do not, once a history has ended all its work."""
    literal = referee.promises.literal(referee.state.time)
    assert not literal.running, literal.running
    with suppress(Undecided):
        return [job for job in literal.jobs if literal.has_quota(job) and literal.could_ever_run(job)]
    return []
