"""Gathers requests into batches, and keeps a refused request from being repeated in a hot loop."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Final, TypeAlias

from msgspec import structs

from ... import api
from ..monitor import Monitor
from .agenda import Item
from .back_off import BackOff
from .identity import ACTOR
from .link import Link

_Subject: TypeAlias = tuple[str, str]  # A request's type, and the key, node or application that it is about.

# The log moved on between a look at the mirror and the answer. The next look will see why.
_RACES: Final = ("unknown-app", "duplicate-app", "unknown-key", "unknown-node", "app-failing", "swap-in-flight")


@dataclass(slots=True)
class _Entry:
    request: api.Input
    senders: set[Item] = field(default_factory=set[Item])
    problem: str | None = None


def _subject(request: api.Input) -> _Subject:
    return request.type, getattr(request, "key", None) or getattr(request, "node", None) or getattr(request, "app", "")


class Outbox:
    """One batch is under way at a time, and the mirror shows its effect before the next is gathered.

    So nobody needs to remember what was sent: whatever still differs afterwards was refused, or has changed since.
    """

    def __init__(self, link: Link, mark: Callable[[Item], None], monitor: Monitor) -> None:
        self._link, self._mark, self._monitor = link, mark, monitor
        self._batch: dict[_Subject, _Entry] = {}
        self._refused: dict[_Subject, list[_Entry]] = {}
        self._back_off = BackOff(first_s=0.1, longest_s=900)
        self._rejections = BackOff(first_s=15, longest_s=900)
        self._answers = monitor.counter("requests", "Requests to the log, by answer.", ["type", "outcome"])

    def send(self, request: api.Input, sender: Item) -> str | None:
        """Adds a request to the batch, unless the same one was lately refused. Returns why it was rejected, if it was.

        The sender is looked at again when a refusal comes, and when the request may be repeated.
        """
        subject = _subject(request)
        for refused in self._refused.get(subject, ()):
            if refused.request == request:
                refused.senders.add(sender)
                return refused.problem
        if (entry := self._batch.get(subject)) is None:
            entry = self._batch[subject] = _Entry(request)
        entry.senders.add(sender)
        return None

    def retry_applications(self) -> None:
        """Lets rejected applications be submitted at once, since the queues have changed."""
        for subject, entries in list(self._refused.items()):
            if subject[0] == "AppSubmitted":
                for entry in list(entries):
                    self._allow(subject, entry)

    async def flush(self) -> None:
        batch, self._batch = self._batch, {}
        if not batch:
            return
        answers = await self._link.submit([structs.replace(entry.request, actor=ACTOR) for entry in batch.values()])
        for (subject, entry), answer in zip(batch.items(), answers, strict=True):
            outcome = answer.outcome if isinstance(answer, api.Answer) else "rejected"
            self._answers.labels(subject[0], outcome).inc()
            if not (isinstance(answer, api.Answer) and answer.ok):
                self._note_refusal(subject, entry, answer)
                self._look_again(entry)
            elif subject[0].startswith("App"):  # No event names the pods that wait for an application.
                self._look_again(entry)

    def _note_refusal(self, subject: _Subject, entry: _Entry, answer: api.Answer | api.BadRequest) -> None:
        if isinstance(answer, api.BadRequest):
            entry.problem = f"The request is malformed: {answer}."
        elif isinstance(answer.event, api.Rejected) and answer.reason not in _RACES:
            entry.problem = answer.event.text
        if entry.problem:
            self._monitor.log.warning("rejected", type=subject[0], name=subject[1], problem=entry.problem)
        pause_s = (self._rejections if entry.problem else self._back_off).start(subject)
        self._refused.setdefault(subject, []).append(entry)
        asyncio.get_running_loop().call_later(pause_s, self._allow, subject, entry)

    def _allow(self, subject: _Subject, entry: _Entry) -> None:
        if others := [each for each in self._refused.pop(subject, ()) if each is not entry]:
            self._refused[subject] = others
        self._look_again(entry)

    def _look_again(self, entry: _Entry) -> None:
        for sender in entry.senders:
            self._mark(sender)
