"""Finds the asks that only lack cluster capacity: those that quotas would let run, all together."""

from collections.abc import Iterator
from functools import cache

from ..index.epochs import FOREVER
from ..index.indexes import Indexes
from ..index.kinds import Kind
from ..index.lines import Line
from ..index.ranking import KIND, ask_order
from ..index.unreported import realm_of
from ..quotas import Gate, full_of_apps
from ..state import Ask, Queue, UsageTracker
from ..vectors import ResourceLayout, Vector


class _Quotas:
    """Headroom below root, less the asks counted so far."""

    def __init__(self, lanes: ResourceLayout) -> None:
        self._lanes = lanes
        self._counted: dict[Queue | UsageTracker, int] = {}

    def refuser(self, gate: Gate, size: Vector, waiting: bool) -> Queue | UsageTracker | None:
        counted = self._counted
        for queue in gate.queue.capped:
            kept = 0 if waiting else queue.waiting
            if queue.max is not None and not size.fits_under(queue.max, queue.allocated + kept + counted.get(queue, 0)):
                return queue
        for meter in gate.meters:
            if not size.fits_under(meter.limit.max, meter.allocated + counted.get(meter, 0)):
                return meter
        return next(iter(full_of_apps(gate)), None) if gate.needs_slot or gate.needs_user_slot else None

    def admit(self, gate: Gate, size: Vector, waiting: bool) -> bool:
        """Whether there is a quota, and room in it."""
        return gate.has_quota and not (gate.backing_off or gate.halted) and self.refuser(gate, size, waiting) is None

    def take(self, gate: Gate, size: Vector, waiting: bool) -> bool:
        """Counts the size if it is admitted. Queues keep quota for a waiting ask already."""
        if admitted := self.admit(gate, size, waiting):
            for holder in gate.meters if waiting else (*gate.queue.capped, *gate.meters):
                self._counted[holder] = self._counted.get(holder, 0) + size.packed
        return admitted

    def admitted(self, line: Line, listed: bool) -> Iterator[tuple[Kind, Ask]]:
        """Counts an application's asks: all at once, if they fit and need not be `listed`."""
        app, gate = line.owner, line.ranks[0][KIND].gate
        if not (listed or app.queue.waiting) and self.take(gate, self._lanes.of_packed(app.pending), False):
            return
        fitting = dict.fromkeys(line.kinds)
        for *_, kind, ask in line.ranks:
            if kind in fitting and self.take(gate, kind.size, kind.waiting):
                yield kind, ask
            else:
                fitting.pop(kind, None)
                if not fitting:
                    return

    def refuse_all(self, kinds: list[Kind]) -> bool:
        """Drops those that it refuses from the end of the list."""
        while kinds and not self.admit(kinds[-1].gate, kinds[-1].size, kinds[-1].waiting):
            kinds.pop()
        return not kinds


def unreported_demand(indexes: Indexes) -> list[Ask]:
    """In scheduling order."""
    unreported = indexes.waiting.unreported
    demand: list[Ask] = []
    for realm in dict.fromkeys([None, *map(realm_of, unreported.touched)]):
        if realm in unreported.awake:
            demand.extend(_demand_in(indexes, realm))
    if len(demand) > 1:
        place_of = cache(indexes.ranking.place_of)
        demand.sort(key=lambda ask: (place_of(ask.app), ask_order(ask)))
    return demand


def _demand_in(indexes: Indexes, realm: Queue | None) -> Iterator[Ask]:
    """Asks ahead use quota up, reported or not. The walk ends when none is left for an unreported one."""
    waiting, unreported, quotas = indexes.waiting, indexes.waiting.unreported, _Quotas(indexes.state.layout)
    contenders: list[Kind] = []
    for kind in list(unreported.awake[realm]):
        if kind.gate.backing_off or kind.gate.halted:
            unreported.put_aside(kind, FOREVER)
        elif (holder := quotas.refuser(kind.gate, kind.size, kind.waiting)) is not None:
            unreported.put_aside(kind, indexes.epochs.of(holder))
        elif realm is None:
            yield from unreported.asks[kind]
        else:
            contenders.append(kind)
    if not contenders:
        return
    kinds_in = cache(waiting.pending.kinds_in)
    for app in waiting.apps_in_order(realm, skips=lambda leaf: quotas.refuse_all(kinds_in(leaf))):
        for kind, ask in quotas.admitted(waiting.pending.lines[app], listed=app in unreported.apps):
            if ask in unreported.asks.get(kind, ()):
                yield ask
        if quotas.refuse_all(contenders):
            return
