import shutil
from itertools import islice

import pytest
from schedlog import api
from schedlog.journal import open_store
from support import journals
from support.cli import run_cli
from support.forgery import write_forged
from support.simulation.runner import play_seed


@pytest.fixture
def pair(history, tmp_path, small_files):
    """A log that begins at the second checkpoint, and an archive that ends at the last."""
    seqs = open_store(history).checkpoint_seqs()
    run_cli("copy", history, tmp_path / "late", "--from", f"#{seqs[1] + 1}", expect=0)
    run_cli("copy", history, f"file://{tmp_path}/archive", expect=0)
    max(tmp_path.glob("archive/events/*/*/*")).unlink()
    assert open_store(tmp_path / "late").start_seq() == seqs[1]
    return tmp_path / "late", tmp_path / "archive"


@pytest.mark.parametrize(
    "command", [("events",), ("state", "--at", "#40"), ("verify",), ("sql", "FROM allocations ORDER BY ALL", "--csv")]
)
def test_a_log_and_its_archive_answer_as_the_whole_log(history, pair, command):
    (log, archive), (name, *options) = pair, command
    run_cli(name, log, *options)  # Its cache must not be used.
    expected = run_cli(name, history, *options, expect=0).stdout
    for source in (archive, archive, history):
        assert run_cli(name, log, *options, "--archive", source, expect=0).stdout == expected


def test_an_archive_that_is_read_through_another_is_still_an_archive(pair):
    log, archive = pair
    assert open_store(archive, archive=archive).is_archive and not open_store(log, archive=archive).is_archive


def test_a_cache_does_not_hide_damage_in_the_archive(pair):
    log, archive = pair
    query = ("sql", log, "SELECT count(*) FROM events", "--archive", archive)
    run_cli(*query, expect=0)
    _, second, third, *_ = sorted(archive.glob("events/*/*/*"))
    shutil.copy(third, second)
    assert second.name in run_cli(*query, expect=2).stderr


def test_another_logs_archive_or_a_gap_is_refused(history, pair, tmp_path):
    log, _ = pair
    play_seed(4, tmp_path / "other")
    assert "another log" in run_cli("state", log, "--archive", tmp_path / "other", expect=2).stderr
    early = write_forged(tmp_path / "early", journals.read_events(history)[:5])
    assert "events between" in run_cli("state", log, "--archive", early, expect=2).stderr
    assert "no log at" in run_cli("state", log, "--archive", f"file://{tmp_path}/none", expect=2).stderr


def test_a_follower_passes_from_the_archive_to_the_live_end(history, pair):
    log, archive = pair
    expected = [event for cycle in journals.read_events(history) for event in cycle]
    with api.connect(log, archive) as client:
        events = client.follow(1)
        assert list(islice(events, len(expected))) == expected
        (added,) = journals.write(log, journals.asks(1))
        assert next(events) == added[0]


def test_a_target_that_ends_before_the_sources_start_needs_the_archive(history, pair, tmp_path):
    log, archive = pair
    early = write_forged(tmp_path / "early", journals.read_events(history)[:5])
    assert "--archive" in run_cli("copy", log, early, expect=2).stderr
    run_cli("copy", log, early, "--archive", archive, expect=0)
    assert journals.read_events(early) == journals.read_events(history)
    assert open_store(early).checkpoint_seqs() == open_store(history).checkpoint_seqs()
