"""Reads a trimmed log and its archive as one log.

The archive gives the events up to the log's start, and the log gives the rest. That start moves with every trim, so it
is looked up for each reading.
"""

from collections.abc import Callable, Iterator
from typing import BinaryIO

from ..common.errors import SchedlogError
from .checkpoint import Checkpoint
from .cycle import Cycle, Position
from .errors import BeforeStart, DamagedLog, StoreFailure
from .live import Follower, Inbox, LeaderElection, RequestProducer
from .polling import PollingFollower
from .store import Fingerprint, Sink, Store, commit_at, first_cycle


def joined_cache_name(location: str) -> str:
    """Names the caches of a log that is read through any archive. They cover other events than its own."""
    return f"{location}\0with its archive"


def first_head_of(store: Store) -> str | None:
    if start := store.start(whole=False):
        return start.header.first_head
    return first.position.head if (first := first_cycle(store)) else None


class JoinedStore(Store):
    """Has the log's own location. Progress is counted in events, since the two stores measure it differently."""

    def __init__(self, log: Store, archive: Store) -> None:
        self.log, self.archive, self.location = log, archive, log.location
        self.is_archive = log.is_archive
        self._checked_seq: int | None = None

    @property
    def cache_name(self) -> str:
        return joined_cache_name(self.location)

    def _seam(self) -> int:
        """Returns the seq of the log's own start, once the archive is known to lead up to it."""
        if (seq := self.log.start_seq()) != self._checked_seq:
            self._require_fit(seq)
            self._checked_seq = seq
        return seq

    def _require_fit(self, seq: int) -> None:
        log, archive = self.log, self.archive
        for store in (log, archive):
            if not store.exists():
                store.require_whole()
                first_cycle(store)  # It says why there is no log.
        other = SchedlogError(f"{archive.location} is the archive of another log than {log.location}.")
        if first_head_of(archive) not in (None, first_head_of(log)):
            raise other
        if archive.start_seq() < seq:
            if (reached := end.seq if (end := archive.end_position()) else archive.start_seq()) < seq:
                raise SchedlogError(
                    f"{archive.location} ends at #{reached} and {log.location} begins at #{seq + 1}, "
                    "so neither has the events between."
                )
            if (found := commit_at(archive, seq)) is None or found.head != log.checkpoint_position(seq).head:
                raise other

    def _front(self) -> Store:
        return self.archive if self._seam() > self.archive.start_seq() else self.log

    def _placed(self, store: Store, position: Position) -> Position | None:
        """Finds a commit in one of the two stores. It may have been read from the other, before a trim."""
        if store is self.log and position.seq > store.start_seq() and position.place and store.holds(position):
            return position
        found = commit_at(store, position.seq)
        return found if found and found.head == position.head else None

    def _require_placed(self, store: Store, position: Position | None) -> Position | None:
        if position and (placed := self._placed(store, position)):
            return placed
        if position:
            raise store.lost(position)
        return None

    def _store_of(self, seq: int) -> Store:
        return self._front() if seq < self._seam() else self.log

    def exists(self) -> bool:
        return self.log.exists()

    def require_whole(self) -> None:
        self.log.require_whole()
        self._seam()
        self.archive.require_whole()

    def size_hint(self) -> int | None:
        return end.seq if (end := self.end_position()) else None

    def holds(self, position: Position) -> bool:
        return self.exists() and self._placed(self._store_of(position.seq), position) is not None

    def read(self, after: Position | None) -> Iterator[Cycle]:
        while True:
            seam, seq = self._seam(), after.seq if after else self.start_seq()
            store, cycle = self._store_of(seq), None
            try:
                for cycle in store.read(self._require_placed(store, after)):
                    cycle.source.progress = seq = cycle.last_seq
                    yield cycle
                    if store is self.archive and seq >= seam:
                        break
                else:
                    if store is self.log:
                        return
                    raise DamagedLog(store.location, f"it no longer reaches #{seam}", seq + 1)
            except (BeforeStart, DamagedLog, StoreFailure):
                # Only a trim that has overtaken this reading is a reason to go on.
                if store is self.archive or self.log.start_seq() <= max(seam, seq):
                    raise
            after = cycle.position if cycle else after

    def uncommitted_tail(self) -> str | None:
        return self.log.uncommitted_tail()

    def end_position(self) -> Position | None:
        self._seam()
        return self.log.end_position()

    def position_before(self, seq: int) -> Position | None:
        if seq <= (seam := self._seam()):
            return self._front().position_before(seq)
        position = self.log.position_before(seq)
        return position or (self.log.checkpoint_position(seam) if seam > self.start_seq() else None)

    def follow(self, after: Position | None) -> Follower:
        if after and not self.holds(after):
            raise self.lost(after)
        return _JoinedFollower(self, after)

    def follower_at(self, after: Position | None) -> Follower | None:
        """Returns the log's own follower, unless the next events are in the archive."""
        if self._store_of(after.seq if after else self.start_seq()) is self.archive:
            return None
        return self.log.follow(self._require_placed(self.log, after))

    def start_seq(self) -> int:
        return self._front().start_seq() if self.exists() else 0

    def is_slice(self) -> bool:
        return self._front().is_slice()

    def checkpoint_seqs(self) -> list[int]:
        seam = self._seam()
        return [*(seq for seq in self.archive.checkpoint_seqs() if seq < seam), *self.log.checkpoint_seqs()]

    def open_checkpoint(self, seq: int) -> tuple[BinaryIO, str]:
        return self._store_of(seq).open_checkpoint(seq)

    def checkpoint_position(self, seq: int) -> Position:
        return self._store_of(seq).checkpoint_position(seq)

    def check_bytes(
        self, before: Fingerprint, position: Position | None, done: Callable[[int], None] = lambda _: None
    ) -> Fingerprint:
        """Has each store check its own part, with a fingerprint of its own."""
        seam, end = self._seam(), self.end_position()

        def within(store: Store, commit: Position | None) -> Position | None:
            if commit and store is self.archive and commit.seq > seam:
                commit = self.log.checkpoint_position(seam) if seam else None
            return self._placed(store, commit) if commit and commit.seq > store.start_seq() else None

        parts: list[Fingerprint] = []
        for store, part in zip((self.archive, self.log), before.parts or [Fingerprint()] * 2, strict=True):
            read = within(store, before.checked)
            parts.append(store.check_bytes(part.read_up_to(read) if read else part, within(store, position)))
        return Fingerprint(end=end, parts=parts)

    def put_checkpoint(self, checkpoint: Checkpoint, position: Position | None) -> None:
        self.log.put_checkpoint(checkpoint, position)

    def drop_up_to(self, seq: int) -> None:
        self.log.drop_up_to(seq)

    def open_sink(self) -> Sink:
        return self.log.open_sink()

    def open_inbox(self) -> Inbox:
        return self.log.open_inbox()

    def open_request_producer(self) -> RequestProducer:
        return self.log.open_request_producer()

    def inbox_lag(self, inbox_id: str | None, position: int | None) -> int:
        return self.log.inbox_lag(inbox_id, position)

    def election(self, standby: bool) -> LeaderElection:
        return self.log.election(standby)

    def writer_alive(self) -> bool:
        return self.log.writer_alive()

    def close(self) -> None:
        self.log.close()
        self.archive.close()


class _JoinedFollower(Follower):
    """Reads what is trimmed from the archive, and then waits on the log itself."""

    def __init__(self, store: JoinedStore, after: Position | None) -> None:
        self._store, self._after = store, after
        self._choose()

    def _choose(self) -> None:
        self._follower = self._store.follower_at(self._after) or PollingFollower(self._store, self._after)

    def poll(self, timeout_s: float) -> list[Cycle]:
        try:
            cycles = self._follower.poll(timeout_s)
        except BeforeStart:  # A trim has overtaken it.
            self._follower.close()
            self._follower = PollingFollower(self._store, self._after)
            cycles = self._follower.poll(timeout_s)
        self._after, self.caught_up = cycles[-1].position if cycles else self._after, self._follower.caught_up
        if self.caught_up and isinstance(self._follower, PollingFollower):
            self._choose()
        return cycles

    def close(self) -> None:
        self._follower.close()
