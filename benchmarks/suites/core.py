"""The engine alone, with 100 asks waiting and with 10,000. A cycle should cost the same."""

from functools import partial

from harness import Case


def measure(bench, script, *arguments):
    measured = bench.script(script, *arguments)
    measured.note = measured.output.strip()
    return measured


def cases(bench):
    for asks in (100, 10_000):
        yield Case(f"core waiting-{asks}", partial(measure, bench, "backlog_cycles.py", asks))
