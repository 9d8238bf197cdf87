"""What a queue config means, and where it would place an application."""

from typing import Any

from ... import api
from ..output import counted, print_fields, print_filled_columns, print_line, print_lines


def print_config(report: "api.ConfigReport", file: str) -> None:
    config = report.config
    if config is None:
        print_lines(error.describe(file) for error in report.errors)
        print_line(f"{file} is not valid: {counted(len(report.errors), 'error')}.", "red")
        return
    settings = config.settings
    others = ", ".join(name for name in config.partitions if name != settings.partition)
    weights = ", ".join(f"{name} {weight}" for name, weight in settings.node_weights.items())
    print_fields(
        [
            ("partition", settings.partition + (f" (see also --partition {others})" if others else "")),
            ("node order", f"{settings.node_sort}, weighing {weights}"),
            ("preemption", "on" if settings.preemption_enabled else "off"),
            ("quota preemption", "on" if settings.quota_preemption_enabled else "off"),
        ]
    )
    _print_rows("Queues", [_queue_row(queue) for queue in config.queues])
    _print_rows("Templates", [{"below": each.queue, **_quota_cells(each)} for each in config.templates])
    _print_rows("Limits", [_limit_row(limit) for limit in config.limits])
    _print_section("Placement rules")
    for number, chain in enumerate(settings.placement_rules, 1):
        print_line(f"{number}. {' below '.join(map(_rule_text, chain))}")
    if config.warnings:
        _print_section("Warnings")
        print_lines(warning.describe(file) for warning in config.warnings)
    if report.placement:
        _print_placement(report.placement)
    print_line()
    print_line(f"{file} is valid: {counted(len(config.queues), 'queue')}.", "green")


def _print_section(title: str) -> None:
    print_line()
    print_line(title, "bold")


def _print_rows(title: str, rows: list[dict[str, object]]) -> None:
    if rows:
        print_filled_columns(title, list(rows[0]), [[cell or None for cell in row.values()] for row in rows])


def _amounts(resources: dict[str, int]) -> str:
    return api.format_resources(resources) if resources else ""


def _quota_cells(settings: Any) -> dict[str, object]:
    return {
        "guaranteed": _amounts(settings.guaranteed),
        "max": _amounts(settings.max),
        "max apps": settings.max_apps,
        "properties": " ".join(f"{key}={text}" for key, text in settings.properties.items()),
    }


def _acl_text(users: list[str], groups: list[str]) -> str:
    return "everyone" if users == ["*"] else ", ".join([*users, *(f"group {name}" for name in groups)])


def _queue_row(queue: Any) -> dict[str, object]:
    *above, name = queue.queue.split(".")
    return {
        "queue": "  " * len(above) + name,
        "kind": "leaf" if queue.leaf else "parent",
        "submit": _acl_text(queue.submit_users, queue.submit_groups),
        "admin": _acl_text(queue.admin_users, queue.admin_groups),
        **_quota_cells(queue),
    }


def _limit_row(limit: Any) -> dict[str, object]:
    who = f"user {limit.user}" if limit.user else f"group {limit.charged_group}"
    return {"queue": limit.queue, "for": who, "max": _amounts(limit.max), "max apps": limit.max_apps}


def _rule_text(rule: Any) -> str:
    notes = ["creates"] if rule["create"] else []
    sides = [
        f"{kind}s matching {pattern}" if pattern else f"{kind}s {', '.join(names)}"
        for kind in ("user", "group")
        for pattern, names in [(rule[f"{kind}_pattern"], rule[f"filter_{kind}s"])]
        if pattern or names
    ]
    if rule["filtered"] != rule["deny"] and not sides:
        notes.append("for nobody")
    elif sides:
        notes.append(f"{'not' if rule['deny'] else 'only'} for {' or '.join(sides)}")
    return f"{rule['name']} {rule['value']}".strip() + (f" ({'; '.join(notes)})" if notes else "")


def _print_placement(placement: Any) -> None:
    _print_section(f"An application of user {placement.user} (groups: {', '.join(placement.groups) or 'none'})")
    print_lines(step.describe() for step in placement.steps)
    if placement.refusal:
        code, sentence = placement.refusal
        print_line(f"It would be rejected{'' if placement.steps else f': {sentence}'} [{code}].", "yellow")
    else:
        print_line(f"It would run in {placement.queue}.", "green")
        _print_rows("It would create", [{"queue": each.queue, **_quota_cells(each)} for each in placement.changes])
