"""Keeps what `rules.order` needs and would be slow to work out each time: priorities, and the divisors of shares."""

from ..rules.order import Divisors, Rank, app_order, queue_order, share_divisors, shown_priority
from ..state import App, Queue, State


class _QueueInputs:
    """What a queue's rank needs that seldom changes."""

    __slots__ = ("divisors", "highest", "priority", "tally")

    def __init__(self) -> None:
        self.tally: dict[int, int] = {}  # How many of its members show each priority.
        self.highest: int | None = None
        self.priority: int | None = None  # As its parent sees it.
        self.divisors: Divisors | None = None

    def recount(self, old: int | None, new: int | None) -> None:
        """Moves one member from one priority to another. The counts spare a search of the members for the highest."""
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
        self.state = state
        self.changes: list[App] = []  # Each scheduling queue knows how many it has seen.
        self.priorities: dict[App, int] = {}  # Of each one's first pending ask.
        self._inputs: dict[Queue, _QueueInputs] = {}
        self.scale = (state.capacity, state.layout.shifts)  # Every queue's rank depends on these.

    def check_scale(self) -> None:
        """Drops the divisors of shares if the cluster's capacity or its resource types have changed."""
        state = self.state
        if self.scale[0] != state.capacity or self.scale[1] is not state.layout.shifts:
            self.scale = (state.capacity, state.layout.shifts)
            for inputs in self._inputs.values():
                inputs.divisors = None

    def queue_changed(self, queue: Queue) -> None:
        """Follows new settings of a leaf, or a new queue."""
        if queue in self._inputs:
            self._inputs[queue].divisors = None

    def drop_queue(self, queue: Queue) -> None:
        self._inputs.pop(queue, None)

    def show(self, app: App, priority: int | None) -> None:
        """Tells the queues above of the application's first pending ask, or that it has none."""
        old = self.priorities.pop(app, None)
        if priority is not None:
            self.priorities[app] = priority
        for queue in app.queue.lineage:
            if old == priority:
                return
            inputs = self._inputs.get(queue) or self._inputs.setdefault(queue, _QueueInputs())
            inputs.recount(old, priority)
            old = inputs.priority
            priority = inputs.priority = None if inputs.highest is None else shown_priority(queue, inputs.highest)

    def rank_queue(self, queue: Queue) -> Rank:
        inputs = self._inputs[queue]
        if inputs.divisors is None:
            inputs.divisors = share_divisors(self.state, queue)
        # A queue with no priority has just lost its last ask, and is about to leave the tree.
        return queue_order(self.state, queue, inputs.priority or 0, inputs.divisors)

    def place_of(self, app: App) -> list[Rank]:
        """Sorts applications as a walk of the whole tree would meet them."""
        return [
            *(self.rank_queue(queue) for queue in reversed(app.queue.lineage) if queue.parent),
            app_order(self.state, app, self.priorities[app]),
        ]
