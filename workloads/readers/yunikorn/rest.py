"""Asks a running YuniKorn. No error holds more of the URL than its host and port."""

from typing import Final, TypeVar
from urllib.parse import parse_qsl, quote, urlencode

import msgspec

from ....common.errors import SchedlogError
from ....common.http import BadUrl, HttpService, UnescapedPassword, Unreachable
from .documents import MAX_TEXT
from .dumps import DumpedApp, WireDump
from .records import Batch, EventRecord

T = TypeVar("T")

PAGE: Final = 10_000
_TIMEOUT_S: Final = 30
_HINTS: Final = {
    401: " It wants credentials.",
    404: " Give the address of YuniKorn's REST service, by default on port 9080. Before 1.4 it has no events.",
    500: " YuniKorn answers so when event tracking is switched off.",
}


class NoAnswer(SchedlogError):
    """YuniKorn gave no usable reply. `status` is the HTTP status, if it refused the request."""

    def __init__(self, text: str, status: int | None = None) -> None:
        super().__init__(text)
        self.status = status


class RestClient:
    """The URL is the service's, or one of its endpoints. Its user, password and query go with every request."""

    def __init__(self, url: str) -> None:
        try:
            self._service = service = HttpService(url, _TIMEOUT_S)
        except UnescapedPassword:
            raise SchedlogError(
                "In YuniKorn's URL, write / as %2F, # as %23 and @ as %40 within a password or a path."
            ) from None
        except BadUrl:
            raise SchedlogError("YuniKorn's URL must look like http://HOST:9080.") from None
        self.name = service.origin
        self._base = service.path.partition("/ws/v1")[0].partition("/debug/")[0].rstrip("/")
        self._query = [pair for pair in parse_qsl(service.query) if pair[0] not in ("start", "count")]

    def _get(self, path: str, shape: type[T], **query: int) -> T:
        target = f"{self._base}{path}?{urlencode([*self._query, *query.items()])}".removesuffix("?")
        try:
            status, body = self._service.request("GET", target, MAX_TEXT)
        except Unreachable as cause:
            raise NoAnswer(f"Cannot reach YuniKorn at {self.name}: {cause}.") from None
        if status >= 300:
            raise NoAnswer(f"{self.name} answered {status} for {path}.{_HINTS.get(status, '')}", status)
        try:
            return msgspec.json.decode(body, type=shape)
        except (ValueError, msgspec.DecodeError, RecursionError):
            raise NoAnswer(f"What {self.name} answered for {path} is not YuniKorn's reply.") from None

    def _batch(self, start: int, count: int) -> Batch:
        return self._get("/ws/v1/events/batch", Batch, start=start, count=count)

    def page(self, start: int) -> tuple[Batch, list[EventRecord]]:
        """Returns the records from id `start` on, without the stray ones that a wrapped buffer appends."""
        batch = self._batch(start, PAGE)
        records = batch.records or []
        if 0 < batch.stray < len(records) < batch.highest + 1 - start:
            # The server's own cap may be below our count, so the length does not tell: see if it ends with the newest.
            newest = self._batch(batch.highest, 1).records
            if not newest or newest[0] == records[-1]:
                records = records[: -batch.stray]
        return batch, [record.compact() for record in records[:PAGE]]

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
