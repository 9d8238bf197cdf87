"""Amounts as people write them, and as they are stored: whole numbers, `vcore` in thousandths of a core."""

import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Final

VCORE: Final = "vcore"
MAX_AMOUNT: Final = 2**63 - 1
BYTE_RESOURCES: Final = ("memory", "ephemeral-storage")

_SUFFIXES: Final[dict[str, int | Fraction]] = {
    "": 1,
    "m": Fraction(1, 1000),
    **{suffix: 1000**power for power, suffix in enumerate(["k", "M", "G", "T", "P", "E"], 1)},
    **{suffix: 1024**power for power, suffix in enumerate(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"], 1)},
}
_WHOLE: Final = re.compile(r"\s*([0-9]{1,40})\s*+([a-zA-Z]*+)\s*+", re.ASCII)
_DECIMAL: Final = re.compile(r"\s*(-?[0-9]{1,40}(?:\.[0-9]{1,40})?)\s*+([a-zA-Z]*+)\s*+", re.ASCII)
AMOUNT_PATTERN: Final = rf"^\s*-?[0-9]+(\.[0-9]+)?\s*({'|'.join(filter(None, _SUFFIXES))})?\s*$"  # For JSON Schema.
_EXACT_AS_FLOAT: Final = 10**15
_MAX_TEXT_CHARS: Final = 256  # With any padding. Amounts that parse are remembered, so they must be small.


def _stored(resource: str, amount: int | Fraction, written: object) -> int:
    if resource == VCORE:
        amount *= 1000
    if amount.denominator != 1:
        unit = "thousandths of a core" if resource == VCORE else "units"
        raise ValueError(f"{written!r} is not a whole number of {unit}")
    if abs(amount) > MAX_AMOUNT:
        raise ValueError(f"{written!r} is too large: the most is 2^63-1 in stored units")
    return int(amount)


@lru_cache(maxsize=4096)
def _parse_text(pattern: re.Pattern[str], resource: str, text: str) -> int:
    match = pattern.fullmatch(text) if len(text) <= _MAX_TEXT_CHARS else None
    if not match or match[2] not in _SUFFIXES or (match[2] == "m" and resource != VCORE):
        number = "a whole number" if pattern is _WHOLE else "a number"
        suffixes = " ".join(suffix for suffix in _SUFFIXES if suffix and (suffix != "m" or resource == VCORE))
        raise ValueError(f"{text[:60]!r} is not a quantity: write {number}, alone or with one of {suffixes}")
    return _stored(resource, Fraction(match[1]) * _SUFFIXES[match[2]], text)


def parse_quantity(resource: str, text: str) -> int:
    """Stored units of a quantity in queues.yaml: digits and an optional suffix. Raises ValueError."""
    return _parse_text(_WHOLE, resource, text)


def parse_amount(resource: str, value: object) -> int:
    """Stored units of an amount in JSON, where numbers, decimals and signs are allowed too. Raises ValueError."""
    if type(value) is int:
        return _stored(resource, value, value)
    if isinstance(value, str):
        return _parse_text(_DECIMAL, resource, value)
    if isinstance(value, float) and abs(value) < float("inf"):
        return _stored(resource, Fraction(repr(value)), value)
    raise ValueError('an amount is a number, or text such as "8Gi"')


def json_amount(resource: str, stored: int) -> int | float | str:
    """The inverse of `parse_amount`: a number, unless no float could hold it exactly."""
    if resource != VCORE:
        return stored
    if stored % 1000 == 0:
        return stored // 1000
    return stored / 1000 if abs(stored) < _EXACT_AS_FLOAT else f"{stored}m"


def json_amounts(resources: Mapping[str, int]) -> dict[str, int | float | str]:
    return {name: json_amount(name, resources[name]) for name in sorted(resources)}


def format_amount(resource: str, stored: float) -> str:
    """Writes an amount for people: cores, or bytes in the largest binary unit that they reach."""
    return logged_amount("memory" if resource in BYTE_RESOURCES else resource, stored)


def logged_amount(resource: str, stored: float) -> str:
    """Writes an amount in a refusal, where only memory has units. Replay compares this text, so it cannot change."""
    if resource == VCORE:
        return f"{stored / 1000:,.3f}".rstrip("0").rstrip(".")
    if resource == "memory":
        for suffix in ("Ei", "Pi", "Ti", "Gi", "Mi", "Ki"):
            if abs(stored) >= 10 * 1024 and abs(stored) >= _SUFFIXES[suffix]:
                return f"{stored / _SUFFIXES[suffix]:,.2f}".rstrip("0").rstrip(".") + suffix
    return f"{stored:,}" if isinstance(stored, int) else f"{stored:,.2f}".rstrip("0").rstrip(".")


def format_resources(resources: Mapping[str, float]) -> str:
    """For people: `memory 8Gi, vcore 1.5`."""
    return ", ".join(f"{name} {format_amount(name, resources[name])}" for name in sorted(resources)) or "nothing"
