"""Finds what would get pending asks placed, by trying it on a copy of the state.

Room that is made for one ask may go to those ahead of it, so each try starts again with more, until the asks run.
"""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from typing import Final

from msgspec import Struct

from ...scheduler.core.engine import Engine
from ...scheduler.core.explain.obstacles import find_obstacles
from ...scheduler.core.explain.reasons import AwaitsSwap, Obstacle
from ...scheduler.core.index.indexes import Indexes
from ...scheduler.core.state import PENDING, Ask, State
from ...scheduler.writer.freezing import freeze, thaw
from ...schemas import events as ev
from .steps import Step, steps_for

_MAX_TRIES: Final = 40
_MAX_WORK: Final = 60_000  # Asks and nodes copied in all tries together: about a second's worth.


class Remedy(Struct):
    """`works` says that the steps, taken together on a copy of the cluster, placed the asks."""

    steps: list[Step]
    works: bool


def carry_out(engine: Engine, now: int, steps: Sequence[Step], app: str) -> list[ev.Event]:
    """Takes the steps, and returns all that followed."""
    state = engine.state
    changes = [copy(event) for step in steps for event in step.events]
    if state.partition is not None:
        changes.append(copy(state.partition))  # New limits take effect with this.
    events = engine.cycle(now, changes)
    confirms = any(step.action == "confirm" for step in steps)
    until = max((step.until or now for step in steps), default=now)
    while True:
        awaited = [ask for ask in state.asks.values() if confirms and _is_awaited(ask, app)]
        confirmations = [ev.ReleaseReported(ask.app.name, ask.key, ask.release_requested) for ask in awaited]
        wakeup = now if confirmations else engine.next_wakeup()
        if wakeup is None or wakeup > until:
            return events
        now = wakeup
        events += engine.cycle(now, confirmations)


def _is_awaited(ask: Ask, app: str) -> bool:
    return ask.release_requested is not None and app in (ask.app.name, ask.preemptor and ask.preemptor.app.name)


def _root_cause(indexes: Indexes, ask: Ask) -> tuple[Ask, list[Obstacle]]:
    obstacles = find_obstacles(indexes, ask)
    for obstacle in obstacles:
        if isinstance(obstacle, AwaitsSwap) and obstacle.blocker is not None:
            return _root_cause(indexes, indexes.state.asks[obstacle.blocker])
    return ask, obstacles


def find_remedy(state: State, now: int, asks: Sequence[Ask]) -> Remedy:
    """For pending asks of one application. The state is left as it is."""
    frozen, app = freeze(state), asks[0].app.name
    steps: dict[tuple[str, str], Step] = {}
    rounds = Counter[str]()
    work = len(state.asks) + len(state.nodes)
    for _ in range(max(3, min(_MAX_TRIES, _MAX_WORK // work))):
        engine = Engine(copied := thaw(frozen))
        events = carry_out(engine, now, list(steps.values()), app)
        placed = {event.ask_seq for event in events if isinstance(event, ev.Allocated | ev.ReplacementStarted)}
        left = [copied.asks.get(ask.key) for ask in asks if ask.seq not in placed]
        overflows = any(isinstance(event, ev.Rejected) and event.reason == "overflow" for event in events)
        if not left or left[0] is None or left[0].state != PENDING or overflows:  # It may time out while it waits.
            return Remedy(list(steps.values()), works=not left)
        indexes = Indexes(copied, max(now, copied.time))
        indexes.refresh()
        ask, obstacles = _root_cause(indexes, left[0])
        # One more at a time at first, then doubling, so that a long queue ahead takes few tries.
        factor = min(2 ** max(0, rounds[ask.key] - 2), 8 * len(state.asks))
        rounds[ask.key] += 1
        added = len(steps["add-nodes", ask.key].events) if ("add-nodes", ask.key) in steps else 0
        for step in list(steps_for(copied, ask, obstacles, factor, added)):
            steps.pop((step.action, step.subject), None)  # It goes last, as it includes the earlier ones' changes.
            steps[step.action, step.subject] = step
    return Remedy(list(steps.values()), works=False)
