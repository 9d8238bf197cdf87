"""Times schedlog in fresh processes, and prints one Markdown table.

By default it holds our figures against YuniKorn's and against the targets. The row on Kafka starts a broker of its own
unless --kafka names one. --cases times every command instead, and --growth sets each against ten times the size.
"""

import argparse
import os
import platform
import sys
import tempfile
from pathlib import Path

import cases
import targets
from harness import Bench, CaseFailed
from peer import Peer


def positive(kind):
    def number(text):
        if not 0 < (value := kind(text)) < float("inf"):
            raise ValueError(text)
        return value

    number.__name__ = f"positive {kind.__name__}"  # For argparse's message.
    return number


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add, add_mode = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("picks", nargs="*", metavar="WORDS", help="only the rows whose name has all these words: core 'run gangs'")
    add_mode("--peer-rate", type=positive(float), metavar="N", help="the rate of YuniKorn's BenchmarkScheduling here")
    add_mode("--cases", action="store_true", help="the time and memory of every command")
    add_mode("--growth", action="store_true", help="how they grow at ten times the size")
    add("--size", action="append", choices=["small", "large", "huge", "trace"], help="of --cases; may be repeated")
    add("--trace", type=Path, action="append", default=[], help="a real SWF trace to simulate; may be repeated")
    add("--kafka", metavar="kafka://HOST:PORT", help="run on this broker too; it keeps the bench-* topics")
    add("--repeat", type=positive(int), default=1, metavar="N", help="report the best of N runs; YuniKorn's are of 6")
    add("--scratch", type=Path, metavar="DIR", help="where to put the temporary logs")
    add("--list", action="store_true", help="name the rows and run nothing")
    options = parser.parse_args()
    for trace in options.trace:
        if not trace.is_file():
            parser.error(f"--trace: there is no file {trace}")
    if options.size and not options.cases:
        parser.error("--size needs --cases")
    if "trace" in (options.size or ()) and not options.trace:
        parser.error("--size trace needs --trace")
    return options


def print_table(header, aligns, rows):
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * (width - 1) + (":" if align == ">" else "-") for width, align in zip(widths, aligns, strict=True)]
    for row in (header, rule, *rows):
        cells = (f"{cell:{align}{width}}" for cell, align, width in zip(row, aligns, widths, strict=True))
        print(f"| {' | '.join(cells)} |")


def table_for(options, bench):
    if options.cases:
        return cases.times(bench)
    return cases.growth(bench) if options.growth else targets.table(bench, Peer(options.peer_rate))


def is_picked(name, picks):
    return not picks or any(set(pick.split()) <= set(name.split()) for pick in picks)


def main():
    options = parse_arguments()
    traces = [trace.resolve() for trace in options.trace]
    sizes = options.size or ["small", "large", *(["trace"] if traces else [])]
    kafka = options.kafka and f"kafka://{options.kafka.removeprefix('kafka://').rstrip('/')}"
    with tempfile.TemporaryDirectory(prefix="schedlog-bench-", dir=options.scratch) as scratch:
        table = table_for(options, Bench(Path(scratch).resolve(), sizes, traces, kafka, options.repeat))
        names = [name for name in table.rows if is_picked(name, options.picks)]
        if not names:
            sys.exit("No row matches. --list names them, and --cases and --growth have others.")
        if options.list:
            print(*names, sep="\n")
            return
        rows = [table.measure(name) for name in names]
    machine = f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"{machine}; {f'best of {options.repeat} runs' if options.repeat > 1 else 'one run'}.\n{table.note}\n")
    print_table(table.header, table.aligns, rows)
    sys.exit(any(row[-1] == "FAILED" for row in rows))


if __name__ == "__main__":
    try:
        main()
    except CaseFailed as failure:  # In listing the rows.
        sys.exit(str(failure))
