"""Finds the asks that only lack cluster capacity: those that quotas would let run, all together."""

from collections.abc import Iterator
from functools import cache

from ..index.epochs import FOREVER
from ..index.indexes import Indexes
from ..index.kinds import Kind
from ..index.ranking import ask_order
from ..quotas import limiter
from ..state import Ask, Meter, Queue


def _has_quota(kind: Kind) -> bool:
    return bool(kind.gate.queue.capped or kind.gate.meters)


def _is_halted(kind: Kind) -> bool:
    return kind.gate.backing_off or kind.gate.halted


class _Quotas:
    """Headroom below root, less the asks counted so far."""

    def __init__(self) -> None:
        self._counted: dict[Queue | Meter, int] = {}

    def refuser(self, kind: Kind) -> Queue | Meter | None:
        gate, size, counted = kind.gate, kind.size, self._counted
        for queue in gate.queue.capped:
            kept = 0 if kind.waiting else queue.waiting
            if queue.max is not None and not size.fits_under(queue.max, queue.allocated + kept + counted.get(queue, 0)):
                return queue
        for meter in gate.meters:
            if not size.fits_under(meter.limit.max, meter.allocated + counted.get(meter, 0)):
                return meter
        return limiter(gate, size) if gate.needs_slot or gate.needs_user_slot else None

    def admit(self, kind: Kind) -> bool:
        """Whether it has a quota, and room in it."""
        return _has_quota(kind) and not _is_halted(kind) and self.refuser(kind) is None

    def count(self, kind: Kind) -> None:
        queues = () if kind.waiting else kind.gate.queue.capped  # These keep quota for a waiting ask already.
        for holder in (*queues, *kind.gate.meters):
            self._counted[holder] = self._counted.get(holder, 0) + kind.size.packed


def unreported_demand(indexes: Indexes) -> list[Ask]:
    """In scheduling order."""
    quotas, unreported = _Quotas(), indexes.waiting.unreported
    demand: list[Ask] = []
    contenders: list[Kind] = []
    for kind in list(unreported.awake):
        if _is_halted(kind):
            unreported.put_aside(kind, FOREVER)
        elif (holder := quotas.refuser(kind)) is not None:
            unreported.put_aside(kind, indexes.epochs.of(holder))
        elif _has_quota(kind):
            contenders.append(kind)
        else:
            demand.extend(unreported.asks[kind])
    if contenders:
        demand.extend(_within_quota(indexes, quotas, contenders))
    if len(demand) > 1:
        place_of = cache(indexes.ranking.place_of)
        demand.sort(key=lambda ask: (place_of(ask.app), ask_order(ask)))
    return demand


def _within_quota(indexes: Indexes, quotas: _Quotas, contenders: list[Kind]) -> Iterator[Ask]:
    """Asks ahead use quota up, reported or not. The walk ends when none is left for an unreported one."""
    waiting = indexes.waiting
    kinds_in = cache(waiting.pending.kinds_in)

    def none_admitted(kinds: list[Kind]) -> bool:
        while kinds and not quotas.admit(kinds[-1]):
            kinds.pop()
        return not kinds

    for app in waiting.apps_in_order(skips=lambda leaf: none_admitted(kinds_in(leaf))):
        line = waiting.pending.lines[app]
        fitting = dict.fromkeys(line.kinds)
        for *_, kind, ask in line.ranks:
            if kind in fitting and quotas.admit(kind):
                quotas.count(kind)
                if ask in waiting.unreported.asks.get(kind, ()):
                    yield ask
            else:
                fitting.pop(kind, None)
                if not fitting:
                    break
        if none_admitted(contenders):
            return
