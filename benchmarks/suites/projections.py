"""Each report, view and audit check on a varied log, made ten times as long and then ten times as wide."""

import json
from functools import cached_property, partial

from harness import Case
from varied import write_varied_scenario

# Nodes and rounds: 53,000 events, and 520,000.
SIZES = {
    "longer": {"small": (100, 20), "large": (100, 200)},
    "wider": {"small": (100, 20), "large": (1000, 20)},
}
REPORTS = [
    "usage",
    "usage --by app",
    "usage --by user,day",
    "usage --by group",
    "usage --by label:zone",
    "waits",
    "waits --by app,group",
    "placeholders",
    "audit",
]


class VariedLog:
    def __init__(self, bench, width, rounds):
        self._bench, self._width, self._rounds = bench, width, rounds
        self._cache = None

    @cached_property
    def _log(self):
        scenario = write_varied_scenario(self._bench.new_path(".jsonl"), self._width, self._rounds)
        log = self._bench.new_log("dir")
        self._bench.schedlog("run", scenario, "--log", log)
        return log

    def load(self):
        self._cache = self._bench.new_path()
        return self.warm("sql", "SELECT 1")

    def export(self):
        return self.warm("export", self._bench.new_path())

    def warm(self, command, *options):
        if self._cache is None:
            self.load()
        return self._bench.schedlog(command, self._log, *options, cache=self._cache)


def measures(log, views, checks):
    yield "load", log.load
    yield "export", log.export
    for report in REPORTS:
        yield report.replace("--", ""), partial(log.warm, *report.split())
    for view in views:
        yield f"view {view}", partial(log.warm, "sql", f"SELECT max(hash(COLUMNS(*))) FROM {view}")
    for check in checks:
        yield f"check {check}", partial(log.warm, "audit", "--check", check)


def cases(bench):
    queries = json.loads(bench.script("log_chores.py", "queries").output)
    for way, sizes in SIZES.items():
        for size in (size for size in bench.sizes if size in sizes):
            for name, measure in measures(VariedLog(bench, *sizes[size]), **queries):
                yield Case(f"varied {name} {size} {way}", measure, tenfold=True)
