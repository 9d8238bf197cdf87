"""Parses the dimensions that a report's rows can be grouped by."""

from collections.abc import Sequence
from typing import Final

from ..common.errors import SchedlogError
from ..common.names import close_matches, unknown
from .database import Connection, rows
from .window import Window

LABEL: Final = "label:"
TAG: Final = "tag:"
_LOOKUPS: Final = {
    TAG: ("app_tags", "No application ever had the tag"),
    LABEL: ("node_labels", "No node ever had the label"),
}
_OF_BOTH: Final = ("queue", "user", "group", "app", "day", "month", "log")
# Slurm's columns, and the tag in which an import keeps each.
SLURM_COLUMNS: Final = {name: f"{TAG}slurm/{name}" for name in ("account", "partition", "qos")}
OF_ASKS: Final = (*_OF_BOTH, *SLURM_COLUMNS, f"{TAG}NAME")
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


def key_parameters(connection: Connection, by: Sequence[str]) -> dict[str, object]:
    """Returns the parameters from which a query builds each row's key.

    A query lists every dimension in one fixed order, and `key` picks from that list, counting from 1.
    """
    by = [SLURM_COLUMNS.get(name, name) for name in by]
    named = {kind: [name for name in by if name.startswith(kind)] for kind in (TAG, LABEL)}
    order = [*_OF_BOTH, *named[TAG], "node", *named[LABEL]]
    tags = known_names(connection, by, TAG)
    key = [order.index(name) + 1 for name in by]
    return {"key": key, "tags": tags, "by_tag": bool(tags), "by_group": "group" in by}


def known_names(connection: Connection, by: Sequence[str], kind: str) -> list[str]:
    """Returns the names after `TAG` or `LABEL`. One that the log never had is refused, as a likely misspelling.

    A log that begins at a checkpoint may have had it earlier. It refuses only a name that is close to one that it has.
    """
    wanted = [name.removeprefix(kind) for name in by if name.startswith(kind)]
    query, problem = _LOOKUPS[kind]
    known: list[str] = [name for (name,) in rows(connection, query)] if wanted else []
    missing = [name for name in wanted if name not in known]
    if missing and rows(connection, "any_start"):
        missing = [name for name in missing if close_matches(name.lower(), map(str.lower, known), 1, 0.75)]
    if missing:
        raise unknown(problem, missing[0], known)
    return wanted


def as_logged(connection: Connection, dimension: str) -> str:
    """Returns a dimension that was read in lower case with its tag or label as the logs spell it."""
    for kind, (query, _) in _LOOKUPS.items():
        if dimension.startswith(kind):
            found = [kind + name for (name,) in rows(connection, query) if (kind + name).lower() == dimension]
            if found[1:]:
                raise SchedlogError(f"The rates' column {dimension[:60]} could mean {' or '.join(found)}.")
            return found[0] if found else dimension
    return dimension


def calendar_of(window: Window, by: Sequence[str]) -> dict[str, object]:
    """Returns the window and its dates, as the queries' parameters."""
    days = window.days(monthly="day" not in by) if "day" in by or "month" in by else {window.start_ms: ""}
    return {"start_ms": window.start_ms, "end_ms": window.end_ms, "midnights": list(days), "days": list(days.values())}
