import gzip
from collections import Counter
from datetime import datetime
from itertools import count
from pathlib import Path

import pytest
from schedlog.api import Log, import_history, simulate
from schedlog.common.errors import SchedlogError
from support.cli import run_cli
from support.data import SHARED_DATA

GI = 2**30
PLAIN = {
    "JobID": "1",
    "JobName": "fit",
    "User": "ann",
    "Account": "lab",
    "State": "COMPLETED",
    "Submit": "2025-03-01T10:00:00",
    "Start": "2025-03-01T10:01:00",
    "End": "2025-03-01T10:11:00",
    "Elapsed": "00:10:00",
    "NCPUS": "4",
    "ReqMem": "",
    "AllocTRES": "",
    "NodeList": "n1",
    "Comment": "",
}
WAITING = {"State": "PENDING", "Start": "Unknown", "End": "Unknown", "NodeList": "None assigned"}


def export(*rows, delimiter="|", end="\n", columns=tuple(PLAIN), header=True):
    lines = [columns] * header + [[(PLAIN | row)[name] for name in columns] for row in rows]
    return "".join(delimiter.join(line) + end for line in lines)


def of(events, kind):
    return [event for event in events if type(event).__name__ == kind]


def core_seconds(events):
    starts = {event.key: event.time for event in of(events, "Allocated")}
    return sum((each.time - starts[each.key]) * each.resources["vcore"] for each in of(events, "Released")) / 1e6


@pytest.fixture
def bring(tmp_path):
    numbers = count()

    def run(source, **options):
        log = tmp_path / f"log-{next(numbers)}"
        if not isinstance(source, Path):
            (tmp_path / "jobs").write_bytes(source if isinstance(source, bytes) else source.encode())
            source = tmp_path / "jobs"
        run.summary, run.log = import_history(source, log, **options), log
        with Log(log) as opened:
            return list(opened.events())

    return run


MIXED = (
    {"JobID": "9", "NCPUS": "7", "NodeList": "n[1-2],m08", "Submit": "2025-03-01T10:00:30", "State": "TIMEOUT"},
    {"JobID": "9.batch"},
    {"JobID": "2_1", "State": "REQUEUED"},
    {"JobID": "2_1", "Submit": "2025-03-01T10:11:00", "Start": "2025-03-01T10:11:00", "End": "2025-03-01T10:21:00"},
    {"JobID": "2_[2-6:2%1]", **WAITING},
    {"JobID": "3", "State": "RUNNING", "End": "Unknown", "NodeList": "n2"},
    {"JobID": "4", "State": "CANCELLED by 5", "Start": "None", "NodeList": "None assigned"},
    {"JobID": "5", "End": PLAIN["Start"], "Elapsed": "00:00:00"},
    {"JobID": "6", "NCPUS": "0"},
    {"JobID": "3", **WAITING},
)


def test_every_kind_of_row_is_used_or_counted_and_the_audit_is_clean(bring):
    events = bring(export(*MIXED))
    names = ["2_1", "2_1.2", "2_2", "2_4", "2_6", "3", "4", "5", "9"]
    assert sorted(event.app for event in of(events, "AppSubmitted")) == [f"job-{name}" for name in names]
    assert [cause.count for cause in bring.summary.skipped.values()] == [1, 1, 1]
    assert core_seconds(events) == (7 + 4 + 4) * 600
    assert [each.resources["vcore"] for each in of(events, "Allocated") if each.app == "job-9"] == [3000, 2000, 2000]
    nodes = {each.node: each.resources["vcore"] for each in of(events, "NodeAdded") if each.inferred}
    assert nodes == {"m08": 3000, "n1": 6000, "n2": 4000}  # Job 3 was suspended while job 9 had n2.
    with Log(bring.log) as log:
        assert log.audit().ok


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (gzip.compress(export(*MIXED).encode()), {}),
        ("\ufeffMarch jobs\r\n\r\n" + export(*MIXED, end="\r\n\r\n") + "|" * 13, {}),
        (export(*MIXED, columns=sorted(PLAIN)).replace("JobID", "JOBID").replace("State", "state"), {}),
        (export(*MIXED, delimiter="|#", end="|#\n"), {}),
        (export(*MIXED, delimiter="\t"), {}),
        (export(*MIXED, delimiter="☃", end="☃\n", header=False), {"columns": ",".join(PLAIN)}),
        (export(*MIXED, delimiter="<>", header=False), {"columns": ",".join(PLAIN), "delimiter": "<>"}),
        (export(*(row | {"Comment": "a|b\nmore"} for row in MIXED)), {}),
    ],
    ids=range(8),
)
def test_other_spellings_give_the_same_log(bring, text, options):
    def story(events):
        return [event for event in events if type(event).__name__ not in ("LogOpened", "CycleCommitted")]

    assert story(bring(text, **options)) == story(bring(export(*MIXED)))


def test_free_text_may_hold_the_delimiter_and_line_breaks(bring):
    events = bring(export({"JobName": "a|b\nc"}, {"JobID": "2", "JobName": "x||y"}))
    found = [(each.user, each.tags["slurm/jobname"]) for each in of(events, "AppSubmitted")]
    assert found == [("ann", "a|b"), ("ann", "x||y")]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"ReqMem": "2Gc"}, {"memory": 8 * GI}),
        ({"ReqMem": "1.50Gn", "NodeList": "n[1-2]"}, {"memory": 3 * GI}),
        ({"ReqMem": f"{2**31 + 1024}Mn"}, {"memory": 4 * GI}),
        ({"ReqMem": "2048"}, {"memory": 2 * GI}),
        ({"ReqMem": "0?"}, {}),
        ({"ReqMem": "9G", "AllocTRES": "billing=9,cpu=4,mem=1T,node=1"}, {"memory": 1024 * GI}),
        ({"AllocTRES": "cpu=4,gres/gpu:a100=2,gres/gpu=2,gres/gpumem=80G"}, {"gpu": 2}),
        ({"AllocTRES": "cpu=4,gres/gpu:a100=2,gres/gpu:v100=1"}, {"gpu": 3}),
    ],
)
def test_memory_and_trackable_resources(bring, cells, expected):
    allocations = of(bring(export(cells)), "Allocated")
    assert sum((Counter(each.resources) for each in allocations), Counter()) == {"vcore": 4000, **expected}


@pytest.mark.parametrize("tz", ["europe/oslo", None])
def test_run_times_survive_a_change_of_the_clocks(bring, tz):
    def row(job, day, start, end):
        return {"JobID": job, "Submit": f"{day}T01:00:00", "Start": f"{day}T{start}:00", "End": f"{day}T{end}:00"}

    rows = row("1", "2025-03-30", "01:55", "03:05"), row("2", "2025-10-26", "02:55", "02:05")
    events = bring(export(*rows), tz=tz)
    assert core_seconds(events) == 2 * 4 * 600
    assert events[0].time == datetime.fromisoformat("2025-03-30T01:00+0" + ("1" if tz else "0")).timestamp() * 1000


def test_values_become_queue_names(bring):
    events = bring(export({"Account": "Bio.Lab 2"}), queue="root.{Account}")
    assert of(events, "AppAccepted")[0].queue.startswith("root.bio_lab_2-")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (export({}), {"queue": "root.{Account.__class__}"}, "no field"),
        (export({}), {"tz": "Mars/Base"}, "no time zone"),
        (export({}, header=False), {}, "(?s)columns=.*sacct --allusers"),
        (export({}, columns=("JobID", "State", "Start", "End")), {}, "(?s)Submit.*sacct --allusers"),
        (export({}, delimiter="   "), {}, "table for the screen"),
        (export({"NodeList": "n[1-999999]"}), {}, "line 2: NodeList.*more than 100,000"),
        (export({"NodeList": "n[1-999]x[1-999]"}), {}, "more than 100,000"),
        (export({"NodeList": "@all"}), {}, "not a list of nodes"),
        (export({"JobID": "1_[1-999999]", **WAITING}), {}, "more than 100,000"),
        (export({"ReqMem": "lots"}), {}, "line 2: ReqMem"),
        (export({}, {"Start": "01/03/2025 10:00"}), {}, "line 3: Start.*such as 2026-"),
        (export({"NCPUS": "1.200"}), {}, "NCPUS.*not a whole number"),
        (export({}) + "2|fit|ann|lab|COMP", {}, "line 3: there are 14 columns"),
    ],
    ids=range(13),
)
def test_refusals_name_their_cause(bring, text, options, message):
    with pytest.raises(SchedlogError, match=message):
        bring(text, **options)


def test_a_simulation_conserves_cores_and_counts_every_row(tmp_path):
    (tmp_path / "jobs").write_text(export(*MIXED))
    result = simulate(tmp_path / "jobs", tmp_path / "log")
    assert (result.rows, result.jobs_run, result.rows_skipped) == (10, 5, 5)
    assert result.core_seconds == (7 + 4 + 4 + 4) * 600


SHARED = SHARED_DATA / "sacct"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public exports are not here")
XDMOD = (
    "JobID,JobIDRaw,Cluster,Partition,QOS,Account,Group,GID,User,UID,Submit,Eligible,Start,End,Elapsed,ExitCod"
    "e,State,NNodes,NCPUS,ReqCPUS,ReqMem,ReqTRES,AllocTRES,Timelimit,NodeList,JobName"
)
HABROK = (
    "JobID,JobName,User,Partition,NodeList,NNodes,NCPUS,NTasks,State,Submit,Start,End,Timelimit,Elapsed,TotalC"
    "PU,CPUTime,UserCPU,SystemCPU,ReqMem,MaxRSS,MaxVMSize,ReqTRES,AllocTRES,TRESUsageInMax,TRESUsageInTot,TRES"
    "UsageOutTot,MaxDiskRead,MaxDiskWrite,MaxRSSNode,MaxRSSTask,MaxVMSizeNode,MaxVMSizeTask,MaxDiskReadNode,Ma"
    "xDiskReadTask,MaxDiskWriteNode,MaxDiskWriteTask,Comment"
)
FOX = (
    "JobID,JobIDRaw,User,Account,State,Start,End,AveCPU,AveDiskRead,AveDiskWrite,AveRSS,AveVMSize,ElapsedRaw,E"
    "xitCode,Layout,MaxRSS,MaxVMSize,MinCPU,ReqCPUS,ReqMem,ReqNodes,Reservation,Submit,Suspended,SystemCPU,Tim"
    "elimitRaw,UserCPU,NodeList,Partition,AllocTRES,Priority,JobName"
)


@needs_shared
@pytest.mark.parametrize(
    ("name", "columns", "delimiter"),
    [
        ("xdmod-pozidriv.txt.gz", XDMOD, "|"),
        ("jobinfo-habrok.txt", HABROK, "☃"),
        ("sonar-fox.txt", FOX, "|"),
        ("slurm2sql-sample.txt", None, "|"),
        ("gcm-multiline.txt", None, "|#"),
    ],
    ids=["xdmod", "habrok", "fox", "slurm2sql", "gcm"],
)
def test_public_exports(bring, name, columns, delimiter):
    data = (SHARED / name).read_bytes()
    lines = (gzip.decompress(data) if name.endswith(".gz") else data).decode().replace("|| \n", "").splitlines()
    names = columns.split(",") if columns else lines.pop(0).split(delimiter)
    expected = 0
    for row in (dict(zip(names, line.split(delimiter), strict=False)) for line in lines):
        if "." not in row["JobID"] and row["Start"][0] == row["End"][0] == "2":
            cpus = row.get("NCPUS") or (row["AllocTRES"] or "cpu=0").split("cpu=")[1].split(",")[0]
            ran = datetime.fromisoformat(row["End"]) - datetime.fromisoformat(row["Start"])
            seconds = ran.total_seconds()
            if name.startswith("jobinfo"):  # Its Elapsed is not always the time from Start to End.
                days, _, clock = row["Elapsed"].rpartition("-")
                hours, minutes, rest = map(int, clock.split(":"))
                seconds = ((int(days or 0) * 24 + hours) * 60 + minutes) * 60 + rest
            expected += int(cpus) * seconds
    expected += 17 * name.startswith("slurm2sql")  # One core with no End, and an Elapsed of 17 seconds.
    events = bring(SHARED / name, columns=columns, tz="Africa/Abidjan")  # UTC, with no mending of changed clocks.
    running = {each.app for each in of(events, "AppSubmitted") if each.tags.get("slurm/state") == "RUNNING"}
    assert core_seconds([each for each in events if getattr(each, "app", None) not in running]) == expected
    assert bring.summary.rows == len(lines) == len(of(events, "AppSubmitted")) + bring.summary.skipped.total


@needs_shared
def test_a_public_export_without_sizes_is_refused(bring):
    with pytest.raises(SchedlogError, match=r"(?s)Submit; AllocTRES.*sacct --allusers"):
        bring(SHARED / "gcm-four-columns.txt")


def test_a_limit_counts_jobs_and_not_their_steps(tmp_path):
    rows = [{"JobID": f"{job}{step}"} for job in (1, 2, 3) for step in ("", ".batch", ".extern")]
    (tmp_path / "jobs.txt").write_text(export(*rows))
    options = ["--log", tmp_path / "log", "--nodes", "1xvcore=8", "--limit", 2]
    assert "Ran 2 of 2 jobs" in run_cli("simulate", tmp_path / "jobs.txt", *options, expect=0).stdout


def test_an_export_saved_again_with_every_cell_quoted(bring):
    plain = export({}, {"JobID": "2"})
    quoted = "".join('"' + line.replace("|", '"|"') + '"\n' for line in plain.splitlines())
    assert [core_seconds(bring(text)) for text in (plain, quoted)] == [4800, 4800]


def test_a_preempted_job_counts_as_preempted_work(bring):
    bring(export({}, {"JobID": "2", "State": "PREEMPTED", "NCPUS": "2", "NodeList": "n[1-2]"}))
    with Log(bring.log) as log:
        cores = log.analytics.usage().queues["root"]["vcore"]
        assert (cores.resource_seconds, cores.preempted_resource_seconds) == (3600, 1200)
        assert log.audit().ok


@pytest.mark.parametrize(
    ("hostlist", "nodes"),
    [
        ("n[08-11]", "n08 n09 n10 n11"),
        ("n[9-10,007]", "n9 n10 n007"),
        ("n[098-101]-ib", "n098-ib n099-ib n100-ib n101-ib"),
        ("n[08-9],m[1-2][0-1]", "m10 m11 m20 m21 n08 n09"),
        ("r[1-2]n[9-10]", "r1n9 r1n10 r2n9 r2n10"),
        ("gpu[2,1-2],cpu7", "cpu7 gpu1 gpu2"),
    ],
)
def test_a_hostlist_is_expanded_as_slurm_pads_it(tmp_path, hostlist, nodes):
    (tmp_path / "jobs").write_text(export({"NodeList": hostlist, "NCPUS": "12"}))
    import_history(tmp_path / "jobs", tmp_path / "log")
    with Log(tmp_path / "log") as log:
        assert [event.node for event in of(log.events(), "Allocated")] == nodes.split()
