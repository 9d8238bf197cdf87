"""Decides one stretch of a log again: the cycles from its start, or from a checkpoint, up to a later commit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from msgspec import Struct

from ..journal import Checkpoint, Cycle, DamagedLog, Position, Store
from ..scheduler.history.checkpoints import CheckpointMaker
from ..scheduler.history.folding import UnfoldableLog
from ..scheduler.history.gc_tuning import infrequent_gc
from ..schemas.events import LogOpened
from .redecide import Replayer
from .retries import Mode, with_retries
from .survey import Stored, Stretch
from .verdict import Finding, FindingError, Tally, damage_finding


@dataclass(slots=True)
class Replayed:
    """What came of a stretch. `last` is the last commit that was replayed without a finding."""

    tally: Tally = field(default_factory=Tally)
    opening: LogOpened | None = None
    finding: Finding | None = None
    cycles: int = 0
    last: Position | None = None
    made_sha256: str | None = None  # Of the checkpoint at the stretch's end.
    correction: Checkpoint | None = None  # That checkpoint, if the stored one differs from it.

    def extend(self, later: "Replayed") -> None:
        self.tally.extend(later.tally)
        self.opening, self.last = later.opening or self.opening, later.last or self.last
        self.finding = later.finding
        self.cycles += later.cycles


def replay(start: Checkpoint | None, cycles: Iterator[Cycle], mode: Mode, at_end: Stored | None = None) -> Replayed:
    """Stops at the first finding, and leaves the remaining cycles unread. It makes the checkpoint `at_end` again."""
    maker = CheckpointMaker(start)
    replayer = Replayer(maker.state, start, mode.late_at)
    result = Replayed(replayer.tally)
    last: Cycle | None = None
    try:
        for cycle in cycles:
            if mode.by_bytes:
                replayer.take_by_bytes(cycle)
            else:
                replayer.take(cycle.events())
            if at_end:
                maker.note(cycle, replayer.events)
            last = cycle
            result.cycles += 1
        if at_end and last:
            made = maker.checkpoint(last.position, at_end.format)
            result.made_sha256, result.correction = made.sha256, None if made.sha256 == at_end.sha256 else made
    except FindingError as found:
        result.finding = found.finding
    except UnfoldableLog as error:
        result.finding, result.tally.unfoldable = Finding("unfoldable", str(error), error.event.seq), True
    except DamagedLog as damage:
        result.finding = damage_finding(damage)
    result.opening, result.last = replayer.state.opening, last and last.position
    return result


def _cycles_of(store: Store, stretch: Stretch) -> Iterator[Cycle]:
    """Ends at the very commit that the survey saw, which joins this stretch's chain to the next."""
    for cycle in store.read(stretch.after):
        yield cycle
        if cycle.last_seq >= stretch.end.seq:
            if cycle.commit_body == stretch.end.commit_body:
                return
            break
    raise store.lost(stretch.end)


def replay_stretch(store: Store, stretch: Stretch, start: Checkpoint | None = None) -> Replayed:
    """Begins at `start` if it is given, and otherwise at the stored checkpoint."""
    try:
        if stretch.at_start and not start:
            start = store.checkpoint(stretch.start_seq)
            if start.sha256 != stretch.at_start.sha256:
                raise DamagedLog(start.place, "the checkpoint changed while the log was verified", stretch.start_seq)
        with infrequent_gc():
            return with_retries(lambda mode: replay(start, _cycles_of(store, stretch), mode, stretch.at_end))
    except DamagedLog as damage:
        return Replayed(finding=damage_finding(damage))


class Task(Struct, frozen=True):
    """A stretch for another process or machine, which opens the log for itself."""

    open_store: Callable[[], Store]
    stretch: Stretch


def run_task(task: Task) -> Replayed:
    with task.open_store() as store:
        return replay_stretch(store, task.stretch)
