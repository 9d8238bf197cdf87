"""What to say about a name that is not there."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Final

from ..schemas.errors import SchedlogError
from .timeline import NAME_FIELDS, Timeline

_CYCLES_PER_PIECE: Final = 100


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence with a space before it, or nothing."""
    by_lower = {each.lower(): each for each in known}
    near = get_close_matches(name[:100].lower(), by_lower, cutoff=0.5)
    return f" Did you mean {' or '.join(by_lower[each] for each in near)}?" if near else ""


def unknown_name(timeline: Timeline, name: str) -> SchedlogError:
    """Decodes only a few cycles for each piece of the name: a slip leaves the part before or after it intact."""
    typed = name[:100].encode()
    cuts = {1, 2, len(typed) // 2, len(typed) - 2, len(typed) - 1}
    budgets = dict.fromkeys([b"", *(piece for cut in cuts for piece in (typed[:cut], typed[cut:]))], _CYCLES_PER_PIECE)
    known: set[str] = set()
    for cycle in timeline.cycles():
        if pieces := [piece for piece in budgets if piece in cycle.data]:
            known.update(each for e in cycle.events() for field in NAME_FIELDS if (each := getattr(e, field, None)))
            budgets = {piece: left for piece, had in budgets.items() if (left := had - (piece in pieces))}
    return SchedlogError(f"The log has no application, ask or node {name[:100]!r}.{did_you_mean(name, known)}")
