"""The backfill pass takes the normal pass's place. It starts the first job that delays no plan, or plans a start."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Hashable, Iterator
from functools import partial
from typing import Final

from .. import actions
from ..decisions import Allocate, Choice, ClaimRequiredNode, Move, Outcome, Preempt
from ..index.backfill import BackfillIndex, Kinds, Shape
from ..index.indexes import Indexes
from ..index.pool import NodeOrders
from ..recorder import Recorder
from ..rules import backfill as rules
from ..rules.asks import is_gathering, normal_key
from ..rules.backfill_forecast import Claim, Forecast
from ..rules.backfill_jobs import Job, may_preempt, single, swapping
from ..rules.backfill_outlook import NEVER, Outlook, end_of
from ..rules.backfill_packing import Packing, nodes_of
from ..rules.backfill_victims import Eviction, gang_victims
from ..rules.nodes import check_node
from ..rules.ports import are_free
from ..rules.quotas import over_max
from ..state import PENDING, ROOT, App, Ask, Node, Queue
from .backfill_plans import Planner
from .normal import NormalPass

Action = Callable[[], None]

# One decision gives up on the later jobs once this many have had room and quota, but would have delayed a plan.
MAX_REFUSALS: Final = 100
_FEW_FREE: Final = 64  # With so few nodes that have any room, trying them all beats a search of the node order.


class BackfillPass:
    """Goes through the jobs in order. Behind a leaf's plan, it first rules out whole shapes of jobs."""

    def __init__(self, indexes: Indexes, normal: NormalPass, recorder: Recorder) -> None:
        self._indexes, self._state, self._normal, self._recorder = indexes, indexes.state, normal, recorder
        self._planner, self._orders = Planner(recorder), NodeOrders(indexes.state)
        self._root = indexes.state.queues[ROOT]
        holders = (*self._state.asks.values(), *self._state.apps.values())
        self._resting = {holder: None for holder in holders if holder.plan_lapsed_at is not None}
        self._by_age: list[Forecast] = []  # As `rules.forecasts` gives them.
        self._revised_at = -1  # The seq of the state for which they hold.
        self._without_room: set[Kinds] = set()  # No nodes were found for jobs with these members.
        self._changes = -1  # The index's count of changes at the last revision.
        self._refusals = 0
        self._refused: set[Hashable] = set()  # The `_refusal_key` of each job that this decision has refused.
        self._index: BackfillIndex

    def next_wakeup(self) -> int | None:
        """Returns when a plan is due or runs out of patience, or a job that lost its plan may have another."""
        state, now, times = self._state, self._recorder.now, list[int]()
        for plan in state.plans.values():
            times.append(plan.nearer_at + rules.PATIENCE_MS if plan.start is None else plan.start)
        for holder in list(self._resting):
            is_live = holder.state == PENDING if isinstance(holder, Ask) else state.apps.get(holder.name) is holder
            if is_live and (until := (holder.plan_lapsed_at or 0) + rules.PATIENCE_MS) > now:
                times.append(until)
            else:
                del self._resting[holder]
        return min([time for time in times if time > now], default=None)

    def begin_cycle(self) -> None:
        self._planner.begin_cycle()
        self._revised_at = -1

    def end_cycle(self) -> None:
        if self._state.plans:
            self._planner.end_cycle()

    def revise(self) -> None:
        """Brings the plans up to date with the state."""
        state, now = self._state, self._recorder.now
        if self._revised_at != state.seq:
            index = self._index = self._indexes.backfill()
            if self._stands(index, now):
                self._revised_at = state.seq
                return
            self._changes = index.changes
            holds = [plan.ask or plan.app for plan in state.plans.values() if plan.start is None]
            self._by_age = self._planner.revise(Outlook(index.cluster, now), index.job_of)
            for holder in holds:
                if holder.plan_lapsed_at == now:
                    self._resting[holder] = None
            self._without_room.clear()
            self._revised_at = state.seq

    def _stands(self, index: BackfillIndex, now: int) -> bool:
        """Says whether the only plan is sure to keep its start, since nothing that it depends on has changed."""
        if index.changes != self._changes or len(self._by_age) != 2 or len(self._state.plans) != 1:
            return False
        (plan,), outlook, (claim,) = self._state.plans.values(), self._by_age[0].outlook, self._by_age[1].claims
        job = claim.job
        if outlook.cluster is not index.cluster or plan.start != claim.start or claim.start <= now or not job.has(plan):
            return False
        if index.job_of(plan) is not job or job.app.queue.app_limited or job.app.trackers:
            return False
        outlook.now = now
        return True

    def unopposed(self) -> Choice | None:
        """Returns the first ask with its node, if it simply fits and nobody waits. That needs no forecast or index."""
        if self._state.plans or self._root.waiting or (first := self._indexes.pending_index.first()) is None:
            return None
        ask, key = first.ask, first.ask_class.key
        if key.awaits_swap or key.reserved or key.priority is not None or key.context.halted or is_gathering(ask):
            return None
        move = self._normal.check(key)
        return (move, ask) if type(move) is Allocate else None

    def decide(self) -> Action | None:
        self.revise()
        self._refusals = 0
        self._refused.clear()
        for app in sorted(self._index.evicting, key=lambda app: app.seq):
            if action := self._after_eviction(app):
                return action
        for leaf, jobs in self._leaves():
            if action := self._in_leaf(leaf, jobs):
                return action
        return None

    def _leaves(self) -> Iterator[tuple[Queue, Iterator[tuple[Job, Shape]]]]:
        filed, pending_index = self._index.jobs, self._indexes.pending_index
        if len(filed) == 1:  # No order to keep.
            (only,) = filed.values()
            yield only[0].app.queue, iter((only,))
        elif filed:
            branches = pending_index.pending.branches
            for leaf in pending_index.leaves_in_order():
                entries = (entry for app in leaf.members for entry in branches[app.owner].members)
                yield leaf.owner, (filed[entry.ask] for entry in entries if entry.ask in filed)

    def _in_leaf(self, leaf: Queue, jobs: Iterator[tuple[Job, Shape]]) -> Action | None:
        """Tries the jobs up to the first that has a plan or may have one, and then fills in behind it."""
        state, now = self._state, self._recorder.now
        plan = state.plans.get(leaf)
        unplannable: set[Shape] = set()
        for job, shape in jobs:
            is_planned = job.has(plan)
            if shape in unplannable and not is_planned:
                continue
            if action := self._try(job, shape, False):
                return action
            if is_planned:
                break
            if rules.is_held(job) or not (rules.is_under_every_max(job) and self._index.fits_when_empty(job, shape)):
                unplannable.add(shape)
            elif rules.rests_until(job) <= now and not rules.lacks_slot(self._by_age[-1], job):
                if plan is not None:
                    return partial(self._recorder.drop_plan, plan, "displaced")
                if len(state.plans) < rules.MAX_PLANS and (forecast := rules.with_plan(self._by_age[-1], job)):
                    return partial(self._plan, forecast)
                break
        else:
            return None
        return self._fill(leaf, jobs)

    def _fill(self, leaf: Queue, jobs: Iterator[tuple[Job, Shape]]) -> Action | None:
        """Finds the first job behind the plan that can move.

        The shortest job of each shape is tried first. If none can move, the leaf's jobs need not be gone through.
        """
        shapes, state = self._index.shapes[leaf].values(), self._state
        if not leaf.guarantors and not self._index.requiring:  # Only these can move without room in the cluster.
            room = state.capacity - leaf.lineage[-1].allocated
            shapes = [shape for shape in shapes if (room + shape.need) & shape.mask == shape.mask]
        if any(shape.variants for shape in shapes):
            shapes = [each for shape in shapes for each in self._worth_trying(leaf, shape)]
        # The order decides who is tried before the refusals run out, so it must follow from the state alone.
        shapes = sorted(shapes, key=lambda shape: shape.entries[0][1])
        plan = state.plans.get(leaf)
        verdicts: dict[Job, Action | None] = {}

        def verdict(job: Job, shape: Shape) -> Action | None:
            return verdicts[job] if job in verdicts else verdicts.setdefault(job, self._try(job, shape, True))

        def is_open(shape: Shape) -> bool:
            for _, _, shortest in shape.entries:
                if not shortest.has(plan):
                    return verdict(shortest, shape) is not None
            return False

        if not any(map(is_open, shapes)):
            return None
        too_long = dict.fromkeys(shapes, NEVER + 1)  # The shortest limit that is known to be too long.
        for job, shape in jobs:
            if (limit := job.limit_ms or NEVER) < too_long.get(shape, 0):
                if not is_open(shape):
                    limit = 0
                elif action := verdict(job, shape):
                    return action
                too_long[shape] = limit
        return None

    def _worth_trying(self, leaf: Queue, shape: Shape) -> Collection[Shape]:
        """Returns the shape or its variants, less those that lack quota or nodes whatever their ports are.

        `_try` would turn those down without counting a refusal, so leaving them out changes nothing.
        """
        if not shape.variants:
            return (shape,)
        if leaf.guarantors:  # They may preempt.
            return shape.variants.values()
        plan, entries, pool = self._state.plans.get(leaf), shape.entries, self._indexes.nodes.pool
        job = next((job for _, _, job in entries if not job.has(plan)), None)
        if job is None or not rules.is_within_quotas(self._state, job):
            return ()
        forecast = rules.honoured(self._by_age, job, True)

        def delays(job: Job) -> bool:
            return bool(forecast.claims and rules.delayed_by_quota(forecast, job))

        def has_nodes(kind: list[Ask]) -> bool:
            return len(pool(kind[0].constraints.without_ports()).first_fits(kind[0].size, len(kind))) == len(kind)

        if delays(job) or not all(map(has_nodes, job.kinds)):
            return ()
        if not delays(entries[-1][2]):
            return shape.variants.values()
        short_enough = entries[: bisect_left(entries, True, key=lambda entry: delays(entry[2]))]
        return {self._index.jobs[each.first][1] for _, _, each in short_enough}

    def _try(self, job: Job, shape: Shape, is_behind: bool) -> Action | None:
        """Says what can be done for a job. Preemption can cure a full queue or full nodes, but not a limit."""
        state, ask = self._state, job.ask
        claims_node = ask is not None and ask.required_node is not None
        if is_behind and self._refusals >= MAX_REFUSALS and not (claims_node or job.app.queue.guarantors):
            return None
        if shape.parent is not None and not self._is_contested(shape):
            shape = shape.parent
        has_room = not over_max(state, job.app.queue, job.size, False) and shape.kinds not in self._without_room
        if not (has_room or claims_node or job.app.queue.guarantors) or rules.is_held(job):
            return None
        forecast = rules.honoured(self._by_age, job, is_behind)
        if ask is not None and claims_node:
            return self._claim_node(job, ask, forecast)
        if has_room:
            if forecast.claims and not job.app.queue.guarantors and rules.delayed_by_quota(forecast, job):
                return None
            if (key := _refusal_key(forecast, job, shape)) in self._refused:
                self._refusals += is_behind
                return None
            if (ordinary := self._in_node_order(job)) is None:
                self._without_room.add(shape.kinds)
            else:
                if not is_behind or self._refusals < MAX_REFUSALS:
                    if isinstance(found := rules.where_to_start(forecast, job, self._rank, ordinary), Packing):
                        return partial(self._start, job, nodes_of(job, found.placement))
                    self._refused.add(key)
                    self._refusals += is_behind
                return None  # It has room, so it evicts nobody.
        return self._preempt(job, forecast) if may_preempt(state, job, self._recorder.now) else None

    def _is_contested(self, variant: Shape) -> bool:
        """Says whether its ports are held or planned for. If not, they only keep its own members apart."""
        ports, claims = variant.ports, self._by_age[-1].claims
        return bool(self._indexes.nodes.holding(ports)) or any(claim.job.wants(ports) for claim in claims)

    def _rank(self, ask: Ask, node: Node, taken: int) -> float:
        return self._orders[node.declared].rank(node, taken)

    def _in_node_order(self, job: Job) -> Packing | None:
        cluster, pool = self._index.cluster, self._indexes.nodes.pool
        if len(job.members) == 1 and (ask := job.first).required_node is None:
            if (node := pool(ask.constraints).first_fit(ask.size)) is None:
                return None
            (packing := Packing(cluster.free, are_free)).put(ask, node)
            return packing

        offered: dict[Node, None] = {}  # Under `binpacking`, a node moves forward once another member is on it.

        def nodes_for(ask: Ask) -> Collection[Node]:
            if ask.required_node is not None or (self._state.plans and len(cluster.free) <= _FEW_FREE):
                nodes = cluster.fitting(ask, cluster.free)
            else:
                earlier = [node for node in offered if not check_node(node, ask)]
                nodes = {*earlier, *pool(ask.constraints).first_fits(ask.size, len(job.members))}
            offered.update(dict.fromkeys(nodes))
            return nodes

        return rules.in_node_order(cluster, job, self._rank, nodes_for)

    def _ordinary_move(self, ask: Ask) -> Outcome:
        context = rules.context_for(single(ask))
        return self._normal.check(normal_key(self._state, ask, context, self._recorder.now))

    def _claim_node(self, job: Job, ask: Ask, forecast: Forecast) -> Action | None:
        """An ask that requires a node runs there or reserves it, as under the other policy, if that delays no plan."""
        if not isinstance(move := self._ordinary_move(ask), ClaimRequiredNode):
            return None
        if check_node(move.node, ask, overlook=("cordoned",)):
            delays = rules.delayed_by_reserving(forecast, job, [move.node])
            return None if delays else partial(self._reserve, job, move)
        found = rules.where_to_start(forecast, job, self._rank)
        return None if isinstance(found, Claim) else partial(move.carry_out, self._recorder, ask)

    def _preempt(self, job: Job, forecast: Forecast) -> Action | None:
        if job.ask is not None:
            move = self._ordinary_move(job.ask)
            if isinstance(move, Preempt) and not rules.delayed_by_reserving(forecast, job, [move.node]):
                return partial(self._reserve, job, move)
            return None
        eviction = gang_victims(self._index.cluster, job)
        if eviction and not rules.delayed_by_reserving(forecast, job, [node for _, node, _ in eviction]):
            return partial(self._evict, job, eviction)
        return None

    def node_for_swap(self, real: Ask) -> Node | None:
        """Finds another node for a real ask, where it delays no planned start."""
        self.revise()
        if real.required_node is not None and (node := self._state.nodes.get(real.required_node)) and node.cordoned:
            return None
        found = rules.where_to_start(self._by_age[-1].without_holds(), swapping(real), self._rank)
        return found.placement[0][1] if isinstance(found, Packing) else None

    def _after_eviction(self, app: App) -> Action | None:
        """Starts a gang on the nodes that it has reserved once its victims have gone, or else gives them all up."""
        job = self._index.gangs.get(app)
        reserved = [(ask, ask.reservation) for ask in app.asks if ask.reservation is not None and is_gathering(ask)]
        if job is not None and job.members == [ask for ask, _ in reserved if ask.victims is not None]:
            packing = Packing({node: node.free for _, node in reserved}, lambda node, ports: True)
            for ask, node in reserved:
                if packing.takes(ask, node) and are_free(node, ask.constraints.ports, but=ask):
                    packing.put(ask, node)
            fits = len(packing.placement) == len(reserved) == len(job.members)
            if fits and not (rules.is_held(job) or over_max(self._state, app.queue, job.size, True)):
                return partial(self._start, job, reserved)
            if any(ask.victims for ask in job.members):
                return None
        return partial(self._give_up, [ask for ask, _ in reserved])

    def _give_up(self, members: list[Ask]) -> None:
        for member in members:
            actions.unreserve(self._recorder, member, "expired")

    def _plan(self, forecast: Forecast) -> None:
        self._planner.log(forecast, "no-known-end" if forecast.claims[-1].is_hold else "planned")
        self._by_age.append(forecast)
        self._revised_at = self._state.seq  # A new plan changes no older one.

    def _end_plan(self, job: Job, reason: str) -> None:
        if (plan := self._state.plans.get(job.app.queue)) is not None and job.has(plan):
            self._recorder.drop_plan(plan, reason)

    def _start(self, job: Job, nodes: Collection[tuple[Ask, Node]]) -> None:
        """Places all the members as one decision, so that no budget ends a cycle between them."""
        self._end_plan(job, "started")
        was_reserved = job.first.reservation is not None
        for member, _ in nodes:
            actions.unreserve(self._recorder, member, "placed")
        for member, node in nodes:
            actions.allocate(self._recorder, member, node)
        if len(self._by_age) == 2 and job.limit_ms is not None:
            (claim,), now = self._by_age[1].claims, self._recorder.now
            # Work that ends by the start changes nothing then, and cannot make room earlier.
            if now + job.limit_ms <= claim.start and len(claim.job.kinds) == 1 and not was_reserved:
                index = self._indexes.backfill()
                outlook, self._changes = Outlook(index.cluster, now), index.changes
                self._by_age = [Forecast(outlook), Forecast(outlook, [claim])]
                # The search for mixed members is not exact, so it may succeed now that the nodes are in another order.
                self._without_room = {kinds for kinds in self._without_room if len(kinds) == 1}

    def _reserve(self, job: Job, move: Move) -> None:
        self._end_plan(job, "reserved")
        move.carry_out(self._recorder, job.first)

    def _evict(self, job: Job, eviction: Eviction) -> None:
        self._end_plan(job, "reserved")
        for member, node, _ in eviction:
            actions.reserve(self._recorder, member, node, "preemption")
        for member, node, victims in eviction:
            Preempt(node, victims, "guarantee").carry_out(self._recorder, member)


def _refusal_key(forecast: Forecast, job: Job, shape: Shape) -> Hashable:
    """Jobs with the same members and quotas delay the same plans, if they outlast the same planned starts."""
    app, end = job.app, end_of(job, forecast.outlook.now)
    if app.trackers or app.queue.app_limited:
        return job
    return forecast, shape.kinds, *app.queue.capped, len([claim for claim in forecast.claims if claim.start < end])
