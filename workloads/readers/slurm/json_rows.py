"""Turns each job of `sacct --json` into the row that `--parsable2` would have printed for it."""

import re
from collections.abc import Iterator
from typing import Any, Final

import msgspec
from msgspec import Struct, field

from ....common.text import BadLine, TextFile
from ..json_objects import json_objects
from .columns import IDEAL_EXPORT, USUAL_COLUMNS, NumberedRow

_NO_VALUE: Final = 0xFFFFFFFE  # Slurm's NO_VAL. INFINITE is one more.
_JOBS: Final = re.compile(r'"jobs"\s*:\s*\[')
_SIGN: Final = re.compile(r'"(submission|allocation_nodes)"\s*:|"(openapi/dbv|data_parser/v)0|"sacct"')
_STATE_FLAGS: Final = ("REQUEUED", "RESIZING", "REVOKED")  # sacct prints these in place of the base state.
_NAMES: Final = [*USUAL_COLUMNS, "WCKey", "Reservation", "Constraints", "Comment", "WorkDir"]


class _Wrapped(Struct):
    """Since Slurm 23.02, a number that may be unset is an object."""

    set: bool = True
    infinite: bool = False
    number: int = 0


_Number = int | _Wrapped | None


class _Time(Struct):
    submission: _Number
    start: _Number
    end: _Number = None
    eligible: _Number = None
    elapsed: _Number = None
    suspended: _Number = None
    limit: _Number = None


class _Array(Struct):
    job_id: _Number = None
    task_id: _Number = None
    task: str | None = None


class _Het(Struct):
    job_id: _Number = None
    job_offset: _Number = None


class _State(Struct):
    current: str | list[str] = ""


class _Amount(Struct):
    type: str
    name: str | None = None
    count: int | None = None


class _Tres(Struct):
    allocated: list[_Amount] | None = None
    requested: list[_Amount] | None = None


class _Job(Struct):
    job_id: int
    time: _Time
    name: str | None = None
    user: str | None = None
    group: str | None = None
    account: str | None = None
    cluster: str | None = None
    partition: str | None = None
    qos: str | int | None = None
    nodes: str | None = None
    constraints: str | None = None
    working_directory: str | None = None
    allocation_nodes: _Number = None
    state: _State = field(default_factory=_State)
    array: _Array = field(default_factory=_Array)
    het: _Het = field(default_factory=_Het)
    tres: _Tres = field(default_factory=_Tres)
    required: dict[str, _Number] = {}
    association: dict[str, Any] | None = None
    comment: dict[str, Any] | None = None
    reservation: dict[str, Any] | None = None
    wckey: dict[str, Any] | None = None


def looks_like_sacct_json(head: str) -> bool:
    return bool(re.match(r'(?:[^\n{|]*\n){0,10}[\s\[]*\{\s*"', head) and _SIGN.search(head))


class JsonRows:
    """Reads one job at a time. The jobs may also stand alone, as `jq '.jobs[]'` leaves them."""

    def __init__(self, file: TextFile, head: str) -> None:
        self.names = _NAMES
        self._file, self._wrapped = file, bool(_JOBS.search(head))

    def __iter__(self) -> Iterator[NumberedRow]:
        member = "jobs"
        for line, value in json_objects(self._file, unwrap=self._wrapped):
            if self._wrapped and isinstance(value, str):
                member = value
            elif member == "errors" and value:
                raise BadLine(self._file.name, line, f"sacct reported an error, so export again: {value!r:.200}")
            elif member == "jobs":
                try:
                    row = _row(msgspec.convert(value, _Job, strict=False))
                except ValueError as error:
                    problem = f"this is not a job as sacct --json writes it: {error}. {IDEAL_EXPORT}"
                    raise BadLine(self._file.name, line, problem) from None
                yield line, row


def _number(value: _Number) -> str:
    """Returns "" for a number that is unset or infinite."""
    if isinstance(value, _Wrapped):
        value = value.number if value.set and not value.infinite else None
    return "" if value is None or value in (_NO_VALUE, _NO_VALUE + 1) else str(value)


def _positive(value: _Number) -> str:
    """Slurm writes 0 for a time that has not come, and for the array of a job that is in none."""
    return "" if (text := _number(value)) == "0" else text


def _job_id(job: _Job) -> str:
    if array := _positive(job.array.job_id):
        if job.array.task:
            return f"{array}_[{_members(job.array.task)}]"
        if task := _number(job.array.task_id):
            return f"{array}_{task}"
    if leader := _positive(job.het.job_id):
        return f"{leader}+{_number(job.het.job_offset) or 0}"
    return str(job.job_id)


def _members(task: str) -> str:
    """The members that have not started are a list of ranges, or a hexadecimal mask with a bit for each."""
    if not task.startswith("0x"):
        return task.strip("[]")
    runs = re.finditer("1+", f"{int(task, 16):b}"[::-1])
    return ",".join(f"{run.start()}-{run.end() - 1}" if len(run[0]) > 1 else str(run.start()) for run in runs)


def _tres(amounts: list[_Amount] | None) -> str:
    """Memory is in MiB, which is also how a number without a unit is read."""
    return ",".join(
        [
            f"{each.type}/{each.name}={each.count}" if each.name else f"{each.type}={each.count}"
            for each in amounts or ()
            if each.count is not None and 0 <= each.count < 2**63
        ]
    )


def _start(time: _Time) -> str:
    """Early releases of Slurm 21.08 write the eligible time as the start. The other times then give the true one."""
    start = _positive(time.start)
    if start and time.start == time.eligible:
        end, elapsed, suspended = _positive(time.end), _number(time.elapsed), _number(time.suspended)
        if end and elapsed and suspended:
            return str(max(int(start), int(end) - int(elapsed) - int(suspended)))
    return start


def _text(group: dict[str, Any] | None, key: str) -> str:
    return value if group and isinstance(value := group.get(key), str) else ""


def _row(job: _Job) -> dict[str, str]:
    time, state = job.time, job.state.current
    if not isinstance(state, str):
        state = next((flag for flag in _STATE_FLAGS if flag in state), state[0] if state else "")
    return {
        "jobid": _job_id(job),
        "jobidraw": str(job.job_id),
        "jobname": job.name or "",
        "user": job.user or _text(job.association, "user"),
        "group": job.group or "",
        "account": job.account or _text(job.association, "account"),
        "cluster": job.cluster or "",
        "partition": job.partition or "",
        "qos": str(job.qos or ""),
        "state": state,
        "submit": _positive(time.submission),
        "eligible": _positive(time.eligible),
        "start": _start(time),
        "end": _positive(time.end),
        "elapsedraw": _number(time.elapsed),
        "suspended": _number(time.suspended),
        "timelimitraw": _positive(time.limit),
        "nnodes": _number(job.allocation_nodes),
        "reqcpus": _number(job.required.get("CPUs")),
        "reqtres": _tres(job.tres.requested),
        "alloctres": _tres(job.tres.allocated),
        "nodelist": job.nodes or "",
        "wckey": _text(job.wckey, "wckey"),
        "reservation": _text(job.reservation, "name"),
        "constraints": job.constraints or "",
        "comment": _text(job.comment, "job"),
        "workdir": job.working_directory or "",
    }
