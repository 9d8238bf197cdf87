import pytest
from schedlog.cli.output import print_table
from support.cli import run_cli
from support.story import application, ask, events_of, play

HOSTILE = "[bold red]x[/]\x1b]0;title\x07\x9b2J\u202e\r\nforged"
SHOWN = ["[bold red]x[/]", "]0;title", r"\x9b2J\u202e\r\nforged"]
LONG = "n" * 900


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    resources = {"vcore": 4, HOSTILE: 9_007_199_254_740_993}
    lines = [
        {"type": "NodeAdded", "node": HOSTILE, "resources": resources, "labels": {HOSTILE: HOSTILE}},
        {"type": "NodeAdded", "node": LONG, "resources": {"vcore": 1}},
        application(HOSTILE, gang_total={"vcore": 2}),
        ask(HOSTILE, HOSTILE, 2, task_group=HOSTILE, placeholder=True),
        {"at": 60, "type": "NodeRemoved", "node": HOSTILE + "?"},
    ]
    return play(tmp_path_factory.mktemp("hostile"), lines)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def assert_plain(text):
    assert text.replace("\n", "").isprintable()
    assert not any(line.startswith("forged") for line in text.splitlines())


@pytest.mark.parametrize("command", [["events"], ["state"], ["placeholders"], ["sql", "SELECT app FROM allocations"]])
def test_names_are_shown_and_not_obeyed(log, command):
    shown = run_cli(command[0], log, *command[1:], expect=0).stdout
    assert_plain(shown)
    assert all(part in shown for part in SHOWN)
    assert_plain(run_cli(command[0], log, *command[1:], "--json", expect=0).stdout)


def test_json_gives_names_back_exactly(log):
    assert events_of(log, "--app", HOSTILE, "--type", "Allocated")[0]["node"] == HOSTILE
    assert HOSTILE in run_cli("state", log, "--json").json["nodes"]


@pytest.mark.parametrize("command", ["events", "state"])
def test_long_names_and_numbers_are_whole(log, command):
    shown = run_cli(command, log, expect=0).stdout
    assert LONG in shown
    assert "9,007,199,254,740,993" in shown


@pytest.mark.parametrize("arguments", [[HOSTILE], ["verify", HOSTILE], ["events", "log", "--type", HOSTILE]])
def test_errors_stay_text(arguments):
    error = run_cli(*arguments, expect=2).stderr
    assert error.replace("\n", "").isprintable()
    assert "[bold red]x[/]" in error


def test_tables_align_numbers_and_wide_characters(capsys):
    print_table(["name", "count"], [["日本", 1200], ["queue", None], ["a", "7"]])
    assert capsys.readouterr().out == "name   count\n日本   1,200\nqueue\na          7\n"
