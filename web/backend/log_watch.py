"""Tells whether what was worked out from a log is still true of it."""

from ...journal import Fingerprint, Position, Store


class LogWatch:
    """Remembers a log's stored bytes, and the commit up to which they were read."""

    def __init__(self) -> None:
        self._position: Position | None = None
        self._fingerprint = Fingerprint()
        self._start_seq = 0

    def has_changed(self, store: Store) -> bool:
        """Tells whether the log has done anything but grow since it was read, or raises DamagedLog.

        It says so only once. Call it before each reading, so that the next call sees an edit made during that reading.
        """
        position = self._position
        before = self._fingerprint.read_up_to(position) if position else Fingerprint()
        is_held, fingerprint = store.check_cache(before, position)
        start_seq = store.start_seq()
        changed = position is not None and (start_seq != self._start_seq or not is_held)
        self._position, self._fingerprint, self._start_seq = None if changed else position, fingerprint, start_seq
        return changed

    def note_read(self, position: Position) -> None:
        self._position = position
