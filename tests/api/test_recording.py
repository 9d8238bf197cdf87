"""Recording another scheduler through the public API, and looking after such a log while it is written."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from schedlog import api
from support.cli import run_cli

T0 = 1_800_000_000_000
CORE = api.resources(vcore=1)
APP = api.AppSubmitted("a", "ann", "Art")


def begin(recorder):
    recorder.at(T0)
    recorder.put_node(api.NodeAdded("n1", api.resources(vcore=4)))
    recorder.submit(APP, api.AskSubmitted("a", "k", CORE, node="n1"))
    recorder.sync()


def beside(recorder, work):
    with ThreadPoolExecutor() as pool:
        future = pool.submit(work)
        while not wait([future], 0.05).done:
            recorder.sync()
        return future.result()


def test_checkpoint_and_trim_work_beside_a_recorder_and_are_answered_once(log_location):
    with api.open_recorder(log_location, "farm") as recorder:
        begin(recorder)
        taken = beside(recorder, lambda: api.checkpoint(log_location))
        assert beside(recorder, lambda: api.trim(log_location, taken.seq, discard=True)).dropped == taken.seq
        recorder.at(T0 + 1000)  # It is still the writer.
    with api.open_recorder(log_location, "farm") as recorder:
        assert recorder.ask("k").node == "n1"
        recorder.end("k")
        for _ in range(3):
            recorder.sync()
    with api.open_log(log_location) as log:
        types = [event.type for event in log.events()]
        assert [types.count(each) for each in ("CheckpointRequested", "LogTrimmed", "Released")] == [0, 1, 1]
        assert log.audit().ok


def test_a_recorder_takes_checkpoints_at_intervals(tmp_path):
    def await_checkpoint():
        with api.connect(tmp_path / "log") as client:
            return next(client.follow(1, type="CheckpointTaken"))

    with api.open_recorder(tmp_path / "log", "farm", checkpoint_events=10) as recorder:
        begin(recorder)
        seq = recorder.seq
        assert beside(recorder, await_checkpoint).checkpoint_seq == seq


def test_a_log_of_anything_else_is_refused(tmp_path):
    with api.open_recorder(tmp_path / "log", "farm") as recorder:
        begin(recorder)
        assert api.read_status(tmp_path / "log").ok
        with pytest.raises(api.OtherWriter), api.open_recorder(tmp_path / "log", "farm"):
            pass
    with (
        pytest.raises(api.SchedlogError, match="records farm, and this is mill"),
        api.open_recorder(tmp_path / "log", "mill"),
    ):
        pass
    assert "farm is not being recorded" in run_cli("status", tmp_path / "log", expect=1).stdout
    with pytest.raises(api.SchedlogError, match="records farm, so an import cannot add"):
        api.import_history("http://127.0.0.1:9", tmp_path / "log")
    (tmp_path / "day.jsonl").write_text('{"at": 0, "type": "TimePassed"}')
    api.run_scenario(tmp_path / "day.jsonl", tmp_path / "day")
    with pytest.raises(api.SchedlogError, match="not a recording of farm"), api.open_recorder(tmp_path / "day", "farm"):
        pass


def test_a_call_that_contradicts_the_log_records_nothing(tmp_path):
    vast = api.Amounts(vcore=2**63 - 1)
    with api.open_recorder(tmp_path / "log", "farm") as recorder:
        begin(recorder)
        seq = recorder.seq
        for call in [
            lambda: recorder.submit(APP, api.AskSubmitted("a", "k", CORE)),
            lambda: recorder.submit(APP, api.AskSubmitted("a", "k2", CORE, node="n2")),
            lambda: recorder.submit(APP, api.AskSubmitted("a", "k2", vast)),
            lambda: recorder.submit(api.AppSubmitted("b", "ann", "a b"), api.AskSubmitted("b", "k2", CORE)),
            lambda: recorder.put_node(api.NodeAdded("n2", vast)),
            lambda: recorder.resize("k", api.Amounts(vcore=-1)),
            lambda: recorder.allocate("k", "n1"),
            lambda: recorder.end("k2"),
            lambda: recorder.remove_node("n2"),
        ]:
            with pytest.raises(api.BadRequest):
                call()
        assert recorder.seq == seq


def test_an_update_is_recorded_exactly_when_its_host_ports_differ(tmp_path):
    ports = [{"protocol": "TCP", "address": "", "port": 80}]
    with api.open_recorder(tmp_path / "log", "farm") as recorder:
        begin(recorder)
        recorder.submit(APP, api.AskSubmitted("a", "web", CORE))
        for wanted in (None, ports, ports, None):
            recorder.update(api.AskUpdated("a", "web", ports=wanted))
    with api.open_log(tmp_path / "log") as log:
        assert [event.ports for event in log.events(type="AskUpdated")] == [ports, None]
