"""Selects the part of a described state that concerns some queues, applications, nodes or users."""

from typing import Any

from ..common.names import find_queue, unknown
from ..scheduler.core import ALLOCATED, DECOMMISSION_TIMER, QUOTA_TIMER
from .selection import Names, listed


def _lineage(path: str) -> set[str]:
    parts = path.split(".")
    return {".".join(parts[:length]) for length in range(1, len(parts) + 1)}


def narrowed(state: dict[str, Any], queue: Names, app: Names, node: Names, user: Names) -> dict[str, Any]:
    """Leaves out the entries that do not concern the names. A queue or a node still shows all that it holds."""
    problem = f"At #{state['seq']}, {state['time']}, there is no"

    def existing(section: str, noun: str, names: Names) -> set[str]:
        for name in (wanted := listed(names)):
            if name not in state[section]:
                raise unknown(f"{problem} {noun}", name, state[section])
        return set(wanted)

    queues = {find_queue(name, state["queues"], f"{problem} queue") for name in listed(queue)}
    apps, nodes = existing("apps", "application", app), existing("nodes", "node", node)
    users = existing("users", "application of the user", user)
    if not (queues or apps or nodes or users):
        return state
    below = {path for path in state["queues"] if not queues or queues & _lineage(path)}
    kept_apps = {
        name: each
        for name, each in state["apps"].items()
        if each["queue"] in below and (not apps or name in apps) and (not users or each["user"] in users)
    }
    asks = {
        key: ask
        for key, ask in state["asks"].items()
        if ask["app"] in kept_apps and (not nodes or nodes & {ask["node"], ask["reserved_node"]})
    }
    if nodes:
        kept_apps = {ask["app"]: kept_apps[ask["app"]] for ask in asks.values()}
    paths = queues | {each["queue"] for each in kept_apps.values()} if apps or nodes or users else below
    kept = {
        "apps": kept_apps,
        "asks": asks,
        "nodes": nodes or {ask[field] for ask in asks.values() for field in ("node", "reserved_node")},
        "queues": {ancestor for path in paths for ancestor in _lineage(path)},
        "users": users | {each["user"] for each in kept_apps.values()},
        "groups": {each["charged_group"] for each in kept_apps.values()},
    }
    owners = {DECOMMISSION_TIMER: "nodes", QUOTA_TIMER: "queues"}
    running = [ask for ask in asks.values() if ask["state"] == ALLOCATED]
    return {
        **state,
        **{part: {name: each for name, each in state[part].items() if name in kept[part]} for part in kept},
        "timers": [timer for timer in state["timers"] if timer["of"] in kept[owners.get(timer["timer"], "apps")]],
        "counts": {
            "allocations": len(running),
            "placeholders": sum(ask["placeholder"] for ask in running),
            "reservations": sum(ask["reserved_node"] is not None for ask in asks.values()),
        },
    }
