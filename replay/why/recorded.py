"""What an imported log recorded of an ask. Another scheduler decided it, so no reason is worked out."""

from collections.abc import Iterator

from ...common.wording import duration
from ...schemas import events as ev
from ...schemas.quantities import format_resources
from .answer import Statement, Topic
from .ask_history import AskHistory
from .past import Past
from .words import evidence, stamp

_GAPS_LISTED = 5


def _step(event: ev.Event, history: AskHistory) -> tuple[Topic, str] | None:
    match event:
        case ev.AskSubmitted():
            return "began", "Submitted"
        case ev.Reserved():
            return "node", f"Reserved {event.node}"
        case ev.ReplacementStarted():
            return "node", f"Paired with the placeholder {event.partner_key} on {event.partner_node}"
        case ev.ReplacementReversed():
            return "node", f"Its swap with {event.partner_key} was undone ({event.reason})"
        case ev.Allocated():
            wait = f"after a wait of {duration(history.waited_ms)}" if history.waited_ms else "without a wait"
            return "node", f"Placed on {event.node}, {wait},"
        case ev.Resized():
            return "node", f"Resized to {format_resources(event.resources)}"
        case ev.ReleaseRequested():
            return "leaving", f"Its release was requested ({event.reason})"
        case ev.Released():
            return "end", f"Released ({event.reason}, {event.detail})"
        case ev.AskWithdrawn():
            return "end", f"Withdrawn ({event.reason}, {event.detail})"
        case _:
            return None


def _told(topic: Topic, what: str, event: ev.Event) -> Statement:
    text = f"{what} at {stamp(event)}." + " This is inferred: the source did not record it." * bool(event.inferred)
    return Statement(topic, text, facts={"inferred": bool(event.inferred), **evidence(event)})


def tell_recorded(history: AskHistory) -> Iterator[Statement]:
    for event in (history.submitted, *history.events):
        if step := _step(event, history):
            yield _told(*step, event)


def tell_recorded_end(end: ev.AppLeft | ev.AppStateChanged) -> Statement:
    return _told("end", "It was removed" if isinstance(end, ev.AppLeft) else f"It became {end.state}", end)


def tell_source(past: Past) -> Statement:
    gaps = [event for event in past.events(types="Gap") if isinstance(event, ev.Gap)]
    details = [f"history is missing at {stamp(gap)}: {gap.text or gap.reason}" for gap in gaps[-_GAPS_LISTED:]]
    text = "The log is imported. This is what its source recorded, which does not say why."
    return Statement("source", text, details, {"gaps": len(gaps)})
