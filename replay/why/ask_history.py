"""Sorts the events of a key by ask, since a key may be used again."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from ...schemas import events as ev

AnyEvent = TypeVar("AnyEvent", bound=ev.Event)


@dataclass(slots=True, eq=False)
class AskHistory:
    """One ask, from its submission on."""

    submitted: ev.AskSubmitted
    events: list[ev.Event] = field(default_factory=list[ev.Event])

    def last(self, kind: type[AnyEvent]) -> AnyEvent | None:
        return last_of(self.events, kind)

    def was_protected_at(self, event: ev.Event) -> bool:
        change = last_of([each for each in self.events if each.seq < event.seq], ev.ProtectionChanged)
        return bool((change or self.submitted).protected)

    @property
    def end(self) -> ev.Released | ev.AskWithdrawn | None:
        return self.last(ev.Released) or self.last(ev.AskWithdrawn)

    @property
    def swap(self) -> ev.ReplacementStarted | None:
        """Returns the swap that is under way or was completed."""
        started, reversal = self.last(ev.ReplacementStarted), self.last(ev.ReplacementReversed)
        return started if started and not (reversal and reversal.seq > started.seq) else None

    @property
    def pending_since(self) -> ev.AskSubmitted | ev.ReplacementReversed:
        return self.last(ev.ReplacementReversed) or self.submitted

    @property
    def asked_ms(self) -> int:
        """An ask that an import found late has waited since its creation."""
        asked = self.submitted
        return min(asked.time, (asked.inferred and asked.node is None and asked.created_at) or asked.time)

    @property
    def pending_since_ms(self) -> int:
        return self.asked_ms if self.pending_since is self.submitted else self.pending_since.time

    @property
    def was_found_running(self) -> bool:
        """Whether its wait and its start came before the log knew of it."""
        return (allocated := self.last(ev.Allocated)) is not None and allocated.reason == "restored"

    @property
    def placement(self) -> ev.ReplacementStarted | ev.Allocated | None:
        """Returns the decision that gave it a node."""
        return self.swap or self.last(ev.Allocated)

    @property
    def waited_ms(self) -> int:
        """Returns the time until it was placed or gave up, or 0 while it is pending."""
        return over.time - self.pending_since_ms if (over := self.placement or self.end) else 0

    @property
    def status(self) -> str:
        return "ended" if self.end else "placed" if self.last(ev.Allocated) else "swapping" if self.swap else "pending"


def last_of(events: list[ev.Event], kind: type[AnyEvent]) -> AnyEvent | None:
    return next((event for event in reversed(events) if isinstance(event, kind)), None)


def histories_in(events: Iterable[ev.Event]) -> dict[int, AskHistory]:
    """Returns the history of each ask by the seq of its submission, oldest first."""
    histories: dict[int, AskHistory] = {}
    latest: dict[str, AskHistory] = {}  # An input names its ask by key alone.
    for event in events:
        if isinstance(event, ev.AskSubmitted) and event.ask_seq == event.seq:
            histories[event.seq] = latest[event.key] = AskHistory(event)
        elif isinstance(event, ev.AskUpdated | ev.ProtectionChanged) and event.key in latest:
            latest[event.key].events.append(event)
        elif isinstance(event, ev.Decision) and (history := histories.get(getattr(event, "ask_seq", 0))):
            history.events.append(event)
    return histories


def last_refusal(events: list[ev.Event], request_type: str, after: int) -> ev.Refusal | None:
    refusals = (event for event in reversed(events) if isinstance(event, ev.Refusal) and event.seq > after)
    return next((refusal for refusal in refusals if refusal.request_type == request_type), None)
