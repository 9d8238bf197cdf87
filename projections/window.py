"""The stretch of a log that a report covers, and its days and months in a time zone."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import Final

from ..schemas.errors import SchedlogError
from ..schemas.moments import AtSeq, AtTime, When, parse_moment, resolve_moment
from ..schemas.times import MAX_TIME_MS, from_datetime, iso_time, to_datetime
from .cache import Projection
from .database import rows
from .units import Exact, seconds

_ENDS_IN_ZONE: Final = re.compile(r"(z|utc|gmt|[t\s][0-9][0-9:.,]*\s*[+-]\s*[0-9:]+)\s*$", re.IGNORECASE)


@dataclass(frozen=True)
class Heading:
    """What a report covers: `seq` and `head` name the last commit that it knows."""

    seq: int
    head: str
    start: str
    end: str
    seconds: Exact


@dataclass(frozen=True)
class Window:
    """It holds the events from `start_ms` up to `before_ms`, which is `end_ms` unless the log ends first."""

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

    def heading(self, projection: Projection) -> tuple[int, str, str, str, Exact]:
        """The fields of a `Heading`."""
        period = self.text(self.start_ms), self.text(self.end_ms), seconds(self.end_ms - self.start_ms)
        return projection.position.seq, projection.position.head, *period

    def days(self, monthly: bool) -> dict[int, str]:
        """The date at the window's start and at each midnight in it, or only at those that begin a month."""
        day = self.local(self.start_ms).date()
        days = {self.start_ms: day.isoformat()}
        while True:
            day = (day.replace(day=1) + timedelta(31)).replace(day=1) if monthly else day + timedelta(1)
            if (midnight_ms := from_datetime(datetime.combine(day, time(), self.zone))) >= self.before_ms:
                return days
            days[midnight_ms] = day.isoformat()


def find_window(projection: Projection, start: When | None, end: When | None, zone: tzinfo) -> Window:
    first_ms, last_ms = projection.start_ms, projection.end_ms
    start_ms = first_ms if start is None else _time_of(projection, start, zone)
    before_ms = last_ms + 1 if end is None else _time_of(projection, end, zone)
    if start is not None and end is not None and start_ms >= before_ms:
        raise SchedlogError(f"The window is empty: its start, {start}, is not before its end, {end}.")
    if start_ms > last_ms or before_ms <= first_ms:
        raise SchedlogError(
            f"The window is outside the log, which is from {iso_time(first_ms)} to {iso_time(last_ms)}."
        )
    return Window(max(start_ms, first_ms), min(before_ms, last_ms), min(before_ms, last_ms + 1), zone)


def _time_of(projection: Projection, when: When, zone: tzinfo) -> int:
    moment = resolve_moment(when, lambda: projection.start_ms, lambda: projection.end_ms)
    if isinstance(moment, AtSeq):
        if not 1 <= moment.seq <= projection.position.seq:
            raise SchedlogError(f"The log has no seq {moment.seq}; its last is {projection.position.seq}.")
        return rows(projection.connection, "time_of_seq", seq=moment.seq)[0][0]
    zoned = when.tzinfo if isinstance(when, datetime) else _ENDS_IN_ZONE.search(str(when))
    if zoned or not isinstance(parse_moment(when), AtTime) or not -86_400_000 <= moment.time_ms <= MAX_TIME_MS:
        return moment.time_ms
    local = to_datetime(moment.time_ms).replace(tzinfo=zone)
    # A day has one beginning, even where the clocks change at midnight.
    if local.utcoffset() != local.replace(fold=1).utcoffset() and local.time() != time():
        raise SchedlogError(
            f"The clocks of {zone} skip or repeat {local:%Y-%m-%d %H:%M}; add an offset, as in {local.isoformat()}."
        )
    return from_datetime(local)
