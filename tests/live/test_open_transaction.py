"""A client's open transaction keeps every later request from the writer."""

import json
import re
from contextlib import closing

import kafka
import pytest
from schedlog import api
from schedlog.journal import open_store
from schedlog.journal.kafka import clients
from schedlog.journal.kafka import inbox as kafka_inbox
from schedlog.journal.kafka.location import KafkaLocation
from support.cli import run_cli
from support.journals import write
from support.live import Writer, answer_to, send_raw, wait_until

IMPATIENT = "import schedlog.journal.kafka.inbox as module; module.TOO_LONG_S = 1"


@pytest.fixture
def where(kafka_location):
    return KafkaLocation.parse(kafka_location)


@pytest.fixture
def client(where):
    with closing(clients.new_producer(where, transactional_id=f"client-{where.name}")) as producer:
        producer.init_transactions()
        yield producer


def begin(client, where):
    client.begin_transaction()
    return client.send(where.requests_topic, b'{"type": "TimePassed"}').get(30).offset


def test_health_and_status_name_it_until_it_ends(where, client, monkeypatch):
    monkeypatch.setattr(kafka_inbox, "TOO_LONG_S", 1)
    with Writer(where, prelude=IMPATIENT) as writer:
        send_raw(str(where), {"type": "TimePassed"})
        begin(client, where)
        send_raw(str(where), {"type": "TimePassed"}, {"type": "TimePassed", "request_id": "behind"})
        named = rf"offset 1 of .* producer \d+ \(transactional id 'client-{where.name}'\), open for \d+ s.*: 2\."
        wait_until(lambda: re.search(named, json.loads(writer.get("/healthz")[1])["problem"] or ""))
        assert writer.get("/healthz")[0] == 503
        assert re.search(named, run_cli("status", str(where), "--json", expect=1).json["inbox_problem"])
        assert "The inbox is held up" in run_cli("status", str(where), expect=1).stdout
        client.abort_transaction()
        answer_to(str(where), "behind")
        wait_until(lambda: writer.get("/healthz")[0] == 200)
        assert api.read_status(str(where)).ok


def test_it_is_found_without_the_right_to_ask_whose_it_is(where, client, monkeypatch):
    def deny(*_):
        raise kafka.errors.TopicAuthorizationFailedError

    monkeypatch.setattr(kafka_inbox, "TOO_LONG_S", 1)
    monkeypatch.setattr(kafka.KafkaAdminClient, "describe_producers", deny)
    write(str(where), [])
    begin(client, where)
    assert re.search("offset 0 .* of a client, open for at least", open_store(str(where)).inbox_problem())
    client.abort_transaction()


def test_short_transactions_are_no_problem_however_closely_they_follow(where, client, monkeypatch):
    write(str(where), [])
    store, asked = open_store(str(where)), []
    monkeypatch.setattr("schedlog.journal.kafka.inbox.CONFIRM_S", 0)
    monkeypatch.setattr(store, "inbox_problem", lambda seen_s, real=store.inbox_problem: asked.append(real(seen_s)))
    with store.open_inbox() as inbox:
        inbox.start(None)
        for turn in range(3):
            offset = begin(client, where)
            wait_until(lambda: inbox.take(9, 2**20, 0) or inbox.problem() or len(asked) > turn)  # noqa: B023
            assert open_store(str(where)).inbox_problem() is None
            client.commit_transaction()
            assert inbox.take(9, 2**20, 10)[0][0] == offset
    assert set(asked) == {None}
