"""Asks a running YuniKorn. No error holds more of the URL than its host and port."""

from base64 import b64encode
from http.client import HTTPException
from typing import Final, TypeVar
from urllib.error import HTTPError, URLError
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit
from urllib.request import Request, urlopen

import msgspec

from ....common.errors import SchedlogError
from .documents import MAX_TEXT
from .dumps import DumpedApp, WireDump
from .records import Batch, Record

T = TypeVar("T")

PAGE: Final = 10_000
_TIMEOUT_S: Final = 30
_HINTS: Final = {
    401: " It wants credentials.",
    404: " Give the address of YuniKorn's REST service, by default on port 9080. Before 1.4 it has no events.",
    500: " YuniKorn answers so when event tracking is switched off.",
}


class NoAnswer(SchedlogError):
    def __init__(self, text: str, status: int | None = None) -> None:
        super().__init__(text)
        self.status = status


class Rest:
    """The URL is the service's, or one of its endpoints. Its user, password and query go with every request."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
        except ValueError:
            raise SchedlogError("YuniKorn's URL must look like http://HOST:9080.") from None
        if "@" in parts.path + parts.fragment:
            raise SchedlogError("In YuniKorn's URL, write / as %2F, # as %23 and @ as %40 within a password or a path.")
        self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self._base = self.name + parts.path.partition("/ws/v1")[0].partition("/debug/")[0].rstrip("/")
        self._query = [pair for pair in parse_qsl(parts.query) if pair[0] not in ("start", "count")]
        self._login = parts.username and f"{unquote(parts.username)}:{unquote(parts.password or '')}"

    def _get(self, path: str, shape: type[T], **query: int) -> T:
        try:
            request = Request(f"{self._base}{path}?{urlencode([*self._query, *query.items()])}".removesuffix("?"))
            if self._login:
                request.add_unredirected_header("Authorization", f"Basic {b64encode(self._login.encode()).decode()}")
            with urlopen(request, timeout=_TIMEOUT_S) as reply:
                return msgspec.json.decode(reply.read(MAX_TEXT), type=shape)
        except HTTPError as error:
            error.close()
            text = f"{self.name} answered {error.code} for {path}.{_HINTS.get(error.code, '')}"
            raise NoAnswer(text, error.code) from None
        except (msgspec.DecodeError, RecursionError):
            raise NoAnswer(f"What {self.name} answered for {path} is not YuniKorn's reply.") from None
        except (OSError, HTTPException, ValueError) as error:
            cause = error.reason if isinstance(error, URLError) else error
            reason = getattr(cause, "strerror", None) or type(cause).__name__  # Its text may quote the URL.
            raise NoAnswer(f"Cannot reach YuniKorn at {self.name}: {reason}.") from None

    def _batch(self, start: int, count: int) -> Batch:
        return self._get("/ws/v1/events/batch", Batch, start=start, count=count)

    def page(self, start: int) -> tuple[Batch, list[Record]]:
        """The records from id `start` on, without the stray ones that a wrapped buffer appends."""
        batch = self._batch(start, PAGE)
        records = batch.records or []
        if 0 < batch.stray < len(records) < batch.highest + 1 - start:
            # The server's own cap may be below our count, so the length does not tell: see if it ends with the newest.
            newest = self._batch(batch.highest, 1).records
            if not newest or newest[0] == records[-1]:
                records = records[: -batch.stray]
        shared: dict[object, object] = {}
        return batch, [record.compact(shared) for record in records[:PAGE]]

    def dump(self) -> WireDump:
        try:
            return self._get("/debug/fullstatedump", WireDump)
        except NoAnswer as error:
            if error.status != 404:
                raise
        return self._get("/ws/v1/fullstatedump", WireDump)

    def app(self, partition: str, name: str) -> DumpedApp | None:
        try:
            return self._get(f"/ws/v1/partition/{quote(partition, '')}/application/{quote(name, '')}", DumpedApp)
        except NoAnswer as error:
            if error.status is None:
                raise
            return None
