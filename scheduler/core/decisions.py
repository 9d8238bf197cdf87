"""What a pass can conclude about an ask: a move, which is carried out as events, or the reason why it is blocked."""

from typing import Literal, TypeAlias

from msgspec import Struct

from ...schemas import events as ev
from . import actions
from .ask_events import about, swap_step
from .recorder import Recorder
from .rules.nodes import check_node
from .state import BACKOFF_TIMER, Ask, Holder, Node


class Move(Struct, gc=False):
    """Something that can be done for any ask with a certain scheduling key."""

    def carry_out(self, recorder: Recorder, ask: Ask) -> None:
        raise NotImplementedError


class Allocate(Move):
    """Places the ask on the node, or if there is none, on the node that it has reserved."""

    node: Node | None = None

    def carry_out(self, recorder: Recorder, ask: Ask) -> None:
        node = self.node or ask.reservation
        assert node is not None
        actions.allocate(recorder, ask, node)


class ClaimRequiredNode(Move):
    """Displaces the ordinary reservations, and then places the ask on the node or reserves it."""

    node: Node

    def carry_out(self, recorder: Recorder, ask: Ask) -> None:
        for holder in self.node.ordinary_reservations:
            actions.unreserve(recorder, holder, "displaced")
        if check_node(self.node, ask, overlook=("cordoned",)):
            actions.reserve(recorder, ask, self.node, "required-node")
        else:
            actions.allocate(recorder, ask, self.node)


class Preempt(Move):
    """Reserves the node for the ask, and requests the release of the victims."""

    node: Node
    victims: list[Ask]
    mechanism: Literal["guarantee", "required-node"]

    def carry_out(self, recorder: Recorder, ask: Ask) -> None:
        if ask.reservation is not self.node:
            for holder in list(self.node.reservations):
                actions.unreserve(recorder, holder, "displaced")
            actions.unreserve(recorder, ask, "moved")
            actions.reserve(recorder, ask, self.node, "preemption")
        recorder.decide(about(ev.PreemptionStarted, ask, self.node.name, ask.size.amounts, self.mechanism))
        for victim in self.victims:
            actions.request_release(recorder, victim, ev.PREEMPTED_BY_SCHEDULER, self.mechanism, ask)


class Swap(Move):
    """Releases the placeholders that are too small, and starts the ask's swap with `placeholder` if it has a node."""

    incompatible: list[Ask]
    placeholder: Ask | None = None
    node: Node | None = None

    def carry_out(self, recorder: Recorder, ask: Ask) -> None:
        for placeholder in self.incompatible:
            actions.request_release(recorder, placeholder, ev.TIMEOUT, "incompatible")
        if self.placeholder is not None and self.node is not None:
            actions.unreserve(recorder, ask, "swap")
            recorder.decide(swap_step(ev.ReplacementStarted, ask, self.node, self.placeholder))
            actions.request_release(recorder, self.placeholder, ev.PLACEHOLDER_REPLACED, "swap", ask)
            if ask.constraints.ports:
                actions.after_ports_taken(recorder, self.node)


class ExpireReservation(Move):
    """Gives up a node that the ask has held for too long without the quota to use it."""

    def carry_out(self, recorder: Recorder, ask: Ask) -> None:
        actions.unreserve(recorder, ask, "expired")


class StopWaiting(Move):
    """Lets an ask preempt again, whose victims have gone and which still cannot run."""

    def carry_out(self, recorder: Recorder, ask: Ask) -> None:
        recorder.decide(about(ev.PreemptionLapsed, ask))
        if recorder.state.policy == ev.BACKFILL and ask.required_node is None:  # It may have a plan instead.
            actions.unreserve(recorder, ask, "expired")


class BackOff(Move):
    """Keeps the ask's application out of the normal pass for a while."""

    def carry_out(self, recorder: Recorder, ask: Ask) -> None:
        recorder.set_timer(BACKOFF_TIMER, ask.app.name, recorder.now + ask.app.queue.settings.backoff_delay_ms)


class Blocked(Struct, gc=False):
    """The first thing that stops an ask. `holder` is the queue, user or group whose limit or max it is."""

    reason: Literal["app-paused", "limit", "max", "no-node"]
    holder: Holder | None = None


Outcome: TypeAlias = Move | Blocked | Literal["may-preempt"]  # The last is given only for a lower bound.
Choice: TypeAlias = tuple[Move, Ask]
