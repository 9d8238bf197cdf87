"""Finds the jobs that several imported logs hold, so that each counts once.

Exports of one cluster overlap: a job that runs over the turn of a month is in both months' files. Logs are known
here by their numbers, from 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Final

from ..common.errors import SchedlogError
from ..common.options import option
from ..journal.vouching import before_start
from .cache import CachedLog
from .database import Connection, define_views, rows, sql_text

_DOUBTS: Final = {
    "collision": "{0} and {1} both have {job} on one node at one time, but differ on how it began, so it may be one "
    "job or two. If they are of one cluster, import their files into one log. If not, report on each alone, or "
    "export Slurm's history with the column Cluster.",
    "cluster": "{0} has {job} but names no cluster, and that job is on several clusters, as in {1}. "
    "Export it again with the column Cluster.",
    "suspension": "{0} and {1} each have a part of {job}, and the parts overlap. It was suspended, so what "
    "it used in the overlap is not known. Import their files into one log, or export windows that do not overlap.",
}


@dataclass(frozen=True)
class Overlap:
    """`events` has SQL for each log that leaves out or renames a run. `clusters` numbers each log's cluster."""

    events: dict[int, str] = field(default_factory=dict[int, str])
    clusters: list[int] = field(default_factory=list[int])


def logged_schema(number: int) -> str:
    """Names the schema in which an imported log's events are as they were logged."""
    return f"logged_{number}"


def is_import(connection: Connection, log: CachedLog) -> bool:
    return bool(rows(connection, "overlap/imported", file=str(log.event_files[0])))


def find_overlap(connection: Connection, named_logs: Mapping[str, CachedLog]) -> Overlap:
    """Only imports are compared. Simulations and what-ifs of one workload are different histories."""
    logs = dict(enumerate(named_logs.values(), 1))
    if len(logs) < 2:
        return Overlap()
    imported = {n: log for n, log in logs.items() if is_import(connection, log)}
    if len(imported) < 2:
        return Overlap()
    connection.execute(sql_text("overlap/start"))
    for number, log in imported.items():
        define_views(connection, ("events", "applications"), log.event_files, schema=logged_schema(number))
        connection.execute(f"SET schema = '{logged_schema(number)}'")
        end = {"last_seq": log.position.seq, "last_ms": log.end_ms, "location": log.location}
        rows(connection, "overlap/copies", log=number, **end)
        connection.execute("RESET schema")
    names = dict(enumerate(named_logs, 1))
    for job, one, other, hours in rows(connection, "overlap/zones"):
        raise SchedlogError(
            f"{names[one]} and {names[other]} both have {job[:200]}, but {hours:g} h apart, so their times were read "
            "in different time zones and their jobs would count twice. Import each export with "
            f"{option('tz')} set to the zone in which sacct ran."
        )
    connection.execute(sql_text("overlap/shares"))
    for kind, job, one, other in rows(connection, "overlap/doubts"):
        raise SchedlogError(_DOUBTS[kind].format(names[one], names[other], job=job[:200]))
    for number, log in imported.items():
        for job, other in rows(connection, "overlap/before_start", log=number, start_seq=log.start_seq):
            raise before_start(log.store, f"The job {job[:200]}, which {names[other]} has too,")

    connection.execute(sql_text("overlap/names"))
    changed = connection.execute("SELECT log FROM overlap.changed UNION SELECT log FROM overlap.renamed").fetchall()
    clusters = {number: number for number in logs}
    neighbours = rows(connection, "overlap/neighbours")
    for one, other in neighbours:
        clusters = {n: clusters[one] if each == clusters[other] else each for n, each in clusters.items()}
    events = {
        number: sql_text("overlap/events")
        .replace("{logged}", logged_schema(number))
        .replace("{log}", str(number))
        .replace("{last_seq}", str(logs[number].position.seq))
        for (number,) in changed
    }
    return Overlap(events, list(clusters.values()) if neighbours else [])
