"""What to say about a name that is not there."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Final

from ..common.errors import SchedlogError
from ..common.times import any_time
from ..journal import Cycle
from ..scheduler.history.skip_index import NAME_FIELDS, IndexedRange, SkipIndex
from .selection import filters_for, naming, select_events
from .timeline import Timeline

_FIRST_NAMES: Final = 1_000  # Up to this many, every name is compared.
_NAMES_PER_PIECE: Final = 20
_CYCLES_PER_PIECE: Final = 100


class _Shortlist:
    """Comparing names is slow, so it keeps those one letter off, and a few for each start and end that they share."""

    def __init__(self, name: str) -> None:
        self._typed = typed = name[:100].lower()
        self._by_lower: dict[str, str] = {}
        cuts = range(len(typed))
        slips = (f"{re.escape(typed[:cut])}[^\0]{{0,2}}{re.escape(typed[cut + 1 :])}" for cut in cuts)
        self._one_off = re.compile(f"\0({'|'.join(slips)})(?=\0)")
        pieces = (piece for cut in cuts for piece in (f"\0{typed[: cut + 1]}", f"{typed[cut:]}\0"))
        self._room = {"": _FIRST_NAMES} | dict.fromkeys(pieces, _NAMES_PER_PIECE)

    def offer(self, names: Iterable[str]) -> None:
        by_lower = {name.lower(): name for name in names if name and "\0" not in name}
        text = "\0".join(["", *by_lower, ""])
        self._by_lower |= {lower: by_lower[lower] for lower in self._one_off.findall(text) if lower in by_lower}
        for piece, room in self._room.items():
            start = 0  # At the NUL before a name.
            while room and start < len(text) - 1 and (found := text.find(piece, start)) >= 0:
                before = text.rindex("\0", start, found + 1)
                start = text.index("\0", before + 1)
                if (lower := text[before + 1 : start]) not in self._by_lower:
                    self._by_lower[lower], room = by_lower[lower], room - 1
            self._room[piece] = room

    def hint(self) -> str:
        near = get_close_matches(self._typed, self._by_lower, cutoff=0.5)
        return f" Did you mean {' or '.join(self._by_lower[each] for each in near)}?" if near else ""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence with a space before it, or nothing."""
    shortlist = _Shortlist(name)
    shortlist.offer(known)
    return shortlist.hint()


def _promising(cycles: Iterable[Cycle], name: str) -> Iterable[Cycle]:
    """Only a few for each piece of the name, so that few are decoded."""
    typed = name[:100]
    cuts = {1, 2, len(typed) // 2, len(typed) - 2, len(typed) - 1}
    budgets = dict.fromkeys(["", *(piece for cut in cuts for piece in (typed[:cut], typed[cut:]))], _CYCLES_PER_PIECE)
    for cycle in cycles:
        if pieces := [piece for piece in budgets if cycle.may_contain_part(piece)]:
            yield cycle
            budgets = {piece: left for piece, had in budgets.items() if (left := had - (piece in pieces))}


def unknown_name(timeline: Timeline, name: str) -> SchedlogError:
    """Returns the error, with a hint. It reads only the ranges of the log that the skip index does not list."""
    shortlist, index = _Shortlist(name), SkipIndex(timeline.store)

    def offered(indexed: IndexedRange) -> bool:
        shortlist.offer((names := index.names(indexed)) or ())
        return names is not None

    for cycle in _promising(index.cycles(timeline.cycles, offered), name):
        shortlist.offer(each for e in cycle.events() for field in NAME_FIELDS if (each := getattr(e, field, None)))
    return SchedlogError(f"The log has no application, ask or node {name[:100]!r}.{shortlist.hint()}")


def unknown_work(timeline: Timeline, name: str, seq: int, now: int) -> SchedlogError:
    """For a name that no application or ask has had up to that event."""
    text = f"There is no application or ask {name[:200]!r}"
    for app, key in ((name, None), (None, name)):
        if first := next(select_events(timeline, filters_for(None, app, key, None, None), seq + 1, None), None):
            appears = f"It first appears at {any_time(first.time)} (#{first.seq})."
            return SchedlogError(f"{text} yet at {any_time(now)} (#{seq}). {appears}")
    if any(select_events(timeline, [naming(name)], None, None)):
        return SchedlogError(f"{text}. To see what the log says of this name, use `schedlog events --for`.")
    return unknown_name(timeline, name)
