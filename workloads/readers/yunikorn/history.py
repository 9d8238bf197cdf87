"""Writes ranges of records and the dumps among them, in order, for both file imports and live ones."""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Final

from ....common.progress import Progress
from ....scheduler.core import ROOT
from ....schemas import events as ev
from ...importing.import_writer import ImportWriter
from ...importing.options import Imported
from . import records as yk
from .dumps import Dump, DumpedApp
from .lookahead import Lookahead
from .ranges import RecordRange
from .reconciled_state import ReconciledState
from .reconciling import GapRecovery, Reconciler
from .records import EventRecord
from .translation import UNEXPLAINED_RESIZE, translate
from .versions import Versions, changes_quota

_DUMP_TAKES_NANOS: Final = 1_000_000_000
_PROGRESS_EVERY: Final = 4096


def _places_of(dumps: Sequence[Dump], records: Sequence[EventRecord]) -> list[int]:
    """Returns for each dump the position of the first record that is later. The dumps are in order of time."""
    places: list[int] = []
    for dump in dumps:
        start = places[-1] if places else 0
        later = (place for place, record in enumerate(records[start:], start) if record.nanos > dump.nanos)
        places.append(next(later, len(records)))
    return places


class RangeImporter:
    """Imports one range of records after another.

    If `live`, every commit says which record it ends with, and any later record in hand may have raced a dump.
    """

    def __init__(self, writer: ImportWriter, imported: Imported, *, live: bool = False) -> None:
        self.writer, self.imported, self.live = writer, imported, live
        self.reconciled = ReconciledState(writer, imported, live)
        self.versions = Versions(writer.state)
        self.progress: Progress | None = None
        self.total: int | None = None
        self._whole = True  # Nothing is known to be missing since the last dump, or since YuniKorn started.
        self._resized: set[str] | None = None if writer.state.seq else set()
        self._last_nanos = (writer.state.time + 1) * yk.NANOS_PER_MS if writer.state.seq else 0
        self._other_apps: set[str] = set()
        self._other_nodes: set[str] = set()

    def play(
        self, span: RecordRange, dumps: Sequence[Dump], apps: Iterable[DumpedApp] = (), stop: int | None = None
    ) -> None:
        """Writes the range, reconciling with each dump at its time. Records from `stop` on only serve as lookahead."""
        records, reconciled = self.versions.current(span, dumps), self.reconciled
        stop = len(records) if stop is None else stop
        reconciled.lookahead = lookahead = Lookahead(records, dumps, apps, not self.live and not span.missing)
        for dump in dumps:
            self._other_apps |= dump.other_apps
            self._other_nodes |= dump.other_nodes
        places = _places_of(dumps, records)
        if span.gaps:
            self._bridge(span, dumps[0] if dumps else None, places[0] if dumps else len(records))
        self._reached(span, 0)
        done = 0
        for dump, place in [*zip(dumps, places, strict=True), (None, stop)]:
            for lookahead.at, record in enumerate(records[done : min(place, stop)], done):
                self._take(record)
                self._reached(span, lookahead.at + 1)
            done = max(done, min(place, stop))
            if done == len(records) and span.missing:
                self.gap(span.missing)
                span.missing = None
            if dump is not None:
                self._reconcile(dump, records[done:])

    def gap(self, gap: ev.Gap) -> None:
        self.writer.record(gap)
        self.imported.notes.append(gap.text)

    def lose_track(self) -> None:
        """Notes that records are missing, so that the next dump corrects the log without reporting differences."""
        self._whole, self._resized = False, None

    def _reached(self, span: RecordRange, count: int) -> None:
        if self.live and span.instance and span.first_id is not None:
            self.writer.source = (span.instance, span.first_id + count - 1)

    def _bridge(self, span: RecordRange, dump: Dump | None, end: int) -> None:
        """Records the gaps before a range, and brings the log's state to where the range begins."""
        self.reconciled.at(span.records[0].nanos if span.records else dump.nanos if dump else 0)
        for gap in span.gaps:
            self.gap(gap)
        from_start = span.first_id == 0
        recovery = GapRecovery(self.reconciled, dump, end)
        if dump or from_start:
            recovery.drop_what_ended()
        if not from_start:
            recovery.add_what_began()
        self.lose_track()

    def _take(self, record: EventRecord) -> None:
        imported = self.imported
        imported.rows += 1
        if self.progress and not imported.rows % _PROGRESS_EVERY:
            self.progress(imported.rows, self.total)
        self._last_nanos = max(self._last_nanos, record.nanos)
        self.reconciled.at(record.nanos)
        if record.app in self._other_apps or (record.kind[0] == yk.NODE and record.name in self._other_nodes):
            cause = "of another partition"
        else:
            cause = translate(self.reconciled, record)
        if cause == UNEXPLAINED_RESIZE and self._resized is not None:
            self._resized.add(record.reference)
        if self.versions.is_1_5 and changes_quota(record) and not self.reconciled.lookahead.next_dump(record.nanos):
            imported.adjusted.add("a quota change with no state dump after it; 1.5.0 sends the old value", record.name)
        if cause:
            imported.skipped.add(cause, record.name)

    def _reconcile(self, dump: Dump, later: Sequence[EventRecord]) -> None:
        """Compares the log with a dump. If the dump shows activity after the last record, a gap is written first."""
        if not later and (dump.last_activity() > self._last_nanos or not self._last_nanos):
            if self.live and self.writer.state.queues:
                return  # Its records are still to come.
            self.reconciled.at(dump.nanos)
            self.gap(ev.Gap("no-events", "No events lead up to this state dump, so what it adds is dated from it."))
            self.lose_track()
        self.reconciled.at(dump.nanos)
        horizon = dump.nanos + _DUMP_TAKES_NANOS
        racing = later if self.live else list(takewhile(lambda record: record.nanos <= horizon, later))
        self.imported.rows += 1
        Reconciler(self.reconciled, dump, racing, self._whole, self._resized).run()
        self.writer.ensure_queue(ROOT, inferred=True)
        self._whole = True
        if not racing:
            self._resized = set()
