"""Does for a log that records another scheduler what `serve` does for a live one: fencing, checkpoints and trims.

Such a log's commits name its source, so they cannot hold a place in the inbox. The inbox is therefore read from its
beginning at each start, and a request's id tells whether it has been answered. It holds only the few requests of
`checkpoint` and `trim`.
"""

from contextlib import ExitStack, closing
from importlib.metadata import version
from typing import Final

from ..journal import Journal, OtherWriter, Store
from ..scheduler.driver.admission import admit
from ..scheduler.writer.checkpointing import Checkpointer, Schedule
from ..scheduler.writer.monitor import Monitor
from ..scheduler.writer.service import MAX_BATCH_BYTES, MAX_BATCH_REQUESTS
from ..schemas.events import CheckpointRequested, Event, LogTrimmed
from ..workloads.importing.import_writer import ImportWriter

_ANSWERED: Final = (CheckpointRequested, LogTrimmed)


class Upkeep:
    """Takes the log as `serve` does: a directory refuses a second writer, and on Kafka the latest one wins."""

    def __init__(self, store: Store, stack: ExitStack, schedule: Schedule | None = None) -> None:
        self._store = store
        self._election = stack.enter_context(store.election(standby=False))
        self._election.elected(0)
        self.journal = stack.enter_context(Journal(store))
        stack.enter_context(self.journal.keeping_progress())
        self._inbox = stack.enter_context(store.open_inbox())
        first = self._inbox.waiting().start
        self._inbox.start(first - 1 if first else None)
        monitor = Monitor(store, version("schedlog"))
        checkpoints = Checkpointer(store.location, schedule or Schedule(), monitor, lambda: None)
        self._checkpoints = stack.enter_context(closing(checkpoints))

    def tend(self, writer: ImportWriter) -> None:
        """Makes all that is recorded durable, answers the inbox, and starts a checkpoint if one is due."""
        if self._election.leadership_lost():
            raise OtherWriter(f"Another writer has taken over {self._store.location}.")
        writer.commit()
        if not writer.state.seq:
            return
        requests = self._inbox.take(MAX_BATCH_REQUESTS, MAX_BATCH_BYTES, 0)
        events: list[Event] = [writer.record(taken) for taken in self._checkpoints.to_journal()]
        for _, raw in requests:
            request = admit(raw, self._store.registered_codec)
            request_id = request.request_id
            if isinstance(request, _ANSWERED) and request_id and request_id not in writer.state.request_seqs:
                events.append(writer.record(request))
        writer.finish()
        if requests:
            self._inbox.acknowledge(requests[-1][0])
        self._checkpoints.note(events)
        self._checkpoints.start_if_due(self.journal, writer.state, writer.now)
