"""A redacted copy of an import still says that it is one, and that it has gaps."""

import shutil

import pytest
from schedlog import api
from schedlog.replay.sentences import sentence
from support.cli import run_cli
from support.releases import FROZEN


@pytest.fixture
def redacted(tmp_path):
    source = shutil.copytree(FROZEN / "0.1.0" / "logs" / "imported", tmp_path / "imported")
    run_cli("copy", source, tmp_path / "redacted", "--redact", expect=0)
    return tmp_path / "redacted"


def test_verify_says_whether_the_source_was_imported(redacted, story, tmp_path):
    assert "copy of the imported log" in run_cli("verify", redacted, expect=3).stdout
    run_cli("copy", story, tmp_path / "decided", "--redact", expect=0)
    assert "imported" not in run_cli("verify", tmp_path / "decided", expect=3).stdout


def test_its_gaps_are_told_without_their_text(redacted):
    with api.open_log(redacted) as log:
        (gap,), app = log.events(type="Gap"), next(iter(log.events(type="AppAccepted"))).app
        source = log.why(app).accounts[0].statements[-1]
    assert sentence(gap) == "The source has a gap here."
    assert (source.topic, source.facts) == ("source", {"gaps": 1})


def test_reports_keep_their_notes_and_name_no_policy(redacted):
    shown = " ".join(run_cli("placeholders", redacted, expect=0).stdout.split())
    assert "is imported" in shown and "has 1 gap" in shown
    for command in ("state", "status"):
        assert run_cli(command, redacted, "--json", expect=0).json["policy"] is None
