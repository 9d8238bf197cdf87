"""Finds the ask that an allocation's records are about, in releases that give allocations ids of their own.

The records of asks and nodes always hold the ask's key. An application's record of an allocation or a release holds:

- in 1.4, a random UUID, which no record links to the key;
- in 1.5, the key and `-0` (`-1` and so on if the ask repeats), but the bare key for a pod that was recovered;
- from 1.6 on, the key.

Keys are free text, and `web-0` is a common one, so the ending alone proves nothing. No record names its release.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Final

from msgspec import structs

from ....scheduler.core import ALLOCATED, State
from . import records as yk
from .dumps import Dump
from .lookahead import NEARBY
from .records import EventRecord, events_of_1_4, repeated_ask
from .scratch import DiskDict, Positions

_UUID: Final = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_ENDS: Final = (yk.FREED, yk.ASK_CANCELLED, yk.ASK_TIMED_OUT)


class AllocationIds:
    """Reads one range of records in order. `is_1_5` is None until something shows the release."""

    def __init__(
        self, state: State, records: Sequence[EventRecord], dumps: Sequence[Dump], is_1_5: bool | None
    ) -> None:
        self.is_1_5 = is_1_5
        self._state, self._records = state, records
        self._keys = DiskDict[tuple[str, str], str]()  # By application and allocation id.
        for ask in (ask for dump in dumps for ask in dump.asks.values() if ask.node_id):
            self._keys[ask.application_id, ask.allocation_id or ask.allocation_key] = ask.allocation_key
        self._pending = DiskDict[tuple[str, str], bool | None]()  # By application and key, as far as read.
        self._charged: dict[str, int] = {}  # The index of each key's placement that no allocation has followed yet.
        self._ends = Positions()
        for index, record in enumerate(records):
            if record.kind in _ENDS:
                self._ends.add(record.reference, index)

    def keyed(self) -> Iterator[EventRecord]:
        """Yields the records, each with the ask's key where it had the allocation's id."""
        for index, record in enumerate(self._records):
            kind, key = record.kind, record.reference
            if kind == yk.ASKED:
                self._pending[record.name, key] = True
            elif kind == yk.PLACED:
                self._charged[key] = index
            elif kind == yk.FREED:
                self._charged.pop(key, None)
            elif kind == yk.ALLOCATED:
                self._keys[record.name, record.reference] = key = self._allocated(index, record)
                self._pending[record.name, key] = False
                self._charged.pop(key, None)
            elif kind in yk.RELEASES:
                key = self._keys.get((record.name, key)) or self._released(index, record)
                self._pending[record.name, key] = None
            yield record if key == record.reference else structs.replace(record, reference=key)

    def _is_pending(self, app: str, key: str) -> bool | None:
        """Tells whether the ask is pending, or returns None if the application is not known to have the key."""
        ask = self._state.asks.get(key)
        return self._pending.get((app, key), ask.state != ALLOCATED if ask and ask.app.name == app else None)

    def _allocated(self, index: int, record: EventRecord) -> str:
        """Finds the key of an allocation's ask, from the placement just before it or else from the pending asks."""
        app, given = record.name, record.reference
        stem = given.removesuffix("-0")
        # The placement comes just before, except in a swap on one node. Then only the pending ask tells.
        charged = sorted({given, stem} & self._charged.keys(), key=self._charged.__getitem__)
        pending = [key for key in dict.fromkeys((stem, given)) if self._is_pending(app, key)]
        if len(pending) == 2 and self.is_1_5 is not None:
            return stem if self.is_1_5 else given
        if not charged:  # A placement in an earlier poll left its ask holding the node.
            charged = [key for key in pending if (ask := self._state.asks.get(key)) and (ask.node or ask.reservation)]
        if charged or len(pending) == 1:
            key = (charged or pending)[-1]
            if key in pending or key != given:  # It was not recovered, so its id is in the release's own style.
                self.is_1_5 = key != given
            return key
        if pending or given in self._state.foreign or self._is_pending(app, given) is not None:
            return given
        self._refuse_unlinked(index, record)
        # The history starts here. If the key ends as it was given, the pod was recovered.
        recovered = given in self._ends and stem not in self._ends
        return self._keys.get((app, given)) or (stem if self.is_1_5 and not recovered else given)

    def _refuse_unlinked(self, index: int, record: EventRecord) -> None:
        """Refuses the records if another ask was just placed and never allocated, which lost records cannot explain."""
        app, given = record.name, record.reference
        stem, _, number = given.rpartition("-")
        if number.isdigit() and self._keys.get((app, f"{stem}-0")) == stem and stem in self._charged:
            raise repeated_ask(app, stem)
        if not _UUID.fullmatch(given) or given in self._ends or self._keys.get((app, given)):
            return
        for earlier in self._records[max(0, index - NEARBY) : index]:
            placed = earlier.kind == yk.PLACED and earlier.amounts == record.amounts and earlier.key in self._charged
            if placed and (self._is_pending(app, earlier.key) or not self._has_usage_near(index)):
                raise events_of_1_4(f"{app} has the allocation {given} for the ask {earlier.key}")

    def _has_usage_near(self, index: int) -> bool:
        """Tells whether a usage record is close by. From 1.5 on, every allocation and release comes with one."""
        return any(each.kind[0] == yk.USER for each in self._records[max(0, index - NEARBY) : index + NEARBY])

    def _released(self, index: int, record: EventRecord) -> str:
        """Finds the key of a release whose allocation was made before these records."""
        app, given = record.name, record.reference
        stem = given.removesuffix("-0")
        if stem == given:
            self._refuse_unlinked_release(index, record)
            return given
        if self.is_1_5 is False:
            return given
        running = [key for key in (given, stem) if self._is_pending(app, key) is False]
        if self._keys.get((app, f"{given}-0")) == given:
            return stem  # The allocation of that key has another id.
        if len(running) == 1 or (running and self.is_1_5):
            return running[-1]
        # The node is freed under the ask's key at once, and the ask is removed close by. Else the version decides.
        near_stem, near_given = self._distance(index, stem), self._distance(index, given)
        frees_node = record.kind not in (yk.REPLACED, yk.LOST_WITH_NODE)
        if frees_node and given not in self._ends and stem in self._ends and near_stem <= NEARBY:
            self.is_1_5 = True
        return stem if near_stem < near_given or (self.is_1_5 and near_stem == near_given) else given

    def _refuse_unlinked_release(self, index: int, record: EventRecord) -> None:
        given = record.reference
        if given in self._ends or given in self._state.asks or not _UUID.fullmatch(given):
            return
        for later in self._records[index + 1 : index + 3]:
            if later.kind == yk.FREED and later.amounts == record.amounts and not self._has_usage_near(index):
                raise events_of_1_4(f"{record.name} has the allocation {given} for the ask {later.key}")

    def _distance(self, index: int, key: str) -> int:
        """Counts the records from here to the nearest one that frees the key's node or removes its ask."""
        nearest = [*islice(self._ends.before(key, index), 1), *islice(self._ends.after(key, index - 1), 1)]
        return min((abs(place - index) for place in nearest), default=len(self._records))
