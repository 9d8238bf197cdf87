"""Holds a queues.yaml as plain data, to be pruned or renamed and written again. Comments and anchors are lost."""

from collections.abc import Collection, Iterator
from typing import Any, TypeAlias, cast

import yaml

from ...scheduler.core.config import ConfigError, plain_config
from ...schemas.quantities import VCORE, parse_quantity

Place: TypeAlias = tuple[str | int, ...]


def read_config(text: str) -> dict[str, Any] | None:
    """Returns the config as plain data, or None if it is empty or not valid."""
    try:
        return plain_config(text)
    except ConfigError:
        return None


def write_config(document: dict[str, Any]) -> str:
    return yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=200)


def _members(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, dict):
        return list(cast(dict[str, Any], value).items())
    return list(enumerate(cast(list[Any], value))) if isinstance(value, list) else []


def places_at(value: Any, depth: int) -> Iterator[Place]:
    """Yields the places of the settings and list items at this depth. A name goes only with what it names."""
    for key, member in _members(value):
        if depth:
            yield from ((key, *place) for place in places_at(member, depth - 1))
        elif key != "name":
            yield (key,)


def without(value: Any, places: Collection[Place], above: Place = ()) -> Any:
    members = _members(value)
    kept = {key: without(member, places, (*above, key)) for key, member in members if (*above, key) not in places}
    return kept if isinstance(value, dict) else list(kept.values()) if members else value


def half_of(resource: str, amount: int) -> int:
    """Halves an amount and rounds it up. Whole cores stay whole."""
    unit = 1000 if resource == VCORE and amount % 1000 == 0 else 1
    return (amount // unit + 1) // 2 * unit


def _half(resource: str, text: str) -> str:
    try:
        return f"{half_of(resource, parse_quantity(resource, text))}{'m' * (resource == VCORE)}"
    except ValueError:  # A leaf's template may hold anything.
        return text


def with_half_the_limits(value: Any, key: object = None) -> Any:
    """Rounds up, since zero means no limit."""
    if key == "maxapplications" and isinstance(value, int):
        return (value + 1) // 2
    members = _members(value)
    if key in ("max", "guaranteed", "maxresources") and members:
        return {resource: _half(resource, text) for resource, text in members}
    halved = {inner: with_half_the_limits(member, inner) for inner, member in members}
    return halved if isinstance(value, dict) else list(halved.values()) if members else value
