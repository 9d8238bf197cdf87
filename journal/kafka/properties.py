"""Read the Kafka client's settings from a properties file and the environment. No message quotes a value."""

import os
import re
from collections.abc import Iterator
from typing import Final

from ...common.errors import SchedlogError
from ...common.names import close_matches
from ...common.text import read_text

PREFIX: Final = "SCHEDLOG_KAFKA_"
FILE_VARIABLE: Final = f"{PREFIX}CONFIG"
MAX_FILE_BYTES: Final = 2**20

_JAVA: Final = {
    "basic.auth.credentials.source",
    "basic.auth.user.info",
    "sasl.jaas.config",
    "sasl.mechanism",
    "security.protocol",
    "ssl.enabled.protocols",
    "ssl.endpoint.identification.algorithm",
    "ssl.key.password",
    "ssl.keystore.location",
    "ssl.keystore.type",
    "ssl.protocol",
    "ssl.truststore.certificates",
    "ssl.truststore.location",
    "ssl.truststore.type",
}
# librdkafka's names, each with the name that it is kept under. Its files have no escapes.
_LIBRDKAFKA: Final = {
    "sasl.mechanisms": "sasl.mechanism",
    "sasl.password": "sasl.password",
    "sasl.username": "sasl.username",
    "ssl.ca.location": "ssl.truststore.location",
    "ssl.ca.pem": "ssl.truststore.certificates",
    "ssl.certificate.location": "ssl.keystore.location",
    "ssl.key.location": "ssl.key.location",
}
_STORE_PASSWORDS: Final = ("ssl.keystore.password", "ssl.truststore.password")
_SECURITY: Final = re.compile(r"\b(ssl|sasl|security|auth)\b")
# A file shared with other clients holds tuning too. The log's guarantees rest on ours, so theirs is passed over.
_TUNING: Final = re.compile(
    r"acks|retries|debug|bootstrap\.servers|metadata\.broker\.list|schema\.registry\.url|isolation\.level"
    r"|(auto|batch|buffer|client|compression|enable|fetch|group|key|max|partition|transactional|value)\.[a-z.]+"
    r"|[a-z.]+\.(ms|bytes)"
)
_KUBERNETES: Final = re.compile(rf"{PREFIX}(PORT|SERVICE)(_|$)")  # Set in every pod by a service named schedlog-kafka.
_ENTRY: Final = re.compile(r"([^\s=:]*)\s*[=:]?\s*(.*)")
_ESCAPE: Final = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")

PEM_ONLY: Final = "Key and trust stores must be PEM files: `openssl pkcs12 -in STORE.p12 -out STORE.pem` converts one."


class Secret(str):
    """Text that stays out of a printed dict or a traceback's variables."""

    def __repr__(self) -> str:
        return "'***'"


def unescape(text: str) -> str:
    """Replaces Java's backslash escapes with the characters that they stand for."""

    def meaning(match: re.Match[str]) -> str:
        code = match[1]
        return chr(int(code[1:], 16)) if code[1:] else {"n": "\n", "r": "\r", "t": "\t", "f": "\f"}.get(code, code)

    # A character past U+FFFF is written as two escapes.
    return _ESCAPE.sub(meaning, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def client_settings() -> dict[str, Secret]:
    """Returns the security settings, under Java's names where it has one. A variable overrides the file."""
    settings: dict[str, Secret] = {}
    for place, name, value in (*_from_file(), *_from_environment()):
        if name in _JAVA or name in _LIBRDKAFKA:
            settings[_LIBRDKAFKA.get(name, name)] = Secret(value)
        elif _SECURITY.search(name) or not _TUNING.fullmatch(name):
            raise SchedlogError(f"{place}: {_not_understood(name)}")
    return settings


def _not_understood(name: str) -> str:
    if name in _STORE_PASSWORDS:
        return f"{name} is for a JKS or PKCS12 store. {PEM_ONLY}"
    # Anything else may be a piece of a password that strayed onto its own line.
    shown = name if re.fullmatch(r"[a-z]+(\.[a-z]+)+", name) and _SECURITY.search(name) else "this"
    close = close_matches(name[:100], [*_JAVA, *_LIBRDKAFKA], 1, 0.85)
    advice = f"Did you mean {close[0]}?" if close else "docs/kafka.md lists those that it does."
    return f"{shown} is not a Kafka setting that schedlog supports. {advice}"


def _from_environment() -> Iterator[tuple[str, str, str]]:
    for variable in sorted(os.environ):
        if variable.startswith(PREFIX) and variable != FILE_VARIABLE and not _KUBERNETES.match(variable):
            yield variable, variable.removeprefix(PREFIX).lower().replace("_", "."), os.environ[variable]


def _from_file() -> Iterator[tuple[str, str, Secret]]:
    path = os.environ.get(FILE_VARIABLE)
    if path is None:
        return
    lines = enumerate(_read(path).split("\n"), 1)
    for number, line in lines:
        line = line.strip()
        if not line or line[0] in "#!":
            continue
        entry = _ENTRY.match(line)
        assert entry
        name, pieces = entry[1].lower(), [entry[2]]
        if name not in _LIBRDKAFKA:
            while (len(pieces[-1]) - len(pieces[-1].rstrip("\\"))) % 2:
                pieces[-1:] = pieces[-1][:-1], next(lines, (0, ""))[1].strip()
            pieces = [unescape("".join(pieces))]
        yield f"{path}, line {number}", name, Secret(pieces[0])


def _read(path: str) -> Secret:
    if not path or ("=" in path and not os.path.exists(path)):
        raise SchedlogError(f"{FILE_VARIABLE} must be the path of a properties file.")
    text = Secret(read_text(path, f"{FILE_VARIABLE} file", MAX_FILE_BYTES))
    if not text.strip():  # As a failed export leaves it. Going on would mean plaintext.
        raise SchedlogError(f"{path}, which {FILE_VARIABLE} names, is empty.")
    return text
