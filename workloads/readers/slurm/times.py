"""Reads times in whatever SLURM_TIME_FORMAT sacct ran under, provided that the file gives them one reading."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Final
from zoneinfo import ZoneInfo, available_timezones

from dateutil import parser

from ....common.options import option
from ....common.zones import find_zone
from . import values
from .columns import TIMES, NumberedRow

_is_standard: Final = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d(?::?\d\d)?)?|\d{9,11}|unknown|none|", re.IGNORECASE
).fullmatch
_CLOCKS: Final = tuple(
    re.compile(pattern).search
    for pattern in (
        r"(?<!\d)(\d\d?):([0-5]\d):([0-5]\d)(?!:?\d)",
        r"(?<![\d+:])(\d\d?):([0-5]\d)()(?!:?\d)",
        r"(?:(?<=^\d{8})|(?<=[\sT_.-]))(\d\d)[.h_-]?([0-5]\d)[.m_-]?([0-5]\d)s?(?=\s*(?:[+-]\d{4}|[A-Z]*)$)",
    )
)
_OFFSET: Final = re.compile(r"(?<!\d)[+-]\d\d(?::?\d\d)?(?!\S)")
_ORDERS: Final = ("ymd", "dmy", "mdy")
_WORDS: Final = parser.parserinfo()
_FIX: Final = "export with SLURM_TIME_FORMAT=standard, which gives times such as 2026-01-31T09:00:00"


class TimeFormat:
    """Rewrites one file's times as ISO text. The order of day, month and year is the same throughout the file."""

    def __init__(self, names: Sequence[str], zone: str | None, all_rows: Callable[[], Iterable[NumberedRow]]) -> None:
        self._columns = {name.lower(): name for name in names if name.lower() in TIMES}
        self._zone, self._all_rows = zone, all_rows
        self._orders = set(_ORDERS)

    def standardise(self, row: dict[str, str]) -> None:
        for key, name in self._columns.items():
            if not _is_standard(text := row[key]):
                try:
                    row[key] = self._only_reading(text)
                except ValueError as error:
                    raise ValueError(f"{name}: {text[:40]!r} {error}; {_FIX}") from None

    def _only_reading(self, text: str) -> str:
        readings = self._narrow(text)
        if len(readings) > 1 and len(set(readings.values())) > 1:
            self._settle()
            readings = self._narrow(text)
            if len(days := sorted({each[:10] for each in readings.values()})) > 1:
                raise ValueError(f"can be {' or '.join(days)}, and nothing in the file tells which")
        return readings.popitem()[1]

    def _narrow(self, text: str) -> dict[str, str]:
        """Returns the text's reading in each order that is still possible, and rules out the other orders."""
        for search in _CLOCKS:
            if clock := search(text):
                break
        else:
            raise ValueError("has no time of day")
        hours = _hours(text[: clock.start()], clock[1], text[clock.end() :], self._zone)
        readings = {
            order: f"{hour}:{clock[2]}:{clock[3] or '00'}{offset}"
            for order, hour, offset in hours
            if order in self._orders
        }
        if not readings:
            raise ValueError("has its day, month and year in another order than the file's other times")
        if len(readings) < len(self._orders):
            self._orders = set(readings)
        return readings

    def _settle(self) -> None:
        """Looks through the file for what tells the order: a day past the 12th, or a job that ran past midnight."""
        for _, row in self._all_rows():
            with suppress(ValueError):  # A bad cell is reported when its row's turn comes.
                times = {key: self._narrow(row[key]) for key in self._columns if not _is_standard(row[key])}
                elapsed = values.seconds(row.get("elapsedraw") or row.get("elapsed", ""))
                if elapsed is not None and "start" in times and "end" in times:
                    agree = {each for each in self._orders if _lasts(times["start"][each], times["end"][each], elapsed)}
                    self._orders = agree or self._orders
            if len(self._orders) == 1:
                return


def _lasts(start: str, end: str, seconds: int) -> bool:
    """Allows an hour for a change of the clocks."""
    first, last = (datetime.fromisoformat(each[:19]) for each in (start, end))
    return abs((last - first).total_seconds() - seconds) <= 3600


@lru_cache(maxsize=16_384)
def _hours(before: str, hour: str, after: str, zone: str | None) -> list[tuple[str, str, str]]:
    """Returns each order that fits, with the ISO text of the hour and of its offset.

    dateutil is too slow to call for every cell, so the minutes and seconds are left out and it reads each hour once.
    """
    before = re.sub(r"(?<!\d)(\d{4})(\d\d)(\d\d)(?!\d)", r"\1-\2-\3", before)
    before = re.sub(r"[\W_]+|(?<=\d)T$", " ", before)
    rest = f"{before} {_OFFSET.sub(' ', after)}"
    numbers = [int(number) % 100 for number in re.findall(r"\d+", rest)]
    words = re.findall(r"[A-Za-z]+", rest)
    weekdays = {_WORDS.weekday(word) for word in words} - {None}
    month_is_named = any(map(_WORDS.month, words))
    zone_names: list[str] = []

    def keep_zone(name: str | None, offset: int | None) -> int | None:
        if name and offset is None:
            zone_names.append(name)
        return offset

    found: list[tuple[str, str, str]] = []
    for order in _ORDERS:
        try:
            moment = parser.parse(
                f"{before} {hour}:00:00 {after}",
                default=datetime(1900, 1, 1),
                dayfirst=order == "dmy",
                yearfirst=order == "ymd",
                tzinfos=keep_zone,
            )
        except (ValueError, OverflowError):
            continue
        # dateutil fills in what is missing, and tries another order if this one fails. Neither counts as a reading.
        parts = {"y": moment.year % 100, "m": moment.month, "d": moment.day}
        expected = [parts[part] for part in order if part != "m" or not month_is_named]
        year_leads = re.match(r"\D*\d{4}", rest)
        if (
            numbers != expected
            or moment.year < 1970
            or weekdays - {moment.weekday()}
            or (year_leads and order != "ymd")
        ):
            continue
        if order == "ymd" and not year_leads and re.search(r"\d{4}", rest):
            continue
        offset = _offset_of(zone_names[0], moment.year, zone) if zone_names else moment.strftime("%z")
        found.append((order, moment.isoformat()[:13], offset))
    if not found:
        raise ValueError("is not a time with a year, a month and a day")
    return found


@lru_cache(maxsize=64)
def _offset_of(abbreviation: str, year: int, zone: str | None) -> str:
    """Returns the offset that a name such as CET stands for, in the given zone or else everywhere that uses it."""
    zones = [find_zone(zone)] if zone else map(ZoneInfo, available_timezones())
    seasons = (datetime(year, 1, 1, tzinfo=each) + timedelta(days) for each in zones for days in (0, 182))
    offsets = {moment.strftime("%z") for moment in seasons if moment.tzname() == abbreviation}
    if len(offsets) != 1:
        raise ValueError(f"names the zone {abbreviation}, whose offset is not known without the right {option('tz')}")
    return offsets.pop()
