"""Runs one cycle: fires due timers, answers the inputs, then schedules until nothing more can be decided."""

from collections.abc import Callable, Iterable
from typing import Any, Final

from ...schemas import events as ev
from .apply import OBSERVED
from .ask_events import about
from .decisions import Move
from .index.indexes import Indexes
from .intake import answer, deadlines
from .passes.backfill import BackfillPass
from .passes.demand import unreported_demand
from .passes.normal import NormalPass, Reserve
from .passes.reserved import ReservedPass
from .passes.swap import SwapPass
from .recorder import Observer, Recorder
from .rules.asks import is_gathering
from .state import ACCEPTED, BACKOFF_TIMER, PLACEHOLDER_TIMER, Ask, State, TimerKey
from .timer_heap import TimerHeap

# Goes up whenever the same inputs would give other decisions.
ENGINE_VERSION: Final = 1
DEFAULT_BUDGET: Final = 10_000
MIN_LIVE_BUDGET: Final = 10  # A cycle that runs out of time still takes this many decisions.

_MOVES_QUEUE_TOTALS: Final = frozenset(
    {
        ev.AskSubmitted,
        ev.Allocated,
        ev.Released,
        ev.Resized,
        ev.AskWithdrawn,
        ev.ReplacementStarted,
        ev.ReplacementReversed,
    }
)


class Engine:
    """Turns inputs into decisions, one cycle at a time, and applies both to its state.

    A live writer passes `out_of_time`, which is asked between decisions and may end the cycle. The commit then gives
    the number taken as its budget, so a replay stops at the same decision without a clock.
    """

    def __init__(self, state: State | None = None, out_of_time: Callable[[], bool] | None = None) -> None:
        self.state = state = state or State()
        self._out_of_time = out_of_time
        self._budget = DEFAULT_BUDGET  # Of the cycle under way.
        self._demand_left: list[Ask] = []  # What this cycle's budget did not reach,
        self._earlier_demand: list[Ask] = []  # and the last one's.
        self._timers = TimerHeap[TimerKey]()
        for key, timer in state.timers.items():
            self._timers.set(key, *timer)
        self._observers: dict[type[ev.Event], Observer] = {}
        self._recorder = Recorder(state, self._observers)
        self._indexes: Indexes | None = None
        self._backfill_pass: BackfillPass | None = None
        self._drop_indexes()

    @property
    def events(self) -> list[ev.Event]:
        """Returns the events of the cycle under way. An input is taken only when the last has been answered."""
        return self._recorder.events

    def next_wakeup(self) -> int | None:
        """Returns the next time at which a cycle without inputs may decide something."""
        if not self.state.at_rest:
            return self._recorder.now
        indexes = self._indexes or self._build_indexes()
        ageing, deadline = indexes and indexes.pending_index.ageing.earliest, self._timers.earliest
        if (limit := self._recorder.time_limits.earliest) is not None and (deadline is None or limit < deadline):
            deadline = limit
        if self._backfill_pass is not None and (planned := self._backfill_pass.next_wakeup()) is not None:
            deadline = planned if deadline is None else min(planned, deadline)
        return deadline if ageing is None else ageing if deadline is None else min(ageing, deadline)

    def cycle(
        self,
        time_ms: int,
        inputs: Iterable[ev.Event],
        budget: int = DEFAULT_BUDGET,
        inbox: tuple[str, int | None] | None = None,
    ) -> list[ev.Event]:
        """The cycle's events, with a commit that has no hash yet; none if nothing happened.

        Inputs are stamped in place. Any event among them that is no `Input` is journaled as given. `inbox` is the id
        of the inbox that they came from, and the position of the last one.
        """
        recorder = self._recorder
        now = recorder.now = max(time_ms, recorder.now)
        events = recorder.events = []
        recorder.from_inbox = inbox is not None
        if self._demand_left or self._earlier_demand:
            self._earlier_demand, self._demand_left = self._demand_left, []
        timers = self._timers
        if timers.earliest is not None:
            self._fire_timers(now)
        for request in inputs:
            if isinstance(request, ev.Input):
                answer(recorder, request)
                if recorder.ended or recorder.vacated:
                    deadlines.settle(recorder)
                if timers.earliest is not None and timers.earliest <= now:  # An input may set one that has passed.
                    self._fire_timers(now)
            else:
                recorder.record(request)
        recorder.cause_seq = None
        if recorder.time_limits.earliest is not None:  # After the inputs, so that work may end just at its limit.
            deadlines.enforce_time_limits(recorder)
        self._budget = budget
        at_rest = self._schedule(budget)
        if events or not self.state.at_rest:
            self._report_usage()
            commit = ev.CycleCommitted(engine=ENGINE_VERSION, budget=self._budget, at_rest=at_rest)
            commit.clock_offset_ms = self.state.clock_offset_ms
            if inbox is not None:
                commit.inbox_id, commit.inbox_position = inbox
            recorder.record(commit)
        return events

    def _fire_timers(self, now: int) -> None:
        while due := self._timers.take_due(now):
            deadlines.fire(self._recorder, due)

    def _schedule(self, budget: int) -> bool:
        """Carries out one move after another. Returns whether it came to rest within the budget."""
        indexes = self._indexes or self._build_indexes()
        if indexes is None:
            return True
        recorder, state, pending_index = self._recorder, self.state, indexes.pending_index
        pending_index.advance(recorder.now)
        lone = pending_index.lone() if budget and state.capacity else None
        if lone is not None and not (self._backfill_pass and (state.plans or is_gathering(lone[0]))):
            ask, key = lone
            if isinstance(move := self._normal_pass.check(key), Move):
                move.carry_out(recorder, ask)
                budget -= 1
        if self._backfill_pass is not None:
            return self._backfill(indexes, self._backfill_pass, budget)
        only_reserved = False
        while budget and (pending_index.stale or pending_index.pending.asks):
            indexes.refresh()
            if not state.capacity:
                break
            decision = None
            if not only_reserved and (pending_index.unready.asks or pending_index.ready.asks):
                decision = self._reserved_pass.decide()
            if decision is None and pending_index.swappable.branches:
                decision = self._swap_pass.decide()
            if decision is None and (decision := self._normal_pass.decide()) is None:
                break
            move, ask = decision
            # The reserved pass has just found nothing, and no node has room for this ask. So the pass would find
            # nothing again, unless the application takes a slot with its reservation.
            only_reserved = type(move) is Reserve and ask.app.state != ACCEPTED
            move.carry_out(recorder, ask)
            budget -= 1
            if self._out_of_time and self._out_of_time() and self._budget - budget >= MIN_LIVE_BUDGET:
                self._budget -= budget
                return False
        return budget > 0 and (not pending_index.pending.asks or self._report_demand(indexes, budget))

    def _backfill(self, indexes: Indexes, backfill_pass: BackfillPass, budget: int) -> bool:
        """Does the same under the backfill policy. However the cycle ends, it leaves the plans up to date."""
        recorder, state, pending_index = self._recorder, self.state, indexes.pending_index
        backfill_pass.begin_cycle()
        if state.plans and pending_index.swappable.branches:  # Time alone may let a swap pass a plan.
            indexes.tokens.rearranged = True
        while pending_index.stale or pending_index.pending.asks or state.plans:
            indexes.refresh()
            if state.plans:
                backfill_pass.revise()
                indexes.refresh()
            if not (budget and state.capacity):
                break
            decision = None
            if pending_index.unready.asks or pending_index.ready.asks:
                decision = self._reserved_pass.decide()
            if decision is None and pending_index.swappable.branches:
                decision = self._swap_pass.decide()
            if (decision := decision or backfill_pass.unopposed()) is not None:
                decision[0].carry_out(recorder, decision[1])
            elif (action := backfill_pass.decide()) is not None:
                action()
            else:
                break
            budget -= 1
            if self._out_of_time and self._out_of_time() and self._budget - budget >= MIN_LIVE_BUDGET:
                self._budget, budget = self._budget - budget, 0
        backfill_pass.end_cycle()
        return budget > 0 and (not pending_index.pending.asks or self._report_demand(indexes, budget))

    def _report_demand(self, indexes: Indexes, budget: int) -> bool:
        """A backlog of demand takes many cycles to report. It is worked out again only if anything has changed."""
        has_changed = indexes.pending_index.settle() or self._recorder.events
        unreported, demand = indexes.pending_index.unreported, self._earlier_demand
        if has_changed or not demand:
            demand = unreported_demand(indexes) if unreported.active or unreported.settled else []
        for ask in demand[:budget]:
            self._recorder.decide(about(ev.DemandReported, ask, ask.size.amounts))
        if len(demand) > budget:
            self._demand_left = demand[budget:]
            return False
        unreported.touched.clear()
        return True

    def _report_usage(self) -> None:
        recorder, state = self._recorder, self.state
        events: list[Any] = recorder.events
        touched: set[str] = set()
        for event in events:
            if type(event) in _MOVES_QUEUE_TOTALS:
                if type(event) is not ev.AskSubmitted:
                    touched.add(event.queue)
                elif (app := state.apps.get(event.app)) is not None:
                    touched.add(app.queue.path)
        for path in sorted(touched):
            if (queue := state.queues.get(path)) is not None:
                unpack = state.layout.unpack
                recorder.decide(ev.UsageReported(path, unpack(queue.allocated), unpack(queue.pending)))

    def _drop_indexes(self, *_: Any) -> None:
        """A reload or a new policy changes too much to follow, so the indexes are built again when next needed."""
        self._indexes = self._backfill_pass = None
        self._observers.update(dict.fromkeys(OBSERVED, _unobserved) | self._own_observers())

    def _own_observers(self) -> dict[type[ev.Event], Observer]:
        timers = (ev.TimerSet, ev.TimerCancelled, ev.TimerFired)
        reloads = dict.fromkeys((ev.PartitionConfigured, ev.PolicyChanged), self._drop_indexes)
        return {**reloads, **dict.fromkeys(timers, self._timer_changed)}

    def _build_indexes(self) -> Indexes | None:
        if self.state.partition is None:
            return None
        indexes = Indexes.refreshed(self.state, self._recorder.now)
        indexes.pending_index.settle()
        observers = indexes.observers() | self._own_observers()
        if missing := OBSERVED - observers.keys():  # The indexes would go stale, and could repeat a decision for ever.
            raise LookupError(f"no observer for {', '.join(sorted(cls.__name__ for cls in missing))}")
        self._indexes = indexes
        self._observers.update(observers)
        self._reserved_pass = ReservedPass(indexes)
        self._normal_pass = NormalPass(indexes)
        if self.state.policy == ev.BACKFILL:
            self._backfill_pass = BackfillPass(indexes, self._normal_pass, self._recorder)
        self._swap_pass = SwapPass(indexes, self._backfill_pass and self._backfill_pass.node_for_swap)
        return indexes

    def _timer_changed(self, event: ev.Event, key: TimerKey) -> None:
        if isinstance(event, ev.TimerSet):
            self._timers.set(key, event.deadline, event.seq)
        else:
            self._timers.cancel(key)
        if key[0] == BACKOFF_TIMER and self._indexes is not None:
            self._indexes.app_changed(self.state.apps[key[1]])
        elif key[0] == PLACEHOLDER_TIMER and self._indexes is not None:
            self._indexes.check_barrier(self.state.apps[key[1]])
            if self._backfill_pass is not None:
                self._indexes.gang_changed(self.state.apps[key[1]])


def _unobserved(event: ev.Event, touched: Any) -> None:
    """Stands in for the observers while there are no indexes."""
