"""Finds the names in a log by a part of them, to suggest them and to complete a filter that must be exact."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Final

from ...common.errors import SchedlogError
from ...common.names import is_pod_name, likely_meant, offering, queue_path, unknown
from ...common.wording import MOST_NAMED
from .session import Session

KINDS: Final = ("application", "key", "node", "queue", "requested queue", "user", "sender")
_MOST_OFFERED: Final = 12
_MOST_ALIKE: Final = 500
_TABLES: Final = ("known_names",)


@dataclass(frozen=True)
class Match:
    """Holds the one name that a typed part stands for, or else why there is none and the names to choose from."""

    name: str | None
    problem: str | None = None
    offers: Sequence[str] = ()


def suggest(session: Session, kinds: Sequence[str], part: str) -> dict[str, Any]:
    """Returns the first few names that contain the part in any letter case, and their `total`."""
    for kind in kinds:
        if kind not in KINDS:
            raise unknown("There is no kind of name", kind, KINDS)
    found = session.rows("names_containing", _TABLES, kinds=kinds, part=part.strip(), limit=_MOST_OFFERED)
    return {"rows": [name for _, name in found], "total": found[0][0] if found else 0}


def match(session: Session, kinds: Sequence[str], typed: str) -> Match:
    """A name that a command would take stands for itself, even if it is also a part of others."""
    part = typed.strip()
    spellings = [typed, part, queue_path(part)] if "queue" in kinds else [typed, part]
    for name in dict.fromkeys(spellings):
        if session.rows("name_exists", _TABLES, kinds=kinds, name=name, pod=name if is_pod_name(name) else None):
            return Match(name)
    found = suggest(session, kinds, part)
    names: list[str] = found["rows"]
    if len(only := [name for name in names if name.lower() == part.lower()] or names) == 1:
        return Match(only[0])
    if names:
        return Match(None, f"{found['total']:,} names contain {part[:100]!r}.", names)
    alike = session.rows("names_alike", _TABLES, kinds=kinds, part=part[:100], limit=_MOST_ALIKE)
    nouns = " or ".join(filter(None, [", ".join(kinds[:-1]), kinds[-1]]))
    near = likely_meant(part, (name for (name,) in alike), "root." if "queue" in kinds else "")
    return Match(None, f"The log has no {nouns} {part[:100]!r}.", near)


def whole_name(session: Session, kinds: Sequence[str], typed: str | None) -> str | None:
    """Returns the name for a filter, or None if nothing is typed. Raises an error unless exactly one name fits."""
    if not typed or typed.isspace():
        return None
    found = match(session, kinds, typed)
    if found.name is None:
        raise SchedlogError(f"{found.problem}{offering(found.offers[:MOST_NAMED])}")
    return found.name
