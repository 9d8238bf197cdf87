from html.parser import HTMLParser

from schedlog import api
from support.auditing import audit, like
from support.cli import run_cli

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
    assert "The swap of r1 for p1 is still open. Open for 0:00:01." in run_cli(*arguments, expect=0).stdout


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
