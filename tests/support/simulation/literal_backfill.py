"""The backfill policy, read literally: which job starts next, which has a plan, and for when.

The policy promises times and leaves the packing free, so this tries every packing instead of predicting one. Where
the rules leave a choice, it has two answers: what must happen on the strictest reading, and what may on the widest.
"""

from contextlib import suppress
from functools import cache, cached_property
from itertools import product
from math import inf

from . import literal_preemption
from .literal import Literal, within
from .literal_timeline import Job, Run, Undecided, fit_nodes, within_quotas
from .recount import Amounts, total

HOUR_MS = 3_600_000
MOST_PLANS = 32


def gathered(app, sent_placeholders):
    """What a gang holds, with the placeholders that it has already traded for real asks."""
    held = [ask for ask in app.asks if ask.state == "allocated" and ask.placeholder == sent_placeholders]
    traded = [group.size.amounts for group in app.task_groups.values() if group.size for _ in range(group.replaced)]
    return sum(traded, total(held))


class LiteralBackfill(Literal):
    def __init__(self, state, now, gathering, is_settled):
        super().__init__(state, now)
        self._is_settled = is_settled  # Whether the cycle has ended.
        for name in ("_start", "members", "job_of", "_older", "suits"):
            setattr(self, name, cache(getattr(self, name)))
        self._gathering = gathering  # The gangs that have not been whole yet, which the referee works out.

    def next_decision(self):
        """Predicts the reserved pass and the swaps. It gives None where a plan or a gang's nodes may have a say."""
        if not self.cluster or any(ask.reservation for app in self.apps for ask in self.members(app)[0]):
            return None
        visits = (visit(app) for visit in (self._reserved, self._swap) for app in self.apps)
        decision = next(filter(None, visits), None)
        if decision and decision[-1][0] == "PreemptionLapsed" and not self.state.asks[decision[-1][1]].required_node:
            return [*decision, ("Unreserved", decision[-1][1])]
        if decision and self.state.plans and decision[-1][0] == "ReplacementStarted":
            *_, node, placeholder = decision[-1]
            return decision if self.state.asks[placeholder].node.name == node else None
        return decision

    # Jobs.

    def members(self, app):
        """Returns the asks that wait for the gang to start, and the gang if it is ready."""
        if app.name not in self._gathering:
            return [], None
        own = [ask for ask in app.asks if ask.placeholder == self._gathering[app.name]]
        waiting = [ask for ask in own if ask.state == "pending"]
        have, members = gathered(app, self._gathering[app.name]), []
        for ask in waiting:
            if ask.held is None and not (have + total(members)).covers(app.gang_total.amounts):
                members.append(ask)
        is_ready = members and (have + total(members)).covers(app.gang_total.amounts)
        return waiting, Job(app, None, tuple(members)) if is_ready else None

    def _awaits_swap(self, ask):
        return super()._awaits_swap(ask) and self._gathering.get(ask.app.name) is not False

    @cached_property
    def jobs(self):
        jobs = []
        for app in self.apps:
            waiting, gang = self.members(app)
            for ask in self._asks(app):
                if gang and ask is gang.lead:
                    jobs.append(gang)
                elif ask not in waiting and not (self._awaits_swap(ask) or ask.reservation):
                    jobs.append(Job(app, ask, (ask,)))
        return jobs

    def job_of(self, plan):
        return next((job for job in self.jobs if (job.app, job.ask) == (plan.app, plan.ask)), None)

    def _is_limited(self, job):
        size = total(job.members)
        over = any(not within(size, limit.max.amounts, used) for _, limit, used, _ in self.allowances[job.app])
        # A back-off began under the other policy, and never holds an ask that has a reservation.
        return over or self._held(job.app) or (job.app.backing_off and not job.lead.reservation)

    def has_quota(self, job):
        size = self.state.layout.vector(total(job.members))
        return not self._is_limited(job) and self._fits(job.app.queue, size, job.lead.victims is not None)

    def could_ever_run(self, job):
        caps = [cap for queue in job.app.queue.lineage if (cap := self.max_of(queue))]
        required = {ask.required_node for ask in job.members}
        nodes = [node for node in self.on_node if node.schedulable or node.name in required]

        def empty(node, time):
            return self.capacity[node]

        return all(within(total(job.members), cap, Amounts()) for cap in caps) and fit_nodes(
            self, [Run(job, self.now)], nodes, empty
        )

    # Plans.

    def _logged_start(self, plan):
        return None if plan.start is None else max(plan.start, self.now)

    def _start(self, plan):
        """A start that has come forward to now is logged only at the end of the cycle, if the job still waits."""
        job = self.job_of(plan)
        is_due = not self._is_settled and self._logged_start(plan) != self.now
        is_due = is_due and self._fit(Run(job, self.now), self._older(job), False, self._start)
        return self.now if is_due else self._logged_start(plan)

    def _fit(self, run, plans, is_strict, start_of=None):
        """Says whether the run and all the plans fit.

        Strictly read, a plan with no start closes its nodes. And only a job that starts beside a single plan is sure
        to get the best packing: otherwise each planned member counts on every node that suits it.
        """
        start_of = start_of or self._logged_start
        runs = [Run(self.job_of(plan), start_of(plan)) for plan in plans if start_of(plan) is not None]
        holds = [plan for plan in plans if start_of(plan) is None]
        closed = {name for plan in holds for name in plan.nodes if is_strict}
        nodes = [node for node in self._nodes if node.name not in closed]
        if not is_strict:
            required = {ask.required_node for each in (run, *runs) for ask in each.job.members}
            nodes += [node for node in self.on_node if node.name in required]
        try:
            has_quota = within_quotas(self, [run, *runs], [self.job_of(plan) for plan in holds if is_strict])
            if is_strict and (run.is_planned or len(plans) > 1):
                beside = [ask for other in runs if run.meets(other) for ask in other.job.members]
                return has_quota and fit_nodes(self, [run], nodes, beside=beside)
            return has_quota and fit_nodes(self, [run, *runs], list(dict.fromkeys(nodes)))
        except Undecided:
            return not is_strict

    def earliest(self, job, older, is_strict):
        ends = [ask.ends_at for ask in self.running if ask.ends_at is not None]
        ends += [max(plan.start, self.now) + self.job_of(plan).limit for plan in older if plan.start is not None]
        times = sorted({self.now, *(end for end in ends if self.now < end < inf)})
        return next((time for time in times if self._fit(Run(job, time), older, is_strict)), inf)

    def _older(self, job):
        """Returns the plans that can bind a job: all of them, or those older than its own."""
        plans = [plan for plan in self.state.plans.values() if self.job_of(plan)]
        return plans[: next((n for n, plan in enumerate(plans) if self.job_of(plan) == job), None)]

    def is_behind(self, job, plan):
        """In another leaf, only a higher priority or a guarantee can put a job ahead of a plan."""
        if plan not in self._older(job):
            return False
        planned = self.job_of(plan)
        if plan.app.queue is job.app.queue:
            return self.jobs.index(planned) < self.jobs.index(job)
        has_guarantee = any(queue.settings.guaranteed for queue in job.app.queue.lineage)
        return not (has_guarantee or literal_preemption.outranks(job.lead, planned.lead))

    def must_start(self, job):
        """A gang that has evicted waits for its own nodes."""
        if job.lead.reservation or not (all(map(self._has_room, job.members)) and self.has_quota(job)):
            return False
        plans = self._older(job)
        if len(plans) == 1 and plans[0].app.queue is job.app.queue and not self.is_behind(job, plans[0]):
            plans = []
        if job.app.state == "Accepted" and any(self._needs_slot(plan.app) for plan in plans):
            return False
        run = Run(job, self.now, is_planned=False)
        return all(self._fit(run, plans, True, start_of) for start_of in (self._logged_start, self._start))

    def _has_room(self, ask):
        return any(self.free[node].covers(ask.size.amounts) for node in self._nodes)

    def _needs_slot(self, app):
        limits = [queue.settings.max_apps for queue in app.queue.lineage]
        return app.state == "Accepted" and any(limits + [limit.max_apps for _, limit, _, _ in self.allowances[app]])

    # Checks.

    def check_start(self, job, nodes):
        """The job is the first that can start, and every plan that it is behind still holds with it on these nodes."""
        assert self.has_quota(job), job
        assert not (first := [other for other in self.jobs[: self.jobs.index(job)] if self.must_start(other)]), first
        plans = [plan for plan in self.state.plans.values() if self.is_behind(job, plan)]
        assert all(ask.required_node or node in self._nodes for ask, node in nodes.items()), nodes
        run = Run(job, self.now, nodes, is_planned=False)
        # A start that has come forward to now is not logged yet, and the engine's packing decides which ones have.
        choices = product(*(dict.fromkeys((self._logged_start(plan), self.now)) for plan in plans))
        starts = (dict(zip(plans, choice, strict=True)) for choice in choices)
        assert any(self._fit(run, plans, False, start_of.get) for start_of in starts), (job, nodes, plans)
        for plan in (plan for plan in plans if plan.ask and self._start(plan) is None):
            node, size = self.state.nodes[plan.nodes[0]], plan.size.amounts
            taken = total(ask for ask in job.members if nodes[ask] is node)
            assert all(self.free[node][name] - taken[name] >= size[name] for name in taken if name in size), plan
        if job.ask and not (self.state.plans or job.ask.required_node):
            assert nodes[job.ask] is self._first_fit(job.ask), job

    def check_eviction(self, job, nodes, victims):
        for node in nodes.values():
            freed = total(ask for ask in victims if ask.node is node)
            assert (self.free[node] + freed).covers(total(ask for ask in nodes if nodes[ask] is node)), (job, node)
        if job.ask:
            predicted = literal_preemption.for_guarantee(self, job.ask)
            assert [ask.key for ask in victims] == [step[1] for step in predicted if step[0] == "ReleaseRequested"], job

    def check_nothing_starts(self):
        assert not (missed := [job for job in self.jobs if self.must_start(job)]), missed
        for job in (job for job in self.jobs if job.ask and not self._older(job) and not self._is_limited(job)):
            assert not literal_preemption.for_guarantee(self, job.ask), job

    def check_plans(self):
        """Each leaf has a plan for the right job, at the right time."""
        for plan in self.state.plans.values():
            job = self.job_of(plan)
            assert job and plan.size.amounts == total(job.members), plan
            start, older = inf if plan.start is None else max(plan.start, self.now), self._older(job)
            soonest, latest = self.earliest(job, older, False), self.earliest(job, older, True)
            assert soonest <= start <= latest, (plan, soonest, start, latest)
            assert (plan.start is None) == bool(plan.nodes), plan
            if job.ask is None and job.lead.placeholder:
                assert ("placeholder", job.app.name) in self.state.timers, plan
        for leaf in {job.app.queue for job in self.jobs}:
            plan = self.state.plans.get(leaf)
            with suppress(Undecided):
                for job in (job for job in self.jobs if job.app.queue is leaf):
                    if plan and job == self.job_of(plan):
                        assert self.could_ever_run(job), plan
                        break
                    assert not self._deserves_plan(job), (job, plan)

    def _deserves_plan(self, job):
        lapsed_at = (job.ask or job.app).plan_lapsed_at
        is_resting = lapsed_at is not None and self.now < lapsed_at + HOUR_MS
        if len(self.state.plans) == MOST_PLANS and job.app.queue not in self.state.plans:
            return False
        if self._needs_slot(job.app) and any(self._needs_slot(plan.app) for plan in self.state.plans.values()):
            return False  # Those plans may take the last places.
        return not (is_resting or self._is_limited(job) or job.lead.reservation) and self.could_ever_run(job)
