"""Tests labels as Kubernetes does."""

import re
from collections.abc import Mapping, Sequence
from typing import Final

from ..objects.base import LabelSelector

NAME_LABEL: Final = ":name"  # No real label has a colon, so no node can claim another's name.
OPERATORS: Final = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")

_INTEGER: Final = re.compile(r"[+-]?0*[0-9]{1,19}")


def as_integer(text: str | None) -> int | None:
    """Kubernetes compares signed 64-bit integers, and nothing else."""
    number = int(text) if text and len(text) < 64 and _INTEGER.fullmatch(text) else None
    return number if number is not None and -(2**63) <= number < 2**63 else None


def passes(value: str | None, operator: str, values: Sequence[str]) -> bool:
    """Tests a label's value, which is None if the label is absent."""
    if operator in ("In", "NotIn"):
        return (value in values) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    number, bound = as_integer(value), as_integer(values[0])
    return number is not None and bound is not None and (number > bound if operator == "Gt" else number < bound)


def selects(selector: LabelSelector | None, labels: Mapping[str, str]) -> bool:
    """An absent selector selects nothing, and an empty one everything.

    An unknown operator passes. Selectors here bar or protect pods, so selecting too many is the safe mistake.
    """
    return (
        selector is not None
        and selector.match_labels.items() <= labels.items()
        and all(
            test.operator not in OPERATORS[:4] or passes(labels.get(test.key), test.operator, test.values)
            for test in selector.match_expressions
        )
    )
