"""Every form in which sacct exports the same jobs gives the same log."""

import json
from datetime import UTC, datetime, timedelta, timezone
from itertools import count

import pytest
from schedlog.api import Log, import_history
from schedlog.common.errors import SchedlogError
from support.data import shared_data

START = datetime(2026, 3, 2, 13, 4, 5, tzinfo=UTC)
JOB = {
    "JobID": "1",
    "User": "ann",
    "Account": "lab",
    "Partition": "cpu",
    "State": "COMPLETED",
    "Submit": "2026-03-02T13:04:05",
    "Start": "2026-03-02T13:04:05",
    "End": "2026-03-02T14:04:05",
    "Elapsed": "01:00:00",
    "AllocTRES": "cpu=4,mem=8G,node=1",
    "NodeList": "n1",
    "JobName": "fit",
}
WIDTHS = dict.fromkeys(JOB, 10) | {"JobID": -12, "Submit": 19, "Start": 19, "End": 19, "AllocTRES": 24}


def delimited(*rows, columns=tuple(JOB), end=""):
    lines = [columns, *([(JOB | row).get(name, "") for name in columns] for row in rows)]
    return "".join("|".join(line) + end + "\n" for line in lines)


def table(*rows, widths=WIDTHS):
    def cell(text, width, mark=b"+"):
        data, size = text.encode(), abs(width)
        data = data[: size - len(mark)] + mark if len(data) > size else data
        return (data.ljust(size) if width < 0 else data.rjust(size)).decode(errors="surrogateescape") + " "

    lines = [
        [cell(name, width, b"") for name, width in widths.items()],
        [cell("-" * abs(width), width) for width in widths.values()],
        *([cell((JOB | row)[name], width) for name, width in widths.items()] for row in rows),
    ]
    return "".join("".join(line) + "\n" for line in lines)


def timed(form, start=START, job="1", hours=1):
    times = {"Submit": start, "Start": start, "End": start + timedelta(hours=hours)}
    return {"JobID": job, "Elapsed": f"{hours:02}:00:00"} | {key: each.strftime(form) for key, each in times.items()}


def json_job(number=lambda value: value, **more):
    at = int(START.timestamp())
    amounts = [("cpu", 4), ("mem", 8192), ("energy", None), ("node", 1)]
    return {
        "job_id": 1,
        "name": "fit",
        "user": "ann",
        "account": "lab",
        "partition": "cpu",
        "nodes": "n1",
        "state": {"current": "COMPLETED"},
        "array": {"job_id": 0, "task": None, "task_id": number(None)},
        "het": {"job_id": 0, "job_offset": number(None)},
        "time": {"submission": at, "start": at, "end": at + 3600, "elapsed": 3600, "limit": number(None)},
        "tres": {"allocated": [{"type": kind, "name": None, "count": amount} for kind, amount in amounts]},
        **more,
    }


def wrapped(value):
    return {"set": value is not None, "infinite": False, "number": value or 0}


def document(*jobs, errors=()):
    return json.dumps({"meta": {"command": ["sacct"]}, "jobs": jobs, "warnings": [], "errors": errors}, indent=2)


@pytest.fixture
def bring(tmp_path):
    numbers = count()

    def run(text, kind=None, **options):
        (tmp_path / "jobs").write_bytes(text.encode(errors="surrogateescape"))
        import_history(tmp_path / "jobs", log := tmp_path / f"log-{next(numbers)}", **options)
        with Log(log) as opened:
            kinds = [kind] if kind else ["AppSubmitted", "Allocated", "Released"]
            return [event for event in opened.events() if type(event).__name__ in kinds]

    return run


@pytest.mark.parametrize(
    "text",
    [
        table({}),
        table({}, {"JobID": "1.interactive", "User": "", "AllocTRES": "cpu=4," * 9}) + table({}),
        table({}, widths=WIDTHS | {"State": 9, "AllocTRES": -19}).replace(" \n", "\n"),
        delimited({}).replace("JobID", "Job ID").replace("NodeList", "Node List"),
        delimited(
            {"ElapsedRaw": "3600.0"}, columns=[name for name in (*JOB, "ElapsedRaw") if name not in ("End", "Elapsed")]
        ),
        delimited({"ElapsedRaw": "3.6E+03"}, columns=[*(name for name in JOB if name[0] != "E"), "ElapsedRaw"]),
        document(json_job()),
        document(json_job(wrapped, state={"current": ["COMPLETED"]})),
        document() + document(json_job()),
        json.dumps(json_job()),
    ],
    ids=range(10),
)
def test_every_form_gives_the_same_log(bring, text):
    assert bring(text) == bring(delimited({}))


def test_a_cut_node_list_is_refused_on_the_real_nodes(bring, tmp_path):
    (nodes := tmp_path / "nodes.txt").write_text("NODELIST|PARTITION|CPUS|MEMORY\ncompute-node-1|cpu|16|64000\n")
    text = table({"NodeList": "compute-node-1"})
    assert bring(text)
    with pytest.raises(SchedlogError, match=r"line 3: NodeList: sacct cut 'compute-n\+' short"):
        bring(text, nodes=nodes)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ({"User": "annabel-smith"}, {}, r"line 4: User: sacct cut 'annabel-s\+' short.*User%"),
        ({"Account": "laboratory-2"}, {}, "line 4: Account"),
        ({"JobID": "123456789_1234"}, {}, "line 4: JobID"),
        ({"AllocTRES": "cpu=4,mem=8G,node=1,gres/gpu=1"}, {}, "line 4: AllocTRES"),
        ({"Elapsed": "10-00:00:00"}, {}, "line 4: Elapsed"),
        ({"Partition": "interactive"}, {"queue": "root.{partition}"}, "line 4: Partition"),
    ],
)
def test_a_table_is_refused_if_a_needed_value_is_cut(bring, cells, options, message):
    with pytest.raises(SchedlogError, match=message):
        bring(table({}, {"JobID": "2"} | cells), **options)


def test_a_table_may_cut_what_is_not_needed(bring):
    long = {"JobName": "modèle-très-long", "NodeList": "node[001,003]", "State": "OUT_OF_MEMORY", "Account": "c++"}
    long |= {"Partition": "interactive", "End": "2026-03-12T13:04:05", "Elapsed": "10-00:00:00"}
    submitted, allocated, released = bring(table(long))
    assert (submitted.tags["slurm/state"], submitted.tags["slurm/account"]) == ("OUT_OF_MEMORY", "c++")
    assert released.time - allocated.time == 10 * 86_400_000


def test_a_table_that_lost_its_end_is_refused(bring):
    with pytest.raises(SchedlogError, match="line 3: the row does not line up"):
        bring(table({})[:-3])


def test_json_names_jobs_as_sacct_does(bring):
    at = int(START.timestamp())
    waiting = {"state": {"current": ["PENDING"]}, "time": {"submission": at, "start": 0, "end": 0}}
    jobs = (
        json_job(job_id=3, array={"job_id": 2, "task": "", "task_id": wrapped(0)}),
        json_job(job_id=2, array={"job_id": 2, "task": "0x16"}, **waiting),
        json_job(job_id=8, het={"job_id": 7, "job_offset": wrapped(1)}),
        json_job(job_id=9, state={"current": ["PENDING", "REQUEUED"]}),
    )
    states = {each.app: each.tags.get("slurm/state") for each in bring(document(*jobs), "AppSubmitted")}
    assert sorted(states) == ["job-2_0", "job-2_1", "job-2_2", "job-2_4", "job-7+1", "job-9"]
    assert states["job-9"] == "REQUEUED"


def test_json_that_gives_the_eligible_time_as_the_start(bring):
    job = json_job()
    job["time"] |= {"eligible": job["time"]["start"], "elapsed": 600, "suspended": 0}
    assert bring(document(job), "Allocated")[0].time == (START.timestamp() + 3000) * 1000


def test_json_is_read_across_blocks(bring):
    jobs = [json_job(job_id=number, script="x" * 100_000) for number in range(1, 9)]
    assert len(bring(document(*jobs), "Allocated")) == 8


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (document(json_job()).partition('],\n  "warnings"')[0], "the file ends before"),
        (document(json_job(), errors=[{"error": "Connection refused"}]), "Connection refused"),
        (document(json_job(time={"start": 5})), "line 8: .*submission"),
        (delimited({}, columns=list(JOB)[1:]), "lacks these columns: JobID or JobIDRaw\\."),
        (table({}, widths={"JobID": 9, "State": 9, "Start": 19, "End": 19, "AllocTRES": 24}), "columns: Submit\\."),
    ],
    ids=range(5),
)
def test_an_incomplete_export_is_refused(bring, text, message):
    with pytest.raises(SchedlogError, match=message):
        bring(text)


@pytest.mark.parametrize(
    "form",
    [
        *("%Y/%m/%d-%T", "%c", "%d %b %Y %T", "%B %d, %Y %r", "%Y%m%d%H%M%S", "%Y%m%d-%H%M%S", "%F_%H-%M-%S"),
        *("%Y.%m.%d-%H.%M.%S", "%a %D %T", "%T %F", "%d/%b/%Y:%T %z", "%F %T %Z", "%F %r", "%Y%m%dT%H%M%SZ"),
    ],
)
def test_a_time_format_with_one_reading(bring, form):
    start = START + timedelta(days=11 * ("%D" in form))
    assert bring(delimited(timed(form, start))) == bring(delimited(timed("%FT%T", start)))


@pytest.mark.parametrize("form", ["%a %b %e %T %Z %Y", "%d %b %Y %T %z"])
def test_a_time_may_name_its_zone(bring, form):
    assert bring(delimited(timed(form, START.astimezone(timezone(timedelta(hours=9), "JST"))))) == bring(delimited({}))


@pytest.mark.parametrize("form", ["%d/%m/%Y %T", "%m/%d/%Y %T", "%d.%m.%Y-%T"])
@pytest.mark.parametrize("later", [{"start": START + timedelta(days=20)}, {"hours": 20}])
def test_a_later_row_settles_the_order_of_day_and_month(bring, form, later):
    def export(form):
        return delimited(timed(form), timed(form, job="2", **later))

    assert bring(export(form)) == bring(export("%FT%T"))


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y %T", "%y-%m-%d %T", "%m/%d-%T", "%T", "Ystday %H:%M", "%d %b %H:%M", "%d %b %Y", "%a %H:%M"]
)
def test_a_time_without_one_reading_is_refused(bring, form):
    with pytest.raises(SchedlogError, match=f"line 2: Submit: '{START.strftime(form)}'.*SLURM_TIME_FORMAT"):
        bring(delimited(timed(form)))


def test_a_file_has_one_order_of_day_and_month(bring):
    late = START + timedelta(days=20)
    with pytest.raises(SchedlogError, match=r"line 3: .*another order"):
        bring(delimited(timed("%d/%m/%Y %T", late), timed("%m/%d/%Y %T", late, "2")))


def test_stray_bytes_keep_names_apart_and_unicode_forms_do_not(bring):
    names = ["ren\udce9", "ren\udce8", "ren\u00e9", "rene\u0301"]
    rows = [{"JobID": str(job), "User": name, "JobName": name} for job, name in enumerate(names, 1)]
    assert [each.user for each in bring(delimited(*rows), "AppSubmitted")] == [r"ren\xe9", r"ren\xe8", "rené", "rené"]


@pytest.mark.parametrize("end", ["", "|"])
@pytest.mark.parametrize("place", [0, 1, 2, 4, 10, 11, 12])
def test_a_name_with_the_delimiter_stays_whole(bring, place, end):
    names = ["a|b", "a | b|", "|7|", "x||y"]
    columns = [*list(JOB)[:-1], "Reservation"]
    columns.insert(place, "JobName")
    rows = [{"JobID": str(job), "JobName": name} for job, name in enumerate(names, 1)]
    found = bring(delimited(*rows, columns=columns, end=end), "AppSubmitted")
    assert [(each.user, each.tags["slurm/jobname"]) for each in found] == [("ann", name) for name in names]


def test_two_columns_may_hold_the_delimiter(bring):
    row = {"JobName": "a|b", "SubmitLine": "sbatch -J 'a|b'"}
    [job] = bring(delimited(row, columns=["JobName", *list(JOB)[:-1], "SubmitLine"]), "AppSubmitted")
    assert job.tags["slurm/jobname"] == "a|b"
    with pytest.raises(SchedlogError, match=r"line 2: .*whose job"):
        bring(delimited({"JobName": "a|b"}, columns=["JobID", "JobName", "User", "Comment", *list(JOB)[4:-1]]))


def test_each_value_has_its_own_queue_in_every_import(bring):
    def queues(*accounts, template="root.{Account}", users=("ann",) * 9):
        rows = [{"JobID": str(at + 1), "Account": each, "User": users[at]} for at, each in enumerate(accounts)]
        return [each.queue for each in bring(delimited(*rows), "AppAccepted", queue=template)]

    accounts = ["bio_lab", "bio.lab", "Bio_lab", "物理", "化学", "x" * 64, "x" * 64 + "a", "x" * 64 + "b"]
    found = queues(*accounts)
    assert len(set(found)) == len(accounts)
    assert found[:2] == ["root.bio_lab", queues("bio.lab")[0]]
    assert found[5] == "root." + "x" * 64
    assert queues(found[1].removeprefix("root.")) != [found[1]]
    assert len(set(queues("a_b", "a", template="root.{Account}_{User}", users=("c", "b_c")))) == 2


@pytest.mark.parametrize("name", ["sacct.json", "fixed-width.txt", "parsable.txt"])
def test_a_real_cluster_used_the_same_in_every_form(bring, name):
    def used(name):
        events = bring(shared_data("sacct", "recorded", name).read_text(), "Released")
        return sorted((each.app, each.time, sorted(each.resources.items())) for each in events)

    assert used(name) == used("extended.txt" if name == "sacct.json" else "recommended.txt")
