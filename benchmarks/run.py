"""Times schedlog's commands as real processes, and prints one Markdown table.

CPU time includes the processes that a command starts; peak memory is that of the largest one.
A suite is a file in suites/ with a function `cases(bench)` that yields `Case`s; see harness.py.
"""

import argparse
import os
import platform
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from harness import Bench, CaseFailed

SUITES = Path(__file__).with_name("suites")
HEADER = ("Case", "Wall s", "CPU s", "Peak MB", "Notes")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("picks", nargs="*", metavar="CASE", help="run the cases whose name has every word of a CASE: 'verify large'")
    add("--size", action="append", choices=["small", "large", "huge", "trace"], help="only this size; may be repeated")
    add("--trace", type=Path, help="a real trace in the Standard Workload Format, as a third size named trace")
    add("--kafka", metavar="kafka://HOST:PORT", help="run on this broker too; it keeps the bench-* topics")
    add("--repeat", type=int, default=1, metavar="N", help="report the fastest of N runs")
    add("--scratch", type=Path, metavar="DIR", help="where to put the temporary logs")
    add("--list", action="store_true", help="name the cases and run nothing")
    options = parser.parse_args()
    if options.trace and not options.trace.is_file():
        parser.error(f"--trace: there is no file {options.trace}")
    if "trace" in (options.size or ()) and not options.trace:
        parser.error("--size trace needs --trace")
    return options


def picked_cases(bench, picks):
    for path in sorted(SUITES.glob("[!_]*.py")):
        for case in import_module(f"suites.{path.stem}").cases(bench):
            if not picks or any(set(pick.split()) <= set(case.name.split()) for pick in picks):
                yield case


def row_of(case, repeat):
    print(f"{case.name} ...", file=sys.stderr)
    try:
        best = min((case.measure() for _ in range(max(1, repeat))), key=lambda run: run.wall_s)
    except CaseFailed as failure:
        print(failure, file=sys.stderr)
        return (case.name, "", "", "", "FAILED")
    return (case.name, f"{best.wall_s:.2f}", f"{best.cpu_s:.2f}", f"{best.peak_mb:.0f}", best.note)


def print_table(rows):
    widths = [max(map(len, column)) for column in zip(HEADER, *rows, strict=True)]
    aligns = "<>>><"
    rule = ["-" * (width - 1) + (":" if align == ">" else "-") for width, align in zip(widths, aligns, strict=True)]
    for row in (HEADER, rule, *rows):
        cells = (f"{cell:{align}{width}}" for cell, align, width in zip(row, aligns, widths, strict=True))
        print(f"| {' | '.join(cells)} |")


def main():
    options = parse_arguments()
    sizes = options.size or ["small", "large", *(["trace"] if options.trace else [])]
    kafka = options.kafka and f"kafka://{options.kafka.removeprefix('kafka://').rstrip('/')}"
    with tempfile.TemporaryDirectory(prefix="schedlog-bench-", dir=options.scratch) as scratch:
        bench = Bench(Path(scratch).resolve(), sizes, options.trace and options.trace.resolve(), kafka)
        cases = list(picked_cases(bench, options.picks))
        if not cases:
            sys.exit("No case matches; --list names them.")
        if options.list:
            print(*(case.name for case in cases), sep="\n")
            return
        rows = [row_of(case, options.repeat) for case in cases]
    print(f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {os.cpu_count()} cores\n")
    print_table(rows)
    sys.exit(any(row[-1] == "FAILED" for row in rows))


if __name__ == "__main__":
    main()
