"""A replay that is shared with a second process gives the verdict of one that is not."""

import pytest
from schedlog.journal import open_store, read_cycles
from schedlog.replay import sharing
from schedlog.replay.redecide import Replayer
from schedlog.schemas.events import Allocated, TimerFired
from support.cli import run_cli
from support.forgery import cycle_with, cycles_of, first_of, write_forged


def unchanged(cycles):
    pass


def forged_in_both_parts(cycles):
    first_of(cycles, Allocated).node = "n2"


def forged_in_the_first_part(cycles):
    first_of(cycles, Allocated).user = "bob"


def wakeup_skipped_at_the_split(cycles):
    cycles.remove(cycle_with(cycles, first_of(cycles, TimerFired)))


def another_engine_in_the_first_part(cycles):
    cycles[1][-1].engine += 1


@pytest.mark.parametrize(
    "change",
    [
        unchanged,
        forged_in_both_parts,
        forged_in_the_first_part,
        wakeup_skipped_at_the_split,
        another_engine_in_the_first_part,
    ],
)
def test_the_verdict_is_the_same(story, tmp_path, monkeypatch, change):
    cycles = cycles_of(story)
    before_wakeup = cycles.index(cycle_with(cycles, first_of(cycles, TimerFired))) - 1
    change(cycles)
    monkeypatch.setattr("schedlog.journal.directory.sink.BLOCK_BYTES", 1)
    log = write_forged(tmp_path / "log", cycles)
    alone = run_cli("verify", log, "--json").json
    assert (alone["checks"]["decisions"] == "passed") == (change is unchanged)

    split = list(read_cycles(open_store(log)))[before_wakeup].progress - 1
    monkeypatch.setattr(sharing, "split_of", lambda store: split)
    taken, take = [], Replayer.take
    monkeypatch.setattr(Replayer, "take", lambda self, events: taken.append(events) or take(self, events))
    assert run_cli("verify", log, "--json").json == alone
    if change is unchanged:
        assert taken == cycles[before_wakeup + 1 :]
