"""Where a writer starts in an inbox that its log does not know.

A log names its inbox by id and position. Neither survives a restore or a mirrored topic, so only the operator can tell
which of the requests there were answered already.
"""

from typing import Literal, TypeAlias

from ...common.errors import SchedlogError
from ...common.options import option
from ...journal import Inbox

InboxStart: TypeAlias = Literal["beginning", "end"] | int


def parse_inbox_start(value: str | int | None) -> InboxStart | None:
    if value is None:
        return None
    text = str(value).strip().lower()
    if text in ("beginning", "end"):
        return text
    if not text.isdecimal() or len(text) > 19:
        raise SchedlogError(f"The inbox's start is 'beginning', 'end' or a position, not {text[:60]!r}.")
    return int(text)


def skipped_position(inbox: Inbox, start: InboxStart | None) -> int | None:
    """Returns the last position that is not to be answered. Raises if requests wait and no start was given."""
    waiting = inbox.waiting()
    held = f"positions {waiting.start} to {waiting.stop - 1}" if waiting else "no requests"
    if start is None and waiting:
        raise SchedlogError(
            f"The inbox is not the one that this log has been answering, and it holds {held}. If it is a copy of the "
            f"old one, answering them would run them a second time. Start once with {option('inbox_start', 'end')} "
            f"to skip them all, {option('inbox_start', 'beginning')} to answer them all, or {option('inbox_start')} "
            "with the first position to answer."
        )
    first = start if isinstance(start, int) else waiting.stop if start == "end" else waiting.start
    if not waiting.start <= first <= waiting.stop:
        raise SchedlogError(f"The inbox cannot be read from position {first}: it holds {held}.")
    return first - 1 if first else None
