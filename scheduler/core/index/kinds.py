"""Groups pending asks by all that decides whether they can move, so that one test answers for a whole backlog."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, Final

from msgspec import Struct

from ..constraints import Constraints
from ..quotas import Gate
from ..state import Ask, Node, State
from ..vectors import Vector

RESERVE_AFTER_MS: Final = 2_000
RESERVATION_EXPIRY_MS: Final = 3_600_000

_MAX_KINDS: Final = 50_000


class Epoch:
    """A stretch in which nothing happens that could let a stuck ask move."""

    __slots__ = ("is_current",)

    def __init__(self, is_current: bool = True) -> None:
        self.is_current = is_current

    def next(self) -> Epoch:
        self.is_current = False
        return Epoch()


PAST: Final = Epoch(is_current=False)


class Kind(Struct, eq=False):
    gate: Gate
    size: Vector
    constraints: Constraints
    required_node: str | None = None
    waiting: bool = False
    priority: int | None = None  # Set only if it may preempt now.
    # For the normal pass.
    awaits_swap: bool = False
    may_reserve: bool = False
    # For the reserved pass.
    own_node: Node | None = None  # Its reserved node, if it has room or is required.
    lapsed: bool = False  # It is waiting, and its victims are gone.
    expired: bool = False
    # What is known of it.
    loose: Kind | None = None  # The same with no quota but the cluster's: if that cannot move, neither can this.
    family: Hashable = None  # Shared with the kinds that can move whenever a larger one of them can.
    stuck: Epoch = PAST
    movable_in: int = -1  # A walk.
    no_victims_at: int = -1  # A version of its own node.


def preempts_from(state: State, ask: Ask) -> int | None:
    """When the ask becomes old enough for guarantee preemption, if it can ever use it."""
    leaf = ask.app.queue
    if leaf.guarantors and ask.may_preempt and ask.required_node is None and ask.victims is None:
        assert state.partition is not None
        if state.partition.preemption_enabled:
            return ask.created_at + leaf.settings.preemption_delay_ms
    return None


def awaits_swap(ask: Ask) -> bool:
    return ask.task_group is not None and not ask.placeholder and ask.task_group.open > 0


class Kinds:
    def __init__(self, state: State) -> None:
        self._state = state
        self._known: dict[tuple[Any, ...], Kind] = {}

    def for_normal_pass(self, ask: Ask, gate: Gate, now: int) -> Kind:
        preempts_at = preempts_from(self._state, ask) if gate.queue.guarantors else None
        unreserved = ask.reservation is None
        key = (
            gate,
            ask.size,
            ask.constraints,
            ask.required_node,
            ask.victims is not None,
            ask.priority if preempts_at is not None and now >= preempts_at else None,
            ask.task_group is not None and awaits_swap(ask),
            unreserved and (now - ask.created_at > RESERVE_AFTER_MS or ask.required_node is not None),
        )
        return self._known.get(key) or self._new(key)

    def for_reserved_pass(self, ask: Ask, gate: Gate, now: int) -> Kind:
        node, required, waiting = ask.reservation, ask.required_node is not None, ask.victims is not None
        assert node is not None
        key = (
            *(gate, ask.size, ask.constraints, ask.required_node, waiting),
            ask.priority if required and not waiting else None,
            *(False, False),
            node if required or ask.size.fits(node.free) else None,
            waiting and not ask.victims,
            now - ask.reserved_at > RESERVATION_EXPIRY_MS,
        )
        return self._known.get(key) or self._new(key)

    def next_change(self, ask: Ask, now: int) -> int | None:
        """When the ask's kind will change by age alone."""
        if ask.reservation is not None:
            aged = ask.reserved_at + RESERVATION_EXPIRY_MS + 1
        else:
            aged = ask.created_at + RESERVE_AFTER_MS + 1
        preempts_at = preempts_from(self._state, ask)
        if preempts_at is not None and preempts_at > now and (aged <= now or preempts_at < aged):
            return preempts_at
        return aged if aged > now else None

    def _new(self, key: tuple[Any, ...]) -> Kind:
        if len(self._known) >= _MAX_KINDS:
            self._known.clear()
        kind = self._known[key] = Kind(*key)
        leaf = kind.gate.queue
        kind.loose = kind
        backs_off = leaf.settings.leaf and leaf.settings.backoff_asks
        moves_despite_quota = kind.priority is not None or kind.lapsed or kind.expired or backs_off
        kind.family = kind if moves_despite_quota or kind.own_node else (kind.gate, kind.size.mask, *key[2:])
        if leaf.parent is not None and not moves_despite_quota:
            loose_key = (Gate(leaf.lineage[-1]), *key[1:])
            kind.loose = self._known.get(loose_key) or self._new(loose_key)
        return kind
