"""The tables of the cases in suites/. A suite is a file there with a function `cases(bench)` that yields `Case`s."""

import re
from functools import partial
from importlib import import_module
from pathlib import Path

from harness import Table

SUITES = Path(__file__).with_name("suites")
_SMALL = re.compile(" small(?= |$)")
COSTS = "CPU time includes start-up and the processes that a command starts; peak memory is that of the largest one."


def _all_cases(bench):
    for path in sorted(SUITES.glob("[!_]*.py")):
        yield from import_module(f"suites.{path.stem}").cases(bench)


def times(bench):
    def cells(case):
        best = bench.fastest(case.measure)
        return f"{best.wall_s:.2f}", f"{best.cpu_s:.2f}", f"{best.peak_mb:.0f}", best.note

    rows = {case.name: partial(cells, case) for case in _all_cases(bench)}
    return Table(("Case", "Wall s", "CPU s", "Peak MB", "Notes"), "<>>><", rows, COSTS)


def growth(bench):
    def cells(*pair):
        small, large = (bench.fastest(case.measure) for case in pair)
        seconds = f"{small.cpu_s:.2f}", f"{large.cpu_s:.2f}", f"{large.cpu_s / small.cpu_s:.1f}x"
        return *seconds, f"{small.peak_mb:.0f}", f"{large.peak_mb:.0f}", f"{large.peak_mb / small.peak_mb:.1f}x"

    cases = {case.name: case for case in _all_cases(bench) if case.tenfold}
    rows = {
        _SMALL.sub("", name): partial(cells, case, cases[_SMALL.sub(" large", name)])
        for name, case in cases.items()
        if _SMALL.search(name)
    }
    header = ("Case", "CPU s", "At 10x", "Growth", "Peak MB", "At 10x", "Growth")
    return Table(header, "<>>>>>>", rows, f"{COSTS} Work in proportion to the size grows 10x at most.")
