"""Keeps what the backfill pass would otherwise gather from the state for each decision: the cluster, and the jobs."""

from bisect import bisect_left, insort
from collections.abc import Hashable
from typing import Any, Final, TypeAlias

from ....schemas import events as ev
from ..host_ports import Port
from ..rules.asks import is_gathering
from ..rules.backfill_jobs import Job, gang_of, is_own_job, kind_of, may_preempt, single
from ..rules.backfill_outlook import NEVER
from ..rules.backfill_packing import Cluster, Ending, holders_of, when_empty
from ..state import ALLOCATED, PENDING, App, Ask, Node, Plan, Queue, State
from .classes import shared_context

_MAX_REMEMBERED: Final = 4_096  # Sets of suitable nodes, and shapes that were tried on an empty cluster.

Kinds: TypeAlias = tuple[Hashable, ...]  # Describes each kind of member in a job, with its number.
_Entry: TypeAlias = tuple[int, int, Job]  # A job's limit, its first member's seq, and the job.


class Shape:
    """The jobs of a leaf that differ only in their limits. If the shortest cannot start, none can.

    Each job may have ports of its own. So shapes that differ only in their ports are the variants of one `parent`,
    which has all their jobs, and lets what does not depend on the ports be worked out once.
    """

    __slots__ = ("entries", "key", "kinds", "mask", "need", "parent", "ports", "variants")

    def __init__(self, key: Hashable, kinds: Kinds, job: Job) -> None:
        self.key, self.kinds, self.need, self.mask = key, kinds, job.size.need, job.size.mask
        self.entries: list[_Entry] = []  # The shortest first.
        self.parent: Shape | None = None
        self.ports: tuple[Port, ...] = ()  # Those of a variant.
        self.variants: dict[Hashable, Shape] = {}


class BackfillIndex:
    """It notes what each event touches, and catches up when it is asked."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.cluster = Cluster(state)
        self.jobs: dict[Ask, tuple[Job, Shape]] = {}  # By their first members.
        self.gangs: dict[App, Job] = {}
        self.shapes: dict[Queue, dict[Hashable, Shape]] = {}  # Variants are found through their parents.
        self.evicting: dict[App, None] = {}  # The gangs with members that have reserved nodes.
        self.requiring: set[Ask] = set()  # The jobs of one ask that requires a node.
        self.changes = 0  # Goes up whenever a node or a quota may have changed.
        self.stale_nodes: dict[Node, None] = {}
        self.stale_asks: dict[Ask, None] = {ask: None for ask in state.asks.values() if ask.state == PENDING}
        self.stale_apps: dict[App, None] = {}
        self._gathering: set[App] = set()  # Those whose gangs had not started when their asks were last filed.
        self._endings: dict[Ask, Ending] = {
            ask: (ask.ends_at, ask.seq, ask.size.packed) for ask in state.asks.values() if ask.ends_at is not None
        }
        self._runnable: dict[Kinds, bool] = {}

    def note(self, event: Any, touched: Any) -> None:
        kind: type[object] = touched.__class__
        if kind is Ask:
            self.stale_asks[touched] = None
            node = self._state.nodes.get(getattr(event, "node", None) or "")
            if node is not None:
                self.stale_nodes[node] = None
            elif touched.reservation is not None:  # The quota that is kept for it may have changed.
                self.changes += 1
        elif kind is Node:
            self.stale_nodes[touched] = None
            self.cluster.suited.clear()
            self._runnable.clear()
        elif kind is list:  # The nodes of a foreign allocation.
            self.stale_nodes.update(dict.fromkeys(touched))
        elif kind is Queue:
            self.changes += 1
            if isinstance(event, ev.QueueRemoved):
                self.shapes.pop(touched, None)

    def job_of(self, plan: Plan) -> Job | None:
        if plan.ask is None:
            return self.gangs.get(plan.app)
        filed = self.jobs.get(plan.ask)
        return filed[0] if filed is not None and filed[0].ask is plan.ask else None

    def fits_when_empty(self, job: Job, shape: Shape) -> bool:
        kinds = (shape.parent or shape).kinds  # On an empty cluster, ports only keep the job's own members apart.
        if (fits := self._runnable.get(kinds)) is None:
            if len(self._runnable) >= _MAX_REMEMBERED:
                self._runnable.clear()
            fits = self._runnable[kinds] = when_empty(self.cluster, job) is not None
        return fits

    def catch_up(self, now: int) -> None:
        if self.stale_nodes:
            for node in self.stale_nodes:
                self.cluster.node_changed(node)
            self.changes += 1
            self.stale_nodes.clear()
        if len(self.cluster.suited) * len(self._state.nodes) > 256 * _MAX_REMEMBERED:
            self.cluster.suited.clear()
        for ask in self.stale_asks:
            if ask.ends_at is not None:
                self._follow_ending(ask, ask.ends_at)
            if ask in self.jobs:
                self._unfile(ask)
            app = ask.app
            if app.gang_total is not None and (not app.gang_started or app in self._gathering):
                self.stale_apps[app] = None
            elif ask.state == PENDING and is_own_job(ask):
                self._file(single(ask), now)
        self.stale_asks.clear()
        for app in self.stale_apps:
            self._file_gang(app, now)
        self.stale_apps.clear()

    def _follow_ending(self, ask: Ask, ends_at: int) -> None:
        """A running sum stays true up to the ending that comes or goes, and the plans seldom look that far."""
        endings, sums = self.cluster.endings, self.cluster.sums
        if (ending := self._endings.pop(ask, None)) is not None:
            for holder in holders_of(ask):
                its = endings[holder]
                del its[at := bisect_left(its, ending)]
                if not its:
                    del endings[holder]
                    sums.pop(holder, None)
                elif holder in sums:
                    del sums[holder][at + 1 :]
        if ask.state == ALLOCATED:
            ending = self._endings[ask] = ends_at, ask.seq, ask.size.packed
            for holder in holders_of(ask):
                its = endings.setdefault(holder, [])
                its.insert(at := bisect_left(its, ending), ending)
                if holder in sums:
                    del sums[holder][at + 1 :]

    def _file_gang(self, app: App, now: int) -> None:
        """Files all of an application anew, since a change to its gang may make other asks members or free them."""
        self.gangs.pop(app, None)
        self.evicting.pop(app, None)
        if app.gang_started or not app.asks:
            self._gathering.discard(app)
        else:
            self._gathering.add(app)
        for ask in app.asks:
            if ask in self.jobs:
                self._unfile(ask)
            if ask.state != PENDING:
                continue
            if is_own_job(ask):
                self._file(single(ask), now)
            elif ask.reservation is not None and is_gathering(ask):
                self.evicting[app] = None
        if (gang := gang_of(self._state, app)) is not None:
            self.gangs[app] = gang
            if app not in self.evicting:
                self._file(gang, now)

    def _file(self, job: Job, now: int) -> None:
        kinds = tuple([(kind_of(kind[0]), len(kind)) for kind in job.kinds])
        # A gang preempts with its lowest priority.
        preempts = min(ask.priority for ask in job.members) if may_preempt(self._state, job, now) else None
        # A plan keeps a slot from other applications only.
        context = shared_context(job.app)
        owner = job.app if context.needs_slot or context.needs_user_slot else None
        rest = context, job.first.priority, job.ask is None, preempts, owner
        shapes = self.shapes.get(job.app.queue) or self.shapes.setdefault(job.app.queue, {})
        if ports := _only_ports(job):
            parent = self._add(shapes, _kinds_without_ports(job), rest, job)
            shape = self._add(parent.variants, kinds, rest, job)
            shape.parent, shape.ports = parent, ports
        else:
            shape = self._add(shapes, kinds, rest, job)
        self.jobs[job.first] = job, shape
        if job.ask is not None and job.ask.required_node is not None:
            self.requiring.add(job.ask)

    def _add(self, shapes: dict[Hashable, Shape], kinds: Kinds, rest: Hashable, job: Job) -> Shape:
        key = kinds, rest
        shape = shapes.get(key) or shapes.setdefault(key, Shape(key, kinds, job))
        insort(shape.entries, (job.limit_ms or NEVER, job.first.seq, job))
        return shape

    def _unfile(self, first: Ask) -> None:
        job, shape = self.jobs.pop(first)
        self.requiring.discard(first)
        if shape.parent is not None:
            _remove(shape.parent.variants, shape, job)
        _remove(self.shapes.get(job.app.queue), shape.parent or shape, job)


def _remove(shapes: dict[Hashable, Shape] | None, shape: Shape, job: Job) -> None:
    del shape.entries[bisect_left(shape.entries, (job.limit_ms or NEVER, job.first.seq))]
    if not shape.entries and shapes is not None:
        del shapes[shape.key]


def _only_ports(job: Job) -> tuple[Port, ...]:
    """Returns the ports that every member wants, if they all want the same and none requires a node."""
    ports = job.first.constraints.ports
    is_alike = ports and all(kind[0].constraints.ports == ports and not kind[0].required_node for kind in job.kinds)
    return ports if is_alike else ()


def _kinds_without_ports(job: Job) -> Kinds:
    """Describes members that each need a node of their own. It never equals the `kinds` of a job without ports."""
    return tuple([(kind[0].size.packed, kind[0].constraints.without_ports(), len(kind)) for kind in job.kinds])
