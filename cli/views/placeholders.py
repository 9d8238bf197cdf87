"""Prints the report on placeholders: its counts by task group, or those that had one outcome."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import fields
from decimal import Decimal
from operator import attrgetter
from typing import Final

from ... import api
from ...common.wording import counted, duration_s
from ..output import print_fields, print_filled_columns, print_line, print_paragraph, print_table
from .reports import print_csv_rows, resource_time

_GROUPS_SHOWN: Final = 20


def print_placeholders_csv(report: "api.Placeholders") -> None:
    left_out = ("idle_resource_seconds", None if report.logs else "log")
    columns = [field.name for field in fields(api.GroupTally) if field.name not in left_out]
    figures, resources = attrgetter(*columns), sorted(report.units)
    print_csv_rows(
        [*columns, *(f"idle_{name}_{report.units[name]}_seconds" for name in resources)],
        ([*figures(each), *(each.idle_resource_seconds.get(name, 0) for name in resources)] for each in report.groups),
    )


def print_placeholders(report: "api.Placeholders", every: bool) -> None:
    groups, total = report.groups, report.total
    if not groups:
        print_line("No placeholders were asked for.")
        return
    applications = len({(group.log, group.app, group.app_seq) for group in groups})
    swap_times = {"mean": total.swap_mean_s, "median": total.swap_median_s, "longest": total.swap_max_s}
    print_fields(
        [
            ("Asked", total.asked),
            ("Replaced", total.replaced),
            ("Timed out", total.timed_out),
            ("Lost", total.lost),
            ("Still open", f"{total.open:,}" + (f", {total.swapping:,} in mid-swap" if total.swapping else "")),
            ("Swaps reversed", total.reversed),
            (
                "Swap time",
                ", ".join(f"{name} {duration_s(time)}" for name, time in swap_times.items() if time is not None) or "-",
            ),
            ("Held idle", _idle(total, report)),
        ],
        title=f"Placeholders of {counted(applications, 'application')}, in {counted(len(groups), 'task group')}",
    )
    print_line()
    shown = _by_attention(report)[: None if every else _GROUPS_SHOWN]
    _print_groups(shown, report)
    if len(shown) < len(groups):
        irregular = sum(1 for group in groups if group.irregular)
        first = f"the {irregular:,} with a placeholder not replaced, then " if irregular else ""
        print_paragraph(f"Task groups are in order of attention: {first}those that held the most idle.", "dim")
        print_line(f"{len(groups) - len(shown):,} more are not shown: use --all, --app, --queue or --json.", "dim")


def _by_attention(report: "api.Placeholders") -> "list[api.GroupTally]":
    totals = report.total.idle_resource_seconds

    def idle_share(group: "api.GroupTally") -> float:
        return sum(float(held) / float(totals[name] or 1) for name, held in group.idle_resource_seconds.items())

    return sorted(report.groups, key=lambda group: (group.irregular, idle_share(group)), reverse=True)


def _print_groups(groups: "Sequence[api.GroupTally]", report: "api.Placeholders") -> None:
    namesakes = Counter(life[:2] for life in {(group.log, group.app, group.app_seq) for group in report.groups})
    figures = ["asked", "replaced", "reversed", "timed out", "lost", "open", "mean swap", "longest"]
    rows = (
        [
            *([group.log] if report.logs else []),
            group.app if namesakes[group.log, group.app] == 1 else f"{group.app} (#{group.app_seq})",
            group.task_group,
            *(group.asked, group.replaced, group.reversed, group.timed_out, group.lost, group.open),
            *(duration_s(group.swap_mean_s), duration_s(group.swap_max_s), _idle(group, report)),
        ]
        for group in groups
    )
    names = ["log", "application", "task group"] if report.logs else ["application", "task group"]
    print_table([*names, *figures, "held idle"], rows, right=figures)


def _idle(tally: "api.PlaceholderTally", report: "api.Placeholders") -> str:
    def held(resource: str, resource_seconds: int | Decimal) -> str:
        text = resource_time(report.units[resource], resource_seconds, report.seconds)
        return text if resource in ("vcore", "memory") else f"{text} of {resource}"

    return ", ".join(held(*item) for item in tally.idle_resource_seconds.items() if item[1]) or "nothing"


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
    print_filled_columns(None, headers, rows, right=())


def print_outcomes_csv(report: "api.Placeholders") -> None:
    columns = [field.name for field in fields(api.PlaceholderOutcome) if report.logs or field.name != "log"]
    print_csv_rows(columns, map(attrgetter(*columns), report.listed))
