"""`AUDIT_SEEDS=40 pytest tests/audit/test_hostile_constraints.py` tries more histories."""

import os
import random
from functools import partial

import pytest
from schedlog import api
from schedlog.journal import open_store
from schedlog.scheduler.driver.virtual import open_virtual
from support.auditing import audit, faults
from support.simulation.constrained import ConstrainedCrowd, ConstrainedHistory
from support.simulation.contended import ContendedCrowd, ContendedHistory
from support.simulation.runner import play_seed
from support.slices import commits, cut


def play_crowd(seed, location, crowd_type):
    crowd = crowd_type(random.Random(seed), node_count=8)
    with open_store(location) as store, open_virtual(store) as writer:
        for cycle in range(40):
            writer.play(700 * cycle, crowd.next_cycle(writer.state) if cycle else crowd.opening())


PLAYS = (
    partial(play_seed, history_type=ContendedHistory),
    partial(play_crowd, crowd_type=ContendedCrowd),
    partial(play_seed, history_type=ConstrainedHistory),
    partial(play_crowd, crowd_type=ContendedCrowd),
    partial(play_crowd, crowd_type=ConstrainedCrowd),
)


@pytest.mark.parametrize("seed", range(int(os.environ.get("AUDIT_SEEDS", 2))))
def test_the_audit_passes_and_whatif_repeats_it_also_from_a_checkpoint(seed, tmp_path):
    PLAYS[seed % len(PLAYS)](seed, log := tmp_path / "log")
    seqs = commits(log)
    for each in (log, cut(log, seqs[len(seqs) // 2], tmp_path / "late")):
        assert faults(audit(each)) == []
        with api.open_log(each) as opened:
            try:
                assert opened.whatif().fidelity.identical
            except api.SchedlogError as error:  # Some histories have no application from the checkpoint on.
                assert "late has no application" in str(error)
                assert not [*opened.events(type=["AppSubmitted", "AskSubmitted", "Released"])]
