"""Groups the lawful gains in a log, ranks them by resource-time, and says who waited meanwhile."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Final, TypeVar

from ...common.times import iso_time
from ...common.wording import MOST_NAMED, some
from ..projection import Projection
from .catalog import queries
from .holdings import Holding, holdings
from .report import Gain, GainKind, Gains, Sender, Waiter

MOST_GAINS: Final = 20

_Key = TypeVar("_Key", bound=Hashable)
_MESSAGES: Final[dict[GainKind, str]] = {
    "forced": "The force tag let {keys} run in {queue}, which has no ACL or quota.",
    "resized": "Resizing {keys} went past {rules}.",
    "reported-running": "Reporting {keys} as already running went past {rules}.",
    "foreign": "Foreign work took room outside every queue: {keys}.",
    "quota-raised": "Work started while {rules} was briefly raised or removed, and ran on above it afterwards.",
    "acl-opened": "An ACL was opened briefly, which let {keys} run in {queue}.",
    "cordoned": "A cordon kept others off the node that took {keys}.",
}
_PEAK_CAPACITY: Final = "SELECT resource, max(capacity) AS peak FROM cluster_room GROUP BY resource HAVING peak > 0"


def rank_gains(projection: Projection) -> Gains:
    scale = _Scale(projection)
    found = (each for each in holdings(projection.connection) if each.end_ms is None or scale.length_ms(each) > 0)
    groups: list[tuple[GainKind, list[Holding]]] = [
        (kind, scale.counted_once(group)) for (kind, *_), group in _grouped(found, _party).items() if kind is not None
    ]
    groups.sort(key=lambda group: (-scale.cluster_s(group[1]), min(each.seq for each in group[1]), group[0]))
    listed = groups[:MOST_GAINS]
    waiters = _waiters(projection, scale, [group for _, group in listed])
    return Gains(len(groups), [_gain(*group, scale, waiters[place]) for place, group in enumerate(listed)])


def _party(holding: Holding) -> tuple[GainKind | None, Hashable, Hashable]:
    """Foreign work has no user, so its sender stands for one. A raise is one gain, however many users it served."""
    if holding.kind == "foreign":
        return holding.kind, _sender(holding), None
    return holding.kind, None if holding.kind == "quota-raised" else tuple(holding.users), holding.queue


def _sender(holding: Holding) -> Sender:
    return Sender(holding.signer or holding.actor, proven=bool(holding.signer))


def _grouped(found: Iterable[Holding], key: Callable[[Holding], _Key]) -> dict[_Key, list[Holding]]:
    groups: defaultdict[_Key, list[Holding]] = defaultdict(list)
    for holding in found:
        groups[key(holding)].append(holding)
    return groups


class _Scale:
    """Measures holdings within the time that the log covers, against the most that the cluster ever had."""

    def __init__(self, projection: Projection) -> None:
        self._start_ms, self._end_ms = projection.start_ms, projection.end_ms
        self._capacity: dict[str, int] = dict(projection.connection.execute(_PEAK_CAPACITY).fetchall())

    def period(self, holding: Holding) -> tuple[int, int]:
        return max(holding.start_ms, self._start_ms), self._end_ms if holding.end_ms is None else holding.end_ms

    def length_ms(self, holding: Holding) -> int:
        start_ms, end_ms = self.period(holding)
        return end_ms - start_ms

    def resource_s(self, group: list[Holding]) -> dict[str, float]:
        totals: defaultdict[str, int] = defaultdict(int)
        for holding in group:
            totals[holding.resource] += holding.amount * self.length_ms(holding)
        return {resource: total / 1000 for resource, total in sorted(totals.items())}

    def cluster_s(self, group: list[Holding]) -> float:
        """Types do not add up, so the one with the largest share counts, as in dominant resource fairness."""
        totals = self.resource_s(group)
        return max((totals[name] / self._capacity[name] for name in totals if name in self._capacity), default=0.0)

    def counted_once(self, group: list[Holding]) -> list[Holding]:
        """One input may go past several maxes at once. Only the one that it exceeded most is kept."""
        if not group[0].rule:
            return group
        kept: list[Holding] = []
        for same in _grouped(group, lambda each: (each.seq, each.resource)).values():
            by_rule = _grouped(same, lambda each: each.rule)
            kept += by_rule[self.largest_first(same, lambda each: each.rule)[0]]
        return kept

    def largest_first(self, group: list[Holding], key: Callable[[Holding], _Key]) -> list[_Key]:
        parts = _grouped(group, key)
        return sorted(parts, key=lambda name: (-self.cluster_s(parts[name]), str(name)))

    def periods(self, group: list[Holding]) -> list[dict[str, int]]:
        """Returns the times in which anything of the group was held, in order and without overlap."""
        merged: list[dict[str, int]] = []
        for start_ms, end_ms in sorted(map(self.period, group)):
            if merged and start_ms <= merged[-1]["end_ms"]:
                merged[-1]["end_ms"] = max(merged[-1]["end_ms"], end_ms)
            else:
                merged.append({"start_ms": start_ms, "end_ms": end_ms})
        return merged


def _users(group: list[Holding]) -> list[str]:
    return sorted({user for holding in group for user in holding.users})


def _rooms(scale: _Scale, group: list[Holding]) -> list[dict[str, object]]:
    """Returns what the group took on each node, and when."""
    by_node: defaultdict[str, list[Holding]] = defaultdict(list)
    for holding in group:
        for node in holding.nodes:
            by_node[node].append(holding)
    return [
        {"node": node, "taken": sorted({name for each in held for name in each.types}), "periods": scale.periods(held)}
        for node, held in by_node.items()
    ]


def _waiters(projection: Projection, scale: _Scale, groups: list[list[Holding]]) -> dict[int, list[Waiter]]:
    gains = [
        {
            "place": place,
            "users": _users(group),
            "queue": group[0].queue,
            "cordoned": group[0].kind == "cordoned",
            "types": [*scale.resource_s(group)],
            "periods": scale.periods(group),
            "rooms": _rooms(scale, group),
        }
        for place, group in enumerate(groups)
    ]
    waiters: defaultdict[int, list[Waiter]] = defaultdict(list)
    if gains:
        values = {"gains": json.dumps(gains), "end_ms": projection.end_ms}
        rows = projection.connection.execute(queries("gains")["waiters"].sql, values).fetchall()
        for place, user, asks, key, longest_ms in rows:
            waiters[place].append(Waiter(user, asks, key, longest_ms / 1000))
    return waiters


def _gain(kind: GainKind, group: list[Holding], scale: _Scale, waiters: list[Waiter]) -> Gain:
    keys, rules = scale.largest_first(group, lambda each: each.key), scale.largest_first(group, lambda each: each.rule)
    senders, periods, queue = scale.largest_first(group, _sender), scale.periods(group), group[0].queue
    return Gain(
        kind=kind,
        message=_MESSAGES[kind].format(keys=some(keys), rules=some(rules), queue=queue),
        users=_users(group),
        queue=queue,
        start=iso_time(periods[0]["start_ms"]),
        end=None if any(each.end_ms is None for each in group) else iso_time(periods[-1]["end_ms"]),
        cluster_s=scale.cluster_s(group),
        resource_s=scale.resource_s(group),
        senders=senders[:MOST_NAMED],
        sender_count=len(senders),
        waiters=waiters[:MOST_NAMED],
        waiter_count=len(waiters),
        evidence=sorted(scale.largest_first(group, lambda each: each.seq)[:MOST_NAMED]),
    )
