"""Events that a writer had synced, and that the end of the log no longer has."""

from pathlib import Path
from shlex import quote
from typing import NamedTuple, Self

from ..cycle import Position
from ..errors import DamagedLog, LostEvents
from .files import LOSS, TORN, HighWaterMark, segment_name, sync_path, write_atomically


class LostRange(NamedTuple):
    """The seqs of events that were synced and are gone. `head` is the one that the log had at `last_seq`."""

    first_seq: int
    last_seq: int
    head: str

    @classmethod
    def between(cls, end: Position | None, mark: HighWaterMark | None) -> Self | None:
        seq = end.seq if end else 0
        return cls(seq + 1, mark.seq, mark.head) if mark and mark.seq > seq else None

    def error(self, path: Path, segment: int | None = None) -> LostEvents:
        """Returns the error to raise. `segment` is the one that should end with the lost events, if that is known."""
        file = path / (segment_name(segment) if segment else LOSS)
        cause = "the log is cut short" if file.exists() else "the segment is missing"
        remedy = f"go on without them with `schedlog accept-loss {quote(str(path))}`"
        if self.first_seq == 1:
            remedy = "start a new log, since nothing is left of this one"
        problem = f"{cause}: its writer had synced #{self.first_seq} to #{self.last_seq}, which are gone"
        return LostEvents(str(file), f"{problem}. Restore the log, or {remedy}", self.first_seq, self.last_seq)

    def note(self, path: Path) -> None:
        """Writes a file that keeps the log damaged until it records the loss, since the next mark will hide it."""
        write_atomically(path / LOSS, f"{self.first_seq} {self.last_seq} {self.head}\n".encode())

    def settle(self, path: Path) -> None:
        """Moves the note aside, once the log itself records the loss."""
        (path / TORN).mkdir(exist_ok=True)
        (path / LOSS).replace(path / TORN / f"lost-{self.first_seq}-{self.last_seq}.txt")
        sync_path(path)


def noted_loss(path: Path) -> LostRange | None:
    try:
        first_seq, last_seq, head = (path / LOSS).read_text(encoding="ascii").split()
        return LostRange(int(first_seq), int(last_seq), head)
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise DamagedLog(str(path / LOSS), "it is not a note of lost events; move it out of the log", 1) from error
