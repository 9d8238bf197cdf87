"""Explains why connections fail. The library only logs the cause, tries again and reports a timeout."""

import socket
import ssl
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any, Final

from .patches import Address, is_bootstrapped, observe_connections

_errors: Final[Any] = import_module("kafka.errors")

_DROPS: Final = 3  # One dropped connection may be a broker that is stopping.
_PROBE_TIMEOUT_S: Final = 1
_API_VERSIONS: Final = struct.pack(">ihhih", 10, 18, 0, 7, -1)  # Size, key, version, correlation id, no client id.
_TLS_ALERT: Final = b"\x15\x03"
# OpenSSL's X509_V_ERR codes.
_UNKNOWN_CA: Final = (2, 18, 19, 20, 21)
_WRONG_NAME: Final = (62, 64)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yields the error, then those that the library has wrapped in it."""
    if error is not None:
        yield error
        wrapped = (argument for argument in error.args if isinstance(argument, BaseException))
        yield from causes(next(wrapped, None))


class ConnectionMonitor:
    """Remembers how one client's connections failed, to tell wrong settings from an outage."""

    def __init__(self, net_client: Any, protocol: str, timeout_s: float) -> None:
        self._net_client, self._protocol = net_client, protocol
        self._refusals: dict[Address, str] = {}
        self._drops: Counter[Address] = Counter()
        self._greeted: set[Address] = set()  # These answered the first request, which needs no login.
        self.unreachable: set[str] = set()
        observe_connections(net_client, self, timeout_s)

    def opened(self, address: Address) -> None:
        self._greeted.add(address)
        self._refusals.pop(address, None)
        self.unreachable.discard(_name(address))

    def failed(self, address: Address, error: BaseException, dropped: bool, closing: bool) -> None:
        """`dropped` means that a bootstrap server accepted and then hung up, and `closing` that the client closed."""
        if refusal := _refusal(_name(address), error):
            self._refusals[address] = refusal
        elif dropped:
            self._drops[address] += 1
        elif not closing:
            self.unreachable.add(_name(address))

    def is_refused_by(self, address: Address) -> bool:
        return address in self._refusals or self._drops[address] >= _DROPS

    def diagnosis(self) -> str | None:
        """Says what is wrong with the settings, or returns None if all that was seen fits an outage."""
        if refusals := list(self._refusals.values()):
            return refusals[0]
        dropping = [address for address, count in list(self._drops.items()) if count >= _DROPS]
        return self._mismatch(dropping[0]) if dropping and not is_bootstrapped(self._net_client) else None

    def _mismatch(self, address: Address) -> str | None:
        name, tls = _name(address), "SSL" in self._protocol
        if address in self._greeted:
            if "SASL" in self._protocol:
                return None
            wanted = "SASL_SSL" if tls else "SASL_PLAINTEXT"
            return f"{name} wants a login. Set security.protocol to {wanted}, with a mechanism, user and password."
        reply = _probe(address)
        if not tls and reply.startswith(_TLS_ALERT):
            return f"{name} speaks TLS and this client does not. Set security.protocol to SSL or SASL_SSL."
        if tls and reply[4:8] == _API_VERSIONS[8:12]:
            return f"{name} does not speak TLS, which security.protocol asks for. Use the broker's TLS port."
        return None


def _name(address: Address) -> str:
    return "{}:{}".format(*address)


def _probe(address: Address) -> bytes:
    """Returns the start of the reply to a plaintext request that says nothing about us."""
    with suppress(OSError), socket.create_connection(address, _PROBE_TIMEOUT_S) as connection:
        connection.sendall(_API_VERSIONS)
        return connection.recv(8)
    return b""


def _refusal(name: str, error: BaseException) -> str | None:
    for cause in causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return _distrust(name, cause)
        if isinstance(cause, ssl.SSLError) and "ALERT" in (reason := cause.reason or ""):
            if "CERTIFICATE" in reason or "UNKNOWN_CA" in reason:
                return f"{name} wants a client certificate from a CA that it trusts. Check ssl.keystore.location."
            if "INTERNAL_ERROR" not in reason:
                return f"{name} refused the TLS handshake ({reason}). Check TLS versions and the client certificate."
        if isinstance(cause, _errors.SaslAuthenticationFailedError):
            return f"{name} refused the user name or password."
        if isinstance(cause, _errors.UnsupportedSaslMechanismError):
            return f"{name} does not offer the sasl.mechanism that is set."
        if isinstance(cause, _errors.IllegalSaslStateError):
            return f"{name} takes no SASL login. Check the port and security.protocol."
    return None


def _distrust(name: str, error: ssl.SSLCertVerificationError) -> str:
    if error.verify_code in _UNKNOWN_CA:
        return f"the certificate of {name} is from an unknown CA. Set ssl.truststore.location to the CA's PEM file."
    if error.verify_code in _WRONG_NAME:
        return f"the certificate of {name} is for another host name. Use a name that the certificate lists."
    return f"the certificate of {name} is not valid: {error.verify_message}."
