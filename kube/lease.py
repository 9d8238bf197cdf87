"""Lets one binding act at a time, through a Lease in the cluster.

The Lease has one name, whatever the log: a log can be spelt in many ways, and two bindings with different logs would
still bind the same pods. No clocks are compared. The holder stops `ACT_S` after it sent its last good renewal, and
another may start only after it has itself seen the Lease stand still for the longer `DURATION_S`.
"""

import asyncio
import fcntl
import hashlib
import math
import secrets
import socket
import time
from collections.abc import Callable, Coroutine
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from typing import IO, Any, Final

from msgspec import Struct, field
from platformdirs import user_cache_path

from .objects.base import Metadata
from .server import ApiError, ApiServer, Conflict, NotFound, Unavailable

NAME: Final = "schedlog"
DURATION_S: Final = 15
ACT_S: Final = 10
RENEW_S: Final = 2
RETRY_S: Final = 0.5


class _Terms(Struct, rename="camel"):
    holder_identity: str = ""
    lease_duration_seconds: int = 0


class _Record(Struct):
    metadata: Metadata = field(default_factory=Metadata)
    spec: _Terms = field(default_factory=_Terms)


class _Predecessors:
    """Proves that a holder on this machine has died, so that a restart need not wait for its Lease to run out.

    A process signs a file only once it has the file's lock, which it keeps until it ends. So whoever has the lock knows
    that all other signers are dead. A process that lacks the lock loses only this shortcut.
    """

    def __init__(self, key: str, identity: str, closing: ExitStack) -> None:
        self._identity = identity
        self._file: IO[str] | None = None
        self._dead: list[str] | None = None
        folder = user_cache_path("schedlog") / "leases"
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            self._file = closing.enter_context((folder / hashlib.sha256(key.encode()).hexdigest()[:16]).open("a+"))

    def known_dead(self) -> list[str]:
        if self._file and self._dead is None:
            with suppress(OSError):
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._file.seek(0)
                self._dead = self._file.read().split()[-20:]
                self._file.truncate(0)
                print(*self._dead, self._identity, file=self._file, flush=True)
        return self._dead or []


class Lease:
    def __init__(self, server: ApiServer, namespace: str) -> None:
        self._server, self._monitor, self._namespace = server, server.monitor, namespace
        self._leases = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self.identity = f"{socket.gethostname()}_{secrets.token_hex(6)}"
        self._record = _Record()
        self._unchanged_since = time.monotonic()

    async def hold(self, work: Callable[[], Coroutine[Any, Any, object]]) -> None:
        """Runs `work` whenever this process has the Lease. It is cancelled if the Lease lapses, and run anew later."""
        self._server.writable_until = -math.inf
        with ExitStack() as closing:
            key = f"{socket.gethostname()} {self._server.url} {self._namespace}"
            predecessors = _Predecessors(key, self.identity, closing)
            try:
                while True:
                    await self._acquire(predecessors)
                    self._monitor.become("starting")
                    self._monitor.log.info("took the lease", identity=self.identity)
                    if await self._work_while_held(asyncio.create_task(work())):
                        return
                    self._monitor.become("standby")
                    self._monitor.log.warning("lost the lease", identity=self.identity)
            finally:
                await self._release()

    async def _acquire(self, predecessors: _Predecessors) -> None:
        while True:
            try:
                await self._read()
                terms = self._record.spec
                ran_out = time.monotonic() - self._unchanged_since > terms.lease_duration_seconds
                if terms.holder_identity in (*predecessors.known_dead(), "", self.identity) or ran_out:
                    await self._claim()
                    return self._monitor.report("lease", None)
                self._monitor.report("lease", None)
                self._monitor.become("standby")
            except Conflict:
                pass  # Another was quicker.
            except NotFound as error:
                raise ApiError(f"The Lease needs the namespace {self._namespace}, which does not exist.") from error
            except Unavailable as error:
                self._monitor.report("lease", str(error))
            await asyncio.sleep(RETRY_S)

    async def _work_while_held(self, working: asyncio.Task[object]) -> bool:
        """Returns only once the work has ended, and says whether it did so by itself."""
        renewing = asyncio.create_task(self._keep_renewing())
        tasks = (working, renewing)
        try:
            while not any(task.done() for task in tasks):
                if (left_s := self._server.writable_until - time.monotonic()) <= 0:
                    break
                await asyncio.wait(tasks, timeout=left_s, return_when=asyncio.FIRST_COMPLETED)
            finished = working.done()
        finally:
            self._server.writable_until = -math.inf
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        for task in tasks:
            if not task.cancelled():
                task.result()
        return finished

    async def _keep_renewing(self) -> None:
        """Returns if another has the Lease, or it was deleted."""
        pause_s = RENEW_S
        while True:
            await asyncio.sleep(pause_s)
            try:
                with suppress(Conflict, NotFound):
                    await self._claim()
                    self._monitor.report("lease", None)
                    pause_s = RENEW_S
                    continue
                # The cause may be a renewal of our own whose reply was lost.
                await self._read()
                if self._record.spec.holder_identity != self.identity:
                    return
            except ApiError as error:
                self._monitor.report("lease", str(error))
            pause_s = RETRY_S

    async def _claim(self) -> None:
        sent = time.monotonic()
        await self._write(self.identity)
        self._server.writable_until = sent + ACT_S

    async def _release(self) -> None:
        """Lets the next binding start at once. If this fails, it starts when the Lease runs out."""
        with suppress(ApiError):
            await self._read()
            if self._record.spec.holder_identity == self.identity:
                await self._write("")

    async def _read(self) -> None:
        record = _Record()
        with suppress(NotFound):
            record = await self._call("GET", f"{self._leases}/{NAME}")
        if record.metadata.resource_version != self._record.metadata.resource_version:
            self._unchanged_since = time.monotonic()
        if record.metadata.uid or self._record.spec.holder_identity in ("", self.identity):
            self._record = record
        else:  # A holder whose Lease was deleted may not know it yet, so its term still has to run out.
            self._record = _Record(spec=self._record.spec)

    async def _write(self, holder: str) -> None:
        """The server refuses this if the Lease has changed since it was last seen here."""
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        known = self._record.metadata
        body = {
            # With the UID, the update of a deleted Lease fails, where it would otherwise create one.
            "metadata": {"name": NAME, "uid": known.uid, "resourceVersion": known.resource_version},
            "spec": {"holderIdentity": holder, "leaseDurationSeconds": DURATION_S, "renewTime": now},
        }
        method, path = ("PUT", f"{self._leases}/{NAME}") if known.uid else ("POST", self._leases)
        self._record = await self._call(method, path, body)

    async def _call(self, method: str, path: str, body: object = None) -> _Record:
        try:
            async with asyncio.timeout(ACT_S / 2):
                reply = await self._server.request(method, path, body, patience_s=0, urgent=True)
        except TimeoutError:
            raise Unavailable(f"The API server {self._server.url} did not answer in time.") from None
        return self._server.decode(reply, _Record)
