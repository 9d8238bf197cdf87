"""What every command shares: exit codes, streams and start-up."""

import os
import pty
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest
from schedlog import api
from schedlog.cli import execute
from support.cli import run_cli
from support.story import node, play

COMMAND = [sys.executable, "-m", "schedlog.cli"]


@pytest.fixture(scope="module")
def long_log(tmp_path_factory):
    """Its events fill more than a pipe holds."""
    return play(tmp_path_factory.mktemp("long"), [node(f"n{i}") for i in range(5000)])


def modules_loaded_by(*arguments):
    script = "import sys; from schedlog.cli import execute; execute(sys.argv[1:]); print(*sys.modules, file=sys.stderr)"
    return set(
        subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True).stderr.split()
    )


def test_version():
    assert run_cli("--version", expect=0).stdout == f"schedlog {version('schedlog')}\n"


def test_commands_load_only_what_they_need(long_log):
    heavy = {"duckdb", "pyarrow", "kafka", "structlog", "rich"}
    for_help = modules_loaded_by("--help")
    assert "typer" in for_help
    assert not for_help & {*heavy, "pydantic_core", "msgspec", "schedlog.journal"}
    for_events = modules_loaded_by("events", long_log, "--limit", "1")
    assert "schedlog.journal" in for_events
    assert not for_events & {*heavy, "schedlog.scheduler.core", "schedlog.schemas.requests"}


@pytest.mark.parametrize("arguments", [[], ["nothing"], ["events"], ["state", "log", "--no-such-option"]])
def test_bad_usage(arguments):
    result = run_cli(*arguments, expect=2)
    assert (result.stdout, "Usage: schedlog" in result.stderr) == ("", True)


@pytest.mark.parametrize("command", ["events", "state", "verify"])
@pytest.mark.parametrize("name", ["missing", "empty", "file"])
def test_what_is_no_log_is_bad_input(tmp_path, command, name):
    (tmp_path / "empty").mkdir()
    (tmp_path / "file").write_text("hello")
    result = run_cli(command, tmp_path / name, "--json", expect=2)
    assert (result.stdout, str(tmp_path / name) in result.stderr) == ("", True)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["empty", "file"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_an_error_without_a_traceback(long_log):
    with open("/dev/full", "w") as full:
        result = subprocess.run([*COMMAND, "verify", long_log], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (2, "Error: [Errno 28] No space left on device\n")


def test_a_closed_pipe_ends_quietly(long_log):
    with subprocess.Popen([*COMMAND, "events", long_log], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"#1 ")
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (141, b"")


def test_ctrl_c_ends_without_a_traceback(long_log):
    with subprocess.Popen(
        [*COMMAND, "events", long_log],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job inherits it ignored.
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == (b"Interrupted.\n", 130)


@pytest.mark.parametrize(("delay_s", "drawn"), [(0, True), (600, False)])
def test_the_progress_bar_needs_a_terminal_and_long_work(long_log, monkeypatch, capsys, delay_s, drawn):
    monkeypatch.setattr("schedlog.cli.output._BAR_DELAY_S", delay_s)
    monkeypatch.setenv("TERM", "xterm")
    assert run_cli("verify", long_log, expect=0).stderr == ""
    screen, terminal = pty.openpty()
    with open(terminal, "w") as stderr, open(screen, "rb", buffering=0) as shown, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stderr)
        assert execute(["verify", str(long_log), "--json"]) == 0
        print("end", file=stderr, flush=True)
        text = b""
        while b"end" not in text:
            text += shown.read(65536)
    assert (b"Verifying" in text) == drawn
    assert capsys.readouterr().out.startswith("{")


def test_every_name_of_the_api_resolves():
    assert all(getattr(api, name) is not None for name in dir(api))
