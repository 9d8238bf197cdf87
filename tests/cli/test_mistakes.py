"""The mishaps of a first day."""

import os
import signal
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
from support.cli import run_cli

ROOT = Path(__file__).parents[2]
GANG = ROOT / "examples" / "gang.jsonl"
TRACE = ROOT / "examples" / "trace.swf"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_a_path_that_is_no_log_is_explained():
    Path("file").touch()
    Path("loop").symlink_to("loop")
    assert "it is a file" in run_cli("verify", "file", expect=2).stderr
    assert "file is a file" in run_cli("run", GANG, "--log", "file/log", expect=2).stderr
    for path in ("loop", "~no-such-user/log"):
        assert "There is no log" in run_cli("verify", path, expect=2).stderr


def test_ctrl_c_ends_a_long_query():
    run_cli("run", GANG, "--log", "log", expect=0)
    query = "SELECT count(*) FROM range(100000000000) t(a) WHERE a % 7 = 3"
    command = [sys.executable, "-m", "schedlog.cli", "sql", "log", query]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        try:
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(2)
            process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=20)[1], process.returncode) == (b"Interrupted.\n", 130)
        finally:
            process.kill()


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", GANG, "--log", "caf\udce9"],
        ["run", GANG, "--log", "log", "--partition", "caf\udce9"],
        ["simulate", TRACE, "--log", "log", "--nodes", "caf\udce9"],
    ],
)
def test_an_argument_that_is_not_utf8_is_refused_before_anything_is_written(arguments):
    message = f"Error: The argument after {arguments[-2]} is not UTF-8 text: caf\\xe9\n"
    assert (run_cli(*arguments, expect=2).stderr, os.listdir()) == (message, [])


def test_ctrl_c_in_a_simulation_says_that_a_partial_log_remains(monkeypatch):
    def interrupt(done, total):
        raise KeyboardInterrupt

    monkeypatch.setattr("schedlog.cli.traces.progress_bar", lambda _: nullcontext(interrupt))
    assert "A partial log remains in" in run_cli("simulate", TRACE, "--log", "log", expect=130).stderr
    assert run_cli("verify", "log", "--json", expect=0).json["events"] > 0
