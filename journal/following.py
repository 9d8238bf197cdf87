"""Keeps a copy up to date with a log that grows."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Final

from ..schemas.events import CheckpointTaken
from .copying import Copied, copy_store, restore_checkpoints
from .errors import BeforeStart, StoreUnavailable
from .store import Store, commit_at
from .vouching import events_of

_NAP_S: Final = 0.1
_FIRST_RETRY_S: Final = 0.5
_LONGEST_RETRY_S: Final = 30


def keep_copying(
    source: Store, target: Store, interval_s: float, stopped: Callable[[], bool]
) -> Iterator[Copied | StoreUnavailable]:
    """Yields the first round's result, each later one that added something, and each outage.

    A store that is out of reach at the start or in the last round raises, since then nothing says that all is copied.
    """
    source.require_whole()
    target.exists()  # It raises if the target is out of reach.
    first, retry_s = True, _FIRST_RETRY_S
    while True:
        last = stopped()
        try:
            copied = copy_store(source, target)
            if copied and first:
                restore_checkpoints(source, target)
            if copied and (first or copied.added):
                yield copied
                first = False
            if last:
                return
            retry_s = _FIRST_RETRY_S
            _await_round(source, copied.events if copied else 0, time.monotonic() + interval_s, stopped)
        except StoreUnavailable as outage:
            if last:
                raise
            yield outage
            deadline, retry_s = time.monotonic() + retry_s, min(2 * retry_s, _LONGEST_RETRY_S)
            while time.monotonic() < deadline and not stopped():
                time.sleep(_NAP_S)


def _await_round(source: Store, seq: int, deadline: float, stopped: Callable[[], bool]) -> None:
    """Waits until the deadline, or for a checkpoint after `seq`, since a trim may be waiting for that one."""
    with suppress(BeforeStart), source.follow(commit_at(source, seq)) as follower:  # The next round explains a trim.
        while time.monotonic() < deadline and not stopped():
            if any(events_of(CheckpointTaken, follower.poll(_NAP_S))):
                return
