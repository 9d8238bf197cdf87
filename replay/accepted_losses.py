"""Finds the places at which a log went on without events that its store had lost."""

from ..common.errors import SchedlogError
from ..common.wording import counted
from ..journal.vouching import latest_vouched
from ..schemas.events import Event, LossAccepted
from ..schemas.wire import write_string
from .selection import filters_for, select_events
from .timeline import Timeline


def with_losses(unknown: SchedlogError, losses: list[str]) -> SchedlogError:
    """Adds to the error for an unknown name that the name may have been lost."""
    return SchedlogError(" ".join([str(unknown), *losses, "It may have been among them."])) if losses else unknown


def losses_up_to(timeline: Timeline, seq: int) -> list[str]:
    """Returns a sentence for each loss. Checkpoints retain them all, so only the events since the last are searched."""
    kind, after = LossAccepted.__name__, timeline.start_seq
    events: list[Event] = []
    if checkpoint := latest_vouched(timeline.store, lambda header: header.seq <= seq, after) or timeline.checkpoint:
        after = checkpoint.header.seq
        if any(write_string(kind) in data for _, data in checkpoint.blocks):  # Decoding them all is slow.
            events += checkpoint.events()
    if after < seq:
        events += select_events(timeline, filters_for(kind), after + 1, seq)
    return [
        f"The log lost {counted(event.lost, 'synced event')}, and went on from #{event.seq} without them."
        for event in events
        if isinstance(event, LossAccepted)
    ]
