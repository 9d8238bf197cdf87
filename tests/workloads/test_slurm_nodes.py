"""Slurm's own lists of its nodes, as the machine of a simulation or a what-if."""

import json
import os
from pathlib import Path
from typing import Any

import pytest
from schedlog import api

MIB = 2**20
JOBS = "JobID|User|Partition|State|Submit|Eligible|Start|End|ElapsedRaw|AllocTRES|NodeList\n"
T = 1_800_000_000
SINFO = """NODELIST|PARTITION|CPUS|MEMORY|GRES|STATE
c1|cpu*|16|64000|(null)|idle
c2|cpu*|16|64000|(null)|down*
c2|low|16|64000|(null)|down*
g1|gpu|32|256000|gpu:a100:2(S:0,2),gpu:v100:2(S:1)|drained
f1|cpu*|16|64000|(null)|future
"""
GRES = "gpu:a100:2(S:0),gpu:v100:2(S:1)"
ROWS = [
    ("NODELIST", "PARTITION", "CPUS", "MEMORY", "GRES", "STATE"),
    ("c[1,2]", "cpu*", "16", "64000", "(null)", "idle"),
    ("c2", "low", "16", "64000", "(null)", "idle"),
    ("g1", "gpu", "32", "256000", GRES, "mixed"),
]
SCONTROL = f"""NodeName=c1 Arch=x86_64
   CPUAlloc=0 CPUEfctv=16 CPUTot=18 CoreSpecCount=2
   Gres=(null)
   RealMemory=66000 MemSpecLimit=2000
   State=DOWN+DRAIN ThreadsPerCore=1
   Partitions=cpu
   Reason=Low RealMemory=1 Gres=none [root@2027-01-01T00:00:00]

NodeName=c2 CPUTot=20 CoreSpecCount=2 Gres=(null) RealMemory=64000 State=IDLE ThreadsPerCore=2 Partitions=low,cpu
NodeName=g1 CPUTot=32 Gres={GRES} RealMemory=256000 State=MIXED Partitions=gpu
NodeName=login CPUTot=8 Gres=(null) RealMemory=1 State=IDLE
NodeName=f1 CPUTot=8 Gres=(null) RealMemory=1 State=FUTURE Partitions=cpu
"""


def _group(names: list[str], partition: str, cpus: int, memory: int, gres: str = "") -> dict[str, Any]:
    return {
        "node": {"state": ["IDLE"]},
        "nodes": {"nodes": names},
        "cpus": {"minimum": cpus, "maximum": cpus, "total": cpus * len(names)},
        "memory": {"minimum": memory, "maximum": memory},
        "gres": {"total": gres},
        "partition": {"name": partition},
    }


GROUPS = [
    _group(["c1", "c2"], "cpu", 16, 64000),
    _group(["c2"], "low", 16, 64000),
    _group(["g1"], "gpu", 32, 256000, GRES),
]
NODES = [
    {
        "name": "c1",
        "cpus": 18,
        "effective_cpus": 16,
        "real_memory": 66000,
        "specialized_memory": 2000,
        "partitions": ["cpu"],
    },
    {"name": "c2", "cpus": 16, "real_memory": 64000, "partitions": ["cpu", "low"], "state": "down", "gres": ""},
    {"name": "g1", "cpus": 32, "real_memory": 256000, "partitions": ["gpu"], "state": ["IDLE", "DRAIN"], "gres": GRES},
    {"name": "f1", "cpus": 32, "real_memory": 1, "partitions": ["gpu"], "state": ["FUTURE"]},
]


def _padded(width: int, rows: list[tuple[str, ...]]) -> str:
    return "".join("".join(cell[:width].ljust(width) for cell in row) + "\n" for row in rows)


FORMS = {
    "sinfo -N": "Sat Jan 02 10:57:18 2027\n" + SINFO,
    **{f"sinfo with {gap!r}": "\n".join(map(gap.join, ROWS)) for gap in (" ", ",", ":", "\t", " | ", ";")},
    "sinfo saved by pandas": "\n".join(map(",".join, ROWS)).replace(",16,", ",16.0,").replace("000,", "000.0,"),
    "sinfo -O": _padded(40, list(ROWS)),
    "sinfo --json": json.dumps({"sinfo": GROUPS}, indent=2),
    "scontrol": SCONTROL,
    "scontrol --json": json.dumps({"nodes": NODES}),
}


def job(
    number: int, partition: str, tres: str, node: str, user: str = "ann", times: tuple[int, ...] = (0, 0, 0, 100, 100)
) -> str:
    """`times` are Submit, Eligible, Start and End in seconds after T, and then the elapsed seconds."""
    moments = "|".join(str(T + each) for each in times[:4])
    return f"{number}|{user}|{partition}|COMPLETED|{moments}|{times[4]}|{tres}|{node}\n"


def write(folder: Path, name: str, text: str) -> Path:
    (folder / name).write_text(text)
    return folder / name


def simulated(folder: Path, nodes: str, jobs: str = job(1, "cpu", "cpu=1,mem=1G", "c1")) -> "api.Simulation":
    return api.simulate(write(folder, "jobs", JOBS + jobs), folder / "log", nodes=write(folder, "nodes", nodes))


def imported(folder: Path, jobs: str) -> Path:
    api.import_history([write(folder, "jobs", JOBS + jobs)], folder / "log")
    return folder / "log"


def events(log: Path, kind: str) -> list[Any]:
    with api.open_log(log) as opened:
        return [event for event in opened.events() if type(event).__name__ == kind]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_machine(tmp_path: Path, form: str) -> None:
    simulated(tmp_path, FORMS[form])
    nodes = {node.node: node for node in events(tmp_path / "log", "NodeAdded")}
    small = {"vcore": 16_000, "memory": 64_000 * MIB}
    large = {"vcore": 32_000, "memory": 256_000 * MIB, "gpu": 4}
    assert {name: node.resources for name, node in nodes.items()} == {"c1": small, "c2": small, "g1": large}
    labels = {"slurm/partition": "cpu,low", "slurm/partition-cpu": "true", "slurm/partition-low": "true"}
    assert nodes["c2"].labels == labels


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("NODELIST   NODES PARTITION STATE\nc1  1  cpu* idle\n", "no CPUS column"),
        ("PARTITION CPUS MEMORY\ncpu* 16 64000\n", "no NODELIST column"),
        ("NODELIST CPUS MEMORY\nc[1-2] 16+ 64000\n", r"line 2: CPUS: 16\+ stands for nodes of different sizes"),
        ("NODELIST CPUS MEMORY\nc[1-2] 16 64000+\n", r"MEMORY: 64000\+"),
        ("NODELIST CPUS MEMORY GRES\ng1 16 64000 gpu:a100\n", "GRES: 'gpu:a100' is cut short"),
        (
            _padded(20, [("NODELIST", "CPUS", "GRES"), ("g1", "8", "gpu:nvidia_a100_80:16")]),
            "GRES: .* fills its column",
        ),
        ("NODELIST CPUS MEMORY\ng1 16 64000\n", "The jobs use gpu, but .* has no GRES column"),
        ("NODELIST CPUS GRES\ng1 16 gpu:1\n", "The jobs use memory, but .* has no MEMORY column"),
        ("NODELIST CPUS MEMORY GRES\ng1 16 64000\n", "does not fit the columns"),
        ("NODELIST CPUS MEMORY\ng1 16 64.000\n", "line 2: MEMORY: '64.000' is not a value"),
        ("NODELIST|CPUS|MEMORY\ng1|1.6E+01|64000\n", r"line 2: CPUS: '1.6E\+01' is not a value"),
        ("NodeName=c1 Arch=x86_64\n", "c1 has no CPUTot"),
        ('{"sinfo": [{"cpus": 3, "memory": 4}]}', "not how Slurm lists nodes"),
    ],
)
def test_a_file_that_does_not_size_the_nodes_is_refused_with_the_command(
    tmp_path: Path, nodes: str, cause: str
) -> None:
    with pytest.raises(api.SchedlogError, match=f"{cause}.*scontrol --all show nodes"):
        simulated(tmp_path, nodes, job(1, "gpu", "cpu=1,mem=1G,gres/gpu=1", "g1"))
    assert not (tmp_path / "log").exists()


def test_a_simulated_job_waits_for_its_own_partition(tmp_path: Path) -> None:
    jobs = job(1, "low", "cpu=16", "c2") + job(2, "low", "cpu=16", "c2") + job(3, "low", "cpu=32", "c[1-2]")
    result = simulated(tmp_path, SINFO, jobs + job(4, "retired", "cpu=32", "g1"))
    assert result.waits and result.waits.max_s == 100
    assert list(result.skipped) == ["larger than its partition"]
    assert list(result.adjusted) == ["no node is in its partition, so it may run on any"]
    placed = {event.app: event.node for event in events(tmp_path / "log", "Allocated")}
    assert placed == {"job-1": "c2", "job-2": "c2", "job-4": "g1"}
    with api.open_log(tmp_path / "log") as log:
        assert log.whatif().fidelity.close_applications == 3
        unlabelled = log.whatif(nodes="3xvcore=32").total.after.waits
        assert unlabelled and (unlabelled.jobs, unlabelled.max_s) == (3, 0)


def test_a_what_if_replaces_the_machine_and_keeps_jobs_in_their_partition(tmp_path: Path) -> None:
    source = imported(tmp_path, job(1, "low", "cpu=16", "old1") + job(2, "low", "cpu=16", "old2"))
    nodes = write(tmp_path, "nodes", SINFO)
    with api.open_log(source) as log:
        total = log.whatif(nodes=nodes, log=tmp_path / "after").total
        assert total.before.waits and total.after.waits
        assert (total.before.waits.max_s, total.after.waits.max_s) == (0, 100)
        grown = log.whatif(nodes=nodes, add_nodes="1:like=c2").total.after.waits
        assert grown and grown.max_s == 0
        assert log.whatif(nodes=nodes, remove_nodes="c2").total.after.waits is None
    assert [node.node for node in events(tmp_path / "after", "NodeAdded")] == ["c1", "c2", "g1"]


def test_a_node_that_is_in_both_machines_keeps_its_work(tmp_path: Path) -> None:
    source = imported(tmp_path, job(1, "cpu", "cpu=16", "c1") + job(2, "cpu", "cpu=8", "old"))
    with api.open_log(source) as log:
        result = log.whatif(nodes=write(tmp_path, "nodes", SINFO), start="+50s")
    assert [each.app for each in result.ended] == ["job-2"]


def test_a_what_if_refuses_nodes_whose_gpus_are_unknown(tmp_path: Path) -> None:
    source = imported(tmp_path, job(1, "gpu", "cpu=1,gres/gpu=1", "g1"))
    with api.open_log(source) as log, pytest.raises(api.SchedlogError, match="no GRES column"):
        log.whatif(nodes=write(tmp_path, "nodes", "NODELIST CPUS MEMORY\ng1 16 64000\n"))


@pytest.mark.parametrize("user", ["20231234", "张伟", "AD\\ann lee"])
def test_any_imported_user_can_be_simulated_under_the_same_name(tmp_path: Path, user: str) -> None:
    jobs = job(1, "cpu", "cpu=1", "c1", user)
    assert simulated(tmp_path, SINFO, jobs).jobs_run == 1
    assert [event.user for event in events(tmp_path / "log", "AppAccepted")] == [user]
    (tmp_path / "import").mkdir()
    with api.open_log(imported(tmp_path / "import", jobs)) as log:
        waits = log.whatif().total.after.waits
    assert waits and waits.jobs == 1


def test_the_nodes_may_come_through_a_pipe(tmp_path: Path) -> None:
    reading, writing = os.pipe()
    with open(reading), open(writing, "w") as pipe:
        pipe.write(SCONTROL)
        pipe.close()
        jobs = write(tmp_path, "jobs", JOBS + job(1, "cpu", "cpu=1", "c1"))
        assert api.simulate(jobs, tmp_path / "log", nodes=f"/dev/fd/{reading}").nodes == 3


def test_a_simulated_job_comes_when_eligible_and_runs_for_its_elapsed_time(tmp_path: Path) -> None:
    held_then_suspended = job(1, "cpu", "cpu=2", "c1", times=(0, 500, 510, 610, 60))
    step = job(1, "", "cpu=2", "c1", "", (510, 510, 510, 610, 60)).replace("1|", "1.batch|", 1)
    result = simulated(
        tmp_path, SINFO, job(2, "cpu", "cpu=1", "c1", times=(9, 9, 19, 29, 10)) + held_then_suspended + step
    )
    assert (result.jobs, result.jobs_run, result.core_seconds) == (2, 2, 130)
    assert (result.mean_wait_s, result.recorded_mean_wait_s) == (0, 10)
    arrivals = {event.app: event.time // 1000 - T for event in events(tmp_path / "log", "AppSubmitted")}
    assert arrivals == {"job-2": 9, "job-1": 500}


def test_a_what_if_runs_a_suspended_job_once_for_its_elapsed_time(tmp_path: Path) -> None:
    suspended = job(2, "cpu", "cpu=16,billing=999", "c2", times=(1, 1, 1, 101, 60))
    source = imported(tmp_path, job(1, "cpu", "cpu=16", "c1", times=(0, 0, 0, 500, 500)) + suspended)
    with api.open_log(source) as log:
        waits = log.whatif(nodes="1xvcore=16", log=tmp_path / "after").total.after.ask_waits
    assert waits and (waits.jobs, waits.max_s) == (2, 499)
    moments = [
        [event.time // 1000 - T for event in events(tmp_path / "after", kind) if event.app == "job-2"]
        for kind in ("Allocated", "Released")
    ]
    assert moments == [[500], [560]]


def test_an_import_refuses_nodes_whose_gpus_are_unknown(tmp_path: Path) -> None:
    (jobs := tmp_path / "jobs.txt").write_text(JOBS + job(1, "gpu", "cpu=4,gres/gpu=1", "g1"))
    (nodes := tmp_path / "nodes.txt").write_text("NODELIST|PARTITION|CPUS|MEMORY\ng1|gpu|32|256000\n")
    with pytest.raises(api.SchedlogError, match=r"The jobs use gpu, but .*nodes\.txt has no GRES column"):
        api.import_history(jobs, tmp_path / "log", nodes=nodes)
    assert not (tmp_path / "log").exists()
