"""Takes a checkpoint, through the live writer or in its place."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from ..common.errors import SchedlogError
from ..common.options import option
from ..common.progress import Progress
from ..common.times import iso_time
from ..common.wording import duration_s
from ..journal import Journal, Position, Store, StoreUnavailable, open_store, opening_of, read_cycles
from ..journal.seat import sole_writer
from ..journal.vouching import Vouchers, events_of
from ..scheduler.core import ENGINE_VERSION, Engine, State
from ..scheduler.history.cursor import StateCursor
from ..scheduler.history.taking import CheckpointRun
from ..schemas.events import CheckpointRequested, CheckpointTaken, CycleCommitted, Event, Input, Refusal
from ..schemas.formats import FORMAT, schema_text
from ._client import Client, Unanswered
from ._roles import role_refusals

DEFAULT_TIMEOUT_S: Final = 300.0
_LOOK_S: Final = 1.0  # How often a wait checks that the writer is still there.


@dataclass(frozen=True, slots=True)
class Checkpointed:
    """Describes the latest checkpoint, which follows the commit `seq`. `taken` counts those that are new."""

    log: str
    seq: int
    time: str
    sha256: str
    taken: int


def checkpoint(
    log: str | Path,
    *,
    every: int | None = None,
    registry: str | None = None,
    key: str | Path | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    progress: Progress | None = None,
) -> Checkpointed:
    """Takes a checkpoint at the log's end, and at intervals since the last one. Returns once they are journaled.

    A live writer is asked to do it, and `timeout_s` is the longest wait without progress. If there is none, this does
    the work, and `every` may set the number of events between checkpoints. `registry` is then used as by `serve`.
    `key` signs the request to a live writer, as for `connect`.
    """
    if every is not None and every < 1:
        raise SchedlogError(f"{option('every')} is a number of events, and must be at least 1.")
    with open_store(log, registry) as store:
        events: list[CheckpointTaken] = []
        if _is_served(store):
            if every:
                raise SchedlogError(f"{store.location} has a writer, which sets the interval. Drop {option('every')}.")
            if request := _ask_writer(store, CheckpointRequested(), timeout_s, key):
                events = _await_checkpoint(store, request.seq, timeout_s)
        if events:
            last = events[-1]
        else:
            events, last = _take_as_writer(store, every, progress)
        time_ms = store.checkpoint(last.checkpoint_seq, whole=False).header.position().time
        return Checkpointed(store.location, last.checkpoint_seq, iso_time(time_ms), last.checkpoint_sha256, len(events))


def journal_request(
    store: Store, request: Input, timeout_s: float = DEFAULT_TIMEOUT_S, key: str | Path | None = None
) -> Input:
    """Gets a request journaled by the live writer, or as the writer if none is alive. Returns it with its seq.

    Only a request to a live writer is signed with `key`, since what does not pass the inbox needs no signature.
    """
    if _is_served(store) and (journaled := _ask_writer(store, request, timeout_s, key)):
        return journaled
    end = _writable_end(store)
    with sole_writer(store, end, "nothing was done") as journal:
        cursor = StateCursor(store)
        cursor.catch_up()
        return _accepted(_append(journal, cursor.state, [request]))


def require_entitled(store: Store, request: Input, key: str | Path | None) -> None:
    """Raises SchedlogError if `journal_request` would be refused for its key."""
    if _is_served(store) and (refusal := role_refusals(store.location, [request], key=key)[0]):
        raise SchedlogError(f"The request would be refused: {refusal}")


def _is_served(store: Store) -> bool:
    """Tells whether the log has a writer that answers requests. A scenario does not.

    Nor does an import that only catches up. It soon ends, and the request is then carried out in its place.
    """
    opening = opening_of(store)
    if opening and opening.origin == "imported" and store.writer_alive():
        _writable_end(store)  # An earlier release would never answer.
        return True
    return bool(opening and opening.clock == "wall" and store.writer_alive())


class _UpkeepClient(Client):
    """Sends requests that are about the store, which the writer of an imported log takes too."""

    def _require_answers(self) -> None:
        pass


def _accepted(events: Sequence[Event]) -> Input:
    answer = next(event for event in events if isinstance(event, Input | Refusal))
    if isinstance(answer, Refusal):
        raise SchedlogError(f"The request was refused at #{answer.seq}: {answer.text}")
    return answer


def _ask_writer(store: Store, request: Input, timeout_s: float, key: str | Path | None) -> Input | None:
    """Returns the request as it was journaled, or None if the writer has gone without answering it."""
    with _UpkeepClient(store.location, key=key) as client:
        ticket, seen_seq, moved = client.send(request, timeout_s), None, time.monotonic()
        while True:
            try:
                return _accepted([client.wait([ticket], min(_LOOK_S, timeout_s))[0].event])
            except Unanswered as error:
                if error.writer_alive is False:
                    return None
                if error.writer_alive and (end := store.end_position()) and end.seq != seen_seq:
                    seen_seq, moved = end.seq, time.monotonic()
                if time.monotonic() - moved >= timeout_s:
                    raise _stalled(store, timeout_s) from None


def _await_checkpoint(store: Store, request_seq: int, timeout_s: float) -> list[CheckpointTaken]:
    """Returns the events up to the one that serves the request, or none if the writer goes before that."""
    events: list[CheckpointTaken] = []
    moved = looked = time.monotonic()
    with store.follow(store.position_before(request_seq)) as follower:
        while True:
            for taken in events_of(CheckpointTaken, follower.poll(min(_LOOK_S, timeout_s))):
                if taken.seq > request_seq:  # On a long log, those at the intervals come first.
                    events.append(taken)
                    moved = time.monotonic()
                if taken.checkpoint_seq > request_seq:
                    return events
            if (now := time.monotonic()) - looked >= _LOOK_S:
                looked = now
                with suppress(StoreUnavailable):
                    if not store.writer_alive():
                        return []
            if now - moved >= timeout_s:
                raise _stalled(store, timeout_s)


def _stalled(store: Store, timeout_s: float) -> SchedlogError:
    return SchedlogError(
        f"The writer of {store.location} has made no progress with the request for {duration_s(timeout_s)}. "
        "It will still carry it out if it can, and its log on stderr says what fails."
    )


def _writable_end(store: Store) -> Position:
    if (end := store.end_position()) is None:
        raise SchedlogError(f"{store.location} has no events yet.")
    if end.schema_text != schema_text():
        raise SchedlogError(
            f"{store.location} is in an earlier format, which has no event for a checkpoint or a trim. Nothing was "
            f"changed. Continue it with `schedlog serve`, `run` or `import` first. That moves it to format {FORMAT}, "
            "which earlier releases cannot read."
        )
    return end


def _take_as_writer(
    store: Store, every: int | None, progress: Progress | None
) -> tuple[list[CheckpointTaken], CheckpointTaken]:
    """Returns the events that it journaled, and that of the latest checkpoint."""
    end = _writable_end(store)
    with sole_writer(store, end, "no checkpoint was taken") as journal:
        events: list[CheckpointTaken] = []
        last = Vouchers(store).latest()
        if last is None or _has_news(store, last.checkpoint_seq):
            run = CheckpointRun(store)
            journal.end_segment()
            if not (events := list(run.up_to(end.seq, every, progress))):
                raise SchedlogError(f"{store.location} has no events after the checkpoint at which it begins.")
            _append(journal, run.maker.state, events)
            last = events[-1]
    store.compress_closed()
    return events, last


def _has_news(store: Store, seq: int) -> bool:
    """Tells whether anything but its own journaling has happened since a checkpoint."""
    cycles = read_cycles(store, store.checkpoint_position(seq))
    return any(not isinstance(event, CheckpointTaken | CycleCommitted) for cycle in cycles for event in cycle.events())


def _append(journal: Journal, state: State, given: Sequence[Event]) -> list[Event]:
    """Journals events without moving the log's time. They pass the engine if the log's others did, for `verify`."""
    assert journal.position is not None
    if journal.position.commit.engine != ENGINE_VERSION:
        return [event for each in given for event in journal.append_own(each)]
    journal.append(events := Engine(state).cycle(state.time, given))
    journal.sync()
    return events
