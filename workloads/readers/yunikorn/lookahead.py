"""Answers what a record leaves unsaid from the records around it and from state dumps."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Final

from ....scheduler.core import RUNNING, Ask
from . import records as yk
from .dumps import Dump, DumpedApp, DumpedAsk
from .records import EventCode, EventRecord
from .scratch import DiskDict, Positions

NEARBY: Final = 64  # The records of one step lie within this many of each other.
_CHARGED: Final = yk.RELEASES | {yk.ALLOCATED}


class Lookahead:
    """Indexes the records by ask, application, node and queue. `at` is the position of the record being imported.

    The records are `complete` if none is missing among them and no more will come. Only then does it mean anything
    that some record is absent.
    """

    def __init__(
        self,
        records: Sequence[EventRecord],
        dumps: Sequence[Dump],
        apps: Iterable[DumpedApp] = (),
        complete: bool = False,
    ) -> None:
        self.records, self.dumps, self.complete, self.at = records, dumps, complete, -1
        self.keys, self.apps, self.nodes, self.queues = Positions(), Positions(), Positions(), Positions()
        self._partners = DiskDict[int, int]()  # A placeholder's release and its replacement's allocation, both ways.
        self.resizes = DiskDict[int, bool]()  # Usage that changed with no allocation or release.
        self._charges = DiskDict[int, int]()  # The usage record that goes with an allocation or a release.
        self._index()
        self._gathered = DiskDict[int, bool]()  # The allocations that came before their application ran.
        if complete:
            self._find_gathered()
        self._releases: dict[int, tuple[int, EventRecord] | None] = {}  # By the seq of the ask.
        self._dumped_apps = defaultdict[str, list[DumpedApp]](list)
        self._dumped_asks: dict[tuple[str, str], DumpedAsk] = {}
        for app in [*(app for dump in dumps for app in dump.all_apps), *apps]:
            self._dumped_apps[app.name].append(app)
            for ask in app.asks:
                self._dumped_asks.setdefault((app.name, ask.allocation_key), ask)

    def _index(self) -> None:
        """Lists the records of each object, and pairs those that belong to one step.

        A replaced placeholder's release does not name the real ask. Its partner is the application's next
        allocation.
        """
        replaced: dict[str, int] = {}
        unclaimed: list[tuple[int, EventRecord]] = []  # The changes in usage that are still near enough.
        for index, record in enumerate(self.records):
            kind = record.kind
            if key := record.key:
                self.keys.add(key, index)
            if app := record.app:
                self.apps.add(app, index)
            elif kind[0] == yk.NODE:
                self.nodes.add(record.name, index)
            elif kind[0] == yk.QUEUE:
                self.queues.add(record.name, index)
            if kind in (yk.USAGE_UP, yk.USAGE_DOWN):
                unclaimed.append((index, record))
            elif kind in _CHARGED:
                self._claim_charge(index, record, unclaimed)
            if kind == yk.REPLACED:
                replaced[app] = index
            elif kind == yk.ALLOCATED and (other := replaced.pop(app, None)) is not None:
                self._partners[index], self._partners[other] = other, index
            if unclaimed and unclaimed[0][0] <= index + 1 - NEARBY:
                self.resizes[unclaimed.pop(0)[0]] = True
        for index, _ in unclaimed:
            self.resizes[index] = True

    def _claim_charge(self, index: int, record: EventRecord, unclaimed: list[tuple[int, EventRecord]]) -> None:
        """Pairs an allocation or a release with the nearest earlier change in usage of the same amounts.

        That record names the user and the queue but no ask, so the amounts are the only link.
        """
        kind = yk.USAGE_UP if record.kind == yk.ALLOCATED else yk.USAGE_DOWN
        for at in reversed(range(len(unclaimed))):
            if (charge := unclaimed[at][1]).kind == kind and charge.amounts == record.amounts:
                self._charges[index] = unclaimed.pop(at)[0]
                return

    def _find_gathered(self) -> None:
        """Finds placeholders by when they were allocated, which tells even if nothing ever replaces them.

        A real allocation first makes an Accepted application Running, and then raises its user's usage. So whatever
        is allocated while the application stays Accepted is a placeholder. So is the allocation that completes a
        gang, for which those two records come in the other order.
        """
        accepted: dict[str, list[int]] = {}  # The allocations of each application that is still Accepted.
        just_running: set[str] = set()  # The applications that have begun to run since usage last rose.
        for index, record in enumerate(self.records):
            kind, app = record.kind, record.name
            if kind == yk.USAGE_UP:
                just_running.clear()
            elif kind == yk.ALLOCATED and self._partners.get(index) is None:
                if app in accepted:
                    accepted[app].append(index)
                elif app in just_running and self._charges.get(index) is not None:
                    self._gathered[index] = True
            elif kind in yk.APP_STATES or kind == yk.APP_GONE:
                if app in accepted and yk.APP_STATES.get(kind) == RUNNING:
                    just_running.add(app)
                for place in accepted.pop(app, ()):
                    self._gathered[place] = True
                if kind == yk.APP_ACCEPTED:
                    accepted[app] = []

    def after(self, index: Positions, name: str, until: Container[EventCode] = ()) -> Iterator[tuple[int, EventRecord]]:
        """Yields the later records about one thing, and stops before a kind that is in `until`."""
        for place in index.after(name, self.at):
            record = self.records[place]
            if record.kind in until:
                return
            yield place, record

    def before(self, index: Positions, name: str) -> Iterator[tuple[int, EventRecord]]:
        """Yields the earlier records about one thing, the nearest first."""
        return ((place, self.records[place]) for place in index.before(name, self.at))

    def partner_at(self, place: int) -> EventRecord | None:
        """Returns the other side of the swap to which the record at this position belongs."""
        other = self._partners.get(place)
        return None if other is None else self.records[other]

    def next_of_key(self, key: str, kinds: Container[EventCode]) -> tuple[int, EventRecord] | None:
        """Returns the key's next record of one of these kinds, unless a new ask takes the key first."""
        return next((found for found in self.after(self.keys, key, [yk.ASKED]) if found[1].kind in kinds), None)

    def is_charged_without_allocation(self, key: str) -> bool:
        """Tells whether a node will be charged for the key with no allocation to follow, as only a swap does."""
        later = (record.kind for _, record in self.after(self.keys, key, [yk.ASKED]))
        steps = (kind for kind in later if kind in (yk.PLACED, yk.FREED, yk.ALLOCATED))
        return self.complete and next(steps, None) == yk.PLACED and next(steps, None) != yk.ALLOCATED

    def release_of(self, ask: Ask, live_asks: int) -> EventRecord | None:
        """Returns an allocation's release. Answers are kept, since each resize asks about a whole queue."""
        if len(self._releases) > 2 * live_asks:  # Most are then about asks that have ended.
            self._releases.clear()
        found = self._releases.get(ask.seq)
        if ask.seq not in self._releases or (found and found[0] <= self.at):
            found = self._releases[ask.seq] = self.next_of_key(ask.key, yk.RELEASES)
        return found[1] if found else None

    def partner(self, key: str, kind: EventCode) -> EventRecord | None:
        """Returns the other side of the swap to which the key's current or next record of this kind belongs."""
        here = self.records[self.at] if self.at >= 0 else None
        if here and (here.key, here.kind) == (key, kind) and (other := self.partner_at(self.at)):
            return other
        found = self.next_of_key(key, [kind])
        return self.partner_at(found[0]) if found else None

    def next_dump(self, nanos: int) -> Dump | None:
        return next((dump for dump in self.dumps if dump.nanos >= nanos), None)

    def dumped_app(self, name: str, nanos: int) -> DumpedApp | None:
        """Returns the dumped application that was submitted nearest to that time, because ids are reused."""
        return min(self._dumped_apps.get(name, ()), key=lambda app: abs(app.submission_time - nanos), default=None)

    def dumped_ask(self, app: str, key: str) -> DumpedAsk | None:
        return self._dumped_asks.get((app, key))

    def is_placeholder(self, key: str) -> bool:
        """Tells whether the ask is a placeholder, from the records of it that are still to come.

        Only a placeholder is allocated before its application runs, is replaced, times out once placed, or is found
        not to match.
        """
        if self._gathered.get(self.at) and self.records[self.at].key == key:  # It was recovered, so it has no ask.
            return True
        placed = False
        for place, record in self.after(self.keys, key, [yk.ASKED]):
            placed = placed or record.kind == yk.ALLOCATED
            if self._gathered.get(place) or record.kind in (yk.REPLACED, yk.TIMED_OUT):
                return True
            if "not matching placeholder" in record.message:
                return True
            if placed and record.kind == yk.ASK_TIMED_OUT:
                return True
        return False

    def owner(self, app: str) -> tuple[str | None, str | None]:
        """Returns the user and the queue that the application's later records point to."""
        queue = None
        for index, record in self.after(self.apps, app):
            if record.kind == yk.APP_GONE:
                break
            if record.kind in (yk.JOINED, yk.LEFT):
                queue = queue or record.name
            elif record.kind in _CHARGED and (at := self._charges.get(index)) is not None:
                charge = self.records[at]
                if queue in (None, charge.reference):
                    return charge.name, charge.reference
        return None, queue

    def node_of(self, key: str) -> str | None:
        """Finds the node of an allocation that was placed before the records begin.

        The node is named when it gets the room back. A placeholder that is replaced in place gives none back, so its
        real ask is followed. Work that is lost with its node is on the next node to go.
        """
        real = self.partner(key, yk.REPLACED)
        if freed := self.next_of_key(key, [yk.FREED]):
            return freed[1].name
        if real and not self.next_of_key(real.key, [yk.PLACED]):
            dumped = self.dumped_ask(real.app, real.key)
            if dumped and dumped.node_id:
                return dumped.node_id
            if freed := self.next_of_key(real.key, [yk.FREED]):
                return freed[1].name
            key = real.key
        if lost := self.next_of_key(key, [yk.LOST_WITH_NODE, yk.REPLACED]):
            later = self.records[lost[0] : lost[0] + 50 * NEARBY]
            return next((record.name for record in later if record.kind == yk.NODE_GONE), None)
        return None
