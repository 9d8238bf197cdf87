"""Reading from a seq, without reading all that comes before it."""

from itertools import islice

from schedlog import api
from schedlog.journal import open_store
from schedlog.journal.chain import Chain
from schedlog.journal.directory import sink
from schedlog.journal.kafka import clients, patches
from schedlog.journal.kafka.batches import produce
from schedlog.journal.kafka.location import KafkaLocation
from support.journals import asks, read, write


def leave_aborted_records(location):
    where = KafkaLocation.parse(location)
    producer = clients.new_producer(where)
    producer.init_transactions()
    producer.begin_transaction()
    produce(producer, where.journal_topic, [b"never committed"] * 3_000, 30)
    patches.drop_producer(producer)


def test_reading_starts_shortly_before_the_seq(log_location, monkeypatch):
    monkeypatch.setattr(sink, "SEGMENT_BYTES", 30_000)
    cycles = write(log_location, *(asks(100) for _ in range(40)), sync_each=True)
    if log_location.startswith("kafka"):
        leave_aborted_records(log_location)
    cycles += write(log_location, *(asks(100) for _ in range(20)), sync_each=True)
    events = [event for cycle in cycles for event in cycle]
    with open_store(log_location) as store:
        for seq in (2, 2_000, 4_041, 4_042, 4_300, len(events), 10**9):
            position = store.position_before(seq)
            reached = position.seq if position else 0
            assert min(seq, len(events)) - 1_000 < reached < seq
            assert read(log_location, position)[0].first_seq == reached + 1

    fed, feed = [], Chain.feed
    with api.open_log(log_location) as log, api.connect(log_location) as client:
        monkeypatch.setattr(Chain, "feed", lambda *given: fed.append(given[2]) or feed(*given))
        assert list(log.events(start="#5900")) == events[5_899:]
        assert list(islice(client.follow(5_900), 50)) == events[5_899:5_949]
    assert sum(fed) < 2_000
