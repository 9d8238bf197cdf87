"""A moment in a log as people name it (WHEN): `now`, `#seq`, a time with or without a date, or an offset."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from fractions import Fraction
from time import time_ns
from typing import Final, TypeAlias

from .errors import SchedlogError
from .times import any_time, from_datetime, to_datetime

_UNIT_NAMES: Final = {
    1: "ms",
    1000: "s sec secs second seconds",
    60_000: "m min mins minute minutes",
    3_600_000: "h hr hrs hour hours",
    86_400_000: "d day days",
    604_800_000: "w week weeks",
}
_UNIT_MS: Final = {name: length_ms for length_ms, names in _UNIT_NAMES.items() for name in names.split()}
_TERM: Final = re.compile(r"\s*([0-9]{1,15}(?:\.[0-9]{1,15})?)\s*([a-z]+)")
_SEQ: Final = re.compile(r"#\s*([0-9][0-9,_]{0,24})")
_YEAR_FIRST: Final = re.compile(r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})(?:(?:T|\s+)([0-9]{1,2})(.*))?")
_MONTH: Final = re.compile(r"[0-9]{4}[-/][0-9]{1,2}")
_YEAR_LAST: Final = re.compile(r"[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2,4}\b")
_TIME_OF_DAY: Final = re.compile(r"([0-9]{1,2})(:[0-9]{2}.*)")
_FORMS: Final = "write now, '#120' for a seq, a time such as 09:22 or 2026-01-31T09:22:00Z, or an offset such as -2h"


@dataclass(frozen=True, slots=True)
class AtSeq:
    seq: int


@dataclass(frozen=True, slots=True)
class AtTime:
    time_ms: int


@dataclass(frozen=True, slots=True)
class Offset:
    """A time given as `length_ms` before the log's last event, or after its first."""

    length_ms: int
    from_end: bool


@dataclass(frozen=True, slots=True)
class TimeOfDay:
    """A time without a date. `clock` has its zone."""

    clock: time

    def on_day_of(self, time_ms: int) -> AtTime:
        return _at(datetime.combine(self._day_of(time_ms), self.clock))

    def within(self, first_ms: int, last_ms: int) -> AtTime:
        """Takes the log's only day, or else the only day on which the log covers this time."""
        first, last = self._day_of(first_ms), self._day_of(last_ms)
        if first == last:
            return self.on_day_of(first_ms)
        # Every day between the two ends is covered whole, so four days settle whether there are several.
        days = (first + timedelta(count) for count in range(min((last - first).days + 1, 4)))
        times = (datetime.combine(day, self.clock) for day in days)
        covered = [each for each in times if first_ms <= from_datetime(each) <= last_ms]
        if len(covered) == 1:
            return _at(covered[0])
        text = self.clock.replace(tzinfo=None).isoformat()
        raise SchedlogError(
            f"{text} comes {'more than once' if covered else 'on no day'} in the log, which runs from "
            f"{any_time(first_ms)} to {any_time(last_ms)}. Put the date first, as in {first}T{self.clock.isoformat()}."
        )

    def _day_of(self, time_ms: int) -> date:
        try:
            return to_datetime(time_ms).astimezone(self.clock.tzinfo).date()
        except OverflowError:
            raise SchedlogError(f"No calendar has a day for {any_time(time_ms)}. Give a date or a seq.") from None


@dataclass(frozen=True, slots=True)
class Now:
    """The present if a writer serves the log. Any other log stands still, so there it is the last event's time."""


Moment: TypeAlias = AtSeq | AtTime
When: TypeAlias = str | int | date
"""What the API takes for a moment: text as on the command line, a seq, a date or a datetime (UTC without a zone)."""


def parse_duration(text: str) -> int:
    """Returns the milliseconds in `90s`, `1h30m` or `1.5 days`. Raises ValueError."""
    terms = _TERM.findall(text.lower())
    if not terms or _TERM.sub("", text.lower()).strip() or any(unit not in _UNIT_MS for _, unit in terms):
        raise ValueError("a length of time is a number and one of ms, s, m, h, d or w, as in 90s or 1h30m")
    return round(sum(Fraction(number) * _UNIT_MS[unit] for number, unit in terms))


def _at(local: datetime) -> AtTime:
    # A day has one beginning, even where the clocks change at midnight.
    if local.utcoffset() != local.replace(fold=1).utcoffset() and local.time() != time():
        raise SchedlogError(
            f"The clocks of {local.tzinfo} skip or repeat {local:%Y-%m-%d %H:%M}; "
            f"add an offset, as in {local.isoformat()}."
        )
    return AtTime(from_datetime(local))


def _in_zone(moment: datetime, zone: tzinfo) -> AtTime:
    return AtTime(from_datetime(moment)) if moment.tzinfo else _at(moment.replace(tzinfo=zone))


def _parse_time(text: str, zone: tzinfo) -> AtTime | TimeOfDay:
    text = re.sub(r"\s*(UTC|GMT)$", "Z", text.upper())
    if parts := _TIME_OF_DAY.fullmatch(text):
        try:
            clock = time.fromisoformat(f"{parts[1]:0>2}{parts[2].replace(' ', '')}")
        except ValueError:
            raise ValueError("a time of day runs from 00:00 to 23:59:59, as in 09:22 or 21:22:30") from None
        return TimeOfDay(clock.replace(tzinfo=clock.tzinfo or zone))
    return _in_zone(_parse_date(text), zone)


def _parse_date(text: str) -> datetime:
    if parts := _YEAR_FIRST.fullmatch(f"{text}-1" if _MONTH.fullmatch(text) else text):
        year, month, day, hour, rest = parts.groups()
        return datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hour or 0:0>2}{(rest or '').replace(' ', '')}")
    if _YEAR_LAST.match(text):
        raise ValueError("day and month could be either way round; put the year first, as in 2026-01-31")
    if re.match(r"[0-9]{8}T", text):
        return datetime.fromisoformat(text)
    raise ValueError(_FORMS)


def is_now(when: When | None) -> bool:
    return isinstance(when, str) and when.strip().lower() == "now"


def parse_moment(when: When, zone: tzinfo = UTC) -> Moment | Offset | TimeOfDay | Now:
    """Reads a WHEN without looking at any log. A time that names no zone is in `zone`."""
    if is_now(when):
        return Now()
    if isinstance(when, datetime):
        return _in_zone(when, zone)
    if isinstance(when, int):
        return AtSeq(when)
    text = str(when).strip()  # A date reads as its ISO form.
    try:
        if seq := _SEQ.fullmatch(text):
            return AtSeq(int(re.sub("[,_]", "", seq[1])))
        if text.startswith(("-", "+")):
            return Offset(parse_duration(text[1:]), from_end=text[0] == "-")
        return _parse_time(text, zone)
    except (ValueError, OverflowError) as error:
        raise SchedlogError(f"{text[:60]!r} is not a moment: {error}.") from None


def resolve_moment(when: When, first_ms: Callable[[], int], last_ms: Callable[[], int], zone: tzinfo = UTC) -> Moment:
    """Turns a WHEN into a seq or a time. It asks for the log's first or last time only if the WHEN counts from it.

    `now` is the last time here, so a caller that knows of a live writer puts the present in its place first.
    """
    moment = parse_moment(when, zone)
    if isinstance(moment, TimeOfDay):
        return moment.within(first_ms(), last_ms())
    if isinstance(moment, Now):
        return AtTime(last_ms())
    if not isinstance(moment, Offset):
        return moment
    return AtTime(last_ms() - moment.length_ms if moment.from_end else first_ms() + moment.length_ms)


def holds_until(last_ms: int, clock: str | None, clock_offset_ms: int | None) -> int:
    """Returns the latest time that a log describes. On the wall clock that is now: an idle writer writes nothing."""
    return max(last_ms, time_ns() // 1_000_000 + (clock_offset_ms or 0)) if clock == "wall" else last_ms


@dataclass(frozen=True, slots=True)
class Span:
    """What a log covers. One that begins at a checkpoint has the checkpoint's time as `first_ms`."""

    last_seq: int
    first_ms: int
    last_ms: int
    first_seq: int = 1

    def __str__(self) -> str:
        return f"#{self.first_seq} to #{self.last_seq}, from {any_time(self.first_ms)} to {any_time(self.last_ms)}"


def locate_moment(when: When, span: Span, until_ms: int) -> Moment:
    """Resolves a WHEN that stands for one point in a log, and raises if the log does not cover that point.

    `until_ms` comes from `holds_until`. The two ends of a range go through `resolve_moment` instead, since a range may
    reach past the log.
    """
    moment = resolve_moment(when, lambda: span.first_ms, lambda: span.last_ms)
    if isinstance(moment, AtSeq):
        # A checkpoint holds the state after the event before the first.
        inside, named = max(1, span.first_seq - 1) <= moment.seq <= span.last_seq, f"#{moment.seq}"
    else:
        inside, named = span.first_ms <= moment.time_ms <= until_ms, any_time(moment.time_ms)
    if not inside:
        raise SchedlogError(f"{named} is outside the log, which covers {span}.")
    return moment
