"""Keeps a `Cluster` current: it lists each kind in pages, and then watches it from the list's version."""

import asyncio
import time
from collections.abc import Callable, Iterable
from typing import Final, Generic, NoReturn, TypeAlias, TypeVar

from msgspec import Raw, Struct, field

from .cluster import Cluster
from .objects import ConfigMap, Object, PodGroup
from .server import ApiError, ApiServer, Expired, NotFound, Status, Unavailable, back_off
from .tasks import together

T = TypeVar("T")

# The object before and after. The first is None for a new object. The second is None for a deleted one, and the first
# is then its last known state. An object that takes over a name is a deletion and then a new object.
Change: TypeAlias = tuple[Object | None, Object | None]

PAGE: Final = 500
LOOK_AGAIN_S: Final = 10  # For a kind of custom resource that the cluster does not have.
# The server ends a watch after a minute, so a connection that is silent for longer is known to be dead.
_WATCH: Final = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": "60"}


class _Place(Struct):
    version: str = field(name="resourceVersion")
    next_page: str = field(default="", name="continue")


class _Page(Struct, Generic[T]):
    metadata: _Place
    items: list[T] | None = None


class _WatchEvent(Struct):
    type: str
    object: Raw


def _name(kind: type[Object]) -> str:
    """Names a resource in problems and metrics. The two kinds of pod group have the same plural."""
    return f"{kind.NOUN}s" if issubclass(kind, PodGroup) else kind.PLURAL


class Watcher:
    """Await `list_all`, take in what the cluster then holds, and run `follow` as a task.

    The callbacks run after the cluster has been changed, and must not block: the server drops a slow reader. After a
    410 a kind is listed afresh, and `on_relist` gets the differences. Without it, `on_change` gets each of them.
    ConfigMaps are watched only in `namespace`. A kind of pod group that is not installed has no objects until it is.
    """

    def __init__(
        self,
        server: ApiServer,
        cluster: Cluster,
        kinds: Iterable[type[Object]],
        on_change: Callable[[Object | None, Object | None], object],
        on_relist: Callable[[type[Object], list[Change]], object] | None = None,
        namespace: str = "schedlog",
    ) -> None:
        self._server, self._cluster, self._namespace = server, cluster, namespace
        self._on_change, self._on_relist = on_change, on_relist
        self._versions: dict[type[Object], str | None] = dict.fromkeys(kinds)
        self._opened_at: dict[type[Object], float] = {}
        self._monitor = monitor = server.monitor
        self._events = monitor.counter("watch_events", "Changes that watches brought.", ["resource"])
        self._lists = monitor.counter("lists", "Complete lists: one at the start, and one for each 410.", ["resource"])

    async def list_all(self) -> None:
        """Fills the cluster, with no callbacks. It waits out an outage, but raises a refusal."""

        async def fill(kind: type[Object]) -> None:
            for pause_s in back_off():
                try:
                    await self._list(kind)
                    return self._monitor.report(_name(kind), None)
                except (Unavailable, Expired) as error:
                    await self._pause(kind, error, pause_s)
            return None

        await together(*map(fill, self._versions))

    async def follow(self) -> NoReturn:
        """Runs until it is cancelled, or a callback raises. A failing watch makes the process unready meanwhile."""
        await together(*map(self._follow, self._versions))
        raise AssertionError("A watch has no end.")

    def open_for_s(self, kind: type[Object]) -> float | None:
        """Returns for how long the present watch of a kind has been open, or None if none is."""
        return time.monotonic() - self._opened_at[kind] if kind in self._opened_at else None

    async def _follow(self, kind: type[Object]) -> NoReturn:
        pauses = back_off()
        while True:
            try:
                if self._versions[kind] is None:
                    self._announce(kind, await self._list(kind))
                if self._versions[kind] is None:
                    self._monitor.report(_name(kind), None)
                    await asyncio.sleep(LOOK_AGAIN_S)
                    continue
                try:
                    await self._watch(kind)
                finally:
                    self._opened_at.pop(kind, None)
                pauses = back_off()
                await asyncio.sleep(0.01)  # A proxy that ends every watch at once must not make this spin.
            except Expired as error:
                self._versions[kind] = None
                self._monitor.log.info("listing again", resource=_name(kind), cause=error.message)
                await asyncio.sleep(next(pauses) / 10)
            except ApiError as error:
                if isinstance(error, NotFound):  # Its definition has been deleted.
                    self._versions[kind] = None
                await self._pause(kind, error, next(pauses))

    async def _pause(self, kind: type[Object], error: ApiError, pause_s: float) -> None:
        self._monitor.report(_name(kind), str(error))
        await asyncio.sleep(max(pause_s, error.retry_after_s))

    def _path(self, kind: type[Object]) -> str:
        scope = f"/namespaces/{self._namespace}" if kind is ConfigMap else ""
        return f"{kind.API}{scope}/{kind.PLURAL}"

    async def _list(self, kind: type[Object]) -> list[Change]:
        """Changes the cluster only once the last page is in, so nobody sees half a list."""
        table, shape = self._cluster.table(kind), _Page[kind]
        listed: dict[str, Object] = {}
        params = {"limit": str(PAGE)}  # With resourceVersion=0 the server would ignore the limit.
        version = None
        while True:
            try:
                page = await self._server.get(self._path(kind), shape, params)
            except NotFound:
                if not issubclass(kind, PodGroup):
                    raise
                break
            for each in page.items or ():
                # An unchanged object is kept, so that a second list does not double the memory.
                old = table.get(ref := each.ref)
                listed[ref] = old if old and old.metadata == each.metadata else each
            if not page.metadata.next_page:
                version = page.metadata.version
                self._lists.labels(_name(kind)).inc()
                break
            params["continue"] = page.metadata.next_page
        gone = [old for ref, old in table.items() if ref not in listed]
        changes: list[Change] = [(self._cluster.remove(old), None) for old in gone]
        for ref, each in listed.items():
            if table.get(ref) is not each:
                changes += self._put(each)
        self._versions[kind] = version
        return changes

    def _put(self, new: Object) -> list[Change]:
        old = self._cluster.put(new)
        return [(old, None), (None, new)] if old and old.metadata.uid != new.metadata.uid else [(old, new)]

    def _announce(self, kind: type[Object], changes: list[Change]) -> None:
        if self._on_relist:
            self._on_relist(kind, changes)
        else:
            for old, new in changes:
                self._on_change(old, new)

    async def _watch(self, kind: type[Object]) -> None:
        """Returns when the server ends the watch, which it may do at any time. Half a line is sent again later."""
        params = _WATCH | {"resourceVersion": self._versions[kind] or ""}
        counted = self._events.labels(_name(kind))
        async with self._server.open("GET", self._path(kind), params) as reply:
            self._monitor.report(_name(kind), None)
            self._opened_at[kind] = time.monotonic()
            rest = b""
            async for chunk in reply.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    self._take(kind, self._server.decode(line, _WatchEvent))
                counted.inc(len(lines))

    def _take(self, kind: type[Object], event: _WatchEvent) -> None:
        if event.type == "ERROR":
            # A 410 comes like this, inside a reply whose status was 200. Only after a 429 is the version still good.
            status = self._server.decode(event.object, Status)
            error = Unavailable if status.code == 429 else Expired
            raise error(f"The watch of {_name(kind)} failed: {status.message}", status.code, status.message)
        # A bookmark is an empty object, with null even where a real one must have a value.
        each = self._server.decode(event.object, Object if event.type == "BOOKMARK" else kind)
        self._versions[kind] = each.metadata.resource_version
        if event.type == "DELETED":
            self._cluster.remove(each)
            self._on_change(each, None)
        elif event.type != "BOOKMARK":
            for old, new in self._put(each):
                self._on_change(old, new)
