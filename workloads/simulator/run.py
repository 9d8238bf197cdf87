"""An application in the simulated cluster: each of its inputs comes at its delay after its cause."""

from collections.abc import Iterable
from copy import copy
from typing import Final

from msgspec.structs import replace

from ...schemas import events as ev
from ...schemas.quantities import VCORE
from ..model import ASKS, RELEASES, Application, AskUpdate, RelativeDelay, ReleaseAll, ScriptedAsk, SimTime, Step
from ..partitions import PARTITION, selector_for
from .input_queue import InputQueue
from .outcomes import WITH_NODE, AppOutcome, Outcomes

WHOLE_STATES: Final = ("Running", "Resuming")
_LEAD_PRIORITY: Final = 2**30


def calls_for_substitute(event: ev.Released | ev.ReleaseRequested, gathering: bool, asked_back: bool) -> bool:
    """Tells whether a gathering gang loses a placeholder that it could still use, by preemption or with its node."""
    if not (gathering and event.placeholder) or asked_back:
        return False
    if isinstance(event, ev.ReleaseRequested):
        return event.reason == ev.PREEMPTED_BY_SCHEDULER
    return event.detail in WITH_NODE


class SimulationContext:
    """What the runs share. `confirm_delay_ms` holds for every release that has no delay of its own."""

    def __init__(self, confirm_delay_ms: int) -> None:
        self.confirm_delay_ms = confirm_delay_ms
        self.input_queue = InputQueue()
        self.outcomes = Outcomes()
        self.runs: dict[str, Run] = {}
        self.gathering: dict[Run, None] = {}  # Batch jobs that have been given a placeholder, and are not whole.
        self.jobs_over = 0


class Run:
    """Does what an application's owner did in a trace or a log, timed from this scheduler's decisions.

    Under another config an ask may start earlier or later than it did. Its release is planned when it is allocated,
    so it runs for as long as it did in the record. What the record cannot tell, such as the answer to an eviction that
    never happened there, is made up in the simplest way.
    """

    def __init__(self, context: SimulationContext, script: Application) -> None:
        self.context, self.script, self.app = context, script, script.request.app
        context.runs[self.app] = self
        self.live: dict[str, ScriptedAsk] = {}  # Submitted, and not reported as ended.
        self.placed: set[str] = set()
        self.told: set[str] = set()  # Asked back by the scheduler.
        self.deferred: dict[ReleaseAll, None] = {}
        self.planned = 0  # Asks that are still to be made.
        self.stage = 0  # The next to begin.
        self.gathering = True
        self.completed = False  # The scheduler has closed it for being idle, though more asks are to come.
        self.over = False
        self.outcome = AppOutcome(script.at_ms)
        self.started = 0  # Real asks that have been placed.
        self.setback: str | None = None  # What went wrong, for the summary.
        self.asked_again = 0  # Placeholders of a batch job.
        self.held_at_lead = 0  # Placeholders, when it last went first after a deadlock.

    def begin(self) -> None:
        script = self.script
        start = script.at_ms, script.turn
        self.context.input_queue.items(start, script.order, self._open)
        self._plan(start, script.opening)

    def _open(self, *_: object) -> list[ev.Input]:
        self.completed = False
        return [copy(self.script.request)]

    def _plan(self, anchor: SimTime, steps: Iterable[Step]) -> None:
        """Plans each step at its delay after `anchor`. A ReleaseAll with no delay comes with the end of its asks."""
        input_queue = self.context.input_queue
        for step in steps:
            if isinstance(step, ScriptedAsk):
                self.planned += 1
                input_queue.plan(anchor, step.delay, self._submit, step)
                if step.updates:
                    self._plan_updates(step.delay.after(anchor), step, from_allocation=False)
            elif step.delay:
                input_queue.plan(anchor, step.delay, self._release_all, step)

    def _plan_updates(self, anchor: SimTime, ask: ScriptedAsk, from_allocation: bool) -> None:
        for update in ask.updates:
            if update.from_allocation == from_allocation:
                self.context.input_queue.plan(anchor, update.delay, self._update, update, ask)

    def _submit(self, _: None, asks: list[ScriptedAsk]) -> list[ev.Input]:
        """Makes the asks that are due, and submits the application again if it was completed meanwhile."""
        self.planned -= len(asks)
        if self.over:
            return []
        inputs = self._open() if self.completed else []
        partition = (self.script.request.tags or {}).get(PARTITION)
        for ask in asks:
            self.live[ask.key] = ask
            request = replace(ask.shape, app=self.app, key=ask.key)
            if partition:
                request.node_selector = selector_for(partition, self.script.partitions, request.node_selector)
            inputs.append(request)
        return inputs

    def _update(self, ask: ScriptedAsk, updates: list[AskUpdate]) -> list[ev.Input]:
        """Repeats a change, a placement or a withdrawal, unless this run has overtaken it."""
        request = updates[0].request  # Each has an order of its own.
        if ask.key not in self.live:
            return []
        if isinstance(request, ev.ReleaseReported):
            if ask.key in self.placed and not ask.shape.placeholder:
                return []  # It got its room before its owner gave up.
            del self.live[ask.key]
        return [replace(request, app=self.app, key=ask.key)]

    def _release(self, ending: ReleaseAll | str | None, asks: list[ScriptedAsk]) -> list[ev.Input]:
        """Reports the end of those asks that are still live, in the way that the log ended them."""
        keys = [ask.key for ask in asks if self.live.pop(ask.key, None)]
        if not isinstance(ending, ReleaseAll):
            return [ev.ReleaseReported(self.app, key, ending) for key in keys]
        return self._release_all_with(ending, keys)

    def _release_all(self, _: None, release_alls: list[ReleaseAll]) -> list[ev.Input]:
        return self._release_all_with(release_alls[0], [])

    def _release_all_with(self, release_all: ReleaseAll, keys: list[str]) -> list[ev.Input]:
        """Ends the asks with `keys` now, and the application's other asks too unless one of them still has to run.

        In the log, one input ended them all. Here some may have started later, and ending them now would make a
        slower config look as if it had done the same work. So the input is put off until the last of them has run.
        """
        request, live = release_all.request, self.live
        if self.over or self.completed:
            return []
        if any(self._holds_up(ask, release_all) for ask in live.values()):
            self.deferred[release_all] = None
        else:
            self.deferred.pop(release_all, None)
            keys += [key for key, ask in live.items() if ask.delay.order < release_all.order]
            for key in keys:
                live.pop(key, None)
            self.over = isinstance(request, ev.AppRemoved)
            if self.over or (keys and not live):
                live.clear()
                return [replace(request, app=self.app)]
        reason = request.reason if isinstance(request, ev.ReleaseReported) else None
        return [ev.ReleaseReported(self.app, key, reason) for key in keys]

    def _holds_up(self, ask: ScriptedAsk, release_all: ReleaseAll) -> bool:
        """Tells whether the ask is real work from before the ReleaseAll that has yet to run for its time."""
        if ask.shape.placeholder or ask.delay.order > release_all.order or (ask.key in self.told and ask.asked_back):
            return False
        return ask.ran or ask.key in self.placed

    def on_accepted(self, event: ev.AppAccepted) -> None:
        self.completed = False
        self.outcome.follow(event)

    def on_allocated(self, event: ev.Allocated) -> None:
        """Plans an ask's end. Its start is subtracted from the core time now, and its release adds the later time."""
        if not event.placeholder:
            self.started += 1
            self.context.outcomes.vcore_ms -= event.time * event.resources.get(VCORE, 0)
        elif self.gathering and self.script.members:
            self.context.gathering[self] = None
        if (ask := self.live.get(event.key)) is None:
            return
        input_queue = self.context.input_queue
        self.placed.add(ask.key)
        if ask.end:
            input_queue.plan(input_queue.now, ask.end, self._release, ask, ask.ending)
        if ask.updates:
            self._plan_updates(input_queue.now, ask, from_allocation=True)

    def on_release_requested(self, event: ev.ReleaseRequested) -> None:
        """Confirms a release after the delay that the log shows, or the default one if it shows no such request."""
        if (ask := self.live.get(event.key)) is None:
            return
        input_queue = self.context.input_queue
        self._make_up_for(ask, event)
        self.told.add(ask.key)
        if ask.asked_back != event.reason:
            moment = input_queue.at(event.time + self.context.confirm_delay_ms)
            input_queue.items(moment, max(ask.delay.order, RELEASES), self._release, event.reason).append(ask)
        elif ask.confirmation:
            input_queue.plan(input_queue.now, ask.confirmation, self._release, ask, ask.answer)

    def on_released(self, event: ev.Released) -> None:
        if not event.placeholder:
            self.context.outcomes.vcore_ms += event.time * event.resources.get(VCORE, 0)
            if self.setback is None and (event.reason != ev.STOPPED_BY_RM or event.detail != "reported"):
                self.setback = "preempted" if event.reason == ev.PREEMPTED_BY_SCHEDULER else event.detail
        if ask := self.live.get(event.key):
            self._make_up_for(ask, event)
        self._forget(event.key)

    def on_withdrawn(self, event: ev.AskWithdrawn) -> None:
        self._forget(event.key)

    def _forget(self, key: str) -> None:
        """Drops an ask that has ended, and goes on with each ReleaseAll or stage that may have been waiting for it."""
        ask = self.live.pop(key, None)
        self.placed.discard(key)
        self.told.discard(key)
        if ask and isinstance(ask.ending, ReleaseAll):
            self.deferred[ask.ending] = None  # Its end may have been the only trigger of the ReleaseAll.
        input_queue = self.context.input_queue
        for release_all in self.deferred:
            input_queue.items(input_queue.next_turn(), release_all.order, self._release_all).append(release_all)
        if self.stage < len(self.script.stages) and not (self.live or self.planned):
            self._plan(input_queue.now, self.script.stages[self.stage])
            self.stage += 1

    def _make_up_for(self, ask: ScriptedAsk, event: ev.Released | ev.ReleaseRequested) -> None:
        """Replaces a lost placeholder as the gang did in the log or, if it lost none there, by asking again."""
        if not calls_for_substitute(event, self.gathering, asked_back=ask.key in self.told):
            return
        if ask.substitute:
            self._plan(self.context.input_queue.now, [ask.substitute])
        elif not ask.lost:
            self._ask_again(self._another(ask))

    def _another(self, placeholder: ScriptedAsk) -> ScriptedAsk:
        if not self.script.members:
            return replace(placeholder, key=f"{placeholder.key}+")
        self.asked_again += 1
        shape = replace(placeholder.shape, priority=_LEAD_PRIORITY) if self.held_at_lead else placeholder.shape
        return replace(placeholder, key=f"{self.app}-p{self.script.members + self.asked_again}", shape=shape)

    def _ask_again(self, ask: ScriptedAsk, turns: int = 1) -> None:
        self._plan(self.context.input_queue.now, [replace(ask, delay=RelativeDelay(0, turns, ask.delay.order))])

    def gathered(self) -> list[ScriptedAsk]:
        """Returns the placeholders that it holds and may keep, while it is not whole."""
        held = (self.live.get(key) for key in sorted(self.placed - self.told)) if self.gathering else ()
        return [ask for ask in held if ask and ask.shape.placeholder]

    def may_lead(self) -> bool:
        """Tells whether the gang may go first after a deadlock. It may not if that got it no further the last time."""
        return len(self.gathered()) > self.held_at_lead

    def lead(self) -> None:
        """Asks anew for the placeholders that it lacks, ahead of all other work."""
        self.held_at_lead = len(self.gathered())
        self._renew([ask for key, ask in self.live.items() if key not in self.placed], turns=1)

    def make_way(self) -> None:
        """Gives back its placeholders, and asks for them again once the scheduler has given them to others."""
        self._renew(self.gathered(), turns=2)

    def _renew(self, placeholders: list[ScriptedAsk], turns: int) -> None:
        input_queue = self.context.input_queue
        input_queue.items(input_queue.next_turn(), ASKS, self._release).extend(placeholders)
        for ask in placeholders:
            self._ask_again(self._another(ask), turns)

    def on_rejected(self, event: ev.Rejected) -> None:
        """Asks again if the refusal comes only from this run's other timing, and otherwise drops the ask."""
        if event.request_type == ev.AppSubmitted.__name__:
            self.close(event)
        elif event.request_type == ev.AskSubmitted.__name__ and (ask := self.live.get(event.key or "")):
            if event.reason == "unknown-app" and self.completed:
                self._ask_again(ask)
            elif event.reason == "unknown-node" and ask.shape.node is not None:
                self._ask_again(replace(ask, shape=replace(ask.shape, node=None)))  # Restored work has lost its node.
            elif ask.updates and event.reason != "app-failing":
                return  # It was an update.
            else:
                self.setback = f"an ask was rejected ({event.reason})"
                if self.script.members:  # It can never be whole, so what it holds goes to other jobs.
                    self.live.clear()
                    removal = ReleaseAll(ev.AppRemoved(""), ASKS, RelativeDelay.of(0, ASKS))
                    self._plan(self.context.input_queue.now, [removal])
            self._forget(ask.key)

    def on_state_changed(self, event: ev.AppStateChanged) -> None:
        """Sends the asks that waited for the gang. A Completed application stays if more asks are to come."""
        self.outcome.follow(event)
        if event.state == "Failed" or (event.state == "Completed" and not (self.planned or self.live)):
            self.close()
        elif event.state == "Completed":
            self.completed = True
        elif self.gathering and event.state in WHOLE_STATES:
            self.gathering = False
            self.context.gathering.pop(self, None)
            self._plan(self.context.input_queue.now, self.script.once_whole)
            if event.state == "Running":
                self._plan(self.context.input_queue.now, self.script.if_started)

    def close(self, refusal: ev.Rejected | None = None) -> None:
        """Accounts for an application that is over for good, or is still there when the simulation ends."""
        context = self.context
        if refusal and not self.started:
            context.outcomes.rejected.add(refusal.reason, f"{self.app}: {refusal.text}")
        else:
            context.outcomes.add(self.script, self.outcome.wait_ms, self.started, self.gathered(), self.setback)
        self.over = True
        self.live.clear()
        del context.runs[self.app]
        context.gathering.pop(self, None)
        context.jobs_over += 1
