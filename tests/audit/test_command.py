import json
from html.parser import HTMLParser
from pathlib import Path

from schedlog import api
from support.auditing import audit, like
from support.cli import run_cli
from support.data import REPOSITORY
from support.journals import write

HOSTILE = "<script>alert(1)</script>\x1b[2J'); DROP TABLE events; --{check}"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_what_is_open_is_listed_with_its_age_and_is_no_fault(forge):
    log = forge("incidents/timeout-spares-swapping-placeholder")
    log.cut(log.find("TimerFired"))
    arguments = ("audit", location := log.write(), "--check", "swaps-end-once", "--check", "release-requested-once")
    report = run_cli(*arguments, "--json", expect=0).json
    swaps, requests = report["checks"]
    assert [(each["seq"], each["age_s"]) for each in swaps["open"]["listed"]] == [
        (log.find("ReplacementStarted").seq, 1)
    ]
    assert [each["age_s"] for each in requests["open"]["listed"]] == [1, 0, 0]
    with api.open_log(location) as opened:
        assert (report["seq"], report["head"]) == (len(log.events), opened.verify(chain_only=True).head)
    assert "The swap of r1 for p1 is still open. Open for 1 s." in run_cli(*arguments, expect=0).stdout


def test_faults_are_capped_and_counted_and_names_stay_text(forge, tmp_path):
    log = forge("incidents/victim-end-reported-twice")
    for _ in range(130):
        log.insert(like(log.find("Released"), key=HOSTILE), before=log.events[-1])
    arguments = ("audit", log.write(), "--check", "released-once")
    report = run_cli(*arguments, "--json", expect=1).json
    faults = report["checks"][0]["faults"]
    assert faults["count"] == 130
    assert [each["seq"] for each in faults["listed"]] == [each.seq for each in log.all("Released", key=HOSTILE)[:100]]
    assert faults["listed"][0]["evidence"] == [log.find("Allocated", key="a2").seq, log.find("Released").seq]

    printed = run_cli(*arguments, "--html", tmp_path / "audit.html", expect=1).stdout
    page = Page((tmp_path / "audit.html").read_text())
    assert "the first 10 of 130" in printed and "the first 100 of 130" in page.text
    assert "checks no signature or seal" in page.text
    assert page.tags <= {"html", "meta", "title", "style", "h1", "h2", "p", "table", "tr", "th", "td"}
    for text in (printed, page.text):
        assert HOSTILE.replace("\x1b", "\\x1b") in text
        assert report["head"] in text and f"#1 to #{report['seq']}" in text


def test_an_unknown_check_lists_the_known_ones(good_log):
    error = run_cli("audit", good_log("incidents/node-name-reused"), "--check", "released", expect=2).stderr
    assert "no check 'released'" in error and "released-once, " in error


def test_a_check_says_what_an_imported_log_lacks(forge):
    log = forge("incidents/node-name-reused")
    log.find("LogOpened").origin = "imported"
    log.drop(*log.all("UsageReported"))
    for commit in log.all("CycleCommitted"):
        commit.engine = commit.budget = None
    report = audit(log.write(), "released-once", "references-exist", "queue-totals-match")
    assert report.ok and [check.status for check in report.checks] == ["passed", "passed", "not checkable"]
    assert "reported totals" in report.checks[2].reason


def test_checks_may_be_listed_with_commas(forge):
    log = forge("incidents/victim-end-reported-twice").write()
    assert len(run_cli("audit", log, "--check", "Released-once, limits-hold", "--json", expect=0).json["checks"]) == 2


def test_the_page_never_replaces_a_file_of_the_log(forge):
    (segment,) = (log := forge("incidents/victim-end-reported-twice").write()).glob("*.avro")
    before = segment.read_bytes()
    assert "log's own files" in run_cli("audit", log, "--html", segment, expect=2).stderr
    assert segment.read_bytes() == before


def test_an_edit_is_found_in_a_cached_log_that_has_also_grown(forge):
    log = forge("incidents/node-name-reused")
    log.find("NodeAdded").comment = "first wording"
    location = log.write()
    run_cli("audit", location, "--check", "released-once", expect=0)
    write(location, [])
    (segment,) = Path(location).glob("*.avro")
    segment.write_bytes(segment.read_bytes().replace(b"first wording", b"other wording"))
    assert "is damaged" in run_cli("audit", location, "--check", "released-once", expect=2).stderr


def test_the_report_on_a_log_with_a_torn_tail_says_so(forge, tmp_path):
    location = forge("incidents/node-name-reused").write()
    arguments = ("audit", location, "--check", "released-once", "--html", tmp_path / "report")
    whole = run_cli(*arguments, "--json", expect=0).json
    assert whole["not_covered"] is None
    (segment,) = Path(location).glob("*.avro")
    segment.write_bytes(segment.read_bytes() + b"half a block")
    assert "unfinished write" in run_cli(*arguments, "--json").json["not_covered"]
    for text in (run_cli(*arguments).stdout, (tmp_path / "report").read_text()):
        assert "unfinished write" in text and f"No fault found up to #{whole['seq']}, but the log is NOT whole" in text
    assert "unfinished write" in run_cli("config", "history", location, "--json", expect=0).stderr


def test_the_page_replaces_no_other_file(good_log, tmp_path):
    (seal := tmp_path / "monday.seal").write_text("schedlog seal 1")
    assert "is kept" in run_cli("audit", good_log("incidents/node-name-reused"), "--html", seal, expect=2).stderr
    assert seal.read_text() == "schedlog seal 1"


def test_overage_is_in_the_units_of_the_config(tmp_path):
    config = "partitions: [{name: default, queues: [{name: root, submitacl: '*', queues: [%s]}]}]"
    lines = [
        {"type": "ConfigLoaded", "text": config % "{name: default, resources: {max: {vcore: 3}}}"},
        {"type": "NodeAdded", "node": "n", "resources": {"vcore": 4}},
        {"type": "AppSubmitted", "app": "a", "user": "ann", "queue": "root.default"},
        {"type": "AskSubmitted", "app": "a", "key": "k", "resources": {"vcore": "4500m"}, "node": "n"},
    ]
    (tmp_path / "inputs").write_text("\n".join(map(json.dumps, lines)))
    run_cli("run", tmp_path / "inputs", "--log", tmp_path / "log", expect=0)
    printed = run_cli("audit", tmp_path / "log", "--check", "limits-hold,nodes-can-take-it", expect=0).stdout
    assert "may use 3 vcore, and uses 4.5 after" in printed and "has 4 vcore, and 4.5 is in use" in printed


def test_gaps_are_named_whichever_check_runs(tmp_path):
    run_cli("import", REPOSITORY / "examples" / "yunikorn-dump.json", "--log", log := tmp_path / "log", expect=0)
    text = run_cli("audit", log, "--check", "released-once", expect=0).stdout
    assert "has 1 GAP in its history" in text and "No events lead up to this state dump" in text
