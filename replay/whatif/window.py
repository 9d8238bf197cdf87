"""Reads the load of a log, or of one window of it."""

from dataclasses import dataclass, replace
from itertools import takewhile

from ...common.errors import SchedlogError
from ...common.moments import AtSeq, AtTime, Moment, When
from ...common.times import iso_time
from ...journal import Position
from ...journal.checkpoint import Checkpoint
from ...scheduler.history.checkpoints import state_in
from ..selection import cycles_holding
from ..slicing import beginning_before
from ..timeline import Timeline
from .extraction import Extractor
from .lateness import Lateness
from .options import Window, named
from .provenance import inherited_distrust
from .record import RecordedLoad
from .resumption import prologue


@dataclass(frozen=True, slots=True)
class Load:
    """The changes are made at `from_ms`. The engine begins with the state in `resumed`, if there is one."""

    record: RecordedLoad
    from_ms: int
    resumed: Checkpoint | None
    imported: bool


def _time_of(timeline: Timeline, moment: Moment) -> int:
    if isinstance(moment, AtTime):
        return moment.time_ms
    if moment.seq <= timeline.start_seq:
        return timeline.span.first_ms
    return next(cycles_holding(timeline, [moment.seq])).time


def _ends(timeline: Timeline, window: Window) -> tuple[int, int]:
    """A window may reach past the log at either end, but not back into what was trimmed."""
    span, ends = timeline.span, list[int]()
    for when, default_ms in ((window.start, span.first_ms), (window.end, span.last_ms)):
        timeline.require_kept(moment := timeline.resolve(when))
        if when is not None and isinstance(moment, AtSeq):
            moment = timeline.locate(when)
        ends.append(default_ms if moment is None else _time_of(timeline, moment))
    first_ms, last_ms = ends
    if first_ms > span.last_ms or last_ms < span.first_ms:
        raise SchedlogError(f"{named('only')} is outside the log, which covers {span}.")
    if first_ms >= last_ms:
        raise SchedlogError(f"{named('only')} must end after it begins: {iso_time(first_ms)}..{iso_time(last_ms)}.")
    return max(first_ms, span.first_ms), min(last_ms, span.last_ms)


def _extract(
    timeline: Timeline, start: Checkpoint | None, after: Position | None, first_ms: int, last_ms: int | None
) -> RecordedLoad:
    extractor, cycles = Extractor(), timeline.cycles(after)
    try:
        if start:
            retained = start.events()
            state = state_in(start, retained)
            if timeline.opening.origin == "imported":  # Else waiting work could start before the window does.
                state.time = max(state.time, first_ms)
            extractor.begin_at(state.time, start.header.position().head, prologue(state, retained))
        return extractor.read(cycles if last_ms is None else takewhile(lambda cycle: cycle.time <= last_ms, cycles))
    except KeyError as error:
        raise SchedlogError(f"The log speaks of {error}, which was not live then. Run `schedlog verify`.") from None


def _read_window(timeline: Timeline, first_ms: int, last_ms: int) -> tuple[RecordedLoad, Checkpoint | None]:
    if first_ms > timeline.span.first_ms:
        start, after = beginning_before(timeline, AtTime(first_ms), exactly=True)
    else:
        start, after = timeline.checkpoint, None
    record = _extract(timeline, start, after, first_ms, last_ms)
    if last_ms < timeline.span.last_ms:
        # Later events tell the run times of the work that was live at the end. Work that runs on for longer than the
        # window's length would last to the window's end however early it started, so that is as far as they matter.
        longer = _extract(timeline, start, after, first_ms, 2 * last_ms - first_ms)
        known = {(app.request.app, app.at_ms): app for app in longer.apps}
        apps = [known.get((app.request.app, app.at_ms), app) for app in record.apps]
        record = replace(record, apps=apps, last_ms=last_ms, open_ended=True)
    return record, start


def read_load(timeline: Timeline, window: Window, start: When | None) -> Load:
    """Reads what was live at the window's start and what arrived within it. `start` is when the changes are made."""
    whole = window == Window()
    if whole:
        record, checkpoint = _extract(timeline, timeline.checkpoint, None, 0, None), timeline.checkpoint
        from_ms = record.first_ms
    else:
        from_ms, last_ms = _ends(timeline, window)
        record, checkpoint = _read_window(timeline, from_ms, last_ms)
    if timeline.opening.origin == "derived" and not record.lateness.seen:  # Its source was not a live log.
        record.lateness = Lateness()
    if not record.apps:
        place = "" if whole else " in that window"
        raise SchedlogError(
            f"{timeline.store.location} has no application{place}, so there is no load to try a change on."
        )
    record.distrust = inherited_distrust(Timeline(timeline.store), record)
    if start is not None:
        quiet = Timeline(timeline.store)
        start_ms = _time_of(quiet, quiet.locate(start))
        if not whole and not from_ms <= start_ms <= record.last_ms:
            raise SchedlogError(f"{named('start')} is {iso_time(start_ms)}, which is outside {named('only')}.")
        from_ms = max(from_ms, min(start_ms, record.last_ms))
    # No engine made an import's state, so that one is built up again from the prologue's inputs.
    imported = timeline.opening.origin == "imported"
    return Load(record, from_ms, None if imported else checkpoint, imported)
