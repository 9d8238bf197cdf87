"""A remedy for asks behind a long backlog, where growing the cluster try by try is slow and may stop short."""

from collections.abc import Iterable, Sequence
from math import ceil
from typing import Final

from ...scheduler.core.engine import Engine
from ...scheduler.core.explain.obstacles import find_obstacles
from ...scheduler.core.index.indexes import Indexes
from ...scheduler.core.index.kinds import awaits_swap
from ...scheduler.core.state import Ask
from ...scheduler.writer.freezing import freeze, thaw
from ...schemas import events as ev
from .remedy import Remedy, carry_out
from .steps import steps_for

_LONG: Final = 200  # Asks.


def _nodes_for(sizes: Iterable[ev.Resources], node: ev.Resources) -> int:
    """Leaves out what cannot fit such a node."""
    per_node = (min(node.get(name, 0) // amount for name, amount in size.items() if amount) for size in sizes)
    return max(1, ceil(round(sum(1 / count for count in per_node if count), 6)))


def remedy_for_backlog(indexes: Indexes, asks: Sequence[Ask]) -> Remedy | None:
    """Adds nodes for everything that is ahead, if nodes are all that is missing and that proves enough."""
    state, app, wanted = indexes.state, asks[0].app, {ask.seq for ask in asks}
    backlog: list[Ask] = []
    for line in indexes.pending.app_lines():
        backlog += [rank[-1] for rank in line.ranks if not awaits_swap(rank[-1])]
        if line is indexes.pending.lines[app]:
            break
    first = next((ask for ask in backlog if ask.seq in wanted), None)
    if len(backlog) < _LONG or first is None:
        return None
    obstacles = find_obstacles(indexes, first)
    steps = list(steps_for(state, first, obstacles, 1, 0))
    if [step.action for step in steps] != ["add-nodes"] or not isinstance(model := steps[0].events[0], ev.NodeAdded):
        return None
    frozen, remedy = freeze(state), None
    count = _nodes_for((ask.size.amounts for ask in backlog), model.resources)
    for _ in range(2):  # Quotas may hold back part of the backlog, so the second try is for what did go first.
        steps = list(steps_for(state, first, obstacles, count, 0))
        events = carry_out(Engine(thaw(frozen)), indexes.now, steps, app.name)
        placed = [event for event in events if isinstance(event, ev.Allocated | ev.ReplacementStarted)]
        turns = [at for at, event in enumerate(placed, 1) if event.ask_seq in wanted]
        if len(turns) < len(wanted):
            break
        remedy, tried = Remedy(steps, works=True), count
        if (count := _nodes_for((event.resources for event in placed[: turns[-1]]), model.resources)) >= tried:
            break
    return remedy
