"""An application from a log in the simulated cluster: each of its inputs comes at its delay after its cause."""

from copy import copy
from typing import Final

from msgspec.structs import replace

from ...schemas import events as ev
from ..model import Amendment, Application, Ask, Cue, Moment, Sweep
from .run import Run, Site

WHOLE_STATES: Final = ("Running", "Resuming")


def calls_for_substitute(event: ev.Released | ev.ReleaseRequested, gathering: bool, asked_back: bool) -> bool:
    """Whether a gathering gang loses a placeholder that it could still use, by preemption or with its node."""
    if not (gathering and event.placeholder) or asked_back:
        return False
    if isinstance(event, ev.ReleaseRequested):
        return event.reason == ev.PREEMPTED_BY_SCHEDULER
    return event.detail in ("node-removed", "drain-timeout")


class ScriptedRun(Run):
    __slots__ = ("completed", "deferred", "gathering", "live", "over", "placed", "script", "told")

    def __init__(self, site: Site, script: Application) -> None:
        super().__init__(site, script.request.app)
        self.script = script
        self.live: dict[str, Ask] = {}  # Submitted, and not reported as ended.
        self.placed: set[str] = set()
        self.told: set[str] = set()  # Asked back by the scheduler.
        self.deferred: dict[Sweep, None] = {}
        self.gathering = True
        self.completed = False  # The scheduler has closed it for being idle, though more asks may come.
        self.over = False

    def begin(self) -> None:
        script = self.script
        start = script.at_ms, script.turn
        self.site.agenda.items(start, script.order, self._open)
        self._plan(start, script.opening)

    def _open(self, *_: object) -> list[ev.Input]:
        self.completed = False
        return [copy(self.script.request)]

    def _plan(self, anchor: Moment, steps: list[Ask | Sweep]) -> None:
        agenda = self.site.agenda
        for step in steps:
            if isinstance(step, Ask):
                agenda.plan(anchor, step.cue, self._submit, step)
                if step.amendments:
                    self._plan_amendments(step.cue.after(anchor), step, from_allocation=False)
            elif step.cue:
                agenda.plan(anchor, step.cue, self._sweep, step)

    def _plan_amendments(self, anchor: Moment, ask: Ask, from_allocation: bool) -> None:
        for amendment in ask.amendments:
            if amendment.from_allocation == from_allocation:
                self.site.agenda.plan(anchor, amendment.cue, self._amend, amendment, ask)

    def _submit(self, _: None, asks: list[Ask]) -> list[ev.Input]:
        if self.over:
            return []
        inputs = self._open() if self.completed else []
        for ask in asks:
            self.live[ask.key] = ask
            inputs.append(replace(ask.shape, app=self.app, key=ask.key))
        return inputs

    def _amend(self, ask: Ask, amendments: list[Amendment]) -> list[ev.Input]:
        request = amendments[0].request  # Each has an order of its own.
        if ask.key not in self.live:
            return []
        if isinstance(request, ev.ReleaseReported):
            if ask.key in self.placed and not ask.shape.placeholder:
                return []  # It got its room before its owner gave up.
            del self.live[ask.key]
        return [replace(request, app=self.app, key=ask.key)]

    def _release(self, ending: Sweep | str | None, asks: list[Ask]) -> list[ev.Input]:
        keys = [ask.key for ask in asks if self.live.pop(ask.key, None)]
        if not isinstance(ending, Sweep):
            return [ev.ReleaseReported(self.app, key, ending) for key in keys]
        return self._sweep_with(ending, keys)

    def _sweep(self, _: None, sweeps: list[Sweep]) -> list[ev.Input]:
        return self._sweep_with(sweeps[0], [])

    def _sweep_with(self, sweep: Sweep, keys: list[str]) -> list[ev.Input]:
        """`keys` end now in any case."""
        request, live = sweep.request, self.live
        if self.over or self.completed:
            return []
        if any(self._holds_up(ask, sweep) for ask in live.values()):
            self.deferred[sweep] = None
        else:
            self.deferred.pop(sweep, None)
            keys += [key for key, ask in live.items() if ask.cue.order < sweep.order]
            for key in keys:
                live.pop(key, None)
            self.over = isinstance(request, ev.AppRemoved)
            if self.over or (keys and not live):
                live.clear()
                return [replace(request, app=self.app)]
        reason = request.reason if isinstance(request, ev.ReleaseReported) else None
        return [ev.ReleaseReported(self.app, key, reason) for key in keys]

    def _holds_up(self, ask: Ask, sweep: Sweep) -> bool:
        if ask.shape.placeholder or ask.cue.order > sweep.order or (ask.key in self.told and ask.asked_back):
            return False
        return ask.ran or ask.key in self.placed

    def on_accepted(self, event: ev.AppAccepted) -> None:
        self.completed = False

    def on_allocated(self, event: ev.Allocated) -> None:
        if (ask := self.live.get(event.key)) is None:
            return
        agenda = self.site.agenda
        self.placed.add(ask.key)
        if ask.end:
            agenda.plan(agenda.now, ask.end, self._release, ask, ask.ending)
        if ask.amendments:
            self._plan_amendments(agenda.now, ask, from_allocation=True)

    def on_release_requested(self, event: ev.ReleaseRequested) -> None:
        if (ask := self.live.get(event.key)) is None:
            return
        agenda = self.site.agenda
        self._make_up_for(ask, event)
        self.told.add(ask.key)
        if ask.asked_back != event.reason:
            moment = agenda.at(event.time + self.site.confirm_delay_ms)
            agenda.items(moment, ask.cue.order, self._release, event.reason).append(ask)
        elif ask.confirmation:
            agenda.plan(agenda.now, ask.confirmation, self._release, ask, ask.answer)

    def on_released(self, event: ev.Released) -> None:
        if ask := self.live.get(event.key):
            self._make_up_for(ask, event)
        self._forget(event.key)

    def on_withdrawn(self, event: ev.AskWithdrawn) -> None:
        self._forget(event.key)

    def _forget(self, key: str) -> None:
        ask = self.live.pop(key, None)
        self.placed.discard(key)
        self.told.discard(key)
        if ask and isinstance(ask.ending, Sweep):
            self.deferred[ask.ending] = None  # Its end may have been the sweep's only cue.
        agenda = self.site.agenda
        for sweep in self.deferred:
            agenda.items(agenda.next_turn(), sweep.order, self._sweep).append(sweep)

    def _make_up_for(self, ask: Ask, event: ev.Released | ev.ReleaseRequested) -> None:
        """A gang that loses a placeholder does as it did in the record or, if it lost none there, asks again."""
        if not calls_for_substitute(event, self.gathering, asked_back=ask.key in self.told):
            return
        if ask.substitute:
            self._plan(self.site.agenda.now, [ask.substitute])
        elif not ask.lost:
            self._ask_again(replace(ask, key=f"{ask.key}+"))

    def _ask_again(self, ask: Ask) -> None:
        self._plan(self.site.agenda.now, [replace(ask, cue=Cue(0, 1, ask.cue.order))])

    def on_rejected(self, event: ev.Rejected) -> None:
        if event.request_type == ev.AppSubmitted.__name__:
            self.close()
        elif event.request_type == ev.AskSubmitted.__name__ and (ask := self.live.get(event.key or "")):
            if event.reason == "unknown-app" and self.completed:
                self._ask_again(ask)
            elif event.reason == "unknown-node" and ask.shape.node is not None:
                self._ask_again(replace(ask, shape=replace(ask.shape, node=None)))  # Restored work has lost its node.
            elif event.reason != "app-failing":
                return  # It was an amendment.
            self._forget(ask.key)

    def on_state_changed(self, event: ev.AppStateChanged) -> None:
        if event.state == "Failed":
            self.close()
        elif event.state == "Completed":
            self.completed = True
            self.placed, self.told = set(), set()  # A set never shrinks.
            self.live = dict(self.live)
        elif self.gathering and event.state in WHOLE_STATES:
            self.gathering = False
            self._plan(self.site.agenda.now, self.script.once_whole)
            if event.state == "Running":
                self._plan(self.site.agenda.now, self.script.if_started)

    def close(self) -> None:
        self.over = True
        self.live.clear()
        self.leave()
