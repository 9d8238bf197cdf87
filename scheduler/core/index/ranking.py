"""The order of asks in an application, of applications in a leaf, and of queues under a parent.

Each has a rank: a tuple that sorts first to last and ends with whatever stands for the thing.
"""

from typing import Any, Final

from ..state import App, Ask, Queue, State
from ..vectors import AMOUNT

Rank = tuple[Any, ...]
KIND: Final = 3  # Where an ask's rank has its kind: after `ask_order`, and before the ask.

_LOWEST_PRIORITY: Final = -(2**31)
_HIGHEST_PRIORITY: Final = 2**31 - 1


def ask_order(ask: Ask) -> tuple[int, int, int]:
    return -ask.priority, ask.created_at, ask.seq


def _app_shares(state: State, app: App) -> list[float]:
    """Largest first. Lists of positive numbers compare as if padded with zeros."""
    guaranteed, allocated = app.queue.settings.guaranteed, app.allocated
    shares: list[float] = []
    for name, shift in state.layout.shifts.items():
        if used := allocated >> shift & AMOUNT:
            shares.append(used / guaranteed[name] if guaranteed.get(name) else used)
    shares.sort(reverse=True)
    return shares


def _share_divisors(state: State, queue: Queue) -> list[tuple[int, int]]:
    """For each type: the queue's own guarantee, else the nearest max."""
    divisors = state.layout.unpack(state.capacity)
    for capped in reversed(queue.capped):
        divisors.update(capped.settings.max)
    divisors.update(queue.settings.guaranteed)
    return [(state.layout.shifts[name], divisor) for name, divisor in divisors.items()]


class _Standing:
    """What a queue's rank needs that seldom changes."""

    __slots__ = ("by_priority", "divisors", "highest", "priority", "tally")

    def __init__(self, queue: Queue) -> None:
        self.by_priority = queue.parent is not None and queue.parent.settings.sort_by_priority
        self.tally: dict[int, int] = {}  # How many of its members show each priority.
        self.highest: int | None = None
        self.priority: int | None = None  # As its parent sees it.
        self.divisors: list[tuple[int, int]] | None = None

    def recount(self, old: int | None, new: int | None) -> None:
        tally = self.tally
        if new is not None:
            tally[new] = tally.get(new, 0) + 1
            if self.highest is None or new > self.highest:
                self.highest = new
        if old is not None:
            tally[old] -= 1
            if not tally[old]:
                del tally[old]
                if old == self.highest:
                    self.highest = max(tally) if tally else None


class Ranking:
    """Ranks the applications and queues that have pending asks, and lists the applications that changed."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.changes: list[App] = []  # Each agenda knows how many it has seen.
        self.priorities: dict[App, int] = {}  # Of each one's first pending ask.
        self._standings: dict[Queue, _Standing] = {}
        self.scale = (state.capacity, state.layout.shifts)  # Every queue's rank depends on these.

    def check_scale(self) -> None:
        state = self._state
        if self.scale[0] != state.capacity or self.scale[1] is not state.layout.shifts:
            self.scale = (state.capacity, state.layout.shifts)
            for standing in self._standings.values():
                standing.divisors = None

    def queue_changed(self, queue: Queue) -> None:
        """Of a leaf, or of a queue that is new."""
        if queue in self._standings:
            self._standings[queue].divisors = None

    def drop_queue(self, queue: Queue) -> None:
        self._standings.pop(queue, None)

    def show(self, app: App, priority: int | None) -> None:
        """Tells the queues above of the application's first pending ask, or that it has none."""
        old = self.priorities.pop(app, None)
        if priority is not None:
            self.priorities[app] = priority
        for queue in app.queue.lineage:
            if old == priority:
                return
            standing = self._standings.get(queue) or self._standings.setdefault(queue, _Standing(queue))
            standing.recount(old, priority)
            old, priority, settings = standing.priority, standing.highest, queue.settings
            if priority is not None and (settings.priority_fence or settings.priority_offset):
                inner = 0 if settings.priority_fence else priority
                priority = min(max(inner + settings.priority_offset, _LOWEST_PRIORITY), _HIGHEST_PRIORITY)
            standing.priority = priority

    def rank_app(self, app: App, thing: Any) -> Rank:
        settings = app.queue.settings
        first: Any = app.submitted_at if settings.sort_policy == "fifo" else _app_shares(self._state, app)
        if settings.sort_by_priority:
            return -self.priorities[app], first, app.submitted_at, app.seq, thing
        return first, -self.priorities[app], app.submitted_at, app.seq, thing

    def rank_queue(self, queue: Queue, thing: Any) -> Rank:
        standing = self._standings[queue]
        if standing.divisors is None:
            standing.divisors = _share_divisors(self._state, queue)
        allocated, share = queue.allocated, 0.0
        for shift, divisor in standing.divisors:
            part = (allocated >> shift & AMOUNT) / divisor if divisor else bool(allocated >> shift & AMOUNT)
            if part > share:
                share = part
        lanes = self._state.layout
        pending = queue.pending if lanes.sort_by_name else lanes.by_name(queue.pending)
        # One with no priority has just lost its last ask, and is on its way out of the line.
        if standing.by_priority:
            return -(standing.priority or 0), share, -pending, queue.path, thing
        return share, -(standing.priority or 0), -pending, queue.path, thing

    def place_of(self, app: App) -> list[Rank]:
        """Sorts applications as a walk of the whole tree would meet them."""
        return [*(self.rank_queue(queue, None) for queue in app.queue.lineage[-2::-1]), self.rank_app(app, None)]
