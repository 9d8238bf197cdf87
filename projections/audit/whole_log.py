"""Audits a whole log, keeping each shared fact only while a check still needs it."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Final

import duckdb

from ...common.errors import SchedlogError
from ...common.progress import Progress
from ...common.times import iso_time
from ...journal import Position, Store, read_cycles
from ..database import Connection
from ..projection import Projection, open_projection
from .catalog import Query, facts_for, queries, select_checks
from .holdings import define_brief
from .opening import define_opening
from .ranking import rank_gains
from .report import AuditFinding, AuditReport, CheckResult, Findings, Gains

MOST_LISTED: Final = 100  # Of one kind, for one check.

_FIELD_OF_KIND: Final = {"fault": "faults", "overage": "overage", "open": "open", "gap": "gaps"}
_FINDS_GAPS: Final = "source-is-consistent"


def audit(store: Store, checks: str | Iterable[str] | None, progress: Progress | None) -> AuditReport:
    return audit_to_end(store, checks, progress)[0]


def audit_to_end(
    store: Store, checks: str | Iterable[str] | None, progress: Progress | None
) -> tuple[AuditReport, Position]:
    """Also returns the last commit that the report covers."""
    selected = select_checks([checks] if isinstance(checks, str) else checks)
    with open_projection([store], progress=progress, named=False) as projection:
        # A cache misses damage that leaves no trace in a file's times, and the report vouches for every byte.
        size = store.size_hint()
        for cycle in read_cycles(store):
            if progress:
                progress(cycle.progress, size)
        report = run_checks(projection, selected, store.uncommitted_tail(), with_gains=not checks)
        return report, projection.only.position


def run_checks(
    projection: Projection, checks: Sequence[Query], not_covered: str | None = None, *, with_gains: bool = False
) -> AuditReport:
    connection = projection.connection
    connection.execute("SET preserve_insertion_order = false")
    connection.execute(_own_sql("amount"))
    connection.execute(_own_sql("constraints"))
    define_opening(connection, projection.only)
    lacking = {need: reason for need, met, reason in connection.execute(_own_sql("needs")).fetchall() if not met}
    gain_queries = list(queries("gains").values()) if with_gains and "engine" not in lacking else []
    results: list[CheckResult] = []
    made: set[str] = set()
    for index, check in enumerate(checks):
        if reasons := [lacking[need] for need in check.needs if need in lacking]:
            results.append(
                CheckResult(check.name, check.title, "not checkable" if reasons[0] else "passed", reasons[0])
            )
            continue
        try:
            to_come = [*checks[index:], *gain_queries]
            _keep_only(connection, made, {fact for later in to_come for fact in facts_for(later)})
            _make_facts(connection, made, check)
            results.append(_run(projection, check))
        except duckdb.Error as error:
            raise SchedlogError(f"The check {check.name} could not run: {error}") from error
    gains = _gains(projection, made, gain_queries) if gain_queries else None
    _keep_only(connection, made, set())
    # Missing history limits every check, so it is reported whichever were asked for.
    source = next((result for result in results if result.name == _FINDS_GAPS), None)
    gaps = (source or _run(projection, queries("checks")[_FINDS_GAPS])).gaps
    ok = all(result.status != "failed" for result in results)
    position = projection.only.position
    start, end = iso_time(projection.start_ms), iso_time(projection.end_ms)
    first_seq = projection.only.start_seq + 1
    return AuditReport(
        ok, position.seq, position.head, start, end, results, projection.losses, not_covered, first_seq, gains, gaps
    )


def _gains(projection: Projection, made: set[str], gain_queries: list[Query]) -> Gains:
    try:
        define_brief(projection.connection)
        for query in gain_queries:
            _make_facts(projection.connection, made, query)
        return rank_gains(projection)
    except duckdb.Error as error:
        raise SchedlogError(f"The search for what is worth a look could not run: {error}") from error


def _make_facts(connection: Connection, made: set[str], query: Query) -> None:
    for name in facts_for(query):
        if name not in made:
            connection.execute(f"CREATE TEMP TABLE {name} AS\n{queries('facts')[name].sql}")
            made.add(name)


def _own_sql(name: str) -> str:
    return Path(__file__).with_name(f"{name}.sql").read_text(encoding="utf-8")


def _keep_only(connection: Connection, made: set[str], wanted: set[str]) -> None:
    for name in made - wanted:
        connection.execute(f"DROP TABLE {name}")
        made.remove(name)


def _run(projection: Projection, check: Query) -> CheckResult:
    sql = _own_sql("findings").replace("{check}", check.sql)
    kinds = projection.connection.execute(sql, {"most": MOST_LISTED}).fetchall()
    found = {_FIELD_OF_KIND[kind]: Findings(count, _listed(projection, kind, rows)) for kind, count, rows in kinds}
    return CheckResult(check.name, check.title, "failed" if "faults" in found else "passed", None, **found)


def _listed(projection: Projection, kind: str, rows: list[tuple[Any, ...]]) -> list[AuditFinding]:
    seqs = [row[0] for row in rows]
    times: dict[int, int] = dict(projection.connection.execute(_own_sql("times"), {"seqs": seqs}).fetchall())
    listed: list[AuditFinding] = []
    for seq, message, evidence in rows:
        time_ms = times.get(seq, projection.end_ms)
        others = sorted({other for other in evidence or () if other not in (None, seq)})
        age_s = (projection.end_ms - time_ms) / 1000 if kind == "open" else None
        # SQL makes a whole sentence null if a forged event lacks one of its words.
        listed.append(AuditFinding(seq, iso_time(time_ms), message or "The event is incomplete.", others, age_s))
    return listed
