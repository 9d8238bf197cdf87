"""Groups pending asks by all that decides whether they can move, so that one test answers for a whole backlog."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, Final

from msgspec import Struct

from ..constraints import Constraints
from ..quotas import Gate, GateFields, gate_fields
from ..state import App, Ask, Node, Queue, State
from ..vectors import Vector
from .epochs import FOREVER, PAST, Epoch

RESERVE_AFTER_MS: Final = 2_000
RESERVATION_EXPIRY_MS: Final = 3_600_000

_MAX_KINDS: Final = 50_000


class Kind(Struct, eq=False):
    gate: Gate
    size: Vector
    constraints: Constraints
    required_node: str | None = None
    waiting: bool = False
    priority: int | None = None  # Set only if it may preempt now.
    # For the normal pass.
    awaits_swap: bool = False
    reserved: bool = False
    may_reserve: bool = False
    # For the reserved pass.
    fits_own_node: bool = False
    required: Node | None = None
    lapsed: bool = False  # It is waiting, and its victims are gone.
    expired: bool = False
    # What is known of it.
    loose: Kind | None = None  # The same with no quota but the cluster's: if that cannot move, neither can this.
    anywhere: Kind | None = None  # Of a loose kind: the same with no selector either.
    family: Hashable = None  # Shared with the kinds that can move whenever a larger one of them can.
    is_floor: bool = False  # It stands for a family, and not for any ask.
    stuck: Epoch = PAST
    judged_in: object = None  # A walk,
    verdict: tuple[Any, ...] | None = None  # and what it was told.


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


def _governor(leaf: Queue) -> Queue:
    """The queue that stands for a leaf in its gates. Leaves with no rules of their own then share their kinds."""
    if leaf.guarantors or leaf.settings.backoff_asks:
        return leaf
    if not leaf.capped and not leaf.app_limited:
        return leaf.lineage[-1]
    return next(queue for queue in leaf.lineage if queue.max is not None or queue.settings.max_apps)


class Kinds:
    def __init__(self, state: State) -> None:
        self._state = state
        self._known: dict[tuple[Any, ...], Kind] = {}

    def gate(self, app: App) -> GateFields:
        return gate_fields(app, _governor(app.queue))

    def for_normal_pass(self, ask: Ask, gate: GateFields, now: int) -> Kind:
        preempts_at = preempts_from(self._state, ask) if gate[0].guarantors else None
        reserved = ask.reservation is not None
        key = (
            gate,
            ask.size,
            ask.constraints,
            ask.required_node,
            ask.victims is not None,
            ask.priority if preempts_at is not None and now >= preempts_at else None,
            ask.task_group is not None and awaits_swap(ask),
            reserved,
            not reserved and (now - ask.created_at > RESERVE_AFTER_MS or ask.required_node is not None),
        )
        return self._known.get(key) or self._new(key)

    def for_reserved_pass(self, ask: Ask, gate: GateFields, now: int) -> Kind:
        node, required, waiting = ask.reservation, ask.required_node is not None, ask.victims is not None
        assert node is not None
        key = (
            gate,
            ask.size,
            ask.constraints,
            ask.required_node,
            waiting,
            ask.priority if required and not waiting else None,
            False,
            False,
            False,
            not required and ask.size.fits(node.free),
            node if required else None,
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
        gate = Gate._make(key[0])
        kind = self._known[key] = Kind(gate, *key[1:])
        if _cannot_move(kind):
            kind.stuck = FOREVER  # It needs no family and no loose kind.
            return kind
        is_special = kind.lapsed or kind.expired or gate.backs_off_after
        kind.family = kind if is_special or kind.required else (gate, kind.size.mask, *key[2:])
        if is_special or kind.priority is not None:
            kind.loose = kind.anywhere = kind  # It may move despite its quotas.
        else:
            loosest = Gate(gate.queue.lineage[-1])
            loose_key = (loosest, *key[1:])
            kind.loose = kind if gate == loosest else self._known.get(loose_key) or self._new(loose_key)
            kind.anywhere = kind
            if kind.loose is kind and kind.constraints.selector and kind.required_node is None:
                free_key = (*key[:2], kind.constraints._replace(selector=()), *key[3:])
                kind.anywhere = self._known.get(free_key) or self._new(free_key)
        return kind


def _cannot_move(kind: Kind) -> bool:
    """Wherever a reserved ask can run, the reserved pass has put it; the normal pass can only preempt for it."""
    if kind.awaits_swap or (kind.gate.halted and not kind.lapsed):
        return True
    return kind.reserved and kind.priority is None and not kind.gate.backs_off_after
