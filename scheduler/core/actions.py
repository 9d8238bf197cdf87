"""What the scheduler can do to an ask, each as the events that say it. Whether to do it is decided elsewhere."""

from typing import Any, Literal, TypeAlias

from ...schemas import events as ev
from . import lifecycle
from .recorder import Recorder
from .state import ALLOCATED, Ask, Node, Queue

ReserveReason: TypeAlias = Literal["no-room", "required-node", "preemption"]
Mechanism: TypeAlias = Literal["guarantee", "required-node"]


def identity(ask: Ask) -> tuple[str, str, int, str]:
    """Returns the first fields of every decision about an ask."""
    return ask.app.name, ask.key, ask.seq, ask.app.queue.path


def _allocation(ask: Ask, node: Node | None) -> tuple[str, str, int, str, str, Any, ev.Resources, bool, str | None]:
    """Returns the first fields of every decision that a consumer needs in order to sum usage."""
    app, group = ask.app, ask.task_group
    return (
        app.name,
        ask.key,
        ask.seq,
        app.queue.path,
        app.user,
        node and node.name,
        ask.size.amounts,
        ask.placeholder,
        group.name if group else None,
    )


def _swap(
    real: Ask, node: Node | None, placeholder: Ask | None
) -> tuple[str, str, int, str, str, ev.Resources, Any, str, int, str]:
    """Returns the fields of a swap's three events."""
    assert node is not None and placeholder is not None and placeholder.node is not None
    partner = (placeholder.key, placeholder.seq, placeholder.node.name)
    return (*identity(real), node.name, real.size.amounts, real.group_name, *partner)


def _partner(ask: Ask | None) -> tuple[str, int] | tuple[None, None]:
    return (None, None) if ask is None else (ask.key, ask.seq)


def allocate(recorder: Recorder, ask: Ask, node: Node, how: str = "scheduled", replaced: Ask | None = None) -> None:
    if ask.reservation is not None:
        unreserve(recorder, ask, "placed")
    recorder.decide(ev.Allocated(*_allocation(ask, node), how, *_partner(replaced)))
    lifecycle.after_allocation(recorder, ask)


def reserve(recorder: Recorder, ask: Ask, node: Node, reason: ReserveReason = "no-room") -> None:
    recorder.decide(ev.Reserved(*identity(ask), node.name, ask.size.amounts, reason))


def unreserve(recorder: Recorder, ask: Ask, reason: str) -> None:
    if ask.reservation is not None:
        recorder.decide(ev.Unreserved(*identity(ask), ask.reservation.name, reason))


def resize(recorder: Recorder, ask: Ask, resources: ev.Resources) -> None:
    event = ev.Resized(*_allocation(ask, ask.node), ask.size.amounts)
    event.resources = resources
    recorder.decide(event)
    if ask.reservation is not None and not ask.size.fits(ask.reservation.capacity):
        unreserve(recorder, ask, "outgrown")


def request_release(recorder: Recorder, ask: Ask, reason: str, detail: str, served: Ask | Queue | None = None) -> None:
    event = ev.ReleaseRequested(*_allocation(ask, ask.node), reason, detail)
    if isinstance(served, Ask):
        event.partner_key, event.partner_seq = served.key, served.seq
    elif served is not None:
        event.partner_queue = served.path
    recorder.decide(event)


def preempt(recorder: Recorder, ask: Ask, node: Node, victims: list[Ask], mechanism: Mechanism) -> None:
    """Keeps the node for the ask, and requests the release of the victims."""
    if ask.reservation is not node:
        for holder in list(node.reservations):
            unreserve(recorder, holder, "displaced")
        unreserve(recorder, ask, "moved")
        reserve(recorder, ask, node, "preemption")
    recorder.decide(ev.PreemptionStarted(*identity(ask), node.name, ask.size.amounts, mechanism))
    for victim in victims:
        request_release(recorder, victim, ev.PREEMPTED_BY_SCHEDULER, mechanism, ask)


def start_swap(recorder: Recorder, real: Ask, placeholder: Ask, node: Node) -> None:
    unreserve(recorder, real, "swap")
    recorder.decide(ev.ReplacementStarted(*_swap(real, node, placeholder)))
    request_release(recorder, placeholder, ev.PLACEHOLDER_REPLACED, "swap", real)


def complete_swap(recorder: Recorder, real: Ask) -> None:
    """Allocates the real ask, once its placeholder is released."""
    node, placeholder = real.node, real.partner
    assert node is not None
    recorder.decide(ev.ReplacementConfirmed(*_swap(real, node, placeholder)))
    allocate(recorder, real, node, "swap", placeholder)


def reverse_swap(recorder: Recorder, side: Ask, reason: str) -> None:
    """Undoes the swap that the ask is either side of, if there is one."""
    if side.partner is not None:
        real = side.partner if side.placeholder else side
        assert real.node is not None
        recorder.vacated[real.node] = None
        recorder.decide(ev.ReplacementReversed(*_swap(real, real.node, real.partner), reason=reason))


def end(recorder: Recorder, ask: Ask, reason: str, detail: str) -> None:
    """Releases an allocation or withdraws a pending ask: the one way out. A placeholder still in a swap is replaced."""
    if ask.state == ALLOCATED:
        assert ask.node is not None
        recorder.decide(ev.Released(*_allocation(ask, ask.node), reason, detail, *_partner(ask.partner)))
        if ask.node.drain_started_at is not None:
            recorder.vacated[ask.node] = None
    else:
        unreserve(recorder, ask, "withdrawn")
        fields = (ask.app.user, ask.size.amounts, ask.placeholder, ask.group_name, reason, detail)
        recorder.decide(ev.AskWithdrawn(*identity(ask), *fields))
    recorder.ended.setdefault(ask.app, []).append(ask)
