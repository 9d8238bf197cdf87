"""Finds the asks that only lack cluster capacity: those that quotas would let run, all together."""

from collections.abc import Iterator

from ..index.indexes import Indexes
from ..index.kinds import Kind
from ..quotas import is_held
from ..state import Ask, Meter, Queue


def _has_quota(kind: Kind) -> bool:
    return bool(kind.gate.queue.capped or kind.gate.meters)


class _Quotas:
    """Headroom below root, less the asks counted so far."""

    def __init__(self) -> None:
        self._counted: dict[Queue | Meter, int] = {}

    def admit(self, kind: Kind) -> bool:
        gate, size, counted = kind.gate, kind.size, self._counted
        if gate.backing_off or is_held(gate):
            return False
        for queue in gate.queue.capped:
            kept = 0 if kind.waiting else queue.waiting
            if queue.max is not None and not size.fits_under(queue.max, queue.allocated + kept + counted.get(queue, 0)):
                return False
        return all(size.fits_under(meter.limit.max, meter.allocated + counted.get(meter, 0)) for meter in gate.meters)

    def count(self, kind: Kind) -> None:
        queues = () if kind.waiting else kind.gate.queue.capped  # These keep quota for a waiting ask already.
        for holder in (*queues, *kind.gate.meters):
            self._counted[holder] = self._counted.get(holder, 0) + kind.size.packed


def unreported_demand(indexes: Indexes) -> list[Ask]:
    """In scheduling order."""
    quotas = _Quotas()
    demand: list[Ask] = []
    contenders: list[Kind] = []
    for kind, asks in indexes.unreported.items():
        if quotas.admit(kind):
            if _has_quota(kind):
                contenders.append(kind)
            else:
                demand.extend(asks)
    if contenders:
        demand.extend(_within_quota(indexes, quotas, contenders))
    return sorted(demand, key=indexes.ranking.place_of)


def _within_quota(indexes: Indexes, quotas: _Quotas, contenders: list[Kind]) -> Iterator[Ask]:
    """Asks ahead use quota up, reported or not. The walk ends when none is left for an unreported one."""
    for line in indexes.pending.app_lines():
        fitting = {kind: None for kind in line.kinds if _has_quota(kind)}
        for *_, kind, ask in line.ranks:
            if not fitting:
                break
            if kind not in fitting or not quotas.admit(kind):
                fitting.pop(kind, None)
                continue
            quotas.count(kind)
            if ask in indexes.unreported.get(kind, ()):
                yield ask
        while contenders and not quotas.admit(contenders[-1]):
            contenders.pop()
        if not contenders:
            return
