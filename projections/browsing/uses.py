"""Tells apart the applications, or the asks, that have had one name."""

from dataclasses import dataclass
from typing import Any, Final

from .session import LogPoint

_NEIGHBOURS: Final = 5  # On each side. A job that runs every minute has too many to list.


@dataclass(frozen=True)
class Use:
    """`seq` accepted or refused it. `outcome` is accepted, rejected or ignored, and `text` says why it was refused.

    A refusal while `name_was_taken` leaves the name with the one that had it.
    """

    seq: int
    first_seq: int
    time_ms: int
    outcome: str
    app: str | None
    text: str | None
    name_was_taken: bool


def use_at(uses: list[Use], seq: int, is_chosen: bool) -> Use | None:
    """Returns the use that an event belongs to, or else the first. A mere moment belongs to no refused duplicate."""
    begun = (use for use in reversed(uses) if use.first_seq <= seq)
    fitting = (use for use in begun if not use.name_was_taken or (is_chosen and use.seq == seq))
    return next(fitting, uses[0] if uses else None)


def last_seq_of(use: Use, uses: list[Use], at: LogPoint) -> int:
    """Returns the last event, up to the moment, at which the name still meant this use."""
    return min([at.seq, *(each.first_seq - 1 for each in uses if each.seq > use.seq and not each.name_was_taken)])


def described(use: Use, uses: list[Use], at: LogPoint) -> dict[str, Any]:
    """Returns a use with its `place` among the `total` of its name so far, and the `others` nearest to it.

    `why` explains a name's latest use, so `why_seq` is the event at which to ask about this one, if there is any.
    """
    listed = [each for each in uses if each is use or (each.first_seq <= at.seq and not each.name_was_taken)]
    place = listed.index(use)
    others = [vars(each) for each in listed[max(0, place - _NEIGHBOURS) : place + _NEIGHBOURS + 1] if each is not use]
    why_seq = None if use.name_was_taken or use.first_seq > at.seq else last_seq_of(use, uses, at)
    return vars(use) | {"place": place + 1, "total": len(listed), "others": others, "why_seq": why_seq}
