"""The commands that read a log, while one dimension of the cluster grows. commands.py grows the history instead."""

from functools import cached_property, partial

from generated import write_lines
from harness import Case
from stretched import DIMENSIONS

TIMES = {"small": 1, "large": 10}
READINGS = {
    "state": ("state",),
    "state json": ("state", "--json"),
    "state all": ("state", "--all"),
    "state one-user": ("state", "--user", "u0"),
    "status": ("status",),
    "why pending": ("why", "stuck"),
    "why placed": ("why", "placed"),
    "why application": ("why", "a0"),
    "events": ("events",),
    "events for": ("events", "--for", "a0"),
    "events as-scenario": ("events", "--as-scenario"),
    "whatif": ("whatif", "--add-nodes", "2:like=n0"),
    "shrink": ("shrink", "--pending", "stuck"),
}


class StretchedLog:
    def __init__(self, bench, cluster, store):
        self._bench, self._cluster, self._store = bench, cluster, store

    def _scenario(self, lines):
        return write_lines(self._bench.new_path(".jsonl"), lines)

    def _played(self, lines):
        log = self._bench.new_log(self._store)
        self._bench.schedlog("run", self._scenario(lines), "--log", log)
        return log

    @cached_property
    def _log(self):
        return self._played(self._cluster.lines())

    def read(self, command, *options, status=0):
        return self._bench.schedlog(command, self._log, *options, status=status)

    def into_new_log(self, *arguments):
        return self.read(*arguments, self._bench.new_log(self._store))

    def diff(self):
        """With a log that lacks one node."""
        other = self._played(line for line in self._cluster.lines() if line.get("node") != "n0")
        return self.read("diff", other, status=1)

    def config_history(self):
        return self._bench.schedlog("config", "history", self._log)

    def config_check(self):
        file = self._bench.new_path(".yaml")
        file.write_text(self._cluster.config())
        return self._bench.schedlog("config", "check", file, "--user", "u0", "--queue", "root.q0")


def cases(bench):
    for store in bench.stores:
        for dimension, cluster_of in DIMENSIONS.items():
            for size in filter(TIMES.__contains__, bench.sizes):
                log = StretchedLog(bench, cluster_of(TIMES[size]), store)
                measures = {name: partial(log.read, *arguments) for name, arguments in READINGS.items()}
                measures |= {
                    "why misspelt": partial(log.read, "why", "a1-x", status=2),
                    "whatif kept": partial(log.into_new_log, *READINGS["whatif"], "--log"),
                    "copy redact": partial(log.into_new_log, "copy", "--redact"),
                    "diff": log.diff,
                    "config history": log.config_history,
                }
                if store == "dir" and dimension in ("queues", "users"):
                    measures["config check"] = log.config_check
                for name, measure in measures.items():
                    yield Case(f"{dimension}: {name} {size} {store}", measure, tenfold=True)
