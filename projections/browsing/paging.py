"""Finds the events that pass a filter, going back from a moment."""

from collections.abc import Collection, Mapping
from typing import Any, Final

from ...common.names import queue_path
from .names import whole_name
from .session import LogPoint, Session

_NAMED: Final = ("application", "key", "node")
_FIRST_REACH: Final = 50_000


def latest_seqs(
    session: Session,
    at: LogPoint,
    types: Collection[str] | None,
    name: str | None,
    queue: str | None,
    count: int,
    sender: str | None = None,
) -> list[int]:
    """Returns the matching seqs, latest first. The filters work as those of `replay.selection` do."""
    path = queue_path(queue) if queue else None
    filters = {"types": types and list(types), "name": name or None, "queue": path, "sender": sender or None}
    seqs = _latest(session, at.seq, filters, count)
    # A request may name a queue that was never made, so a name is wrong only if no event has it.
    if path and not seqs and not _latest(session, session.position.seq, dict.fromkeys(filters) | {"queue": path}, 1):
        session.queue(queue)
    if not seqs:  # Only then are the names looked up, which takes seconds on a large log.
        whole = {"name": whole_name(session, _NAMED, name), "sender": whole_name(session, ["sender"], sender)}
        if filters | whole != filters:
            return _latest(session, at.seq, filters | whole, count)
    return seqs


def _latest(session: Session, last: int, filters: Mapping[str, Any], count: int) -> list[int]:
    """Looks ever further back, since the events just before fill most pages."""
    seqs: list[int] = []
    reach = _FIRST_REACH
    start_seq = session.projection.only.start_seq
    while last > start_seq and len(seqs) < count:
        first = max(last - reach, start_seq) + 1
        found = session.rows("event_seqs", first=first, seq=last, limit=count - len(seqs), **filters)
        seqs += [seq for (seq,) in found]
        last, reach = last - reach, reach * 16
    return seqs
