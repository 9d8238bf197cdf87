"""What a command writes appears whole or not at all, and what a killed command leaves is cleared away."""

import errno
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from schedlog import api
from support.cli import run_cli
from support.yunikorn import Buffer, gang_story, serving

EXAMPLES = Path(__file__).parents[2] / "examples"
EVENTS = EXAMPLES / "yunikorn-events.json"
# An import that stops in the middle, until its stdin is closed.
HELD_IMPORT = """
import sys
from schedlog import api
from schedlog.workloads.importing.import_writer import ImportWriter
finish = ImportWriter.finish
ImportWriter.finish = lambda self: (print(flush=True), sys.stdin.read(), finish(self))
api.import_history(*sys.argv[1:])
"""


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    return api.demo(folder / "log").log


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextmanager
def full_disk(monkeypatch):
    """The disk fills up part of the way through a file."""

    def write_bytes(path, content):
        with path.open("wb") as file:
            file.write(content[:10])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_bytes)
        yield


def test_a_failed_report_keeps_the_one_before(log, monkeypatch):
    run_cli("audit", log, "--html", "report.html")
    before = Path("report.html").read_bytes()
    with full_disk(monkeypatch):
        for name in ("report.html", "new.html"):
            assert f"{name}: No space left" in run_cli("audit", log, "--html", name, expect=2).stderr
    assert (os.listdir(), Path("report.html").read_bytes()) == (["report.html"], before)


def test_a_failed_scenario_does_not_block_the_retry(tmp_path_factory, monkeypatch):
    log = tmp_path_factory.mktemp("waiting") / "log"
    config = "partitions: [{name: default, queues: [{name: root, submitacl: '*', queues: [{name: a}]}]}]"
    requests = [
        {"type": "ConfigLoaded", "text": config},
        {"type": "AppSubmitted", "app": "web", "user": "ann", "queue": "root.a"},
        {"type": "AskSubmitted", "app": "web", "key": "pod", "resources": {"vcore": 1}},
    ]
    log.with_name("requests").write_text("".join(f"{json.dumps(request)}\n" for request in requests))
    run_cli("run", log.with_name("requests"), "--log", log)
    arguments = ("shrink", log, "--pending", "pod", "--out", "case")
    with full_disk(monkeypatch):
        assert "case: No space left" in run_cli(*arguments, expect=2).stderr
    assert os.listdir() == []
    run_cli(*arguments, expect=0)
    assert "AskSubmitted" in Path("case").read_text()


def test_a_report_keeps_the_link_and_the_mode_of_the_one_it_replaces(log):
    Path("real.html").touch(0o600)
    Path("link.html").symlink_to("real.html")
    run_cli("audit", log, "--html", "link.html")
    assert Path("link.html").is_symlink() and "</html>" in Path("real.html").read_text()
    assert Path("real.html").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("hard_links", [True, False])
def test_a_new_file_replaces_nothing(monkeypatch, hard_links):
    def refuse(*_):
        raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))

    if not hard_links:
        monkeypatch.setattr(os, "link", refuse)
    api.write_file(Path("case"), b"first", "scenario")
    with pytest.raises(api.SchedlogError, match="case: it exists already"):
        api.write_file(Path("case"), b"second", "scenario")
    assert (os.listdir(), Path("case").read_bytes()) == (["case"], b"first")


def test_a_directory_in_place_of_the_file_is_named():
    Path("taken").mkdir()
    with pytest.raises(api.SchedlogError, match="Cannot write the report taken: Is a directory"):
        api.write_file(Path("taken"), b"", "report", replace=True)


@contextmanager
def held_import(log):
    command = [sys.executable, "-c", HELD_IMPORT, EVENTS, log]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process


@pytest.mark.parametrize("from_url", [False, True])
def test_an_import_removes_dead_drafts_and_no_others(from_url):
    Path(".draft-notes").mkdir()
    with held_import("live") as live:
        kept = set(Path().glob(".draft-*"))
        with held_import("dead") as dead:
            dead.kill()
        assert len(set(Path().glob(".draft-*")) - kept) == 1
        with serving(Buffer(gang_story().records)) as url:
            run_cli("import", url if from_url else EVENTS, "--log", "next", expect=0)
        assert set(Path().glob(".draft-*")) == kept
    assert (live.returncode, sorted(os.listdir())) == (0, [".draft-notes", "live", "next"])
