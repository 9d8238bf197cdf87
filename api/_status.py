"""Reports how a log is doing now: its writer, its inbox, and what has been waiting longest."""

import heapq
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from ..common.liveness import needs_writer
from ..common.moments import holds_until
from ..common.times import any_time
from ..journal import Checkpoint, Store, is_redacted, open_store, opening_of
from ..journal.vouching import latest_vouched
from ..replay.overdue import overdue_timer_s, timers_due_ms
from ..replay.selection import filters_for, select_events
from ..replay.timeline import Timeline
from ..replay.verdict import Loss
from ..scheduler.core import ACTIVE, ALLOCATED, Ask, describe_constraints
from ..scheduler.history.cursor import StateCursor
from ..schemas.constraint_words import constraints_in_words
from ..schemas.events import LossAccepted
from ..schemas.wire import write_string
from ..workloads.importing.import_writer import recorded_source

LISTED: Final = 10


@dataclass(frozen=True, slots=True)
class Wait:
    """An ask that does not run yet. Its `state` is pending, or replacing if it waits for its placeholder to go.

    `held` says why a pending one may not be placed yet, and `constraints` has a phrase for each of its constraints.
    """

    app: str
    key: str
    queue: str
    state: str
    age_s: float
    held: str | None
    constraints: list[str]


@dataclass(frozen=True, slots=True)
class UnconfirmedRelease:
    app: str
    key: str
    node: str | None
    reason: str
    age_s: float


@dataclass(frozen=True, slots=True)
class CheckpointAt:
    """The commit that a checkpoint follows."""

    seq: int
    time: str


@dataclass(frozen=True, slots=True)
class Status:
    """`seq` and `time` are the last event's. Ages count up to now or, on a virtual clock, up to that event.

    `start` is None if the log begins at event 1. `records` names the source of an observed log. `policy` is None
    in an imported or observed log, which another scheduler decided. `keys` names the trusted keys.
    """

    log: str
    clock: str
    writer_alive: bool
    inbox_lag: int | None
    inbox_problem: str | None
    overdue_timer_s: float | None
    head: str
    seq: int
    time: str
    last_event_age_s: float | None
    nodes: int
    apps: int
    allocations: int
    cordoned_nodes: list[str]
    draining_nodes: list[str]
    draining_queues: list[str]
    waiting: int
    held: int
    longest_waits: list[Wait]
    unconfirmed_releases: int
    oldest_unconfirmed_releases: list[UnconfirmedRelease]
    start: CheckpointAt | None
    last_checkpoint: CheckpointAt | None
    losses: list[Loss]
    is_archive: bool
    records: str | None
    policy: str | None
    requires_signatures: bool
    keys: list[str]
    is_redacted: bool

    @property
    def ok(self) -> bool:
        """False for a live or observed log with no writer, or if the inbox is held up or the timers do not fire."""
        is_needed = needs_writer(self.clock, self.records, self.is_archive or self.is_redacted)
        return (self.writer_alive or not is_needed) and not self.inbox_problem and not self.overdue_timer_s


def read_status(location: str | Path, limit: int = LISTED) -> Status:
    """Lists at most `limit` waits and as many releases. It changes nothing in the log."""
    with open_store(location) as store:
        if opening_of(store) is None:
            raise Timeline(store).empty()
        alive, is_import = store.writer_alive(), Timeline(store).is_import
        cursor = StateCursor(store)
        cursor.catch_up()
        cursor.catch_up()  # What a busy writer answered during the first would count as lag.
        state, position = cursor.state, cursor.position
        assert state.opening and position
        live = state.opening.clock == "wall"
        lag = store.inbox_lag(state.inbox_id, state.inbox_position) if live and not store.is_archive else None
        now = holds_until(state.time, state.opening.clock, state.clock_offset_ms)
        problem = store.inbox_problem() if live else None
        cursor.save_if_due()  # The writer's own may be on another machine.
        start = store.start(whole=False)
        latest = latest_vouched(store) or store.start()
        losses = _losses(store, latest)
    waiting = [ask for ask in state.asks.values() if ask.state != ALLOCATED]
    releasing = [ask for ask in state.asks.values() if ask.release_requested]
    return Status(
        log=store.location,
        clock=state.opening.clock,
        writer_alive=alive,
        inbox_lag=lag,
        inbox_problem=problem,
        overdue_timer_s=overdue_timer_s(timers_due_ms(state), now) if live and alive else None,
        head=position.head,
        seq=state.seq,
        time=any_time(state.time),
        last_event_age_s=_age_s(state.time, now) if live else None,
        nodes=len(state.nodes),
        apps=len(state.apps),
        allocations=len(state.asks) - len(waiting),
        cordoned_nodes=sorted(name for name, node in state.nodes.items() if node.cordoned),
        draining_nodes=sorted(name for name, node in state.nodes.items() if node.state != ACTIVE),
        draining_queues=sorted(path for path, queue in state.queues.items() if queue.settings.draining),
        waiting=len(waiting),
        held=sum(ask.held is not None for ask in waiting),
        longest_waits=[_wait(ask, now) for ask in heapq.nsmallest(limit, waiting, lambda ask: ask.created_at)],
        unconfirmed_releases=len(releasing),
        oldest_unconfirmed_releases=[
            _release(ask, now) for ask in heapq.nsmallest(limit, releasing, lambda ask: ask.release_requested_at)
        ],
        start=_commit_of(start),
        last_checkpoint=_commit_of(latest),
        losses=losses,
        is_archive=store.is_archive,
        records=recorded_source(state.inbox_id),
        policy=None if is_import else state.policy,
        requires_signatures=bool(state.keys),
        keys=sorted(state.keys),
        is_redacted=is_redacted(state.opening, position.commit),
    )


def _commit_of(checkpoint: Checkpoint | None) -> CheckpointAt | None:
    return CheckpointAt(checkpoint.header.seq, any_time(checkpoint.header.position().time)) if checkpoint else None


def _losses(store: Store, latest: Checkpoint | None) -> list[Loss]:
    """A checkpoint retains every accepted loss, so only the log after it is searched."""
    name = LossAccepted.__name__
    earlier = latest.events() if latest and any(write_string(name) in data for _, data in latest.blocks) else []
    later = select_events(Timeline(store), filters_for(name), latest.header.seq + 1 if latest else None, None)
    return [
        Loss(event.seq, event.first_lost_seq, event.first_lost_seq + event.lost - 1, event.lost_head)
        for event in (*earlier, *later)
        if isinstance(event, LossAccepted)
    ]


def _age_s(since_ms: int, now_ms: int) -> float:
    return max(0, now_ms - since_ms) / 1000


def _wait(ask: Ask, now: int) -> Wait:
    age_s, constraints = _age_s(ask.created_at, now), constraints_in_words(describe_constraints(ask))
    return Wait(ask.app.name, ask.key, ask.app.queue.path, ask.state, age_s, ask.held, constraints)


def _release(ask: Ask, now: int) -> UnconfirmedRelease:
    node, age_s = ask.node.name if ask.node else None, _age_s(ask.release_requested_at, now)
    return UnconfirmedRelease(ask.app.name, ask.key, node, ask.release_requested or "", age_s)
