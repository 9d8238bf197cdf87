"""The baseline of an imported log: the limits that its source recorded, and the gang totals that it did not."""

from schedlog import api
from schedlog.schemas import events as ev
from schedlog.workloads.queue_config import open_config
from support.cli import run_cli
from support.data import REPOSITORY, shared_data


def test_an_ask_over_its_users_recorded_limit_is_not_placed(tmp_path):
    folder = shared_data("yunikorn", "recorded", "full")
    files = [folder / "events-batch.json.gz", *folder.glob("dump-*.json")]
    api.import_history(files, str(tmp_path / "log"))
    with api.open_log(str(tmp_path / "log")) as log:
        result = log.whatif()
    assert [each.app for each in result.never_started] == ["tune"]
    assert result.fidelity.trusted


def test_a_quota_for_a_slurm_account_needs_a_queue_for_it(tmp_path):
    export = REPOSITORY / "examples" / "sacct.txt"
    api.import_history(export, tmp_path / "by-partition", queue="root.{Partition}")
    said = run_cli("whatif", tmp_path / "by-partition", "--max", "physics=32", expect=2).stderr
    assert "Slurm account are in root.batch. An import with --queue root.{Account} has" in said
    api.import_history(export, tmp_path / "by-account", queue="root.{Account}.{User}")
    with api.open_log(tmp_path / "by-account") as log:
        assert "job-101" in [each.app for each in log.whatif(max="physics=32").never_started]


def test_limits_load_in_any_order_and_under_a_quota_lowered_since(tmp_path):
    queue = ev.QueueConfigured("root.a", leaf=True, max={"vcore": 2000}, max_apps=2)
    limits = [
        ev.LimitSet("root.a", user="*", max={"vcore": 1000}),
        ev.LimitSet("root.a", user="di", max={"vcore": 8000}, max_apps=5),
        ev.LimitSet("root.a", charged_group="research", max_apps=1),
        ev.LimitSet("root", charged_group="web", max={"vcore": 9000}),
    ]
    (tmp_path / "queues.yaml").write_text(open_config([queue], limits=limits))
    run_cli("config", "check", tmp_path / "queues.yaml", expect=0)


def test_gangs_start_when_no_dump_gives_their_totals(tmp_path):
    api.import_history([shared_data("yunikorn", "recorded", "full", "events-batch.json.gz")], str(tmp_path / "log"))
    with api.open_log(str(tmp_path / "log")) as log:
        assert log.whatif().never_started == []
