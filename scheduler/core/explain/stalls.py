"""Recognises the two waits that do not end by themselves under the `yunikorn` policy: deadlock and starvation."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import Final

from ..rules.nodes import NodeCause, check_node
from ..state import ALLOCATED, PENDING, App, Ask, Holder, Node, State
from ..vectors import Vector

_PASSING: Final = frozenset[NodeCause]({"reserved", "resource", "port"})


def _quotas_of(app: App) -> list[tuple[Holder, Vector]]:
    maxes = [(queue, queue.max) for queue in app.queue.capped if queue.max is not None]
    return [*maxes, *((tracker, tracker.limit.max) for tracker in app.trackers)]


class Stalls:
    """Asks what would fit if only some of the allocations were there."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._suitable: dict[object, dict[Node, None]] = {}
        self._stuck: dict[App, list[Ask]] | None = None

    def _nodes_for(self, ask: Ask) -> dict[Node, None]:
        if (sort := (ask.size.packed, ask.constraints, ask.required_node)) not in self._suitable:
            nodes = self._state.nodes.values()
            self._suitable[sort] = {node: None for node in nodes if not check_node(node, ask, _PASSING)}
        return self._suitable[sort]

    def _fit(self, asks: Sequence[Ask], staying: Iterable[Ask]) -> bool:
        """Says whether these asks of one application all fit beside the allocations that stay."""
        used = Counter[Node | Holder | None]()
        for other in staying:
            for holder in (other.node, *other.app.queue.capped, *other.app.trackers):
                used[holder] += other.size.packed
        quotas = _quotas_of(asks[0].app)
        for ask in sorted(asks, key=lambda ask: (len(self._nodes_for(ask)), -ask.size.packed)):
            nodes = (n for n in self._nodes_for(ask) if ask.size.fits(n.declared.packed - n.occupied - used[n]))
            node = next(nodes, None)
            if node is None or not all(ask.size.fits_under(cap, used[holder]) for holder, cap in quotas):
                return False
            for holder in (node, *(holder for holder, _ in quotas)):
                used[holder] += ask.size.packed
        return True

    def _competes(self, ask: Ask, quotas: Container[object], node: Node | None, types: int) -> bool:
        """Says whether an allocation that counts against these quotas takes room or quota that the ask could use."""
        if not (types := types & ask.size.mask):
            return False
        return node in self._nodes_for(ask) or any(h in quotas and cap.mask & types for h, cap in _quotas_of(ask.app))

    def _stuck_gangs(self) -> dict[App, list[Ask]]:
        """Returns the half-gathered gangs that cannot become whole even if all other work ends, with what they hold.

        A gang that can become whole will run and end, so its room goes to the rest, until none of them can. One that
        would not fit even alone is only too large.
        """
        if self._stuck is None:
            gangs = {app: held for app in self._state.apps.values() if (held := _half_gathered(app))}
            gangs = {app: held for app, held in gangs.items() if self._fit(_lacking(app), held)}
            while True:
                staying = [ask for held in gangs.values() for ask in held]
                stuck = {app: held for app, held in gangs.items() if not self._fit(_lacking(app), staying)}
                if len(stuck) == len(gangs):
                    break
                gangs = stuck
            self._stuck = gangs
        return self._stuck

    def deadlock(self, app: App) -> list[App]:
        """Returns the gangs, this one first, that each hold what another of them needs, or else none."""
        if not _half_gathered(app) or app not in (gangs := self._stuck_gangs()):
            return []
        needs: dict[App, list[App]] = {}
        for gang in gangs:
            sorts = {(ask.size.packed, ask.constraints, ask.required_node): ask for ask in _lacking(gang)}.values()
            needs[gang] = [
                other
                for other, held in gangs.items()
                if other is not gang
                and any(
                    self._competes(ask, dict(_quotas_of(other)), h.node, h.size.mask) for ask in sorts for h in held
                )
            ]
        needed_by = {gang: [other for other in gangs if gang in needs[other]] for gang in gangs}
        cycle = _reached(app, needs) & _reached(app, needed_by)
        return [app, *(gang for gang in gangs if gang in cycle and gang is not app)] if len(cycle) > 1 else []

    def overtakes(self, ask: Ask, app: str, queue: str, node: str, amounts: dict[str, int]) -> bool:
        """Says whether an allocation for a later ask is smaller than this one, and takes what it could have used."""
        state = self._state
        size = state.layout.vector(amounts)
        if ask.size.fits(size.packed) or (ask.task_group is not None and app == ask.app.name):
            return False
        quotas = dict(_quotas_of(state.apps[app])) if app in state.apps else {}
        maxes = state.queues[queue].capped if queue in state.queues else ()
        return self._competes(ask, {*quotas, *maxes}, state.nodes.get(node), size.mask)

    def kept_out_by_later(self, ask: Ask) -> list[Ask]:
        """Returns the later, smaller asks that run in the ask's way, if it would fit without them and only then."""
        running = [other for other in self._state.asks.values() if other.state == ALLOCATED]
        later = {
            other: None
            for other in running
            if other.seq > ask.seq and other.node
            if self.overtakes(ask, other.app.name, other.app.queue.path, other.node.name, other.size.amounts)
        }
        staying = [other for other in running if other not in later]
        return list(later) if later and self._fit([ask], staying) and not self._fit([ask], running) else []


def _lacking(app: App) -> list[Ask]:
    return [ask for ask in app.asks if ask.placeholder and ask.state == PENDING and ask.held is None]


def _half_gathered(app: App) -> list[Ask]:
    """Returns the placeholders that a gang holds idle while it waits for the rest, unless it has begun to run."""
    if not app.placeholders or app.swaps or any(group.replaced for group in app.task_groups.values()):
        return []
    held = [ask for ask in app.asks if ask.placeholder and ask.state == ALLOCATED and ask.release_requested is None]
    return held if _lacking(app) else []


def _reached(start: App, edges: dict[App, list[App]]) -> set[App]:
    reached, todo = {start}, [start]
    while todo:
        new = [app for app in edges[todo.pop()] if app not in reached]
        reached.update(new)
        todo += new
    return reached
