"""Compares an export with the log that it is to continue, and keeps of each run only what the log lacks.

Nothing is written here, so a refusal leaves the log as it was.
"""

import math
from typing import Final, NoReturn

from ....common.errors import SchedlogError
from ....common.options import option
from ....common.times import iso_time
from ....common.wording import duration
from ....journal import BeforeStart, Store
from ....journal.vouching import checked_start
from ....scheduler.core import App, State
from ....scheduler.history.checkpoints import state_in
from ....schemas.quantities import VCORE
from ...model import POOL
from .history import JobHistory, sorting_on_disk
from .jobs import Part, SlurmJob, revised_tags
from .logged import LoggedRun, LoggedRuns, id_and_number, tags_at, whole_runs
from .runs import parts_since, run_name
from .sizes import billing_tags, placements
from .zones import ZoneCheck

_KNOWN: Final = "a run that the log has already"
_LAG_MS: Final = 5_000  # Slurm's database hears of a start or an end a moment late.
_CHARGED_TO: Final = ("slurm/account", "slurm/partition", "slurm/qos")


class Continuation:
    """Revises the history's runs.

    What has to be done first to the log's live applications is in the three sets and in `new_tags`.
    """

    def __init__(self, log: Store, state: State, history: JobHistory) -> None:
        self._location, self._state, self._report, self._now = log.location, state, history.report, state.time
        self._is_later = history.last_ms > self._now
        self._live_ids = {id_and_number(app)[0] for app in state.apps}
        self.vanished = set(state.apps) if self._is_later else set[str]()
        self.moved: set[str] = set()  # Waiting, and now in another queue, account, partition or QOS.
        self.resized: set[str] = set()  # Waiting, and granted something other than their asks.
        start = checked_start(log)
        retained = start.events() if start else []
        self._start_ms = start and start.header.latest_ms
        self._whole_runs = whole_runs(state_in(start, retained)) if start else {}
        with sorting_on_disk():
            self._logged = LoggedRuns(log, retained, state, self._overlap_start(history))
            self._zone_check = ZoneCheck(log, retained, state, history)
        waiting = [ask.seq for app in state.apps.values() if not app.has_run for ask in app.asks]
        self._tags = tags_at(log, retained, [*waiting, *(app.seq - 1 for app in state.apps.values())])
        self.new_tags: dict[str, dict[str, str]] = {}
        history.sort(self._revise)
        for app in self.vanished | self.moved:
            self._retag(app, None)

    def _retag(self, app: str, run: SlurmJob | None) -> None:
        self.new_tags[app] = revised_tags(self._tags[self._state.apps[app].seq - 1], run)

    def _overlap_start(self, history: JobHistory) -> int:
        since_ms = self._now
        for job_id, submit_ms, first_ms in history.submitted_by(self._now):
            if first_ms is not None and first_ms <= self._now:
                since_ms = min(since_ms, self._within_log(job_id, first_ms))
            elif job_id not in self._live_ids:  # It may have been requeued, and its earlier run ended then.
                since_ms = min(since_ms, self._within_log(job_id, submit_ms))
        return since_ms

    def _within_log(self, job_id: str, time_ms: int) -> int:
        """Returns the time from which a job must be looked up. Raises if that needs events that have been trimmed."""
        if self._start_ms is None or time_ms > self._start_ms or time_ms >= self._whole_runs.get(job_id, math.inf):
            return time_ms
        raise BeforeStart(
            f"{self._location} begins at {iso_time(self._start_ms)}, and job {job_id} in the export goes back to "
            f"{iso_time(time_ms)}. The events that would show how much of it is imported already have been trimmed, so "
            "nothing was added. Export again from a later time, and with `--truncate` if the job still runs."
        )

    def _refuse(self, run: SlurmJob, problem: str) -> NoReturn:
        raise SchedlogError(
            f"{self._location} goes up to {iso_time(self._now)}, and job {id_and_number(run.app)[0]} {problem}. "
            "A log grows only at its end, so nothing was added. To have both, import all the exports together into a "
            f"new log. Exports follow each other if they are of one cluster, are read with the right {option('tz')}, "
            "and were made with `--endtime now` or `--truncate`."
        )

    def _revise(self, job_id: str, runs: list[SlurmJob]) -> list[SlurmJob]:
        self._zone_check.refuse_shifted(job_id, runs)
        if runs[0].submit_ms > self._now and job_id not in self._live_ids:
            return runs
        unmatched = self._logged.of(job_id)
        number = max((id_and_number(each.app)[1] for each in unmatched), default=0)
        kept: list[SlurmJob] = []
        for run in runs:
            if logged := next((each for each in unmatched if self._is_same(run, each)), None):
                unmatched.remove(logged)
                run.app = logged.app
                self.vanished.discard(run.app)
                if not self._keep_rest(run, logged):
                    for _ in range(run.rows):
                        self._report.skipped.add(_KNOWN, job_id)
                    continue
                if run.app in self._state.apps:
                    self._retag(run.app, run)
            else:
                number += 1
                run.app = run_name(job_id, number)
                if not self._admit(run):
                    continue
            run.submit_ms = max(run.submit_ms, self._now)
            run.eligible_ms = run.eligible_ms and max(run.eligible_ms, self._now)
            run.end_ms = run.end_ms and max(run.end_ms, self._now, *(part.end_ms for part in run.parts))
            kept.append(run)
        return kept

    def _is_same(self, run: SlurmJob, logged: LoggedRun) -> bool:
        """The runs of a job follow each other, so a row belongs to the one that was live at its Submit."""
        if run.end_ms is not None and (logged.submit_ms or 0) > run.end_ms:
            return False
        end_ms = self._now if logged.end_ms is None else logged.end_ms
        if run.resized_at_ms is not None:
            return run.resized_at_ms <= end_ms or (logged.end_ms is None and run.submit_ms <= end_ms)
        if run.submit_ms != end_ms:
            return run.submit_ms < end_ms
        return logged.submit_ms == end_ms

    def _admit(self, run: SlurmJob) -> bool:
        """Checks a run that the log lacks. A job that was held is in no export until it is released."""
        if run.start_ms is not None and run.start_ms < self._now:
            self._refuse(run, f"started before that, at {iso_time(run.start_ms)}, but is not in the log")
        if run.end_ms is not None and run.end_ms < self._now:
            if "_" not in run.app:
                self._refuse(run, f"ended before that, at {iso_time(run.end_ms)}, but is not in the log")
            for _ in range(run.rows):
                self._report.skipped.add(
                    "array members that were cancelled as they waited, before the log's end", run.app
                )
            return False
        if run.eligible_ms is not None and run.eligible_ms < self._now:
            self._report.adjusted.add("missing from the earlier export, so waiting only from the log's end", run.app)
        return True

    def _keep_rest(self, run: SlurmJob, logged: LoggedRun) -> bool:
        """Cuts a run down to what follows the log's end. Returns False if that is nothing."""
        live = self._state.apps.get(run.app)
        if run.user != logged.user:
            self._refuse(run, f"is of the user {logged.user!r} there, but of {run.user!r} in the export")
        account = run.tags.get("slurm/account")
        if logged.periods and logged.account and account and account != logged.account:
            self._refuse(run, f"is of the account {logged.account!r} there, but of {account!r} in the export")
        if run.resized_at_ms is not None:
            run.parts = parts_since(run.parts, run.resized_at_ms)
        if not run.parts and run.end_ms is not None and any(start < end for start, end in logged.periods):
            self._refuse(run, "ran there, but never started in the export")
        has_run = live.has_run if live else any(start < end for start, end in logged.periods)
        last_ms = run.last_ms
        run.parts = [rest for part in run.parts if (rest := self._rest(run, part, logged, live))]
        run.resumed = has_run
        if live is None:
            # It ended with a window of --truncate, or was missing from an export. It is opened again if it goes on.
            return bool(run.parts) or (self._is_later and not has_run and (run.end_ms is None or last_ms > self._now))
        if not has_run and (run.parts or self._is_later):
            self._compare_request(run, live)
        return bool(run.parts) or self._is_later or (run.end_ms is not None and last_ms >= self._now)

    def _rest(self, run: SlurmJob, part: Part, logged: LoggedRun, live: App | None) -> Part | None:
        """Returns what the log lacks of a part, having checked that the two agree on the time before."""
        now = self._now
        if part.start_ms >= now:
            return part if part.elapsed_ms or not (logged.periods or (live and live.has_run)) else None
        ran_ms = logged.ran_ms(part.start_ms, part.end_ms)
        room_ms, missing_ms = max(0, part.end_ms - now), part.elapsed_ms - ran_ms
        # A suspension's place in the log is a guess, so only the sum over a whole run can be compared.
        guessed = part.suspended_ms or ran_ms < min(part.end_ms, now) - part.start_ms
        whole = logged.start_ms == part.start_ms and part.end_ms >= (logged.end_ms or now)
        paused = len(logged.periods) > 1 or (logged.periods and logged.periods[-1][1] < (logged.end_ms or now))
        if guessed and not whole and (paused or (part.suspended_ms and ran_ms)):
            missing_ms = min(max(missing_ms, 0), room_ms) if part.suspended_ms else room_ms
        elif not -(lag_ms := _LAG_MS if live else 0) <= missing_ms <= room_ms + lag_ms:
            self._refuse(
                run,
                f"ran for {duration(ran_ms)} there from {iso_time(part.start_ms)}, which does not fit the "
                f"{duration(part.elapsed_ms)} up to {iso_time(part.end_ms)} in the export, a difference of "
                f"{duration(abs(missing_ms))}",
            )
        if live and part is run.parts[-1] and run.end_ms is not None and self._is_later:
            if (surplus_ms := logged.ran_ms(run.end_ms, now)) > _LAG_MS:
                self._refuse(run, f"still runs there, but ended at {iso_time(run.end_ms)} in the export")
            if surplus_ms:
                self._report.adjusted.add("ended while the log had it running, so charged until the log's end", run.app)
        if ran_ms and logged.first_share and part.start_ms < logged.periods[-1][1] <= part.end_ms:
            node, share = placements(part.size)[0]
            if logged.first_share[1].get(VCORE) != share.get(VCORE) or (
                part.size.node_list and logged.first_share[0] not in (node, POOL)
            ):
                self._refuse(run, "has other nodes or another number of CPUs there than in the export")
        if missing_ms > 0 or (live and not live.has_run):
            return Part(now, max(part.end_ms, now + missing_ms), max(0, missing_ms), part.size)
        return None

    def _compare_request(self, run: SlurmJob, live: App) -> None:
        tags = self._tags[live.seq - 1]
        if run.queue != live.queue.path or any(
            run.tags.get(tag, tags.get(tag)) != tags.get(tag) for tag in _CHARGED_TO
        ):
            self.moved.add(run.app)
            self._report.adjusted.add("moved to another account, partition or QOS, so waiting anew", run.app)
        elif live.asks:
            shares = placements(run.size)
            wanted = [(share, billing_tags(run.size, len(shares), at)) for at, (_, share) in enumerate(shares)]
            if wanted != [(ask.size.amounts, self._tags[ask.seq]) for ask in live.asks]:
                self.resized.add(run.app)
