"""Folds logged events into a state. Nothing is decided, so the log of any engine version will do."""

from collections.abc import Iterable

from ...common.errors import SchedlogError
from ...schemas.events import Event
from ..core import State, apply


class UnfoldableLog(SchedlogError):
    """The chain holds, but an event contradicts those before it."""

    def __init__(self, event: Event, cause: Exception) -> None:
        super().__init__(
            f"Event #{event.seq} ({event.type}) cannot follow from the events before it ({brief(cause)}). "
            "The hashes hold, so the log was written this way, or changed and hashed again."
        )
        self.event = event


def brief(cause: Exception) -> str:
    """Names an unexpected exception in a few words, for use within a message."""
    return f"{type(cause).__name__}: {str(cause)[:200]}".removesuffix(": ")


def fold(state: State, events: Iterable[Event]) -> None:
    """Applies the events in order. After UnfoldableLog the state is half changed, and must be dropped."""
    for event in events:
        try:
            apply(state, event)
        except Exception as error:  # `apply` trusts its events, so a forged one can fail in any way.
            raise UnfoldableLog(event, error) from error
