"""Comparing bytes gives the verdict of comparing decoded values."""

import pytest
from schedlog.replay.redecide import Replayer
from schedlog.schemas.events import Allocated, TimerFired
from support.cli import run_cli
from support.forgery import cycle_with, first_of, write_forged
from support.journals import read_events


def unchanged(cycles):
    pass


def other_node(cycles):
    first_of(cycles, Allocated).node = "n2"


def other_user(cycles):
    first_of(cycles, Allocated).user = "bob"


def wakeup_skipped(cycles):
    cycles.remove(cycle_with(cycles, first_of(cycles, TimerFired)))


def another_engine(cycles):
    cycles[1][-1].engine += 1


@pytest.mark.parametrize(
    "change",
    [
        unchanged,
        other_node,
        other_user,
        wakeup_skipped,
        another_engine,
    ],
)
def test_the_verdict_is_the_same(story, tmp_path, monkeypatch, change):
    cycles = read_events(story)
    change(cycles)
    log = write_forged(tmp_path / "log", cycles)
    decoded, take = [], Replayer.take
    monkeypatch.setattr(Replayer, "take", lambda self, events: decoded.append(events) or take(self, events))
    by_bytes = run_cli("verify", log, "--json").json
    assert (by_bytes["checks"]["decisions"] == "passed") == (change is unchanged) == (decoded == cycles[:1])

    monkeypatch.setattr(Replayer, "take_by_bytes", lambda self, cycle: self.take(cycle.events()))
    assert run_cli("verify", log, "--json").json == by_bytes
