"""A client of the live scheduler: sends requests, waits for their answers and follows the journal."""

import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from threading import Lock
from typing import Final

from ..common.errors import BadRequest, SchedlogError
from ..common.moments import When
from ..common.wording import duration_s
from ..journal import open_store, opening_of
from ..journal.errors import StoreUnavailable
from ..journal.live import Closing, RequestProducer
from ..journal.vouching import latest_vouched
from ..replay.selection import Names, filters_for, follow_events
from ..replay.timeline import Timeline
from ..scheduler.core import REMEMBERED_REQUESTS
from ..scheduler.history.cursor import StateCursor
from ..schemas.events import Event
from ..schemas.fields import BATCH_DIGESTS
from ..schemas.rendering import request_bytes
from ._answers import UNSIGNED, Answer, Signature, Ticket, Watcher, first_answers
from ._requests import Packed, Request, pack
from ._signer import Signer, key_needed

DEFAULT_TIMEOUT_S: Final = 30.0
_BATCH: Final = 1000
_RETRY_PAUSE_S: Final = 0.2
_KEY_NEWS_S: Final = 2.0
_WRITER: Final = {
    True: "A writer is alive, but behind.",
    False: "No writer is alive; `schedlog serve` starts one.",
    None: "The store is out of reach, so whether a writer is alive is unknown.",
}


class Unanswered(SchedlogError):
    """Time ran out. `tickets` are those of the whole call, for `Client.wait`. `writer_alive` is None in an outage."""

    def __init__(self, message: str, tickets: Sequence[Ticket], writer_alive: bool | None) -> None:
        super().__init__(message)
        self.tickets, self.writer_alive = list(tickets), writer_alive


class Client(Closing):
    """Sends requests to a live log and waits for their answers. Threads may share one client.

    A `timeout_s` is the longest wait without progress; None waits for ever. `key` is as for `connect`.
    """

    def __init__(
        self, location: str | Path, archive: str | Path | None = None, *, key: str | Path | None = None
    ) -> None:
        self._signer = None if key is None else Signer(key)
        self._sending = Lock()
        self._ends: tuple[RequestProducer, Watcher] | None = None
        self._cursor: StateCursor | None = None
        with ExitStack() as stack:
            self._store = stack.enter_context(open_store(location, archive=archive))
            self._opening = opening_of(self._store)
            self._resources = stack.pop_all()

    def close(self) -> None:
        self._resources.close()

    def submit(self, request: Request, timeout_s: float | None = DEFAULT_TIMEOUT_S) -> Answer:
        """Sends a typed input or a dict in the JSON form, and waits for its answer. Raises BadRequest or Unanswered."""
        return self.wait([self.send(request, timeout_s)], timeout_s)[0]

    def submit_all(self, requests: Iterable[Request], timeout_s: float | None = DEFAULT_TIMEOUT_S) -> list[Answer]:
        """Checks all, sends all in order, then waits for their answers."""
        return self.wait(self.send_all(requests, timeout_s), timeout_s)

    def send(self, request: Request, timeout_s: float | None = DEFAULT_TIMEOUT_S) -> Ticket:
        """Returns once the request is safe in the inbox, whether or not a writer runs."""
        return self._send([pack(request, bool(self._signer))], timeout_s)[0]

    def send_all(self, requests: Iterable[Request], timeout_s: float | None = DEFAULT_TIMEOUT_S) -> list[Ticket]:
        """Like `send`. If one request is bad, none is sent."""
        packed: list[Packed] = []
        for request in requests:
            try:
                packed.append(pack(request, bool(self._signer)))
            except BadRequest as error:
                raise BadRequest(f"request {len(packed) + 1}: {error}") from None
        return self._send(packed, timeout_s)

    def wait(self, tickets: Sequence[Ticket], timeout_s: float | None = DEFAULT_TIMEOUT_S) -> list[Answer]:
        """Waits for the answers to requests that were sent. It sends nothing, so use it to go on after Unanswered."""
        _, watcher = self._connected()
        answers: list[Answer] = []
        for ticket in tickets:
            if (answer := watcher.wait(ticket, timeout_s)) is None:
                raise self._unanswered(tickets, timeout_s)
            if answer.reason == UNSIGNED and not self._signer:
                raise key_needed(self._store.location)
            answers.append(answer)
        return first_answers(self._store, answers)

    def follow(
        self,
        from_seq: When | None = None,
        *,
        type: Names = None,
        app: Names = None,
        key: Names = None,
        node: Names = None,
        queue: Names = None,
        sender: Names = None,
        end: When | None = None,
    ) -> Generator[Event]:
        """Yields the events from `from_seq` on, or else from this call on, for ever or until `end`.

        The filters are those of `Log.events`, and any moment may stand for the seq. Raises BeforeStart if the events
        that come next were trimmed, whether before the call or while the caller was slow.
        """
        filters = filters_for(type, app, key, node, queue, sender)
        return follow_events(Timeline(self._store), filters, from_seq, end)

    def follow_from_checkpoint(
        self,
        *,
        type: Names = None,
        app: Names = None,
        key: Names = None,
        node: Names = None,
        queue: Names = None,
        sender: Names = None,
    ) -> Generator[Event]:
        """Yields the earlier events of all that was live at the latest checkpoint, and then every event after it.

        So a program learns of all live work without reading the whole log, whose beginning may be trimmed. With no
        checkpoint it starts at event 1.
        """
        filters = filters_for(type, app, key, node, queue, sender)
        checkpoint = latest_vouched(self._store) or self._store.start()
        later = follow_events(Timeline(self._store), filters, checkpoint.header.seq + 1 if checkpoint else 1, None)
        for event in checkpoint.events() if checkpoint else ():
            if all(each.matches(event) for each in filters):
                yield event
        yield from later

    def writer_alive(self) -> bool | None:
        """Says whether a writer serves the log, or returns None if the store is out of reach."""
        try:
            return self._store.writer_alive()
        except StoreUnavailable:
            return None

    def require_writer(self) -> None:
        """Raises SchedlogError if no writer would answer now. Call it before a request that must not wait for one."""
        self._require_answers()
        if self.writer_alive() is False:
            raise SchedlogError(
                f"{self._store.location} has no live writer, so nothing was sent. `schedlog serve` starts one."
            )

    def _connected(self) -> tuple[RequestProducer, Watcher]:
        if self._ends is None:
            with self._sending:
                self._ends = self._ends or self._connect()
        return self._ends

    def _require_answers(self) -> None:
        if self._opening and self._opening.clock != "wall":
            raise SchedlogError(
                f"{self._store.location} runs on the virtual clock, so no writer would ever answer. "
                "Add to it with `schedlog run`, or name a log that `schedlog serve` made."
            )

    def _connect(self) -> tuple[RequestProducer, Watcher]:
        self._require_answers()
        with ExitStack() as stack:
            ends = stack.enter_context(self._store.open_request_producer()), stack.enter_context(self._watcher())
            self._resources.push(stack.pop_all())
        return ends

    def _watcher(self) -> Watcher:
        if self._signer is None:
            return Watcher(self._store, self._store.end_position(), None)
        cursor = StateCursor(self._store)
        cursor.catch_up()
        self._signer.start_from(cursor.state)
        return Watcher(self._store, cursor.position, self._signer.note)

    def _send(self, packed: list[Packed], timeout_s: float | None) -> list[Ticket]:
        sender, watcher = self._connected()
        with self._sending:
            tickets = watcher.expect([each.request_id for each in packed])
            firsts: dict[Ticket, Packed] = {}
            for ticket, each in zip(tickets, packed, strict=True):
                firsts.setdefault(ticket, each)
            distinct = list(firsts.items())
            for at in range(0, len(distinct), _BATCH):
                if cause := self._deliver(sender, watcher, distinct[at : at + _BATCH], timeout_s):
                    raise Unanswered(f"{cause}\n{_whereabouts(tickets)}", tickets, None)
        return tickets

    def _deliver(
        self, sender: RequestProducer, watcher: Watcher, batch: list[tuple[Ticket, Packed]], timeout_s: float | None
    ) -> str | None:
        """Sends what the inbox has not confirmed until it has. If time runs out, returns the cause."""
        started = time.monotonic()
        while True:
            try:
                # Before looking at the tickets, so that one answered meanwhile is not sent again.
                safe = all(ticket.in_inbox is not None for ticket, _ in batch) or self._would_know_repeat(watcher)
                due = [(ticket, each) for ticket, each in batch if not ticket.in_inbox and ticket.found is None]
                if safe or not due:
                    _hand_over(sender, [ticket for ticket, _ in due], self._records(watcher, due))
                    return None
                cause = "A send broke off, and the inbox is too long to repeat it safely."
            except StoreUnavailable as outage:
                cause = str(outage)
            if timeout_s is not None and time.monotonic() - started >= timeout_s:
                return cause
            time.sleep(_RETRY_PAUSE_S)

    def _records(self, watcher: Watcher, due: list[tuple[Ticket, Packed]]) -> list[bytes]:
        """Returns the requests' bytes, with a signature before each batch if the log has keys.

        Each attempt is signed anew, since the log takes a signature only once. It knows a repeated request by its id.
        """
        signer = self._signer
        if signer and due and signer.name is None:  # The key may have been trusted a moment ago.
            watcher.reaches(self._store.end_position(), _KEY_NEWS_S)
        if not (signer and due and (name := signer.required_name(self._store.location))):
            return [each.raw for _, each in due]
        records: list[bytes] = []
        for at in range(0, len(due), BATCH_DIGESTS):
            batch = due[at : at + BATCH_DIGESTS]
            signed = signer.sign(name, [each.digest for _, each in batch])
            (batch_ticket,) = watcher.expect([signed.request_id or ""])
            records.append(request_bytes(signed))
            for ticket, each in batch:
                ticket.signature = Signature(name, each.digest, batch_ticket)
                records.append(each.raw)
        return records

    def _would_know_repeat(self, watcher: Watcher) -> bool:
        """Says whether the writer would recognise a request that is sent again as a repeat.

        The writer remembers only its latest request ids. An unanswered first copy is still in the inbox, so a second
        would follow it by at most the inbox's length. Half of that memory is left for what others send meanwhile.
        """
        lag = self._store.inbox_lag(*(watcher.inbox or self._answered_up_to()))
        return lag < REMEMBERED_REQUESTS // 2 and watcher.reaches(self._store.end_position(), _RETRY_PAUSE_S)

    def _answered_up_to(self) -> tuple[str | None, int | None]:
        """Returns the inbox's id and the last position answered. The state has them even if recent commits do not."""
        cursor = self._cursor = self._cursor or StateCursor(self._store)
        cursor.catch_up()
        return cursor.state.inbox_id, cursor.state.inbox_position

    def _unanswered(self, tickets: Sequence[Ticket], timeout_s: float | None) -> Unanswered:
        alive = self.writer_alive()
        message = f"No answer from {self._store.location} within {duration_s(timeout_s)}. {_WRITER[alive]}"
        return Unanswered(f"{message} {_whereabouts(tickets)}", tickets, alive)


def _hand_over(sender: RequestProducer, due: list[Ticket], records: list[bytes]) -> None:
    for ticket in due:
        ticket.in_inbox = None
    if due:
        sender.send(records)
    for ticket in due:
        ticket.in_inbox = True


def _whereabouts(tickets: Sequence[Ticket]) -> str:
    places = {
        True: "still in the inbox and will be answered without being sent again",
        None: "perhaps in the inbox, and safe to send again only under the same id",
        False: "not sent",
    }
    sentences: list[str] = []
    for in_inbox, place in places.items():
        ids = [ticket.request_id for ticket in tickets if ticket.found is None and ticket.in_inbox is in_inbox]
        if ids:
            subject = f"Request {ids[0]} is" if len(ids) == 1 else f"{len(ids):,} requests, from {ids[0]} on, are"
            sentences.append(f"{subject} {place}.")
    return " ".join(sentences)


def connect(location: str | Path, archive: str | Path | None = None, *, key: str | Path | None = None) -> Client:
    """Returns a client of the log in a directory or at kafka://host:9092/name, which must exist.

    `key` is the PEM file of an Ed25519 private key. The client signs with it whenever the log has trusted keys.
    """
    return Client(location, archive, key=key)
