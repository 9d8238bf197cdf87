"""Runs the command line in this process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

from schedlog.cli import execute


@dataclass(frozen=True)
class Result:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def json_lines(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


def run_cli(*arguments, expect=None):
    """`run_cli("verify", path, "--json", expect=0).json`. An exception that would be a traceback fails the test."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with redirect_stdout(stdout), redirect_stderr(stderr):
        exit_code = execute([str(argument) for argument in arguments])
    result = Result(exit_code, stdout.getvalue(), stderr.getvalue())
    assert expect is None or exit_code == expect, result
    return result
