"""Says what the backfill policy starts as one job: a ready gang, or any other pending ask."""

from collections.abc import Hashable
from typing import TypeAlias

from msgspec import Struct

from ..host_ports import Port, first_clash
from ..state import PENDING, App, Ask, Plan, State
from ..vectors import NOTHING, Vector
from .asks import awaits_swap, has_sent_placeholders, is_gathering, preempts_from
from .order import ask_order

Alike: TypeAlias = list[Ask]  # Members with the same size and constraints, so that the first stands for them all.


class Job(Struct, eq=False):
    """Asks that start together or not at all."""

    app: App
    ask: Ask | None  # None for a gang.
    members: list[Ask]  # In order of arrival.
    kinds: list[Alike]  # The hardest to place come first.
    size: Vector
    limit_ms: int | None  # The longest of its members' limits, if they all have one.
    first: Ask  # The member that gives it its priority and its place in the order.

    def has(self, plan: Plan | None) -> bool:
        return plan is not None and plan.is_for(self.app, self.ask)

    def wants(self, ports: tuple[Port, ...]) -> bool:
        """Says whether some member's ports clash with these."""
        return any(first_clash(ports, kind[0].constraints.ports) for kind in self.kinds)


def kind_of(ask: Ask) -> Hashable:
    return ask.size.packed, ask.constraints, ask.required_node


def single(ask: Ask) -> Job:
    members = [ask]
    return Job(ask.app, ask, members, [members], ask.size, ask.time_limit_ms, ask)


def swapping(real: Ask) -> Job:
    """Returns the job of a real ask that swaps to another node.

    It takes no quota, which its placeholder holds. It has no limit, since nothing says when the swap is confirmed.
    """
    members = [real]
    return Job(real.app, real, members, [members], NOTHING, None, real)


def gang_members(state: State, app: App) -> tuple[list[Ask], int]:
    """Returns the members that a gang has yet to start, and the packed amounts that it lacks even with them.

    They are the first to arrive that cover its total, with what it holds. A held ask does not count.
    """
    members: list[Ask] = []
    if app.gang_total is None or app.gang_started:
        return members, 0
    total, covered, placeholders = app.gang_total, app.gathered, has_sent_placeholders(app)
    for ask in app.asks:
        if total.fits(covered):
            break
        if ask.state == PENDING and ask.held is None and ask.placeholder == placeholders:
            members.append(ask)
            covered += ask.size.packed
    return members, state.layout.shortfall(total, covered)


def gang_of(state: State, app: App) -> Job | None:
    """Returns the application's gang, if it is ready and has not started."""
    members, lacking = gang_members(state, app)
    if lacking or not members:
        return None
    if len(members) == 1:
        return Job(app, None, members, [members], members[0].size, members[0].time_limit_ms, members[0])
    alike: dict[Hashable, Alike] = {}
    for member in members:
        alike.setdefault(kind_of(member), []).append(member)
    kinds = list(alike.values())
    if len(kinds) > 1:
        kinds.sort(key=lambda kind: _ease(state, kind[0]))
    size = state.layout.of_packed(sum(kind[0].size.packed * len(kind) for kind in kinds))
    limits = [member.time_limit_ms for member in members if member.time_limit_ms is not None]
    longest = max(limits) if len(limits) == len(members) else None
    return Job(app, None, members, kinds, size, longest, min(members, key=ask_order))


def _ease(state: State, ask: Ask) -> tuple[bool, bool, int, int]:
    """Puts first a member that requires a node, then one that selects nodes, then more types, then larger amounts."""
    selects = bool(ask.constraints.selector or ask.constraints.terms)
    return ask.required_node is None, not selects, -len(ask.size.lanes), -state.layout.by_name(ask.size.packed)


def is_own_job(ask: Ask) -> bool:
    """Says whether an ask is tried by itself. One with a reservation or a placeholder is left to the other passes."""
    if ask.state != PENDING or ask.held is not None or ask.reservation is not None:
        return False
    return not (is_gathering(ask) or awaits_swap(ask))


def job_of(state: State, app: App, ask: Ask | None) -> Job | None:
    """Returns the job that a plan names, or None if it is no longer one."""
    if ask is None:
        return gang_of(state, app)
    return single(ask) if is_own_job(ask) else None


def may_preempt(state: State, job: Job, now: int) -> bool:
    """Says whether every member is old enough to preempt for a guarantee."""
    if not job.app.queue.guarantors:
        return False
    return all((since := preempts_from(state, member)) is not None and since <= now for member in job.members)
