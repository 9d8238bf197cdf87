"""Tells several logs apart: gives each a name, and refuses one whose events would count twice."""

from collections import Counter
from collections.abc import Sequence
from itertools import permutations

from ..common.errors import SchedlogError
from .cache import CachedLog
from .database import Connection, rows


def short_names(locations: Sequence[str]) -> list[str]:
    """The last part of each path, or as many parts as no other ends in: `east/log` and `west/log`."""
    if not locations:
        raise SchedlogError("Give at least one log.")
    if repeated := [location for location, count in Counter(locations).items() if count > 1]:
        raise SchedlogError(f"The log {repeated[0]} is given twice, so its events would count twice.")
    endings = [_endings(location) for location in locations]
    uses = Counter(ending for own in endings for ending in own)
    return [next((ending for ending in own if uses[ending] == 1), own[-1]) for own in endings]


def _endings(location: str) -> list[str]:
    parts = location.split("/")
    return ["/".join(parts[start:]) for start in reversed(range(len(parts)))]


def refuse_copies(connection: Connection, logs: Sequence[CachedLog]) -> None:
    """A wall-clock log has an id. Any other is a copy if another log holds its last commit, which covers all before."""
    if len(logs) == 1:
        return
    ends = [log.position.seq for log in logs]
    marks = [
        dict(rows(connection, "log_marks", files=[str(file) for file in log.event_files], seqs=[1, *ends]))
        for log in logs
    ]
    for (log, own), (other, theirs) in permutations(zip(logs, marks, strict=True), 2):
        if any(own[seq] is not None and own[seq] == theirs.get(seq) for seq in (1, log.position.seq)):
            raise SchedlogError(
                f"{log.location} and {other.location} are copies of one log, so its events would count twice. "
                "Give only one of them."
            )
