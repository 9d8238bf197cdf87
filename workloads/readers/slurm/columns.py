"""sacct's columns: which are needed, which hold free text, and what the others look like."""

import re
from collections.abc import Sequence
from typing import Final, TypeAlias

from ....common.errors import SchedlogError

NumberedRow: TypeAlias = tuple[int, dict[str, str]]

IDEAL_EXPORT: Final = (
    "This gives an ideal export:\n"
    "  TZ=UTC SLURM_TIME_FORMAT=standard SLURM_BITSTR_LEN=0 sacct --allusers --allocations --duplicates --parsable2 "
    "--starttime now-7days --endtime now "
    "--format JobID,User,Group,Account,Partition,QOS,State,Submit,Eligible,Start,End,ElapsedRaw,Suspended,"
    "TimelimitRaw,NNodes,NCPUS,ReqMem,ReqTRES,AllocTRES,NodeList,JobName > jobs.txt"
)
USUAL_COLUMNS: Final = (
    *("JobID", "JobIDRaw", "JobName", "User", "Group", "Account", "Cluster", "Partition", "QOS", "State"),
    *("Submit", "Eligible", "Start", "End", "ElapsedRaw", "Suspended", "TimelimitRaw"),
    *("NNodes", "ReqCPUS", "ReqTRES", "AllocTRES", "NodeList"),
)
TIMES: Final = ("submit", "eligible", "start", "end")
FREE_TEXT: Final = (
    *("jobname", "submitline", "comment", "constraints", "workdir", "admincomment", "systemcomment", "extra"),
    *("stdout", "stderr", "stdin", "wckey", "container"),
)
_NEEDED: Final = (
    ("JobID", "JobIDRaw"),
    ("Submit",),
    ("Start",),
    ("End", "Elapsed", "ElapsedRaw"),
    ("AllocTRES", "AllocCPUS", "NCPUS", "ReqTRES", "ReqCPUS"),
)
_TIME: Final = r"\d{4}-\d\d-\d\d[T ].*|\d{9,14}|unknown|none||[^=]*(\d[:.h/_-]\d\d|\d{6}|\d [a-z]{3})[^=]*"
SHAPES: Final = {  # Loose: they only tell which cell is which.
    name: re.compile(pattern, re.IGNORECASE).fullmatch
    for pattern, names in (
        (r"\d+([_+.]\S+)?", "jobid jobidraw"),
        (_TIME, " ".join(TIMES)),
        (r"[a-z_]*( by \d*)?\+?", "state"),
        (r"[\d.]*(?:[kmg]|e\+?\d+)?", "nnodes ncpus alloccpus allocnodes reqcpus reqnodes elapsedraw"),
        (r"[\d:.-]*|invalid", "elapsed suspended exitcode"),
        (r"(\S+=\S+)?", "alloctres reqtres"),
    )
    for name in names.split()
}


def require_columns(file: str, keys: Sequence[str]) -> None:
    if missing := [names for names in _NEEDED if not any(name.lower() in keys for name in names)]:
        lacks = "; ".join(" or ".join(names) for names in missing)
        raise SchedlogError(f"{file} is a sacct export that lacks these columns: {lacks}. {IDEAL_EXPORT}")


def not_a_value(column: str, text: str) -> str:
    problem = f"{column}: {text[:40]!r} is not a value of this column"
    if column.lower() in TIMES:
        return f"{problem} such as 2026-01-31T09:00:00; export with SLURM_TIME_FORMAT=standard"
    return problem
