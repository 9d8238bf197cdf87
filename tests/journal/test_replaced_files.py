"""A writer notices that its files were taken from under it before it calls anything durable."""

import os
import shutil
from contextlib import closing

import pytest
from schedlog import api
from schedlog.journal import DamagedLog, Journal, StoreFailure, open_store
from support.journals import append, asks, read_events
from support.live import Writer, answer_to, assert_verifies, logged_events, send_raw

SEGMENT = "00000000000000000001.avro"


def replace_by_copy(path):
    copy = path.parent.with_name("copy")
    if path.is_dir():
        shutil.copytree(path, copy)
        path.rename(path.with_name("moved"))
    else:
        shutil.copy(path, copy)
    copy.rename(path)


HARMS = {
    "replaced": replace_by_copy,
    "moved": lambda path: path.rename(path.parent.with_name("moved")),
    "deleted": os.unlink,
}


@pytest.fixture
def log(tmp_path):
    return tmp_path / "logs" / "log"


@pytest.fixture
def store(log):
    return open_store(log)


@pytest.fixture
def journal(store):
    with closing(Journal(store)) as journal:
        yield journal


def synced(journal):
    cycle = append(journal, asks(1))
    journal.sync()
    return cycle


@pytest.mark.parametrize("during_the_sync", [False, True])
@pytest.mark.parametrize(
    ("name", "harm"),
    [(name, harm) for name in (SEGMENT, "durable", "writer.lock") for harm in HARMS] + [("", "replaced")],
)
def test_the_sync_fails_and_nothing_is_lost(log, store, journal, monkeypatch, name, harm, during_the_sync):
    first = synced(journal)
    if during_the_sync:
        monkeypatch.setattr(os, "fsync", lambda _: monkeypatch.undo() or HARMS[harm](log / name))
    else:
        HARMS[harm](log / name)
    with pytest.raises(StoreFailure, match="replaced, moved or deleted"):
        synced(journal)
    journal.close()
    with Journal(store) as again:
        last = synced(again)
    found = read_events(log)
    assert (found[0], found[-1]) == (first, last)


@pytest.mark.parametrize("writes_again", [False, True])
def test_an_older_copy_of_the_segment_is_made_whole(log, journal, writes_again):
    written = [synced(journal)]
    copy = shutil.copy(log / SEGMENT, log.with_name("copy"))
    written.append(synced(journal))
    os.replace(copy, log / SEGMENT)
    if writes_again:
        with pytest.raises(StoreFailure):
            synced(journal)
    journal.close()
    assert read_events(log) == written


@pytest.mark.parametrize("during_the_write", [False, True])
def test_a_cut_segment_is_not_written_past(log, store, journal, monkeypatch, during_the_write):
    synced(journal)
    size, pwrite = (log / SEGMENT).stat().st_size, os.pwrite
    synced(journal)
    if during_the_write:
        monkeypatch.setattr(os, "pwrite", lambda *arguments: os.truncate(log / SEGMENT, size) or pwrite(*arguments))
    else:
        os.truncate(log / SEGMENT, size)
    with pytest.raises(StoreFailure, match="cut short"):
        synced(journal)
    monkeypatch.undo()
    journal.close()
    with pytest.raises(DamagedLog, match="#4 to #5, which are gone"):
        Journal(store)


@pytest.mark.parametrize("remedy", ["accept", "restore"])
def test_an_older_copy_of_the_directory_is_a_loss(log, store, journal, remedy):
    synced(journal)
    copy = shutil.copytree(log, log.with_name("copy"))
    last = synced(journal)
    moved = log.rename(log.with_name("moved"))
    copy.rename(log)
    journal.close()
    for use in (lambda: Journal(store), lambda: read_events(log)):
        with pytest.raises(DamagedLog, match="#4 to #5, which are gone"):
            use()
    if remedy == "accept":
        assert api.accept_loss(log).lost == 2
    else:
        shutil.copy(moved / SEGMENT, log)
        assert read_events(log)[-1] == last
    with Journal(store) as again:
        last = synced(again)
    assert read_events(log)[-1] == last


def test_a_live_writer_answers_every_request_once_and_goes_on(log):
    names = ["start", SEGMENT, "durable", "writer.lock", "."]
    with Writer(log) as writer:
        for name in names:
            if name != "start":
                replace_by_copy(log / name)
            send_raw(log, {"type": "NodeAdded", "node": name, "resources": {"memory": 4}, "request_id": name})
            answer_to(log, name)
        assert writer.stop() == 0
    assert len(writer.logged("store failed")) == 4
    assert [event.node for event in logged_events(log, "NodeAdded", "Ignored", "Rejected")] == names
    assert_verifies(log)
