"""`verify` and seals on logs that have checkpoints, or that begin at one."""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
from concurrent.futures import Executor, Future

import pytest
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from schedlog import api
from schedlog.api._checkpointing import checkpoint, journal_request
from schedlog.journal import Checkpoint, Journal, open_store, read_cycles
from schedlog.journal.directory.layout import checkpoint_path
from schedlog.replay import parallel
from schedlog.scheduler.driver.virtual import open_virtual
from schedlog.schemas import events as ev
from support.cli import run_cli
from support.forgery import write_forged
from support.journals import read_events
from support.simulation.runner import play_seed
from support.slices import commits, cut
from support.story import play


class Backwards(Executor):
    """Works only once a result is asked for, and then from the last task to the first."""

    def __init__(self):
        self.tasks = []

    def submit(self, function, /, *arguments):
        self.tasks.append((future := Future(), function, arguments))
        future.result = lambda: self.work() or Future.result(future)
        return future

    def work(self):
        while self.tasks:
            future, function, arguments = self.tasks.pop()
            future.set_result(pickle.loads(pickle.dumps(function(*pickle.loads(pickle.dumps(arguments))))))


def verified(log, archive=None, **options):
    """Returns the verdict, which must not depend on who does the work or in which order."""
    with api.open_log(log, archive) as opened:
        verdict = opened.verify(jobs=1, **options)
        assert opened.verify(executor=Backwards(), **options).to_json() == verdict.to_json()
    return verdict


def faults(verdict):
    return [(finding.kind, finding.seq) for finding in verdict.findings]


def with_other_time(real):
    """Returns a well-formed checkpoint that is not the true one."""
    header = real.header
    return Checkpoint.of(
        header.position(), header.latest_ms + 1, header.first_head, real.events(), real.state_records()
    )


def falsify(log, seq):
    false = with_other_time(open_store(log).checkpoint(seq))
    checkpoint_path(log, seq).write_bytes(false.file())
    return false


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    log = play(tmp_path_factory.mktemp("checkpointed"))
    checkpoint(log, every=commits(log)[-1] // 5)
    return log


@pytest.fixture
def log(original, tmp_path):
    return shutil.copytree(original, tmp_path / "log")


@pytest.fixture
def seqs(original):
    return open_store(original).checkpoint_seqs()


@pytest.fixture
def keys(tmp_path):
    key, private, public = Ed25519PrivateKey.generate(), tmp_path / "key.pem", tmp_path / "public.pem"
    private.write_bytes(key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()))
    public.write_bytes(key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo))
    return private, public


def trim(log, seq, archive=None):
    with open_store(log) as store:
        journal_request(store, ev.LogTrimmed(seq, archive))
        store.drop_up_to(seq)


@pytest.mark.parametrize("seed", range(4))
def test_checkpoints_change_nothing_in_the_verdict_on_a_hostile_history(seed, tmp_path):
    play_seed(seed, log := tmp_path / "log", cycles=25)
    before = verified(log)
    taken = checkpoint(log, every=before.events // 5).taken
    after = verified(log)
    assert (after.findings, after.notes, after.decisions) == ([], before.notes, before.decisions)
    assert after.checkpoints == taken > 2 and after.redecided_events == after.events == commits(log)[-1]


def test_a_changed_a_damaged_and_a_missing_checkpoint_are_each_named(log, seqs):
    falsify(log, seqs[0])
    checkpoint_path(log, seqs[1]).write_bytes(b"Obj")
    checkpoint_path(log, seqs[2]).unlink()
    verdict = verified(log)
    assert faults(verdict) == [("checkpoint", seq) for seq in seqs[:3]]
    for finding, word in zip(verdict.findings, ["changed", "damaged", "missing"], strict=True):
        assert f"#{finding.seq} " in finding.message and word in finding.message
    assert (verdict.decisions, verdict.checkpoints) == ("passed", len(seqs) - 3)
    assert faults(verified(log, chain_only=True)) == faults(verdict)


def test_a_log_whose_checkpoints_are_all_gone_fails(log, seqs):
    shutil.rmtree(checkpoint_path(log, 1).parent)
    assert faults(verified(log)) == [("checkpoint", seq) for seq in seqs]


def rewritten(log, out, change):
    cycles = read_events(log)
    change([event for cycle in cycles for event in cycle])
    write_forged(out, cycles)
    shutil.copytree(checkpoint_path(log, 1).parent, checkpoint_path(out, 1).parent)
    return out


def test_a_checkpoint_forged_together_with_its_event_and_the_chain_is_found(log, seqs, tmp_path):
    false = falsify(log, seqs[1])

    def vouch(events):
        [each for each in events if type(each) is ev.CheckpointTaken][1].checkpoint_sha256 = false.sha256

    forged = rewritten(log, tmp_path / "forged", vouch)
    assert not verified(forged, chain_only=True).findings
    verdict = verified(forged)
    assert faults(verdict) == [("checkpoint", seqs[1])] and "forged" in verdict.findings[0].message
    assert verdict.redecided_events == verdict.events


def test_a_wrong_decision_is_found_in_whichever_stretch_it_lies(log, seqs, tmp_path):
    def move(events):
        [each for each in events if type(each) is ev.Allocated][-1].user = "eve"

    verdict = verified(rewritten(log, tmp_path / "forged", move))
    assert verdict.findings[0].kind == "difference" and verdict.findings[0].seq > seqs[0]
    assert verdict.decisions == "failed" and verdict.events == commits(log)[-1]


def test_the_checkpoints_of_an_import_are_checked_by_folding(tmp_path):
    run_cli("import", "examples/yunikorn-events.json", "--log", log := tmp_path / "log", expect=0)
    last = checkpoint(log, every=20)
    verdict = verified(log)
    assert (verdict.findings, verdict.nothing_to_decide, verdict.checkpoints) == ([], True, last.taken)
    falsify(log, last.seq)
    assert faults(verified(log)) == [("checkpoint", last.seq)]


def test_a_trimmed_log_is_proven_from_its_start_and_names_its_archive(log, seqs):
    trim(log, seqs[1], "/nowhere/archive")
    verdict = verified(log)
    assert verdict.proven and (verdict.start.seq, verdict.start.cause) == (seqs[1], "trimmed")
    assert (verdict.last_seq, verdict.events) == (commits(log)[-1], commits(log)[-1] - seqs[1])
    report = run_cli("verify", log, expect=0).stdout
    assert report.startswith(f"OK from #{seqs[1] + 1} on") and "said to be in /nowhere/archive (not checked)" in report
    falsify(log, seqs[1])
    assert ("checkpoint", seqs[1]) in faults(verified(log))


def test_workers_open_a_trimmed_log_and_its_archive_by_their_locations(original, seqs, log_location, s3):
    for copy in (log_location, s3):
        run_cli("copy", original, copy, expect=0)
    trim(log_location, seqs[1], s3)
    alone, joined = verified(log_location), verified(log_location, s3)
    assert (alone.proven, alone.start.archive, alone.checkpoints) == (True, s3, len(seqs) - 2)
    assert (joined.proven, joined.start, joined.checkpoints, joined.head) == (True, None, len(seqs), alone.head)


def test_a_beginning_that_was_dropped_without_a_trim_is_damage(log, seqs):
    open_store(log).drop_up_to(seqs[1])
    assert faults(verified(log)) == [("damage", 1)]


def test_a_start_that_no_event_vouches_for_is_taken_as_given(story, tmp_path, keys):
    piece = cut(story, commits(story)[3], tmp_path / "slice")
    report = run_cli("verify", piece, expect=3).stdout
    assert "taken as given" in report and "--archive" in report and "slice" in report
    assert "vouches" in run_cli("seal", piece, "--key", keys[0], "--out", tmp_path / "seal", expect=2).stderr


def test_a_start_is_checked_against_the_full_log(story, tmp_path):
    piece = cut(story, seq := commits(story)[3], tmp_path / "slice")
    verdict = verified(piece, story)
    assert verdict.proven and (verdict.start, verdict.checkpoints) == (None, 1)
    falsify(piece, seq)
    assert faults(verified(piece, story)) == [("checkpoint", seq)]


def test_checkpoints_on_both_sides_of_the_start_are_compared_through_an_archive(log, seqs, tmp_path):
    full = shutil.copytree(log, tmp_path / "full")
    trim(log, seqs[1])
    assert verified(log, full).proven
    falsify(full, seqs[0])
    falsify(log, seqs[2])
    assert faults(verified(log, full)) == [("checkpoint", seqs[0]), ("checkpoint", seqs[2])]


def test_a_slice_that_leaves_the_full_log_after_its_start_is_found(story, tmp_path):
    piece = cut(story, commits(story)[3], tmp_path / "slice")
    full = shutil.copytree(story, tmp_path / "full")
    for each in (piece, full):
        journal_request(open_store(each), ev.CheckpointRequested(request_id=each.name))
    assert faults(verified(piece, full)) == [("archive", commits(full)[-1])]


def test_an_export_is_compared_from_the_start_on(log, seqs, tmp_path):
    run_cli("export", log, earlier := tmp_path / "earlier", expect=0)
    trim(log, seqs[1])
    run_cli("export", log, later := tmp_path / "later", expect=0)
    with api.open_log(log) as opened:
        assert opened.verify(export=later).proven
        assert opened.verify(export=earlier).export.outcome == "not checkable"  # It lacks the LogTrimmed.


def test_seals_and_heads_hold_after_a_trim_unless_they_end_before_the_start(log, seqs, tmp_path, keys):
    def sealed_at(seq):
        with Journal(open_store(part := tmp_path / f"up-to-{seq}")) as journal:
            for cycle in read_cycles(open_store(log)):
                if cycle.last_seq <= seq:
                    journal.append_stored(cycle)
        with api.open_log(part) as opened:
            return tmp_path / f"{seq}.seal", opened.seal(keys[0], tmp_path / f"{seq}.seal")

    files, seals = zip(*map(sealed_at, seqs[:3]), strict=True)
    trim(log, seqs[1])
    verdict = verified(log, seals=files, public_keys=[keys[1]], heads=[seal.head for seal in seals])
    for outcomes in (verdict.seals, verdict.heads):
        assert [each.outcome for each in outcomes] == ["not checkable", "passed", "passed"]
    assert not verdict.findings and not verdict.proven
    assert "--archive" in run_cli("verify", log, "--seal", files[0], "--public-key", keys[1], expect=3).stdout
    report = run_cli("verify", log, "--seal", files[2], "--public-key", keys[1], expect=0).stdout
    assert f"{files[2]}, #{seqs[1] + 1} to #{seqs[2]}," in report  # Events before the start were not read.
    with api.open_log(log) as opened:
        later = opened.seal(keys[0], tmp_path / "later.seal")
    assert (later.seq, later.first_head) == (commits(log)[-1], seals[0].first_head)
    assert verified(log, seals=[tmp_path / "later.seal"], public_keys=[keys[1]]).proven


def test_a_request_repeated_after_the_start_is_ignored_as_it_was(log):
    def request():
        with open_store(log) as store, open_virtual(store) as writer:
            return writer.play(writer.state.time, [ev.CheckpointRequested(request_id="once")])[0]

    first = request()
    trim(log, checkpoint(log).seq)
    assert request().cause_seq == first.seq
    assert verified(log).proven


def test_a_checkpoint_taken_while_verifying_ends_the_reading(story, tmp_path, monkeypatch):
    log, read = shutil.copytree(story, tmp_path / "log"), type(open_store(story)).read

    def read_after_a_checkpoint(store, after):
        monkeypatch.undo()
        checkpoint(log)
        return read(store, after)

    monkeypatch.setattr(type(open_store(story)), "read", read_after_a_checkpoint)
    with api.open_log(log) as opened:
        verdict = opened.verify()
    assert verdict.proven and verdict.events == commits(story)[-1] < commits(log)[-1]


def test_one_stretch_starts_no_process(story, monkeypatch):
    monkeypatch.setattr(parallel, "_start_pool", None)
    run_cli("verify", story, "--jobs", "2", expect=0)


def test_a_script_without_a_main_guard_verifies_in_processes(original, tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import json, resource, schedlog.api\n"
        f"print(json.dumps(schedlog.api.open_log({str(original)!r}).verify(jobs=2).to_json()))\n"
        "assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert (json.loads(done.stdout), done.stderr) == (verified(original).to_json(), "")


@pytest.mark.parametrize(("dies", "status", "message"), [(True, 2, "worker process died"), (False, 130, "Interrupted")])
def test_a_dead_worker_and_an_interrupt_leave_no_process(original, monkeypatch, request, dies, status, message):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    workers, start_pool = [], parallel._start_pool

    def start_and_disturb(jobs, stack):
        pool = start_pool(jobs, stack)
        workers.extend(pool._processes.values())
        os.kill(*((workers[0].pid, signal.SIGKILL) if dies else (os.getpid(), signal.SIGINT)))
        return pool

    monkeypatch.setattr(parallel, "_start_pool", start_and_disturb)
    assert message in run_cli("verify", original, "--jobs", "2", expect=status).stderr
    assert len(workers) == 2 and not any(worker.is_alive() for worker in workers)


def test_a_dask_cluster_gives_the_same_verdict(log, seqs, tmp_path):
    from distributed import Client, LocalCluster

    falsify(log, seqs[1])
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, local_directory=tmp_path / "dask", **local) as cluster,
        Client(cluster) as client,
        api.open_log(log) as opened,
    ):
        verdict = opened.verify(executor=client.get_executor())
    assert verdict.to_json() == verified(log).to_json() and faults(verdict) == [("checkpoint", seqs[1])]
