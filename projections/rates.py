"""Reads a rates file, which is a CSV list of what an hour of each resource costs."""

import re
import unicodedata
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Final

from ..common.errors import SchedlogError
from ..common.names import queue_path
from ..common.tables import Table, read_table, require_distinct
from ..common.text import read_text, require_utf8
from ..schemas.quantities import VCORE, parse_amount
from .dimensions import LABEL, SLURM_COLUMNS, TAG
from .pricing import Price, Rate, Rates
from .units import unit_of

MAX_BYTES: Final = 2**20
_NOTES_ABOVE_HEADER: Final = 1000  # Lines. A price list often opens with its terms.
_HOUR_MS: Final = 3_600_000
# The first bytes of .xlsx and .ods files, and of .xls files, as `read_text` keeps them.
_WORKBOOKS: Final = ("PK\x03\x04", "\udcd0\udccf\x11")
_SLURM_RESOURCES: Final = {"cpu": VCORE, "mem": "memory"}
_GRES: Final = "gres/"
_SIGN: Final = r"[$€£¥₹]|[A-Z]{3}|kr"
_HOUR: Final = r"(?:[-/ ]|\bper )\s*(?:h|hrs?|hours?)"
_COLUMNS: Final = {
    "resource": re.compile("resource"),
    "rate": re.compile(rf"(hourly )?(rate|price)\s*({_HOUR})?\s*(\(({_SIGN})({_HOUR})?\))?", re.IGNORECASE),
    "per": re.compile("per|units?"),
    "currency": re.compile("currency"),
}
# The columns that limit a row to some usage, besides tag:NAME and label:NAME, and the dimension that each stands for.
_SCOPES: Final = {name: name for name in ("queue", "user", "group", "node")} | SLURM_COLUMNS
_NAMED_SCOPE: Final = re.compile(r"(tag|label) ?: ?(.+)")
_PER: Final = re.compile(rf"(?:per )?([0-9.]*)\s*(.*?)\s*(?:(?:{_HOUR})|^hour)?", re.IGNORECASE)
_BYTES: Final = re.compile(r"(?:([kmgtpe])(i?))?(?:b|bytes?)", re.IGNORECASE)
_LEAST_BARE_BYTES: Final = 10**6
_MAX_PER_CHARS: Final = 60
_ACCOUNTING_ZERO: Final = re.compile(rf"({_SIGN})\s*-|-\s*({_SIGN})")
_RATE: Final = re.compile(rf"({_SIGN})?\s*([0-9.,][0-9.,'\u2019\s]{{0,40}}?(?:[eE][+-]?[0-9]{{1,2}})?)\s*({_SIGN})?")
_ONE_MARK_BEFORE_THREE: Final = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")
_GROUPED: Final = re.compile(r"[1-9][0-9]{0,2}([.,'\u2019\s])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)[.,][0-9]*)?")


def read_rates(path: str | Path, is_logged: Callable[[str], bool] = lambda resource: False) -> Rates:
    """`is_logged` tells whether the logs have a resource of this name. If so, it is not taken for one of Slurm's."""
    text = read_text(path, "rates file", MAX_BYTES, strict=False)
    if text.startswith(_WORKBOOKS):
        raise SchedlogError(f'{path} is a spreadsheet or a zip archive. Save the rates as "CSV UTF-8", and give that.')
    require_utf8(str(path), 1, text)
    numbered = enumerate(text.split("\n"), 1)
    lines = ((number, line) for number, line in numbered if line.strip() and not line.startswith("#"))
    if table := read_table(str(path), lines, {"resource", "rate"}, _column, _NOTES_ABOVE_HEADER):
        return Rates(str(path), _prices(str(path), table, is_logged))
    raise SchedlogError(
        f"{path} has no header row with the columns resource and rate. "
        "Rates are CSV, by the hour: the line resource,rate then lines like vcore,0.04"
    )


def _column(heading: str) -> str:
    """Returns the name of the column with this heading, or "" if it has no bearing on prices."""
    heading = " ".join(heading.split())
    if heading in _SCOPES:
        return _SCOPES[heading]
    if named := _NAMED_SCOPE.fullmatch(heading):
        return f"{named[1]}:{named[2]}"
    return next((name for name, pattern in _COLUMNS.items() if pattern.fullmatch(heading)), "")


def _prices(file: str, table: Table, is_logged: Callable[[str], bool]) -> dict[str, list[Rate]]:
    header, separator = table.columns, table.separator
    require_distinct(file, ["per or unit" if name == "per" else name for name in header])
    scopes = [name for name in header if name in _SCOPES or name.startswith((TAG, LABEL))]
    prices: dict[str, list[Rate]] = {}
    seen: dict[tuple[object, ...], Price] = {}
    currencies: set[str] = set()
    for number, cells in table.rows:
        if cells[0].startswith("#"):
            continue
        row = dict(zip(header, cells, strict=False))
        try:
            if any(cells[len(header) :]):
                raise ValueError("there are more cells than in the header; write a rate as 0.04, or quote it")
            resource = _resource(row.get("resource", "").lower(), is_logged)
            conditions = {name: _condition(name, row[name]) for name in scopes if row.get(name)}
            rate, currency = _rate(row.get("rate", ""), separator)
            currencies |= {row.get("currency", "")[:20].upper() or currency} - {""}
            if len(currencies) > 1:
                raise ValueError(f"the rates mix {' and '.join(sorted(currencies))}")
            per = _per(resource, row.get("per", ""))
            if per <= 0:
                raise ValueError("`per` must be more than 0")
            price = Price(*(rate * 10**6 / (per * _HOUR_MS)).as_integer_ratio())
            if seen.setdefault((resource, *conditions.items()), price) != price:
                raise ValueError(f"{resource[:60]} has a rate already")
        except ValueError as error:
            raise SchedlogError(f"{file}, line {number}: {error}.") from None
        prices.setdefault(resource, []).append(Rate(number, conditions, price))
    return prices


def _resource(name: str, is_logged: Callable[[str], bool]) -> str:
    """Returns the name that an import gives to Slurm's `cpu`, `mem` or `gres/NAME`, and any other name as it is."""
    if not name:
        raise ValueError("the resource is missing")
    imported = _SLURM_RESOURCES.get(name, name.removeprefix(_GRES))
    if imported == name or is_logged(name):
        return name
    if ":" in imported:
        kind = name.partition(":")[0][:60]
        raise ValueError(f"an import counts all models as {kind}; price that, by partition if the models differ")
    return imported


def _condition(dimension: str, cell: str) -> str:
    """Returns the cell as a log has such a value. A queue is written as for any other option that names one."""
    if any(unicodedata.category(character) == "Cc" for character in cell):
        raise ValueError(f"{cell[:60]!r} has a control character, so its row would price nothing")
    cell = unicodedata.normalize("NFC", cell)
    return queue_path(cell) if dimension == "queue" else cell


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
