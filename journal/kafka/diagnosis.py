"""Why connections fail. The library only logs the cause, tries again and reports a timeout."""

import socket
import ssl
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any, Final

_errors: Final[Any] = import_module("kafka.errors")

_DROPS: Final = 3  # One dropped connection may be a broker that is stopping.
_PROBE_TIMEOUT_S: Final = 1
_API_VERSIONS: Final = struct.pack(">ihhih", 10, 18, 0, 7, -1)  # Size, key, version, correlation id, no client id.
_TLS_ALERT: Final = b"\x15\x03"
# OpenSSL's X509_V_ERR codes.
_UNKNOWN_CA: Final = (2, 18, 19, 20, 21)
_WRONG_NAME: Final = (62, 64)

Address = tuple[str, int]


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, then those that the library has wrapped in it."""
    if error is not None:
        yield error
        wrapped = (argument for argument in error.args if isinstance(argument, BaseException))
        yield from causes(next(wrapped, None))


class Witness:
    """Watches one client's connections, and ends its bootstrap once every server has turned it away."""

    def __init__(self, manager: Any, timeout_s: float) -> None:
        self._manager, self._timeout_s = manager, timeout_s
        self._protocol: str = manager.config["security_protocol"]
        self._refusals: dict[Address, str] = {}
        self._drops: Counter[Address] = Counter()
        self._greeted: set[Address] = set()  # These answered the first request, which needs no login.
        self.unreachable: set[str] = set()
        self._connect = manager._connect
        self._get_connection = manager.get_connection
        manager._connect, manager.get_connection = self._watch, self._unless_hopeless
        if "SASL" in self._protocol:
            manager._build_transport = partial(_keeping_last_words, manager._build_transport)

    def _unless_hopeless(self, *arguments: Any, **options: Any) -> Any:
        if (self._refusals or self._drops) and not self._manager.bootstrapped:
            servers = [(node.host, node.port) for node in self._manager.cluster.bootstrap_brokers()]
            if all(server in self._refusals or self._drops[server] >= _DROPS for server in servers):
                raise _errors.KafkaConnectionError("every server turned the client away")
        return self._get_connection(*arguments, **options)

    async def _watch(self, node: Any, connection: Any, **options: Any) -> None:
        address, name, net = (node.host, node.port), f"{node.host}:{node.port}", self._manager._net

        def opened(_: object) -> None:
            self._greeted.add(address)
            self._refusals.pop(address, None)
            self.unreachable.discard(name)

        def failed(error: BaseException) -> None:
            handshake = error.__context__ if "Handshake failed" in str(error) else None
            if refusal := _refusal(name, handshake or error):
                self._refusals[address] = refusal
            elif (handshake or connection.parser) and not self._manager.bootstrapped:
                self._drops[address] += 1
            elif not self._manager.closed:
                self.unreachable.add(name)

        def give_up() -> None:
            if connection.initializing:
                connection.close(_errors.KafkaConnectionError("no answer"))

        connection.init_future.add_callback(opened)
        connection.close_future.add_errback(failed)
        timer = net.call_later(self._timeout_s, give_up)  # The library's TLS handshake has no timeout.
        await self._connect(node, connection, **options)
        net.cancel(timer)

    def verdict(self) -> str | None:
        """What is wrong with the settings, or None if all that was seen fits an outage."""
        for refusal in list(self._refusals.values()):
            return refusal
        dropping = [address for address, count in list(self._drops.items()) if count >= _DROPS]
        return self._mismatch(dropping[0]) if dropping and not self._manager.bootstrapped else None

    def _mismatch(self, address: Address) -> str | None:
        name, tls = "{}:{}".format(*address), "SSL" in self._protocol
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


async def _keeping_last_words(build_transport: Any, *arguments: Any, **options: Any) -> Any:
    """A broker refuses a login and hangs up. If one read finds both, the library throws the refusal away."""
    transport = await build_transport(*arguments, **options)
    receive = transport._sock_recv

    def data_first() -> tuple[bytes, Exception | None]:
        data, error = receive()
        return data, None if data else error  # The next read finds the end again.

    transport._sock_recv = data_first
    return transport


def _probe(address: Address) -> bytes:
    """The start of the reply to a plaintext request that says nothing about us."""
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
