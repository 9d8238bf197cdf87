"""`schedlog config check`, on the example in the manual."""

import re
from pathlib import Path

import pytest
from schedlog import api
from support.cli import run_cli
from support.configs import below_root

MANUAL = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text(encoding="utf-8")
EXAMPLE = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[0]


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = Path("queues.yaml")
    path.write_text(EXAMPLE)
    return path


def test_json_has_amounts_in_cores_and_the_placement(file):
    arguments = ("--user", "bo", "--group", "x,ml", "--tag", "namespace=vision", "--json")
    document = run_cli("config", "check", file, *arguments, expect=0).json
    assert document["ok"]
    assert document["queues"]["root.batch"]["max"] == {"memory": 256 * 2**30, "vcore": 64}
    assert document["placement"]["queue"] == "root.teams.vision"
    assert [step["outcome"] for step in document["placement"]["steps"]] == ["no-queue-asked", "placed"]


def test_a_rejected_application_is_explained(file):
    assert "no ACL on 'root.batch'" in run_cli("config", "check", file, "--user=x", "--queue=batch", expect=0).stdout
    assert "a user name starts" in run_cli("config", "check", file, "--user=1", expect=0).stdout


def test_errors_exit_1_with_file_and_line(file):
    file.write_text("\n" + below_root('{name: "a\\e[2J"}, {name: b, typo: 1}'))
    lines = run_cli("config", "check", file, expect=1).stdout.splitlines()
    assert [line.split(":")[:2] for line in lines[:2]] == [["queues.yaml", "2"]] * 2
    assert "\x1b" not in lines[0]
    document = run_cli("config", "check", file, "--json", expect=1).json
    assert (document["ok"], [error["code"] for error in document["errors"]]) == (False, ["queue-name", "syntax"])
    with pytest.raises(api.ConfigError, match=r"queues\.yaml:2:"):
        api.read_config(file)


def test_bad_usage_and_unreadable_files_exit_2(file):
    Path("latin.yaml").write_bytes(b"# caf\xe9")
    for arguments, words in [
        (["gone.yaml"], "No such file"),
        (["."], "directory"),
        (["latin.yaml"], "UTF-8"),
        ([file, "--queue", "a"], "give a user"),
        ([file, "--user", "a", "--tag", "b"], "NAME=VALUE"),
        ([file, "--user", "\udcff", "--json"], "user"),
    ]:
        assert words in run_cli("config", "check", *arguments, expect=2).stderr


def test_a_file_saved_on_windows_reads_the_same(file):
    file.write_text(EXAMPLE, encoding="utf-8-sig", newline="\r\n")
    assert api.read_config(file) == EXAMPLE
