"""Calls a cluster's API server, with fresh credentials, retries, and a limit on the requests in flight."""

import asyncio
import math
import random
import time
from collections import deque
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Final, Self, TypeVar

import aiohttp
import msgspec

from .. import api
from .credentials import BadCredentials, Credentials, Login
from .monitor import Monitor
from .objects import Namespace

T = TypeVar("T")

JSON: Final = "application/json"
MERGE_PATCH: Final = "application/merge-patch+json"
STRATEGIC_MERGE_PATCH: Final = "application/strategic-merge-patch+json"
IN_FLIGHT: Final = 32
PATIENCE_S: Final = 15
_TOKEN_AGE_S: Final = 60
# The server gives up on a request after 60 s, and sends a quiet watch a bookmark about once a minute.
_TIMEOUT: Final = aiohttp.ClientTimeout(sock_connect=5, sock_read=75)


class ApiError(api.SchedlogError):
    """A request failed. `status` is 0 if there was no reply, and `message` is the server's own text."""

    def __init__(self, text: str, status: int = 0, message: str = "", retry_after_s: float = 0) -> None:
        super().__init__(text)
        self.status, self.message, self.retry_after_s = status, message or text, retry_after_s


class NotFound(ApiError):
    """404."""


class Conflict(ApiError):
    """409: the object exists already, has another UID or version, or is in the wrong state."""


class Expired(ApiError):
    """410: the server no longer has the version that a watch or a page starts from."""


class Refused(ApiError):
    """Any other 4xx that is final, as from validation or a webhook."""


class Forbidden(Refused):
    """403, from RBAC, a ResourceQuota or admission."""


class Unavailable(ApiError):
    """No reply, a 5xx or a 429, for as long as the caller would wait. A write may have been made all the same."""


class Unauthorized(Unavailable):
    """401, even with fresh credentials. It says nothing about the request, which may be sent again later."""


_ERRORS: Final = {401: Unauthorized, 403: Forbidden, 404: NotFound, 409: Conflict, 410: Expired, 429: Unavailable}


class Status(msgspec.Struct):
    """The body of an error."""

    code: int = 0
    message: str = ""


def back_off(first_s: float = 0.1, longest_s: float = 2) -> Iterator[float]:
    """Yields pauses that double. They vary a little, so that requests that failed together do not return together."""
    while True:
        yield first_s * random.uniform(0.75, 1.25)
        first_s = min(2 * first_s, longest_s)


def _cause_of(error: Exception) -> str:
    """Words a failed connection without aiohttp's own text, which shows Python objects."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return str(error.certificate_error)
        case aiohttp.ClientConnectorError(os_error=ConnectionRefusedError()):
            return "it refused the connection"
        case aiohttp.ClientConnectorError():
            return error.os_error.strerror or str(error.os_error)
        case TimeoutError():
            return "it did not answer in time"
        case aiohttp.ClientPayloadError():
            return "the connection broke"
        case _:
            return str(error)


class _Limit:
    """Admits requests in order. A 429 halves the number in flight, and successes slowly raise it again."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.allowed = float(most)
        self._in_flight = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def __aenter__(self) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # It was admitted just before its task was cancelled.
                await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._in_flight -= 1
        self._admit()

    def _admit(self) -> None:
        while self._waiting and self._in_flight < int(self.allowed):
            if not (turn := self._waiting.popleft()).cancelled():
                self._in_flight += 1
                turn.set_result(None)

    def note(self, status: int) -> None:
        if status == 429:
            self.allowed = max(1, self.allowed / 2)
        elif status < 500:
            self.allowed = min(self.most, self.allowed + 1 / self.allowed)


class ApiServer:
    """Use it as `async with ApiServer(Login(kubeconfig), monitor) as server`."""

    def __init__(self, login: Login, monitor: Monitor | None = None, in_flight: int = IN_FLIGHT) -> None:
        self.login, self.monitor = login, monitor or Monitor()
        self.writable_until = math.inf
        """The time on `time.monotonic` after which no write is sent. The holder of a Lease keeps moving it."""
        self._limit = _Limit(in_flight)
        self._renewal: asyncio.Task[None] | None = None
        self._replies = self.monitor.counter("api_requests", "Requests, by status; 0 is no reply.", ["method", "code"])
        allowed = self.monitor.gauge("api_requests_allowed", "The present limit on requests in flight.")
        allowed.set_function(lambda: int(self._limit.allowed))

    async def __aenter__(self) -> Self:
        self._credentials: Credentials = await asyncio.to_thread(self.login.credentials)
        self._renewed = time.monotonic()
        self.url = self._credentials.url
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=_TIMEOUT,
            headers={"Accept": JSON, "User-Agent": "schedlog"},
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=2**20,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def may_write(self) -> bool:
        """Ask just before each write: a process that was frozen may wake to find that its Lease has lapsed."""
        return time.monotonic() <= self.writable_until

    async def get(self, path: str, shape: type[T], params: Mapping[str, str] | None = None) -> T:
        """Reads one object or one list."""
        return self.decode(await self.request("GET", path, params=params), shape)

    async def cluster_id(self) -> str:
        """Returns the UID of `kube-system`, which tells one cluster from another. It waits out an outage."""
        reply = await self.request("GET", "/api/v1/namespaces/kube-system", patience_s=3600)
        return self.decode(reply, Namespace).metadata.uid

    def decode(self, reply: bytes | msgspec.Raw, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(reply, type=shape)
        except msgspec.DecodeError as error:
            raise ApiError(f"{self.url} does not answer as a Kubernetes API server does: {error}.") from error

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str | None = None,
        patience_s: float = PATIENCE_S,
        urgent: bool = False,
    ) -> bytes:
        """Returns the body of a successful reply, or raises an `ApiError`. A PATCH is by default a merge patch.

        After a 429, a 5xx or no reply it tries again for `patience_s`, so a write that worked can end in `Conflict` or
        `NotFound`. An `urgent` request passes the limit on requests in flight, and `writable_until`.
        """
        data = None if body is None else msgspec.json.encode(body)
        content_type = content_type or (MERGE_PATCH if method == "PATCH" else JSON)
        pauses, give_up = back_off(), None
        while True:
            try:
                async with nullcontext() if urgent else self._limit:
                    if method != "GET" and not urgent and not self.may_write():
                        raise Unavailable("Nothing is written to the cluster until the Lease is renewed.")
                    async with self.open(method, path, params, data, content_type) as reply:
                        return await reply.read()
            except Unavailable as error:
                pause_s = error.retry_after_s + next(pauses)
                give_up = give_up or time.monotonic() + patience_s
                if isinstance(error, Unauthorized) or time.monotonic() + pause_s > give_up:
                    raise
            await asyncio.sleep(pause_s)

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        params: Mapping[str, str] | None = None,
        data: bytes | None = None,
        content_type: str = JSON,
    ) -> AsyncGenerator[aiohttp.ClientResponse]:
        """Makes one attempt, outside the limit, and yields a successful reply whose body is still to be read."""
        if time.monotonic() - self._renewed > _TOKEN_AGE_S:
            self._renew()  # Meanwhile the old token is still good.
        try:
            reply = await self._send(method, path, params, data, content_type)
            if reply.status == 401:
                reply.release()
                await asyncio.shield(self._renew())
                reply = await self._send(method, path, params, data, content_type)
            async with reply:
                if reply.status >= 300:
                    raise self._error(method, path, reply, await reply.read())
                yield reply
        except (aiohttp.ClientError, OSError) as error:
            self._replies.labels(method, 0).inc()
            place = f"the API server {self.url}, from {self.login.source}"
            raise Unavailable(f"Cannot reach {place}: {_cause_of(error).rstrip('.')}.") from error

    async def _send(
        self, method: str, path: str, params: Mapping[str, str] | None, data: bytes | None, content_type: str
    ) -> aiohttp.ClientResponse:
        using = self._credentials
        reply = await self._session.request(
            method,
            self.url + path,
            params=params,
            data=data,
            headers={"Content-Type": content_type} | ({"Authorization": t} if (t := using.authorization) else {}),
            ssl=using.tls,
            server_hostname=using.tls_name,
            proxy=using.proxy,
            allow_redirects=False,
        )
        self._replies.labels(method, reply.status).inc()
        self._limit.note(reply.status)
        return reply

    def _renew(self) -> asyncio.Task[None]:
        """Requests that want new credentials at the same time share one run of the credential plugin."""

        async def renew() -> None:
            try:
                self._credentials = await asyncio.to_thread(self.login.credentials)
                self.monitor.report("credentials", None)
            except BadCredentials as error:
                self.monitor.report("credentials", str(error))
            self._renewed = time.monotonic()

        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.create_task(renew())
        return self._renewal

    def _error(self, method: str, path: str, reply: aiohttp.ClientResponse, body: bytes) -> ApiError:
        status, message = reply.status, reply.reason or ""
        with suppress(msgspec.DecodeError):  # A 429, or a proxy's error, is not JSON.
            message = msgspec.json.decode(body, type=Status).message or message
        if status == 401:
            text = f"The API server {self.url} does not accept the credentials of {self.login.source} (401)."
        else:
            text = f"The API server {self.url} answered {method} {path} with {status}: {message.rstrip('.')}."
        wait = reply.headers.get("Retry-After", "")
        kind = _ERRORS.get(status, Unavailable if status >= 500 else Refused)
        return kind(text, status, message, int(wait) if wait.isdecimal() else 0)
