"""Keeps the log from anyone but the person who started the page, and from other sites in that person's browser."""

import hmac
from dataclasses import dataclass
from typing import Final
from urllib.parse import urlsplit

from fastapi import Response
from fastapi.requests import HTTPConnection
from fastapi.responses import PlainTextResponse, RedirectResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOOPBACK_NAMES: Final = ("localhost", "127.0.0.1", "::1")
_HEADERS: Final = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def _name_in(host_header: str) -> str | None:
    try:
        return urlsplit(f"//{host_header}").hostname
    except ValueError:
        return None


@dataclass(frozen=True)
class Guard:
    """Decides which requests may reach the page, and adds security headers to each response.

    With a token, a request must carry it. Without one, the Host header must be a loopback name, which stops a site
    whose own name has been pointed at 127.0.0.1 (DNS rebinding). Any port will do, so that a tunnel works.
    """

    host: str
    port: int
    token: str | None

    def around(self, app: ASGIApp) -> ASGIApp:
        """Returns plain ASGI middleware, since Starlette's simpler kind raises if a reader leaves too early."""

        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            caching = "no-store" if scope["path"].startswith("/api/") else "no-cache"

            async def send_with_headers(message: Message) -> None:
                if message["type"] == "http.response.start":
                    MutableHeaders(scope=message).update({**_HEADERS, "Cache-Control": caching})
                await send(message)

            await (self._turn_away(HTTPConnection(scope)) or app)(scope, receive, send_with_headers)

        return guarded

    def _turn_away(self, request: HTTPConnection) -> Response | None:
        if request.headers.get("sec-fetch-site") in ("cross-site", "same-site") and request.scope["path"] != "/":
            return PlainTextResponse("Another site may link to this page, and no more.", 403)
        if self.token is None:
            if _name_in(request.headers.get("host", "")) in (*_LOOPBACK_NAMES, self.host):
                return None
            return PlainTextResponse("This page answers only to localhost. For another name it needs a token.", 403)
        cookie = f"schedlog-{self.port}"  # Browsers share cookies between ports.
        if self._matches(request.query_params.get("token")) and request.scope["path"] == "/":
            # The token leaves the address, so that a copied link does not carry it.
            response = RedirectResponse(f"./?{request.url.remove_query_params('token').query}".rstrip("?"), 303)
            response.set_cookie(cookie, self.token, httponly=True, samesite="lax")
            return response
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self._matches(request.cookies.get(cookie)) or self._matches(bearer):
            return None
        text = "This page needs its token. Open the link that `schedlog ui` printed, then this one again."
        return PlainTextResponse(text, 401, {"WWW-Authenticate": "Bearer"})

    def _matches(self, offered: str | None) -> bool:
        return bool(offered and self.token and hmac.compare_digest(offered.encode(), self.token.encode()))
