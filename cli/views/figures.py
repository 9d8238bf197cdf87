"""Amounts, durations and resource-time, rounded for people."""

from decimal import Decimal
from typing import Final

_HOUR_S: Final = 3600
_TIME_UNITS: Final = (("d", 86_400), ("h", _HOUR_S), ("min", 60), ("s", 1))
_BYTE_UNITS: Final = (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10))


def number(value: float | Decimal) -> str:
    if 0 < abs(value) < 0.1:
        return f"{Decimal(f'{value:.2g}'):f}"
    return f"{value:,.{0 if abs(value) >= 10_000 else 2}f}".removesuffix(".00")


def duration(seconds: float | Decimal | None) -> str:
    if seconds is None:
        return "-"
    name, size = next(((name, size) for name, size in _TIME_UNITS if seconds >= 2 * size), _TIME_UNITS[-1])
    return f"{number(seconds / size)} {name}"


def scale(unit: str, amount: float | Decimal) -> tuple[str, int]:
    """The unit in which to show amounts up to this one, and its size."""
    if unit != "byte":
        return unit, 1
    return next(((name, size) for name, size in _BYTE_UNITS if amount >= size), (unit, 1))


def resource_time(unit: str, resource_seconds: int | Decimal, log_seconds: int | Decimal) -> str:
    period, length = ("hours", _HOUR_S) if log_seconds > 10 * _HOUR_S else ("seconds", 1)
    name, size = scale(unit, resource_seconds / length)
    return f"{number(resource_seconds / (length * size))} {name}-{period}"
