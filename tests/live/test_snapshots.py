"""A writer saves its state in a child process, and goes on meanwhile."""

import os
import signal

from schedlog import api
from schedlog.journal import open_store
from schedlog.scheduler.history.snapshots import SnapshotStore
from support.live import Writer, assert_verifies, wait_until
from support.story import node

# Saving tells its pid, then lasts for as long as that file does.
SLOW_SAVING = """
import os, pathlib, time
from schedlog.scheduler.history import snapshots
snapshots.WRITER_EVENTS_APART = 1
real, writer, gate = snapshots.serialize, os.getpid(), pathlib.Path({gate!r})
def serialize(state):
    if os.getpid() != writer:
        gate.write_text(str(os.getpid()))
        while gate.exists():
            time.sleep(0.01)
    return real(state)
snapshots.serialize = serialize
"""


def saving(gate):
    return int(wait_until(lambda: gate.exists() and gate.read_text(), what="a snapshot to begin"))


def newest(log):
    with open_store(log) as store:
        return SnapshotStore(store).newest()


def test_requests_are_answered_while_the_state_before_them_is_saved(tmp_path):
    log, gate = tmp_path / "log", tmp_path / "gate"
    with Writer(log, prelude=SLOW_SAVING.format(gate=str(gate))) as writer, api.connect(log) as client:
        saving(gate)
        assert client.submit(node("n1", 4)).accepted
        gate.unlink()
        state, position, _ = wait_until(lambda: newest(log))
        assert (state.seq, state.nodes) == (position.seq, {})

        wait_until(lambda: client.submit({"type": "TimePassed"}) and gate.exists())
        child = saving(gate)
        assert writer.stop() == 0
    assert not os.path.exists(f"/proc/{child}")
    assert list(newest(log)[0].nodes) == ["n1"]


def test_a_child_that_outlives_a_killed_writer_does_not_hold_the_log(tmp_path):
    log, gate = tmp_path / "log", tmp_path / "gate"
    with Writer(log, prelude=SLOW_SAVING.format(gate=str(gate))) as writer:
        child = saving(gate)
        try:
            writer.process.kill()
            writer.process.wait()
            with Writer(log), api.connect(log) as client:
                assert client.submit(node("n1", 4)).accepted
        finally:
            os.kill(child, signal.SIGKILL)
    assert_verifies(log)
