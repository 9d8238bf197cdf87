"""Reads the Kafka security settings from a properties file and the environment, and makes TLS and SASL options.

A setting that cannot be honoured is an error, and no message quotes a value.
"""

import os
import re
import ssl
from base64 import b64decode
from collections.abc import Iterator, Sequence
from typing import Any, Final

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

_PROTOCOLS: Final = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_MECHANISMS: Final = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_TLS_VERSIONS: Final = {"TLSV1.2": ssl.TLSVersion.TLSv1_2, "TLSV1.3": ssl.TLSVersion.TLSv1_3}

_JAAS_OPTION: Final = r"""\s*(\w+)\s*=\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s"';=]++)"""
_JAAS: Final = re.compile(rf"[\w.]*\.(?:Plain|Scram)LoginModule\s+(?i:required)\b((?:{_JAAS_OPTION})*+)\s*;?")
_CERTIFICATE: Final = re.compile(r"-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----")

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


Settings = dict[str, Secret]


def security_options() -> dict[str, Any]:
    """Returns options for a kafka-python client. Files are read each time, to pick up renewed certificates."""
    settings = client_settings()
    protocol = _choice(settings, "security.protocol", _PROTOCOLS, "PLAINTEXT")
    _choice(settings, "basic.auth.credentials.source", ("USER_INFO", "URL"), "URL")
    options: dict[str, Any] = {"security_protocol": protocol}
    for layer, options_of in (("SSL", _tls_options), ("SASL", _sasl_options)):
        if layer in protocol:
            options |= options_of(settings)
        elif unused := sorted(name for name in settings if name.startswith(layer.lower())):
            wanted = " or ".join(each for each in _PROTOCOLS if layer in each)
            raise SchedlogError(
                f"The Kafka setting {unused[0]} would have no effect with {protocol}. "
                f"Set security.protocol to {wanted}, or remove it."
            )
    return options


def _choice(settings: Settings, name: str, choices: Sequence[str], default: str = "") -> str:
    value = settings.get(name, default).strip().upper()
    if value not in choices:
        raise SchedlogError(f"The Kafka setting {name} must be one of {', '.join(filter(None, choices))}.")
    return value


def _sasl_options(settings: Settings) -> dict[str, Any]:
    mechanism = _choice(settings, "sasl.mechanism", _MECHANISMS)
    login = _jaas_login(settings["sasl.jaas.config"]) if "sasl.jaas.config" in settings else {}
    user, password = (settings.get(f"sasl.{part}", login.get(part)) for part in ("username", "password"))
    if not user or not password:
        raise SchedlogError("SASL needs the Kafka settings sasl.username and sasl.password, or sasl.jaas.config.")
    if mechanism != "PLAIN":
        user = Secret(user.replace("=", "=3D").replace(",", "=2C"))  # RFC 5802 asks for it, and the library does not.
    return {"sasl_mechanism": mechanism, "sasl_plain_username": user, "sasl_plain_password": password}


def _jaas_login(config: Secret) -> Settings:
    """Returns the user name and password from a Java client's JAAS entry."""
    entry = _JAAS.fullmatch(config.strip())
    login = {
        name: Secret(unescape(value[1:-1]) if value[0] in "\"'" else value)
        for name, value in re.findall(_JAAS_OPTION, entry[1] if entry else "")
    }
    if login.keys() != {"username", "password"}:
        raise SchedlogError(
            "The Kafka setting sasl.jaas.config must be a PlainLoginModule or a ScramLoginModule with two options: "
            'org.apache.kafka.common.security.scram.ScramLoginModule required username="..." password="...";'
        )
    return login


def _tls_options(settings: Settings) -> dict[str, Any]:
    for name in ("ssl.truststore.type", "ssl.keystore.type"):
        if settings.get(name, "PEM").upper() != "PEM":
            raise SchedlogError(f"The Kafka setting {name} must be PEM. {PEM_ONLY}")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    identification = _choice(settings, "ssl.endpoint.identification.algorithm", ("HTTPS", "NONE", ""), "HTTPS")
    context.check_hostname = identification == "HTTPS"
    _limit_versions(context, settings)
    _trust(context, settings)
    _identify(context, settings)
    return {"ssl_context": context}


def _limit_versions(context: ssl.SSLContext, settings: Settings) -> None:
    """Sets the TLS versions to allow. As in Java, ssl.protocol names the newest one."""
    newest = _TLS_VERSIONS.get(
        _choice(settings, "ssl.protocol", ("TLS", *_TLS_VERSIONS), "TLS"), ssl.TLSVersion.TLSv1_3
    )
    enabled = settings.get("ssl.enabled.protocols", ",".join(_TLS_VERSIONS)).upper().replace(",", " ").split()
    versions = [version for name, version in _TLS_VERSIONS.items() if name in enabled and version <= newest]
    if not versions:
        raise SchedlogError("The Kafka settings ssl.enabled.protocols and ssl.protocol must allow TLSv1.2 or TLSv1.3.")
    context.minimum_version, context.maximum_version = min(versions), max(versions)


def _file(settings: Settings, name: str, role: str) -> str | None:
    """Returns the path that a setting names, or None if it is not set. The file must be readable."""
    if name not in settings:
        return None
    path = os.path.expanduser(settings[name])
    if not os.access(path, os.R_OK):
        shown = "" if "-----" in path else f" {path}"  # A key may have been pasted in place of its path.
        raise SchedlogError(f"Cannot read Kafka's {role} file{shown}: it is missing, or this user may not read it.")
    return path


def _trust(context: ssl.SSLContext, settings: Settings) -> None:
    """Loads the CA certificates that the settings name, or else the system's."""
    path, inline = _file(settings, "ssl.truststore.location", "CA"), settings.get("ssl.truststore.certificates")
    try:
        if path:
            context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))
        if inline is not None:  # A properties file joins the lines of a certificate, which OpenSSL would refuse.
            path = "ssl.truststore.certificates"
            context.load_verify_locations(cadata=b"".join(map(b64decode, _CERTIFICATE.findall(unescape(inline)))))
    except (OSError, ValueError):
        raise SchedlogError(f"There is no CA certificate in {path}. {PEM_ONLY}") from None
    if not path:
        context.load_default_certs()


def _identify(context: ssl.SSLContext, settings: Settings) -> None:
    """Loads the client's own certificate and key, if the settings name them."""
    certificate = _file(settings, "ssl.keystore.location", "client certificate")
    key = _file(settings, "ssl.key.location", "client key")
    if not certificate:
        if key or "ssl.key.password" in settings:
            raise SchedlogError("A client key needs ssl.certificate.location, or ssl.keystore.location, beside it.")
        return
    try:
        # With no password at all, OpenSSL would ask the terminal for one.
        context.load_cert_chain(certificate, key, settings.get("ssl.key.password", ""))
    except (OSError, ValueError):
        raise SchedlogError(
            f"Cannot load the client certificate {certificate}: its key is missing, belongs to another certificate, "
            f"or does not open with ssl.key.password. {PEM_ONLY}"
        ) from None
