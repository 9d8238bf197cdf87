"""Describes work that is ended before it has finished."""

from dataclasses import dataclass
from typing import Any

from ...common.times import iso_time
from ...schemas import events as ev
from ...schemas.quantities import json_amounts


@dataclass(frozen=True, slots=True)
class EndedAsk:
    """`cause` is node-removed, drain-timeout, preempted or, for foreign work, drained. It had run for `ran_s`."""

    key: str
    node: str | None
    resources: dict[str, Any]
    cause: str
    at: str
    ran_s: float


@dataclass(frozen=True, slots=True)
class Casualty:
    """`turned_away` is why the application was rejected when it came back, after a pause, with more asks."""

    app: str
    user: str
    queue: str
    asks: list[EndedAsk]
    turned_away: str | None


@dataclass(frozen=True, slots=True)
class OwnerLoss:
    applications: int
    asks: int


def ended_ask(work: ev.Released | ev.ForeignAllocationReported, cause: str, start_ms: int, end_ms: int) -> EndedAsk:
    ran_s = (end_ms - start_ms) / 1000
    return EndedAsk(work.key, work.node, json_amounts(work.resources), cause, iso_time(end_ms), ran_s)
