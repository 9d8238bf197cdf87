"""Tells the page, at each poll, how far the log reaches and whether anybody still writes it."""

import hashlib
import secrets
from dataclasses import asdict
from datetime import tzinfo
from typing import Any

from ...common.liveness import STANDS_STILL, missing_writer, needs_writer
from ...common.moments import AtTime, TimeOfDay, When, is_now, parse_moment
from ...common.times import any_time, from_datetime, to_datetime
from ...common.wording import BEFORE_A_CHECKPOINT
from ...journal import is_redacted
from ...journal.vouching import where_earlier
from ...replay.timeline import Timeline
from ...workloads.importing.import_writer import recorded_source
from .writer_watch import WriterWatch


class LogClock:
    """Remembers what a log does not record: until when a writer was seen, and that an import was following."""

    def __init__(self) -> None:
        self._server_id = secrets.token_hex(8)
        self._log_id: str | None = None
        self._served_until_ms = 0
        self._was_importing = False
        self._writer = WriterWatch()
        self._beginning: tuple[int, str | None] = (0, None)

    def span(self, timeline: Timeline) -> dict[str, Any]:
        now_ms = self.now_ms(timeline)
        said = {
            "no_writer": self._no_writer(timeline),
            "writer_problem": self._writer.problem(timeline),
            "beginning": self._where_it_begins(timeline),
        }
        ids = {"log_id": self._log_id, "server_id": self._server_id}
        return {**asdict(timeline.span), "now_ms": now_ms, **said, **ids}

    def now_ms(self, timeline: Timeline) -> int:
        """Time stands still where the writer was last seen, since falling back to the last event would undo waits."""
        self._forget_another_log(timeline)
        if timeline.present:
            self._served_until_ms = from_datetime(timeline.present)
        last_ms = timeline.span.last_ms
        return max(last_ms, self._served_until_ms) if self._served_until_ms else last_ms

    def fixed(self, timeline: Timeline, at: When | None, zone: tzinfo) -> When:
        """Puts a full time in the place of one that depends on the present or on the zone. None stands for now."""
        if at is None or is_now(at):
            now_ms = self.now_ms(timeline)
            return to_datetime(now_ms) if now_ms > timeline.span.last_ms else "now"
        moment = parse_moment(at, zone)
        if isinstance(moment, TimeOfDay):
            moment = moment.within(timeline.span.first_ms, self.now_ms(timeline))
        return any_time(moment.time_ms) if isinstance(moment, AtTime) else at

    def _forget_another_log(self, timeline: Timeline) -> None:
        log_id = hashlib.sha256(repr((timeline.store.location, timeline.opening)).encode()).hexdigest()[:16]
        if log_id != self._log_id:
            self._log_id, self._served_until_ms, self._was_importing, self._beginning = log_id, 0, False, (0, None)
            self._writer = WriterWatch()

    def _no_writer(self, timeline: Timeline) -> str | None:
        clock, origin = (getattr(timeline.opening, name, None) for name in ("clock", "origin"))
        records, span = recorded_source(timeline.last_commit.inbox_id), timeline.span
        last = f"The last event is #{span.last_seq}, at {any_time(span.last_ms)}."
        is_copy = timeline.store.is_archive or is_redacted(timeline.opening, timeline.last_commit)
        if needs_writer(clock, records, is_copy):
            said = [missing_writer(records), last, *([] if records else [STANDS_STILL])]
            return " ".join(said) if timeline.writer_alive is False else None
        if origin == "imported":
            # A followed import leaves the same log as a single one, so only one that was seen at work is missed.
            self._was_importing |= bool(timeline.writer_alive)
            if self._was_importing and timeline.writer_alive is False:
                return f"The import has stopped, so nothing is being added to this log. {last}"
        return None

    def _where_it_begins(self, timeline: Timeline) -> str | None:
        if self._beginning[0] != timeline.start_seq:  # Finding the trim reads the log, so it is done once.
            begins = timeline.beginning()
            said = begins and f"{begins} {BEFORE_A_CHECKPOINT} {where_earlier(timeline.store)}"
            self._beginning = timeline.start_seq, said
        return self._beginning[1]
