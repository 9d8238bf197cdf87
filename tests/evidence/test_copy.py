import time

import pytest
from schedlog.journal import Journal, open_store
from schedlog.schemas.events import FormatChanged
from support import journals
from support.cli import run_cli
from support.forgery import write_forged
from support.journals import read_events


def stored(log):
    return [cycle.data for cycle in journals.read(log)]


def test_there_and_back_in_steps(good_log, log_location, tmp_path):
    early = write_forged(tmp_path / "early", read_events(good_log)[:5])
    first = run_cli("copy", early, log_location, "--json", expect=0).json
    second = run_cli("copy", good_log, log_location, "--json", expect=0).json
    assert second["added"] == second["events"] - first["added"] > 0
    assert run_cli("copy", good_log, log_location, "--json", expect=0).json == second | {"added": 0}
    run_cli("copy", log_location, tmp_path / "back", expect=0)
    assert stored(tmp_path / "back") == stored(good_log)
    assert "it is longer" in run_cli("copy", early, log_location, expect=2).stderr


def test_a_change_of_format_is_copied(tmp_path):
    journals.write(tmp_path / "log", [FormatChanged(journals.wider_schema(), 1)], journals.asks(2))
    run_cli("copy", tmp_path / "log", tmp_path / "copy", expect=0)
    assert stored(tmp_path / "copy") == stored(tmp_path / "log")


def test_a_target_that_is_no_prefix_is_left_alone(good_log, log_location):
    with open_store(log_location) as store, Journal(store) as journal:
        journals.append(journal, journals.asks(1))
        journal.sync()
        assert "not a prefix" in run_cli("copy", good_log, log_location, expect=2).stderr
        journals.append(journal, journals.asks(1))
    assert len(stored(log_location)) == 2


def test_a_live_writer_is_not_fenced(good_log, log_location):
    cycles = read_events(good_log)
    with open_store(log_location) as store, store.election(standby=False) as seat:
        assert seat.elected(10)
        with Journal(store) as journal:
            journal.append(cycles[0])
            journal.sync()
            deadline = time.monotonic() + 20
            while not store.writer_alive() and time.monotonic() < deadline:
                time.sleep(0.05)
            assert "Another writer" in run_cli("copy", good_log, log_location, expect=2).stderr
            journal.append(cycles[1])
    assert stored(log_location) == stored(good_log)[:2]


def test_a_failed_copy_leaves_a_prefix(good_log, damaged_log, tmp_path):
    assert "damaged" in run_cli("copy", damaged_log, tmp_path / "copy", expect=2).stderr
    kept = stored(tmp_path / "copy")
    assert kept and kept == stored(good_log)[: len(kept)]
    run_cli("copy", good_log, tmp_path / "copy", expect=0)
    assert stored(tmp_path / "copy") == stored(good_log)


@pytest.mark.parametrize("options", [[], ["--redact"]])
def test_mistakes_create_nothing(good_log, tmp_path, options):
    assert "no log" in run_cli("copy", tmp_path / "missing", tmp_path / "copy", *options, expect=2).stderr
    assert "same log" in run_cli("copy", good_log, good_log, *options, expect=2).stderr
    (tmp_path / "key").write_text("short")
    result = run_cli("copy", good_log, tmp_path / "copy", "--key", tmp_path / "key", *options, expect=2)
    assert ("could be guessed" if options else "needs --redact") in result.stderr
    assert not (tmp_path / "copy").exists()
