"""Runs the backfill policy's own rules for one job, to say what it waits for and whom it would delay."""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial

from msgspec.structs import replace

from ..index.indexes import Indexes
from ..passes.backfill import MAX_REFUSALS
from ..rules import backfill as rules
from ..rules.asks import awaits_swap, has_sent_placeholders, is_gathering
from ..rules.backfill_forecast import Claim, Forecast
from ..rules.backfill_jobs import Job, gang_members, gang_of, job_of, single, swapping
from ..rules.backfill_outlook import NEVER, Outlook
from ..rules.backfill_packing import Cluster, Packing
from ..rules.nodes import check_node
from ..rules.order import ask_order
from ..rules.ports import are_free
from ..state import ALLOCATED, PENDING, App, Ask, Holder, Node, Plan, Queue
from ..vectors import Vector, only
from . import reasons


class Backfill:
    """Holds the plans of one state at one time, as the backfill pass would work them out."""

    def __init__(self, indexes: Indexes) -> None:
        self._indexes, self._state, self._now = indexes, indexes.state, indexes.now
        self._gangs: dict[App, Job | None] = {}
        self._places: dict[Queue, dict[App, int]] = {}
        self._gang_obstacles: dict[Job, reasons.GangDoesNotFit | None] = {}

    @cached_property
    def cluster(self) -> Cluster:
        return Cluster(self._state)

    @cached_property
    def _by_age(self) -> list[Forecast]:
        return rules.forecasts(Outlook(self.cluster, self._now))

    def job_for(self, ask: Ask) -> Job | None:
        """Returns the job with which a pending ask starts. A held or swapping ask has none, nor has an unready gang."""
        if ask.held is not None or not is_gathering(ask):
            return None if ask.held is not None or awaits_swap(ask) else single(ask)
        if ask.app not in self._gangs:
            self._gangs[ask.app] = gang_of(self._state, ask.app)
        return self._gangs[ask.app]

    def plan_of(self, job: Job) -> Plan | None:
        plan = self._state.plans.get(job.app.queue)
        return plan if job.has(plan) else None

    def _is_behind(self, job: Job) -> bool:
        """Says whether the job comes after the planned job of its leaf."""
        leaf = job.app.queue
        plan = self._state.plans.get(leaf)
        if plan is None or job.has(plan) or (planned := job_of(self._state, plan.app, plan.ask)) is None:
            return False
        if leaf not in self._places:
            self._places[leaf] = {app: at for at, app in enumerate(self._indexes.pending_index.apps_in_order(leaf))}
        places = self._places[leaf]
        return (places[job.app], ask_order(job.first)) > (places[planned.app], ask_order(planned.first))

    def _honoured(self, job: Job) -> Forecast:
        return rules.honoured(self._by_age, job, self._is_behind(job))

    def passed(self, job: Job) -> list[Plan]:
        """Returns the plans that the job goes past without delaying them. A planned job passes none."""
        claims = [] if self.plan_of(job) else self._honoured(job).claims
        return [self._state.plans[claim.job.app.queue] for claim in claims]

    def not_ready(self, app: App) -> reasons.GangNotReady:
        members, lacking = gang_members(self._state, app)
        held = [ask.key for ask in app.asks if ask.state == PENDING and ask.held is not None and is_gathering(ask)]
        like = members[0].size.amounts if len({member.size.packed for member in members}) == 1 else None
        short = self._state.layout.unpack(lacking)
        return reasons.GangNotReady(short, len(members), has_sent_placeholders(app), held, like)

    def does_not_fit(self, gang: Job) -> reasons.GangDoesNotFit | None:
        """Counts the members that have room, if the pass finds no nodes for all of them."""
        if gang not in self._gang_obstacles:
            self._gang_obstacles[gang] = self._count_members(gang)
        return self._gang_obstacles[gang]

    def _count_members(self, gang: Job) -> reasons.GangDoesNotFit | None:
        cluster = self.cluster
        if rules.in_node_order(cluster, gang, partial(rules.node_rank, self._state)):
            return None
        packing, left_out = Packing(cluster.free, are_free), list[Ask]()
        for kind in gang.kinds:
            left = len(kind)
            for node in cluster.fitting(kind[0], cluster.free):
                if left and (count := packing.takes(kind[0], node, left)):
                    packing.put(kind[0], node, count)
                    left -= count
            left_out += kind[len(kind) - left :]
        left_out = left_out or gang.members[-1:]  # The search for mixed members is bounded, and may miss this way.
        return reasons.GangDoesNotFit(len(gang.members), len(gang.members) - len(left_out), left_out[0].key)

    def despite_room(self, job: Job) -> Iterator[reasons.Obstacle]:
        """Says what holds back a job that has its quota, and room or a required node that it could claim."""
        forecast, ask = self._honoured(job), job.ask
        node = self._state.nodes.get(ask.required_node or "") if ask else None
        if ask and node and check_node(node, ask, ("cordoned",)):
            found = rules.delayed_by_reserving(forecast, job, [node])
        else:
            found = rules.where_to_start(forecast, job)
        if isinstance(found, Claim):
            yield self._would_delay(forecast, job, found)
        elif found and len(self._state.asks) > MAX_REFUSALS and self._state.at_rest and self._is_behind(job):
            yield reasons.Unreached(MAX_REFUSALS)

    def delays_by_swapping(self, real: Ask) -> Iterator[reasons.WouldDelay]:
        """Yields the plan that keeps a real ask from swapping to another node, if one does."""
        job, forecast = swapping(real), self._by_age[-1].without_holds()
        if isinstance(found := rules.where_to_start(forecast, job), Claim):
            yield replace(self._would_delay(forecast, job, found), starts_with_ms=None)

    def delays_by_reserving(self, job: Job, nodes: Iterable[Node]) -> bool:
        return rules.delayed_by_reserving(self._honoured(job), job, nodes) is not None

    def _would_delay(self, forecast: Forecast, job: Job, claim: Claim) -> reasons.WouldDelay:
        """Whether a job may start changes only where its end passes a planned start, so those limits are tried."""
        limits = sorted({each.start - self._now for each in forecast.claims if each.start > self._now}, reverse=True)
        enough = (
            limit for limit in limits if type(rules.where_to_start(forecast, replace(job, limit_ms=limit))) is Packing
        )
        planned, start = claim.job, None if claim.is_hold else claim.start
        who = planned.app.name, planned.ask and planned.ask.key, planned.app.queue.path
        return reasons.WouldDelay(*who, start, job.limit_ms, next(enough, None), self._kept_quota(forecast, job))

    def _kept_quota(self, forecast: Forecast, job: Job) -> reasons.OverQuota | reasons.TooManyApps | None:
        """Returns the quota that the plans keep from the job, as if they had taken it already."""
        if not (claim := rules.delayed_by_quota(forecast, job)):
            return None
        unpack = self._state.layout.unpack
        over = [holder for holder, _, _ in forecast.over_quota(job, self._now)]
        for holder in over:
            if cap := _cap_of(holder):
                kept = unpack(only(sum(each.job.size.packed for each in forecast.claims_on(holder)), cap.mask))
                short, used = unpack(only(job.size.packed, cap.mask)), unpack(only(holder.allocated, cap.mask))
                return reasons.OverQuota(*_named(holder), cap.amounts, used, kept, short, job.size.amounts)
        theirs = (*claim.job.app.queue.app_limited, *claim.job.app.trackers)
        slots = [
            (holder.settings.max_apps, holder.slots_taken, holder)
            if isinstance(holder, Queue)
            else (holder.limit.max_apps, holder.running_apps, holder)
            for holder in (*job.app.queue.app_limited, *job.app.trackers)
            if holder in theirs and not over
        ]
        fullest = min((each for each in slots if each[0]), key=lambda each: each[0] - each[1], default=None)
        return fullest and reasons.TooManyApps(*_named(fullest[2]), fullest[0], fullest[0])

    def outlook(self, job: Job) -> reasons.Planned | reasons.NoPlan | None:
        """Returns the job's plan, or why it has none. None means that its obstacles say it all."""
        state, context = self._state, rules.context_for(job)
        if plan := self.plan_of(job):
            return self._planned(job, plan)
        if context.halted or context.backing_off:
            return None
        if job.first.reservation is not None:
            return reasons.NoPlan("reserved")
        if not rules.could_ever_run(self.cluster, job):
            return reasons.NoPlan("cannot-run")
        if rules.is_held(job) or rules.lacks_slot(self._by_age[-1], job):
            return reasons.NoPlan("own-limit")
        if (until := rules.rests_until(job)) > self._now:
            return reasons.NoPlan("no-progress", until=until)
        if other := state.plans.get(job.app.queue):
            return reasons.NoPlan("not-first", other.app.name if other.ask is None else other.ask.key)
        return reasons.NoPlan("too-many-plans" if len(state.plans) >= rules.MAX_PLANS else "not-yet")

    def _planned(self, job: Job, plan: Plan) -> reasons.Planned:
        forecast, layout = self._by_age[-1], self._state.layout
        claim = next((claim for claim in forecast.claims if claim.job.has(plan)), None)
        if claim is None:  # In the middle of a cycle, a plan may be about to be dropped.
            return reasons.Planned(plan.start, list(plan.nodes), [], [], [])
        older = forecast.claims[: forecast.claims.index(claim)]
        # The room that an older plan will have at the start is not this job's to wait for.
        before = [each for each in older if each.start <= claim.start < each.end]
        in_the_way: dict[str, reasons.InTheWay] = {}
        for node, taken in claim.taken.items():
            short = layout.shortfall(layout.of_packed(taken), node.free - sum(e.taken.get(node, 0) for e in before))
            in_the_way |= self._must_end(claim, short, node.asks)
            if claim.is_hold and layout.positive(short - node.allocated):
                in_the_way |= {key: reasons.InTheWay(key, node.name, None) for key in node.foreign}
        quotas: list[Holder] = []
        for holder, room, mask in forecast.outlook.quotas(job):
            kept = sum(each.job.size.packed for each in forecast.claims_on(holder) if each in before)
            if _cap_of(holder) and (short := only(layout.shortfall(job.size, room - kept), mask)):
                quotas.append(holder)
                under = (
                    ask for ask in self._state.asks.values() if holder in (*ask.app.queue.capped, *ask.app.trackers)
                )
                in_the_way |= self._must_end(claim, short, under)
        rivals = [
            each.job.app.name if each.job.ask is None else each.job.ask.key
            for each in older
            if each.taken.keys() & claim.taken.keys() or any(each in forecast.claims_on(holder) for holder in quotas)
        ]
        latest_first = sorted(in_the_way.values(), key=lambda each: -(each.ends_at or NEVER))
        names = [each.path if isinstance(each, Queue) else f"{each.kind} {each.name}" for each in quotas]
        return reasons.Planned(plan.start, list(plan.nodes), latest_first, names, rivals)

    def _must_end(self, claim: Claim, short: int, asks: Iterable[Ask]) -> dict[str, reasons.InTheWay]:
        """Takes the allocations in the order of their ends until they make up what is short.

        Nothing says which of those without a limit will end first, so if one is needed, all are named.
        """
        layout, found = self._state.layout, dict[str, reasons.InTheWay]()
        for ask in sorted((ask for ask in asks if ask.state == ALLOCATED), key=lambda ask: ask.ends_at or NEVER):
            if not claim.is_hold and (ask.ends_at or NEVER) > claim.start:
                break
            if ask.node is not None and ask.size.mask & layout.positive(short):
                found[ask.key] = reasons.InTheWay(ask.key, ask.node.name, ask.ends_at)
                short -= 0 if ask.ends_at is None else ask.size.packed
        return found


def _cap_of(holder: Holder) -> Vector | None:
    return holder.max if isinstance(holder, Queue) else holder.limit.max


def _named(holder: Holder) -> tuple[str, str, str]:
    """Returns the queue, the kind and the name of a quota's holder."""
    if isinstance(holder, Queue):
        return holder.path, "queue", holder.path
    return holder.queue.path, holder.kind, holder.name
