"""Answers questions about one log at any moment, in pieces small enough for a page."""

from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any, Final

from pydantic import Field

from ...common.errors import SchedlogError
from ...common.moments import When, is_now
from ...common.zones import find_zone
from ...journal import Position, is_redacted, open_store
from ...journal.live import Closing
from ...projections.browsing import applications, cluster, gangs
from ...projections.browsing.event_subjects import subjects_of
from ...projections.browsing.names import match, suggest
from ...projections.browsing.nodes import node_history, nodes_gone
from ...projections.browsing.paging import latest_seqs
from ...projections.browsing.session import PAGE_ROWS, LogPoint, Session
from ...projections.browsing.stacks import stacked_usage
from ...replay.selection import cycles_holding, types_named
from ...replay.timeline import Timeline
from ...replay.why.accounts import why
from ...replay.why.answer import Explanation
from ...schemas.events import EVENT_TYPES, Event
from .audit_keeper import AuditKeeper, DatedVerdict, KeptReport
from .event_lines import Lines, fields_of, line
from .log_clock import LogClock
from .session_keeper import SessionKeeper
from .task_lock import TaskLock

QUEUES_A_PAGE: Final = 500
NODES_A_PAGE: Final = 6_000
MOST_EVENTS_BACK: Final = 100_000
_BOOKKEEPING: Final = ("CycleCommitted", "UsageReported")

Count = Annotated[int, Field(ge=0, lt=2**53)]  # The routes enforce these bounds. JavaScript counts no higher.


def _page(rows: Sequence[Any], offset: int, size: int) -> dict[str, Any]:
    offset = offset if offset < len(rows) else 0
    return {"rows": rows[offset : offset + size], "offset": offset, "total": len(rows), "size": size}


class TimeMachine(Closing):
    """Reads only, follows a log that grows, and may be called from several threads.

    `at` is a moment as on the command line, by default the log's end. Times are milliseconds from 1970, and amounts
    are in the units of queues.yaml. A long list comes as `rows` from `offset` on, with their `total`.
    """

    def __init__(self, location: str | Path, archive: str | Path | None = None) -> None:
        self._resources = ExitStack()
        tasks = ("Reading events", "Loading the log", "Explaining", "Loading the log to audit")
        self._locks = [
            TaskLock(self._resources.enter_context(open_store(location, archive=archive)), task) for task in tasks
        ]
        self._reading, self._querying, self._explaining, self._auditing = self._locks
        self._audits = AuditKeeper()
        self._clock = LogClock()
        self._sessions = SessionKeeper(on_change=self._forget)
        self._forget()

    def _forget(self) -> None:
        self._lines = Lines()

    def close(self) -> None:
        with self._querying.turn():
            self._sessions.close()
        self._resources.close()

    def span(self) -> dict[str, Any]:
        """Returns the log's first and last seqs and times. It reads only the two ends, and a trim moves the first.

        `now_ms` is the present of a live log, and else its end. `no_writer`, `writer_problem` and `beginning` are
        sentences or None.
        """
        with self._reading.turn() as (store, _):
            return self._clock.span(Timeline(store))

    def locate(self, at: When, tz: str = "UTC") -> dict[str, Any]:
        """Returns the `seq` or the `time_ms` that a moment names, and raises if the log does not cover it.

        A time without a zone is in `tz`.
        """
        with self._reading.turn() as (store, _):
            timeline = Timeline(store)
            return asdict(timeline.locate(self._clock.fixed(timeline, at, find_zone(tz))))

    def about(self) -> dict[str, Any]:
        """Returns the facts about the log that never change."""
        with self._reading.turn() as (store, _):
            timeline = Timeline(store)
            opening, commit, is_import = timeline.opening, timeline.first_commit, timeline.is_import
        kind = {name: getattr(opening, name, None) for name in ("clock", "origin")}  # A forged log may open otherwise.
        kind |= {"redacted": bool(kind["origin"]) and is_redacted(opening, commit), "imported": is_import}
        return {"location": store.location, **kind, "types": sorted(EVENT_TYPES)}

    def busy(self) -> list[dict[str, Any]]:
        """Lists the long work under way, each with the `share` of it that is done if that is known."""
        return [status for lock in self._locks if (status := lock.status)]

    def moment(self, at: When | None = None, tz: str = "UTC") -> dict[str, Any]:
        """Returns a moment's seq, time and event. For a commit or a total, `notable` is the last other event before it.

        While a writer serves the log, the moment is by default now. A time without a zone is in `tz`.
        """
        with self._reading.turn() as (store, _):
            at = self._clock.fixed(Timeline(store), at, find_zone(tz))
        moment, events, _ = self._cycle_at(at)
        so_far = [event for event in events if event.seq <= moment.seq]
        notable = next((event for event in reversed(so_far) if event.type not in _BOOKKEEPING), so_far[-1])
        lines = {"event": line(so_far[-1]), "notable": None if notable is so_far[-1] else line(notable)}
        return {"seq": moment.seq, "time_ms": moment.time_ms, **lines}

    def names(self, kinds: str, part: str = "", at: When | None = None) -> dict[str, Any]:
        """Suggests names with `part` in them. `kinds` is a list such as `application,key,node`."""
        with self._at(at) as (session, _):
            return suggest(session, kinds.split(","), part)

    def name(self, kinds: str, part: str, at: When | None = None) -> dict[str, Any]:
        """Returns the one `name` that `part` stands for, or else the `problem` and the `offers` to choose from."""
        with self._at(at) as (session, _):
            return asdict(match(session, kinds.split(","), part))

    def queues(
        self, at: When | None = None, resource: str | None = None, search: str | None = None, offset: Count = 0
    ) -> dict[str, Any]:
        with self._at(at) as (session, moment):
            names = cluster.resource_names(session, moment)
            rows = cluster.queue_rows(session, moment, resource := resource or names[0], search)
        return {"resource": resource, "resources": names, **_page(rows, offset, QUEUES_A_PAGE)}

    def usage(
        self,
        resource: str,
        queue: str | None = None,
        start: When | None = None,
        end: When | None = None,
        at_least: Count = 0,
        tz: str = "UTC",
    ) -> dict[str, Any]:
        """Without an `end` it runs to now, or may stop short of that once past the event `at_least`."""
        zone = find_zone(tz)
        with self._querying.turn() as (store, progress):
            timeline = Timeline(store)
            now_ms = self._clock.now_ms(timeline)
            start, end = (when and self._clock.fixed(timeline, when, zone) for when in (start, end))
            session = self._sessions.covering(store, end or at_least or None, progress)
            is_at_end = session.position.seq >= timeline.span.last_seq
            return stacked_usage(session, queue, resource, start, end, now_ms if is_at_end else 0)

    def nodes(
        self,
        at: When | None = None,
        resource: str | None = None,
        search: str | None = None,
        standing: str | None = None,
        offset: Count = 0,
        order: str = "name",
    ) -> dict[str, Any]:
        """`order` is name, fullest, emptiest or standing. A search also lists, as `gone`, the nodes that have left."""
        with self._at(at) as (session, moment):
            names = cluster.resource_names(session, moment)
            cells = cluster.node_cells(session, moment, resource := resource or names[0], search, order)
            gone = {"gone": nodes_gone(session, moment, search)} if search else {}
        shown = [cell for cell in cells if standing in (None, "", cell[2])]
        counts = Counter(cell[2] for cell in cells)
        page = _page(shown, offset, NODES_A_PAGE)
        return {"resource": resource, "resources": names, "counts": counts, **gone, **page}

    def node(self, name: str, at: When | None = None, offset: Count = 0) -> dict[str, Any]:
        """`left` is its last departure, if it has left before, and `history` has the events around that."""
        with self._at(at) as (session, moment):
            left, seqs = node_history(session, moment, name, offset)
            node, asks = cluster.node_detail(session, moment, name)
        with self._reading.turn() as (store, _):
            history = self._lines.of(store, seqs)
        return {"node": node, "left": left, "history": history, **_page(asks, offset, PAGE_ROWS)}

    def applications(
        self,
        at: When | None = None,
        search: str | None = None,
        state: str = "all",
        queue: str | None = None,
        by_wait: bool = False,
        offset: Count = 0,
    ) -> dict[str, Any]:
        with self._at(at) as (session, moment):
            return applications.list_applications(session, moment, search, state, queue, by_wait, offset)

    def application(
        self,
        name: str,
        at: When | None = None,
        offset: Count = 0,
        app_seq: Count | None = None,
        key: str | None = None,
        ask_seq: Count | None = None,
    ) -> dict[str, Any]:
        """If the name or the `key` of an ask was reused, `app_seq` and `ask_seq` choose one by any event of its own."""
        with self._at(at) as (session, moment):
            return applications.application(session, moment, name, offset, app_seq, key, ask_seq)

    def why(self, name: str, at: When | None = None) -> Explanation:
        with self._explaining.turn() as (store, progress):
            return why(Timeline(store, progress), name, at)

    def placeholders(
        self,
        at: When | None = None,
        app: str | None = None,
        queue: str | None = None,
        offset: Count = 0,
        outcome: str = "swapping",
    ) -> dict[str, Any]:
        """Counts the placeholders and swaps by outcome, and lists those with this one."""
        with self._at(at) as (session, moment):
            return gangs.placeholders(session, moment, app, queue, outcome, offset)

    def events(
        self,
        at: When | None = None,
        type: str | None = None,
        name: str | None = None,
        queue: str | None = None,
        offset: Count = 0,
        sender: str | None = None,
    ) -> dict[str, Any]:
        """Lists the events up to the moment, latest first. Commits and totals come only if `type` asks for them.

        `name` is an application, a key or a node. The other filters are the command's. `more` says whether older ones
        follow.
        """
        if offset > MOST_EVENTS_BACK:
            raise SchedlogError(f"A list goes back {MOST_EVENTS_BACK:,} events at most. Choose an earlier moment.")
        types = None if type == "all" else types_named(type) if type else EVENT_TYPES.keys() - _BOOKKEEPING
        with self._at(at) as (session, moment):
            seqs = latest_seqs(session, moment, types, name, queue, offset + PAGE_ROWS + 1, sender)[offset:]
        with self._reading.turn() as (store, _):
            rows = self._lines.of(store, seqs[:PAGE_ROWS])
        return {"rows": rows, "offset": offset, "more": len(seqs) > PAGE_ROWS, "size": PAGE_ROWS}

    def event(self, seq: Count) -> dict[str, Any]:
        """Returns an event as `schedlog events --json` prints it, but with any very long text cut short."""
        with self._reading.turn() as (store, _):
            return fields_of(store, seq)

    def event_subjects(self, seq: Count) -> dict[str, dict[str, Any]]:
        """Says, by field, which application or ask an event names, since a later one may have the same name."""
        with self._querying.turn() as (store, progress):
            return subjects_of(self._sessions.covering(store, seq, progress), seq)

    def head(self, at: When | None = None) -> dict[str, Any]:
        """Returns the commit that first covers the moment, and the log's head there."""
        position = self._cycle_at(at)[2]
        return {"seq": position.seq, "head": position.head}

    def audit(self, check: str | None = None, at_least: Count = 0) -> KeptReport:
        """Audits the log, unless the last report still holds and covers the event `at_least`.

        Only `check` lists all its findings. `now` is the verdict, with when it was made.
        """
        with self._auditing.turn() as (store, progress):
            return self._audits.report(store, check, at_least, progress)

    def audit_verdict(self) -> DatedVerdict | None:
        """Returns the last audit's verdict, or None if the log needs a new audit. It makes none, and so is quick."""
        with self._auditing.turn() as (store, _):
            return self._audits.verdict(store)

    @contextmanager
    def _at(self, at: When | None) -> Generator[tuple[Session, LogPoint]]:
        with self._querying.turn() as (store, progress):
            timeline = Timeline(store)
            at = timeline.present if is_now(at) else at  # A session remembers its moments, so it gets a fixed one.
            timeline.require_kept(timeline.resolve(at) if timeline.start else None)
            session = self._sessions.covering(store, at, progress)
            yield session, session.moment(at)

    def _moment(self, at: When | None) -> LogPoint:
        with self._at(at) as (_, moment):
            return moment

    def _cycle_at(self, at: When | None) -> tuple[LogPoint, Sequence[Event], Position]:
        """Returns the moment, with its cycle's events and commit. At a checkpoint, only the commit is left."""
        moment = self._moment(at)
        with self._reading.turn() as (store, _):
            timeline = Timeline(store)
            if timeline.start and moment.seq <= timeline.start.seq:
                return replace(moment, seq=timeline.start.seq), [timeline.start.commit], timeline.start
            for cycle in cycles_holding(timeline, [moment.seq]):
                return moment, cycle.events(), cycle.position
        raise SchedlogError(f"The log no longer has event #{moment.seq}.")
