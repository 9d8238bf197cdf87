"""Selects the part of a state that concerns some queues, applications, nodes or users."""

from collections.abc import Collection

from ..common.names import find_queue, unknown
from ..common.times import any_time
from ..scheduler.core import Part, State
from .selection import Names, listed


def _lineage(path: str) -> set[str]:
    parts = path.split(".")
    return {".".join(parts[:length]) for length in range(1, len(parts) + 1)}


def part_of(state: State, queue: Names, app: Names, node: Names, user: Names) -> Part | None:
    """Returns what concerns the names, or None if none are given."""
    if not any(wanted := [listed(names) for names in (queue, app, node, user)]):
        return None
    problem = f"At #{state.seq}, {any_time(state.time)}, there is no"

    def existing(known: Collection[str], noun: str, names: list[str]) -> set[str]:
        for name in names:
            if name not in known:
                raise unknown(f"{problem} {noun}", name, known)
        return set(names)

    queues = {find_queue(name, sorted(state.queues), f"{problem} queue") for name in wanted[0]}
    apps, nodes = existing(state.apps, "application", wanted[1]), existing(sorted(state.nodes), "node", wanted[2])
    users = existing(sorted({each.user for each in state.apps.values()}), "application of the user", wanted[3])
    below = {path for path in state.queues if not queues or queues & _lineage(path)}
    kept = {
        each
        for name, each in state.apps.items()
        if each.queue.path in below and (not apps or name in apps) and (not users or each.user in users)
    }
    asks = [ask for ask in state.asks.values() if ask.app in kept]
    if nodes:
        wanted_nodes = {state.nodes[name] for name in nodes}
        asks = [ask for ask in asks if ask.node in wanted_nodes or ask.reservation in wanted_nodes]
        kept = {ask.app for ask in asks}
    paths = queues | {each.queue.path for each in kept} if apps or nodes or users else below
    return Part(
        asks,
        apps={each.name for each in kept},
        nodes=nodes or {held.name for ask in asks for held in (ask.node, ask.reservation) if held},
        queues={ancestor for path in paths for ancestor in _lineage(path)},
        users=users | {each.user for each in kept},
        groups={each.charged_group for each in kept},
    )
