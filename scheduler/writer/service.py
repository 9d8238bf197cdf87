"""The life of a live writer: stand by, take the log, serve its inbox, and take the log again after a failure."""

import time
import uuid
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Final

from ...common.errors import SchedlogError
from ...common.options import option
from ...journal import Inbox, Journal, LeaderElection, OtherWriter, Position, Store, StoreFailure, StoreUnavailable
from ...schemas.events import CheckpointTaken, ClockShifted, ConfigLoaded, Event, PolicyChanged, Rejected, WriterStarted
from ...schemas.formats import opening
from ..core import State
from ..history.cursor import StateCursor
from ..history.gc_tuning import FullGcScheduler
from ..history.snapshots import Snapshot, entities_in
from ..history.start import check_continuable
from .checkpointing import Checkpointer, Schedule
from .clock import WallClock
from .control import Control
from .inbox_start import InboxStart, skipped_position
from .monitor import Monitor
from .sampling import Sampler
from .saving import SnapshotSaver
from .wall import WallWriter

# A batch is whatever came while the last one was being answered, up to these.
MAX_BATCH_REQUESTS: Final = 2_000
MAX_BATCH_BYTES: Final = 4 * 2**20
MAX_FAILURES: Final = 3  # In a row, of the kind that waiting does not cure.
_TICK_S: Final = 0.5
_RETRY_S: Final = 0.5
_NOTHING: Final = Position(0, "", (), b"", "")  # Where an empty log ends.


@dataclass(frozen=True, slots=True)
class Options:
    """Says how a writer is to run. `read_config` takes the log's partition, and returns a valid config or raises."""

    release: str
    read_config: Callable[[str | None], str] | None = None
    partition: str | None = None
    standby: bool = False
    inbox_start: InboxStart | None = None
    shift_clock: bool = False
    checkpoints: Schedule = field(default_factory=Schedule)
    policy: str | None = None


def _heap_entities(state: State) -> int:
    """Counts what explains the size of the heap. A remembered request id takes about half the room of an ask."""
    return entities_in(state) + len(state.request_seqs) // 2


class Service:
    """Runs one live writer from its start to its stop.

    After a failed write, nobody knows whether the last cycles were kept. So the service remembers their heads, opens
    the log again, and compares them with its end. That tells it whether its own events must be written again, and
    whether another writer has taken over meanwhile.
    """

    def __init__(self, store: Store, options: Options, monitor: Monitor, control: Control) -> None:
        """Makes every check that needs no lock, so that a start that is bound to fail fences nobody."""
        self._store, self._options, self._monitor, self._control = store, options, monitor, control
        self._log = monitor.log
        self._snapshots = SnapshotSaver(store)
        self._checkpoints = Checkpointer(store.location, options.checkpoints, monitor, control.rouse)
        self._latest_ms = 0  # The greatest time in the log when this writer took it.
        check_continuable(store, "wall", options.partition)
        self._cursor: StateCursor | None = StateCursor(store, leave_snapshots=False)
        self._cursor.catch_up()
        self._clock = WallClock()
        self._clock_shift(self._cursor.state)
        self._full_gc = FullGcScheduler(_heap_entities(self._cursor.state))
        self._config = options.read_config(self._partition(self._cursor.state)) if options.read_config else None
        self._config_was_taken = False
        self._policy = options.policy
        self._own: list[Event] = []  # The writer's own events that are not durable yet.
        self._announced = False
        self._written: list[Position] | None = None  # After a failure: the last durable commit, and those in doubt.
        self._failures = 0
        self._sampler = Sampler(State())
        self._inbox_start: InboxStart | None = options.inbox_start

    def _partition(self, state: State) -> str | None:
        return state.opening.partition if state.opening else self._options.partition

    def _clock_shift(self, state: State) -> list[Event]:
        """Returns the event that lets a log dated ahead go on, if one is needed. Raises unless that was asked for."""
        if (offset_ms := self._clock.needed_offset_ms(state)) is None:
            return []
        if not self._options.shift_clock:
            raise self._clock.behind_the_log(state)
        return [ClockShifted(offset_ms)]

    def run(self) -> None:
        """Serves the log until told to stop. Raises OtherWriter when another writer takes over."""
        if self._control.stopping:  # Claiming the leadership now would end the present writer, and leave none.
            return
        with (
            self._full_gc,
            closing(self._snapshots),
            self._store.election(self._options.standby) as election,
            closing(self._checkpoints),
        ):
            if self._options.standby:
                self._stand_by(election)
            else:
                election.elected(0)  # Opening the journal fences the last writer, so there is no need to wait.
            while not self._control.stopping:
                try:
                    self._take_log(election)
                except StoreFailure as failure:
                    self._ride_out(failure)

    def _stand_by(self, election: LeaderElection) -> None:
        """Follows the log until this process is elected, so that it can then take over with little to fold."""
        cursor, monitor, control = self._cursor, self._monitor, self._control
        assert cursor is not None
        opened = cursor.state.opening is not None
        monitor.show(cursor.state)
        monitor.become("standby")
        self._log.info("standing by", seq=cursor.state.seq)
        with self._store.follow(cursor.position) as follower:
            while not control.stopping and not election.elected(0):
                self._config_was_taken |= self._config == cursor.state.config_file_text
                if self._policy == cursor.state.writer_policy:  # A later writer may name another, which must stand.
                    self._policy = None
                if cycles := follower.poll(_TICK_S / 2):
                    cursor.take(cycles)
                    self._full_gc.collect_if_due(_heap_entities(cursor.state))
                    self._snapshots.save_if_due(cursor.state, cursor.position, cursor.latest_ms)
                self._snapshots.reap()
                monitor.show(cursor.state)
                monitor.become("standby", self._clock.problem)
        if not opened:  # Someone else may have opened it since, and in another way.
            check_continuable(self._store, "wall", self._options.partition)
        control.reloading = False
        text = self._config and self._read_config_again(cursor.state)  # The file may have changed since.
        # A copy of the file on another machine may have been edited and loaded since. This one must not undo that.
        self._config = None if self._config_was_taken and text == self._config else text

    def _ride_out(self, failure: StoreFailure) -> None:
        """Waits before the next attempt, or raises if the failure is not one that waiting may cure."""
        outage = isinstance(failure, StoreUnavailable)
        self._failures += not outage
        if self._failures >= MAX_FAILURES or (self._monitor.role == "starting" and self._written is None):
            raise failure
        self._monitor.store_failures.inc()
        is_new = self._monitor.problem != str(failure)
        self._monitor.become("reconnecting", str(failure))
        if is_new:
            self._log.warning("waiting for the store" if outage else "store failed", error=str(failure))
        self._control.pause(_RETRY_S)

    def _require_leadership(self, election: LeaderElection) -> None:
        if election.leadership_lost():
            raise OtherWriter(f"Another writer has taken over {self._store.location}.")

    def _require_no_successor(self, written: list[Position]) -> None:
        """Raises if the log ends in a commit that this writer did not write.

        Opening the journal again would fence that successor. Its first act is to write, so the log shows it.
        """
        end = self._store.end_position()
        if end and end.seq >= written[0].seq and end.head not in {each.head for each in written}:
            raise OtherWriter(f"Another writer took over {self._store.location} while this one was cut off.")

    def _take_log(self, election: LeaderElection) -> None:
        """Opens the journal, which fences any earlier writer, and serves until a stop or a failure."""
        if self._written is not None:
            self._require_no_successor(self._written)
        if self._monitor.role == "reconnecting":
            self._require_leadership(election)
        journal = Journal(self._store)
        try:
            journal.adopt_current_format()
            self._settle_doubt(journal.position)
            with self._store.open_inbox() as inbox:
                self._serve(journal, inbox, election)
        finally:
            self._control.wake = None
            journal.close()

    def _settle_doubt(self, end: Position | None) -> None:
        """Finds out whether this writer's own events were kept by a write that seemed to fail."""
        if self._own and self._written is not None and end and end.head in {each.head for each in self._written[1:]}:
            self._own, self._announced = [], True  # The batch that seemed to fail was kept.
        self._written = [end or _NOTHING]
        self._checkpoints.look_again()

    def _recover(self, journal: Journal) -> State:
        cursor, self._cursor = self._cursor or StateCursor(self._store, leave_snapshots=False), None
        cursor.catch_up()
        if cursor.state.seq != (journal.position.seq if journal.position else 0):
            raise StoreUnavailable(f"What can be read of {self._store.location} does not end where its writer is.")
        self._latest_ms = cursor.latest_ms
        return cursor.state

    def _serve(self, journal: Journal, inbox: Inbox, election: LeaderElection) -> None:
        writer = WallWriter(
            journal, lambda: self._recover(journal), inbox.id, self._clock, self._monitor, self._store.registered_codec
        )
        state = writer.state
        # A log that has answered nothing can repeat nothing, so it takes any inbox unless told where to start.
        familiar = state.inbox_id == inbox.id or (state.inbox_id is None and self._inbox_start is None)
        position = state.inbox_position if familiar else skipped_position(inbox, self._inbox_start)
        inbox.start(position)
        own = self._own if self._announced else self._first_events(state)
        del state  # A rebuild replaces it.
        self._control.wake = inbox.wake
        try:
            if not familiar:
                writer.change_inbox(position, [] if writer.state.seq else [own.pop(0)])
                self._log.warning("inbox changed", inbox=inbox.id, skipped_position=position)
            self._own = own
            self._sampler = Sampler(writer.state)  # A write that seemed to fail may have been kept.
            self._inbox_start = None  # It was meant for the inbox that was there at the start.
            self._answer(writer, inbox, [])
            self._announced = True
            self._monitor.become("writing", writer.problem)
            self._log.info("writing", seq=writer.state.seq)
            self._loop(journal, writer, inbox, election)
        finally:
            self._written = [writer.durable or _NOTHING, *writer.in_doubt]
        if writer.durable:
            self._snapshots.save_now(Snapshot(writer.state, writer.durable, self._latest_ms))

    def _first_events(self, state: State) -> list[Event]:
        """Returns the events with which a writer announces itself, and opens the log if it is new."""
        events: list[Event] = [WriterStarted(self._options.release), *self._clock_shift(state)]
        if not state.seq:
            events.insert(0, opening("wall", partition=self._options.partition, log_id=str(uuid.uuid4())))
        # A client may have sent another config since the file was last taken. Only an edit to the file overrides that.
        if self._config not in (None, state.config_file_text):
            events.append(ConfigLoaded(self._config or ""))
        if self._policy is not None and self._policy != state.writer_policy:  # The same goes for the policy.
            events.append(PolicyChanged(self._policy))
        return events

    def _loop(self, journal: Journal, writer: WallWriter, inbox: Inbox, election: LeaderElection) -> None:
        control, next_tick = self._control, 0.0
        while not control.stopping:
            if control.reloading:
                control.reloading = False
                if (text := self._read_config_again(writer.state)) is not None:
                    self._own.append(ConfigLoaded(text))
                    self._answer(writer, inbox, [])
            requests = inbox.take(MAX_BATCH_REQUESTS, MAX_BATCH_BYTES, min(writer.seconds_to_wakeup(), _TICK_S))
            if requests or writer.seconds_to_wakeup() == 0:
                self._answer(writer, inbox, requests)
            if taken := self._checkpoints.to_journal():
                self._own += taken
                self._answer(writer, inbox, [])
            self._checkpoints.start_if_due(journal, writer.state, writer.now())
            if time.monotonic() >= next_tick:
                self._tick(writer, inbox, election)
                next_tick = time.monotonic() + _TICK_S

    def _answer(self, writer: WallWriter, inbox: Inbox, requests: list[tuple[int, bytes]]) -> None:
        events = writer.answer([*self._own, *requests])
        if self._own:
            self._report_own(events)
        if events:
            self._checkpoints.note(events)
            self._sampler.note(writer.state, events)
            self._own, self._failures = [], 0
            self._monitor.show(writer.state)
        if requests:
            self._monitor.requests.inc(len(requests))
            inbox.acknowledge(requests[-1][0])
        self._snapshots.save_if_due(writer.state, writer.durable, self._latest_ms)

    def _tick(self, writer: WallWriter, inbox: Inbox, election: LeaderElection) -> None:
        state = writer.state
        self._require_leadership(election)
        self._full_gc.collect_if_due(_heap_entities(state))
        self._snapshots.reap()
        self._monitor.become("writing", writer.problem or inbox.problem())
        self._monitor.cluster.sample = self._sampler.sample(state, self._clock.now_ms(state))
        self._monitor.inbox_lag.set(inbox.lag(state.inbox_position if state.inbox_id == inbox.id else None))

    def _read_config_again(self, state: State) -> str | None:
        if self._options.read_config is None:
            self._log.warning(f"no config to read again: this writer was started without {option('config')}")
            return None
        try:
            return self._options.read_config(self._partition(state))
        except SchedlogError as error:
            self._log.error("config not submitted", error=str(error))
            return None

    def _report_own(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, ConfigLoaded):
                self._log.info("config loaded", seq=event.seq)
            elif isinstance(event, PolicyChanged):
                self._log.info("policy changed", seq=event.seq, policy=event.policy)
            elif isinstance(event, CheckpointTaken):
                self._log.info("checkpoint taken", seq=event.seq, checkpoint_seq=event.checkpoint_seq)
            elif isinstance(event, Rejected):
                self._log.error("config rejected", seq=event.seq, reason=event.reason, error=event.text)
