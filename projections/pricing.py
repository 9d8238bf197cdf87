"""Chooses the row of a rates file that prices some usage."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Final, TypeAlias

from ..common.errors import SchedlogError

# The value of each dimension that the rates depend on, as `Rates.scopes` lists them.
Scope: TypeAlias = tuple[str | None, ...]

_MAX_SHOWN_CHARS: Final = 200


@dataclass(frozen=True, slots=True)
class Price:
    """Holds a price in millionths of the currency, for one stored unit and one millisecond."""

    numerator: int
    denominator: int

    def millionths(self, stored_ms: int) -> int:
        """Returns the cost, rounded half up. Money is rounded nowhere else."""
        return (2 * stored_ms * self.numerator + self.denominator) // (2 * self.denominator)


def cost_of(parts: Sequence[tuple[Price, int]]) -> int:
    """Returns the millionths that amounts at several prices cost together, rounded once."""
    if len(parts) == 1:
        return parts[0][0].millionths(parts[0][1])
    exact = sum((Fraction(held * price.numerator, price.denominator) for price, held in parts), Fraction())
    return Price(*exact.as_integer_ratio()).millionths(1)


@dataclass(frozen=True)
class Rate:
    """One row. `conditions` has its filled cells, by the dimension that each is compared with."""

    line: int
    conditions: dict[str, str]
    price: Price

    def matches(self, values: Mapping[str, str | None]) -> bool:
        return all(_covers(name, wanted, values[name]) for name, wanted in self.conditions.items())

    def beats(self, other: "Rate") -> bool:
        """More filled cells are more specific. So is a deeper queue, where the same columns are filled."""
        if self.conditions.keys() == other.conditions.keys():
            return len(self.conditions.get("queue", "")) > len(other.conditions.get("queue", ""))
        return len(self.conditions) > len(other.conditions)


def _covers(dimension: str, wanted: str, value: str | None) -> bool:
    return value == wanted or (dimension == "queue" and f"{value}.".lower().startswith(f"{wanted}."))


@dataclass(frozen=True)
class Rates:
    file: str
    rows: dict[str, list[Rate]]  # By resource, in lower case.

    @property
    def scopes(self) -> list[str]:
        """Returns the dimensions that some price depends on."""
        return sorted({name for rates in self.rows.values() for rate in rates for name in rate.conditions})

    def prices_for(self, used: Collection[tuple[str, Scope]]) -> dict[tuple[str, Scope], Price]:
        """Returns a price for each resource in each scope.

        A missing one is an error, so that a misspelling cannot shrink a bill.
        """
        resources = {resource for resource, _ in used}
        if missing := sorted(name for name in resources if name.lower() not in self.rows):
            unused = ", ".join(sorted(self.rows.keys() - {name.lower() for name in resources}))
            rename = f" Or rename one that prices nothing here: {unused[:_MAX_SHOWN_CHARS]}." if unused else ""
            raise SchedlogError(
                f"{self.file} has no rate for {', '.join(missing)}; add a row, with 0 if it is free.{rename}"
            )
        scopes = self.scopes
        for index, name in enumerate(scopes):
            if name != "queue":  # A queue matches in any case.
                self._refuse_wrong_case(name, {scope[index] or "" for _, scope in used})
        return {
            (resource, scope): self._price(resource, dict(zip(scopes, scope, strict=True)))
            for resource, scope in sorted(used, key=repr)
        }

    def unmatched(self, used: Collection[tuple[str, Scope]]) -> list[int]:
        """Returns the lines of the rows that are for only some usage, and match none.

        Such a row may be misspelt, so that a more general one wins. It is no error, since a partition may be idle.
        """
        scopes = self.scopes
        usage = [(resource.lower(), dict(zip(scopes, scope, strict=True))) for resource, scope in used]
        return sorted(
            rate.line
            for resource, rates in self.rows.items()
            for rate in rates
            if rate.conditions and not any(name == resource and rate.matches(values) for name, values in usage)
        )

    def _refuse_wrong_case(self, dimension: str, values: set[str]) -> None:
        """A spreadsheet capitalises what is typed. That row would match nothing, and a more general one would win."""
        folded = {value.casefold(): value for value in values if value}
        for rate in (rate for rates in self.rows.values() for rate in rates):
            wanted = rate.conditions.get(dimension, "")
            if wanted not in values and (found := folded.get(wanted.casefold())):
                raise SchedlogError(f"{self.file}, line {rate.line}: the log spells {wanted[:60]!r} as {found[:60]!r}.")

    def _price(self, resource: str, values: Mapping[str, str | None]) -> Price:
        matching = [rate for rate in self.rows[resource.lower()] if rate.matches(values)]
        best = [rate for rate in matching if not any(other.beats(rate) for other in matching)]
        if not best:
            raise SchedlogError(
                f"{self.file} has no rate for {resource} with {_described(values.items())}; "
                "add a row for that, or one with those cells empty for all the rest."
            )
        if rival := next((rate for rate in best if rate.price != best[0].price), None):
            shown = _described(each for each in values.items() if each[0] in best[0].conditions | rival.conditions)
            raise SchedlogError(
                f"{self.file}, lines {best[0].line} and {rival.line} are equally specific, and give different rates "
                f"for {resource} with {shown}; add a row that has the cells of both."
            )
        return best[0].price


def _described(values: Iterable[tuple[str, str | None]]) -> str:
    return ", ".join(f"no {name}" if value is None else f"{name} {value[:60]!r}" for name, value in values)
