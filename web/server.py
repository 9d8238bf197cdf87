"""Binds the address, and serves the page until it is told to stop."""

import gc
import ipaddress
import os
import re
import secrets
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Final

import uvicorn

from ..common.errors import SchedlogError
from .backend.time_machine import TimeMachine
from .guard import Guard
from .routes import create_app

DEFAULT_PORT: Final = 8470
TOKEN_VARIABLE: Final = "SCHEDLOG_UI_TOKEN"
_GRACE_S: Final = 1.0
_TOKEN: Final = re.compile(r"[A-Za-z0-9_.~-]{16,200}")


def _listen(host: str, port: int | None) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        if port is None:
            with suppress(OSError):  # Several pages may be open at once.
                return socket.create_server((host, DEFAULT_PORT), family=family)
        return socket.create_server((host, port or 0), family=family)
    except (OSError, TypeError) as error:  # The second is for a name that cannot be one.
        raise SchedlogError(f"Cannot listen on {host}: {getattr(error, 'strerror', error)}.") from None


def _token_for(address: str) -> str | None:
    if (token := os.environ.get(TOKEN_VARIABLE)) and not _TOKEN.fullmatch(token):
        raise SchedlogError(f"{TOKEN_VARIABLE} must be 16 to 200 letters, digits or any of _ . ~ -")
    return token or (None if ipaddress.ip_address(address).is_loopback else secrets.token_urlsafe(24))


def _warm(machine: TimeMachine) -> None:
    """Makes the tables for the log's end and for its past, after which any moment is quick."""
    with suppress(SchedlogError, OSError):  # The page meets the same error, and shows it.
        machine.queues()
        machine.queues("+0s")


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # A thread that folds or audits cannot be stopped, and may have minutes to go. Nothing is lost by not waiting:
        # the log is only read, and a cache survives being cut off.
        deadline = threading.Timer(_GRACE_S, os._exit, [128 + sig])
        deadline.daemon = True
        deadline.start()
        super().handle_exit(sig, frame)


def serve_page(
    location: str | Path, host: str, port: int | None, ready: Callable[[str], None], archive: str | None = None
) -> None:
    """Serves the page, and calls `ready` with its link. Without a `port` it takes the default, or any free one."""
    with TimeMachine(location, archive) as machine, _listen(host, port) as listener:
        machine.span()  # A log that is missing or empty is refused before anything is served.
        address, port = listener.getsockname()[:2]
        guard = Guard(host.lower(), port or 0, _token_for(address))
        name = socket.gethostname() if ipaddress.ip_address(address).is_unspecified else host
        link = f"http://{f'[{name}]' if ':' in name else name}:{port}/"
        # An access log would hold the token.
        config = uvicorn.Config(
            create_app(machine, guard), log_level="warning", access_log=False, server_header=False, lifespan="off"
        )
        gc.freeze()  # Each move leaves a whole state to collect, which need not walk the libraries too.
        threading.Thread(target=_warm, args=[machine], daemon=True).start()
        ready(f"{link}?token={guard.token}" if guard.token else link)
        _Server(config).run([listener])
