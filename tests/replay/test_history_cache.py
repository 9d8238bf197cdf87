"""Whatever the cache holds, the answers are those of a plain reading."""

import json
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from schedlog.api import SchedlogError, TimeMachine, import_history, open_log
from schedlog.api._status import read_status
from schedlog.common.moments import AtSeq
from schedlog.common.names import did_you_mean
from schedlog.journal import DamagedLog, read_cycles
from schedlog.journal.directory.store import DirectoryStore
from schedlog.scheduler.core import describe
from schedlog.scheduler.history import cursor, folder, skip_index, snapshots
from support.yunikorn import gang_story


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(cursor, "EVENTS_APART", 4)
    monkeypatch.setattr(skip_index, "EVENTS_PER_RANGE", 4)
    monkeypatch.setattr(cursor, "EVENTS_PER_ENTITY", 1)
    return tmp_path / "cache"


@pytest.fixture
def log(story, tmp_path):
    with open_log(shutil.copytree(story, tmp_path / "log")) as opened:
        yield opened


def outcome(ask):
    try:
        return ask()
    except SchedlogError as error:
        return str(error)


def answers(log, events):
    times = sorted({event.time + step for event in events for step in (-1, 0)})
    moments = [None, "-1s", "+1s", *range(0, len(events) + 3, 5)]
    moments += [datetime.fromtimestamp(time / 1000, UTC) for time in times]
    names = {(field, getattr(event, field, None)) for event in events for field in ("app", "key", "node", "type")}
    questions = [{field: name} for field, name in sorted(names, key=str) if name]
    questions += [{"start": moment} for moment in moments] + [{"end": 60, **each} for each in questions]
    return [outcome(lambda at=at: log.state(at)) for at in moments] + [
        outcome(lambda each=each: list(log.events(**each))) for each in questions
    ]


def plain_answers(log, events):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", f"{log._store.location}/writer.lock/nowhere")
        patch.setattr(cursor, "EVENTS_APART", 10**9)
        return answers(log, events)


def test_the_cache_changes_no_answer_even_when_its_files_are_spoilt(log, cache):
    events = list(log.events())
    expected = plain_answers(log, events)
    assert answers(log, events) == expected
    files = sorted(cache.rglob("*.*"))
    assert len(files) > 9
    for file in files[:-1:4]:
        file.write_bytes(file.read_bytes()[:-1])
    assert answers(log, events) == expected


def test_the_cache_spares_the_reading(log, cache):
    def cycles_read(ask):
        reports = []
        ask(lambda *report: reports.append(report))
        return len(reports)

    last = log.span().last_seq
    questions = [
        lambda progress: list(log.events(start=last, progress=progress)),
        lambda progress: list(log.events(app="nobody", progress=progress)),
        lambda progress: log.state(progress=progress),
    ]
    cold, warm = ([cycles_read(ask) for ask in questions] for _ in range(2))
    assert all(after < before / 2 for before, after in zip(cold, warm, strict=True))


def test_damage_before_a_snapshot_gives_the_same_error(log, cache):
    events = list(log.events())
    log.state()
    (segment,) = log._store.path.glob("*.avro")
    content = bytearray(segment.read_bytes())
    content[content.index(b"\x12NodeAdded") + 3] ^= 1
    segment.write_bytes(content)
    found = answers(log, events)
    assert isinstance(found[0], str)
    assert found == plain_answers(log, events)


def test_an_unwritable_cache_and_commands_at_once(log, cache):
    cache.write_text("in the way")
    expected = log.state()
    cache.unlink()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: open_log(log._store.location).state(), range(8))) == [expected] * 8


def test_the_cache_is_bounded(log, story, cache, monkeypatch):
    expected = open_log(story).state()
    unbounded = [file.stat().st_size for file in cache.rglob("*.snapshot")]
    monkeypatch.setattr(snapshots, "LOG_BYTES", 2 * max(unbounded))
    monkeypatch.setattr(folder, "CACHE_BYTES", 1)
    assert log.state() == log.state() == expected
    assert len(list(cache.rglob("index"))) == 1
    assert 0 < len(list(cache.rglob("*.snapshot"))) < len(unbounded)


def test_a_misspelt_name_is_matched_against_the_skip_index(log, cache):
    def asked():
        reports = []
        return outcome(lambda: list(log.story("gnag", progress=lambda *report: reports.append(report)))), len(reports)

    cold, cold_cycles = asked()
    log.state()
    warm, warm_cycles = asked()
    assert cold == warm and warm.endswith("Did you mean gang?")
    assert warm_cycles < cold_cycles / 2


@pytest.mark.parametrize("typed", ["job-7654321x", "xjob-7654321", "job-76543x21", "JOB-7654321", "jbo-7654321"])
def test_a_slip_is_found_among_many_like_names(typed):
    names = (f"job-{number}" for number in range(7_640_000, 7_660_000))
    assert did_you_mean(typed, names).startswith(" Did you mean job-7654321")


def save_as_a_writer(log, cycle_count):
    moving = cursor.StateCursor(log._store, use_snapshots=False)
    moving.take(list(read_cycles(log._store))[:cycle_count])
    snapshots.SnapshotStore(log._store).save_for_restart(snapshots.Snapshot(moving.state, moving.position, 0))
    return moving.state.seq


@pytest.fixture
def folded(monkeypatch):
    """The seqs of the events that cursors fold."""
    seqs, fold = [], cursor.fold
    monkeypatch.setattr(cursor, "fold", lambda state, events: seqs.extend(e.seq for e in events) or fold(state, events))
    return seqs


def test_status_starts_from_what_state_left(log, cache, folded):
    log.state()
    last = folded[-1]
    folded.clear()
    assert read_status(log._store.location).seq == last
    assert len(folded) < last / 4


def test_state_starts_from_a_writers_snapshot_and_searches_still_find_all_before_it(log, cache, folded):
    events = list(log.events())
    expected = plain_answers(log, events)
    seq = save_as_a_writer(log, 5)
    folded.clear()
    log.state()
    assert folded[0] == seq + 1 and skip_index.SkipIndex(log._store).complete_up_to == 0
    assert list(log.events(type="LogOpened")) == events[:1]
    log.why("gang")
    assert skip_index.SkipIndex(log._store).complete_up_to > seq
    assert answers(log, events) == expected


def test_other_logs_never_evict_a_writers_last_snapshot(log, story, cache, monkeypatch):
    seq = save_as_a_writer(log, 5)
    monkeypatch.setattr(folder, "CACHE_BYTES", 1)
    open_log(story).state()
    assert snapshots.SnapshotStore(log._store).newest().position.seq == seq


def test_a_cursor_moved_to_and_fro_agrees_with_a_fresh_fold(log, cache):
    moving, rng, last, seq = cursor.StateCursor(log._store), random.Random(1), log.span().last_seq, 0
    for _ in range(60):
        seq = (seq + rng.choice([0, 1, 1, 2, 3, 20, -7])) % last
        fresh = cursor.StateCursor(log._store, use_snapshots=False)
        assert moving.seek(AtSeq(seq + 1)) and fresh.seek(AtSeq(seq + 1))
        assert (moving.state.seq, moving.position) == (seq + 1, fresh.position)
        assert describe(moving.state) == describe(fresh.state)


@pytest.mark.parametrize("when", ["2100-01-01", "1969-01-01", "#99999", "#0"])
def test_a_moment_outside_the_log_is_refused_alike_everywhere(log, when):
    with TimeMachine(log._store.location) as page:
        questions = [log.state, page.moment, page.queues, lambda at: log.why("gang", at)]
        (message,) = {outcome(lambda ask=ask: ask(when)) for ask in questions}
    assert "is outside the log, which covers #1 to" in message


def test_both_stores_give_the_same_state_from_a_snapshot(story, log_location, cache, folded):
    with open_log(story) as source:
        expected = source.state()
        source.copy(log_location)
    with open_log(log_location) as copy:
        assert copy.state() == expected
        folded.clear()
        assert copy.state() == expected
        assert len(folded) < copy.span().last_seq / 4


def test_an_import_does_not_read_its_new_log_but_later_damage_is_found(tmp_path, cache, monkeypatch, folded):
    (tmp_path / "events").write_text(json.dumps(gang_story().batch()))
    with monkeypatch.context() as patch:
        patch.setattr("schedlog.api._importing.EVENTS_APART", 1)
        patch.setattr(DirectoryStore, "read", lambda *_: pytest.fail("The log was read."))
        import_history(tmp_path / "events", tmp_path / "log")
    assert open_log(tmp_path / "log").state()["nodes"] and not folded
    (segment,) = (tmp_path / "log").glob("*.avro")
    content = bytearray(segment.read_bytes())
    content[content.rindex(b"\x12NodeAdded") + 3] ^= 1
    segment.write_bytes(content)
    with pytest.raises(DamagedLog):
        open_log(tmp_path / "log").state()
