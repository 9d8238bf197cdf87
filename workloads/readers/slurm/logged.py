"""What an imported log holds of the period that a new export covers too. The rest of the log is not read."""

import sqlite3
import weakref
from collections.abc import Iterable, Sequence

from msgspec import Struct, msgpack

from ....journal import Position, Store, read_cycles
from ....scheduler.core import COMPLETED, FAILED, State
from ....schemas import events as ev
from .jobs import STATE_TAG

_NEAR = 5_000  # Reading on through so many events is cheaper than seeking.


class LoggedRun(Struct, array_like=True, gc=False):
    """An application. A time is None if it is before the period that was read, or is yet to come."""

    app: str
    user: str
    seq: int = 0
    submit_ms: int | None = None
    start_ms: int | None = None
    end_ms: int | None = None
    account: str | None = None
    state: str | None = None
    periods: list[tuple[int, int]] = []  # When it ran.
    first_share: tuple[str, ev.Resources] | None = None  # What it held of its first node, when it last ran.

    def ran_ms(self, start_ms: int, end_ms: int) -> int:
        return sum(max(0, min(end, end_ms) - max(start, start_ms)) for start, end in self.periods)


def id_and_number(app: str) -> tuple[str, int]:
    job_id, _, number = app.removeprefix("job-").partition(".")
    return job_id, int(number) if number.isdigit() else 1


def _is_first_ask(app: str, key: str) -> bool:
    return key[len(app) : len(app) + 3] in ("-1", "-1-")


def _position_before(log: Store, time_ms: int, last_seq: int) -> Position | None:
    """Finds a commit shortly before that time, by bisection."""
    low, high, found = 0, last_seq, None
    while high - low > _NEAR:
        middle = (low + high) // 2
        position = log.position_before(middle)
        if position is None or position.time < time_ms:
            low, found = middle, position
        else:
            high = middle
    return found


def whole_runs(start: State) -> dict[str, int]:
    """Finds the jobs whose present run a checkpoint tells in full, and returns when each run was submitted.

    A run that has been suspended or resized is not among them, since its first ask has ended.
    """
    return {
        id_and_number(app.name)[0]: app.submitted_at
        for app in start.apps.values()
        if not app.has_run or f"{app.name}-1" in start.asks
    }


def tags_at(log: Store, retained: Sequence[ev.Event], seqs: Iterable[int]) -> dict[int, dict[str, str]]:
    """Returns the tags of the submissions with these seqs. The state does not keep them."""
    found = {each.seq: each.tags or {} for each in retained if isinstance(each, ev.AppSubmitted | ev.AskSubmitted)}
    start_seq = log.start_seq()
    wanted = sorted((seq for seq in seqs if seq > start_seq), reverse=True)
    while wanted:
        sought = wanted[-1]
        for cycle in read_cycles(log, log.position_before(sought)):
            events = cycle.events() if wanted[-1] <= cycle.last_seq else []
            while wanted and wanted[-1] <= cycle.last_seq:
                event = events[wanted.pop() - cycle.first_seq]
                if isinstance(event, ev.AppSubmitted | ev.AskSubmitted):
                    found[event.seq] = event.tags or {}
            if not wanted or (wanted[-1] != sought and wanted[-1] > cycle.last_seq + _NEAR):
                break
    return found


class LoggedRuns:
    """The applications that were live at or after `since_ms`. They wait on disk, since an overlap may be large."""

    def __init__(self, log: Store, retained: Sequence[ev.Event], state: State, since_ms: int) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.execute("CREATE TABLE runs (id, run)")
        self._live: dict[str, LoggedRun] = {}
        self._started: dict[str, int] = {}
        for event in retained:
            if event.time >= since_ms:
                self._note(event)
        for cycle in read_cycles(log, _position_before(log, since_ms, state.seq)):
            if cycle.time >= since_ms and cycle.last_seq <= state.seq:
                for event in cycle.events():
                    self._note(event)
        for app in state.apps.values():
            run = self._run(app.name, app.user)
            run.submit_ms, run.seq = app.submitted_at, app.seq - 1
            if (first := next(iter(app.asks), None)) and first.node:
                run.periods.append((self._started.get(app.name, 0), state.time))
                run.first_share = first.node.name, first.size.amounts
            self._keep(run)
        self._database.execute("CREATE INDEX by_id ON runs (id)")

    def _run(self, app: str, user: str) -> LoggedRun:
        return self._live.get(app) or self._live.setdefault(app, LoggedRun(app, user))

    def _keep(self, run: LoggedRun) -> None:
        self._database.execute("INSERT INTO runs VALUES (?, ?)", (id_and_number(run.app)[0], msgpack.encode(run)))
        del self._live[run.app]

    def _note(self, event: ev.Event) -> None:
        if isinstance(event, ev.AppSubmitted):
            run = self._run(event.app, event.user)
            run.submit_ms, run.account = event.time, (event.tags or {}).get("slurm/account")
            run.state = (event.tags or {}).get(STATE_TAG)
        elif isinstance(event, ev.AppTagsChanged) and event.app in self._live:
            self._live[event.app].state = (event.tags or {}).get(STATE_TAG)
        elif isinstance(event, ev.Allocated) and _is_first_ask(event.app, event.key):
            self._started[event.app] = event.time
            if event.key == f"{event.app}-1":
                self._run(event.app, event.user).start_ms = event.time
        elif isinstance(event, ev.Released) and _is_first_ask(event.app, event.key):
            run = self._run(event.app, event.user)
            run.periods.append((self._started.pop(event.app, 0), event.time))
            run.first_share = event.node, event.resources
        elif isinstance(event, ev.AppLeft) or (
            isinstance(event, ev.AppStateChanged) and event.state in (COMPLETED, FAILED)
        ):
            run = self._run(event.app, event.user)
            run.end_ms = event.time
            self._keep(run)

    def of(self, job_id: str) -> list[LoggedRun]:
        """Returns a job's runs in order. An application that ended with a window and was opened again is one run."""
        runs: dict[str, LoggedRun] = {}
        for (data,) in self._database.execute("SELECT run FROM runs WHERE id = ? ORDER BY rowid", (job_id,)):
            run = msgpack.decode(data, type=LoggedRun)
            if earlier := runs.get(run.app):
                run.periods[:0] = earlier.periods
                run.submit_ms = earlier.submit_ms
                if earlier.periods:
                    run.start_ms, run.first_share = earlier.start_ms, run.first_share or earlier.first_share
            runs[run.app] = run
        return sorted(runs.values(), key=lambda run: id_and_number(run.app)[1])
