"""Makes each checkpoint again when the event that vouches for it arrives."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Final

from ...journal import BeforeStart, Checkpoint, Cycle, Position, Store
from ...journal.vouching import before_start
from ...scheduler.history.checkpoints import CheckpointMaker
from ...schemas.events import CheckpointTaken
from ...schemas.formats import FORMAT
from ..verdict import FindingError, checkpoint_finding, forged_checkpoint

_MOST_KEPT_BYTES: Final = 64 * 2**20


class CheckpointCheck:
    """A `CheckpointTaken` comes some time after its commit, when the replay has moved on.

    So a second state waits at the last checkpoint, and is folded up to the next one once the log names it. The cycles
    in between are kept, so that a trim cannot take them away first. If they are too many, they are read again.
    """

    def __init__(self, store: Store, start: Checkpoint | None) -> None:
        self._store = store
        self._hashes = {start.header.seq: start.sha256} if start else {}
        self._kept: list[Cycle] = []
        self._kept_bytes = 0
        self._begin(start)

    def _begin(self, start: Checkpoint | None) -> None:
        self._maker = CheckpointMaker(start)
        self._after: Position | None = self._store.checkpoint_position(start.header.seq) if start else None

    def keep(self, cycle: Cycle) -> None:
        if self._kept_bytes > _MOST_KEPT_BYTES:
            self._kept, self._kept_bytes = [], 0
        self._kept.append(cycle)
        self._kept_bytes += cycle.size

    def check(self, taken: CheckpointTaken) -> None:
        """Raises FindingError or DamagedLog unless the event, the stored file and the events before it all agree."""
        seq, file = taken.checkpoint_seq, None
        with suppress(BeforeStart):  # A trim has deleted the file since.
            file = self._store.checkpoint(seq)
        if seq not in self._hashes:
            position = self._fold_to(taken)
            self._hashes[seq] = self._maker.checkpoint(position, file.header.format if file else FORMAT).sha256
        if taken.checkpoint_sha256 != self._hashes[seq]:
            raise FindingError(forged_checkpoint(taken, file and file.place))
        if file:
            self.require_unchanged(file)

    def require_unchanged(self, file: Checkpoint) -> None:
        if self._hashes.get(file.header.seq) != file.sha256:
            fault = "is not the one that the log vouches for"
            raise FindingError(checkpoint_finding(file.header.seq, fault, file.place))

    def _cycles_ahead(self) -> Iterable[Cycle]:
        if self._kept and self._kept[0].first_seq == self._maker.state.seq + 1:
            return self._kept
        return self._store.read(self._after)

    def _fold_to(self, taken: CheckpointTaken) -> Position:
        seq = taken.checkpoint_seq
        if seq < self._maker.state.seq:
            self._begin(self._store.start())
            if seq < self._maker.state.seq:
                raise before_start(self._store, f"The checkpoint at #{seq}")
        for cycle in self._cycles_ahead():
            if cycle.last_seq > min(seq, taken.seq):
                break
            self._maker.fold(cycle)
            self._after = cycle.position
        if self._after is None or self._after.seq != seq:
            fault = f"follows no commit before event #{taken.seq}, which vouches for it"
            raise FindingError(checkpoint_finding(seq, fault))
        self._kept = [cycle for cycle in self._kept if cycle.last_seq > seq]
        self._kept_bytes = sum(cycle.size for cycle in self._kept)
        return self._after
