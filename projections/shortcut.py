"""Spares a report on an archive the years before its window."""

from collections.abc import Sequence
from typing import Final

from ..common.moments import AtTime, Offset, TimeOfDay, When, parse_moment
from ..journal import Checkpoint, Store
from ..journal.archive.store import ArchiveStore
from ..journal.joined import JoinedStore
from ..journal.vouching import latest_vouched

_DAY_MS: Final = 86_400_000


def checkpoint_before(stores: Sequence[Store], start: When | None, end: When | None) -> Checkpoint | None:
    """Returns a vouched checkpoint from which the window gives what it would give from the log's start.

    Other logs are loaded whole, since every command then shares one cache. So are several logs, whose jobs are matched.
    """
    store, ends = stores[0], [when for when in (start, end) if when is not None]
    if stores[1:] or start is None or not isinstance(store, ArchiveStore | JoinedStore):
        return None
    if any(isinstance(when, int) or "#" in str(when) or str(when).strip().startswith("+") for when in ends):
        return None
    if any(isinstance(parse_moment(when), TimeOfDay) for when in ends):  # Its day depends on where the log begins.
        return None
    moment, last = parse_moment(start), store.end_position()
    if isinstance(moment, Offset) and last:
        before_ms = last.time - moment.length_ms
    elif isinstance(moment, AtTime):
        before_ms = moment.time_ms - _DAY_MS  # It may be meant in any zone.
    else:
        return None
    return latest_vouched(store, lambda header: header.latest_ms < before_ms, store.start_seq())
