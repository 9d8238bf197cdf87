"""Runs every command of the tutorial. `--rewrite` puts their output into the page."""

import re
import shlex
from pathlib import Path

from support.cli import run_cli

PAGE = Path(__file__).parents[1] / "docs" / "tutorial.md"
COMMAND = re.compile(r"^\$ schedlog (.*)\n(?:(?!\$ |```).*\n)*", re.MULTILINE)


def transcript(match):
    command, silenced, tail = re.fullmatch(r"(.*?)(?:( > /dev/null)| \| tail -n (\d+))?", match[1]).groups()
    arguments = shlex.split(command)
    output = run_cli(*arguments, expect=1 if arguments[0] == "diff" else 0).stdout.replace(f"{Path.cwd()}/", "./")
    lines = [] if silenced else output.splitlines(keepends=True)[-int(tail or 0) :]
    return "".join([f"$ schedlog {match[1]}\n", *lines])


def test_the_tutorial_shows_what_its_commands_print(tmp_path, monkeypatch, rewrite):
    monkeypatch.chdir(tmp_path)
    page = PAGE.read_text(encoding="utf-8")
    played, commands = COMMAND.subn(transcript, page)
    assert commands == page.count("$ schedlog") > 0
    if rewrite:
        PAGE.write_text(page := played, encoding="utf-8")
    assert page == played, "run: pytest tests/test_tutorial.py --rewrite"
