"""What an imported log recorded of an ask. Another scheduler decided it, so no reason is worked out."""

from collections.abc import Iterator
from typing import Final

from ...common.times import any_time
from ...schemas import events as ev
from ..sentences import fill
from .answer import Statement, Topic
from .ask_history import AskHistory
from .past import Past
from .words import after_wait, claimed, evidence, stamp

_GAPS_LISTED: Final = 5
_STEPS: Final[dict[type[ev.Event], tuple[Topic, str]]] = {
    ev.AskSubmitted: ("began", "Submitted"),
    ev.AskUpdated: ("began", "Its constraints were updated"),
    ev.Reserved: ("node", "Reserved {node}"),
    ev.ReplacementStarted: ("node", "Paired with the placeholder {partner_key} on {partner_node}"),
    ev.ReplacementReversed: ("node", "Its swap with {partner_key} was undone ({reason})"),
    ev.Resized: ("node", "Resized to {resources}"),
    ev.ReleaseRequested: ("leaving", "Its release was requested ({reason})"),
    ev.Released: ("end", "Released ({reason}, {detail})"),
    ev.AskWithdrawn: ("end", "Withdrawn ({reason}, {detail})"),
}


def _told(topic: Topic, what: str, event: ev.Event, cause: ev.Event | None = None) -> Statement:
    text = f"{what} at {stamp(event)}{claimed(cause)}."
    text += " This is inferred: the source did not record it." * bool(event.inferred)
    return Statement(topic, text, facts={"inferred": bool(event.inferred), **evidence(event)})


def tell_recorded(past: Past, history: AskHistory) -> Iterator[Statement]:
    for event in (history.submitted, *history.events):
        if isinstance(event, ev.Allocated):
            placed = f"Placed on {event.node}, {after_wait(event.time - history.asked_ms)},"
            found = f"Found running on {event.node}, after an unknown wait,"
            yield _told("node", found if history.was_found_running else placed, event)
        elif event is history.submitted and history.asked_ms < event.time:
            yield _told("began", f"Created at {any_time(history.asked_ms)}, and found waiting", event)
        elif step := _STEPS.get(type(event)):
            cause = past.cause_of(event) if isinstance(event, ev.Released | ev.AskWithdrawn) else None
            yield _told(step[0], fill(step[1], event), event, cause)


def tell_recorded_end(end: ev.AppLeft | ev.AppStateChanged) -> Statement:
    return _told("end", "It was removed" if isinstance(end, ev.AppLeft) else f"It became {end.state}", end)


def tell_source(past: Past) -> Statement:
    gaps = [event for event in past.events("Gap") if isinstance(event, ev.Gap)]
    details = [f"history is missing at {stamp(gap)}: {gap.text or gap.reason}" for gap in gaps[-_GAPS_LISTED:]]
    text = "The log is imported. This is what its source recorded, which does not say why."
    return Statement("source", text, details, {"gaps": len(gaps)})
