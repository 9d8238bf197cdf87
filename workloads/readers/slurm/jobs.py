"""What a row says of one run of a job: who, when, how much and where."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from itertools import product
from typing import Final, TypeVar

from msgspec import Struct

from ....common.options import option
from ....common.times import MAX_TIME_MS, from_datetime
from ....schemas.events import Resources
from ....schemas.quantities import VCORE
from ...importing.options import QueueTemplate
from . import values
from .values import MEMORY, NODES

T = TypeVar("T")
Cells = dict[str, str]

_HOUR_MS: Final = 3_600_000
_ABSENT: Final = ("", "unknown", "none", "none assigned", "(null)")
_UNFINISHED: Final = ("", "PENDING", "RUNNING", "SUSPENDED", "COMPLETING", "CONFIGURING")
_TAGS: Final = ("account", "partition", "qos", "cluster", "jobname")
_PENDING_ARRAY: Final = re.compile(r"(\d+)_\[([\d,:-]+)(?:%\d+)?\]")


class Unusable(Exception):
    """The row is sound, but there is no job in it. The message is the cause."""


class SlurmJob(Struct, array_like=True, gc=False):
    """One run of a job. With no start it never ran, and with no end it was still there at the export."""

    app: str
    user: str
    group: str
    queue: str
    tags: dict[str, str]
    state: str
    submit_ms: int
    start_ms: int | None
    end_ms: int | None
    elapsed_ms: int | None
    total: Resources
    nodes: int
    node_list: str
    guessed_end: bool


def job_id(row: Cells) -> str:
    return row.get("jobid") or row["jobidraw"]


def array_members(name: str) -> list[str]:
    """Members of an array that have not started share one row: `7_[1-100%5]`."""
    if not (match := _PENDING_ARRAY.fullmatch(name)):
        return [name]
    ranges = values.ranges(match[2])
    if sum(map(len, ranges)) > values.MAX_EXPANSION:
        raise ValueError(f"JobID: {name[:60]!r} has more than {values.MAX_EXPANSION:,} members")
    return [f"{match[1]}_{index}" for indices in ranges for index in indices]


def _cell(row: Cells, column: str, parse: Callable[..., T], *more: object) -> T:
    try:
        return parse(row.get(column.lower(), ""), *more)
    except ValueError as error:
        raise ValueError(f"{column}: {error}") from None


def _first_count(row: Cells, *columns: str) -> int:
    return next(filter(None, (_cell(row, column, values.count) for column in columns)), 0)


def _size(row: Cells, listed_nodes: int) -> tuple[Resources, int]:
    """Returns the job's resources and its number of nodes, preferring what was granted to what was asked for."""
    granted, asked = _cell(row, "AllocTRES", values.trackable), _cell(row, "ReqTRES", values.trackable)
    total = dict(granted or asked)
    total.pop(NODES, None)
    nodes = listed_nodes or granted.get(NODES) or _first_count(row, "AllocNodes", "NNodes")
    nodes = nodes or asked.get(NODES) or _first_count(row, "ReqNodes") or 1
    if nodes > values.MAX_EXPANSION:
        raise ValueError(f"NNodes: the job has more than {values.MAX_EXPANSION:,} nodes")
    vcore = granted.get(VCORE) or _first_count(row, "AllocCPUS", "NCPUS") * 1000
    total[VCORE] = vcore = vcore or asked.get(VCORE) or _first_count(row, "ReqCPUS") * 1000
    if not vcore:
        raise Unusable("no CPU count")
    if not total.get(MEMORY):
        total[MEMORY] = asked.get(MEMORY) or _cell(row, "ReqMem", values.memory, vcore // 1000, nodes)
    if "gpu" not in total:
        total["gpu"] = (
            _cell(row, "AllocGRES", values.gpus_per_node) or _cell(row, "ReqGRES", values.gpus_per_node)
        ) * nodes
    return {name: total[name] for name in sorted(total) if total[name]}, nodes


def _readings(text: str, zone: tzinfo) -> tuple[int | None, ...]:
    """Returns the times that the text can mean. There are two in the hour that repeats when the clocks go back."""
    if text.lower() in _ABSENT:
        return (None,)
    if text.isdigit():
        return (int(text) * 1000,)
    moment = datetime.fromisoformat(text.upper())
    moment = moment.replace(tzinfo=moment.tzinfo or zone)
    first = from_datetime(moment)
    if not 0 <= first <= MAX_TIME_MS:
        raise ValueError(f"{text[:40]!r} is not between the years 1970 and 9000")
    second = first if zone is UTC else from_datetime(moment.replace(fold=1))
    return (first, second) if second > first else (first,)


def _times(row: Cells, zone: tzinfo, elapsed_ms: int | None) -> tuple[int | None, ...]:
    """Picks the earliest readings of Submit, Start and End that are in order and agree with the elapsed time."""

    def flaws(times: tuple[int | None, ...]) -> tuple[bool, bool]:
        known = [time for time in times if time is not None]
        _, start, end = times
        return known != sorted(known), start is not None and end is not None and end - start != elapsed_ms

    return min(product(*(_cell(row, column, _readings, zone) for column in ("Submit", "Start", "End"))), key=flaws)


def read_job(row: Cells, zone: tzinfo, queues: QueueTemplate, adjust: Callable[[str], None]) -> SlurmJob:
    """Reads a row as a job. Raises Unusable if it holds none, and ValueError for a bad cell."""
    state = row.get("state", "").partition(" ")[0].rstrip("+").upper()
    elapsed = _cell(row, "ElapsedRaw" if row.get("elapsedraw") else "Elapsed", values.seconds)
    elapsed_ms = None if elapsed is None else elapsed * 1000
    submit, start, end = _times(row, zone, elapsed_ms)
    if submit is None:
        raise Unusable("no submit time")
    node_list = "" if row.get("nodelist", "").lower() in _ABSENT else row["nodelist"]
    total, nodes = _size(row, len(_cell(row, "NodeList", values.hosts)) if node_list else 0)
    # A pending job's start is a forecast, and one that is cancelled as it waits gets its end as its start.
    if state == "PENDING" or (start == end and not node_list and ("nodelist" in row or state == "CANCELLED")):
        start = None
    if state in ("PENDING", "RUNNING"):
        end = None
    guessed = False
    if end is None and (state not in _UNFINISHED or (not state and "end" not in row and start is not None)):
        end, guessed = submit if start is None else start + (elapsed_ms or 0), "end" in row
        if guessed:
            adjust("ended at no recorded time, so after its elapsed time")
    elif zone is UTC and start and end and elapsed_ms is not None and abs(end - start - elapsed_ms) == _HOUR_MS:
        end, guessed = start + elapsed_ms, True
        adjust(
            f"an hour off its elapsed time, as when clocks change (see {option('tz')}), so ended after its elapsed time"
        )
    if start is not None and start < submit:
        submit = start
        adjust("started before its submission, so submitted at its start")
    if end is not None and end < (earliest := submit if start is None else start):
        end, guessed = earliest, True
        adjust("ended before it began, so given no time")
    return SlurmJob(
        app="",
        user=row.get("user") or (f"uid-{row['uid']}" if row.get("uid") else "unknown"),
        group=row.get("group", ""),
        queue=queues.path({name: row[name.lower()] for name in queues.fields}),
        tags={f"slurm/{name}": row[name].partition("\n")[0][:256] for name in _TAGS if row.get(name)},
        state=state,
        submit_ms=submit,
        start_ms=start,
        end_ms=end,
        elapsed_ms=elapsed_ms,
        total=total,
        nodes=nodes,
        node_list=node_list,
        guessed_end=guessed,
    )
