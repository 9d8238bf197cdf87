"""The HTTP client for services that a user names by URL. No error quotes the URL, which may hold a password."""

from base64 import b64encode
from urllib.parse import quote, unquote, urlsplit


class Unreachable(Exception):
    """No reply came. The message is a short cause, such as "Connection refused"."""


class Untrusted(Unreachable):
    """The server's certificate could not be verified."""


class BadUrl(ValueError):
    """The text is not an http or https URL."""


class UnescapedPassword(BadUrl):
    """There is an @ after the host: a password held a / or a #, so its start was taken for the host."""


class HttpService:
    """A service's address and login. `origin` is the scheme, host and port, and is safe to print.

    A `direct` service is reached with no proxy and no redirect. In any case the login goes to this host alone.
    """

    def __init__(self, url: str, timeout_s: float, *, direct: bool = False) -> None:
        try:
            parts = urlsplit(url.strip())
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
        except ValueError:  # Its message would quote the URL.
            raise BadUrl from None
        if "@" in parts.path + parts.fragment:
            raise UnescapedPassword
        self.origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self.path, self.query, self.fragment = (
            quote(parts.path.rstrip("/"), safe="/%:=,;+"),
            parts.query,
            parts.fragment,
        )
        self.login = unquote(f"{parts.username}:{parts.password or ''}") if parts.username else None
        self._timeout_s, self._direct = timeout_s, direct

    def request(
        self, method: str, path: str, max_bytes: int, body: str | None = None, content_type: str | None = None
    ) -> tuple[int, bytes]:
        """Returns the status and the body of the reply, whatever the status. Raises Unreachable."""
        # These are slow to import, and most commands make no request.
        import ssl
        from http.client import HTTPException
        from urllib import error, request

        opener = request.OpenerDirector()
        handlers: list[request.BaseHandler] = [request.HTTPHandler(), request.UnknownHandler()]
        if self.origin.startswith("https") or not self._direct:
            handlers.append(request.HTTPSHandler())
        if not self._direct:
            handlers += [request.ProxyHandler(), request.HTTPRedirectHandler()]
            handlers += [request.HTTPErrorProcessor(), request.HTTPDefaultErrorHandler()]
        for handler in handlers:
            opener.add_handler(handler)
        try:
            call = request.Request(self.origin + path, body.encode() if body else None, method=method)
            if content_type:
                call.add_header("Content-Type", content_type)
            if self.login:
                call.add_unredirected_header("Authorization", f"Basic {b64encode(self.login.encode()).decode()}")
            with opener.open(call, timeout=self._timeout_s) as reply:
                return reply.status, reply.read(max_bytes)
        except error.HTTPError as refusal:
            refusal.close()
            return refusal.code, b""
        except (OSError, HTTPException, ValueError) as failure:
            cause = failure.reason if isinstance(failure, error.URLError) else failure
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise Untrusted(cause.verify_message) from None
            raise Unreachable(getattr(cause, "strerror", None) or type(cause).__name__) from None
