"""Shares the replay of a long log with a second process.

That process decides the first part again. This one only folds that part, which is twice as fast, and decides the rest.
Sharing can only confirm a clean log: on anything else the caller replays alone, so findings never depend on it.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from typing import Final

from ..journal import Cycle, Store, open_store, read_cycles
from ..scheduler.writer.collector import seldom_collecting
from .redecide import Replayer

MIN_BYTES: Final = 32 * 2**20  # Below this, starting a process costs about what it saves.
_FIRST_PART: Final = 0.63  # Both then finish at about the same time.


class Unconfirmed(Exception):
    """The second process found something, failed, or read other bytes."""


def split_of(store: Store) -> int | None:
    """The `Cycle.progress` after which the first part ends; None if sharing would not pay."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    size = store.size_hint() if cores > 1 and os.path.isdir(store.location) and store.exists() else None
    return int(size * _FIRST_PART) if size and size >= MIN_BYTES else None


def _first_part(cycles: Iterator[Cycle], split: int) -> Iterator[Cycle]:
    for cycle in cycles:
        yield cycle
        if cycle.progress > split:
            return


def replay_shared(replayer: Replayer, cycles: Iterator[Cycle], store: Store, split: int) -> None:
    # -P keeps the working directory, which may be someone else's evidence, off the import path.
    command = [sys.executable, "-P", "-m", __name__, store.location, str(split)]
    try:
        other = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    except OSError as error:
        raise Unconfirmed from error
    with other:
        try:
            last: Cycle | None = None
            for last in _first_part(cycles, split):
                replayer.take_on_trust(last.events())
                if other.poll():
                    raise Unconfirmed
            for cycle in cycles:
                replayer.take(cycle.events())
            head, _, refusals = other.communicate()[0].decode().partition(" ")
        finally:
            other.kill()
    if other.returncode or last is None or head != last.position.head:
        raise Unconfirmed
    replayer.redecided_events += last.last_seq
    replayer.refusals_taken_as_given += int(refusals)


def _confirm(location: str, split: int) -> None:
    """Prints the first part's head and its refusals taken as given, unless a cycle fails or is another engine's."""
    replayer, last = Replayer(), None
    with open_store(location) as store, seldom_collecting():
        for last in _first_part(read_cycles(store), split):
            replayer.take(last.events())
            if replayer.only_folded:
                sys.exit(1)
    print(last and last.position.head, replayer.refusals_taken_as_given)


if __name__ == "__main__":
    _confirm(sys.argv[1], int(sys.argv[2]))
