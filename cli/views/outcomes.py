"""Prints the placeholders or swaps that had one outcome."""

from dataclasses import fields
from operator import attrgetter

from ... import api
from ..output import print_line, print_table
from .reports import print_csv_rows


def print_outcomes(report: "api.Placeholders") -> None:
    if not report.listed:
        print_line("No placeholder or swap has this outcome.")
        return
    headers = ["log", "application", "placeholder", "on", "real ask", "on", "began", "ended", "cause"]
    rows = [
        [
            *(each.log, f"{each.app} (#{each.app_seq})", each.placeholder_key, each.placeholder_node),
            *(each.real_key, each.real_node, f"{each.start} (#{each.start_seq})"),
            each.end and f"{each.end} (#{each.end_seq})" + ", inferred" * each.inferred,
            each.cause and each.cause + (f" (#{each.cause_seq})" if each.cause_seq else ""),
        ]
        for each in report.listed
    ]
    filled = [at for at in range(len(headers)) if any(row[at] for row in rows)]
    print_table([headers[at] for at in filled], ([row[at] for at in filled] for row in rows), right=())


def print_outcomes_csv(report: "api.Placeholders") -> None:
    columns = [field.name for field in fields(api.PlaceholderOutcome) if report.logs or field.name != "log"]
    print_csv_rows(columns, map(attrgetter(*columns), report.listed))
