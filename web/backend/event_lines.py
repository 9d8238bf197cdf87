"""Fetches single events by seq, and cuts them to a size that a page can list."""

from collections import OrderedDict
from itertools import chain
from typing import Any, Final

from ...common.errors import SchedlogError
from ...common.moments import AtSeq
from ...common.senders import STANDING
from ...journal import Store
from ...replay.documents import event_document
from ...replay.request_senders import senders_of
from ...replay.selection import cycles_holding
from ...replay.sentences import sentence
from ...replay.timeline import Timeline
from ...schemas.events import Event

_REMEMBERED_EVENTS: Final = 20_000
_SENTENCE_CHARS: Final = 1_000
_FIELD_CHARS: Final = 100_000


class Lines:
    """Caches the lines of the events last read, since the pages of two nearby moments list mostly the same ones."""

    def __init__(self) -> None:
        self._by_seq: OrderedDict[int, dict[str, Any]] = OrderedDict()

    def of(self, store: Store, seqs: list[int]) -> list[dict[str, Any]]:
        lines = self._by_seq
        for event in _events_at(store, sorted(seq for seq in seqs if seq not in lines)):
            lines[event.seq] = _row(event)
        found = [lines[seq] for seq in seqs]
        while len(lines) > _REMEMBERED_EVENTS:
            lines.popitem(last=False)
        return found


def line(event: Event, *, names_sender: bool = True) -> dict[str, Any]:
    text = _cut(sentence(event, names_sender=names_sender), _SENTENCE_CHARS)
    return {"seq": event.seq, "type": event.type, "time_ms": event.time, "text": text}


def _row(event: Event) -> dict[str, Any]:
    """A list shows senders in a column of their own, where no text in a request can pass for one."""
    named = zip(STANDING.values(), senders_of(event), strict=True)
    senders = {standing: _cut(name, _SENTENCE_CHARS) for standing, name in named if name}
    return {**line(event, names_sender=False), "senders": senders}


def fields_of(store: Store, seq: int) -> dict[str, Any]:
    (event,) = _events_at(store, [seq])
    fields = event_document(event)
    if actor := senders_of(event)[1]:
        fields["actor"] = actor
    labels = {name: f"{name} ({standing})" for name, standing in STANDING.items()}
    return {
        labels.get(name, name): _cut(value, _FIELD_CHARS) if isinstance(value, str) else value
        for name, value in fields.items()
    }


def _events_at(store: Store, seqs: list[int]) -> list[Event]:
    wanted, timeline = set(seqs), Timeline(store)
    later = [seq for seq in seqs if seq > timeline.start_seq]
    earlier = [*timeline.retained, timeline.start.commit] if timeline.start and len(later) < len(seqs) else []
    events = chain(earlier, chain.from_iterable(cycle.events() for cycle in cycles_holding(timeline, later)))
    found = [event for event in events if event.seq in wanted]
    if missing := wanted - {event.seq for event in found}:
        timeline.require_kept(AtSeq(min(missing)))
        raise SchedlogError(f"The log has no event #{min(missing)}.")
    return found


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}… ({len(text):,} characters in all)"
