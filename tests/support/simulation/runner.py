"""Plays one seed, and checks every decision and every cycle of it."""

import json
import random
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass, field

from schedlog.journal import open_store
from schedlog.replay.inputs import GIVEN_TYPES, as_given
from schedlog.scheduler.core.apply import apply
from schedlog.scheduler.core.describe import describe
from schedlog.scheduler.core.state import State
from schedlog.scheduler.driver.virtual import open_virtual
from schedlog.schemas.requests import parse_request

from .history import History
from .literal import Literal, summary
from .promises import Promises
from .recount import Recount, check_books, total

MOST_CYCLES = 20_000  # From one batch of inputs to the next.


@dataclass
class Outcome:
    lines: list = field(default_factory=list)  # A scenario that plays the same again.
    events: list = field(default_factory=list)
    referee: "Referee | None" = None

    def save(self, path):
        path.write_text("\n".join(map(json.dumps, self.lines)))
        return path


class Referee:
    """Follows the log on a state of its own."""

    def __init__(self):
        self.state = State()
        self.promises = Promises(self.state)
        self._predicted = []
        self._literal = None  # At the last commit.
        self._barred = {}  # For each application with a barrier, whether that still stands.
        self._had_plan = set()  # The applications whose gang has had one.

    def follow(self, events):
        for number, event in enumerate(events):
            # Only what the passes decide has no cause.
            if event.type == "Unreserved" and event.reason == "port-taken":
                ask = self.state.asks[event.key]
                assert not Recount(self.state).may_wait_for_ports(ask.reservation, ask), event
            elif getattr(event, "cause_seq", 0) is None and event.type != "UsageReported":
                if self.state.policy == "backfill":
                    self._check_backfill(events[number:])
                else:
                    self._check_decision(event)
            self.promises.before(event)
            apply(self.state, event)
            self.promises.after(event)
            self._follow_barrier(event)
            if event.type == "AppAccepted":
                self._had_plan.discard(event.app)
            elif event.type == "StartPlanned" and event.key is None:
                self._had_plan.add(event.app)
            if event.type == "CycleCommitted":
                self._literal = self._literal_at_commit()
                self._literal.had_barrier, self._literal.had_plan = self._barred, self._had_plan
                check_books(self._literal)
                assert not self._predicted or self._predicted[0][0] == "DemandReported", self._predicted
                self._predicted = []
                if event.at_rest:
                    self.check_rest(event.time)

    def _literal_at_commit(self):
        state = self.state
        return self.promises.literal(state.time, True) if state.policy == "backfill" else Literal(state, state.time)

    def _follow_barrier(self, event):
        """Works out from the events alone whether a gang's barrier stands."""
        if event.type == "AppAccepted":
            self._barred.pop(event.app, None)
            self._barred |= {event.app: True} if event.gang_barrier else {}
        if (app := self.state.apps.get(getattr(event, "app", None))) is None:
            return
        if self._barred.get(app.name):
            placed = [ask for ask in app.asks if ask.node]
            is_whole = total(ask for ask in placed if ask.placeholder).covers(app.gang_total.amounts)
            has_started = any(ask.task_group and not ask.placeholder for ask in placed)
            # Under backfill, a gang without placeholders starts whole from its real asks.
            is_real_gang = self.state.policy == "backfill" and not any(ask.placeholder for ask in app.asks)
            assert not has_started or is_real_gang or event.reason in ("restored", "external"), event
            gave_up = event.type == "TimerFired" and event.reason == "placeholder" and app.gang_style == "Soft"
            self._barred[app.name] = not (is_whole or has_started or gave_up)
        assert app.gang_barrier == self._barred.get(app.name, False), event

    def _check_decision(self, event):
        starts_decision = summary(event) or event.type == "Unreserved"
        if starts_decision and not self._predicted:
            literal = Literal(self.state, event.time)
            self._predicted = literal.next_decision() or literal.demand() or [("nothing",)]
        if summary(event):
            assert summary(event) == self._predicted[0], (event, self._predicted)
            del self._predicted[0]

    def _check_backfill(self, events):
        """The passes that both policies have are predicted as ever."""
        event = events[0]
        if (summary(event) or event.type == "Unreserved") and not (self._predicted or self.promises.is_checked(event)):
            self._predicted = self.promises.literal(event.time).next_decision() or []
        self.promises.check_decision(events)
        if self._predicted:
            self._check_decision(event)

    def check_rest(self, now):
        literal = self._literal
        literal.now = now
        self.promises.check_rest(literal)
        assert not (missed := literal.next_decision() or literal.demand()), (self.state.seq, now, missed)


def play_seed(seed, location, cycles=50, outcome=None, history_type=History):
    rng = random.Random(seed)
    history, referee, outcome = history_type(rng), Referee(), outcome or Outcome()
    budget = rng.choice([1, 3, 10_000, 10_000])

    def play(lines):
        outcome.lines += [{"at": history.at_ms / 1000, **line} for line in lines]
        inputs = [parse_request(json.dumps(line)) for line in lines]
        # Each cycle is checked before the next is run, so an engine that never comes to rest fails.
        for count, cycle in enumerate(writer.cycles(history.at_ms, inputs)):
            assert count < MOST_CYCLES, f"no rest after {count} cycles"
            if not cycle:
                continue
            outcome.events += cycle
            if referee.state.seq and referee.state.at_rest and cycle[0].time > referee.state.time + 1:
                referee.check_rest(cycle[0].time - 1)  # No wake-up was missed.
            referee.follow(cycle)

    with open_store(location) as store, ExitStack() as running:
        writer = None
        for _ in range(cycles):
            if writer is None or rng.random() < 0.03:
                running.close()
                writer = running.enter_context(open_virtual(store, budget=budget))
            play(history.next_cycle(writer.state) if outcome.lines else history.opening())
        for lines in history.closing(writer.state):
            play(lines)
        assert describe(writer.state) == describe(referee.state)
    outcome.referee = referee
    return outcome


def logged_inputs(events):
    """Copies of what the engine was given in a cycle, in order."""
    return [as_given(copy(event)) for event in events if type(event) in GIVEN_TYPES]
