"""Takes the workload out of a log: its inputs, each tied to what it answered instead of to the clock."""

from collections.abc import Callable, Iterable
from copy import copy
from sys import intern
from typing import Any, Final

from msgspec import Struct
from msgspec.structs import replace

from ...journal import Cycle
from ...scheduler.core import SENDER_REASONS, tags_for_user
from ...schemas import events as ev
from ...workloads.distrust import is_verdict
from ...workloads.model import (
    Application,
    AskInput,
    AskUpdate,
    Change,
    RelativeDelay,
    ReleaseAll,
    ScriptedAsk,
    SimTime,
    Step,
)
from ...workloads.simulator.outcomes import AppOutcome
from ...workloads.simulator.run import WHOLE_STATES, calls_for_substitute
from ..inputs import SIGNING_TYPES, without_signer
from .batch_jobs import is_first_member, placeholder_total, restore_batch_jobs
from .estimates import Estimates
from .imported import RecordedQueues
from .record import RecordedLoad, fingerprint

_RESUMED: Final = "slurm/resumed"


class _App(Struct, eq=False):
    """Follows a live application while its script is written. `lost` has the placeholders that await a substitute."""

    script: Application
    outcome: AppOutcome
    once_whole: list[Step]
    queue: str = ""
    gang: bool = False
    gathering: bool = True
    whole_at: SimTime | None = None
    shape: ev.AskSubmitted | None = None
    release_all: ReleaseAll | None = None
    lost: list[tuple[ScriptedAsk, SimTime]] = []
    ended: "dict[str, list[_Live]]" = {}  # In an import, by node: the asks that may yet be resumed.


class _Live(Struct, gc=False):
    """Follows a live ask. `told_at` is when its release was requested."""

    ask: ScriptedAsk
    app: _App
    asked_at: SimTime
    placed_at: SimTime | None = None
    told_at: SimTime | None = None
    node: str = ""
    size: ev.Resources | None = None  # That of its latest stretch.
    earlier_ms: int = 0  # How long it had run before `placed_at`, if it is older than the log.


class _Names(set[str]):
    """A name may come free later in a what-if than it did in the record, so each further use gets a suffix."""

    def unique(self, name: str, seq: int) -> str:
        while name in self:
            name = f"{name}~{seq}"
        self.add(name)
        return name


class Extractor:
    """Reads events in order, and writes for each application the script that a simulated cluster plays."""

    def __init__(self) -> None:
        self._record = RecordedLoad()
        self._estimates = Estimates()
        self._now: SimTime = (-1, 0)
        self._queues: RecordedQueues | None = None  # Only an imported log has them.
        self._policy = ev.YUNIKORN
        self._may_be_late = self._from_sacct = False
        self._imported_jobs: dict[str, _Live] = {}  # The first ask of each job of a batch system.
        self._apps: dict[str, _App] = {}
        self._refused_apps: dict[str, _App] = {}
        self._asks: dict[str, _Live] = {}
        self._app_names, self._keys = _Names(), _Names()
        self._report: ev.ReleaseReported | None = None  # The latest that names one ask.
        self._handlers: dict[type[ev.Event], Callable[[Any], None]] = {
            **{kind: self._on_change for kind in ev.EVENT_TYPES.values() if issubclass(kind, ev.Input)},
            **dict.fromkeys((ev.CheckpointRequested, ev.LogTrimmed), lambda _: None),  # They are about the store.
            **dict.fromkeys(SIGNING_TYPES, lambda _: None),
            ev.LogOpened: self._on_opened,
            ev.AppSubmitted: self._on_app,
            ev.AppAccepted: self._on_accepted,
            ev.AppTagsChanged: self._on_tags_changed,
            ev.AppStateChanged: self._on_state_changed,
            ev.AppRemoved: self._on_release_all,
            ev.AppLeft: self._on_left,
            ev.AskSubmitted: self._on_ask,
            **dict.fromkeys((ev.AskResized, ev.AskUpdated, ev.ProtectionChanged), self._update),
            ev.Allocated: self._on_allocated,
            ev.ReleaseRequested: self._on_release_requested,
            ev.ReleaseReported: self._on_report,
            ev.Released: self._on_ended,
            ev.AskWithdrawn: self._on_ended,
            ev.Rejected: self._on_rejected,
        }

    def begin_at(self, start_ms: int, head: str, prologue: list[ev.Event]) -> None:
        """Takes in what was live at the log's start. Delays then count from there, so running work ends as it did."""
        self._now = (start_ms - 1, 0)
        for event in prologue:
            if handler := self._handlers.get(type(event)):
                handler(replace(event, time=self._now[0]) if isinstance(event, ev.LogOpened) else copy(event))
            if isinstance(event, ev.Allocated):
                self._asks[event.key].earlier_ms = self._now[0] - event.time
        record = self._record
        record.prologue, record.first_ms, record.head = prologue, start_ms, head
        del record.allocations[:]

    def read(self, cycles: Iterable[Cycle]) -> RecordedLoad:
        handler_of, at_rest, cycle = self._handlers.get, True, None
        for cycle in cycles:
            commit = cycle.commit
            events = cycle.events()
            if self._may_be_late:
                self._record.lateness.note(self._now[0], commit.time, events)
            self._from_sacct |= '"sacct"' in (commit.inbox_id or "")
            self._now = (commit.time, 0) if commit.time > self._now[0] else (self._now[0], self._now[1] + at_rest)
            at_rest = commit.at_rest
            for event in events:
                if handler := handler_of(type(event)):
                    handler(event)
        if self._queues:
            self._queues.settle()
        record = self._record
        record.head, record.last_ms = cycle.position.head if cycle else record.head, max(record.first_ms, self._now[0])
        record.open_ended = bool(self._asks)
        for live in self._asks.values():
            self._leave_open(live, log_ended=True)
        for app in self._apps.values():
            self._close(app)
        record.unknowns, record.confirm_delay_ms = self._estimates.fill(), self._estimates.confirm_delay_ms()
        restore_batch_jobs(record, {name: first.earlier_ms for name, first in self._imported_jobs.items()})
        return record

    def _on_opened(self, event: ev.LogOpened) -> None:
        self._record.partition, self._record.first_ms = event.partition, event.time
        self._may_be_late = event.origin == "derived" or (event.clock, event.origin) == ("wall", "decided")
        if event.origin == "imported":
            self._queues = RecordedQueues(event.partition, self._record.changes)
            self._queues.see(event)
            settings = (ev.QueueConfigured, ev.PartitionConfigured, ev.LimitSet, ev.LimitRemoved)
            self._handlers.update(dict.fromkeys(settings, self._queues.see))
            del self._handlers[ev.TimePassed]  # An observer logs one every few seconds, which moves nothing.

    def _on_change(self, event: ev.Input) -> None:
        if is_verdict(event):  # A log that the what-if keeps gets a verdict of its own.
            return
        if self._queues and isinstance(event, ev.ConfigLoaded):
            self._queues.see(event)
        elif isinstance(event, ev.PolicyChanged):
            self._policy = event.policy
        order = event.seq  # `_bare` clears it.
        self._record.changes.append(Change(self._now[0], _bare(event), self._now[1], order))

    def _new_app(self, request: ev.AppSubmitted, seq: int) -> _App:
        request.app = self._app_names.unique(request.app, seq)
        _bare(request)
        if self._queues:
            request.tags = tags_for_user(request.user, request.tags)
        once_whole: list[Step] = []
        self._record.apps.append(script := Application(*self._now, seq, request, [], once_whole))
        is_new = script.at_ms >= self._record.first_ms
        script.started_whole = is_new and self._policy == ev.BACKFILL and bool(request.gang_total)
        self._record.outcomes.append(outcome := AppOutcome(script.at_ms))
        return _App(script, outcome, once_whole, gang=bool(request.gang_total))

    def _on_app(self, event: ev.AppSubmitted) -> None:
        name = event.app
        self._refused_apps.pop(name, None)
        self._apps[name] = self._new_app(event, event.seq)

    def _on_accepted(self, event: ev.AppAccepted) -> None:
        app = self._apps[event.app]
        app.queue, app.outcome.submitted_ms = event.queue, min(app.outcome.submitted_ms, event.time)

    def _on_tags_changed(self, event: ev.AppTagsChanged) -> None:
        request = self._apps[event.app].script.request
        request.tags = tags_for_user(request.user, event.tags) if self._queues else event.tags

    def _on_rejected(self, event: ev.Rejected) -> None:
        """An application that was turned away is still load, since another configuration may take it."""
        name, seq = event.app or "", event.seq
        if name in self._apps or event.request_type not in (ev.AppSubmitted.__name__, ev.AskSubmitted.__name__):
            return
        if event.reason in SENDER_REASONS:  # No configuration would take it.
            return
        request = without_signer(event)
        if isinstance(request, ev.AppSubmitted):
            self._refused_apps[name] = self._new_app(request, seq)
        elif isinstance(request, ev.AskSubmitted) and (app := self._refused_apps.get(name)):
            self._leave_open(self._new_ask(app, request, seq))

    def _on_state_changed(self, event: ev.AppStateChanged) -> None:
        app = self._apps[event.app]
        app.outcome.follow(event)
        if event.state in ("Completed", "Failed"):
            self._on_left(event)
        elif event.state in WHOLE_STATES:
            app.gathering = False
            if app.gang and app.whole_at is None:
                app.whole_at = self._now
                if self._queues and not app.script.request.gang_total:
                    app.script.request.gang_total = placeholder_total(app.script)

    def _on_left(self, event: ev.AppLeft | ev.AppStateChanged) -> None:
        self._close(self._apps.pop(event.app))

    def _close(self, app: _App) -> None:
        if app.gang and app.outcome.started_ms is None:
            self._estimates.unstarted_gangs.append((app.script, app.queue))

    def _next_step(self, app: _App, seq: int) -> tuple[list[Step], RelativeDelay]:
        """Returns the part of the script for an input that comes now, and its delay from that part's beginning."""
        script = app.script
        if app.whole_at is None:
            return script.opening, RelativeDelay.between((script.at_ms, script.turn), self._now, seq)
        delay = RelativeDelay.between(app.whole_at, self._now, seq)
        if not script.once_whole:
            self._estimates.gang_delays.append(delay.delay_ms)
        return app.once_whole, delay

    def _on_ask(self, event: ev.AskSubmitted) -> None:
        key = event.key
        if key in self._asks:
            self._update(event)
            return
        app = self._apps[event.app]
        script = app.script
        is_job = self._queues and is_first_member(event.app, script.request.tags, key, self._from_sacct)
        if is_job and not script.opening:  # If it was held, it waits only from its first ask.
            script.at_ms, app.outcome.submitted_ms = self._now[0], event.time
        self._asks[key] = self._new_ask(app, event, event.seq)
        if is_job and len(script.opening) == 1:
            self._imported_jobs[script.request.app] = self._asks[key]

    def _new_ask(self, app: _App, request: ev.AskSubmitted, seq: int) -> _Live:
        key = self._keys.unique(request.key, seq)
        request.app = request.key = ""
        if _bare(request) != app.shape or app.shape is None:
            app.shape = request
        if request.placeholder and app.outcome.started_ms is None:
            app.gang = True
        if request.placeholder and app.lost and app.lost[-1][0].shape.task_group == request.task_group:
            lost, lost_at = app.lost.pop()
            ask = lost.substitute = ScriptedAsk(key, app.shape, RelativeDelay.between(lost_at, self._now, seq))
        else:
            steps, delay = self._next_step(app, seq)
            steps.append(ask := ScriptedAsk(key, app.shape, delay))
        return _Live(ask, app, self._now)

    def _update(self, event: AskInput) -> None:
        live = self._asks[event.key or ""]
        delay = RelativeDelay.between(live.placed_at or live.asked_at, self._now, event.seq)
        _bare(event)
        live.ask.updates += (AskUpdate(event, delay, live.placed_at is not None),)

    def _on_allocated(self, event: ev.Allocated) -> None:
        live = self._asks[event.key]
        live.placed_at, live.ask.ran, live.node, live.size = self._now, True, event.node, event.resources
        # An SWF trace has no node to guess, so what is inferred there is the time.
        if event.inferred and event.key == f"{event.app}-cores" and live.app.script.request.app in self._imported_jobs:
            self._record.guessed_starts.add(live.app.script.request.app)
        if _RESUMED in (live.ask.shape.tags or ()) and (ended := live.app.ended.get(event.node)):
            self._resume(ended.pop(0), live, event.seq)
        else:
            self._record.allocations.append(fingerprint(live.ask.key, event))

    def _resume(self, earlier: _Live, live: _Live, seq: int) -> None:
        """Joins a later stretch of a Slurm job to the ask before it, which then runs for their sum with no pause.

        Left apart, the later one would come at its recorded time, perhaps before the first had even started.
        """
        ask, steps = earlier.ask, live.app.script.opening
        assert ask.end is not None and live.size is not None
        run_ms = ask.end.delay_ms
        self._estimates.ran_on(live.app.queue, earlier.earlier_ms + run_ms)
        del steps[next(at for at in reversed(range(len(steps))) if steps[at] is live.ask)]
        if isinstance(ask.ending, ReleaseAll) and ask.ending in steps:
            steps.remove(ask.ending)
        if live.size != earlier.size:
            ask.updates += (
                AskUpdate(ev.AskResized("", "", live.size), RelativeDelay(run_ms, int(not run_ms), seq), True),
            )
        ask.end = ask.ending = None
        live.ask, live.placed_at = ask, (self._now[0] - run_ms, self._now[1])

    def _on_release_requested(self, event: ev.ReleaseRequested) -> None:
        live = self._asks[event.key]
        self._note_loss(live, event)
        live.told_at, live.ask.asked_back = self._now, intern(event.reason)

    def _note_loss(self, live: _Live, event: ev.Released | ev.ReleaseRequested) -> None:
        if calls_for_substitute(event, live.app.gathering, asked_back=live.told_at is not None):
            live.ask.lost = True
            live.app.lost.append((live.ask, self._now))

    def _on_report(self, event: ev.ReleaseReported) -> None:
        if event.app is None:
            self._on_change(event)
        elif event.key is None:
            self._on_release_all(event)
        else:
            self._report, self._apps[event.app].release_all = event, None

    def _on_release_all(self, event: ev.AppRemoved | ev.ReleaseReported) -> None:
        app, seq = self._apps[event.app or ""], event.seq
        _bare(event)
        steps, delay = self._next_step(app, seq)
        app.release_all = ReleaseAll(event, seq, delay)
        steps.append(app.release_all)

    def _on_ended(self, event: ev.Released | ev.AskWithdrawn) -> None:
        """Only work that ended of its own accord shows its run time. That of any other is left to the estimates."""
        live = self._asks[event.key]
        release_all, report = live.app.release_all, self._report
        if event.detail not in ("reported", "app-removed"):
            if isinstance(event, ev.Released):
                self._note_loss(live, event)
            self._leave_open(live)
        elif release_all and live.placed_at and not event.placeholder and not live.told_at:
            release_all.delay = None
            self._ran(live, live.placed_at, release_all.order, release_all)
        elif release_all or report is None:
            self._leave_open(live)
        elif live.placed_at is None:
            self._update(report)
            self._leave_open(live)
        elif live.told_at:
            live.ask.confirmation = RelativeDelay.between(live.told_at, self._now, report.seq)
            live.ask.answer = report.reason and intern(report.reason)
            self._estimates.confirm_delays.append(live.ask.confirmation.delay_ms)
            self._leave_open(live)
        else:
            self._ran(live, live.placed_at, report.seq, report.reason)
        del self._asks[event.key]

    def _ran(self, live: _Live, placed_at: SimTime, order: int, ending: ReleaseAll | str | None) -> None:
        ask = live.ask
        ask.end, ask.ending = RelativeDelay.between(placed_at, self._now, order), ending
        if not ask.shape.placeholder:
            self._estimates.ran(live.app.queue, live.earlier_ms + ask.end.delay_ms)
            if self._queues:
                live.app.ended.setdefault(live.node, []).append(live)

    def _leave_open(self, live: _Live, log_ended: bool = False) -> None:
        """Leaves to the estimates an ask whose own end the log does not show."""
        ask, now_ms = live.ask, self._now[0]
        if live.told_at and ask.confirmation is None:
            self._estimates.unconfirmed.append((ask, now_ms - live.told_at[0]))
        if ask.shape.placeholder:
            return
        if live.placed_at is None:
            self._estimates.unknowns.never_placed += 1
            self._estimates.unfinished.append((ask, live.app.queue, -1))
        elif log_ended and not live.told_at:
            self._estimates.unknowns.still_running += 1
        else:
            self._estimates.unknowns.evicted += 1
            self._estimates.unfinished.append((ask, live.app.queue, now_ms - live.placed_at[0]))


def _bare(request: ev.Input) -> ev.Input:
    """Strips from a request what ties it to its place in the log."""
    without_signer(request)
    request.request_id = request.inferred = None
    if isinstance(request, ev.ReleaseReported):
        request.ask_seq = None
    return request
