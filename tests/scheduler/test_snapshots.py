"""A snapshot saves time, and never changes what happens."""

import os
import pickle
import shutil

import pytest
from platformdirs import user_cache_path
from schedlog.journal import open_store, read_cycles
from schedlog.scheduler.core.describe import describe
from schedlog.scheduler.core.engine import Engine
from schedlog.scheduler.core.state import State
from schedlog.scheduler.history.cursor import StateCursor
from schedlog.scheduler.history.serialization import deserialize, serialize
from schedlog.scheduler.history.snapshots import Snapshot, SnapshotStore
from schedlog.schemas.events import AppSubmitted, AskSubmitted, NodeAdded
from support.simulation.runner import logged_inputs, play_seed


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """A store with a snapshot of its tenth cycle, and that cycle's seq."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    play_seed(1, tmp_path / "log")
    store = open_store(tmp_path / "log")
    early = StateCursor(store)
    early.take(list(read_cycles(store))[:10])
    SnapshotStore(store).save(Snapshot(early.state, early.position, early.latest_ms))
    return store, early.state.seq


@pytest.mark.parametrize("seed", range(8))
def test_a_loaded_state_decides_the_same(seed, tmp_path):
    play_seed(seed, tmp_path / "log")
    state = State()
    for cycle in read_cycles(open_store(tmp_path / "log")):
        *events, commit = cycle.events()
        state = deserialize(serialize(state))
        assert Engine(state).cycle(commit.time, logged_inputs(events), commit.budget)[:-1] == events


def test_a_long_chain_of_references_does_not_overflow_the_stack():
    engine = Engine()
    nodes = [NodeAdded(f"n{i}", {"vcore": 2}) for i in range(3001)]
    apps = [AppSubmitted(f"a{i}", "ann") for i in range(3000)]
    asks = [AskSubmitted(f"a{i}", f"k{i}-{j}", {"vcore": 1}, node=f"n{i + j}") for i in range(3000) for j in (0, 1)]
    engine.cycle(0, nodes + apps + asks)
    assert describe(deserialize(serialize(engine.state))) == describe(engine.state)


def test_recovery_starts_at_the_snapshot_and_ends_at_the_same_state(saved):
    store, seq = saved
    quick, slow = StateCursor(store), StateCursor(store, use_snapshots=False)
    reports = []
    quick.seek(None, lambda *report: reports.append(report))
    assert len(reports) == sum(cycle.last_seq > seq for cycle in read_cycles(store))
    slow.catch_up()
    assert quick.position == slow.position and describe(quick.state) == describe(slow.state)


def test_a_damaged_snapshot_is_dropped(saved):
    (file,) = user_cache_path("schedlog").rglob("*.snapshot")
    file.write_bytes(file.read_bytes()[:-1] + b"x")
    assert SnapshotStore(saved[0]).newest() is None and not file.exists()


def test_a_snapshot_of_another_log_in_the_same_place_is_dropped(saved):
    store, _ = saved
    shutil.rmtree(store.location)
    play_seed(2, store.location)
    assert SnapshotStore(store).newest() is None


def test_loading_runs_no_foreign_code():
    with pytest.raises(KeyError):
        deserialize(pickle.dumps(os.getpid))
