"""A queues.yaml as plain data that can be pruned or renamed and written again, without its comments and anchors."""

from collections.abc import Collection, Iterator
from typing import Any, Final, TypeAlias, cast

import yaml

from ...scheduler.core.config import (
    ConfigError,
    Mapping,
    Node,
    Null,
    Scalar,
    Sequence,
    parse_config,
    read_documents,
    unwrap_config,
)
from ...schemas.quantities import VCORE, parse_quantity

Place: TypeAlias = tuple[str | int, ...]

_UNQUOTED: Final = ("maxapplications", "create", "parent", "enabled", "quotapreemptionenabled", "resourceweights")


def _plain(node: Node, typed: bool = False) -> Any:
    """Everything stays text, but for the numbers and flags that may not be quoted."""
    if isinstance(node, Mapping):
        values = ((key, value) for key, value in node.values.items() if not isinstance(value, Null))
        weights = typed and all(isinstance(value, Scalar | Null) for value in node.values.values())
        return {
            key: _plain(value, key in _UNQUOTED or (weights and key not in ("name", "value"))) for key, value in values
        }
    if isinstance(node, Sequence):
        return [_plain(item) for item in node.items if not isinstance(item, Null)]
    text = cast(Scalar, node).text
    return yaml.safe_load(text) if typed else text


def read_config(text: str) -> dict[str, Any] | None:
    """None if it is empty or not valid."""
    try:
        parse_config(text)
        return next(map(_plain, read_documents(unwrap_config(text))), None)
    except ConfigError:
        return None


def write_config(document: dict[str, Any]) -> str:
    return yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=200)


def _members(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, dict):
        return list(cast(dict[str, Any], value).items())
    return list(enumerate(cast(list[Any], value))) if isinstance(value, list) else []


def places_at(value: Any, depth: int) -> Iterator[Place]:
    """Of the settings and list items that lie so deep. A name goes only with what it names."""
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
    """Rounded up, and whole cores stay whole."""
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
