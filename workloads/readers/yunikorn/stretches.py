"""Joins runs of records, in any order and overlapping, into unbroken stretches of history."""

from dataclasses import dataclass, field

from ....scheduler.core import ROOT
from ....schemas.events import Gap
from ...importing.options import Imported
from .documents import Run
from .records import QUEUE_NEW, Record


@dataclass(slots=True)
class Stretch:
    """`gaps` say what is missing before it, and `missing` what is missing in or after it."""

    instance: str | None
    first_id: int | None
    gaps: list[Gap]
    records: list[Record] = field(default_factory=list[Record])
    missing: Gap | None = None


def restart_gap() -> Gap:
    return Gap("restart", "YuniKorn restarted. What it had not yet handed over, and what happened meanwhile, is lost.")


def overflow_gap(first: int, end: int) -> Gap:
    return Gap("overflow", f"YuniKorn's buffer no longer held records {first} to {end - 1}.", end - first)


def join(runs: list[Run], newest: dict[str, int], imported: Imported) -> list[Stretch]:
    stretches: list[Stretch] = []
    seen: set[Record] = set()
    for run in sorted((run for run in runs if run.records), key=_order):
        fresh: list[Record] = []
        for record in run.records:
            if record in seen:
                imported.rows += 1
                imported.skipped.add("repeats a record already read", record.name)
            else:
                fresh.append(record)
        last = stretches[-1] if stretches else None
        if last is None or (run.records[0] not in seen and _breaks(last, run)):
            stretches.append(last := _begin(last, run))
        last.instance = last.instance or run.instance
        if run.first_id is not None and last.first_id is None and fresh:
            last.first_id = max(0, run.first_id + len(run.records) - len(fresh) - len(last.records))
        last.records += fresh
        seen.update(fresh)
    for stretch in {stretch.instance: stretch for stretch in stretches}.values():
        if stretch.first_id is not None and stretch.instance in newest:
            lost = newest[stretch.instance] + 1 - stretch.first_id - len(stretch.records)
            if lost > 0:
                text = f"The files lack {lost:,} of the records up to id {newest[stretch.instance]}, here or earlier."
                stretch.missing = Gap("incomplete", text, lost)
    return stretches


def _order(run: Run) -> tuple[int, bool, int, bool]:
    """Within a run the order is kept, whatever the clock did."""
    return run.records[0].nanos, run.first_id is None, -len(run.records), run.lowest is None


def _is_beginning(run: Run) -> bool:
    return run.records[0].kind == QUEUE_NEW and run.records[0].name == ROOT


def _is_restart(last: Stretch, run: Run) -> bool:
    return run.instance != last.instance if run.instance and last.instance else _is_beginning(run)


def _breaks(last: Stretch, run: Run) -> bool:
    """Whether a run that does not overlap the stretch may have missed something. Pages of a batch have not."""
    if _is_restart(last, run) or run.lowest is None:
        return True
    return last.first_id is None or run.lowest > last.first_id + len(last.records)


def _begin(last: Stretch | None, run: Run) -> Stretch:
    gaps: list[Gap] = []
    if last and _is_restart(last, run):
        gaps, last = [restart_gap()], None
    expected = 0 if last is None else None if last.first_id is None else last.first_id + len(last.records)
    if last is None and _is_beginning(run):
        return Stretch(run.instance, 0, gaps)
    if run.lowest is None or expected is None:
        gaps.append(Gap("unknown", "A stream has no ids, so any number of records may be missing before this one."))
    elif run.lowest > expected:
        gaps.append(overflow_gap(expected, run.lowest))
    return Stretch(run.instance, run.lowest, gaps)
