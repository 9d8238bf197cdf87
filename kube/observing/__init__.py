"""Records what any scheduler does in a cluster, as an imported log. It only reads.

`history` compares pods and nodes with the log, `requests` says what each is in the log's terms, `times` reads their
own times, and `swaps` pairs placeholders with the pods that replace them. This module feeds them from the watches.
"""

import asyncio
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import Final, NamedTuple

from ... import api
from ..cluster import Cluster
from ..objects import Namespace, Node, Object, Pod
from ..server import ApiServer
from ..settings import Settings
from ..watching import Change, Watcher
from .history import History
from .requests import Requests
from .summary import Summary

_TICK_S: Final = 0.2
_FROZEN_S: Final = 1
_SYNC_S: Final = 0.5
# A watch whose version has expired opens like any other, and fails a moment later.
_SETTLE_S: Final = 0.3
_RECORDED: Final = (Pod, Node)
_RESTART: Final = "restart", "The observer was not running."
_EXPIRED: Final = "expired", "The API server no longer had the changes that a watch had missed (410 Gone)."


class _Seen(NamedTuple):
    """A change, and when it came. It is `timely` if both watches were open then."""

    old: Object | None
    new: Object | None
    time_ms: int
    timely: bool


class _Listed(NamedTuple):
    nodes: list[Node]
    pods: list[Pod]
    time_ms: int
    gap: tuple[str, str]


class _Quiet(NamedTuple):
    """Nothing else has happened until this time."""

    time_ms: int


def _now_ms() -> int:
    return time.time_ns() // 1_000_000


class _Feed:
    """Turns the watches into one sequence for the log. It runs on the event loop.

    While a watch is down, the log's clock must stand still, or what it has missed could not be given its true time.
    """

    def __init__(self, server: ApiServer, cluster: Cluster) -> None:
        self.entries = deque[_Seen | _Listed | _Quiet]()
        self.watcher = Watcher(server, cluster, (*_RECORDED, Namespace), self._on_change, self._on_relist)
        self._cluster = cluster
        self._postponed: list[_Seen] = []
        self._expired = False

    def add_list(self, gap: tuple[str, str]) -> None:
        cluster = self._cluster
        self.entries.append(_Listed([*cluster.nodes.values()], [*cluster.pods.values()], _now_ms(), gap))

    def _on_change(self, old: Object | None, new: Object | None) -> None:
        if isinstance(old or new, _RECORDED) and not self._expired:
            seen = _Seen(old, new, _now_ms(), self._is_open())
            (self.entries if seen.timely and not self._postponed else self._postponed).append(seen)

    def _on_relist(self, kind: type[Object], _: list[Change]) -> None:
        self._expired |= kind in _RECORDED

    def _is_open(self, for_s: float = 0) -> bool:
        return all((open_s := self.watcher.open_for_s(kind)) is not None and open_s >= for_s for kind in _RECORDED)

    def tick(self, on_time: bool = True) -> None:
        """A process that was frozen, and so is not `on_time`, has yet to read what its watches hold."""
        if not self._is_open(_SETTLE_S):
            return
        if self._expired:
            self.add_list(_EXPIRED)
        else:
            self.entries += self._postponed
        self._postponed, self._expired = [], False
        if on_time:
            self.entries.append(_Quiet(_now_ms()))


def _record(log: str, source: str, feed: _Feed, server: ApiServer, requests: Requests, stopping: Event) -> None:
    """Writes the log on a thread of its own, so that neither a long list nor a slow disk holds up the watches."""
    summary, entries = Summary(server.monitor), feed.entries
    with api.open_recorder(log, source) as recorder:
        history, quiet_ms = History(recorder, requests, summary), None
        while True:
            is_last, sync_at = stopping.is_set(), time.monotonic() + _SYNC_S
            while entries and (is_last or time.monotonic() < sync_at):
                match entries.popleft():
                    case _Seen(old, new, time_ms, timely):
                        history.changed(old, new, time_ms, timely)
                    case _Quiet(quiet_ms):
                        history.keep_up(quiet_ms)
                    case _Listed(nodes, pods, time_ms, gap):
                        history.finish(quiet_ms)
                        history.reconcile(nodes, pods, time_ms, gap)
                        recorder.sync()
                        summary.tell(recorder.seq)
                        server.monitor.become("observing")
            if is_last:
                break
            recorder.sync()
            if not entries:
                stopping.wait(_TICK_S)
        history.finish(quiet_ms)
    summary.tell(recorder.seq)


async def _watch(feed: _Feed) -> None:
    await feed.watcher.list_all()
    feed.add_list(_RESTART)
    following = asyncio.create_task(feed.watcher.follow())
    try:
        while True:
            started = time.monotonic()
            if (await asyncio.wait([following], timeout=_TICK_S))[0]:
                following.result()
            feed.tick(on_time=time.monotonic() - started < _FROZEN_S)
    finally:
        following.cancel()


async def run_observer(log: str, server: ApiServer, settings: Settings) -> None:
    """Runs until it is cancelled, and then records all that it has seen."""
    cluster, stopping = Cluster(), Event()
    feed, source = _Feed(server, cluster), f"the Kubernetes cluster {await server.cluster_id()}"
    with ThreadPoolExecutor(1, "schedlog-recorder") as thread:
        work = thread.submit(_record, log, source, feed, server, Requests(cluster, settings), stopping)
        recording, watching = asyncio.wrap_future(work), asyncio.create_task(_watch(feed))
        try:
            await asyncio.wait([recording, watching], return_when=asyncio.FIRST_COMPLETED)
            if watching.done():
                watching.result()
        finally:
            feed.tick()
            watching.cancel()
            stopping.set()
            await recording
