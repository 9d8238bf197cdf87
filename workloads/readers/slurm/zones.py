"""Notices an export that repeats a log's jobs at other times, because the two were read in different time zones.

`projections/sql/overlap/zones.sql` applies the same test to several logs.
"""

from collections.abc import Sequence
from typing import Final

from ....common.errors import SchedlogError
from ....common.options import option
from ....common.wording import duration
from ....journal import Store
from ....scheduler.core import State
from ....schemas.events import Event
from .history import JobHistory
from .jobs import SlurmJob
from .logged import LoggedRun, LoggedRuns, id_and_number

_HOUR_MS: Final = 3_600_000
_WIDEST_MS: Final = 26 * _HOUR_MS  # From UTC-12 to UTC+14.


def _is_zone_difference(shift_ms: int) -> bool:
    """Zones differ by quarters of an hour. A whole day is left out, since daily jobs of scrontab keep their id."""
    return shift_ms % (_HOUR_MS // 4) == 0 and 0 < abs(shift_ms) <= _WIDEST_MS and abs(shift_ms) != 24 * _HOUR_MS


def _is_shifted(run: SlurmJob, logged: LoggedRun) -> bool:
    if run.user != logged.user or run.start_ms is None or logged.start_ms is None or logged.submit_ms is None:
        return False
    shift_ms = run.submit_ms - logged.submit_ms
    shifts = [run.start_ms - logged.start_ms]
    if run.end_ms is not None and logged.end_ms is not None:
        if run.state != (logged.state or ""):
            return False
        shifts.append(run.end_ms - logged.end_ms)
    elif run.submit_ms == logged.end_ms or logged.submit_ms == run.end_ms:  # It was requeued.
        return False
    # The clocks may change while a job waits or runs.
    return _is_zone_difference(shift_ms) and all(each and abs(each - shift_ms) in (0, _HOUR_MS) for each in shifts)


class ZoneCheck:
    """Looks at the log's last day and its live jobs. An earlier job's copy is before the log's end, and is refused."""

    def __init__(self, log: Store, retained: Sequence[Event], state: State, history: JobHistory) -> None:
        self._location, self._until_ms = log.location, state.time + _WIDEST_MS
        live = {id_and_number(app.name)[0]: app.submitted_at for app in state.apps.values()}
        suspects = (
            live[job_id]
            for job_id, submit_ms, _ in history.submitted_by(self._until_ms)
            if job_id in live and _is_zone_difference(submit_ms - live[job_id])
        )
        self._logged = LoggedRuns(log, retained, state, min([state.time - _WIDEST_MS, *suspects]))

    def refuse_shifted(self, job_id: str, runs: list[SlurmJob]) -> None:
        """Every run must match, since some runs of a job that recurs may well be whole hours apart."""
        if runs[0].submit_ms > self._until_ms:
            return
        logged = self._logged.of(job_id)
        if len(logged) == len(runs) and all(map(_is_shifted, runs, logged)):
            shift_ms = runs[0].submit_ms - (logged[0].submit_ms or 0)
            raise SchedlogError(
                f"{self._location} has job {job_id} already, and the export has it {duration(abs(shift_ms))} "
                f"{'later' if shift_ms > 0 else 'earlier'}, so their times were read in different time zones. Nothing "
                f"was added. Give {option('tz')} the zone in which sacct ran. If the log has the wrong one, import all "
                "the exports into a new log."
            )
