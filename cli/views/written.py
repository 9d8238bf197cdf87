"""Prints what a command added to a log, and what it left out."""

import shlex

from ... import api
from ...common.wording import counted
from ..output import print_fields, print_line, print_paragraph


def print_log(written: "api.Written") -> None:
    print_line()
    print_fields(
        [
            ("log", written.log),
            ("written", f"{counted(written.events, 'event')} in {counted(written.cycles, 'cycle')}"),
            ("ends at", f"#{written.seq}, {written.time}"),
            ("head", written.head),
        ]
    )


def print_tally(title: str, tally: "api.CountsByCause") -> None:
    if tally:
        print_paragraph(f"{title}: {tally.total:,}", "yellow")
    for name, cause in tally.items():
        print_line(f"  {name}: {cause.count:,}")
        for example in cause.examples:
            print_line(f"    {example}", "dim")
        if cause.count > len(cause.examples):
            print_line(f"    and {cause.count - len(cause.examples):,} more", "dim")


def print_refusals(written: "api.Written", log: str) -> None:
    print_tally("Rejected inputs", written.rejected_by_reason)
    print_tally("Ignored inputs", written.ignored_by_reason)
    if written.rejected or written.ignored:
        print_line(f"To list them: schedlog events {shlex.quote(log)} --type Rejected,Ignored")
