"""Says in a line why an ask is pending, for an owner who must not learn the names of other people's work."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from ...common.times import any_time
from ...common.wording import counted
from ...scheduler.core import PENDING, Ask, Explainer, State, reasons
from .obstacles import tell_obstacle
from .remedy import blocker_of
from .words import Quota


class Brief(NamedTuple):
    """`over_quota` says that a limit holds the ask back, so that more nodes would not help."""

    key: str
    text: str
    over_quota: bool


def briefs(state: State, keys: Iterable[str]) -> Iterator[Brief]:
    explainer = Explainer(state, state.time)
    for key in keys:
        if not (ask := state.asks.get(key)) or ask.state != PENDING:
            continue
        found = [(obstacle, ask) for obstacle in explainer.obstacles(ask)]
        if blocker := blocker_of(state, explainer.obstacles(ask)):  # A member of the same gang.
            found += [(obstacle, blocker) for obstacle in explainer.obstacles(blocker)]
        sentences = dict.fromkeys(_sentence(obstacle, whose, state.time) for obstacle, whose in found)
        text = " ".join(sentences) or "Its turn has not come yet."
        if plan := explainer.plan_of(blocker or ask):
            unknown = "Room is being held for it, but work without a time limit is in its way."
            text += f" {unknown}" if plan.start is None else f" Its start is planned for {any_time(plan.start)}."
        yield Brief(key, text, any(_is_quota(obstacle) for obstacle, _ in found))


def _is_quota(obstacle: reasons.Obstacle) -> bool:
    if isinstance(obstacle, reasons.WouldDelay):
        return obstacle.quota is not None
    return isinstance(obstacle, Quota) and obstacle.holder != "cluster"


def _sentence(obstacle: reasons.Obstacle, ask: Ask, now: int) -> str:
    """Only a headline is told, since the details name other asks and change with every placement."""
    match obstacle:
        case reasons.AwaitsVictims():
            return f"It has preempted, and waits for {counted(len(obstacle.victims), 'victim')} to stop."
        case reasons.AwaitsSwap():
            return f"It must replace a placeholder of task group {obstacle.task_group}."
        case reasons.BackingOff():
            return f"Its application found no node, and backs off until {any_time(obstacle.until)}."
        case reasons.WouldDelay(start=None):
            return "It fits now, but the room is held for a job ahead of it."
        case reasons.WouldDelay(start=int(start)):
            return f"It fits now, but would delay a job ahead of it, unless its time limit ends by {any_time(start)}."
        case reasons.GangDoesNotFit():
            return f"Its gang starts whole, and the nodes lack room for all {obstacle.members:,} members."
        case reasons.NoNode() if obstacle.closest:
            return _no_node(obstacle, ask, now)
        case _:
            return tell_obstacle(obstacle, ask, now).text


def _no_node(obstacle: reasons.NoNode, ask: Ask, now: int) -> str:
    """Counts the nodes by fault. Taints go unnamed, since one often names the tenant for whom a node is kept."""
    named = [each for each in obstacle.failing if each.cause != "taint"]
    faults = tell_obstacle(replace(obstacle, failing=named, required_node=None), ask, now).details[: len(named)]
    if tainted := sum(each.nodes for each in obstacle.failing if each.cause == "taint"):
        faults.append(f"{counted(min(tainted, obstacle.nodes), 'node')}: a taint that it does not tolerate")
    headline = tell_obstacle(obstacle, ask, now).text
    return f"{headline.removesuffix('.')} ({'; '.join(faults)})." if faults else headline
