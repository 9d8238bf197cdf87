"""Checks what a log's opening allows a writer to do."""

from ...common.errors import SchedlogError
from ...common.options import option
from ...journal import Store, first_cycle, is_redacted, opening_in
from ...schemas.events import Clock

_COMMAND_FOR = {"wall": "serve", "virtual": "run"}


def check_continuable(store: Store, clock: Clock, partition: str | None) -> None:
    """Raises unless a writer with this clock and partition may add to the log.

    It reads only the log's start, so that a writer with the wrong log is turned away before it fences the right one.
    """
    store.require_writable()
    if not store.exists():
        return
    if start := store.start(whole=False):
        opening, commit = start.opening, start.header.position().commit
    elif first := first_cycle(store):
        opening, commit = opening_in(first), first.commit
    else:
        return
    if opening.origin == "imported":
        raise SchedlogError(f"{store.location} is imported history, which no scheduler can continue. Name a new log.")
    if is_redacted(opening, commit):
        raise SchedlogError(f"{store.location} is a redacted copy, which no scheduler can continue. Name a new log.")
    if opening.clock != clock:
        raise SchedlogError(
            f"{store.location} runs on the {opening.clock} clock, and a log keeps its clock. "
            f"Continue it with `schedlog {_COMMAND_FOR[opening.clock]}`, or name a new log."
        )
    if partition not in (None, opening.partition):
        chosen = f"for partition {opening.partition}" if opening.partition else f"without {option('partition')}"
        raise SchedlogError(f"{store.location} was opened {chosen}, and one log is one partition. Name a new log.")
