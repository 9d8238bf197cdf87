"""`schedlog node`, the actor and comment of what the command line sends, and `now` on a live log."""

from datetime import datetime, timedelta

from schedlog import api
from support.cli import run_cli
from support.live import Writer, logged_events
from support.story import application, ask, node, write_scenario


def test_a_node_is_cordoned_drained_and_removed(tmp_path, monkeypatch):
    monkeypatch.setenv("LOGNAME", "olga")
    log = str(tmp_path / "log")

    def act(action, *arguments, expect=0):
        return run_cli("node", action, log, *arguments, expect=expect)

    def closed():
        status = api.read_status(log)
        return status.cordoned_nodes, status.draining_nodes

    lines = [node("big-1", actor="rm", comment="new"), node("spare", 1), application("web"), ask("web", "w1", 3)]
    with Writer(log) as writer:
        run_cli("submit", log, write_scenario(tmp_path / "a", lines), "--wait", "--comment", "setup", expect=0)
        added = [(event.actor, event.comment) for event in logged_events(log, "NodeAdded")]
        assert added == [("rm", "new"), ("olga", "setup")]

        assert "Did you mean big-1?" in act("cordon", "spare", "big1", expect=2).stderr
        assert "--timeout" in act("drain", "big-1", "--timeout", "soon", expect=2).stderr
        shown = act("drain", "big-1", "spare", "--timeout", "2h", "--dry-run").stdout
        assert "w1" in shown and "spare would be removed; it is empty" in shown
        (planned,) = act("drain", "big-1", "--timeout", "2h", "--dry-run", "--json").json
        assert closed() == ([], [])

        act("cordon", "big-1")
        assert "already cordoned" in act("cordon", "big-1").stdout
        act("drain", "big-1", "--timeout", "2h", "--comment", "fan")
        assert closed() == (["big-1"], ["big-1"])
        (drain,) = logged_events(log, "NodeDecommissionRequested")
        assert (drain.actor, drain.comment, drain.timeout_s) == ("olga", "fan", 7200)
        (again,) = act("drain", "big-1", "--json").json
        assert (again["outcome"], again["leaves_by"]) == ("unchanged", api.iso_time(drain.time + 7_200_000))
        ends = map(datetime.fromisoformat, (planned["allocations"][0]["ended_at"], again["leaves_by"]))
        assert abs(next(ends) - next(ends)) < timedelta(minutes=5)

        with api.open_log(log) as opened:
            assert datetime.fromisoformat(opened.why("w1", "now").time).timestamp() * 1000 > drain.time
            assert list(opened.events(start="now")) == []

        act("drain", "big-1", "--cancel")
        act("uncordon", "big-1")
        assert closed() == ([], [])
        assert "which ended 1 allocation" in act("remove", "big-1").stdout
        assert [event.key for event in logged_events(log, "Released")] == ["w1"]
        writer.stop()
    refusal = act("remove", "spare", expect=2).stderr
    assert "no live writer" in refusal and act("remove", "spare", "--dry-run", expect=2).stderr == refusal
    assert api.read_status(log).inbox_lag == 0
    with api.open_log(log) as opened:
        stopped = opened.why("w1", "now")
        assert (stopped.no_writer, stopped.time) == (True, api.iso_time(opened.span().last_ms))


def test_a_node_of_a_played_log_is_refused_without_advice_to_serve_it(tmp_path):
    api.run_scenario(write_scenario(tmp_path / "a", [node("n1")]), tmp_path / "log")
    for flags in ([], ["--dry-run"]):
        assert "virtual clock" in run_cli("node", "cordon", tmp_path / "log", "n1", *flags, expect=2).stderr
