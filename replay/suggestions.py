"""Finds out that a log does not know a name, and gathers the names that a hint can be chosen from."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Final

from ..common.errors import SchedlogError
from ..common.names import is_pod_name, unknown
from ..common.times import any_time
from ..journal import Cycle
from ..scheduler.history.skip_index import NAME_FIELDS, IndexedRange, SkipIndex
from ..schemas.events import Event
from .selection import Filter, Names, filters_for, is_key_of_pod, listed, naming_or_pod, select_events
from .timeline import Timeline

_CYCLES_PER_PIECE: Final = 100
# For each field that events can be filtered by: what it names, and the event that brings such a name into the log.
_NAMED_BY: Final = {
    "app": ("application", "AppAccepted"),
    "key": ("ask", "AskSubmitted"),
    "node": ("node", "NodeAdded"),
    "queue": ("queue", "QueueConfigured"),
    "sender": ("sender", "KeyTrusted"),
}


def _promising(cycles: Iterable[Cycle], name: str) -> Iterable[Cycle]:
    """Yields only the first few cycles that hold each start or end of the name, because decoding is slow."""
    typed = name[:100]
    cuts = {1, 2, len(typed) // 2, len(typed) - 2, len(typed) - 1}
    budgets = dict.fromkeys(["", *(piece for cut in cuts for piece in (typed[:cut], typed[cut:]))], _CYCLES_PER_PIECE)
    for cycle in cycles:
        if pieces := [piece for piece in budgets if cycle.may_contain_part(piece)]:
            yield cycle
            budgets = {piece: left for piece, had in budgets.items() if (left := had - (piece in pieces))}


def unknown_name(timeline: Timeline, name: str) -> SchedlogError:
    """Returns the error, with a hint. It reads only the ranges of the log that the skip index does not list."""
    known: list[str] = []
    index = SkipIndex(timeline.store)

    def offered(indexed: IndexedRange) -> bool:
        known.extend((names := index.names(indexed)) or ())
        return names is not None

    for cycle in _promising(index.cycles(timeline.cycles, offered), name):
        known.extend(each for e in cycle.events() for field in NAME_FIELDS if (each := getattr(e, field, None)))
    known.extend(each for e in timeline.retained for field in NAME_FIELDS if (each := getattr(e, field, None)))
    if is_pod_name(name):
        known = [each.rpartition("/")[0] if each.count("/") == 2 else each for each in known]
    return timeline.or_ended_earlier(unknown("The log has no application, ask or node", name, known))


def occurs(timeline: Timeline, wanted: Filter) -> bool:
    """Tells whether any event matches, counting those that the log's checkpoint retains."""
    return any(select_events(timeline, [wanted], None, None)) or any(map(wanted.matches, timeline.retained))


def unknown_work(timeline: Timeline, name: str, seq: int, now: int) -> SchedlogError:
    """Returns the error for a name that no application or ask has had up to that event."""
    text = f"There is no application or ask {name[:200]!r}"
    wanted = naming_or_pod(name)
    for event in select_events(timeline, [wanted], seq + 1, None):
        key = getattr(event, "key", None)
        if name in (getattr(event, "app", None), key) or is_key_of_pod(key, name):
            appears = f"It first appears at {any_time(event.time)} (#{event.seq})."
            return timeline.or_ended_earlier(SchedlogError(f"{text} yet at {any_time(now)} (#{seq}). {appears}"))
    if occurs(timeline, wanted):
        advice = "To see what the log says of this name, use `schedlog events --for`."
        return timeline.or_ended_earlier(SchedlogError(f"{text}. {advice}"))
    return unknown_name(timeline, name)


def checking_names(timeline: Timeline, events: Iterable[Event], **names: Names) -> Iterator[Event]:
    """Yields the events, and then raises an error if one of the names is nowhere in the log."""
    unseen = [(field, name, filters_for(**{field: name})[0]) for field in names for name in listed(names[field])]
    for event in events:
        unseen = unseen and [each for each in unseen if not each[2].matches(event)]
        yield event
    for field, name, wanted in unseen:
        if not occurs(timeline, wanted):  # Another filter may have hidden its events.
            noun, first_type = _NAMED_BY[field]
            births = chain(timeline.retained, select_events(timeline, filters_for(first_type), None, None))
            known = [
                getattr(event, "key_name" if field == "sender" else field)
                for event in births
                if event.type == first_type
            ]
            if name in known:  # A trusted key may have sent nothing.
                continue
            error = unknown(f"The log has no {noun}", name, known, "root." if field == "queue" else "")
            raise timeline.or_ended_earlier(error)
