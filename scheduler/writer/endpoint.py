"""Serves /metrics and /healthz."""

import json
import re
import socket
import socketserver
import threading
from collections.abc import Generator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from typing import Any, Final

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ...common.errors import SchedlogError
from .monitor import Monitor

LOOPBACK: Final = "127.0.0.1"
_ADDRESS: Final = re.compile(r"(?:(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9._-]*)):)?([0-9]{1,5})")
_SHUTDOWN_POLL_S: Final = 0.1


def _parse(address: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address.strip())
    if not match or int(match[3]) > 65_535:
        raise SchedlogError(f"--metrics takes PORT or HOST:PORT, such as 9464 or 0.0.0.0:9464, not {address!r}.")
    return match[1] or match[2] or LOOPBACK, int(match[3])


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, host: str, port: int, monitor: Monitor) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.monitor = monitor
        super().__init__((host, port), _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A scraper that hangs up is no news, and a traceback would spoil the JSON on stderr."""


class _Handler(BaseHTTPRequestHandler):
    timeout = 10

    def do_GET(self) -> None:
        assert isinstance(self.server, _Server)
        monitor, path = self.server.monitor, self.path.partition("?")[0]
        if path == "/metrics":
            self._reply(200, CONTENT_TYPE_LATEST, generate_latest(monitor.registry))
        elif path == "/healthz":
            health = monitor.health()
            self._reply(200 if health["ok"] else 503, "application/json", json.dumps(health).encode() + b"\n")
        else:
            self._reply(404, "text/plain", b"Try /metrics or /healthz.\n")

    def _reply(self, status: int, content_type: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes are not logged."""


@contextmanager
def serving_metrics(address: str, monitor: Monitor) -> Generator[str]:
    """Yields the URL. Port 0 is any free one."""
    host, port = _parse(address)
    try:
        server = _Server(host, port, monitor)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", error)
        raise SchedlogError(f"Cannot serve metrics on {host}:{port}: {cause}. Choose another --metrics.") from error
    with server:
        threading.Thread(target=server.serve_forever, args=[_SHUTDOWN_POLL_S], name="metrics", daemon=True).start()
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_address[1]}"
        finally:
            server.shutdown()
