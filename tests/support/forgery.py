"""Logs with a valid chain around any events, as someone who can write the store could make them."""

from schedlog.api import open_log
from schedlog.journal import Journal, open_store
from support.cli import run_cli


def first_of(cycles, kind):
    return next(event for cycle in cycles for event in cycle if type(event) is kind)


def cycle_with(cycles, event):
    return next(cycle for cycle in cycles if any(each is event for each in cycle))


def unproven(log, *options):
    """The report on a log in which nothing is found, and which is still not proven."""
    report = run_cli("verify", log, *options, expect=3).stdout
    assert report.startswith("NOT PROVEN") and "OK" not in report
    assert run_cli("verify", log, *options, "--no-strict", expect=0).stdout == report
    verdict = run_cli("verify", log, *options, "--strict", "--json", expect=3).json
    assert (verdict["ok"], verdict["proven"], verdict["findings"]) == (False, False, [])
    if not options:
        with open_log(log) as opened:
            assert (opened.verify().ok, opened.verify(strict=False).ok) == (False, True)
    return report


def write_forged(log, cycles):
    """Numbers the events from 1 again and hashes them."""
    for seq, event in enumerate((event for cycle in cycles for event in cycle), 1):
        event.seq = seq
    with open_store(log) as store, Journal(store) as journal:
        for cycle in cycles:
            journal.append(cycle)
    return log
