"""Finds the period that a report covers, and its days and months in a time zone."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo

from ..common.errors import SchedlogError
from ..common.moments import AtSeq, When, is_now, resolve_moment
from ..common.times import from_datetime, iso_time, to_datetime
from ..journal.vouching import before_start
from .database import rows
from .projection import Projection
from .units import Exact, seconds


@dataclass(frozen=True)
class LogExtent:
    """Describes one of several logs: the last commit that a report knows, and its first and last time."""

    name: str
    location: str
    seq: int
    head: str
    start: str
    end: str


@dataclass(frozen=True)
class Sources:
    """`seq` and `head` name the last commit that a report knows. Of several logs, `logs` has them instead.

    `losses` has a sentence for each time that a log went on without events that it had lost, and `starts` one for
    each log that begins at a checkpoint.
    """

    seq: int | None
    head: str | None
    logs: list[LogExtent]
    losses: list[str]
    starts: list[str]


@dataclass(frozen=True)
class Heading(Sources):
    """Says what a report covers."""

    start: str
    end: str
    seconds: Exact


def sources_of(
    projection: Projection, text: Callable[[int], str] = iso_time
) -> tuple[int | None, str | None, list[LogExtent], list[str], list[str]]:
    """Returns the fields of `Sources`, in order."""
    extents = [
        LogExtent(name, log.location, log.position.seq, log.position.head, text(log.start_ms), text(log.end_ms))
        for name, log in projection.logs.items()
    ]
    notes = projection.losses, projection.starts
    return (None, None, extents, *notes) if extents[1:] else (extents[0].seq, extents[0].head, [], *notes)


@dataclass(frozen=True)
class Window:
    """Describes a period with the events from `start_ms` up to but not including `before_ms`.

    `before_ms` equals `end_ms`, unless the log ends first. Then it is 1 ms later, to take in the last events.
    """

    start_ms: int
    end_ms: int
    before_ms: int
    zone: tzinfo

    def local(self, time_ms: int) -> datetime:
        return to_datetime(time_ms).astimezone(self.zone)

    def text(self, time_ms: int) -> str:
        if self.zone is UTC:
            return iso_time(time_ms)
        return self.local(time_ms).isoformat(timespec="milliseconds" if time_ms % 1000 else "seconds")

    def heading(
        self, projection: Projection
    ) -> tuple[int | None, str | None, list[LogExtent], list[str], list[str], str, str, Exact]:
        """Returns the fields of a `Heading`, in order."""
        period = self.text(self.start_ms), self.text(self.end_ms), seconds(self.end_ms - self.start_ms)
        return *sources_of(projection, self.text), *period

    def clipped(self, first_ms: int, last_ms: int) -> "Window | None":
        """Returns the part of the window that lies between a log's first and last event, if any does."""
        if self.start_ms > last_ms or self.before_ms <= first_ms:
            return None
        start_ms, end_ms = max(self.start_ms, first_ms), min(self.end_ms, last_ms)
        return Window(start_ms, end_ms, min(self.before_ms, last_ms + 1), self.zone)

    def parts(self, projection: Projection) -> "dict[str, Window]":
        """Returns each log's part of the window. A log counts only from its first event to its last."""
        clipped = {name: self.clipped(log.start_ms, log.end_ms) for name, log in projection.logs.items()}
        return {name: part for name, part in clipped.items() if part}

    def days(self, monthly: bool) -> dict[int, str]:
        """Returns the date at the window's start and at each midnight in it, or only at those that begin a month."""
        day = self.local(self.start_ms).date()
        days = {self.start_ms: day.isoformat()}
        while True:
            day = (day.replace(day=1) + timedelta(31)).replace(day=1) if monthly else day + timedelta(1)
            if (midnight_ms := from_datetime(datetime.combine(day, time(), self.zone))) >= self.before_ms:
                return days
            days[midnight_ms] = day.isoformat()


def find_window(
    projection: Projection, start: When | None, end: When | None, zone: tzinfo, until_ms: int = 0
) -> Window:
    """Resolves the two ends of a report, and cuts off what lies outside the logs.

    What lies before a checkpoint at which a log begins did happen, so a window that reaches there is refused.
    `until_ms` is a time after the last event up to which nothing is known to have changed.
    """
    first_ms, last_ms = projection.start_ms, max(projection.end_ms, until_ms)
    start_ms = first_ms if start is None else _time_of(projection, start, zone)
    before_ms = last_ms + 1 if end is None or is_now(end) else _time_of(projection, end, zone)
    if start is not None and end is not None and start_ms >= before_ms:
        raise SchedlogError(f"The window is empty: its start, {start}, is not before its end, {end}.")
    for log in projection.logs.values():
        if log.start_seq and start is not None and start_ms < log.start_ms:
            raise before_start(log.store, f"The window from {start}")
        if log.start_seq and before_ms <= log.start_ms:
            raise before_start(log.store, f"The window up to {end}")
    window = Window(start_ms, before_ms, before_ms, zone).clipped(first_ms, last_ms)
    if window is None:
        logs = "log, which is" if len(projection.logs) == 1 else "logs, which are"
        raise SchedlogError(f"The window is outside the {logs} from {iso_time(first_ms)} to {iso_time(last_ms)}.")
    return window


def _time_of_seq(projection: Projection, name: str, seq: int) -> int:
    names = list(projection.logs)
    if not name and names[1:]:
        raise SchedlogError(f"Each log has its own #{seq}. Name one, as in '{names[0]}#{seq}', or give a time.")
    name = name or names[0]
    if name not in names:
        raise SchedlogError(f"No log is named {name[:200]!r}; choose from {', '.join(names)}.")
    if not 1 <= seq <= (last := projection.logs[name].position.seq):
        raise SchedlogError(f"The log {name + ' ' if names[1:] else ''}has no seq {seq}; its last is {last}.")
    if seq < projection.logs[name].start_seq:
        raise before_start(projection.logs[name].store, f"Event #{seq}")
    return rows(projection.connection, "time_of_seq", log=name, seq=seq)[0][0]


def _time_of(projection: Projection, when: When, zone: tzinfo) -> int:
    """Resolves a WHEN to a time. A seq may name its log, and a time without an offset is in `zone`."""
    name, mark, seq = str(when).strip().rpartition("#")
    moment = resolve_moment(mark + seq if mark else when, lambda: projection.start_ms, lambda: projection.end_ms, zone)
    return _time_of_seq(projection, name, moment.seq) if isinstance(moment, AtSeq) else moment.time_ms
