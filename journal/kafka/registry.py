"""Register a log's schema with a registry that speaks Confluent's REST API."""

import json
import ssl
from base64 import b64encode
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, Final, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from ...common.errors import SchedlogError
from ...schemas.codec import Codec
from ...schemas.framing import confluent_frame
from ..errors import StoreFailure, StoreUnavailable
from .properties import Secret, client_settings

TIMEOUT_S: Final = 5
_LEVEL: Final = "FULL_TRANSITIVE"
_MAX_REPLY_BYTES: Final = 2**20
_MAX_QUOTED: Final = 300


class _Reply(NamedTuple):
    status: int
    fields: dict[str, Any]


class Registry:
    """Remembers what it has registered, so a writer that reopens its log needs no registry. Prints with no password."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url.strip())
            port = parts.port
        except ValueError:  # Its message would quote the URL.
            parts, port = urlsplit(""), None
        # An @ after the host means that a password held a / ? or #, and that its start was taken for the host.
        stray = "@" in parts.path or parts.query or parts.fragment
        if parts.scheme not in ("http", "https") or not parts.hostname or stray:
            raise SchedlogError(
                "A registry's URL is http[s]://[user:password@]host[:port][/path]. "
                "In a password, write / ? and # as %2F, %3F and %23."
            )
        self._tls = parts.scheme == "https"
        self._host, self._port = parts.hostname, port or (443 if self._tls else 80)
        self._path = quote(parts.path.rstrip("/"), safe="/%")
        self._login = Secret(unquote(f"{parts.username}:{parts.password or ''}")) if parts.username else None
        self._url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{self._path}"
        self._frames: dict[tuple[str, Codec], bytes] = {}

    def __repr__(self) -> str:
        return self._url

    def codec_of(self, frame: bytes) -> Codec | None:
        """The codec for which `frame_for` has returned that frame. The registry is not asked."""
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
        """Some registries take a level only for a subject that exists."""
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
        """No redirect is followed, so the password goes to this host alone."""
        headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
        if login := self._login or client_settings().get("basic.auth.user.info"):
            headers["Authorization"] = Secret(f"Basic {b64encode(login.encode()).decode()}")
        connection_type = HTTPSConnection if self._tls else HTTPConnection
        try:
            with closing(connection_type(self._host, self._port, timeout=TIMEOUT_S)) as connection:
                connection.request(method, f"{self._path}/{path}", json.dumps(fields) if fields else None, headers)
                response = connection.getresponse()
                status, body = response.status, response.read(_MAX_REPLY_BYTES)
        except ssl.SSLCertVerificationError as error:
            raise StoreFailure(
                f"Cannot trust the registry at {self}: {error.verify_message}. SSL_CERT_FILE names a CA of your own."
            ) from None
        except (OSError, HTTPException, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise StoreUnavailable(
                f"No answer from the registry at {self} ({cause}). Check the URL, and that it is running."
            ) from None
        with suppress(ValueError, TypeError, RecursionError):
            return _Reply(status, {**json.loads(body)})
        return _Reply(status, {})
