"""Decides when the page's session can still be used, and when the log needs a new one."""

from collections.abc import Callable

from ...common.moments import AtSeq, AtTime, When, parse_moment
from ...common.progress import Progress
from ...journal import DamagedLog, Store
from ...projections.browsing.session import Session
from .log_watch import LogWatch


class SessionKeeper:
    """Keeps one session open at a time. `on_change` is called when the log has done anything but grow."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._session: Session | None = None
        self._watch = LogWatch()

    def covering(self, store: Store, at: When | None, progress: Progress) -> Session:
        """Returns a session that reaches `at`, and opens a new one if the log has changed or must be read further."""
        try:
            has_changed = self._watch.has_changed(store)
        except DamagedLog:
            self._on_change()
            raise
        if has_changed:
            self._on_change()
        elif self._session and _reaches(self._session, store, at):
            return self._session
        self.close()
        self._session = Session(store, progress)
        self._watch.note_read(self._session.position)
        return self._session

    def close(self) -> None:
        session, self._session = self._session, None
        if session:
            session.close()


def _reaches(session: Session, store: Store, at: When | None) -> bool:
    if not all(file.exists() for file in session.projection.files):  # The cache may be deleted at any time.
        return False
    moment = None if at is None else parse_moment(at)
    if isinstance(moment, AtSeq) and moment.seq <= session.position.seq:
        return True
    if isinstance(moment, AtTime) and moment.time_ms < session.projection.end_ms:
        return True
    end = store.end_position()
    return end is not None and end.seq == session.position.seq
