import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest
from schedlog.journal.directory import sink
from schedlog.scheduler.history import folding as recovery
from schedlog.scheduler.history import snapshots
from support.cli import run_cli

EXAMPLES = Path(__file__).parents[2] / "examples"
GANG = [line for line in (EXAMPLES / "gang.jsonl").read_text().splitlines() if line.startswith("{")]
PLAIN = "\n".join(GANG) + "\n"
NODE = '{"at": 5, "type": "NodeAdded", "node": "n1", "resources": {"vcore": 4}}'


@pytest.fixture
def play(tmp_path):
    def play(content, *options, log="log", expect=0):
        file = tmp_path / "scenario.jsonl"
        content = "\n".join(content) if isinstance(content, list) else content
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        result = run_cli("run", file, "--log", tmp_path / log, "--json", *options, expect=expect)
        return result.json if expect == 0 else result.stderr

    return play


def events(log, *options):
    return run_cli("events", log, "--json", *options, expect=0).json_lines


@pytest.mark.parametrize(
    "content",
    [
        pytest.param((EXAMPLES / "gang.jsonl").read_text(), id="comments"),
        pytest.param("\ufeff" + PLAIN.replace("\n", "\r\n"), id="bom-crlf"),
        pytest.param(gzip.compress(("\ufeff" + PLAIN).encode()), id="gzip"),
        pytest.param("\n \t\n  " + PLAIN.replace("\n", " \n\n").rstrip(), id="blanks"),
        pytest.param(b"# caf\xe9 {\n" + PLAIN.encode(), id="latin-1-comment"),
        pytest.param("\n".join(json.dumps(json.loads(line), indent=2) for line in GANG), id="pretty"),
        pytest.param("".join(json.dumps(json.loads(line), indent=2) for line in GANG), id="pretty-joined"),
        pytest.param(json.dumps([json.loads(line) for line in GANG], indent=1), id="array"),
        pytest.param(PLAIN.replace('"type"', '"Type"').replace('"at"', '"AT"'), id="case"),
        pytest.param(PLAIN.replace('"at": 600', '"at": "1970-01-01T01:10:00+01:00"'), id="iso"),
    ],
)
def test_ways_of_saving_give_the_same_log(play, content):
    assert play(content)["head"] == play(PLAIN, log="plain")["head"]


def test_braces_in_strings_do_not_end_a_pretty_object(play, tmp_path):
    comment = 'a } and a \\" and a {'
    play(json.dumps({"type": "NodeAdded", "node": "n1", "comment": comment, "resources": {"vcore": 1}}, indent=1))
    assert events(tmp_path / "log", "--type", "NodeAdded")[0]["comment"] == comment


def test_same_times_share_a_cycle_until_time_passed(play, tmp_path):
    node = '{{"type": "NodeAdded", "node": "n{}", "resources": {{"vcore": 1}}{}}}'.format
    play([node(1, ""), node(2, ', "at": 0'), '{"type": "TimePassed"}', node(3, ""), node(4, ', "at": 0.0014')])
    found = events(tmp_path / "log", "--type", "NodeAdded,CycleCommitted")
    assert [event.get("node", "|") for event in found] == ["n1", "n2", "|", "n3", "|", "n4", "|"]
    assert found[-1]["time"] == "1970-01-01T00:00:00.001Z"


def test_timers_fire_between_lines_and_time_stops_at_the_last(play, tmp_path):
    play(GANG[:-1])
    assert events(tmp_path / "log", "--type", "AppStateChanged")[-1]["state"] == "Completing"
    play(GANG[-1:])
    last = events(tmp_path / "log", "--type", "AppStateChanged")[-1]
    assert (last["state"], last["time"]) == ("Completed", "1970-01-01T00:10:30Z")


@pytest.mark.parametrize("cut", [index for index, line in enumerate(GANG) if index and '"at"' in line])
def test_two_runs_give_the_head_of_one(play, cut):
    play(GANG[:cut])
    assert play(GANG[cut:])["head"] == play(GANG, log="whole")["head"]


def test_a_first_line_without_a_time_takes_the_logs(play):
    play([NODE, '{"at": 77, "type": "TimePassed"}'])
    assert play('{"type": "NodeCordoned", "node": "n1"}')["time"] == "1970-01-01T00:01:17Z"


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ('{"type": "NodeAdded", "node": "n2", "resources": {"vcore": "many"}}', "resources: vcore:"),
        ('{"type": "NodeRemoved"}', "node: NodeRemoved needs this field"),
        ('{"type": "NodeRemoevd", "node": "n1"}', "did you mean NodeRemoved"),
        ('{"at": "noon", "type": "TimePassed"}', "at: 'noon'"),
        ('{"at": 4, "type": "TimePassed"}', "at: time goes backwards"),
        ('{"type": "NodeRemoved", "node": "n1"', "not JSON"),
        ('{"type": "NodeRemoved",\n "node" "n1"\n}', "on line 4"),
        ("NodeRemoved n1", "expected a JSON object"),
        ('{"type": "NodeRemoved", "node": "\udce9"}', "not UTF-8"),
        pytest.param('{"comment": "' + "x" * 800_000 + '"}', "longer than", id="long"),
        pytest.param('{"tags": ' + "[" * 5000 + "]" * 5000 + "}", "not JSON", id="deep"),
    ],
)
def test_a_bad_line_is_named_and_loses_nothing_before_it(play, tmp_path, bad, words):
    content = f'# nodes\n{NODE}\n{bad}\n{{"at": 9, "type": "TimePassed"}}\n'.encode(errors="surrogateescape")
    message = play(content, expect=2)
    assert "scenario.jsonl, line 3: " in message
    assert words in message
    assert "--from-line 3" in message
    assert run_cli("verify", tmp_path / "log", "--json", expect=0).json["head"] == play(NODE, log="before")["head"]


def test_carrying_on_after_a_fix_gives_the_clean_head(play):
    assert "--from-line 6" in play([*GANG[:5], "oops", *GANG[6:]], expect=2)
    assert play(GANG, "--from-line", 6)["head"] == play(GANG, log="clean")["head"]


def test_a_log_played_in_parts_is_folded_once_and_still_checked_whole(play, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "WRITER_EVENTS_APART", 1)
    monkeypatch.setattr(snapshots, "entities_in", lambda state: 0)
    monkeypatch.setattr(sink, "SEGMENT_BYTES", 1)  # Taking the lock reads only the last two.
    folded, apply = [], recovery.apply
    monkeypatch.setattr(recovery, "apply", lambda state, event: folded.append(event.seq) or apply(state, event))
    parts = [[*GANG, '{"type": "TimePassed"}'], *([f'{{"at": {at}, "type": "TimePassed"}}'] for at in (700, 800, 900))]
    heads = [play(part)["head"] for part in parts]
    assert heads[-1] == play([line for part in parts for line in part], log="whole")["head"]
    assert folded.count(2) == 1

    second = sorted((tmp_path / "log").glob("*.avro"))[1]
    second.write_bytes(second.read_bytes().replace(b"train", b"brain", 1))
    assert second.name in play('{"type": "TimePassed"}', expect=2)


def test_a_cut_gzip_keeps_what_could_be_read(play, tmp_path):
    lines = "".join(f'{{"at": {second}, "type": "TimePassed"}}\n' for second in range(1500))
    assert "cannot be read from here on" in play(gzip.compress(lines.encode())[:-20], expect=2)
    run_cli("verify", tmp_path / "log", expect=0)


def test_playing_a_file_twice_adds_nothing(play, tmp_path):
    head = play(GANG)["head"]
    assert "Nothing was added" in play(GANG, "--config", EXAMPLES / "queues.yaml", expect=2)
    assert run_cli("verify", tmp_path / "log", "--json").json["head"] == head


def test_no_log_is_left_by_a_run_that_cannot_begin(play, tmp_path):
    config = tmp_path / "queues.yaml"
    config.write_text("partitions: [{name: default, queues: [{name: root, resources: {max: {vcore: lots}}}]}]")
    assert "queues.yaml" in play(GANG, "--config", config, expect=2)
    assert "absent.yaml" in play(GANG, "--config", tmp_path / "absent.yaml", expect=2)
    assert "gpu" in play(GANG, "--config", EXAMPLES / "queues.yaml", "--partition", "gpu", expect=2)
    assert "line 1" in play("1 0 -1 20 4", expect=2)
    assert "not UTF-8" in play(PLAIN.encode("utf-16"), expect=2)
    assert "no inputs" in play("# to do\n", expect=2)
    assert "absent.jsonl" in run_cli("run", tmp_path / "absent.jsonl", "--log", tmp_path / "log", expect=2).stderr
    assert not (tmp_path / "log").exists()


def test_the_config_is_loaded_in_the_first_cycle(play, tmp_path):
    summary = play((EXAMPLES / "drain.jsonl").read_text(), "--config", EXAMPLES / "queues.yaml")
    assert (summary["allocations"], summary["rejected"], summary["ignored"]) == (3, 0, 0)
    found = events(tmp_path / "log", "--type", "ConfigLoaded,NodeAdded,CycleCommitted")
    assert [event["type"] for event in found[:3]] == ["ConfigLoaded", "NodeAdded", "CycleCommitted"]
    assert found[0]["time"] == "2026-03-02T09:00:00Z"


def test_a_log_keeps_its_partition(play, tmp_path):
    config = tmp_path / "queues.yaml"
    partition = "- {{name: {0}, queues: [{{name: root, queues: [{{name: {0}{1}}}]}}]}}\n".format
    for suffix, options in (("-a", ["--partition", "gpu"]), ("-b", [])):
        config.write_text("partitions:\n" + partition("default", suffix) + partition("gpu", suffix))
        play('{"type": "TimePassed"}', "--config", config, *options)
        assert f"root.gpu{suffix}" in run_cli("state", tmp_path / "log", "--json").json["queues"]


def test_the_summary_tells_of_refusals(tmp_path):
    file = tmp_path / "refused.jsonl"
    file.write_text("\n".join([NODE, NODE, '{"type": "NodeRemoved", "node": "n9"}']))
    output = run_cli("run", file, "--log", tmp_path / "log", expect=0).stdout
    assert "Rejected inputs: 1" in output
    assert "Ignored inputs: 1" in output
    assert "n9" in output


def test_standard_input(play, tmp_path):
    command = [sys.executable, "-c", "from schedlog.cli import main; main()", "run", "-", "--log", "piped", "--json"]
    done = subprocess.run(command, input=gzip.compress(PLAIN.encode()), capture_output=True, cwd=tmp_path, check=True)
    assert json.loads(done.stdout)["head"] == play(PLAIN)["head"]


def test_true_is_no_time_although_it_equals_the_time_before(play):
    lines = ['{"at": 1, "type": "TimePassed"}', '{"at": true, "type": "TimePassed"}']
    assert "line 2: at: a time is a number" in play(lines, expect=2)
