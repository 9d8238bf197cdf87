"""How query results and the usage and placeholder reports look in a terminal."""

import sys
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Final, cast

from .output import counted, print_fields, print_json, print_json_lines, print_line, print_lines, print_table

if TYPE_CHECKING:
    from ..api import GroupTally, Placeholders, PlaceholderTally, QueryResult, ResourceUsage, Sources, Usage

_ROWS_PER_TABLE: Final = 10_000  # Columns are aligned in memory, so a longer answer repeats its header.
_GROUPS_SHOWN: Final = 20
_IDLE_QUEUES_SHOWN: Final = 10
_BARS: Final = "·▁▂▃▄▅▆▇█"
_HOUR_S: Final = 3600
_TIME_UNITS: Final = (("d", 86_400), ("h", _HOUR_S), ("min", 60), ("s", 1))
_BYTE_UNITS: Final = (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10))


def print_answer(answer: "QueryResult") -> None:
    if answer.columns == ["explain_key", "explain_value"]:
        print_lines(line for _, plan in answer.rows for line in plan.split("\n"))
        return
    first = True
    while (rows := [[_sql_cell(value) for value in row] for row in islice(answer.rows, _ROWS_PER_TABLE)]) or first:
        print_table(answer.columns, rows)
        first = False


def print_answer_json(answer: "QueryResult") -> None:
    records = answer.records()
    first = list(islice(records, _ROWS_PER_TABLE))
    if len(first) < _ROWS_PER_TABLE:
        print_json(first)
        return
    for index, record in enumerate(chain(first, records)):  # The same list, streamed.
        sys.stdout.write("," if index else "[")
        print_json_lines([record])
    print_line("]")


def _sql_cell(value: Any, null: str = "") -> str:
    match value:
        case None:
            return null
        case bool():
            return str(value).lower()
        case datetime():
            fraction = f".{value.microsecond:06}".rstrip("0").rstrip(".")
            return f"{value:%Y-%m-%d %H:%M:%S}{fraction}"
        case dict():
            items = cast(dict[Any, Any], value).items()
            return "{" + ", ".join(f"{key}={_sql_cell(item)}" for key, item in items if item is not None) + "}"
        case list():
            return "[" + ", ".join(_sql_cell(item, "NULL") for item in cast(list[Any], value)) + "]"
        case _:
            return str(value)


def _number(value: float | Decimal) -> str:
    if 0 < abs(value) < 0.1:
        return f"{Decimal(f'{value:.2g}'):f}"
    return f"{value:,.{0 if abs(value) >= 10_000 else 2}f}".removesuffix(".00")


def duration(seconds: float | Decimal | None) -> str:
    if seconds is None:
        return "-"
    name, size = next(((name, size) for name, size in _TIME_UNITS if seconds >= 2 * size), _TIME_UNITS[-1])
    return f"{_number(seconds / size)} {name}"


def _scale(unit: str, amount: float | Decimal) -> tuple[str, int]:
    """The unit in which to show amounts up to this one, and its size."""
    if unit != "byte":
        return unit, 1
    return next(((name, size) for name, size in _BYTE_UNITS if amount >= size), (unit, 1))


def resource_time(unit: str, resource_seconds: int | Decimal, log_seconds: int | Decimal) -> str:
    period, length = ("hours", _HOUR_S) if log_seconds > 10 * _HOUR_S else ("seconds", 1)
    name, size = _scale(unit, resource_seconds / length)
    return f"{_number(resource_seconds / (length * size))} {name}-{period}"


def print_logs(report: "Sources") -> None:
    if report.logs:
        print_table(["log", "first event", "last event"], ([log.name, log.start, log.end] for log in report.logs))
        print_line()


def print_usage(report: "Usage") -> None:
    print_line(f"Usage from {report.start} to {report.end} ({duration(report.seconds)})", "bold")
    print_logs(report)
    rows = [
        [queue if index == 0 else "", *_usage_cells(resource, used, report)]
        for queue, resources in report.queues.items()
        for index, (resource, used) in enumerate(resources.items())
    ]
    if not rows:
        print_line("Nothing was allocated.")
        return
    headers = ["queue", "resource", "now", "peak", "mean", "work", "of it preempted", "placeholders", "timeline"]
    print_table(headers, rows, right=headers[2:-1])
    print_line()
    step = duration(report.step_seconds)
    print_line(f"A bar is the mean of {step}; a full one is the row's peak. Levels include placeholders.", "dim")
    if report.logs:
        print_line("Queues of one name are added, each log up to its last event. --by log keeps them apart.", "dim")
    if idle := [queue for queue, resources in report.queues.items() if not resources]:
        more = f" and {len(idle) - _IDLE_QUEUES_SHOWN:,} more" if len(idle) > _IDLE_QUEUES_SHOWN else ""
        print_line(f"Never used: {', '.join(idle[:_IDLE_QUEUES_SHOWN])}{more}", "dim")


def _usage_cells(resource: str, used: "ResourceUsage", report: "Usage") -> list[str]:
    unit, size = _scale(used.unit, used.peak)
    label = resource if unit == "unit" else f"{resource} ({unit}{'s' if unit == used.unit else ''})"
    levels = [_number(level / size) for level in (used.now, used.peak, used.mean)]
    top = len(_BARS) - 1
    heights = (max(point.mean > 0, round(top * point.mean / float(used.peak or 1))) for point in used.series)
    timeline = "".join(_BARS[min(top, height)] for height in heights)
    totals = (used.resource_seconds, used.preempted_resource_seconds, used.placeholder_resource_seconds)
    times = [resource_time(used.unit, total, report.seconds) if total else "-" for total in totals]
    return [label, *levels, *times, timeline]


def print_placeholders(report: "Placeholders", every: bool) -> None:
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
                ", ".join(f"{name} {duration(time)}" for name, time in swap_times.items() if time is not None) or "-",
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
        print_line()
        print_line(f"Task groups are in order of attention: {first}those that held the most idle.", "dim")
        print_line(f"{len(groups) - len(shown):,} more are not shown: use --all, --app, --queue or --json.", "dim")


def _by_attention(report: "Placeholders") -> "list[GroupTally]":
    totals = report.total.idle_resource_seconds

    def idle_share(group: "GroupTally") -> float:
        return sum(float(held) / float(totals[name] or 1) for name, held in group.idle_resource_seconds.items())

    return sorted(report.groups, key=lambda group: (group.irregular, idle_share(group)), reverse=True)


def _print_groups(groups: "Sequence[GroupTally]", report: "Placeholders") -> None:
    namesakes = Counter(life[:2] for life in {(group.log, group.app, group.app_seq) for group in report.groups})
    figures = ["asked", "replaced", "reversed", "timed out", "lost", "open", "mean swap", "longest"]
    rows = (
        [
            *([group.log] if report.logs else []),
            group.app if namesakes[group.log, group.app] == 1 else f"{group.app} (#{group.app_seq})",
            group.task_group,
            *(group.asked, group.replaced, group.reversed, group.timed_out, group.lost, group.open),
            *(duration(group.swap_mean_s), duration(group.swap_max_s), _idle(group, report)),
        ]
        for group in groups
    )
    names = ["log", "application", "task group"] if report.logs else ["application", "task group"]
    print_table([*names, *figures, "held idle"], rows, right=figures)


def _idle(tally: "PlaceholderTally", report: "Placeholders") -> str:
    def held(resource: str, resource_seconds: int | Decimal) -> str:
        text = resource_time(report.units[resource], resource_seconds, report.seconds)
        return text if resource in ("vcore", "memory") else f"{text} of {resource}"

    return ", ".join(held(*item) for item in tally.idle_resource_seconds.items() if item[1]) or "nothing"
