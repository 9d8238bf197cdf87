"""The order of asks in an application, of applications in a leaf, and of queues under a parent.

Each has a rank: a tuple that sorts first to last and ends with the thing itself.
"""

from typing import Any, Final

from ..state import App, Ask, Queue, State
from ..vectors import AMOUNT

Rank = tuple[Any, ...]

_LOWEST_PRIORITY: Final = -(2**31)
_HIGHEST_PRIORITY: Final = 2**31 - 1


def ask_order(ask: Ask) -> tuple[int, int, int]:
    return -ask.priority, ask.created_at, ask.seq


def _app_shares(state: State, app: App) -> list[float]:
    """Largest first. Lists of positive numbers compare as if padded with zeros."""
    guaranteed, allocated = app.queue.settings.guaranteed, app.allocated
    shares: list[float] = []
    for name, shift in state.lanes.shifts.items():
        if used := allocated >> shift & AMOUNT:
            shares.append(used / guaranteed[name] if guaranteed.get(name) else used)
    shares.sort(reverse=True)
    return shares


def _share_divisors(state: State, queue: Queue) -> list[tuple[int, int]]:
    """For each type: the queue's own guarantee, else the nearest max."""
    divisors = state.lanes.unpack(state.capacity)
    for capped in reversed(queue.capped):
        divisors.update(capped.settings.max)
    divisors.update(queue.settings.guaranteed)
    return [(state.lanes.shifts[name], divisor) for name, divisor in divisors.items()]


class Ranking:
    """The ranks of the applications and queues that have pending asks."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.ranks: dict[App | Queue, Rank] = {}
        self._priorities: dict[App | Queue, int] = {}  # As the parent sees them.
        self._tallies: dict[Queue, dict[int, int]] = {}  # How many of a queue's members show each priority.
        self._highest: dict[Queue, int] = {}
        self._divisors: dict[Queue, list[tuple[int, int]]] = {}

    def forget_divisors(self) -> None:
        self._divisors.clear()

    def rank_app(self, app: App, priority: int | None) -> Rank | None:
        """`priority` is that of its first pending ask, if it has one."""
        if self._priorities.get(app) != priority:
            self._show(app, app.queue, priority)
        if priority is None:
            return None
        settings = app.queue.settings
        first: Any = app.submitted_at if settings.sort_policy == "fifo" else _app_shares(self._state, app)
        if settings.sort_by_priority:
            rank = self.ranks[app] = (-priority, first, app.submitted_at, app.seq, app)
        else:
            rank = self.ranks[app] = (first, -priority, app.submitted_at, app.seq, app)
        return rank

    def rank_queue(self, queue: Queue, parent: Queue) -> Rank | None:
        """Call it for a queue's members first."""
        priority = self._highest.get(queue)
        settings = queue.settings
        if priority is not None and (settings.priority_fence or settings.priority_offset):
            inner = 0 if settings.priority_fence else priority
            priority = min(max(inner + settings.priority_offset, _LOWEST_PRIORITY), _HIGHEST_PRIORITY)
        if self._priorities.get(queue) != priority:
            self._show(queue, parent, priority)
        if priority is None:
            return None
        share: float = 0
        pending: list[int] = []
        if len(parent.children) > 1:  # An only child is compared with nothing.
            share = self.share(queue)
            packed = queue.pending
            pending = [-(packed >> shift & AMOUNT) for shift in self._state.lanes.shifts.values()]
        # The seq parts a queue from a removed one of the same name.
        if parent.settings.sort_by_priority:
            rank = self.ranks[queue] = (-priority, share, pending, queue.path, settings.seq, queue)
        else:
            rank = self.ranks[queue] = (share, -priority, pending, queue.path, settings.seq, queue)
        return rank

    def share(self, queue: Queue) -> float:
        divisors = self._divisors.get(queue)
        if divisors is None:
            divisors = self._divisors[queue] = _share_divisors(self._state, queue)
        allocated, share = queue.allocated, 0.0
        for shift, divisor in divisors:
            if used := allocated >> shift & AMOUNT:
                part = used / divisor if divisor else 1.0
                if part > share:
                    share = part
        return share

    def place_of(self, ask: Ask) -> tuple[list[Rank], tuple[int, int, int]]:
        """Sorts pending asks as a walk of the whole tree would meet them."""
        members: list[App | Queue] = [*ask.app.queue.lineage[-2::-1], ask.app]
        return [self.ranks[member] for member in members], ask_order(ask)

    def _show(self, member: App | Queue, queue: Queue, priority: int | None) -> None:
        tally = self._tallies.setdefault(queue, {})
        highest = self._highest.pop(queue, None)
        old = self._priorities.pop(member, None)
        if priority is None:
            del self.ranks[member]
        else:
            self._priorities[member] = priority
            tally[priority] = tally.get(priority, 0) + 1
            highest = priority if highest is None else max(highest, priority)
        if old is not None:
            tally[old] -= 1
            if not tally[old]:
                del tally[old]
                highest = max(tally, default=None) if old == highest else highest
        if highest is None:
            del self._tallies[queue]
        else:
            self._highest[queue] = highest
