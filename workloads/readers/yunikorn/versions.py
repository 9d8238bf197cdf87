"""Rewrites the records of YuniKorn 1.5 as later releases would have sent them."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import structs

from ....scheduler.core import ROOT, State
from . import records as yk
from .allocation_ids import AllocationIds
from .dumps import Dump, positive
from .ranges import RecordRange
from .records import EventCode, EventRecord, events_of_1_4
from .scratch import RecordFile


class Versions:
    """`is_1_5` is what the running instance has shown so far. A restart may be an upgrade, so it starts afresh."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.is_1_5: bool | None = None

    def current(self, span: RecordRange, dumps: Sequence[Dump]) -> Sequence[EventRecord]:
        records = span.records
        if any(gap.reason == "restart" for gap in span.gaps):
            self.is_1_5 = None
        for dump in dumps:
            if dump.release == "1.4" and records:
                raise events_of_1_4("its state dump shows the release")
            if dump.release:
                self.is_1_5 = dump.release == "1.5"
        for record in records:
            if record.kind == yk.APP_REJECTED_IN_1_4:
                raise events_of_1_4(f"the rejection of {record.name} has that release's code")
            if record.kind in (yk.APP_NEW_UNTIL_1_5, yk.APP_STARTING):
                self.is_1_5 = True
        ids = AllocationIds(self._state, records, dumps, self.is_1_5)
        keyed = RecordFile(map(_with_todays_code, ids.keyed()))
        if ids.is_1_5 and not self.is_1_5:  # The records before the first sign of it are read again.
            keyed = RecordFile(map(_with_todays_code, AllocationIds(self._state, records, dumps, True).keyed()))
        self.is_1_5 = ids.is_1_5
        return (RecordFile(_with_new_quotas(keyed.since(), dumps)) if self.is_1_5 and dumps else keyed).since()


def _with_todays_code(record: EventRecord) -> EventRecord:
    return structs.replace(record, kind=yk.APP_NEW) if record.kind == yk.APP_NEW_UNTIL_1_5 else record


def changes_quota(record: EventRecord) -> bool:
    return record.kind in (yk.QUEUE_MAX, yk.QUEUE_GUARANTEED) and record.name != ROOT


def _with_new_quotas(records: Sequence[EventRecord], dumps: Sequence[Dump]) -> Iterator[EventRecord]:
    """1.5.0 sends a quota's old value, and 1.5.1 its new one. The next dump shows which of the two this is.

    With old values, each change takes its value from the next, and the last from the dump.
    """
    moments = [dump.nanos for dump in dumps]
    changes = defaultdict[tuple[int, str, EventCode], list[int]](list)
    for index, record in enumerate(records):
        if changes_quota(record):
            changes[bisect_left(moments, record.nanos), record.name, record.kind].append(index)
    shifted: dict[int, EventRecord] = {}
    for (number, path, kind), places in changes.items():
        if number < len(dumps) and (queue := dumps[number].queues.get(path)):
            final = (queue.max_resource if kind == yk.QUEUE_MAX else queue.guaranteed_resource) or {}
            if records[places[-1]].size != positive(final):
                values = [*(records[index].amounts for index in places[1:]), tuple(sorted(final.items()))]
                for index, amounts in zip(places, values, strict=True):
                    shifted[index] = structs.replace(records[index], amounts=amounts)
    return (shifted.get(index, record) for index, record in enumerate(records))
