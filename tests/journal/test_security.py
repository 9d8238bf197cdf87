"""TLS and SASL on a real broker, and the settings that ask for them."""

import json
import logging
import socket
import time
import traceback
import uuid
from pathlib import Path

import pytest
from kafka.net.transport import KafkaSSLTransport
from schedlog.common.errors import SchedlogError
from schedlog.journal import StoreFailure, open_store
from schedlog.journal.errors import StoreUnavailable
from schedlog.journal.kafka import clients
from schedlog.journal.kafka.security import client_settings, security_options
from support.certificates import KEY_PASSWORD, PASSWORD, USER, make_certificates
from support.cli import run_cli
from support.journals import asks, read_events, write
from support.live import Writer, answer_to, logged_events, send_raw

SECRET = "Open Sesame"  # In every password here.
CA = "ssl.ca.location=ca.pem\n"
LOGIN = f"sasl.mechanisms=SCRAM-SHA-512\nsasl.username={USER}\nsasl.password={PASSWORD}\n"
SCRAM = f"security.protocol=sasl_ssl\n{CA}{LOGIN}"
TLS = f"security.protocol=SSL\n{CA}"
JAVA = f"""\
# A file as Kafka's own tools take it.
bootstrap.servers=elsewhere:9092
acks=1
session.timeout.ms=45000
security.protocol = SASL_SSL
ssl.truststore.type=PEM
ssl.truststore.location: ca.pem
sasl.mechanism=PLAIN
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \\
    username="{USER}" \\
    password='{PASSWORD}';
"""


@pytest.fixture
def configure(tmp_path, monkeypatch):
    def configure(text):
        path = tmp_path / "client.properties"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        monkeypatch.setenv("SCHEDLOG_KAFKA_CONFIG", str(path))

    return configure


@pytest.fixture
def log_on(kafka_broker, broker_directory, monkeypatch):
    """A new log's location through that listener. The certificates are in the working directory."""
    monkeypatch.chdir(broker_directory)
    addresses, name = json.loads((broker_directory / "listeners.json").read_text()), uuid.uuid4().hex
    return lambda listener: f"kafka://{addresses[listener]}/test-{name}"


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    make_certificates(directory := tmp_path_factory.mktemp("certificates"))
    return directory


def all_that_shows(error):
    """A traceback with the variables of the product's and the library's frames."""
    account = traceback.TracebackException.from_exception(error, capture_locals=True)
    account.stack[:] = [frame for frame in account.stack if frame.filename != __file__]
    return "".join(account.format())


ACCEPTED = {
    "jaas": ("SASL_SSL", JAVA),
    "scram-256": ("SASL_SSL", SCRAM.replace("512", "256")),
    "no-tls": ("SASL_PLAINTEXT", f"security.protocol=SASL_PLAINTEXT\n{LOGIN}"),
    "keystore": ("SSL", f"{TLS}ssl.keystore.location=client.pem\nssl.key.password={KEY_PASSWORD}"),
    "key-apart": (
        "SSL",
        f"{TLS}ssl.certificate.location=client.crt\nssl.key.location=client.key\nssl.key.password={KEY_PASSWORD}\n"
        "ssl.protocol=TLSv1.2",
    ),
}


@pytest.mark.parametrize("case", ACCEPTED)
def test_a_log_is_written_and_read_with_no_secret_in_any_log_line(case, log_on, configure, caplog):
    listener, text = ACCEPTED[case]
    configure(text)
    with caplog.at_level(logging.DEBUG):
        assert write(log_on(listener), asks(1)) == read_events(log_on(listener))
    assert "kafka" in caplog.text and SECRET not in caplog.text


def test_a_writer_serves_with_settings_from_the_environment(log_on, configure, monkeypatch):
    configure("sasl.password=overridden")
    variables = {"SECURITY_PROTOCOL": "SASL_SSL", "SASL_MECHANISM": "SCRAM-SHA-512", "SASL_USERNAME": USER}
    variables |= {"SASL_PASSWORD": PASSWORD, "SSL_CA_PEM": Path("ca.pem").read_text()}
    for name, value in variables.items():
        monkeypatch.setenv(f"SCHEDLOG_KAFKA_{name}", value)
    location = log_on("SASL_SSL")
    with Writer(location) as writer:
        send_raw(location, {"type": "NodeAdded", "node": "n1", "resources": {"vcore": 1}, "request_id": "r1"})
        assert answer_to(location, "r1").type == "NodeAdded"
        shown = writer.get("/metrics")[1] + writer.get("/healthz")[1]
        assert writer.stop() == 0
    assert SECRET not in shown + writer.stderr + repr(logged_events(location))


REFUSED = {
    "scram-password": ("SASL_SSL", SCRAM.replace("pa55", "wrong"), "refused the user name or password"),
    "plain-password": ("SASL_SSL", JAVA.replace("pa55", "wrong"), "refused the user name or password"),
    "unknown-ca": ("SASL_SSL", SCRAM.replace("ca.pem", "other-ca.pem"), "unknown CA"),
    "system-cas": ("SASL_SSL", SCRAM.replace(CA, ""), "unknown CA"),
    "plaintext-on-tls": ("SASL_SSL", "security.protocol=PLAINTEXT", "speaks TLS and this client does not"),
    "tls-on-plaintext": ("PLAINTEXT", SCRAM, "does not speak TLS"),
    "no-login": ("SASL_SSL", TLS, "wants a login"),
    "unwanted-login": ("PLAINTEXT", f"security.protocol=SASL_PLAINTEXT\n{LOGIN}", "takes no SASL login"),
    "mechanism": ("SASL_PLAINTEXT", f"security.protocol=SASL_PLAINTEXT\n{LOGIN}".replace("512", "256"), "not offer"),
    "no-certificate": ("SSL", TLS, "wants a client certificate"),
    "foreign-certificate": ("SSL", f"{TLS}ssl.keystore.location=stranger.pem", "wants a client certificate"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_each_refusal_has_its_own_quick_error(case, log_on, configure):
    listener, text, message = REFUSED[case]
    configure(text)
    started = time.monotonic()
    with pytest.raises(StoreFailure, match=message) as caught:
        open_store(log_on(listener)).exists()
    assert time.monotonic() - started < 10
    assert not isinstance(caught.value, StoreUnavailable)
    assert SECRET not in all_that_shows(caught.value)


def test_a_refusal_is_heard_by_a_client_so_slow_that_the_broker_has_hung_up(log_on, configure, monkeypatch):
    receive = KafkaSSLTransport._sock_recv
    monkeypatch.setattr(KafkaSSLTransport, "_sock_recv", lambda transport: time.sleep(0.1) or receive(transport))
    configure(JAVA.replace("pa55", "wrong"))
    with pytest.raises(StoreFailure, match="refused the user name or password"):
        open_store(log_on("SASL_SSL")).exists()


def test_the_host_name_is_checked_unless_that_is_turned_off(log_on, configure):
    location = log_on("SASL_SSL").replace("127.0.0.1", "localhost")
    configure(SCRAM)
    assert "for another host name" in " ".join(run_cli("events", location, expect=2).stderr.split())
    configure(f"{SCRAM}ssl.endpoint.identification.algorithm=")
    assert not open_store(location).exists()


def test_a_server_that_never_answers_the_handshake_is_an_outage(configure, monkeypatch):
    monkeypatch.setattr(clients, "CONNECT_TIMEOUT_S", 0.5)
    configure("security.protocol=SSL")
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(StoreUnavailable, match="no answer"):
        open_store(f"kafka://127.0.0.1:{mute.getsockname()[1]}/log").exists()


MISTAKES = [
    ("securty.protocol=SSL", "line 1: .*Did you mean security.protocol"),
    ("security.protocol=TLS", "must be one of PLAINTEXT, SSL"),
    ("security.protocol=", "must be one of"),
    (CA, "no effect with PLAINTEXT"),
    (TLS + LOGIN, "no effect with SSL"),
    (f"{TLS}ssl.crl.location=crl.pem", "line 3: ssl.crl.location is not"),
    (f"{TLS}enable.ssl.certificate.verification=false", "line 3"),
    (f"{TLS}ssl.truststore.type=JKS", "must be PEM"),
    (f"{TLS}ssl.truststore.password={PASSWORD}", "JKS or PKCS12"),
    (f"{TLS}ssl.enabled.protocols=TLSv1.1", "must allow TLSv1.2"),
    (TLS.replace("ca.pem", "none.pem"), "Cannot read Kafka's CA file none.pem"),
    (TLS.replace("ca.pem", "ca.key"), "no CA certificate in ca.key"),
    (f"{TLS}ssl.keystore.location=client.pem", "does not open with ssl.key.password"),
    (f"{TLS}ssl.key.location=client.key", "needs ssl.certificate.location"),
    (SCRAM.replace("SCRAM-SHA-512", "GSSAPI"), "sasl.mechanism must be one of"),
    (SCRAM.replace("sasl.username", "#"), "needs the Kafka settings sasl.username"),
    (SCRAM.replace("password=", "password=\n"), "line 6: this is not"),
    (JAVA.replace("\\", ""), "line 10: this is not"),
    (JAVA.replace("';", ";"), "sasl.jaas.config must be"),
    (JAVA.replace("';", "' tokenauth=true;"), "sasl.jaas.config must be"),
    (SCRAM.encode("utf-16"), "not UTF-8"),
    ("\n", "is empty"),
    ("#" * 2**21, "too large"),
]


@pytest.mark.parametrize(("text", "message"), MISTAKES, ids=range(len(MISTAKES)))
def test_a_setting_that_cannot_be_honoured_is_an_error(text, message, configure, certificates, monkeypatch):
    monkeypatch.chdir(certificates)
    configure(text)
    with pytest.raises(SchedlogError, match=message) as caught:
        security_options()
    assert SECRET not in all_that_shows(caught.value)


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [("CONFIG", "", "path of a"), ("CONFIG", "nowhere", "CONFIG file nowhere"), ("PASSWORD", PASSWORD, "_PASSWORD: ")],
)
def test_a_variable_that_cannot_be_honoured_is_an_error(variable, value, message, monkeypatch):
    monkeypatch.setenv(f"SCHEDLOG_KAFKA_{variable}", value)
    with pytest.raises(SchedlogError, match=message):
        security_options()


def test_a_file_means_the_same_however_it_was_saved(configure, monkeypatch):
    configure(JAVA)
    clean = client_settings()
    monkeypatch.setenv("SCHEDLOG_KAFKA_SERVICE_HOST", "from Kubernetes")
    for text in ("\ufeff" + JAVA, JAVA.replace("\n", " \r\n"), JAVA.replace("\n", "\r"), f"\n\n{JAVA}".rstrip()):
        configure(text)
        assert client_settings() == clean and len(clean) == 5


@pytest.mark.parametrize(
    ("line", "password"),
    [
        ("sasl.username=u\nsasl.password=a\\n#=é\\", "a\\n#=é\\"),
        (r'sasl.jaas.config=a.PlainLoginModule required username=u password="a\\"; \u00e9\\\\";', 'a"; é\\'),
    ],
)
def test_escapes_are_read_as_each_client_reads_them(line, password, configure):
    configure(f"security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n{line}")
    assert security_options()["sasl_plain_password"] == password
