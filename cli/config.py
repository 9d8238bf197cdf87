"""Holds `schedlog config check`, `show` and `history`."""

import json
from pathlib import Path
from typing import Annotated, Any, Final

import typer

from .. import api
from ..common.senders import sender
from ..common.wording import counted
from .options import ArchiveOption, AtOption, JsonOption, LogArgument, PartitionOption, named_option
from .output import (
    print_fields,
    print_file,
    print_filled_columns,
    print_json,
    print_line,
    print_lines,
    print_note,
    print_paragraph,
    progress_bar,
)

_HEADINGS: Final = {
    "loaded": "loaded",
    "built-in": "set with no file",
    "tags": "set by the tags of",
    "rejected": "REJECTED",
    "ignored": "ignored",
}


def check(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", description="A queues.yaml, or a ConfigMap or Helm values that hold one.")
    ],
    partition: PartitionOption = None,
    user: Annotated[str | None, named_option("user", "Say where this user's application would be placed.")] = None,
    groups: Annotated[list[str] | None, named_option("group", "A group of that user; or several: A,B.")] = None,
    queue: Annotated[str | None, named_option("queue", "The queue that the application asks for.")] = None,
    tags: Annotated[
        list[str] | None, named_option("tag", "A tag of the application. Repeatable.", "NAME=VALUE")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Validate a queue config and show what it means.

    Prints every error with its line and exits 1, or prints the effective queues, limits and placement rules.
    """
    names = [name.strip() for listed in groups or [] for name in listed.split(",")]
    report = api.check_config(file, partition, user=user, groups=names, queue=queue, tags=_tags(tags or []))
    if as_json:
        print_json(report.document())
    else:
        _print_config(report, str(file))
    if report.errors:
        raise typer.Exit(1)


def _tags(pairs: list[str]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise typer.BadParameter(f"{pair!r} has no value; write NAME=VALUE", param_hint="--tag")
    return dict(pair.split("=", 1) for pair in pairs)


def show(log: LogArgument, at: AtOption = None, archive: ArchiveOption = None, as_json: JsonOption = False) -> None:
    """Print the queues.yaml that was in force at any moment.

    To go back to it, save it and send it with `submit --config`. Without --at it is the log's end.

    For an import it prints the recorded settings, which are the baseline of `whatif`.
    """
    with api.open_log(log, archive) as opened, progress_bar("Folding") as progress:
        text = opened.config(at, progress=progress)
    if as_json:
        print_json({"text": text})
    else:
        print_file(text)


def history(log: LogArgument, archive: ArchiveOption = None, as_json: JsonOption = False) -> None:
    """List each change of the configuration, and each refused one.

    Shows its time, its proven sender or claimed actor, its comment, and how the effective quotas and limits changed.
    """
    with api.open_log(log, archive) as opened, progress_bar("Reading") as progress:
        changes = opened.config_history(progress=progress)
        not_covered = opened.uncommitted_tail()
        if beginning := opened.beginning():
            print_note(f"{beginning} The first entry is the last load before then, with every setting then in force.")
    if not_covered:
        print_note(f"The log is not whole, so later changes may be missing. {not_covered}")
    if as_json:
        print_json([change.to_json() for change in changes])
        return
    if not changes:
        print_note("The log holds no configuration.")
    for number, change in enumerate(changes):
        if number:
            print_line()
        _print_change(change)


def _print_config(report: "api.ConfigReport", file: str) -> None:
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
    print_paragraph("Placement rules", "bold")
    for number, chain in enumerate(settings.placement_rules, 1):
        print_line(f"{number}. {' below '.join(map(_rule_text, chain))}")
    if config.warnings:
        print_paragraph("Warnings", "bold")
        print_lines(warning.describe(file) for warning in config.warnings)
    if report.placement:
        _print_placement(report.placement)
    print_paragraph(f"{file} is valid: {counted(len(config.queues), 'queue')}.", "green")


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
    groups = ", ".join(placement.groups) or "none"
    print_paragraph(f"An application of user {placement.user} (groups: {groups})", "bold")
    print_lines(step.describe() for step in placement.steps)
    if placement.refusal:
        code, sentence = placement.refusal
        print_line(f"It would be rejected{'' if placement.steps else f': {sentence}'} [{code}].", "yellow")
    else:
        print_line(f"It would run in {placement.queue}.", "green")
        _print_rows("It would create", [{"queue": each.queue, **_quota_cells(each)} for each in placement.changes])


def _print_change(change: "api.ConfigChange") -> None:
    what = " ".join(filter(None, [_HEADINGS[change.kind], change.app]))
    actor = "" if change.kind == "built-in" else f", {sender(change.signer, change.actor) or 'no actor'}"
    print_line(f"#{change.seq}  {api.any_time(change.time)}  {what}{actor}", "bold")
    if change.comment:
        print_line(f"  comment: {change.comment}")
    if change.reason:
        code, text = f"[{change.reason}]", change.text or ""
        print_lines(f"  {line}" for line in (text if code in text else f"{code} {text}").rstrip().split("\n"))
    elif not change.differences:
        print_line("  no effective setting changed")
    print_lines(f"  {_difference_line(difference)}" for difference in change.differences)


def _difference_line(difference: "api.Difference") -> str:
    of, queue, name, resource = difference.of, difference.queue, difference.name, difference.resource
    subject = f"limit of {of} {name} in {queue}" if name else f"{of} {queue}" if queue else of
    if difference.setting == "exists":
        return f"{subject}: {'added' if difference.after else 'removed'}"
    values = [difference.before, difference.after]
    if difference.setting == "placement_rules":
        values = [rules and ", then ".join(" under ".join(map(_rule_settings, r)) for r in rules) for rules in values]
    before, after = (_value_text(value, resource) for value in values)
    return f"{subject}: {' '.join(filter(None, [difference.setting, resource]))} {before} -> {after}"


def _rule_settings(rule: dict[str, Any]) -> str:
    """Writes only what is set, so that a change stands out."""
    options = [
        name if value is True else f"{name} {json.dumps(value, ensure_ascii=False)}"
        for name, value in rule.items()
        if value and name != "name"
    ]
    return f"{rule['name']}({', '.join(options)})" if options else rule["name"]


def _value_text(value: object, resource: str | None) -> str:
    if value is None:
        return "none"
    if resource is not None and isinstance(value, int):
        return api.format_amount(resource, value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
