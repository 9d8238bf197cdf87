"""Registers a log's schema with a registry that speaks Confluent's REST API."""

import json
from contextlib import suppress
from http import HTTPStatus
from typing import Any, Final, NamedTuple

from ...common.errors import SchedlogError
from ...common.http import BadUrl, HttpService, Unreachable, Untrusted
from ...schemas.codec import Codec
from ...schemas.framing import confluent_frame
from ..errors import StoreFailure, StoreUnavailable
from .security import Secret, client_settings

TIMEOUT_S: Final = 5
_LEVEL: Final = "FULL_TRANSITIVE"
_MAX_REPLY_BYTES: Final = 2**20
_CONTENT_TYPE: Final = "application/vnd.schemaregistry.v1+json"
_MAX_QUOTED: Final = 300


class _Reply(NamedTuple):
    status: int
    fields: dict[str, Any]


class Registry:
    """Remembers what it has registered, so a writer that reopens its log needs no registry. Prints with no password."""

    def __init__(self, url: str) -> None:
        try:
            self._service = service = HttpService(url, TIMEOUT_S, direct=True)
            if service.query or service.fragment:
                raise BadUrl
        except BadUrl:
            raise SchedlogError(
                "A registry's URL is http[s]://[user:password@]host[:port][/path]. "
                "In a password, write / ? and # as %2F, %3F and %23."
            ) from None
        self._login = service.login and Secret(service.login)
        self._frames: dict[tuple[str, Codec], bytes] = {}

    def __repr__(self) -> str:
        return self._service.origin + self._service.path

    def codec_of(self, frame: bytes) -> Codec | None:
        """Returns the codec for which `frame_for` gave that frame, without asking the registry."""
        return next((codec for (_, codec), known in self._frames.items() if known == frame), None)

    def frame_for(self, topic: str, codec: Codec) -> bytes:
        if (topic, codec) not in self._frames:
            self._frames[topic, codec] = confluent_frame(self._register(f"{topic}-value", codec.schema_text))
        return self._frames[topic, codec]

    def _register(self, subject: str, schema_text: str) -> int:
        guarded = self._set_level(subject, may_be_missing=True)
        reply = self._call("POST", f"subjects/{subject}/versions", {"schema": schema_text})
        if reply.status == HTTPStatus.CONFLICT:
            raise StoreFailure(
                f"The subject {subject} in the registry at {self} holds a schema that is not compatible with the "
                "log's. Delete the subject, or give the log another name."
            )
        schema_id = reply.fields.get("id")
        if reply.status != HTTPStatus.OK or not isinstance(schema_id, int) or not 0 <= schema_id < 2**31:
            raise self._refusal(f"register {subject}", reply)
        if not guarded:
            self._set_level(subject, may_be_missing=False)
        return schema_id

    def _set_level(self, subject: str, may_be_missing: bool) -> bool:
        """Sets the compatibility level and says if that worked. Some registries need the subject to exist first."""
        if self._call("GET", f"config/{subject}").fields.get("compatibilityLevel") == _LEVEL:
            return True  # So an account without the right to change it will do.
        reply = self._call("PUT", f"config/{subject}", {"compatibility": _LEVEL})
        if reply.status != HTTPStatus.OK and not (may_be_missing and reply.status == HTTPStatus.NOT_FOUND):
            raise self._refusal(f"set {subject} to {_LEVEL}", reply)
        return reply.status == HTTPStatus.OK

    def _refusal(self, action: str, reply: _Reply) -> StoreFailure:
        start = f"Cannot {action} in the registry at {self} (HTTP {reply.status})"
        if reply.status == HTTPStatus.UNAUTHORIZED:
            return StoreFailure(f"{start}: the user name or password is missing or wrong.")
        if reply.status == HTTPStatus.FORBIDDEN:
            return StoreFailure(f"{start}: this user may not.")
        if reply.status >= HTTPStatus.INTERNAL_SERVER_ERROR or reply.status == HTTPStatus.TOO_MANY_REQUESTS:
            return StoreUnavailable(f"{start}: it is failing or busy.")
        if reply.status == HTTPStatus.UNPROCESSABLE_ENTITY:
            return StoreFailure(f"{start}: {str(reply.fields.get('message'))[:_MAX_QUOTED]!r}.")
        return StoreFailure(
            f"{start}: Confluent's API is not at that URL. Check the scheme and the path; "
            "Apicurio has it under /apis/ccompat/v6 or v7."
        )

    def _call(self, method: str, path: str, fields: dict[str, str] | None = None) -> _Reply:
        service, sent = self._service, json.dumps(fields) if fields else None
        service.login = self._login or client_settings().get("basic.auth.user.info")
        try:
            status, body = service.request(method, f"{service.path}/{path}", _MAX_REPLY_BYTES, sent, _CONTENT_TYPE)
        except Untrusted as cause:
            raise StoreFailure(
                f"Cannot trust the registry at {self}: {cause}. SSL_CERT_FILE names a CA of your own."
            ) from None
        except Unreachable as cause:
            raise StoreUnavailable(
                f"No answer from the registry at {self} ({cause}). Check the URL, and that it is running."
            ) from None
        with suppress(ValueError, TypeError, RecursionError):
            return _Reply(status, {**json.loads(body)})
        return _Reply(status, {})
