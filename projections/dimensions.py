"""Parses the dimensions that a report's rows can be grouped by."""

from collections.abc import Sequence
from typing import Final

from ..common.errors import SchedlogError
from .window import Window

LABEL: Final = "label:"
TAG: Final = "tag:"
_OF_BOTH: Final = ("queue", "user", "group", "app", "day", "month", "log")
OF_ASKS: Final = (*_OF_BOTH, f"{TAG}NAME")
OF_ALLOCATIONS: Final = (*OF_ASKS, "node", f"{LABEL}NAME")


def parse_dimensions(by: str | Sequence[str], known: Sequence[str]) -> list[str]:
    """Each item is one name, or several with commas between them."""
    items = [by] if isinstance(by, str) else by
    return list(dict.fromkeys(_dimension(name.strip(), known) for item in items for name in item.split(",")))


def _dimension(name: str, known: Sequence[str]) -> str:
    kind, colon, which = name.partition(":")
    if which and f"{kind.lower()}:NAME" in known:
        return f"{kind.lower()}:{which}"
    if not colon and name.lower() in known:
        return name.lower()
    raise SchedlogError(f"Cannot group by {name[:60]!r}; choose from {', '.join(known)}.")


def key_positions(by: Sequence[str]) -> list[int]:
    """Returns where each dimension stands, counting from 1, in the list of all of them that the queries build."""
    named = {kind: [name for name in by if name.startswith(kind)] for kind in (TAG, LABEL)}
    order = [*_OF_BOTH, *named[TAG], "node", *named[LABEL]]
    return [order.index(name) + 1 for name in by]


def names_in(by: Sequence[str], kind: str) -> list[str]:
    """Returns the names after `TAG` or `LABEL`."""
    return [name.removeprefix(kind) for name in by if name.startswith(kind)]


def calendar_of(window: Window, by: Sequence[str]) -> dict[str, object]:
    """Returns the window and its dates, as the queries' parameters."""
    days = window.days(monthly="day" not in by) if "day" in by or "month" in by else {window.start_ms: ""}
    return {"start_ms": window.start_ms, "end_ms": window.end_ms, "midnights": list(days), "days": list(days.values())}
