"""Confluent's framing with a real registry. A small server stands in where a registry must misbehave."""

import io
import json
import threading
import traceback
import urllib.request
from base64 import b64encode
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
import kafka
import pytest
from schedlog.common.errors import SchedlogError
from schedlog.journal import Journal, StoreFailure, open_store
from schedlog.journal.errors import StoreUnavailable
from schedlog.journal.kafka.location import KafkaLocation
from schedlog.journal.kafka.registry import Registry
from schedlog.schemas.codec import codec_for
from schedlog.schemas.events import NodeAdded
from support.cli import run_cli
from support.journals import append, asks, read_events, write
from support.kafka_broker import tool
from support.live import Writer, answer_to, send_raw


def ask(url, fields=None):
    headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
    request = urllib.request.Request(url, fields and json.dumps(fields).encode(), headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)


def test_a_consumer_decodes_by_the_registry_and_a_topic_may_hold_both_framings(kafka_location, registry):
    where, written = KafkaLocation.parse(kafka_location), write(kafka_location, asks(1))
    with open_store(kafka_location, registry + "/") as store, Journal(store) as journal:
        written += [append(journal, asks(200)) for _ in range(3)]
    written += write(kafka_location, asks(1))
    assert read_events(kafka_location) == written
    with kafka.KafkaConsumer(bootstrap_servers=where.servers[0], isolation_level="read_committed") as consumer:
        consumer.assign([kafka.TopicPartition(where.journal_topic, 0)])
        consumer.seek_to_beginning()
        *_, value = (next(consumer).value for _ in range(len(written[0]) + 1))
    assert (
        value[0] == 0
        and store.registered_codec(value[:5]) is codec_for()
        and not store.registered_codec(b"\0\x7f\0\0\0")
    )
    assert not open_store(kafka_location).registered_codec(value[:5])
    schema = json.loads(ask(f"{registry}/schemas/ids/{int.from_bytes(value[1:5])}")["schema"])
    assert fastavro.schemaless_reader(io.BytesIO(value[5:]), schema)["seq"] == written[1][0].seq
    for topic in (where.journal_topic, where.requests_topic):
        assert ask(f"{registry}/config/{topic}-value")["compatibilityLevel"] == "FULL_TRANSITIVE"


def test_a_writer_takes_requests_framed_with_its_schemas_id(kafka_location, registry):
    with Writer(kafka_location, "--registry", registry.replace("://", "://ann:Sesame@")) as writer:
        subject = f"{KafkaLocation.parse(kafka_location).requests_topic}-value"
        schema_id = ask(f"{registry}/subjects/{subject}/versions/latest")["id"]
        for number, framed_id in enumerate((schema_id + 1000, schema_id)):
            body = codec_for().encode(NodeAdded(node="n1", resources={"vcore": 1}, request_id=f"r{number}"))
            send_raw(kafka_location, b"\0" + framed_id.to_bytes(4) + body)
        assert answer_to(kafka_location, "r1").type == "NodeAdded"
        assert writer.stop() == 0
    assert [event.type for cycle in read_events(kafka_location) for event in cycle].count("Rejected") == 1
    assert "Sesame" not in writer.stderr + repr(read_events(kafka_location))
    # Anyone can send such a request, so it costs the log a note and not its proof.
    assert "refused for its schema id" in run_cli("verify", kafka_location, expect=0).stdout


def test_an_incompatible_subject_is_refused_and_fences_nobody(kafka_location, registry):
    other = {"type": "record", "name": "Other", "fields": [{"name": "x", "type": "int"}]}
    subject = f"{KafkaLocation.parse(kafka_location).journal_topic}-value"
    ask(f"{registry}/subjects/{subject}/versions", {"schema": json.dumps(other)})
    with closing(Journal(open_store(kafka_location))) as sitting:
        with pytest.raises(StoreFailure, match=f"{subject} .* not compatible"):
            Journal(open_store(kafka_location, registry))
        append(sitting, asks(1))
        sitting.sync()


def test_a_wrong_path_is_named(registry):
    with pytest.raises(StoreFailure, match="Confluent's API is not at that URL"):
        Registry(registry.partition("/apis")[0]).frame_for("log.journal", codec_for())


@pytest.fixture
def stand_in():
    """Wants the login ann and "a/b@Sesame", then gives `server.reply` to everything."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            allowed = self.headers["Authorization"] == "Basic " + b64encode(b"ann:a/b@Sesame").decode()
            status, body = server.reply if allowed else (401, b"")
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_PUT = do_POST = answer

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.reply = 200, b'{"id": 258}'
        server.url = lambda login="ann:a%2Fb%40Sesame@": f"http://{login}127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_the_login_comes_from_the_url_or_the_settings(stand_in, monkeypatch):
    assert Registry(stand_in.url()).frame_for("t", codec_for()) == b"\0\0\0\1\2"
    with pytest.raises(StoreFailure, match="password is missing or wrong"):
        Registry(stand_in.url("")).frame_for("t", codec_for())
    monkeypatch.setenv("SCHEDLOG_KAFKA_BASIC_AUTH_USER_INFO", "ann:a/b@Sesame")
    assert Registry(stand_in.url("")).frame_for("t", codec_for()) == b"\0\0\0\1\2"


@pytest.mark.parametrize(
    ("reply", "error_type", "message"),
    [
        ((403, b"{}"), StoreFailure, "may not"),
        ((302, b""), StoreFailure, "not at that URL"),
        ((200, b"<html>"), StoreFailure, "not at that URL"),
        ((200, b'{"id": -1}'), StoreFailure, "not at that URL"),
        ((503, b"[]"), StoreUnavailable, "failing or busy"),
    ],
)
def test_a_bad_reply_is_a_clear_error(stand_in, reply, error_type, message):
    stand_in.reply = reply
    with pytest.raises(error_type, match=message) as caught:
        Registry(stand_in.url()).frame_for("t", codec_for())
    assert caught.type is error_type and "Sesame" not in str(caught.value)


@pytest.mark.parametrize(
    "url",
    [
        "http://ann:Sesame@{closed}",
        "ann:Sesame@{closed}",
        "http://ann:Sesame/x@{closed}",
        "http://ann:12/Sesame@{closed}",
        "http://ann:12#Sesame@{closed}",
        "http://ann:[Sesame]@{closed}",
        "http://{closed}?key=Sesame",
    ],
)
def test_no_error_shows_the_password(url):
    with pytest.raises(SchedlogError, match="registry") as caught:
        Registry(url.format(closed=f"127.0.0.1:{tool.free_ports(1)[0]}")).frame_for("t", codec_for())
    assert "Sesame" not in "".join(traceback.format_exception(caught.value))
