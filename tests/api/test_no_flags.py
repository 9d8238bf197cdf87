"""A Python caller is never told to change a command-line flag."""

import ast
import re
from pathlib import Path

import pytest
from schedlog import api

ROOT = Path(api.__file__).parents[1]
BELOW_CLI = ("api", "common", "journal", "projections", "replay", "scheduler", "schemas", "web", "workloads")
FLAG = re.compile(r"(?<![\w-])--[a-z]")
# Flags may stand in a whole shell command, in that of another program, and in the comment atop a scenario file.
ALLOWED = re.compile(
    r"`(?:schedlog|openssl) [^`]*`|\b(?:sacct|scontrol) --.*|sacct's --\w+|--(?:truncate|endtime|parsable2.*)"
    r"|^Play with --partition $"
)


def flags_in(source):
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    texts = (node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)
    return [text for text in texts if isinstance(text, str) and FLAG.search(ALLOWED.sub("", text))]


def test_no_message_below_the_command_line_names_a_flag():
    assert flags_in('fail(f"{log} is full: change --log.")')
    files = [file for package in BELOW_CLI for file in (ROOT / package).rglob("*.py")]
    found = {str(file.relative_to(ROOT)): texts for file in files if (texts := flags_in(file.read_text()))}
    assert files and found == {}


@pytest.mark.parametrize(
    ("call", "keyword"),
    [
        (lambda log: log.shrink(), "crash=True"),
        (lambda log: log.copy("copy", key="secret"), "redact=True"),
        (lambda log: log.whatif(add_nodes="many"), "add_nodes="),
        (lambda log: api.simulate("trace.swf", "new", speedup=0), "speedup="),
    ],
)
def test_errors_name_keyword_arguments(tmp_path, call, keyword):
    with api.open_log(api.demo(tmp_path / "log").log) as log, pytest.raises(api.SchedlogError, match=keyword) as caught:
        call(log)
    assert not FLAG.search(str(caught.value))
