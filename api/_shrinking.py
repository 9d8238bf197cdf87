"""Shrinks a log to a small scenario that shows the same symptom."""

from collections.abc import Sequence
from functools import partial

from ..common.errors import SchedlogError
from ..common.moments import When
from ..common.progress import Progress
from ..journal import Journal, Store, open_store, read_cycles
from ..journal.staging import scratch_directory
from ..replay.shrink import outcome, symptoms
from ..replay.timeline import Timeline
from ..scheduler.history.gc_tuning import infrequent_gc
from ..schemas.events import Event


def shrink(
    store: Store,
    pending: str | None,
    check: str | None,
    crash: bool,
    at: When | None,
    anonymise: bool,
    time_limit_s: float,
    progress: Progress | None,
) -> outcome.Shrunk:
    if (pending is not None) + (check is not None) + crash != 1:
        raise SchedlogError("Say what the scenario must still show: one of --pending KEY, --check NAME and --crash.")
    timeline = Timeline(store)
    with infrequent_gc():
        if pending is not None:
            sighting = symptoms.find_pending(timeline, at, pending)
        elif check is not None:
            fault = _first_logged_fault(store, check)
            sighting = symptoms.find_failure(timeline, at, check, fault, partial(_first_fault, check))
        else:
            sighting = symptoms.find_crash(timeline, at)
        return outcome.shrink(sighting, anonymise, time_limit_s, progress)


def _first_logged_fault(store: Store, check: str) -> int:
    from ..projections.audit.whole_log import audit

    (result,) = audit(store, check, None).checks
    if result.status != "failed":
        verdict = f"cannot be run on this log ({result.reason})" if result.reason else "passes on this log"
        raise SchedlogError(f"The check {check} {verdict}, so there is nothing to shrink.")
    return result.faults.listed[0].seq


def _first_fault(check: str, cycles: Sequence[list[Event]]) -> str | None:
    """The audit reads only stored logs. This one and its tables are thrown away, and stay out of the user's cache."""
    from ..journal import Fingerprint
    from ..projections.audit.catalog import select_checks
    from ..projections.audit.runner import run_checks
    from ..projections.cache import CachedLog
    from ..projections.database import VIEWS, connect
    from ..projections.loading import load
    from ..projections.projection import Projection

    with scratch_directory() as tables, open_store(tables / "log") as store:
        with Journal(store) as journal:
            for events in cycles:
                journal.append(events)
        manifest = load(read_cycles(store), tables, None, Fingerprint(), lambda _: None)
        with connect(tables) as connection:
            projection = Projection(connection, {"log": CachedLog.of(store.location, tables, manifest)})
            projection.define(VIEWS, named=False)
            (result,) = run_checks(projection, select_checks([check])).checks
    return next((fault.message for fault in result.faults.listed), None)
