"""Finds the checks, and the facts that they share, by listing their folders."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Final

from ...common.errors import SchedlogError

_HEADER: Final = re.compile(r"^-- (title|needs|uses): (.*)$", re.MULTILINE)


@dataclass(frozen=True)
class Query:
    """`needs` is what a log must have for the query to mean anything, and `uses` names the facts that it reads."""

    name: str
    sql: str
    title: str
    needs: list[str]
    uses: list[str]


@cache
def queries(folder: str) -> dict[str, Query]:
    found: dict[str, Query] = {}
    for file in sorted(Path(__file__).with_name(folder).glob("*.sql")):
        sql = file.read_text(encoding="utf-8")
        header: dict[str, str] = dict(_HEADER.findall(sql))
        needs, uses = header.get("needs", "").split(), header.get("uses", "").split()
        found[file.stem] = Query(file.stem, sql, header.get("title", ""), needs, uses)
    return found


def select_checks(names: Iterable[str] | None) -> list[Query]:
    known = queries("checks")
    wanted = list(dict.fromkeys(name.strip().lower() for listed in names or known for name in listed.split(",")))
    for name in wanted:
        if name not in known:
            raise SchedlogError(f"There is no check {name[:200]!r}. The checks are {', '.join(known)}.")
    return [known[name] for name in wanted]


def facts_for(query: Query) -> list[str]:
    """Returns the facts that are needed, each after those that it reads."""
    facts = queries("facts")
    return list(dict.fromkeys(name for used in query.uses for name in [*facts_for(facts[used]), used]))
