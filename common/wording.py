"""Writes durations, counts and lists for people. The page's `format.js` gives the same forms."""

from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Final

MOST_NAMED: Final = 5
_TIME_UNITS: Final = ((86_400_000, "d"), (3_600_000, "h"), (60_000, "min"), (1000, "s"))

BEFORE_A_CHECKPOINT: Final = "Of the time before, it knows only the work that was still live."


def duration(milliseconds: float | Decimal) -> str:
    """Writes a duration in its two largest units: `1 d 3 h`, `2 min`. Below a minute it is exact: `2.5 s`, `40 ms`."""
    if milliseconds < 0:
        return f"-{duration(-milliseconds)}"
    whole_ms = int(float(milliseconds) + 0.5)
    for (large_ms, large), (small_ms, small) in pairwise(_TIME_UNITS):
        if whole_ms >= large_ms:
            rest = whole_ms % large_ms // small_ms
            return f"{whole_ms // large_ms:,} {large}" + (f" {rest} {small}" if rest else "")
    return f"{whole_ms} ms" if 0 < whole_ms < 1000 else f"{whole_ms / 1000:g} s"


def duration_s(seconds: float | Decimal | None) -> str:
    """Writes a number of seconds as a duration, or a dash if there is none."""
    return "-" if seconds is None else duration(seconds * 1000)


def hours_and_minutes(seconds: float) -> str:
    """Writes a duration without days or milliseconds, so that waits compare at a glance: `27 h 46 min`."""
    if 0 < seconds < 1:
        return "<1 s"
    hours, minutes = divmod(round(seconds) // 60, 60)
    return duration(round(seconds) * 1000) if hours < 24 else f"{hours:,} h" + (f" {minutes} min" if minutes else "")


def counted(count: int, one: str, many: str | None = None) -> str:
    """Writes a count with its noun: `1 node`, `2,000 nodes`. Give `many` if the plural is irregular."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def some(names: Sequence[str], total: int | None = None, most: int = MOST_NAMED) -> str:
    """Lists the first few names, and says how many of the total are left out."""
    shown = names[:most]
    rest = (len(names) if total is None else total) - len(shown)
    return ", ".join(shown) + (f" and {rest:,} more" if rest else "")
