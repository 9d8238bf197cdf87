"""Writes the demo's story into a log."""

from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path
from typing import Final

from ..common.errors import SchedlogError
from ..common.options import option
from ..journal import DamagedLog, Store, open_store, read_cycles
from ..journal.staging import scratch_directory
from ..scheduler.driver.virtual import open_virtual
from ..workloads.demo import DRAINED_NODE, STUCK_GANG, Scene, play_story
from ..workloads.playing import Player, Written
from ._staging import is_vacant, staging_log

DEMO_LOG: Final = "demo-log"


@dataclass(frozen=True, slots=True)
class Demo:
    """`reused` says that the log was there already, with exactly this head."""

    log: str
    head: str | None
    events: int
    reused: bool
    scenes: list[Scene]
    stuck_gang: str = STUCK_GANG
    drained_node: str = DRAINED_NODE


def demo(log: str | Path | None = None) -> Demo:
    """Writes the demo's log, or finds it there from an earlier run. It never deletes or adds to anything.

    Without `log` it takes ./demo-log or, if something else has that name, demo-log-2 and so on.
    """
    with scratch_directory() as scratch, open_store(scratch / DEMO_LOG) as store:
        scenes, written = _tell_story(store)
    names = chain([DEMO_LOG], (f"{DEMO_LOG}-{number}" for number in count(2))) if log is None else [str(log)]
    for name in names:
        with open_store(name) as store:
            if is_vacant(name, store):
                # A directory that is there already may be a mount point, which no draft can replace.
                in_place = "://" in name or Path(name).expanduser().exists()
                with nullcontext(store) if in_place else staging_log(name, store, "The demo") as draft:
                    _tell_story(draft)
                return Demo(name, written.head, written.events, False, scenes)
            if store.exists() and _head_of(store) == written.head:
                return Demo(name, written.head, written.events, True, scenes)
    raise SchedlogError(
        f"{log} holds something other than the demo's log, and is left as it is. Change {option('log')}."
    )


def _tell_story(store: Store) -> tuple[list[Scene], Written]:
    with open_virtual(store) as writer:
        player = Player(writer)
        scenes = play_story(player)
    return scenes, player.written(store.location)


def _head_of(store: Store) -> str | None:
    """Returns the log's head, or None unless the store holds a whole, undamaged log."""
    try:
        heads = [cycle.position.head for cycle in islice(read_cycles(store), 1000)]  # Far more than the story has.
    except DamagedLog:
        return None
    return heads[-1] if heads and not store.uncommitted_tail() else None
