"""Totals of Slurm's history, however it is cut into exports and in whatever order of commands it is imported."""

import json
import os
import random
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise

import pytest
from schedlog.api import BeforeStart, Log, checkpoint, import_history, open_log
from schedlog.common.errors import SchedlogError
from schedlog.journal import Journal, open_store, read_cycles
from schedlog.schemas import events as ev
from support.cli import run_cli
from support.data import SHARED_DATA
from support.slices import commits, cut

HEADER = "JobID|User|Account|State|Submit|Eligible|Start|End|ElapsedRaw|AllocTRES|NodeList"
ORIGIN = int(datetime(2026, 1, 31, 23, tzinfo=UTC).timestamp())


def row(job, state, submit, start, end, elapsed, cpus=4, nodes="n1", *, eligible=None, user="ann", billing=7):
    times = (submit, submit if eligible is None else eligible, start, end)
    cells = [
        "Unknown" if at is None else f"{datetime.fromtimestamp(ORIGIN + at, UTC):%Y-%m-%dT%H:%M:%S}" for at in times
    ]
    nodes = "None assigned" if start is None else nodes
    return "|".join([str(job), user, "lab", state, *cells, str(elapsed), f"billing={billing},cpu={cpus}", nodes])


@pytest.fixture
def export(tmp_path):
    def write(*rows, header=HEADER):
        path = tmp_path / f"export-{len(list(tmp_path.glob('export-*')))}.txt"
        path.write_text("\n".join([header, *rows, ""]))
        return path

    return write


def events_of(log, kind=ev.Event):
    with open_store(log) as store:
        return [event for cycle in read_cycles(store) for event in cycle.events() if isinstance(event, kind)]


def totals(log):
    """Returns resource-seconds by account or user and resource. What still runs counts until the log's end."""
    events, found = events_of(log), Counter()
    accounts = {each.app: each.tags.get("slurm/account") for each in events if isinstance(each, ev.AppSubmitted)}
    tags = {each.seq: each.tags or {} for each in events if isinstance(each, ev.AskSubmitted)}
    ends = {each.ask_seq: each.time for each in events if isinstance(each, ev.Released)}
    for each in (event for event in events if isinstance(event, ev.Allocated)):
        seconds = (ends.get(each.ask_seq, events[-1].time) - each.time) // 1000
        amounts = {
            "cpu": each.resources.get("vcore", 0) / 1000,
            "gpu": each.resources.get("gpu", 0),
            "memory_mib": each.resources.get("memory", 0) / 2**20,
            "billing": int(tags[each.ask_seq].get("slurm/billing", 0)),
        }
        for name, amount in amounts.items():
            found[each.user, name] += amount * seconds
            found[accounts[each.app], name] += amount * seconds
    return {key: round(amount) for key, amount in found.items() if round(amount)}


def assert_sound(log):
    with Log(log) as opened:
        audit = opened.audit()
        assert audit.ok, audit


def periods(log, app):
    steps = [each for each in events_of(log, ev.Allocated | ev.Released) if each.app == app]
    return [each.time // 1000 - ORIGIN for each in steps]


def cores(log):
    return [(each.node, each.resources["vcore"] // 1000) for each in events_of(log, ev.NodeAdded | ev.NodeUpdated)]


def test_a_suspension_is_where_another_job_had_the_node(export, tmp_path):
    rows = row(1, "COMPLETED", 0, 0, 600, 200, 8), row(2, "COMPLETED", 100, 100, 500, 400, 8)
    import_history(export(*rows), log := tmp_path / "log")
    assert periods(log, "job-1") == [0, 100, 500, 600]
    assert cores(log) == [("n1", 8)]
    resumed = events_of(log, ev.AskSubmitted)[-1]
    assert (resumed.tags, resumed.inferred) == ({"slurm/billing": "7", "slurm/resumed": "true"}, True)
    assert_sound(log)


@pytest.mark.parametrize(("other_cores", "expected"), [(4, [0, 1, 50, 149]), (8, [0, 0, 50, 150])])
def test_a_suspended_run_begins_at_its_start(export, tmp_path, other_cores, expected):
    rows = (
        row(1, "COMPLETED", 0, 0, 150, 100, 4),
        row(2, "COMPLETED", 0, 0, 50, 50, other_cores),
        row(3, "COMPLETED", 200, 200, 210, 10, 8),
    )
    import_history(export(*rows), log := tmp_path / "log")
    assert periods(log, "job-1") == expected
    assert cores(log) == [("n1", 8)]
    assert_sound(log)


def test_a_suspension_of_an_hour_is_no_change_of_the_clocks(export, tmp_path):
    rows = row(1, "COMPLETED", 0, 0, 3800, 200), row(2, "COMPLETED", 100, 100, 3700, 3600)
    import_history(export(*rows), log := tmp_path / "log")
    assert periods(log, "job-1") == [0, 100, 3700, 3800]


def test_a_running_job_counts_for_its_elapsed_time(export, tmp_path):
    rows = row(1, "RUNNING", 0, 0, None, 9000), row(2, "RUNNING", 0, 0, None, 50, nodes="n2", user="bob")
    import_history(export(*rows), log := tmp_path / "log")
    table = run_cli("usage", log, "--by", "user,month", "--csv", expect=0).stdout.splitlines()
    for user, month, seconds in ("ann", "2026-01", 3600), ("ann", "2026-02", 5400), ("bob", "2026-01", 50):
        assert any(user in line and month in line and f",{4 * seconds}" in line for line in table), table


def test_a_job_waits_from_when_it_is_eligible(export, tmp_path):
    import_history(export(row(1, "COMPLETED", 0, 50, 60, 10, eligible=40)), log := tmp_path / "log")
    assert [each.time // 1000 - ORIGIN for each in events_of(log, ev.AppSubmitted | ev.AskSubmitted)] == [0, 40]


def test_an_array_that_was_cut_short_keeps_its_certain_members(export, tmp_path):
    summary = import_history(export(row("3_[1,4,9,1...]", "PENDING", 0, None, None, 0)), log := tmp_path / "log")
    assert [each.app for each in events_of(log, ev.AppSubmitted)] == ["job-3_1", "job-3_4", "job-3_9"]
    assert any("SLURM_BITSTR_LEN=0" in cause for cause in summary.adjusted)


MARCH = (
    row(1, "COMPLETED", 0, 0, 50, 50),
    row(2, "RUNNING", 10, 20, None, 80),
    row("3_[1-2]", "PENDING", 30, None, None, 0, 1),
    row(4, "RUNNING", 0, 0, None, 100, nodes="n2", user="bob"),
)
APRIL = (
    row(1, "COMPLETED", 0, 0, 50, 50),
    row(2, "REQUEUED", 10, 20, 150, 130),
    row(2, "COMPLETED", 150, 160, 200, 40, 16),
    row("3_1", "COMPLETED", 30, 120, 130, 10, 2, "n[2-3]", billing=9),
    row("3_[2]", "PENDING", 30, None, None, 0, 1),
)


def test_the_next_export_continues_the_chain(export, log_location):
    march, april = export(*MARCH), export(*APRIL)
    import_history(march, log_location)
    before = events_of(log_location)
    summary = import_history(april, log_location)
    assert events_of(log_location)[: len(before)] == before
    assert [each.app for each in events_of(log_location, ev.AppSubmitted)][5:] == ["job-2.2"]
    assert periods(log_location, "job-2") == [20, 150]
    found = totals(log_location)
    assert (found["ann", "cpu"], found["ann", "billing"]) == (4 * 180 + 16 * 40 + 2 * 10, 7 * 220 + 9 * 10)
    assert found["bob", "cpu"] == 400
    assert any("job-4" in note for note in summary.notes)
    assert ("n1", 16) in cores(log_location)
    for again in april, march:
        assert import_history(again, log_location).written.head == summary.written.head
    assert_sound(log_location)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([row(9, "COMPLETED", -900, -900, -800, 100)], {}, "job 9 started before that.*not in the log"),
        ([*APRIL, row(9, "COMPLETED", 60, 60, 300, 240)], {}, "job 9 started before that"),
        ([row(1, "COMPLETED", 0, 0, 70, 70), *APRIL[1:]], {}, "50 s there.* 1 min 10 s up.*difference of 20 s"),
        ([row(1, "COMPLETED", 0, 0, 50, 20), *APRIL[1:]], {}, "job 1 ran for 50 s there"),
        ([row(1, "COMPLETED", 0, 0, 50, 50, 8)], {}, "another number of CPUs"),
        ([row(1, "COMPLETED", 0, 0, 50, 50, user="eve")], {}, "of the user 'ann' there"),
        ([*APRIL, row(4, "FAILED", 0, 0, 10, 10, nodes="n2", user="bob")], {}, "job 4 still runs there"),
        (APRIL, {"queue": "root.{User}"}, "one template"),
    ],
)
def test_what_is_out_of_order_is_refused_and_changes_nothing(export, tmp_path, rows, options, message):
    import_history(export(*MARCH), log := tmp_path / "log")
    before = events_of(log)
    with pytest.raises(SchedlogError, match=message):
        import_history(export(*rows), log, **options)
    assert events_of(log) == before


def core_seconds_by(log, tag):
    with Log(log) as opened:
        rows = opened.analytics.usage_by(f"tag:slurm/{tag}").rows
    return {each.key[f"tag:slurm/{tag}"]: each.resource_seconds for each in rows if each.resource == "vcore"}


def test_a_continued_job_has_its_latest_state_and_name_but_keeps_its_prices(export, tmp_path):
    def bring(name, qos, *rows):
        import_history(export(*(f"{each}|{name}|{qos}" for each in rows), header=f"{HEADER}|JobName|QOS"), log)

    log = tmp_path / "log"
    running = [row(job, "RUNNING", 0, 0, None, 10, 1) for job in (1, 2, 3)]
    bring("old", "low", *running, row(4, "PENDING", 0, None, None, 0, 1))
    later = row(1, "FAILED", 0, 0, 30, 30, 1), row(2, "SUSPENDED", 0, 0, None, 25, 1)
    bring("new", "high", *later, row(4, "RUNNING", 0, 20, None, 20, 1))
    expected = {"FAILED": 30, "SUSPENDED": 25, "RUNNING": 20, None: 10}
    assert core_seconds_by(log, "state") == expected
    assert core_seconds_by(log, "jobname") == {"new": 75, "old": 10}
    assert core_seconds_by(log, "qos") == {"low": 65, "high": 20}
    with Log(cut(log, commits(log)[-1], tmp_path / "slice")) as part:
        states = part.sql("SELECT app, tags['slurm/state'] FROM applications WHERE ended_at IS NULL").fetchall()
    assert sorted(states) == [("job-2", "SUSPENDED"), ("job-4", "RUNNING")]


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Kathmandu"])
@pytest.mark.parametrize(
    "rows",
    [
        [row(1, "COMPLETED", 0, 5, 50, 45)],
        [row(1, "RUNNING", 0, 5, None, 200_000)],
        [row(1, "REQUEUED", 0, 5, 50, 45), row(1, "FAILED", 50, 60, 70, 10)],
    ],
)
def test_an_export_that_is_added_again_in_another_zone_is_refused(export, tmp_path, rows, zone):
    import_history(file := export(*rows), log := tmp_path / "log")
    before = events_of(log)
    with pytest.raises(SchedlogError, match=r"job 1 already.* (5 h later|5 h 45 min earlier).*different time zones"):
        import_history(file, log, tz=zone)
    assert events_of(log) == before


@pytest.mark.parametrize(("state", "apart"), [("REQUEUED", 3600), ("COMPLETED", 86_400)])
def test_a_job_that_runs_again_whole_hours_later_is_added(export, tmp_path, state, apart):
    import_history(export(row(1, state, 0, 0, 3600, 3600)), log := tmp_path / "log")
    import_history(export(row(1, "COMPLETED", apart, apart, apart + 3600, 3600)), log)
    assert totals(log)["ann", "cpu"] == 4 * 7200


def test_another_cluster_is_refused(export, tmp_path):
    def of(cluster, rows):
        return export(*(f"{line}|{cluster}" for line in rows), header=f"{HEADER}|Cluster")

    import_history(of("fox", MARCH), tmp_path / "log")
    with pytest.raises(SchedlogError, match="of the cluster 'fox', not 'owl'"):
        import_history(of("owl", APRIL), tmp_path / "log")


def test_a_log_of_another_source_is_refused(export, tmp_path):
    (tmp_path / "a.swf").write_text("1 0 0 10 1 -1 -1 1 10 -1 1 1 1 1 1 1 -1 -1\n")
    import_history(tmp_path / "a.swf", tmp_path / "log")
    with pytest.raises(SchedlogError, match="is not from sacct"):
        import_history(export(*APRIL), tmp_path / "log")


def test_an_addition_that_was_cut_short_is_finished_by_running_it_again(export, tmp_path):
    april = export(*APRIL, row(5, "COMPLETED", 110, 110, 190, 30))
    first = import_history(export(*MARCH), whole := tmp_path / "whole").written.seq
    import_history(april, whole)
    with open_store(whole) as store:
        cycles = list(read_cycles(store))
    for kept in (at for at, cycle in enumerate(cycles, 1) if cycle.last_seq > first):
        with open_store(log := tmp_path / f"cut-{kept}") as store, Journal(store) as journal:
            for cycle in cycles[:kept]:
                journal.append_stored(cycle)
        import_history(april, log)
        assert totals(log) == totals(whole)


def test_real_nodes_are_kept_and_grow_only_while_overfilled(export, tmp_path):
    (tmp_path / "nodes").write_text("NODELIST|PARTITION|CPUS|MEMORY\nn1|cpu|6|1000\nidle|cpu|6|1000\n")
    rows = row(1, "COMPLETED", 0, 0, 90, 90), row(2, "COMPLETED", 0, 10, 20, 10), row(3, "FAILED", 0, 0, 5, 5, 2, "old")
    log = tmp_path / "log"
    said = run_cli("import", export(*rows), "--log", log, "--nodes", tmp_path / "nodes", expect=0).stdout
    assert sorted(cores(log)[:3]) == [("idle", 6), ("n1", 6), ("old", 2)]
    assert cores(log)[3:] == [("n1", 8), ("n1", 6)]
    assert "lacks: old" in said
    assert "more than their capacity" in said
    assert_sound(log)


@pytest.mark.parametrize(
    "rows",
    [
        (row(1, "RESIZING", 0, 0, 30, 30), row(1, "COMPLETED", 30, 0, 70, 70, 2)),
        (row(1, "COMPLETED", 0, 0, 30, 30), row(1, "COMPLETED", 0, 30, 70, 40)),
        (row(1, "COMPLETED", 0, 30, 30, 0), row(1, "COMPLETED", 0, 40, 70, 30)),
    ],
    ids=["resized", "cut as it ran", "cut as it waited"],
)
def test_every_row_of_a_run_that_the_log_has_is_counted_as_known(export, tmp_path, rows):
    file, log = export(*rows, row(2, "COMPLETED", 0, 0, 90, 90)), tmp_path / "log"
    import_history(file, log)
    before = events_of(log)
    said = run_cli("import", file, "--log", log, expect=0).stdout
    assert "Imported 0 of 3 rows" in said
    assert "a run that the log has already: 3" in said
    assert events_of(log) == before


@dataclass
class Record:
    """A row of Slurm's database. A resized job's second one keeps the first `start`, and counts from `since`."""

    job: str
    state: str
    submit: int
    start: int
    since: int
    end: int
    pause: range
    cpus: int
    nodes: str
    user: str

    def ran(self, start, end):
        return sum(second not in self.pause for second in range(start, end))

    def exported(self, begin, end, now, truncate):
        if self.submit > end or self.end < begin:
            return None
        size = {"cpus": self.cpus, "nodes": self.nodes, "user": self.user, "billing": self.cpus + 1}
        if self.start > now:
            return row(self.job, "PENDING", self.submit, None, None, 0, **size)
        state = self.state if self.end <= now else "RUNNING"
        if not truncate:
            ended = self.end if self.end <= now else None
            return row(self.job, state, self.submit, self.start, ended, self.ran(self.start, ended or now), **size)
        start, stop = min(max(self.start, begin), end), min(self.end, end)
        return row(self.job, state, self.submit, start, stop, self.ran(start, stop), **size)


def made_up_history(rng):
    records = []
    for number in range(1, 25):
        job, user, submit = rng.choice([f"{number}", f"{number}_3"]), f"user{number}", rng.randrange(300)
        start = since = submit + rng.choice([0, rng.randrange(80)])
        while True:
            state = rng.choice(["COMPLETED", "COMPLETED", "FAILED", "REQUEUED", "RESIZING"])
            end = since + rng.randrange(3, 120)
            pause = range(*sorted(rng.sample(range(since + 1, end), 2))) if rng.random() < 0.3 else range(0)
            nodes = rng.choice(["n1", "n2", "n[1-3]"])
            records.append(Record(job, state, submit, start, since, end, pause, rng.randrange(3, 9), nodes, user))
            if state not in ("REQUEUED", "RESIZING"):
                break
            submit = since = end
            if state == "REQUEUED":
                start = since = end + rng.choice([0, rng.randrange(40)])
    return records


@pytest.mark.parametrize("truncate", [False, True])
@pytest.mark.parametrize("seed", range(15))
def test_any_cut_into_exports_gives_the_same_totals(export, tmp_path, seed, truncate):
    rng = random.Random(seed)
    records = made_up_history(rng)
    last = max(record.end for record in records)
    files = []
    for begin, end in pairwise([0, *sorted(rng.sample(range(60, 400), 3)), last]):
        # A truncated export may be made long after its window. Any other is made at its end, and reaches further back.
        now, begin = (rng.choice([end, last]), begin) if truncate else (end, begin - rng.randrange(100))
        files.append(export(*filter(None, (record.exported(begin, end, now, truncate) for record in records))))
    expected = Counter()
    for record in records:
        for owner in record.user, "lab":
            expected[owner, "cpu"] += record.cpus * record.ran(record.since, record.end)
            expected[owner, "billing"] += (record.cpus + 1) * record.ran(record.since, record.end)
    import_history(rng.sample(files, len(files)), tmp_path / "together")
    for file in files:
        import_history(file, tmp_path / "in-turn")
    runs = sum(record.state != "RESIZING" for record in records)
    for log in tmp_path / "together", tmp_path / "in-turn":
        assert totals(log) == expected, log.name
        assert len({each.app for each in events_of(log, ev.AppSubmitted)}) == runs, log.name
    if seed < 2:
        assert_sound(tmp_path / "in-turn")


def test_a_log_that_begins_at_a_checkpoint_is_continued_as_the_whole_one_is_or_not_at_all(export, tmp_path):
    outcomes = Counter()
    for seed in range(int(os.environ.get("SCHEDLOG_CUT_SEEDS", "12"))):
        rng = random.Random(seed)
        records, middle, truncate = made_up_history(rng), rng.randrange(100, 400), seed % 2
        windows = (0, middle), (middle, max(record.end for record in records))
        first, second = (
            export(*filter(None, (record.exported(begin, end, end, truncate) for record in records)))
            for begin, end in windows
        )
        whole = tmp_path / f"whole-{seed}"
        import_history(first, whole)
        part = cut(whole, rng.choice(commits(whole)), tmp_path / f"part-{seed}")
        before = commits(part)
        try:
            head = import_history(second, part).written.head
        except BeforeStart as error:
            assert "have been trimmed" in str(error) and commits(part) == before
            outcomes["refused"] += 1
        else:
            assert head == import_history(second, whole).written.head, seed
            outcomes["continued"] += 1
    assert outcomes["continued"] and outcomes["refused"]


def test_an_import_goes_on_after_checkpoints(export, tmp_path):
    for log in "plain", "checkpointed":
        import_history(export(*MARCH), tmp_path / log)
    assert checkpoint(tmp_path / "checkpointed", every=10).taken > 1
    for log in "plain", "checkpointed":
        import_history(export(*APRIL), tmp_path / log)
    assert totals(tmp_path / "checkpointed") == totals(tmp_path / "plain")
    assert_sound(tmp_path / "checkpointed")


RECORDED = SHARED_DATA / "sacct" / "recorded"
FORMS = "recommended units-g noconvert epoch oslo whole-arrays parsable extended fixed-width"


@pytest.mark.skipif(not RECORDED.is_dir(), reason="the recordings are not here")
@pytest.mark.parametrize(
    ("names", "key"),
    [
        *((f"{name}.txt", "at_export") for name in FORMS.split()),
        ("sacct.json", "at_export"),
        ("overlap-1.txt overlap-2.txt", "at_export"),
        ("truncate-1.txt truncate-2.txt", "at_export"),
        ("overlap-1.txt recommended.txt drained.txt", "drained"),
        ("truncate-1.txt extended.txt drained.txt", "drained"),
    ],
)
def test_a_real_cluster_is_billed_as_slurm_bills_it(tmp_path, names, key):
    truth = json.loads((RECORDED / "expected.json").read_text())
    owners = truth[key]["account"] | truth[key]["user"]
    expected = Counter({(owner, name): amount for owner, each in owners.items() for name, amount in each.items()})
    (twice,) = truth["counted_twice_by_slurm"]
    for name in "cpu", "billing", "memory_mib":
        expected.subtract({(twice["account"], name): twice[name], (twice["user"], name): twice[name]})
    if "truncate-2" in names:  # It counts the 36 s for which job 39 has been suspended as elapsed.
        for name, amount in {"cpu": 2, "billing": 2, "memory_mib": 2000}.items():
            expected.update({("acct3", name): 36 * amount, ("u4", name): 36 * amount})
    files, tz = [RECORDED / name for name in names.split()], "Europe/Oslo" if "oslo" in names else None
    logs = {tmp_path / "together": [files]} | ({tmp_path / "in-turn": files} if len(files) > 1 else {})
    for log, steps in logs.items():
        for step in steps:
            import_history(step, log, tz=tz, nodes=RECORDED / "scontrol-nodes.txt" if key == "drained" else None)
        assert totals(log) == pytest.approx(dict(+expected), rel=1e-3 if "units-g" in names else 0), log.name
        assert not events_of(log, ev.NodeUpdated) or key != "drained"
        if len(files) > 1 or "recommended" in names:
            assert_sound(log)


@pytest.mark.skipif(not RECORDED.is_dir(), reason="the recordings are not here")
def test_a_real_cluster_has_the_waits_that_slurm_recorded(tmp_path):
    runs = json.loads((RECORDED / "expected.json").read_text())["runs"]
    import_history(RECORDED / "extended.txt", log := tmp_path / "log")
    with open_log(log) as opened:
        rows = opened.analytics.waits("app", count="jobs").rows
    waits = Counter((each.key["app"].removeprefix("job-").split(".")[0], each.max_s) for each in rows if each.placed)
    # The second row of a resized job has no wait.
    assert waits == Counter((run["job"], wait) for run in runs if (wait := run["wait_from_eligible_s"]) is not None)
