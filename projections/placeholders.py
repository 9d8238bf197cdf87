"""Reports what became of each application's placeholders."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, Final

from ..common.errors import SchedlogError
from ..common.times import any_time
from ..common.wording import counted
from .database import rows, sql_text
from .names import check_app, queue_filter
from .projection import Projection
from .units import Exact, resource_seconds, seconds, unit_of
from .window import Sources, sources_of

SWAP_OUTCOMES: Final = ("confirmed", "reversed", "swapping")
OUTCOMES: Final = ("replaced", "timed_out", "lost", "open", *SWAP_OUTCOMES)
OUTCOME_TABLES: Final = ("outcomes", "idle_changes")  # The page reads them too, so both give the same figures.
PLACEHOLDER_VIEWS: Final = ("events", "allocation_changes", "replacements", "placeholders", "applications")


@dataclass(frozen=True)
class PlaceholderTally:
    """asked = replaced + timed_out + lost + open. `reversed` and `swapping` count swaps: undone, and in flight.

    Swap times cover the confirmed swaps whose start is known. `idle_resource_seconds` is what placeholders held, up to
    the log's end.
    """

    asked: int
    replaced: int
    reversed: int
    timed_out: int
    lost: int
    open: int
    swapping: int
    swap_mean_s: float | None
    swap_median_s: float | None
    swap_max_s: float | None
    idle_resource_seconds: dict[str, Exact]

    @property
    def irregular(self) -> int:
        """How many placeholders and swaps have not ended in a replacement."""
        return self.reversed + self.timed_out + self.lost + self.open


@dataclass(frozen=True)
class _GroupName:
    log: str | None  # Only of several logs.
    app: str
    app_seq: int | None  # Of its AppAccepted: names are reused.
    task_group: str
    queue: str | None
    user: str | None


@dataclass(frozen=True)
class GroupTally(PlaceholderTally, _GroupName):
    """Counts the placeholders of one task group of one application."""


@dataclass(frozen=True)
class PlaceholderOutcome:
    """One placeholder or one swap. It starts when it is asked for or paired, and has no end while it lasts.

    `reason` is a code for `cause`, which says why it timed out, was lost or was reversed. `cause_seq` is the input or
    timer behind its end. `inferred` says that an import worked the end out.
    """

    log: str | None  # Only of several logs.
    app: str
    app_seq: int | None
    task_group: str
    placeholder_key: str
    placeholder_seq: int
    placeholder_node: str | None
    real_key: str | None
    real_seq: int | None
    real_node: str | None
    start_seq: int
    end_seq: int | None
    reason: str | None
    cause: str | None
    cause_seq: int | None
    inferred: bool
    start: str
    end: str | None


@dataclass(frozen=True)
class Placeholders(Sources):
    """`groups` is in order of log, then of submission. `units` says what each resource's amounts count.

    `listed` has those with the outcome that was asked for, and `notes` say what an import leaves unknown.
    """

    seconds: Exact
    units: dict[str, str]
    total: PlaceholderTally
    groups: list[GroupTally]
    listed: list[PlaceholderOutcome]
    notes: list[str]


def outcome_named(name: str) -> str:
    if (outcome := name.strip().lower().replace("-", "_").replace(" ", "_")) not in OUTCOMES:
        raise SchedlogError(f"There is no outcome {name[:60]!r}; choose from {', '.join(OUTCOMES)}.")
    return outcome


def import_notes(projection: Projection, seq: int | None = None) -> Iterator[str]:
    """Says what the figures of each imported log cannot know, after `seq` or at its end."""
    for name in projection.logs:
        if rows(projection.connection, "decided_here", log=name):
            continue
        ((gaps, known, untimed),) = rows(projection.connection, "placeholder_doubts", log=name, seq=seq)
        if known or gaps:
            yield (
                f"The log {name} is imported. A placeholder that its source did not show as one counts as ordinary "
                "work, so there may have been more, above all lost ones and reversed swaps."
            )
        if gaps:
            yield (
                f"The source of {name} has {counted(gaps, 'gap')}. What happened there is missing, and idle time "
                "counts from when a placeholder was first seen until it was known to be gone."
            )
        if untimed:
            yield f"The source of {name} did not record how long {counted(untimed, 'confirmed swap')} took."


def audit_placeholders(projection: Projection, app: str | None, queue: str | None, outcome: str | None) -> Placeholders:
    connection = projection.connection
    if app is not None:
        check_app(connection, app)
    filters = {"app": app, "queue": queue_filter(connection, queue)}
    listing = {"outcome": None if outcome is None else outcome_named(outcome), "seq": None, "limit": None, "offset": 0}
    for table in OUTCOME_TABLES:
        connection.execute(f"CREATE TEMP TABLE {table} AS\n{sql_text(f'browsing/tables/{table}')}")

    idle: dict[tuple[Any, ...], dict[str, Exact]] = defaultdict(dict)
    all_idle = Counter[str]()
    for *group, resource, held in rows(connection, "placeholder_idle", **filters):
        idle[*group][resource] = resource_seconds(resource, held)
        all_idle[resource] += held
    total, *groups = rows(connection, "placeholder_counts", **filters)
    several = len(projection.logs) > 1
    total_idle = {resource: resource_seconds(resource, held) for resource, held in all_idle.items()}
    return Placeholders(
        *sources_of(projection),
        seconds=seconds(projection.end_ms - projection.start_ms),
        units={resource: unit_of(resource) for resource in all_idle},
        total=PlaceholderTally(*total[len(fields(_GroupName)) :], idle_resource_seconds=total_idle),
        groups=[
            GroupTally(row[0] if several else None, *row[1:], idle_resource_seconds=idle[row[:4]]) for row in groups
        ],
        listed=[
            PlaceholderOutcome(
                log if several else None, *row, start=any_time(start), end=None if end is None else any_time(end)
            )
            for _, log, *row, start, end in rows(connection, "browsing/outcome_list", **listing, **filters)
        ],
        notes=list(import_notes(projection)),
    )
