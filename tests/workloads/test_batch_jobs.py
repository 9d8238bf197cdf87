"""A batch system's jobs start at the same times, whether their trace is simulated or its import is played again."""

import random

import pytest
from schedlog import api
from support.cli import run_cli
from support.data import shared_data

T = 1_800_000_000
HEADER = "JobID|User|Account|Partition|State|Submit|Eligible|Start|End|ElapsedRaw|Timelimit|AllocTRES|NodeList\n"
NODES = "NODELIST|PARTITION|CPUS|MEMORY|GRES\nc[1-3]|cpu|4|4000|(null)\nb[1-2]|big|8|8000|(null)\n"


def events(log, kind):
    with api.open_log(log) as opened:
        return list(opened.events(type=[kind]))


def starts(log):
    return {each.app: each.time / 1000 for each in events(log, "AppStateChanged") if each.state == "Running"}


def played_again(log, kept, *options):
    """Returns the starts of a what-if, trusted or not."""
    assert run_cli("whatif", log, "--log", kept, *options).exit_code in (0, 3)
    return starts(kept)


def swf(tmp_path, seed, cores=8):
    """Returns a trace, and its jobs as (submit, run, size, requested time)."""
    rng = random.Random(seed)
    jobs = [
        (at, rng.choice([0, 10, 30, 95]), rng.randint(1, cores), rng.choice([-1, 20, 100, 300]))
        for at in sorted(rng.choices(range(0, 600, 10), k=30))
    ]
    rows = [
        f"{n} {at} 0 {run} {size} -1 -1 -1 {asked} -1 1 {n % 3}" + " -1" * 6
        for n, (at, run, size, asked) in enumerate(jobs)
    ]
    (path := tmp_path / "trace.swf").write_text("\n".join([f"; MaxProcs: {cores}", *rows]))
    return path, jobs


def sacct_row(number, at, run, limit, cpus, nodes, partition="cpu", held=0, wait=0):
    start = T + at + held + wait
    times = f"{T + at}|{T + at + held}|{start}|{start + run}|{run}"
    return f"{number}|u|a{number % 2}|{partition}|COMPLETED|{times}|{limit}|cpu={cpus},mem=1000M|{nodes}\n"


def easy(jobs, free):
    """Returns the start of each job under EASY backfill, on one pool of cores."""
    arriving, waiting, running, started = list(enumerate(jobs)), [], [], {}
    while arriving or waiting:
        now = min([end for end, _, _ in running] + [job[0] for _, job in arriving[:1]])
        free += sum(size for end, _, size in running if end <= now)
        running = [each for each in running if each[0] > now]
        while arriving and arriving[0][1][0] <= now:
            waiting.append(arriving.pop(0))
        shadow = spare = None
        for entry in list(waiting):
            number, (_, run, size, asked) = entry
            limit = now + max(run, asked, 0.001)
            if size <= free and (shadow is None or limit <= shadow or size <= spare):
                if shadow is not None and limit > shadow:
                    spare -= size
                free -= size
                running.append((now + run, limit, size))
                started[f"job-{number}"] = now
                waiting.remove(entry)
            elif shadow is None:
                room = {at: free + sum(n for _, until, n in running if until <= at) for _, at, _ in running}
                shadow = min(at for at in room if room[at] >= size)
                spare = room[shadow] - size
    return started


@pytest.mark.parametrize("seed", range(3))
def test_a_trace_is_backfilled_in_as_few_asks_as_the_nodes_allow(tmp_path, seed):
    trace, jobs = swf(tmp_path, seed)
    for name, nodes, asks in (("one", None, 30), ("many", "8xvcore=1", sum(job[2] for job in jobs))):
        summary = api.simulate(trace, tmp_path / name, nodes=nodes)
        assert starts(tmp_path / name) == easy(jobs, 8)
        assert (summary.policy, summary.written.allocations, summary.jobs_cut_short) == ("backfill", asks, 0)


@pytest.mark.parametrize("policy", ["backfill", "yunikorn"])
@pytest.mark.parametrize(("nodes", "queue"), [("1xvcore=8", None), ("3xvcore=2", "root.{user}")])
def test_an_swf_trace_and_its_logs_give_the_same_starts(tmp_path, policy, nodes, queue):
    trace, _ = swf(tmp_path, 7)
    api.simulate(trace, tmp_path / "simulated", nodes=nodes, policy=policy, queue=queue)
    expected = starts(tmp_path / "simulated")
    api.import_history([trace], tmp_path / "imported", queue=queue)
    assert played_again(tmp_path / "imported", tmp_path / "a", "--nodes", nodes, "--policy", policy) == expected
    other = "yunikorn" if policy == "backfill" else "backfill"
    api.simulate(trace, tmp_path / "other", policy=other, queue=queue)
    assert played_again(tmp_path / "other", tmp_path / "b", "--nodes", nodes, "--policy", policy) == expected


@pytest.mark.parametrize("policy", ["backfill", "yunikorn"])
def test_an_export_and_its_import_give_the_same_starts(tmp_path, policy):
    rng = random.Random(3)
    shapes = [(7, "c[1-3]", "cpu"), (4, "c1", "cpu"), (8, "c[2-3]", "cpu"), (11, "b[1-2]", "big"), (2, "b2", "big")]
    limits = ["00:01:00", "00:05:00", "UNLIMITED", "Partition_Limit"]
    rows = [
        sacct_row(n, 10 * n, rng.choice([5, 40, 70]), rng.choice(limits), *rng.choice(shapes), n % 4 * 15, 900 * n)
        for n in range(1, 30)
    ]
    (export := tmp_path / "jobs.txt").write_text(HEADER + "".join(rows))
    (nodes := tmp_path / "nodes.txt").write_text(NODES)
    summary = api.simulate(export, tmp_path / "simulated", nodes=nodes, policy=policy)
    assert summary.jobs_cut_short == 0 and summary.mean_wait_s > 30
    assert summary.jobs_run == 29 or summary.deadlocks
    api.import_history([export], tmp_path / "imported", nodes=nodes)
    assert played_again(tmp_path / "imported", tmp_path / "kept", "--policy", policy) == starts(tmp_path / "simulated")
    partitions = {each.app: each.tags["slurm/partition"] for each in events(tmp_path / "kept", "AppSubmitted")}
    assert all(each.node[0] == partitions[each.app][0] for each in events(tmp_path / "kept", "Allocated"))


def export_of(tmp_path, *rows):
    (export := tmp_path / "jobs.txt").write_text(HEADER + "".join(rows))
    return export


def nodes_by_job(log):
    nodes = {}
    for each in events(log, "Allocated"):
        if not each.placeholder:
            nodes.setdefault(each.app, []).append(each.node)
    return nodes


@pytest.mark.parametrize("policy", ["backfill", "yunikorn"])
def test_a_slurm_job_gets_as_many_nodes_as_it_had_and_shares_them_with_other_jobs(tmp_path, policy):
    """Job 3 fills two nodes until 150 s. The other two have room for all of job 4, which must wait all the same."""
    shapes = [(30, 5, "c[1-4]"), (30, 4, "c[1-4]"), (100, 24, "b[1-2]"), (10, 4, "c[1-4]")]
    rows = [
        sacct_row(n, at, run, "00:05:00", cpus, nodes)
        for n, at, (run, cpus, nodes) in zip((1, 2, 3, 4), (0, 0, 50, 60), shapes, strict=True)
    ]
    export, nodes = export_of(tmp_path, *rows), "4xvcore=12,memory=8Gi"
    api.simulate(export, tmp_path / "simulated", nodes=nodes, policy=policy)
    api.import_history([export], tmp_path / "imported")
    api.simulate(export, tmp_path / "pooled")
    for source in ("imported", "pooled"):
        played_again(tmp_path / source, tmp_path / f"from-{source}", "--nodes", nodes, "--policy", policy)
    played_again(tmp_path / "simulated", tmp_path / "repeated")
    for name in ("simulated", "from-imported", "from-pooled", "repeated"):
        assert starts(tmp_path / name) == {"job-1": T, "job-2": T, "job-3": T + 50, "job-4": T + 150}
        assert [len(set(each)) for each in nodes_by_job(tmp_path / name).values()] == [4, 4, 2, 4]
        run_cli("verify", tmp_path / name, expect=0)
    run_cli("audit", tmp_path / "simulated", expect=0)


@pytest.mark.parametrize("policy", ["backfill", "yunikorn"])
def test_a_slurm_job_does_not_start_on_fewer_larger_nodes(tmp_path, policy):
    rows = [sacct_row(1, 0, 30, "00:05:00", 4, "c[1-4]"), sacct_row(2, 5, 30, "00:05:00", 4, "c[1-2]")]
    export, nodes = export_of(tmp_path, *rows), "2xvcore=64,memory=8Gi"
    summary = api.simulate(export, tmp_path / "simulated", nodes=nodes, policy=policy)
    assert summary.skipped["larger than the machine"].examples == ["job-1 (needs 4 of 2)"]
    api.import_history([export], tmp_path / "imported")
    played_again(tmp_path / "imported", tmp_path / "kept", "--nodes", nodes, "--policy", policy)
    for name in ("simulated", "kept"):
        assert nodes_by_job(tmp_path / name) == {"job-2": ["node-1", "node-2"]}


def test_a_node_that_stands_for_unknown_nodes_takes_many_members_of_a_job(tmp_path):
    export = export_of(tmp_path, sacct_row(1, 0, 30, "00:05:00", 4, "c[1-4]"))
    api.simulate(export, tmp_path / "pooled")
    assert played_again(tmp_path / "pooled", tmp_path / "kept", "--add-nodes", "1:like=unknown-nodes") == {"job-1": T}


def test_an_import_logs_slurms_limit_and_a_simulation_allows_for_an_overrun(tmp_path):
    limits = ["1-00:00:00", "00:01:00", "UNLIMITED", "Partition_Limit"]
    rows = [sacct_row(n, n, 70, limit, 1, "c1") for n, limit in enumerate(limits, 1)]
    (export := tmp_path / "jobs.txt").write_text(HEADER + "".join(rows))
    api.import_history([export], tmp_path / "imported")
    assert [each.time_limit_s for each in events(tmp_path / "imported", "AppAccepted")] == [86_400, 60, None, None]
    assert api.simulate(export, tmp_path / "simulated").core_seconds == 4 * 70
    assert [each.time_limit_s for each in events(tmp_path / "simulated", "AppAccepted")] == [86_400, 70, None, None]


def test_a_gang_that_started_whole_gathers_placeholders_under_yunikorn(tmp_path):
    (scenario := tmp_path / "gang.jsonl").write_text(
        """
        {"at": 0, "type": "PolicyChanged", "policy": "backfill"}
        {"type": "NodeAdded", "node": "a", "resources": {"vcore": 1}}
        {"type": "AppSubmitted", "app": "g", "user": "u", "gang_total": {"vcore": 2}}
        {"type": "AskSubmitted", "app": "g", "key": "g1", "resources": {"vcore": 1}}
        {"type": "AskSubmitted", "app": "g", "key": "g2", "resources": {"vcore": 1}}
        {"at": 50, "type": "NodeAdded", "node": "b", "resources": {"vcore": 1}}
        {"at": 60, "type": "ReleaseReported", "app": "g"}
        """
    )
    run_cli("run", scenario, "--log", tmp_path / "log", expect=0)
    played_again(tmp_path / "log", tmp_path / "kept", "--policy", "yunikorn")
    placed = [(each.placeholder, each.time) for each in events(tmp_path / "kept", "Allocated")]
    assert placed == [(True, 0), (True, 50_000), (False, 50_000), (False, 50_000)]


def test_an_unknown_policy_is_refused(tmp_path):
    refusal = run_cli("simulate", swf(tmp_path, 0)[0], "--log", tmp_path / "log", "--policy", "easy", expect=2)
    assert "--policy is yunikorn or backfill" in refusal.stderr and not (tmp_path / "log").exists()


def test_the_first_thousand_jobs_of_kth_wait_as_under_easy(tmp_path):
    waits = api.simulate(shared_data("swf", "KTH-SP2-1996-2.1-cln.swf.gz"), tmp_path / "log", limit=1000).waits
    assert (waits.mean_s, waits.max_s) == (2935.761, 93_988)


def test_jobs_start_in_the_order_that_a_real_slurm_gave(tmp_path):
    export = shared_data("sacct", "recorded", "backfill.txt")
    api.import_history([export], tmp_path / "imported")
    api.simulate(export, tmp_path / "simulated", nodes="8xvcore=4,memory=8000Mi")
    assert list(starts(tmp_path / "simulated")) == list(starts(tmp_path / "imported"))
    with api.open_log(tmp_path / "imported") as log:
        assert log.whatif().fidelity.trusted
