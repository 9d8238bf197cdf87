"""A writer whose transaction fails is told whether it has a successor."""

import threading
import time
from contextlib import ExitStack, closing

import kafka
import pytest
from kafka.net.compat import KafkaNetClient
from schedlog.journal import Journal, OtherWriter, open_store
from schedlog.journal.errors import StoreUnavailable
from schedlog.journal.kafka import clients, patches, sink
from schedlog.journal.kafka.location import KafkaLocation
from schedlog.journal.kafka.sink import ProducerEpoch
from support.journals import append, asks, read_events, write
from support.live import wait_until


def before_the_next_commit(monkeypatch, happening):
    real_commit = kafka.KafkaProducer.commit_transaction

    def commit(producer):
        monkeypatch.setattr(kafka.KafkaProducer, "commit_transaction", real_commit)
        happening()
        real_commit(producer)

    monkeypatch.setattr(kafka.KafkaProducer, "commit_transaction", commit)


def serialize(monkeypatch, step, meanwhile):
    """Holds the next producer that comes to this step until `meanwhile` returns."""
    real_send, real_commit = KafkaNetClient.send, kafka.KafkaProducer.commit_transaction
    due = [meanwhile]

    def send(client, node, request, **options):
        if due and type(request).__name__.startswith(step):
            due.pop()()
        return real_send(client, node, request, **options)

    def commit(producer):
        real_commit(producer)
        if due and step == "Committed":
            due.pop()()

    def drop_late(producer):
        """On a busy machine, the library's thread may act on the error before the writer's does."""
        wait_until(lambda: not producer._transaction_manager.is_bumping_epoch())
        patches.drop_producer(producer)

    monkeypatch.setattr(sink, "drop_producer", drop_late)
    monkeypatch.setattr(KafkaNetClient, "send", send)
    monkeypatch.setattr(kafka.KafkaProducer, "commit_transaction", commit)


def wait_for_expiry(location):
    where = KafkaLocation.parse(location)
    with clients.new_admin(where) as admin:

        def state():
            time.sleep(0.1)
            return admin.describe_transactions([where.transactional_id])[where.transactional_id].state

        wait_until(lambda: state().name == "COMPLETE_ABORT")


def test_fencing_is_seen_inside_another_error():
    with pytest.raises(OtherWriter), clients.reporting("write to", KafkaLocation.parse("kafka://127.0.0.1/log")):
        raise kafka.errors.KafkaError("Cannot perform send", kafka.errors.ProducerFencedError())


@pytest.mark.parametrize("successor", ["started", "in a transaction", "committed"])
@pytest.mark.parametrize("step", ["AddPartitionsToTxn", "Produce", "EndTxn", "Committed"])
def test_a_thawed_writer_never_ends_its_successor(kafka_location, monkeypatch, step, successor):
    successors, later, syncs = [], [], []
    produced, may_commit = threading.Event(), threading.Event()

    def take_over():
        successors.append(stack.enter_context(closing(Journal(open_store(kafka_location)))))
        stack.callback(may_commit.set)
        if successor != "started":
            later.append(append(successors[0], asks(3)))
        if successor == "in a transaction":  # A request for a new epoch aborts it, whoever asks.
            before_the_next_commit(monkeypatch, lambda: (produced.set(), may_commit.wait()))
            syncs.append(clients.in_background(successors[0].sync))
            produced.wait(60)
        else:
            successors[0].sync()

    written = write(kafka_location, asks(1))
    with ExitStack() as stack, closing(Journal(open_store(kafka_location))) as old:
        serialize(monkeypatch, step, take_over)
        cycle = append(old, asks(2))
        if step == "Committed":
            old.sync()
            written.append(cycle)
            append(old, asks(2))
        with pytest.raises(OtherWriter):
            old.sync()
        may_commit.set()
        for sync in syncs:
            sync.result()
        later.append(append(successors[0], asks(4)))
        successors[0].sync()
    assert read_events(kafka_location) == written + later


@pytest.mark.parametrize("step", ["Produce", "EndTxn"])  # Before these the coordinator knows of no transaction.
def test_an_expired_transaction_is_not_a_takeover(kafka_location, monkeypatch, step):
    written, store = write(kafka_location, asks(1)), open_store(kafka_location)
    with store.election(standby=False):
        with monkeypatch.context() as patch, pytest.raises(StoreUnavailable, match="open for over 1 s"):
            patch.setattr(clients, "TRANSACTION_TIMEOUT_S", 1)
            serialize(patch, step, lambda: wait_for_expiry(kafka_location))
            with Journal(store) as journal:
                append(journal, asks(2))
        with Journal(store) as journal:
            written.append(append(journal, asks(3)))
    assert read_events(kafka_location) == written


def test_a_writer_takes_the_log_again_only_once_it_knows_of_no_successor(kafka_location, monkeypatch):
    """The successor has written nothing, so only the coordinator can tell."""

    def silence(_):
        raise StoreUnavailable("no answer")

    store = open_store(kafka_location)
    with store.election(standby=False), closing(Journal(store)) as old, Journal(open_store(kafka_location)) as new:
        with monkeypatch.context() as patch:
            patch.setattr(ProducerEpoch, "_ask", silence)
            append(old, asks(1))
            for step in (old.sync, lambda: Journal(store)):
                with pytest.raises(StoreUnavailable):
                    step()
        with pytest.raises(OtherWriter):
            Journal(store)
        written = [append(new, asks(2))]
    assert read_events(kafka_location) == written


def test_an_expiry_and_then_a_successor_is_a_takeover(kafka_location, monkeypatch):
    def expire_and_replace():
        wait_for_expiry(kafka_location)
        Journal(open_store(kafka_location)).close()

    monkeypatch.setattr(clients, "TRANSACTION_TIMEOUT_S", 1)
    before_the_next_commit(monkeypatch, expire_and_replace)
    with pytest.raises(OtherWriter):
        write(kafka_location, asks(1))


def test_a_replaced_writer_that_only_sees_a_timeout_is_told_of_its_successor(kafka_location, monkeypatch):
    def replace_and_time_out():
        Journal(open_store(kafka_location)).close()
        raise TimeoutError

    with closing(Journal(open_store(kafka_location))) as old, pytest.raises(OtherWriter):
        before_the_next_commit(monkeypatch, replace_and_time_out)
        append(old, asks(1))
        old.sync()
