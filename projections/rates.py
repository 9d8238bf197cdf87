"""Reads a rates file, which is a CSV list of what an hour of each resource costs."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Final

from ..common.errors import SchedlogError
from ..common.tables import Table, read_table, require_distinct
from ..common.text import read_text
from ..schemas.quantities import VCORE, parse_amount
from .units import unit_of

MAX_BYTES: Final = 2**20
_NOTES_ABOVE_HEADER: Final = 1000  # Lines. A price list often opens with its terms.
_HOUR_MS: Final = 3_600_000
_SIGN: Final = r"[$€£¥₹]|[A-Z]{3}|kr"
_HOUR: Final = r"(?:[-/ ]|\bper )\s*(?:h|hrs?|hours?)"
_COLUMNS: Final = {
    "resource": re.compile("resource"),
    "rate": re.compile(rf"(hourly )?(rate|price)\s*({_HOUR})?\s*(\(({_SIGN})({_HOUR})?\))?", re.IGNORECASE),
    "per": re.compile("per|units?"),
    "currency": re.compile("currency"),
}
# To pass over one of these columns would bill everyone at a rate that was meant for some.
_SCOPES: Final = ("queue", "user", "group", "account", "partition", "qos", "node")
_PER: Final = re.compile(rf"(?:per )?([0-9.]*)\s*(.*?)\s*(?:(?:{_HOUR})|^hour)?", re.IGNORECASE)
_BYTES: Final = re.compile(r"(?:([kmgtpe])(i?))?(?:b|bytes?)", re.IGNORECASE)
_LEAST_BARE_BYTES: Final = 10**6
_MAX_PER_CHARS: Final = 60
_ACCOUNTING_ZERO: Final = re.compile(rf"({_SIGN})\s*-|-\s*({_SIGN})")
_RATE: Final = re.compile(rf"({_SIGN})?\s*([0-9.,][0-9.,'\u2019\s]{{0,40}}?(?:[eE][+-]?[0-9]{{1,2}})?)\s*({_SIGN})?")
_ONE_MARK_BEFORE_THREE: Final = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")
_GROUPED: Final = re.compile(r"[1-9][0-9]{0,2}([.,'\u2019\s])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)[.,][0-9]*)?")


@dataclass(frozen=True, slots=True)
class Price:
    """Holds a price in millionths of the currency, for one stored unit and one millisecond."""

    numerator: int
    denominator: int

    def millionths(self, stored_ms: int) -> int:
        """Returns the cost, rounded half up. Money is rounded nowhere else."""
        return (2 * stored_ms * self.numerator + self.denominator) // (2 * self.denominator)


@dataclass(frozen=True)
class Rates:
    file: str
    prices: dict[str, Price]  # By resource, in lower case.

    def prices_for(self, resources: Collection[str]) -> dict[str, Price]:
        """Returns a price for each resource. A missing one is an error, so that a misspelling cannot shrink a bill."""
        if missing := sorted(name for name in resources if name.lower() not in self.prices):
            unused = ", ".join(sorted(self.prices.keys() - {name.lower() for name in resources}))
            rename = f" Or rename one that prices nothing here: {unused[:200]}." if unused else ""
            raise SchedlogError(
                f"{self.file} has no rate for {', '.join(missing)}; add a row, with 0 if it is free.{rename}"
            )
        return {name: self.prices[name.lower()] for name in resources}


def read_rates(path: str | Path) -> Rates:
    numbered = enumerate(read_text(path, "rates file", MAX_BYTES).split("\n"), 1)
    lines = ((number, line) for number, line in numbered if line.strip() and not line.startswith("#"))
    if table := read_table(str(path), lines, {"resource", "rate"}, _column, _NOTES_ABOVE_HEADER):
        return Rates(str(path), _prices(str(path), table))
    raise SchedlogError(
        f"{path} has no header row with the columns resource and rate. "
        "Rates are CSV, by the hour: the line resource,rate then lines like vcore,0.04"
    )


def _column(heading: str) -> str:
    """Returns the name of the column with this heading, or "" if it has no bearing on prices."""
    heading = " ".join(heading.split())
    if heading in _SCOPES:
        return heading
    return next((name for name, pattern in _COLUMNS.items() if pattern.fullmatch(heading)), "")


def _prices(file: str, table: Table) -> dict[str, Price]:
    header, separator = table.columns, table.separator
    require_distinct(file, ["per or unit" if name == "per" else name for name in header])
    prices: dict[str, Price] = {}
    currencies: set[str] = set()
    for number, cells in table.rows:
        if cells[0].startswith("#"):
            continue
        row = dict(zip(header, cells, strict=False))
        resource = row.get("resource", "").lower()
        try:
            if any(cells[len(header) :]):
                raise ValueError("there are more cells than in the header; write a rate as 0.04, or quote it")
            if scope := next((name for name in _SCOPES if row.get(name)), None):
                raise ValueError(f"a rate holds for the whole report, and cannot be set by {scope}")
            if not resource or resource in prices:
                raise ValueError(f"{resource[:60]} has a rate already" if resource else "the resource is missing")
            rate, currency = _rate(row.get("rate", ""), separator)
            currencies |= {row.get("currency", "")[:20].upper() or currency} - {""}
            if len(currencies) > 1:
                raise ValueError(f"the rates mix {' and '.join(sorted(currencies))}")
            per = _per(resource, row.get("per", ""))
            if per <= 0:
                raise ValueError("`per` must be more than 0")
        except ValueError as error:
            raise SchedlogError(f"{file}, line {number}: {error}.") from None
        prices[resource] = Price(*(rate * 10**6 / (per * _HOUR_MS)).as_integer_ratio())
    return prices


def _per(resource: str, cell: str) -> int:
    """Returns the stored amount that a rate buys for an hour, from `1Gi`, `GB`, `500m`, `core-hour` and the like."""
    in_bytes = unit_of(resource) == "byte"
    problem = f"{cell[:_MAX_PER_CHARS]!r} is not an amount of {resource[:60]}: rates are by the hour, for an amount "
    problem += "such as 1Gi or 1GB" if in_bytes else "such as 1 or 1000"
    if len(cell) > _MAX_PER_CHARS or not (match := _PER.fullmatch(cell)):
        raise ValueError(problem)
    number, unit = match.groups()
    if in_bytes and not unit:
        if number and _amount(resource, number, problem) < _LEAST_BARE_BYTES:
            raise ValueError(f"per {number} needs a unit, as in {number}Gi, {number}Mi or {number}B")
        unit = "" if number else "Gi"
    elif in_bytes and (size := _BYTES.fullmatch(unit)):
        unit = f"{size[1].upper()}{size[2].lower()}" if size[1] else ""
        unit = "k" if unit == "K" else unit
    elif unit.lower().removesuffix("s") in (resource, unit_of(resource), *(("cpu", "vcpu") * (resource == VCORE))):
        unit = ""
    return _amount(resource, f"{number or 1}{unit}", problem)


def _amount(resource: str, text: str, problem: str) -> int:
    try:
        return parse_amount(resource, text)
    except ValueError:
        raise ValueError(problem) from None


def _rate(cell: str, separator: str) -> tuple[Fraction, str]:
    """Returns the number and its currency sign. A number such as 1,234 that has two readings is refused."""
    problem = f"{cell[:60]!r} is not a rate: write a number from 0 up, such as 0.04"
    if zero := _ACCOUNTING_ZERO.fullmatch(cell):
        return Fraction(0), zero[1] or zero[2]
    if not (match := _RATE.fullmatch(cell)):
        raise ValueError(problem)
    number = match[2]
    if lone := _ONE_MARK_BEFORE_THREE.fullmatch(number):
        if (lone[1], separator) != (".", ","):
            raise ValueError(f"{number} is ambiguous: write {number}0 for a fraction, or {number.replace(lone[1], '')}")
    elif grouped := _GROUPED.fullmatch(number):
        number = number.replace(grouped[1], "")
    try:
        return Fraction(number.replace(",", ".")), match[1] or match[3] or ""
    except ValueError:
        raise ValueError(problem) from None
