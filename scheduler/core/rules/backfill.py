"""Says which job gets a plan, which plans a job must honour, and where it can start without delaying them.

`why` can run these on a bare state: `forecasts(Outlook(Cluster(state), now))` gives the plans as claims, `honoured`
picks the forecast that binds a job, and `where_to_start` gives its nodes or the claim that it would delay.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Final

from ..host_ports import Port, first_clash
from ..state import Ask, Node, Queue, State
from .backfill_forecast import Claim, Forecast, Window
from .backfill_jobs import Job, job_of, may_preempt
from .backfill_outlook import NEVER, Outlook, end_of
from .backfill_packing import Cluster, Packing, Rooms, one_by_one, pack, times_in, when_empty
from .nodes import NodeOrder
from .order import shown_priority
from .ports import are_free
from .preemption import context_of, gives_way, scope_of
from .quotas import QuotaContext, limiter, over_max, quota_context

MAX_PLANS: Final = 32
PATIENCE_MS: Final = 3_600_000  # A plan with no start is dropped after so long without progress, and for so long.

NodeRank = Callable[[Ask, Node, int], float]


def context_for(job: Job) -> QuotaContext:
    return quota_context(job.app, job.app.queue)


def is_held(job: Job) -> bool:
    """Says whether the job waits for its own application, its user's or group's limit, or a count of applications."""
    context = context_for(job)
    return context.halted or context.backing_off or limiter(context, job.size) is not None


def is_within_quotas(state: State, job: Job) -> bool:
    return not over_max(state, job.app.queue, job.size, False) and not is_held(job)


def is_under_every_max(job: Job) -> bool:
    return all(queue.max is None or job.size.fits_under(queue.max, 0) for queue in job.app.queue.capped)


def could_ever_run(cluster: Cluster, job: Job) -> bool:
    """Says whether the job would fit the nodes and every max on its path if nothing else ran."""
    return is_under_every_max(job) and when_empty(cluster, job) is not None


def rests_until(job: Job) -> int:
    """Returns the time before which a job that made no progress gets no new plan."""
    lapsed_at = (job.ask or job.app).plan_lapsed_at
    return 0 if lapsed_at is None else lapsed_at + PATIENCE_MS


def with_plan(forecast: Forecast, job: Job) -> Forecast | None:
    """Adds the job's claim after those of the older plans. Returns None if it can have no plan.

    A job that already has a start keeps it while work of its own user or group that ends in time fills their limit.
    """
    plan = forecast.outlook.state.plans.get(job.app.queue)
    promised, held = (plan.start, plan.nodes) if plan is not None and job.has(plan) else (None, ())
    if not is_under_every_max(job) or lacks_slot(forecast, job):
        return None
    if timed := forecast.plus_earliest(job, promised):
        return timed
    return None if is_held(job) else forecast.plus_hold(job, held)


def forecasts(outlook: Outlook) -> list[Forecast]:
    """Returns the forecast with no plan, then with the oldest, with the two oldest, and so on."""
    result = [Forecast(outlook)]
    for plan in outlook.state.plans.values():
        job = job_of(outlook.state, plan.app, plan.ask)
        if job is not None and (forecast := with_plan(result[-1], job)):
            result.append(forecast)
    return result


def goes_before(state: State, job: Job, planned: Job, now: int) -> bool:
    """Says whether a job may pass the plan of another leaf: by priority, or by a guarantee that lets it preempt.

    A smaller share is not enough. A plan empties the other queues, so they would take turns to pass it for ever.
    """
    leaf, other = job.app.queue, planned.app.queue
    shared = next(queue for queue in leaf.lineage if queue in other.lineage)
    if shared.settings.sort_by_priority and _priority_under(shared, job) > _priority_under(shared, planned):
        return True
    if not may_preempt(state, job, now) or (scope := scope_of(leaf, job.size)) is None:
        return False
    is_in_scope = scope.top in other.lineage and scope.own not in other.lineage
    return is_in_scope and gives_way(planned.first, leaf, context_of(leaf), job.first.priority)


def _priority_under(ancestor: Queue, job: Job) -> int:
    priority = job.first.priority
    for queue in job.app.queue.lineage:
        if queue is ancestor:
            break
        priority = shown_priority(queue, priority)
    return priority


def honoured(by_age: list[Forecast], job: Job, is_behind: bool) -> Forecast:
    """Returns the forecast of the plans that the job may not delay, out of those that `forecasts` gives.

    These are the youngest plan that it may not pass and all older ones, on which that plan depends. `is_behind` says
    whether the job comes after the planned job of its own leaf. A planned job is ahead of all younger plans.
    """
    outlook, claims = by_age[0].outlook, by_age[-1].claims
    count = len(claims)
    if job.has(outlook.state.plans.get(job.app.queue)):
        count = next((at for at, claim in enumerate(claims) if claim.job.app is job.app), count)
    while count:
        planned = claims[count - 1].job
        if planned.app.queue is job.app.queue:
            if is_behind:
                break
        elif not goes_before(outlook.state, job, planned, outlook.now):
            break
        count -= 1
    return by_age[count]


def delayed_by_quota(forecast: Forecast, job: Job) -> Claim | None:
    """Returns a plan whose quota, or whose place among the running applications, the job would take by starting now."""
    outlook = forecast.outlook
    for holder, time, _ in forecast.over_quota(job, outlook.now):
        return next((claim for claim in forecast.claims_on(holder) if claim.start <= time < claim.end), None)
    if job.app.queue.app_limited or job.app.trackers:
        return _left_without_slot(forecast.claims, job)
    return None


def lacks_slot(forecast: Forecast, job: Job) -> bool:
    """Says whether the plans of other leaves take the last places among the running applications."""
    if not (job.app.queue.app_limited or job.app.trackers):
        return False
    others = [claim for claim in forecast.claims if claim.job.app.queue is not job.app.queue]
    return _left_without_slot(others, job) is not None


def _left_without_slot(claims: list[Claim], job: Job) -> Claim | None:
    """Nothing says when an application ends, so a slot is kept for a planned job from now on."""
    context = context_for(job)
    others = [(claim, context_for(claim.job)) for claim in claims if claim.job.app is not job.app]
    for queue in job.app.queue.app_limited if context.needs_slot else ():
        rivals = [claim for claim, its in others if its.needs_slot and queue in its.queue.app_limited]
        if rivals and queue.slots_taken + len(rivals) >= queue.settings.max_apps:
            return rivals[0]
    for tracker in job.app.trackers if context.needs_user_slot else ():
        rivals = [claim for claim, its in others if its.needs_user_slot and tracker in its.trackers]
        if rivals and 0 < tracker.limit.max_apps <= tracker.running_apps + len(rivals):
            return rivals[0]
    return None


def delayed_on_nodes(forecast: Forecast, taker: Claim) -> Claim | None:
    """Returns the first plan that would no longer fit at its start beside a claim that begins now."""
    if all(claim.start >= taker.end for claim in forecast.claims):
        return None
    # A hold may overlap the room of an older plan, so holds count only in the second test, in order of age.
    if isinstance(displaced := forecast.without_holds().making_way(taker, taker.start), Claim):
        return displaced
    # The plans are worked out anew once it has started, so they must also fit when placed in that order.
    trial: Forecast | None = Forecast(forecast.outlook, [taker])
    for claim in forecast.claims:
        if (trial := trial.with_claim(claim) if claim.is_hold else trial.plus(claim.job, claim.start)) is None:
            return claim
    return None


def _trespassed(forecast: Forecast, packing: Packing) -> Claim | None:
    """Returns a plan with no start whose room or ports the members would take."""
    holds = [claim for claim in forecast.claims if claim.is_hold]
    for ask, node, _ in packing.placement if holds else ():
        if here := [hold for hold in holds if node in hold.taken]:
            left = node.free - packing.taken[node] - sum(hold.taken[node] for hold in here)
            if not ask.size.fits(left + ask.size.packed):
                return here[0]
            ports = ask.constraints.ports
            if ports and (hold := next((hold for hold in here if hold.binds(node, ports)), None)):
                return hold
    return None


def node_rank(state: State, ask: Ask, node: Node, taken: int) -> float:
    return NodeOrder(state, node.declared).rank(node, taken)


def in_node_order(
    cluster: Cluster, job: Job, rank: NodeRank, nodes_for: Callable[[Ask], Iterable[Node]] | None = None
) -> Packing | None:
    """Places each member as if it were an ask of its own, or packs a mixed gang that does not fit in that way.

    `nodes_for` may give only as many of the first nodes with room as the job has members, and those of earlier kinds.
    """
    free = cluster.free
    packing = one_by_one(job, Packing(free, are_free), nodes_for or partial(cluster.fitting, rooms=free), rank)
    return packing or (pack(job, free, partial(cluster.fitting, rooms=free), are_free) if len(job.kinds) > 1 else None)


def where_to_start(
    forecast: Forecast, job: Job, rank: NodeRank | None = None, ordinary: Packing | None = None
) -> Packing | Claim | None:
    """Returns the job's nodes if it can start now, else a plan that it would delay, or None if it has no room.

    The job's own quotas are left to `is_within_quotas`. `ordinary` is the result of `in_node_order`, if that is known.
    """
    outlook = forecast.outlook
    rank = rank or partial(node_rank, outlook.state)
    ordinary = ordinary or in_node_order(outlook.cluster, job, rank)
    if ordinary is None or not forecast.claims:
        return ordinary
    if delayed := delayed_by_quota(forecast, job):
        return delayed
    end, tried = end_of(job, outlook.now), list[Rooms]()
    for packing in _ways_to_start(forecast, job, rank, ordinary):
        if packing is not None and packing.taken not in tried:
            tried.append(packing.taken)
            taker = Claim(job, outlook.now, end, packing.taken, packing.placement)
            if (claim := _trespassed(forecast, packing) or delayed_on_nodes(forecast, taker)) is None:
                return packing
            delayed = delayed or claim
    return delayed


def _ways_to_start(forecast: Forecast, job: Job, rank: NodeRank, ordinary: Packing) -> Iterator[Packing | None]:
    """Yields the ordinary nodes, then nodes that no plan claims, then those that cost the plans the fewest members."""
    yield ordinary
    outlook = forecast.outlook
    cluster, now, end = outlook.cluster, outlook.now, end_of(job, outlook.now)
    holds = Forecast(outlook, [claim for claim in forecast.claims if claim.is_hold])
    beyond = cluster.free.copy()
    for hold in holds.claims:
        for node in hold.taken.keys() & beyond.keys():
            beyond[node] -= hold.taken[node]
    during, smaller = Window(forecast, now, end), outlook.state.layout.smaller
    unclaimed = beyond | {node: smaller(beyond[node], during.get(node)) for node in beyond.keys() & forecast.on.keys()}

    def ways(rooms: Rooms, rivals: Forecast, rank: Callable[[Ask, Node, int], object]) -> Iterator[Packing | None]:
        def has_ports(node: Node, ports: tuple[Port, ...]) -> bool:
            return are_free(node, ports) and rivals.has_ports(node, ports, now, end)

        yield one_by_one(job, Packing(rooms, has_ports), partial(cluster.fitting, rooms=rooms), rank)
        if len(job.kinds) > 1:
            yield pack(job, rooms, partial(cluster.fitting, rooms=rooms), has_ports)

    yield from ways(unclaimed, forecast, rank)
    timed = [claim for claim in forecast.claims if not claim.is_hold and claim.start < end]
    wanted = [(kind[0], claim.start) for claim in timed for kind in claim.job.kinds]

    def loss(ask: Ask, node: Node, taken: int) -> tuple[int, float]:
        lost, (times, rooms) = 0, cluster.timeline(node)
        for member, start in wanted:
            size, room = member.size, rooms[bisect_right(times, start)] - taken
            if size.fits(room) and node in cluster.suitable(member):
                ports = member.constraints.ports
                most = 1 if ports else NEVER
                clashes = ports and first_clash(ports, ask.constraints.ports)
                left = 0 if clashes else times_in(size, room - ask.size.packed, most)
                lost += times_in(size, room, most) - left
        return lost, rank(ask, node, taken)

    if timed:
        yield from ways(beyond, holds, loss)


def delayed_by_reserving(forecast: Forecast, job: Job, nodes: Iterable[Node]) -> Claim | None:
    """Returns a plan whose start would move if the job reserved the nodes, which closes them for an unknown time."""
    closed = {node: node.declared.packed for node in nodes}
    taker = Claim(job, forecast.outlook.now, NEVER, closed, [], True)
    return _left_without_slot(forecast.claims, job) or delayed_on_nodes(forecast.without_holds(), taker)
