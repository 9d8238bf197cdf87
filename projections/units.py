"""Computes exact figures in the units of queues.yaml, from stored units and milliseconds."""

from decimal import Decimal
from typing import TypeAlias

from ..schemas.quantities import BYTE_RESOURCES, VCORE

Exact: TypeAlias = int | Decimal


def _shifted(number: int, places: int) -> Exact:
    if not number:
        return 0
    whole, rest = divmod(abs(number), 10**places)
    if not rest:
        return whole if number >= 0 else -whole
    # From text, since arithmetic on a Decimal rounds to 28 digits.
    return Decimal(f"{'-' * (number < 0)}{whole}.{rest:0{places}}".rstrip("0"))


def amount(resource: str, stored: int) -> Exact:
    return _shifted(stored, 3 if resource == VCORE else 0)


def seconds(milliseconds: int) -> Exact:
    return _shifted(milliseconds, 3)


def resource_seconds(resource: str, stored_ms: int) -> Exact:
    return _shifted(stored_ms, 6 if resource == VCORE else 3)


def mean_amount(resource: str, stored_ms: int, duration_ms: int) -> float:
    return stored_ms / (duration_ms * (1000 if resource == VCORE else 1))


def unit_of(resource: str) -> str:
    return "core" if resource == VCORE else "byte" if resource in BYTE_RESOURCES else "unit"


def money(millionths: int) -> Exact:
    return _shifted(millionths, 6)
