"""What a row says of one run of a job: who, when, how much and where."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from itertools import product
from typing import Final, TypeVar
from zoneinfo import ZoneInfo

from msgspec import Struct

from ....common.options import option
from ....common.times import MAX_TIME_MS
from ....schemas.events import Resources
from ....schemas.fields import MAX_TIMEOUT_S
from ....schemas.quantities import VCORE
from ...importing.options import QueueTemplate
from . import values
from .columns import TIMES
from .sizes import Size
from .values import MEMORY, NODES

T = TypeVar("T")
Cells = dict[str, str]
_Times = tuple[int | None, ...]
_Flaws = tuple[bool, bool, bool, bool]

_HOUR_MS: Final = 3_600_000
_ABSENT: Final = ("", "unknown", "none", "none assigned", "(null)")
_UNFINISHED: Final = ("", "PENDING", "RUNNING", "SUSPENDED", "COMPLETING", "CONFIGURING")
_SIZE_COLUMNS: Final = (
    *("alloctres", "reqtres", "allocnodes", "nnodes", "reqnodes", "alloccpus", "ncpus", "reqcpus"),
    *("reqmem", "allocgres", "reqgres"),
)
# One zone for each of the common rules of daylight saving.
_CHANGING_ZONES: Final = (
    *("Europe/London", "Europe/Berlin", "Europe/Helsinki", "America/New_York", "America/Santiago"),
    *("Australia/Sydney", "Pacific/Auckland", "Asia/Jerusalem", "Africa/Cairo"),
)
_BILLING: Final = re.compile(r"(?:^|,)billing=([^,]*)", re.IGNORECASE)
_TAGS: Final = {name: f"slurm/{name}" for name in ("account", "partition", "qos", "cluster", "jobname")}
STATE_TAG: Final = "slurm/state"
_TIME_LIMIT: Final = "slurm/timelimit"
_PENDING_ARRAY: Final = re.compile(r"(\d+)_\[([\d,:-]+)(?:%\d+)?\]")
_CUT_ARRAY: Final = re.compile(r"(\d+)_\[([\d,:-]+),")


class Unusable(Exception):
    """The row is sound, but there is no job in it. The message is the cause."""


class Part(Struct, array_like=True, gc=False):
    """A period in which a job had one size. It ran for `elapsed_ms` of it, and was suspended for the rest."""

    start_ms: int
    end_ms: int
    elapsed_ms: int
    size: Size

    @property
    def suspended_ms(self) -> int:
        return self.end_ms - self.start_ms - self.elapsed_ms


class SlurmJob(Struct, array_like=True, gc=False):
    """One run of a job. With no start it never ran, and with no end it was still there at the export."""

    app: str
    user: str
    group: str
    queue: str
    tags: dict[str, str]
    state: str
    submit_ms: int
    eligible_ms: int | None  # None while it is held.
    start_ms: int | None
    end_ms: int | None
    elapsed_ms: int | None
    size: Size  # Its first.
    parts: list[Part]
    guessed_end: bool = False
    cut_at_ms: int | None = None  # The end of the window, if the row shows that sacct ran with --truncate.
    until_export: bool = False  # It was still there, but the row does not tell when the export was made.
    rows: int = 1  # How many it was joined from. A row that array members share counts only for the first.
    resumed: bool = False  # It had started before its first part, so it did not wait for that.
    resized_at_ms: int | None = None  # Its Submit, if that is after its Start and no row has its earlier size.

    @property
    def total(self) -> Resources:
        return dict(self.size.total)

    @property
    def nodes(self) -> int:
        return self.size.nodes

    @property
    def node_list(self) -> str:
        return self.size.node_list

    @property
    def last_ms(self) -> int:
        """The last moment that is known of it."""
        return max(self.end_ms or self.submit_ms, self.cut_at_ms or 0, self.parts[-1].end_ms if self.parts else 0)


def job_id(row: Cells) -> str:
    return row.get("jobid") or row["jobidraw"]


def array_members(name: str, adjust: Callable[[str], None]) -> list[str]:
    """Members of an array that have not started share one row: `7_[1-100%5]`."""
    if "[" not in name:
        return [name]
    if not (match := _PENDING_ARRAY.fullmatch(name)):
        # The list may be cut within a number, so only what stands before its last comma is certain.
        cause = "an array whose list of waiting members sacct cut short (set SLURM_BITSTR_LEN=0)"
        if not (match := _CUT_ARRAY.match(name)):
            raise Unusable(cause)
        adjust(f"{cause}, so only the members shown")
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


@lru_cache(maxsize=4096)
def _size(cells: tuple[str | None, ...], listed_nodes: int) -> tuple[tuple[tuple[str, int], ...], int, int | None]:
    """Returns the job's resources, number of nodes and billing units. What was granted goes before what was asked."""
    row = {column: cell or "" for column, cell in zip(_SIZE_COLUMNS, cells, strict=True)}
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
    billing = _cell(row, "AllocTRES" if granted else "ReqTRES", _billing)
    return tuple((name, total[name]) for name in sorted(total) if total[name]), nodes, billing


def _billing(text: str) -> int | None:
    match = _BILLING.search(text)
    return values.count(match[1]) if match else None


@lru_cache(maxsize=4096)
def _readings(text: str, zone: tzinfo) -> _Times:
    """Returns the times that the text can mean. There are two in the hour that repeats when the clocks go back."""
    if text.lower() in _ABSENT:
        return (None,)
    if text.isdigit():
        return (int(text) * 1000,)
    moment = datetime.fromisoformat(text.upper())
    moment = datetime.combine(moment, moment.time(), moment.tzinfo or zone)  # Several times as quick as `replace`.
    first = round(moment.timestamp() * 1000)
    if not 0 <= first <= MAX_TIME_MS:
        raise ValueError(f"{text[:40]!r} is not between the years 1970 and 9000")
    second = first if zone is UTC else round(moment.replace(fold=1).timestamp() * 1000)
    return (first, second) if second > first else (first,)


def _times(row: Cells, zone: tzinfo, length_ms: int | None) -> _Times:
    """Picks the earliest readings of Submit, Eligible, Start and End that are in order and agree with the length."""

    def flaws(times: _Times) -> _Flaws:
        submit, eligible, start, end = times
        known = [time for time in (submit, start, end) if time is not None]
        spare = 0 if start is None or end is None or length_ms is None else end - start - length_ms
        return known != sorted(known), spare != 0, spare < 0, (eligible or 0) < (submit or 0)

    readings: list[_Times] = []
    for key in TIMES:
        try:
            readings.append(_readings(row.get(key, ""), zone))
        except ValueError as error:
            raise ValueError(f"{key.title()}: {error}") from None
    choices = list(product(*readings))
    return min(choices, key=flaws) if len(choices) > 1 else choices[0]


def _clocks_went_forward(start_ms: int, end_ms: int) -> bool:
    """Tells whether they did so somewhere between two local times that were read as UTC."""
    start, end = (datetime.fromtimestamp(ms / 1000, UTC).replace(tzinfo=None) for ms in (start_ms, end_ms))
    return any(zone.dst(end) and not zone.dst(start) for zone in map(ZoneInfo, _CHANGING_ZONES))


def _duration(row: Cells, column: str) -> int | None:
    seconds = _cell(row, column, values.seconds) if row.get(column.lower()) else None
    return None if seconds is None else seconds * 1000


def _tags(row: Cells) -> dict[str, str]:
    tags = {tag: text.partition("\n")[0][:256] for name, tag in _TAGS.items() if (text := row.get(name))}
    minutes = row.get("timelimitraw", "")
    limit_ms = _cell(row, "TimelimitRaw", values.count) * 60_000 if minutes.isdigit() else _duration(row, "Timelimit")
    if limit_ms:
        tags[_TIME_LIMIT] = str(limit_ms // 1000)
    return tags


def app_tags(job: SlurmJob) -> dict[str, str]:
    """A run that is over, but was last seen unfinished, ended in a state that no export tells."""
    is_known = job.state and (job.end_ms is None or job.state not in ("PENDING", "RUNNING", "SUSPENDED"))
    return job.tags | {STATE_TAG: job.state} if is_known else job.tags


def revised_tags(submitted: dict[str, str], job: SlurmJob | None) -> dict[str, str]:
    """Returns a logged run's tags after a later export, which may lack it.

    Those that identify the run or price it stay, so that a month that has been billed keeps its bill.
    """
    later = app_tags(job) if job else {}
    kept = {tag: text for tag, text in submitted.items() if tag != STATE_TAG}
    return kept | {tag: later[tag] for tag in (STATE_TAG, _TAGS["jobname"], _TIME_LIMIT) if tag in later}


def time_limit_in(tags: dict[str, str]) -> float | None:
    """Returns a job's limit in seconds. UNLIMITED is none, and sacct does not say what Partition_Limit is."""
    text = tags.get(_TIME_LIMIT, "")
    return min(float(text), MAX_TIMEOUT_S) or None if text.isdecimal() else None


def read_job(row: Cells, zone: tzinfo, queues: QueueTemplate, adjust: Callable[[str], None]) -> SlurmJob:
    """Reads a row as a job. Raises Unusable if it holds none, and ValueError for a bad cell."""
    state = row.get("state", "").partition(" ")[0].rstrip("+").upper()
    elapsed = _duration(row, "ElapsedRaw" if row.get("elapsedraw") else "Elapsed")
    suspended = _duration(row, "Suspended")
    length = None if elapsed is None else elapsed + (suspended or 0)
    submit, eligible, start, end = _times(row, zone, length)
    if submit is None:
        raise Unusable("no submit time")
    node_list = "" if row.get("nodelist", "").lower() in _ABSENT else row["nodelist"]
    listed_nodes = len(_cell(row, "NodeList", values.hosts)) if node_list else 0
    size = Size(*_size(tuple(map(row.get, _SIZE_COLUMNS)), listed_nodes), node_list)
    cut_at = None
    if state in ("PENDING", "RUNNING", "SUSPENDED"):
        # With --truncate, such a job ends with the window. Any other End is a forecast.
        if start is not None and end is not None and end - start == (0 if state == "PENDING" else length):
            cut_at = end
            if state == "SUSPENDED":
                adjust("still suspended, which --truncate counts as running, so charged for its elapsed time")
        end = None
    # A pending job's start is a forecast, and one that is cancelled as it waits gets its end as its start.
    if state == "PENDING" or (start == end and not node_list and ("nodelist" in row or state == "CANCELLED")):
        start = None
    guessed = False
    if end is None and (state not in _UNFINISHED or (not state and "end" not in row and start is not None)):
        end, guessed = submit if start is None else start + (length or 0), "end" in row
        if guessed:
            adjust("ended at no recorded time, so after its elapsed time")
    elif start is not None and end is not None and length is not None and (spare := end - start - length):
        # An hour too many is a suspension, unless the row rules that out or the clocks did change then.
        forward = spare == _HOUR_MS and (suspended is not None or _clocks_went_forward(start, end))
        if zone is UTC and (forward or spare == -_HOUR_MS):
            end, guessed = start + length, True
            adjust(
                f"an hour off its elapsed time, as when clocks change (see {option('tz')}), "
                "so ended after its elapsed time"
            )
        elif elapsed and end - start < elapsed:
            end, guessed = start + elapsed, True
            adjust("ended before its elapsed time was over, so ended after it")
    if end is not None and end < (earliest := submit if start is None else start):
        end, guessed = earliest, True
        adjust("ended before it began, so given no time")
    parts: list[Part] = []
    if "eligible" not in row or (eligible is None and start is not None):
        eligible = submit
    if start is not None:
        until = start + (length or 0) if end is None else end
        if elapsed is None and end is not None:
            elapsed = max(0, end - start - (suspended or 0))
        parts.append(Part(start, until, elapsed or 0, size))
    return SlurmJob(
        app="",
        user=row.get("user") or (f"uid-{row['uid']}" if row.get("uid") else "unknown"),
        group=row.get("group", ""),
        queue=queues.path({name: row[name.lower()] for name in queues.fields}),
        tags=_tags(row),
        state=state,
        submit_ms=submit,
        eligible_ms=None if eligible is None else max(submit, eligible),
        start_ms=start,
        end_ms=end,
        elapsed_ms=elapsed,
        size=size,
        parts=parts,
        guessed_end=guessed,
        cut_at_ms=cut_at,
        until_export=end is None and cut_at is None and (suspended is None or elapsed is None),
    )
