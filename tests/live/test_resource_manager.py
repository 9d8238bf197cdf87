"""The example resource manager, with a real writer and real processes."""

import os
import shlex
import subprocess
import sys

import pytest
from schedlog import api
from support.data import REPOSITORY
from support.live import Writer, wait_until
from support.story import application, ask, events_of, node


def job(app, key, script, cores=1, **fields):
    return ask(app, key, cores, tags={"command": shlex.join(["sh", "-c", script])}, **fields)


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


@pytest.fixture
def cluster(tmp_path):
    log = tmp_path / "log"
    command = [sys.executable, REPOSITORY / "examples" / "resource_manager.py", log, "--node", "here", "--cores", "2"]
    with Writer(log), api.connect(log) as client:
        client.submit_all([application("batch"), job("batch", "early", "exit 3")])
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as manager:
            try:
                yield log, client, manager
            finally:
                manager.terminate()


def test_it_runs_stops_confirms_and_reports(cluster, tmp_path):
    log, client, manager = cluster

    def report_of(key):
        return wait_until(lambda: events_of(log, "--type", "ReleaseReported", "--key", key), 20)[0]

    def start(app, key, **fields):
        client.submit(job(app, key, f"echo $$ > {key}; exec sleep 60", **fields))
        file = tmp_path / key
        return int(wait_until(lambda: file.exists() and file.read_text(), 20))

    assert report_of("early")["comment"] == "exit status 3"
    client.submit(ask("batch", "typo", 1, tags={"command": "./no-such-program"}))
    assert report_of("typo")["comment"].startswith("did not start")

    placeholder = ask("gang", "hold", 1, task_group="w", placeholder=True)
    client.submit_all([application("gang", gang_total={"vcore": 1}), placeholder])
    member = start("gang", "member", task_group="w")
    assert report_of("hold")["reason"] == "PLACEHOLDER_REPLACED"
    client.submit(api.AppRemoved("gang"))
    wait_until(lambda: not is_running(member), 20)

    victim = start("batch", "victim", cores=2)
    client.submit_all([application("daemon"), node("elsewhere")])  # So that the cluster as a whole has room.
    daemon = start("daemon", "agent", required_node="here", priority=10)
    assert not is_running(victim)
    report = report_of("victim")
    assert (report["reason"], report["comment"]) == ("PREEMPTED_BY_SCHEDULER", "exit status -15")

    manager.terminate()
    assert (*manager.communicate(timeout=20), manager.returncode) == (b"here has joined.\n", b"", 0)
    assert not is_running(daemon)
    client.submit(api.TimePassed())
    assert api.read_status(log).nodes == 1
