"""Tells pods' owners and autoscalers what happens, in conditions and Events, without slowing any bind."""

import asyncio
import shlex
import socket
import time
from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Final, NamedTuple

from .. import api
from .actions import Actions, Denied, Done
from .cluster import Cluster, is_waiting
from .objects import Pod
from .reasons import SKIPPED, Reason, Reasons
from .server import ApiError
from .tasks import together
from .translation import placeholder_key

NOTE_BYTES: Final = 1024
EVENTS_KEPT: Final = 1000
ROUND_S: Final = 0.5
_WRITERS: Final = 4
_ROUND_YIELD_S: Final = 5  # The longest that a round of explaining or marking gives way to binds.
_YIELD_S: Final = 0.1  # The longest that each step within a round does.
_REST: Final = 4  # Explaining rests this many times as long as it worked.
_RETRY_S: Final = 5
_WARNINGS_KEPT: Final = 10_000


class _Event(NamedTuple):
    pod: Pod
    type: str
    reason: str
    action: str
    note: str
    time_ns: int


@dataclass(slots=True)
class _Waiting:
    ref: str
    uid: str
    held: str | None
    why_name: str | None  # What `schedlog why` knows the pod by, if it does.
    reason: Reason | None = None
    announced: Reason | None = None  # The reason that the last Event gave.
    tried_version: str = ""
    retry_at: float = 0


class Reporter:
    """Its methods only take note, and return at once. `run` does the writing, until it is cancelled."""

    def __init__(self, actions: Actions, cluster: Cluster, location: str, virtual_placeholders: bool = False) -> None:
        self._actions, self._cluster, self._location = actions, cluster, location
        self._monitor = actions.server.monitor
        self._reasons = Reasons(location, virtual_placeholders)
        self._waiting: dict[str, _Waiting] = {}
        self._warned: dict[Hashable, None] = {}
        # A burst of binds must not push out the Events that somebody has to act on.
        self._events: dict[str, deque[_Event]] = {"Warning": deque(), "Normal": deque()}
        self._has_events = asyncio.Event()
        self._fates = self._monitor.counter("events", "Events for pods, written or dropped.", ["fate"])
        self._instance = socket.gethostname()

    def waiting(self, pod: Pod, key: str, held: str | None = None, has_ask: bool = True) -> None:
        """Keeps an unbound pod's condition true to the log's ask `key`, until the pod is bound, ends or is gone.

        With `held`, that text is the reason, whatever the log says. Call again whenever `held` changes.
        """
        why_name = (placeholder_key(pod) or pod.ref) if has_ask else None
        if (known := self._waiting.get(key)) is None or known.uid != pod.metadata.uid:
            self._waiting[key] = _Waiting(pod.ref, pod.metadata.uid, held, why_name)
        elif known.held != held:
            known.held, known.why_name, known.reason = held, why_name, None

    def placed(self, key: str) -> None:
        """The ask has a node, so there is nothing to explain while its bind waits its turn."""
        self._waiting.pop(key, None)

    def scheduled(self, pod: Pod, node: str, seq: int) -> None:
        self._note(pod, "Normal", "Scheduled", "Binding", f"Assigned {pod.ref} to {node}, by decision #{seq}.")

    def preempted(self, pod: Pod, cause: str) -> None:
        """`cause` is shown to the pod's owner, so it must not name the preemptor."""
        self._note(pod, "Warning", "Preempted", "Preempting", self._with_command(cause, pod.ref))

    def warn(self, pod: Pod, reason: str, text: str, once_for: str | None = None) -> None:
        """Writes a warning once for the pod, or once for the application that `once_for` names."""
        if (said := (once_for or pod.metadata.uid, reason, text)) not in self._warned:
            self._warned[said] = None
            if len(self._warned) > _WARNINGS_KEPT:
                del self._warned[next(iter(self._warned))]
            self._note(pod, "Warning", reason, "Scheduling", text)

    async def run(self) -> None:
        announcing = (self._keep_announcing() for _ in range(_WRITERS))
        await together(self._keep_explaining(), self._keep_marking(), *announcing)

    async def _give_way(self, longest_s: float = _YIELD_S) -> None:
        """Waits for a gap in the binds, but not for ever: autoscalers need conditions on a busy cluster too."""
        with suppress(TimeoutError):
            async with asyncio.timeout(longest_s):
                await self._actions.no_binds.wait()

    async def _keep_explaining(self) -> None:
        step: asyncio.Future[dict[str, Reason] | None] | None = None
        try:
            while True:
                keys = list(self._waiting)
                await asyncio.sleep(ROUND_S)  # Most pods are bound by then, and need no explanation.
                await self._give_way(_ROUND_YIELD_S)
                if not (keys := [key for key in keys if self._needs_reason(key)]):
                    continue
                slices = self._reasons.find(keys)
                try:
                    while True:
                        await self._give_way()
                        started = time.monotonic()
                        step = asyncio.create_task(asyncio.to_thread(next, slices, None))
                        if (found := await asyncio.shield(step)) is None:
                            break
                        for key, reason in found.items():
                            if (each := self._waiting.get(key)) and not each.held:
                                each.reason = reason
                        await asyncio.sleep(_REST * (time.monotonic() - started))
                except api.SchedlogError as error:  # An outage or a trim. The next round opens a new mirror.
                    self._monitor.log.warning("cannot explain", problem=str(error))
                    self._reasons.close()
                    await asyncio.sleep(_RETRY_S)
        finally:
            if step:  # Its thread cannot be cancelled, and may still be using the mirror.
                await asyncio.wait([step])
            self._reasons.close()

    def _needs_reason(self, key: str) -> bool:
        return bool((each := self._waiting.get(key)) and not each.held and self._pod_of(each))

    async def _keep_marking(self) -> None:
        async def work(due: Iterator[_Waiting]) -> None:
            for each in due:
                await self._give_way()
                await self._mark(each)

        while True:
            await asyncio.sleep(ROUND_S / 2 + len(self._waiting) / 20_000)
            await self._give_way(_ROUND_YIELD_S)
            self._waiting = {key: each for key, each in self._waiting.items() if self._pod_of(each)}
            due = iter([each for each in self._waiting.values() if self._news_for(each)])
            await asyncio.gather(*(work(due) for _ in range(_WRITERS)))

    def _pod_of(self, waiting: _Waiting) -> Pod | None:
        pod = self._cluster.pods.get(waiting.ref)
        return pod if pod and pod.metadata.uid == waiting.uid and is_waiting(pod) else None

    def _news_for(self, waiting: _Waiting) -> tuple[Pod, Reason] | None:
        """Returns the pod and what it should say, unless it says so already, as it may since before a restart."""
        reason = Reason(SKIPPED, waiting.held) if waiting.held else waiting.reason
        if reason is None or (pod := self._pod_of(waiting)) is None:
            return None
        reason = Reason(reason.code, self._with_command(reason.text, waiting.why_name))
        if pod.spec.scheduling_gates:
            return None if reason == waiting.announced else (pod, reason)
        if (shown := pod.condition("PodScheduled")) and (shown.reason, shown.message) == reason:
            return None
        watch_is_behind = pod.metadata.resource_version == waiting.tried_version
        return None if watch_is_behind and time.monotonic() < waiting.retry_at else (pod, reason)

    async def _mark(self, waiting: _Waiting) -> None:
        if not (news := self._news_for(waiting)):
            return
        pod, reason = news
        if not pod.spec.scheduling_gates:  # The condition of a gated pod is the server's own.
            outcome = await self._actions.mark_unscheduled(pod, *reason)
            waiting.tried_version, waiting.retry_at = pod.metadata.resource_version, time.monotonic() + _RETRY_S
            if isinstance(outcome, Denied):
                self._monitor.log.warning("condition refused", pod=pod.ref, problem=outcome.message)
                waiting.retry_at += 10 * _RETRY_S
            elif not isinstance(outcome, Done):
                return
        if reason != waiting.announced:
            waiting.announced = reason
            self._note(pod, "Warning", "FailedScheduling", "Scheduling", reason.text)

    def _with_command(self, text: str, why_name: str | None) -> str:
        command = f" More: schedlog why {shlex.join([self._location, why_name])}" if why_name else ""
        return _cut(f"{text.removesuffix('.')}.", max(NOTE_BYTES // 2, NOTE_BYTES - len(command.encode()))) + command

    def _note(self, pod: Pod, kind: str, reason: str, action: str, note: str) -> None:
        queue = self._events[kind]
        queue.append(_Event(pod, kind, reason, action, note, time.time_ns()))
        if len(queue) > EVENTS_KEPT:
            queue.popleft()
            self._fates.labels("dropped").inc()
        self._has_events.set()

    async def _keep_announcing(self) -> None:
        while True:
            await self._has_events.wait()
            await self._actions.no_binds.wait()
            if queue := self._events["Warning"] or self._events["Normal"]:
                await self._announce(queue.popleft())
            else:
                self._has_events.clear()

    async def _announce(self, event: _Event) -> None:
        meta = event.pod.metadata
        body = {
            "metadata": {"name": f"{meta.name[:230].rstrip('.-')}.{event.time_ns:x}"},
            "eventTime": f"{datetime.fromtimestamp(event.time_ns / 1e9, UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
            "reportingController": "schedlog",
            "reportingInstance": self._instance,
            "type": event.type,
            "reason": event.reason,
            "action": event.action,
            "note": _cut(event.note, NOTE_BYTES),
            "regarding": {
                "apiVersion": "v1",
                "kind": "Pod",
                "namespace": meta.namespace,
                "name": meta.name,
                "uid": meta.uid,
            },
        }
        path = f"/apis/events.k8s.io/v1/namespaces/{meta.namespace}/events"
        try:
            await self._actions.server.request("POST", path, body, patience_s=0)
            self._fates.labels("written").inc()
        except ApiError as error:
            self._fates.labels("dropped").inc()
            await asyncio.sleep(error.retry_after_s)


def _cut(text: str, most_bytes: int) -> str:
    data = text.encode()
    return text if len(data) <= most_bytes else data[: most_bytes - 3].decode(errors="ignore") + "..."
